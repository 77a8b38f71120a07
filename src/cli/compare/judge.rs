//! The verdicts and the checks of `tallow compare`.

use serde_json::{Value, json};

use super::Args;
use crate::cli::output::diagnose;
use crate::compare::gate::{self, Check};
use crate::compare::group::{self, Group};
use crate::compare::table::Layout;
use crate::compare::verdict::{Finding, Verdict};
use crate::compare::{Entry, labels};
use crate::diag::{Error, Result, Severity};
use crate::run::Status;
use crate::train::Score;

pub struct Judgement {
    /// Each for people and for programs.
    pub verdicts: Vec<(String, Value)>,
    pub checks: Vec<Check>,
}

/// Each group is judged against the baseline. Without one, the second of just two groups is judged against the first.
pub fn judge(args: &Args, runs: &[&Entry], layout: &Layout) -> Result<Judgement> {
    let checks = if args.gate.expect { expectations(runs, layout)? } else { Vec::new() };
    let (mut judgement, is_gate) = (Judgement { verdicts: Vec::new(), checks }, !layout.baseline.is_empty());
    // A gate that had nothing to judge must not pass.
    if is_gate && args.runs != args.gate.baseline && runs.iter().all(|run| layout.baseline.contains(&run.folder)) {
        let hint = "the run may never have begun, have been filtered out, or lie inside the baseline's folder";
        return Err(Error::input("there is no run besides the baseline's to judge").hint(hint));
    }
    let scores = scores(args, runs, is_gate)?;
    let sides = if is_gate { gate::sides(runs, &layout.baseline) } else { group::groups(runs, &labels::names(runs)) };
    let Some((baseline, others)) = sides.split_first().filter(|(_, others)| is_gate || others.len() == 1) else {
        return Ok(judgement);
    };
    if is_gate && scores.is_empty() {
        return Err(Error::input("the runs have no values to compare"));
    }
    if group::groups(&baseline.runs, &labels::names(&baseline.runs)).len() > 1 && baseline.runs[0].format.is_none() {
        warn("the baseline's runs differ in more than their seeds", "they are taken as one group");
    }
    for (other, score) in others.iter().flat_map(|other| scores.iter().map(move |score| (other, score))) {
        if is_gate {
            judgement.checks.extend(gate::against(baseline, other, score, args.gate.tolerance)?);
        }
        judgement.verdicts.extend(verdict(baseline, other, score, is_gate.then_some(args.gate.tolerance)));
    }
    Ok(judgement)
}

fn warn(message: &str, hint: &str) {
    diagnose(Severity::Warning, &Error::input(message).hint(hint).diagnostics);
}

/// Those of each run that is not the baseline's.
fn expectations(runs: &[&Entry], layout: &Layout) -> Result<Vec<Check>> {
    let judged = runs.iter().zip(labels::names(runs)).filter(|(run, _)| !layout.baseline.contains(&run.folder));
    let checks = judged.map(|(run, name)| gate::expectations(run, &name)).collect::<Result<Vec<_>>>()?.concat();
    if checks.iter().all(|check| check.holds && check.name == gate::FINISHES) {
        let message = "no run has an `[expect]`, so all that is checked is that they have finished";
        warn(message, "`--print-expect` suggests one");
    }
    Ok(checks)
}

/// A metric that is only to be plotted need not be a score.
fn scores(args: &Args, runs: &[&Entry], is_gate: bool) -> Result<Vec<Score>> {
    let named = args.metrics.iter().map(|name| group::score_named(name, runs));
    let meant = named.filter(|score| score.is_ok() || is_gate || args.figure.plots.is_empty());
    let scores = meant.collect::<Result<Vec<_>>>()?;
    Ok(if scores.is_empty() { Vec::from_iter(group::main_score(runs)) } else { scores })
}

/// Only a gate has a `tolerance`.
fn verdict(baseline: &Group, other: &Group, score: &Score, tolerance: Option<f64>) -> Option<(String, Value)> {
    let has_failed = |side: &&Group| side.runs.iter().all(|run| run.status() == Some(Status::Failed));
    if let Some(failed) = [other, baseline].into_iter().find(has_failed) {
        let text = format!("No verdict: every run of {} has failed.\n", failed.label);
        return Some((text, json!({ "metric": score.to_string(), "failed": failed.label })));
    }
    if let Some(side) = [other, baseline].into_iter().find(|side| !side.has_finished()) {
        let text = format!("No verdict: no run of {} has finished.\n", side.label);
        return Some((text, json!({ "metric": score.to_string(), "unfinished": side.label })));
    }
    let verdict = Verdict::between(baseline, other, score)?;
    let headline = match tolerance {
        Some(tolerance) if verdict.finding == Finding::CannotTell && verdict.exceeds(tolerance) => {
            format!("{} falls short of {} by more than the tolerance of {tolerance}", other.label, baseline.label)
        }
        _ => verdict.headline(&baseline.label, &other.label),
    };
    let mut json = json!(verdict);
    (json["metric"], json["baseline"]["name"], json["other"]["name"]) =
        (json!(score.to_string()), json!(baseline.label), json!(other.label));
    Some((format!("{headline}.\n{}\n", verdict.evidence(score)), json))
}
