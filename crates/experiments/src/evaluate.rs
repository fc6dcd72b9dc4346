//! Answers for one unit.

use xxhash_rust::xxh3::xxh3_64;

use crate::hash::{FNV_BASIS, finish_v1, finish_v2, fold};
use crate::image::records::{self, Hasher, Layer, Rule, Split, Text};
use crate::image::{Bytes, index};
use crate::model::ValueType;
use crate::{Answer, Assignment, Attributes, BUCKETS, Exclusion, HashVersion, Image, Moment, Source, Value};

impl Image {
    /// `None` if there is no such parameter.
    #[inline]
    pub fn evaluate(&self, parameter: &str, unit: &(impl Attributes + ?Sized), moment: Moment) -> Option<Answer<'_>> {
        Some(self.parameter(parameter)?.evaluate(unit, moment))
    }

    #[inline]
    pub fn parameter(&self, name: &str) -> Option<Parameter<'_>> {
        Some(Parameter { bytes: self.bytes(), record: index::find(self.bytes(), self.header.index, name)? })
    }

    pub fn parameters(&self) -> impl Iterator<Item = Parameter<'_>> {
        let bytes = self.bytes();
        bytes
            .list(self.header.parameters)
            .iter()
            .filter_map(move |link| Some(Parameter { bytes, record: bytes.get(*link)? }))
    }

    pub fn experiments(&self) -> impl Iterator<Item = Experiment<'_>> {
        let bytes = self.bytes();
        let rules = bytes.list(self.header.layers).iter().flat_map(move |layer| bytes.list(layer.rules));
        rules.filter_map(move |rule| Some(Experiment { bytes, record: bytes.get(rule.experiment)? }))
    }

    /// A search through all of them.
    pub fn experiment(&self, name: &str) -> Option<Experiment<'_>> {
        self.experiments().find(|experiment| experiment.name() == name)
    }

    /// Where the unit falls in each layer that has experiments, and why.
    pub fn explain(&self, unit: &(impl Attributes + ?Sized), moment: Moment) -> Vec<Placement<'_>> {
        let bytes = self.bytes();
        let question = Question { bytes, unit, moment };
        let placement = |layer| {
            let place = question.enter(layer).ok();
            let experiment = place.and_then(|place| bytes.get(find_rule(bytes, layer, place.bucket)?.experiment));
            let is_hashed = |place: &Place| place.group.is_none() && layer.split.hasher.version != Hasher::UNDIVIDED;
            let outcome = question.assign(layer).map(|(assignment, _)| assignment);
            Placement {
                layer: bytes.text(layer.name),
                layer_bucket: place.filter(is_hashed).map(|place| place.bucket),
                experiment: experiment.map(|experiment| bytes.text(experiment.name)),
                outcome: outcome.map_err(|exclusion| exclusion.map(|name| bytes.text(name))),
            }
        };
        bytes.list(self.header.layers).iter().map(placement).collect()
    }
}

#[derive(Debug)]
pub struct Placement<'a> {
    pub layer: &'a str,
    /// `None` if the layer did not hash the unit.
    pub layer_bucket: Option<u16>,
    /// The one that has the unit's bucket.
    pub experiment: Option<&'a str>,
    pub outcome: Result<Assignment<'a>, Exclusion<&'a str>>,
}

#[derive(Clone, Copy)]
pub struct Experiment<'a> {
    bytes: Bytes<'a>,
    record: &'a records::Experiment,
}

impl<'a> Experiment<'a> {
    pub fn name(self) -> &'a str {
        self.bytes.text(self.record.name)
    }

    pub fn hash_key(self) -> &'a str {
        self.bytes.text(self.record.hasher.attribute)
    }

    /// Each group's name and how many of the hash's outcomes lead to it. The control is first.
    pub fn groups(self) -> impl Iterator<Item = (&'a str, usize)> {
        let stride = if self.record.hasher.version == HashVersion::V1 as u8 { 10 } else { 1 };
        self.bytes.list(self.record.groups).iter().map(move |group| {
            (self.bytes.text(group.name), group.buckets.range().filter(|bucket| bucket % stride == 0).count())
        })
    }
}

