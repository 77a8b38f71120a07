//! The dialog that makes an experiment for a data file.

use std::path::{Path, PathBuf};

use eframe::egui::{Id, Ui};
use egui_material_icons::icons;

use super::Scene;
use super::dialogs::{answers, command_line, errors, modal};
use crate::experiment::templates::Recipe;
use crate::gui::action::{DataAction, ImportAction, Purpose};
use crate::gui::look::form::{self, TextBox};
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::preferences::Tab;
use crate::gui::model::preview::{Contents, Import};

/// What the user has typed and chosen. Where that is nothing yet, the file's own suggestion holds.
#[derive(Default)]
pub struct ImportDialog {
    file: PathBuf,
    typed_file: String,
    label: Option<String>,
    name: Option<String>,
    skips_bad_rows: bool,
}

impl ImportDialog {
    pub fn show(&mut self, ui: &Ui, scene: &mut Scene) {
        let import = &scene.state.import;
        if self.file != import.file {
            *self = Self { file: import.file.clone(), typed_file: format::path(&import.file), ..Self::default() };
        }
        modal(ui, scene, "New experiment from data", |ui, scene| {
            ui.add_enabled_ui(import.making.is_none(), |ui| {
                self.file_row(ui, scene);
                import.contents.iter().flatten().for_each(|contents| self.choices(ui, contents));
            });
            ui.add_space(space::TIGHT);
            self.state(ui, scene, import);
            let contents = import.contents.iter().flatten().next().filter(|_| import.making.is_none());
            answers(ui, scene, |ui, scene| self.buttons(ui, scene, contents));
        });
    }

    fn file_row(&mut self, ui: &mut Ui, scene: &mut Scene) {
        let id = Id::unique("import file");
        form::row(ui, id, "Data", colours(ui).text, |ui| {
            let text_box = TextBox { id, name: "Data file", hint: "type a path, or drop it here", is_wrong: false };
            let response = text_box.show_with(ui, &mut self.typed_file, |ui| {
                browse(ui, "Browse for data", |is_folder| {
                    scene.queue(DataAction::Browse { purpose: Purpose::Import, is_folder })
                })
            });
            let typed = format::typed_path(&self.typed_file);
            if response.lost_focus() && typed != self.file {
                scene.queue(ImportAction::Choose(typed));
            } else if self.file.as_os_str().is_empty() && ui.memory(|memory| memory.focused().is_none()) {
                response.request_focus();
            }
        });
        if self.typed_file.trim().is_empty() || format::typed_path(&self.typed_file) == self.file {
            ui.skip_ahead_auto_ids(1);
        } else {
            form::note(ui, "Press Enter to read it.", colours(ui).text_weak);
        }
    }

    fn choices(&mut self, ui: &mut Ui, contents: &Contents) {
        let colour = colours(ui).text;
        if let Some(usual) = &contents.label {
            form::row(ui, Id::unique("import label"), "Predict", colour, |ui| self.label_choice(ui, contents, usual));
        }
        let id = Id::unique("import name");
        form::row(ui, id, "Name", colour, |ui| {
            let mut name = self.name.clone().unwrap_or(contents.name.clone());
            if (TextBox { id, name: "Name of the experiment", hint: &contents.name, is_wrong: false })
                .show(ui, &mut name)
                .changed()
            {
                self.name = Some(name);
            }
        });
        form::row(ui, Id::unique("import skip"), "Skip bad rows", colour, |ui| {
            self.skips_bad_rows ^= form::switch(ui, "Skip bad rows", self.skips_bad_rows).clicked();
        });
    }

    fn label_choice(&mut self, ui: &mut Ui, contents: &Contents, usual: &str) {
        let chosen = self.label.clone().unwrap_or(usual.into());
        form::menu(&form::choice_box(ui, "Predict", Ok(&chosen), ui.available_width()), false, |ui| {
            for (name, holds) in &contents.fields {
                let tick = widgets::menu_icon(ui, (*name == chosen).then_some(icons::ICON_CHECK));
                let button = eframe::egui::Button::new((tick, name)).right_text(widgets::weak(ui, *holds));
                if ui.add(button).accessible_name(name).clicked() {
                    self.label = Some(name.clone());
                }
            }
        });
    }

