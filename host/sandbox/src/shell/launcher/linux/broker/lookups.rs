//! Answering questions about a path that lies in a folder which is shown in another's place.
//!
//! Nothing here guards anything: in this tier a command may ask about any path. So a question about another path is left
//! to the kernel. `chdir` and `execve` cannot be made for another process, and find the real folder.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Access, AtFlags, OFlags};
use rustix::io::{Errno, Result};

use super::super::checked;
use super::attributes::MAX_EXTENDED_BYTES;
use super::caller::{Caller, Reply};
use super::calls::{Buffer, FileAt, PathAt, Question};
use super::{Broker, rules};

impl Broker {
    pub(super) fn look(&self, caller: &Caller, file: FileAt, question: Question) -> Result<Reply> {
        if !self.may_be_redirected(caller, file).unwrap_or(false) {
            return Ok(Reply::Proceed);
        }
        let place = self.resolve_file(caller, file)?;
        let found = place.existing()?;
        let (handle, itself) = (found.handle.as_raw_fd(), c"".as_ptr());
        match question {
            Question::Stat { answer } => {
                let mut stat = [0u8; size_of::<libc::stat>()];
                // SAFETY: the buffer has the size of what the kernel writes.
                checked(unsafe { libc::syscall(libc::SYS_fstat, handle, &mut stat) })?;
                caller.write(answer, &stat).map(Reply::done)
            }
            Question::Statx { mask, answer } => {
                let mut statx = [0u8; size_of::<rustix::fs::Statx>()];
                // SAFETY: likewise, and the path ends in NUL.
                checked(unsafe {
                    libc::syscall(libc::SYS_statx, handle, itself, libc::AT_EMPTY_PATH, mask, &mut statx)
                })?;
                caller.write(answer, &statx).map(Reply::done)
            }
            Question::Access { mode } => {
                rustix::fs::access(found.own_path(), Access::from_bits_retain(mode)).map(Reply::done)
            }
            Question::Readlink { answer } if answer.length == 0 || !found.metadata.is_symlink() => Err(Errno::INVAL),
            Question::Readlink { answer } => {
                let mut text = rustix::fs::readlinkat(&found.handle, c"", Vec::new())?.into_bytes();
                text.truncate(answer.length);
                caller.write(answer.address, &text).map(|()| Reply::Value(text.len() as i64))
            }
            Question::Extended { name, answer } => {
                let name = caller.text(name)?;
                fill(caller, answer, |buffer| rustix::fs::getxattr(found.own_path(), name, buffer))
            }
            Question::ExtendedNames { answer } => {
                fill(caller, answer, |buffer| rustix::fs::listxattr(found.own_path(), buffer))
            }
        }
    }

    /// An `O_PATH` descriptor cannot be handed over, so one that is open for reading stands in for it.
    pub(super) fn open_handle(&self, caller: &Caller, path: PathAt, flags: OFlags) -> Result<Reply> {
        let stays = if flags.contains(OFlags::NOFOLLOW) { AtFlags::SYMLINK_NOFOLLOW } else { AtFlags::empty() };
        let file = FileAt::Path(path, stays);
        if !self.may_be_redirected(caller, file).unwrap_or(false) {
            return Ok(Reply::Proceed);
        }
        let place = self.resolve_file(caller, file)?;
        let found = place.existing()?;
        if !self.rules.is_redirected(&place.path) || !(found.metadata.is_file() || found.metadata.is_dir()) {
            return Ok(Reply::Proceed);
        }
        self.check(&place, rules::Access::Read)?;
        let flags = flags & (OFlags::DIRECTORY | OFlags::CLOEXEC);
        Ok(Reply::Descriptor(found.open(flags)?, flags))
    }

    /// Git asks about every tracked file, so this goes by the path's text, which is far cheaper than resolving it.
    fn may_be_redirected(&self, caller: &Caller, file: FileAt) -> Result<bool> {
        let FileAt::Path(path, _) = file else { return Ok(false) };
        let text = caller.text(path.text)?;
        if text.starts_with(b"/") {
            return Ok(self.rules.may_redirect(None, &text));
        }
        let start = rustix::fs::readlink(caller.link_to(path.start), Vec::new())?;
        Ok(self.rules.may_redirect(Some(Path::new(OsStr::from_bytes(start.as_bytes()))), &text))
    }
}

/// A caller that gives no room is told how much it needs.
fn fill(caller: &Caller, answer: Buffer, ask: impl FnOnce(&mut [u8]) -> Result<usize>) -> Result<Reply> {
    let mut bytes = vec![0; answer.length.min(MAX_EXTENDED_BYTES)];
    let length = ask(&mut bytes)?;
    bytes.truncate(length);
    caller.write(answer.address, &bytes).map(|()| Reply::Value(length as i64))
}
