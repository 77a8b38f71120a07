//! Which parameters are trained, by which rule and at which rate.

use wildmatch::WildMatch;

use super::{PerEpoch, Schedule};
use crate::diag::{Error, Result};
use crate::learn::{Group, Learner, Settings};
use crate::network::{Network, Variable};
use crate::settings::Located;

/// An update rule with its rate.
#[derive(Clone, Debug, PartialEq)]
pub struct Method {
    pub settings: Settings,
    pub rate: PerEpoch<f64>,
}

/// The parameters that match any of the patterns and have any of the ranks. An empty list asks for nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// `*` stands for any text and `?` for one character. A node's name also covers the parameters under it.
    pub patterns: Vec<Located<String>>,
    pub ranks: Vec<usize>,
}

impl Selection {
    pub fn named(patterns: &[&str]) -> Self {
        let patterns = patterns.iter().map(|&pattern| Located { value: pattern.into(), span: None }).collect();
        Self { patterns, ranks: Vec::new() }
    }

    fn covers(&self, parameter: &Variable) -> bool {
        (self.ranks.is_empty() || self.ranks.contains(&parameter.shape().len()))
            && (self.patterns.is_empty() || self.patterns.iter().any(|pattern| matches(&pattern.value, parameter)))
    }

    fn check_patterns(&self, parameters: &[Variable]) -> impl Iterator<Item = Error> {
        let idle = self.patterns.iter().filter(|pattern| !parameters.iter().any(|one| matches(&pattern.value, one)));
        idle.map(|Located { value, span }| {
            let error = Error::input(format!("`{value}` matches no parameter")).at(span.clone());
            error
                .suggest(value, parameters.iter().map(Variable::name))
                .hint("`tallow check --parameters` lists the parameters")
        })
    }
}

fn matches(pattern: &str, parameter: &Variable) -> bool {
    let (name, pattern) = (parameter.name(), WildMatch::new(pattern));
    pattern.matches(name) || name.match_indices('.').any(|(end, _)| pattern.matches(&name[..end]))
}

/// Parameters that are treated differently from the rest.
#[derive(Clone, Debug, PartialEq)]
pub struct Exception {
    pub selection: Located<Selection>,
    /// `None` freezes them.
    pub method: Option<Method>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Learning {
    pub method: Method,
    /// The first that covers a parameter decides.
    pub exceptions: Vec<Exception>,
    pub schedule: Schedule,
}

impl Learning {
    /// One rule at one rate for all parameters.
    pub fn new(settings: impl Into<Settings>, rate: f64) -> Self {
        let method = Method { settings: settings.into(), rate: rate.into() };
        Self { method, exceptions: Vec::new(), schedule: Schedule::default() }
    }

    /// Divides the network's parameters into the engine's groups, and gives the rate of each.
    pub fn divide(&self, network: &Network, accumulates: bool) -> Result<(Learner, Vec<PerEpoch<f64>>)> {
        let all = network.parameters();
        let (mut rest, mut parts, mut mistakes) = (all.clone(), Vec::new(), Vec::new());
        for Exception { selection, method } in &self.exceptions {
            let mut errors: Vec<_> = selection.value.check_patterns(&all).collect();
            let chosen: Vec<_> = rest.extract_if(.., |parameter| selection.value.covers(parameter)).collect();
            if chosen.is_empty() && errors.is_empty() {
                let error = Error::input("no parameter is left for this group").at(selection.span.clone());
                errors.push(error.hint("a parameter belongs to the first group that its name and rank match"));
            }
            mistakes.extend(errors.into_iter().flat_map(|error| error.diagnostics));
            parts.extend(method.as_ref().map(|method| (chosen, method)));
        }
        Error::unless_empty(mistakes)?;
        parts.push((rest, &self.method));
        parts.retain(|(parameters, _)| !parameters.is_empty());

        let group = |(parameters, method): (Vec<Variable>, &Method)| {
            let parameters = parameters.iter().map(|parameter| parameter.name().to_owned()).collect();
            (Group { parameters, settings: method.settings }, method.rate.clone())
        };
        let (groups, rates) = parts.into_iter().map(group).unzip();
        Ok((Learner { groups, accumulates }, rates))
    }
}
