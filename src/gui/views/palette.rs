//! Choosing by typing: among all commands, the network's nodes, or the layers to insert.

use eframe::egui::{Align2, Frame, Id, Key, Modal, Modifiers, RichText, ScrollArea, Separator, TextEdit, Ui, vec2};
use egui_material_icons::{MaterialIcon, icons};

use super::Scene;
use crate::gui::action::{Action, FileAction, NetworkAction, RunAction, ViewAction};
use crate::gui::command;
use crate::gui::language::rewrite::Change;
use crate::gui::language::{Entry, Outline, Spot, layers, likeness};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::State;

const WIDTH: f32 = 620.0;
const ROWS: usize = 12;
/// The rank of a match in the detail, below any in the name.
const IN_DETAIL: u8 = 9;

#[derive(Default)]
pub struct Palette {
    typed: String,
    /// Among those that match.
    chosen: usize,
    /// The first in view.
    top: f32,
}

struct Choice {
    icon: MaterialIcon,
    name: String,
    detail: String,
    keys: String,
    /// Or why it cannot be chosen now.
    action: Result<Action, &'static str>,
}

impl Choice {
    fn new(icon: MaterialIcon, name: impl Into<String>, detail: impl Into<String>, action: impl Into<Action>) -> Self {
        Self { icon, name: name.into(), detail: detail.into(), keys: String::new(), action: Ok(action.into()) }
    }

    /// Each typed word must match.
    fn rank(&self, typed: &str) -> Option<usize> {
        let in_detail = |word: &str| likeness(word, &self.detail).filter(|&rank| rank <= 2).map(|_| IN_DETAIL);
        typed
            .split_whitespace()
            .map(|word| likeness(word, &self.name).or_else(|| in_detail(word)).map(usize::from))
            .sum()
    }
}

impl Palette {
    pub fn commands(&mut self, ui: &Ui, scene: &mut Scene) {
        let state = scene.state;
        let commands = command::all().map(|command| {
            let action = (command.action)(state);
            Choice {
                icon: command.icon,
                name: command.name.into(),
                detail: action.as_ref().map_or_else(|&reason| reason, |_| command.help).into(),
                keys: command.shortcuts[0].map(|shortcut| ui.format_shortcut(&shortcut)).unwrap_or_default(),
                action,
            }
        });
        self.show(ui, scene, "Type a command or an experiment", commands.chain(destinations(state)).collect());
    }

    pub fn nodes(&mut self, ui: &Ui, scene: &mut Scene) {
        let outline = outline(scene.state);
        let choice = |entry: &Entry| {
            let spot = entry.spot.clone()?;
            let name = spot.block.iter().chain([&spot.name]).cloned().collect::<Vec<_>>().join(".");
            let value = &outline.text[entry.expression.clone().unwrap_or(entry.value_bytes.clone())];
            Some(Choice::new(icons::ICON_MY_LOCATION, name, format!("`{value}`"), NetworkAction::GoTo(spot)))
        };
        self.show(ui, scene, "Go to a node", outline.entries.iter().filter_map(choice).collect());
    }

    pub fn layers(&mut self, ui: &Ui, scene: &mut Scene, after: &Spot) {
        let choices = layers::all(&outline(scene.state)).into_iter().map(|(layer, signature)| {
            let action = NetworkAction::Change(after.clone(), Change::Insert(layer));
            Choice::new(icons::ICON_FUNCTION, signature.name.clone(), signature.summary().to_owned(), action)
        });
        self.show(ui, scene, &format!("Insert a layer after {}", after.name), choices.collect());
    }

    fn show(&mut self, ui: &Ui, scene: &mut Scene, prompt: &str, choices: Vec<Choice>) {
        let id = Id::unique("palette");
        let area = Modal::default_area(id).anchor(Align2::CENTER_TOP, vec2(0.0, size::MENU_BAR + space::SECTION));
        let frame = widgets::card(ui).inner_margin(0).shadow(ui.visuals().popup_shadow);
        let modal = Modal::new(id).area(area).frame(frame).backdrop_color(colours(ui).shadow).show(ui, |ui| {
            ui.set_width(WIDTH.min(ui.content_rect().width() - 2.0 * space::SECTION));
            ui.spacing_mut().item_spacing.y = 0.0;
            let [up, down, enter] = [Key::ArrowUp, Key::ArrowDown, Key::Enter]
                .map(|key| ui.input_mut(|input| input.count_and_consume_key(Modifiers::NONE, key)));
            let is_retyped = self.field(ui, prompt);
            let mut found: Vec<_> = choices.into_iter().filter_map(|one| Some((one.rank(&self.typed)?, one))).collect();
            found.sort_by_key(|(rank, choice)| (choice.action.is_err(), *rank));
            let mut found: Vec<Choice> = found.into_iter().map(|(_, choice)| choice).collect();
            self.chosen = (self.chosen + down).saturating_sub(up).min(found.len().saturating_sub(1));
            ui.add(Separator::default().spacing(1.0));
            let follows = is_retyped || up + down > 0;
            let clicked = Frame::new().inner_margin(6).show(ui, |ui| self.list(ui, prompt, &found, follows)).inner;
            let index = clicked.or((enter > 0).then_some(self.chosen)).filter(|&index| index < found.len())?;
            found.swap_remove(index).action.ok()
        });
        if modal.should_close() || modal.inner.is_some() {
            *self = Self::default();
            scene.queue(ViewAction::Ask(None));
        }
        modal.inner.into_iter().for_each(|action| scene.queue(action));
    }

