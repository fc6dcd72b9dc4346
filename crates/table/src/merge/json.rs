//! Two edits of one JSON object merge key by key.

use coppice_types::Value;
use serde_json::Value as Json;

/// `None` if the cells are not all objects, or if the edits meet.
pub(super) fn merge_cells(base: &Value, ours: &Value, theirs: &Value) -> Option<Value> {
    let [base, ours, theirs] = [base, ours, theirs].map(|cell| serde_json::from_str::<Json>(cell.as_str()?).ok());
    merge(Some(&base?), Some(&ours?), Some(&theirs?))?.map(|merged| coppice_types::json::to_text(&merged).into())
}

/// The inner `None` is a member that is absent.
fn merge(base: Option<&Json>, ours: Option<&Json>, theirs: Option<&Json>) -> Option<Option<Json>> {
    if ours == theirs || base == theirs || base == ours {
        return Some(if base == ours { theirs } else { ours }.cloned());
    }
    let (base, ours, theirs) = (base?.as_object()?, ours?.as_object()?, theirs?.as_object()?);
    let mut merged = serde_json::Map::new();
    for key in ours.keys().chain(theirs.keys()) {
        merged.extend(merge(base.get(key), ours.get(key), theirs.get(key))?.map(|member| (key.clone(), member)));
    }
    Some(Some(merged.into()))
}
