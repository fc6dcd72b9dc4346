//! The Cache-Control field of a request or a response (RFC 9111, 5.2).

use http::header::{CACHE_CONTROL, HeaderMap};

use super::fields;

/// Times are in seconds. `no-cache` and `private` count for the whole response even where they list fields.
#[derive(Clone, Copy, Default)]
pub struct Directives {
    pub max_age: Option<u32>,
    pub shared_max_age: Option<u32>,
    pub max_stale: Option<u32>,
    pub min_fresh: Option<u32>,
    pub stale_if_error: Option<u32>,
    pub no_cache: bool,
    pub no_store: bool,
    pub only_if_cached: bool,
    pub must_revalidate: bool,
    pub proxy_revalidate: bool,
    pub must_understand: bool,
    pub is_public: bool,
    pub is_private: bool,
}

impl Directives {
    pub fn of(headers: &HeaderMap) -> Self {
        let mut found = Self::default();
        for member in fields::members(headers, CACHE_CONTROL) {
            let mut parts = member.splitn(2, |&byte| byte == b'=');
            let (name, argument) = (parts.next().unwrap_or_default(), parts.next());
            // The first of two counts, and one that is not a number counts as zero.
            let set = |time: &mut Option<u32>| *time = time.or(Some(argument.and_then(seconds).unwrap_or(0)));
            match name.trim_ascii().to_ascii_lowercase().as_slice() {
                b"max-age" => set(&mut found.max_age),
                b"s-maxage" => set(&mut found.shared_max_age),
                b"max-stale" if argument.is_none() => found.max_stale = Some(u32::MAX),
                b"max-stale" => set(&mut found.max_stale),
                b"min-fresh" => set(&mut found.min_fresh),
                b"stale-if-error" => set(&mut found.stale_if_error),
                b"no-cache" => found.no_cache = true,
                b"no-store" => found.no_store = true,
                b"only-if-cached" => found.only_if_cached = true,
                b"must-revalidate" => found.must_revalidate = true,
                b"proxy-revalidate" => found.proxy_revalidate = true,
                b"must-understand" => found.must_understand = true,
                b"public" => found.is_public = true,
                b"private" => found.is_private = true,
                _ => {}
            }
        }
        found
    }

    /// Whether a response to a request with credentials may go to others (RFC 9111, 3.5).
    pub fn allows_sharing(&self) -> bool {
        self.is_public || self.must_revalidate || self.shared_max_age.is_some()
    }

    pub fn forbids_stale(&self) -> bool {
        self.no_cache || self.must_revalidate || self.proxy_revalidate || self.shared_max_age.is_some()
    }
}

fn seconds(argument: &[u8]) -> Option<u32> {
    let digits = argument.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(argument);
    Some(fields::number(digits)?.try_into().unwrap_or(u32::MAX))
}
