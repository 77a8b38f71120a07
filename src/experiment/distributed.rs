//! `[distributed]`.

use std::num::NonZeroU64;

use crate::diag::Error;
use crate::learn::{BlockMomentum, Distributed, Scheme};
use crate::settings::{Fraction, Positive, Table};

type Parser = fn(&mut Table) -> Scheme;

/// Each with the keys that only it reads.
const METHODS: [(&str, Parser, &[&str]); 3] = [
    ("data_parallel", |_| Scheme::DataParallel, &[]),
    ("quantized", quantized, &["bits"]),
    ("block_momentum", block_momentum, &["block_size", "block_momentum", "block_rate", "nesterov", "reset_momentum"]),
];

pub(super) fn parse(mut table: Table) -> Distributed {
    let names: [(&str, usize); 3] = std::array::from_fn(|index| (METHODS[index].0, index));
    let chosen = table.choice("method", &names);
    let is_misspelt = chosen.is_none() && table.peek("method").is_some();
    let (method, parser, _) = METHODS[chosen.unwrap_or(0)];
    let distributed = Distributed { scheme: parser(&mut table), after_samples: table.get_or("after_samples", 0) };
    for (other, _, keys) in METHODS.iter().filter(|(other, ..)| *other != method) {
        for key in keys.iter().copied() {
            table.withhold(key);
            let Some(value) = table.peek(key).and_then(|_| table.value(key)).filter(|_| !is_misspelt) else { continue };
            let error = Error::input(format!("`{}` has no meaning for the method `{method}`", value.name()));
            value.report(error.hint(format!("remove it, or set `method = \"{other}\"`")).at(value.key_span()));
        }
    }
    table.finish();
    distributed
}

fn quantized(table: &mut Table) -> Scheme {
    if let Some(value) = table.get::<u64>("bits").filter(|&bits| bits != 1).and_then(|_| table.peek("bits")) {
        value.report(value.expected("1").hint("gradients go as one bit, or exactly with `method = \"data_parallel\"`"));
    }
    Scheme::Quantized
}

fn block_momentum(table: &mut Table) -> Scheme {
    let default = BlockMomentum::new(table.require("block_size").map_or(1, NonZeroU64::get));
    Scheme::BlockMomentum(BlockMomentum {
        momentum: table.get("block_momentum").map(|Fraction(momentum)| momentum),
        rate: table.get_or("block_rate", Positive(default.rate)).0,
        nesterov: table.get_or("nesterov", default.nesterov),
        resets_momentum: table.get_or("reset_momentum", default.resets_momentum),
        ..default
    })
}
