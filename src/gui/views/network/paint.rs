//! Paints the graph's cards and wires at any zoom. Text is set at the size that it has on screen, so it stays sharp.

use eframe::egui::emath::TSTransform;
use eframe::egui::epaint::CubicBezierShape;
use eframe::egui::text::{LayoutJob, TextWrapping};
use eframe::egui::{Align2, Color32, FontId, Painter, Pos2, Rect, Shape, Stroke, StrokeKind, Vec2, pos2, vec2};
use egui_material_icons::icons;

use super::figures::Cell;
use crate::gui::diagram::{CARD, Card, Delay, Role, Wire};
use crate::gui::look::tokens::{Colours, font, size, space};

/// Smaller text could not be read, and is left out.
const LEAST_ZOOM_FOR_TEXT: f32 = 0.4;
/// The width of the column for a card's dot or chevron.
const MARK: f32 = 22.0;
const ARROW: f32 = 5.0;
const BEND: f32 = 7.0;

pub struct Brush {
    pub painter: Painter,
    pub to_screen: TSTransform,
    pub colours: &'static Colours,
}

/// How a card stands out.
#[derive(Clone, Copy)]
pub struct Emphasis {
    pub is_selected: bool,
    pub is_hovered: bool,
    pub has_mistake: bool,
    pub is_sick: bool,
}

/// The part of a card that has its text. An unfolded block has more below.
pub fn head(card: &Card) -> Rect {
    card.rect.with_max_y(card.rect.bottom().min(card.rect.top() + CARD.y))
}

pub fn mark(card: &Card) -> Rect {
    head(card).with_max_x(card.rect.left() + MARK)
}

impl Brush {
    fn zoom(&self) -> f32 {
        self.to_screen.scaling
    }

    /// Sizes go in steps, since each one takes room among the rendered glyphs.
    fn scaled(&self, font: FontId) -> FontId {
        FontId::new((2.0 * font.size * self.zoom()).round() / 2.0, font.family)
    }

    pub fn ground(&self, card: &Card, emphasis: Emphasis) {
        let colours = self.colours;
        let stroke = match emphasis {
            Emphasis { has_mistake: true, is_selected, .. } => {
                Stroke::new(if is_selected { 2.0 } else { 1.0 }, colours.error)
            }
            Emphasis { is_selected: true, .. } => Stroke::new(1.5, colours.accent),
            Emphasis { is_sick: true, .. } => Stroke::new(1.0, colours.warning),
            Emphasis { is_hovered: true, .. } => Stroke::new(1.0, colours.text_faint),
            _ => Stroke::new(1.0, colours.hovered),
        };
        let (fill, corner) = match card.role {
            Role::Outside => (colours.canvas, card.rect.height() / 2.0),
            Role::Block { is_unfolded: true } => (colours.chrome, size::CARD_CORNER.into()),
            _ => (colours.raised, size::CORNER.into()),
        };
        self.painter.rect(self.to_screen * card.rect, corner * self.zoom(), fill, stroke, StrokeKind::Inside);
    }

    pub fn face(&self, card: &Card, cells: [Cell; 2], has_parameters: bool) {
        let (colours, head) = (self.colours, head(card).shrink2(vec2(space::NORMAL, 0.0)));
        if self.zoom() < LEAST_ZOOM_FOR_TEXT {
            return;
        } else if card.role == Role::Outside {
            self.text(head.center(), Align2::CENTER_CENTER, &card.name, font::SMALL, colours.text_weak, head.width());
            return;
        }
        let [first, second] = [0.32, 0.71].map(|part| head.top() + part * CARD.y);
        self.role(pos2(mark(card).center().x + 1.0, first), card.role, has_parameters);
        let (left, [size, cost]) = (mark(card).right(), cells);
        let room = head.right() - left - space::TIGHT;
        let at_left =
            |y, text, font, colour, width| self.text(pos2(left, y), Align2::LEFT_CENTER, text, font, colour, width);
        let at_right = |y, Cell { text, colour }, width| {
            self.text(pos2(head.right(), y), Align2::RIGHT_CENTER, &text, font::FIGURES, colour, width)
        };
        let name = at_left(first, &card.name, font::strong(), colours.text_strong, 0.66 * room);
        at_right(first, size, room - name);
        let cost = at_right(second, cost, room);
        at_left(second, &card.caption, font::SMALL, colours.text_weak, room - cost);
    }

