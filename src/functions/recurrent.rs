//! Recurrent layers. Each is only a cycle in the graph, just as a user's own cell is.

use super::layers::{affine, matrix};
use super::sequence::delay;
use super::{Call, Function, function};
use crate::diag::Result;
use crate::graph::{Type, Var, elements};
use crate::ops::{Cell, CellLayout, Meaning, concat};

const MOST_LAYERS: usize = 1000;
const SIGNATURE: &str = "x, units, backward=false, init=glorot_uniform(), share=None";

pub const FUNCTIONS: &[Function] = &[
    function(
        "lstm",
        SIGNATURE,
        "Long short-term memory; gives the whole output sequence. Parameters: `W` [dimension, 4·units], `H` [units, \
         4·units], `b`, in the order input, candidate, forget, output.",
        lstm,
    ),
    function(
        "gru",
        SIGNATURE,
        "A gated recurrent unit. Parameters: `W` [dimension, 3·units], `H` [units, 2·units], `H1` [units, units], \
         `b`, in the order update, reset, candidate.",
        gru,
    ),
    function(
        "rnn",
        SIGNATURE,
        "A plain recurrent layer with `tanh`. Parameters: `W` [dimension, units], `H` [units, units], `b`.",
        rnn,
    ),
    function(
        "optimized_rnnstack",
        "operand, weights, hidden_size, num_layers, bidirectional=false, recurrent_op='lstm'",
        "Layers of `'lstm'`, `'gru'`, `'rnnReLU'` or `'rnnTanh'` cells, with cuDNN's formulas and its layout of \
         `weights`, whose size an error tells.",
        stack,
    ),
];

/// A state that is fed back.
struct State<'g> {
    next: Var<'g>,
    previous: Var<'g>,
}

impl<'g> State<'g> {
    fn new(call: &Call<'_, 'g>) -> Result<Self> {
        Self::along(call, call.sequence("x")?, call.size("units")?, call.flag("backward")?)
    }

    fn along(call: &Call<'_, 'g>, x: Var<'g>, units: usize, is_backward: bool) -> Result<Self> {
        let next = call.graph.placeholder(Type::dense(x.rows(), [units]));
        Ok(Self { next, previous: delay(call, next, None, if is_backward { -1 } else { 1 })? })
    }

    fn close(self, value: Var<'g>) -> Result<Var<'g>> {
        self.next.bind(value).map(|()| value)
    }
}

/// What the input gives to each of `gates`.
fn from_input<'g>(call: &Call<'_, 'g>, gates: usize) -> Result<Var<'g>> {
    affine(call, call.sequence("x")?, gates * call.size("units")?, "W", Some("b"))
}

fn from_state<'g>(call: &Call<'_, 'g>, state: Var<'g>, name: &str, gates: usize) -> Result<Var<'g>> {
    state.times(matrix(call, name, &[state.width(), gates * state.width()])?, false)
}

fn lstm<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (driven, hidden, cell) = (from_input(call, 4)?, State::new(call)?, State::new(call)?);
    let gates = (driven + from_state(call, hidden.previous, "H", 4)?).split();
    of_layer(call, Cell::Lstm, close_lstm(gates, hidden, cell)?)
}

fn close_lstm<'g>(gates: [Var<'g>; 4], hidden: State<'g>, cell: State<'g>) -> Result<Var<'g>> {
    let [input, candidate, forget, output] = gates;
    let kept = forget.sigmoid() * cell.previous;
    let memory = cell.close(input.sigmoid() * candidate.tanh() + kept)?;
    hidden.close(memory.tanh() * output.sigmoid())
}

fn gru<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ([update, reset, candidate], hidden) = (from_input(call, 3)?.split(), State::new(call)?);
    let [own_update, own_reset] = from_state(call, hidden.previous, "H", 2)?.split();
    let candidate = (candidate + from_state(call, (reset + own_reset).sigmoid() * hidden.previous, "H1", 1)?).tanh();
    let next = (hidden.previous - candidate) * (update + own_update).sigmoid() + candidate;
    of_layer(call, Cell::Gru, hidden.close(next)?)
}

