//! The form for `[sweep]`. Like every form, it only edits the experiment's text.

use eframe::egui::{Id, Ui};
use egui_material_icons::icons;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Value};

use super::Scene;
use crate::compare::labels::{self, Settings};
use crate::diag::Result;
use crate::format;
use crate::gui::action::News;
use crate::gui::command::compare as commands;
use crate::gui::look::form::{self, TextBox};
use crate::gui::look::tokens::{colours, space};
use crate::gui::look::widgets::{self, Weight};
use crate::settings::{KeyPath, edit};

const USUAL_TRIALS: i64 = 20;
const USUAL_HOLDOUT: f64 = 0.2;
/// A range that spans this factor or more is searched in its logarithm.
const LOG_SPAN: f64 = 10.0;
const RATE: &str = "learner.learning_rate";

/// A random search over the learning rate, which stops weak trials.
pub fn begin(scene: &mut Scene, text: &str) {
    let settings = labels::settings(text);
    let mut changes = vec![(path("trials"), Some(USUAL_TRIALS.into())), (path("halving"), Some(true.into()))];
    changes.extend((!has_validation(&settings)).then(|| (path("holdout"), Some(USUAL_HOLDOUT.into()))));
    changes
        .push((path("space").key(RATE), Some(around(RATE, settings.get(RATE).map_or("0.001", String::as_str), true))));
    apply(scene, text, changes);
}

pub fn show(ui: &mut Ui, scene: &mut Scene, text: &str, title: &str, weight: Weight) {
    form::heading(ui, widgets::strong(ui, title), |_| {});
    let (document, settings, colour) =
        (text.parse::<DocumentMut>().unwrap_or_default(), labels::settings(text), colours(ui).text_weak);
    let own = |key: &str| document.get("sweep")?.get(key);
    let (mut changes, mut space) = (Vec::new(), Vec::new());
    own("space").into_iter().for_each(|table| dimensions(&path("space"), "", table, &mut space));
    for (path, key, values) in &space {
        let id = Id::unique(path);
        let label = form::row(ui, id, key.rsplit('.').next().unwrap_or(key), colours(ui).text, |ui| {
            let name = format!("Leave {key} as it is");
            changes.extend(
                widgets::icon_button(ui, icons::ICON_CLOSE, &name)
                    .on_hover_text(&name)
                    .clicked()
                    .then(|| (path.clone(), None)),
            );
            let entered = TextBox { id, name: key, hint: "1, 2, 3 or 1 to 3", is_wrong: false }.entered(ui, values);
            changes
                .extend(entered.filter(|text| !text.trim().is_empty()).map(|text| (path.clone(), Some(typed(&text)))));
        });
        label.on_hover_text(format!("{key}: values such as 16, 32, 64, or a range such as 0.0001 to 0.1"));
    }
    form::menu(&form::link(ui, "+ Add a setting", "Add a setting"), false, |ui| {
        let is_offered = |key: &str, value: &str| value.parse::<f64>().is_ok() || key == "learner.kind";
        let offered = settings
            .iter()
            .filter(|(key, value)| is_offered(key, value) && *key != "seed" && !key.starts_with("readers."));
        for (key, value) in offered.map(|(key, value)| (&**key, &**value)).chain([("seed", "1")]) {
            if space.iter().all(|(_, own, _)| own != key) && ui.button(key).clicked() {
                changes.push((path("space").key(key), Some(around(key, value, own("trials").is_some()))));
            }
        }
    });
    ui.add_space(space::TIGHT);
    let mut numbers = vec![(
        "trials",
        "Random trials",
        "All combinations",
        "How many to draw at random. Empty tries every combination",
    )];
    numbers.push(("parallel", "At once", "1", "How many trials run side by side, sharing the threads"));
    numbers.extend((!has_validation(&settings)).then_some((
        "holdout",
        "Validation share",
        "None: no ranking",
        "The share of the training data that ranks the trials",
    )));
    for (key, name, hint, help) in numbers {
        let (id, stored) =
            (Id::unique(("sweep", key)), own(key).and_then(Item::as_value).map(labels::plain).unwrap_or_default());
        let label = form::row(ui, id, name, colour, |ui| {
            let entered = TextBox { id, name, hint, is_wrong: false }.entered(ui, &stored);
            changes.extend(entered.map(|text| (path(key), (!text.trim().is_empty()).then(|| one(&text)))));
        });
        label.on_hover_text(help);
    }
    let (name, is_on) = ("Stop weak trials", own("halving").is_some_and(|halving| halving.as_bool() != Some(false)));
    let label = form::row(ui, Id::unique(name), name, colour, |ui| {
        changes
            .extend(form::switch(ui, name, is_on).clicked().then(|| (path("halving"), (!is_on).then(|| true.into()))));
    });
    label.on_hover_text("After a short while the best third goes on, for three times as long; and so on");
    // Before the button, so that what was typed last is part of the sweep.
    apply(scene, text, changes);
    ui.add_space(space::NORMAL);
    scene.button(ui, weight, &commands::START_SWEEP);
}

