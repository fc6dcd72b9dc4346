//! Decides how to answer a GET or a HEAD: from the cache, from the origin, or from both.

use std::ops::Range;
use std::sync::Arc;

use http::header::{self, HeaderMap};
use http::{Method, StatusCode};

use crate::catalog::{Departure, Entry};
use crate::fill::{Fault, Seat, Version};
use crate::metrics::Outcome;
use crate::node::Node;
use crate::origin::Fetched;
use crate::reader::Reader;
use crate::request::{Refusal, Request};
use crate::rules::conditions::{self, Part, Validators};
use crate::rules::fields;
use crate::rules::freshness::{may_store, now_ms};
use crate::stored::{Body, Stored};

/// An object that changes faster than it can be stored is passed through after this many tries.
const ATTEMPTS_MAX: u32 = 3;
const WAITS_MAX: u32 = 3;
const NOT_CACHED: Refusal = Refusal(StatusCode::GATEWAY_TIMEOUT, "not cached, and the request says only-if-cached");

pub enum Answer {
    Stored { stored: Arc<Stored>, outcome: Outcome, content: Content },
    Relayed(Box<Fetched>),
    Refused(Refusal),
}

pub enum Content {
    NotModified,
    /// There is no reader for a HEAD, or for a range that cannot be satisfied.
    Part(Part, Option<Reader>),
}

pub async fn answer(node: &Arc<Node>, request: &Request) -> Answer {
    let headers = &request.headers;
    let is_for_origin = request.directives.no_store
        || headers.contains_key(header::IF_MATCH)
        || headers.contains_key(header::IF_UNMODIFIED_SINCE)
        || headers.get(header::RANGE).is_some_and(|range| range.as_bytes().contains(&b','));
    if !is_for_origin {
        let exchange = Exchange { node, request, entry: node.catalog.entry(&request.target) };
        for _ in 0..ATTEMPTS_MAX {
            match exchange.attempt().await {
                Ok(answer) => return answer,
                Err(Fault::Gone) => {}
                // The client learns best from the origin itself what is wrong.
                Err(Fault::Unavailable) => break,
            }
        }
    }
    if request.directives.only_if_cached {
        return Answer::Refused(NOT_CACHED);
    }
    match Box::pin(node.fetch(&request.method, &request.target, headers)).await {
        Ok(fetched) => Answer::Relayed(fetched.into()),
        Err(failure) => Answer::Refused(failure.refusal()),
    }
}

struct Exchange<'a> {
    node: &'a Arc<Node>,
    request: &'a Request,
    entry: Arc<Entry>,
}

/// A request on its way to the origin.
struct Trip {
    departure: Departure,
    asked_ms: u64,
}

