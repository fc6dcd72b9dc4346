//! A remote behind HTTP: any static server for reading, and ours for pushing too.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect};

use super::{CONNECT_TIMEOUT, variable, wait};
use crate::{Address, Error, Result, Transport, Version, refs};

/// The environment variable with the token of a `coppice remote serve`.
pub const TOKEN_VARIABLE: &str = "COPPICE_REMOTE_TOKEN";
/// Our server sends this. Another that takes PUT might ignore `If-Match`, and lose one of two racing pushes.
pub(crate) const PUSH_HEADER: &str = "coppice-push";

pub(super) struct HttpTransport {
    address: Address,
    client: Client,
    token: Option<String>,
    /// The token goes with a read only once the server has asked for it, so that caches can share the answers.
    is_private: AtomicBool,
    takes_pushes: AtomicBool,
}

struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl HttpTransport {
    pub fn new(address: &Address) -> Result<Self> {
        // A redirect could lead to a place that a server's operator has not allowed.
        let mut client = Client::builder()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .tls_built_in_root_certs(address.url().scheme() == "https")
            .user_agent(concat!("coppice/", env!("CARGO_PKG_VERSION")));
        if address.is_loopback() {
            client = client.no_proxy();
        }
        Ok(Self {
            client: client.build().map_err(|error| Error::unreachable(&address.to_string(), &error))?,
            address: address.clone(),
            token: variable(TOKEN_VARIABLE),
            is_private: AtomicBool::new(false),
            takes_pushes: AtomicBool::new(false),
        })
    }

    fn denied(&self, reason: impl Into<String>) -> Error {
        Error::Denied { url: self.address.to_string(), reason: reason.into() }
    }

    fn authorized(&self, request: RequestBuilder) -> Result<RequestBuilder> {
        let token = self.token.as_ref().ok_or_else(|| self.denied(format!("it needs a token in {TOKEN_VARIABLE}")))?;
        if self.address.url().scheme() != "https" && !self.address.is_loopback() {
            return Err(self.denied("a token is sent only over https://, or to this machine"));
        }
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| self.denied(format!("{TOKEN_VARIABLE} holds characters that no token has")))?;
        value.set_sensitive(true);
        Ok(request.header(header::AUTHORIZATION, value))
    }

    /// Gives the answer if it is a success or has one of the `expected` statuses. Of a whole file only `kept` is read.
    fn send(
        &self,
        method: Method,
        name: &str,
        kept: Range<u64>,
        expected: &[StatusCode],
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer> {
        let url = self.address.url_of(name);
        // The HEAD before a long PUT carries it too, so that a wrong one is found before the file is sent.
        let has_token = method != Method::GET || self.is_private.load(Ordering::Relaxed);
        let request = complete(self.client.request(method.clone(), &url));
        let request = if has_token { self.authorized(request)? } else { request };
        // The refs are short, and `kept` only bounds them.
        let size_bytes = if name == refs::FILE { 0 } else { kept.end - kept.start };
        let answer = wait(&url, size_bytes, exchange(request, url.clone(), kept.clone()))?;
        self.takes_pushes.fetch_or(answer.headers.contains_key(PUSH_HEADER), Ordering::Relaxed);
        let reason = format!("the server answers {}", answer.status);
        match answer.status {
            status if status.is_success() || expected.contains(&status) => Ok(answer),
            StatusCode::UNAUTHORIZED if !has_token => {
                self.is_private.store(true, Ordering::Relaxed);
                self.send(method, name, kept, expected, complete)
            }
            StatusCode::UNAUTHORIZED => Err(self.denied(format!("it does not accept the token in {TOKEN_VARIABLE}"))),
            StatusCode::FORBIDDEN => Err(Error::Denied { url, reason }),
            StatusCode::NOT_FOUND => Err(Error::Missing(url)),
            StatusCode::REQUEST_TIMEOUT
            | StatusCode::TOO_MANY_REQUESTS
            | StatusCode::INTERNAL_SERVER_ERROR
            | StatusCode::BAD_GATEWAY
            | StatusCode::SERVICE_UNAVAILABLE
            | StatusCode::GATEWAY_TIMEOUT => Err(Error::Unreachable { url, reason }),
            _ => match answer.headers.get(header::LOCATION) {
                Some(place) => {
                    Err(Error::Refused { url, reason: format!("{reason}, pointing to {:?}", without_query(place)) })
                }
                None => Err(Error::Refused { url, reason }),
            },
        }
    }

    /// A push has read the refs before it writes.
    fn check_takes_pushes(&self) -> Result<()> {
        let reason = "it is read-only; only a `coppice remote serve` with a token takes pushes over HTTP".to_owned();
        let refusal = || Error::Refused { url: self.address.to_string(), reason };
        self.takes_pushes.load(Ordering::Relaxed).then_some(()).ok_or_else(refusal)
    }
}

