//! Arithmetic on [`Var`]s, so that formulas read as formulas. A mismatch surfaces in [`Graph::check`].

use crate::graph::{Graph, Var};
use crate::kernels::Func;

/// A node or a plain number.
pub trait Operand<'g>: Copy {
    fn on(self, graph: &'g Graph) -> Var<'g>;
}

impl<'g> Operand<'g> for Var<'g> {
    fn on(self, _: &'g Graph) -> Var<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn on(self, graph: &'g Graph) -> Var<'g> {
        graph.number(self)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<'g, T: Operand<'g>> std::ops::$name<T> for Var<'g> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(Func::$name, other.on(self.graph))
            }
        }

        impl<'g> std::ops::$name<Var<'g>> for f64 {
            type Output = Var<'g>;
            fn $method(self, other: Var<'g>) -> Var<'g> {
                other.graph.number(self).binary(Func::$name, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl std::ops::Neg for Var<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Func::Neg)
    }
}

macro_rules! methods {
    (unary: $($unary:ident $unary_func:ident),*; binary: $($binary:ident $binary_func:ident),*) => {
        impl<'g> Var<'g> {
            $(pub fn $unary(self) -> Self {
                self.unary(Func::$unary_func)
            })*
            $(pub fn $binary(self, other: impl Operand<'g>) -> Self {
                self.binary(Func::$binary_func, other.on(self.graph))
            })*
        }
    };
}
methods! {
    unary: abs Abs, sqrt Sqrt, exp Exp, log Log, tanh Tanh, sigmoid Sigmoid, erf Erf, floor Floor;
    binary: max Max, min Min, equal Equal, less Less, less_equal LessEqual, only_where Gate
}

impl<'g> Var<'g> {
    pub fn greater(self, other: impl Operand<'g>) -> Self {
        other.on(self.graph).less(self)
    }

    pub fn greater_equal(self, other: impl Operand<'g>) -> Self {
        other.on(self.graph).less_equal(self)
    }

    pub fn is_zero(self) -> Self {
        self.equal(0.0)
    }

    pub fn sign(self) -> Self {
        self.greater(0.0) - self.less(0.0)
    }

    pub fn square(self) -> Self {
        self * self
    }

    /// `then` where this is not zero, else `otherwise`. What is not chosen has no effect, even if it is not finite.
    pub fn select(self, then: impl Operand<'g>, otherwise: impl Operand<'g>) -> Self {
        then.on(self.graph).only_where(self) + otherwise.on(self.graph).only_where(self.is_zero())
    }
}
