//! A disk in memory whose power can be cut. It then keeps any part of what was not synced.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use coppice_store::{Disk, DiskFile};
use rand::prelude::*;

const SECTOR_BYTES: usize = 512;

#[derive(Default)]
struct Contents {
    synced: Vec<u8>,
    current: Vec<u8>,
}

type Names = BTreeMap<String, Arc<Mutex<Contents>>>;

#[derive(Default)]
struct State {
    /// The folder when it was last synced, and after each change since.
    folders: Vec<Names>,
    step_count: usize,
    last_step: Option<usize>,
    ignores_syncs: bool,
}

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

impl SimulatedDisk {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State { folders: vec![Names::new()], ..State::default() })))
    }

    pub fn step_count(&self) -> usize {
        self.0.lock().unwrap().step_count
    }

    /// Every write, sync or change of name after this many more fails.
    pub fn cut_power_after(&self, steps: usize) {
        let mut state = self.0.lock().unwrap();
        state.last_step = Some(state.step_count + steps);
    }

    pub fn ignore_syncs(&self) {
        self.0.lock().unwrap().ignores_syncs = true;
    }

    /// Each sector written since its file's last sync is old or new at random, and so is the file's size.
    pub fn rebooted(&self, random: &mut StdRng) -> Self {
        let state = self.0.lock().unwrap();
        let survivors = state.folders.choose(random).unwrap().clone().into_iter().map(|(name, file)| {
            let Contents { synced, current } = &*file.lock().unwrap();
            let mut bytes = synced.clone();
            bytes.resize(random.random_range(synced.len()..=current.len()), 0);
            for (old, new) in
                bytes.chunks_mut(SECTOR_BYTES).zip(current.chunks(SECTOR_BYTES)).filter(|_| random.random())
            {
                old.copy_from_slice(&new[..old.len()]);
            }
            (name, Arc::new(Mutex::new(Contents { synced: bytes.clone(), current: bytes })))
        });
        Self(Arc::new(Mutex::new(State { folders: vec![survivors.collect()], ..State::default() })))
    }

    fn step(&self) -> io::Result<std::sync::MutexGuard<'_, State>> {
        let mut state = self.0.lock().unwrap();
        state.step_count += 1;
        if state.last_step.is_some_and(|last| state.step_count > last) {
            Err(io::Error::other("power cut"))
        } else {
            Ok(state)
        }
    }

    fn change_names<R>(&self, change: impl FnOnce(&mut Names) -> Option<R>) -> io::Result<R> {
        let mut state = self.step()?;
        let mut names = state.folders.last().unwrap().clone();
        let result = change(&mut names).ok_or(io::ErrorKind::NotFound)?;
        state.folders.push(names);
        Ok(result)
    }
}

impl Disk for SimulatedDisk {
    fn path_of(&self, name: &str) -> String {
        name.to_owned()
    }

    fn open(&self, name: &str, _: bool) -> io::Result<Box<dyn DiskFile>> {
        let contents =
            self.0.lock().unwrap().folders.last().unwrap().get(name).cloned().ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(File(self.clone(), contents)))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        self.change_names(|names| Some(names.insert(name.to_owned(), Arc::default())))?;
        self.open(name, true)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change_names(|names| names.remove(from).map(|file| drop(names.insert(to.to_owned(), file))))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.change_names(|names| names.remove(name).map(drop))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().unwrap().folders.last().unwrap().keys().cloned().collect())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.step()?;
        state.folders = state.folders.pop().into_iter().collect();
        Ok(())
    }
}

struct File(SimulatedDisk, Arc<Mutex<Contents>>);

impl DiskFile for File {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let contents = self.1.lock().unwrap();
        buffer.copy_from_slice(
            contents
                .current
                .get(offset as usize..offset as usize + buffer.len())
                .ok_or(io::ErrorKind::UnexpectedEof)?,
        );
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        drop(self.0.step()?);
        let (current, end) = (&mut self.1.lock().unwrap().current, offset as usize + bytes.len());
        current.extend_from_slice(&vec![0; end.saturating_sub(current.len())]);
        current[offset as usize..end].copy_from_slice(bytes);
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.1.lock().unwrap().current.len() as u64)
    }

    fn sync(&self) -> io::Result<()> {
        if !self.0.step()?.ignores_syncs {
            let mut contents = self.1.lock().unwrap();
            contents.synced = contents.current.clone();
        }
        Ok(())
    }

    fn lock(&self, _: bool) -> io::Result<bool> {
        Ok(true)
    }

    fn unlock(&self) -> io::Result<()> {
        Ok(())
    }
}
