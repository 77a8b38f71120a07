//! The frame loop: hear from other threads, draw, apply what was asked.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use eframe::egui::{Context, Ui, ViewportCommand, Visuals};

use super::action::{Action, DataWork, FileAction, ImportAction, Inspector};
use super::model::document::Document;
use super::model::preferences::Preferences;
use super::model::{Experiment, State};
use super::views::{Scene, Views};
use super::work::checker::Checker;
use super::work::disk::{self, Disk};
use super::work::drafter::Drafter;
use super::work::keeper::Keeper;
use super::work::training::Training;
use super::work::{self, Outbox, drafts};
use super::{FIRST_SIZE, NAME, command, look};
use crate::engine::{Device, Options};

/// How much typing a crash can lose.
const DRAFT_INTERVAL: Duration = Duration::from_secs(2);
const PREFERENCES_INTERVAL: Duration = Duration::from_secs(5);

/// The height that a title bar and a task bar may take.
const DESKTOP_BARS: f32 = 100.0;

/// What a window starts with.
pub struct Setup {
    pub folders: Vec<PathBuf>,
    pub engine: Options,
    /// Where new experiments are made.
    pub home: PathBuf,
}

pub struct Window {
    pub(super) ctx: Context,
    pub(super) state: State,
    pub(super) views: Views,
    pub(super) outbox: Outbox,
    pub(super) disk: Disk,
    pub(super) checker: Checker,
    pub(super) drafter: Drafter,
    /// There exactly while `state.job` is.
    pub(super) training: Option<Training>,
    pub(super) keeper: Keeper,
    pub(super) data: DataWork,
    pub(super) inspector: Inspector,
    /// What goes on training once the window has closed.
    pub(super) program: PathBuf,
    stored_drafts: BTreeMap<PathBuf, Document>,
    /// When to store the edits that were made since.
    drafts_due: Option<Instant>,
    inbox: Receiver<Action>,
    title: String,
    /// Whether the window has yet to be fitted to the screen, which is done on the first launch only.
    is_unfitted: bool,
}

impl Window {
    pub fn new(creation: &eframe::CreationContext, Setup { folders, engine, home }: Setup) -> Self {
        let ctx = creation.egui_ctx.clone();
        look::install(&ctx);
        let stored = creation.storage.map_or(Ok(None), Preferences::load);
        let (mut refusals, stored) = (Vec::from_iter(stored.as_ref().err().cloned()), stored.unwrap_or_default());
        let is_unfitted = stored.is_none();
        let mut preferences = stored.unwrap_or_default();
        let stored_drafts = drafts::read(&home).filter_map(|draft| draft.map_err(|error| refusals.push(error)).ok());
        let stored_drafts = BTreeMap::from_iter(stored_drafts);
        preferences.drafts.extend(stored_drafts.clone());
        let engine = Options { threads: engine.threads.or(preferences.threads), ..engine };
        // The last one opened is the one selected.
        let folders = if folders.is_empty() {
            preferences.folders_to_reopen()
        } else {
            preferences.selected = None;
            folders.into_iter().rev().collect()
        };
        let devices = Device::available().into_iter().map(|(device, _)| device).collect();
        let (outbox, inbox) = Outbox::new(ctx.clone());
        let mut window = Self {
            ctx,
            keeper: Keeper::spawn(&home, outbox.clone()),
            program: std::env::current_exe().unwrap_or_default(),
            state: State { engine, devices, home, preferences, ..State::default() },
            views: Views::default(),
            disk: Disk::spawn(outbox.clone()),
            checker: Checker::spawn(outbox.clone()),
            drafter: Drafter::spawn(outbox.clone()),
            inspector: Inspector::new(outbox.clone()),
            training: None,
            data: DataWork::default(),
            outbox,
            drafts_due: None,
            stored_drafts,
            inbox,
            title: NAME.into(),
            is_unfitted,
        };
        refusals.into_iter().for_each(|error| window.report(error));
        folders.into_iter().for_each(|folder| window.apply(FileAction::Open(folder).into()));
        window
    }

    /// Names the `tallow` that goes on headless, where that is not the running program.
    pub fn set_program(&mut self, program: PathBuf) {
        self.program = program;
    }

    /// Makes Ctrl-C and a request to terminate close the window, with a checkpoint and the drafts kept.
    #[cfg(unix)]
    pub(super) fn close_on_signals(&self) -> std::io::Result<()> {
        use signal_hook::consts::{SIGINT, SIGTERM};
        let (mut signals, outbox) = (signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?, self.outbox.clone());
        std::thread::spawn(move || signals.forever().for_each(|_| outbox.send(work::Pace::Now, Action::CloseWindow)));
        Ok(())
    }

    pub(super) fn keep_drafts_soon(&mut self) {
        self.drafts_due.get_or_insert(Instant::now() + DRAFT_INTERVAL);
    }

