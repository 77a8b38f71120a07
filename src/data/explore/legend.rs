//! What the numbers of one input stand for, so that they, and a network's guesses at them, can be shown as people know them.

use super::sample::{Cell, ClassShare, Content, Part, Picture};
use crate::data::dataset::Channel;
use crate::data::preprocessing::Classes;
use crate::data::{MaskCoding, MaskValues, Preprocessing, best_classes};

/// A longer vector is drawn as a line.
const MOST_CELLS: usize = 64;
const SMALLEST_IMAGE_SIDE: usize = 8;
const MOST_SHOWN_TOKENS: usize = 2000;

/// The values of one step that are not zero, by index.
pub(super) type Entries = Vec<(usize, f64)>;

#[derive(Clone, Debug)]
pub struct Legend {
    pub name: String,
    size: usize,
    form: Form,
    is_sequence: bool,
}

#[derive(Clone, Debug)]
enum Form {
    Image(Layout),
    Mask(Mask),
    /// Classes beyond the names go by their index.
    Classes {
        names: Vec<String>,
        separator: &'static str,
    },
    /// A number from 0 to 1 that chooses between two names.
    Binary(Vec<String>),
    Sparse,
    /// `width` values a row, which a sample may have several of. The columns are empty unless a table names them.
    Numbers {
        width: usize,
        columns: Vec<Column>,
    },
}

#[derive(Clone, Debug)]
struct Mask {
    layout: Layout,
    coding: MaskCoding,
    names: Vec<String>,
}

#[derive(Clone, Debug)]
struct Column {
    name: String,
    /// Present if the column is one-hot.
    categories: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
struct Layout {
    channels: usize,
    height: usize,
    width: usize,
    is_channels_last: bool,
    is_bgr: bool,
    /// What the reader took from each value of 0 to 255. Without it, each picture is stretched to its own range.
    mean: Option<Vec<f32>>,
}

impl Legend {
    /// For values of which only the shape is known.
    pub fn plain(name: &str, shape: &[usize], is_sequence: bool) -> Self {
        let size = shape.iter().product();
        let numbers = Form::Numbers { width: size, columns: Vec::new() };
        Self { name: name.into(), size, form: Layout::of_shape(shape).map_or(numbers, Form::Image), is_sequence }
    }

    /// `seen` are some steps of the data, which tell what the file does not: one-hot labels, and flattened pictures.
    pub(super) fn of(channel: &Channel, preprocessing: &Preprocessing, seen: &[Entries]) -> Self {
        let Channel { input, size, width, gallery, is_spelt, .. } = channel;
        let fitted = preprocessing.inputs.get(&input.name);
        let column = |name: &String| Column {
            name: name.clone(),
            categories: fitted.and_then(|fitted| fitted.categories.get(name)).cloned(),
        };
        let mut columns: Vec<Column> = channel.columns.iter().map(column).collect();
        if columns.iter().map(Column::width).sum::<usize>() != *width {
            columns.clear();
        }
        let classes = fitted.and_then(|fitted| fitted.classes.as_ref()).filter(|_| width == size);
        let names = classes.and_then(Classes::names).unwrap_or_default().to_vec();
        let is_one_hot = columns.is_empty() && seen.iter().all(|step| matches!(step[..], [(_, 1.0)]));
        let may_be_pixels = share_a_stem(&columns) && seen.iter().flatten().all(|&(_, value)| value > 0.0);
        let layout = input.shape.as_deref().and_then(Layout::of_shape);
        let layout = layout.or_else(|| Layout::flattened(*size).filter(|_| may_be_pixels)).filter(|_| width == size);
        let form = match (gallery, layout) {
            (Some(gallery), _) => {
                let (channels, [height, width], is_bgr) = (gallery.channels, gallery.size, gallery.bgr);
                let layout = Layout::new(channels, height, width);
                match gallery.coding.clone() {
                    Some(coding) => Form::Mask(Mask { layout, coding, names }),
                    None => Form::Image(Layout { is_bgr, mean: Some(gallery.mean.clone()), ..layout }),
                }
            }
            _ if *size == 1 && names.len() == 2 => Form::Binary(names),
            _ if *size > 1 && (classes.is_some() || is_one_hot) => {
                let is_letter = |name: &String| name.chars().count() == 1 && name.chars().all(char::is_alphabetic);
                let is_spelt = *is_spelt || !names.is_empty() && names.iter().all(is_letter);
                Form::Classes { names, separator: if is_spelt { "" } else { " " } }
            }
            _ if input.sparse && columns.is_empty() => Form::Sparse,
            (None, Some(layout)) => Form::Image(layout),
            (None, None) => Form::Numbers { width: *width, columns },
        };
        Self { name: input.name.clone(), size: *size, form, is_sequence: input.sequence.is_some() }
    }

