//! Variables: their kinds, values and timestamps, and networks that are saved, shared, copied or frozen.

use std::collections::BTreeMap;

use candle_core::{Device, Tensor};
use tallow::dtype::DType;
use tallow::learn::Rule;
use tallow::network::{Axes, Kind, Network};

use crate::support::*;

const RECURRENT: &str = "x = input([3], sparse=true, sequence='words'); W = parameter([3, 2]); half = constant(0.5);
    h = times(x, W) + half * sequence.past_value(h); y = batch_norm(sequence.last(h)); loss = square(y - 1)";

fn trained() -> Network {
    let network = network(RECURRENT, DType::F32);
    step(&mut stepper(&planned(1), &network, Rule::Sgd, false).unwrap(), IDS, 0.1).unwrap();
    network
}

#[test]
fn there_are_five_kinds() {
    let (network, words) = (network(RECURRENT, DType::F32), Axes::Sequence("words".into()));
    let cases = [
        ("x", Kind::Input, &[3][..], words.clone()),
        ("y", Kind::Output, &[2], Axes::Batch),
        ("W", Kind::Parameter, &[3, 2], Axes::None),
        ("half", Kind::Constant, &[], Axes::None),
        ("y.running_mean", Kind::Constant, &[2], Axes::None),
        ("h.fed_back", Kind::Placeholder, &[2], words),
    ];
    for (name, kind, shape, axes) in cases {
        let variable = network.variable(name).unwrap();
        assert_eq!((variable.kind(), variable.shape(), variable.axes()), (kind, shape, &axes), "{name}");
        assert_eq!((variable.is_sparse(), variable.value().is_ok()), (name == "x", axes == Axes::None), "{name}");
    }
}

#[test]
fn a_key_and_the_parameter_in_its_expression_share_a_name() {
    let network = network("x = input([3]); y = x * parameter([1], init=2)", DType::F32);
    let (parameter, key) = (network.variable("y").unwrap(), network.computed("y").unwrap());
    assert_eq!((parameter.kind(), parameter.shape()), (Kind::Parameter, &[1][..]));
    assert_eq!((key.kind(), key.shape(), key.axes()), (Kind::Output, &[3][..], &Axes::Batch));
}

#[test]
fn eight_bit_floats_load_in_any_precision() {
    let header = br#"{"W":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}}"#;
    let bytes = [&(header.len() as u64).to_le_bytes(), &header[..], &[0x38, 0xc4]].concat();
    for dtype in [DType::F32, DType::F64] {
        let network = network("x = input([2]); W = parameter([2]); y = x * W", dtype);
        network.load_values(&bytes).unwrap();
        assert_eq!(values(&network.variable("W").unwrap()), [1.0, -3.0]);
    }
}

/// A second initialization, by a thread that came late, would undo the value that is set meanwhile.
#[test]
fn threads_see_one_initialization() {
    let text = "W = parameter([300, 300])";
    let expected = stored_values(&network(text, DType::F32));
    for _ in 0..5 {
        let (variable, gate) = (network(text, DType::F32).variable("W").unwrap(), std::sync::Barrier::new(4));
        let read = || {
            gate.wait();
            values(&variable)
        };
        std::thread::scope(|scope| {
            let readers = [0; 3].map(|_| scope.spawn(read));
            assert!(read() == expected);
            set_values(&variable, &vec![7.0; expected.len()]);
            for seen in readers.map(|reader| reader.join().unwrap()) {
                assert!(seen == expected || seen.iter().all(|&value| value == 7.0));
            }
        });
        assert!(values(&variable).iter().all(|&value| value == 7.0) && variable.timestamp() == 1);
    }
}

#[test]
fn starting_values_depend_on_the_name_and_on_no_other_key() {
    let of = |text: &str, name: &str| values(&network(text, DType::F32).variable(name).unwrap());
    let both = "a = parameter([9]); b = parameter([9])";
    assert_eq!(of(both, "b"), of("b = parameter([9])", "b"));
    assert_ne!(of(both, "a"), of(both, "b"));
    let seeded = "a = parameter([9], init=normal(1, seed=4)); b = parameter([9], init=normal(1, seed=4))";
    assert_eq!(of(seeded, "a"), of(seeded, "b"));
}

#[test]
fn setting_a_value_is_checked_and_counted() {
    let network = network(RECURRENT, DType::F32);
    let (weights, ones) =
        (network.variable("W").unwrap(), |shape, dtype| Tensor::ones(shape, dtype, &Device::Cpu).unwrap());
    let refusals = [
        ("W", ones((2, 3), candle_core::DType::F32), "[3, 2]"),
        ("W", ones((3, 2), candle_core::DType::F64), "f64"),
        ("y", ones((3, 2), candle_core::DType::F32), "not a parameter"),
    ];
    for (name, value, cause) in refusals {
        assert!(network.variable(name).unwrap().set_value(&value).unwrap_err().to_string().contains(cause));
    }
    assert_eq!(weights.timestamp(), 0);
    set_values(&weights, &[1.0; 6]);
    assert_eq!((values(&weights), weights.timestamp()), (vec![1.0; 6], 1));
    step(&mut stepper(&planned(1), &network, Rule::Sgd, false).unwrap(), IDS, 0.1).unwrap();
    assert_eq!(weights.timestamp(), 2);
}

#[test]
fn a_saved_network_stands_alone() {
    let (network, extra) = (trained(), BTreeMap::from([("labels".to_owned(), "a, b".to_owned())]));
    let bytes = network.to_bytes(&extra).unwrap();
    let (loaded, loaded_extra) = Network::from_bytes(&bytes).unwrap();
    assert_eq!(predict(&planned(1), &loaded, IDS).unwrap(), predict(&planned(1), &network, IDS).unwrap());
    assert_eq!(loaded.variable("W").unwrap().id(), network.variable("W").unwrap().id());
    assert_eq!(loaded.to_bytes(&loaded_extra).unwrap(), bytes);
}

#[test]
fn newer_and_damaged_models_are_refused() {
    let bytes = trained().to_bytes(&BTreeMap::new()).unwrap();
    let (marker, mut newer) = (br#"format_version\":"#, bytes.clone());
    newer[bytes.windows(marker.len()).position(|window| window == marker).unwrap() + marker.len()] = b'9';
    assert!(Network::from_bytes(&newer).err().unwrap().to_string().contains("version 9"));
    assert!((0..bytes.len()).step_by(7).all(|length| Network::from_bytes(&bytes[..length]).is_err()));
}

#[test]
fn clones_share_copy_or_freeze() {
    let network = trained();
    let before = stored_values(&network);
    let (shared, copied, frozen) = (network.clone(), network.copied().unwrap(), network.frozen().unwrap());
    for trained in [&network, &frozen] {
        step(&mut stepper(&planned(1), trained, Rule::Sgd, false).unwrap(), IDS, 0.1).unwrap();
    }
    assert!(stored_values(&shared) == stored_values(&network) && stored_values(&shared) != before);
    assert!(stored_values(&copied) == before && stored_values(&frozen) == before);
    assert_eq!([&copied, &frozen].map(|clone| clone.variable("W").unwrap().kind()), [Kind::Parameter, Kind::Constant]);
}
