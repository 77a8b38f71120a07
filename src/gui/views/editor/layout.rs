//! Sets the editor's text in colour, a line at a time, so that a node's line can wrap short of its figures.
//!
//! Lines are set once and kept, since setting a long text anew would take most of a frame.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::{Align, Color32, Galley, Ui};

use crate::gui::language::Outline;
use crate::gui::language::highlight::Syntax;
use crate::gui::look::tokens::{Colours, colours, font, size};

/// Sets off the rest of a wrapped line from the keys.
const HANGING_INDENT: f32 = 14.0;

/// The pieces of a line, and the width at which it wraps.
type Line<'a> = (Vec<(&'a str, Syntax)>, f32);

#[derive(Default)]
pub struct Typesetter {
    outline: Rc<Outline>,
    /// The whole text, and the widths that it was set for.
    whole: Option<(Arc<Galley>, [f32; 2])>,
    /// By the line's text, its colours and its width.
    lines: HashMap<(String, Vec<Syntax>, u32), Arc<Galley>>,
    /// egui hands out the same galley for the same job until the theme, the scale or its glyphs change.
    witness: Option<Arc<Galley>>,
}

impl Typesetter {
    pub fn outline_of(&mut self, text: &str) -> Rc<Outline> {
        if self.outline.text != text {
            (self.outline, self.whole) = (Rc::new(Outline::new(text)), None);
        }
        self.outline.clone()
    }

    pub fn galley(&mut self, ui: &Ui, text: &str, width: f32, figures_width: f32) -> Arc<Galley> {
        let witness = ui.painter().layout_no_wrap("0".into(), font::CODE, colours(ui).text);
        if self.witness.replace(witness.clone()).is_none_or(|known| !Arc::ptr_eq(&known, &witness)) {
            (self.whole, self.lines) = Default::default();
        }
        let (outline, widths) = (self.outline_of(text), [width, (width - figures_width).max(0.4 * width)]);
        match self.whole.clone().filter(|(_, known)| *known == widths) {
            Some((galley, _)) => galley,
            None => {
                let galley = self.set(ui, &outline, widths);
                self.whole.insert((galley, widths)).0.clone()
            }
        }
    }

    fn set(&mut self, ui: &Ui, outline: &Outline, [full, short]: [f32; 2]) -> Arc<Galley> {
        let mut lines: Vec<Line> = vec![(Vec::new(), full)];
        for (bytes, syntax) in &outline.pieces {
            for (index, part) in outline.text[bytes.clone()].split('\n').enumerate() {
                lines.extend((index > 0).then(|| (Vec::new(), full)));
                lines.last_mut().into_iter().for_each(|(parts, _)| parts.push((part, *syntax)));
            }
        }
        outline.entries.iter().filter(|entry| entry.expression.is_some()).for_each(|entry| lines[entry.line].1 = short);
        let mut known = std::mem::take(&mut self.lines);
        let set = |((parts, width), text): (Line, &str)| {
            let key = (text.to_owned(), parts.iter().map(|(_, syntax)| *syntax).collect(), width.to_bits());
            let galley = known.remove(&key).unwrap_or_else(|| line(ui, &parts, width));
            self.lines.insert(key, galley.clone());
            galley
        };
        let galleys: Vec<_> = lines.into_iter().zip(outline.text.split('\n')).map(set).collect();
        let whole = LayoutJob::simple_format(outline.text.clone(), text_format(colours(ui).text));
        Arc::new(Galley::concat(Arc::new(whole), &galleys, ui.pixels_per_point()))
    }
}

fn line(ui: &Ui, parts: &[(&str, Syntax)], width: f32) -> Arc<Galley> {
    let mut job = LayoutJob::simple_format(String::new(), text_format(colours(ui).text));
    (job.wrap.max_width, job.keep_trailing_whitespace) = (width, true);
    parts.iter().for_each(|&(part, syntax)| job.append(part, 0.0, text_format(colour(syntax, colours(ui)))));
    let galley = ui.painter().layout_job(job.clone());
    if galley.rows.len() == 1 {
        return galley;
    }
    job.wrap.max_width -= HANGING_INDENT;
    let mut galley = ui.painter().layout_job(job);
    Arc::make_mut(&mut galley).rows.iter_mut().skip(1).for_each(|row| row.pos.x += HANGING_INDENT);
    galley
}

fn text_format(colour: Color32) -> TextFormat {
    TextFormat { line_height: Some(size::CODE_LINE), valign: Align::Center, ..TextFormat::simple(font::CODE, colour) }
}

fn colour(syntax: Syntax, colours: &Colours) -> Color32 {
    match syntax {
        Syntax::Plain | Syntax::Key => colours.text,
        Syntax::Node => colours.text_strong,
        Syntax::Punctuation | Syntax::Argument => colours.text_weak,
        Syntax::Comment => colours.code_comment,
        Syntax::Table => colours.code_table,
        Syntax::String => colours.code_string,
        Syntax::Literal => colours.code_number,
        Syntax::Function => colours.code_function,
    }
}
