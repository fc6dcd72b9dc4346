//! The secret that lets a client push.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Only its hash is kept, and hashes compare in constant time.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(blake3::Hash);

impl Token {
    /// Space around it does not count. `None` if there is nothing else.
    pub fn new(text: &str) -> Option<Self> {
        Some(text.trim()).filter(|text| !text.is_empty()).map(|text| Self(blake3::hash(text.as_bytes())))
    }

    /// If there is no such file, makes one with a random token, for its owner's eyes alone.
    pub fn in_file(path: &Path) -> io::Result<Self> {
        if !path.exists() {
            let mut secret = [0; 32];
            getrandom::getrandom(&mut secret)?;
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
            writeln!(file, "{}", hex::encode(secret))?;
            file.sync_data()?;
        }
        Self::new(&std::fs::read_to_string(path)?).ok_or_else(|| io::Error::other("it holds no token"))
    }
}
