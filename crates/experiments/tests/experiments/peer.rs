//! Hashes, ranges and namespaces agree with the growthbook-rust crate.

use coppice_experiments::model::{Experiment, Layer};
use coppice_experiments::{HashVersion, Model, hash};
use rand::prelude::*;

use crate::support::{NOW, add_experiment, growthbook, parameter};

fn word(random: &mut StdRng) -> String {
    let letters = if random.random() { &['0', '7', 'a', 'Z', '-'] } else { &['é', '日', '😀', 'x', '\u{80}'] };
    (0..random.random_range(1..12)).map(|_| letters.choose(random).unwrap()).collect()
}

#[test]
fn assignments_agree() {
    let mut random = StdRng::seed_from_u64(7);
    let weights: [&[_]; 6] = [
        &[None; 3],
        &[None; 7],
        &[Some(0.1), Some(0.2), Some(0.7)],
        &[Some(0.4), Some(0.5999)],
        &[Some(0.3334), Some(0.3334), Some(0.3334)],
        &[Some(0.5), Some(0.0), Some(0.5), Some(0.0)],
    ];
    for round in 0..48 {
        let [layer_version, hash_version] =
            [round & 1, round & 2].map(|bit| HashVersion::numbered(1 + bit.min(1)).unwrap());
        let mut model = Model { parameters: vec![parameter("p")], ..Model::default() };
        let seed = Some(format!("__{}", word(&mut random)));
        model.layers.push(Layer { seed, hash_version: layer_version, ..Layer::new("layer") });
        let cut = random.random_range(1..9000);
        for (name, buckets) in [("low", 0..cut), ("high", cut + 333..10_000)] {
            let (traffic, seed) = (*[1.0, 0.3, 0.55, 0.07].choose(&mut random).unwrap(), word(&mut random));
            let seed = random.random_bool(0.7).then_some(seed);
            let row = Experiment { buckets, traffic, seed, hash_version, ..Experiment::new(name, "layer") };
            add_experiment(&mut model, row, weights.choose(&mut random).unwrap(), "p");
        }
        let (image, peer) = (model.compile("").unwrap(), growthbook::translate(&model));
        for _ in 0..400 {
            let user = word(&mut random);
            let ours = image.evaluate("p", &[("user_id", &user)], NOW).unwrap();
            growthbook::assert_same(&ours, &peer.check("p", &growthbook::user(&user)));
        }
    }
}

/// 0.1 + 0.2 is a little over 0.3, so GrowthBook leaves the hash 0.3 to the second group.
#[test]
fn a_hash_on_the_edge_of_a_range_goes_the_same_way() {
    let mut model = Model { parameters: vec![parameter("p")], layers: vec![Layer::new("layer")], ..Model::default() };
    add_experiment(&mut model, Experiment::new("edge", "layer"), &[Some(0.1), Some(0.2), Some(0.7)], "p");
    let user = (0..).map(|id: u32| id.to_string()).find(|id| hash("edge", id, HashVersion::V2) == 0.3).unwrap();
    let image = model.compile("").unwrap();
    let ours = image.evaluate("p", &[("user_id", &user)], NOW).unwrap();
    assert_eq!(ours.assignment.unwrap().group(), "g1");
    growthbook::assert_same(&ours, &growthbook::translate(&model).check("p", &growthbook::user(&user)));
}

/// Random keys almost never give a first hash of few digits, so these keys are worked back from one.
#[test]
fn first_hashes_of_every_length_are_spelled_in_decimal() {
    const PRIME: u32 = 16_777_619;
    const INVERSE: u32 = 899_433_627;
    let fnv =
        |text: &str| text.encode_utf16().fold(0x811c_9dc5, |state, code| (state ^ u32::from(code)).wrapping_mul(PRIME));
    for first in (0..10).flat_map(|power| [10_u32.pow(power) - 1, 10_u32.pow(power)]).chain([u32::MAX]) {
        let ending_at_first = |prefix: String| {
            let last =
                char::from_u32(fnv(&prefix) ^ first.wrapping_mul(INVERSE)).filter(|last| last.len_utf16() == 1)?;
            Some(format!("{prefix}{last}"))
        };
        let key = (0..).map(|number: u32| number.to_string()).find_map(ending_at_first).unwrap();
        assert_eq!(fnv(&key), first);
        assert_eq!(hash("", &key, HashVersion::V2), f64::from(fnv(&first.to_string()) % 10_000) / 10_000.0);
    }
}
