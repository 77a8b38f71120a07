//! The elementwise functions and reductions that everything else is composed from.

/// A function of one or two numbers. Comparisons give 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Func {
    Copy,
    Neg,
    Abs,
    Sqrt,
    Exp,
    Log,
    Tanh,
    Sigmoid,
    Erf,
    Floor,
    Round(Half),
    Library(&'static Library),
    Add,
    Sub,
    Mul,
    Div,
    /// Like `Min`, it keeps a NaN of the first operand, so that `relu` hides no divergence.
    Max,
    Min,
    Equal,
    Less,
    LessEqual,
    /// The first operand where the second is not zero, else zero.
    Gate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Bf16,
    F16,
}

/// A function of the C maths library. But for the sine and cosine, it runs an element at a time on the CPU.
#[derive(Debug)]
pub struct Library {
    /// Its name in C, and so in CUDA.
    pub name: &'static str,
    pub apply: fn(f64) -> f64,
}

impl Library {
    pub const COS: Self = Self { name: "cos", apply: libm::cos };
    pub const SIN: Self = Self { name: "sin", apply: libm::sin };
}

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Func {
    pub fn is_binary(self) -> bool {
        use Func::*;
        matches!(self, Add | Sub | Mul | Div | Max | Min | Equal | Less | LessEqual | Gate)
    }

    /// The definition. A unary function ignores `b`.
    pub fn apply(self, a: f64, b: f64) -> f64 {
        let choose = |condition: bool, then: f64, otherwise: f64| if condition { then } else { otherwise };
        match self {
            Self::Copy => a,
            Self::Neg => -a,
            Self::Abs => a.abs(),
            Self::Sqrt => a.sqrt(),
            Self::Exp => a.exp(),
            Self::Log => a.ln(),
            Self::Tanh => a.tanh(),
            Self::Sigmoid => 1.0 / (1.0 + (-a).exp()),
            Self::Erf => libm::erf(a),
            Self::Floor => a.floor(),
            Self::Round(Half::Bf16) => half::bf16::from_f64(a).to_f64(),
            Self::Round(Half::F16) => half::f16::from_f64(a).to_f64(),
            Self::Library(function) => (function.apply)(a),
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Max => choose(a < b, b, a),
            Self::Min => choose(b < a, b, a),
            Self::Equal => f64::from(a == b),
            Self::Less => f64::from(a < b),
            Self::LessEqual => f64::from(a <= b),
            Self::Gate => choose(b != 0.0, a, 0.0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    Max,
}

impl Fold {
    pub fn identity(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Max => f64::NEG_INFINITY,
        }
    }

    /// A NaN on either side stays, so that no reduction hides a divergence.
    #[inline(always)]
    pub fn combine(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Sum => a + b,
            Self::Max if a.is_nan() || b < a => a,
            Self::Max => b,
        }
    }
}
