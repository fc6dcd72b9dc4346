//! Finding out who a client is.

use std::net::IpAddr;

use coppice_sql::{Error, Password, Session};
use coppice_wire::{AuthMethod, Capabilities, Hello, Login, Nonce, OneTimeKey, ProtocolError};
use tokio::task::block_in_place;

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
        let accounts = self.shared.engine.accounts();
        let password = accounts.password(&user, self.peer)?;
        let suits = |method: &AuthMethod| {
            password.as_ref().is_none_or(|it| it.method() == *method || it.hashes().can_check(*method))
        };
        let method = match method.filter(suits) {
            Some(method) => method,
            None => {
                let method = password.as_ref().map_or(AuthMethod::CachingSha2, Password::method);
                link.channel.send_auth_switch(method, &self.nonce);
                link.receive(&mut proof, LOGIN_BYTES_MAX).await?;
                method
            }
        };
        // With no password, some clients send nothing and some a NUL.
        let has_password = !matches!(proof[..], [] | [0]);
        let hashes = password.as_ref().map(Password::hashes).filter(|hashes| hashes.can_check(method));
        let is_proved = match (&password, hashes) {
            (None, _) => !has_password && !self.shared.is_exposed,
            (_, Some(hashes)) => hashes.accept(method, &self.nonce, &proof),
            (Some(password), None) => has_password && self.check_in_full(password, link).await?,
        };
        let Some(user) =
            accounts.log_in(&user, self.peer, self.shared.limits.clone(), |now| is_proved && now == password)?
        else {
            let using = if has_password { "YES" } else { "NO" };
            let message = format!("Access denied for user '{user}'@'{}' (using password: {using})", self.peer);
            return Err(Error::new(1045, "28000", message).into());
        };
        if hashes.is_some() && method == AuthMethod::CachingSha2 {
            link.channel.send_fast_auth_success();
        }
        session.change_user(user);
        session.count_found_rows(link.channel.capabilities().contains(Capabilities::CLIENT_FOUND_ROWS));
        if let Some(database) = database {
            session.use_database(&database)?;
        }
        Ok(())
    }

    /// Asks for the password itself, which a salted hash needs.
    async fn check_in_full(&self, password: &Password, link: &mut Link) -> Result<bool, Closed> {
        const KEY_REQUEST: [u8; 1] = [2];
        let mut answer = Vec::new();
        link.channel.send_password_request();
        link.receive(&mut answer, LOGIN_BYTES_MAX).await?;
        if !link.is_encrypted() {
            if answer != KEY_REQUEST {
                return Ok(false);
            }
            let key = self.in_turn(OneTimeKey::generate).await;
            link.channel.send_public_key(&key);
            link.receive(&mut answer, LOGIN_BYTES_MAX).await?;
            answer = self.in_turn(|| key.open(&answer, &self.nonce)).await.unwrap_or_default();
        }
        Ok(self.in_turn(|| answer.strip_suffix(&[0]).is_some_and(|given| password.accept(given))).await)
    }

    /// Runs slow work for someone unknown. All of them together get one core.
    async fn in_turn<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = self.shared.login_work.lock().await;
        block_in_place(work)
    }
}
