//! Values that the host computes: run-time numbers, and functions that candle's ops cannot express.

use std::fmt;
use std::sync::Arc;

use super::Meaning;
use crate::diag::Result;
use crate::graph::{Call, Context, Gradients, Graph, Op, Rows, Site, Type, Value, Var};

/// A value each of whose rows is one number that follows from the run-time context. An operand only says what must
/// come first.
#[derive(Clone)]
pub struct Dial(pub Arc<DialFn>);

type DialFn = dyn Fn(&Context, usize) -> f64 + Send + Sync;

impl fmt::Debug for Dial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Dial")
    }
}

impl Op for Dial {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        Ok(vec![call.tensor(call.rows.clone().map(|row| self.0(call.context, row)).collect())?.into()])
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        Ok(Vec::new())
    }
}

/// The operands of a host function, each flat and in the order of its rows.
pub struct HostCall<'a> {
    pub inputs: Vec<Vec<f64>>,
    pub context: &'a Context,
}

type HostFn = dyn Fn(&HostCall) -> Result<Vec<f64>> + Send + Sync;

/// Its result counts as a constant: a caller that wants a gradient computes it on the host too, and attaches it.
struct Host {
    name: &'static str,
    is_rowwise: bool,
    function: Box<HostFn>,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Op for Host {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let inputs = (0..call.inputs.len()).map(|index| call.host(index)).collect::<Result<_>>()?;
        Ok(vec![call.tensor((self.function)(&HostCall { inputs, context: call.context })?)?.into()])
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        Ok(Vec::new())
    }

    fn is_rowwise(&self) -> bool {
        self.is_rowwise
    }
}

impl Graph {
    /// A scalar that is worked out anew for each run, once the layout of `rows` is known.
    pub fn dial(&self, rows: Rows, value: impl Fn(&Context) -> f64 + Send + Sync + 'static) -> Var<'_> {
        let after: Vec<Var> = self.lengths_of(rows).into_iter().map(|lengths| self.var(lengths)).collect();
        self.apply(Dial(Arc::new(move |context, _| value(context))), &after, Type::scalar())
    }

    /// A scalar for each row.
    pub fn row_dial(&self, rows: Rows, value: impl Fn(&Context, usize) -> f64 + Send + Sync + 'static) -> Var<'_> {
        self.apply(Dial(Arc::new(value)), &[], Type::dense(rows, []))
    }

    /// Of all workers together.
    pub fn row_count(&self, rows: Rows) -> Var<'_> {
        if rows == Rows::One {
            self.number(1.0)
        } else {
            self.dial(rows, move |context| context.total_rows(rows) as f64).meaning(Meaning::RowCount(rows), &[])
        }
    }

    /// The number of each row within its sequence, from 0.
    pub fn step_numbers(&self, rows: Rows) -> Var<'_> {
        self.row_dial(rows, move |context, row| context.cell(rows, row).1 as f64).meaning(Meaning::StepNumber, &[])
    }

    /// 0, 1, 2… `length - 1`, as a vector.
    pub fn counting(&self, length: usize) -> Var<'_> {
        let positions = self.push(crate::graph::Source::Counting, &[], Type::dense(Rows::One, [length]));
        self.defer(super::gather::check_indexable(length).map(|()| positions), positions)
    }

    pub fn on_host(
        &self,
        name: &'static str,
        inputs: &[Var],
        result: Type,
        is_rowwise: bool,
        function: impl Fn(&HostCall) -> Result<Vec<f64>> + Send + Sync + 'static,
    ) -> Var<'_> {
        let inputs: Vec<Var> = inputs.iter().map(|input| input.dense()).collect();
        self.apply(Host { name, is_rowwise, function: Box::new(function) }, &inputs, Type { sparse: false, ..result })
    }
}