    /// egui forgets a wish for a later frame with each frame that it draws, so every one repeats it.
    fn store_drafts_if_due(&mut self) {
        match self.drafts_due.map(|due| due.saturating_duration_since(Instant::now())) {
            Some(Duration::ZERO) => self.store_drafts(None),
            Some(wait) => self.ctx.request_repaint_after(wait),
            None => {}
        }
    }

    fn perform(&mut self, actions: Vec<Action>) {
        for action in actions {
            work::surviving(|| self.apply(action)).unwrap_or_else(|error| self.report(error));
        }
        work::surviving(|| self.prepare_views()).unwrap_or_else(|error| self.report(error));
    }

    fn prepare_views(&mut self) {
        self.state.experiments.values_mut().for_each(Experiment::tidy);
        self.prepare_curves();
        self.prepare_inspection();
        self.prepare_diagram();
        self.prepare_data();
        self.prepare_comparison();
        self.update_title();
    }

    /// With something to do `then`, the open experiments' are written even if unchanged, since the last try may have failed.
    pub(super) fn store_drafts(&mut self, then: Option<Action>) {
        let mut drafts = self.state.preferences.drafts.clone();
        let unsaved = self.state.experiments.values().filter(|experiment| experiment.is_unsaved());
        drafts.extend(unsaved.filter_map(|experiment| Some((experiment.folder.clone(), experiment.document.clone()?))));
        let dropped = self.stored_drafts.keys().filter(|folder| !drafts.contains_key(*folder));
        let is_due = |folder: &&PathBuf| {
            self.stored_drafts.get(*folder) != drafts.get(*folder)
                || then.is_some() && self.state.experiments.contains_key(*folder)
        };
        let due = dropped.chain(drafts.keys().filter(is_due));
        let due = due.map(|folder| (folder.clone(), drafts.get(folder).cloned())).collect();
        self.disk.ask(disk::Request::KeepDrafts { home: self.state.home.clone(), drafts: due, then });
        (self.stored_drafts, self.drafts_due) = (drafts, None);
    }

    fn update_title(&mut self) {
        let title = self.state.experiment().map_or(NAME.into(), |experiment| {
            format!("{}{} – {NAME}", experiment.name(), if experiment.is_unsaved() { " (edited)" } else { "" })
        });
        if title != self.title {
            self.ctx.send_viewport_cmd(ViewportCommand::Title(title.clone()));
            self.title = title;
        }
    }

    /// On a small screen, the title bar and the desktop's panels would push the status bar out of sight.
    fn fit_to_screen(&mut self) {
        let screen = self.ctx.input(|input| input.viewport().monitor_size);
        if screen.is_some_and(|screen| std::mem::take(&mut self.is_unfitted) && screen.y < FIRST_SIZE[1] + DESKTOP_BARS)
        {
            self.ctx.send_viewport_cmd(ViewportCommand::Maximized(true));
        }
    }

    fn may_close(&self) -> bool {
        self.state.is_closing && self.state.job.is_none() && !self.state.queue.is_handing_over
    }
}

impl eframe::App for Window {
    /// Also called while the window is hidden.
    fn logic(&mut self, ctx: &Context, _: &mut eframe::Frame) {
        let mut actions: Vec<Action> = self.inbox.try_iter().collect();
        let is_asked_to_close = ctx.input(|input| input.viewport().close_requested());
        if is_asked_to_close && !self.may_close() {
            actions.push(Action::Quit);
        }
        self.perform(actions);
        self.store_drafts_if_due();
        self.fit_to_screen();
        match (is_asked_to_close, self.may_close()) {
            (true, false) => ctx.send_viewport_cmd(ViewportCommand::CancelClose),
            (false, true) => ctx.send_viewport_cmd(ViewportCommand::Close),
            _ => {}
        }
    }

    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        let shortcuts = if self.state.dialog.is_none() { command::pressed(ui, &self.state) } else { Vec::new() };
        let mut scene = Scene::new(&self.state);
        self.views.show(ui, &mut scene);
        // Shortcuts come last, so that Save includes what was typed in the same frame.
        let mut actions = scene.into_actions();
        actions.extend(shortcuts);
        actions.extend(
            ui.input(|input| input.raw.dropped_files.clone())
                .iter()
                .map(|file| ImportAction::Dropped(file.path().into()).into()),
        );
        if !actions.is_empty() {
            self.perform(actions);
            ui.request_repaint();
        }
    }

    fn save(&mut self, storage: &mut dyn eframe::Storage) {
        if self.state.opening == 0 {
            self.state.preferences.open.clone_from(&self.state.roots);
        }
        let mut preferences = self.state.preferences.clone();
        preferences.selected = preferences.selected.or_else(|| self.state.selected.clone());
        preferences.store(storage);
        self.store_drafts(None);
    }

    /// Clearing is far cheaper than filling the panes, where a processor does the drawing.
    fn clear_color(&self, visuals: &Visuals) -> [f32; 4] {
        visuals.extreme_bg_color.to_normalized_gamma_f32()
    }

    fn auto_save_interval(&self) -> Duration {
        PREFERENCES_INTERVAL
    }
}
