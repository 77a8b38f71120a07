//! A user at the window, with a small experiment to work on.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use eframe::egui::{self, Key, Modifiers, Role, ViewportCommand, ViewportEvent, ViewportId};
use eframe::{App, Storage};
use egui_kittest::Harness;
use egui_kittest::kittest::{NodeT, Queryable};
use tallow::gui::{Setup, Window};
use tallow::run::{self, Run};
use tempfile::TempDir;

pub const EXPERIMENT: &str = r#"[network]
x      = "input([2])"
y      = "input([2])"
hidden = "tanh(dense(x, 7))"
logits = "dense(hidden, 2)"
loss   = "cross_entropy_with_softmax(logits, y)"
error  = "classification_error(logits, y)"

[readers.train]
path = "data.ctf"

[readers.validation]
path = "data.ctf"

[readers.test]
path = "data.ctf"

[learner]
kind = "sgd"
learning_rate = 0.1

[training]
loss = "loss"
metrics = ["error"]
minibatch = 2
epochs = 3
"#;
pub const DATA: &str = "|x 0 1 |y 1 0\n|x 1 0 |y 0 1\n|x 0 2 |y 1 0\n|x 2 0 |y 0 1\n";
/// An edit that makes the run go on until it is stopped.
pub const ENDLESS: (&str, &str) = ("epochs = 3", "epochs = 1000000\nepoch_size = 2000");
/// The frames, a few milliseconds apart, after which a test gives up rather than hang.
const PATIENCE: usize = 10_000;
const STILL_FRAMES: usize = 5;

pub struct User {
    pub window: Harness<'static, Window>,
    /// Holds the experiment, `toy`.
    pub home: TempDir,
    pub is_closed: bool,
}

#[derive(Default)]
pub struct Memory(HashMap<String, String>);

impl Storage for Memory {
    fn get_string(&self, key: &str) -> Option<String> {
        self.0.get(key).cloned()
    }
    fn set_string(&mut self, key: &str, value: String) {
        self.0.insert(key.into(), value);
    }
    fn remove_string(&mut self, key: &str) {
        self.0.remove(key);
    }
    fn flush(&mut self) {}
}

#[derive(Debug)]
struct Dropped(PathBuf);

impl egui::DroppedFile for Dropped {
    fn path(&self) -> &Path {
        &self.0
    }
    fn bytes(&self) -> Result<Vec<u8>, String> {
        fs::read(&self.0).map_err(|error| error.to_string())
    }
}

pub fn launch(home: &Path, folders: Vec<PathBuf>, memory: Memory) -> Harness<'static, Window> {
    let setup = Setup { folders, engine: Default::default(), home: home.into() };
    Harness::builder().with_size([1400.0, 860.0]).build_eframe(|creation| {
        creation.storage = Some(Box::leak(Box::new(memory)));
        let mut window = Window::new(creation, setup);
        window.set_program(env!("CARGO_BIN_EXE_tallow").into());
        window
    })
}

