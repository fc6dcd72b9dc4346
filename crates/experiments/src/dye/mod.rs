//! Dyeing: the groups of many units at once, with no values.
//!
//! Invariant: it gives what single evaluation gives. Whatever is rare, such as a whitelisted unit or a very long key,
//! is handed to single evaluation.

mod block;
mod keys;

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;

use crate::image::records::{self, Buckets, Hasher, Split};
use crate::{BUCKETS, HashVersion, Image, Moment};

/// A block's keys and hashes then stay in the first-level cache.
const BLOCK_ROWS_MAX: usize = 1024;
const BLOCK_RESULTS_MAX: usize = 1 << 16;

/// A plan for dyeing, which threads share.
pub struct Dye {
    image: Arc<Image>,
    moment: Moment,
    attributes: IndexSet<String>,
    labels: Vec<Label>,
    layers: Vec<LayerPlan>,
    /// The hashes of layers that hold domains, which all the layers within need.
    gate_hashers: Vec<Hasher>,
    /// By attribute, the XXH3 of every whitelisted unit.
    whitelisted: Vec<HashSet<u64>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub experiment: String,
    pub group: String,
}

/// One entry for each unit in each experiment that it is in, layer by layer.
#[derive(Default)]
pub struct Dyed {
    pub rows: Vec<u32>,
    /// Places in `Dye::labels`.
    pub labels: Vec<u32>,
    /// `WHITELISTED`, or the experiment's hash of the unit.
    pub buckets: Vec<u16>,
}

impl Dyed {
    pub const WHITELISTED: u16 = u16::MAX;
}

struct LayerPlan {
    record: records::Layer,
    /// Places in `gate_hashers`, and the buckets that lead here.
    gates: Vec<(usize, Buckets)>,
    /// By layer bucket, a place in `tenants`.
    tenant_of: Vec<u16>,
    /// The first stands for no experiment.
    tenants: Vec<Tenant>,
    /// The attribute that is hashed in bulk for the experiments.
    key: usize,
    /// `width` ranges for each tenant: its groups, then padding that holds nothing.
    groups: Vec<Buckets>,
    width: usize,
}

#[derive(Default)]
struct Tenant {
    seed_state: u32,
    first_label: u32,
    /// If it has conditions.
    targeted: Option<Box<records::Experiment>>,
    /// It hashes in another way than the rest of its layer.
    is_evaluated_singly: bool,
}

impl Dye {
    /// Dyes for the experiments whose names pass `is_wanted`.
    pub fn new(image: Arc<Image>, is_wanted: impl Fn(&str) -> bool, moment: Moment) -> Self {
        let (attributes, labels, layers, gate_hashers, whitelisted) = Default::default();
        let mut dye = Self { image: image.clone(), moment, attributes, labels, layers, gate_hashers, whitelisted };
        let bytes = image.bytes();
        for layer in bytes.list(image.header.layers) {
            let rules = bytes.list(layer.rules).iter();
            let experiments = rules.filter_map(|rule| Some((rule.buckets, bytes.get(rule.experiment)?)));
            let wanted: Vec<_> = experiments.filter(|(_, experiment)| is_wanted(bytes.text(experiment.name))).collect();
            if !wanted.is_empty() {
                dye.add_layer(layer, &wanted);
            }
        }
        dye
    }

    /// The columns that `run` wants.
    pub fn attributes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.attributes.iter().map(String::as_str)
    }

    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The most entries that one unit can give.
    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    /// How many units to give `run` at a time.
    pub fn block_rows(&self) -> usize {
        (BLOCK_RESULTS_MAX / self.layers.len().max(1)).clamp(32, BLOCK_ROWS_MAX)
    }

    fn add_layer(&mut self, layer: &records::Layer, experiments: &[(Buckets, &records::Experiment)]) {
        let image = self.image.clone();
        let bytes = image.bytes();
        let gates = bytes.list(layer.gates).iter().map(|gate| (self.add_gate(&gate.split), gate.buckets)).collect();
        self.add_split(&layer.split);
        let key = experiments[0].1.hasher.attribute;
        let width = experiments.iter().map(|(_, experiment)| bytes.list(experiment.groups).len()).fold(1, usize::max);
        let nothing = Buckets::new(BUCKETS..BUCKETS);
        let bucket_count = if layer.split.hasher.version == Hasher::UNDIVIDED { 1 } else { BUCKETS.into() };
        let mut plan = LayerPlan {
            record: *layer,
            gates,
            tenant_of: vec![0; bucket_count],
            tenants: vec![Tenant::default()],
            key: self.add_attribute(key),
            groups: vec![nothing; width],
            width,
        };
        for (buckets, experiment) in experiments {
            let slots = plan.tenant_of.iter_mut().take(buckets.end.get().into()).skip(buckets.start.get().into());
            slots.for_each(|slot| *slot = plan.tenants.len() as u16);
            let (hasher, groups) = (experiment.hasher, bytes.list(experiment.groups));
            let is_evaluated_singly = hasher.attribute != key || hasher.version != HashVersion::V2 as u8;
            if !is_evaluated_singly && experiment.check_schedule(self.moment).is_ok() {
                plan.groups.extend(groups.iter().map(|group| group.buckets));
            }
            plan.tenants.push(Tenant {
                seed_state: hasher.seed_state.get(),
                first_label: self.labels.len() as u32,
                targeted: (experiment.conditions.count != 0).then(|| Box::new(**experiment)),
                is_evaluated_singly,
            });
            plan.groups.resize(plan.tenants.len() * width, nothing);
            let name = bytes.text(experiment.name);
            let label =
                |group: &records::Group| Label { experiment: name.into(), group: bytes.text(group.name).into() };
            self.labels.extend(groups.iter().map(label));
            self.add_attribute(hasher.attribute);
            for condition in bytes.list(experiment.conditions) {
                self.add_attribute(condition.attribute);
            }
        }
        self.layers.push(plan);
    }

    fn add_gate(&mut self, split: &Split) -> usize {
        self.add_split(split);
        self.gate_hashers.iter().position(|known| *known == split.hasher).unwrap_or_else(|| {
            self.gate_hashers.push(split.hasher);
            self.gate_hashers.len() - 1
        })
    }

    fn add_split(&mut self, split: &Split) {
        let image = self.image.clone();
        if split.hasher.version != Hasher::UNDIVIDED {
            self.add_attribute(split.hasher.attribute);
        }
        for whitelist in image.bytes().list(split.whitelists) {
            let attribute = self.add_attribute(whitelist.attribute);
            self.whitelisted[attribute].extend(image.bytes().list(whitelist.pins).iter().map(|pin| pin.hash.get()));
        }
    }

    fn add_attribute(&mut self, name: records::Text) -> usize {
        let (place, _) = self.attributes.insert_full(self.image.bytes().text(name).to_owned());
        self.whitelisted.resize_with(self.attributes.len(), HashSet::new);
        place
    }
}
