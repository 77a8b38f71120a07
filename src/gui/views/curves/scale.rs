//! Which places on a chart's axes get a grid line and a label.

use egui_plot::{GridInput, GridMark};

use crate::compare::ticks;
pub use crate::compare::ticks::{Scale, label as x_label};
use crate::gui::model::curves::Axis;

impl Scale {
    pub fn marks(self, grid: &GridInput) -> Vec<GridMark> {
        evenly_lit(self.round_heights(grid.bounds, grid.base_step_size), grid)
    }
}

pub fn x_marks(axis: Axis, scale: Scale, grid: &GridInput) -> Vec<GridMark> {
    // These labels are about twice as wide as the others are tall.
    let least = 2.0 * grid.base_step_size;
    let positions = if scale == Scale::Log {
        scale.round_heights(grid.bounds, least)
    } else {
        ticks::positions(axis, grid.bounds, least)
    };
    evenly_lit(positions, grid)
}

/// The plot fades marks that it takes to be close together; these are spaced already.
fn evenly_lit(values: Vec<f64>, grid: &GridInput) -> Vec<GridMark> {
    values.into_iter().map(|value| GridMark { value, step_size: 100.0 * grid.base_step_size }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grid_lines_fall_on_round_values() {
        for (scale, low, high, expected) in [
            (Scale::Linear, -0.01, 0.65, "0 0.2 0.4 0.6"),
            (Scale::Log, 0.09, 2.3, "0.1 0.2 0.5 1 2"),
            (Scale::Log, 9e-7, 20.0, "1e-6 0.0001 0.01 1"),
            (Scale::Log, 0.29, 0.41, "0.3 0.35 0.4"),
        ] {
            let bounds = (scale.height(low), scale.height(high));
            let marks = scale.marks(&GridInput { bounds, base_step_size: (bounds.1 - bounds.0) / 6.0 });
            assert_eq!(marks.iter().map(|mark| scale.label(mark.value)).collect::<Vec<_>>().join(" "), expected);
        }
    }
}
