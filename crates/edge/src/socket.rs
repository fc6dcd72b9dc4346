//! Writing to a client, who may not stall for ever.

use std::io::{self, ErrorKind, IoSlice};
use std::time::Duration;

use coppice_cache::Piece;
use rustix::net::{SendAncillaryBuffer, SendFlags};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::time::timeout;

/// How long a client may take to send a request's head, or to accept more of a response.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);
/// From this size on, a piece is worth a call that has the disk read all of it at once.
const READ_AHEAD_BYTES_MIN: u64 = 256 << 10;

async fn when_writable(stream: &TcpStream, mut write: impl FnMut() -> rustix::io::Result<usize>) -> io::Result<usize> {
    loop {
        match stream.try_io(Interest::WRITABLE, || Ok(write()?)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => timeout(CLIENT_TIMEOUT, stream.writable()).await??,
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            result => return result,
        }
    }
}

/// With `more_follows`, the bytes wait to share a packet with the next.
pub async fn send<const COUNT: usize>(stream: &TcpStream, parts: [&[u8]; COUNT], more_follows: bool) -> io::Result<()> {
    let flags = if more_follows { SendFlags::NOSIGNAL | SendFlags::MORE } else { SendFlags::NOSIGNAL };
    let mut parts = parts.map(IoSlice::new);
    let mut rest = parts.as_mut_slice();
    IoSlice::advance_slices(&mut rest, 0);
    while !rest.is_empty() {
        let write = || rustix::net::sendmsg(stream, rest, &mut SendAncillaryBuffer::default(), flags);
        let sent = when_writable(stream, write).await?;
        IoSlice::advance_slices(&mut rest, sent);
    }
    Ok(())
}

pub async fn send_piece(stream: &TcpStream, piece: &Piece) -> io::Result<()> {
    let (file, mut position) = piece.in_file().ok_or(ErrorKind::Unsupported)?;
    let length = piece.range().end - piece.range().start;
    if length >= READ_AHEAD_BYTES_MIN {
        rustix::fs::fadvise(file, position, length.try_into().ok(), rustix::fs::Advice::WillNeed)?;
    }
    let end = position + length;
    while position < end {
        let count = (end - position) as usize;
        when_writable(stream, || rustix::fs::sendfile(stream, file, Some(&mut position), count)).await?;
    }
    // A client that never makes the socket wait must not keep the thread to itself.
    tokio::task::coop::consume_budget().await;
    Ok(())
}
