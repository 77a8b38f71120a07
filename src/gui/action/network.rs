//! Picking, folding and changing the nodes of the selected experiment's network.

use std::path::PathBuf;

use crate::gui::Window;
use crate::gui::diagram::Diagram;
use crate::gui::language::Spot;
use crate::gui::language::rewrite::{self, Change};
use crate::gui::model::preferences::{Lens, Tab};
use crate::gui::work::drafter::Request;

pub enum NetworkAction {
    /// With a key of a block, `within` is the key of `[network]` in which it was picked, if that is known.
    Pick {
        spot: Option<Spot>,
        within: Option<String>,
    },
    /// Picks a key and brings it into view.
    GoTo(Spot),
    /// An edit of the text, and one step of undo.
    Change(Spot, Change),
    /// Folds the block call at this path, or unfolds it.
    ToggleFold(String),
    ToggleGraph,
    FitGraph,
    Show(Lens),
    Drafted(PathBuf, Diagram),
}

impl Window {
    pub(super) fn apply_network(&mut self, action: NetworkAction) {
        let preferences = &mut self.state.preferences;
        match action {
            NetworkAction::Pick { spot, within } => self.pick(spot, within),
            NetworkAction::GoTo(spot) => {
                preferences.tab = Tab::Network;
                self.pick(Some(spot), None);
            }
            NetworkAction::Change(spot, change) => self.change_node(&spot, change),
            NetworkAction::ToggleFold(path) => {
                if let Some(experiment) = self.state.experiment_mut()
                    && !experiment.unfolded.remove(&path)
                {
                    experiment.unfolded.insert(path);
                }
            }
            NetworkAction::ToggleGraph => {
                preferences.shows_graph ^= true;
                preferences.shows_editor |= !preferences.shows_graph;
            }
            NetworkAction::FitGraph => self.views.fit_graph(),
            NetworkAction::Show(lens) => (preferences.tab, preferences.lens) = (Tab::Network, lens),
            NetworkAction::Drafted(folder, diagram) => {
                if let Some(experiment) = self.state.experiments.get_mut(&folder) {
                    experiment.diagram = Some(diagram);
                }
            }
        }
    }

    pub(super) fn pick(&mut self, spot: Option<Spot>, within: Option<String>) {
        if let Some(experiment) = self.state.experiment_mut() {
            (experiment.selected_node, experiment.selected_in_block) = match spot {
                Some(Spot { block: None, name }) => (Some(name), None),
                in_block => (within, in_block),
            };
        }
    }

    fn change_node(&mut self, spot: &Spot, change: Change) {
        let Ok((experiment, document)) = self.state.edited() else { return };
        let (folder, within) = (experiment.folder.clone(), experiment.selected_node.clone());
        let is_insertion = matches!(change, Change::Insert(_));
        match rewrite::apply(document.text(), spot, change) {
            Ok((text, selected)) => {
                self.change_document(&folder, |document| document.edit(&text));
                self.pick(selected, within.filter(|_| spot.block.is_some()));
                if is_insertion {
                    self.views.show_arguments();
                }
            }
            Err(error) => self.report(error),
        }
    }

    /// Has the graph laid out again, if it is in view and out of date.
    pub(in crate::gui) fn prepare_diagram(&mut self) {
        match self.state.edited().ok().filter(|_| self.state.tab() == Tab::Network) {
            Some((experiment, document)) => self.drafter.ask(Request {
                folder: experiment.folder.clone(),
                text: document.text().into(),
                unfolded: experiment.unfolded.clone(),
            }),
            None => self.drafter.forget(),
        }
    }
}
