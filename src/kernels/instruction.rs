//! The instructions of the machine in `machine.rs`, and the numbers of the routines that carry them out.

use super::{Fold, Func};

/// Operands are indices of ports.
#[derive(Clone, Copy, Debug)]
pub enum Instruction {
    Load(usize),
    Store(usize),
    Fold(Fold, usize),
    Unary(Func),
    Square,
    /// Asks for a later tile of a contiguous port, and says whether it will be written.
    Prefetch(usize, bool),
    /// Adds the first port's values times the second's one number.
    AddScaled(usize, usize),
    /// The accumulator is the first operand, unless they are swapped.
    Binary(Func, usize, bool),
}

/// What a port is, as far as that makes it cheaper to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// A tile's vectors follow each other, and all are real.
    Contiguous,
    Scalar,
    Memory,
}

/// An instruction with one number that selects its whole routine, since decoding is most of an interpreter's cost.
pub struct Decoded {
    pub routine: u8,
    pub port: usize,
    pub instruction: Instruction,
}

#[rustfmt::skip]
pub const BINARY: [(Func, bool); 17] = {
    use Func::*;
    let (plain, swapped) = (false, true);
    [
        (Add, plain), (Mul, plain), (Equal, plain), (Sub, plain), (Div, plain), (Max, plain), (Min, plain), (Less, plain), (LessEqual, plain), (Gate, plain),
        (Sub, swapped), (Div, swapped), (Max, swapped), (Min, swapped), (Less, swapped), (LessEqual, swapped), (Gate, swapped),
    ]
};
pub const UNARY: [Func; 8] =
    [Func::Neg, Func::Abs, Func::Sqrt, Func::Exp, Func::Log, Func::Tanh, Func::Sigmoid, Func::Erf];

/// Routines are numbered: `BINARY` with a contiguous operand, `BINARY` with a scalar, `UNARY`, and then these.
pub const FIRST_UNARY: u8 = 2 * BINARY.len() as u8;
pub const RECALL: u8 = FIRST_UNARY + UNARY.len() as u8;
pub const KEEP: u8 = RECALL + 1;
pub const SQUARE: u8 = RECALL + 2;
pub const LOAD: u8 = RECALL + 3;
pub const STORE: u8 = RECALL + 4;
pub const ADD_SCALED: u8 = RECALL + 5;
pub const PREFETCH: u8 = RECALL + 6;
pub const PREFETCH_TO_WRITE: u8 = RECALL + 7;
pub const GENERAL: u8 = RECALL + 8;

impl Instruction {
    pub fn decoded(self, reach: impl Fn(usize) -> Reach) -> Decoded {
        let (routine, port) = match self {
            Self::Load(port) => (if reach(port) == Reach::Contiguous { RECALL } else { LOAD }, port),
            Self::Store(port) => (if reach(port) == Reach::Contiguous { KEEP } else { STORE }, port),
            Self::Fold(_, port) => (GENERAL, port),
            Self::Unary(func) => {
                (UNARY.iter().position(|&other| other == func).map_or(GENERAL, |at| FIRST_UNARY + at as u8), 0)
            }
            Self::Square => (SQUARE, 0),
            Self::Prefetch(port, writes) => (PREFETCH + u8::from(writes), port),
            Self::AddScaled(port, _) => (if reach(port) == Reach::Contiguous { ADD_SCALED } else { GENERAL }, port),
            Self::Binary(func, port, swapped) => {
                let find = |swapped| BINARY.iter().position(|&other| other == (func, swapped));
                let at = find(swapped).or(find(false)).filter(|_| reach(port) != Reach::Memory);
                (at.map_or(GENERAL, |at| (at + reach(port) as usize * BINARY.len()) as u8), port)
            }
        };
        Decoded { routine, port, instruction: self }
    }
}
