//! Figures for papers: a panel for each metric and a legend, as SVG, PDF or PNG.
//!
//! Lines differ in their markers as well as in colours that colour-blind readers can tell apart.

mod panel;
mod pen;

use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use resvg::{tiny_skia, usvg};

use self::panel::Panel;
use self::pen::{Anchor, FONT_SIZE, Pen, Style};
use super::curves::{Axis, Curves};
use super::group::{self, Group};
use super::{Entry, export};
use crate::diag::{Error, Result};
use crate::run::foreign;
use crate::train::{Phase, Score};

/// In points. One panel fills a column of a two-column paper, and two fill its page.
const PANEL: [f64; 2] = [250.0, 175.0];
const PANELS_IN_A_ROW: usize = 2;
const LEGEND_ROW: f64 = 12.0;
const LEGEND_SAMPLE: f64 = 20.0;
const MARGIN: f64 = 6.0;
const PNG_DOTS_PER_INCH: f32 = 300.0;
/// A legend of more would be no use, and its picture would have no bound.
const MOST_LINES: usize = 200;
pub const FONT: &[u8] = include_bytes!("../../../assets/fonts/Inter-Regular.otf");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FigureFormat {
    Svg,
    Pdf,
    Png,
}

impl FigureFormat {
    pub const EXTENSIONS: [(&str, Self); 3] = [("svg", Self::Svg), ("pdf", Self::Pdf), ("png", Self::Png)];
}

/// One run, or a group, which is drawn as its mean with a band of one standard deviation.
struct Line<'a> {
    label: &'a str,
    /// Its place in the palette.
    colour: usize,
    runs: Vec<(&'a Entry, Curves)>,
}

pub struct Look {
    /// Each a score such as `test.error`, or a criterion such as `loss` for all its phases.
    pub metrics: Vec<String>,
    pub axis: Axis,
    pub is_log: bool,
    pub smoothing: f32,
}

struct Figure<'a> {
    lines: Vec<Line<'a>>,
    look: &'a Look,
}

/// Draws a line for each group, into each file in the format that its name says.
pub fn save(groups: &[Group], look: &Look, files: &[PathBuf]) -> Result<()> {
    let formats =
        files.iter().map(|file| export::by_extension(file, &FigureFormat::EXTENSIONS)).collect::<Result<Vec<_>>>()?;
    if groups.len() > MOST_LINES {
        let error = Error::input(format!("a figure has room for {MOST_LINES} lines, not {}", groups.len()));
        return Err(error.hint("filter or group the runs"));
    }
    let lines = groups.par_iter().enumerate().map(|(index, group)| {
        let runs = group.drawn().map(|run| {
            let mut curves = run.read_curves().unwrap_or_default();
            curves.smooth(look.smoothing);
            (run, curves)
        });
        Line { label: &group.label, colour: group.runs[0].notes.colour.unwrap_or(index), runs: runs.collect() }
    });
    let figure = Figure { lines: lines.collect(), look };
    files.iter().zip(formats).try_for_each(|(file, format)| {
        figure.render(format).and_then(|bytes| export::save(file, |file| file.write_all(&bytes)))
    })
}

