//! Puts an answer on the wire.

use std::io;

use http::header::{self, HeaderMap, HeaderName};
use http::{Method, StatusCode};
use tokio::net::TcpStream;

use crate::exchange::{Answer, Content};
use crate::metrics::Outcome;
use crate::node::Node;
use crate::origin::{Fetched, next_chunk};
use crate::reader::{Chunk, Reader};
use crate::request::{Refusal, Request};
use crate::rules::conditions::Part;
use crate::rules::fields;
use crate::socket::{send, send_piece};
use crate::stored::Stored;

/// The fields that a 304 repeats (RFC 9110, 15.4.5).
const NOT_MODIFIED_FIELDS: [HeaderName; 8] = [
    header::CACHE_CONTROL,
    header::CONTENT_LOCATION,
    header::DATE,
    header::ETAG,
    header::EXPIRES,
    header::LAST_MODIFIED,
    header::SET_COOKIE,
    header::VARY,
];

pub struct Reply<'a> {
    pub node: &'a Node,
    pub stream: &'a TcpStream,
    /// What is written and not yet sent.
    pub head: &'a mut Vec<u8>,
    pub manner: Manner,
}

/// What the request says about the form of its response.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    pub is_head: bool,
    pub is_http_10: bool,
    pub keeps_alive: bool,
}

/// How the client will know a body's end.
#[derive(Clone, Copy, PartialEq)]
enum Framing {
    NoBody,
    Length,
    Chunks,
    Close,
}

impl Manner {
    pub fn of(method: &Method, is_http_10: bool, headers: &HeaderMap) -> Self {
        let says =
            |word: &[u8]| fields::members(headers, header::CONNECTION).any(|found| found.eq_ignore_ascii_case(word));
        let keeps_alive = !says(b"close") && (!is_http_10 || says(b"keep-alive"));
        Self { is_head: method == Method::HEAD, is_http_10, keeps_alive }
    }
}

