//! What the tasks of one edge share, and the steps that they all count and log in the same way.

use std::sync::Arc;

use http::{HeaderMap, Method};

use crate::catalog::{Catalog, Entry};
use crate::metrics::Metrics;
use crate::origin::{Failure, Fetched, Origin};
use crate::stored::Stored;

pub struct Node {
    pub catalog: Catalog,
    pub origin: Origin,
    pub metrics: Metrics,
}

impl Node {
    pub async fn fetch(&self, method: &Method, target: &str, headers: &HeaderMap) -> Result<Fetched, Failure> {
        self.metrics.origin_requests.add(1);
        self.origin.fetch(method, target, headers).await.inspect_err(|failure| self.note_failure(target, failure))
    }

    pub fn note_failure(&self, target: &str, failure: &Failure) {
        self.metrics.origin_errors.add(1);
        // A query may hold a token.
        tracing::warn!("the origin failed for {:?}: {failure}", target.split('?').next().unwrap_or_default());
    }

    /// Writes to the cache, off the threads that serve. A full or failing disk costs hits, and no request.
    pub async fn write(&self, work: impl FnOnce() -> coppice_cache::Result<()> + Send + 'static) {
        if let Ok(Err(error)) = tokio::task::spawn_blocking(work).await {
            self.metrics.write_errors.add(1);
            tracing::warn!("{error}");
        }
    }

    pub async fn save(self: &Arc<Self>, entry: &Arc<Entry>) {
        let (node, entry) = (self.clone(), entry.clone());
        self.write(move || node.catalog.save(&entry)).await;
    }

    pub async fn forget(self: &Arc<Self>, entry: &Arc<Entry>, stored: &Stored) {
        entry.remove(stored);
        self.save(entry).await;
    }
}
