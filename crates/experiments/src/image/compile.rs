//! Lays a checked model out as an image.
//!
//! All that one parameter's evaluation reads is written together, ending with the parameter's record, and names that
//! it does not read are written elsewhere. So an evaluation misses the cache about twice, however large the image.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;
use zerocopy::{FromZeros, IntoBytes};

use super::records::{self, Buckets, Hasher, Header, Link, List, Record, Rule, Split, Text};
use super::{CHECKED_FROM, FORMAT_VERSION, Image, MAGIC, Storage, index};
use crate::check::{Checked, CheckedExperiment, CheckedLayer};
use crate::hash::{FNV_BASIS, fold, fraction};
use crate::model::{LayerKind, Model, Table, ValueType};
use crate::{BUCKETS, HashVersion, Problem, Problems, Value};

const IMAGE_BYTES_MAX: usize = 1 << 30;

impl Model {
    /// Checks the model, and fails with all that is wrong. `revision` is kept for readers to report.
    pub fn compile(&self, revision: &str) -> Result<Image, Problems> {
        let checked = Checked::new(self)?;
        let mut compiler = Compiler {
            model: &checked,
            bytes: vec![0; size_of::<Header>()],
            names: HashMap::new(),
            attributes: BTreeSet::new(),
            layers: Vec::new(),
            drafts: Vec::new(),
            experiments: vec![None; checked.experiments.len()],
        };
        let mut header = compiler.write_all(revision);
        let mut bytes = compiler.bytes;
        if bytes.len() > IMAGE_BYTES_MAX {
            return Err(Problems(vec![Problem::new(Table::Values, &[], "the image would be larger than 1 GiB")]));
        }
        header.length.set(bytes.len() as u32);
        bytes[..size_of::<Header>()].copy_from_slice(header.as_bytes());
        header.checksum.set(xxh3_64(&bytes[CHECKED_FROM..]));
        bytes[..size_of::<Header>()].copy_from_slice(header.as_bytes());
        Ok(Image { storage: Storage::Owned(bytes), header })
    }
}

struct Compiler<'a> {
    model: &'a Checked<'a>,
    bytes: Vec<u8>,
    names: HashMap<String, Text>,
    attributes: BTreeSet<&'a str>,
    /// With no rules yet.
    layers: Vec<records::Layer>,
    /// Each experiment and its groups, which wait to be written beside the first parameter that it sets.
    drafts: Vec<(records::Experiment, Vec<records::Group>)>,
    experiments: Vec<Option<Link<records::Experiment>>>,
}

impl<'a> Compiler<'a> {
    fn write_all(&mut self, revision: &str) -> Header {
        let model = self.model;
        let splits: Vec<_> = model.layers.values().map(|layer| self.split(layer)).collect();
        self.layers = model.layers.values().enumerate().map(|(at, layer)| self.layer(layer, at, &splits)).collect();
        self.drafts = model.experiments.values().map(|experiment| self.draft(experiment)).collect();
        let parameters: Vec<_> = (0..model.parameters.len()).map(|parameter| self.parameter(parameter)).collect();
        let layers = model.layers.values().enumerate().filter(|(_, layer)| !layer.experiments.is_empty());
        let layers: Vec<_> = layers.map(|(at, layer)| self.layer_with_rules(at, &layer.experiments, None)).collect();
        let attributes: Vec<_> = self.attributes.clone().into_iter().map(|name| self.name(name)).collect();
        let named: Vec<_> = model.parameters.keys().copied().zip(parameters.iter().copied()).collect();
        let index = self.list(&index::build(&named, self.bytes.len() as u32));
        Header {
            magic: MAGIC,
            version: FORMAT_VERSION.into(),
            revision: self.list(revision.as_bytes()),
            index,
            parameters: self.list(&parameters),
            layers: self.list(&layers),
            attributes: self.list(&attributes),
            ..Header::new_zeroed()
        }
    }

