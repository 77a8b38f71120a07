//! The form of one reader, with its streams and their transforms.

use eframe::egui::{CentralPanel, Frame, RichText, ScrollArea, Ui};
use egui_material_icons::icons;
use toml_edit::{InlineTable, Value};

use crate::data::TRAINING_READER;
use crate::experiment::form::{Field, transform_kinds};
use crate::gui::action::{DataAction, Purpose};
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::{form, widgets};
use crate::gui::views::form::Sheet;
use crate::settings::KeyPath;
use crate::train::Phase;

pub fn pane(ui: &mut Ui, sheet: &Sheet, reader: &str) {
    widgets::header(ui, |ui| header(ui, sheet, reader));
    let table = KeyPath::of(&["readers", reader]);
    sheet.other_problems(ui, |path| path.0.starts_with(&table.0));
    CentralPanel::no_frame().show(ui, |ui| {
        ScrollArea::vertical().id_salt(reader).auto_shrink(false).show(ui, |ui| {
            Frame::new().inner_margin(space::WIDE).show(ui, |ui| {
                sheet.table(ui, reader, &table);
                streams(ui, sheet, &table);
            });
        });
    });
}

/// From the right.
fn header(ui: &mut Ui, sheet: &Sheet, shown: &str) {
    let readers = &sheet.form.experiment.readers;
    if shown != TRAINING_READER {
        let remove = widgets::icon_button(ui, icons::ICON_DELETE, &format!("Remove {shown}"));
        if remove.on_hover_text("Remove this reader; its file stays").clicked() {
            sheet.set(&KeyPath::of(&["readers", shown]), None);
        }
    }
    widgets::from_left(ui, |ui| {
        let untrained = (!readers.has(TRAINING_READER)).then_some(TRAINING_READER);
        for name in untrained.into_iter().chain(readers.names()) {
            if widgets::chip(ui, name == shown, name).clicked() {
                sheet.queue(DataAction::ShowReader(name.into()));
            }
            if sheet
                .scene
                .borrow()
                .state
                .preview
                .iter()
                .flat_map(|preview| preview.with_bad_rows())
                .any(|bad| bad == name)
            {
                widgets::symbol(ui, icons::ICON_WARNING, colours(ui).warning);
            }
        }
        let lacking: Vec<_> =
            [Phase::Validation, Phase::Test].map(Phase::name).into_iter().filter(|it| !readers.has(it)).collect();
        if !lacking.is_empty() && untrained.is_none() {
            let add = widgets::icon_button(ui, icons::ICON_ADD, "Add a reader").on_hover_text("Add a reader");
            form::menu(&add, false, |ui| lacking.iter().for_each(|name| offers(ui, sheet, name)));
        }
    });
}

fn offers(ui: &mut Ui, sheet: &Sheet, name: &str) {
    if ui.button(format!("Split {name} data off the training data")).clicked() {
        sheet.submit(sheet.form.with_split(name), None);
        sheet.queue(DataAction::ShowReader(name.into()));
    }
    if ui.button(format!("Read {name} data from a file…")).clicked() {
        sheet.queue(DataAction::Browse { purpose: Purpose::Reader(name.into()), is_folder: false });
    }
}

fn streams(ui: &mut Ui, sheet: &Sheet, reader: &KeyPath) {
    let (table, given) =
        (reader.key("streams"), |key| sheet.form.field(&reader.key(key)).filter(|it| it.value.is_some()));
    let (model, own) = (given("from").or(given("like")), sheet.form.tables_in(&table));
    if let Some(model) = model {
        divider(ui);
        form::note(ui, &format!("It feeds the inputs as `{}` does.", model.shown()), colours(ui).text_weak);
    }
    for input in sheet.form.inputs.iter().filter(|input| model.is_none() || own.contains(input)) {
        divider(ui);
        let shape = sheet.experiment.nodes.iter().find(|node| node.name == *input).map(|node| node.shape.clone());
        form::heading(ui, widgets::strong(ui, input), |ui| {
            ui.label(widgets::figures(shape.clone().unwrap_or_default(), colours(ui).text_weak))
                .on_hover_text("The input's shape");
        });
        let stream = table.key(input);
        let (lists, fields): (Vec<_>, Vec<_>) =
            sheet.form.fields_of(&stream).partition(|it| it.path.name() == "transforms");
        sheet.rows(ui, input, fields);
        // A label, which has one axis, comes from a file of images too.
        let may_be_image = shape.is_none_or(|shape| shape.contains(',')) && !is_mask(sheet, input);
        lists
            .into_iter()
            .filter(|list| may_be_image || list.value.is_some())
            .for_each(|list| transforms(ui, sheet, input, list));
    }
}

/// A mask takes the transforms of its image.
fn is_mask(sheet: &Sheet, input: &str) -> bool {
    let scene = sheet.scene.borrow();
    let readings = scene.state.preview.iter().flat_map(|preview| preview.readers.values().flatten());
    readings.flat_map(|reading| &reading.legends).any(|legend| legend.name == input && legend.is_mask())
}

fn divider(ui: &mut Ui) {
    ui.add_space(space::TIGHT);
    ui.separator();
}

fn transforms(ui: &mut Ui, sheet: &Sheet, input: &str, list: &Field) {
    let steps: Vec<&Value> = list.value.iter().filter_map(Value::as_array).flatten().collect();
    for (index, step) in steps.iter().enumerate() {
        let (path, kind) = (list.path.index(index), step.as_inline_table().and_then(|step| step.get("kind")?.as_str()));
        let (kind, number) = (kind.unwrap_or("transform"), index + 1);
        let owner = format!("{input} transform {number}");
        widgets::card(ui).inner_margin(widgets::margin(space::NORMAL, space::TIGHT)).show(ui, |ui| {
            form::heading(ui, RichText::new(format!("{number}. {kind}")).font(font::strong()), |ui| {
                ui.spacing_mut().item_spacing.x = 0.0;
                if widgets::icon_button(ui, icons::ICON_CLOSE, &format!("Remove {owner}"))
                    .on_hover_text("Remove")
                    .clicked()
                {
                    sheet.set(&path, None);
                }
                let up = (index > 0)
                    .then(|| widgets::icon_button(ui, icons::ICON_ARROW_UPWARD, &format!("Move {owner} up")));
                if up.is_some_and(|up| up.on_hover_text("Move up").clicked()) {
                    sheet.submit(sheet.form.with_swapped(&list.path, index), None);
                }
            });
            let is_known = transform_kinds().any(|known| known == kind);
            sheet.rows(
                ui,
                &owner,
                sheet.form.fields_of(&path).filter(|field| !is_known || field.path.name() != "kind"),
            );
        });
    }
    sheet.notes(ui, list);
    let add =
        form::link(ui, "Add a transform…", &format!("Add a transform to {input}")).on_hover_text(&list.wording.help);
    form::menu(&add, false, |ui| {
        for kind in transform_kinds() {
            if ui.button(kind).clicked() {
                sheet.set(&list.path.index(steps.len()), Some(InlineTable::from_iter([("kind", kind)]).into()));
            }
        }
    });
}