impl Figure<'_> {
    fn render(&self, format: FigureFormat) -> Result<Vec<u8>> {
        let svg = self.svg()?;
        if format == FigureFormat::Svg {
            return Ok(svg.into_bytes());
        }
        let failed = |error: &dyn std::fmt::Display| Error::run(format!("cannot draw the figure: {error}"));
        let mut fonts = usvg::fontdb::Database::new();
        fonts.load_font_source(usvg::fontdb::Source::Binary(Arc::new(FONT)));
        let options = usvg::Options { dpi: 72.0, fontdb: Arc::new(fonts), ..Default::default() };
        let tree = usvg::Tree::from_str(&svg, &options).map_err(|error| failed(&error))?;
        if format == FigureFormat::Pdf {
            return svg2pdf::to_pdf(&tree, Default::default(), svg2pdf::PageOptions { dpi: 72.0 })
                .map_err(|error| failed(&error));
        }
        let scale = PNG_DOTS_PER_INCH / 72.0;
        let [width, height] = [tree.size().width(), tree.size().height()].map(|points| (points * scale) as u32);
        let mut picture = tiny_skia::Pixmap::new(width, height).ok_or_else(|| failed(&"it has no size"))?;
        resvg::render(&tree, tiny_skia::Transform::from_scale(scale, scale), &mut picture.as_mut());
        picture.encode_png().map_err(|error| failed(&error))
    }

    fn svg(&self) -> Result<String> {
        let panels = self.look.metrics.iter().map(|metric| self.panel(metric)).collect::<Result<Vec<_>>>()?;
        let (mut pen, width) = (Pen::default(), PANEL[0] * panels.len().clamp(1, PANELS_IN_A_ROW) as f64);
        for (index, panel) in panels.iter().enumerate() {
            panel.draw(
                &mut pen,
                [PANEL[0] * (index % PANELS_IN_A_ROW) as f64, PANEL[1] * (index / PANELS_IN_A_ROW) as f64],
            );
        }
        let height = self.legend(&mut pen, &panels, width, PANEL[1] * panels.len().div_ceil(PANELS_IN_A_ROW) as f64);
        Ok(pen.finish(width, height))
    }

    fn panel(&self, metric: &str) -> Result<Panel<'_>> {
        let exact = metric.parse().ok().map(|Score { phase, criterion }| (vec![phase], criterion));
        let tag = Some(foreign::meaning_of(metric)).map(|(phase, criterion)| (vec![phase], criterion));
        let meanings = exact.into_iter().chain([(Phase::ALL.into(), metric.into())]).chain(tag);
        meanings.into_iter().find_map(|(phases, criterion)| Panel::new(self, &phases, &criterion)).ok_or_else(|| {
            let runs = Vec::from_iter(self.lines.iter().flat_map(|line| line.runs.iter().map(|run| run.0)));
            let (axis, above) =
                (self.look.axis.name().to_lowercase(), if self.look.is_log { " with values above 0" } else { "" });
            let error = Error::input(format!("no run has a curve of `{metric}` by {axis}{above}"));
            error.suggest(metric, group::scores(&runs).iter().map(Score::to_string).filter(|name| name != metric))
        })
    }

    /// Flows from `top` down, and returns where it ends.
    fn legend(&self, pen: &mut Pen, panels: &[Panel], width: f64, top: f64) -> f64 {
        let drawn = || panels.iter().flat_map(|panel| &panel.traces);
        let lines = self.lines.iter().enumerate().filter(|(index, _)| drawn().any(|trace| trace.line == *index));
        let lines = Vec::from_iter(lines.map(|(index, line)| {
            let size = if line.runs.len() > 1 { format!(" (n = {})", line.runs.len()) } else { String::new() };
            (
                Style::of_line(line.colour, index),
                pen::shortened(line.label, width - 3.0 * LEGEND_SAMPLE - MARGIN) + &size,
            )
        }));
        let is_told = |phase: &Phase| {
            panels.iter().any(|panel| panel.has_phases() && panel.traces.iter().any(|trace| trace.phase == *phase))
        };
        let mut keys = Vec::from_iter(
            Phase::ALL.into_iter().filter(is_told).map(|phase| (Style::KEY.in_phase(phase), phase.name().into())),
        );
        keys.extend(self.lines.iter().any(|line| line.runs.len() > 1).then(|| (Style::BAND_KEY, "mean ± sd".into())));

        let room = |label: &str| LEGEND_SAMPLE + pen::width_of(label) + 2.0 * MARGIN;
        let mut y = top + LEGEND_ROW / 2.0;
        for entries in [lines, keys].iter().filter(|entries| !entries.is_empty()) {
            let (total, widest) = entries
                .iter()
                .fold((0.0, 0.0f64), |(sum, most), (_, label)| (sum + room(label), most.max(room(label))));
            let columns = if total <= width { entries.len() } else { ((width / widest) as usize).max(1) };
            for row in entries.chunks(columns) {
                let mut x =
                    ((width - if total <= width { total } else { widest * columns as f64 }) / 2.0 + MARGIN).max(MARGIN);
                for (style, label) in row {
                    pen.sample(*style, [x, y], LEGEND_SAMPLE - 4.0);
                    pen.text([x + LEGEND_SAMPLE, y + 0.35 * FONT_SIZE], Anchor::Start, label);
                    x += if total <= width { room(label) } else { widest };
                }
                y += LEGEND_ROW;
            }
        }
        y
    }
}