impl Reply<'_> {
    /// An error means that the response is unfinished, and the connection must close.
    pub async fn send(&mut self, request: &Request, answer: Answer) -> io::Result<()> {
        match answer {
            Answer::Stored { stored, outcome, content } => self.send_stored(request, &stored, outcome, content).await,
            Answer::Relayed(fetched) => Box::pin(self.relay(request, *fetched)).await,
            Answer::Refused(refusal) => self.refuse(refusal).await,
        }
    }

    pub async fn refuse(&mut self, Refusal(status, reason): Refusal) -> io::Result<()> {
        self.start(status);
        self.field("content-type", "text/plain");
        let framing = self.end_head(status, Outcome::Error, Some(reason.len() as u64 + 1));
        let body = if framing == Framing::NoBody { String::new() } else { format!("{reason}\n") };
        send(self.stream, [self.head, body.as_bytes()], false).await
    }

    async fn send_stored(
        &mut self,
        request: &Request,
        stored: &Stored,
        outcome: Outcome,
        content: Content,
    ) -> io::Result<()> {
        let (length, mut digits) = (stored.body.length(), itoa::Buffer::new());
        let (status, sent_length) = match &content {
            Content::NotModified => (StatusCode::NOT_MODIFIED, None),
            Content::Part(Part::Whole, _) => (stored.status, length),
            Content::Part(Part::Bytes(range), _) => (StatusCode::PARTIAL_CONTENT, Some(range.end - range.start)),
            Content::Part(Part::Unsatisfiable, _) => (StatusCode::RANGE_NOT_SATISFIABLE, Some(0)),
        };
        self.start(status);
        let length = length.unwrap_or_default();
        match &content {
            Content::NotModified => {
                for (name, value) in stored.headers().iter().filter(|(name, _)| NOT_MODIFIED_FIELDS.contains(name)) {
                    fields::write_one(name.as_str(), value.as_bytes(), self.head);
                }
            }
            Content::Part(Part::Whole, _) => self.head.extend_from_slice(&stored.lines),
            Content::Part(Part::Bytes(range), _) => {
                self.head.extend_from_slice(&stored.lines);
                self.field("content-range", &format!("bytes {}-{}/{length}", range.start, range.end - 1));
            }
            Content::Part(Part::Unsatisfiable, _) => self.field("content-range", &format!("bytes */{length}")),
        }
        self.field("age", digits.format(stored.freshness.age_ms() / 1000));
        let framing = self.end_head(status, outcome, sent_length);
        match content {
            Content::Part(_, Some(reader)) if framing != Framing::NoBody => {
                self.send_body(request, reader, framing).await
            }
            _ => send(self.stream, [self.head], false).await,
        }
    }

    async fn send_body(&mut self, request: &Request, mut reader: Reader, framing: Framing) -> io::Result<()> {
        match reader.take_first() {
            Some(chunk) => self.send_chunk(chunk, framing).await?,
            None => self.flush_head(false).await?,
        }
        while let Some(chunk) = reader.next(&request.headers).await.map_err(|_| self.cut(framing))? {
            self.send_chunk(chunk, framing).await?;
        }
        self.end_body(framing).await
    }

    async fn relay(&mut self, request: &Request, mut fetched: Fetched) -> io::Result<()> {
        let declared = fields::content_length(&fetched.headers);
        let length = if self.manner.is_head { declared } else { hyper::body::Body::size_hint(&fetched.body).exact() };
        fetched.headers.remove(header::CONTENT_LENGTH);
        self.start(fetched.status);
        fields::write(&fetched.headers, self.head);
        let framing = self.end_head(fetched.status, Outcome::Pass, length);
        self.flush_head(false).await?;
        loop {
            match next_chunk(&mut fetched.body).await {
                Ok(Some(bytes)) => {
                    self.node.metrics.origin_bytes.add(bytes.len() as u64);
                    self.send_chunk(Chunk::Bytes(bytes), framing).await?;
                }
                Ok(None) => return self.end_body(framing).await,
                Err(failure) => {
                    self.node.note_failure(&request.target, &failure);
                    return Err(self.cut(framing));
                }
            }
        }
    }

    fn start(&mut self, status: StatusCode) {
        self.head.clear();
        for part in ["HTTP/1.1 ", status.as_str(), " ", status.canonical_reason().unwrap_or_default(), "\r\n"] {
            self.head.extend_from_slice(part.as_bytes());
        }
    }

    fn field(&mut self, name: &str, value: &str) {
        fields::write_one(name, value.as_bytes(), self.head);
    }

    fn end_head(&mut self, status: StatusCode, outcome: Outcome, length: Option<u64>) -> Framing {
        self.node.metrics.count(outcome);
        self.field("cache-status", outcome.cache_status());
        let has_content = !matches!(status.as_u16(), 100..200 | 204 | 304);
        if let Some(length) = length.filter(|_| has_content) {
            self.field("content-length", itoa::Buffer::new().format(length));
        }
        let framing = match length {
            _ if self.manner.is_head || !has_content => Framing::NoBody,
            Some(_) => Framing::Length,
            None if self.manner.is_http_10 => Framing::Close,
            None => Framing::Chunks,
        };
        self.manner.keeps_alive &= framing != Framing::Close;
        if framing == Framing::Chunks {
            self.field("transfer-encoding", "chunked");
        }
        if !self.manner.keeps_alive || self.manner.is_http_10 {
            self.field("connection", if self.manner.keeps_alive { "keep-alive" } else { "close" });
        }
        self.head.extend_from_slice(b"\r\n");
        framing
    }

    async fn flush_head(&mut self, more_follows: bool) -> io::Result<()> {
        send(self.stream, [self.head], more_follows).await?;
        self.head.clear();
        Ok(())
    }

    async fn send_chunk(&mut self, chunk: Chunk, framing: Framing) -> io::Result<()> {
        let length = match &chunk {
            Chunk::Bytes(bytes) => bytes.len() as u64,
            Chunk::Piece(piece) => piece.range().end - piece.range().start,
        };
        let mut tail: &[u8] = b"";
        if framing == Framing::Chunks {
            self.head.extend_from_slice(format!("{length:x}\r\n").as_bytes());
            tail = b"\r\n";
        }
        self.node.metrics.sent_bytes.add(length);
        match chunk {
            Chunk::Bytes(bytes) => send(self.stream, [self.head, &bytes, tail], false).await?,
            Chunk::Piece(piece) => {
                self.flush_head(true).await?;
                send_piece(self.stream, &piece).await?;
                send(self.stream, [tail], false).await?;
            }
        }
        self.head.clear();
        Ok(())
    }

    async fn end_body(&mut self, framing: Framing) -> io::Result<()> {
        if framing == Framing::Chunks { send(self.stream, [b"0\r\n\r\n"], false).await } else { Ok(()) }
    }

    /// Gives up on a body. Where closing would pass for its end, the connection is reset.
    fn cut(&self, framing: Framing) -> io::Error {
        self.node.metrics.cut_responses.add(1);
        let reset = if framing == Framing::Close { self.stream.set_zero_linger() } else { Ok(()) };
        reset.err().unwrap_or(io::ErrorKind::ConnectionAborted.into())
    }
}
