//! The kernel's notifications, by inotify, for every folder of a tree but git's data.

#![expect(clippy::disallowed_methods, reason = "only reads the kernel's limit and its list of mounts")]

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Change;
use super::arrivals::Arrivals;
use super::open_files::OpenFiles;
use crate::workspace::walk::{Stamp, is_absent, open_folder, read_folder};
use crate::workspace::{Target, is_local};

/// A tree with fewer entries is scanned in a few milliseconds.
const WORTH_WATCHING: usize = 2000;
/// What lies deeper is scanned.
pub(super) const MAX_DEPTH: usize = 100;
/// The user's editor and build tools need watches too, and the kernel limits both numbers for each user.
static PLACES: Semaphore = Semaphore::const_new(16);
static MAX_FOLDERS: LazyLock<usize> = LazyLock::new(|| {
    let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
    limit.trim().parse().unwrap_or(0) / 4
});
/// How long notifications gather before they are read in the background. The kernel's queue holds 16,384.
const GATHERING: Duration = Duration::from_millis(20);
/// `FS_CASEFOLD_FL`. In such a folder, a notification can spell a name otherwise than the listing does.
const IGNORES_CASE: u32 = 0x4000_0000;

const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::EXCL_UNLINK);

#[derive(Debug)]
pub(super) struct Notifier {
    top: Target,
    queue: Arc<OwnedFd>,
    /// The path of each watched folder, by the number of its watch.
    folders: HashMap<i32, PathBuf>,
    /// The mount points in the tree, and the folders that cannot be watched.
    blind_spots: Vec<PathBuf>,
    mounts: File,
    open_files: OpenFiles,
    _place: SemaphorePermit<'static>,
}

/// Why a tree is not watched.
#[derive(Debug)]
pub(super) enum Unwatched {
    Unneeded,
    /// A limit was reached, or the file system does not tell of every change.
    Impossible(#[expect(dead_code, reason = "it is logged")] io::Error),
}

impl<E: Into<io::Error>> From<E> for Unwatched {
    fn from(error: E) -> Self {
        Self::Impossible(error.into())
    }
}

impl Notifier {
    /// `keep_up` is called on another thread whenever there is something to [read](Self::read).
    pub fn start(top: &Target, keep_up: impl Fn() + Send + 'static) -> Result<Self, Unwatched> {
        let (parent, name) = top.parent()?;
        if !is_local(open_folder(&*parent, name)?) {
            return Err(io::Error::other("its file system is not this machine's own").into());
        }
        let mut room = WORTH_WATCHING;
        if fits(parent.as_fd(), name, 0, &mut room) {
            return Err(Unwatched::Unneeded);
        }
        let mut notifier = Self {
            _place: PLACES.try_acquire().map_err(io::Error::other)?,
            top: top.clone(),
            queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?.into(),
            folders: HashMap::new(),
            blind_spots: vec![],
            mounts: File::open("/proc/self/mounts")?,
            open_files: OpenFiles::on(Stamp::at(&*parent, name)?.device),
        };
        notifier.watch_all()?;
        let queue = Arc::downgrade(&notifier.queue);
        std::thread::Builder::new().name("watch".into()).spawn(move || call_when_readable(&queue, keep_up))?;
        Ok(notifier)
    }

    /// What has changed since the last call. After an error it is of no more use.
    pub fn read(&mut self) -> Result<Vec<Change>, Unwatched> {
        let (queue, mut buffer) = (self.queue.clone(), [MaybeUninit::uninit(); 16 << 10]);
        let mut events = inotify::Reader::new(&*queue, &mut buffer);
        let (mut changes, mut new_folders, mut has_overflowed) = (Vec::new(), Vec::new(), false);
        let mut arrivals = Arrivals::default();
        loop {
            let event = match events.next() {
                Err(Errno::AGAIN) => break,
                event => event?,
            };
            let what = event.events();
            has_overflowed |= what.contains(ReadFlags::QUEUE_OVERFLOW);
            if what.contains(ReadFlags::IGNORED) {
                self.folders.remove(&event.wd());
            }
            // What happens to a watched folder itself is told to the watch of its parent too.
            let (Some(folder), Some(name)) = (self.folders.get(&event.wd()), event.file_name()) else { continue };
            let path = folder.join(OsStr::from_bytes(name.to_bytes()));
            if what.contains(ReadFlags::ISDIR) && what.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
                new_folders.push(path.clone());
            }
            arrivals.note(&path, what);
            let is_attributes = what.contains(ReadFlags::ISDIR | ReadFlags::ATTRIB);
            changes.push(if is_attributes { Change::AttributesOfFolder(path) } else { Change::Entry(path) });
        }
        if has_overflowed || self.have_mounts_changed()? {
            return self.watch_all().map(|()| vec![Change::EVERYTHING]);
        }
        // They are reported whole, so what happened in them before they were watched is looked at too.
        new_folders.iter().try_for_each(|path| self.watch_from(path))?;
        if arrivals.may_include_link(&self.top) {
            return Ok(vec![Change::EVERYTHING]);
        }
        changes.dedup();
        Ok(changes)
    }

