//! The folder that sessions share: each workspace's latest baseline, and a link to every store, so that all of them
//! together can be bounded.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use cap_std::fs::DirEntry;

use super::store::Store;

/// The most that all baselines take, and the most that all stores do.
const MAX_BYTES: u64 = 4 << 30;
const MAX_BASELINES: u64 = 64;
const MAX_STORES: u64 = 4096;
/// Measuring every store is slow, so it is done only this often, or when one has grown by this much.
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
const SWEEP_BYTES: u64 = 16 << 20;

const STORES: &str = "stores";
const LAST_SWEEP: &str = "swept";

/// A file name that stands for `path`.
pub(super) fn key(path: &Path) -> String {
    blake3::hash(path.as_os_str().as_bytes()).to_hex()[..32].into()
}

/// Makes the store in `folder` count towards the bound.
pub(super) fn enrol(shared: &Path, folder: &Path) -> io::Result<()> {
    match Store::create_ambient(&shared.join(STORES))?.dir.symlink_contents(std::path::absolute(folder)?, key(folder)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

/// Empties the stores that were written longest ago until the rest fit, if that is due now that one `grew`.
pub(super) fn sweep_stores(shared: &Path, grew: u64) -> io::Result<()> {
    let shared = Store::open_ambient(shared)?;
    let age = shared.dir.metadata(LAST_SWEEP).and_then(|mark| mark.modified()).map(|time| time.into_std().elapsed());
    if grew < SWEEP_BYTES && matches!(age, Ok(Ok(age)) if age < SWEEP_INTERVAL) {
        return Ok(());
    }
    shared.dir.create(LAST_SWEEP)?.write_all(b"\n")?;
    let links = shared.dir.open_dir(STORES)?;
    let open = |name: &str| Store::open_ambient(&links.read_link_contents(name)?);
    let mut stores = Vec::new();
    for name in links.entries()?.flatten().filter_map(|link| link.file_name().into_string().ok()) {
        match open(&name).and_then(|store| Ok((store.last_written()?, store.bytes()?))) {
            Ok((time, bytes)) if bytes > 0 => stores.push((time, name, bytes)),
            _ => drop(links.remove_file(name)),
        }
    }
    overflow(stores, MAX_STORES).try_for_each(|name| open(&name)?.clear())
}

/// Drops the baselines of the workspaces that were used longest ago, until the rest fit.
pub(super) fn sweep_baselines(shared: &Store) {
    let baseline = |entry: DirEntry| {
        let key = entry.file_name().to_str()?.strip_suffix(".index")?.to_owned();
        let index = entry.metadata().ok()?;
        let bytes = index.len() + shared.dir.metadata(format!("{key}.pack")).map_or(0, |pack| pack.len());
        Some((index.modified().ok()?.into_std(), key, bytes))
    };
    let baselines = shared.dir.entries().into_iter().flatten().flatten().filter_map(baseline).collect();
    for key in overflow(baselines, MAX_BASELINES) {
        let _ = shared.dir.remove_file(format!("{key}.pack"));
        let _ = shared.dir.remove_file(format!("{key}.index"));
    }
}

/// The names of the oldest of these things, which do not fit beside the newer ones.
fn overflow(mut things: Vec<(SystemTime, String, u64)>, max_count: u64) -> impl Iterator<Item = String> {
    things.sort_by_key(|(time, ..)| Reverse(*time));
    let mut total = 0;
    (1..).zip(things).filter_map(move |(count, (_, name, bytes))| {
        total += bytes;
        (total > MAX_BYTES || count > max_count).then_some(name)
    })
}
