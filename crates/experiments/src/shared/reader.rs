//! Follows the live image.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use memmap2::MmapOptions;

use super::control::Control;
use super::{SharedError, failed_at, generations_in, image_path};
use crate::Image;
use crate::image::Storage;

/// A failure may pass, as a lack of file descriptors does.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Give each thread its own, or share the images that it hands out. It starts no thread, so it survives a fork.
pub struct Reader {
    folder: PathBuf,
    control: Control,
    generation: u64,
    image: Arc<Image>,
    rejection: Option<Rejection>,
}

struct Rejection {
    generation: u64,
    error: SharedError,
    at: Instant,
}

impl Reader {
    /// If the live image is damaged, it starts with the one before.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, SharedError> {
        let folder = std::path::absolute(&folder).map_err(failed_at(folder.as_ref()))?;
        let control = Control::open(&folder)?;
        let ((generation, image), rejection) = match map_live(&control, &folder) {
            Ok(live) => (live, None),
            Err(rejection) => {
                let older = generations_in(&folder).filter(|generation| *generation < rejection.generation).max();
                match older.and_then(|older| Some((older, map(&folder, older).ok()?))) {
                    Some(older) => (older, Some(rejection)),
                    None => return Err(rejection.error),
                }
            }
        };
        Ok(Self { folder, control, generation, image, rejection })
    }

    /// The live image, or else the last good one. This is one load from memory, except that the first call after a
    /// switch maps and verifies the new image. An image stays whole for as long as it is held.
    #[inline]
    pub fn current(&mut self) -> &Arc<Image> {
        let live = self.control.live();
        if live != self.generation {
            self.switch(live);
        }
        &self.image
    }

    /// What `current` last gave.
    #[inline]
    pub fn image(&self) -> &Arc<Image> {
        &self.image
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// Why the image in use is not the live one.
    pub fn rejection(&self) -> Option<&SharedError> {
        self.rejection.as_ref().map(|rejection| &rejection.error)
    }

    #[cold]
    fn switch(&mut self, live: u64) {
        if self.rejection.as_ref().is_some_and(|last| last.generation == live && last.at.elapsed() < RETRY_AFTER) {
            return;
        }
        match map_live(&self.control, &self.folder) {
            Ok((generation, image)) => (self.generation, self.image, self.rejection) = (generation, image, None),
            Err(rejection) => self.rejection = Some(rejection),
        }
    }
}

fn map_live(control: &Control, folder: &Path) -> Result<(u64, Arc<Image>), Rejection> {
    loop {
        let generation = control.live();
        let mapped = match generation {
            0 => Err(SharedError::NothingPublished(folder.to_owned())),
            _ => map(folder, generation),
        };
        match mapped {
            Ok(image) => return Ok((generation, image)),
            // Publishers have moved on meanwhile, and may have removed it.
            Err(_) if control.live() != generation => {}
            Err(error) => return Err(Rejection { generation, error, at: Instant::now() }),
        }
    }
}

#[expect(unsafe_code)]
fn map(folder: &Path, generation: u64) -> Result<Arc<Image>, SharedError> {
    let path = image_path(folder, generation);
    let file = File::open(&path).map_err(failed_at(&path))?;
    // SAFETY: the file is read-only, was whole before it went live, and is from then on only ever unlinked.
    let mapping = unsafe { MmapOptions::new().populate().map(&file) }.map_err(failed_at(&path))?;
    Image::verified(Storage::Mapped(mapping)).map(Arc::new).map_err(|cause| SharedError::BadImage { path, cause })
}
