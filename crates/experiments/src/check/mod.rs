//! Checks a model's rows one at a time, and resolves the names by which they refer to each other.
//!
//! The work goes in stages, and stops after the first that finds anything, so one mistake is reported once.

mod overlaps;
mod problem;

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;

use indexmap::IndexMap;
use problem::Row;
pub use problem::{Problem, Problems};

use crate::model::{Domain, Experiment, Group, GroupValue, Layer, LayerKind, Model, Parameter, Target};
use crate::targeting::Operand;
use crate::{BUCKETS, Value};

const GROUPS_MAX: usize = 256;
const DOMAIN_DEPTH_MAX: usize = 8;
/// Lets thirds be written as 0.333.
const WEIGHT_TOLERANCE: f64 = 0.001_000_1;

/// A model with nothing wrong. Its parts refer to each other by place.
#[derive(Default)]
pub(crate) struct Checked<'a> {
    pub parameters: IndexMap<&'a str, CheckedParameter<'a>>,
    pub layers: IndexMap<&'a str, CheckedLayer<'a>>,
    pub domains: IndexMap<&'a str, CheckedDomain<'a>>,
    pub experiments: IndexMap<&'a str, CheckedExperiment<'a>>,
    problems: Vec<Problem>,
}

pub(crate) struct CheckedParameter<'a> {
    pub row: &'a Parameter,
    pub default: Value<'a>,
    /// By layer, the experiments that set it.
    pub setters: IndexMap<usize, Vec<usize>>,
}

pub(crate) struct CheckedLayer<'a> {
    pub row: &'a Layer,
    /// Those that it lies in, outermost first.
    pub domains: Vec<usize>,
    pub experiments: Vec<usize>,
    /// Whether any experiment or domain has less than all of it.
    pub is_divided: bool,
    /// By attribute and unit.
    pub pins: BTreeMap<(&'a str, &'a str), Pin<'a>>,
}

pub(crate) struct Pin<'a> {
    pub bucket: u16,
    pub group: u16,
    pub ends_at: i64,
    experiment: &'a str,
}

pub(crate) struct CheckedDomain<'a> {
    pub row: &'a Domain,
    pub layer: usize,
    pub buckets: Range<u16>,
}

pub(crate) struct CheckedExperiment<'a> {
    pub row: &'a Experiment,
    pub layer: usize,
    pub buckets: Range<u16>,
    pub hash_key: &'a str,
    /// In order of position.
    pub groups: IndexMap<&'a str, &'a Group>,
    /// By parameter, each group's value.
    pub values: BTreeMap<usize, Vec<Option<Value<'a>>>>,
    pub conditions: Vec<(&'a Target, Operand)>,
}

/// Fails with what is wrong with the row at hand.
type Verdict<T = ()> = Result<T, String>;

impl<'a> Checked<'a> {
    pub fn new(model: &'a Model) -> Result<Self, Problems> {
        let mut checked = Self::default();
        checked.each(&model.parameters, Self::add_parameter);
        checked.each(&model.layers, Self::add_layer);
        checked.end_stage()?;
        checked.each(&model.domains, Self::add_domain);
        checked.each(&model.experiments, Self::add_experiment);
        checked.end_stage()?;
        checked.each(&model.layers, Self::find_domains);
        checked.each(&model.groups, Self::add_group);
        checked.end_stage()?;
        checked.each(&model.experiments, Self::order_groups);
        checked.each(&model.targets, Self::add_target);
        checked.each(&model.values, Self::add_value);
        checked.each(&model.whitelist, Self::add_pins);
        checked.find_overlapping_buckets();
        checked.find_shared_seeds();
        checked.end_stage()?;
        Ok(checked)
    }

