//! The start of a connection: the server's greeting and the client's login.

use crate::column::UTF8MB4;
use crate::encoding::{Reader, put_terminated};
use crate::{AuthMethod, Capabilities, Channel, Nonce, OneTimeKey, ProtocolError, Status};

const OFFERED: Capabilities = Capabilities::CLIENT_LONG_PASSWORD
    .union(Capabilities::CLIENT_FOUND_ROWS)
    .union(Capabilities::CLIENT_LONG_FLAG)
    .union(Capabilities::CLIENT_CONNECT_WITH_DB)
    .union(Capabilities::CLIENT_COMPRESS)
    .union(Capabilities::CLIENT_LOCAL_FILES)
    .union(Capabilities::CLIENT_IGNORE_SPACE)
    .union(Capabilities::CLIENT_PROTOCOL_41)
    .union(Capabilities::CLIENT_INTERACTIVE)
    .union(Capabilities::CLIENT_SSL)
    .union(Capabilities::CLIENT_TRANSACTIONS)
    .union(Capabilities::CLIENT_SECURE_CONNECTION)
    .union(Capabilities::CLIENT_MULTI_STATEMENTS)
    .union(Capabilities::CLIENT_MULTI_RESULTS)
    .union(Capabilities::CLIENT_PS_MULTI_RESULTS)
    .union(Capabilities::CLIENT_PLUGIN_AUTH)
    .union(Capabilities::CLIENT_CONNECT_ATTRS)
    .union(Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA)
    .union(Capabilities::CLIENT_DEPRECATE_EOF)
    .union(Capabilities::CLIENT_ZSTD_COMPRESSION_ALGORITHM);

pub struct Greeting<'a> {
    pub version: &'a str,
    pub connection_id: u32,
    pub nonce: Nonce,
}

/// A client's answer to the greeting.
#[derive(Debug, PartialEq, Eq)]
pub enum Hello {
    /// The login follows, inside TLS.
    StartTls,
    Login(Login),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub database: Option<String>,
    /// `None` for a method that is not supported.
    pub method: Option<AuthMethod>,
    pub proof: Vec<u8>,
}

impl Login {
    /// `reader` is at the user's name. COM_CHANGE_USER has the same fields, in a slightly different layout.
    pub(crate) fn read(
        reader: &mut Reader<'_>,
        capabilities: Capabilities,
        changes_user: bool,
    ) -> Result<Self, ProtocolError> {
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).map_err(|_| ProtocolError::Malformed);
        let user = text(reader.terminated_bytes())?;
        let proof = match capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA) && !changes_user {
            true => reader.counted_bytes()?,
            false => reader.integer(1).and_then(|length| reader.bytes(length as usize))?,
        };
        let has_database = changes_user || capabilities.contains(Capabilities::CLIENT_CONNECT_WITH_DB);
        let database = has_database.then(|| reader.terminated_bytes()).filter(|name| !name.is_empty());
        if changes_user && !reader.0.is_empty() {
            reader.integer(2)?; // The character set.
        }
        let method = match capabilities.contains(Capabilities::CLIENT_PLUGIN_AUTH) {
            true => AuthMethod::named(reader.terminated_bytes()),
            false => Some(AuthMethod::Native),
        };
        Ok(Self { user, database: database.map(text).transpose()?, method, proof: proof.to_vec() })
    }
}

impl Channel {
    pub fn send_greeting(&mut self, greeting: &Greeting<'_>) {
        const PROTOCOL_VERSION: u8 = 10;
        let (capabilities, (nonce_start, nonce_rest)) = (OFFERED.bits().to_le_bytes(), greeting.nonce.0.split_at(8));
        self.send(|out| {
            out.push(PROTOCOL_VERSION);
            put_terminated(greeting.version.as_bytes(), out);
            out.extend_from_slice(&greeting.connection_id.to_le_bytes());
            put_terminated(nonce_start, out);
            out.extend_from_slice(&capabilities[..2]);
            out.push(UTF8MB4 as u8);
            out.extend_from_slice(&Status::SERVER_STATUS_AUTOCOMMIT.bits().to_le_bytes());
            out.extend_from_slice(&capabilities[2..]);
            out.push(greeting.nonce.0.len() as u8 + 1);
            out.extend_from_slice(&[0; 10]);
            put_terminated(nonce_rest, out);
            put_terminated(AuthMethod::CachingSha2.name().as_bytes(), out);
        });
    }

    /// Also settles the connection's capabilities.
    pub fn read_hello(&mut self, payload: &[u8]) -> Result<Hello, ProtocolError> {
        const REQUIRED: Capabilities = Capabilities::CLIENT_PROTOCOL_41.union(Capabilities::CLIENT_SECURE_CONNECTION);
        let mut reader = Reader(payload);
        let hello = reader.integer(4).and_then(|asked| {
            self.capabilities = Capabilities::from_bits_truncate(asked as u32) & OFFERED;
            reader.bytes(28)?; // The client's packet limit and character set, and filler.
            match reader.0 {
                [] if self.capabilities.contains(Capabilities::CLIENT_SSL) => Ok(Hello::StartTls),
                _ if !self.capabilities.contains(REQUIRED) => Err(ProtocolError::Malformed),
                _ => Login::read(&mut reader, self.capabilities, false).map(Hello::Login),
            }
        });
        hello.map_err(|_| ProtocolError::BadHandshake)
    }

    /// Asks for a new proof, which is the whole of the client's next packet.
    pub fn send_auth_switch(&mut self, method: AuthMethod, nonce: &Nonce) {
        self.send(|out| {
            out.push(0xfe);
            put_terminated(method.name().as_bytes(), out);
            put_terminated(&nonce.0, out);
        });
    }

    /// Goes before the OK packet when `caching_sha2_password` has accepted a password.
    pub fn send_fast_auth_success(&mut self) {
        self.send(|out| out.extend_from_slice(&[1, 3]));
    }

    /// Has `caching_sha2_password` ask for the password itself. Without TLS the client first asks for a key.
    pub fn send_password_request(&mut self) {
        self.send(|out| out.extend_from_slice(&[1, 4]));
    }

    pub fn send_public_key(&mut self, key: &OneTimeKey) {
        self.send(|out| out.extend([1].into_iter().chain(key.public_text().bytes())));
    }
}
