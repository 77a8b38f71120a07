//! Where the next run computes. The device and the counts belong to the window, as they do to a command line.

use std::sync::LazyLock;

use eframe::egui::{Id, Ui};

use crate::engine::Options;
use crate::gui::action::RunAction;
use crate::gui::look::tokens::colours;
use crate::gui::look::{form, widgets};
use crate::gui::views::form::Sheet;
use crate::settings::KeyPath;

const TITLE: &str = "Compute";
/// However few cores there are.
const OFFERED_WORKERS: usize = 8;

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

pub fn card(ui: &mut Ui, sheet: &Sheet) {
    let state = sheet.scene.borrow().state;
    let (engine, cores) = (state.engine, *CORES);
    form::section(ui, TITLE, |ui| {
        let devices = state.devices.iter().map(|&device| (device.to_string(), Options { device, ..engine }));
        choice(ui, sheet, ("Device", "Where the next run computes."), engine.device.to_string(), devices);
        let thread_name = |threads: Option<usize>| threads.map_or("all cores".into(), |count| count.to_string());
        let threads = [None].into_iter().chain((1..=cores).map(Some));
        let threads = threads.map(|threads| (thread_name(threads), Options { threads, ..engine }));
        choice(
            ui,
            sheet,
            ("Threads", "For each worker. Results are the same with any number."),
            thread_name(engine.threads),
            threads,
        );
        let worker_name = |workers: Option<usize>| workers.unwrap_or(1).to_string();
        let workers = [None].into_iter().chain((2..=cores.max(OFFERED_WORKERS)).map(Some));
        let workers = workers.map(|workers| (worker_name(workers), Options { workers, ..engine }));
        choice(ui, sheet, ("Workers", "Each takes a share of every minibatch."), worker_name(engine.workers), workers);
        let of_file = ["dtype", "seed"].into_iter().filter_map(|key| sheet.form.field(&KeyPath::of(&[key])));
        sheet.rows(ui, TITLE, of_file);
    });
    let table = KeyPath::of(&["distributed"]);
    if engine.workers.is_some_and(|workers| workers > 1)
        || sheet.form.field(&table).is_some_and(|it| it.value.is_some())
    {
        form::section(ui, "Between workers", |ui| sheet.table(ui, "Workers", &table));
    }
}

fn choice(
    ui: &mut Ui,
    sheet: &Sheet,
    (label, help): (&str, &str),
    now: String,
    all: impl Iterator<Item = (String, Options)>,
) {
    let label_response = form::row(ui, Id::unique((TITLE, label)), label, colours(ui).text, |ui| {
        form::menu(&form::choice_box(ui, &format!("{TITLE}: {label}"), Ok(&now), ui.available_width()), false, |ui| {
            for (name, options) in all {
                if widgets::menu_choice(ui, name == now, &name).clicked() {
                    sheet.queue(RunAction::UseEngine(options));
                }
            }
        });
    });
    label_response.on_hover_text(format!("{help} It is an option of the command, not a key of the file."));
}
