//! Changing a file's mode, owner, times, size and extended attributes. Landlock has no say in most of these.

use std::ffi::CString;

use rustix::fs::{AtFlags, CWD, Gid, Timespec, Timestamps, UTIME_NOW, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::super::checked;
use super::Broker;
use super::caller::Caller;
use super::calls::{Attribute, FileAt};
use super::entries::permissions;
use super::rules::Access;

pub(super) const MAX_EXTENDED_BYTES: usize = 64 << 10;
/// As an owner, this leaves the present one.
const UNCHANGED: u32 = u32::MAX;

impl Broker {
    pub(super) fn set(&self, caller: &Caller, file: FileAt, attribute: Attribute) -> Result<()> {
        let place = self.resolve_file(caller, file)?;
        let found = place.existing()?;
        // The mode and times of a file that no name leads to matter to nobody else.
        let is_of_no_account = place.is_unlinked() && !matches!(attribute, Attribute::Size(_));
        if !is_of_no_account && !place.is_anonymous() && !self.terminals.made(found) {
            self.check(&place, Access::Write)?;
        }
        let path = found.own_path();
        match attribute {
            Attribute::Mode(_) if found.metadata.is_symlink() => Err(Errno::OPNOTSUPP),
            Attribute::Mode(mode) => rustix::fs::chmod(path, permissions(mode)),
            Attribute::Owner { user, group } => {
                let user = (user != UNCHANGED).then(|| Uid::from_raw(user));
                let group = (group != UNCHANGED).then(|| Gid::from_raw(group));
                rustix::fs::chownat(&found.handle, c"", user, group, AtFlags::EMPTY_PATH)
            }
            Attribute::Times(address) => rustix::fs::utimensat(CWD, path, &times(caller, address)?, AtFlags::empty()),
            Attribute::Size(size) => {
                let path = CString::new(path).map_err(|_| Errno::INVAL)?;
                // SAFETY: the path ends in NUL.
                checked(unsafe { libc::truncate(path.as_ptr(), size) }).map(drop)
            }
            Attribute::Extended { value, .. } if value.length > MAX_EXTENDED_BYTES => Err(Errno::TOOBIG),
            Attribute::Extended { name, value, flags } => {
                let mut bytes = vec![0; value.length];
                caller.read(value.address, &mut bytes)?;
                rustix::fs::setxattr(path, caller.text(name)?, &bytes, XattrFlags::from_bits_retain(flags))
            }
            Attribute::NoExtended { name } => rustix::fs::removexattr(path, caller.text(name)?),
        }
    }
}

pub(super) fn now() -> Timestamps {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Timestamps { last_access: now, last_modification: now }
}

fn times(caller: &Caller, address: u64) -> Result<Timestamps> {
    if address == 0 {
        return Ok(now());
    }
    let mut words = [[0; 8]; 4];
    caller.read(address, words.as_flattened_mut())?;
    let [accessed, accessed_nanos, modified, modified_nanos] = words.map(i64::from_ne_bytes);
    Ok(Timestamps {
        last_access: Timespec { tv_sec: accessed, tv_nsec: accessed_nanos },
        last_modification: Timespec { tv_sec: modified, tv_nsec: modified_nanos },
    })
}
