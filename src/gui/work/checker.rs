//! The thread that checks an experiment's text as it is typed. Of several waiting texts, only the newest is checked.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::{Outbox, Pace};
use crate::data::{Input, Watch};
use crate::diag::{Result, Source};
use crate::experiment::{self, Check, Checked, InputSizes};
use crate::gui::action::News;
use crate::gui::model::labels::{self, Settings};
use crate::run::EXPERIMENT_FILE;

pub struct Checker {
    messages: Sender<Message>,
}

enum Message {
    Text(PathBuf, String),
    Sizes(PathBuf, Question, Result<InputSizes>),
    End,
}

/// What the sizes of inputs written as `input()` depend on.
#[derive(Clone, PartialEq)]
struct Question {
    inputs: Vec<Input>,
    readers: Settings,
}

/// The reading of an experiment's data for those sizes, which has a thread of its own so that typing need not wait.
struct Sizing {
    question: Question,
    answer: Option<Result<InputSizes>>,
    watch: Watch,
}

impl Checker {
    pub fn spawn(outbox: Outbox) -> Self {
        let (messages, receiver) = channel();
        let worker = Worker { outbox, answers: messages.clone(), texts: HashMap::new(), sizings: HashMap::new() };
        super::spawn("checker", move || worker.serve(&receiver));
        Self { messages }
    }

    pub fn check(&self, folder: &Path, text: &str) {
        self.messages.send(Message::Text(folder.into(), text.into())).ok();
    }
}

impl Drop for Checker {
    fn drop(&mut self) {
        self.messages.send(Message::End).ok();
    }
}

impl Drop for Sizing {
    fn drop(&mut self) {
        self.watch.cancel.store(true, Ordering::Relaxed);
    }
}

struct Worker {
    outbox: Outbox,
    answers: Sender<Message>,
    texts: HashMap<PathBuf, String>,
    sizings: HashMap<PathBuf, Sizing>,
}

impl Worker {
    fn serve(mut self, messages: &Receiver<Message>) {
        while let Ok(first) = messages.recv() {
            let mut due = BTreeMap::new();
            for message in std::iter::once(first).chain(messages.try_iter()) {
                match message {
                    Message::Text(folder, text) => drop(due.insert(folder, text)),
                    Message::Sizes(folder, question, answer) => {
                        if let Some(sizing) = self.sizings.get_mut(&folder).filter(|sizing| sizing.question == question)
                        {
                            sizing.answer = Some(answer);
                            due.entry(folder).or_insert_with_key(|folder| self.texts[folder].clone());
                        }
                    }
                    Message::End => return,
                }
            }
            due.into_iter().for_each(|(folder, text)| self.report(folder, text));
        }
    }

    fn report(&mut self, folder: PathBuf, text: String) {
        let check = super::surviving(|| self.check(&folder, &text)).flatten();
        let Check { diagnostics, summaries, .. } =
            check.unwrap_or_else(|error| Check { diagnostics: error.diagnostics, ..Check::default() });
        self.texts.insert(folder.clone(), text);
        let nodes = (!summaries.is_empty()).then_some(summaries);
        self.outbox.send(Pace::Now, News::Checked { folder, nodes, problems: diagnostics });
    }

    fn check(&mut self, folder: &Path, text: &str) -> Result<Check> {
        let source = Source::new(folder.join(EXPERIMENT_FILE), text);
        let check = experiment::check(&source, folder, &InputSizes::new());
        // Merely opening an experiment must not start a download.
        let is_local = |checked: &&Checked| checked.experiment.files().all(|file| file.download.is_none());
        let Some(checked) =
            check.checked.as_ref().filter(|checked| !checked.unsized_inputs.is_empty()).filter(is_local)
        else {
            return Ok(check);
        };
        let mut readers = labels::settings(text);
        readers.retain(|key, _| key.starts_with("readers."));
        let question = Question { inputs: checked.unsized_inputs.clone(), readers };
        let known = self.sizings.remove(folder).filter(|sizing| sizing.question == question);
        let sizing = known.unwrap_or_else(|| self.read_sizes(checked.clone(), question));
        // A failure is not kept, so that mended data is read again at the next edit.
        let sizes = sizing.answer.clone().transpose()?;
        self.sizings.insert(folder.into(), sizing);
        Ok(sizes.map_or(check, |sizes| experiment::check(&source, folder, &sizes)))
    }

    fn read_sizes(&self, checked: Checked, question: Question) -> Sizing {
        let sizing = Sizing { question: question.clone(), answer: None, watch: Watch::default() };
        let (answers, watch) = (self.answers.clone(), sizing.watch.clone());
        super::spawn("sizes", move || {
            let answer = super::surviving(|| checked.read_input_sizes(watch.clone())).flatten();
            if !watch.cancel.load(Ordering::Relaxed) {
                answers.send(Message::Sizes(checked.experiment.folder, question, answer)).ok();
            }
        });
        sizing
    }
}
