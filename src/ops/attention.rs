//! Scaled dot-product attention within each sequence, over packed rows.

use candle_core::{D, Tensor};

use super::no_gradient;
use crate::diag::Result;
use crate::graph::{Axis, Call, Gradients, Op, Site, Value, Var};

/// Of queries, keys and values, each with its heads side by side in a row.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub heads: usize,
    pub causal: bool,
    pub query_axis: Axis,
    pub key_axis: Axis,
}

/// From queries, keys, values and the upstream gradient to the gradients of the first three.
#[derive(Clone, Copy, Debug)]
pub struct AttentionGradient(pub Attention);

/// One sequence's operands as `[heads, steps, depth]`, with the attention weights and their scale.
struct Heads {
    operands: Vec<Tensor>,
    weights: Tensor,
    scale: f64,
}

/// Along the last axis.
pub(super) fn softmax(scores: &Tensor) -> candle_core::Result<Tensor> {
    let powers = scores.broadcast_sub(&scores.max_keepdim(D::Minus1)?)?.exp()?;
    powers.broadcast_div(&powers.sum_keepdim(D::Minus1)?)
}

impl Attention {
    /// Operands and results 1 and 2 lie on the keys' axis, the others on the queries'.
    fn axis_of(&self, index: usize) -> Axis {
        if matches!(index, 1 | 2) { self.key_axis } else { self.query_axis }
    }

    fn each_sequence(
        &self,
        call: &Call,
        count: usize,
        compute: impl Fn(&Heads) -> candle_core::Result<Vec<Tensor>>,
    ) -> Result<Vec<Value>> {
        let width = call.result.width();
        let results = (0..count).map(|index| call.dense(index).zeros_like()).collect::<Result<Vec<_>, _>>();
        let mut results = results?;
        let (mut pieces, mut places) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for sequence in 0..call.context.sequences() {
            let rows = |index: usize| call.context.layout(self.axis_of(index)).rows_of(sequence).map(|row| row as u32);
            let (queries, keys) = (rows(0).count(), rows(1).count());
            if queries == 0 || keys == 0 {
                continue;
            }
            let split = |index: usize| -> Result<Tensor> {
                let steps = call.dense(index).index_select(&call.indices(rows(index))?, 0)?;
                Ok(steps.reshape(((), self.heads, width / self.heads))?.transpose(0, 1)?.contiguous()?)
            };
            let operands = (0..call.inputs.len()).map(split).collect::<Result<Vec<_>>>()?;
            let scale = (self.heads as f64 / width as f64).sqrt();
            let hidden = (0..queries * keys)
                .map(|at| if self.causal && at % keys > at / keys { f64::NEG_INFINITY } else { 0.0 });
            let scores = (operands[0].matmul(&operands[1].t()?)? * scale)?
                .broadcast_add(&call.tensor(hidden.collect())?.reshape((queries, keys))?)?;
            let weights = softmax(&scores)?;
            for (index, heads) in compute(&Heads { operands, weights, scale })?.into_iter().enumerate() {
                pieces[index].push(heads.transpose(0, 1)?.reshape(((), width))?);
                places[index].extend(rows(index));
            }
        }
        for ((result, pieces), places) in
            results.iter_mut().zip(pieces).zip(places).filter(|((_, pieces), _)| !pieces.is_empty())
        {
            *result = result.index_add(&call.indices(places)?, &Tensor::cat(&pieces, 0)?, 0)?;
        }
        Ok(results.into_iter().map(Value::from).collect())
    }
}

impl Op for Attention {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        self.each_sequence(call, 1, |heads| Ok(vec![heads.weights.matmul(&heads.operands[2])?]))
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let operands = [&at.inputs[..], &[at.upstream]].concat();
        let of_queries = at.result.graph.apply(AttentionGradient(*self), &operands, at.inputs[0].ty());
        Ok(vec![
            Some(of_queries),
            Some(of_queries.extra(1, at.inputs[1].ty())),
            Some(of_queries.extra(2, at.inputs[2].ty())),
        ])
    }

    fn is_rowwise(&self) -> bool {
        false
    }
}

impl Op for AttentionGradient {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        self.0.each_sequence(call, 3, |Heads { operands, weights, scale }| {
            let (queries, keys, values, upstream) = (&operands[0], &operands[1], &operands[2], &operands[3]);
            let of_weights = upstream.matmul(&values.t()?)?;
            let centred = of_weights.broadcast_sub(&(&of_weights * weights)?.sum_keepdim(D::Minus1)?)?;
            let of_scores = ((centred * weights)? * *scale)?;
            Ok(vec![of_scores.matmul(keys)?, of_scores.t()?.matmul(queries)?, weights.t()?.matmul(upstream)?])
        })
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        no_gradient("the gradient of attention")
    }

    fn is_rowwise(&self) -> bool {
        false
    }
}

impl<'g> Var<'g> {
    /// What these queries find among `keys` and `values`. All three are vectors of one width that `heads` divides.
    pub fn attend(self, keys: Self, values: Self, heads: usize, causal: bool) -> Result<Self> {
        let op = Attention { heads, causal, query_axis: self.sequence_axis()?, key_axis: keys.sequence_axis()? };
        Ok(self.graph.apply(op, &[self, keys, values], self.ty()))
    }
}
