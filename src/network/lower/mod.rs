//! Evaluates a parsed definition into primitives.

mod recurrence;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use self::recurrence::Guess;
use super::parsed::{Body, Key, Parsed, Routine, mention};
use crate::diag::{Diagnostic, Error, Fault, MOST_MISTAKES, Result, bail};
use crate::functions::{self, Arg, Call, Given, Scope, Target, check_size};
use crate::graph::{Origin, Rows, Type};
use crate::kernels::Func;
use crate::syntax::{Argument, Expression, Form, MOST_LEVELS};

const MOST_REPEATS: usize = 10_000;
const MOST_NODES: usize = 400_000;
const MOST_EVALUATIONS: usize = 4_000_000;

/// Every key's value by its path, in the order of evaluation.
pub type Named<'g> = IndexMap<String, Arg<'g>>;

pub fn lower<'g>(parsed: &Parsed, target: &Target<'_, 'g>) -> Result<Named<'g>> {
    let (mut mistakes, budget) = (parsed.mistakes.clone(), Budget::default());
    let evaluator = Evaluator { parsed, target, budget: &budget, named: RefCell::default(), is_trial: false };
    evaluator.body(&parsed.network, &Frame::default(), &mut mistakes);
    mistakes.dedup();
    Error::unless_empty(mistakes).map(|()| evaluator.named.into_inner())
}

/// The failure of something that depends on a mistake already reported.
fn follow_up() -> Error {
    Error { fault: Fault::Input, diagnostics: Vec::new() }
}

#[derive(Default)]
struct Budget {
    evaluations: Cell<usize>,
    levels: Cell<usize>,
    is_spent: Cell<bool>,
}

/// The names of `[network]`, or of one call of a block.
#[derive(Clone, Default)]
struct Frame<'a, 'g> {
    /// What goes before the names of keys and of parameters. Both are empty, or end in a dot.
    path: String,
    owner: String,
    /// `None` for a key that failed.
    values: RefCell<HashMap<String, Option<Arg<'g>>>>,
    network: Option<&'a Frame<'a, 'g>>,
    is_recurrent: bool,
}

/// The key that is being evaluated.
struct Site<'a, 'g> {
    key: &'a Key,
    frame: &'a Frame<'a, 'g>,
    scope: Scope,
    /// Whether it calls blocks more than once, so that the calls need numbers.
    numbers_calls: bool,
}

struct Evaluator<'a, 'g> {
    parsed: &'a Parsed,
    target: &'a Target<'a, 'g>,
    budget: &'a Budget,
    named: RefCell<Named<'g>>,
    is_trial: bool,
}