/// A parameter that has been looked up.
#[derive(Clone, Copy)]
pub struct Parameter<'a> {
    bytes: Bytes<'a>,
    record: &'a records::Parameter,
}

impl<'a> Parameter<'a> {
    pub fn name(self) -> &'a str {
        self.bytes.text(self.record.name)
    }

    /// A group that gives the parameter no value is still the answer's source, so that a control group's units can be
    /// counted. Its value is the one that the unit would have without the experiment.
    #[inline]
    pub fn evaluate(self, unit: &(impl Attributes + ?Sized), moment: Moment) -> Answer<'a> {
        let Self { bytes, record } = self;
        let question = Question { bytes, unit, moment };
        let (mut source, mut assignment) = (Source::Default, None);
        let (mut value_source, mut value) = (Source::Default, &record.default);
        for layer in bytes.list(record.layers) {
            // Only a whitelist can still change a value that is set.
            if value_source != Source::Default && layer.split.whitelists.count == 0 {
                continue;
            }
            let Ok((found, rule)) = question.assign(layer) else { continue };
            let rank = match (found.bucket, layer.is_launch) {
                (None, _) => Source::Whitelist,
                (_, 0) => Source::Experiment,
                _ => Source::Launch,
            };
            let given = bytes.list(rule.values).get(usize::from(found.group_index));
            let given = given.filter(|given| given.ty != records::Value::UNSET.ty);
            if rank < source {
                (source, assignment) = (rank, Some(found));
                (value_source, value) = (Source::Default, &record.default);
            }
            if let Some(given) = given.filter(|_| rank < value_source) {
                (value_source, value) = (rank, given);
            }
        }
        Answer { value: decode(bytes, value), source, assignment }
    }
}

#[inline]
fn decode<'a>(bytes: Bytes<'a>, value: &records::Value) -> Value<'a> {
    let text = || bytes.text(zerocopy::transmute!(value.bits));
    match ValueType::ALL.get(usize::from(value.ty)) {
        Some(ValueType::Boolean) | None => Value::Boolean(value.bits[0] != 0),
        Some(ValueType::Integer) => Value::Integer(i64::from_le_bytes(value.bits)),
        Some(ValueType::Double) => Value::Double(f64::from_le_bytes(value.bits)),
        Some(ValueType::String) => Value::String(text()),
        Some(ValueType::Json) => Value::Json(text()),
    }
}

#[inline]
fn find_rule<'a>(bytes: Bytes<'a>, layer: &Layer, bucket: u16) -> Option<&'a Rule> {
    let rules = bytes.list(layer.rules);
    let start = rules.get(usize::from(bucket) * rules.len() / usize::from(BUCKETS))?.search_start.get();
    let rule = rules.get(usize::from(start)..)?.iter().find(|rule| bucket < rule.buckets.end.get())?;
    (bucket >= rule.buckets.start.get()).then_some(rule)
}

/// A unit's bucket in a layer.
#[derive(Clone, Copy)]
struct Place {
    bucket: u16,
    /// If a whitelist put it there.
    group: Option<u16>,
}

pub(crate) struct Question<'a, 'u, Unit: ?Sized> {
    pub bytes: Bytes<'a>,
    pub unit: &'u Unit,
    pub moment: Moment,
}

