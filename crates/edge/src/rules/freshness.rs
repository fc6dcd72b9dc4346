//! Whether a response may be stored, and for how long it may be reused (RFC 9111, 3 and 4.2).

use std::time::{SystemTime, UNIX_EPOCH};

use http::StatusCode;
use http::header::{self, HeaderMap};

use super::directives::Directives;
use super::fields;

const GUESSED_SECONDS_MAX: u64 = 24 * 60 * 60;

pub fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64)
}

/// When a response that arrives now was made, on our clock: its age is the time since then.
pub fn birth_ms(response: &HeaderMap, asked_ms: u64) -> u64 {
    let mut ages = response.get_all(header::AGE).iter().map(|age| fields::number(age.as_bytes()));
    let stated_age = match (ages.next(), ages.next()) {
        (None, _) => 0,
        (Some(Some(age)), None) => age,
        _ => u64::MAX,
    };
    // A date stands for any moment of its second.
    let dated_ms = response.get(header::DATE).and_then(fields::date).map_or(u64::MAX, |date| date * 1000 + 999);
    asked_ms.saturating_sub(stated_age.saturating_mul(1000)).min(dated_ms)
}

pub fn may_store(request: &HeaderMap, status: StatusCode, response: &HeaderMap) -> bool {
    let directives = Directives::of(response);
    // These answer a request's conditions or range, so they say nothing to other requests.
    let is_about_request = matches!(status.as_u16(), 100..200 | 304 | 412 | 416);
    let is_unknown = directives.must_understand && status.canonical_reason().is_none();
    // The RFC lets any cookie be shared. It is too often a user's session for that.
    let is_personal = directives.is_private
        || (request.contains_key(header::AUTHORIZATION) && !directives.allows_sharing())
        || (response.contains_key(header::SET_COOKIE) && !directives.is_public && directives.shared_max_age.is_none());
    let varies_by_anything = fields::members(response, header::VARY)
        .any(|name| header::HeaderName::from_bytes(name).map_or(true, |name| name == "*"));
    let has_validator = response.contains_key(header::ETAG) || response.contains_key(header::LAST_MODIFIED);
    let is_useful = lifetime(status, response, &directives).is_some_and(|seconds| seconds > 0 || has_validator);
    is_useful && !(directives.no_store || is_about_request || is_unknown || is_personal || varies_by_anything)
}

/// Seconds, or `None` if the response states none and none may be guessed.
fn lifetime(status: StatusCode, response: &HeaderMap, directives: &Directives) -> Option<u64> {
    if let Some(seconds) = directives.shared_max_age.or(directives.max_age) {
        return Some(seconds.into());
    }
    let date = |name| response.get(name).and_then(fields::date);
    let span = |from, to| Some(date(to)?.saturating_sub(date(from)?));
    if response.contains_key(header::EXPIRES) {
        return Some(span(header::DATE, header::EXPIRES).unwrap_or(0));
    }
    let may_guess = matches!(status.as_u16(), 200 | 203 | 204 | 206 | 300 | 301 | 308 | 404 | 405 | 410 | 414 | 501);
    let unchanged_seconds = span(header::LAST_MODIFIED, header::DATE).unwrap_or(0);
    (may_guess || directives.is_public).then_some((unchanged_seconds / 10).min(GUESSED_SECONDS_MAX))
}

pub struct Freshness {
    pub directives: Directives,
    pub birth_ms: u64,
    lifetime_ms: u64,
}

impl Freshness {
    pub fn of(status: StatusCode, response: &HeaderMap, birth_ms: u64) -> Self {
        let directives = Directives::of(response);
        // An age that could not be read puts the birth at zero, which no lifetime makes up for.
        let seconds = lifetime(status, response, &directives).filter(|_| birth_ms > 0).unwrap_or(0);
        Self { directives, birth_ms, lifetime_ms: seconds * 1000 }
    }

    pub fn age_ms(&self) -> u64 {
        now_ms().saturating_sub(self.birth_ms)
    }

    /// Whether the response may answer a request without the origin being asked.
    pub fn satisfies(&self, asked: &Directives) -> bool {
        let (age_ms, ms) = (self.age_ms(), |seconds: Option<u32>| u64::from(seconds.unwrap_or(0)) * 1000);
        let grace_ms = if self.directives.forbids_stale() { 0 } else { ms(asked.max_stale) };
        !(asked.no_cache || self.directives.no_cache)
            && (asked.max_age.is_none() || age_ms < ms(asked.max_age))
            && age_ms + ms(asked.min_fresh) < self.lifetime_ms + grace_ms
    }

    /// Whether the response may stand in for an origin that gave an error (RFC 5861), or no answer at all.
    pub fn covers_failure(&self, asked: &Directives, is_origin_unreachable: bool) -> bool {
        let is_in_grace = match asked.stale_if_error.or(self.directives.stale_if_error) {
            Some(seconds) => self.age_ms() < self.lifetime_ms + u64::from(seconds) * 1000,
            None => is_origin_unreachable,
        };
        let insists = asked.no_cache || asked.max_age.is_some() || asked.min_fresh.is_some();
        is_in_grace && !insists && !self.directives.forbids_stale()
    }
}
