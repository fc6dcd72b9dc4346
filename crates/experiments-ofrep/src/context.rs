//! Turns a request's evaluation context into attributes.

use coppice_experiments::{Attributes, Image, attribute_text};
use serde_json::Value;

pub(crate) struct Refusal {
    /// One of OpenFeature's error codes.
    pub code: &'static str,
    pub details: String,
}

/// A context may do without a `targetingKey` if it gives a hash key by name.
pub(crate) fn read_context(body: &[u8], image: &Image, targeting_key: &str) -> Result<Vec<(String, String)>, Refusal> {
    let refusal = |code, details: &str| Refusal { code, details: details.to_owned() };
    let request: Value = serde_json::from_slice(body).map_err(|error| refusal("PARSE_ERROR", &error.to_string()))?;
    let context =
        request["context"].as_object().ok_or_else(|| refusal("INVALID_CONTEXT", "context must be an object"))?;
    let mut unit = Vec::new();
    // The first of a name wins, so the context's own comes before the one that `targetingKey` stands for.
    let named = context.iter().map(|(name, value)| (name.as_str(), value));
    for (name, value) in named.chain(context.get("targetingKey").map(|value| (targeting_key, value))) {
        match attribute_text(value) {
            Some(text) if !text.is_empty() => unit.push((name.to_owned(), text)),
            None if !value.is_null() && image.attributes().any(|used| used == name) => {
                return Err(refusal("INVALID_CONTEXT", &format!("{name} must be a string, a number or a boolean")));
            }
            _ => {}
        }
    }
    let has = |name: &str| !Attributes::get(unit.as_slice(), name.as_bytes()).is_empty();
    if !has(targeting_key) && !image.experiments().any(|experiment| has(experiment.hash_key())) {
        return Err(refusal("TARGETING_KEY_MISSING", "the context has no targetingKey"));
    }
    Ok(unit)
}
