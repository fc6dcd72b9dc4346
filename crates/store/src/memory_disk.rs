//! A folder in memory, for a store that need not outlive its process.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::{Disk, DiskFile};

/// Its locks keep nobody apart, so open it only once.
#[derive(Default)]
pub struct MemoryDisk(Mutex<BTreeMap<String, MemoryFile>>);

#[derive(Clone, Default)]
struct MemoryFile(Arc<RwLock<Vec<u8>>>);

impl Disk for MemoryDisk {
    fn path_of(&self, name: &str) -> String {
        format!("memory:{name}")
    }

    fn open(&self, name: &str, _writable: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(self.0.lock().get(name).cloned().ok_or(io::ErrorKind::NotFound)?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let file = MemoryFile::default();
        self.0.lock().insert(name.to_owned(), file.clone());
        Ok(Box::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = self.0.lock();
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(self.0.lock().remove(name).map(drop).ok_or(io::ErrorKind::NotFound)?)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().keys().cloned().collect())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

impl DiskFile for MemoryFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        io::Read::read_exact(&mut self.0.read().get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut contents = self.0.write();
        let mut cursor = io::Cursor::new(&mut *contents);
        cursor.set_position(offset);
        io::Write::write_all(&mut cursor, bytes)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.read().len() as u64)
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn lock(&self, wait: bool) -> io::Result<bool> {
        Ok(wait)
    }

    fn unlock(&self) -> io::Result<()> {
        Ok(())
    }
}
