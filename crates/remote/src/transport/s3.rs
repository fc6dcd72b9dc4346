//! A remote in S3, or in a store that speaks its protocol and honours conditional writes.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ClientOptions, Error as S3Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion};

use super::{CONNECT_TIMEOUT, variable, wait};
use crate::{Address, Error, Result, Transport, Version, refs};

const KEY_VARIABLES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

pub(super) struct S3Transport {
    address: Address,
    store: Arc<AmazonS3>,
    prefix: Path,
    keys: [Option<String>; 3],
}

impl S3Transport {
    pub fn new(address: &Address) -> Result<Self> {
        let refused = |reason: String| Error::Refused { url: address.to_string(), reason };
        let keys = KEY_VARIABLES.map(variable);
        let [key_id, secret, session] = keys.clone();
        if key_id.is_some() != secret.is_some() {
            return Err(refused(format!("set both {} and {}, or neither", KEY_VARIABLES[0], KEY_VARIABLES[1])));
        } else if keys.iter().flatten().any(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(refused("a key in the environment holds characters that no key has".to_owned()));
        }
        let options = ClientOptions::new().with_allow_http(true).with_connect_timeout(CONNECT_TIMEOUT);
        // Keys are always given, if only empty ones: without any, the library asks a cloud's metadata service.
        let mut builder = AmazonS3Builder::new()
            .with_skip_signature(key_id.is_none())
            .with_access_key_id(key_id.unwrap_or_default())
            .with_secret_access_key(secret.unwrap_or_default())
            .with_bucket_name(address.url().host_str().unwrap_or_default())
            .with_client_options(options.with_timeout_disabled())
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let setting =
            |option, variables: [&str; 2]| address.option(option).or(variables.into_iter().find_map(variable));
        if let Some(session) = session {
            builder = builder.with_token(session);
        }
        if let Some(region) = setting("region", ["AWS_REGION", "AWS_DEFAULT_REGION"]) {
            if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')) {
                return Err(refused("its region is not a region's name".to_owned()));
            }
            builder = builder.with_region(region);
        }
        if let Some(endpoint) = setting("endpoint", ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]) {
            let checked = Address::parse(&endpoint).ok().filter(|endpoint| endpoint.url().scheme().starts_with("http"));
            let endpoint =
                checked.ok_or_else(|| refused("its endpoint is not a plain http:// or https:// URL".to_owned()))?;
            builder = builder.with_endpoint(endpoint.to_string());
        }
        Ok(Self {
            store: Arc::new(builder.build().map_err(|error| refused(error.to_string()))?),
            prefix: Path::from_url_path(address.url().path()).map_err(|error| refused(error.to_string()))?,
            address: address.clone(),
            keys,
        })
    }

    fn send<R: Send + 'static, F: Future<Output = object_store::Result<R>> + Send + 'static>(
        &self,
        name: &str,
        size_bytes: u64,
        request: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Result<R> {
        let url = self.address.url_of(name);
        let request = request(self.store.clone(), self.prefix.clone().join(name));
        wait(&url, size_bytes, async { Ok(request.await) })?.map_err(|error| match error {
            S3Error::NotFound { .. } => Error::Missing(url),
            S3Error::PermissionDenied { .. } | S3Error::Unauthenticated { .. } => {
                let reason = match self.keys[0] {
                    Some(_) => format!("the keys in {} and {} do not allow it", KEY_VARIABLES[0], KEY_VARIABLES[1]),
                    None => format!("it needs keys in {} and {}", KEY_VARIABLES[0], KEY_VARIABLES[1]),
                };
                Error::Denied { url, reason }
            }
            other => match Error::unreachable(&url, &other) {
                // The server's answer may quote the request's headers.
                Error::Unreachable { url, reason } => {
                    let reason = self.keys.iter().flatten().fold(reason, |reason, key| reason.replace(key, "***"));
                    Error::Unreachable { url, reason: reason.replace(char::is_control, " ") }
                }
                other => other,
            },
        })
    }
}

fn unless_missing<R>(result: Result<R>) -> Result<Option<R>> {
    if matches!(result, Err(Error::Missing(_))) { Ok(None) } else { result.map(Some) }
}

impl Transport for S3Transport {
    fn get(&self, name: &str, range: Range<u64>) -> Result<Bytes> {
        self.send(name, range.end - range.start, |store, path| async move {
            match store.get_range(&path, range.clone()).await {
                // A range past the end fails as any other request does.
                Err(S3Error::Generic { .. }) if store.head(&path).await.is_ok_and(|file| file.size < range.end) => {
                    Ok(Bytes::new())
                }
                result => result,
            }
        })
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        unless_missing(self.send(name, 0, |store, path| async move { Ok(store.head(&path).await?.size) }))
    }

    fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let sent =
            self.send(name, bytes.len() as u64, |store, path| async move { store.put(&path, bytes.into()).await });
        let no_bucket =
            || Error::Refused { url: self.address.to_string(), reason: "there is no such bucket".to_owned() };
        unless_missing(sent)?.map(drop).ok_or_else(no_bucket)
    }

    fn get_refs(&self) -> Result<Option<(Bytes, Version)>> {
        unless_missing(self.send(refs::FILE, 0, |store, path| async move {
            let file = store.get(&path).await?;
            let version = Version(file.meta.e_tag.clone().unwrap_or_default());
            // Left empty, it is reported as damaged.
            Ok((if file.meta.size > refs::BYTES_MAX { Bytes::new() } else { file.bytes().await? }, version))
        }))
    }

    fn swap_refs(&self, expected: Option<&Version>, bytes: Bytes) -> Result<bool> {
        let update =
            |Version(tag): &Version| PutMode::Update(UpdateVersion { e_tag: Some(tag.clone()), version: None });
        let mode = expected.map_or(PutMode::Create, update);
        self.send(refs::FILE, 0, |store, path| async move {
            match store.put_opts(&path, bytes.into(), mode.into()).await {
                Err(S3Error::Precondition { .. } | S3Error::AlreadyExists { .. }) => Ok(false),
                result => result.map(|_| true),
            }
        })
    }
}
