//! Functions along the sequence axis, and between dynamic and static axes.

use super::{Arg, Call, Function, function, other_function};
use crate::diag::{Result, bail};
use crate::graph::{Role, Rows, Type, Var, broadcast};
use crate::ops::{Link, Meaning};

const DELAY: &str = "x, initial_state=None, time_step=1";

/// The note on a slice that has all steps of its operand but for this many of the last.
pub struct Shortened(pub usize);

pub const FUNCTIONS: &[Function] = &[
    function(
        "sequence.past_value",
        DELAY,
        "`x` as it was `time_step` steps before, or `initial_state` (0) at the start; of an initial sequence, the \
         last steps are taken. `x` may be a later name: that makes a recurrence.",
        |c| delayed(c, c.size("time_step")? as isize),
    ),
    function(
        "sequence.future_value",
        DELAY,
        "`x` as it will be `time_step` steps later, or `initial_state` (0) at the end.",
        |c| delayed(c, -(c.size("time_step")? as isize)),
    ),
    function(
        "sequence.delay",
        DELAY,
        "`past_value` for a positive `time_step`, and `future_value` for a negative one.",
        |c| delayed(c, c.integer("time_step")?),
    ),
    function("sequence.first", "seq", "The first step of each sequence.", |c| {
        c.sequence("seq")?.take(Link::Step(0), Rows::Batch)
    }),
    function("sequence.last", "seq", "The last step of each sequence.", |c| {
        c.sequence("seq")?.take(Link::Step(-1), Rows::Batch)
    }),
    function("sequence.is_first", "seq", "1 at the first step, and 0 at the others.", |c| {
        Ok(within(c.sequence("seq")?, 1).is_zero())
    }),
    function("sequence.is_last", "seq", "1 at the last step, and 0 at the others.", |c| {
        Ok(within(c.sequence("seq")?, -1).is_zero())
    }),
    function("sequence.reduce_sum", "seq", "The sum over the steps of each sequence.", |c| sum(c.sequence("seq")?)),
    function("sequence.reduce_max", "seq", "The largest value over the steps of each sequence.", |c| {
        largest(c.sequence("seq")?)
    }),
    function("sequence.softmax", "seq", "The softmax over the steps of each sequence.", |c| {
        let x = c.sequence("seq")?;
        let powers = (x - largest(x)?.stop_gradient()).exp();
        Ok(powers / sum(powers)?)
    }),
    function(
        "sequence.broadcast_as",
        "operand, broadcast_as_operand",
        "A value for each sequence, repeated at each step of the second operand.",
        |c| {
            let x = Some(c.node("operand")?)
                .filter(|x| x.sequence_axis().is_err())
                .ok_or_else(|| c.wrong("operand", "without a sequence axis"))?;
            reconcile(x, c.sequence("broadcast_as_operand")?.rows())
        },
    ),
    function(
        "sequence.slice",
        "seq, begin_index, end_index",
        "A range of the steps. Negative indices count from the end, and an `end_index` of 0 is the end.",
        slice,
    ),
    function("sequence.where", "condition", "The numbers of the steps, each as often as `condition` says.", |c| {
        chosen_steps(c.sequence("condition")?)
    }),
    function(
        "sequence.gather",
        "seq, condition",
        "The steps at which `condition` is not 0, as a shorter sequence.",
        |c| {
            let condition = c.sequence("condition")?;
            reconcile(c.sequence("seq")?, condition.rows())?.take_steps(chosen_steps(condition)?)
        },
    ),
    function(
        "sequence.scatter",
        "seq, condition",
        "The reverse of `sequence.gather`, with zeros at the other steps.",
        |c| {
            let condition = c.sequence("condition")?;
            let steps = chosen_steps(condition)?;
            reconcile(c.node("seq")?, steps.rows())?.spill_steps(steps, condition.rows())
        },
    ),
    other_function(
        "sequence.unpack",
        "x, padding_value, no_mask_output=false",
        "Makes the steps a first static axis, as long as the minibatch's longest sequence. The second result is 1 at \
         real steps and 0 at padding.",
        unpack,
    ),
    function(
        "to_sequence",
        "x, sequence_lengths=None",
        "Makes the first static axis a sequence axis, cut to `sequence_lengths`.",
        to_sequence,
    ),
    function(
        "to_sequence_like",
        "x, dynamic_axes_like",
        "Makes the first static axis the sequence axis of the second operand.",
        |c| {
            let (x, cells) = stacked(c, Rows::Batch)?;
            x.take(Link::Padded(cells), c.sequence("dynamic_axes_like")?.rows())
        },
    ),
    function(
        "reconcile_dynamic_axes",
        "x, dynamic_axes_as",
        "`x` on the dynamic axes of the second operand, whose sequences must be as long.",
        |c| reconcile(c.node("x")?, c.node("dynamic_axes_as")?.rows()),
    ),
    function("unpack_batch", "x", "Makes the batch axis a first static axis.", |c| {
        Some(c.node("x")?)
            .filter(|x| x.rows() == Rows::Batch)
            .ok_or_else(|| c.wrong("x", "a value for each sample"))?
            .unpack(c.extent(Rows::Batch))
    }),
    function("to_batch", "x", "Makes the first static axis the batch axis.", |c| {
        stacked(c, Rows::One).and_then(|(x, cells)| x.take(Link::Sample(cells), Rows::Batch))
    }),
];

