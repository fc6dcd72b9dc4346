//! Reading and writing header fields.

use std::ops::Range;
use std::time::UNIX_EPOCH;

use coppice_cache::Key;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};

pub const FIELD_COUNT_MAX: usize = 100;

/// The members of a comma-separated field, over all its lines. A comma within quotes separates nothing.
pub fn members(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter().flat_map(|line| {
        let (mut is_quoted, mut is_escaped) = (false, false);
        line.as_bytes().split(move |&byte| {
            is_quoted ^= byte == b'"' && !is_escaped;
            is_escaped = is_quoted && byte == b'\\' && !is_escaped;
            byte == b',' && !is_quoted
        })
    });
    lines.map(<[u8]>::trim_ascii).filter(|member| !member.is_empty())
}

/// Digits alone. A number too large to hold counts as the largest.
pub fn number(text: &[u8]) -> Option<u64> {
    let add =
        |sum: u64, &digit: &u8| Some(sum.saturating_mul(10).saturating_add(char::from(digit).to_digit(10)?.into()));
    text.iter().try_fold(0, add).filter(|_| !text.is_empty())
}

/// Seconds since 1970.
pub fn date(value: &HeaderValue) -> Option<u64> {
    Some(httpdate::parse_http_date(value.to_str().ok()?).ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs())
}

/// The declared length of a body, which a transfer coding overrides.
pub fn content_length(headers: &HeaderMap) -> Option<u64> {
    number(members(headers, header::CONTENT_LENGTH).next()?)
        .filter(|_| !headers.contains_key(header::TRANSFER_ENCODING))
}

/// The bytes that a 206 response holds and the object's length, if the response states both and agrees with itself.
pub fn content_range(headers: &HeaderMap) -> Option<(Range<u64>, u64)> {
    let (range, length) = headers.get(header::CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    let (first, last, length) = (number(first.as_bytes())?, number(last.as_bytes())?, number(length.as_bytes())?);
    let is_sound =
        first <= last && last < length && content_length(headers).is_none_or(|sent| sent == last - first + 1);
    is_sound.then(|| (first..last + 1, length))
}

pub fn range_value(range: &Range<u64>) -> HeaderValue {
    let last = if range.end == u64::MAX { String::new() } else { (range.end - 1).to_string() };
    format!("bytes={}-{last}", range.start).try_into().expect("digits are valid in a field")
}

/// Removes the fields that concern one connection only.
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    const NAMES: [&str; 10] = [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authentication-info",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    ];
    let named = members(headers, header::CONNECTION).filter_map(|name| HeaderName::from_bytes(name).ok());
    let mut doomed: Vec<_> =
        named.chain(headers.keys().filter(|name| NAMES.contains(&name.as_str())).cloned()).collect();
    doomed.extend(headers.contains_key(header::TRANSFER_ENCODING).then_some(header::CONTENT_LENGTH));
    for name in doomed {
        headers.remove(name);
    }
}

/// A hash of the request's values for the fields that a response varies by. The values may be secrets, so are not kept.
pub fn selector(vary: &[HeaderName], request: &HeaderMap) -> Key {
    if vary.is_empty() {
        return Key([0; 16]);
    }
    let mut text = Vec::new();
    for name in vary {
        let ignores_case = [header::ACCEPT_CHARSET, header::ACCEPT_ENCODING, header::ACCEPT_LANGUAGE].contains(name);
        for line in request.get_all(name).iter().map(HeaderValue::as_bytes) {
            if ignores_case {
                text.extend(line.iter().filter(|byte| !byte.is_ascii_whitespace()).map(u8::to_ascii_lowercase));
                text.push(b',');
            } else {
                text.extend_from_slice(line);
                text.extend_from_slice(b", ");
            }
        }
        text.push(b'\n');
    }
    Key::of(&text)
}

pub fn from_parsed(parsed: &[httparse::Header]) -> Option<HeaderMap> {
    let mut headers = HeaderMap::with_capacity(parsed.len());
    for field in parsed {
        headers.append(HeaderName::from_bytes(field.name.as_bytes()).ok()?, HeaderValue::from_bytes(field.value).ok()?);
    }
    Some(headers)
}

/// Reads back what `write` wrote.
pub fn parse(lines: &[u8]) -> Option<HeaderMap> {
    let (text, mut parsed) = ([lines, b"\r\n"].concat(), [httparse::EMPTY_HEADER; 2 * FIELD_COUNT_MAX]);
    let httparse::Status::Complete((_, parsed)) = httparse::parse_headers(&text, &mut parsed).ok()? else {
        return None;
    };
    from_parsed(parsed)
}

pub fn write(headers: &HeaderMap, out: &mut Vec<u8>) {
    headers.iter().for_each(|(name, value)| write_one(name.as_str(), value.as_bytes(), out));
}

pub fn write_one(name: &str, value: &[u8], out: &mut Vec<u8>) {
    [name.as_bytes(), b": ", value, b"\r\n"].into_iter().for_each(|part| out.extend_from_slice(part));
}
