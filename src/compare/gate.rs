//! The checks that decide an exit status in CI, and their reports as JUnit XML and Markdown.

use std::path::PathBuf;

use super::export::{TableFormat, in_markdown, in_xml};
use super::group::{self, Group};
use super::table::Table;
use super::verdict::{Spread, Verdict};
use super::{Entry, labels};
use crate::diag::{Error, Result};
use crate::experiment::{Experiment, Override, read_source};
use crate::run::{EXPERIMENT_FILE, Status};
use crate::train::{Number, Phase, Score};

/// The name of the check that every run gets.
pub const FINISHES: &str = "finishes";
/// The room that a suggested limit leaves, at least: in deviations between seeds, and as a share of the value.
const DEVIATIONS: f64 = 3.0;
const SHARE: f64 = 0.1;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Check {
    /// The run or group.
    pub subject: String,
    pub name: String,
    pub holds: bool,
    pub detail: String,
}

/// That the run has finished: until then, its values are not final.
fn completion(run: &Entry, subject: &str) -> Check {
    let error = run.record.as_ref().ok().and_then(|record| record.error.as_ref());
    let detail = format!(
        "the run's status is `{}`{}",
        run.status_name(),
        error.map(|why| format!(": {why}")).unwrap_or_default()
    );
    Check { subject: subject.into(), name: FINISHES.into(), holds: run.status() == Some(Status::Finished), detail }
}

/// That the run has finished, and each limit in its `[expect]`.
pub fn expectations(run: &Entry, subject: &str) -> Result<Vec<Check>> {
    let mut checks = vec![completion(run, subject)];
    let Some(record) = run.record.as_ref().ok().filter(|_| run.format.is_none() && checks[0].holds) else {
        return Ok(checks);
    };
    let experiment = Experiment::parse(&read_source(&run.folder.join(EXPERIMENT_FILE), &[])?, &run.folder)?;
    for expectation in experiment.expectations {
        let (score, violation) = (&expectation.score, expectation.violation(&record.scores.last));
        let limits = [(" >= ", expectation.min), (" <= ", expectation.max)];
        let name =
            Vec::from_iter(limits.iter().filter_map(|(sign, limit)| Some(format!("{score}{sign}{}", (*limit)?))))
                .join(", ");
        let (holds, value) = (violation.is_none(), Number(run.last(score).unwrap_or(f64::NAN)));
        let detail = violation.map_or_else(|| format!("`{score}` is {value}"), |violation| violation.message);
        checks.push(Check { subject: subject.into(), name, holds, detail });
    }
    Ok(checks)
}

/// The runs in `baseline` as one group, and then the groups of the others. A baseline alone is set against itself.
///
/// Other tools' runs have no settings to go by, so those among the others are one group too.
pub fn sides<'a>(runs: &[&'a Entry], baseline: &[PathBuf]) -> Vec<Group<'a>> {
    let (pinned, others): (Vec<&Entry>, Vec<&Entry>) = runs.iter().partition(|run| baseline.contains(&run.folder));
    let others = if others.is_empty() { pinned.clone() } else { others };
    let (own, foreign): (Vec<&Entry>, Vec<&Entry>) = others.into_iter().partition(|run| run.format.is_none());
    let mut sides = vec![Group { label: "the baseline".into(), runs: pinned }];
    sides.extend(group::groups(&own, &labels::names(&own)));
    sides.extend((!foreign.is_empty()).then(|| Group { label: labels::names(&foreign).join(", "), runs: foreign }));
    sides
}

