//! Changes to what is in view, which touch no file.

use std::path::PathBuf;

use eframe::egui::ThemePreference;

use crate::diag::{Diagnostic, Error, Severity};
use crate::gui::Window;
use crate::gui::model::preferences::Tab;
use crate::gui::model::{Dialog, Notice};

/// Older notices make way, so that they cannot fill the window.
const MOST_NOTICES: usize = 3;

pub enum ViewAction {
    Select {
        experiment: PathBuf,
        run: Option<PathBuf>,
    },
    /// A key of the selected experiment's `[network]`.
    SelectNode(Option<String>),
    ShowTab(Tab),
    ShowTemplates,
    ToggleList,
    ToggleEditor,
    ToggleDock,
    FitCurves,
    Theme(ThemePreference),
    Copy(String),
    Ask(Option<Dialog>),
    Dismiss(Notice),
}

impl Window {
    pub(super) fn apply_view(&mut self, action: ViewAction) {
        let state = &mut self.state;
        match action {
            ViewAction::Select { experiment, run } => {
                if state.selected.as_ref() != Some(&experiment) {
                    state.notices.retain(|notice| notice.severity != Some(Severity::Warning));
                }
                (state.selected, state.selected_run, state.note) = (Some(experiment), run, None);
            }
            ViewAction::SelectNode(node) => self.pick(None, node),
            ViewAction::ShowTab(tab) => state.preferences.tab = tab,
            ViewAction::ShowTemplates => state.selected = None,
            ViewAction::ToggleList => state.preferences.shows_list ^= true,
            ViewAction::ToggleEditor => {
                state.preferences.shows_editor ^= true;
                state.preferences.shows_graph |= !state.preferences.shows_editor;
            }
            ViewAction::ToggleDock => state.preferences.shows_dock ^= true,
            ViewAction::FitCurves => self.views.fit_curves(),
            ViewAction::Theme(theme) => self.ctx.set_theme(theme),
            ViewAction::Copy(text) => self.ctx.copy_text(text),
            ViewAction::Ask(dialog) => {
                // Unless it is selected, the run in sight is the newest, which the queue may soon outdate.
                if let Some(Dialog::Fork(_)) = dialog {
                    state.selected_run = state.run().map(|run| run.folder.clone());
                }
                state.dialog = dialog;
            }
            ViewAction::Dismiss(notice) => state.notices.retain(|shown| *shown != notice),
        }
    }

    /// For a run that has just started: changes tab unless the dock will show it.
    pub(super) fn bring_curves_into_sight(&mut self) {
        let preferences = &mut self.state.preferences;
        if preferences.tab.edits() && !(preferences.tab.has_dock() && preferences.shows_dock && self.views.dock_fits())
        {
            preferences.tab = Tab::Curves;
        }
    }

    pub(super) fn notify(&mut self, severity: Option<Severity>, diagnostic: Diagnostic) {
        let (notices, notice) = (&mut self.state.notices, Notice { severity, diagnostic });
        notices.retain(|shown| *shown != notice);
        notices.push(notice);
        notices.drain(..notices.len().saturating_sub(MOST_NOTICES));
    }

    pub(in crate::gui) fn report(&mut self, error: Error) {
        error.diagnostics.into_iter().for_each(|diagnostic| self.notify(Some(Severity::Error), diagnostic));
    }
}
