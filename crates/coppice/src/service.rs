//! What the commands that serve until they are stopped have in common.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

pub fn log_warnings() {
    tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(false).with_max_level(tracing::Level::WARN).init();
}

/// Ends at the first SIGTERM or SIGINT after this call, which must be made within a runtime.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminated, mut interrupted) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminated.recv() => {}
            _ = interrupted.recv() => {}
        }
    })
}
