//! Help while typing: completions below the cursor, the signature of the enclosing call above it, and tooltips.

use std::ops::Range;

use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::text_edit::TextEditOutput;
use eframe::egui::{Event, Key, Label, Modifiers, Popup, Rect, RectAlign, Response, RichText, Sense, Ui};
use egui_material_icons::icons;

use super::{byte_of, problems};
use crate::gui::language::complete::{self, Completion, Kind, Proposal};
use crate::gui::language::{Entry, Outline, Signature, settings};
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets;
use crate::gui::model::Experiment;
use crate::gui::views::network::figures::Figures;

const LIST_WIDTH: f32 = 380.0;
const SIGNATURE_WIDTH: f32 = 480.0;
const ROWS: usize = 7;

#[derive(Default)]
pub struct Assist {
    /// From typing until Escape, a click, or leaving the line.
    pub is_active: bool,
    /// Whether to list completions at the next drawing even if nothing was typed.
    pub is_asked: bool,
    completion: Option<Completion>,
    chosen: usize,
    is_clicked: bool,
    /// Whether the pointer is on the list, where a press takes the focus from the text.
    is_pointed_at: bool,
    cursor: usize,
}

/// What help is drawn from.
pub struct Subject<'a> {
    pub output: &'a TextEditOutput,
    pub outline: &'a Outline,
    pub experiment: &'a Experiment,
    pub figures: &'a Figures<'a>,
}

impl Assist {
    /// Takes the list's keys before the text sees them. Gives the replacement that was accepted, if any.
    pub fn accepted(&mut self, ui: &Ui, text: &str) -> Option<(Range<usize>, String)> {
        let presses = |key| ui.input_mut(|input| input.count_and_consume_key(Modifiers::NONE, key));
        if self.is_active && presses(Key::Escape) > 0 {
            *self = Self::default();
        }
        // Letters in the same frame would make the list out of date.
        let count = self.completion.as_ref().filter(|_| !is_typing(ui))?.proposals.len();
        self.chosen = (self.chosen + presses(Key::ArrowDown) + (count - 1) * presses(Key::ArrowUp)) % count;
        let is_accepted = presses(Key::Tab) + presses(Key::Enter) > 0 || std::mem::take(&mut self.is_clicked);
        let Completion { bytes, proposals } = self.completion.take_if(|_| is_accepted)?;
        let written = proposals[self.chosen].written(text.get(bytes.end..)?);
        Some((bytes, written))
    }

    pub fn show(&mut self, ui: &Ui, subject: &Subject) {
        let Subject { output, outline, .. } = subject;
        let cursor = output.state.cursor.char_range().map_or(0, |range| byte_of(&outline.text, range.primary));
        let is_asked = std::mem::take(&mut self.is_asked);
        let line = outline.lines_of(&(cursor..cursor));
        let has_left = !(line.start..=line.end).contains(&self.cursor);
        if is_asked || (output.response.changed() && is_typing(ui)) {
            *self = Self { is_active: true, completion: complete::at(outline, cursor, is_asked), ..Self::default() };
        } else if has_left
            || output.response.is_pointer_button_down_on()
            || !(output.response.has_focus() || self.is_pointed_at)
        {
            *self = Self::default();
        } else if cursor != self.cursor || output.response.changed() {
            self.completion = None;
        }
        self.cursor = cursor;
        self.is_pointed_at = false;
        if self.is_active {
            self.list(ui, subject);
            signature(ui, subject, cursor, self.completion.is_none());
        } else {
            tooltip(ui, subject);
        }
    }

    fn list(&mut self, ui: &Ui, subject: &Subject) {
        let Some(Completion { bytes, proposals }) = &self.completion else { return };
        let entry = subject.outline.entry_at(bytes.start);
        let first = (self.chosen + 1).saturating_sub(ROWS);
        let popup = popup(ui, subject, "completions", bytes.start).align(RectAlign::BOTTOM_START);
        let shown = popup.align_alternatives(&[RectAlign::BOTTOM_START, RectAlign::TOP_START]).show(|ui| {
            ui.set_width(LIST_WIDTH);
            ui.spacing_mut().item_spacing.y = 0.0;
            for (index, proposal) in proposals.iter().enumerate().skip(first).take(ROWS) {
                if proposal_row(ui, subject, entry, proposal, index == self.chosen) {
                    (self.chosen, self.is_clicked) = (index, true);
                    ui.request_repaint();
                }
            }
            let Proposal { name, kind, help } = &proposals[self.chosen];
            let signature = Signature::named(subject.outline, name).filter(|_| *kind == Kind::Function);
            if signature.is_some() || help.is_some() {
                ui.spacing_mut().item_spacing.y = space::TIGHT;
                ui.separator();
                signature.iter().for_each(|signature| describe(ui, signature, None));
                help.iter().for_each(|help| explain(ui, help));
            }
        });
        let pointer = ui.pointer_latest_pos();
        self.is_pointed_at = shown.zip(pointer).is_some_and(|(shown, pointer)| shown.response.rect.contains(pointer));
    }
}

fn is_typing(ui: &Ui) -> bool {
    ui.input(|input| {
        input.key_pressed(Key::Backspace) || input.events.iter().any(|event| matches!(event, Event::Text(_)))
    })
}

fn popup<'a>(ui: &Ui, subject: &Subject, name: &str, byte: usize) -> Popup<'a> {
    let anchor = problems::rows(subject.output, byte..byte).first().copied().unwrap_or(Rect::ZERO);
    Popup::new(subject.output.response.id.with(name), ui.ctx().clone(), anchor, ui.layer_id())
        .gap(2.0)
        .accessible_name(name)
}

