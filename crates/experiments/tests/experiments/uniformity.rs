//! Chi-squared tests on a million sequential ids.

use std::sync::Arc;

use coppice_experiments::model::{Experiment, Layer};
use coppice_experiments::{Dye, Dyed, HashVersion, Model};
use statrs::distribution::{ChiSquared, ContinuousCDF};

use crate::support::{NOW, add_experiment, parameter};

const WEIGHTS: [f64; 3] = [0.5, 0.3, 0.2];
/// The share of a layer's buckets that each of its two experiments has.
const SHARES: [f64; 2] = [0.4, 0.6];
const CELLS: usize = SHARES.len() * WEIGHTS.len();
const SIGNIFICANCE: f64 = 0.001;

/// For each layer, each user's experiment and group as one number.
fn cells(layer_count: usize, users: usize, hash_version: HashVersion) -> Vec<Vec<u8>> {
    let mut model = Model::default();
    for layer in (0..layer_count).map(|number| format!("layer{number}")) {
        model.layers.push(Layer { hash_version, ..Layer::new(&layer) });
        model.parameters.push(parameter(&layer));
        for (name, buckets) in [("a", 0..4000), ("b", 4000..10_000)] {
            let row = Experiment { buckets, hash_version, ..Experiment::new(format!("{layer}{name}"), &layer) };
            add_experiment(&mut model, row, &WEIGHTS.map(Some), &layer);
        }
    }
    let (dye, mut dyed) = (Dye::new(Arc::new(model.compile("").unwrap()), |_| true, NOW), Dyed::default());
    let mut cells = vec![vec![u8::MAX; users]; layer_count];
    for first in (0..users).step_by(1000) {
        let ids: Vec<_> = (first + 1..=first + 1000).map(|id| id.to_string()).collect();
        dye.run(&[&ids.iter().map(String::as_str).collect::<Vec<_>>()], &mut dyed);
        for (row, label) in dyed.rows.iter().zip(&dyed.labels) {
            cells[*label as usize / CELLS][first + *row as usize] = (*label as usize % CELLS) as u8;
        }
    }
    cells
}

fn p_value(observed_and_expected: impl Iterator<Item = (f64, f64)>, freedom: usize) -> f64 {
    let statistic = observed_and_expected.map(|(observed, expected)| (observed - expected).powi(2) / expected).sum();
    ChiSquared::new(freedom as f64).unwrap().sf(statistic)
}

/// The p-values of the first layer's group sizes, and of its independence from the second.
fn p_values(first: &[u8], second: &[u8]) -> (f64, f64) {
    let (mut table, users) = ([[0.0; CELLS]; CELLS], first.len() as f64);
    first.iter().zip(second).for_each(|(row, column)| table[usize::from(*row)][usize::from(*column)] += 1.0);
    let rows = table.map(|row| row.iter().sum::<f64>());
    let column = |at: usize| table.iter().map(|row| row[at]).sum::<f64>();
    let sizes = SHARES.iter().flat_map(|share| WEIGHTS.map(|weight| share * weight * users));
    let joint = (0..CELLS).flat_map(|row| (0..CELLS).map(move |at| (table[row][at], rows[row] * column(at) / users)));
    (p_value(rows.into_iter().zip(sizes), CELLS - 1), p_value(joint, (CELLS - 1).pow(2)))
}

#[test]
fn groups_have_their_sizes_and_layers_are_independent() {
    let cells = cells(2, 1_000_000, HashVersion::V2);
    for layer in 0..2 {
        let (sizes, independence) = p_values(&cells[layer], &cells[1 - layer]);
        println!("layer {layer}: p = {sizes:.3} for its sizes, {independence:.3} for its independence from the other");
        assert!(sizes > SIGNIFICANCE && independence > SIGNIFICANCE);
    }
}

#[test]
fn version_1_fails_the_same_test() {
    let cells = cells(2, 50_000, HashVersion::V1);
    assert!(p_values(&cells[0], &cells[1]).1 < SIGNIFICANCE);
}
