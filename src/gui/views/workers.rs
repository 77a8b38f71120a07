//! How each of a run's workers spends its time. It reads the run's record, so it shows MPI ranks just as it does threads.

use eframe::egui::{Color32, Grid, Role, Sense, Ui, WidgetInfo, vec2};
use indicatif::DecimalBytes;

use crate::format;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets;
use crate::run::Workers;
use crate::train::Load;

/// The parts of a worker's time, each with what it means.
const PARTS: [(&str, &str); 3] = [
    ("computing", "Reading data and working on it"),
    ("exchanging", "Packing, copying and summing what the workers send each other"),
    ("waiting", "Idle, for slower workers or for the network. The worker that waits least sets the pace"),
];

pub fn show(ui: &mut Ui, workers: &Workers) {
    if workers.loads.is_empty() {
        return;
    }
    ui.add_space(space::TIGHT);
    ui.horizontal_wrapped(|ui| heading(ui, workers));
    let columns = ((ui.available_width() / size::WORKER) as usize).max(1);
    let grid = Grid::new("workers").min_row_height(0.0).min_col_width(0.0).spacing(vec2(space::NORMAL, space::TIGHT));
    grid.show(ui, |ui| {
        for (rank, load) in workers.loads.iter().enumerate() {
            worker(ui, rank, load);
            if (rank + 1) % columns == 0 {
                ui.end_row();
            }
        }
    });
}

fn tints(ui: &Ui) -> [Color32; 3] {
    let colours = colours(ui);
    [colours.success, colours.accent_text, colours.text_weak]
}

fn heading(ui: &mut Ui, Workers { count, are_ranks, loads }: &Workers) {
    ui.label(format!("{count} {}", if *are_ranks { "MPI ranks" } else { "workers" }));
    let sent_bytes = loads.iter().map(|load| load.sent_bytes).fold(0, u64::saturating_add);
    ui.label(widgets::weak(ui, format!("{} sent   ", DecimalBytes(sent_bytes))));
    for ((name, meaning), tint) in PARTS.into_iter().zip(tints(ui)) {
        widgets::dot(ui, tint);
        ui.label(widgets::weak(ui, name)).on_hover_text(meaning);
    }
}

/// Five cells of the grid.
fn worker(ui: &mut Ui, rank: usize, load: &Load) {
    let (colours, tints) = (colours(ui), tints(ui));
    let shares = [(1.0 - load.exchange_share - load.wait_share).max(0.0), load.exchange_share, load.wait_share];
    let speed = format!("{} samples/s", format::count(load.samples_per_second));
    let parts = PARTS.iter().zip(shares).map(|((name, _), share)| format!(", {name} {}", format::percent(share)));
    let description = format!("Worker {rank}: {speed}{}", parts.collect::<String>());

    ui.label(widgets::figures(format!("{rank:>2}"), colours.text_weak));
    bar(ui, shares.into_iter().zip(tints), &description);
    for (share, tint) in shares.into_iter().zip(tints).skip(1) {
        ui.label(widgets::figures(format!("{:>5}", format::percent(share)), tint));
    }
    ui.label(widgets::figures(format!("{speed:>17}  "), colours.text_strong));
}

fn bar(ui: &mut Ui, parts: impl Iterator<Item = (f64, Color32)>, description: &str) {
    let (whole, response) = ui.allocate_exact_size(vec2(size::SHARES, space::NORMAL), Sense::hover());
    let mut left = whole.left();
    for (share, tint) in parts {
        let right = (left + whole.width() * share as f32).min(whole.right());
        ui.painter().rect_filled(whole.with_min_x(left).with_max_x(right), 0, tint);
        left = right;
    }
    response.widget_info(|| WidgetInfo::labeled(Role::Image, true, description));
    response.on_hover_text(description);
}
