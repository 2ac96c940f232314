//! Sessions that last as long as the process.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Cursor};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Appender, Store};

/// A [`Store`] that touches no disk. Clones share their sessions.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore(Arc<Mutex<Sessions>>);

#[derive(Debug, Default)]
struct Sessions {
    by_id: BTreeMap<String, Files>,
    writes: u64,
}

#[derive(Debug, Default)]
struct Files {
    by_name: BTreeMap<String, File>,
    last_write: u64,
}

#[derive(Debug, Default)]
struct File {
    bytes: Vec<u8>,
    has_writer: bool,
}

impl MemoryStore {
    fn change<T>(&self, session: &str, file: &str, change: impl FnOnce(&mut File) -> T) -> T {
        let sessions = &mut *self.0.lock();
        sessions.writes += 1;
        let files = sessions.by_id.entry(session.into()).or_default();
        files.last_write = sessions.writes;
        change(files.by_name.entry(file.into()).or_default())
    }
}

impl Store for MemoryStore {
    fn sessions(&self) -> io::Result<Vec<String>> {
        let sessions = self.0.lock();
        let by_age: BTreeMap<_, _> = sessions.by_id.iter().map(|(id, files)| (files.last_write, id)).collect();
        Ok(by_age.into_values().rev().cloned().collect())
    }

    fn files(&self, session: &str) -> io::Result<Vec<String>> {
        Ok(self.0.lock().by_id.get(session).map(|files| files.by_name.keys().cloned().collect()).unwrap_or_default())
    }

    fn read(&self, session: &str, file: &str) -> io::Result<Box<dyn BufRead + Send>> {
        let sessions = self.0.lock();
        let file =
            sessions.by_id.get(session).and_then(|files| files.by_name.get(file)).ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(Cursor::new(file.bytes.clone())))
    }

    fn append(&self, session: &str, file: &str) -> io::Result<Box<dyn Appender>> {
        if self.change(session, file, |file| std::mem::replace(&mut file.has_writer, true)) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Writer { store: self.clone(), session: session.into(), file: file.into() }))
    }

    fn keep(&self, session: &str, file: &str, text: &str) -> io::Result<String> {
        self.change(session, file, |kept| {
            if !kept.bytes.is_empty() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            kept.bytes = text.into();
            Ok(format!("{session}/{file}"))
        })
    }

    fn delete(&self, session: &str) -> io::Result<()> {
        self.0.lock().by_id.remove(session);
        Ok(())
    }
}

struct Writer {
    store: MemoryStore,
    session: String,
    file: String,
}

impl Appender for Writer {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.store.change(&self.session, &self.file, |file| file.bytes.extend_from_slice(bytes));
        Ok(())
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.store.change(&self.session, &self.file, |file| file.bytes.truncate(length as usize));
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let mut sessions = self.store.0.lock();
        // It is gone if its session was deleted.
        if let Some(file) = sessions.by_id.get_mut(&self.session).and_then(|files| files.by_name.get_mut(&self.file)) {
            file.has_writer = false;
        }
    }
}
