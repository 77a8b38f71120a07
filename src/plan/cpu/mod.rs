//! The tuned CPU back end: which kernel serves which op.

mod decoding;
mod partials;
mod products;
mod sweeps;

use std::cell::RefCell;

use candle_core::Device;

use super::backend::{Backend, Kernel, Piecewise};
use super::frame::Frame;
use super::{Step, Work};
use crate::diag::Result;
use crate::graph::{Axis, Context, Type};
use crate::kernels::{self, Attender, Buffer, Isa, Pooler, Side, SparseRows, TableUpdater};
use crate::minibatch::Values;
use crate::ops::{Attention, AttentionGradient, Dial, Gather, Link, Peak, Pool, Pooling, Random, Route, Sparse};

/// For f32 only.
pub struct Tuned(pub Isa);

type Choice = Option<Box<dyn Kernel>>;

struct Pieces<P>(P);

impl<P: Piecewise> Kernel for Pieces<P> {
    fn run(&mut self, frame: &Frame) -> Result<()> {
        self.0.whole(frame)
    }

    fn piecewise(&mut self) -> Option<&mut dyn Piecewise> {
        Some(&mut self.0)
    }
}

fn piecewise(kernel: impl Piecewise + 'static) -> Choice {
    Some(Box::new(Pieces(kernel)))
}

/// A kernel that keeps nothing and cannot fail.
fn kernel(run: impl Fn(&Frame) + Send + Sync + 'static) -> Choice {
    piecewise(move |frame: &Frame| {
        run(frame);
        Ok(())
    })
}

impl Backend for Tuned {
    fn device(&self) -> &Device {
        &Device::Cpu
    }

    fn fuses(&self) -> bool {
        true
    }

    fn has_caches(&self) -> bool {
        true
    }

    fn kernel(&self, step: &Step) -> Result<Choice> {
        let choices = [
            sweeps::choose,
            products::product,
            table_update,
            products::convolution,
            pool,
            attention,
            decoding::keep,
            decoding::recall,
            route,
            gather,
            peak,
            sparse,
            dial,
            random,
            super::exchange::kernel,
        ];
        Ok(choices.into_iter().find_map(|choice| choice(self.0, step)))
    }

    fn upload(&mut self, buffer: &Buffer, values: &Values, width: usize, order: &[u32]) -> Result<()> {
        let Values::F32(values) = values else { unreachable!("feeds are checked against the plan's precision") };
        kernels::load_rows(values, order, width, buffer.region());
        Ok(())
    }

    fn post(&mut self, buffer: &Buffer, count: usize, numbers: &mut Vec<f64>) -> Result<()> {
        numbers.extend((0..count).map(|index| f64::from(buffer.region().get(index))));
        Ok(())
    }
}

fn pool(isa: Isa, step: &Step) -> Choice {
    let op = step.op_as::<Pool>().filter(|_| step.results.len() <= 2)?;
    let (pooler, pooling) = (Pooler::new(isa, &op.window, step.results[0].ty.shape[op.window.0.len()]), op.pooling);
    kernel(move |frame| {
        let winners = (frame.step.inputs.len() > 1).then(|| frame.input(1));
        match pooling {
            Pooling::Max => {
                pooler.largest(frame.input(0), frame.result(0), (frame.step.results.len() > 1).then(|| frame.result(1)))
            }
            Pooling::FromWinners | Pooling::Sum => pooler.collect(frame.input(0), winners, frame.result(0)),
            Pooling::ToWinners | Pooling::ToAll => pooler.distribute(frame.input(0), winners, frame.result(0)),
        }
    })
}

fn attention(isa: Isa, step: &Step) -> Choice {
    let op = *step
        .op_as::<Attention>()
        .or_else(|| step.op_as::<AttentionGradient>().filter(|_| step.results.len() == 3).map(|op| &op.0))?;
    let mut attender = Attender {
        isa,
        heads: op.heads,
        width: step.results[0].width,
        causal: op.causal,
        queries: Side::default(),
        keys: Side::default(),
    };
    Some(Box::new(move |frame: &Frame| {
        list_rows(frame.context(), op.query_axis, &mut attender.queries);
        list_rows(frame.context(), op.key_axis, &mut attender.keys);
        match frame.step.results.len() {
            1 => attender.forward(std::array::from_fn(|index| frame.input(index)), frame.result(0)),
            _ => attender.backward(
                std::array::from_fn(|index| frame.input(index)),
                std::array::from_fn(|index| frame.result(index)),
            ),
        }
        kernels::expect([]);
        Ok(())
    }))
}

pub(super) fn list_rows(context: &Context, axis: Axis, side: &mut Side) {
    side.rows.clear();
    side.starts.clear();
    side.starts.push(0);
    for sequence in 0..context.sequences() {
        side.rows.extend(context.layout(axis).rows_of(sequence).map(|row| row as u32));
        side.starts.push(side.rows.len() as u32);
    }
}

thread_local! {
    /// Room for the rows that a step moves, and for the values that choose them.
    static LISTS: RefCell<(Vec<u32>, Vec<f64>)> = RefCell::default();
}

