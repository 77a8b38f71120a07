//! A definition with its expressions parsed, and its keys in an order in which they can be evaluated.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::definition::{Definition, Entry, Term};
use crate::diag::{Diagnostic, Error, Span, quoted};
use crate::functions::{self, Parameter};
use crate::graph::{components, topological};
use crate::syntax::{self, Expression, Form};

pub struct Key {
    pub name: String,
    /// `None` if it has a mistake, which has been reported.
    pub expression: Option<Expression>,
    pub span: Option<Span>,
    /// Whether an `assign` among the same keys names it.
    pub is_assigned: bool,
    /// Where the expression starts in the file, unless escapes hide that.
    start: Option<usize>,
}

/// The keys of `[network]` or of a block.
#[derive(Default)]
pub struct Body {
    pub keys: Vec<Key>,
    pub index: HashMap<String, usize>,
    /// Indices of keys, each group after all that it needs. A group that refers to itself is a recurrence.
    pub groups: Vec<(Vec<usize>, bool)>,
}

pub struct Routine {
    pub parameters: Vec<Parameter>,
    pub body: Body,
    /// The names that it takes from `[network]`, through the blocks that it calls too.
    outer_names: BTreeSet<String>,
}

pub struct Parsed {
    pub network: Body,
    /// `None` for a block with a mistake, which has been reported.
    pub blocks: HashMap<String, Option<Routine>>,
    pub mistakes: Vec<Diagnostic>,
}

impl Key {
    pub fn span_of(&self, bytes: &Range<usize>) -> Option<Span> {
        let whole = self.span.as_ref()?;
        Some(self.start.map_or(whole.clone(), |start| Span::new(&whole.source, start + bytes.start..start + bytes.end)))
    }

    pub fn parts(&self) -> Vec<&Expression> {
        self.expression.iter().flat_map(|expression| expression.walk(|_| true)).collect()
    }
}

/// The name that an expression refers to or calls. Of `embed.E` that is `embed`.
pub fn mention(expression: &Expression) -> Option<&str> {
    match &expression.form {
        Form::Name(name) => name.split('.').next(),
        Form::Call { function, .. } => Some(function),
        _ => None,
    }
}

fn assigned_name(expression: &Expression) -> Option<String> {
    let Form::Call { function, arguments } = &expression.form else { return None };
    let target = arguments.iter().find(|argument| argument.keyword.as_deref().is_none_or(|name| name == "ref"))?;
    mention(&target.value).filter(|_| function == "assign").map(str::to_owned)
}

impl Parsed {
    pub fn new(definition: &Definition) -> Self {
        let mut parsed = Self {
            network: Body::default(),
            blocks: definition.blocks.iter().map(|block| (block.name.clone(), None)).collect(),
            mistakes: Vec::new(),
        };
        let mut bodies: Vec<Body> = definition.blocks.iter().map(|block| parsed.body(&block.entries)).collect();
        let called = |at: usize| {
            let is_own = |name: &str| {
                bodies[at].index.contains_key(name) || definition.blocks[at].args.iter().any(|arg| arg == name)
            };
            let mentions = bodies[at]
                .keys
                .iter()
                .flat_map(Key::parts)
                .filter(|part| matches!(part.form, Form::Call { .. }) || !mention(part).is_some_and(is_own));
            mentions
                .filter_map(|part| {
                    definition.blocks.iter().position(|block| Some(block.name.as_str()) == mention(part))
                })
                .collect::<Vec<_>>()
        };
        let calls: Vec<Vec<usize>> = (0..bodies.len()).map(called).collect();
        for group in components(bodies.len(), |at| calls[at].clone()) {
            let (block, names) =
                (&definition.blocks[group[0]], group.iter().map(|&at| &definition.blocks[at].name).collect::<Vec<_>>());
            let mistake = if group.len() > 1 || calls[group[0]].contains(&group[0]) {
                Error::input(format!("a block cannot call itself, but {} would recur without end", quoted(&names)))
                    .hint("apply a block several times with `repeat(n, block, x)`")
            } else if !bodies[group[0]].index.contains_key("out") {
                Error::input(format!("the block `{}` has no `out`, which is its result", block.name))
            } else if let Some(arg) = block
                .args
                .iter()
                .find(|arg| bodies[group[0]].index.contains_key(*arg) || !syntax::is_name(arg) || *arg == "share")
            {
                Error::input(format!("`{arg}` cannot be an argument of the block `{}`", block.name))
                    .hint("choose a name that none of its keys has")
            } else if block.name == "repeat" {
                Error::input("a block cannot be called `repeat`")
            } else {
                let routine = parsed.routine(&block.args, std::mem::take(&mut bodies[group[0]]));
                parsed.blocks.insert(block.name.clone(), Some(routine));
                continue;
            };
            parsed.mistakes.extend(mistake.at(block.span.clone()).diagnostics);
        }
        let mut network = parsed.body(&definition.entries);
        parsed.arrange(&mut network, true);
        Self { network, ..parsed }
    }

    /// Whether this calls a loss or a metric. A key or a block may have the name of one, such as `f1`.
    pub fn judges(&self, part: &Expression) -> bool {
        let Form::Call { function, .. } = &part.form else { return false };
        !self.blocks.contains_key(function) && functions::losses_and_metrics().any(|judge| judge.name == function)
    }

