//! The secrets among the system's files, such as those that a container is given.

#![expect(clippy::disallowed_methods, reason = "fixed system paths")]

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::ShellConfig;
use crate::Workspace;

/// Where Docker, Kubernetes and systemd put secrets. Commands would see `/run` only if it were granted.
const PLACES: [&str; 6] =
    ["/etc/environment", "/etc/credstore", "/run/secrets", "/var/run/secrets", "/run/credentials", "/run/keys"];

/// Their `.pem` and `.key` files are public, and there are hundreds.
const PUBLIC_FOLDERS: [&str; 7] = [
    "/etc/alternatives",
    "/etc/apt/keyrings",
    "/etc/ca-certificates",
    "/etc/pki/ca-trust",
    "/etc/pki/rpm-gpg",
    "/etc/pki/tls/certs",
    "/etc/ssl/certs",
];

/// Container runtimes mount these from memory too.
const RUNTIME_FILES: [&str; 5] =
    ["/etc/hostname", "/etc/hosts", "/etc/localtime", "/etc/machine-id", "/etc/resolv.conf"];

/// The canonical paths of those that commands must not read.
pub(super) fn find(workspace: &Workspace, config: &ShellConfig) -> Vec<PathBuf> {
    let mut found = PLACES.map(PathBuf::from).to_vec();
    found.extend(mounted_from_memory(&fs::read_to_string("/proc/self/mounts").unwrap_or_default()));
    search(workspace, "/etc".as_ref(), &mut found);
    let mut found: Vec<_> = found.iter().filter_map(|path| path.canonicalize().ok()).collect();
    // What the user has named, such as a bundle of certificates, is meant to be read.
    found.retain(|path| !config.toolchains().named.iter().any(|named| named.starts_with(path)));
    found
}

/// Under `/etc`. That is how a secret is mounted, whatever it is called, while plain settings come from a disk.
fn mounted_from_memory(mounts: &str) -> impl Iterator<Item = PathBuf> {
    mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (place, kind) = (fields.next()?.replace(r"\040", " "), fields.next()?);
        let is_public = RUNTIME_FILES.contains(&&*place) || is_public(place.as_ref());
        (place.starts_with("/etc/") && ["tmpfs", "ramfs"].contains(&kind) && !is_public).then(|| place.into())
    })
}

fn search(workspace: &Workspace, folder: &Path, found: &mut Vec<PathBuf>) {
    let is_root = rustix::process::geteuid().is_root();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (Ok(kind), path, name) = (entry.file_type(), entry.path(), entry.file_name()) else { continue };
        if is_public(&path) {
            continue;
        }
        // Root owns these, and so could read them without any capability.
        let is_closed = is_root && !kind.is_symlink() && entry.metadata().is_ok_and(|it| it.mode() & 0o004 == 0);
        let is_listed = !kind.is_dir() && workspace.lists_as_secret(name.as_ref()) && !is_certificate(&path);
        if is_closed || is_listed || is_called_secret(&name.to_string_lossy()) {
            found.push(path);
        } else if kind.is_dir() {
            search(workspace, &path, found);
        }
    }
}

fn is_public(path: &Path) -> bool {
    PUBLIC_FOLDERS.iter().any(|folder| path.as_os_str() == *folder)
}

fn is_called_secret(name: &str) -> bool {
    let words = ["secret", "secrets", "credentials"];
    name.split(['-', '_', '.']).any(|part| words.iter().any(|word| part.eq_ignore_ascii_case(word)))
}

fn is_certificate(path: &Path) -> bool {
    let is_bundle = |text: String| text.contains("BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY");
    path.is_file() && fs::read_to_string(path).is_ok_and(is_bundle)
}