    fn list<T: Record>(&mut self, items: &[T]) -> List<T> {
        let first = Link::at(self.bytes.len() as u32);
        // An image that has passed the limit is refused at the end.
        if self.bytes.len() <= IMAGE_BYTES_MAX {
            self.bytes.extend_from_slice(items.as_bytes());
        }
        List { first, count: (items.len() as u32).into() }
    }

    fn name(&mut self, name: &str) -> Text {
        if !self.names.contains_key(name) {
            let text = self.list(name.as_bytes());
            self.names.insert(name.to_owned(), text);
        }
        self.names[name]
    }

    fn attribute(&mut self, name: &'a str) -> Text {
        self.attributes.insert(name);
        self.name(name)
    }

    fn hasher(&mut self, attribute: &'a str, seed: &str, version: HashVersion) -> Hasher {
        let seed_state = fold(FNV_BASIS, seed).into();
        Hasher { version: version as u8, attribute: self.attribute(attribute), seed: self.name(seed), seed_state }
    }

    fn split(&mut self, layer: &CheckedLayer<'a>) -> Split {
        let mut by_attribute = BTreeMap::<_, Vec<_>>::new();
        for (&(attribute, unit), pin) in &layer.pins {
            by_attribute.entry(attribute).or_default().push(records::Pin {
                hash: xxh3_64(unit.as_bytes()).into(),
                unit: self.name(unit),
                ends_at: pin.ends_at.into(),
                bucket: pin.bucket.into(),
                group: pin.group.into(),
            });
        }
        let whitelist = |(attribute, mut pins): (_, Vec<records::Pin>)| {
            pins.sort_by_key(|pin| pin.hash.get());
            records::Whitelist { attribute: self.attribute(attribute), pins: self.list(&pins) }
        };
        let whitelists: Vec<_> = by_attribute.into_iter().map(whitelist).collect();
        let hasher = if layer.is_divided {
            self.hasher(&layer.row.hash_key, &layer.row.seed(), layer.row.hash_version)
        } else {
            Hasher { version: Hasher::UNDIVIDED, ..Hasher::new_zeroed() }
        };
        Split { hasher, whitelists: self.list(&whitelists) }
    }

    fn layer(&mut self, layer: &CheckedLayer<'a>, at: usize, splits: &[Split]) -> records::Layer {
        let gate = |domain: &usize| {
            let domain = &self.model.domains[*domain];
            let buckets = Buckets::new(domain.buckets.clone());
            records::Gate { domain: self.name(&domain.row.name), split: splits[domain.layer], buckets }
        };
        let gates: Vec<_> = layer.domains.iter().map(gate).collect();
        records::Layer {
            name: self.name(&layer.row.name),
            is_launch: (layer.row.kind == LayerKind::Launch).into(),
            gates: self.list(&gates),
            split: splits[at],
            rules: List::new_zeroed(),
        }
    }

    fn draft(&mut self, experiment: &CheckedExperiment<'a>) -> (records::Experiment, Vec<records::Group>) {
        let row = experiment.row;
        let mut conditions = Vec::new();
        for (target, operand) in &experiment.conditions {
            let texts: Vec<_> = operand.texts.iter().map(|text| self.name(text)).collect();
            conditions.push(records::Condition {
                attribute: self.attribute(&target.attribute),
                operator: target.operator as u8,
                number: operand.number.into(),
                texts: self.list(&texts),
            });
        }
        let even = 1.0 / experiment.groups.len() as f64;
        let ranges = group_ranges(experiment.groups.values().map(|group| group.weight.unwrap_or(even)), row.traffic);
        let groups = experiment.groups.keys().zip(ranges);
        let groups = groups.map(|(name, range)| records::Group { name: self.name(name), buckets: Buckets::new(range) });
        let groups = groups.collect();
        let record = records::Experiment {
            name: self.name(&row.name),
            starts_at: row.starts_at.unwrap_or(i64::MIN).into(),
            ends_at: row.ends_at.unwrap_or(i64::MAX).into(),
            hasher: self.hasher(experiment.hash_key, row.seed(), row.hash_version),
            conditions: self.list(&conditions),
            groups: List::new_zeroed(),
        };
        (record, groups)
    }

