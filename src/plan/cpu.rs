//! The tuned CPU back end: which kernel serves which op.

use candle_core::Device;

use super::backend::{Backend, Kernel};
use super::frame::Frame;
use super::{Step, Work};
use crate::diag::Result;
use crate::graph::{Axis, Context};
use crate::kernels::{self, Attender, Buffer, Convolver, Isa, Matrix, Packed, Pooler, Program, Side, SparseRows};
use crate::minibatch::Values;
use crate::ops::{
    Attention, AttentionGradient, Convolution, Dial, Link, Pool, Pooling, Product, Random, Route, Sparse, Unknown,
};

/// For f32 only.
pub struct Tuned(pub Isa);

type Choice = Option<Box<dyn Kernel>>;

/// A kernel that cannot fail.
fn kernel(mut run: impl FnMut(&Frame) + Send + 'static) -> Choice {
    Some(Box::new(move |frame: &Frame| {
        run(frame);
        Ok(())
    }))
}

impl Backend for Tuned {
    fn device(&self) -> &Device {
        &Device::Cpu
    }

    fn fuses(&self) -> bool {
        true
    }

    fn kernel(&self, step: &Step) -> Result<Choice> {
        let choices =
            [sweeps, product, convolution, pool, attention, route, sparse, dial, random, super::exchange::kernel];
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

fn sweeps(isa: Isa, step: &Step) -> Choice {
    let Work::Sweeps(sweeps) = &step.task.work else { return None };
    let programs: Vec<Program> = sweeps.iter().map(|sweep| Program::new(isa, sweep, &step.shared)).collect();
    kernel(move |frame| {
        for program in &programs {
            program.run(
                frame.rows(frame.step.task.rows).len(),
                |index| frame.input(index),
                |index| frame.result(index),
            );
        }
    })
}

fn product(isa: Isa, step: &Step) -> Choice {
    let product = *step.op_as::<Product>()?;
    let operands = [&step.inputs[0], &step.inputs[1], &step.results[0]];
    let (columns, widths) =
        (operands.map(|operand| operand.ty.shape[operand.ty.shape.len() - 1]), operands.map(|operand| operand.width));
    let mut packed = Packed::default();
    kernel(move |frame| {
        let regions = [frame.input(0), frame.input(1), frame.result(0)];
        let [left, right, out] = std::array::from_fn(|index| Matrix::new(regions[index], columns[index]));
        match product {
            Product::Shared { transposed } if let Some(window) = &frame.window => {
                if window.is_first {
                    packed.pack(isa, right.transposed_if(transposed));
                }
                kernels::multiply_packed(isa, left, &packed, out);
            }
            Product::Shared { transposed } => kernels::multiply(isa, left, right.transposed_if(transposed), out),
            Product::Outer => kernels::multiply(isa, left.transposed(), right, out),
            Product::Batched { transpose_left, transpose_right } => {
                kernels::multiply_each(isa, regions[2].len() / widths[2], widths[0] * columns[2], |row| {
                    let flips = [transpose_left, transpose_right, false];
                    std::array::from_fn(|index| {
                        Matrix::new(regions[index].row(row, widths[index]), columns[index]).transposed_if(flips[index])
                    })
                });
            }
        }
    })
}

fn convolution(isa: Isa, step: &Step) -> Choice {
    let op = step.op_as::<Convolution>()?;
    let (mut convolver, unknown) = (Convolver::new(isa, &op.filters)?, op.unknown);
    kernel(move |frame| {
        let (first, second, result) = (frame.input(0), frame.input(1), frame.result(0));
        match unknown {
            Unknown::Response => convolver.respond(first, second, result),
            Unknown::Image => convolver.spread_back(first, second, result),
            Unknown::Filters => convolver.correlate(first, second, result),
        }
    })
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
    kernel(move |frame| {
        list_rows(frame.context(), op.query_axis, &mut attender.queries);
        list_rows(frame.context(), op.key_axis, &mut attender.keys);
        match frame.step.results.len() {
            1 => attender.forward(std::array::from_fn(|index| frame.input(index)), frame.result(0)),
            _ => attender.backward(
                std::array::from_fn(|index| frame.input(index)),
                std::array::from_fn(|index| frame.result(index)),
            ),
        }
    })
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

fn route(isa: Isa, step: &Step) -> Choice {
    let route = *step.op_as::<Route>().filter(|_| !step.results[0].ty.sparse)?;
    let (width, mut partners, mut chosen) = (route.width(&step.results[0].ty), Vec::new(), Vec::new());
    Some(Box::new(move |frame: &Frame| {
        chosen.clear();
        if route.link == Link::Chosen {
            chosen.extend((0..frame.input(1).len()).map(|row| f64::from(frame.input(1).get(row))));
        }
        route.partners(frame.context(), frame.rows(route.walker), &chosen, &mut partners)?;
        if route.spills {
            kernels::spill_rows(isa, &partners, width, frame.input(0), frame.result(0));
        } else {
            kernels::take_rows(&partners, width, frame.unwindowed().input(0), frame.result(0));
        }
        Ok(())
    }))
}

fn sparse(isa: Isa, step: &Step) -> Choice {
    let op = *step.op_as::<Sparse>()?;
    let width = match op {
        Sparse::LookUp | Sparse::AddToTable => step.inputs[0].ty.shape[1],
        _ => step.inputs[0].width,
    };
    let per_sample = step.inputs[step.inputs.len() - 1].width
        / if matches!(op, Sparse::LookUp | Sparse::AddToTable) { step.inputs[0].ty.shape[0] } else { width };
    kernel(move |frame| {
        let (stream, rows) = frame.sparse();
        let (Some(pattern), Values::F32(values)) = (&stream.pattern, &stream.values) else {
            unreachable!("tuned plans hold f32")
        };
        let x = SparseRows {
            starts: &pattern.starts[rows.start..=rows.end],
            indices: &pattern.indices,
            values,
            per_sample,
        };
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

fn dial(_: Isa, step: &Step) -> Choice {
    let Dial(value) = step.op_as::<Dial>()?.clone();
    kernel(move |frame| frame.result(0).fill_with(|row| value(frame.context(), row) as f32))
}

fn random(isa: Isa, step: &Step) -> Choice {
    let (random, rows, width) = (*step.op_as::<Random>()?, step.task.rows, step.results[0].width);
    kernel(move |frame| {
        let context = frame.context();
        kernels::fill_uniform(isa, width, |row| random.key(context, rows, row), frame.result(0));
    })
}
