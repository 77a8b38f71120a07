//! Looking into the selected run. Actions only say what is wanted; whatever of that is in view and missing is then sent for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::RunAction;
use super::generate::GenerateAnswer;
use crate::diag::{Error, Result};
use crate::experiment::{Override, Study, replay};
use crate::gui::Window;
use crate::gui::model::Asked;
use crate::gui::model::inspection::{Closeup, Explained, Inspection, Judged, Listed, Page};
use crate::gui::model::preferences::{Lens, Tab};
use crate::gui::work::errands::{Errand, Errands, Kind};
use crate::gui::work::{Outbox, Pace, looking};
use crate::inspect::{Journal, Reading, Tradeoff};
use crate::run::{Mark, Record, Run, Status};

/// How many readings a replay takes.
const RETAKEN_READINGS: u64 = 48;
/// A run with fewer is replayed for more without being asked, if that is quick.
const FEW_READINGS: usize = 12;
/// What is quick.
const BEARABLE_SECONDS: f64 = 15.0;

pub enum InspectAction {
    Show(Page),
    /// Replays the run for evenly spaced readings.
    Retake,
    StopRetaking,
    UseReader(String),
    ListCell(Option<(usize, usize)>),
    /// Shows a sample, from another reader if one is named.
    ShowSample {
        reader: Option<String>,
        id: u64,
    },
    /// Selects the run.
    Explain {
        run: PathBuf,
        step: u64,
    },
    ExplainSpike,
    CloseExplanation,
    Fork {
        step: u64,
        overrides: Vec<Override>,
    },
    Answered {
        kind: Kind,
        ticket: u64,
        answer: Box<Answer>,
    },
}

pub enum Answer {
    Progress(f32),
    Read(Result<(Journal, Vec<Reading>, Vec<u64>)>),
    Retaken(Reading),
    RetakingEnded(Result<()>),
    Judged(Result<Arc<Judged>>),
    Listed(Result<Listed>),
    Ranked(Result<Option<Vec<Tradeoff>>>),
    Closeup(Result<Closeup>),
    Explained(Result<Explained>),
    Generated(GenerateAnswer),
}

/// The window's side of the errands.
pub struct Inspector {
    pub(super) errands: Errands,
    /// `None` while it is being read, and for good if that has failed.
    journal: Option<Journal>,
    /// When the run's record had last been written, as of the latest reading.
    read_as_of: Option<Timestamp>,
}

impl Inspector {
    pub fn new(outbox: Outbox) -> Self {
        Self { errands: Errands::new(outbox), journal: None, read_as_of: None }
    }
}

impl Window {
    pub(super) fn apply_inspect(&mut self, action: InspectAction) {
        let (inspection, errands) = (&mut self.state.inspection, &mut self.inspector.errands);
        match action {
            InspectAction::Show(page) => (inspection.page, self.state.preferences.tab) = (page, Tab::Inspect),
            InspectAction::Retake => self.retake(),
            InspectAction::StopRetaking => {
                errands.cancel(Kind::Retake);
                inspection.retaking = Asked::Cancelled;
            }
            InspectAction::UseReader(reader) => {
                [Kind::Judge, Kind::List, Kind::Rank, Kind::Closeup].into_iter().for_each(|kind| errands.cancel(kind));
                (inspection.reader, inspection.judged) = (Some(reader), Asked::Not);
                (inspection.sample, inspection.closeup, inspection.listed) = (None, Asked::Not, Asked::Not);
            }
            InspectAction::ListCell(cell) => (inspection.cell, inspection.listed) = (cell, Asked::Not),
            InspectAction::ShowSample { reader, id } => {
                let shown = inspection.judged.given().map(|judged| &judged.study.reader);
                if let Some(reader) = reader.filter(|reader| Some(reader) != shown) {
                    self.apply_inspect(InspectAction::UseReader(reader));
                }
                self.state.inspection.sample = Some(id);
                self.apply_inspect(InspectAction::Show(Page::Sample));
                self.look_closely();
            }
            InspectAction::Explain { run, step } => self.explain(run, step),
            InspectAction::ExplainSpike => {
                if let Some((run, step)) = self.state.run().and_then(|run| Some((run.folder.clone(), run.spike()?))) {
                    self.explain(run, step);
                }
            }
            InspectAction::CloseExplanation => {
                errands.cancel(Kind::Explain);
                (inspection.step, inspection.explained) = (None, Asked::Not);
            }
            InspectAction::Fork { step, overrides } => self.fork(step, overrides),
            InspectAction::Answered { kind, ticket, answer } if errands.is_current(kind, ticket) => {
                self.answered(kind, *answer)
            }
            InspectAction::Answered { .. } => {}
        }
    }

