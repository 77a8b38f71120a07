//! Which class each number or colour of a mask stands for. A model saves this, so it is a stored format.

use serde::{Deserialize, Serialize};

use super::mask::Inventory;
use crate::data::spec::Mark;
use crate::diag::{Error, Result};

/// The class index of a pixel that does not count. All classes lie below it.
pub const IGNORED: u8 = u8::MAX;
/// As Pascal VOC draws them.
const IGNORED_COLOR: [u8; 3] = [224, 224, 192];
const FIRST_COLORS: [[u8; 3]; 9] = [
    [0, 0, 0],
    [245, 130, 48],
    [60, 160, 255],
    [70, 210, 110],
    [235, 70, 160],
    [255, 225, 25],
    [155, 110, 255],
    [70, 230, 230],
    [230, 45, 55],
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MaskCoding {
    /// What stands for each class. The first of each is what is written for it.
    pub classes: Vec<Vec<Mark>>,
    pub ignored: Vec<Mark>,
    /// Whether a file with a palette is read by its colours, and not by its indices.
    pub by_color: bool,
    /// What the training data's palettes show for each class, if anything.
    pub palette: Vec<Option<[u8; 3]>>,
}

impl MaskCoding {
    /// For masks that hold the class indices themselves.
    pub fn of_indices(count: usize) -> Self {
        Self { classes: (0..count).map(|class| vec![Mark::Number(class as u16)]).collect(), ..Self::default() }
    }

    pub fn class(&self, mark: Mark) -> Option<u8> {
        let class = || self.classes.iter().take(IGNORED.into()).position(|marks| marks.contains(&mark));
        if self.ignored.contains(&mark) { Some(IGNORED) } else { class().map(|class| class as u8) }
    }

    /// The class of each shade of a mask.
    pub fn classes_of(&self, mask: &Inventory) -> Result<Vec<u8>> {
        let classes = mask.shades.iter().map(|shade| {
            let (mark, count) = (shade.mark(self.by_color), self.classes.len());
            self.class(mark).ok_or_else(|| {
                let pixels = shade.pixels;
                Error::input(format!(
                    "the mask has {mark} in {pixels} of its pixels, which is none of the {count} classes"
                ))
                .hint("add it to the stream's `values`, or to its `ignore`")
            })
        });
        classes.collect()
    }

    /// What a class is drawn with: its colour in the data, or else one that stands out from the others.
    pub fn color(&self, class: u8) -> [u8; 3] {
        let own = self.classes.get(usize::from(class)).and_then(|marks| marks.first());
        match (own, self.palette.get(usize::from(class))) {
            _ if class == IGNORED => IGNORED_COLOR,
            (Some(mark), _) if self.has_colors() => mark.color(),
            (_, Some(&Some(color))) => color,
            // Multiples of numbers that have no factor in common with 192 repeat late.
            _ => FIRST_COLORS
                .get(usize::from(class))
                .copied()
                .unwrap_or([67, 113, 151].map(|step| 64 + (usize::from(class) * step % 192) as u8)),
        }
    }

    /// The number that each class is written as, unless its index or its colour says it.
    pub fn levels(&self) -> Option<Vec<u16>> {
        let level = |marks: &Vec<Mark>| if let Some(&Mark::Number(level)) = marks.first() { Some(level) } else { None };
        let levels: Vec<u16> = self.classes.iter().map(level).collect::<Option<_>>()?;
        (self.by_color || !levels.iter().copied().eq(0..levels.len() as u16)).then_some(levels)
    }

    pub fn has_colors(&self) -> bool {
        self.classes.iter().flatten().any(|mark| mark.is_color())
    }
}

/// What the values of a mask, or of a guess at one, are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaskValues {
    /// Its ignored pixels are all zeros.
    Target,
    Probabilities,
    Logits,
}

/// The class of each pixel of one sample: the best of its `channels` scores. One channel is a yes or a no.
pub fn best_classes(values: &[f64], channels: usize, kind: MaskValues) -> Vec<u8> {
    let (area, is_target) = (values.len() / channels, kind == MaskValues::Target);
    if channels == 1 {
        let threshold = if kind == MaskValues::Logits { 0.0 } else { 0.5 };
        return values
            .iter()
            .map(|&value| if is_target { value as u8 } else { u8::from(value >= threshold) })
            .collect();
    }
    let best = |pixel: usize| {
        let score = |class: usize| values[class * area + pixel];
        let class = (1..channels).fold(0, |best, class| if score(class) > score(best) { class } else { best });
        if is_target && score(class) == 0.0 { IGNORED } else { class as u8 }
    };
    (0..area).map(best).collect()
}
