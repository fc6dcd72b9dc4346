//! Requests to one server. Redirects are passed on, never followed, and no proxy is used.

use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Method, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Either, Empty};
use hyper::body::Incoming;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::crypto::ring;
use rustls::{ClientConfig, RootCertStore};
use tokio::time::timeout;

use crate::request::{Refusal, Request, VIA};
use crate::rules::fields;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const BUFFER_BYTES: usize = 128 << 10;

pub struct Origin {
    /// The scheme, host and port.
    site: String,
    /// Empty, or a path with no slash at its end.
    prefix: String,
    client: Client<HttpsConnector<HttpConnector>, Either<Empty<Bytes>, Incoming>>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("no answer for {} seconds", SILENCE_TIMEOUT.as_secs())]
    Silent,
    #[error("{0}")]
    Broken(String),
}

impl Failure {
    fn broken(error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self::Broken(cause.to_string())
    }

    pub fn refusal(&self) -> Refusal {
        match self {
            Self::Silent => Refusal(StatusCode::GATEWAY_TIMEOUT, "the origin did not answer in time"),
            Self::Broken(_) => {
                Refusal(StatusCode::BAD_GATEWAY, "the origin cannot be reached, or its answer is broken")
            }
        }
    }
}

/// A response with no fields about its connection, and with a date.
pub struct Fetched {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Incoming,
    /// Whether only the connection's closing marks the body's end, so that a cut looks the same.
    pub ends_at_close: bool,
}

impl Origin {
    pub fn new(url: &str) -> Result<Self> {
        let uri: Uri = url.trim().parse().map_err(|_| Error::Url("is not valid"))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(Error::Url("must start with http:// or https://"));
        };
        if authority.as_str().contains('@') {
            return Err(Error::Url("cannot hold a user or a password: clients send their own credentials"));
        }
        if authority.host().is_empty() || (authority.port().is_none() && authority != authority.host()) {
            return Err(Error::Url("has no valid host and port"));
        }
        if uri.query().is_some() {
            return Err(Error::Url("cannot have a query"));
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with only a C compiler")]
        let provider = ring::default_provider();
        let tls = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions");
        let tls = match scheme {
            "https" => tls.with_native_roots().map_err(Error::Certificates)?,
            _ => tls.with_root_certificates(RootCertStore::empty()),
        };
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_max_idle_per_host(64)
            .http1_max_buf_size(BUFFER_BYTES)
            .build(connector.https_or_http().enable_http1().wrap_connector(tcp));
        Ok(Self {
            site: format!("{scheme}://{authority}"),
            prefix: uri.path().trim_end_matches('/').to_owned(),
            client,
        })
    }

    pub fn url(&self) -> String {
        format!("{}{}", self.site, self.prefix)
    }

    /// Refuses a request that would leave the origin's path.
    pub fn admit(&self, request: Request) -> Result<Request, Refusal> {
        let escapes = !self.prefix.is_empty() && request.climbs();
        if escapes { Err(Refusal(StatusCode::BAD_REQUEST, "the path has a `..` segment")) } else { Ok(request) }
    }

    /// The edge's target for an absolute URL or path that the origin gave, if it lies within the origin.
    pub fn local_target<'a>(&self, location: &'a HeaderValue) -> Option<&'a str> {
        let location = location.to_str().ok()?;
        let target = location.strip_prefix(&self.site).unwrap_or(location).strip_prefix(&self.prefix)?;
        (target.starts_with('/') && !target[1..].starts_with(['/', '\\'])).then_some(target)
    }

    /// Sends a GET or a HEAD.
    pub async fn fetch(&self, method: &Method, target: &str, headers: &HeaderMap) -> Result<Fetched, Failure> {
        let mut may_retry = true;
        loop {
            let request = self.request(method, target, headers, Either::Left(Empty::new()))?;
            match timeout(SILENCE_TIMEOUT, self.client.request(request)).await.map_err(|_| Failure::Silent)? {
                Ok(response) => return Ok(self.cleaned(response)),
                // The server may have closed an idle connection just as it was reused.
                Err(error) if may_retry && !error.is_connect() => may_retry = false,
                Err(error) => return Err(Failure::broken(&error)),
            }
        }
    }

    pub async fn upload(&self, request: &Request, body: Incoming) -> Result<Fetched, Failure> {
        let request = self.request(&request.method, &request.target, &request.headers, Either::Right(body))?;
        Ok(self.cleaned(self.client.request(request).await.map_err(|error| Failure::broken(&error))?))
    }

    fn request<B>(
        &self,
        method: &Method,
        target: &str,
        headers: &HeaderMap,
        body: B,
    ) -> Result<http::Request<B>, Failure> {
        let uri = format!("{}{}{target}", self.site, self.prefix);
        let mut request =
            http::Request::builder().method(method).uri(uri).body(body).map_err(|error| Failure::broken(&error))?;
        let sent = request.headers_mut();
        sent.clone_from(headers);
        sent.remove(header::HOST);
        sent.remove(header::EXPECT);
        sent.append(header::VIA, HeaderValue::from_static(VIA));
        Ok(request)
    }

    fn cleaned(&self, response: Response<Incoming>) -> Fetched {
        let (http::response::Parts { status, mut headers, .. }, body) = response.into_parts();
        let is_chunked = fields::members(&headers, header::TRANSFER_ENCODING)
            .last()
            .is_some_and(|coding| coding.eq_ignore_ascii_case(b"chunked"));
        let ends_at_close = !is_chunked && hyper::body::Body::size_hint(&body).exact().is_none();
        fields::remove_hop_by_hop(&mut headers);
        if headers.get(header::DATE).and_then(fields::date).is_none() {
            let now = httpdate::fmt_http_date(std::time::SystemTime::now());
            headers.insert(header::DATE, now.try_into().expect("a date is valid in a field"));
        }
        if let Some(target) =
            headers.get(header::LOCATION).and_then(|location| self.local_target(location)?.try_into().ok())
        {
            headers.insert(header::LOCATION, target);
        }
        Fetched { status, headers, body, ends_at_close }
    }
}

/// The next bytes of a body, never empty, or `None` at its end.
pub async fn next_chunk(body: &mut Incoming) -> Result<Option<Bytes>, Failure> {
    while let Some(frame) = timeout(SILENCE_TIMEOUT, body.frame()).await.map_err(|_| Failure::Silent)? {
        match frame.map_err(|error| Failure::broken(&error))?.into_data() {
            Ok(chunk) if !chunk.is_empty() => return Ok(Some(chunk)),
            _ => {}
        }
    }
    Ok(None)
}
