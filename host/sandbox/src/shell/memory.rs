//! How much memory commands use, and how much there is.

#![expect(clippy::disallowed_methods, reason = "fixed paths in /proc and /sys")]

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

/// Whether the processes with these ids hold more than `limit` MiB between them, not counting mapped files.
pub(super) fn exceeds(processes: &[String], limit: u64) -> bool {
    let resident = |pid: &String| kibibytes(&format!("/proc/{pid}/status"), &["RssAnon:", "RssShmem:", "VmSwap:"]);
    // That counts what forks share once for each. This does not, but takes the kernel far longer.
    let share = |pid: &String| {
        kibibytes(&format!("/proc/{pid}/smaps_rollup"), &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"])
            .or_else(|| resident(pid))
    };
    let is_over = |kibibytes: u64| kibibytes >> 10 > limit;
    is_over(processes.iter().filter_map(resident).sum()) && is_over(processes.iter().filter_map(share).sum())
}

/// In MiB: three quarters of the machine's memory, or of what Remit's control group may use if that is less.
pub(super) fn default_limit() -> u64 {
    static LIMIT: OnceLock<u64> = OnceLock::new();
    *LIMIT.get_or_init(|| {
        let machines = kibibytes("/proc/meminfo", &["MemTotal:"]).map(|kibibytes| kibibytes << 10);
        (machines.into_iter().chain(group_limits()).min().unwrap_or(u64::MAX) >> 20) / 4 * 3
    })
}

/// In bytes, those of Remit's control group and of each above it.
fn group_limits() -> Vec<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (top, name, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let files =
            Path::new(group.trim_start_matches('/')).ancestors().map(|group| Path::new(top).join(group).join(name));
        limits.extend(files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok()));
    }
    limits
}

/// The sum of these fields. `None` if the file has none of them.
fn kibibytes(file: &str, fields: &[&str]) -> Option<u64> {
    let text = String::from_utf8_lossy(&fs::read(file).ok()?).into_owned();
    let value =
        |line: &str| fields.iter().find_map(|field| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok();
    text.lines().filter_map(value).reduce(|sum: u64, more| sum + more)
}
