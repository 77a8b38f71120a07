//! Packing, shuffling, sharding, truncation and the position.

use std::collections::BTreeMap;

use proptest::prelude::*;
use tallow::data::{Delivery, MinibatchSource, Pass, Position, Shard, Size};

use super::*;

/// Sequences of the given lengths. Each value of `x` is the sample's number in the file.
fn numbered(lengths: &[usize]) -> String {
    let steps = lengths.iter().enumerate().flat_map(|(id, &length)| (0..length).map(move |step| (id, step)));
    steps
        .enumerate()
        .map(|(sample, (id, step))| format!("{id} |x {sample}{}\n", if step == 0 { " |y 1" } else { "" }))
        .collect()
}

fn open(text: &str, keys: &str, wanted: &str, memory_bytes: Option<usize>) -> Dataset {
    let folder = folder(&[("a.ctf", text)]);
    let mut readers = readers(folder.path(), &format!("train = {{ path = 'a.ctf'{keys} }}"));
    readers.0.values_mut().for_each(|reader| reader.memory_bytes = memory_bytes);
    loader(readers).open("train", &inputs(wanted)).unwrap()
}

fn training(dataset: &Dataset) -> MinibatchSource {
    dataset.source(&dataset.inputs(), Pass::Training).unwrap()
}

fn next(source: &mut MinibatchSource, size: Size, remaining_samples: u64) -> (Minibatch, Delivery) {
    let mut minibatch = Minibatch::default();
    let delivery = source.fill(&mut minibatch, size, remaining_samples).unwrap().unwrap();
    (minibatch, delivery)
}

#[test]
fn whole_sequences_are_packed() {
    let cases: [(&str, Size, [&[u64]; 4]); 4] = [
        ("", Size::Samples(6), [&[0, 1], &[2, 3], &[4], &[5, 6, 0]]),
        ("", Size::Sequences(2), [&[0, 1], &[2, 3], &[4, 5], &[6, 0]]),
        (", streams.y.defines_minibatch_size = true", Size::Samples(2), [&[0, 1], &[2, 3], &[4, 5], &[6, 0]]),
        (", streams.x.minibatch_limit = 8", Size::Sequences(3), [&[0, 1, 2], &[3], &[4, 5], &[6, 0, 1]]),
    ];
    for (keys, size, expected) in cases {
        let keys = format!(", randomize = false{keys}");
        let mut source = training(&open(&numbered(&[3, 1, 4, 2, 7, 1, 2]), &keys, "x 1 t, y 1", None));
        let found = [(); 4].map(|()| next(&mut source, size, u64::MAX));
        assert_eq!(found.each_ref().map(|(minibatch, _)| &minibatch.ids[..]), expected, "{keys}");
        assert_eq!(found.map(|(_, delivery)| delivery.sweep_ended), [false, false, false, true]);
    }
}

#[test]
fn a_sorted_file_comes_well_mixed_even_if_it_streams() {
    for memory_bytes in [None, Some(16_000)] {
        let dataset = open(&numbered(&[1; 6400]), "", "x 1", memory_bytes);
        assert_eq!(dataset.is_in_memory(), memory_bytes.is_none());
        let mut source = training(&dataset);
        let minibatches: Vec<Vec<u64>> =
            (0..200).map(|_| next(&mut source, Size::Samples(64), u64::MAX).0.ids).collect();
        let early = |ids: &Vec<u64>| ids.iter().filter(|&&id| id < 3200).count();
        assert!(minibatches.iter().all(|ids| (8..=56).contains(&early(ids))));
        assert_ne!(minibatches[..100], minibatches[100..]);
    }
}

#[test]
fn buckets_bring_like_lengths_together() {
    let lengths: Vec<usize> = (0..400).map(|id| 1 + id % 20).collect();
    let spread = |keys: &str| {
        let mut source = training(&open(&numbered(&lengths), keys, "x 1 t", None));
        let each = (0..40).map(|_| next(&mut source, Size::Sequences(10), u64::MAX).0.streams.remove(0).lengths);
        each.map(|lengths| lengths.iter().max().unwrap() - lengths.iter().min().unwrap()).sum::<u32>()
    };
    assert!(4 * spread(", bucket = 100") < spread(""));
}

#[test]
fn a_position_notices_other_data() {
    let position = training(&open("|x 1\n|x 2\n", "", "x 1", None)).position();
    assert!(training(&open("|x 1\n|x 2\n", "", "x 1", None)).restore(&position).is_ok());
    let error = training(&open("|x 1\n|x 3\n", "", "x 1", None)).restore(&position).unwrap_err();
    assert!(error.to_string().contains("has changed") && error.to_string().contains("a.ctf"), "{error}");
}

