//! Compacts the tables that clients write, beside their work.

use std::time::Duration;

use coppice_sql::Engine;
use tokio_util::sync::CancellationToken;

const INTERVAL: Duration = Duration::from_millis(100);
/// A table that nobody has written for this long is at rest.
const REST: Duration = Duration::from_millis(500);

pub(crate) async fn run(engine: Engine, stopping: CancellationToken) {
    while stopping.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
        let (engine, stopping) = (engine.clone(), stopping.clone());
        let round = tokio::task::spawn_blocking(move || engine.keep_up(REST, &|| stopping.is_cancelled()));
        // A panic has been printed, and ends only its round.
        for error in round.await.unwrap_or_default() {
            tracing::warn!("cannot compact a table: {error}");
        }
    }
}
