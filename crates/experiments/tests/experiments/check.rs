//! Each kind of mistake is refused, with its row.

use coppice_experiments::Model;
use coppice_experiments::model::{Domain, LayerKind, Operator, Target, ValueType, WhitelistEntry};

use crate::support::{ParameterFor, fleet};

/// Two layers of two experiments, with short names: `l0` has `e0` and `e1`, which set `p0`; `l1` has `e2` and `e3`.
fn model() -> Model {
    let mut model = fleet(2, 2, ParameterFor::EachLayer);
    let shorten = |name: &mut String| *name = format!("{}{}", &name[..1], &name[name.len() - 1..]);
    model.parameters.iter_mut().map(|row| &mut row.name).for_each(shorten);
    model.layers.iter_mut().map(|row| &mut row.name).for_each(shorten);
    model.experiments.iter_mut().flat_map(|row| [&mut row.name, &mut row.layer]).for_each(shorten);
    model.groups.iter_mut().map(|row| &mut row.experiment).for_each(shorten);
    model.values.iter_mut().flat_map(|row| [&mut row.experiment, &mut row.parameter]).for_each(shorten);
    model
}

#[track_caller]
fn check(edit: impl FnOnce(&mut Model), expected: &str) {
    let mut model = model();
    edit(&mut model);
    assert_eq!(model.compile("").err().map(|problems| problems.to_string()).unwrap_or_default(), expected);
}

fn domain(name: &str, layer: &str, buckets: std::ops::Range<i64>) -> Domain {
    Domain { name: name.into(), layer: layer.into(), buckets }
}

#[test]
fn buckets() {
    check(
        |model| model.experiments[1].buckets.start = 4999,
        "experiments ('e1'): buckets 4999 to 10000 of layer 'l0' overlap 0 to 5000, which experiment 'e0' has",
    );
    check(
        |model| model.domains.push(domain("d", "l0", 10..20)),
        "experiment_domains ('d'): buckets 10 to 20 of layer 'l0' overlap 0 to 5000, which experiment 'e0' has",
    );
    for (start, end) in [(-1, 5), (5, 5), (0, 65_537), (i64::MIN, i64::MAX)] {
        let message = format!("experiments ('e0'): buckets {start} to {end} are not a range within 0 to 10000");
        check(|model| model.experiments[0].buckets = start..end, &message);
    }
}

#[test]
fn weights_and_shares() {
    check(
        |model| model.groups[1].weight = Some(0.4),
        "experiments ('e0'): the weights of its groups add up to 0.9, not 1: 'g0' 0.5, 'g1' 0.4",
    );
    check(|model| model.groups[2..5].iter_mut().for_each(|group| group.weight = Some(0.333)), "");
    check(|model| model.groups[1].weight = None, "experiments ('e0'): group 'g1' has no weight, and others have one");
    check(
        |model| model.groups[1].weight = Some(50.0),
        "experiment_groups ('e0', 'g1'): weight is 50, and must be a share from 0 to 1",
    );
    check(|model| model.groups[1].position = 0, "experiment_groups ('e0', 'g1'): group 'g0' has position 0 too");
    check(
        |model| model.experiments[0].traffic = f64::NAN,
        "experiments ('e0'): traffic is NaN, and must be a share from 0 to 1",
    );
    check(|model| drop(model.groups.drain(..2)), "experiments ('e0'): it has no groups (and 2 more)");
}

#[test]
fn a_parameter_in_two_layers() {
    let move_parameter = |model: &mut Model| model.values[5].parameter = "p0".into();
    check(
        move_parameter,
        "experiment_values ('e2', 'g0', 'p0'): the parameter is in two layers: 'l1', and 'l0' where experiment 'e0' sets it",
    );
    let launch = |model: &mut Model| {
        move_parameter(model);
        model.layers[1].kind = LayerKind::Launch;
    };
    check(launch, "");
    let nest = |model: &mut Model| {
        move_parameter(model);
        model.experiments[1].buckets.end = 9000;
        model.domains.push(domain("d", "l0", 9000..10_000));
        model.layers[1].domain = Some("d".into());
    };
    check(nest, "");
}

