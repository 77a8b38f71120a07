//! Models in and out: the weights that an experiment starts from, and export.

use std::path::PathBuf;

use crate::diag::{Diagnostic, Result};
use crate::gui::Window;
use crate::gui::model::Asked;
use crate::gui::model::Dialog;
use crate::gui::model::models::{Export, Order, StartingWeights, Weights};
use crate::gui::model::preferences::Tab;
use crate::gui::work::models;

pub enum ModelAction {
    /// A model file has become an experiment, and this is what there is to say of it.
    Adopted(Vec<String>),
    /// Reads the starting weights of the experiment in this folder, whose file has this text.
    Weigh(PathBuf, String),
    Weighed(PathBuf, String, Result<Vec<Weights>>),
    /// Opens the dialog for a run's or an experiment's folder.
    OfferExport(PathBuf),
    Export(Order),
    /// With what there is to say of it.
    Exported(Result<Vec<String>>),
}

impl Window {
    pub(super) fn apply_model(&mut self, action: ModelAction) {
        match action {
            ModelAction::Adopted(remarks) => {
                (self.state.preferences.tab, self.state.preferences.shows_graph) = (Tab::Network, true);
                self.remark(remarks);
            }
            ModelAction::Weigh(folder, text) => {
                let Some(experiment) = self.state.experiments.get_mut(&folder) else { return };
                experiment.starting_weights = StartingWeights { text: text.clone(), found: Asked::Waiting(None) };
                models::weigh(folder, text, self.outbox.clone());
            }
            ModelAction::Weighed(folder, text, found) => {
                let weights =
                    self.state.experiments.get_mut(&folder).map(|experiment| &mut experiment.starting_weights);
                if let Some(weights) = weights.filter(|weights| weights.text == text) {
                    weights.found = found.map_or_else(Asked::Failed, Asked::Given);
                }
            }
            ModelAction::OfferExport(target) => {
                (self.state.export.target, self.state.export.failure) = (target, None);
                self.state.dialog = Some(Dialog::Onnx);
            }
            ModelAction::Export(order) => {
                (self.state.export.is_busy, self.state.export.failure) = (true, None);
                models::export(order, self.state.engine, self.outbox.clone());
            }
            ModelAction::Exported(outcome) => self.exported(outcome),
        }
    }

    fn exported(&mut self, outcome: Result<Vec<String>>) {
        let is_asking = self.state.dialog == Some(Dialog::Onnx);
        self.state.export.is_busy = false;
        match outcome {
            Err(error) if is_asking => self.state.export.failure = Some(error),
            Err(error) => self.report(error),
            Ok(remarks) => {
                self.state.dialog.take_if(|_| is_asking);
                self.state.export = Export::default();
                self.remark(remarks);
            }
        }
    }

    fn remark(&mut self, remarks: Vec<String>) {
        remarks.into_iter().for_each(|message| self.notify(None, Diagnostic { message, place: None, hint: None }));
    }
}
