//! The RSA key under which a client without TLS sends its password to `caching_sha2_password`.
//!
//! Invariant: a key opens one message and is gone. So neither the time that takes nor its failure tells anything of
//! use, and the arithmetic need not take constant time.

use num_bigint::BigUint;
use sha1::{Digest, Sha1};

use crate::Nonce;

const MODULUS_BYTES: usize = 256;
const PUBLIC_EXPONENT: u32 = 65_537;
const DIGEST_BYTES: usize = 20;

pub struct OneTimeKey {
    modulus: BigUint,
    private_exponent: BigUint,
}

impl OneTimeKey {
    /// Takes a good part of a second.
    pub fn generate() -> Self {
        loop {
            let [first, second] = [random_prime(), random_prime()];
            let totient = (&first - 1_u8) * (&second - 1_u8);
            if let Some(private_exponent) = BigUint::from(PUBLIC_EXPONENT).modinv(&totient) {
                return Self { modulus: first * second, private_exponent };
            }
        }
    }

    /// An X.509 SubjectPublicKeyInfo in PEM.
    pub fn public_text(&self) -> String {
        const RSA_ENCRYPTION: [u64; 7] = [1, 2, 840, 113_549, 1, 1, 1];
        let numbers = yasna::construct_der(|out| {
            out.write_sequence(|out| {
                out.next().write_bigint_bytes(&self.modulus.to_bytes_be(), true);
                out.next().write_u32(PUBLIC_EXPONENT);
            });
        });
        let key = yasna::construct_der(|out| {
            out.write_sequence(|out| {
                out.next().write_sequence(|out| {
                    out.next().write_oid(&yasna::models::ObjectIdentifier::from_slice(&RSA_ENCRYPTION));
                    out.next().write_null();
                });
                out.next().write_bitvec_bytes(&numbers, 8 * numbers.len());
            });
        });
        let layout = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("PUBLIC KEY", key), layout)
    }

    /// What the client sent, which it first masked with the nonce. The padding is OAEP with SHA-1 (RFC 8017, 7.1.2).
    pub fn open(self, message: &[u8], nonce: &Nonce) -> Option<Vec<u8>> {
        let number = BigUint::from_bytes_be(Some(message).filter(|message| message.len() == MODULUS_BYTES)?);
        let digits = number.modpow(&self.private_exponent, &self.modulus).to_bytes_be();
        let mut padded = [vec![0; (MODULUS_BYTES - 1).checked_sub(digits.len())?], digits].concat();
        let (seed, block) = padded.split_at_mut(DIGEST_BYTES);
        unmask(seed, block);
        unmask(block, seed);
        let rest = block.strip_prefix(&Sha1::digest(b"")[..])?;
        let text = rest[rest.iter().position(|byte| *byte != 0)?..].strip_prefix(&[1])?;
        Some(text.iter().zip(nonce.0.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect())
    }
}

/// With MGF1.
fn unmask(bytes: &mut [u8], seed: &[u8]) {
    let mask = (0_u32..).flat_map(|counter| Sha1::digest([seed, &counter.to_be_bytes()].concat()));
    bytes.iter_mut().zip(mask).for_each(|(byte, mask)| *byte ^= mask);
}

/// Its two top bits are set, so that a product of two fills the modulus. Its two lowest are too, so that a round of
/// Miller and Rabin's test is one power. For a random number of this size, five rounds err less than once in 2^100.
fn random_prime() -> BigUint {
    let small: Vec<u32> =
        (3..8000).step_by(2).filter(|it| (3..*it).take_while(|by| by * by <= *it).all(|by| it % by != 0)).collect();
    loop {
        let mut bytes: [u8; MODULUS_BYTES / 2] = std::array::from_fn(|_| rand::random());
        bytes[0] |= 0xC0;
        bytes[MODULUS_BYTES / 2 - 1] |= 0x03;
        let candidate = BigUint::from_bytes_be(&bytes);
        let passes = |base: &u32| {
            let power = BigUint::from(*base).modpow(&(&candidate >> 1), &candidate);
            power == BigUint::from(1_u8) || power + 1_u8 == candidate
        };
        if small.iter().all(|prime| &candidate % *prime != BigUint::ZERO) && small[..5].iter().all(passes) {
            return candidate;
        }
    }
}
