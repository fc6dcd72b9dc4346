//! The life of one MySQL connection.

mod commands;
mod link;
mod login;
mod results;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use coppice_sql::{Error, Session, User};
use coppice_wire::{Greeting, Hello, Nonce};
use tokio::net::TcpStream;
use tokio::time::timeout;

use self::commands::Connection;
use self::link::{Closed, Link};
use self::login::{Gate, read_hello};
use crate::Shared;

/// For each step of logging in.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);
/// For the whole check of a password, which may wait for the server's own slow work.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) async fn serve(socket: TcpStream, peer: IpAddr, shared: Arc<Shared>) {
    // An answer is one write, which must not wait for the last one's acknowledgement.
    socket.set_nodelay(true).ok();
    let session = shared.engine.session(User::unknown(peer));
    let interrupter = session.interrupter();
    let gate = Gate { shared: &shared, peer, nonce: Nonce::random() };
    tokio::select! {
        biased;
        () = converse(Link::new(socket, LOGIN_TIMEOUT), session, gate) => {}
        () = interrupter.closed() => {}
        () = shared.stopping.cancelled() => {}
    }
}

async fn converse(mut link: Link, mut session: Session, gate: Gate<'_>) {
    let Ok(_seat) = gate.shared.seats.try_acquire() else {
        return link.close(Error::new(1040, "08004", "Too many connections").into()).await;
    };
    let version = session.variable("version").unwrap_or_default().to_string();
    link.channel.send_greeting(&Greeting { version: &version, connection_id: session.id(), nonce: gate.nonce });
    let Ok(mut hello) = timeout(LOGIN_TIMEOUT, read_hello(&mut link)).await else { return };
    if matches!(hello, Ok(Hello::StartTls)) {
        let Ok(Ok(encrypted)) = timeout(LOGIN_TIMEOUT, link.start_tls(&gate.shared.tls)).await else { return };
        link = encrypted;
        let Ok(second) = timeout(LOGIN_TIMEOUT, read_hello(&mut link)).await else { return };
        hello = second;
    }
    let conversation = async {
        let login = timeout(ADMISSION_TIMEOUT, gate.admit(hello?, &mut link, &mut session)).await;
        login.map_err(|elapsed| Closed::Io(elapsed.into()))??;
        let _watch = gate.shared.hangups.watch(link.socket(), session.interrupter());
        Connection::new(&mut link, session, gate).run().await
    };
    if let Err(reason) = conversation.await {
        link.close(reason).await;
    }
}
