//! Recurrent layers. Each is only a cycle in the graph, just as a user's own cell is.

use super::layers::{affine, matrix};
use super::sequence::delay;
use super::{Call, Function, function};
use crate::diag::Result;
use crate::graph::{Type, Var};

const SIGNATURE: &str = "x, units, backward=false, init=glorot_uniform(), share=None";

pub const FUNCTIONS: &[Function] = &[
    function(
        "lstm",
        SIGNATURE,
        "Long short-term memory; gives the whole output sequence. Parameters: `W` [dimension, 4·units], `H` [units, 4·units], `b`, in the order input, candidate, forget, output.",
        lstm,
    ),
    function(
        "gru",
        SIGNATURE,
        "A gated recurrent unit. Parameters: `W` [dimension, 3·units], `H` [units, 2·units], `H1` [units, units], `b`, in the order update, reset, candidate.",
        gru,
    ),
    function(
        "rnn",
        SIGNATURE,
        "A plain recurrent layer with `tanh`. Parameters: `W` [dimension, units], `H` [units, units], `b`.",
        rnn,
    ),
];

/// A state that is fed back.
struct State<'g> {
    next: Var<'g>,
    previous: Var<'g>,
}

impl<'g> State<'g> {
    fn new(call: &Call<'_, 'g>) -> Result<Self> {
        let next = call.graph.placeholder(Type::dense(call.sequence("x")?.rows(), [call.size("units")?]));
        Ok(Self { next, previous: delay(call, next, None, if call.flag("backward")? { -1 } else { 1 })? })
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
    let [input, candidate, forget, output] = (driven + from_state(call, hidden.previous, "H", 4)?).split();
    let kept = forget.sigmoid() * cell.previous;
    let memory = cell.close(input.sigmoid() * candidate.tanh() + kept)?;
    hidden.close(memory.tanh() * output.sigmoid())
}

fn gru<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ([update, reset, candidate], hidden) = (from_input(call, 3)?.split(), State::new(call)?);
    let [own_update, own_reset] = from_state(call, hidden.previous, "H", 2)?.split();
    let candidate = (candidate + from_state(call, (reset + own_reset).sigmoid() * hidden.previous, "H1", 1)?).tanh();
    let next = (hidden.previous - candidate) * (update + own_update).sigmoid() + candidate;
    hidden.close(next)
}

fn rnn<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (driven, hidden) = (from_input(call, 1)?, State::new(call)?);
    let next = (driven + from_state(call, hidden.previous, "H", 1)?).tanh();
    hidden.close(next)
}
