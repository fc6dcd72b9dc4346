//! Types, targeting, traffic shares and explanations.

use coppice_experiments::model::{Domain, Experiment, Layer, Operator, Parameter, Target, ValueType};
use coppice_experiments::{Exclusion, Model, Source, Value};

use crate::support::{NOW, ParameterFor, add_experiment, fleet, parameter};

fn one_experiment(row: Experiment) -> Model {
    let mut model = Model { parameters: vec![parameter("p")], layers: vec![Layer::new("layer")], ..Model::default() };
    add_experiment(&mut model, row, &[Some(0.2), Some(0.5), Some(0.3)], "p");
    model
}

#[test]
fn values_keep_their_types() {
    let cases = [
        (ValueType::Boolean, "TRUE", Value::Boolean(true)),
        (ValueType::Boolean, "0", Value::Boolean(false)),
        (ValueType::Integer, " -9223372036854775808 ", Value::Integer(i64::MIN)),
        (ValueType::Double, "1e-3", Value::Double(0.001)),
        (ValueType::String, " grün ", Value::String(" grün ")),
        (ValueType::String, "", Value::String("")),
        (ValueType::Json, r#"{"a": [1]}"#, Value::Json(r#"{"a": [1]}"#)),
    ];
    for (ty, text, value) in cases {
        let parameters = vec![Parameter { name: "p".into(), ty, default_value: text.into() }];
        let image = Model { parameters, ..Model::default() }.compile("").unwrap();
        let answer = image.evaluate("p", &[("user_id", "1")], NOW).unwrap();
        assert_eq!((answer.value, answer.source), (value, Source::Default));
        assert!(image.parameter("q").is_none());
    }
    assert!(Model::default().compile("").unwrap().parameter("").is_none());
}

#[test]
fn operators_pass_what_they_say() {
    let cases: [(_, _, &[_], &[_]); 10] = [
        ("=", "CA", &["CA"], &["ca", ""]),
        ("!=", "CA", &["US", ""], &["CA"]),
        ("in", r#"["US", 7, 2.0, true, "CA"]"#, &["CA", "7", "2", "true", "US"], &["DE", ""]),
        ("not in", r#"["US", ""]"#, &["CA", ""], &["US"]),
        ("<", "10", &["9", "-1.5"], &["10", "", "nine"]),
        ("<=", "10", &["10.0"], &["10.1", "-inf"]),
        (">", "9", &["10", "1e3"], &["9", "NaN"]),
        (">=", "9", &["9"], &["8"]),
        ("version >=", "2.10", &["2.10.0", "v2.11", "10", "2.10+5"], &["2.9.9", "2.10-beta", "", "new"]),
        ("version <", "2.10", &["2.9", "2.10.0-rc1"], &["2.10", ""]),
    ];
    for (word, value, passing, failing) in cases {
        let mut model = one_experiment(Experiment::new("e", "layer"));
        let operator: Operator = word.parse().unwrap();
        model.targets.push(Target { experiment: "e".into(), attribute: "x".into(), operator, value: value.into() });
        let image = model.compile("").unwrap();
        let passes = |x: &&str| image.evaluate("p", &[("user_id", "1"), ("x", x)], NOW).unwrap().assignment.is_some();
        assert!(passing.iter().all(passes) && !failing.iter().any(passes), "{word} {value}");
    }
}

#[test]
fn raising_traffic_or_widening_buckets_moves_nobody() {
    let mut before = vec![None; 3000];
    for (traffic, end) in [(0.0, 5000), (0.01, 5000), (0.3, 5000), (0.3, 8000), (0.77, 10_000), (1.0, 10_000)] {
        let row = Experiment { traffic, buckets: 0..end, ..Experiment::new("e", "layer") };
        let image = one_experiment(row).compile("").unwrap();
        for (user, before) in before.iter_mut().enumerate() {
            let answer = image.evaluate("p", &[("user_id", user.to_string())], NOW).unwrap();
            let group = answer.assignment.map(|found| found.group_index);
            assert!(before.is_none() || *before == group);
            *before = group;
        }
    }
    assert!(before.iter().all(Option::is_some));
}

#[test]
fn every_one_of_many_experiments_and_parameters_is_found() {
    let image = fleet(1, 2500, ParameterFor::EachLayer).compile("").unwrap();
    for user in 0..3000 {
        let placement = image.explain(&[("user_id", user.to_string())], NOW).remove(0);
        assert_eq!(placement.experiment.unwrap(), format!("experiment_{:05}", placement.layer_bucket.unwrap() / 4));
    }
    let model = fleet(500, 2, ParameterFor::EachExperiment);
    let image = model.compile("").unwrap();
    assert!(model.parameters.iter().all(|row| image.parameter(&row.name).unwrap().name() == row.name));
}

#[test]
fn an_explanation_gives_the_reason_for_leaving_a_unit_out() {
    let check = |model: &Model, user: &str, reason| {
        assert_eq!(model.compile("").unwrap().explain(&[("user_id", user)], NOW)[0].outcome.unwrap_err(), reason);
    };
    let plain = Experiment::new("e", "layer");
    check(&one_experiment(plain.clone()), "", Exclusion::MissingHashKey("user_id"));
    check(&one_experiment(Experiment { traffic: 0.0, ..plain.clone() }), "1", Exclusion::OutsideTraffic);
    check(&one_experiment(Experiment { buckets: 0..1, ..plain.clone() }), "1", Exclusion::NoExperiment);
    check(&one_experiment(Experiment { starts_at: Some(i64::MAX), ..plain.clone() }), "1", Exclusion::NotStarted);
    check(&one_experiment(Experiment { ends_at: Some(0), ..plain.clone() }), "1", Exclusion::Ended);
    let mut nested = one_experiment(plain);
    nested.layers[0].domain = Some("few".into());
    nested.layers.push(Layer::new("all"));
    nested.domains.push(Domain { name: "few".into(), layer: "all".into(), buckets: 0..1 });
    check(&nested, "1", Exclusion::OutsideDomain("few"));
}
