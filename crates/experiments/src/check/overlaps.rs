//! Checks that rows do not contend: for buckets, for a parameter, for a whitelisted unit or for a seed.

use std::collections::HashMap;
use std::ops::Range;

use super::problem::Row;
use super::{Checked, Pin, Problem, TWICE, Verdict, check_word, find};
use crate::model::{Table, WhitelistEntry};

/// An experiment or a domain, as its layer sees it.
struct Tenant<'a> {
    layer: usize,
    buckets: Range<u16>,
    table: Table,
    name: &'a str,
}

impl<'a> Checked<'a> {
    pub(super) fn find_overlapping_buckets(&mut self) {
        let tenant = |table, name, layer, buckets: &Range<u16>| Tenant { layer, buckets: buckets.clone(), table, name };
        let domains = self.domains.iter().map(|(name, it)| tenant(Table::Domains, name, it.layer, &it.buckets));
        let experiments =
            self.experiments.iter().map(|(name, it)| tenant(Table::Experiments, name, it.layer, &it.buckets));
        let mut tenants: Vec<_> = domains.chain(experiments).collect();
        tenants.sort_by_key(|tenant| (tenant.layer, tenant.buckets.start));
        for tenants in tenants.chunk_by(|left, right| left.layer == right.layer) {
            let mut furthest = &tenants[0];
            for tenant in &tenants[1..] {
                let (own, other) = (&tenant.buckets, &furthest.buckets);
                if own.start < other.end {
                    let kind = if furthest.table == Table::Domains { "domain" } else { "experiment" };
                    let message = format!(
                        "buckets {} to {} of layer '{}' overlap {} to {}, which {kind} '{}' has",
                        own.start, own.end, self.layers[tenant.layer].row.name, other.start, other.end, furthest.name
                    );
                    self.problems.push(Problem::new(tenant.table, &[tenant.name], message));
                }
                if own.end > other.end {
                    furthest = tenant;
                }
            }
        }
    }

    /// Refuses a parameter to `layer` if a unit could get it from another layer of that kind as well.
    pub(super) fn check_sole_layer(&self, parameter: usize, layer: usize) -> Verdict {
        let setters = &self.parameters[parameter].setters;
        if setters.contains_key(&layer) {
            return Ok(());
        }
        let is_rival = |other: usize| {
            self.layers[other].row.kind == self.layers[layer].row.kind && self.share_traffic(layer, other)
        };
        setters.iter().find(|(other, _)| is_rival(**other)).map_or(Ok(()), |(other, experiments)| {
            Err(format!(
                "the parameter is in two layers: '{}', and '{}' where experiment '{}' sets it",
                self.layers[layer].row.name, self.layers[*other].row.name, self.experiments[experiments[0]].row.name
            ))
        })
    }

    /// Two layers' experiments exclude each other if the ways to them part within one layer.
    fn share_traffic(&self, left: usize, right: usize) -> bool {
        let way = |layer: usize| {
            let domains = self.layers[layer].domains.iter().map(|domain| (self.domains[*domain].layer, Some(*domain)));
            domains.chain([(layer, None)])
        };
        way(left).zip(way(right)).find(|(left, right)| left != right).is_none_or(|(left, right)| left.0 != right.0)
    }

    /// Pins the unit in the experiment's layer and in each on the way there, so that it is in no rival experiment.
    pub(super) fn add_pins(&mut self, row: &'a WhitelistEntry) -> Verdict {
        let experiment = &self.experiments[find(&self.experiments, "experiment", &row.experiment)?];
        let group = find(&experiment.groups, "group", &row.group)? as u16;
        check_word("unit", &row.unit)?;
        let domains = self.layers[experiment.layer].domains.iter().map(|domain| &self.domains[*domain]);
        let mut stops: Vec<_> = domains.map(|domain| (domain.layer, domain.buckets.start, 0)).collect();
        stops.push((experiment.layer, experiment.buckets.start, group));
        let ends_at = experiment.row.ends_at.unwrap_or(i64::MAX);
        for (layer, bucket, group) in stops {
            let layer = &mut self.layers[layer];
            let new = Pin { bucket, group, ends_at, experiment: &row.experiment };
            let pin = layer.pins.entry((experiment.hash_key, &row.unit)).or_insert(new);
            if pin.bucket != bucket {
                return Err(format!(
                    "the unit is listed for experiment '{}' too, and layer '{}' keeps the two apart",
                    pin.experiment, layer.row.name
                ));
            }
            if pin.group != group {
                return Err(TWICE.to_owned());
            }
            pin.ends_at = pin.ends_at.max(ends_at);
        }
        Ok(())
    }

    /// Two hashes with one seed are one hash, so their splits are not independent. That does no harm between
    /// experiments that exclude each other.
    pub(super) fn find_shared_seeds(&mut self) {
        let mut users = HashMap::new();
        let complaint = |seed: &str, kind, name| format!("its seed '{seed}' is that of {kind} '{name}' too");
        for layer in self.layers.values().filter(|layer| layer.is_divided).map(|layer| layer.row) {
            let key = (layer.seed(), layer.hash_version, layer.hash_key.as_str());
            if let Some((kind, name, _)) = users.insert(key, ("layer", &layer.name, None)) {
                self.problems.push(layer.problem(complaint(&layer.seed(), kind, name)));
            }
        }
        for experiment in self.experiments.values() {
            let (row, home) = (experiment.row, Some(experiment.layer));
            let key = (row.seed().to_owned(), row.hash_version, experiment.hash_key);
            let (kind, name, layer) = *users.entry(key).or_insert(("experiment", &row.name, home));
            if layer != home {
                self.problems.push(row.problem(complaint(row.seed(), kind, name)));
            }
        }
    }
}
