//! The profiles that give Ubuntu and Docker the full tier.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::exit::usage;

/// The path that the AppArmor profile is written for.
const USUAL_PATH: &str = "/usr/local/bin/remit";

const ABOUT_APPARMOR: &str = "Save this as /etc/apparmor.d/remit, and load it with `sudo apparmor_parser -r \
    /etc/apparmor.d/remit`. It loosens one thing: the program at that path may make user namespaces. Remit's commands may not.";

const ABOUT_SECCOMP: &str = "Save this as remit.json, and run the container with `--security-opt seccomp=remit.json \
    --security-opt systempaths=unconfined --security-opt apparmor=unconfined`. That loosens the container for all that \
    runs in it, except Remit's commands: it can make namespaces and mount in them, all of /proc is visible, and AppArmor is \
    off. Unlike Docker's own profile, this one lists what it refuses, so calls that are newer than it are allowed. Run \
    Remit as another user than root, for whom the files that /proc then shows are writable.";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Profile {
    /// For Ubuntu 24.04 and later
    Apparmor,
    /// For Docker and Podman
    Seccomp,
}

/// The profile goes to standard output, and how to use it to standard error.
pub fn print(profile: Profile) -> anyhow::Result<()> {
    let (text, about) = match profile {
        Profile::Apparmor => (apparmor(&std::env::current_exe()?)?, ABOUT_APPARMOR),
        Profile::Seccomp => (include_str!("profiles/seccomp.json").into(), ABOUT_SECCOMP),
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(writeln!(io::stderr(), "{about}")?)
}

fn apparmor(program: &Path) -> anyhow::Result<String> {
    // Any other character could be a pattern, or end the path.
    let is_plain = |path: &&str| path.chars().all(|it| it.is_alphanumeric() || "/._-+ ".contains(it));
    let Some(path) = program.to_str().filter(is_plain) else {
        return Err(usage(format!("AppArmor cannot name {}; install Remit as {USUAL_PATH}", program.display())));
    };
    if !program.ancestors().all(only_root_can_change) {
        writeln!(
            io::stderr(),
            "Warning: others than root can replace {path}, and whatever they put there could make user namespaces. \
             Install Remit as {USUAL_PATH}, and print the profile from there."
        )?;
    }
    Ok(include_str!("profiles/apparmor").replace(USUAL_PATH, path))
}

#[expect(clippy::disallowed_methods, reason = "the path of this very program")]
fn only_root_can_change(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.uid() == 0 && found.mode() & 0o022 == 0)
}
