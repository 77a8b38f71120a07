//! Turns the moving part of a graph into graphs whose rows are single steps.
//!
//! What a row needs from elsewhere becomes an input, with a [`Supply`] that says where from: an earlier step, or the part
//! that runs once. Attention goes through caches. A network that delays its input itself scores a token before it takes
//! it in, so what needs that token goes into a second graph, which runs once the token is chosen.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::supply::Supply;
use super::survey::{Survey, log_probabilities};
use crate::diag::{Error, Result};
use crate::functions::{Mode, Shortened};
use crate::graph::{Entry, Graph, Initializer, Node, Role, Rows, Source, Store, Stored, Type, Var};
use crate::ops::{Attention, Cache, Dial, Link, Meaning, Peak, Random, Reshape, Route};
use crate::seed::Seed;

/// The graph that gives the scores, and the one that follows a choice.
pub const SCORING: usize = 0;
pub const TAKING: usize = 1;

/// Why a network cannot run a step at a time.
pub enum Obstacle {
    Fatal(Error),
    /// It may be causal, but works on whole sequences.
    Opaque(Error),
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<Obstacle> for Error {
    fn from((Obstacle::Fatal(error) | Obstacle::Opaque(error)): Obstacle) -> Self {
        error
    }
}

fn looks_ahead(var: Var, how: &str) -> Obstacle {
    let origin = var.entry().origin;
    let error = Error::input(format!("`{}` looks ahead, so the network cannot generate: {how}", origin.key));
    Obstacle::Fatal(error.hint("a step's scores may depend only on that step and those before").at(origin.span.clone()))
}

fn opaque(var: Var) -> Obstacle {
    let origin = var.entry().origin;
    let error =
        Error::input(format!("`{}` works on whole sequences, so it may look ahead, and has no cache", origin.key));
    let hint = "if it does not look ahead, `--no-cache` or `cache=false` runs the whole sequence again for each token";
    Obstacle::Opaque(error.hint(hint).at(origin.span.clone()))
}

/// A value that later steps read.
pub struct Kept {
    pub graph: usize,
    pub node: Node,
    /// How many steps later at most.
    pub reach: usize,
}

#[derive(Default)]
pub struct Stepwise {
    /// For the input that has its index as its name.
    pub supplies: Vec<(Supply, Type)>,
    pub kept: Vec<Kept>,
    /// Of the original graph: what is computed once.
    pub known: IndexSet<Node>,
    /// Those of `known` that have no rows, with where the new graphs read them.
    pub constants: IndexMap<usize, Arc<Stored>>,
    /// Those of the sequences' own steps, and those of their sources.
    pub own_caches: Vec<Cache>,
    pub source_caches: Vec<Cache>,
}

/// Fills `graphs`, and returns the node of the scores too. `mode` is the one that the surveyed graph is for.
pub fn rewrite(survey: &Survey, graphs: &[Graph; 2], mode: &Mode, lanes: usize) -> Result<(Stepwise, Node), Obstacle> {
    let mut rewriter = Rewriter {
        survey,
        graphs,
        mode,
        lanes,
        at: SCORING,
        made: Stepwise::default(),
        copies: HashMap::new(),
        places: HashMap::new(),
        reaches: IndexMap::new(),
    };
    for &var in &survey.order {
        rewriter.at = rewriter.home(var.node);
        rewriter.graph().set_origin(var.entry().origin);
        let copy = rewriter.translate(var)?;
        if copy.is_sparse() != var.is_sparse() {
            return Err(opaque(var));
        }
        rewriter.copies.insert((var.node, rewriter.at), copy);
    }
    let kept = rewriter.reaches.iter().map(|(&node, &reach)| {
        let graph = rewriter.home(node);
        Kept { graph, node: rewriter.copies[&(node, graph)].dense().node, reach }
    });
    let kept = kept.collect();
    let scores = log_probabilities(rewriter.copies[&(survey.output.node, SCORING)], survey.output);
    graphs.iter().try_for_each(Graph::check)?;
    Ok((Stepwise { kept, ..rewriter.made }, scores.node))
}

struct Rewriter<'a, 'g> {
    survey: &'a Survey<'g>,
    graphs: &'a [Graph; 2],
    mode: &'a Mode,
    lanes: usize,
    /// The graph that is being added to.
    at: usize,
    made: Stepwise,
    /// By the original node and the graph.
    copies: HashMap<(Node, usize), Var<'a>>,
    /// Each graph's inputs for the lane and the step of a row.
    places: HashMap<usize, [Var<'a>; 2]>,
    reaches: IndexMap<Node, usize>,
}

impl<'a, 'g> Rewriter<'a, 'g> {
    fn graph(&self) -> &'a Graph {
        &self.graphs[self.at]
    }