    fn role(&self, centre: Pos2, role: Role, has_parameters: bool) {
        let colours = self.colours;
        let colour = match role {
            Role::Block { is_unfolded } => {
                let icon = if is_unfolded { icons::ICON_EXPAND_MORE } else { icons::ICON_CHEVRON_RIGHT };
                let font = FontId::new(size::ICON, icon.font_family());
                self.text(centre + vec2(0.0, 1.0), Align2::CENTER_CENTER, icon.codepoint, font, colours.text, MARK);
                return;
            }
            Role::Input => colours.code_string,
            Role::Judge => colours.code_number,
            _ if has_parameters => colours.code_function,
            _ => colours.text_faint,
        };
        self.painter.circle_filled(self.to_screen * centre, 3.0 * self.zoom(), colour);
    }

    /// Cut short to `width`. Returns the width that it takes.
    fn text(&self, at: Pos2, anchor: Align2, text: &str, font: FontId, colour: Color32, width: f32) -> f32 {
        let mut job = LayoutJob::simple_singleline(text.into(), self.scaled(font), colour);
        job.wrap = TextWrapping::truncate_at_width(width * self.zoom());
        let galley = self.painter.layout_job(job);
        let rect = anchor.anchor_size(self.to_screen * at, galley.size());
        self.painter.galley(rect.min, galley, colour);
        rect.width() / self.zoom()
    }

    pub fn wire(&self, wire: &Wire, is_lit: bool) {
        let points: Vec<Pos2> = wire.points.iter().map(|&point| self.to_screen * point).collect();
        if !Rect::from_points(&points).expand(MARK).intersects(self.painter.clip_rect()) {
            return;
        }
        let colour = match () {
            () if is_lit => self.colours.accent,
            () if wire.is_loop => self.colours.code_number,
            () => self.colours.text_faint,
        };
        let stroke = Stroke::new(if is_lit { 1.5 } else { 1.0 }, colour);
        let (tip, last) = (points[points.len() - 1], wire.points.len() - 1);
        if wire.is_loop {
            self.painter.extend(Shape::dashed_line(&self.rounded(&points), stroke, 4.0, 2.5));
        } else {
            self.painter.line(self.flowing(points), stroke);
        }
        self.arrow(tip, if wire.is_loop { Vec2::LEFT } else { Vec2::DOWN }, colour);
        if let Some(delay) = wire.delay.filter(|_| self.zoom() >= LEAST_ZOOM_FOR_TEXT) {
            let text = if delay == Delay::Past { "t−1" } else { "t+1" };
            let at = if wire.is_loop {
                wire.points[1].lerp(wire.points[2], 0.5)
            } else {
                wire.points[last] - vec2(0.0, BEND)
            };
            self.text(at + vec2(space::TIGHT, 0.0), Align2::LEFT_CENTER, text, font::SMALL, colour, CARD.x);
        }
    }

    /// A line that runs straight down at each of the `points`, and ends where its arrow begins.
    fn flowing(&self, mut points: Vec<Pos2>) -> Vec<Pos2> {
        points.last_mut().into_iter().for_each(|tip| tip.y -= ARROW * self.zoom());
        let mut line = vec![points[0]];
        for pair in points.windows(2) {
            let pull = vec2(0.0, 0.6 * (pair[1].y - pair[0].y));
            match (pair[1].x - pair[0].x).abs() < 0.5 {
                true => line.push(pair[1]),
                false => line.extend(curve([pair[0], pair[0] + pull, pair[1] - pull, pair[1]]).skip(1)),
            }
        }
        line
    }

    /// A line through the `points`, with its corners bent.
    fn rounded(&self, points: &[Pos2]) -> Vec<Pos2> {
        let bend = |three: &[Pos2]| {
            let towards = |other: Pos2| three[1] + (other - three[1]).normalized() * BEND * self.zoom();
            curve([towards(three[0]), three[1], three[1], towards(three[2])])
        };
        points
            .first()
            .copied()
            .into_iter()
            .chain(points.windows(3).flat_map(bend))
            .chain(points.last().copied())
            .collect()
    }

    fn arrow(&self, tip: Pos2, direction: Vec2, colour: Color32) {
        let back = direction * ARROW * self.zoom();
        let side = back.rot90() * 0.6;
        self.painter.add(Shape::convex_polygon(vec![tip, tip - back - side, tip - back + side], colour, Stroke::NONE));
    }
}

fn curve(points: [Pos2; 4]) -> std::vec::IntoIter<Pos2> {
    CubicBezierShape::from_points_stroke(points, false, Color32::TRANSPARENT, Stroke::NONE)
        .flatten(Some(0.1))
        .into_iter()
}