fn rnn<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (driven, hidden) = (from_input(call, 1)?, State::new(call)?);
    let next = (driven + from_state(call, hidden.previous, "H", 1)?).tanh();
    of_layer(call, Cell::Tanh, hidden.close(next)?)
}

/// Notes that `states` are those of a whole layer.
fn of_layer<'g>(call: &Call<'_, 'g>, cell: Cell, states: Var<'g>) -> Result<Var<'g>> {
    let weights =
        ["W", "b", "H", "H1"].iter().take(if cell == Cell::Gru { 4 } else { 3 }).filter_map(|name| call.declared(name));
    let operands: Vec<Var> = [call.sequence("x")?.flat()].into_iter().chain(weights).collect();
    Ok(states
        .meaning(Meaning::Recurrent { cell, layout: CellLayout::Cntk, is_backward: call.flag("backward")? }, &operands))
}

/// cuDNN's weights are, for each layer and direction, the input's and the state's matrix as [gates · units, inputs];
/// and after all those, in the same order, their biases.
fn stack<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (mut x, weights) = (call.sequence("operand")?.flat(), call.weights("weights")?.flat());
    let (units, layers) = (call.size("hidden_size")?, call.size("num_layers")?);
    if layers > MOST_LAYERS {
        return Err(call.wrong("num_layers", &format!("at most {MOST_LAYERS}")));
    }
    let cells = [
        ("lstm", (Cell::Lstm, 4)),
        ("gru", (Cell::Gru, 3)),
        ("rnnReLU", (Cell::Relu, 1)),
        ("rnnTanh", (Cell::Tanh, 1)),
    ];
    let ((cell, gates), directions) =
        (call.choice("recurrent_op", &cells)?, 1 + usize::from(call.flag("bidirectional")?));
    let (lines, inputs) = (gates * units, x.width() + (layers - 1) * directions * units + layers * units);
    if weights.width() != elements(&[directions, lines, inputs + 2 * layers]) {
        return Err(call.wrong("weights", &format!("of the shape [{}, {lines}]", directions * (inputs + 2 * layers))));
    }
    let (mut matrices, mut biases) = (0, directions * lines * inputs);
    let mut weights_for = |width: usize| {
        let next =
            |start: &mut usize, count: usize| weights.narrow(0, std::mem::replace(start, *start + count)..*start);
        (next(&mut matrices, lines * width).with_shape(&[lines, width]), next(&mut biases, lines))
    };
    for _ in 0..layers {
        let direction = |is_backward: bool| {
            let hidden = State::along(call, x, units, is_backward)?;
            let ((of_input, input_bias), (of_state, state_bias)) = (weights_for(x.width()), weights_for(units));
            let (driven, own) =
                (x.times(of_input, true)? + input_bias, hidden.previous.times(of_state, true)? + state_bias);
            let states = match cell {
                Cell::Lstm => {
                    let [input, forget, candidate, output] = (driven + own).split();
                    close_lstm([input, candidate, forget, output], hidden, State::along(call, x, units, is_backward)?)
                }
                Cell::Gru => {
                    let ([reset, update, candidate], own) = (driven.split(), own.split::<3>());
                    let candidate = (candidate + (reset + own[0]).sigmoid() * own[2]).tanh();
                    let next = (hidden.previous - candidate) * (update + own[1]).sigmoid() + candidate;
                    hidden.close(next)
                }
                Cell::Relu => hidden.close((driven + own).max(0.0)),
                Cell::Tanh => hidden.close((driven + own).tanh()),
            };
            let meaning = Meaning::Recurrent { cell, layout: CellLayout::Cudnn, is_backward };
            Ok(states?.meaning(meaning, &[x, of_input, input_bias, of_state, state_bias]))
        };
        x = concat(&[false, true].into_iter().take(directions).map(direction).collect::<Result<Vec<_>>>()?, 0)?;
    }
    Ok(x)
}
