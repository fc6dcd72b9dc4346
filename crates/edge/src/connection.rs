//! One client's connection: reads each request's head, and has it answered.
//!
//! GET and HEAD are served here and not by hyper, which cannot send from a file. Other requests go to `upload`.

use std::io;
use std::mem::MaybeUninit;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::{self, HeaderMap};
use http::{Method, StatusCode, Uri};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use crate::node::Node;
use crate::reply::{Manner, Reply};
use crate::request::{Refusal, Request};
use crate::rules::fields::{self, FIELD_COUNT_MAX};
use crate::socket::CLIENT_TIMEOUT;
use crate::{exchange, upload};

const HEAD_BYTES_MAX: usize = 32 << 10;
const LINGER: Duration = Duration::from_secs(2);
const MALFORMED: Refusal = Refusal(StatusCode::BAD_REQUEST, "the request is not valid HTTP/1.1");
const TOO_LARGE: Refusal =
    Refusal(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "a request's head has at most 32 KiB and 100 fields");

struct Head {
    length: usize,
    method: Method,
    uri: Uri,
    is_http_10: bool,
    headers: HeaderMap,
}

impl Head {
    /// `None` if more bytes are needed.
    fn parse(input: &[u8]) -> Result<Option<Self>, Refusal> {
        let (mut parsed, mut room) = (httparse::Request::new(&mut []), [MaybeUninit::uninit(); FIELD_COUNT_MAX]);
        let length = match parsed.parse_with_uninit_headers(&input[..input.len().min(HEAD_BYTES_MAX)], &mut room) {
            Ok(httparse::Status::Complete(length)) => length,
            Ok(httparse::Status::Partial) if input.len() < HEAD_BYTES_MAX => return Ok(None),
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => return Err(TOO_LARGE),
            Err(_) => return Err(MALFORMED),
        };
        let checked = || {
            let (method, uri) = (parsed.method?.parse().ok()?, parsed.path?.parse().ok()?);
            let (headers, is_http_10) = (fields::from_parsed(parsed.headers)?, parsed.version? == 0);
            let has_host = is_http_10 || headers.get_all(header::HOST).iter().count() == 1;
            has_host.then_some(Self { length, method, uri, is_http_10, headers })
        };
        checked().map(Some).ok_or(MALFORMED)
    }

    fn is_plain_read(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
            && !self.headers.contains_key(header::TRANSFER_ENCODING)
            && self.headers.get_all(header::CONTENT_LENGTH).iter().all(|length| length == "0")
    }
}

pub async fn serve(node: Arc<Node>, mut stream: TcpStream) -> io::Result<()> {
    let _open = node.metrics.connections.enter();
    stream.set_nodelay(true)?;
    let (mut input, mut output, mut deadline) = (Vec::new(), Vec::new(), pin!(sleep(CLIENT_TIMEOUT)));
    loop {
        let (manner, request) = match Head::parse(&input) {
            Ok(Some(head)) if head.is_plain_read() => {
                input.drain(..head.length);
                let manner = Manner::of(&head.method, head.is_http_10, &head.headers);
                (
                    manner,
                    Request::new(head.method, &head.uri, head.headers).and_then(|request| node.origin.admit(request)),
                )
            }
            Ok(Some(_)) => {
                Box::pin(upload::serve(&node, input, &mut stream)).await?;
                return close(stream).await;
            }
            Ok(None) => {
                input.reserve(1024);
                let count = tokio::select! {
                    biased;
                    count = stream.read_buf(&mut input) => count?,
                    () = &mut deadline => 0,
                };
                if count == 0 { return Ok(()) } else { continue }
            }
            Err(refusal) => (Manner::default(), Err(refusal)),
        };
        let mut reply = Reply { node: &node, stream: &stream, head: &mut output, manner };
        match request {
            Ok(request) => reply.send(&request, exchange::answer(&node, &request).await).await?,
            Err(refusal) => reply.refuse(refusal).await?,
        }
        if !reply.manner.keeps_alive {
            return close(stream).await;
        }
        deadline.as_mut().reset(Instant::now() + CLIENT_TIMEOUT);
    }
}

/// Closing with input unread would reset the connection, and the client might lose the response.
async fn close(mut stream: TcpStream) -> io::Result<()> {
    stream.shutdown().await?;
    timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await?.map(drop)
}
