//! Where a remote is.

use std::fmt;
use std::path::PathBuf;

use url::{Host, Url};

use crate::{Error, Result};

/// A checked URL with no credential in it, so it can be stored and shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(Url);

impl Address {
    /// Text with no scheme is a folder's path. A relative one starts at the current folder.
    pub fn parse(text: &str) -> Result<Self> {
        let bad = |reason: &str| Error::BadAddress(reason.to_owned());
        // Dolt's users write `file://../remote`.
        let relative = text.strip_prefix("file://").filter(|path| !path.starts_with('/'));
        let mut url = match relative.or((!text.contains("://")).then_some(text)) {
            Some(path) => {
                let path = std::path::absolute(path).map_err(|error| bad(&error.to_string()))?;
                let url = Url::from_file_path(path).map_err(|()| bad("the path cannot be written as a URL"))?;
                // Parsing resolves the `..` in it.
                Url::parse(url.as_str())
            }
            None => Url::parse(text),
        }
        .map_err(|error| bad(&error.to_string()))?;
        let is_known_option =
            |(key, _): (std::borrow::Cow<str>, _)| url.scheme() == "s3" && matches!(&*key, "endpoint" | "region");
        let has_credentials = |url: &Url| !url.username().is_empty() || url.password().is_some();
        if !matches!(url.scheme(), "file" | "http" | "https" | "s3") {
            return Err(bad("it must be a folder, or start with file://, http://, https:// or s3://"));
        } else if url.scheme() == "s3" && url.host_str().is_none_or(str::is_empty) {
            return Err(bad("it names no bucket"));
        } else if url.fragment().is_some() || !url.query_pairs().all(is_known_option) {
            return Err(bad("only an s3:// address takes options, which are `endpoint` and `region`"));
        }
        let endpoint = url.query_pairs().find(|(key, _)| key == "endpoint").map(|(_, endpoint)| Url::parse(&endpoint));
        let endpoint = endpoint.transpose().map_err(|_| bad("its endpoint is not a URL"))?;
        if has_credentials(&url) || endpoint.as_ref().is_some_and(has_credentials) {
            return Err(bad(
                "it holds a user or password, which would be stored and shown; give those in the environment",
            ));
        }
        let path = url.path().trim_end_matches('/').to_owned();
        url.set_path(&path);
        Ok(Self(url))
    }

    /// `None` unless it is a folder of this machine.
    pub fn folder(&self) -> Option<PathBuf> {
        (self.0.scheme() == "file").then(|| self.0.to_file_path().ok()).flatten()
    }

    /// The last part of its path, or else its host: a name for a clone.
    pub fn last_part(&self) -> Option<String> {
        match self.folder() {
            Some(folder) => Some(folder.file_name()?.to_string_lossy().into_owned()),
            None => self.segments().last().or(self.0.host_str()).map(str::to_owned),
        }
    }

    /// Whether it is `place` or lies below it. Links among folders are not followed.
    pub fn is_within(&self, place: &Self) -> bool {
        let server =
            |Self(url): &Self| (url.scheme().to_owned(), url.authority().to_owned(), url.query().map(str::to_owned));
        let (ours, theirs): (Vec<_>, Vec<_>) = (self.segments().collect(), place.segments().collect());
        // A server may decode `%2F` and then follow the `..` before it.
        let is_plain = |segment: &&str| !segment.contains(['%', ';']);
        server(self) == server(place)
            && ours.strip_prefix(theirs.as_slice()).is_some_and(|rest| rest.iter().all(is_plain))
    }

    pub(crate) fn url(&self) -> &Url {
        &self.0
    }

    pub(crate) fn option(&self, name: &str) -> Option<String> {
        self.0.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }

    pub(crate) fn url_of(&self, file: &str) -> String {
        format!("{}/{file}", self.0[..url::Position::AfterPath].trim_end_matches('/'))
    }

    fn segments(&self) -> impl Iterator<Item = &str> {
        self.0.path().split('/').filter(|segment| !segment.is_empty())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
