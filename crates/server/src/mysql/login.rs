//! Finding out who a client is.

use std::net::IpAddr;

use coppice_sql::{Error, Session};
use coppice_wire::{AuthMethod, Capabilities, Hello, Login, Nonce, PasswordHashes, ProtocolError};

use super::link::{Closed, Link};
use crate::Shared;

/// All that someone unknown can make us hold.
const LOGIN_BYTES_MAX: usize = 128 << 10;

pub(super) async fn read_hello(link: &mut Link) -> Result<Hello, Closed> {
    let mut payload = Vec::new();
    link.receive_exactly(&mut payload, LOGIN_BYTES_MAX).await?;
    Ok(link.channel.read_hello(&payload)?)
}

/// What a login is checked against.
pub(super) struct Gate<'a> {
    pub(super) shared: &'a Shared,
    pub(super) peer: IpAddr,
    pub(super) nonce: Nonce,
}

impl Gate<'_> {
    /// Makes `session` the user's, in the state of a new one. The caller sends the OK.
    pub(super) async fn admit(&self, hello: Hello, link: &mut Link, session: &mut Session) -> Result<(), Closed> {
        let Hello::Login(Login { user, database, method, mut proof }) = hello else {
            return Err(ProtocolError::BadHandshake.into());
        };
        if self.shared.requires_tls && !link.is_encrypted() {
            return Err(Error::new(3159, "HY000", "Connections using insecure transport are prohibited").into());
        }
        if method.is_none() {
            link.channel.send_auth_switch(AuthMethod::CachingSha2, &self.nonce);
            link.receive(&mut proof, LOGIN_BYTES_MAX).await?;
        }
        let method = method.unwrap_or(AuthMethod::CachingSha2);
        // With no password, some clients send nothing and some a NUL.
        let has_password = !matches!(proof[..], [] | [0]);
        let is_proved = |password: Option<&PasswordHashes>| match password {
            Some(hashes) => hashes.accept(method, &self.nonce, &proof),
            None => !has_password && !self.shared.is_exposed,
        };
        let Some(user) =
            self.shared.engine.accounts().log_in(&user, self.peer, self.shared.limits.clone(), is_proved)?
        else {
            let using = if has_password { "YES" } else { "NO" };
            let message = format!("Access denied for user '{user}'@'{}' (using password: {using})", self.peer);
            return Err(Error::new(1045, "28000", message).into());
        };
        if has_password && method == AuthMethod::CachingSha2 {
            link.channel.send_fast_auth_success();
        }
        session.change_user(user);
        session.count_found_rows(link.channel.capabilities().contains(Capabilities::CLIENT_FOUND_ROWS));
        if let Some(database) = database {
            session.use_database(&database)?;
        }
        Ok(())
    }
}
