//! Gathers each minibatch's evidence for the criteria that are metrics over a whole pass.

use crate::diag::Result;
use crate::functions::Quotient;
use crate::graph::{Node, Var};
use crate::metrics::{Evidence, Ratio, Then};
use crate::ops::PassMetric;
use crate::plan::{Plan, Workspace};
use crate::workers::Team;

/// For each criterion: its evidence, if it is such a metric.
pub type Observed = Vec<Option<Evidence>>;

pub struct Observer {
    /// For each such metric: the evidence of no samples, and where its two operands are among the wanted values.
    metrics: Vec<Option<(Evidence, usize)>>,
}

impl Observer {
    /// Adds what it needs to `wanted`. `None` if all criteria are means.
    pub fn new(criteria: &[Var], wanted: &mut Vec<Node>) -> Option<Self> {
        let watch = |criterion: &Var| {
            if let Some(quotient) = criterion.noted::<Quotient>() {
                wanted.extend(quotient.0);
                return Some((Evidence::Ratio(Ratio::new(Then::Nothing)), wanted.len() - 2));
            }
            let (PassMetric(empty), operands) = criterion.made_by()?;
            wanted.extend(operands.iter().map(|operand| operand.node));
            Some((empty, wanted.len() - operands.len()))
        };
        let metrics: Vec<_> = criteria.iter().map(watch).collect();
        metrics.iter().any(Option::is_some).then_some(Self { metrics })
    }

    /// That of the minibatch which `plan` has just run on, with the parts of any other workers.
    pub fn observe(&self, plan: &Plan, workspace: &Workspace) -> Result<Observed> {
        let observe = |(empty, first): &(Evidence, usize)| {
            let fetch = |index: usize| plan.fetch(index, workspace).map(|(_, stream)| stream.values.to_f64());
            let mut evidence = empty.clone();
            evidence.observe(&fetch(*first)?, &fetch(first + 1)?);
            Ok(evidence)
        };
        let own = self.metrics.iter().map(|metric| metric.as_ref().map(observe).transpose()).collect::<Result<_>>()?;
        match &plan.team {
            Some(team) => of_all_workers(team, &own),
            None => Ok(own),
        }
    }
}

/// Every worker gets the same, since all merge in the order of their ranks.
pub fn of_all_workers(team: &Team, own: &Observed) -> Result<Observed> {
    let mut merged = vec![None; own.len()];
    for part in team.timed(|| team.gather_values(own))? {
        for (whole, part) in merged.iter_mut().zip(part) {
            match (whole, part) {
                (Some(whole), Some(part)) => Evidence::merge(whole, &part),
                (whole @ None, part) => *whole = part,
                (Some(_), None) => {}
            }
        }
    }
    Ok(merged)
}
