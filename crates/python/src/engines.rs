//! Making and opening repositories. The sessions of one folder share an engine, and with it row locks and memory.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use coppice::{CliError, MemoryArgs, create_repository, open_engine, repository_folder};
use coppice_repo::{Error as RepoError, Repository};
use coppice_sql::Engine;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::error::refused;
use crate::waiting::refuse_after_fork;

pub struct OpenEngine {
    pub engine: Engine,
    pub folder: PathBuf,
    memory: MemoryArgs,
    /// Tells this repository from one made later in its place. While it is open, no other folder gets its inode.
    data_folder: Option<File>,
}

impl OpenEngine {
    /// The repository in `folder`, or else the one around the current folder.
    pub fn of_repository(folder: Option<PathBuf>, memory: MemoryArgs) -> Result<Arc<Self>, CliError> {
        static OPEN: Mutex<Vec<Weak<OpenEngine>>> = Mutex::new(Vec::new());
        let folder = match folder {
            Some(folder) => folder,
            None => repository_folder()?.map_or_else(std::env::current_dir, Ok)?,
        };
        if !Repository::exists_in(&folder) {
            return Err(RepoError::NoRepository(folder).into());
        }
        let (data_folder, folder) = (File::open(folder.join(Repository::DATA_FOLDER))?, folder.canonicalize()?);
        let inode = |file: &File| file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
        let is_same = |known: &Arc<Self>| {
            (&known.folder, known.memory, known.data_folder.as_ref().and_then(inode))
                == (&folder, memory, inode(&data_folder))
        };
        let mut open = OPEN.lock();
        open.retain(|engine| engine.strong_count() > 0);
        if let Some(known) = open.iter().filter_map(Weak::upgrade).find(is_same) {
            return Ok(known);
        }
        let engine = open_engine(Some(folder.clone()), memory)?;
        let opened = Arc::new(Self { engine, folder, memory, data_folder: Some(data_folder) });
        open.push(Arc::downgrade(&opened));
        Ok(opened)
    }

    /// What `coppice sql` would use here, which needs no repository.
    pub fn here() -> Result<Arc<Self>, CliError> {
        let (folder, memory) = (std::env::current_dir()?, MemoryArgs::default());
        match repository_folder()? {
            Some(repository) => Self::of_repository(Some(repository), memory),
            None => Ok(Arc::new(Self { engine: open_engine(None, memory)?, folder, memory, data_folder: None })),
        }
    }
}

/// Makes a repository, and its folder if need be.
#[pyfunction]
pub fn create(
    py: Python<'_>,
    folder: PathBuf,
    name: Option<String>,
    email: Option<String>,
    branch: Option<String>,
) -> PyResult<()> {
    refuse_after_fork()?;
    py.detach(|| create_repository(&folder, name, email, branch)).map_err(refused)
}
