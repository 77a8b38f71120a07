//! The few shapes of a figure, written as SVG. Lengths are in points.

use std::fmt::Write;

use crate::compare::export::in_xml;
use crate::train::Phase;

pub const FONT_SIZE: f64 = 8.0;
pub const INK: &str = "#222222";
pub const GRID: &str = "#e6e6e6";
/// Mostly Okabe and Ito's, in the order of the window's hues.
const PALETTE: [&str; 8] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#332288", "#56b4e9", "#555555"];
/// Paths around the origin. There are seven, so that no pair of a colour and a marker comes back soon.
const MARKERS: [&str; 7] = [
    "m-2 0a2 2 0 1 0 4 0a2 2 0 1 0-4 0z",
    "m-1.8-1.8h3.6v3.6h-3.6z",
    "m0-2.5 2.4 4.2h-4.8z",
    "m0-2.5 2.5 2.5-2.5 2.5-2.5-2.5z",
    "m0 2.5 2.4-4.2h-4.8z",
    "m2.5 0-4.2 2.4v-4.8z",
    "m-2.5 0 4.2 2.4v-4.8z",
];
const BAND_OPACITY: f64 = 0.18;

pub type Point = [f64; 2];

#[derive(Clone, Copy)]
pub struct Style {
    colour: &'static str,
    marker: Option<&'static str>,
    dashes: &'static str,
    has_band: bool,
}

impl Style {
    pub const KEY: Self = Self { colour: "#555555", marker: None, dashes: "none", has_band: false };
    pub const BAND_KEY: Self = Self { has_band: true, ..Self::KEY };

    pub fn of_line(colour: usize, index: usize) -> Self {
        Self { colour: PALETTE[colour % PALETTE.len()], marker: Some(MARKERS[index % MARKERS.len()]), ..Self::KEY }
    }

    pub fn in_phase(self, phase: Phase) -> Self {
        Self { dashes: ["none", "4 2", "1 1.6"][phase as usize], ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
    /// In the middle, and read from below.
    Upright,
}

#[derive(Default)]
pub struct Pen(String);

impl Pen {
    fn add(&mut self, element: std::fmt::Arguments) {
        writeln!(self.0, "{element}").expect("writing to memory cannot fail");
    }

    pub fn text(&mut self, [x, y]: Point, anchor: Anchor, text: &str) {
        let (side, turn) = [("start", 0), ("middle", 0), ("end", 0), ("middle", -90)][anchor as usize];
        let place = format!(r#"transform="translate({x:.2} {y:.2}) rotate({turn})" text-anchor="{side}""#);
        self.add(format_args!(r#"<text {place} fill="{INK}">{}</text>"#, in_xml(text)));
    }

    pub fn rule(&mut self, points: &[Point], colour: &str) {
        self.add(format_args!(
            r#"<polyline points="{}" fill="none" stroke="{colour}" stroke-width="0.5"/>"#,
            listed(points)
        ));
    }

    pub fn line(&mut self, points: &[Point], Style { colour, dashes, .. }: Style) {
        let stroke =
            format!(r#"stroke="{colour}" stroke-width="1" stroke-linejoin="round" stroke-dasharray="{dashes}""#);
        self.add(format_args!(r#"<polyline points="{}" fill="none" {stroke}/>"#, listed(points)));
    }

    pub fn band(&mut self, outline: &[Point], Style { colour, .. }: Style) {
        self.add(format_args!(
            r#"<polygon points="{}" fill="{colour}" fill-opacity="{BAND_OPACITY}"/>"#,
            listed(outline)
        ));
    }

    pub fn marker(&mut self, [x, y]: Point, Style { colour, marker, .. }: Style) {
        if let Some(marker) = marker {
            self.add(format_args!(
                r#"<path d="M{x:.2} {y:.2}{marker}" fill="{colour}" stroke="white" stroke-width="0.4"/>"#
            ));
        }
    }

    /// A short piece of a line, for the legend.
    pub fn sample(&mut self, style: Style, [x, y]: Point, length: f64) {
        if style.has_band {
            self.band(&[[x, y - 3.0], [x + length, y - 3.0], [x + length, y + 3.0], [x, y + 3.0]], style);
        }
        self.line(&[[x, y], [x + length, y]], style);
        self.marker([x + length / 2.0, y], style);
    }

    pub fn finish(self, width: f64, height: f64) -> String {
        let size = format!(r#"width="{width}pt" height="{height}pt" viewBox="0 0 {width} {height}""#);
        let font = format!(r#"font-family="Inter, Helvetica, Arial, sans-serif" font-size="{FONT_SIZE}""#);
        let paper = format!(r#"<rect width="{width}" height="{height}" fill="white"/>"#);
        format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size} {font}>\n{paper}\n{}</svg>\n", self.0)
    }
}

fn listed(points: &[Point]) -> String {
    Vec::from_iter(points.iter().map(|[x, y]| format!("{x:.2},{y:.2}"))).join(" ")
}

/// A generous guess, since a viewer of the SVG may use another font.
pub fn width_of(text: &str) -> f64 {
    let ems = |letter: char| match letter {
        ' ' | '.' | ',' | ':' | 'i' | 'j' | 'l' | '(' | ')' | 'f' | 'r' | 't' => 0.35,
        'a'..='z' | '0'..='9' | '-' | '_' => 0.64,
        _ if letter.is_ascii() => 0.75,
        _ => 1.0,
    };
    FONT_SIZE * text.chars().map(ems).sum::<f64>()
}

pub fn shortened(text: &str, width: f64) -> String {
    let end = text.char_indices().map(|(at, _)| at).find(|&at| width_of(&text[..at]) > width - FONT_SIZE);
    end.map_or(text.into(), |end| format!("{}…", &text[..end]))
}
