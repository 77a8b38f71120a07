//! Convolution, channels last: directly, a channel at a time where it is depthwise, or by Winograd's method where that
//! saves most of the multiplications. The choice follows from shapes alone.

mod depthwise;
mod direct;
mod transforms;
mod weights;
mod winograd;

use self::direct::Direct;
use self::weights::Taps;
use self::winograd::Winograd;
use super::team::each;
use super::threads::with_scratch;
use super::{Filters, Fold, Isa, Region, fold_rows};

pub struct Convolver {
    isa: Isa,
    filters: Filters,
    direct: Direct,
    winograd: Option<Winograd>,
    /// Whether the weights were prepared for the transpose, from responses to images.
    is_transpose: bool,
}

impl Convolver {
    /// `None` for windows so much wider than the image that its halo would be nearly all of it.
    pub fn new(isa: Isa, filters: &Filters) -> Option<Self> {
        let framed = filters.window.0.iter().fold(1f64, |cells, slide| cells * (slide.input + slide.span()) as f64);
        let is_sensible = framed <= 64.0 * (filters.window.input_cells() + filters.window.taps()) as f64;
        is_sensible.then(|| Self {
            isa,
            filters: filters.clone(),
            direct: Direct::new(isa, filters),
            winograd: Winograd::new(isa, filters),
            is_transpose: false,
        })
    }

    /// Takes the weights for the calls of `apply` that follow.
    pub fn prepare(&mut self, weights: Region, is_transpose: bool) {
        self.is_transpose = is_transpose;
        let turns = is_transpose && !self.direct.is_depthwise();
        Taps::with(self.isa, &self.filters, weights, turns, |taps| match &mut self.winograd {
            Some(winograd) => winograd.pack(taps, is_transpose),
            None => self.direct.pack(taps, is_transpose),
        });
    }

    /// From images to responses, or the transpose.
    pub fn apply(&self, source: Region, target: Region) {
        let count =
            if self.is_transpose { self.direct.count(target, source) } else { self.direct.count(source, target) };
        match &self.winograd {
            Some(winograd) => winograd.convolve(count, source, target, self.is_transpose),
            None if self.is_transpose => self.direct.spread_back(count, source, target),
            None => self.direct.respond(count, source, target),
        }
    }

    /// The gradient of the filters, summed over all images.
    pub fn correlate(&self, images: Region, responses: Region, weights: Region) {
        let (count, length) = (self.direct.count(images, responses), weights.len());
        let (parts, bands) = match &self.winograd {
            Some(winograd) => (winograd.partials(count), 1),
            None => self.direct.partials(count, length),
        };
        with_scratch(parts * length, |sums| {
            let sums = Region::from(sums);
            each(parts * bands, |task| {
                let (part, band) = ((task / bands, parts), (task % bands, bands));
                self.sum_part([images, responses], part, band, sums.row(part.0, length), false);
            });
            fold_rows(self.isa, Fold::Sum, sums, length, sums.row(0, length));
            self.store(sums.row(0, length), weights);
        });
    }

    /// The same on this thread, to a partial sum in a layout of its own.
    pub fn correlate_here(&self, images: Region, responses: Region, sum: Region, accumulate: bool) {
        self.sum_part([images, responses], (0, 1), (0, 1), sum, accumulate);
    }

    /// Turns the total of such sums into the gradient.
    pub fn store(&self, sum: Region, weights: Region) {
        weights::store(self.isa, &self.filters, sum, weights);
    }

    fn sum_part(&self, operands: [Region; 2], part: (usize, usize), band: (usize, usize), sum: Region, adds: bool) {
        let count = self.direct.count(operands[0], operands[1]);
        match &self.winograd {
            Some(winograd) => winograd.correlate(count, operands, part, sum, adds),
            None => self.direct.correlate(count, operands, part, band, sum, adds),
        }
    }
}