fn delayed<'g>(call: &Call<'_, 'g>, steps: isize) -> Result<Var<'g>> {
    let (x, initial) = (call.node("x")?, call.optional("initial_state", Call::node)?);
    let shape = broadcast(&x.shape(), &initial.unwrap_or(x).shape());
    call.scope.likely_shape.set(Some(shape.map_err(|error| call.blame("initial_state", error))?));
    delay(call, call.sequence("x")?, initial, steps)
}

/// 1 where the step this many earlier exists.
pub(super) fn within(x: Var, steps: isize) -> Var {
    let rows = x.rows();
    x.graph
        .row_dial(rows, move |context, row| {
            let (Rows::Steps(axis), (sequence, step)) = (rows, context.cell(rows, row)) else { return 0.0 };
            f64::from(context.layout(axis).row(sequence, step as isize - steps).is_some())
        })
        .meaning(Meaning::Within(steps), &[])
}

pub(super) fn lengths(x: Var) -> Result<Var> {
    sum(within(x, 0))
}

pub(super) fn delay<'g>(call: &Call<'_, 'g>, x: Var<'g>, initial: Option<Var<'g>>, steps: isize) -> Result<Var<'g>> {
    let initial = initial.filter(|initial| initial.as_number() != Some(0.0));
    let beyond = |steps: isize| initial.map(|initial| adjoining(initial, x, steps)).transpose();
    if call.target.mode.lanes > 0 && steps > 0 {
        if steps > 1000 {
            bail!("truncated back-propagation carries at most 1000 steps, not {steps}");
        }
        return (1..=steps).try_fold(x.dense(), |x, steps| carried(call, x, beyond(steps)?));
    }
    let shifted = x.shift(steps)?;
    Ok(beyond(steps)?.map_or(shifted, |initial| within(x, steps).select(shifted, initial)))
}

/// What lies `steps` before the sequences of `x`, or after them if negative: a sequence is joined on there.
fn adjoining<'g>(initial: Var<'g>, x: Var<'g>, steps: isize) -> Result<Var<'g>> {
    if initial.sequence_axis().is_err() {
        return Ok(initial);
    }
    let start = if steps > 0 { lengths(initial)? } else { -lengths(x)? };
    initial.take_steps(x.graph.step_numbers(x.rows()) - steps as f64 + start)
}

/// One step back, where a sequence that continues one of the last minibatch starts from that one's end.
fn carried<'g>(call: &Call<'_, 'g>, x: Var<'g>, initial: Option<Var<'g>>) -> Result<Var<'g>> {
    let (lanes, rows) = (call.target.mode.lanes, x.rows());
    let ends = call.state("carried", Role::Carried, &[vec![lanes], x.shape()].concat())?;
    let previous = x.shift(1)? + ends.take(Link::Continued(lanes), rows)?;
    call.graph.assign(
        ends,
        x.take(Link::Step(-1), Rows::Batch)?.spill(Link::Sample(lanes), Rows::One)?,
        Some(previous),
    );
    let goes_on = call.graph.row_dial(rows, move |context, row| {
        let (sequence, step) = context.cell(rows, row);
        f64::from(step > 0 || context.continues.get(sequence).is_some_and(Option::is_some))
    });
    Ok(initial.map_or(previous, |initial| goes_on.select(previous, initial)))
}

pub(super) fn sum(x: Var) -> Result<Var> {
    x.sum_of_steps()
}

fn largest(x: Var) -> Result<Var> {
    let x = x.dense();
    let peak = x.largest_of_steps()?.meaning(Meaning::LargestOfSteps, &[x]);
    // As in CNTK, each of several equal maxima gets the whole gradient.
    Ok(peak.with_gradient(&[x], &[x, peak], |up, saved| Ok(vec![up.only_where(saved[0].equal(saved[1]))])))
}

pub(super) fn reconcile(x: Var, rows: Rows) -> Result<Var> {
    match (x.rows(), rows) {
        (Rows::Steps(own), Rows::Steps(other)) if own != other => x.take(Link::Same, rows),
        (Rows::Batch, Rows::Steps(_)) => x.take(Link::Owner, rows),
        _ => x.on_rows(rows),
    }
}

