//! An edge, an origin that a test scripts byte by byte, and a client that sees what is on the wire.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use coppice_edge::{Config, Server};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// The one target whose script sees conditional HEAD requests.
pub const RECHECKED: &str = "/rechecked";
pub const FRESH: &str = "cache-control: max-age=3600";

/// Each version differs from every other at every eighth byte at least, and no part repeats.
pub fn content(version: u64, length: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(length + 8);
    while bytes.len() < length {
        bytes
            .extend_from_slice(&(version << 32 | bytes.len() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes());
    }
    bytes.truncate(length);
    bytes
}

/// A request's or a response's lines.
#[derive(Clone, Debug)]
pub struct Head(Vec<String>);

impl Head {
    fn read(from: &mut impl BufRead) -> Option<Self> {
        let lines: Vec<_> = from.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        (!lines.is_empty()).then_some(Self(lines))
    }

    pub fn word(&self, index: usize) -> &str {
        self.0[0].split(' ').nth(index).unwrap()
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.iter().filter_map(|line| line.split_once(": ")).find(|(found, _)| *found == name).map(|(_, value)| value)
    }

    /// False if the body is cut short.
    fn read_body(&self, from: &mut impl BufRead, into: &mut Vec<u8>) -> bool {
        fn exactly(from: &mut impl Read, length: u64, into: &mut Vec<u8>) -> bool {
            from.take(length).read_to_end(into).is_ok_and(|count| count as u64 == length)
        }
        if self.field("transfer-encoding").is_none() {
            let length = self.field("content-length").map_or(0, |length| length.parse().unwrap());
            return exactly(from, length - into.len() as u64, into);
        }
        while let Some(Ok(size)) = from.lines().next() {
            let size = u64::from_str_radix(&size, 16).unwrap();
            if exactly(from, size, into) && exactly(from, 2, &mut Vec::new()) && size == 0 {
                return true;
            }
        }
        false
    }
}

/// One request at the origin. Its connection closes when this is dropped.
pub struct Call {
    pub head: Head,
    pub body: Vec<u8>,
    /// How many requests came before it.
    pub number: usize,
    stream: TcpStream,
}

impl Call {
    pub fn send(&self, bytes: &[u8]) {
        // The edge may hang up on a body that nobody wants.
        let _ = (&self.stream).write_all(bytes);
    }

    pub fn send_head(&self, status: u16, fields: &[&str]) {
        let fields: String = fields.iter().map(|field| format!("{field}\r\n")).collect();
        self.send(format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{fields}\r\n").as_bytes());
    }

    pub fn reply(&self, status: u16, fields: &[&str], body: &[u8]) {
        self.send_head(status, &[fields, &[&format!("content-length: {}", body.len())]].concat());
        self.send(body);
    }

    /// Sends the head for a fresh object with a strong tag, or for the range asked of it whatever If-Range says.
    pub fn send_file_head(&self, version: u64, length: usize) -> Range<usize> {
        let range = self.head.field("range").map(|range| match range["bytes=".len()..].split_once('-').unwrap() {
            ("", count) => length - count.parse::<usize>().unwrap()..length,
            (first, last) => first.parse().unwrap()..last.parse().map_or(length, |last: usize| length.min(last + 1)),
        });
        let (status, range) = range.map_or((200, 0..length), |range| (206, range));
        let (tag, count) = (format!("etag: \"{version}\""), format!("content-length: {}", range.len()));
        let part = format!("content-range: bytes {}-{}/{length}", range.start, range.end - 1);
        self.send_head(status, &[FRESH, &tag, &count, if status == 206 { &part } else { "accept-ranges: bytes" }]);
        range
    }

    pub fn send_file(&self, version: u64, bytes: &[u8]) {
        self.send(&bytes[self.send_file_head(version, bytes.len())]);
    }
}

pub struct Response {
    pub head: Head,
    pub body: Vec<u8>,
    pub is_whole: bool,
}

impl Response {
    pub fn status(&self) -> u16 {
        self.head.word(1).parse().unwrap()
    }

    pub fn text(&self) -> &str {
        assert!(self.is_whole);
        str::from_utf8(&self.body).unwrap()
    }

    pub fn is_hit(&self) -> bool {
        self.head.field("cache-status") == Some("coppice; hit")
    }
}

/// A response whose body is still being read.
pub struct Download {
    pub head: Head,
    stream: BufReader<TcpStream>,
    body: Vec<u8>,
}

impl Download {
    pub fn take(&mut self, count: usize) {
        assert_eq!((&mut self.stream).take(count as u64).read_to_end(&mut self.body).unwrap(), count);
    }

    pub fn finish(mut self) -> Response {
        let is_whole = self.head.read_body(&mut self.stream, &mut self.body);
        Response { head: self.head, body: self.body, is_whole }
    }
}

/// An edge and its origin.
pub struct Site {
    runtime: Option<Runtime>,
    pub address: SocketAddr,
    metrics_address: SocketAddr,
    pub origin: String,
    size_bytes: usize,
    calls: Arc<Mutex<Vec<Head>>>,
    folder: TempDir,
}

impl Site {
    pub fn new(script: impl Fn(Call) + Send + Sync + 'static) -> Self {
        Self::sized(64 * MIB, script)
    }

    pub fn sized(size_bytes: usize, script: impl Fn(Call) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, calls, script) =
            (listener.local_addr().unwrap(), Arc::<Mutex<Vec<Head>>>::default(), Arc::new(script));
        let log = calls.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let (log, script) = (log.clone(), script.clone());
                thread::spawn(move || {
                    let (mut reader, mut body) = (BufReader::new(&stream), Vec::new());
                    let Some(head) = Head::read(&mut reader) else { return };
                    head.read_body(&mut reader, &mut body);
                    // The edge asks this after any fill that happens to be slow, so it is left out of the count.
                    if head.word(0) == "HEAD" && head.field("if-none-match").is_some() && head.word(1) != RECHECKED {
                        return Call { head, body, number: 0, stream }.send_head(304, &[]);
                    }
                    let mut log = log.lock();
                    let number = log.len();
                    log.push(head.clone());
                    drop(log);
                    script(Call { head, body, number, stream });
                });
            }
        });
        let (origin, folder) = (format!("http://{address}"), TempDir::new().unwrap());
        let mut site = Self { runtime: None, address, metrics_address: address, origin, size_bytes, calls, folder };
        site.restart();
        site
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn stop(&mut self) {
        self.runtime = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let config = Config {
            origin: self.origin.clone(),
            listen: "127.0.0.1:0".into(),
            metrics: Some("127.0.0.1:0".into()),
            folder: self.folder().into(),
            size_bytes: self.size_bytes as u64,
        };
        let runtime = self.runtime.insert(Runtime::new().unwrap());
        let server = runtime.block_on(Server::bind(config)).unwrap();
        (self.address, self.metrics_address) = (server.address().unwrap(), server.metrics_address().unwrap().unwrap());
        runtime.spawn(server.serve(std::future::pending()));
    }

    pub fn calls(&self) -> Vec<Head> {
        self.calls.lock().clone()
    }

    pub fn begin(&self, target: &str, fields: &[&str]) -> Download {
        begin_at(self.address, target, fields)
    }

    pub fn get(&self, target: &str, fields: &[&str]) -> Response {
        self.begin(target, fields).finish()
    }

    /// All that the edge sends in answer to these bytes, until it closes the connection.
    pub fn exchange(&self, request: &str) -> String {
        let mut stream = TcpStream::connect(self.address).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        io::read_to_string(stream).unwrap()
    }

    pub fn metric(&self, name: &str) -> usize {
        let (page, start) =
            (begin_at(self.metrics_address, "/metrics", &[]).finish(), format!("coppice_cache_{name} "));
        page.text().lines().find_map(|line| line.strip_prefix(&start)).unwrap().parse().unwrap()
    }

    /// Waits for work that goes on after a response.
    pub fn await_metric(&self, name: &str, value: usize) {
        for _ in 0..12_000 {
            if self.metric(name) == value {
                return;
            }
            thread::sleep(std::time::Duration::from_millis(10));
        }
        panic!("{name} stays at {}", self.metric(name));
    }
}

fn begin_at(address: SocketAddr, target: &str, fields: &[&str]) -> Download {
    let mut stream = TcpStream::connect(address).unwrap();
    let fields: String = fields.iter().map(|field| format!("{field}\r\n")).collect();
    stream.write_all(format!("GET {target} HTTP/1.1\r\nhost: edge\r\n{fields}\r\n").as_bytes()).unwrap();
    let mut stream = BufReader::new(stream);
    Download { head: Head::read(&mut stream).unwrap(), stream, body: Vec::new() }
}

/// Holds an origin's threads until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<std::sync::OnceLock<()>>);

impl Gate {
    pub fn wait(&self) {
        self.0.wait();
    }

    pub fn open(&self) {
        self.0.set(()).unwrap();
    }
}