    /// The dense `values` of one sample or sequence.
    pub fn part(&self, values: &[f64]) -> Part {
        let step = |values: &[f64]| values.iter().copied().enumerate().filter(|&(_, value)| value != 0.0).collect();
        self.part_of_steps(&values.chunks(self.size.max(1)).map(step).collect::<Vec<_>>())
    }

    /// The dense `values` of the node `name`, read as a guess at this input: scores become their best class.
    pub fn output(&self, name: &str, values: &[f64]) -> Part {
        let best = |scores: &[f64]| {
            let best = scores.iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1));
            Vec::from_iter(best.map(|(class, _)| (class, 1.0)))
        };
        let part = match &self.form {
            Form::Classes { .. } => self.part_of_steps(&values.chunks(self.size).map(best).collect::<Vec<_>>()),
            Form::Image(layout) => {
                Self { form: Form::Image(Layout { mean: None, ..layout.clone() }), ..self.clone() }.part(values)
            }
            Form::Mask(mask) => {
                Part { name: name.into(), content: Content::Picture(mask.picture(values, MaskValues::Probabilities)) }
            }
            // Whether the number is a probability or a logit is not known, so no class is claimed.
            Form::Binary(_) => Self::plain(name, &[1], self.is_sequence).part(values),
            Form::Sparse | Form::Numbers { .. } => self.part(values),
        };
        match part.content {
            Content::Row(cells) if cells.len() == 1 => Self::plain(name, &[1], false).part(values),
            content => Part { name: name.into(), content },
        }
    }

    /// What to call the value at `index` of a sample.
    pub fn dimension_name(&self, index: usize) -> String {
        let name = match &self.form {
            Form::Classes { names, .. } => names.get(index).cloned(),
            Form::Numbers { width, columns } if *width == self.size => {
                columns.iter().flat_map(Column::names).nth(index)
            }
            _ => None,
        };
        name.unwrap_or_else(|| index.to_string())
    }

    pub fn is_image(&self) -> bool {
        matches!(self.form, Form::Image(_))
    }

    pub fn is_mask(&self) -> bool {
        matches!(self.form, Form::Mask(_))
    }

    pub(super) fn part_of_steps(&self, steps: &[Entries]) -> Part {
        let content = match &self.form {
            Form::Image(layout) => Content::Picture(layout.picture(&self.dense(&steps[..steps.len().min(1)]))),
            Form::Mask(mask) => {
                Content::Picture(mask.picture(&self.dense(&steps[..steps.len().min(1)]), MaskValues::Target))
            }
            Form::Classes { names, separator } => self.words(steps, separator, |step| {
                let name = |&(class, _): &(usize, f64)| names.get(class).cloned().unwrap_or_else(|| class.to_string());
                step.first().map_or("–".into(), name)
            }),
            Form::Binary(names) => self.words(steps, " ", |step| names[usize::from(!step.is_empty())].clone()),
            Form::Sparse => {
                let entries = |step: &Entries| {
                    let entries =
                        step.iter().take(MOST_CELLS).map(|&(index, value)| format!("{index}:{}", value as f32));
                    entries.collect::<Vec<_>>().join(" ")
                };
                Content::Text(steps.iter().take(MOST_CELLS).map(entries).collect::<Vec<_>>().join(" | "))
            }
            Form::Numbers { width, columns } => self.numbers(&self.dense(steps), *width, columns),
        };
        Part { name: self.name.clone(), content }
    }

    fn words(&self, steps: &[Entries], separator: &str, word: impl Fn(&Entries) -> String) -> Content {
        let text = steps.iter().take(MOST_SHOWN_TOKENS).map(word).collect::<Vec<_>>().join(separator);
        if self.is_sequence { Content::Text(text) } else { Content::Label(text) }
    }

    fn numbers(&self, values: &[f64], width: usize, columns: &[Column]) -> Content {
        let cells = if columns.is_empty() { width } else { columns.len() };
        let is_series = self.is_sequence || values.len() > width;
        if is_series || cells > MOST_CELLS {
            let names = columns.iter().filter(|_| is_series).flat_map(Column::names).collect();
            let values = values.iter().map(|&value| value as f32).collect();
            return Content::Curves { width: if is_series { width } else { 1 }, values, names };
        }
        if columns.is_empty() {
            let name = |index| if width == 1 { self.name.clone() } else { format!("{}.{index}", self.name) };
            return Content::Row(
                values.iter().enumerate().map(|(index, &it)| (name(index), Cell::Number(it))).collect(),
            );
        }
        let mut rest = values;
        let cell = |column: &Column| {
            let own = rest.split_off(..column.width()).unwrap_or_default();
            (column.name.clone(), column.cell(own))
        };
        Content::Row(columns.iter().map(cell).collect())
    }

    fn dense(&self, steps: &[Entries]) -> Vec<f64> {
        let mut values = vec![0.0; steps.len().max(1) * self.size];
        for (step, entries) in steps.iter().enumerate() {
            entries.iter().for_each(|&(index, value)| values[step * self.size + index] = value);
        }
        values
    }
}

