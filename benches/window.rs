//! How quickly the window answers: `cargo bench --bench window`.
//!
//! The whole window runs here with its threads and real files, and is woken as a desktop would wake it. A frame is
//! timed up to its triangles, so only the graphics driver's work is left out. The exit status is 1 if the 95th
//! percentile of any figure is over its budget.

#[path = "comparing/window.rs"]
mod comparing;

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use eframe::App;
use eframe::egui::epaint::ClippedShape;
use eframe::egui::{Context, Event, Key, Modifiers, Pos2, RawInput, Rect, Shape, pos2, vec2};
use tallow::engine::Options;
use tallow::gui::{Setup, Window};
use tallow::run;

const NODES: usize = 500;
const TRIALS: usize = 40;
const FRAMES_A_TAB: usize = 180;
const FRAME_INTERVAL: Duration = Duration::from_millis(16);
const PATIENCE: Duration = Duration::from_secs(60);
/// Longer than any animation.
const REST: Duration = Duration::from_millis(300);
const TABS: [(&str, Key); 6] = [
    ("Network", Key::Num1),
    ("Data", Key::Num2),
    ("Training", Key::Num3),
    ("Curves", Key::Num4),
    ("Inspect", Key::Num5),
    ("Compare", Key::Num6),
];

struct Desktop {
    window: Window,
    ctx: Context,
    /// When the window wants its frames.
    wakes: Receiver<Instant>,
    opened: Instant,
    shapes: Vec<ClippedShape>,
    /// Goes last, after the window has stopped its run.
    home: tempfile::TempDir,
}

impl Desktop {
    /// Opens an experiment with this many hidden layers.
    fn open(layers: usize, epochs: usize) -> Self {
        let home = tempfile::tempdir().unwrap();
        let folder = write_experiment(home.path(), layers, epochs);
        let mut desktop = Self::on(home, folder);
        desktop.run_until(|desktop| desktop.find("[10]").is_some());
        desktop
    }

    fn on(home: tempfile::TempDir, folder: PathBuf) -> Self {
        let (ctx, (wake, wakes)) = (Context::default(), channel());
        ctx.set_request_repaint_callback(move |request| {
            Instant::now().checked_add(request.delay).into_iter().for_each(|due| _ = wake.send(due));
        });
        let engine = Options { threads: Some(1), ..Options::default() };
        let setup = Setup { folders: vec![folder], engine, home: home.path().into() };
        let window = Window::new(&eframe::CreationContext::_new_kittest(ctx.clone()), setup);
        Self { window, ctx, wakes, opened: Instant::now(), shapes: Vec::new(), home }
    }

    /// Returns how long it took.
    fn frame(&mut self, events: Vec<Event>) -> Duration {
        let (start, mut frame) = (Instant::now(), eframe::Frame::_new_kittest());
        let screen_rect = Some(Rect::from_min_size(Pos2::ZERO, vec2(1400.0, 860.0)));
        let input =
            RawInput { events, screen_rect, time: Some(self.opened.elapsed().as_secs_f64()), ..Default::default() };
        let mut output = self.ctx.run_ui(input, |ui| {
            self.window.logic(ui.ctx(), &mut frame);
            self.window.ui(ui, &mut frame);
        });
        output.textures_delta.clear();
        let laid_out = start.elapsed();
        self.shapes = output.shapes.clone();
        let start = Instant::now();
        std::hint::black_box(self.ctx.tessellate(output.shapes, output.pixels_per_point));
        laid_out + start.elapsed()
    }

    /// Draws the next frame that the window asks for, if that is before `limit`.
    fn next_frame(&mut self, limit: Instant) -> bool {
        let mut due = limit;
        while let Ok(asked) = self.wakes.recv_timeout(due.saturating_duration_since(Instant::now())) {
            due = due.min(asked);
        }
        (due < limit).then(|| self.frame(Vec::new())).is_some()
    }

    fn run_until(&mut self, holds: impl Fn(&Self) -> bool) {
        let limit = Instant::now() + PATIENCE;
        self.frame(Vec::new());
        while !holds(self) {
            assert!(self.next_frame(limit), "the window never showed what was waited for");
        }
    }

    fn rest(&mut self) {
        while self.next_frame(Instant::now() + REST) {}
    }

    fn press(&mut self, modifiers: Modifiers, key: Key) {
        let event = |pressed| Event::Key { key, physical_key: None, pressed, repeat: false, modifiers };
        self.frame(vec![event(true), event(false)]);
    }

    /// Where a text that begins so is drawn.
    fn find(&self, start: &str) -> Option<Pos2> {
        self.shapes.iter().find_map(|clipped| match &clipped.shape {
            Shape::Text(text) if text.galley.text().starts_with(start) => Some(text.pos),
            _ => None,
        })
    }
}

