//! What other threads have found, and how it changes the model.

use std::path::{Path, PathBuf};

use super::RunAction;
use crate::compare::Entry;
use crate::diag::{Diagnostic, Error, Result};
use crate::experiment::sweep::Sweep;
use crate::gui::Window;
use crate::gui::look::format;
use crate::gui::model::Experiment;
use crate::gui::model::curves::Curves;
use crate::gui::model::document::Document;
use crate::network::Summary;
use crate::train::Report;

pub enum News {
    /// The end of each request to open or create. What was found has been told already.
    Opened {
        asked: PathBuf,
        root: Result<PathBuf>,
        train: bool,
    },
    /// What an experiment's file holds.
    Text {
        folder: PathBuf,
        content: String,
    },
    Saved {
        folder: PathBuf,
        content: String,
    },
    CopyKept(PathBuf),
    Checked {
        folder: PathBuf,
        nodes: Option<Vec<Summary>>,
        problems: Vec<Diagnostic>,
    },
    Run {
        experiment: PathBuf,
        entry: Box<Entry>,
    },
    /// With `is_whole`, these replace the run's curves; otherwise they continue them.
    Curves {
        run: PathBuf,
        curves: Box<Curves>,
        /// These keep a running run's scores fresh between two writes of its record.
        summaries: Vec<Report>,
        is_whole: bool,
    },
    /// `None` once it is gone.
    Sweep {
        experiment: PathBuf,
        folder: PathBuf,
        sweep: Option<Box<Sweep>>,
    },
    ExperimentGone(PathBuf),
    RunGone(PathBuf),
    Failed(Error),
}

impl Window {
    pub(super) fn hear(&mut self, news: News) {
        match news {
            News::Opened { asked, root, train } => self.opened(&asked, root, train),
            News::Text { folder, content } => self.text_read(folder, content),
            News::Saved { folder, content } => {
                self.change_document(&folder, |document| document.file_written(content));
                // After a crash, a draft that the save has overtaken would pose as newer edits.
                self.store_drafts(None);
            }
            News::CopyKept(path) => {
                let message = format!("The other version is kept as `{}`", format::name(&path));
                self.notify(None, Diagnostic { message, place: None, hint: None });
            }
            News::Checked { folder, nodes, problems } => {
                if let Some(experiment) = self.state.experiments.get_mut(&folder) {
                    experiment.checked(nodes, problems);
                }
            }
            News::Run { experiment, entry } => self.listed(experiment).update_run(*entry),
            News::Curves { run, curves, summaries, is_whole } => {
                let mut owners = self.state.experiments.values_mut();
                if let Some((index, owner)) = owners.find_map(|owner| Some((owner.place_of(&run)?, owner))) {
                    owner.extend_run(index, *curves, summaries, is_whole);
                }
            }
            News::Sweep { experiment, folder, sweep } => {
                self.listed(experiment).update_sweep(&folder, sweep.map(|sweep| *sweep));
                self.state.unlist(Experiment::is_empty);
            }
            News::RunGone(run) => {
                self.state.experiments.values_mut().for_each(|experiment| experiment.remove_run(&run));
                self.state.unlist(Experiment::is_empty);
            }
            News::ExperimentGone(folder) => {
                // Unsaved edits stay, and saving them makes the file anew.
                let experiment = self.state.experiments.get_mut(&folder).filter(|experiment| !experiment.is_unsaved());
                experiment.into_iter().for_each(|experiment| experiment.document = None);
                self.state.unlist(Experiment::is_empty);
            }
            News::Failed(error) => self.report(error),
        }
    }

    fn listed(&mut self, folder: PathBuf) -> &mut Experiment {
        self.state.experiments.entry(folder.clone()).or_insert_with(|| Experiment::new(folder))
    }

    fn opened(&mut self, asked: &Path, root: Result<PathBuf>, train: bool) {
        self.state.opening -= 1;
        let remembered = self.state.preferences.selected.take_if(|_| self.state.opening == 0);
        let root = match root {
            Ok(root) => root,
            Err(error) => {
                self.state.preferences.recent.retain(|folder| folder != asked);
                self.rescue_draft(asked);
                return self.report(error);
            }
        };
        self.state.preferences.remember(&root);
        if !self.state.roots.contains(&root) {
            self.state.roots.push(root.clone());
        }
        let first = || self.state.experiments.keys().find(|folder| folder.starts_with(&root)).cloned();
        self.state.selected = remembered.filter(|folder| self.state.experiments.contains_key(folder)).or_else(first);
        self.state.selected_run = self.state.owner_of(asked).map(|_| asked.into());
        if self.state.selected.is_none() {
            let message = format!("`{}` has no experiment or run to show yet", format::path(&root));
            let hint = "any that appear in it will be listed; or start from a bundled experiment".into();
            self.notify(None, Diagnostic { message, place: None, hint: Some(hint) });
        }
        if train {
            self.apply_run(RunAction::Start(root));
        }
    }

    /// Lists the unsaved edits of an experiment whose folder is gone. Saving them makes it anew.
    fn rescue_draft(&mut self, folder: &Path) {
        if let Some(draft) = self.state.preferences.drafts.get(folder) {
            self.text_read(folder.into(), draft.base().into());
            self.state.roots.push(folder.into());
            self.state.selected = Some(folder.into());
        }
    }

    fn text_read(&mut self, folder: PathBuf, content: String) {
        if self.listed(folder.clone()).document.is_some() {
            return self.change_document(&folder, |document| document.file_read(content));
        }
        let draft = self.state.preferences.drafts.remove(&folder);
        let mut document = draft.unwrap_or_else(|| Document::new(content.clone()));
        document.file_read(content);
        self.checker.check(&folder, document.text());
        self.listed(folder).document = Some(document);
    }
}
