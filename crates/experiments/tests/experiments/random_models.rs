//! Random models with nested domains, launches, schedules, targets and whitelists. Evaluation is held to a plain
//! reading of the rows, and dyeing to evaluation.

use std::collections::BTreeSet;
use std::sync::Arc;

use coppice_experiments::model::{Domain, Experiment, Layer, LayerKind, Operator, Target, WhitelistEntry};
use coppice_experiments::{Attributes, Dye, Dyed, HashVersion, Image, Model, Moment, Source, Value, hash};
use rand::prelude::*;

use crate::support::{add_experiment, parameter};

const TIME: i64 = 100;
type Unit = [(&'static str, String); 3];

pub fn random_units(seed: u64, count: usize) -> Vec<Unit> {
    let mut random = StdRng::seed_from_u64(seed);
    let unit = |number: usize| {
        let mut key = || match random.random_range(0..20) {
            0 => String::new(),
            1 => format!("{number:0>70}"),
            2 => format!("é😀{number}"),
            3..8 => random.random::<u64>().to_string(),
            _ => number.to_string(),
        };
        [("user_id", key()), ("device", key()), ("country", ["", "CA", "US"][number % 3].to_owned())]
    };
    (0..count).map(unit).collect()
}

pub fn random_model(seed: u64) -> Model {
    let mut random = StdRng::seed_from_u64(seed);
    let mut model = Model { parameters: ["a", "b", "c"].map(parameter).into(), ..Model::default() };
    add_layer(&mut model, &mut random, None, LayerKind::Experiment, &["a", "b"], 2);
    add_layer(&mut model, &mut random, None, LayerKind::Experiment, &["c"], 0);
    add_layer(&mut model, &mut random, None, LayerKind::Launch, &["a", "b", "c"], 0);
    model.values.retain(|_| random.random_bool(0.8));
    model.values.iter_mut().for_each(|value| value.value = random.random::<u32>().to_string());
    for (unit, experiment) in model.experiments.iter().enumerate().filter(|_| random.random()) {
        model.whitelist.push(WhitelistEntry {
            experiment: experiment.name.clone(),
            unit: unit.to_string(),
            group: "g0".into(),
        });
    }
    model
}

fn add_layer(
    model: &mut Model,
    random: &mut StdRng,
    domain: Option<String>,
    kind: LayerKind,
    names: &[&str],
    depth: u8,
) {
    let version = |random: &mut StdRng| if random.random_bool(0.2) { HashVersion::V1 } else { HashVersion::V2 };
    let layer = format!("layer{}", model.layers.len());
    let hash_key = if random.random_bool(0.2) { "device" } else { "user_id" }.to_owned();
    model.layers.push(Layer { domain, kind, hash_key, hash_version: version(random), ..Layer::new(&layer) });
    let cuts: BTreeSet<_> = (0..random.random_range(0..5)).map(|_| random.random_range(0..10_000)).collect();
    let cuts: Vec<_> = cuts.union(&BTreeSet::from([0, 10_000])).copied().collect();
    for buckets in cuts.windows(2).map(|pair| pair[0]..pair[1]) {
        if depth > 0 && random.random() {
            let name = format!("domain{}", model.domains.len());
            model.domains.push(Domain { name: name.clone(), layer: layer.clone(), buckets });
            for part in names.chunks(random.random_range(1..=2)) {
                add_layer(model, random, Some(name.clone()), kind, part, depth - 1);
            }
        } else if random.random_bool(0.9) {
            let row = Experiment {
                buckets,
                traffic: *[1.0, 0.6].choose(random).unwrap(),
                starts_at: random.random_bool(0.3).then(|| TIME + random.random_range(-1..=1)),
                hash_key: random.random_bool(0.2).then(|| "device".to_owned()),
                hash_version: version(random),
                ..Experiment::new(format!("experiment{}", model.experiments.len()), &layer)
            };
            let ends_at = (row.starts_at.is_none() && random.random()).then(|| TIME + random.random_range(0..=2));
            if random.random_bool(0.3) {
                let operator = *[Operator::Equal, Operator::NotEqual].choose(random).unwrap();
                model.targets.push(Target {
                    experiment: row.name.clone(),
                    attribute: "country".into(),
                    operator,
                    value: "CA".into(),
                });
            }
            let weights = vec![None; random.random_range(1..6)];
            add_experiment(model, Experiment { ends_at, ..row }, &weights, names.choose(random).unwrap());
        }
    }
}

/// The rules of docs/experiments.md, read straight from the rows.
struct Plain<'a>(&'a Model, &'a Unit);

impl<'a> Plain<'a> {
    fn layer(&self, name: &str) -> &'a Layer {
        self.0.layers.iter().find(|layer| layer.name == name).unwrap()
    }

    fn key(&self, experiment: &'a Experiment) -> &'a str {
        experiment.hash_key.as_ref().unwrap_or(&self.layer(&experiment.layer).hash_key)
    }

    /// The layers that lead to an experiment, each with the buckets that do.
    fn way(&self, experiment: &Experiment) -> Vec<(&'a Layer, std::ops::Range<i64>)> {
        let mut way = vec![(self.layer(&experiment.layer), experiment.buckets.clone())];
        while let Some(name) = &way[way.len() - 1].0.domain {
            let domain = self.0.domains.iter().find(|domain| domain.name == *name).unwrap();
            way.push((self.layer(&domain.layer), domain.buckets.clone()));
        }
        way
    }

    fn is_listed(&self, experiment: &'a Experiment) -> bool {
        let unit = self.1.get(self.key(experiment).as_bytes());
        experiment.ends_at.is_none_or(|end| TIME < end)
            && self.0.whitelist.iter().any(|entry| entry.experiment == experiment.name && entry.unit == unit)
    }

    fn is_within(&self, layer: &Layer, buckets: &std::ops::Range<i64>) -> bool {
        let listed = self.0.experiments.iter().filter(|experiment| self.is_listed(experiment));
        if let Some((_, pinned)) = listed.flat_map(|it| self.way(it)).find(|(on, _)| on.name == layer.name) {
            return pinned == *buckets;
        }
        let key = self.1.get(layer.hash_key.as_bytes());
        let bucket = (hash(&layer.seed(), key, layer.hash_version) * 10_000.0).round() as i64;
        *buckets == (0..10_000) || (!key.is_empty() && buckets.contains(&bucket))
    }

    fn group(&self, experiment: &'a Experiment) -> Option<(Source, String)> {
        if self.is_listed(experiment) {
            return Some((Source::Whitelist, "g0".to_owned()));
        }
        let key = self.1.get(self.key(experiment).as_bytes());
        let mut targets = self.0.targets.iter().filter(|target| target.experiment == experiment.name);
        let is_eligible = self.way(experiment).iter().all(|(layer, buckets)| self.is_within(layer, buckets))
            && (experiment.starts_at.unwrap_or(0)..experiment.ends_at.unwrap_or(i64::MAX)).contains(&TIME)
            && targets.all(|target| (self.1.get(b"country") == target.value) == (target.operator == Operator::Equal))
            && !key.is_empty();
        let groups: Vec<_> = self.0.groups.iter().filter(|group| group.experiment == experiment.name).collect();
        let (hash, weight, mut start) =
            (hash(experiment.seed(), key, experiment.hash_version), 1.0 / groups.len() as f64, 0.0);
        let group = groups.iter().find(|_| {
            let range = start..start + experiment.traffic * weight;
            start += weight;
            is_eligible && range.contains(&hash)
        })?;
        let is_launch = self.layer(&experiment.layer).kind == LayerKind::Launch;
        Some((if is_launch { Source::Launch } else { Source::Experiment }, group.name.clone()))
    }

    fn answer(&self, parameter: &str) -> (Value<'a>, Source, Option<(&'a str, String)>) {
        let values = |experiment: &'a Experiment| {
            self.0
                .values
                .iter()
                .filter(move |value| value.experiment == experiment.name && value.parameter == parameter)
        };
        let setters = self.0.experiments.iter().filter(|experiment| values(experiment).count() > 0);
        let mut found: Vec<_> = setters.filter_map(|experiment| Some((self.group(experiment)?, experiment))).collect();
        found.sort_by_key(|((source, _), _)| *source);
        let value =
            found.iter().find_map(|((_, group), experiment)| values(experiment).find(|value| value.group == *group));
        let value = Value::Integer(value.map_or(-1, |value| value.value.parse().unwrap()));
        match found.into_iter().next() {
            Some(((source, group), experiment)) => (value, source, Some((&experiment.name, group))),
            None => (value, Source::Default, None),
        }
    }
}