impl User {
    pub fn with_no_folder() -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("toy")).unwrap();
        fs::write(home.path().join("toy/experiment.toml"), EXPERIMENT).unwrap();
        fs::write(home.path().join("toy/data.ctf"), DATA).unwrap();
        Self { window: launch(home.path(), Vec::new(), Memory::default()), home, is_closed: false }
    }

    pub fn with_experiment() -> Self {
        Self::with_text(EXPERIMENT)
    }

    pub fn with_text(text: &str) -> Self {
        let mut user = Self::with_no_folder();
        fs::write(user.path("experiment.toml"), text).unwrap();
        user.window = launch(user.home.path(), vec![user.path("")], Memory::default());
        user.sees("[7]");
        user
    }

    /// As after a crash: nothing is asked, and only what was stored comes back.
    pub fn relaunch(&mut self) {
        self.relaunch_after(|| {});
    }

    /// The same, with something done while no window is open.
    pub fn relaunch_after(&mut self, meanwhile: impl FnOnce()) {
        let mut memory = Memory::default();
        self.window.state_mut().save(&mut memory);
        self.window = launch(&self.home.path().join("nowhere"), Vec::new(), Memory::default());
        meanwhile();
        self.window = launch(self.home.path(), Vec::new(), memory);
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.home.path().join("toy").join(file)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap_or_default()
    }

    pub fn changes_file(&self, (from, to): (&str, &str)) {
        run::write_atomically(&self.path("experiment.toml"), EXPERIMENT.replace(from, to).as_bytes()).unwrap();
    }

    pub fn last_run(&self) -> Run {
        Run::open(run::list(&self.path("")).last().unwrap()).unwrap()
    }

    pub fn waits(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        for _ in 0..PATIENCE {
            self.window.step();
            let commands = &self.window.output().viewport_output[&ViewportId::ROOT].commands;
            self.is_closed |= commands.contains(&ViewportCommand::Close);
            if holds(self) {
                return;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let nodes = self.window.root().children_recursive().map(|node| node.accesskit_node());
        let texts: Vec<String> = nodes.filter_map(|node| node.label().or(node.value())).collect();
        panic!("never saw {what:?} among {texts:?}");
    }

    pub fn shows(&self, text: &str) -> bool {
        self.window.query_all_by_label_contains(text).next().is_some()
    }

    pub fn sees(&mut self, text: &str) {
        self.waits(text, |user| user.shows(text));
    }

    pub fn clicks(&mut self, label: &str) {
        let is_control = |node: &egui_kittest::Node| {
            node.accesskit_node().role() != Role::Label && !node.accesskit_node().is_disabled()
        };
        self.waits(label, |user| user.window.query_all_by_label(label).any(|node| is_control(&node)));
        // Like a person, it waits for the control to hold still.
        let (place, still) = (Cell::new(None), Cell::new(0));
        self.waits(label, |user| {
            let now = user
                .window
                .query_all_by_label(label)
                .rfind(is_control)
                .map(|node| (node.accesskit_node().id(), node.rect()));
            still.set(if place.replace(now) == now && now.is_some() { still.get() + 1 } else { 0 });
            still.get() == STILL_FRAMES
        });
        self.window.get_all_by_label(label).rfind(is_control).unwrap().click();
        self.window.step();
    }

    /// Clicks slowly: `meanwhile` happens while the button is down.
    pub fn clicks_during(&mut self, label: &str, meanwhile: impl FnOnce(&mut Self)) {
        self.sees(label);
        let pos = self.window.get_all_by_label(label).next_back().unwrap().rect().center();
        let (button, modifiers) = (egui::PointerButton::Primary, Modifiers::NONE);
        // The harness's clock takes a quarter of a second a frame.
        self.window.ctx.options_mut(|options| options.input_options.max_click_duration = f64::INFINITY);
        self.window.event(egui::Event::PointerMoved(pos));
        self.window.event(egui::Event::PointerButton { pos, button, pressed: true, modifiers });
        self.window.run_steps(2);
        meanwhile(self);
        self.window.event(egui::Event::PointerButton { pos, button, pressed: false, modifiers });
        self.window.run_steps(2);
    }

    pub fn presses(&mut self, modifiers: Modifiers, key: Key) {
        self.window.key_press_modifiers(modifiers, key);
        self.window.run_steps(2);
    }

    pub fn types(&mut self, text: &str) {
        self.window.event(egui::Event::Paste(text.into()));
        self.window.run_steps(2);
    }

    pub fn text(&self) -> String {
        self.window.query_by_role(Role::MultilineTextInput).and_then(|editor| editor.value()).unwrap_or_default()
    }

    pub fn edits(&mut self, (from, to): (&str, &str)) -> String {
        let text = self.text().replace(from, to);
        self.clicks("Experiment text");
        self.presses(Modifiers::COMMAND, Key::A);
        self.types(&text);
        text
    }

    pub fn drops(&mut self, path: PathBuf) {
        self.window.input_mut().dropped_files.push(std::sync::Arc::new(Dropped(path)));
        self.window.step();
    }

    /// Types over what a box of a form holds, and leaves it.
    pub fn fills(&mut self, label: &str, text: &str) {
        self.clicks(label);
        self.presses(Modifiers::COMMAND, Key::A);
        self.presses(Modifiers::NONE, Key::Backspace);
        self.types(text);
        self.presses(Modifiers::NONE, Key::Enter);
    }

    pub fn chooses(&mut self, label: &str, choice: &str) {
        self.clicks(label);
        self.clicks(choice);
    }

    pub fn value_of(&self, label: &str) -> String {
        self.window.get_by_label(label).value().unwrap_or_default()
    }

    pub fn saves_as(&mut self, expected: &str) {
        self.clicks("Save");
        self.waits("the file to be written", |user| !user.shows("edited"));
        assert_eq!(self.read("experiment.toml"), expected);
    }

    pub fn closes_window(&mut self) {
        self.window.input_mut().viewports.entry(ViewportId::ROOT).or_default().events.push(ViewportEvent::Close);
    }
}