    fn body(&mut self, entries: &[Entry]) -> Body {
        let mut keys: Vec<Key> = entries.iter().map(|entry| self.key(entry)).collect();
        let assigned: BTreeSet<String> = keys.iter().flat_map(Key::parts).filter_map(assigned_name).collect();
        keys.iter_mut().for_each(|key| key.is_assigned = assigned.contains(&key.name));
        Body {
            index: keys.iter().enumerate().map(|(at, key)| (key.name.clone(), at)).collect(),
            keys,
            groups: Vec::new(),
        }
    }

    fn key(&mut self, entry: &Entry) -> Key {
        let mut key = Key {
            name: entry.name.clone(),
            expression: None,
            span: entry.span.clone(),
            is_assigned: false,
            start: None,
        };
        let expression = match &entry.term {
            _ if !syntax::is_name(&entry.name) => {
                Err(Error::input("a key must be a name of letters, digits and underscores").at(key.span.clone()))
            }
            Term::Text(text) => {
                key.start =
                    entry.span.as_ref().and_then(|span| Some(span.bytes.start + 1 + span.text().get(1..)?.find(text)?));
                syntax::parse(text).map_err(|mistake| Error::input(mistake.message).at(key.span_of(&mistake.bytes)))
            }
            term => Ok(literal(term)),
        };
        key.expression = expression
            .map_err(|error| self.mistakes.extend(error.within(format_args!("in `{}`", entry.name)).diagnostics))
            .ok();
        key
    }

    fn routine(&mut self, args: &[String], mut body: Body) -> Routine {
        self.arrange(&mut body, false);
        let parts: Vec<&Expression> = body.keys.iter().flat_map(Key::parts).collect();
        let own = parts.iter().filter(|part| matches!(part.form, Form::Name(_))).filter_map(|part| mention(part));
        let own = own
            .filter(|name| !body.index.contains_key(*name) && !args.iter().any(|arg| arg == name))
            .map(str::to_owned);
        let outer_names = own.chain(parts.iter().flat_map(|part| self.outer_names(part)).cloned()).collect();
        let required = args.iter().map(|name| Parameter { name: name.clone(), default: None, takes_rest: false });
        let share = Parameter {
            name: "share".into(),
            default: Some(Expression { form: Form::None, bytes: 0..0 }),
            takes_rest: false,
        };
        Routine { parameters: required.chain([share]).collect(), body, outer_names }
    }

    fn outer_names(&self, part: &Expression) -> impl Iterator<Item = &String> + use<'_> {
        mention(part)
            .and_then(|name| self.blocks.get(name)?.as_ref())
            .into_iter()
            .flat_map(|routine| &routine.outer_names)
    }

    /// Orders the keys, and refuses cycles that plainly have no delay.
    fn arrange(&mut self, body: &mut Body, is_network: bool) {
        let may_delay = |part: &Expression| match &part.form {
            Form::Call { function, .. } => {
                functions::find(function).is_none()
                    || ["past_value", "future_value", "delay"].iter().any(|delay| function.ends_with(delay))
            }
            _ => false,
        };
        let needs = |at: usize, through_delays: bool| -> Vec<usize> {
            let parts: Vec<&Expression> = body.keys[at]
                .expression
                .iter()
                .flat_map(|expression| expression.walk(|part| through_delays || !may_delay(part)))
                .collect();
            let names = parts.iter().filter(|part| matches!(part.form, Form::Name(_))).filter_map(|part| mention(part));
            let outer = parts.iter().filter(|_| is_network).flat_map(|part| self.outer_names(part)).map(String::as_str);
            names.chain(outer).filter_map(|name| body.index.get(name).copied()).collect()
        };
        let mut broken = Vec::new();
        let order = |group: Vec<usize>| {
            let is_cycle = group.len() > 1 || needs(group[0], true).contains(&group[0]);
            let direct = |item: usize| {
                needs(group[item], false).iter().filter_map(|need| group.binary_search(need).ok()).collect()
            };
            let order = topological(group.len(), direct)
                .map_err(|_| broken.push(group.clone()))
                .unwrap_or((0..group.len()).collect());
            (order.into_iter().map(|item| group[item]).collect(), is_cycle)
        };
        body.groups = components(body.keys.len(), |at| needs(at, true)).into_iter().map(order).collect();
        for group in broken {
            let names: Vec<&String> = group.iter().map(|&at| &body.keys[at].name).collect();
            let error = Error::input(format!("there is a cycle with no delay through {}", quoted(&names)));
            let error = error.hint("a recurrence must go through `sequence.past_value` or `sequence.future_value`");
            self.mistakes.extend(error.at(body.keys[group[0]].span.clone()).diagnostics);
            group.iter().for_each(|&at| body.keys[at].expression = None);
        }
    }
}

fn literal(term: &Term) -> Expression {
    let form = match term {
        Term::Bool(flag) => Form::Bool(*flag),
        Term::Number(number) => Form::Number(*number),
        Term::Text(text) => Form::Text(text.clone()),
        Term::List(items) => Form::List(items.iter().map(literal).collect()),
    };
    Expression { form, bytes: 0..0 }
}
