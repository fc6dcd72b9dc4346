//! A client's request, checked and cleared of what concerns its connection only.

use http::header::{self, HeaderMap};
use http::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;

use crate::rules::directives::Directives;
use crate::rules::fields;

/// How the edge names itself in Via.
pub const VIA: &str = "1.1 coppice";
const HOPS_MAX: usize = 8;

/// A status and a line of text, for a request that the edge answers itself.
#[derive(Clone, Copy, Debug)]
pub struct Refusal(pub StatusCode, pub &'static str);

pub struct Request {
    pub method: Method,
    /// The path and the query. A host in the request is never used.
    pub target: String,
    pub headers: HeaderMap,
    pub directives: Directives,
}

impl Request {
    pub fn new(method: Method, uri: &Uri, mut headers: HeaderMap) -> Result<Self, Refusal> {
        if method == Method::CONNECT || method == Method::TRACE {
            return Err(Refusal(StatusCode::NOT_IMPLEMENTED, "CONNECT and TRACE are not supported"));
        }
        let target = target(uri).ok_or(Refusal(StatusCode::BAD_REQUEST, "the request names no path"))?;
        if fields::members(&headers, header::VIA).filter(|&hop| hop == VIA.as_bytes()).count() >= HOPS_MAX {
            return Err(Refusal(StatusCode::LOOP_DETECTED, "the edge's origin leads back to the edge"));
        }
        fields::remove_hop_by_hop(&mut headers);
        Ok(Self { method, target, directives: Directives::of(&headers), headers })
    }

    /// Whether the path has a `..` segment, in any spelling that an origin might take for one.
    pub fn climbs(&self) -> bool {
        let path: Vec<u8> = percent_decode_str(self.target.split('?').next().unwrap_or_default()).collect();
        path.split(|byte| b"/\\;".contains(byte)).any(|segment| segment == b"..")
    }
}

pub fn target(uri: &Uri) -> Option<String> {
    let (path, query) = (uri.path(), uri.query());
    path.starts_with('/').then(|| query.map_or_else(|| path.to_owned(), |query| format!("{path}?{query}")))
}
