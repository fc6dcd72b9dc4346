//! A remote in a folder.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use coppice_store::{Disk, DiskFile, OsDisk};

use crate::{Error, Result, Transport, Version, refs};

/// Whoever replaces the `refs` file holds this one's lock.
const LOCK_FILE: &str = "lock";

pub struct FolderTransport(Arc<dyn Disk>);

impl FolderTransport {
    /// The first write makes the folder.
    pub fn new(folder: PathBuf) -> Self {
        Self::on(Arc::new(OsDisk(folder)))
    }

    pub fn on(disk: Arc<dyn Disk>) -> Self {
        Self(disk)
    }

    fn failed(&self, name: &str) -> impl Fn(io::Error) -> Error {
        let path = self.0.path_of(name);
        move |cause| coppice_store::Error::io(&path, cause).into()
    }

    fn open(&self, name: &str) -> Result<Option<Box<dyn DiskFile>>> {
        match self.0.open(name, false) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some).map_err(self.failed(name)),
        }
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let read = |file: Box<dyn DiskFile>| {
            let mut bytes = vec![0; range.end.min(file.size()?).saturating_sub(range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| bytes.into())
        };
        self.open(name)?.map(read).transpose().map_err(self.failed(name))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        if let Some(folder) = self.0.real_path().filter(|folder| !folder.is_dir()) {
            let new: Vec<_> = folder.ancestors().take_while(|folder| !folder.is_dir()).collect();
            std::fs::create_dir_all(folder)?;
            new.iter().filter_map(|folder| folder.parent()).try_for_each(|parent| OsDisk(parent.into()).sync())?;
        }
        self.0.create(name)
    }
}

impl Transport for FolderTransport {
    fn get(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.read(name, range)?.ok_or_else(|| Error::Missing(self.0.path_of(name)))
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        self.open(name)?.map(|file| file.size()).transpose().map_err(self.failed(name))
    }

    fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let aside = format!("{:032x}.tmp", rand::random::<u128>());
        let write = || {
            let file = self.create(&aside)?;
            file.write_all_at(&bytes, 0)?;
            file.sync()?;
            self.0.rename(&aside, name)?;
            self.0.sync()
        };
        write().inspect_err(|_| _ = self.0.remove(&aside)).map_err(self.failed(name))
    }

    fn get_refs(&self) -> Result<Option<(Bytes, Version)>> {
        Ok(self.read(refs::FILE, 0..refs::BYTES_MAX)?.map(|bytes| (bytes.clone(), Version::of(&bytes))))
    }

    fn swap_refs(&self, expected: Option<&Version>, bytes: Bytes) -> Result<bool> {
        let lock = self.create(LOCK_FILE).map_err(self.failed(LOCK_FILE))?;
        lock.lock(true).map_err(self.failed(LOCK_FILE))?;
        if self.get_refs()?.map(|(_, version)| version).as_ref() != expected {
            return Ok(false);
        }
        self.put(refs::FILE, bytes).map(|()| true)
    }
}
