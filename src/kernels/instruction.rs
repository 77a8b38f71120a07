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
    /// Asks for a later tile of a port, and says whether it will be written.
    Prefetch(usize, bool),
    /// Adds the first port's values times the second's one number.
    AddScaled(usize, usize),
    /// The accumulator is the first operand, unless they are swapped.
    Binary(Func, usize, bool),
}

/// How a port's vectors lie in a whole tile, as far as that makes it cheaper to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// They follow each other.
    Contiguous,
    /// All lanes of all are one number.
    Scalar,
    /// They are some distance apart.
    Strided,
    /// All are the same vector.
    Repeated,
    /// Each has one number in all lanes.
    Splat,
    /// In any way, and the tile may be cut short.
    Any,
}

/// What a routine does. Operands and directions that are common have their own, which then contain no branches.
#[derive(Clone, Copy, PartialEq)]
pub enum Routine {
    Binary(Func, bool, Reach),
    Unary(Func),
    Square,
    Load(Reach),
    Store(Reach),
    AddScaled(Reach),
    /// Sums into one vector, or the lanes of each.
    Sum(Reach),
    Prefetch(bool, Reach),
    /// Looks at the instruction.
    General,
}

impl Routine {
    /// Its function, and whether that has its operands swapped or it prefetches for writing.
    pub const fn arguments(self) -> (Func, bool) {
        match self {
            Self::Binary(func, swapped, _) => (func, swapped),
            Self::Unary(func) => (func, false),
            _ => (Func::Copy, matches!(self, Self::Prefetch(true, _))),
        }
    }

    pub const fn reach(self) -> Reach {
        use Routine::*;
        match self {
            Binary(.., reach) | Load(reach) | Store(reach) | AddScaled(reach) | Sum(reach) | Prefetch(_, reach) => {
                reach
            }
            Unary(_) | Square | General => Reach::Any,
        }
    }
}

pub const ROUTINES: [Routine; 79] = {
    use Func::*;
    use Reach::*;
    let common = [(Add, false), (Mul, false), (Sub, false), (Sub, true), (Gate, true)];
    #[rustfmt::skip]
    let others = [
        (Equal, false), (Div, false), (Max, false), (Min, false), (Less, false), (LessEqual, false), (Gate, false),
        (Div, true), (Max, true), (Min, true), (Less, true), (LessEqual, true),
    ];
    #[rustfmt::skip]
    let rest = {
        use Routine::*;
        [
            Unary(Neg), Unary(Abs), Unary(Sqrt), Unary(Exp), Unary(Log), Unary(Tanh), Unary(Sigmoid), Unary(Erf), Square,
            Load(Contiguous), Load(Scalar), Load(Strided), Load(Repeated), Load(Splat), Load(Any),
            Store(Contiguous), Store(Strided), Store(Any), AddScaled(Contiguous), AddScaled(Strided),
            Sum(Repeated), Sum(Splat), Prefetch(false, Contiguous), Prefetch(true, Contiguous),
            Prefetch(false, Strided), Prefetch(true, Strided), Binary(Add, false, Any), Binary(Mul, false, Any),
            Binary(Gate, false, Strided), General,
        ]
    };
    let reaches = [Contiguous, Scalar, Strided, Repeated, Splat];
    let (mut all, mut at) = ([Routine::General; 79], 0);
    while at < all.len() {
        let (after_common, after_others) = (5 * common.len(), 5 * common.len() + 2 * others.len());
        all[at] = if at < after_common {
            Routine::Binary(common[at / 5].0, common[at / 5].1, reaches[at % 5])
        } else if at < after_others {
            let other = at - after_common;
            Routine::Binary(others[other / 2].0, others[other / 2].1, reaches[other % 2])
        } else {
            rest[at - after_others]
        };
        at += 1;
    }
    all
};

/// An instruction with one number that selects its whole routine, since decoding is most of an interpreter's cost.
pub struct Decoded {
    pub routine: u8,
    pub port: usize,
    pub instruction: Instruction,
}

impl Instruction {
    pub fn decoded(self, reach: impl Fn(usize) -> Reach) -> Decoded {
        let (wanted, port) = match self {
            Self::Load(port) => (Routine::Load(reach(port)), port),
            Self::Store(port) if matches!(reach(port), Reach::Contiguous | Reach::Strided) => {
                (Routine::Store(reach(port)), port)
            }
            Self::Store(port) => (Routine::Store(Reach::Any), port),
            Self::Fold(Fold::Sum, port) if reach(port) == Reach::Scalar => (Routine::Sum(Reach::Splat), port),
            Self::Fold(Fold::Sum, port) => (Routine::Sum(reach(port)), port),
            Self::Fold(_, port) => (Routine::General, port),
            Self::Unary(func) => (Routine::Unary(func), 0),
            Self::Square => (Routine::Square, 0),
            Self::Prefetch(port, writes) => (Routine::Prefetch(writes, reach(port)), port),
            Self::AddScaled(port, _) => (Routine::AddScaled(reach(port)), port),
            Self::Binary(func, port, swapped) => {
                let commutes = matches!(func, Func::Add | Func::Mul | Func::Equal);
                (Routine::Binary(func, swapped && !commutes, reach(port)), port)
            }
        };
        let routine = ROUTINES.iter().position(|&routine| routine == wanted).unwrap_or(ROUTINES.len() - 1);
        Decoded { routine: routine as u8, port, instruction: self }
    }
}