    /// What is going on, or what will be made.
    fn state(&self, ui: &mut Ui, scene: &mut Scene, import: &Import) {
        let colours = colours(ui);
        match (&import.contents, &import.making) {
            (None, _) if self.file.as_os_str().is_empty() => {
                let formats = "A table in CSV or Parquet, a CTF, CBF or NPZ file, text, or a folder with a folder of images for each class.";
                form::note(ui, formats, colours.text_weak);
            }
            (None, _) => form::note(ui, "Looking at it…", colours.text_weak),
            (Some(Err(error)), _) => errors(ui, error, &self.file),
            (Some(Ok(_)), Some(progress)) => {
                form::note(ui, "Reading and checking every row…", colours.text_weak);
                let fraction =
                    progress.as_ref().and_then(|it| Some(it.done_bytes as f32 / it.total_bytes?.max(1) as f32));
                widgets::progress_bar(ui, fraction.unwrap_or(0.0), colours.accent);
            }
            (Some(Ok(contents)), None) => {
                let what = "You get a small network that suits it, with parts set aside for validation and test. The data stays where it is.";
                form::note(ui, &format!("It is read as `{}`. {what}", contents.format.name()), colours.text_weak);
                contents.remarks.iter().for_each(|remark| form::note(ui, remark, colours.text_weak));
                if let Some(error) = &import.failure {
                    ui.add_space(space::TIGHT);
                    errors(ui, error, &self.file);
                }
                ui.add_space(space::TIGHT);
                let command = self.recipe(contents).command(&self.folder(scene, contents));
                command_line(ui, scene, command);
                use_in_reader(ui, scene, &self.file);
            }
        }
    }

    /// From the right.
    fn buttons(&self, ui: &mut Ui, scene: &mut Scene, contents: Option<&Contents>) {
        for (train, weight, name) in [(true, Weight::Primary, "Create and train"), (false, Weight::Normal, "Create")] {
            let button = ui.add_enabled(contents.is_some(), |ui: &mut Ui| widgets::button(ui, weight, None, name));
            if let Some(contents) = contents.filter(|_| button.clicked()) {
                scene.queue(ImportAction::Create {
                    folder: self.folder(scene, contents),
                    recipe: self.recipe(contents),
                    train,
                });
            }
        }
    }

    fn folder(&self, scene: &Scene, contents: &Contents) -> PathBuf {
        let name = self.name.as_deref().filter(|name| !name.trim().is_empty()).unwrap_or(&contents.name);
        scene.state.home.join(format::typed_path(name))
    }

    fn recipe(&self, contents: &Contents) -> Recipe {
        let label = self.label.clone().or(contents.label.clone());
        Recipe { data: self.file.clone(), format: None, label, skips_bad_rows: self.skips_bad_rows }
    }
}

/// A button whose menu asks whether a file or a folder is to be chosen.
pub fn browse(ui: &mut Ui, name: &str, mut chosen: impl FnMut(bool)) {
    let button = widgets::icon_button(ui, icons::ICON_FOLDER_OPEN, name);
    form::menu(&button.on_hover_text("Choose a file, or a folder of images"), false, |ui| {
        for (is_folder, name) in [(false, "A file…"), (true, "A folder of images…")] {
            if ui.button(name).clicked() {
                chosen(is_folder);
            }
        }
    });
}

/// A file that is dropped on the Data tab may be meant for the reader in view.
fn use_in_reader(ui: &mut Ui, scene: &mut Scene, file: &Path) {
    let Some(preview) = scene.state.preview.as_ref().filter(|_| scene.state.tab() == Tab::Data) else { return };
    ui.separator();
    let other = format!("Or give it to {}:", format::name(&preview.folder));
    form::heading(ui, widgets::weak(ui, other), |ui| {
        if widgets::button(ui, Weight::Normal, None, &format!("Use as {} data", preview.reader)).clicked() {
            scene.queue(DataAction::Picked(Purpose::Reader(preview.reader.clone()), Some(file.into())));
        }
    });
}