    fn answered(&mut self, kind: Kind, answer: Answer) {
        let inspection = &mut self.state.inspection;
        match answer {
            Answer::Progress(fraction) if kind == Kind::Retake => inspection.retaking.advance(fraction),
            Answer::Progress(fraction) => inspection.explained.advance(fraction),
            Answer::Read(Ok((journal, readings, checkpoints))) => {
                (self.inspector.journal, inspection.checkpoints, inspection.is_read) =
                    (Some(journal), checkpoints, true);
                inspection.add_readings(readings);
            }
            Answer::Read(Err(error)) => (inspection.retaking, inspection.is_read) = (Asked::Failed(error), true),
            Answer::Retaken(reading) => inspection.add_readings(vec![reading]),
            Answer::RetakingEnded(result) => inspection.retaking = result.into(),
            Answer::Judged(judged) => {
                self.inspector.errands.cancel(Kind::Rank);
                (inspection.is_judging, inspection.tradeoffs) = (false, Asked::Not);
                (inspection.judged, inspection.listed, inspection.closeup) = (judged.into(), Asked::Not, Asked::Not);
            }
            Answer::Listed(listed) => inspection.listed = listed.into(),
            Answer::Ranked(tradeoffs) => inspection.tradeoffs = tradeoffs.into(),
            Answer::Closeup(closeup) => inspection.closeup = closeup.into(),
            Answer::Explained(explained) => inspection.explained = explained.into(),
            Answer::Generated(answer) => self.hear_generated(answer),
        }
    }

    /// Follows every batch of actions.
    pub(in crate::gui) fn prepare_inspection(&mut self) {
        self.follow_selected_run();
        self.prepare_samples();
        let Some((run, record)) = self.inspected() else { return };
        let (run, updated, tab) = (run.to_owned(), record.updated, self.state.tab());
        let is_in_view = tab == Tab::Inspect || (tab == Tab::Network && self.state.lens() == Lens::Health);
        let wants_more = is_in_view && self.state.job.is_none() && is_worth_replaying(record);
        self.read(&run, updated);
        let inspection = &self.state.inspection;
        let is_sparse = inspection.is_read && inspection.readings().len() < FEW_READINGS;
        if wants_more && is_sparse && matches!(inspection.retaking, Asked::Not) {
            self.retake();
        }
        if tab == Tab::Inspect && self.state.inspection.page != Page::Layers && self.state.inspection.is_read {
            self.judge(run);
        }
    }

    pub(super) fn inspected(&self) -> Option<(&Path, &Record)> {
        let run = self.state.run().filter(|run| run.is_replayable())?;
        Some((&run.folder, run.record.as_ref().ok()?))
    }

    fn follow_selected_run(&mut self) {
        let resumes = |record: &Record| record.marks.iter().filter(|mark| matches!(mark, Mark::Resumed { .. })).count();
        let subject = self.inspected().map(|(run, record)| (run, resumes(record)));
        if subject != self.state.inspection.subject.as_ref().map(|(run, resumes)| (run.as_path(), *resumes)) {
            let subject = subject.map(|(run, resumes)| (run.to_owned(), resumes));
            self.inspector.errands.cancel_all();
            (self.inspector.journal, self.inspector.read_as_of) =
                (subject.as_ref().map(|(run, _)| Journal::of(run)), None);
            let page = std::mem::take(&mut self.state.inspection).page;
            (self.state.inspection.page, self.state.inspection.subject) = (page, subject);
        }
    }