fn path(key: &str) -> KeyPath {
    KeyPath::of(&["sweep", key])
}

fn has_validation(settings: &Settings) -> bool {
    settings.keys().any(|key| key.starts_with("readers.validation."))
}

fn apply(scene: &mut Scene, text: &str, changes: Vec<(KeyPath, Option<Value>)>) {
    let edited: Result<String> = changes.iter().try_fold(text.into(), |text: String, (path, value)| match value {
        Some(value) => edit::set(&text, path, value),
        None => edit::remove(&text, path),
    });
    match edited {
        Ok(_) if changes.is_empty() => {}
        Ok(text) => scene.edit(text, None),
        Err(error) => scene.queue(News::Failed(error)),
    }
}

/// Each with its path, its dotted key, and its values as they are typed.
fn dimensions(path: &KeyPath, key: &str, item: &Item, found: &mut Vec<(KeyPath, String, String)>) {
    let end =
        |name: &str| item.get(name)?.as_value().filter(|end| !end.is_array()).map(|end| end.clone().decorated("", ""));
    if let Some((min, max)) = end("min").zip(end("max")) {
        found.push((path.clone(), key.into(), format!("{min} to {max}")));
    } else if let Some(table) = item.as_table_like() {
        for (inner, item) in table.iter() {
            dimensions(&path.key(inner), format!("{key}.{inner}").trim_start_matches('.'), item, found);
        }
    } else if let Some(list) = item.as_array() {
        let each = list.iter().map(|value| value.clone().decorated("", "").to_string());
        found.push((path.clone(), key.into(), Vec::from_iter(each).join(", ")));
    }
}

/// A value that is not TOML is text.
fn one(text: &str) -> Value {
    text.trim().parse().unwrap_or_else(|_| text.trim().into())
}

/// `0.1, 0.01` is a list, and `0.001 to 0.1` a range.
fn typed(text: &str) -> Value {
    let number = |end: &str| end.trim().parse::<f64>().ok();
    let range = text
        .split_once(" to ")
        .or(text.split_once(".."))
        .and_then(|(min, max)| Some((min, max, number(min)?, number(max)?)));
    let Some((min, max, low, high)) = range else {
        return format!("[{text}]").parse().unwrap_or_else(|_| Array::from_iter(text.split(',').map(one)).into());
    };
    let is_log = (low > 0.0 && high / low >= LOG_SPAN).then_some(("log", true.into()));
    InlineTable::from_iter([("min", one(min)), ("max", one(max))].into_iter().chain(is_log)).into()
}

/// The values to try first for a setting that is now `value`.
fn around(key: &str, value: &str, is_random: bool) -> Value {
    let real = |value: f64| {
        Some(format::round(value)).filter(|text| text.parse::<i64>().is_err()).unwrap_or(format!("{value:.1}"))
    };
    typed(&match (key, value.parse::<i64>(), value.parse::<f64>()) {
        ("seed", ..) => "1, 2, 3".into(),
        ("learner.kind", ..) => "adam, momentum_sgd, sgd".into(),
        (RATE, _, Ok(rate)) if is_random => format!("{} to {}", real(rate / 10.0), real(rate * 10.0)),
        (RATE, _, Ok(rate)) => format!("{}, {value}, {}", real(rate * 0.3), real(rate * 3.0)),
        (_, Ok(whole @ 2..), _) => format!("{}, {whole}, {}", whole / 2, whole.saturating_mul(2)),
        (_, Ok(whole), _) => format!("{whole}, {}", whole + 1),
        (.., Ok(share @ ..0.5)) => format!("{}, {value}, {}", real(share / 2.0), real(share * 2.0)),
        (.., Ok(share @ ..1.0)) => format!("{}, {value}, {}", real(2.0 * share - 1.0), real(share.midpoint(1.0))),
        (.., Ok(number)) => format!("{}, {value}, {}", real(number / 2.0), real(number * 2.0)),
        _ => "0.0003, 0.001, 0.003".into(),
    })
}
