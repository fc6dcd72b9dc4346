//! The same model as GrowthBook's features, if it has only layers and groups made by `add_experiment`.

use std::collections::HashMap;

use coppice_experiments::{Answer, BUCKETS, HashVersion, Model, Value};
use growthbook_rust::growthbook::GrowthBook;
use growthbook_rust::model_public::{FeatureResult, GrowthBookAttribute, GrowthBookAttributeValue};
use serde_json::json;

pub fn translate(model: &Model) -> GrowthBook {
    let layers: HashMap<_, _> = model.layers.iter().map(|layer| (&layer.name, layer)).collect();
    let parameters: HashMap<_, _> = model.values.iter().map(|value| (&value.experiment, &value.parameter)).collect();
    let mut weights = HashMap::<_, Vec<_>>::new();
    model.groups.iter().for_each(|group| weights.entry(&group.experiment).or_default().push(group.weight));
    let mut rules = HashMap::<_, Vec<_>>::new();
    for experiment in &model.experiments {
        let (layer, weights) = (layers[&experiment.layer], &weights[&experiment.name]);
        let range = [experiment.buckets.start, experiment.buckets.end].map(|edge| edge as f64 / f64::from(BUCKETS));
        let mut rule = json!({
            "key": experiment.name,
            "seed": experiment.seed,
            "hashAttribute": layer.hash_key,
            "hashVersion": experiment.hash_version as i64,
            "coverage": experiment.traffic,
            "variations": (0..weights.len()).collect::<Vec<_>>(),
            "weights": weights.iter().copied().collect::<Option<Vec<_>>>(),
        });
        match (layer.hash_version, layer.seed().strip_prefix("__")) {
            (HashVersion::V1, Some(namespace)) => rule["namespace"] = json!([namespace, range[0], range[1]]),
            (version, _) => {
                rule["filters"] = json!([{
                    "attribute": layer.hash_key, "seed": layer.seed(), "hashVersion": version as i64, "ranges": [range],
                }]);
            }
        }
        rules.entry(parameters[&experiment.name]).or_default().push(rule);
    }
    let feature = |rules| serde_json::from_value(json!({"defaultValue": -1, "rules": rules})).unwrap();
    GrowthBook {
        features: rules.into_iter().map(|(parameter, rules)| (parameter.clone(), feature(rules))).collect(),
        forced_variations: None,
        attributes: None,
        sticky_bucket_service: None,
        saved_groups: HashMap::new(),
    }
}

pub fn user(id: &str) -> Option<Vec<GrowthBookAttribute>> {
    Some(vec![GrowthBookAttribute::new("user_id".to_owned(), GrowthBookAttributeValue::String(id.to_owned()))])
}

/// Compares the value, the group and the hash.
#[track_caller]
pub fn assert_same(ours: &Answer<'_>, theirs: &FeatureResult) {
    let our_place = ours
        .assignment
        .map(|found| (i64::from(found.group_index), found.bucket.map(|bucket| f64::from(bucket) / f64::from(BUCKETS))));
    let their_place = theirs.experiment_result.as_ref().map(|found| (found.variation_id, found.bucket));
    assert_eq!((ours.value, our_place), (Value::Integer(theirs.value.as_i64().unwrap()), their_place));
}