/// That the group's runs have finished, and that it is not worse than the baseline by more than `tolerance`.
pub fn against(baseline: &Group, other: &Group, score: &Score, tolerance: f64) -> Result<Vec<Check>> {
    let lacks = |group: &Group| {
        let error = Error::input(format!("there is no finite value of `{score}` in {}", group.label));
        error.suggest("", group::scores(&group.runs).iter().map(Score::to_string))
    };
    if !Spread::of(baseline.values(score)).is_some_and(|spread| spread.mean.is_finite()) {
        return Err(lacks(baseline));
    }
    if !baseline.has_finished() {
        let error = Error::input("no run of the baseline has finished, so its values are not final");
        return Err(error.hint("`tallow resume RUN` goes on with one"));
    }
    let mut checks =
        Vec::from_iter(other.runs.iter().map(|run| completion(run, &run.name())).filter(|check| !check.holds));
    match Verdict::between(baseline, other, score) {
        Some(verdict) => {
            let allowance = if tolerance > 0.0 { format!(" by more than {tolerance}") } else { String::new() };
            let name = format!("{score} is not worse than the baseline's{allowance}");
            checks.push(Check {
                subject: other.label.clone(),
                name,
                holds: !verdict.exceeds(tolerance),
                detail: verdict.evidence(score),
            });
        }
        None if checks.is_empty() => return Err(lacks(other)),
        None => {}
    }
    Ok(checks)
}

pub fn junit(checks: &[Check]) -> String {
    let case = |check: &Check| {
        let [subject, name, detail] = [&check.subject, &check.name, &check.detail].map(|text| in_xml(text));
        let result = if check.holds {
            format!("<system-out>{detail}</system-out>")
        } else {
            format!(r#"<failure message="{detail}"/>"#)
        };
        format!("    <testcase classname=\"{subject}\" name=\"{name}\">{result}</testcase>\n")
    };
    let counts = format!(
        r#"tests="{}" failures="{}" errors="0""#,
        checks.len(),
        checks.iter().filter(|check| !check.holds).count()
    );
    let suite =
        format!("  <testsuite name=\"tallow\" {counts}>\n{}  </testsuite>", String::from_iter(checks.iter().map(case)));
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n{suite}\n</testsuites>\n")
}

/// Failures come first.
pub fn summary(table: &Table, checks: &[Check]) -> String {
    let (passed, failed): (Vec<&Check>, Vec<&Check>) = checks.iter().partition(|check| check.holds);
    let title = match (checks.len(), failed.len()) {
        (0, _) => "Runs".into(),
        (_, 0) => "All checks hold".into(),
        (all, failed) => format!("{failed} of {all} checks failed"),
    };
    let line = |check: &&Check| {
        let [subject, name, detail] =
            [&check.subject, &check.name, &check.detail.replace('`', "")].map(|text| in_markdown(text));
        format!("- {} **{subject}**, {name}: {detail}\n", if check.holds { "✅" } else { "❌" })
    };
    format!(
        "### {title}\n\n{}\n{}\n",
        TableFormat::Markdown.write(table),
        String::from_iter(failed.iter().chain(&passed).map(line))
    )
}

/// A limit for `[expect]` that these runs meet with room to spare, on their main score, for the test data if they have any.
pub fn suggested_limit(group: &Group) -> Option<Override> {
    let main = group::main_score(&group.runs)?;
    let score =
        [Score::new(Phase::Test, &main.criterion), main].into_iter().find(|score| !group.values(score).is_empty())?;
    // `[expect]` looks at last values, whichever model is kept.
    let values = Vec::from_iter(group.counted().iter().filter_map(|run| run.last(&score)));
    let maximizes = group.runs[0].maximizes(&score.criterion);
    let Spread { mean, sd, .. } = Spread::of(values.iter().copied()).filter(|spread| spread.mean.is_finite())?;
    // An accuracy of 0.98 has as little room as an error of 0.02.
    let size = if maximizes && (0.0..=1.0).contains(&mean) { 1.0 - mean } else { mean.abs() };
    let room = values.iter().map(|value| (value - mean).abs()).fold((DEVIATIONS * sd).max(SHARE * size), f64::max);
    let room = if room > 0.0 { room } else { SHARE * SHARE };
    let unit = 10f64.powf((room / DEVIATIONS).log10().floor());
    let (side, limit) =
        if maximizes { ("min", ((mean - room) / unit).floor()) } else { ("max", ((mean + room) / unit).ceil()) };
    let key = toml_edit::Key::new(score.to_string());
    Override::new(&format!("expect.{key}"), format!("{{ {side} = {} }}", crate::format::round(limit * unit))).ok()
}

/// The table that a limit from [`suggested_limit`] makes.
pub fn expect_table(limit: &Override) -> String {
    format!("[expect]\n{}\n", limit.to_string().trim_start_matches("expect.").replacen("={", " = {", 1))
}
