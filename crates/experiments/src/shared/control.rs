//! The control file: four 64-bit words that every process maps.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use memmap2::{MmapOptions, MmapRaw};
use zerocopy::IntoBytes;

use super::{SharedError, failed_at, generations_in};

pub(super) const VERSION: u64 = 1;
const MAGIC: u64 = u64::from_ne_bytes(*b"COPPXCTL");
const FILE_NAME: &str = "control";

#[repr(C)]
struct Words {
    magic: AtomicU64,
    version: AtomicU64,
    /// 0 until something is published.
    live: AtomicU64,
    /// The last generation that a publisher has taken.
    reserved: AtomicU64,
}

pub(super) struct Control(MmapRaw);

impl Control {
    /// Needs only the right to read.
    pub fn open(folder: &Path) -> Result<Self, SharedError> {
        let path = folder.join(FILE_NAME);
        match File::open(&path).and_then(|file| MmapOptions::new().map_raw_read_only(&file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(SharedError::NothingPublished(folder.to_owned())),
            mapping => Self::verified(mapping.map_err(failed_at(&path))?, &path),
        }
    }

    fn verified(mapping: MmapRaw, path: &Path) -> Result<Self, SharedError> {
        let is_ours = |words: &Words| {
            words.magic.load(Ordering::Relaxed) == MAGIC && words.version.load(Ordering::Relaxed) == VERSION
        };
        let control = (mapping.len() == size_of::<Words>()).then_some(Self(mapping));
        control.filter(|control| is_ours(control.words())).ok_or_else(|| SharedError::BadControl(path.to_owned()))
    }

    #[inline]
    #[expect(unsafe_code)]
    fn words(&self) -> &Words {
        // SAFETY: the mapping starts a page, has the size of `Words` and lives as long as `self`. Any bits are valid,
        // and other processes change them only atomically. A read-only mapping sees only relaxed loads.
        unsafe { &*self.0.as_ptr().cast() }
    }

    #[inline]
    pub fn live(&self) -> u64 {
        // An acquiring load is not promised to work on read-only memory.
        let live = self.words().live.load(Ordering::Relaxed);
        fence(Ordering::Acquire);
        live
    }
}

pub(super) struct WritableControl {
    control: Control,
    path: PathBuf,
}

impl WritableControl {
    pub fn open_or_create(folder: &Path) -> Result<Self, SharedError> {
        let path = folder.join(FILE_NAME);
        if !path.exists() {
            create(folder, &path).map_err(failed_at(&path))?;
        }
        let mapping = File::options().read(true).write(true).open(&path).and_then(|file| MmapRaw::map_raw(&file));
        Ok(Self { control: Control::verified(mapping.map_err(failed_at(&path))?, &path)?, path })
    }

    /// A generation above all that were taken before.
    pub fn reserve(&self) -> Result<u64, SharedError> {
        let next = |last: u64| last.max(self.control.live()).checked_add(1);
        let mut taken = None;
        let _ = self.control.words().reserved.fetch_update(Ordering::AcqRel, Ordering::Acquire, |last| {
            taken = next(last);
            taken
        });
        taken.ok_or_else(|| SharedError::BadControl(self.path.clone()))
    }

    /// The one write that switches readers, unless a later generation is live already. Gives the one that was live.
    pub fn switch_to(&self, generation: u64) -> u64 {
        self.control.words().live.fetch_max(generation, Ordering::AcqRel)
    }
}

/// The file appears whole or not at all, and only once.
fn create(folder: &Path, path: &Path) -> std::io::Result<()> {
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    draft.write_all([MAGIC, VERSION, 0, generations_in(folder).max().unwrap_or(0)].as_bytes())?;
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
