//! Recurrences. The built-in cells become ONNX's recurrent ops, and any other cycle the body of a `Scan`.

use candle_core::Tensor;
use indexmap::IndexSet;

use super::builder::Wire;
use super::exporter::{Exporter, no_form};
use super::message::{Element, graph, int, ints, text, texts};
use super::schedule::{Schedule, delay};
use crate::diag::Result;
use crate::graph::{Node, Rows, Var};
use crate::ops::{Cell, CellLayout, Link, Route};

/// Each step of a delay is a state of its own.
const LONGEST_DELAY: usize = 1000;

/// For each of ONNX's gates, where the layout has it.
fn gates(cell: Cell, layout: CellLayout) -> &'static [usize] {
    match (cell, layout) {
        (Cell::Lstm, CellLayout::Cntk) => &[0, 3, 2, 1],
        (Cell::Lstm, CellLayout::Cudnn) => &[0, 3, 1, 2],
        (Cell::Gru, CellLayout::Cntk) => &[0, 1, 2],
        (Cell::Gru, CellLayout::Cudnn) => &[1, 0, 2],
        (Cell::Relu | Cell::Tanh, _) => &[0],
    }
}

/// ONNX's `W`, `R` and `B`, from the weights of a cell that has `lines` values in all its gates.
fn cell_weights(cell: Cell, layout: CellLayout, lines: usize, given: &[&Tensor]) -> Result<[Tensor; 3]> {
    let [input, input_bias, state, state_bias] = match layout {
        CellLayout::Cntk => {
            let state = Tensor::cat(&given[2..], 2)?.squeeze(0)?.t()?;
            let bias = given[1].squeeze(0)?;
            [given[0].reshape(((), lines))?.t()?, bias.clone(), state, bias.zeros_like()?]
        }
        CellLayout::Cudnn => [given[0].squeeze(0)?, given[1].squeeze(0)?, given[2].squeeze(0)?, given[3].squeeze(0)?],
    };
    let order = gates(cell, layout);
    let reordered = |tensor: Tensor| {
        let parts = tensor.chunk(order.len(), 0)?;
        Tensor::cat(&order.iter().map(|&gate| &parts[gate]).collect::<Vec<_>>(), 0)?.unsqueeze(0)
    };
    Ok([reordered(input)?, reordered(state)?, Tensor::cat(&[reordered(input_bias)?, reordered(state_bias)?], 1)?])
}

/// The value that a sequence repeats at each of its steps, if it does.
fn repeated(x: Var) -> Option<Var> {
    let entry = x.entry();
    matches!(entry.op_as(), Some(Route { link: Link::Owner, spills: false, .. })).then(|| x.graph.var(entry.inputs[0]))
}

impl<'g> Exporter<'g> {
    pub fn recurrent(
        &self,
        cell: Cell,
        layout: CellLayout,
        is_backward: bool,
        y: Var,
        operands: &[Var],
    ) -> Result<Wire> {
        let (onnx, x) = (&self.onnx, operands[0]);
        let given: Vec<&Tensor> =
            operands[1..].iter().filter_map(|weights| self.constants.dense(weights.node)).collect();
        let weights = cell_weights(cell, layout, gates(cell, layout).len() * y.width(), &given)?;
        let mut inputs = vec![onnx.transpose(self.get(x)?, &[1, 0, 2])];
        for (name, tensor) in ["W", "R", "B"].iter().zip(&weights) {
            inputs.push(onnx.weights(&format!("{}/{name}", y.entry().origin.key), tensor)?);
        }
        inputs.push(onnx.cast(self.steps(x, x.rows())?.0, Element::Int32));
        let (op, own) = match cell {
            Cell::Lstm => ("LSTM", int("input_forget", 0)),
            Cell::Gru => ("GRU", int("linear_before_reset", usize::from(layout == CellLayout::Cudnn))),
            Cell::Relu => ("RNN", texts("activations", &["Relu"])),
            Cell::Tanh => ("RNN", texts("activations", &["Tanh"])),
        };
        let settings =
            [int("hidden_size", y.width()), text("direction", if is_backward { "reverse" } else { "forward" }), own];
        Ok(onnx.transpose(onnx.squeeze(onnx.op_with(op, &inputs, settings), 1..2), &[1, 0, 2]))
    }