    /// Where changes go unnoticed.
    pub fn blind_spots(&self) -> &[PathBuf] {
        &self.blind_spots
    }

    pub fn open_for_writing(&mut self) -> Vec<u64> {
        self.open_files.inodes()
    }

    fn watch_all(&mut self) -> Result<(), Unwatched> {
        let mut table = Vec::new();
        self.mounts.rewind()?;
        self.mounts.read_to_end(&mut table)?;
        let inside = |point: PathBuf| Some(point.strip_prefix(self.top.absolute()).ok()?.to_owned());
        self.blind_spots = mount_points(&table).filter_map(inside).filter(|path| path != "").collect();
        self.watch_from(Path::new(""))
    }

    /// The kernel flags the table once for each change to it.
    fn have_mounts_changed(&self) -> io::Result<bool> {
        Ok(rustix::io::retry_on_intr(|| {
            poll(&mut [PollFd::new(&self.mounts, PollFlags::PRI)], Some(&Timespec::default()))
        })? > 0)
    }

    fn watch_from(&mut self, path: &Path) -> Result<(), Unwatched> {
        match self.top.child(path).parent() {
            Ok((parent, name)) => self.watch(parent.as_fd(), name, path),
            Err(error) => self.pass_over(path, error),
        }
    }

    /// Watches the folder `name`, which lies at `path`, and those under it. A folder that has moved gets its new path.
    fn watch(&mut self, parent: BorrowedFd, name: &OsStr, path: &Path) -> Result<(), Unwatched> {
        if name == ".git" || self.blind_spots.iter().any(|spot| spot == path) {
            return Ok(());
        }
        let handle = match open_folder(parent, name) {
            Ok(handle) => handle,
            Err(error) => return self.pass_over(path, error),
        };
        let ignores_case = rustix::fs::ioctl_getflags(&handle).is_ok_and(|flags| flags.bits() & IGNORES_CASE != 0);
        if ignores_case || path.iter().count() > MAX_DEPTH {
            self.blind_spots.push(path.into());
            return Ok(());
        }
        if self.folders.len() + self.blind_spots.len() >= *MAX_FOLDERS {
            return Err(io::Error::other("it has too many folders for fs.inotify.max_user_watches").into());
        }
        // The watch comes before the listing, so that no new folder falls between the two.
        let number = inotify::add_watch(&*self.queue, format!("/proc/self/fd/{}", handle.as_raw_fd()), EVENTS)?;
        self.folders.insert(number, path.into());
        let (listing, entries) = match read_folder(handle) {
            Ok(listed) => listed,
            Err(error) => return self.pass_over(path, error),
        };
        for (name, _) in entries.iter().filter(|(_, kind)| may_be_folder(*kind)) {
            self.watch(listing.fd()?, name, &path.join(name))?;
        }
        Ok(())
    }

    /// If the folder has gone, a notification says so.
    fn pass_over(&mut self, path: &Path, error: io::Error) -> Result<(), Unwatched> {
        if error.kind() == io::ErrorKind::PermissionDenied {
            self.blind_spots.push(path.into());
        } else if !is_absent(&error) {
            return Err(error.into());
        }
        Ok(())
    }
}

/// Some file systems do not give the type in a listing.
fn may_be_folder(kind: FileType) -> bool {
    matches!(kind, FileType::Directory | FileType::Unknown)
}

/// Whether there is `room` for all the entries under the folder `name`.
fn fits(parent: BorrowedFd, name: &OsStr, depth: usize, room: &mut usize) -> bool {
    let Ok((listing, entries)) = open_folder(parent, name).and_then(read_folder) else { return true };
    let (Some(left), Ok(folder)) = (room.checked_sub(entries.len()), listing.fd()) else { return false };
    *room = left;
    let mut folders = entries.iter().filter(|(name, kind)| may_be_folder(*kind) && name != ".git");
    depth == MAX_DEPTH || folders.all(|(name, _)| fits(folder, name, depth + 1, room))
}

/// The second field of each line, in which the kernel writes a space, a tab, a newline and a backslash in octal.
fn mount_points(table: &[u8]) -> impl Iterator<Item = PathBuf> {
    let fields = table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(1));
    fields.map(|field| {
        let mut pieces = field.split(|byte| *byte == b'\\');
        let mut path = pieces.next().unwrap_or_default().to_vec();
        for (digits, rest) in pieces.filter_map(<[u8]>::split_first_chunk::<3>) {
            path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
            path.extend(rest);
        }
        OsString::from_vec(path).into()
    })
}

/// Ends within a second of the notifier. It is then this thread that waits for the kernel to drop the watches.
fn call_when_readable(queue: &Weak<OwnedFd>, keep_up: impl Fn()) {
    while let Some(queue) = queue.upgrade() {
        let timeout = Timespec { tv_sec: 1, tv_nsec: 0 };
        if poll(&mut [PollFd::new(&*queue, PollFlags::IN)], Some(&timeout)) != Ok(0) {
            std::thread::sleep(GATHERING);
            keep_up();
        }
    }
}
