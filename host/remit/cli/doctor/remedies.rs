//! What stands in the way of a stronger sandbox here, and what would remove it.

#![expect(clippy::disallowed_methods, reason = "fixed files of the kernel's")]

use std::path::Path;

use remit::Host;
use remit::sandbox::shell::{Support, Tier};

use super::Obstacles;

const OLD_KERNEL: &str = "The full tier needs Linux 5.12 or later.";
const UBUNTU: &str = "AppArmor keeps programs without a profile from using user namespaces. For the full tier, install \
    the profile that `remit doctor --profile apparmor` prints.";
const NONE_ALLOWED: &str = "For the full tier, raise the sysctl user.max_user_namespaces, which is 0.";
const ONLY_FOR_ROOT: &str = "For the full tier, set the sysctl kernel.unprivileged_userns_clone to 1.";
const FILTERED: &str = "Remit runs under a seccomp filter, as in a container. For the full tier in Docker, use the profile \
    and the options that `remit doctor --profile seccomp` prints.";
const MASKED: &str = "Parts of /proc are covered, as in a container, so a sandbox cannot have its own. For the full tier \
    in Docker, add `--security-opt systempaths=unconfined`; in Kubernetes, `procMount: Unmasked` and `hostUsers: false`.";
const CONFINED: &str = "An AppArmor profile confines Remit, and may refuse mounts. For the full tier in Docker, add \
    `--security-opt apparmor=unconfined`.";
const ROOT: &str = "For the full tier, root needs the capability SETFCAP. Give it that, or run Remit as another user.";
const UNKNOWN: &str = "For the full tier, whatever started Remit must let it make user namespaces and mount in them.";
const NO_LANDLOCK: &str = "For the reduced tier, use Linux 5.13 or later with `landlock` in its `lsm=` list, and a seccomp \
    profile that allows Landlock's calls.";
const NO_BROKER: &str = "Without a broker, commands work in a copy of the workspace and have no sockets. A broker needs \
    Linux 5.19, the sysctl kernel.yama.ptrace_scope at 0 or 1, a seccomp profile that allows process_vm_readv, and that no \
    program above Remit listens to seccomp, as WSL's mirrored networking does.";
const NO_MOVES: &str = "Before Linux 5.19, Landlock lets no file be renamed or linked into another folder, which breaks \
    rustc and `git mv`. Use a later kernel, or the full tier.";
const NO_DIAG: &str = "The kernel does not say whose a TCP port is, so commands cannot listen on one. Load its module \
    with `sudo modprobe tcp_diag`.";
const NO_CHILDREN: &str = "No command can run, even unconfined, because this kernel lacks /proc/PID/task/TID/children. \
    Use one built with CONFIG_PROC_CHILDREN.";
const NOEXEC: &str = "Programs cannot be run from the temporary folder, which holds commands' own files and copies of the \
    workspace. Set TMPDIR to a folder that is not mounted noexec.";
const FOR_A_VM: &str =
    "If a virtual machine around Remit is the boundary, set `shell: {unconfined: true}` in config.yaml.";

pub fn find(host: &Host, obstacles: &Obstacles) -> Vec<&'static str> {
    let (tier, settings, support) = (host.shell.tier(), host.shell.settings(), Support::of_machine());
    let lacks_children = Path::new("/proc/thread-self").exists() && !Path::new("/proc/thread-self/children").exists();
    let others = [
        (obstacles.full.is_some() && obstacles.reduced.is_some(), NO_LANDLOCK),
        (tier == Tier::Reduced && obstacles.broker.is_some(), NO_BROKER),
        (tier == Tier::Reduced && !support.allows_moves(), NO_MOVES),
        (host.shell.has_broker() && !support.lists_listeners(), NO_DIAG),
        (lacks_children, NO_CHILDREN),
        (!support.runs_programs_in(&host.paths.temp), NOEXEC),
        (tier == Tier::None && !settings.unconfined, FOR_A_VM),
        (settings.max_tier != Tier::Full, "The setting shell.max-tier keeps the tier down."),
        (tier < settings.min_tier, "No command runs, because the setting shell.min-tier asks for more."),
    ];
    obstacles.full.iter().flat_map(|_| for_the_full_tier()).chain(those_that_apply(others)).collect()
}

/// A container has several obstacles, of which a trial meets only the first. So the signs of each are looked for.
fn for_the_full_tier() -> Vec<&'static str> {
    let status = |name: &str| {
        read("/proc/self/status").lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
    };
    let capabilities = status("CapEff:").and_then(|bits| u64::from_str_radix(&bits, 16).ok()).unwrap_or(0);
    let (may_administer, may_set_capabilities) = (capabilities >> 21 & 1 == 1, capabilities >> 31 & 1 == 1);
    let mounts = read("/proc/self/mountinfo");
    let mut mount_points = mounts.lines().filter_map(|line| line.split(' ').nth(4));
    // The kernel keeps this folder empty, so a mount on it hides nothing.
    let covers_proc = |at: &str| at.starts_with("/proc/") && at != "/proc/sys/fs/binfmt_misc";
    let restricts = read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1";
    let signs = [
        (kernel_version().is_some_and(|version| version < (5, 12)), OLD_KERNEL),
        (restricts && !may_administer, UBUNTU),
        (read("/proc/sys/user/max_user_namespaces") == "0", NONE_ALLOWED),
        (read("/proc/sys/kernel/unprivileged_userns_clone") == "0" && !may_administer, ONLY_FOR_ROOT),
        (status("Seccomp:").is_some_and(|mode| mode == "2"), FILTERED),
        (mount_points.any(covers_proc), MASKED),
        (read("/proc/self/attr/current").ends_with("(enforce)"), CONFINED),
        (rustix::process::geteuid().is_root() && !may_set_capabilities, ROOT),
    ];
    let found: Vec<_> = those_that_apply(signs).collect();
    if found.is_empty() { vec![UNKNOWN] } else { found }
}

fn those_that_apply(remedies: impl IntoIterator<Item = (bool, &'static str)>) -> impl Iterator<Item = &'static str> {
    remedies.into_iter().filter_map(|(applies, remedy)| applies.then_some(remedy))
}

fn kernel_version() -> Option<(u32, u32)> {
    let release = read("/proc/sys/kernel/osrelease");
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap_or_default().trim().into()
}