    fn home(&self, node: Node) -> usize {
        if self.survey.is_fresh(node) && !self.survey.is_fresh(self.survey.output.node) { TAKING } else { SCORING }
    }

    fn supplied(&mut self, supply: Supply, like: Type) -> Var<'a> {
        let (name, ty) = (self.made.supplies.len().to_string(), Type { rows: Rows::Batch, ..like });
        self.made.supplies.push((supply, ty.clone()));
        self.graph().push(Source::Input(name), &[], ty)
    }

    /// The lane and the step of each row.
    fn place(&mut self) -> [Var<'a>; 2] {
        if !self.places.contains_key(&self.at) {
            let place = [Supply::Lane, Supply::Step].map(|supply| self.supplied(supply, Type::scalar()));
            self.places.insert(self.at, place);
        }
        self.places[&self.at]
    }

    /// The value of `var` so many steps before, or zeros.
    fn earlier(&mut self, var: Var, steps: usize) -> Var<'a> {
        let entry = self.reaches.entry(var.node);
        let kept = entry.index();
        entry.and_modify(|reach| *reach = steps.max(*reach)).or_insert(steps);
        self.supplied(Supply::Earlier { kept, steps }, var.ty())
    }

    fn known(&mut self, var: Var) -> usize {
        self.made.known.insert_full(var.dense().node).0
    }

    fn operand(&mut self, var: Var<'g>) -> Result<Var<'a>> {
        if let Some(&copy) = self.copies.get(&(var.node, self.at)) {
            return Ok(copy);
        }
        let copy = match var.rows() {
            _ if self.survey.moves(var.node) => self.earlier(var, 0),
            Rows::One => self.constant(var)?,
            Rows::Batch | Rows::Steps(_) => {
                let known = self.known(var);
                self.supplied(Supply::Known(known), var.ty())
            }
        };
        self.copies.insert((var.node, self.at), copy);
        Ok(copy)
    }

    fn constant(&mut self, var: Var<'g>) -> Result<Var<'a>> {
        let entry = var.entry();
        Ok(match entry.source {
            Source::Stored(stored) => self.graph().stored(&stored),
            Source::Number(_) | Source::Table(_) | Source::Counting => self.graph().push(entry.source, &[], entry.ty),
            _ if entry.op_as::<Reshape>().is_some() => {
                self.operand(var.graph.var(entry.inputs[0]))?.with_shape(&var.shape())
            }
            _ => {
                let (known, dtype, zeros) = (self.known(var), var.graph.dtype.storage(), Initializer::Constant(0.0));
                let new = Store::default().declare("", Role::Constant, &var.shape(), dtype, zeros, Seed(0))?;
                self.graphs[self.at].stored(self.made.constants.entry(known).or_insert(new))
            }
        })
    }

    fn translate(&mut self, var: Var<'g>) -> Result<Var<'a>, Obstacle> {
        let entry = var.entry();
        let inputs: Vec<Var> = entry.inputs.iter().map(|&input| var.graph.var(input)).collect();
        match var.rows() {
            Rows::One => return Err(looks_ahead(var, "it is taken over all steps of a minibatch")),
            rows @ Rows::Steps(_) if !self.survey.grows(rows) => return Err(opaque(var)),
            _ => {}
        }
        if var.node == self.survey.input.node {
            Ok(self.supplied(Supply::Token, entry.ty))
        } else if matches!(entry.source, Source::Placeholder) || var.noted::<Shortened>().is_some() {
            Ok(self.operand(inputs[0])?)
        } else if let Some(route) = entry.op_as::<Route>() {
            self.route(var, route, &inputs)
        } else if entry.op_as::<Peak>().is_some() {
            self.check_sees_all_steps(var, inputs[0])?;
            let (x, [_, step]) = (self.operand(inputs[0])?, self.place());
            Ok(step.equal(0.0).select(x, x.max(self.earlier(var, 1))))
        } else if let Some(attention) = entry.op_as::<Attention>() {
            self.attention(var, attention, &inputs)
        } else if let Some(&random) = entry.op_as::<Random>() {
            Ok(self.supplied(Supply::Noise(random), entry.ty))
        } else if entry.op_as::<Dial>().is_some() {
            self.dial(var)
        } else if entry.op().is_none_or(|op| op.is_rowwise()) {
            let inputs = inputs.into_iter().map(|input| self.operand(input)).collect::<Result<Vec<_>>>()?;
            Ok(self.graph().push(entry.source, &inputs, Type { rows: Rows::Batch, ..entry.ty }))
        } else {
            Err(opaque(var))
        }
    }

    fn dial(&mut self, var: Var) -> Result<Var<'a>, Obstacle> {
        let [_, step] = self.place();
        match var.explained().as_ref().map(|explained| &explained.meaning) {
            Some(Meaning::StepNumber) => Ok(step),
            Some(&Meaning::Within(steps @ 0..)) => Ok(step.greater_equal(steps as f64)),
            Some(Meaning::Within(_)) => Err(looks_ahead(var, "it asks where the sequence ends")),
            _ => Err(opaque(var)),
        }
    }

    /// A value without steps that moves is that of the sequence so far.
    fn route(&mut self, var: Var<'g>, route: &Route, inputs: &[Var<'g>]) -> Result<Var<'a>, Obstacle> {
        let (x, [_, step]) = (inputs[0], self.place());
        if let (Link::Owner, true) | (Link::Step(..0), false) = (route.link, route.spills) {
            self.check_sees_all_steps(var, x)?;
        }
        let is_known = !self.survey.moves(x.node);
        Ok(match (route.link, route.spills) {
            (Link::Shift(steps @ 1..), _) => self.earlier(x, steps as usize),
            (Link::Shift(_), _) => return Err(looks_ahead(var, "it reads later steps")),
            (Link::Owner, true) => self.operand(x)? + self.earlier(var, 1),
            (Link::Owner, false) => match self.summary_behind(x) {
                // Scores for the sequence as a whole may take it anew for each token, as attention pooling does.
                Some(summary) if self.survey.output.rows() == Rows::Batch => return Err(opaque(summary)),
                Some(summary) => return Err(looks_ahead(summary, "earlier steps get what it takes from later ones")),
                None => self.operand(x)?,
            },
            (Link::Step(-1), false) => self.operand(x)?,
            (Link::Step(number @ ..0), false) => self.earlier(x, number.unsigned_abs() - 1),
            (Link::Step(number), false) => step.equal(number as f64).select(self.operand(x)?, self.earlier(var, 1)),
            (Link::Same, false) if is_known => self.operand(x)?,
            (Link::Position(cells), false) => {
                let place = self.supplied(Supply::OneHotStep, Type { sparse: true, ..Type::dense(Rows::One, [cells]) });
                place.times(self.operand(x)?.with_shape(&[cells, var.width()]), false)?.with_shape(&var.shape())
            }
            (Link::Padded(_), false) if is_known => cell(self.operand(x)?, step),
            (Link::Chosen, false) if is_known => {
                let steps = x.unpack(self.mode.extents.get(&x.rows()).copied().unwrap_or(1))?;
                cell(self.operand(steps)?, self.operand(inputs[1])?.with_shape(&[]))
            }
            _ => return Err(opaque(var)),
        })
    }

    fn check_sees_all_steps(&self, summary: Var, of: Var) -> Result<(), Obstacle> {
        match self.survey.has_predicted_steps(of.rows()) {
            true => Err(looks_ahead(summary, "it reads the last steps, which the rest of the network goes without")),
            false => Ok(()),
        }
    }

    /// The node by which a value for each sequence depends on more than its first step.
    fn summary_behind(&self, var: Var<'g>) -> Option<Var<'g>> {
        let (mut open, mut seen) = (vec![var], IndexSet::new());
        while let Some(var) = open.pop() {
            let entry: Entry = var.entry();
            match entry.op_as::<Route>() {
                _ if !self.survey.moves(var.node) || !seen.insert(var.node) => {}
                Some(Route { link: Link::Step(0), .. }) => {}
                Some(_) => return Some(var),
                None if entry.op_as::<Peak>().is_some() => return Some(var),
                None => open.extend(entry.inputs.iter().map(|&input| var.graph.var(input))),
            }
        }
        None
    }

    fn attention(&mut self, var: Var<'g>, attention: &Attention, inputs: &[Var<'g>]) -> Result<Var<'a>, Obstacle> {
        let (cache, [lane, step]) = (Cache::new(attention.heads, self.lanes), self.place());
        let (queries, keys, values) = (self.operand(inputs[0])?, inputs[1], inputs[2]);
        let kept = if self.survey.moves(keys.node) || self.survey.moves(values.node) {
            if !attention.causal {
                return Err(looks_ahead(var, "its attention lacks `causal=true`"));
            }
            self.made.own_caches.push(cache.clone());
            cache.keep(lane, self.operand(keys)?, self.operand(values)?)
        } else {
            let rows = keys.rows();
            let lanes = var.graph.row_dial(rows, move |context, row| context.cell(rows, row).0 as f64);
            self.known(cache.keep(lanes, keys, values));
            self.made.source_caches.push(cache.clone());
            lane
        };
        Ok(cache.recall(lane, if attention.causal { step + 1.0 } else { step.filled(f64::INFINITY) }, queries, kept))
    }
}

/// The item of the first axis of `table` that `index` names, or zeros.
fn cell<'g>(table: Var<'g>, index: Var<'g>) -> Var<'g> {
    table.only_where(table.positions(&[0]).equal(index)).sum(&[0]).with_shape(&table.shape()[1..])
}