impl Exchange<'_> {
    async fn attempt(&self) -> Result<Answer, Fault> {
        match self.fresh() {
            Some(stored) => self.serve(stored, Outcome::Hit, None).await,
            None if self.request.directives.only_if_cached => Ok(Answer::Refused(NOT_CACHED)),
            // Boxed, so that a hit does not pay for the size of this future.
            None => Box::pin(self.miss()).await,
        }
    }

    fn fresh(&self) -> Option<Arc<Stored>> {
        self.entry.select(&self.request.headers).filter(|stored| stored.freshness.satisfies(&self.request.directives))
    }

    async fn miss(&self) -> Result<Answer, Fault> {
        let Request { method, target, headers, directives } = self.request;
        let mut flight = None;
        // The leader may have fetched another variant, or no body. Then one of those that waited leads the rest.
        for _ in 0..WAITS_MAX {
            flight = self.entry.lead_or_wait().await;
            if flight.is_some() || self.entry.select(headers).is_some() {
                break;
            }
        }
        if let Some(stored) = self.fresh() {
            drop(flight);
            return self.serve(stored, Outcome::Hit, None).await;
        }
        let trip = Trip { departure: self.entry.departure(), asked_ms: now_ms() };
        let (stale, mut sent) = (self.entry.select(headers), headers.clone());
        if let Some(stale) = &stale {
            stale.validators.ask_if_current(&mut sent);
        }
        let fetched = self.node.fetch(method, target, &sent).await.inspect_err(|_| self.entry.note_unstorable());
        match (fetched, stale) {
            (Err(_), Some(stale)) if stale.freshness.covers_failure(directives, true) => {
                self.serve(stale, Outcome::Stale, None).await
            }
            (Err(failure), _) => Ok(Answer::Refused(failure.refusal())),
            (Ok(fetched), Some(stale))
                if fetched.status.is_server_error() && stale.freshness.covers_failure(directives, false) =>
            {
                self.serve(stale, Outcome::Stale, None).await
            }
            (Ok(fetched), Some(stale)) if self.speaks_of(&fetched, &stale) => {
                let stored = self.refresh(&stale, fetched.headers, &trip).await?;
                drop(flight);
                self.serve(stored, Outcome::Revalidated, None).await
            }
            (Ok(fetched), stale) => {
                let status = fetched.status;
                let supersedes = status.is_success() || status.is_redirection() || matches!(status.as_u16(), 404 | 410);
                if let Some(stale) = stale.filter(|_| supersedes) {
                    self.node.forget(&self.entry, &stale).await;
                }
                self.admit(fetched, &trip).await
            }
        }
    }

    /// Whether a response brings no body, only news of the stored one (RFC 9111, 4.3.4 and 4.3.5).
    fn speaks_of(&self, fetched: &Fetched, stale: &Stored) -> bool {
        let is_same_head = || {
            let version = Validators::of(&fetched.headers);
            (fetched.status, fields::content_length(&fetched.headers)) == (stale.status, stale.body.length())
                && version.strong().is_some_and(|strong| stale.validators.strong() == Some(strong))
        };
        fetched.status == StatusCode::NOT_MODIFIED || (self.request.method == Method::HEAD && is_same_head())
    }

    async fn refresh(&self, stale: &Stored, news: HeaderMap, trip: &Trip) -> Result<Arc<Stored>, Fault> {
        let (request, is_contradicted) = (&self.request.headers, stale.validators.is_contradicted_by(&news));
        let headers = stale.headers_updated_by(news);
        let is_storable = may_store(request, stale.status, &headers);
        let stored = Stored::new(request, stale.status, headers, trip.asked_ms, stale.body.clone());
        // A time that was too recent to tell versions apart would pass for one that can, under the newer date.
        let gains_trust = |stored: &Stored| stored.validators.strong().is_some() && stale.validators.strong().is_none();
        let stored = stored.filter(|stored| !is_contradicted && !gains_trust(stored)).map(Arc::new);
        match &stored {
            Some(stored) if is_storable => {
                self.node.catalog.insert(&self.entry, trip.departure, request, stored);
                self.node.save(&self.entry).await;
            }
            _ => self.node.forget(&self.entry, stale).await,
        }
        stored.ok_or(Fault::Gone)
    }

    async fn admit(&self, fetched: Fetched, trip: &Trip) -> Result<Answer, Fault> {
        let Some((stored, range)) = self.storable(&fetched, trip) else {
            if self.request.method == Method::GET && fetched.status != StatusCode::NOT_MODIFIED {
                self.entry.note_unstorable();
            }
            return Ok(Answer::Relayed(fetched.into()));
        };
        let ignored_range = fetched.status == StatusCode::OK && conditions::ranges(&self.request.headers).is_some();
        let publish = || self.node.catalog.insert(&self.entry, trip.departure, &self.request.headers, &stored);
        let seat = self.version(stored.clone()).fill_from(
            fetched.body,
            range,
            ignored_range,
            self.request.headers.clone(),
            publish,
        );
        self.serve(stored, Outcome::Miss, Some(seat)).await
    }

    /// The response as it would be stored, and the part of the body that it brings.
    fn storable(&self, fetched: &Fetched, trip: &Trip) -> Option<(Arc<Stored>, Range<u64>)> {
        let (request, Fetched { headers, .. }) = (&self.request.headers, fetched);
        (self.request.method == Method::GET && may_store(request, fetched.status, headers)).then_some(())?;
        let (status, range, length) = if fetched.status == StatusCode::PARTIAL_CONTENT {
            let (range, length) = fields::content_range(headers)?;
            // A part is of use only if others can be joined to it.
            (conditions::ranges(request).is_some() && Validators::of(headers).strong().is_some()).then_some(())?;
            (StatusCode::OK, range, Some(length))
        } else {
            let length = hyper::body::Body::size_hint(&fetched.body).exact();
            (!fetched.ends_at_close).then_some((fetched.status, 0..length.unwrap_or(u64::MAX), length))?
        };
        let body = Body::new(&self.node.catalog.cache, length);
        Some((Stored::new(request, status, headers.clone(), trip.asked_ms, body)?.into(), range))
    }

    fn version(&self, stored: Arc<Stored>) -> Version {
        Version { node: self.node.clone(), entry: self.entry.clone(), stored }
    }

    async fn serve(&self, stored: Arc<Stored>, mut outcome: Outcome, seat: Option<Seat>) -> Result<Answer, Fault> {
        let (request, length) = (self.request, stored.body.length());
        if outcome != Outcome::Miss {
            self.node.catalog.touch(&self.entry, &stored);
        }
        if stored.status.is_success() && stored.validators.is_held_by_client(&request.headers) {
            return Ok(Answer::Stored { stored, outcome, content: Content::NotModified });
        }
        let has_ranges = stored.status == StatusCode::OK && request.method == Method::GET;
        let part = length
            .filter(|_| has_ranges)
            .map_or(Part::Whole, |length| stored.validators.wanted_part(&request.headers, length));
        let range = match &part {
            Part::Whole if request.method == Method::GET => 0..length.unwrap_or(u64::MAX),
            Part::Bytes(range) => range.clone(),
            _ => return Ok(Answer::Stored { stored, outcome, content: Content::Part(part, None) }),
        };
        let mut reader = Reader::new(self.version(stored.clone()), range, seat);
        let first_gap = reader.first_gap();
        if first_gap.is_some() && request.directives.only_if_cached {
            return Ok(Answer::Refused(NOT_CACHED));
        }
        if first_gap.is_some() && outcome == Outcome::Hit {
            outcome = Outcome::Partial;
        }
        reader.open(first_gap, &request.headers).await?;
        Ok(Answer::Stored { stored, outcome, content: Content::Part(part, Some(reader)) })
    }
}
