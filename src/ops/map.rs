//! Elementwise functions with broadcasting. `Func::Copy` to a larger type is how a value is broadcast on its own.

use std::sync::Arc;

use candle_core::{DType, Tensor};

use super::{Link, Transpose, no_gradient};
use crate::diag::{Error, Result};
use crate::graph::{Call, Gradients, Op, Rows, Rule, Site, Tally, Type, Value, Var, broadcast, padded_to_rank};
use crate::kernels::{Func, Half};

#[derive(Clone, Copy, Debug)]
pub struct Map(pub Func);

impl Op for Map {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let dims = call.dims();
        let operand = |index: usize| {
            let tensor = call.dense(index);
            let own = [&tensor.dims()[..1], &padded_to_rank(&tensor.dims()[1..], dims.len() - 1)].concat();
            tensor.reshape(own)?.broadcast_as(&dims[..])?.contiguous()
        };
        let (a, b) = (operand(0)?, operand(call.inputs.len() - 1)?);
        let flag = |mask: Tensor| mask.to_dtype(call.dtype);
        let result = match self.0 {
            Func::Copy => Ok(a),
            Func::Neg => a.neg(),
            Func::Abs => a.abs(),
            Func::Sqrt => a.sqrt(),
            Func::Exp => a.exp(),
            Func::Log => a.log(),
            Func::Tanh => a.tanh(),
            Func::Sigmoid => (a.neg()?.exp()? + 1.0)?.recip(),
            Func::Erf => a.erf(),
            Func::Floor => a.floor(),
            Func::Round(Half::Bf16) => a.to_dtype(DType::BF16)?.to_dtype(call.dtype),
            Func::Round(Half::F16) => a.to_dtype(DType::F16)?.to_dtype(call.dtype),
            Func::Library(function) => Ok(call.tensor(call.host(0)?.into_iter().map(function.apply).collect())?),
            Func::Add => a + b,
            Func::Sub => a - b,
            Func::Mul => a * b,
            Func::Div => a / b,
            Func::Max => a.lt(&b)?.where_cond(&b, &a),
            Func::Min => b.lt(&a)?.where_cond(&b, &a),
            Func::Equal => flag(a.eq(&b)?),
            Func::Less => flag(a.lt(&b)?),
            Func::LessEqual => flag(a.le(&b)?),
            Func::Gate => b.ne(0.0)?.where_cond(&a, &a.zeros_like()?),
        };
        Ok(vec![result?.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let (a, b, y, up) = (at.inputs[0], at.inputs[at.inputs.len() - 1], at.result, at.upstream);
        let slopes = match self.0 {
            Func::Copy => vec![up],
            Func::Round(_) => vec![up.unary(self.0)],
            Func::Neg => vec![-up],
            Func::Abs => vec![up * a.sign()],
            Func::Sqrt => vec![up * 0.5 / y],
            Func::Exp => vec![up * y],
            Func::Log => vec![up / a],
            Func::Tanh => vec![(1.0 - y * y) * up],
            Func::Sigmoid => vec![(1.0 - y) * y * up],
            Func::Erf => vec![(-(a * a)).exp() * std::f64::consts::FRAC_2_SQRT_PI * up],
            Func::Add => vec![up, up],
            Func::Sub => vec![up, -up],
            Func::Mul => vec![up * b, up * a],
            Func::Div => vec![up / b, -(up * y / b)],
            // A tie goes to the second operand, so that `max(x, 0)` has no slope at 0.
            Func::Max if b.as_number() == Some(0.0) => vec![up.only_where(y)],
            Func::Max => vec![up.only_where(y.greater(b)), up.only_where(y.less_equal(b))],
            Func::Min => vec![up.only_where(y.less(b)), up.only_where(y.greater_equal(b))],
            Func::Gate => vec![up.only_where(b)],
            Func::Floor | Func::Equal | Func::Less | Func::LessEqual => vec![],
            Func::Library(function) => return no_gradient(function.name),
        };
        Ok(slopes.into_iter().map(Some).collect())
    }
}

/// Brings operands onto one dynamic axis. Those with none stay as they are.
pub fn align_rows<'g>(operands: &[Var<'g>]) -> Result<(Rows, Vec<Var<'g>>)> {
    let rows = operands.iter().map(|operand| operand.rows()).max().unwrap_or(Rows::One);
    let aligned = operands.iter().map(|&operand| match (operand.rows(), rows) {
        (Rows::Batch, Rows::Steps(_)) => operand.take(Link::Owner, rows),
        (Rows::Steps(own), Rows::Steps(other)) if own != other => {
            let axes = operand.graph.axes();
            let message = format!(
                "the operands lie on different sequence axes, '{}' and '{}'",
                axes[own.0].name, axes[other.0].name
            );
            Err(Error::input(message).hint("if their lengths are equal, use `reconcile_dynamic_axes(x, like)`"))
        }
        _ => Ok(operand),
    });
    Ok((rows, aligned.collect::<Result<_>>()?))
}

