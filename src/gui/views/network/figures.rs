//! The figures that stand beside a node, in the text and the graph alike: its size, or its health in the selected run.

use std::collections::HashMap;

use eframe::egui::{Color32, Ui};

use crate::gui::look::tokens::{Colours, colours};
use crate::gui::look::{format, widgets};
use crate::gui::model::preferences::Lens;
use crate::gui::model::{Experiment, State};
use crate::network::Summary;

#[derive(Default)]
pub struct Cell {
    pub text: String,
    pub colour: Color32,
}

pub struct Figures<'a> {
    pub lens: Lens,
    /// By path. Nodes are found by name, so that they keep their figures while the text has mistakes.
    summaries: HashMap<&'a str, &'a Summary>,
    /// Whether the shapes date from before a mistake.
    are_stale: bool,
    colours: &'static Colours,
}

impl<'a> Figures<'a> {
    pub fn new(ui: &Ui, state: &'a State, experiment: &'a Experiment) -> Self {
        let all = experiment.nodes.iter().flat_map(|node| node.inner.iter().chain([node]));
        let summaries = all.map(|node| (node.name.as_str(), node)).collect();
        Self { lens: state.lens(), summaries, are_stale: experiment.nodes_are_stale, colours: colours(ui) }
    }

    pub fn summary(&self, path: &str) -> Option<&'a Summary> {
        self.summaries.get(path).copied()
    }

    pub fn headings(&self) -> [&'static str; 3] {
        match self.lens {
            Lens::Shapes => ["shape", "params", "FLOP"],
            Lens::Health => ["time", "gradient", "dead"],
        }
    }

    /// A cell for each heading.
    pub fn row(&self, path: &str) -> Option<[Cell; 3]> {
        let Summary { shape, parameters, flops, .. } = self.summary(path)?;
        let colour = if self.are_stale { self.colours.text_faint.gamma_multiply(0.7) } else { self.colours.text_weak };
        let count = |count: u64| if count == 0 { String::new() } else { format::count(count as f64) };
        Some([brief_shape(shape).into(), count(*parameters), count(*flops)].map(|text| Cell { text, colour }))
    }

    /// What ends the two lines of a card in the graph.
    pub fn card(&self, path: &str) -> [Cell; 2] {
        let [shape, parameters, _] = self.row(path).unwrap_or_default();
        [shape, parameters]
    }

    pub fn tooltip(&self, ui: &mut Ui, path: &str) {
        ui.label(widgets::strong(ui, path));
        if let Some(Summary { shape, parameters, flops, .. }) = self.summary(path) {
            ui.label(widgets::figures(shape, self.colours.text));
            ui.label(cost(*parameters, *flops));
            if self.are_stale {
                ui.label(widgets::weak(ui, "From before the mistake in the text"));
            }
        }
    }
}

/// An input's line says already that it is sparse.
pub fn brief_shape(shape: &str) -> &str {
    shape.trim_end_matches(" sparse")
}

pub fn cost(parameters: u64, flops: u64) -> String {
    format!("{} parameters\n{} operations a sample", format::exact(parameters), format::exact(flops))
}
