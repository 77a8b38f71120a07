//! What each key of `[network]` amounts to: its shape, parameters and cost.

use std::collections::HashMap;

use super::Lowered;
use super::definition::Definition;
use crate::diag::{Error, Result, Span};
use crate::functions::Arg;
use crate::graph::{Role, Rows, Source, Type};

#[derive(Clone, Debug)]
pub struct Summary {
    pub name: String,
    /// Such as `[784]`, `steps × [300]`, or a hyperparameter's value. A length known only at run time is `*`.
    pub shape: String,
    pub parameters: u64,
    /// Floating-point operations for one sample, forward.
    pub flops: u64,
    pub span: Option<Span>,
    /// The keys of the blocks that it calls, named by their paths, such as `stage1.2.a`.
    pub inner: Vec<Summary>,
}

/// `other` is the same network with other stand-ins for the lengths that are known only at run time.
pub fn summarize(definition: &Definition, lowered: &Lowered, other: &Lowered) -> Vec<Summary> {
    let entries = lowered.graph.entries();
    let mut costs: HashMap<&str, (u64, u64)> = HashMap::new();
    for node in lowered.graph.ancestors(lowered.roots()) {
        let entry = &entries[node.0];
        let (parameters, flops) = match &entry.source {
            Source::Stored(stored) if stored.role == Role::Parameter => (entry.ty.width() as u64, 0),
            Source::Op(op) if entry.ty.rows != Rows::One => {
                let inputs: Vec<Type> = entry.inputs.iter().map(|input| entries[input.0].ty.clone()).collect();
                (0, op.flops(&inputs, &entry.ty) as u64)
            }
            _ => continue,
        };
        // A key's cost includes that of the blocks that it calls.
        let path = entry.origin.key.as_str();
        for end in path.match_indices('.').map(|(dot, _)| dot).chain([path.len()]) {
            let cost = costs.entry(&path[..end]).or_default();
            *cost = (cost.0 + parameters, cost.1.saturating_add(flops));
        }
    }
    let summary = |name: &str, span: Option<Span>, inner: Vec<Summary>| {
        let (parameters, flops) = costs.get(name).copied().unwrap_or_default();
        let value = &lowered.named[name];
        let shape = describe(value, other.named.get(name).unwrap_or(value));
        Summary { name: name.into(), shape, parameters, flops, span, inner }
    };
    let mut inner: HashMap<&str, Vec<Summary>> = HashMap::new();
    for path in lowered.named.keys().filter(|path| !path.ends_with(".fed_back")) {
        if let Some((key, _)) = path.split_once('.') {
            inner.entry(key).or_default().push(summary(path, None, Vec::new()));
        }
    }
    let of_key =
        |key: &super::Entry| summary(&key.name, key.span.clone(), inner.remove(&*key.name).unwrap_or_default());
    definition.entries.iter().map(of_key).collect()
}

fn describe(value: &Arg, other: &Arg) -> String {
    match (value, other) {
        (Arg::Node(node), Arg::Node(other)) if node.as_number().is_none() => {
            let lengths = node
                .shape()
                .into_iter()
                .zip(other.shape())
                .map(|(length, other)| if length == other { length.to_string() } else { "*".into() });
            let steps = if node.sequence_axis().is_ok() { "steps × " } else { "" };
            format!(
                "{steps}[{}]{}",
                lengths.collect::<Vec<_>>().join(", "),
                if node.is_sparse() { " sparse" } else { "" }
            )
        }
        (Arg::List(items), Arg::List(others)) if matches!(items.first(), Some(Arg::Node(_))) => {
            items.iter().zip(others.iter()).map(|(item, other)| describe(item, other)).collect::<Vec<_>>().join(" and ")
        }
        _ => value.number().map_or_else(|| value.describe(), |number| number.to_string()),
    }
}

/// Refuses parameters that could never be held, before any is made.
pub fn check_memory(summaries: &[Summary], bytes_each: usize) -> Result<()> {
    let gibibytes = |count: u64| count as f64 * bytes_each as f64 / f64::from(1 << 30);
    let needed: f64 = summaries.iter().map(|summary| gibibytes(summary.parameters)).sum();
    let Some(largest) = summaries.iter().max_by_key(|summary| summary.parameters).filter(|_| needed > 0.25) else {
        return Ok(());
    };
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let available =
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as f64 / f64::from(1 << 30);
    if available > 0.0 && needed > available {
        let (name, own) = (&largest.name, gibibytes(largest.parameters));
        let message = format!(
            "the parameters are too large for memory: they need {needed:.1} GiB of the {available:.1} here, \
             and `{name}` alone {own:.1}"
        );
        return Err(Error::input(message).hint("use fewer units").at(largest.span.clone()));
    }
    Ok(())
}
