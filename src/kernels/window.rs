//! The geometry of a window that slides over spatial axes, for convolution and pooling.

/// How the window moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
    pub input: usize,
    pub output: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// How many cells before the data the first window begins.
    pub before: isize,
}

impl Slide {
    /// The cells from a window's first tap to its last.
    pub fn span(self) -> usize {
        (self.size - 1).saturating_mul(self.dilation).saturating_add(1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window(pub Vec<Slide>);

impl Window {
    pub fn input(&self) -> Vec<usize> {
        self.0.iter().map(|slide| slide.input).collect()
    }

    pub fn output(&self) -> Vec<usize> {
        self.0.iter().map(|slide| slide.output).collect()
    }

    pub fn size(&self) -> Vec<usize> {
        self.0.iter().map(|slide| slide.size).collect()
    }

    pub fn input_cells(&self) -> usize {
        self.0.iter().map(|slide| slide.input).product()
    }

    pub fn output_cells(&self) -> usize {
        self.0.iter().map(|slide| slide.output).product()
    }

    pub fn taps(&self) -> usize {
        self.0.iter().map(|slide| slide.size).product()
    }

    /// For each output cell and then each tap, the input cell that it reads, or `u32::MAX` in the padding.
    pub fn cells(&self) -> impl Iterator<Item = u32> {
        let taps = self.taps();
        (0..self.output_cells() * taps).map(move |index| {
            let (mut output, mut tap, mut cell, mut stride) = (index / taps, index % taps, 0, 1);
            for slide in self.0.iter().rev() {
                let position = (output % slide.output * slide.stride + tap % slide.size * slide.dilation)
                    .checked_add_signed(-slide.before);
                let Some(position) = position.filter(|&position| position < slide.input) else { return u32::MAX };
                (output, tap, cell, stride) =
                    (output / slide.output, tap / slide.size, cell + position * stride, stride * slide.input);
            }
            cell as u32
        })
    }
}

/// A bank of `count` filters over `channels`. Each sees only the channels of its group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filters {
    pub window: Window,
    pub channels: usize,
    pub count: usize,
    pub groups: usize,
}
