//! What is kept of a password: on disk, and in memory for quick logins.

use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use coppice_wire::{AuthMethod, PasswordHashes};
use ring::pbkdf2;
use serde::{Deserialize, Serialize};

const ITERATIONS: NonZeroU32 = NonZeroU32::new(100_000).unwrap();

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "scheme")]
pub(super) enum StoredPassword {
    /// For `caching_sha2_password`.
    #[serde(rename = "pbkdf2-sha256")]
    Salted { iterations: NonZeroU32, salt: Hex<16>, hash: Hex<32> },
    /// For `mysql_native_password`, whose exchange allows no salt.
    #[serde(rename = "sha1-sha1")]
    Native { hash: Hex<20> },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Hex<const BYTES: usize>([u8; BYTES]);

impl<const BYTES: usize> TryFrom<String> for Hex<BYTES> {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut bytes = [0; BYTES];
        hex::decode_to_slice(text, &mut bytes).map(|()| Self(bytes))
    }
}

impl<const BYTES: usize> From<Hex<BYTES>> for String {
    fn from(bytes: Hex<BYTES>) -> Self {
        hex::encode(bytes.0)
    }
}

impl StoredPassword {
    pub fn new(method: AuthMethod, password: &[u8]) -> Self {
        if let (AuthMethod::Native, Some(hash)) = (method, PasswordHashes::of(password).sha1) {
            return Self::Native { hash: Hex(hash) };
        }
        let (salt, mut hash) = (Hex(rand::random()), Hex([0; 32]));
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, &salt.0, password, &mut hash.0);
        Self::Salted { iterations: ITERATIONS, salt, hash }
    }

    pub fn method(&self) -> AuthMethod {
        if matches!(self, Self::Native { .. }) { AuthMethod::Native } else { AuthMethod::CachingSha2 }
    }
}

/// What a login to one account is checked against.
#[derive(Clone)]
pub struct Password {
    /// `None` if it was given for this run.
    pub(super) stored: Option<StoredPassword>,
    /// Filled once this process has seen the password itself.
    pub(super) seen: Arc<OnceLock<PasswordHashes>>,
}

impl Password {
    /// The one that always works.
    pub fn method(&self) -> AuthMethod {
        self.stored.as_ref().map_or(AuthMethod::CachingSha2, StoredPassword::method)
    }

    pub fn hashes(&self) -> PasswordHashes {
        match (self.seen.get(), &self.stored) {
            (Some(hashes), _) => *hashes,
            (None, Some(StoredPassword::Native { hash })) => PasswordHashes { sha1: Some(hash.0), sha256: None },
            _ => PasswordHashes::default(),
        }
    }

    /// Checks the password itself, which is slow on purpose. Later logins can then be checked with `hashes`.
    pub fn accept(&self, password: &[u8]) -> bool {
        let Some(StoredPassword::Salted { iterations, salt, hash }) = &self.stored else { return false };
        let is_right = pbkdf2::verify(pbkdf2::PBKDF2_HMAC_SHA256, *iterations, &salt.0, password, &hash.0).is_ok();
        if is_right {
            self.seen.get_or_init(|| PasswordHashes::of(password));
        }
        is_right
    }
}

impl PartialEq for Password {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.seen, &other.seen)
    }
}
