//! Which part of the graph is in view, and how the pointer moves it.

use eframe::egui::emath::TSTransform;
use eframe::egui::{Pos2, Rangef, Rect, Response, Ui, Vec2, vec2};

use crate::gui::look::tokens::space;

const ZOOMS: Rangef = Rangef { min: 0.01, max: 2.5 };
/// Left to itself, the graph shrinks no further than this to fit its height, and scrolls instead.
const LEAST_LEGIBLE_ZOOM: f32 = 0.8;
/// The same for its width, which is more of a loss.
const LEAST_ZOOM_ACROSS: f32 = 0.5;
/// How much of the graph stays in view however far it is moved.
const KEPT_IN_VIEW: f32 = 60.0;

#[derive(Default)]
pub struct Viewport {
    /// `None` while it follows the size of the graph and of the pane.
    zoom: Option<f32>,
    /// From the place where the graph would be by itself, in points on screen.
    shift: Vec2,
}

/// A viewport in this frame's pane, with this frame's graph.
pub struct Lookout<'a> {
    pub viewport: &'a mut Viewport,
    pub pane: Rect,
    pub graph: Vec2,
}

impl Lookout<'_> {
    fn room(&self) -> Vec2 {
        (self.pane.size() - Vec2::splat(2.0 * space::WIDE)).max(Vec2::splat(1.0))
    }

    fn fitting_zoom(&self) -> f32 {
        (self.room() / self.graph.max(Vec2::splat(1.0))).min_elem().min(1.0)
    }

    /// From the graph to the screen.
    pub fn transform(&self) -> TSTransform {
        let across = (self.room().x / self.graph.x.max(1.0)).min(1.0);
        let by_itself = if self.fitting_zoom() >= LEAST_LEGIBLE_ZOOM { self.fitting_zoom() } else { across };
        let zoom = self.viewport.zoom.unwrap_or(by_itself.max(LEAST_ZOOM_ACROSS));
        let corner = self.pane.center_top() + vec2(-zoom * self.graph.x / 2.0, space::WIDE) + self.viewport.shift;
        TSTransform::new(corner.to_vec2(), zoom)
    }

    pub fn fit(&mut self) {
        let zoom = self.fitting_zoom();
        *self.viewport = Viewport { zoom: (zoom < LEAST_LEGIBLE_ZOOM).then(|| ZOOMS.clamp(zoom)), shift: Vec2::ZERO };
    }

    /// Drags and the wheel move the graph; a pinch, or Ctrl and the wheel, zoom about the pointer.
    pub fn steer(&mut self, ui: &Ui, background: &Response) {
        self.viewport.shift += background.drag_delta();
        if let Some(pointer) = ui.pointer_latest_pos().filter(|_| background.contains_pointer()) {
            let (factor, scroll) = ui.input(|input| (input.zoom_delta(), input.smooth_scroll_delta()));
            self.viewport.shift += scroll;
            if factor != 1.0 {
                let before = self.transform();
                self.viewport.zoom = Some(ZOOMS.clamp(before.scaling * factor));
                self.viewport.shift += pointer - self.transform() * (before.inverse() * pointer);
            }
        }
        let (graph, kept) =
            (self.transform() * Rect::from_min_size(Pos2::ZERO, self.graph), self.pane.shrink(KEPT_IN_VIEW));
        if self.viewport.shift != Vec2::ZERO {
            self.viewport.shift += (kept.min - graph.max).max(Vec2::ZERO) + (kept.max - graph.min).min(Vec2::ZERO);
        }
    }

    /// Moves the graph as little as brings `part` of it into `area` of the screen.
    pub fn reveal(&mut self, part: Rect, area: Rect) {
        let (part, area) = (self.transform() * part, area.shrink(space::NORMAL));
        let shift = (area.max - part.max).min(Vec2::ZERO);
        self.viewport.shift += shift.max(area.min - part.min);
    }
}
