//! Criteria that align two sequences: connectionist temporal classification (CTC) and the edit distance.

use super::reductions::{Over, argmax, peak_and_log_sum};
use super::{Call, Function, function};
use crate::diag::{Error, Result};
use crate::graph::{Context, Rows, Type, Var};

pub const FUNCTIONS: &[Function] = &[
    function(
        "forward_backward",
        "graph, features, blankTokenId, delayConstraint=-1",
        "The CTC loss of the softmax of `features`, reported per frame. With a `delayConstraint` from 0, a label ends \
         at most that many frames after the frame at which the next one is marked.",
        forward_backward,
    ),
    function(
        "labels_to_graph",
        "labels",
        "The `graph` of `forward_backward`. A step of `labels` has 2 at the class of a label that begins there; steps \
         with 1 only fill up. The labels may have a sequence axis of their own.",
        |c| c.sequence("labels"),
    ),
    function(
        "edit_distance_error",
        "input_a, input_b, subPen=1, delPen=1, insPen=1, squashInputs=false, tokensToIgnore=[]",
        "Reports the edits between the steps' largest classes, over the tokens of `input_b`. Repeats are squashed \
         before tokens are ignored. The penalties choose the alignment; each edit counts as one.",
        edit_distance_error,
    ),
];

fn rows_of(context: &Context, rows: Rows, sequence: usize) -> Vec<usize> {
    if let Rows::Steps(axis) = rows { context.layout(axis).rows_of(sequence).collect() } else { vec![sequence] }
}

fn forward_backward<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (labels, scores) = (call.sequence("graph")?.dense().flat(), call.sequence("features")?.dense().flat());
    let (classes, blank, delay) = (scores.width(), call.count("blankTokenId")?, call.integer("delayConstraint")?);
    if labels.width() != classes {
        return Err(call.wrong("graph", &format!("labels among the {classes} classes of `features`")));
    }
    if blank >= classes {
        return Err(call.wrong("blankTokenId", &format!("one of the {classes} classes")));
    }
    let (peak, log_sum) = peak_and_log_sum(scores, &Over::along(0));
    let (logs, frames, marks) = (scores - peak - log_sum, scores.rows(), labels.rows());
    let operands = [logs, argmax(labels, &[0]), labels.largest(&[0])];
    // A frame gets the posterior of each class, and then its share of the loss.
    let found =
        call.graph.on_host("forward_backward", &operands, Type::dense(frames, [classes + 1]), false, move |host| {
            let mut found = vec![0.0; host.context.row_count(frames) * (classes + 1)];
            for sequence in 0..host.context.sequences() {
                let marked = rows_of(host.context, marks, sequence).into_iter().enumerate();
                let labels = marked.filter(|&(_, row)| host.inputs[2][row] == 2.0);
                let labels: Vec<_> = labels.map(|(frame, row)| (frame, host.inputs[1][row] as usize)).collect();
                let rows = rows_of(host.context, frames, sequence);
                let logs: Vec<&[f64]> = rows.iter().map(|row| &host.inputs[0][row * classes..][..classes]).collect();
                let lattice = Lattice::new(&labels, blank, usize::try_from(delay).ok());
                let loss =
                    lattice.align(&logs, |frame, class, share| found[rows[frame] * (classes + 1) + class] += share)?;
                rows.iter().for_each(|row| found[row * (classes + 1) + classes] = loss / rows.len() as f64);
            }
            Ok(found)
        });
    let (posteriors, loss) = (found.narrow(0, 0..classes), found.narrow(0, classes..classes + 1).total());
    let loss =
        loss.with_gradient(&[scores], &[logs, posteriors], |up, saved| Ok(vec![(saved[0].exp() - saved[1]) * up]));
    Ok(loss.tallied(frames, false))
}

/// The states that an alignment goes through: the labels, with a blank before, between and after them.
struct Lattice {
    classes: Vec<usize>,
    /// The first frame that is too late for each state.
    deadlines: Vec<usize>,
}

impl Lattice {
    /// Each label is the frame at which it is marked, and its class.
    fn new(labels: &[(usize, usize)], blank: usize, delay: Option<usize>) -> Self {
        let classes: Vec<usize> = labels.iter().flat_map(|&(_, class)| [blank, class]).chain([blank]).collect();
        let deadline = |state: usize| Some(labels.get(state / 2 + 1)?.0 + delay? + state % 2);
        Self { deadlines: (0..classes.len()).map(|state| deadline(state).unwrap_or(usize::MAX)).collect(), classes }
    }

    /// The states that can come just before `state`. A blank can be skipped between labels that differ.
    fn before(&self, state: usize) -> std::ops::RangeInclusive<usize> {
        let skips = state >= 2 && self.classes[state] != self.classes[state - 2];
        state.saturating_sub(1 + usize::from(skips))..=state
    }

