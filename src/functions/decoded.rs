//! Metrics of sequences that the network generates by itself, with no teacher to put its mistakes right.
//!
//! Their nodes count nothing: they note what to decode, and evaluation adds the evidence.

use super::reductions::argmax;
use super::{Arg, Call, Function, function};
use crate::diag::Result;
use crate::graph::{Node, Var};
use crate::metrics::{Evidence, Ratio, Then};

/// The widest beam.
pub const MOST_BEAMS: usize = 1000;
const SIGNATURE: &str = "output, target, stop=None, beam=1, length_penalty=0, given=0, input=None, cache=true";

pub const FUNCTIONS: &[Function] = &[
    function(
        "word_error_rate",
        SIGNATURE,
        "Decodes each sequence by feeding the best of the scores `output` back, and counts the words to insert, delete or \
         replace, for each word of `target`. Characters are joined into words. Decoding starts after `given` tokens of the \
         target, and ends at the token `stop`, a name or an index. It is measured in validation and tests only.",
        |c| decoded(c, Unit::Word),
    ),
    function(
        "token_error_rate",
        SIGNATURE,
        "As `word_error_rate`, for each token: the character or phone error rate.",
        |c| decoded(c, Unit::Token),
    ),
    function(
        "sequence_error_rate",
        SIGNATURE,
        "As `word_error_rate`, but the share of sequences with any mistake.",
        |c| decoded(c, Unit::Sequence),
    ),
];

/// What mistakes are counted in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Word,
    Token,
    Sequence,
}

/// The note on such a metric's node.
#[derive(Debug)]
pub struct Decoded {
    pub output: Node,
    pub target: Node,
    /// The index of each token of the target.
    pub classes: Node,
    pub unit: Unit,
    pub given: usize,
    pub search: Search,
}

/// Metrics with equal ones, and the same operands, can share their sequences.
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub stop: Option<String>,
    pub beam: usize,
    pub length_penalty: f64,
    pub input: Option<String>,
    pub caches: bool,
}

fn decoded<'g>(call: &Call<'_, 'g>, unit: Unit) -> Result<Var<'g>> {
    let (output, target) = (call.sequence("output")?, call.sequence("target")?);
    if ![1, output.width()].contains(&target.width()) {
        return Err(call.wrong("target", &format!("of the output's {} classes, or their indices", output.width())));
    }
    let name = |call: &Call, argument: &str| {
        call.read(argument, "a name in quotes, or an index", |arg| match arg {
            Arg::Text(name) => Some(name.clone()),
            other => other.integer().map(|index| index.to_string()),
        })
    };
    let search = Search {
        stop: call.optional("stop", name)?,
        beam: Some(call.size("beam")?)
            .filter(|&beam| beam <= MOST_BEAMS)
            .ok_or_else(|| call.wrong("beam", &format!("at most {MOST_BEAMS}")))?,
        length_penalty: call.read("length_penalty", "0 or more", |arg| arg.number().filter(|&power| power >= 0.0))?,
        input: call.optional("input", name)?,
        caches: call.flag("cache")?,
    };
    let classes = if target.width() == 1 { target } else { argmax(target, &target.all_axes()) };
    // They are read, though not counted, so that readers feed all that decoding needs.
    let nothing = [output, classes].map(|operand| operand.flat().dense().narrow(0, 0..1).only_where(0.0));
    let note = Decoded {
        output: output.node,
        target: target.node,
        classes: classes.node,
        unit,
        given: call.count("given")?,
        search,
    };
    Ok(call.graph.pass_metric(Evidence::Ratio(Ratio::new(Then::Nothing)), nothing).note(note))
}