    fn experiment(&mut self, at: usize) -> Link<records::Experiment> {
        if let Some(link) = self.experiments[at] {
            return link;
        }
        let groups = std::mem::take(&mut self.drafts[at].1);
        let record = records::Experiment { groups: self.list(&groups), ..self.drafts[at].0 };
        let link = self.list(&[record]).first;
        *self.experiments[at].insert(link)
    }

    fn parameter(&mut self, at: usize) -> Link<records::Parameter> {
        let parameter = &self.model.parameters[at];
        let layers = parameter.setters.iter();
        let mut layers: Vec<_> =
            layers.map(|(layer, setters)| self.layer_with_rules(*layer, setters, Some(at))).collect();
        layers.sort_by_key(|layer| layer.is_launch);
        let record = records::Parameter {
            default: self.value(Some(parameter.default)),
            layers: self.list(&layers),
            name: self.list(parameter.row.name.as_bytes()),
        };
        self.list(&[record]).first
    }

    fn layer_with_rules(&mut self, layer: usize, experiments: &[usize], parameter: Option<usize>) -> records::Layer {
        let rule = |at: &usize| {
            let experiment = &self.model.experiments[*at];
            let values = parameter.into_iter().flat_map(|parameter| &experiment.values[&parameter]);
            let values: Vec<_> = values.map(|value| self.value(*value)).collect();
            let values = self.list(&values);
            Rule {
                search_start: 0.into(),
                buckets: Buckets::new(experiment.buckets.clone()),
                experiment: self.experiment(*at),
                seed_state: self.drafts[*at].0.hasher.seed_state,
                values,
            }
        };
        let mut rules: Vec<_> = experiments.iter().map(rule).collect();
        rules.sort_by_key(|rule| rule.buckets.start.get());
        for at in 0..rules.len() {
            let least_bucket = (at * usize::from(BUCKETS)).div_ceil(rules.len());
            let start = rules.partition_point(|rule| usize::from(rule.buckets.end.get()) <= least_bucket);
            rules[at].search_start.set(start as u16);
        }
        records::Layer { rules: self.list(&rules), ..self.layers[layer] }
    }

    fn value(&mut self, value: Option<Value<'_>>) -> records::Value {
        let (ty, bits) = match value {
            None => return records::Value::UNSET,
            Some(Value::Boolean(truth)) => (ValueType::Boolean, u64::from(truth).to_le_bytes()),
            Some(Value::Integer(number)) => (ValueType::Integer, number.to_le_bytes()),
            Some(Value::Double(number)) => (ValueType::Double, number.to_le_bytes()),
            Some(Value::String(text)) => (ValueType::String, zerocopy::transmute!(self.list(text.as_bytes()))),
            Some(Value::Json(text)) => (ValueType::Json, zerocopy::transmute!(self.list(text.as_bytes()))),
        };
        records::Value { ty: ty as u8, bits }
    }
}

/// Each group starts where the weights alone put it, and the traffic share only sets its length, so raising the share
/// moves nobody. The floating-point steps are GrowthBook's, whose rounding decides the buckets at the edges.
fn group_ranges(weights: impl Iterator<Item = f64>, traffic: f64) -> impl Iterator<Item = Range<u16>> {
    let first_bucket_from = |bound: f64| {
        let below = ((bound * f64::from(BUCKETS)) as u16).saturating_sub(1);
        (below..BUCKETS).find(|bucket| fraction(*bucket) >= bound).unwrap_or(BUCKETS)
    };
    weights.scan(0.0, move |sum, weight| {
        let start = std::mem::replace(sum, *sum + weight);
        Some(first_bucket_from(start)..first_bucket_from(start + traffic * weight))
    })
}