/// Applies an elementwise `function` beneath a transposition that only moves the channels first.
///
/// Convolutions work channels last. This lets their result stay so up to the next one, where the two transpositions cancel.
pub fn in_any_layout<'g>(
    operands: &[Var<'g>],
    function: impl FnOnce(&[Var<'g>]) -> Result<Var<'g>>,
) -> Result<Var<'g>> {
    let shape = operands.iter().try_fold(Vec::new(), |shape, operand| broadcast(&shape, &operand.shape()))?;
    let is_veiled = |operand: &Var| {
        operand.shape() == shape && operand.made_by::<Transpose>().is_some_and(|(op, _)| op.puts_channels_first())
    };
    if !operands.iter().any(is_veiled) {
        return function(operands);
    }
    let unveil = |operand: &Var<'g>| match operand.rank() {
        0 => Ok(*operand),
        _ => Ok(operand.reshape(&padded_to_rank(&operand.shape(), shape.len()))?.channels_last()),
    };
    Ok(function(&operands.iter().map(unveil).collect::<Result<Vec<_>>>()?)?.channels_first())
}

fn map<'g>(func: Func, operands: &[Var<'g>]) -> Result<Var<'g>> {
    let graph = operands[0].graph;
    let (a, b) = (operands[0], operands[operands.len() - 1]);
    match (func, a.literal(), b.literal()) {
        (_, Some(a), Some(b)) => return Ok(graph.number(func.apply(a, b))),
        (Func::Mul | Func::Div, _, Some(1.0)) | (Func::Add | Func::Sub, _, Some(0.0)) => return Ok(a),
        (Func::Mul, Some(1.0), _) | (Func::Add, Some(0.0), _) => return Ok(b),
        _ => {}
    }
    in_any_layout(operands, |operands| {
        let (rows, operands) = align_rows(&operands.iter().map(|operand| operand.dense()).collect::<Vec<_>>())?;
        let shape = broadcast(&operands[0].shape(), &operands[operands.len() - 1].shape())?;
        Ok(graph.apply(Map(func), &operands, Type::dense(rows, shape)))
    })
}

impl<'g> Var<'g> {
    pub fn unary(self, func: Func) -> Self {
        self.graph.defer(map(func, &[self]), self)
    }

    pub fn binary(self, func: Func, other: Self) -> Self {
        self.graph.defer(map(func, &[self, other]), self)
    }

    /// Broadcasts to `ty`.
    pub fn expand(self, ty: &Type) -> Result<Self> {
        let ty = Type::dense(ty.rows, ty.shape.clone());
        let source = match (self.rows(), ty.rows) {
            (Rows::Batch, Rows::Steps(_)) => self.dense().take(Link::Owner, ty.rows)?,
            _ => self.dense(),
        };
        if broadcast(&source.shape(), &ty.shape)? != ty.shape || ![Rows::One, ty.rows].contains(&source.rows()) {
            return Err(Error::input(format!(
                "a value of shape {:?} cannot be spread to {:?} on these axes",
                self.shape(),
                ty.shape
            )));
        }
        Ok(if source.ty() == ty { source } else { self.graph.apply(Map(Func::Copy), &[source], ty) })
    }

    /// The same on the dynamic axes `rows`.
    pub fn on_rows(self, rows: Rows) -> Result<Self> {
        if self.rows() == rows { Ok(self) } else { self.expand(&Type::dense(rows, self.shape())) }
    }

    /// A value of this type with `number` in every element.
    pub fn filled(self, number: f64) -> Self {
        self.graph.apply(Map(Func::Copy), &[self.graph.number(number)], Type::dense(self.rows(), self.shape()))
    }

    /// The number that this is, if it has no axes.
    pub fn literal(self) -> Option<f64> {
        self.as_number().filter(|_| self.ty() == Type::scalar())
    }

    /// The number in every element, if that is how this was made.
    pub fn filling(self) -> Option<f64> {
        let spread =
            || self.made_by::<Map>().filter(|(op, _)| op.0 == Func::Copy).and_then(|(_, inputs)| inputs[0].as_number());
        self.as_number().or_else(spread)
    }

    /// A node of its own with the same value, which can carry notes. It costs nothing at run time.
    fn twin(self) -> Self {
        let source = self.dense();
        self.graph.apply(Map(Func::Copy), &[source], source.ty())
    }

    /// The same value, whose gradient reaches `inputs` by `gradient` alone. That gets the upstream gradient and `saved`.
    pub fn with_gradient(
        self,
        inputs: &[Self],
        saved: &[Self],
        gradient: impl for<'a> Fn(Var<'a>, &[Var<'a>]) -> Result<Vec<Var<'a>>> + Send + Sync + 'static,
    ) -> Self {
        let nodes = |vars: &[Self]| vars.iter().map(|var| var.node).collect();
        self.twin().edit(|entry| {
            entry.rule = Some(Rule { inputs: nodes(inputs), saved: nodes(saved), gradient: Arc::new(gradient) })
        })
    }

    pub fn stop_gradient(self) -> Self {
        if self.is_sparse() { self } else { self.with_gradient(&[], &[], |_, _| Ok(Vec::new())) }
    }

    /// The same value, noted as the sum or the mean over the samples on `rows`.
    pub fn tallied(self, rows: Rows, is_mean: bool) -> Self {
        self.twin().edit(|entry| entry.tally = Some(Tally { rows, is_mean }))
    }
}