/// The axis whose sequences have `lengths`. The same `name` gives the same axis.
fn computed_axis(name: &str, lengths: Var) -> Result<Rows> {
    Ok(Rows::Steps(lengths.graph.axis(name, Some(lengths.dense().on_rows(Rows::Batch)?))))
}

fn slice<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, begin, end) = (call.sequence("seq")?, call.integer("begin_index")?, call.integer("end_index")?);
    if end == begin + 1 {
        return x.take(Link::Step(begin), Rows::Batch);
    }
    if (begin, end) == (0, 0) {
        return Ok(x);
    }
    let lengths = lengths(x)?;
    let place = |index: isize, from_end: bool| {
        if from_end { (lengths + index as f64).max(0.0) } else { lengths.min(index as f64) }
    };
    let (first, past_last) = (place(begin, begin < 0), place(end, end <= 0));
    // Ranges that are always equally long share an axis, as `[1:0]` and `[0:-1]` do in a language model.
    let (from, to) = match (begin < 0, end <= 0) {
        (false, true) => (begin - end, 0),
        (true, true) => (-end, -begin),
        _ => (begin, end),
    };
    let name = format!("{}[{from}:{to}]", call.graph.axes()[x.sequence_axis()?.0].name);
    let rows = computed_axis(&name, (past_last - first).max(0.0))?;
    let steps = x.take_steps(call.graph.step_numbers(rows) + first)?;
    Ok(if begin == 0 && end < 0 { steps.note(Shortened(end.unsigned_abs())) } else { steps })
}

/// The number of each step, as often as `condition` says. Fractions add up along the sequence, as in CNTK.
fn chosen_steps(condition: Var) -> Result<Var> {
    if condition.width() != 1 {
        bail!("a condition needs one number for each step, but has the shape {:?}", condition.shape());
    }
    let (graph, axis) = (condition.graph, condition.sequence_axis()?);
    let totals = move |host: &crate::ops::HostCall, sequence: usize| -> Vec<f64> {
        let add = |total: &mut f64, row: usize| {
            *total += host.inputs[0][row].max(0.0);
            Some((*total - 1e-5).ceil().max(0.0))
        };
        host.context.layout(axis).rows_of(sequence).scan(0.0, add).collect()
    };
    let lengths = graph.on_host("sequence.where", &[condition], Type::dense(Rows::Batch, []), false, move |host| {
        Ok((0..host.context.sequences()).map(|sequence| totals(host, sequence).pop().unwrap_or(0.0)).collect())
    });
    let lengths = lengths.meaning(Meaning::ChosenCount, &[condition]);
    let rows = computed_axis(&format!("where {} ({})", condition.entry().origin.key, condition.node.0), lengths)?;
    let steps = graph.on_host("sequence.where", &[condition], Type::dense(rows, []), false, move |host| {
        let all: Vec<Vec<f64>> = (0..host.context.sequences()).map(|sequence| totals(host, sequence)).collect();
        let cells = (0..host.context.row_count(rows)).map(|row| host.context.cell(rows, row));
        Ok(cells
            .map(|(sequence, place)| all[sequence].partition_point(|&total| total <= place as f64) as f64)
            .collect())
    });
    Ok(steps.meaning(Meaning::ChosenSteps, &[condition]).stop_gradient())
}

fn unpack<'g>(call: &Call<'_, 'g>) -> Result<Arg<'g>> {
    let x = call.sequence("x")?;
    let extent = call.extent(x.rows());
    let (values, mask) = (x.unpack(extent)?, within(x, 0).unpack(extent)?);
    let values = match call.number("padding_value")? {
        0.0 => values,
        padding => mask.with_shape(&[vec![extent], vec![1; x.rank()]].concat()).select(values, padding),
    };
    Ok(if call.flag("no_mask_output")? { Arg::Node(values) } else { Arg::nodes([values, mask]) })
}

/// The argument `x` on `rows`, with the length of its first static axis.
fn stacked<'g>(call: &Call<'_, 'g>, rows: Rows) -> Result<(Var<'g>, usize)> {
    let x = call.node("x")?;
    if x.rank() == 0 || x.rows() > rows {
        return Err(call.wrong("x", "a value with a static axis, and without the dynamic axis that it is to get"));
    }
    Ok((x.on_rows(rows)?, x.shape()[0]))
}

fn to_sequence<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, cells) = stacked(call, Rows::Batch)?;
    let rows = match call.optional("sequence_lengths", Call::node)? {
        Some(lengths) => computed_axis(
            &format!("lengths {} ({})", lengths.entry().origin.key, lengths.node.0),
            lengths.reshape(&[])?,
        )?,
        None => computed_axis(
            &format!("to_sequence {} ({})", x.entry().origin.key, x.node.0),
            call.graph.number(cells as f64),
        )?,
    };
    x.take(Link::Padded(cells), rows)
}