/// Of values from 0 to 255, if their shape is a picture's, or a flattened square's.
pub fn picture_of(shape: &[usize], levels: &[f64]) -> Option<Picture> {
    let layout = Layout::of_shape(shape).or_else(|| Layout::flattened(levels.len()).filter(|_| shape.len() == 1))?;
    Some(Layout { mean: Some(vec![0.0; levels.len()]), ..layout }.picture(levels))
}

/// As `pixel0`, `pixel1` and so on do.
fn share_a_stem(columns: &[Column]) -> bool {
    let stem = |column: &Column| column.name.replace(|c: char| c.is_ascii_digit(), "");
    columns.windows(2).all(|pair| stem(&pair[0]) == stem(&pair[1]))
}

impl Column {
    fn width(&self) -> usize {
        self.categories.as_ref().map_or(1, Vec::len)
    }

    fn names(&self) -> Vec<String> {
        match &self.categories {
            Some(categories) => {
                let name = |category: &String| {
                    format!("{} = {}", self.name, if category.is_empty() { "(missing)" } else { category })
                };
                categories.iter().map(name).collect()
            }
            None => vec![self.name.clone()],
        }
    }

    fn cell(&self, values: &[f64]) -> Cell {
        let Some(categories) = &self.categories else { return Cell::Number(values.first().copied().unwrap_or(0.0)) };
        let best = categories.iter().zip(values).filter(|(_, value)| **value > 0.0).max_by(|a, b| a.1.total_cmp(b.1));
        Cell::Word(best.map(|(category, _)| category.clone()).unwrap_or_default())
    }
}

impl Mask {
    fn picture(&self, values: &[f64], kind: MaskValues) -> Picture {
        let Layout { channels, height, width, .. } = self.layout;
        let classes = best_classes(values, channels, kind);
        let colors = Vec::from_iter((0..=u8::MAX).map(|class| self.coding.color(class)));
        let picture =
            Picture::new(width, height, classes.iter().flat_map(|&class| colors[usize::from(class)]).collect());
        Picture { classes: ClassShare::of_each(&classes, &self.names, &self.coding).into(), ..picture }
    }
}

impl Layout {
    fn new(channels: usize, height: usize, width: usize) -> Self {
        Self { channels, height, width, is_channels_last: false, is_bgr: false, mean: None }
    }

    fn of_shape(shape: &[usize]) -> Option<Self> {
        let layout = match *shape {
            [height, width] => Self::new(1, height, width),
            [channels @ (1 | 3), height, width] => Self::new(channels, height, width),
            [height, width, channels @ (1 | 3)] => {
                Self { is_channels_last: true, ..Self::new(channels, height, width) }
            }
            _ => return None,
        };
        Some(layout).filter(|layout| layout.height.min(layout.width) >= SMALLEST_IMAGE_SIDE)
    }

    fn flattened(size: usize) -> Option<Self> {
        [1, 3].into_iter().find_map(|channels| {
            let side = (size / channels).isqrt();
            Self::of_shape(&[channels, side, side]).filter(|_| channels * side * side == size)
        })
    }

    fn picture(&self, values: &[f64]) -> Picture {
        let finite = values.iter().copied().filter(|value| value.is_finite());
        let (low, high) = finite.fold((0.0, f64::MIN_POSITIVE), |(low, high), it| (it.min(low), it.max(high)));
        let level = |index: usize| match &self.mean {
            Some(mean) => (values[index] + f64::from(mean[index])).round() as u8,
            None => (255.0 * (values[index] - low) / (high - low)).round() as u8,
        };
        let pixels = self.height * self.width;
        let rgb = (0..3 * pixels).map(|at| {
            let colour = if self.is_bgr { 2 - at % 3 } else { at % 3 };
            let (pixel, colour) = (at / 3, colour % self.channels);
            level(if self.is_channels_last { pixel * self.channels + colour } else { colour * pixels + pixel })
        });
        Picture::new(self.width, self.height, rgb.collect())
    }
}
