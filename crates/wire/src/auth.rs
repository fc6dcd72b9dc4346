//! Proof that a client knows a password, without the password being sent or stored.

use sha1::Sha1;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuthMethod {
    CachingSha2,
    Native,
}

impl AuthMethod {
    pub fn named(name: &[u8]) -> Option<Self> {
        [Self::CachingSha2, Self::Native].into_iter().find(|method| method.name().as_bytes().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CachingSha2 => "caching_sha2_password",
            Self::Native => "mysql_native_password",
        }
    }
}

/// The challenge of one connection.
#[derive(Clone, Copy)]
pub struct Nonce(pub(crate) [u8; 20]);

impl Nonce {
    /// Printable, since some clients keep it as text.
    pub fn random() -> Self {
        Self(std::array::from_fn(|_| rand::random_range(b'%'..=b'~')))
    }
}

/// A password hashed twice, for the methods whose proofs can be checked with it. These hashes have no salt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PasswordHashes {
    pub sha1: Option<[u8; 20]>,
    pub sha256: Option<[u8; 32]>,
}

impl PasswordHashes {
    pub fn of(password: &[u8]) -> Self {
        Self {
            sha1: Some(Sha1::digest(Sha1::digest(password)).into()),
            sha256: Some(Sha256::digest(Sha256::digest(password)).into()),
        }
    }

    pub fn can_check(&self, method: AuthMethod) -> bool {
        if method == AuthMethod::Native { self.sha1.is_some() } else { self.sha256.is_some() }
    }

    /// A proof is the password's first hash, masked with a hash of the nonce and the second.
    pub fn accept(&self, method: AuthMethod, nonce: &Nonce, proof: &[u8]) -> bool {
        fn unmasks_to<D: Digest>(proof: &[u8], mask_of: [&[u8]; 2], stored: &[u8]) -> bool {
            let mask = D::digest(mask_of.concat());
            let first_hash: Vec<_> = proof.iter().zip(&mask).map(|(proof, mask)| proof ^ mask).collect();
            proof.len() == stored.len() && bool::from(D::digest(first_hash)[..].ct_eq(stored))
        }
        match method {
            AuthMethod::CachingSha2 => {
                self.sha256.is_some_and(|hash| unmasks_to::<Sha256>(proof, [&hash, &nonce.0], &hash))
            }
            AuthMethod::Native => self.sha1.is_some_and(|hash| unmasks_to::<Sha1>(proof, [&nonce.0, &hash], &hash)),
        }
    }
}
