//! The network's graph: picking, folding and editing its nodes by pointer and key.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use eframe::egui::{self, Key, Rect, Response, Sense, Ui, WidgetInfo};
use egui_material_icons::icons;

use super::arguments;
use super::figures::Figures;
use super::paint::{self, Brush, Emphasis};
use super::viewport::{Lookout, Viewport};
use crate::gui::action::{NetworkAction, ViewAction};
use crate::gui::command::network::{INSERT_LAYER, REMOVE_NODE};
use crate::gui::diagram::{Card, Diagram, Role};
use crate::gui::language::{Outline, Spot};
use crate::gui::look::tokens::colours;
use crate::gui::look::widgets;
use crate::gui::model::Experiment;
use crate::gui::model::preferences::Tab;
use crate::gui::views::{Scene, bars, editor};

#[derive(Default)]
pub struct GraphView {
    /// Whether to show all of the graph at the next drawing.
    pub fits: bool,
    /// Whether the selected node's arguments are shown below. A click on a node opens them, moving the text's cursor does not.
    pub shows_arguments: bool,
    viewports: HashMap<PathBuf, Viewport>,
    /// The card that was last brought into view, and the height of the area that it was brought into.
    revealed: Option<(String, f32)>,
}

impl GraphView {
    pub fn show(
        &mut self,
        ui: &mut Ui,
        scene: &mut Scene,
        experiment: &Experiment,
        outline: &Outline,
        figures: &Figures,
    ) {
        let pane = ui.available_rect_before_wrap();
        let picked = experiment.selected_spot().and_then(|spot| outline.find(&spot));
        match picked.filter(|entry| self.shows_arguments && entry.expression.is_some()) {
            Some(entry) => self.shows_arguments = arguments::panel(ui, scene, outline, entry),
            None => ui.skip_ahead_auto_ids(1),
        }
        let area = ui.available_rect_before_wrap();
        let Some(diagram) = &experiment.diagram else { return ui.take_available_space() };
        if diagram.cards.is_empty() {
            let advice = "Write a line such as x = \"input([4])\" under [network], and its graph appears here.";
            widgets::empty_view(ui, icons::ICON_SCHEMA, "No nodes yet", advice, |_| {});
            return ui.take_available_space();
        }
        let background = ui.allocate_rect(area, Sense::click_and_drag());
        background.widget_info(|| WidgetInfo::labeled(egui::Role::Canvas, true, "Graph of the network"));
        if background.clicked() {
            self.shows_arguments = false;
            scene.queue(ViewAction::SelectNode(None));
        }

        let viewport = self.viewports.entry(experiment.folder.clone()).or_default();
        let mut lookout = Lookout { viewport, pane, graph: diagram.size };
        if std::mem::take(&mut self.fits) || background.double_clicked() {
            lookout.fit();
        }
        lookout.steer(ui, &background);
        let selected = selected_card(experiment, diagram);
        let wanted = selected.map(|index| (diagram.cards[index].path.clone(), area.height()));
        if let Some(index) = selected.filter(|_| wanted != self.revealed) {
            lookout.reveal(paint::head(&diagram.cards[index]), area);
        }
        self.revealed = wanted;

        let brush = Brush { painter: ui.painter_at(area), to_screen: lookout.transform(), colours: colours(ui) };
        let mistakes = editor::keys_with_mistakes(experiment, outline);
        let canvas = Canvas { diagram, figures, brush, selected, mistakes, background };
        self.shows_arguments |= canvas.show(ui, scene);
    }
}

/// A key of a block has a card only while a call of it is unfolded. Until then, the card of that call stands in.
fn selected_card(experiment: &Experiment, diagram: &Diagram) -> Option<usize> {
    let (spot, node) = (experiment.selected_spot()?, experiment.selected_node.as_deref());
    let is_it = |card: &Card| card.spot.as_ref() == Some(&spot) && node.is_none_or(|node| node == owner(card));
    diagram.cards.iter().position(is_it).or_else(|| diagram.cards.iter().position(|card| Some(&*card.path) == node))
}

