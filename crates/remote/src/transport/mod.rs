//! The kinds of storage that a remote can be on.

mod folder;
mod http;
mod s3;

use std::ops::Range;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use bytes::Bytes;
pub use folder::FolderTransport;
pub(crate) use http::PUSH_HEADER;
pub use http::TOKEN_VARIABLE;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use crate::{Address, Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A request may take this long, and a second more for each `BYTES_PER_SECOND_MIN`.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const BYTES_PER_SECOND_MIN: u64 = 16 << 10;

/// One flat folder of files. Each call blocks, tries once, and may be repeated without harm.
pub trait Transport: Send + Sync {
    /// Gives fewer bytes if the file ends first.
    fn get(&self, name: &str, range: Range<u64>) -> Result<Bytes>;
    /// For a push that may resume. `None` if there is no such file.
    fn size(&self, name: &str) -> Result<Option<u64>>;
    /// The file appears whole or not at all, and is durable on return.
    fn put(&self, name: &str, bytes: Bytes) -> Result<()>;
    /// The `refs` file as it is now, past any cache.
    fn get_refs(&self) -> Result<Option<(Bytes, Version)>>;
    /// Replaces the `refs` file if it is still at `expected`, or with `None` if it is still absent.
    fn swap_refs(&self, expected: Option<&Version>, bytes: Bytes) -> Result<bool>;
}

/// Tells one state of the `refs` file from the others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub(crate) String);

impl Version {
    /// In the form of an entity tag.
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self(format!("\"{}\"", blake3::hash(bytes)))
    }
}

/// `connect`, or what a test puts in its place.
pub type Connector = Arc<dyn Fn(&Address) -> Result<Arc<dyn Transport>> + Send + Sync>;

/// Takes credentials from the environment, and sends no request yet.
pub fn connect(address: &Address) -> Result<Arc<dyn Transport>> {
    Ok(match address.folder() {
        Some(folder) => Arc::new(FolderTransport::new(folder)),
        None if address.url().scheme() == "s3" => Arc::new(s3::S3Transport::new(address)?),
        None => Arc::new(http::HttpTransport::new(address)?),
    })
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Runs a request that carries up to `size_bytes` on a runtime of our own, so that any thread may wait for it.
fn wait<R: Send + 'static>(
    url: &str,
    size_bytes: u64,
    request: impl Future<Output = Result<R>> + Send + 'static,
) -> Result<R> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("remote").enable_all().build());
    let runtime = RUNTIME.as_ref().map_err(|error| Error::unreachable(url, error))?;
    let (sender, receiver) = mpsc::channel();
    let task = runtime.spawn(async move { drop(sender.send(request.await)) });
    let timeout = ANSWER_TIMEOUT + Duration::from_secs(size_bytes / BYTES_PER_SECOND_MIN);
    let receive = || receiver.recv_timeout(timeout);
    // On a server's worker, its other tasks move to another thread meanwhile.
    let is_worker = Handle::try_current().is_ok_and(|own| own.runtime_flavor() == RuntimeFlavor::MultiThread);
    let received = if is_worker { tokio::task::block_in_place(receive) } else { receive() };
    received.unwrap_or_else(|_| {
        task.abort();
        Err(Error::Unreachable { url: url.to_owned(), reason: format!("no answer in {} seconds", timeout.as_secs()) })
    })
}