    /// Writes the cycle `nodes`. `write` writes one of them, given those before it.
    pub fn scan(&self, schedule: &Schedule<'g>, nodes: &[Var<'g>], write: impl Fn(Var<'g>)) -> Result<()> {
        let onnx = &self.onnx;
        let delays: Vec<(Var, isize)> = nodes.iter().filter_map(|&node| Some((node, delay(node)?))).collect();
        if delays.iter().any(|(_, steps)| steps.unsigned_abs() > LONGEST_DELAY) {
            return Err(no_form(format_args!("a recurrence that looks more than {LONGEST_DELAY} steps back")));
        }
        let inside: IndexSet<Node> = nodes.iter().map(|node| node.node).collect();
        let is_fed = |x: &Var| x.rows() != Rows::One && !inside.contains(&x.node);
        let fed: IndexSet<Node> =
            inside.iter().flat_map(|&node| schedule.operands(node)).filter(is_fed).map(|x| x.node).collect();
        let (steady, scanned): (Vec<Var>, Vec<Var>) =
            fed.iter().map(|&node| nodes[0].graph.var(node)).partition(|&x| repeated(x).is_some());
        let exposed: Vec<Var> = nodes.iter().copied().filter(|node| schedule.exposed.contains(&node.node)).collect();
        let sequences = [Ok(self.mask(nodes[0])?)].into_iter().chain(scanned.iter().map(|&x| self.get(x)));
        let sequences = sequences.collect::<Result<Vec<_>>>()?;

        let outer = self.held.borrow().clone();
        self.is_stepwise.set(true);
        let written = self.step(&delays, &steady, &scanned, &exposed, || {
            nodes.iter().filter(|&&node| delay(node).is_none()).for_each(|&node| write(node))
        });
        self.is_stepwise.set(false);
        self.held.replace(outer);

        let (starts, body) = written?;
        let is_backward = usize::from(delays[0].1 < 0);
        let settings = vec![
            graph("body", body),
            int("num_scan_inputs", sequences.len()),
            ints("scan_input_axes", vec![1; sequences.len()]),
            ints("scan_input_directions", vec![is_backward; sequences.len()]),
            ints("scan_output_axes", vec![1; exposed.len()]),
            ints("scan_output_directions", vec![is_backward; exposed.len()]),
        ];
        let results = onnx.results("Scan", &[&starts[..], &sequences].concat(), settings, starts.len() + exposed.len());
        exposed.iter().zip(&results[starts.len()..]).for_each(|(&node, &wire)| self.hold(node, wire));
        Ok(())
    }

    /// The starting states, and the graph of one step. A state is zero while its sequence is in the padding, which is how
    /// a backward recurrence starts at each sequence's own end.
    fn step(
        &self,
        delays: &[(Var, isize)],
        steady: &[Var],
        scanned: &[Var],
        exposed: &[Var],
        write: impl FnOnce(),
    ) -> Result<(Vec<Wire>, super::message::Graph)> {
        let onnx = &self.onnx;
        let fresh = |x: Var| onnx.wire(&format!("{}/step", x.entry().origin.key));
        let (mut starts, mut chains) = (Vec::new(), Vec::new());
        for &(node, steps) in delays {
            let chain: Vec<Wire> = (0..steps.unsigned_abs()).map(|_| fresh(node)).collect();
            starts.extend(vec![self.expanded(onnx.number(0.0), node)?; chain.len()]);
            self.hold(node, chain[chain.len() - 1]);
            chains.push(chain);
        }
        for (&x, source) in steady.iter().filter_map(|x| Some((x, repeated(*x)?))) {
            self.hold(x, self.get(source)?);
        }
        let (is_real, steps) = (fresh(delays[0].0), scanned.iter().map(|&x| fresh(x)).collect::<Vec<_>>());
        scanned.iter().zip(&steps).for_each(|(&x, &wire)| self.hold(x, wire));
        let floats = |wires: Vec<Wire>| wires.into_iter().map(|wire| (wire, Element::Float));
        let inputs: Vec<_> = floats(chains.concat()).chain([(is_real, Element::Bool)]).chain(floats(steps)).collect();
        let body = onnx.body(&inputs, || {
            write();
            let mut results = Vec::new();
            for (&(node, _), chain) in delays.iter().zip(&chains) {
                let (is_real, next) =
                    (onnx.unsqueeze(is_real, 1..1 + node.rank()), node.graph.var(node.entry().inputs[0]));
                results.push(onnx.op("Where", &[is_real, self.get(next)?, onnx.number(0.0)]));
                results.extend(&chain[..chain.len() - 1]);
            }
            exposed.iter().map(|&node| self.get(node)).try_for_each(|wire| wire.map(|wire| results.push(wire)))?;
            Ok(results)
        })?;
        Ok((starts, body))
    }
}