/// The first line ends in the layers' width.
fn write_experiment(home: &Path, layers: usize, epochs: usize) -> PathBuf {
    let hidden: String =
        (1..=layers).map(|n| format!("h{n} = \"h{0} + tanh(dense(h{0}, units)) / 8\"\n", n - 1)).collect();
    let text = format!(
        "[network]\nunits = 64\nx = \"input([4])\"\ny = \"input([10])\"\nh0 = \"dense(x, units)\"\n{hidden}\
         logits = \"dense(h{layers}, 10)\"\nloss = \"cross_entropy_with_softmax(logits, y)\"\n\
         error = \"classification_error(logits, y)\"\n\
         [readers.train]\npath = \"data.ctf\"\n[readers.validation]\npath = \"data.ctf\"\n\
         [learner]\nkind = \"adam\"\nlearning_rate = 0.001\n\
         [training]\nloss = \"loss\"\nmetrics = [\"error\"]\nminibatch = 32\nepochs = {epochs}\nreport_every = 1\n"
    );
    let row = |n: usize| {
        let label: String = (0..10).map(|class| if class == n % 10 { " 1" } else { " 0" }).collect();
        format!("|x {} {} {} {} |y{label}\n", n % 10, n % 7, n % 5, n % 3)
    };
    let folder = home.join("experiment");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join(run::EXPERIMENT_FILE), text).unwrap();
    fs::write(folder.join("data.ctf"), String::from_iter((0..2000).map(row))).unwrap();
    folder
}

/// Each keystroke changes the width of every layer. The time ends with the frame that shows the new shapes.
fn keystrokes() -> Vec<Duration> {
    let mut desktop = Desktop::open(NODES - 6, 1);
    desktop.rest();
    let pos = desktop.find("[network]").expect("the text is in view") + vec2(200.0, 28.0);
    for pressed in [true, false] {
        let button = eframe::egui::PointerButton::Primary;
        desktop.frame(vec![
            Event::PointerMoved(pos),
            Event::PointerButton { pos, button, pressed, modifiers: Modifiers::NONE },
        ]);
    }
    let trial = |trial: usize| {
        let digit = (trial % 4).to_string();
        desktop.press(Modifiers::SHIFT, Key::ArrowLeft);
        desktop.rest();
        let (shape, start) = (format!("[6{digit}]"), Instant::now());
        assert!(desktop.find(&shape).is_none());
        desktop.frame(vec![Event::Text(digit)]);
        desktop.run_until(|desktop| desktop.find(&shape).is_some());
        start.elapsed()
    };
    (0..TRIALS).map(trial).collect()
}

/// From a report's being written to a run's folder, by which all runs reach the window, to the frame that differs.
fn new_points() -> Vec<Duration> {
    let mut desktop = Desktop::open(2, 1);
    desktop.press(Modifiers::NONE, Key::F5);
    desktop.run_until(|desktop| desktop.find("finished").is_some());
    desktop.press(Modifiers::COMMAND, Key::Num4);
    let metrics = run::list(&desktop.home.path().join("experiment"))[0].join(run::METRICS_FILE);
    let trial = |trial: usize| {
        desktop.rest();
        let (step, before) = (1000 + trial, desktop.shapes.clone());
        let report = serde_json::json!({
            "phase": "train", "scope": "update", "epoch": 2, "step": step, "samples": 32 * step, "seconds": step,
            "metrics": { "loss": 1 + trial % 2, "error": 0.5 },
        });
        desktop.frame(Vec::new());
        assert!(desktop.shapes == before, "the window is not at rest");
        let start = Instant::now();
        OpenOptions::new().append(true).open(&metrics).unwrap().write_all(format!("{report}\n").as_bytes()).unwrap();
        desktop.run_until(|desktop| desktop.shapes != before);
        start.elapsed()
    };
    (0..TRIALS).map(trial).collect()
}

/// Sixty frames a second with the pointer moving, while a run in the window reports each of its steps.
fn frames_in_training(desktop: &mut Desktop, tab: Key) -> Vec<Duration> {
    desktop.press(Modifiers::COMMAND, tab);
    let frame = |index: usize| {
        std::thread::sleep(FRAME_INTERVAL);
        desktop.frame(vec![Event::PointerMoved(pos2(400.0 + 5.0 * index as f32, 100.0 + 4.0 * index as f32))])
    };
    let times = (0..FRAMES_A_TAB).map(frame).collect();
    assert!(desktop.find("epoch ").is_some(), "the run has ended");
    times
}

/// Returns whether the budget is kept.
fn report(name: &str, budget_ms: f64, mut times: Vec<Duration>) -> bool {
    times.sort();
    let [median, high, worst] = [50, 95, 100].map(|rank| 1e3 * times[(times.len() - 1) * rank / 100].as_secs_f64());
    println!("{name:<44}{median:>9.1}{high:>9.1}{worst:>9.1}{budget_ms:>9}");
    high <= budget_ms
}

fn main() -> ExitCode {
    println!("{:<44}{:>9}{:>9}{:>9}{:>9}", "milliseconds", "median", "95 %", "worst", "budget");
    if let Some(folder) = std::env::args().nth(1).filter(|word| Path::new(word).is_dir()) {
        return if comparing::measure(Path::new(&folder)) { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let mut are_kept = report(&format!("keystroke to shapes, {NODES} nodes"), 50.0, keystrokes());
    are_kept &= report("report to drawn point", 250.0, new_points());
    for (layers, tabs) in [(4, &TABS[..]), (NODES - 6, &TABS[..1])] {
        let mut desktop = Desktop::open(layers, 1_000_000);
        desktop.press(Modifiers::NONE, Key::F5);
        desktop.run_until(|desktop| desktop.find("epoch ").is_some());
        for &(tab, key) in tabs {
            let name = format!("frame in training, {} nodes, {tab}", layers + 6);
            are_kept &= report(&name, 8.0, frames_in_training(&mut desktop, key));
        }
    }
    if are_kept { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