    fn read(&mut self, run: &Path, updated: Timestamp) {
        let Inspector { errands, journal, read_as_of } = &mut self.inspector;
        let Some(mut journal) = journal.take_if(|_| *read_as_of != Some(updated)) else { return };
        *read_as_of = Some(updated);
        let run = run.to_owned();
        let read = move |_: &Errand| journal.read().map(|readings| (journal, readings, Run::checkpoint_steps(&run)));
        errands.send(Kind::Read, read, Answer::Read);
    }

    fn retake(&mut self) {
        let Some((run, _)) = self.state.inspection.subject.clone() else { return };
        let options = self.state.engine;
        self.state.inspection.retaking = Asked::Waiting(None);
        let retake = move |errand: &Errand| {
            let ((engine, audience), run) = (errand.equipment(options)?, Run::open(&run)?);
            let agreement = replay::retake_readings(&run, RETAKEN_READINGS, &engine, &audience, |reading| {
                errand.tell(Pace::Soon, Answer::Retaken(reading));
                Ok(())
            })?;
            Error::unless_empty(agreement.warning(&run.record, &engine))
        };
        self.inspector.errands.send(Kind::Retake, retake, Answer::RetakingEnded);
    }

    /// A newer checkpoint is judged while the old verdicts stay in view.
    fn judge(&mut self, run: PathBuf) {
        let (inspection, errands, options) =
            (&mut self.state.inspection, &mut self.inspector.errands, self.state.engine);
        let Inspection {
            judged,
            judged_at,
            is_judging,
            checkpoints,
            reader,
            cell,
            listed,
            tradeoffs,
            closeup,
            page,
            ..
        } = inspection;
        if judged.begin() || !*is_judging && judged_at.as_ref() != checkpoints.last() {
            (*judged_at, *is_judging) = (checkpoints.last().copied(), true);
            let reader = reader.clone();
            let judge = move |errand: &Errand| {
                let (engine, audience) = errand.equipment(options)?;
                looking::judge(Study::open(&run, reader.as_deref(), &engine, &audience)?, &errand.control).map(Arc::new)
            };
            errands.send(Kind::Judge, judge, Answer::Judged);
        }
        let (Some(judged), cell) = (judged.given().cloned(), *cell) else { return };
        if *page == Page::Mistakes && listed.begin() {
            errands.send(Kind::List, move |_| looking::list(&judged, cell), Answer::Listed);
        } else if *page == Page::Tradeoffs && tradeoffs.begin() {
            errands.send(Kind::Rank, move |errand: &Errand| judged.study.tradeoffs(&errand.control), Answer::Ranked);
        } else if *page == Page::Sample && closeup.begin() {
            self.look_closely();
        }
    }

    /// The sample before stays in view meanwhile, so that stepping through them does not flicker.
    fn look_closely(&mut self) {
        let (Some(judged), id) = (self.state.inspection.judged.given().cloned(), self.state.inspection.sample) else {
            return;
        };
        self.state.inspection.closeup.begin();
        self.inspector.errands.send(Kind::Closeup, move |_| looking::closeup(&judged, id), Answer::Closeup);
    }

    fn explain(&mut self, run: PathBuf, step: u64) {
        let Some(experiment) = self.state.owner_of(&run).map(|owner| owner.folder.clone()) else { return };
        (self.state.selected, self.state.selected_run) = (Some(experiment), Some(run.clone()));
        self.follow_selected_run();
        (self.state.preferences.tab, self.state.inspection.step) = (Tab::Curves, Some(step));
        self.state.inspection.explained = Asked::Waiting(None);
        let options = self.state.engine;
        let explain = move |errand: &Errand| {
            let (engine, audience) = errand.equipment(options)?;
            Ok(looking::explained(&replay::explain(&Run::open(&run)?, step, &engine, &audience)?))
        };
        self.inspector.errands.send(Kind::Explain, explain, Answer::Explained);
    }

    fn fork(&mut self, step: u64, overrides: Vec<Override>) {
        self.state.dialog = None;
        if let Some(task) = self.state.fork_task(step, overrides) {
            self.apply_inspect(InspectAction::CloseExplanation);
            self.apply_run(RunAction::Enqueue(vec![task]));
        }
    }
}

fn is_worth_replaying(record: &Record) -> bool {
    record.status != Status::Running && record.progress.map_or(0.0, |progress| progress.seconds) <= BEARABLE_SECONDS
}
