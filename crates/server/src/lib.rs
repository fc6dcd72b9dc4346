//! Serves an engine's sessions to MySQL clients.
//!
//! Invariant: a connection is one task, which reads a command, runs it and writes the answer on the same thread.
//! Whatever a client sends can end only its own connection.

mod hangups;
mod mysql;
mod tls;
mod upkeep;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use coppice_sql::{Engine, Limits};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::hangups::Hangups;
pub use crate::tls::acceptor as tls_acceptor;

pub struct Config {
    pub host: String,
    /// Zero picks a free one.
    pub port: u16,
    /// Without one, the server makes its own each time it starts.
    pub certificate: Option<Certificate>,
    pub requires_tls: bool,
    pub connections_max: usize,
    pub limits: Limits,
}

/// PEM files.
pub struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {host}:{port}: {cause}")]
    Listen { host: String, port: u16, cause: io::Error },
    #[error("other machines could reach {0}, and root has no password")]
    OpenToAll(SocketAddr),
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Accounts(#[from] coppice_sql::Error),
}

pub struct Server {
    listener: TcpListener,
    shared: Arc<Shared>,
}

/// What all connections use.
struct Shared {
    engine: Engine,
    tls: TlsAcceptor,
    requires_tls: bool,
    limits: Arc<Limits>,
    /// Whether other machines can connect, so that every login needs a password.
    is_exposed: bool,
    /// One for each client that may still log in.
    seats: Semaphore,
    login_work: tokio::sync::Mutex<()>,
    connections_max: usize,
    hangups: Arc<Hangups>,
    started: Instant,
    stopping: CancellationToken,
}

impl Server {
    /// Needs a multi-threaded runtime, as sessions do.
    pub async fn bind(engine: Engine, config: Config) -> Result<Self, StartError> {
        let Config { host, port, certificate, requires_tls, connections_max, limits } = config;
        let cannot_listen = |cause| StartError::Listen { host: host.clone(), port, cause };
        let mut addresses: Vec<_> = tokio::net::lookup_host((&*host, port)).await.map_err(cannot_listen)?.collect();
        // Clients that are told `localhost` mostly try 127.0.0.1.
        addresses.sort_by_key(SocketAddr::is_ipv6);
        let exposed = addresses.iter().find(|address| !address.ip().to_canonical().is_loopback());
        let root_lacks_password = engine.accounts().root_lacks_password()?;
        if let Some(address) = exposed.filter(|_| root_lacks_password) {
            return Err(StartError::OpenToAll(*address));
        }
        let shared = Shared {
            engine,
            tls: tls::acceptor(certificate.as_ref(), &host).map_err(|error| StartError::Tls(error.to_string()))?,
            requires_tls,
            limits: Arc::new(limits),
            is_exposed: exposed.is_some(),
            seats: Semaphore::new(connections_max),
            login_work: Default::default(),
            connections_max,
            hangups: Hangups::start()?,
            started: Instant::now(),
            stopping: CancellationToken::new(),
        };
        Ok(Self { listener: TcpListener::bind(&addresses[..]).await.map_err(cannot_listen)?, shared: Arc::new(shared) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Once `stop` resolves, interrupts running statements, rolls back open transactions and returns.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { listener, shared } = self;
        let connections = TaskTracker::new();
        connections.spawn(upkeep::run(shared.engine.clone(), shared.stopping.clone()));
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok((socket, peer)) => _ = connections.spawn(mysql::serve(socket, peer.ip(), shared.clone())),
                    // Most likely out of file descriptors, which closing connections will free.
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        tokio::select! {
            () = accept => {}
            () = stop => {}
        }
        drop(listener);
        shared.stopping.cancel();
        connections.close();
        // Again and again, since a connection may start a statement that it had already received.
        loop {
            shared.engine.interrupt_all();
            if tokio::time::timeout(Duration::from_millis(50), connections.wait()).await.is_ok() {
                return;
            }
        }
    }
}
