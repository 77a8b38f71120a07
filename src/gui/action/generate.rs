//! Reading the selected run's samples, and generating from its model.

use std::path::Path;

use super::Answer;
use crate::diag::{Diagnostic, Result, Severity};
use crate::experiment::Target;
use crate::generate::{Generator, Settings};
use crate::gui::Window;
use crate::gui::model::Asked;
use crate::gui::model::preferences::Tab;
use crate::gui::work::Pace;
use crate::gui::work::errands::{Errand, Kind};
use crate::run::samples::{self, Samples};

pub enum GenerateAction {
    TogglePanel,
    /// Without a step, the latest are shown.
    Choose(Option<u64>),
    /// From the saved model, after this prompt or source. The temperature is for a prompt.
    Try(String, f64),
    ForgetTry,
}

pub enum GenerateAnswer {
    /// The steps that have samples, and those to show, unless they are in view already.
    Read(Vec<u64>, Option<Result<(u64, Samples)>>),
    Fresh(Result<Samples>),
    /// Of words in the prompt that the model does not know.
    Warned(Vec<Diagnostic>),
}

impl Window {
    pub(super) fn apply_generate(&mut self, action: GenerateAction) {
        let generated = &mut self.state.inspection.generated;
        match action {
            GenerateAction::TogglePanel => self.state.preferences.hides_samples ^= true,
            GenerateAction::Choose(step) => generated.chosen = step,
            GenerateAction::Try(text, temperature) => self.try_generating(text, temperature),
            GenerateAction::ForgetTry => {
                generated.fresh = Asked::Not;
                self.inspector.errands.cancel(Kind::Generate);
            }
        }
    }

    pub(super) fn hear_generated(&mut self, answer: GenerateAnswer) {
        let generated = &mut self.state.inspection.generated;
        match answer {
            GenerateAnswer::Read(steps, shown) => {
                (generated.steps, generated.is_reading) = (steps, false);
                shown.into_iter().for_each(|shown| generated.shown = shown.into());
            }
            GenerateAnswer::Fresh(samples) => generated.fresh = samples.into(),
            GenerateAnswer::Warned(warnings) => {
                warnings.into_iter().for_each(|warning| self.notify(Some(Severity::Warning), warning))
            }
        }
    }

    /// Follows every batch of actions. A run that has no samples is looked at only when its record changes.
    pub(super) fn prepare_samples(&mut self) {
        let Some((run, record)) = self.inspected().filter(|_| self.state.tab() == Tab::Curves) else { return };
        let generated = &self.state.inspection.generated;
        let last_step = self.state.run().filter(|_| !generated.steps.is_empty()).and_then(|run| run.last_step());
        let (run, wish) = (run.to_owned(), Some((record.updated, last_step, generated.chosen)));
        let generated = &mut self.state.inspection.generated;
        if generated.is_reading || std::mem::replace(&mut generated.read_for, wish) == wish {
            return;
        }
        generated.is_reading = true;
        let (chosen, shown) = (generated.chosen, generated.shown.given().map(|(step, _)| *step));
        let answer = |read: Result<_>| {
            Answer::Generated(read.unwrap_or_else(|error| GenerateAnswer::Read(Vec::new(), Some(Err(error)))))
        };
        self.inspector.errands.send(Kind::Samples, move |_| Ok(read(&run, chosen, shown)), answer);
    }

    fn try_generating(&mut self, text: String, temperature: f64) {
        let Some((run, _)) = self.state.inspection.subject.clone() else { return };
        let (generated, options) = (&mut self.state.inspection.generated, self.state.engine);
        (generated.fresh, generated.tries) = (Asked::Waiting(None), generated.tries + 1);
        let mut wish = Settings { seed: Some(generated.tries), ..Settings::default() };
        match generated.takes_source() {
            Some(true) => wish.sources.push(text),
            Some(false) => (wish.prompts, wish.temperature) = (vec![text], Some(temperature)),
            None => {}
        }
        let generate = move |errand: &Errand| {
            let (engine, audience) = errand.equipment(options)?;
            let mut target = Target::open(&run, &engine, &audience)?;
            match target.generator(&engine, wish)? {
                Generator::Writing(writing) => {
                    let mut warn =
                        |warnings| errand.tell(Pace::Now, Answer::Generated(GenerateAnswer::Warned(warnings)));
                    writing.after_texts(&mut warn).map(Samples::Passages)
                }
                Generator::Drawing(mut drawing) => drawing.grid().map(Samples::Grid),
            }
        };
        self.inspector
            .errands
            .send(Kind::Generate, generate, |samples| Answer::Generated(GenerateAnswer::Fresh(samples)));
    }
}

fn read(run: &Path, chosen: Option<u64>, shown: Option<u64>) -> GenerateAnswer {
    let files = samples::list(run);
    let wanted = files.iter().rfind(|(step, _)| chosen.is_none_or(|chosen| *step <= chosen));
    let samples = wanted.filter(|(step, _)| Some(*step) != shown).map(|(step, path)| Ok((*step, Samples::read(path)?)));
    GenerateAnswer::Read(files.iter().map(|(step, _)| *step).collect(), samples)
}