#[test]
fn values_of_the_wrong_type() {
    check(
        |model| model.values[1].value = "1.5".into(),
        "experiment_values ('e0', 'g1', 'p0'): '1.5' is not a 64-bit integer",
    );
    for (ty, text, wanted) in [
        (ValueType::Boolean, "yes", "true or false"),
        (ValueType::Double, "inf", "a number"),
        (ValueType::Json, "{a: 1}", "a JSON object or array"),
    ] {
        let edit = |model: &mut Model| (model.parameters[0].ty, model.parameters[0].default_value) = (ty, text.into());
        check(edit, &format!("experiment_parameters ('p0'): '{text}' is not {wanted}"));
    }
    let target =
        Target { experiment: "e0".into(), attribute: "age".into(), operator: Operator::Less, value: "x".into() };
    check(|model| model.targets.push(target), "experiment_targets ('e0', 'age', '<'): 'x' is not a number");
}

#[test]
fn names_and_references() {
    check(|model| model.experiments[0].layer = "x".into(), "experiments ('e0'): there is no layer 'x'");
    check(|model| model.layers[0].domain = Some("x".into()), "experiment_layers ('l0'): there is no domain 'x'");
    check(|model| model.values[0].group = "x".into(), "experiment_values ('e0', 'x', 'p0'): there is no group 'x'");
    check(|model| model.values[0].group = "g1".into(), "experiment_values ('e0', 'g1', 'p0'): it is defined twice");
    check(|model| model.experiments[1].name = "e0".into(), "experiments ('e0'): it is defined twice");
    check(
        |model| model.layers[0].hash_key = "id ".into(),
        "experiment_layers ('l0'): the hash key 'id ' is empty, or starts or ends with a space",
    );
    let circle = |model: &mut Model| {
        model.domains.push(domain("d", "l0", 0..1));
        model.layers[0].domain = Some("d".into());
    };
    check(circle, "experiment_layers ('l0'): its domains form a circle, or nest more than 8 deep");
}

#[test]
fn schedules_seeds_and_whitelists() {
    check(
        |model| (model.experiments[0].starts_at, model.experiments[0].ends_at) = (Some(5), Some(5)),
        "experiments ('e0'): it must end after it starts",
    );
    check(|model| model.experiments[1].seed = Some("e0".into()), "");
    check(
        |model| model.experiments[2].seed = Some("e0".into()),
        "experiments ('e2'): its seed 'e0' is that of experiment 'e0' too",
    );
    check(
        |model| model.layers[0].seed = Some("e0".into()),
        "experiments ('e0'): its seed 'e0' is that of layer 'l0' too",
    );
    let entry =
        |experiment: &str| WhitelistEntry { experiment: experiment.into(), unit: "7".into(), group: "g1".into() };
    check(|model| model.whitelist = vec![entry("e0"), entry("e2")], "");
    check(
        |model| model.whitelist = vec![entry("e0"), entry("e1")],
        "experiment_whitelist ('e1', '7'): the unit is listed for experiment 'e0' too, and layer 'l0' keeps the two apart",
    );
}

/// A change of layout must come with a new `FORMAT_VERSION`.
#[test]
fn the_layout_is_that_of_version_1() {
    let mut model = model();
    model.experiments[1].buckets.end = 9000;
    model.domains.push(domain("d", "l0", 9000..10_000));
    model.layers[1].domain = Some("d".into());
    model.whitelist.push(WhitelistEntry { experiment: "e2".into(), unit: "7".into(), group: "g1".into() });
    model.targets.push(Target {
        experiment: "e0".into(),
        attribute: "a".into(),
        operator: Operator::Equal,
        value: "b".into(),
    });
    let image = model.compile("v1").unwrap();
    assert_eq!(&image.as_bytes()[..12], b"COPPXIMG\x01\0\0\0");
    assert_eq!(xxhash_rust::xxh3::xxh3_64(image.as_bytes()), 0xe983ab2ea926b3b7);
}
