//! Settings: the user's own, and a repository's, which win.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use coppice_repo::{Identity, Repository};

use crate::error::{CliError, Result};

pub const USER_NAME: &str = "user.name";
pub const USER_EMAIL: &str = "user.email";
pub const DEFAULT_BRANCH: &str = "init.defaultbranch";

pub type Settings = BTreeMap<String, String>;

/// A JSON object of strings.
pub struct ConfigFile(PathBuf);

impl ConfigFile {
    pub fn global() -> Option<Self> {
        let base = std::env::var_os("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".config")))?;
        Some(Self(base.join("coppice/config.json")))
    }

    pub fn local(repository_folder: &Path) -> Self {
        Self(repository_folder.join(Repository::DATA_FOLDER).join("config.json"))
    }

    pub fn read(&self) -> Result<Settings> {
        match std::fs::read(&self.0) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| self.failed(error)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Settings::new()),
            Err(error) => Err(self.failed(error)),
        }
    }

    /// Replaces the file in one step.
    pub fn write(&self, settings: &Settings) -> Result {
        let folder = self.0.parent().unwrap_or(Path::new("."));
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(file, "{}", serde_json::to_string_pretty(settings)?)?;
            file.as_file().sync_data()?;
            file.persist(&self.0).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|error| self.failed(error))
    }

    fn failed(&self, error: impl std::fmt::Display) -> CliError {
        CliError::new(format_args!("{}: {error}", self.0.display()))
    }
}

pub fn settings(repository_folder: Option<&Path>) -> Result<Settings> {
    let files = ConfigFile::global().into_iter().chain(repository_folder.map(ConfigFile::local));
    Ok(files.map(|file| file.read()).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

pub fn identity(settings: &Settings) -> Result<Identity> {
    let (name, email) = settings.get(USER_NAME).zip(settings.get(USER_EMAIL)).ok_or_else(|| {
        CliError::new("commits need a name and an email address").hint(
            "Run `coppice config --global --add user.name \"Your Name\"` and `coppice config --global --add user.email you@example.com`.",
        )
    })?;
    Ok(Identity { name: name.clone(), email: email.clone() })
}
