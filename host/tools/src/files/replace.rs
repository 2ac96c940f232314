//! Putting something at a path in one step, so that no reader and no crash finds half of it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::PathBuf;

use cap_std::fs::Dir;
use cap_tempfile::TempFile;
use remit_sandbox::workspace::Target;
use remit_sandbox::workspace::walk::{Kind, Stamp, open_in};
use rustix::fs::{Mode, XattrFlags};

/// What a path is to hold.
pub enum New {
    /// A file with these bytes. It keeps the mode of the file that it replaces.
    Bytes(Vec<u8>),
    /// A file with these bytes and permission bits.
    BytesAndMode(Vec<u8>, u32),
    /// A copy of a file.
    Copy {
        /// Opens the original. It is called late, so that a long list of changes holds no file open.
        open: Box<dyn FnOnce() -> io::Result<File> + Send>,
        /// The copy's permission bits.
        mode: u32,
    },
    /// A symbolic link to this path.
    Link(PathBuf),
    /// A folder. One that is there keeps its entries.
    Folder {
        /// Its permission bits.
        mode: u32,
    },
    /// Nothing. A folder is removed only if it is empty.
    Absent,
}

/// Makes `target` hold `new`, with the folders above it. No policy applies and no journal hears of it: tools use
/// [`apply`](super::apply).
pub fn replace(target: &Target, new: New) -> io::Result<()> {
    replace_if(target, new, |_| Ok(()))
}

/// Like [`replace`], but `proceed` is asked at the last moment. It is shown the new file, if there is to be one.
pub(crate) fn replace_if<E: From<io::Error>>(
    target: &Target,
    new: New,
    proceed: impl FnOnce(Option<&File>) -> Result<(), E>,
) -> Result<(), E> {
    let old = target.stamp()?;
    if matches!(new, New::Absent) && old.is_none() {
        return Ok(());
    }
    let (folder, name) = if old.is_some() { target.parent()? } else { target.create_parent()? };
    let place = Place { folder: &folder, name, old };
    match new {
        New::Bytes(bytes) => place.put_file(None, |file| file.write_all(&bytes), proceed),
        New::BytesAndMode(bytes, mode) => place.put_file(Some(mode), |file| file.write_all(&bytes), proceed),
        New::Copy { open, mode } => place.put_file(Some(mode), |file| io::copy(&mut open()?, file).map(drop), proceed),
        New::Link(link) => proceed(None).and_then(|()| Ok(place.put_link(link)?)),
        New::Folder { mode } => proceed(None).and_then(|()| Ok(place.put_folder(mode)?)),
        New::Absent => proceed(None).and_then(|()| Ok(place.clear()?)),
    }
}

struct Place<'a> {
    folder: &'a Dir,
    name: &'a OsStr,
    old: Option<Stamp>,
}

impl Place<'_> {
    fn holds(&self, kind: Kind) -> bool {
        self.old.is_some_and(|old| old.kind() == kind)
    }

    fn put_file<E: From<io::Error>>(
        &self,
        mode: Option<u32>,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
        proceed: impl FnOnce(Option<&File>) -> Result<(), E>,
    ) -> Result<(), E> {
        let staged = TempFile::new(self.folder)?;
        let mut file = staged.as_file().try_clone()?.into_std();
        fill(&mut file)?;
        let old = self.old.filter(|_| self.holds(Kind::File));
        if old.is_some()
            && let Err(error) = self.pass_on_identity(&file)
        {
            tracing::debug!(%error, "a replaced file's attributes were not all kept");
        }
        if let Some(mode) = mode.or(old.map(|old| old.permissions())) {
            rustix::fs::fchmod(&file, Mode::from_raw_mode(mode as _)).map_err(io::Error::from)?;
        }
        proceed(Some(&file))?;
        self.clear_folder()?;
        Ok(staged.replace(self.name)?)
    }

    /// Gives `file` the old one's owner, access list and extended attributes, as far as the user may.
    fn pass_on_identity(&self, file: &File) -> io::Result<()> {
        let old = open_in(self.folder, self.name)?;
        let (owner, group) = old.metadata().map(|old| (old.uid(), old.gid()))?;
        let _ = fchown(file, Some(owner), Some(group)).or_else(|_| fchown(file, None, Some(group)));
        let mut names = [0; 1024];
        let length = rustix::fs::flistxattr(&old, &mut names)?;
        // File capabilities vouch for the old content, so they go, as they would on any write.
        for name in
            names[..length].split(|byte| *byte == 0).filter(|name| !matches!(*name, b"" | b"security.capability"))
        {
            let mut value = vec![0; 64 << 10];
            let length = rustix::fs::fgetxattr(&old, name, &mut value)?;
            let _ = rustix::fs::fsetxattr(file, name, &value[..length], XattrFlags::empty());
        }
        Ok(())
    }

    fn put_link(&self, link: PathBuf) -> io::Result<()> {
        let staged = format!(".remit-{:x}", getrandom::u64().map_err(io::Error::other)?);
        self.folder.symlink_contents(link, &staged)?;
        let renamed = self.clear_folder().and_then(|()| self.folder.rename(&staged, self.folder, self.name));
        renamed.or_else(|error| self.folder.remove_file(&staged).and(Err(error)))
    }

    fn put_folder(&self, mode: u32) -> io::Result<()> {
        if !self.holds(Kind::Folder) {
            self.clear()?;
            self.folder.create_dir(self.name)?;
        }
        let made = open_in(self.folder, self.name)?;
        Ok(rustix::fs::fchmod(made, Mode::from_raw_mode(mode as _))?)
    }

    fn clear(&self) -> io::Result<()> {
        if self.old.is_none() || self.holds(Kind::Folder) {
            return self.clear_folder();
        }
        self.folder.remove_file(self.name)
    }

    /// A rename replaces anything but a folder.
    fn clear_folder(&self) -> io::Result<()> {
        if self.holds(Kind::Folder) { self.folder.remove_dir(self.name) } else { Ok(()) }
    }
}
