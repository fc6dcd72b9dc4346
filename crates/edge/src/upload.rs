//! Passes a request with a body, or with a method other than GET and HEAD, to the origin. hyper does the framing.

use std::convert::Infallible;
use std::io::{self, Cursor};
use std::sync::Arc;
use std::time::Duration;

use http::Response;
use http::header::{self, HeaderValue};
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::metrics::Outcome;
use crate::node::Node;
use crate::origin::Fetched;
use crate::request::{Refusal, Request};

const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(60 * 60);

/// Serves the one request that starts with `input`.
pub async fn serve(node: &Arc<Node>, input: Vec<u8>, stream: &mut TcpStream) -> io::Result<()> {
    let (reading, writing) = stream.split();
    let rewound = TokioIo::new(tokio::io::join(Cursor::new(input).chain(reading), writing));
    let service = service_fn(|request| async {
        let (status, mut headers, body, outcome) = match forward(node, request).await {
            Ok(Fetched { status, headers, body, .. }) => (status, headers, Either::Left(body), Outcome::Pass),
            Err(Refusal(status, reason)) => (
                status,
                Default::default(),
                Either::Right(Full::<bytes::Bytes>::from(format!("{reason}\n"))),
                Outcome::Error,
            ),
        };
        node.metrics.count(outcome);
        headers.append("cache-status", HeaderValue::from_static(outcome.cache_status()));
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok::<_, Infallible>(response)
    });
    let exchange = http1::Builder::new().keep_alive(false).half_close(true).serve_connection(rewound, service);
    timeout(EXCHANGE_TIMEOUT, exchange).await?.map_err(io::Error::other)
}

async fn forward(node: &Arc<Node>, request: http::Request<Incoming>) -> Result<Fetched, Refusal> {
    let (head, body) = request.into_parts();
    let request = node.origin.admit(Request::new(head.method, &head.uri, head.headers)?)?;
    node.metrics.origin_requests.add(1);
    let fetched = node.origin.upload(&request, body).await.map_err(|failure| {
        node.note_failure(&request.target, &failure);
        failure.refusal()
    })?;
    // The request may have changed what is stored, here and where the response points (RFC 9111, 4.4).
    if !request.method.is_safe() && (fetched.status.is_success() || fetched.status.is_redirection()) {
        let location = fetched.headers.get(header::LOCATION).and_then(|location| location.to_str().ok());
        let content =
            fetched.headers.get(header::CONTENT_LOCATION).and_then(|location| node.origin.local_target(location));
        for target in [Some(request.target.as_str()), location, content].into_iter().flatten() {
            let entry = node.catalog.entry(target);
            if entry.clear() {
                node.save(&entry).await;
            }
        }
    }
    Ok(fetched)
}
