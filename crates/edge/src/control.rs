//! An edge's folder, and purging it. A running edge takes purges on a Unix socket there, which only its user can open.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use coppice_cache::Cache;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::catalog::{Catalog, Selection};
use crate::node::Node;
use crate::{Error, Result};

const FORMAT_VERSION: u32 = 1;
const SETTINGS_FILE: &str = "edge.json";
const SOCKET_FILE: &str = "edge.sock";

/// What the edge last ran with.
#[derive(Serialize, Deserialize)]
struct Settings {
    format_version: u32,
    #[serde(default)]
    origin: String,
    #[serde(default)]
    size_bytes: u64,
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::File { path: path.to_owned(), source }
}

/// `None` if the file is missing, or was cut short by a crash.
fn settings(folder: &Path) -> Result<Option<Settings>> {
    let path = folder.join(SETTINGS_FILE);
    let text = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.map_err(failed(&path))?,
    };
    match serde_json::from_slice::<Settings>(&text).ok() {
        Some(settings) if settings.format_version != FORMAT_VERSION => Err(Error::OtherFormat(path)),
        settings => Ok(settings),
    }
}

/// Opens the cache, and empties it if it was filled from another origin.
pub fn open(folder: &Path, size_bytes: u64, origin: String) -> Result<Catalog> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed(folder))?;
    let last = settings(folder)?;
    let cache = Cache::open(folder, size_bytes)?;
    if last.as_ref().is_none_or(|last| last.origin != origin) {
        cache.clear()?;
        cache.sync_removals()?;
    }
    if last.is_none_or(|last| (&last.origin, last.size_bytes) != (&origin, size_bytes)) {
        let (path, settings) =
            (folder.join(SETTINGS_FILE), Settings { format_version: FORMAT_VERSION, origin, size_bytes });
        let write = |file: File| {
            serde_json::to_writer(&file, &settings).map_err(io::Error::from).and_then(|()| file.sync_all())
        };
        File::create(&path).and_then(write).map_err(failed(&path))?;
    }
    Ok(Catalog::new(cache))
}

/// A socket's path has at most 107 bytes, so it is reached through an open handle to the folder.
fn at_socket<T>(folder: &Path, act: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    act(&format!("/proc/self/fd/{}/{SOCKET_FILE}", folder.as_raw_fd()))
}

/// The caller holds the cache's lock, so a socket that is there is a dead process's.
pub fn listen(folder: &Path) -> Result<UnixListener> {
    let bind = |path: &str| {
        fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(listener)
    };
    at_socket(folder, bind).map_err(failed(&folder.join(SOCKET_FILE)))
}

/// Reads one selection as JSON, and answers with the count or an error's text.
pub async fn serve(node: Arc<Node>, mut stream: UnixStream) -> io::Result<()> {
    let mut text = Vec::new();
    stream.read_to_end(&mut text).await?;
    let selection: Selection = serde_json::from_slice(&text)?;
    let purged = tokio::task::spawn_blocking(move || node.catalog.purge(&selection)).await?;
    stream.write_all(&serde_json::to_vec(&purged.map_err(|error| error.to_string()))?).await
}

/// Purges the edge cache in `folder`, whether or not it is being served. Returns how many targets had something stored.
pub fn purge(folder: &Path, selection: &Selection) -> Result<u64> {
    let settings = settings(folder)?.ok_or_else(|| Error::NoCache(folder.to_owned()))?;
    match Cache::open(folder, settings.size_bytes) {
        Ok(cache) => Ok(Catalog::new(cache).purge(selection)?),
        Err(coppice_cache::Error::InUse(_)) => {
            let ask = |path: &str| {
                let mut stream = std::os::unix::net::UnixStream::connect(path)?;
                stream.write_all(&serde_json::to_vec(selection)?)?;
                stream.shutdown(Shutdown::Write)?;
                Ok(serde_json::from_reader::<_, Result<u64, String>>(stream)?)
            };
            at_socket(folder, ask).map_err(|error| error.to_string()).flatten().map_err(Error::Purge)
        }
        Err(error) => Err(error.into()),
    }
}
