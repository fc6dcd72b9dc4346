//! Dyes one block of units, a layer at a time.

use std::cell::OnceCell;

use xxhash_rust::xxh3::xxh3_64;

use super::keys::{KEY_BYTES_MAX, Keys};
use super::{Dye, Dyed, LayerPlan};
use crate::evaluate::Question;
use crate::image::records::Hasher;
use crate::{Attributes, HashVersion};

/// The bucket of a unit that has no hash key. No range holds it.
const NO_BUCKET: u16 = u16::MAX;

impl Dye {
    /// Replaces what `out` holds. There is a column for each of `attributes`, in which empty text is a missing value.
    ///
    /// # Panics
    /// If there is another number of columns, or their lengths differ.
    pub fn run(&self, columns: &[&[&str]], out: &mut Dyed) {
        let row_count = columns.first().map_or(0, |column| column.len());
        assert!(columns.len() == self.attributes.len() && columns.iter().all(|column| column.len() == row_count));
        out.resize(0);
        if row_count == 0 {
            return;
        }
        let block = Block { dye: self, columns, row_count, keys: columns.iter().map(|_| OnceCell::new()).collect() };
        let gate_buckets: Vec<_> = self.gate_hashers.iter().map(|hasher| block.layer_buckets(hasher)).collect();
        let rare_rows: Vec<_> = (0..row_count).filter(|row| block.is_rare(*row)).collect();
        for layer in &self.layers {
            let mut tenants = block.layer_buckets(&layer.record.split.hasher);
            for slot in &mut tenants {
                *slot = layer.tenant_of.get(usize::from(*slot)).copied().unwrap_or(0);
            }
            for (gate, range) in &layer.gates {
                for (tenant, bucket) in tenants.iter_mut().zip(&gate_buckets[*gate]) {
                    *tenant *= u16::from(range.contains(*bucket));
                }
            }
            rare_rows.iter().for_each(|row| tenants[*row] = 0);
            block.enrol(layer, &tenants, out);
            rare_rows.iter().for_each(|row| block.evaluate_singly(layer, *row, out));
            if layer.tenants.iter().any(|tenant| tenant.is_evaluated_singly) {
                let rows = (0..row_count).filter(|row| layer.tenants[usize::from(tenants[*row])].is_evaluated_singly);
                rows.for_each(|row| block.evaluate_singly(layer, row, out));
            }
        }
    }
}

impl Dyed {
    fn resize(&mut self, length: usize) {
        self.rows.resize(length, 0);
        self.labels.resize(length, 0);
        self.buckets.resize(length, 0);
    }
}

struct Block<'a> {
    dye: &'a Dye,
    columns: &'a [&'a [&'a str]],
    row_count: usize,
    /// By attribute, for those that are hashed.
    keys: Vec<OnceCell<Keys>>,
}

struct Row<'a>(&'a Block<'a>, usize);

impl Attributes for Row<'_> {
    fn get(&self, name: &[u8]) -> &str {
        let Self(block, row) = self;
        block.dye.attributes().position(|own| own.as_bytes() == name).map_or("", |column| block.columns[column][*row])
    }
}

impl Block<'_> {
    fn keys(&self, attribute: usize) -> &Keys {
        self.keys[attribute].get_or_init(|| Keys::new(self.columns[attribute]))
    }

    fn is_rare(&self, row: usize) -> bool {
        self.columns.iter().zip(&self.dye.whitelisted).any(|(column, whitelisted)| {
            let text = column[row].as_bytes();
            text.len() > KEY_BYTES_MAX || (!whitelisted.is_empty() && whitelisted.contains(&xxh3_64(text)))
        })
    }

    fn layer_buckets(&self, hasher: &Hasher) -> Vec<u16> {
        if hasher.version == Hasher::UNDIVIDED {
            return vec![0; self.row_count];
        }
        let bytes = self.dye.image.bytes();
        let keys = self.keys(self.dye.attributes.get_index_of(bytes.text(hasher.attribute)).expect("the plan has it"));
        let mut buckets = if hasher.version == HashVersion::V2 as u8 {
            keys.buckets_v2(vec![hasher.seed_state.get(); self.row_count])
        } else {
            keys.buckets_v1(bytes.text(hasher.seed))
        };
        for (bucket, length) in buckets.iter_mut().zip(&keys.lengths) {
            *bucket = if *length == 0 { NO_BUCKET } else { *bucket };
        }
        buckets
    }

    /// Writes an entry for every unit, and keeps it by moving on, so that no branch depends on a hash.
    fn enrol(&self, layer: &LayerPlan, tenants: &[u16], out: &mut Dyed) {
        let keys = self.keys(layer.key);
        let buckets = keys.buckets_v2(tenants.iter().map(|at| layer.tenants[usize::from(*at)].seed_state).collect());
        let (start, mut kept) = (out.rows.len(), 0);
        out.resize(start + self.row_count);
        let (out_rows, out_labels, out_buckets) =
            (&mut out.rows[start..], &mut out.labels[start..], &mut out.buckets[start..]);
        for (row, ((at, bucket), length)) in tenants.iter().zip(buckets).zip(&keys.lengths).enumerate() {
            let tenant = &layer.tenants[usize::from(*at)];
            let groups = &layer.groups[usize::from(*at) * layer.width..][..layer.width];
            let group = groups[1..].iter().filter(|group| group.start <= bucket).count();
            let mut is_in = groups[group].contains(bucket) & (*length != 0);
            if let Some(experiment) = &tenant.targeted {
                is_in = is_in && self.question(&Row(self, row)).check_targeting(experiment).is_ok();
            }
            (out_rows[kept], out_labels[kept], out_buckets[kept]) =
                (row as u32, tenant.first_label + group as u32, bucket);
            kept += usize::from(is_in);
        }
        out.resize(start + kept);
    }

    fn evaluate_singly(&self, layer: &LayerPlan, row: usize, out: &mut Dyed) {
        let Ok((assignment, rule)) = self.question(&Row(self, row)).assign(&layer.record) else { return };
        if let Some(tenant @ 1..) = layer.tenant_of.get(usize::from(rule.buckets.start.get())) {
            out.rows.push(row as u32);
            out.labels.push(layer.tenants[usize::from(*tenant)].first_label + u32::from(assignment.group_index));
            out.buckets.push(assignment.bucket.unwrap_or(Dyed::WHITELISTED));
        }
    }

    fn question<'u>(&self, unit: &'u Row<'u>) -> Question<'_, 'u, Row<'u>> {
        Question { bytes: self.dye.image.bytes(), unit, moment: self.dye.moment }
    }
}
