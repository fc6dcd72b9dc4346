//! Answers one request.
//!
//! Invariant: a path reaches only the files of a remote's layout, in folders with plain names.

use std::fmt::Display;
use std::io::{ErrorKind, SeekFrom};
use std::path::PathBuf;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_range_header::{RangeUnsatisfiableError, parse_range_header};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::ReaderStream;

use super::{Access, Token};
use crate::files::{FILE_BYTES_MAX, Kind};
use crate::transport::PUSH_HEADER;
use crate::{FolderTransport, Listing, RemoteFile, Transport, Version, refs};

const PIECE_BYTES: usize = 256 << 10;
const FOLDER_NAME_BYTES_MAX: usize = 128;
const FOLDER_DEPTH_MAX: usize = 8;

pub(super) struct Site {
    pub folder: PathBuf,
    pub access: Access,
}

/// A file that a remote can have.
struct Target {
    folder: PathBuf,
    name: String,
    /// `None` for the `refs` file.
    kind: Option<Kind>,
}

type Answer = Result<Response, StatusCode>;

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn failure(error: impl Display) -> StatusCode {
    tracing::warn!("{error}");
    StatusCode::INTERNAL_SERVER_ERROR
}

/// Whether `If-None-Match` names the version that the server has.
fn is_unchanged(headers: &HeaderMap, tag: &str) -> bool {
    let mut known = text(headers, header::IF_NONE_MATCH).into_iter().flat_map(|tags| tags.split(','));
    known.any(|known| [tag, "*"].contains(&known.trim().trim_start_matches("W/")))
}

impl Site {
    pub async fn answer(&self, request: Request) -> Response {
        let mut response = self.route(request).await.unwrap_or_else(|status| {
            let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
            let methods = if matches!(self.access, Access::ReadOnly) { "GET, HEAD" } else { "GET, HEAD, PUT" };
            (status, challenge, [(header::CACHE_CONTROL, "no-store"), (header::ALLOW, methods)], ()).into_response()
        });
        if !matches!(self.access, Access::ReadOnly) {
            response.headers_mut().insert(PUSH_HEADER, HeaderValue::from(coppice_store::FORMAT_VERSION));
        }
        response
    }

    async fn route(&self, request: Request) -> Answer {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        let needed = match &self.access {
            Access::TokenForAll(token) => Some(token),
            Access::TokenToPush(token) if !is_read || request.headers().contains_key(header::AUTHORIZATION) => {
                Some(token)
            }
            _ => None,
        };
        let given = text(request.headers(), header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let given =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer")).and_then(|(_, token)| Token::new(token));
        if needed.is_some() && needed != given.as_ref() {
            // A client that is cut off while it sends never sees why.
            let _ = to_bytes(request.into_body(), PIECE_BYTES).await;
            return Err(StatusCode::UNAUTHORIZED);
        }
        let target = self.target(request.uri().path()).ok_or(StatusCode::NOT_FOUND)?;
        let sharing = if matches!(self.access, Access::TokenForAll(_)) { "private" } else { "public" };
        match target.kind {
            Some(_) if is_read => get_file(target, request.headers(), sharing).await,
            None if is_read => get_refs(target, request.headers(), sharing).await,
            _ if needed.is_some() && request.method() == Method::PUT => put(target, request).await,
            _ => Err(StatusCode::METHOD_NOT_ALLOWED),
        }
    }

    fn target(&self, path: &str) -> Option<Target> {
        let mut folders: Vec<_> = path.strip_prefix('/')?.split('/').collect();
        let name = folders.pop()?;
        let kind = RemoteFile::kind_of(name);
        let is_plain = |folder: &&str| {
            (1..=FOLDER_NAME_BYTES_MAX).contains(&folder.len())
                && !folder.starts_with('.')
                && folder.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
                // A folder must not stand in the way of another remote's files.
                && !["refs", "lock"].contains(folder)
                && RemoteFile::kind_of(folder).is_none()
        };
        ((kind.is_some() || name == refs::FILE) && folders.len() <= FOLDER_DEPTH_MAX && folders.iter().all(is_plain))
            .then(|| Target { folder: self.folder.join(folders.join("/")), name: name.to_owned(), kind })
    }
}

async fn blocking<R: Send + 'static>(
    work: impl FnOnce() -> Result<R, StatusCode> + Send + 'static,
) -> Result<R, StatusCode> {
    tokio::task::spawn_blocking(work).await.map_err(failure)?
}

