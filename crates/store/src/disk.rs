//! The one door to the file system, so that tests can cut the power.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Error, Result};

/// One flat folder. Creating, renaming and removing are durable only after `sync`.
pub trait Disk: Send + Sync {
    /// How messages name a file. The empty name stands for the folder.
    fn path_of(&self, name: &str) -> String;
    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn DiskFile>>;
    /// Empties a file that exists.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Whoever has the file open can still read it.
    fn remove(&self, name: &str) -> io::Result<()>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn sync(&self) -> io::Result<()>;

    /// Where the folder is, if it is a real one. Files that can be lost without harm may be kept below it.
    fn real_path(&self) -> Option<&Path> {
        None
    }
}

pub trait DiskFile: Send + Sync {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn sync(&self) -> io::Result<()>;
    /// Takes the file's lock, which ends with the process. Returns false only if `wait` is false and it is taken.
    fn lock(&self, wait: bool) -> io::Result<bool>;
    fn unlock(&self) -> io::Result<()>;
}

pub struct OsDisk(pub PathBuf);

impl Disk for OsDisk {
    fn path_of(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }

    fn open(&self, name: &str, writable: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().read(true).write(writable).open(self.0.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::options().read(true).write(true).create(true).truncate(true).open(self.0.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }

    fn real_path(&self) -> Option<&Path> {
        Some(&self.0)
    }
}

impl DiskFile for File {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        FileExt::write_all_at(self, bytes, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn lock(&self, wait: bool) -> io::Result<bool> {
        if wait {
            return File::lock(self).map(|()| true);
        }
        match self.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn unlock(&self) -> io::Result<()> {
        File::unlock(self)
    }
}

/// A `Disk` whose errors name the file.
#[derive(Clone)]
pub(crate) struct Folder(pub Arc<dyn Disk>);

impl Folder {
    fn named<T>(&self, name: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(&self.0.path_of(name), cause))
    }

    fn file(&self, name: &str, file: io::Result<Box<dyn DiskFile>>) -> Result<Arc<NamedFile>> {
        Ok(Arc::new(NamedFile { file: self.named(name, file)?, path: self.0.path_of(name).into() }))
    }

    pub fn open(&self, name: &str, writable: bool) -> Result<Arc<NamedFile>> {
        self.file(name, self.0.open(name, writable))
    }

    pub fn create(&self, name: &str) -> Result<Arc<NamedFile>> {
        self.file(name, self.0.create(name))
    }

    /// Durable on return.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.named(from, self.0.rename(from, to))?;
        self.sync()
    }

    pub fn sync(&self) -> Result<()> {
        self.named("", self.0.sync())
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        self.named(name, self.0.remove(name))
    }

    pub fn list(&self) -> Result<Vec<String>> {
        self.named("", self.0.list())
    }
}

pub(crate) struct NamedFile {
    pub file: Box<dyn DiskFile>,
    pub path: Arc<str>,
}

impl NamedFile {
    pub fn named<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(&self.path, cause))
    }

    pub fn read(&self, offset: u64, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.named(self.file.read_exact_at(&mut bytes, offset))?;
        Ok(bytes)
    }

    pub fn read_from(&self, offset: u64) -> Result<Vec<u8>> {
        self.read(offset, self.size()?.saturating_sub(offset) as usize)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.named(self.file.write_all_at(bytes, offset))
    }

    pub fn size(&self) -> Result<u64> {
        self.named(self.file.size())
    }

    pub fn sync(&self) -> Result<()> {
        self.named(self.file.sync())
    }

    pub fn damaged(&self, reason: impl ToString) -> Error {
        Error::damaged(&self.path, reason)
    }
}