fn route(isa: Isa, step: &Step) -> Choice {
    let route = *step.op_as::<Route>().filter(|_| !step.results[0].ty.sparse)?;
    let width = route.width(&step.results[0].ty);
    piecewise(move |frame: &Frame| {
        LISTS.with_borrow_mut(|(partners, chosen)| {
            chosen.clear();
            if route.link == Link::Chosen {
                chosen.extend((0..frame.input(1).len()).map(|row| f64::from(frame.input(1).get(row))));
            }
            route.partners(frame.context(), frame.rows(route.walker), chosen, partners)?;
            if route.spills {
                kernels::spill_rows(isa, partners, width, frame.input(0), frame.result(0));
            } else {
                kernels::take_rows(partners, width, frame.unwindowed().input(0), frame.result(0));
            }
            Ok(())
        })
    })
}

fn gather(isa: Isa, step: &Step) -> Choice {
    let (op, inner) = (*step.op_as::<Gather>()?, step.results[0].ty.shape[2]);
    piecewise(move |frame: &Frame| {
        LISTS.with_borrow_mut(|(slices, indices)| {
            let dims = |ty: &Type| [frame.rows(ty.rows).len(), ty.shape[0], ty.shape[1]];
            let (source, result) = (dims(&frame.step.inputs[0].ty), dims(&frame.step.results[0].ty));
            indices.clear();
            indices.extend((0..frame.input(1).len()).map(|at| f64::from(frame.input(1).get(at))));
            if op.scatters {
                op.list_slices(indices, source, result, slices)?;
                kernels::spill_rows(isa, slices, inner, frame.input(0), frame.result(0));
            } else {
                op.list_slices(indices, result, source, slices)?;
                kernels::take_rows(slices, inner, frame.input(0), frame.result(0));
            }
            Ok(())
        })
    })
}

fn peak(isa: Isa, step: &Step) -> Choice {
    let (Peak(axis), width, mut steps) = (*step.op_as()?, step.results[0].width, Side::default());
    Some(Box::new(move |frame: &Frame| {
        list_rows(frame.context(), axis, &mut steps);
        kernels::largest_rows(isa, &steps, width, frame.input(0), frame.result(0));
        Ok(())
    }))
}

/// The last input, as vectors of `length`.
fn sparse_rows<'a>(frame: &Frame<'a>, length: usize) -> SparseRows<'a> {
    let ((stream, rows), width) = (frame.sparse(), frame.step.inputs[frame.step.inputs.len() - 1].width);
    let (Some(pattern), Values::F32(values)) = (&stream.pattern, &stream.values) else {
        unreachable!("tuned plans hold f32")
    };
    let starts = &pattern.starts[rows.start..=rows.end];
    SparseRows { starts, indices: &pattern.indices, values, per_sample: width / length }
}

fn sparse(isa: Isa, step: &Step) -> Choice {
    let op = *step.op_as::<Sparse>()?;
    let width = match op {
        Sparse::LookUp | Sparse::AddToTable => step.inputs[0].ty.shape[1],
        _ => step.inputs[0].width,
    };
    let length = if matches!(op, Sparse::LookUp | Sparse::AddToTable) { step.inputs[0].ty.shape[0] } else { width };
    kernel(move |frame| {
        let (x, (stream, rows)) = (sparse_rows(frame, length), frame.sparse());
        let result = frame.result(0);
        if matches!(op, Sparse::AddToTable | Sparse::AddScaled) {
            result.copy_from(frame.input(0));
        }
        match op {
            Sparse::LookUp => x.look_up(isa, width, frame.input(0), result),
            Sparse::AddToTable => x.add_to_table(isa, width, frame.input(1), result),
            Sparse::Dot => x.dot(width, frame.input(0), result),
            Sparse::AddScaled => x.add_scaled(width, frame.input(1), result),
            Sparse::Argmax => result.fill_with(|row| stream.sparse_argmax(rows.start + row) as f32),
        }
    })
}

fn table_update(isa: Isa, step: &Step) -> Choice {
    let Work::TableUpdate { ref sweep, gradient } = step.task.work else { return None };
    let columns = *step.inputs[gradient].ty.shape.last()?;
    let (updater, length) =
        (TableUpdater::new(isa, sweep, &step.shared, gradient, columns), sweep.extents[0] / columns);
    kernel(move |frame| {
        updater.run(sparse_rows(frame, length), |index| frame.input(index), |index| frame.result(index))
    })
}

fn dial(_: Isa, step: &Step) -> Choice {
    let Dial(value) = step.op_as::<Dial>()?.clone();
    kernel(move |frame| {
        let first = frame.rows(frame.step.task.rows).start;
        frame.result(0).fill_with(|row| value(frame.context(), first + row) as f32);
    })
}

fn random(isa: Isa, step: &Step) -> Choice {
    let (random, rows, width) = (*step.op_as::<Random>()?, step.task.rows, step.results[0].width);
    kernel(move |frame| {
        let (context, first) = (frame.context(), frame.rows(rows).start);
        kernels::fill_uniform(isa, width, |row| random.key(context, rows, first + row), frame.result(0));
    })
}