/// A cache may keep it, but must ask each time whether it still holds.
async fn get_refs(target: Target, headers: &HeaderMap, sharing: &str) -> Answer {
    let found = blocking(|| FolderTransport::new(target.folder).get_refs().map_err(failure)).await?;
    let (bytes, Version(tag)) = found.ok_or(StatusCode::NOT_FOUND)?;
    let is_unchanged = is_unchanged(headers, &tag);
    let caching = [(header::ETAG, tag), (header::CACHE_CONTROL, format!("{sharing}, no-cache"))];
    Ok(if is_unchanged {
        (StatusCode::NOT_MODIFIED, caching).into_response()
    } else {
        (caching, bytes).into_response()
    })
}

/// A cache may keep it for good, since its name is its hash.
async fn get_file(target: Target, headers: &HeaderMap, sharing: &str) -> Answer {
    let path = target.folder.join(&target.name);
    let failed = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => StatusCode::NOT_FOUND,
        _ => failure(format_args!("{}: {error}", path.display())),
    };
    let mut file = tokio::fs::File::open(&path).await.map_err(failed)?;
    let (size_bytes, tag) = (file.metadata().await.map_err(failed)?.len(), format!("\"{}\"", target.name));
    let caching =
        [(header::ETAG, tag.clone()), (header::CACHE_CONTROL, format!("{sharing}, max-age=31536000, immutable"))];
    if is_unchanged(headers, &tag) {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    let asked =
        text(headers, header::RANGE).filter(|_| text(headers, header::IF_RANGE).is_none_or(|known| known == tag));
    let part = match asked.map(|ranges| parse_range_header(ranges).and_then(|ranges| ranges.validate(size_bytes))) {
        Some(Ok(ranges)) if ranges.len() == 1 => Some(*ranges[0].start()..ranges[0].end() + 1),
        Some(Err(RangeUnsatisfiableError::Unsatisfiable)) => {
            let extent = [(header::CONTENT_RANGE, format!("bytes */{size_bytes}"))];
            return Ok((StatusCode::RANGE_NOT_SATISFIABLE, extent).into_response());
        }
        _ => None,
    };
    let extent = part
        .as_ref()
        .map(|part| [(header::CONTENT_RANGE, format!("bytes {}-{}/{size_bytes}", part.start, part.end - 1))]);
    let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let range = part.unwrap_or(0..size_bytes);
    file.seek(SeekFrom::Start(range.start)).await.map_err(failed)?;
    let length = [(header::CONTENT_LENGTH, range.end - range.start)];
    let format = [(header::CONTENT_TYPE, "application/octet-stream"), (header::ACCEPT_RANGES, "bytes")];
    let body = Body::from_stream(ReaderStream::with_capacity(file.take(range.end - range.start), PIECE_BYTES));
    Ok((status, caching, extent, length, format, body).into_response())
}

async fn put(Target { folder, name, kind }: Target, request: Request) -> Answer {
    let (parts, body) = request.into_parts();
    let limit_bytes = if kind.is_some() { FILE_BYTES_MAX } else { refs::BYTES_MAX };
    if text(&parts.headers, header::CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok()) > Some(limit_bytes) {
        return Err(StatusCode::PAYLOAD_TOO_LARGE);
    }
    let bytes = to_bytes(body, limit_bytes as usize).await.map_err(|_| StatusCode::BAD_REQUEST)?;
    let remote = FolderTransport::new(folder);
    blocking(move || {
        if let Some(kind) = kind {
            let is_sound = RemoteFile::of(kind, &bytes).name() == name;
            return if is_sound { remote.put(&name, bytes).map_err(failure) } else { Err(StatusCode::BAD_REQUEST) };
        }
        let expected = text(&parts.headers, header::IF_MATCH).map(|tag| Version(tag.to_owned()));
        if expected.is_none() && text(&parts.headers, header::IF_NONE_MATCH) != Some("*") {
            return Err(StatusCode::PRECONDITION_REQUIRED);
        }
        for index in Listing::decode(&bytes, &name).map_err(|_| StatusCode::BAD_REQUEST)?.indexes {
            remote.size(&index.name()).map_err(failure)?.ok_or(StatusCode::CONFLICT)?;
        }
        remote
            .swap_refs(expected.as_ref(), bytes)
            .map_err(failure)?
            .then_some(())
            .ok_or(StatusCode::PRECONDITION_FAILED)
    })
    .await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
