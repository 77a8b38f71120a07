//! Turns the graph of one worker into that of one among several, each of which has a part of the minibatch.
//!
//! A reduction over samples then gives only a *partial* value, so an exchange is put behind it. Where more work on
//! samples needs the result, as in batch norm, the workers wait for it at once. All other partial values, gradients
//! above all, leave in buckets as they come, and are waited for together. Every assignment follows that last wait, so a
//! step that loses a worker changes nothing.
//!
//! The graph is copied, since plans keep to the order of the nodes, and a bucket must be sent in the middle of it.

mod survey;

use std::collections::HashMap;
use std::sync::Arc;

use self::survey::{Share, Survey};
use crate::diag::Result;
use crate::graph::{Entry, Graph, Node, Rule, Source, Type, Var};
use crate::kernels::Fold;
use crate::ops::{Cargo, Exchange, Leg};
use crate::workers::{Bucket, Coding, Member, Residuals, RowBucket, Team};

/// A bucket leaves once it has this many elements: enough to hide a network's latency, and few enough to leave early.
const BUCKET_ELEMENTS: usize = 1 << 17;

/// How a session works with others.
#[derive(Clone)]
pub struct Sharing {
    pub team: Team,
    /// With these, gradients go as one bit for each element.
    pub residuals: Option<Residuals>,
}

/// The new graph, and the `wanted` nodes in it. The nodes from `first_gradient` on are those of the backward pass.
pub fn spread(graph: &Graph, wanted: &[Node], first_gradient: Node, sharing: &Sharing) -> Result<(Graph, Vec<Node>)> {
    let (survey, new) = (Survey::new(graph, wanted)?, Graph::new(graph.dtype));
    let mut copier = Copier {
        graph: &new,
        sharing,
        first_gradient,
        copies: Vec::new(),
        wholes: HashMap::new(),
        urgent: Batch::default(),
        late: Batch::default(),
        tokens: Vec::new(),
        names: HashMap::new(),
    };
    let entries = graph.entries();
    entries.iter().enumerate().try_for_each(|(number, entry)| copier.copy(Node(number), entry, &survey))?;
    copier.settle(true)?;
    let last_wait = copier.settle(false)?;
    entries.iter().enumerate().for_each(|(number, entry)| copier.connect(Node(number), entry, &survey));

    for axis in graph.axes().iter() {
        new.axis(&axis.name, axis.lengths.map(|lengths| copier.whole(lengths)));
    }
    for one in &survey.assignments {
        let value = copier.whole(one.value);
        let wait = last_wait.filter(|_| !survey.follows_last_wait(one.value));
        let held = wait.map(|token| copier.exchange(Leg::Hold, &[value, token], value.ty()));
        new.assign(copier.whole(one.target), held.unwrap_or(value), None);
    }
    let wanted = wanted.iter().map(|&node| copier.whole(node).node).collect();
    Ok((new, wanted))
}

/// Partial values that are waited for together. Each has a placeholder for its whole value.
#[derive(Default)]
struct Batch<'g> {
    /// The next bucket.
    filling: Vec<(Var<'g>, Member)>,
    filling_wholes: Vec<Var<'g>>,
    sent: Vec<Sent<'g>>,
    nodes: Vec<Node>,
}

struct Sent<'g> {
    cargo: Cargo,
    token: Var<'g>,
    wholes: Vec<Var<'g>>,
    /// What rows are added to.
    table: Option<Var<'g>>,
}

struct Copier<'a, 'g> {
    graph: &'g Graph,
    sharing: &'a Sharing,
    first_gradient: Node,
    /// By the number of the old node.
    copies: Vec<Var<'g>>,
    wholes: HashMap<Node, Var<'g>>,
    urgent: Batch<'g>,
    late: Batch<'g>,
    /// Of the urgent waits so far.
    tokens: Vec<Var<'g>>,
    /// How many gradients of each key have residuals.
    names: HashMap<String, usize>,
}

