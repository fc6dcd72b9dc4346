//! The server's side of the MySQL protocol, as bytes in and bytes out.
//!
//! Invariant: nothing here does I/O or runs SQL, and no length that a client sends sizes an allocation before it has
//! been checked against a limit.
#![forbid(unsafe_code)]

mod auth;
mod channel;
mod column;
mod command;
mod compression;
mod encoding;
mod handshake;
mod one_time_key;
mod parameters;
mod response;
mod rows;

pub use auth::{AuthMethod, Nonce, PasswordHashes};
pub use channel::Channel;
pub use column::Column;
pub use command::Command;
pub use handshake::{Greeting, Hello, Login};
pub use mysql_common::constants::{CapabilityFlags as Capabilities, StatusFlags as Status};
pub use one_time_key::OneTimeKey;
pub use parameters::Parameters;
pub use response::Completion;
pub use rows::RowFormat;

/// A client broke the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("Malformed communication packet")]
    Malformed,
    #[error("Got a packet bigger than 'max_allowed_packet' bytes")]
    TooLarge,
    #[error("Got packets out of order")]
    OutOfOrder,
    #[error("Couldn't uncompress communication packet")]
    BadCompression,
    #[error("Bad handshake")]
    BadHandshake,
}

impl ProtocolError {
    /// MySQL's error number and SQLSTATE.
    pub fn code(self) -> (u16, &'static str) {
        match self {
            Self::Malformed => (1835, "HY000"),
            Self::TooLarge => (1153, "08S01"),
            Self::OutOfOrder => (1156, "08S01"),
            Self::BadCompression => (1157, "08S01"),
            Self::BadHandshake => (1043, "08S01"),
        }
    }
}
