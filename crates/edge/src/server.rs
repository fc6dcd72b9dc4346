//! Starts an edge, and accepts its connections.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use http::header::CONTENT_TYPE;
use tokio::net::{TcpListener, UnixListener};
use tokio::task::JoinSet;

use crate::metrics::Metrics;
use crate::node::Node;
use crate::origin::Origin;
use crate::{Error, Result, connection, control};

const CONNECTIONS_MAX: usize = 10_000;
const BACKLOG: i32 = 4096;
/// The pause after a failure to accept, which is mostly for want of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct Config {
    /// An http or https URL. Its path goes before each request's.
    pub origin: String,
    /// A host and a port.
    pub listen: String,
    /// Where to serve `/metrics`, if anywhere.
    pub metrics: Option<String>,
    pub folder: PathBuf,
    pub size_bytes: u64,
}

pub struct Server {
    node: Arc<Node>,
    public: TcpListener,
    metrics: Option<TcpListener>,
    control: UnixListener,
}

async fn listen(address: &str) -> Result<TcpListener> {
    let deepened = |listener: TcpListener| Ok(rustix::net::listen(&listener, BACKLOG).map(|()| listener)?);
    TcpListener::bind(address)
        .await
        .and_then(deepened)
        .map_err(|source| Error::Listen { address: address.to_owned(), source })
}

impl Server {
    pub async fn bind(config: Config) -> Result<Self> {
        let (origin, public) = (Origin::new(&config.origin)?, listen(&config.listen).await?);
        let metrics = match &config.metrics {
            Some(address) => Some(listen(address).await?),
            None => None,
        };
        let catalog = control::open(&config.folder, config.size_bytes, origin.url())?;
        let node = Arc::new(Node { catalog, origin, metrics: Metrics::default() });
        Ok(Self { node, public, metrics, control: control::listen(&config.folder)? })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.public.local_addr()
    }

    pub fn metrics_address(&self) -> io::Result<Option<SocketAddr>> {
        self.metrics.as_ref().map(TcpListener::local_addr).transpose()
    }

    /// Serves until `stop`, which cuts the responses under way.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { node, public, metrics, control } = self;
        // A connection's error concerns its client alone, so the results are not read.
        let mut tasks = JoinSet::new();
        if let Some(listener) = metrics {
            let node = node.clone();
            let page = async move || {
                ([(CONTENT_TYPE, "text/plain; version=0.0.4")], node.metrics.render(node.catalog.cache.usage()))
            };
            tasks.spawn(axum::serve(listener, axum::Router::new().route("/metrics", get(page))).into_future());
        }
        let mut stop = std::pin::pin!(stop);
        loop {
            let accepted = tokio::select! {
                () = &mut stop => return tasks.shutdown().await,
                Some(_) = tasks.join_next() => continue,
                accepted = control.accept() => accepted.map(|(stream, _)| tasks.spawn(control::serve(node.clone(), stream))),
                accepted = public.accept(), if tasks.len() < CONNECTIONS_MAX => {
                    accepted.map(|(stream, _)| tasks.spawn(connection::serve(node.clone(), stream)))
                }
            };
            if let Err(error) = accepted {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
