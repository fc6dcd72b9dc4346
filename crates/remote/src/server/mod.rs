//! `coppice remote serve`: a folder of remotes over HTTP, with pushes for those who have the token.

mod requests;
mod token;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
pub use token::Token;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use self::requests::Site;

/// For the TLS handshake, and for each request's head.
const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
/// After accepting fails, as it does when the process has too many files open.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub enum Access {
    ReadOnly,
    /// Anybody may read.
    TokenToPush(Token),
    TokenForAll(Token),
}

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    site: Arc<Site>,
}

impl Server {
    /// Serves `folder`, and each folder below it, as a remote.
    pub async fn bind(address: &str, folder: PathBuf, access: Access, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        if tls.is_none() && !matches!(access, Access::ReadOnly) && !listener.local_addr()?.ip().is_loopback() {
            return Err(io::Error::other("other machines can reach it, so a token needs TLS"));
        }
        Ok(Self { listener, tls, site: Arc::new(Site { folder, access }) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Never ends. Dropping it at any moment leaves the remotes whole.
    pub async fn serve(self) {
        loop {
            match self.listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(greet(stream, self.tls.clone(), self.site.clone()))),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

/// Its errors are the client's to report.
async fn greet(stream: TcpStream, tls: Option<TlsAcceptor>, site: Arc<Site>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    match tls {
        Some(tls) => converse(tokio::time::timeout(GREETING_TIMEOUT, tls.accept(stream)).await??, site).await,
        None => converse(stream, site).await,
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, site: Arc<Site>) -> io::Result<()> {
    let service = service_fn(|request: hyper::Request<_>| async {
        Ok::<_, std::convert::Infallible>(site.answer(request.map(Body::new)).await)
    });
    let mut connections = http1::Builder::new();
    connections.timer(TokioTimer::new()).header_read_timeout(GREETING_TIMEOUT);
    connections.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}