/// The key of `[network]` that the card is, or lies in.
fn owner(card: &Card) -> &str {
    card.path.split('.').next().unwrap_or_default()
}

struct Canvas<'a> {
    diagram: &'a Diagram,
    figures: &'a Figures<'a>,
    brush: Brush,
    selected: Option<usize>,
    mistakes: HashSet<&'a Spot>,
    background: Response,
}

impl Canvas<'_> {
    /// Returns whether a node was clicked.
    fn show(&self, ui: &mut Ui, scene: &mut Scene) -> bool {
        let area = self.background.rect;
        let cards = self.diagram.cards.iter().enumerate();
        let in_view: Vec<_> = cards.filter(|(_, card)| (self.brush.to_screen * card.rect).intersects(area)).collect();
        let mut is_clicked = false;
        for &(index, card) in &in_view {
            let response = self.part(ui, paint::head(card), "Node", card);
            let has_mistake = card.spot.as_ref().is_some_and(|spot| self.mistakes.contains(spot));
            let is_hovered = response.contains_pointer() || response.has_focus();
            let (is_selected, is_sick) = (self.selected == Some(index), self.figures.concern(&card.path).is_some());
            self.brush.ground(card, Emphasis { is_selected, is_hovered, has_mistake, is_sick });
            is_clicked |= self.respond(ui, scene, card, response);
        }
        let is_lit = |ends: &[usize; 2]| self.selected.is_some_and(|index| ends.contains(&index));
        for lit in [false, true] {
            let wires = self.diagram.wires.iter().filter(|wire| is_lit(&wire.ends) == lit);
            wires.for_each(|wire| self.brush.wire(wire, lit));
        }
        for (_, card) in in_view {
            let has_parameters = self.figures.summary(&card.path).is_some_and(|node| node.parameters > 0);
            self.brush.face(card, self.figures.card(&card.path), has_parameters);
        }
        is_clicked
    }

    /// Makes `rect` of the graph a button, named by a `word` and the card's path.
    fn part(&self, ui: &Ui, rect: Rect, word: &str, card: &Card) -> Response {
        let rect = (self.brush.to_screen * rect).intersect(self.background.rect);
        let response = ui.interact(rect, self.background.id.with((word, &card.path)), Sense::click());
        response.widget_info(|| WidgetInfo::labeled(egui::Role::Button, true, format!("{word} {}", card.path)));
        response
    }

    /// Returns whether the card was clicked.
    fn respond(&self, ui: &Ui, scene: &mut Scene, card: &Card, response: Response) -> bool {
        let Some(spot) = &card.spot else { return false };
        if let Role::Block { is_unfolded } = card.role {
            let word = if is_unfolded { "Fold" } else { "Unfold" };
            if self.part(ui, paint::mark(card), word, card).on_hover_text(format!("{word} the block")).clicked() {
                scene.queue(NetworkAction::ToggleFold(card.path.clone()));
            }
        }
        if response.clicked() || response.secondary_clicked() {
            response.request_focus();
            scene.queue(NetworkAction::Pick { spot: Some(spot.clone()), within: Some(owner(card).into()) });
        }
        if response.has_focus() && ui.input(|input| input.key_pressed(Key::Delete)) {
            (REMOVE_NODE.action)(scene.state).into_iter().for_each(|action| scene.queue(action));
        }
        response.context_menu(|ui| menu(ui, scene));
        response.on_hover_ui(|ui| self.figures.tooltip(ui, &card.path)).clicked()
    }
}

fn menu(ui: &mut Ui, scene: &mut Scene) {
    bars::dress_menu(ui);
    scene.menu_item(ui, &INSERT_LAYER);
    scene.menu_item(ui, &REMOVE_NODE);
    if scene.state.run().is_some() {
        ui.separator();
        let button = egui::Button::new((widgets::menu_icon(ui, Some(icons::ICON_TROUBLESHOOT)), "Inspect in the run"));
        if ui.add(button).accessible_name("Inspect in the run").clicked() {
            scene.queue(ViewAction::ShowTab(Tab::Inspect));
        }
    }
}
