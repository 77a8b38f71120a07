//! The figures that stand beside a node, in the text and the graph alike: its size, or its health in the selected run.

use std::collections::HashMap;

use eframe::egui::{Color32, Ui};

use crate::gui::look::tokens::{Colours, colours};
use crate::gui::look::{format, widgets};
use crate::gui::model::preferences::Lens;
use crate::gui::model::{Experiment, State};
use crate::inspect::Vitals;
use crate::network::Summary;

/// From here on, a share of the time or of dead units stands out.
const LARGE_SHARE: f32 = 0.25;

#[derive(Default)]
pub struct Cell {
    pub text: String,
    pub colour: Color32,
}

pub struct Figures<'a> {
    pub lens: Lens,
    state: &'a State,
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
        Self { lens: state.lens(), state, summaries, are_stale: experiment.nodes_are_stale, colours: colours(ui) }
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

    /// What looks wrong with the node in the run, while health is shown.
    pub fn concern(&self, path: &str) -> Option<&'static str> {
        self.vitals(path)?.concern
    }

    fn vitals(&self, path: &str) -> Option<&'a Vitals> {
        self.state.inspection.vitals(path).filter(|_| self.lens == Lens::Health)
    }

    /// A cell for each heading.
    pub fn row(&self, path: &str) -> [Cell; 3] {
        match self.lens {
            Lens::Shapes => self.summary(path).map(|summary| self.sizes(summary)),
            Lens::Health => self.vitals(path).map(|vitals| self.health(vitals)),
        }
        .unwrap_or_default()
    }

    fn sizes(&self, Summary { shape, parameters, flops, .. }: &Summary) -> [Cell; 3] {
        let colour = if self.are_stale { self.colours.text_faint.gamma_multiply(0.7) } else { self.colours.text_weak };
        let count = |count: u64| if count == 0 { String::new() } else { format::count(count as f64) };
        [brief_shape(shape).into(), count(*parameters), count(*flops)].map(|text| Cell { text, colour })
    }

    fn health(&self, vitals: &Vitals) -> [Cell; 3] {
        let colours = self.colours;
        let cell = |text: Option<String>, colour| Cell { text: text.unwrap_or_default(), colour };
        let is_slow = vitals.time_share.is_some_and(|share| share >= LARGE_SHARE);
        let state = if vitals.concern.is_some() { colours.warning } else { colours.text_weak };
        [
            cell(vitals.time_share.map(format::share), if is_slow { colours.text_strong } else { colours.text_weak }),
            cell(vitals.gradient.map(format::brief), state),
            cell(vitals.dead.map(format::share), state),
        ]
    }

    /// What ends the two lines of a card in the graph. It has no headings, so health names its figures.
    pub fn card(&self, path: &str) -> [Cell; 2] {
        let [first, second, third] = self.row(path);
        let named = |name: &str, cell: Cell| match cell.text.is_empty() {
            true => cell,
            false => Cell { text: format!("{name} {}", cell.text), ..cell },
        };
        let has_dead = self.vitals(path).and_then(|vitals| vitals.dead).is_some_and(|dead| dead >= LARGE_SHARE);
        match self.lens {
            Lens::Shapes => [first, second],
            Lens::Health => [named("time", first), if has_dead { named("dead", third) } else { named("grad", second) }],
        }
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
        if let Some(vitals) = self.vitals(path) {
            ui.separator();
            let lines = [
                vitals.time_share.map(|share| format!("{} of a step's time", format::share(share))),
                vitals.gradient.map(|size| format!("{} is its gradient's root mean square", format::brief(size))),
                vitals.dead.map(|share| format!("{} of its units are dead", format::share(share))),
            ];
            lines.into_iter().flatten().for_each(|line| drop(ui.label(line)));
            vitals.concern.into_iter().for_each(|concern| drop(ui.colored_label(self.colours.warning, concern)));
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
