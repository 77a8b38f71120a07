//! The arguments of one call: reading them with errors that point at them, and naming what the call stores.

use std::cell::OnceCell;

use super::{Arg, Given, Scope, Target};
use crate::diag::{Error, Result};
use crate::graph::{Graph, Initializer, Role, Rows, Store, Var, elements};
use crate::seed::Seed;

/// The most elements of one value. Indices into a row are 32 bits wide.
const MOST_ELEMENTS: usize = u32::MAX as usize;
pub(super) const MOST_AXES: usize = 16;

pub struct Call<'a, 'g> {
    pub graph: &'g Graph,
    pub target: &'a Target<'a, 'g>,
    pub scope: &'a Scope,
    function: &'a str,
    arguments: Vec<Given<'g>>,
    /// What this call's stored values are named after.
    prefix: OnceCell<String>,
}

impl<'a, 'g> Call<'a, 'g> {
    pub fn new(target: &'a Target<'a, 'g>, scope: &'a Scope, function: &'a str, arguments: Vec<Given<'g>>) -> Self {
        Self { graph: target.graph, target, scope, function, arguments, prefix: OnceCell::new() }
    }

    fn given(&self, name: &str) -> Option<&Given<'g>> {
        self.arguments.iter().find(|argument| argument.keyword.as_deref() == Some(name))
    }

    /// `Arg::None` too if the signature lacks it.
    pub fn arg(&self, name: &str) -> &Arg<'g> {
        self.given(name).map_or(&Arg::None, |argument| &argument.value)
    }

    pub fn has(&self, name: &str) -> bool {
        !matches!(self.arg(name), Arg::None)
    }

    /// Makes `error` point at an argument.
    pub fn blame(&self, name: &str, error: Error) -> Error {
        error.at(self.given(name).and_then(|argument| argument.span.clone()))
    }

    /// The error that an argument is not `what` it must be.
    pub fn wrong(&self, name: &str, what: &str) -> Error {
        self.blame(
            name,
            Error::input(format!(
                "`{name}` of `{}` must be {what}, but it is {}",
                self.function,
                self.arg(name).describe()
            )),
        )
    }

    pub fn read<T>(&self, name: &str, what: &str, read: impl FnOnce(&Arg<'g>) -> Option<T>) -> Result<T> {
        read(self.arg(name)).ok_or_else(|| self.wrong(name, what))
    }

    /// `None` if the argument is.
    pub fn optional<T>(&self, name: &str, read: impl FnOnce(&Self, &str) -> Result<T>) -> Result<Option<T>> {
        self.has(name).then(|| read(self, name)).transpose()
    }

    pub fn node(&self, name: &str) -> Result<Var<'g>> {
        self.arg(name).node(self.graph).map_err(|error| self.blame(name, error))
    }

    pub fn nodes(&self, name: &str) -> Result<Vec<Var<'g>>> {
        self.arg(name).items().iter().map(|item| item.node(self.graph)).collect()
    }

    /// A node that has a sequence axis.
    pub fn sequence(&self, name: &str) -> Result<Var<'g>> {
        let node = self.node(name)?;
        node.sequence_axis().map(|_| node).map_err(|error| self.blame(name, error))
    }

    /// A node without dynamic axes, as weights are.
    pub fn weights(&self, name: &str) -> Result<Var<'g>> {
        Some(self.node(name)?)
            .filter(|node| node.rows() == Rows::One)
            .ok_or_else(|| self.wrong(name, "a parameter or a constant"))
    }

    pub fn number(&self, name: &str) -> Result<f64> {
        self.read(name, "a number", Arg::number)
    }

    pub fn positive(&self, name: &str) -> Result<f64> {
        self.read(name, "a number above 0", |arg| arg.number().filter(|&number| number > 0.0))
    }

    pub fn fraction(&self, name: &str) -> Result<f64> {
        self.read(name, "a number from 0 to 1", |arg| arg.number().filter(|number| (0.0..=1.0).contains(number)))
    }

    pub fn integer(&self, name: &str) -> Result<isize> {
        self.read(name, "a whole number", Arg::integer)
    }

    /// A single number counts as a list of one.
    pub fn integers(&self, name: &str) -> Result<Vec<isize>> {
        self.read(name, "a whole number or a list of them", |arg| arg.items().iter().map(Arg::integer).collect())
    }

    pub fn count(&self, name: &str) -> Result<usize> {
        self.read(name, "a whole number from 0", |arg| usize::try_from(arg.integer()?).ok())
    }

    pub fn size(&self, name: &str) -> Result<usize> {
        self.read(name, "a whole number from 1 to 2³² − 1", as_size)
    }

    pub fn sizes(&self, name: &str) -> Result<Vec<usize>> {
        let sizes: Vec<usize> = self.read(name, "a whole number from 1 to 2³² − 1, or a list of them", |arg| {
            arg.items().iter().map(as_size).collect()
        })?;
        check_size(&sizes).map(|()| sizes).map_err(|error| self.blame(name, error))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.read(name, "true or false", as_flag)
    }

    pub fn flags(&self, name: &str) -> Result<Vec<bool>> {
        self.read(name, "true, false or a list of them", |arg| arg.items().iter().map(as_flag).collect())
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let listed: Vec<String> = choices.iter().map(|(text, _)| format!("'{text}'")).collect();
        let chosen = |arg: &Arg| {
            choices.iter().find(|(text, _)| matches!(arg, Arg::Text(given) if given == text)).map(|&(_, value)| value)
        };
        self.read(name, &listed.join(" or "), chosen)
    }

    /// One of `rank` static axes, counted from the end if negative.
    pub fn axis(&self, name: &str, rank: usize) -> Result<usize> {
        self.resolve_axis(name, self.integer(name)?, rank)
    }

    pub fn axes(&self, name: &str, rank: usize) -> Result<Vec<usize>> {
        self.integers(name)?.into_iter().map(|axis| self.resolve_axis(name, axis, rank)).collect()
    }

    pub fn resolve_axis(&self, name: &str, axis: isize, rank: usize) -> Result<usize> {
        let resolved =
            usize::try_from(if axis < 0 { axis + rank as isize } else { axis }).ok().filter(|&axis| axis < rank);
        resolved.ok_or_else(|| {
            self.blame(
                name,
                Error::input(format!("there is no axis {axis} among {rank}"))
                    .hint("axes count from 0, and leave out the batch and sequence axes"),
            )
        })
    }

    /// The argument `init`: a number, a nested list or an initializer.
    pub fn init(&self) -> Result<Initializer> {
        self.read("init", "a number, a nested list or an initializer", |arg| match arg {
            Arg::None => Some(Initializer::GLOROT_UNIFORM),
            Arg::Init(init) => Some(init.clone()),
            _ => arg.number().map(Initializer::Constant).or_else(|| Some(Initializer::Values(arg.array()?.1.into()))),
        })
    }

    /// The first value that a call stores decides the prefix of all: the key, or `key.layer2` and so on where an
    /// earlier layer under the key has taken that name, or the argument `share`.
    fn stored_name(&self, name: &str) -> Result<String> {
        let shared = self.optional("share", |call, name| {
            call.read(name, "a name in quotes", |arg| if let Arg::Text(text) = arg { Some(text.clone()) } else { None })
        })?;
        let numbered = || match self.scope.turn(name) {
            1 => self.scope.owner.clone(),
            turn => format!("{}.{}{turn}", self.scope.owner, if name.is_empty() { self.function } else { "layer" }),
        };
        let prefix = self.prefix.get_or_init(|| shared.unwrap_or_else(numbered));
        Ok(if name.is_empty() { prefix.clone() } else { format!("{prefix}.{name}") })
    }

    fn declare(&self, store: &Store, name: &str, role: Role, shape: &[usize], init: Initializer) -> Result<Var<'g>> {
        check_size(shape).map_err(|error| error.within(format_args!("`{name}`")))?;
        Ok(self.graph.stored(&store.declare(name, role, shape, self.graph.dtype.storage(), init, self.target.seed)?))
    }

    /// A trained value, named `name` under this call's key.
    pub fn parameter(&self, name: &str, shape: &[usize], init: Initializer) -> Result<Var<'g>> {
        self.declare(
            self.target.model,
            &self.stored_name(name)?,
            if self.target.frozen { Role::Constant } else { Role::Parameter },
            shape,
            init,
        )
    }

    /// What this call has stored as `name`, if anything.
    pub fn declared(&self, name: &str) -> Option<Var<'g>> {
        Some(self.graph.stored(&self.target.model.get(&self.stored_name(name).ok()?)?))
    }

    pub fn zeros(&self, name: &str, shape: &[usize]) -> Result<Var<'g>> {
        self.parameter(name, shape, Initializer::Constant(0.0))
    }

    /// A value that is saved with the model, but that no learner touches.
    pub fn saved(&self, name: &str, shape: &[usize], start: f64) -> Result<Var<'g>> {
        self.saved_from(name, shape, Initializer::Constant(start))
    }

    pub fn saved_from(&self, name: &str, shape: &[usize], init: Initializer) -> Result<Var<'g>> {
        self.declare(self.target.model, &self.stored_name(name)?, Role::Constant, shape, init)
    }

    /// A value of this trainer or evaluator alone, which starts at zero.
    pub fn state(&self, name: &str, role: Role, shape: &[usize]) -> Result<Var<'g>> {
        let name = format!("{}.{name}.{}", self.scope.path, self.scope.turn(name));
        self.declare(self.target.state, &name, role, shape, Initializer::Constant(0.0))
    }

    /// A seed of this call's own, or the argument `seed`.
    pub fn seed(&self) -> Result<Seed> {
        let own = || self.target.seed.named(&self.scope.path).numbered(self.scope.turn("seed") as u64);
        Ok(self.optional("seed", Self::integer)?.map_or_else(own, |seed| Seed(seed as u64)))
    }

    /// The length that the innermost dynamic axis of `rows` has when it is made static.
    pub fn extent(&self, rows: Rows) -> usize {
        self.target.used_extent.set(true);
        self.target.mode.extents.get(&rows).copied().unwrap_or(if self.target.mode.other_stand_in { 240 } else { 120 })
    }
}

fn as_size(arg: &Arg) -> Option<usize> {
    arg.integer().and_then(|size| usize::try_from(size).ok()).filter(|size| (1..=MOST_ELEMENTS).contains(size))
}

fn as_flag(arg: &Arg) -> Option<bool> {
    if let Arg::Bool(flag) = arg { Some(*flag) } else { None }
}

pub fn check_size(shape: &[usize]) -> Result<()> {
    if elements(shape) > MOST_ELEMENTS || shape.len() > MOST_AXES {
        let message =
            format!("the shape {shape:?} is too large: the limit is {MOST_ELEMENTS} elements and {MOST_AXES} axes");
        return Err(Error::input(message).hint("use fewer units, or split the value"));
    }
    Ok(())
}