/// Whether it was clicked.
fn proposal_row(ui: &mut Ui, subject: &Subject, entry: Option<&Entry>, proposal: &Proposal, is_chosen: bool) -> bool {
    let colours = colours(ui);
    let (picture, tint) = match proposal.kind {
        Kind::Argument => (icons::ICON_EQUAL, colours.text_weak),
        Kind::Node => (icons::ICON_COMMIT, colours.code_string),
        Kind::Function => (icons::ICON_FUNCTION, colours.code_function),
        Kind::Setting => (icons::ICON_TUNE, colours.text_weak),
        Kind::Constant => (icons::ICON_TAG, colours.code_number),
    };
    let path = subject.path(entry, &proposal.name).filter(|_| proposal.kind == Kind::Node);
    let row = widgets::row(ui, &format!("Complete {}", proposal.name), is_chosen, |ui| {
        ui.add_space(space::NORMAL);
        if let Some(summary) = path.and_then(|path| subject.figures.summary(&path)) {
            ui.label(widgets::figures(&summary.shape, colours.text_weak));
        }
        widgets::from_left(ui, |ui| {
            ui.add_space(space::TIGHT);
            widgets::symbol(ui, picture, tint);
            widgets::line(ui, RichText::new(&proposal.name).font(font::CODE).color(colours.text_strong));
        });
    });
    row.clicked()
}

fn signature(ui: &Ui, subject: &Subject, cursor: usize, has_help: bool) {
    let Some((call, argument)) = subject.outline.entry_at(cursor).and_then(|entry| entry.terms.call_at(cursor)) else {
        return;
    };
    let Some(signature) = Signature::of_call(subject.outline, call) else { return };
    let active = signature.parameter_for(call, argument);
    popup(ui, subject, "signature", call.bytes.start).align(RectAlign::TOP_START).interactable(false).show(|ui| {
        ui.set_max_width(SIGNATURE_WIDTH);
        if has_help { describe(ui, &signature, active) } else { heading(ui, &signature, active) }
    });
}

/// The signature, with the `active` parameter lit, and the help.
pub fn describe(ui: &mut Ui, signature: &Signature, active: Option<usize>) {
    heading(ui, signature, active);
    explain(ui, &signature.help);
}

fn explain(ui: &mut Ui, help: &str) {
    for paragraph in help.lines() {
        ui.add(Label::new(widgets::prose(paragraph, colours(ui).text_weak)).wrap());
    }
}

fn heading(ui: &mut Ui, signature: &Signature, active: Option<usize>) {
    let (colours, mut job) = (colours(ui), LayoutJob::default());
    let mut add = |text: &str, colour| job.append(text, 0.0, TextFormat::simple(font::CODE, colour));
    add(&signature.name, colours.code_function);
    add("(", colours.text_weak);
    for (index, parameter) in signature.parameters.iter().enumerate() {
        add(if index == 0 { "" } else { ", " }, colours.text_weak);
        add(&parameter.written(), if active == Some(index) { colours.accent_text } else { colours.text });
    }
    add(")", colours.text_weak);
    ui.add(Label::new(job).wrap());
}

/// For the function or the name under the pointer, unless a mistake there has more to say.
fn tooltip(ui: &Ui, subject: &Subject) -> Option<()> {
    let Subject { output, outline, experiment, figures } = subject;
    let pointer = ui.pointer_hover_pos().filter(|_| output.response.contains_pointer())?;
    let byte = byte_of(&outline.text, output.galley.cursor_from_pos(pointer - output.galley_pos));
    let holds = |bytes: &Range<usize>| (bytes.start..=bytes.end).contains(&byte);
    let entry =
        outline.entry_at(byte).filter(|_| !problems::located(experiment, &outline.text).any(|(at, _)| holds(&at)))?;
    let word = |bytes: Range<usize>| {
        let rect = problems::rows(output, bytes.clone()).into_iter().find(|rect| rect.contains(pointer))?;
        Some(ui.interact(rect, output.response.id.with(("word", bytes.start)), Sense::hover()))
    };
    if entry.spot.is_none() {
        let name = word(entry.name_bytes.clone()).filter(Response::hovered)?;
        let help = settings::help(outline, entry)?;
        name.on_hover_ui(|ui| explain(ui, &help));
    } else if let Some(call) = entry.terms.calls.iter().find(|call| holds(&call.name_bytes())) {
        let signature = Signature::of_call(outline, call)?;
        word(call.name_bytes())?.on_hover_ui(|ui| describe(ui, &signature, None));
    } else if let Some((call, argument, keyword)) = entry.terms.keyword_at(byte) {
        let signature = Signature::of_call(outline, call)?;
        word(keyword)?.on_hover_ui(|ui| describe(ui, &signature, signature.parameter_for(call, argument)));
    } else {
        let mention = entry.terms.mentions.iter().find(|mention| holds(&mention.bytes))?;
        let path = subject.path(Some(entry), &mention.name).filter(|path| figures.summary(path).is_some())?;
        word(mention.bytes.clone())?.on_hover_ui(|ui| figures.tooltip(ui, &path));
    }
    Some(())
}

impl Subject<'_> {
    /// The path of the node that `name` means in `entry`.
    fn path(&self, entry: Option<&Entry>, name: &str) -> Option<String> {
        self.experiment.path_of(&self.outline.resolve(entry.and_then(Entry::block), name)?)
    }
}
