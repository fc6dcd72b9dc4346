//! Hands images from publishers to readers, through a folder in shared memory.
//!
//! The folder has a file for each generation, which never changes once it is live, and a control file that names the
//! live one. A publisher unlinks old generations without asking who reads them: the kernel frees each when its last
//! mapping goes. Nobody holds a lock or a count, so a process that is paused or killed holds up no other.

mod control;
mod reader;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use control::WritableControl;
pub use reader::Reader;

use crate::{Image, ImageError};

#[derive(Debug, thiserror::Error)]
pub enum SharedError {
    #[error("no experiments are published in {}", .0.display())]
    NothingPublished(PathBuf),
    #[error("{} is not a control file of format version {}", .0.display(), control::VERSION)]
    BadControl(PathBuf),
    #[error("{} is rejected: {cause}", path.display())]
    BadImage { path: PathBuf, cause: ImageError },
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

fn failed_at(path: &Path) -> impl Fn(io::Error) -> SharedError {
    move |cause| SharedError::Io { path: path.to_owned(), cause }
}

fn image_path(folder: &Path, generation: u64) -> PathBuf {
    folder.join(format!("{generation}.image"))
}

fn generations_in(folder: &Path) -> impl Iterator<Item = u64> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".image")?.parse().ok())
}

/// Makes `image` the live one, and gives its generation. Of two publishers at once, the later to start wins.
pub fn publish(folder: impl AsRef<Path>, image: &Image) -> Result<u64, SharedError> {
    let folder = folder.as_ref();
    fs::create_dir_all(folder).map_err(failed_at(folder))?;
    let control = WritableControl::open_or_create(folder)?;
    let generation = control.reserve()?;
    let path = image_path(folder, generation);
    let mut file = File::options().write(true).create_new(true).mode(0o444).open(&path).map_err(failed_at(&path))?;
    // Failures to remove a file are left to the next publisher, which tries again.
    if let Err(cause) = file.write_all(image.as_bytes()) {
        let _ = fs::remove_file(&path);
        return Err(SharedError::Io { path, cause });
    }
    let previous = control.switch_to(generation);
    // The previous one stays for new readers to fall back on.
    let is_spent = |other: &u64| {
        if previous > generation { *other == generation } else { *other < generation && *other != previous }
    };
    for spent in generations_in(folder).filter(is_spent) {
        let _ = fs::remove_file(image_path(folder, spent));
    }
    Ok(generation)
}