impl<'a, Unit: Attributes + ?Sized> Question<'a, '_, Unit> {
    #[inline(always)]
    pub fn assign(&self, layer: &'a Layer) -> Result<(Assignment<'a>, &'a Rule), Exclusion<Text>> {
        let (bytes, place) = (self.bytes, self.enter(layer)?);
        let rule = find_rule(bytes, layer, place.bucket).ok_or(Exclusion::NoExperiment)?;
        bytes.prefetch(rule.experiment, 3);
        let experiment = bytes.get(rule.experiment).ok_or(Exclusion::NoExperiment)?;
        let (group_index, bucket) = match place.group {
            Some(group) => (group, None),
            None => self.enrol(rule, experiment).map(|(group, bucket)| (group, Some(bucket)))?,
        };
        let group = &bytes.list(experiment.groups).get(usize::from(group_index)).ok_or(Exclusion::NoExperiment)?.name;
        Ok((Assignment { bytes, layer: &layer.name, experiment: &experiment.name, group, group_index, bucket }, rule))
    }

    #[inline(always)]
    fn enter(&self, layer: &Layer) -> Result<Place, Exclusion<Text>> {
        for gate in self.bytes.list(layer.gates) {
            if !gate.buckets.contains(self.place(&gate.split)?.bucket) {
                return Err(Exclusion::OutsideDomain(gate.domain));
            }
        }
        self.place(&layer.split)
    }

    #[inline(always)]
    fn place(&self, split: &Split) -> Result<Place, Exclusion<Text>> {
        if split.whitelists.count != 0
            && let Some(pinned) = self.pinned(split)
        {
            return Ok(pinned);
        }
        let hasher = &split.hasher;
        let bucket = if hasher.version == Hasher::UNDIVIDED { 0 } else { self.hash(hasher, hasher.seed_state.get())? };
        Ok(Place { bucket, group: None })
    }

    fn pinned(&self, split: &Split) -> Option<Place> {
        self.bytes.list(split.whitelists).iter().find_map(|whitelist| {
            let unit = self.attribute(whitelist.attribute).as_bytes();
            let (pins, hash) = (self.bytes.list(whitelist.pins), xxh3_64(unit));
            let mut candidates =
                pins[pins.partition_point(|pin| pin.hash < hash)..].iter().take_while(|pin| pin.hash == hash);
            let pin = candidates.find(|pin| self.bytes.list(pin.unit) == unit)?;
            let place = Place { bucket: pin.bucket.get(), group: Some(pin.group.get()) };
            self.moment.is_before(pin.ends_at.get()).then_some(place)
        })
    }

    /// The group and the bucket of a unit that its layer has sent to this experiment.
    #[inline(always)]
    fn enrol(&self, rule: &Rule, experiment: &records::Experiment) -> Result<(u16, u16), Exclusion<Text>> {
        experiment.check_schedule(self.moment)?;
        self.check_targeting(experiment)?;
        let (bucket, groups) =
            (self.hash(&experiment.hasher, rule.seed_state.get())?, self.bytes.list(experiment.groups));
        // Counting has no branch to mispredict, which a search would, half of the time.
        let index = groups.iter().filter(|group| group.buckets.start <= bucket).count().wrapping_sub(1);
        let group = groups.get(index).filter(|group| bucket < group.buckets.end.get());
        group.map(|_| (index as u16, bucket)).ok_or(Exclusion::OutsideTraffic)
    }

    #[inline]
    pub fn check_targeting(&self, experiment: &records::Experiment) -> Result<(), Exclusion<Text>> {
        let mut conditions = self.bytes.list(experiment.conditions).iter();
        let failed = conditions.find(|condition| !condition.holds(self.bytes, self.attribute(condition.attribute)));
        failed.map_or(Ok(()), |condition| Err(Exclusion::NotTargeted(condition.attribute)))
    }

    #[inline(always)]
    fn hash(&self, hasher: &Hasher, seed_state: u32) -> Result<u16, Exclusion<Text>> {
        match self.attribute(hasher.attribute) {
            "" => Err(Exclusion::MissingHashKey(hasher.attribute)),
            key if hasher.version == HashVersion::V2 as u8 => Ok(finish_v2(fold(seed_state, key))),
            key => Ok(finish_v1(fold(fold(FNV_BASIS, key), self.bytes.text(hasher.seed)))),
        }
    }

    #[inline(always)]
    fn attribute(&self, name: Text) -> &str {
        self.unit.get(self.bytes.list(name))
    }
}

impl records::Experiment {
    #[inline]
    pub(crate) fn check_schedule(&self, moment: Moment) -> Result<(), Exclusion<Text>> {
        if !moment.has_reached(self.starts_at.get()) {
            Err(Exclusion::NotStarted)
        } else if !moment.is_before(self.ends_at.get()) {
            Err(Exclusion::Ended)
        } else {
            Ok(())
        }
    }
}