/// A query may hold a signature.
fn without_query(place: &HeaderValue) -> &str {
    place.to_str().unwrap_or_default().split('?').next().unwrap_or_default()
}

async fn exchange(request: RequestBuilder, url: String, kept: Range<u64>) -> Result<Answer> {
    let failed = |error: reqwest::Error| Error::unreachable(&url, &error);
    let mut response = request.send().await.map_err(failed)?;
    let (status, headers, mut body) = (response.status(), response.headers().clone(), Vec::new());
    // A server that knows no ranges sends the file from its start.
    let mut position = if status == StatusCode::PARTIAL_CONTENT { kept.start } else { 0 };
    while status.is_success()
        && position < kept.end
        && let Some(piece) = response.chunk().await.map_err(failed)?
    {
        let within = |offset: u64| offset.saturating_sub(position).min(piece.len() as u64) as usize;
        body.extend_from_slice(&piece[within(kept.start)..within(kept.end)]);
        position += piece.len() as u64;
    }
    Ok(Answer { status, headers, body: body.into() })
}

impl Transport for HttpTransport {
    fn get(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        let header = format!("bytes={}-{}", range.start, range.end - 1);
        let expected = [StatusCode::RANGE_NOT_SATISFIABLE];
        Ok(self.send(Method::GET, name, range, &expected, |request| request.header(header::RANGE, &header))?.body)
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        self.check_takes_pushes()?;
        let answer = self.send(Method::HEAD, name, 0..0, &[StatusCode::NOT_FOUND], |request| request)?;
        let length = answer.headers.get(header::CONTENT_LENGTH).filter(|_| answer.status == StatusCode::OK);
        Ok(length.and_then(|length| length.to_str().ok()?.parse().ok()))
    }

    fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.check_takes_pushes()?;
        self.send(Method::PUT, name, 0..bytes.len() as u64, &[], |request| request.body(bytes.clone())).map(drop)
    }

    fn get_refs(&self) -> Result<Option<(Bytes, Version)>> {
        let past_caches = |request: RequestBuilder| request.header(header::CACHE_CONTROL, "no-cache");
        let answer = self.send(Method::GET, refs::FILE, 0..refs::BYTES_MAX, &[StatusCode::NOT_FOUND], past_caches)?;
        Ok(answer.status.is_success().then(|| (answer.body.clone(), Version::of(&answer.body))))
    }

    fn swap_refs(&self, expected: Option<&Version>, bytes: Bytes) -> Result<bool> {
        self.check_takes_pushes()?;
        let conditional = |request: RequestBuilder| match expected {
            Some(Version(tag)) => request.header(header::IF_MATCH, tag).body(bytes.clone()),
            None => request.header(header::IF_NONE_MATCH, "*").body(bytes.clone()),
        };
        Ok(self
            .send(Method::PUT, refs::FILE, 0..0, &[StatusCode::PRECONDITION_FAILED], conditional)?
            .status
            .is_success())
    }
}