#[test]
fn evaluation_follows_the_rows() {
    let mut sources = BTreeSet::new();
    for seed in 0..60 {
        let model = random_model(seed);
        let image = model.compile("").unwrap_or_else(|problems| panic!("seed {seed}: {problems}"));
        for (unit, parameter) in random_units(seed, 80).iter().flat_map(|unit| ["a", "b", "c"].map(|name| (unit, name)))
        {
            let answer = image.evaluate(parameter, unit, Moment::at(TIME)).unwrap();
            let place = answer.assignment.map(|found| (found.experiment(), found.group().to_owned()));
            assert_eq!(
                (answer.value, answer.source, place),
                Plain(&model, unit).answer(parameter),
                "seed {seed}, {unit:?}"
            );
            sources.insert(answer.source);
        }
    }
    assert_eq!(sources.len(), 4);
}

#[test]
fn dyeing_gives_the_groups_of_single_evaluation() {
    for seed in 0..60 {
        let (image, units) = (Arc::new(random_model(seed).compile("").unwrap()), random_units(seed, 203));
        let moment = if seed % 3 == 0 { Moment::ANY } else { Moment::at(TIME) };
        let is_wanted = |name: &str| seed % 2 == 0 || name.ends_with(['1', '4', '5']);
        let mut expected = Vec::new();
        for (row, unit) in (0..).zip(&units) {
            let found = image.explain(unit, moment).into_iter().filter_map(|placement| placement.outcome.ok());
            let found = found.filter(|found| is_wanted(found.experiment()));
            expected.extend(found.map(|it| (row, it.experiment(), it.group(), it.bucket.unwrap_or(Dyed::WHITELISTED))));
        }
        let (dye, mut dyed) = (Dye::new(image.clone(), is_wanted, moment), Dyed::default());
        let column = |name: &str| units.iter().map(|unit| unit.get(name.as_bytes())).collect::<Vec<_>>();
        let columns: Vec<_> = dye.attributes().map(column).collect();
        dye.run(&columns.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut dyed);
        let entry = |at: usize| {
            let label = &dye.labels()[dyed.labels[at] as usize];
            (dyed.rows[at], label.experiment.as_str(), label.group.as_str(), dyed.buckets[at])
        };
        let mut found: Vec<_> = (0..dyed.rows.len()).map(entry).collect();
        found.sort_unstable();
        expected.sort_unstable();
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn no_bytes_behind_a_right_checksum_make_a_reader_panic() {
    let (mut random, units) = (StdRng::seed_from_u64(3), random_units(0, 12));
    let whole = random_model(1).compile("").unwrap();
    for _ in 0..500 {
        let mut bytes = whole.as_bytes().to_vec();
        for _ in 0..20 {
            *bytes[24..].choose_mut(&mut random).unwrap() = random.random();
        }
        let checksum = xxhash_rust::xxh3::xxh3_64(&bytes[24..]);
        bytes[16..24].copy_from_slice(&checksum.to_le_bytes());
        let image = Image::from_bytes(bytes).unwrap();
        for unit in &units {
            let answers = ["a", "b", "c", "d"].map(|name| image.evaluate(name, unit, Moment::ANY));
            std::hint::black_box(format!("{answers:?} {:?}", image.explain(unit, Moment::ANY)));
        }
    }
}