    /// The loss, given each frame's logarithmic probabilities. `share` gets the posterior of each frame and state.
    fn align(&self, logs: &[&[f64]], mut share: impl FnMut(usize, usize, f64)) -> Result<f64> {
        let states = self.classes.len();
        let emitted = |frame: usize, state: usize| {
            if frame < self.deadlines[state] { logs[frame][self.classes[state]] } else { f64::NEG_INFINITY }
        };
        // Row 0 stands before the first frame.
        let mut forward = vec![vec![f64::NEG_INFINITY; states]];
        forward[0][0] = 0.0;
        for frame in 0..logs.len() {
            let reach = |state: usize| log_sum(&forward[frame][self.before(state)]) + emitted(frame, state);
            forward.push((0..states).map(reach).collect());
        }
        let ends = states.saturating_sub(2)..states;
        let total = log_sum(&forward[logs.len()][ends.clone()]);
        if total == f64::NEG_INFINITY {
            let message =
                format!("a sequence's {} labels cannot be aligned with its {} frames", states / 2, logs.len());
            return Err(Error::input(message).hint("each label needs a frame, and so does a blank between equal ones"));
        }
        // The posteriors flow back: each state hands its own to those before it, by how much they gave to it.
        let mut posteriors = vec![0.0; states];
        ends.for_each(|state| posteriors[state] = (forward[logs.len()][state] - total).exp());
        for frame in (0..logs.len()).rev() {
            let later = std::mem::replace(&mut posteriors, vec![0.0; states]);
            for (state, posterior) in later.into_iter().enumerate().filter(|&(_, posterior)| posterior != 0.0) {
                share(frame, self.classes[state], posterior);
                let reached = forward[frame + 1][state] - emitted(frame, state);
                self.before(state)
                    .for_each(|from| posteriors[from] += posterior * (forward[frame][from] - reached).exp());
            }
        }
        Ok(-total)
    }
}

fn log_sum(logs: &[f64]) -> f64 {
    let peak = logs.iter().copied().fold(f64::MIN, f64::max);
    logs.iter().map(|log| (log - peak).exp()).sum::<f64>().ln() + peak
}

#[derive(Clone, Copy)]
struct Penalties {
    substitution: f64,
    deletion: f64,
    insertion: f64,
}

fn edit_distance_error<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let classes = |name: &str| {
        let x = Some(call.node(name)?).filter(|x| x.rows() != Rows::One);
        x.map(|x| argmax(x, &x.all_axes())).ok_or_else(|| call.wrong(name, "a sequence"))
    };
    let operands = [classes("input_a")?, classes("input_b")?];
    let (axes, squashes, ignored) =
        (operands.map(Var::rows), call.flag("squashInputs")?, call.integers("tokensToIgnore")?);
    let penalties = Penalties {
        substitution: call.number("subPen")?,
        deletion: call.number("delPen")?,
        insertion: call.number("insPen")?,
    };
    // The errors and the reference's length, for each sequence.
    let counts =
        call.graph.on_host("edit_distance_error", &operands, Type::dense(Rows::Batch, [2]), false, move |host| {
            let mut counts = Vec::new();
            for sequence in 0..host.context.sequences() {
                let [a, b] = [0, 1].map(|side| {
                    let rows = rows_of(host.context, axes[side], sequence).into_iter();
                    let mut tokens: Vec<isize> = rows.map(|row| host.inputs[side][row] as isize).collect();
                    tokens.dedup_by(|next, last| squashes && next == last);
                    tokens.retain(|token| !ignored.contains(token));
                    tokens
                });
                counts.extend([edits(&a, &b, penalties) as f64, b.len() as f64]);
            }
            Ok(counts)
        });
    let [errors, total] = counts.split().map(Var::total);
    let rate = errors / total.max(1.0);
    Ok(super::metric("`edit_distance_error`", rate * call.graph.row_count(axes[0]), call.node("input_a")?))
}

/// The number of edits in the cheapest way from `a` to `b`. Ties go to a substitution, and then to an insertion.
fn edits(a: &[isize], b: &[isize], penalties: Penalties) -> usize {
    let edited = |(cost, count): (f64, usize), penalty: f64| (cost + penalty, count + 1);
    let mut line: Vec<(f64, usize)> = (0..=b.len()).map(|count| (count as f64 * penalties.insertion, count)).collect();
    for token in a {
        let mut diagonal = line[0];
        line[0] = edited(diagonal, penalties.deletion);
        for (at, other) in b.iter().enumerate() {
            let others = [edited(line[at], penalties.insertion), edited(line[at + 1], penalties.deletion)];
            let cheaper = |best: (f64, usize), next: (f64, usize)| if next.0 < best.0 { next } else { best };
            let best = others.into_iter().fold(edited(diagonal, penalties.substitution), cheaper);
            diagonal = std::mem::replace(&mut line[at + 1], if token == other { diagonal } else { best });
        }
    }
    line[b.len()].1
}