    /// Whether its text changed.
    fn field(&mut self, ui: &mut Ui, prompt: &str) -> bool {
        let edit = TextEdit::singleline(&mut self.typed).hint_text(widgets::weak(ui, prompt));
        let edit = edit.frame(Frame::new().inner_margin(space::WIDE)).desired_width(f32::INFINITY);
        let field = ui.add(edit).accessible_name(prompt);
        if !field.has_focus() {
            field.request_focus();
        }
        if field.changed() {
            self.chosen = 0;
        }
        field.changed()
    }

    /// Returns the row that was clicked. With `follows`, it scrolls to the chosen one.
    fn list(&mut self, ui: &mut Ui, prompt: &str, choices: &[Choice], follows: bool) -> Option<usize> {
        if choices.is_empty() {
            let frame = Frame::new().inner_margin(widgets::margin(space::NORMAL, space::TIGHT));
            frame.show(ui, |ui| ui.label(widgets::weak(ui, format!("{prompt}: nothing matches. Try fewer letters."))));
            return None;
        }
        let height = choices.len().min(ROWS) as f32 * size::CONTROL;
        let mut scroll = ScrollArea::vertical().max_height(height).min_scrolled_height(height).auto_shrink(false);
        if follows {
            let place = self.chosen as f32 * size::CONTROL;
            scroll = scroll.vertical_scroll_offset(self.top.clamp(place + size::CONTROL - height, place).max(0.0));
        }
        let output = scroll.show_rows(ui, size::CONTROL, choices.len(), |ui, in_view| {
            in_view.fold(None, |clicked, index| {
                row(ui, &choices[index], index == self.chosen).then_some(index).or(clicked)
            })
        });
        self.top = output.state.clamped_offset().y;
        output.inner
    }
}

/// Whether it was clicked.
fn row(ui: &mut Ui, choice: &Choice, is_chosen: bool) -> bool {
    let colours = colours(ui);
    let (text, weak) = match choice.action {
        Ok(_) => (colours.text_strong, colours.text_weak),
        Err(_) => (colours.text_faint, colours.text_faint),
    };
    let row = widgets::row(ui, &format!("Choose {}", choice.name), is_chosen, |ui| {
        ui.spacing_mut().item_spacing.x = space::NORMAL;
        ui.add_space(space::WIDE);
        ui.label(RichText::new(&choice.keys).font(font::SMALL).color(weak));
        widgets::from_left(ui, |ui| {
            ui.add_space(6.0);
            widgets::symbol(ui, choice.icon, weak);
            widgets::line(ui, RichText::new(&choice.name).color(text));
            widgets::prose_line(ui, &choice.detail, weak);
        });
    });
    row.clicked()
}

fn outline(state: &State) -> Outline {
    Outline::new(state.edited().map_or("", |(_, document)| document.text()))
}

/// What the submenus and the list offer.
fn destinations(state: &State) -> impl Iterator<Item = Choice> {
    let experiments = state.experiments.values().map(|experiment| {
        let select = ViewAction::Select { experiment: experiment.folder.clone(), run: None };
        Choice::new(
            icons::ICON_SCIENCE,
            format!("Go to {}", experiment.name()),
            format::path(&experiment.folder),
            select,
        )
    });
    let recent = state.preferences.recent.iter().filter(|folder| !state.roots.contains(folder)).map(|folder| {
        let name = format!("Open {}", format::name(folder));
        Choice::new(icons::ICON_SCHEDULE, name, format::path(folder), FileAction::Open(folder.clone()))
    });
    let themes = command::THEMES
        .map(|(theme, name)| Choice::new(icons::ICON_CONTRAST, format!("Theme: {name}"), "", ViewAction::Theme(theme)));
    let devices = state.devices.iter().map(|&device| {
        Choice::new(
            icons::ICON_MEMORY,
            format!("Device: {device}"),
            "Train the next run there",
            RunAction::UseDevice(device),
        )
    });
    experiments.chain(recent).chain(themes).chain(devices)
}
