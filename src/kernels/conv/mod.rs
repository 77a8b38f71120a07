//! Convolution, channels last: directly, a channel at a time where it is depthwise, or by Winograd's method where that
//! saves most of the multiplications. The choice follows from shapes alone.

mod depthwise;
mod direct;
mod winograd;

use self::direct::Direct;
use self::winograd::Winograd;
use super::team::each;
use super::threads::{each_range, with_scratch};
use super::{Filters, Isa, Region};

pub struct Convolver {
    direct: Direct,
    winograd: Option<Winograd>,
}

impl Convolver {
    /// `None` for windows so much wider than the image that its halo would be nearly all of it.
    pub fn new(isa: Isa, filters: &Filters) -> Option<Self> {
        let framed = filters.window.0.iter().fold(1f64, |cells, slide| cells * (slide.input + slide.span()) as f64);
        let is_sensible = framed <= 64.0 * (filters.window.input_cells() + filters.window.taps()) as f64;
        is_sensible.then(|| Self { direct: Direct::new(isa, filters), winograd: Winograd::new(isa, filters) })
    }

    /// The number of images, and Winograd's method if there is one.
    fn choose(&mut self, images: Region, weights: Region, responses: Region) -> (usize, Option<&mut Winograd>) {
        let count = self.direct.count(images, weights, responses);
        (count, self.winograd.as_mut())
    }

    pub fn respond(&mut self, images: Region, weights: Region, responses: Region) {
        match self.choose(images, weights, responses) {
            (count, Some(winograd)) => winograd.convolve(count, images, weights, responses, false),
            (count, None) => self.direct.respond(count, images, weights, responses),
        }
    }

    /// The transpose of `respond`.
    pub fn spread_back(&mut self, weights: Region, responses: Region, images: Region) {
        match self.choose(images, weights, responses) {
            (count, Some(winograd)) => winograd.convolve(count, responses, weights, images, true),
            (count, None) => self.direct.spread_back(count, weights, responses, images),
        }
    }

    /// The gradient of the filters, summed over all images.
    pub fn correlate(&mut self, images: Region, responses: Region, weights: Region) {
        let filters = self.direct.filters.clone();
        match self.choose(images, weights, responses) {
            (count, Some(winograd)) => {
                let (winograd, parts) = (&*winograd, winograd.partials(count));
                sum_partials(&filters, parts, 1, weights, |part, _, sum| {
                    winograd.correlate(count, images, responses, (part, parts), sum)
                });
            }
            (count, None) => {
                let (parts, bands) = self.direct.partials(count, weights.len());
                sum_partials(&filters, parts, bands, weights, |part, band, sum| {
                    self.direct.correlate(count, images, responses, (part, parts), (band, bands), sum)
                });
            }
        }
    }
}

/// Has `fill(part, band, sum)` write its band of each partial sum, which is `[taps, depth, filters]`; then adds them up
/// into `weights`, which is `[filters, depth, taps]`.
fn sum_partials(
    filters: &Filters,
    parts: usize,
    bands: usize,
    weights: Region,
    fill: impl Fn(usize, usize, Region) + Sync,
) {
    const STRIPE: usize = 16;
    let (taps, count, length) = (filters.window.taps(), filters.count, weights.len() / filters.count);
    with_scratch(parts * weights.len(), |sums| {
        let sums = Region::from(sums);
        each(parts * bands, |task| fill(task / bands, task % bands, sums.row(task / bands, weights.len())));
        each_range(length, parts * count, |elements| {
            let own = |part: usize| sums.row(part, weights.len()).part(elements.start * count..elements.end * count);
            (1..parts).for_each(|part| {
                own(0).write().iter_mut().zip(own(part).read()).for_each(|(total, other)| *total += other)
            });
        });
        each_range(count.div_ceil(STRIPE), 4 * STRIPE * length, |stripes| {
            for first in stripes.map(|stripe| stripe * STRIPE) {
                let (own, totals) =
                    (weights.part(first * length..(first + STRIPE).min(count) * length).write(), sums.read());
                let places = (0..taps).flat_map(|tap| (tap..length).step_by(taps));
                for (element, place) in places.enumerate() {
                    own.chunks_exact_mut(length)
                        .zip(&totals[element * count + first..])
                        .for_each(|(filter, &total)| filter[place] = total);
                }
            }
        });
    });
}