impl<'g> Copier<'_, 'g> {
    /// What stands for the old node's value over the whole minibatch.
    fn whole(&self, node: Node) -> Var<'g> {
        self.wholes.get(&node).copied().unwrap_or(self.copies[node.0])
    }

    fn exchange(&self, leg: Leg, inputs: &[Var<'g>], ty: Type) -> Var<'g> {
        // Another worker's failure shows in these, and must not be blamed on a line of the network.
        let origin = self.graph.set_origin(Arc::default());
        let exchange = self.graph.apply(Exchange { team: self.sharing.team.clone(), leg }, inputs, ty);
        self.graph.set_origin(origin);
        exchange
    }

    fn batch(&mut self, is_urgent: bool) -> &mut Batch<'g> {
        if is_urgent { &mut self.urgent } else { &mut self.late }
    }

    /// Copies a node without its inputs, some of which may be still to come.
    fn copy(&mut self, node: Node, entry: &Entry, survey: &Survey) -> Result<()> {
        if survey.is_live(node) && entry.inputs.iter().any(|input| self.urgent.nodes.contains(input)) {
            self.settle(true)?;
        }
        self.graph.set_origin(entry.origin.clone());
        let copy = self.graph.push(entry.source.clone(), &[], entry.ty.clone());
        self.copies.push(copy);
        let Some(share) = survey.exchanged(node) else { return Ok(()) };
        let (whole, is_urgent) = (self.graph.placeholder(entry.ty.clone()), survey.is_urgent(node));
        self.wholes.insert(node, whole);
        self.batch(is_urgent).nodes.push(node);
        let is_gradient = node >= self.first_gradient && !is_urgent;
        match share {
            Share::Part(fold) => {
                let member = Member::new(&entry.ty.shape, self.coding(fold, is_gradient, entry));
                let batch = self.batch(is_urgent);
                batch.filling.push((copy, member));
                batch.filling_wholes.push(whole);
                if batch.filling.iter().map(|(_, member)| member.elements()).sum::<usize>() >= BUCKET_ELEMENTS {
                    self.send_bucket(is_urgent);
                }
            }
            Share::Rows => {
                let [table, rows, x] = [0, 1, 2].map(|input| self.whole(entry.inputs[input]));
                let (shape, coding) =
                    ([table.shape()[0], table.shape()[1]], self.coding(Fold::Sum, is_gradient, entry));
                let cargo =
                    Cargo::Rows(Arc::new(RowBucket::new(&self.sharing.team, shape, x.width() / shape[0], coding)));
                let token = self.exchange(Leg::Send(cargo.clone()), &[rows, x], Type::scalar());
                self.batch(is_urgent).sent.push(Sent { cargo, token, wholes: vec![whole], table: Some(table) });
            }
        }
        Ok(())
    }

    fn coding(&mut self, fold: Fold, is_gradient: bool, entry: &Entry) -> Coding {
        let Some(residuals) = self.sharing.residuals.clone().filter(|_| is_gradient && fold == Fold::Sum) else {
            return Coding::Exact(fold);
        };
        let count = self.names.entry(entry.origin.key.clone()).or_default();
        *count += 1;
        Coding::OneBit(residuals, format!("{}.{count}", entry.origin.key))
    }

    fn send_bucket(&mut self, is_urgent: bool) {
        let batch = self.batch(is_urgent);
        let (parts, members): (Vec<_>, Vec<_>) = batch.filling.drain(..).unzip();
        let wholes = std::mem::take(&mut batch.filling_wholes);
        if !parts.is_empty() {
            let cargo = Cargo::Dense(Arc::new(Bucket::new(&self.sharing.team, members)));
            let token = self.exchange(Leg::Send(cargo.clone()), &parts, Type::scalar());
            self.batch(is_urgent).sent.push(Sent { cargo, token, wholes, table: None });
        }
    }

    /// Waits for a batch, and gives its placeholders their values. Returns the wait's token, if there is one to make.
    fn settle(&mut self, is_urgent: bool) -> Result<Option<Var<'g>>> {
        self.send_bucket(is_urgent);
        let Batch { sent, .. } = std::mem::take(self.batch(is_urgent));
        let earlier = if is_urgent { &[][..] } else { &self.tokens };
        let tokens: Vec<Var> = sent.iter().map(|sent| sent.token).chain(earlier.iter().copied()).collect();
        if tokens.is_empty() {
            return Ok(None);
        }
        let leg = Leg::Settle(sent.iter().map(|sent| sent.cargo.clone()).collect());
        let token = self.exchange(leg, &tokens, Type::scalar());
        for Sent { cargo, wholes, table, .. } in sent {
            let inputs: Vec<Var> = table.into_iter().chain([token]).collect();
            for (member, whole) in wholes.into_iter().enumerate() {
                let leg = match &cargo {
                    Cargo::Dense(bucket) => Leg::Collect(bucket.clone(), member),
                    Cargo::Rows(bucket) => Leg::AddRows(bucket.clone()),
                };
                whole.bind(self.exchange(leg, &inputs, whole.ty()))?;
            }
        }
        self.tokens.push(token);
        Ok(Some(token))
    }

    fn connect(&self, node: Node, old: &Entry, survey: &Survey) {
        let takes_parts = matches!(old.source, Source::Extra(_)) || survey.joins_parts(node);
        let input = |input: &Node| if takes_parts { self.copies[input.0].node } else { self.whole(*input).node };
        let (inputs, of_rule) = (old.inputs.iter().map(input).collect(), |rule: &Rule| Rule {
            inputs: rule.inputs.iter().map(input).collect(),
            saved: Vec::new(),
            ..rule.clone()
        });
        let rule = old.rule.as_ref().map(of_rule);
        self.copies[node.0].edit(|entry| *entry = Entry { inputs, rule, ..old.clone() });
    }
}
