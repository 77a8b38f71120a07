//! The window on many long runs, and on very many short ones, in the folder that `curves.py` makes.

use std::path::Path;
use std::time::{Duration, Instant};

use eframe::egui::{
    Event, Key, Modifiers, MouseWheelSource, MouseWheelUnit, PointerButton, Pos2, TouchPhase, pos2, vec2,
};

use super::{Desktop, FRAMES_A_TAB, REST, report};

/// Returns whether the budgets are kept.
pub fn measure(folder: &Path) -> bool {
    let (mut desktop, table, curves) = open(&folder.join("long"));
    let mut are_kept = report("50 long runs: the table", 500.0, vec![table]);
    are_kept &= report("50 long runs: all curves", 3500.0, vec![curves]);
    for (tab, key, at) in [("Compare", Key::Num6, pos2(600.0, 700.0)), ("Curves", Key::Num4, pos2(500.0, 220.0))] {
        desktop.press(Modifiers::COMMAND, key);
        are_kept &= report(&format!("50 long runs: frame in panning, {tab}"), 8.0, panning(&mut desktop, at));
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter(|line| line.starts_with("VmHWM")).for_each(|line| println!("50 long runs: {line}"));
    drop(desktop);

    let (mut desktop, table, _) = open(&folder.join("many"));
    are_kept &= report("2,000 runs: the table", 1000.0, vec![table]);
    let ungroup = desktop.find("Group seeds").expect("the header is in view") + vec2(4.0, 4.0);
    let times = [true, false].map(|pressed| desktop.frame(button(ungroup, pressed)));
    are_kept &= report("2,000 runs: regrouping", 50.0, vec![times.iter().sum()]);
    let (unit, delta, phase, modifiers) = (MouseWheelUnit::Point, vec2(0.0, -90.0), TouchPhase::Move, Modifiers::NONE);
    let scroll = |_| {
        desktop.frame(vec![
            Event::PointerMoved(pos2(700.0, 200.0)),
            Event::MouseWheel { unit, delta, phase, source: MouseWheelSource::Trackpad, modifiers },
        ])
    };
    are_kept & report("2,000 runs: frame in scrolling", 8.0, (0..FRAMES_A_TAB).map(scroll).collect())
}

/// With the times until the table shows, and until the last frame that the loading asks for.
fn open(folder: &Path) -> (Desktop, Duration, Duration) {
    let start = Instant::now();
    let mut desktop = Desktop::on(tempfile::tempdir().unwrap(), folder.into());
    desktop.run_until(|desktop| desktop.find("Compare").is_some() && desktop.find("Experiments").is_some());
    desktop.press(Modifiers::COMMAND, Key::Num6);
    desktop.run_until(|desktop| {
        desktop.find("lr 0.001").is_some() && desktop.find("samples/s").or(desktop.find("status")).is_some()
    });
    let (table, mut loaded) = (start.elapsed(), start.elapsed());
    while desktop.next_frame(Instant::now() + 3 * REST) {
        loaded = start.elapsed();
    }
    (desktop, table, loaded)
}

fn button(pos: Pos2, pressed: bool) -> Vec<Event> {
    let event = Event::PointerButton { pos, button: PointerButton::Primary, pressed, modifiers: Modifiers::NONE };
    vec![Event::PointerMoved(pos), event]
}

fn panning(desktop: &mut Desktop, at: Pos2) -> Vec<Duration> {
    desktop.rest();
    desktop.frame(button(at, true));
    let pan = |index: usize| desktop.frame(vec![Event::PointerMoved(at + vec2(10.0 + (index % 60) as f32, 0.0))]);
    let times = (0..FRAMES_A_TAB).map(pan).collect();
    desktop.frame(button(at, false));
    times
}