impl<'g> Evaluator<'_, 'g> {
    fn body(&self, body: &Body, frame: &Frame<'_, 'g>, mistakes: &mut Vec<Diagnostic>) {
        for (group, is_cycle) in &body.groups {
            if mistakes.len() > MOST_MISTAKES {
                return;
            }
            let keys: Vec<&Key> = group.iter().map(|&at| &body.keys[at]).collect();
            let types = if *is_cycle { self.settle(&keys, frame) } else { Vec::new() };
            let placeholders = self.keys(&keys, &types, frame, mistakes);
            for (key, placeholder) in keys.iter().zip(placeholders) {
                let Some(Some(value)) = frame.values.borrow().get(&key.name).cloned() else { continue };
                let path = format!("{}{}", frame.path, key.name);
                if let Err(error) = self.feed_back(&value, &placeholder) {
                    mistakes.extend(error.within(format_args!("in `{path}`")).at(key.span.clone()).diagnostics);
                }
                self.named.borrow_mut().insert(format!("{path}.fed_back"), placeholder);
            }
        }
    }

    /// Evaluates `keys`. Until its turn, each stands for a placeholder of its type, if `types` are given.
    fn keys(
        &self,
        keys: &[&Key],
        types: &[Guess],
        frame: &Frame<'_, 'g>,
        mistakes: &mut Vec<Diagnostic>,
    ) -> Vec<Arg<'g>> {
        let graph = self.target.graph;
        let placeholders: Vec<Arg> = types.iter().map(|guess| guess.placeholder(graph)).collect();
        frame.values.borrow_mut().extend(
            keys.iter().zip(&placeholders).map(|(key, placeholder)| (key.name.clone(), Some(placeholder.clone()))),
        );
        for &key in keys {
            let path = format!("{}{}", frame.path, key.name);
            let origin = Arc::new(Origin { key: path.clone(), span: key.span.clone() });
            let is_block_call = |part: &&Expression| match &part.form {
                Form::Call { function, .. } => self.parsed.blocks.contains_key(function),
                _ => false,
            };
            let numbers_calls = key.parts().into_iter().filter(is_block_call).count() > 1
                || key.parts().into_iter().any(|part| mention(part) == Some("repeat"));
            let site = Site {
                key,
                frame,
                scope: Scope::new(
                    path.clone(),
                    format!("{}{}", frame.owner, key.name),
                    key.is_assigned,
                    frame.is_recurrent || !types.is_empty(),
                ),
                numbers_calls,
            };
            let outer = graph.set_origin(origin.clone());
            let value =
                key.expression.as_ref().ok_or_else(follow_up).and_then(|expression| self.evaluate(expression, &site));
            graph.set_origin(outer);
            let value = value.map_err(|error| mistakes.extend(origin.blame(error).diagnostics)).ok();
            self.named.borrow_mut().extend(value.clone().map(|value| (path, value)));
            frame.values.borrow_mut().insert(key.name.clone(), value);
        }
        placeholders
    }

    fn evaluate(&self, expression: &Expression, site: &Site<'_, 'g>) -> Result<Arg<'g>> {
        let Budget { evaluations, levels, is_spent } = self.budget;
        evaluations.update(|count| count + 1);
        levels.update(|levels| levels + 1);
        let is_too_large = evaluations.get() > MOST_EVALUATIONS || self.target.graph.entries().len() > MOST_NODES;
        let value = match () {
            () if is_too_large && !self.is_trial && !is_spent.replace(true) => {
                Err(Error::input(format!("the network is too large: the limit is {MOST_NODES} operations")))
            }
            () if is_too_large => Err(follow_up()),
            () if levels.get() > 2 * MOST_LEVELS => {
                Err(Error::input(format!("blocks and calls are nested more than {} levels deep", 2 * MOST_LEVELS)))
            }
            () => self.form(&expression.form, site),
        };
        levels.update(|levels| levels - 1);
        value.map_err(|error| error.at(site.key.span_of(&expression.bytes)))
    }

    fn form(&self, form: &Form, site: &Site<'_, 'g>) -> Result<Arg<'g>> {
        match form {
            Form::None => Ok(Arg::None),
            Form::Bool(flag) => Ok(Arg::Bool(*flag)),
            Form::Number(number) => Ok(Arg::Number(*number)),
            Form::Text(text) => Ok(Arg::Text(text.clone())),
            Form::Name(name) => self.look_up(name, site.frame),
            Form::List(items) => {
                Ok(Arg::List(items.iter().map(|item| self.evaluate(item, site)).collect::<Result<_>>()?))
            }
            Form::Negate(operand) => self.operate(Func::Mul, self.evaluate(operand, site)?, Arg::Number(-1.0)),
            Form::Chain(first, rest) => rest.iter().try_fold(self.evaluate(first, site)?, |left, (operator, right)| {
                let func = [Func::Add, Func::Sub, Func::Mul, Func::Div]["+-*/".find(*operator).unwrap_or_default()];
                self.operate(func, left, self.evaluate(right, site)?)
                    .map_err(|error| error.at(site.key.span_of(&right.bytes)))
            }),
            Form::Index(list, index) => match self.evaluate(list, site)? {
                stand_in @ Arg::Node(_) if self.is_trial => Ok(stand_in),
                list => item(&list, &self.evaluate(index, site)?),
            },
            Form::Call { function, arguments } if function == "repeat" => self.repeat(arguments, site),
            Form::Call { function, arguments } => self.call(function, arguments, site),
        }
    }

    fn look_up(&self, name: &str, frame: &Frame<'_, 'g>) -> Result<Arg<'g>> {
        let (head, frames) =
            (name.split('.').next().unwrap_or(name), [Some(frame), frame.network].into_iter().flatten());
        let Some(home) = frames.clone().find(|frame| frame.values.borrow().contains_key(head)) else {
            let error = Error::input(format!("there is no name `{name}`"));
            if functions::find(name).is_some() || self.parsed.blocks.contains_key(name) {
                return Err(error.hint(format!("to call it, write `{name}(…)`")));
            }
            let known = frames.flat_map(|frame| frame.values.borrow().keys().cloned().collect::<Vec<_>>());
            return Err(error.suggest(
                name,
                known.chain(self.parsed.network.index.keys().cloned()).collect::<std::collections::BTreeSet<_>>(),
            ));
        };
        let value = home.values.borrow()[head].clone().ok_or_else(follow_up)?;
        if head == name {
            return Ok(value);
        }
        let stored = [self.target.model, self.target.settled]
            .into_iter()
            .find_map(|store| store.get(&format!("{}{name}", home.owner)));
        let inner = stored
            .map(|stored| Arg::Node(self.target.graph.stored(&stored)))
            .or_else(|| self.named.borrow().get(&format!("{}{name}", home.path)).cloned());
        let own = || {
            self.target.model.all().into_iter().filter_map(|stored| {
                Some(stored.name.strip_prefix(&home.owner).filter(|own| own.starts_with(head))?.to_owned())
            })
        };
        inner.ok_or_else(|| Error::input(format!("`{head}` has no parameter or node `{name}`")).suggest(name, own()))
    }

    fn operate(&self, func: Func, left: Arg<'g>, right: Arg<'g>) -> Result<Arg<'g>> {
        if let (Arg::Number(left), Arg::Number(right)) = (&left, &right) {
            return Ok(Arg::Number(func.apply(*left, *right)));
        }
        let graph = self.target.graph;
        let result = left.node(graph)?.binary(func, right.node(graph)?);
        graph
            .check()
            .and_then(|()| check_size(&result.shape()))
            .or_else(|error| if self.is_trial { Ok(()) } else { Err(error) })?;
        Ok(Arg::Node(result))
    }

    fn arguments(&self, arguments: &[Argument], site: &Site<'_, 'g>) -> Result<Vec<Given<'g>>> {
        if let Some(pair) = arguments.windows(2).find(|pair| pair[0].keyword.is_some() && pair[1].keyword.is_none()) {
            return Err(
                Error::input("an argument without a name follows one with a name").at(site.key.span_of(&pair[1].bytes))
            );
        }
        let given = |argument: &Argument| {
            Ok(Given {
                keyword: argument.keyword.clone(),
                value: self.evaluate(&argument.value, site)?,
                span: site.key.span_of(&argument.bytes),
            })
        };
        arguments.iter().map(given).collect()
    }

    fn call(&self, name: &str, arguments: &[Argument], site: &Site<'_, 'g>) -> Result<Arg<'g>> {
        if let Some(routine) = self.parsed.blocks.get(name) {
            return self.enter(name, routine.as_ref().ok_or_else(follow_up)?, self.arguments(arguments, site)?, site);
        }
        let Some((function, parameters)) = functions::find(name) else {
            return Err(functions::unknown(name, self.parsed.blocks.keys()));
        };
        let given = Given::bind(name, parameters, self.arguments(arguments, site)?)?;
        // A result lies on the axes of its `x`, whatever those of a memory or an initial state are.
        let leading = if parameters.first().is_some_and(|first| first.name == "x") { 1 } else { given.len() };
        let nodes = given[..leading].iter().flat_map(|argument| argument.value.items());
        let rows = nodes
            .filter_map(|value| if let Arg::Node(node) = value { Some(node.rows()) } else { None })
            .max()
            .unwrap_or(Rows::One);
        let result = function.apply(&Call::new(self.target, &site.scope, name, given));
        let likely_shape = site.scope.likely_shape.take();
        match result {
            Ok(Arg::Node(node)) => check_size(&node.shape()).map(|()| Arg::Node(node)),
            Err(_) if self.is_trial => {
                Ok(Arg::Node(self.target.graph.placeholder(Type::dense(rows, likely_shape.unwrap_or(vec![1])))))
            }
            other => other,
        }
    }

    /// One call of a block.
    fn enter(&self, name: &str, routine: &Routine, given: Vec<Given<'g>>, site: &Site<'_, 'g>) -> Result<Arg<'g>> {
        let mut given = Given::bind(name, &routine.parameters, given)?;
        let number = if site.numbers_calls { format!("{}.", site.scope.turn("block")) } else { String::new() };
        let owner = match given.pop().map(|share| share.value) {
            Some(Arg::Text(shared)) => format!("{shared}."),
            Some(Arg::None) | None => format!("{}.{number}", site.scope.owner),
            Some(other) => bail!("`share` must be a name in quotes, but it is {}", other.describe()),
        };
        let values =
            given.into_iter().map(|argument| (argument.keyword.unwrap_or_default(), Some(argument.value))).collect();
        let frame = Frame {
            path: format!("{}.{number}", site.scope.path),
            owner,
            values: RefCell::new(values),
            network: site.frame.network.or(Some(site.frame)),
            is_recurrent: site.scope.is_recurrent,
        };
        let mut mistakes = Vec::new();
        self.body(&routine.body, &frame, &mut mistakes);
        Error::unless_empty(mistakes)?;
        frame.values.borrow()["out"].clone().ok_or_else(follow_up)
    }

    fn repeat(&self, arguments: &[Argument], site: &Site<'_, 'g>) -> Result<Arg<'g>> {
        let [count, block, rest @ ..] = arguments else {
            bail!("`repeat` needs a count, a block and the block's arguments")
        };
        let name = mention(&block.value).filter(|_| matches!(block.value.form, Form::Name(_))).unwrap_or_default();
        let unknown = || {
            Error::input(format!("`repeat` needs the name of a block, but there is no block `{name}`"))
                .suggest(name, self.parsed.blocks.keys())
        };
        let routine = self
            .parsed
            .blocks
            .get(name)
            .ok_or_else(|| unknown().at(site.key.span_of(&block.bytes)))?
            .as_ref()
            .ok_or_else(follow_up)?;
        let rounds = self
            .evaluate(&count.value, site)?
            .integer()
            .and_then(|rounds| usize::try_from(rounds).ok())
            .filter(|&rounds| rounds <= MOST_REPEATS);
        let rounds = rounds.ok_or_else(|| {
            Error::input(format!("the count must be a whole number from 0 to the limit of {MOST_REPEATS}"))
                .at(site.key.span_of(&count.bytes))
        })?;
        let mut given = Given::bind(name, &routine.parameters, self.arguments(rest, site)?)?;
        if given.len() < 2 {
            bail!("the block `{name}` needs an argument to be repeated on");
        }
        for _ in 0..rounds {
            given[0].value = self.enter(name, routine, given.clone(), site)?;
        }
        Ok(given.swap_remove(0).value)
    }
}

fn item<'g>(list: &Arg<'g>, index: &Arg<'g>) -> Result<Arg<'g>> {
    let Arg::List(items) = list else {
        return Err(Error::input(format!(
            "only lists and several results can be indexed, but this is {}",
            list.describe()
        ))
        .hint("for a part of a node, use `slice`"));
    };
    let place = index
        .integer()
        .and_then(|index| usize::try_from(if index < 0 { index + items.len() as isize } else { index }).ok());
    place
        .and_then(|place| items.get(place))
        .cloned()
        .ok_or_else(|| Error::input(format!("there is no item {} among {}", index.describe(), items.len())))
}
