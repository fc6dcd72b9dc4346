//! Loads objects into an edge by reading them through it, a few at a time.

use std::num::NonZeroUsize;
use std::ops::Range;

use futures::StreamExt;
use http::header::{self, HeaderMap};
use http::{Method, Uri};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::metrics::Outcome;
use crate::origin::{Origin, next_chunk};
use crate::rules::fields;
use crate::{Result, request};

/// What browsers escape when a person types it.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

pub struct Wanted {
    /// A path that starts with a slash, with any query.
    pub target: String,
    /// Not empty. An end of `u64::MAX` stands for the object's end.
    pub range: Option<Range<u64>>,
}

/// How many bytes were read, or why the edge does not hold them.
pub type Warmed = Result<u64, String>;

/// The path and query of a URL or of an absolute path.
pub fn target_of(url: &str) -> Option<String> {
    request::target(&utf8_percent_encode(url, ESCAPED).to_string().parse::<Uri>().ok()?)
}

/// Reads each of `wanted` through the edge at `edge_url`, and reports on each as it ends. It talks to no other server.
pub async fn warm(
    edge_url: &str,
    wanted: Vec<Wanted>,
    jobs: NonZeroUsize,
    mut on_done: impl FnMut(&Wanted, Warmed),
) -> Result<()> {
    let edge = &Origin::new(edge_url)?;
    let loads = futures::stream::iter(&wanted).map(|wanted| async move { (wanted, load(edge, wanted).await) });
    let mut loads = loads.buffer_unordered(jobs.get());
    while let Some((wanted, warmed)) = loads.next().await {
        on_done(wanted, warmed);
    }
    Ok(())
}

async fn load(edge: &Origin, wanted: &Wanted) -> Warmed {
    let headers: HeaderMap = wanted.range.iter().map(|range| (header::RANGE, fields::range_value(range))).collect();
    let mut fetched =
        edge.fetch(&Method::GET, &wanted.target, &headers).await.map_err(|failure| failure.to_string())?;
    if !fetched.status.is_success() {
        return Err(fetched.status.to_string());
    }
    match fetched.headers.get_all("cache-status").iter().next_back() {
        None => return Err("the server is not a cache: its answer has no Cache-Status".into()),
        Some(status) if status == Outcome::Pass.cache_status() => {
            return Err("the origin's answer may not be stored".into());
        }
        Some(_) => {}
    }
    let mut length = 0;
    while let Some(chunk) = next_chunk(&mut fetched.body).await.map_err(|failure| failure.to_string())? {
        length += chunk.len() as u64;
    }
    Ok(length)
}