    fn each<R: Row>(&mut self, rows: &'a [R], check: impl Fn(&mut Self, &'a R) -> Verdict) {
        for row in rows {
            if let Err(message) = check(self, row) {
                self.problems.push(row.problem(message));
            }
        }
    }

    fn end_stage(&mut self) -> Result<(), Problems> {
        if self.problems.is_empty() { Ok(()) } else { Err(Problems(std::mem::take(&mut self.problems))) }
    }

    fn add_parameter(&mut self, row: &'a Parameter) -> Verdict {
        let default = Value::parse(&row.default_value, row.ty).map_err(|wanted| misfit(&row.default_value, wanted))?;
        define(&mut self.parameters, &row.name, CheckedParameter { row, default, setters: IndexMap::new() })
    }

    fn add_layer(&mut self, row: &'a Layer) -> Verdict {
        check_word("hash key", &row.hash_key)?;
        let layer = CheckedLayer {
            row,
            domains: Vec::new(),
            experiments: Vec::new(),
            is_divided: false,
            pins: BTreeMap::new(),
        };
        define(&mut self.layers, &row.name, layer)
    }

    fn add_domain(&mut self, row: &'a Domain) -> Verdict {
        let (layer, buckets) = self.claim(&row.layer, &row.buckets)?;
        if self.layers[layer].row.kind == LayerKind::Launch {
            return Err(format!("'{}' is a launch layer, which cannot hold a domain", row.layer));
        }
        define(&mut self.domains, &row.name, CheckedDomain { row, layer, buckets })
    }

    fn add_experiment(&mut self, row: &'a Experiment) -> Verdict {
        let (layer, buckets) = self.claim(&row.layer, &row.buckets)?;
        let hash_key = row.hash_key.as_ref().unwrap_or(&self.layers[layer].row.hash_key);
        check_word("hash key", hash_key)?;
        if !(0.0..=1.0).contains(&row.traffic) {
            return Err(format!("traffic is {}, and must be a share from 0 to 1", row.traffic));
        }
        if row.starts_at.zip(row.ends_at).is_some_and(|(start, end)| end <= start) {
            return Err("it must end after it starts".to_owned());
        }
        self.layers[layer].experiments.push(self.experiments.len());
        let (groups, values, conditions) = Default::default();
        let experiment = CheckedExperiment { row, layer, buckets, hash_key, groups, values, conditions };
        define(&mut self.experiments, &row.name, experiment)
    }

    fn claim(&mut self, layer: &str, Range { start, end }: &Range<i64>) -> Verdict<(usize, Range<u16>)> {
        let layer = find(&self.layers, "layer", layer)?;
        if *start < 0 || start >= end || *end > BUCKETS.into() {
            return Err(format!("buckets {start} to {end} are not a range within 0 to {BUCKETS}"));
        }
        self.layers[layer].is_divided |= end - start < BUCKETS.into();
        Ok((layer, *start as u16..*end as u16))
    }

    fn find_domains(&mut self, row: &'a Layer) -> Verdict {
        let Some(name) = &row.domain else { return Ok(()) };
        let parent = |domain: &usize| {
            let name = self.layers[self.domains[*domain].layer].row.domain.as_deref()?;
            self.domains.get_index_of(name)
        };
        let innermost = find(&self.domains, "domain", name)?;
        let mut domains: Vec<_> = std::iter::successors(Some(innermost), parent).take(DOMAIN_DEPTH_MAX + 1).collect();
        if domains.len() > DOMAIN_DEPTH_MAX {
            return Err(format!("its domains form a circle, or nest more than {DOMAIN_DEPTH_MAX} deep"));
        }
        domains.reverse();
        self.layers[row.name.as_str()].domains = domains;
        Ok(())
    }

    fn add_group(&mut self, row: &'a Group) -> Verdict {
        let experiment = find(&self.experiments, "experiment", &row.experiment)?;
        if let Some(weight) = row.weight.filter(|weight| !(0.0..=1.0).contains(weight)) {
            return Err(format!("weight is {weight}, and must be a share from 0 to 1"));
        }
        let groups = &mut self.experiments[experiment].groups;
        if groups.len() == GROUPS_MAX {
            return Err(format!("an experiment has at most {GROUPS_MAX} groups"));
        }
        if let Some(other) = groups.values().find(|other| other.position == row.position) {
            return Err(format!("group '{}' has position {} too", other.name, row.position));
        }
        define(groups, &row.name, row)
    }

    fn order_groups(&mut self, row: &'a Experiment) -> Verdict {
        let groups = &mut self.experiments[row.name.as_str()].groups;
        groups.sort_by_key(|_, group| group.position);
        let weights: Vec<_> = groups.values().filter_map(|group| group.weight).collect();
        let sum: f64 = weights.iter().sum();
        match groups.values().find(|group| group.weight.is_none()) {
            _ if groups.is_empty() => Err("it has no groups".to_owned()),
            Some(_) if weights.is_empty() => Ok(()),
            Some(group) => Err(format!("group '{}' has no weight, and others have one", group.name)),
            None if (sum - 1.0).abs() <= WEIGHT_TOLERANCE => Ok(()),
            None => {
                let terms = groups.keys().zip(weights).map(|(name, weight)| format!("'{name}' {weight}"));
                let (sum, terms) = ((sum * 1e9).round() / 1e9, terms.collect::<Vec<_>>().join(", "));
                Err(format!("the weights of its groups add up to {sum}, not 1: {terms}"))
            }
        }
    }

    fn add_target(&mut self, row: &'a Target) -> Verdict {
        let experiment = find(&self.experiments, "experiment", &row.experiment)?;
        check_word("attribute", &row.attribute)?;
        let operand = Operand::parse(row.operator, &row.value).map_err(|wanted| misfit(&row.value, wanted))?;
        self.experiments[experiment].conditions.push((row, operand));
        Ok(())
    }

    fn add_value(&mut self, row: &'a GroupValue) -> Verdict {
        let at = find(&self.experiments, "experiment", &row.experiment)?;
        let group = find(&self.experiments[at].groups, "group", &row.group)?;
        let parameter = find(&self.parameters, "parameter", &row.parameter)?;
        let value = Value::parse(&row.value, self.parameters[parameter].row.ty);
        let value = value.map_err(|wanted| misfit(&row.value, wanted))?;
        let (layer, group_count) = (self.experiments[at].layer, self.experiments[at].groups.len());
        if let Entry::Vacant(unset) = self.experiments[at].values.entry(parameter) {
            unset.insert(vec![None; group_count]);
            let verdict = self.check_sole_layer(parameter, layer);
            self.parameters[parameter].setters.entry(layer).or_default().push(at);
            verdict?;
        }
        let values = self.experiments[at].values.entry(parameter).or_default();
        values[group].replace(value).map_or(Ok(()), |_| Err(TWICE.to_owned()))
    }
}

const TWICE: &str = "it is defined twice";

fn define<'a, T>(known: &mut IndexMap<&'a str, T>, name: &'a str, item: T) -> Verdict {
    check_word("name", name)?;
    known.insert(name, item).map_or(Ok(()), |_| Err(TWICE.to_owned()))
}

fn find<T>(known: &IndexMap<&str, T>, what: &str, name: &str) -> Verdict<usize> {
    known.get_index_of(name).ok_or_else(|| format!("there is no {what} '{name}'"))
}

/// A stray space would silently match nothing.
fn check_word(what: &str, word: &str) -> Verdict {
    if word.is_empty() || word.trim() != word {
        return Err(format!("the {what} '{word}' is empty, or starts or ends with a space"));
    }
    Ok(())
}

fn misfit(text: &str, wanted: &str) -> String {
    format!("'{text:.128}' is not {wanted}")
}
