//! Counts what the edge does, and writes the counts in Prometheus's text format.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coppice_cache::Usage;

/// How a request was answered.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Hit,
    Partial,
    Miss,
    Revalidated,
    Stale,
    Pass,
    Error,
}

/// Each outcome's label in the metrics, and its Cache-Status field (RFC 9211).
const OUTCOMES: [(&str, &str); 7] = [
    ("hit", "coppice; hit"),
    ("partial", "coppice; fwd=partial; stored"),
    ("miss", "coppice; fwd=miss; stored"),
    ("revalidated", "coppice; fwd=stale; stored"),
    ("stale", "coppice; hit; detail=origin-failed"),
    ("pass", "coppice; fwd=bypass"),
    ("error", "coppice; detail=error"),
];

impl Outcome {
    pub fn cache_status(self) -> &'static str {
        OUTCOMES[self as usize].1
    }
}

#[derive(Default)]
pub struct Count(AtomicU64);

/// Counts as one for as long as it lives.
pub struct Presence<'a>(&'a Count);

impl Count {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn enter(&self) -> Presence<'_> {
        self.add(1);
        Presence(self)
    }
}

impl Drop for Presence<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

#[derive(Default)]
pub struct Metrics {
    requests: [Count; OUTCOMES.len()],
    pub sent_bytes: Count,
    pub cut_responses: Count,
    pub origin_requests: Count,
    pub origin_bytes: Count,
    pub origin_errors: Count,
    pub write_errors: Count,
    pub connections: Count,
    pub fills: Count,
}

impl Metrics {
    pub fn count(&self, outcome: Outcome) {
        self.requests[outcome as usize].add(1);
    }

    pub fn render(&self, usage: Usage) -> String {
        let heading = |name: &str, help: &str| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            format!("# HELP coppice_cache_{name} {help}\n# TYPE coppice_cache_{name} {kind}\n")
        };
        let mut text = heading("requests_total", "Requests, by how they were answered.");
        for ((outcome, _), count) in OUTCOMES.iter().zip(&self.requests) {
            text += &format!("coppice_cache_requests_total{{outcome=\"{outcome}\"}} {}\n", count.get());
        }
        for (name, help, value) in [
            ("sent_bytes_total", "Body bytes sent in answer to GET.", self.sent_bytes.get()),
            ("cut_responses_total", "Responses that could not be finished.", self.cut_responses.get()),
            ("origin_requests_total", "Requests sent to the origin.", self.origin_requests.get()),
            ("origin_bytes_total", "Body bytes that the origin sent in answer to GET.", self.origin_bytes.get()),
            (
                "origin_errors_total",
                "Requests that the origin left unanswered or unfinished.",
                self.origin_errors.get(),
            ),
            ("write_errors_total", "Failed writes to the cache's files.", self.write_errors.get()),
            ("evicted_bytes_total", "Bytes evicted to make room.", usage.evicted_bytes),
            ("damaged_units_total", "Units dropped as unreadable or altered.", usage.damaged_units),
            ("stored_bytes", "Room in use.", usage.stored_bytes),
            ("capacity_bytes", "Room in all.", usage.capacity_bytes),
            ("units", "Storage units in use.", usage.unit_count),
            ("connections", "Open client connections.", self.connections.get()),
            ("fills", "Responses on their way into the cache.", self.fills.get()),
        ] {
            text += &format!("{}coppice_cache_{name} {value}\n", heading(name, help));
        }
        text
    }
}
