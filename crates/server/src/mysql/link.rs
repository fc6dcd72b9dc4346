//! Packets over a socket, with or without TLS.

use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::time::Duration;

use coppice_wire::{Channel, ProtocolError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

const READ_BYTES: usize = 16 << 10;
/// How much of a result may wait before the client has to take it.
const QUEUED_BYTES_MAX: usize = 64 << 10;

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(super) enum Closed {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error(transparent)]
    Refused(#[from] coppice_sql::Error),
}

pub(super) struct Link {
    stream: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    pub(super) channel: Channel,
    /// How long the client may leave us waiting to read or write.
    pub(super) patience: Duration,
    /// One timer that is only ever put off: a new one for each packet could cost a system call.
    deadline: Pin<Box<Sleep>>,
}

impl Link {
    pub(super) fn new(socket: TcpStream, patience: Duration) -> Self {
        Self {
            stream: Either::Left(socket),
            channel: Channel::default(),
            patience,
            deadline: Box::pin(tokio::time::sleep(patience)),
        }
    }

    pub(super) fn socket(&self) -> RawFd {
        match &self.stream {
            Either::Left(socket) => socket.as_raw_fd(),
            Either::Right(tls) => tls.as_raw_fd(),
        }
    }

    pub(super) fn is_encrypted(&self) -> bool {
        matches!(self.stream, Either::Right(_))
    }

    pub(super) async fn start_tls(mut self, acceptor: &TlsAcceptor) -> io::Result<Self> {
        let Either::Left(socket) = self.stream else { return Err(io::ErrorKind::InvalidData.into()) };
        self.stream = Either::Right(Box::new(acceptor.accept(socket).await?));
        Ok(self)
    }

    /// Sends what is queued, then replaces `payload` with the next packet.
    pub(super) async fn receive(&mut self, payload: &mut Vec<u8>, bytes_max: usize) -> Result<(), Closed> {
        self.receive_reading(payload, bytes_max, |_| READ_BYTES).await
    }

    /// As `receive`, but leaves what follows the packet in the socket, since it may belong to TLS.
    pub(super) async fn receive_exactly(&mut self, payload: &mut Vec<u8>, bytes_max: usize) -> Result<(), Closed> {
        self.receive_reading(payload, bytes_max, Channel::bytes_missing).await
    }

    async fn receive_reading(
        &mut self,
        payload: &mut Vec<u8>,
        bytes_max: usize,
        read_size: impl Fn(&Channel) -> usize,
    ) -> Result<(), Closed> {
        self.flush().await?;
        payload.clear();
        payload.shrink_to(QUEUED_BYTES_MAX);
        while !self.channel.receive(payload, bytes_max)? {
            let size = read_size(&self.channel);
            let buffer = self.channel.receiving_buffer();
            buffer.reserve(size);
            if before(&mut self.deadline, self.patience, (&mut self.stream).take(size as u64).read_buf(buffer)).await?
                == 0
            {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
        }
        Ok(())
    }

    pub(super) fn is_full(&self) -> bool {
        self.channel.queued_bytes() >= QUEUED_BYTES_MAX
    }

    pub(super) async fn flush(&mut self) -> io::Result<()> {
        if self.channel.queued_bytes() > 0 {
            let write = async {
                self.stream.write_all(self.channel.bytes_to_send()).await?;
                self.stream.flush().await
            };
            before(&mut self.deadline, self.patience, write).await?;
            self.channel.mark_sent();
        }
        Ok(())
    }

    /// Tells the client why, if it can still be told.
    pub(super) async fn close(mut self, reason: Closed) {
        const LINGER: Duration = Duration::from_secs(1);
        tracing::debug!("closing a connection: {reason}");
        match reason {
            Closed::Io(_) => return,
            Closed::Protocol(error) => self.channel.send_error(error.code(), &error.to_string()),
            Closed::Refused(error) => self.channel.send_error((error.code(), error.sql_state()), error.message()),
        }
        // Closing a socket with unread bytes resets it, and the client might never see the error.
        let goodbye = async {
            self.flush().await?;
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        tokio::time::timeout(LINGER, goodbye).await.ok();
    }
}

async fn before<T>(
    deadline: &mut Pin<Box<Sleep>>,
    patience: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let expiry = async {
        deadline.as_mut().reset(Instant::now() + patience);
        deadline.await;
    };
    tokio::select! {
        biased;
        result = work => result,
        () = expiry => Err(io::ErrorKind::TimedOut.into()),
    }
}