#[test]
fn loading_can_be_stopped() {
    let folder = folder(&[("a.ctf", "|x 1\n")]);
    let watch = Watch { cancel: std::sync::Arc::new(true.into()), ..Watch::default() };
    let mut loader =
        Loader::new(readers(folder.path(), "train.path = 'a.ctf'"), Preprocessing::default(), DType::F32, 1, watch);
    assert!(loader.open("train", &inputs("x 1")).is_err_and(|error| error.to_string().contains("stopped")));
}

fn workers(dataset: &Dataset, count: usize, position: &Position) -> Vec<MinibatchSource> {
    let saved: Position = serde_json::from_str(&serde_json::to_string(position).unwrap()).unwrap();
    let worker = |worker| {
        let mut source = training(dataset).sharded(Shard { worker, workers: count });
        source.restore(&saved).unwrap();
        source
    };
    (0..count).map(worker).collect()
}

/// The samples of each sequence of a minibatch, by its draw.
fn by_draw(minibatch: &Minibatch) -> Vec<(u64, Vec<f64>)> {
    let mut values = minibatch.streams[0].values.to_f64().into_iter();
    let lengths = minibatch.draws.iter().zip(&minibatch.streams[0].lengths);
    lengths.map(|(&draw, &length)| (draw, values.by_ref().take(length as usize).collect())).collect()
}

fn size() -> impl Strategy<Value = Size> {
    prop_oneof![(1..25usize).prop_map(Size::Samples), (1..8usize).prop_map(Size::Sequences)]
}

fn reader_keys() -> impl Strategy<Value = &'static str> {
    let keys = &["", ", randomize = false", ", bucket = 5", ", shuffle_window = 4", ", truncate = 1", ", truncate = 3"];
    prop::sample::select(keys)
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Each turn has its own minibatch size, and may begin with a resume by another number of workers.
    #[test]
    fn every_sample_comes_once_a_sweep(
        lengths in prop::collection::vec(1..7usize, 1..30),
        keys in reader_keys(),
        memory_bytes in prop::option::of(1..600usize),
        turns in prop::collection::vec((size(), prop::option::of(1..6usize)), 1..6),
    ) {
        let dataset = open(&numbered(&lengths), keys, "x 1 t", memory_bytes);
        let mut unbroken = training(&dataset);
        let mut team = workers(&dataset, 2, &unbroken.position());
        let (mut turns, mut draws) = (turns.iter().cycle(), BTreeMap::new());
        for _sweep in 0..3 {
            let (mut seen, mut sweep_ends) = (Vec::new(), 0);
            while let remaining @ 1.. = dataset.samples() - seen.len() as u64 {
                let &(size, resume) = turns.next().unwrap();
                if let Some(count) = resume {
                    team = workers(&dataset, count, &team[team.len() - 1].position());
                }
                let (whole, delivery) = next(&mut unbroken, size, remaining);
                let parts: Vec<_> = team.iter_mut().map(|worker| next(worker, size, remaining)).collect();
                prop_assert!(parts.iter().all(|(_, own)| *own == delivery));
                let (mut joined, mut whole): (Vec<_>, _) = (parts.iter().flat_map(|(part, _)| by_draw(part)).collect(), by_draw(&whole));
                joined.sort_by_key(|&(draw, _)| draw);
                whole.sort_by_key(|&(draw, _)| draw);
                prop_assert_eq!(&joined, &whole);
                for (draw, values) in joined {
                    seen.extend(values.iter().map(|&value| value as u64));
                    prop_assert!(draws.insert(draw, values).is_none());
                }
                prop_assert_eq!(seen.len() as u64, dataset.samples() - remaining + delivery.samples);
                sweep_ends += u32::from(delivery.sweep_ended);
            }
            seen.sort_unstable();
            prop_assert_eq!((seen, sweep_ends), (Vec::from_iter(0..dataset.samples()), 1));
        }
    }

    #[test]
    fn a_cut_sequence_goes_on_where_it_stopped(
        lengths in prop::collection::vec(1..12usize, 1..12),
        sizes in prop::collection::vec(size(), 12),
        count in 1..4usize,
    ) {
        let dataset = open(&numbered(&lengths), ", truncate = 4", "x 1 t", None);
        for worker in 0..count {
            let (mut position, mut last_values) = (training(&dataset).position(), Vec::new());
            for &size in &sizes {
                let source = &mut workers(&dataset, count, &position)[worker];
                let minibatch = next(source, size, u64::MAX).0;
                let slices = by_draw(&minibatch);
                for (index, (_, values)) in slices.iter().enumerate() {
                    let start: usize = lengths[..minibatch.ids[index] as usize].iter().sum();
                    let expected = minibatch.continues[index].map_or(start as f64, |from| last_values[from as usize] + 1.0);
                    prop_assert!(values[0] == expected && values.len() <= 4);
                }
                (position, last_values) = (source.position(), slices.iter().map(|(_, values)| values[values.len() - 1]).collect());
            }
        }
    }
}
