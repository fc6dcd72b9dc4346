//! Made-up models, for the tests and the benchmarks.
#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod growthbook;
pub mod stamps;

use coppice_experiments::model::{Experiment, Group, GroupValue, Layer, Parameter, ValueType};
use coppice_experiments::{BUCKETS, Model, Moment};

pub const NOW: Moment = Moment::at(1_800_000_000);

/// An integer whose default is -1.
pub fn parameter(name: &str) -> Parameter {
    Parameter { name: name.to_owned(), ty: ValueType::Integer, default_value: "-1".to_owned() }
}

/// Adds an experiment whose groups, `g0` and so on, set `parameter` to their number.
pub fn add_experiment(model: &mut Model, row: Experiment, weights: &[Option<f64>], parameter: &str) {
    for (position, weight) in (0..).zip(weights) {
        let (experiment, name) = (row.name.clone(), format!("g{position}"));
        model.groups.push(Group { experiment: experiment.clone(), name: name.clone(), position, weight: *weight });
        model.values.push(GroupValue {
            experiment,
            group: name,
            parameter: parameter.into(),
            value: position.to_string(),
        });
    }
    model.experiments.push(row);
}

#[derive(Clone, Copy, PartialEq)]
pub enum ParameterFor {
    EachExperiment,
    EachLayer,
}

/// Layers that are cut evenly into experiments of two or three groups, at 90% traffic.
pub fn fleet(layer_count: i64, experiments_per_layer: i64, parameters: ParameterFor) -> Model {
    let (mut model, width) = (Model::default(), i64::from(BUCKETS) / experiments_per_layer);
    for layer in 0..layer_count {
        model.layers.push(Layer::new(format!("layer_{layer:05}")));
        for place in 0..experiments_per_layer {
            let number = layer * experiments_per_layer + place;
            if place == 0 || parameters == ParameterFor::EachExperiment {
                model.parameters.push(parameter(&format!("parameter_{number:05}")));
            }
            let row = Experiment {
                buckets: place * width..(place + 1) * width,
                traffic: 0.9,
                ..Experiment::new(format!("experiment_{number:05}"), format!("layer_{layer:05}"))
            };
            let weights: &[_] = if number % 2 == 0 { &[Some(0.5); 2] } else { &[Some(0.4), Some(0.3), Some(0.3)] };
            let parameter = model.parameters[model.parameters.len() - 1].name.clone();
            add_experiment(&mut model, row, weights, &parameter);
        }
    }
    model
}
