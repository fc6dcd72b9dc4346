//! Validators, conditional requests and ranges (RFC 9110, 8.8, 13 and 14).

use std::ops::Range;

use http::header::{self, HeaderMap, HeaderValue};
use http_range_header::{ParsedRanges, RangeUnsatisfiableError, parse_range_header};

use super::fields;

/// What tells one version of an object from another.
pub struct Validators {
    tag: Option<HeaderValue>,
    modified: Option<HeaderValue>,
    date: Option<u64>,
}

/// The part of a stored 200 response that a request wants.
pub enum Part {
    Whole,
    Bytes(Range<u64>),
    Unsatisfiable,
}

fn opaque(tag: &[u8]) -> &[u8] {
    tag.strip_prefix(b"W/").unwrap_or(tag)
}

/// `None` if there is no Range field, or one that must be ignored.
pub fn ranges(request: &HeaderMap) -> Option<ParsedRanges> {
    parse_range_header(request.get(header::RANGE)?.to_str().ok()?).ok()
}

impl Validators {
    pub fn of(response: &HeaderMap) -> Self {
        let (tag, modified) = (response.get(header::ETAG).cloned(), response.get(header::LAST_MODIFIED).cloned());
        Self { tag, modified, date: response.get(header::DATE).and_then(fields::date) }
    }

    /// One that changes whenever a byte does. A time is such only if the response was made after its second had passed.
    pub fn strong(&self) -> Option<&HeaderValue> {
        match &self.tag {
            Some(tag) => tag.as_bytes().starts_with(b"\"").then_some(tag),
            None => {
                self.modified.as_ref().filter(|&time| fields::date(time).is_some_and(|time| Some(time) < self.date))
            }
        }
    }

    /// Makes a request ask whether this version is still current, in place of the client's own question.
    pub fn ask_if_current(&self, request: &mut HeaderMap) {
        for (name, value) in [(header::IF_NONE_MATCH, &self.tag), (header::IF_MODIFIED_SINCE, &self.modified)] {
            match value {
                Some(value) => request.insert(name, value.clone()),
                None => request.remove(name),
            };
        }
    }

    /// Whether a response with no body, to a request about this version, speaks of another.
    pub fn is_contradicted_by(&self, response: &HeaderMap) -> bool {
        match (&self.tag, response.get(header::ETAG)) {
            (Some(ours), Some(theirs)) => opaque(ours.as_bytes()) != opaque(theirs.as_bytes()),
            _ => response.get(header::LAST_MODIFIED).is_some_and(|theirs| self.modified.as_ref() != Some(theirs)),
        }
    }

    pub fn is_held_by_client(&self, request: &HeaderMap) -> bool {
        if request.contains_key(header::IF_NONE_MATCH) {
            let ours = self.tag.as_ref().map(|tag| opaque(tag.as_bytes()));
            return fields::members(request, header::IF_NONE_MATCH).any(|tag| tag == b"*" || Some(opaque(tag)) == ours);
        }
        let Some(since) = request.get(header::IF_MODIFIED_SINCE).and_then(fields::date) else { return false };
        self.modified.as_ref().map_or(self.date, fields::date).is_some_and(|modified| modified <= since)
    }

    pub fn wanted_part(&self, request: &HeaderMap, length: u64) -> Part {
        let is_same_version =
            |held| self.strong().is_some_and(|strong| strong == held || self.modified.as_ref() == Some(held));
        let Some(ranges) = ranges(request).filter(|_| request.get(header::IF_RANGE).is_none_or(is_same_version)) else {
            return Part::Whole;
        };
        match ranges.validate(length).as_deref() {
            Ok([range]) => Part::Bytes(*range.start()..range.end() + 1),
            Err(RangeUnsatisfiableError::Unsatisfiable) => Part::Unsatisfiable,
            _ => Part::Whole,
        }
    }
}
