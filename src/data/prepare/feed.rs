//! Encoding: from the fields of some rows to the samples of one input. Numbers that need nothing are not copied.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::binding::Binding;
use super::classes;
use super::join::{FieldId, Joined};
use super::selection::Selection;
use crate::data::column::{Cells, Column, NO_CLASS, View};
use crate::data::formats::Field;
use crate::data::image::Gallery;
use crate::data::preprocessing::Fitted;
use crate::data::runs::Runs;
use crate::data::spec::Missing;
use crate::diag::{Diagnostic, Error, Result, bail};

/// What encoding finds wrong with rows.
#[derive(Default)]
pub struct Findings {
    pub bad: BTreeMap<u64, Diagnostic>,
    /// The rows that `missing = "skip"` leaves out.
    pub skipped: BTreeSet<u64>,
    pub warnings: Vec<Diagnostic>,
}

impl Findings {
    /// The bad rows of `selection`, and the other warnings. Rows that another reader split off are that one's to report.
    pub fn report(&self, selection: &Selection) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
        let own = selection.series.iter().flat_map(Runs::each_run);
        let bad =
            own.flat_map(|(first, count)| self.bad.range(first..first + count as u64).map(|(_, bad)| bad.clone()));
        let mut warnings = self.warnings.clone();
        if !self.skipped.is_empty() {
            let what = match selection.joined.unmatched.is_empty() {
                true => "rows that have missing values",
                false => "images that have no partner",
            };
            let warning = Error::input(format!("skipped the {what}: {}", self.skipped.len()));
            warnings.extend(warning.in_file(&selection.joined.index().path).diagnostics);
        }
        (bad.collect(), warnings)
    }
}

enum Coding {
    Plain,
    /// A value for each column, and the exceptions by row and column.
    Filled(Vec<f64>, HashMap<(u64, usize), f64>),
    /// The class of each word.
    OneHot(Vec<u32>),
    /// Likewise, but the class itself is the value.
    Binary(Vec<u32>),
}

struct Part {
    id: FieldId,
    width: usize,
    coding: Coding,
}

pub struct Feed {
    pub binding: Binding,
    pub gallery: Option<Arc<Gallery>>,
    parts: Vec<Part>,
}

impl Feed {
    pub fn new(selection: &Selection, binding: &Binding, fitted: &Fitted, findings: &mut Findings) -> Result<Self> {
        let ids = selection.field_ids(binding);
        let mut encoder = Encoder { selection, binding, fitted, findings };
        let parts = binding.fields.iter().zip(ids).map(|(field, id)| encoder.part(field, id)).collect::<Result<_>>()?;
        let feed = Self { binding: binding.clone(), gallery: None, parts };
        match binding.input.size() {
            Some(size) if size != feed.size() => {
                let name = &binding.input.name;
                let error =
                    Error::input(format!("`{name}` takes {size} values, but the data gives it {}", feed.size()));
                Err(error.hint(format!("write `{name} = \"input()\"` to take the size from the data")))
            }
            _ => Ok(feed),
        }
    }

    pub fn of_images(selection: &Selection, binding: &Binding, gallery: Gallery) -> Self {
        let (id, width) = (selection.field_ids(binding)[0], binding.row_size().unwrap_or(1));
        let parts = vec![Part { id, width, coding: Coding::Plain }];
        Self { binding: binding.clone(), gallery: Some(Arc::new(gallery)), parts }
    }

    /// The values that one row gives.
    pub fn width(&self) -> usize {
        self.parts.iter().map(|part| part.width).sum()
    }

    /// The values in a sample of the input.
    pub fn size(&self) -> usize {
        self.width() * self.binding.rows_per_sample
    }

    /// A sequence for each of `rows`.
    pub fn encode(&self, joined: &Joined, rows: &Runs) -> Result<View> {
        let views = self.parts.iter().map(|part| joined.gather(part.id, rows));
        let mut views = views.collect::<Result<Vec<_>>>()?;
        Ok(match &self.parts[..] {
            [Part { coding: Coding::Plain, .. }] => views.remove(0),
            [Part { coding: Coding::OneHot(classes), .. }] => {
                let view = views[0].compact();
                let codes = view.column.codes().iter().map(|&code| classes[code as usize]).collect();
                View { column: Arc::new(Column::Codes(codes)), spans: view.spans }
            }
            _ => View::of_samples(self.side_by_side(&views, rows, joined.stores[0].request.precise)),
        })
    }

    /// For tables, whose rows have one sample each. Wide one-hot parts make the column sparse, whatever the input is.
    fn side_by_side(&self, views: &[View], rows: &Runs, precise: bool) -> Column {
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for (sequence, row) in rows.iter().enumerate() {
            let mut offset = 0;
            for (part, view) in self.parts.iter().zip(views) {
                view.column.for_each_entry(view.span(sequence).start, |at, value| {
                    if let Some((at, value)) = part.coding.entry(row, at, value) {
                        indices.push((offset + at) as u32);
                        values.push(value);
                    }
                });
                offset += part.width;
            }
            starts.push(indices.len() as u32);
        }
        let (width, cells) = (self.width(), Cells::narrowest(&values, precise));
        if values.len() == width * rows.len() {
            Column::Dense { width, cells }
        } else {
            Column::Sparse { width, starts, indices, cells }
        }
    }
}

impl Coding {
    /// What becomes of an entry of the field. A word's code is its index.
    fn entry(&self, row: u64, at: usize, value: f64) -> Option<(usize, f64)> {
        match self {
            Self::Filled(fills, exceptions) if value.is_nan() => {
                Some((at, *exceptions.get(&(row, at)).unwrap_or(&fills[at])))
            }
            Self::Plain | Self::Filled(..) => Some((at, value)),
            Self::OneHot(classes) => (classes[at] != NO_CLASS).then_some((classes[at] as usize, 1.0)),
            Self::Binary(classes) => Some((0, classes[at].into())),
        }
    }
}

struct Encoder<'a> {
    selection: &'a Selection,
    binding: &'a Binding,
    fitted: &'a Fitted,
    findings: &'a mut Findings,
}

impl Encoder<'_> {
    fn part(&mut self, field: &Field, id: FieldId) -> Result<Part> {
        match (self.selection.joined.width(id), self.fitted.categories.get(field.name())) {
            (Some(width), _) => Ok(Part { id, width, coding: self.numbers(field, id, width)? }),
            (None, Some(categories)) => self.categories(field, id, categories),
            (None, None) => self.labels(id),
        }
    }

    fn numbers(&mut self, field: &Field, id: FieldId, width: usize) -> Result<Coding> {
        let Selection { joined, rows, .. } = self.selection;
        let fills = match (self.binding.stream.missing, self.fitted.fills.get(field.name())) {
            (Missing::Error, _) => return Ok(Coding::Plain),
            (Missing::Skip, _) => {
                joined.scan(id, rows, |row, view, sample| {
                    view.column
                        .for_each_entry(sample, |_, value| self.findings.skipped.extend(value.is_nan().then_some(row)));
                })?;
                return Ok(Coding::Plain);
            }
            (Missing::Value(value), _) => vec![value; width],
            (_, Some(fills)) if fills.len() == width => fills.clone(),
            _ => bail!("the columns of `{}` are not those that the model was trained on", self.binding.input.name),
        };
        let is_previous = self.binding.stream.missing == Missing::Previous;
        let exceptions = if is_previous { self.previous_values(id, &fills)? } else { HashMap::new() };
        Ok(Coding::Filled(fills, exceptions))
    }

    /// For each gap, the last value before it in its series.
    fn previous_values(&self, id: FieldId, fills: &[f64]) -> Result<HashMap<(u64, usize), f64>> {
        let mut found = HashMap::new();
        for series in &self.selection.series {
            let mut last = fills.to_vec();
            self.selection.joined.scan(id, series, |row, view, sample| {
                view.column.for_each_entry(sample, |column, value| {
                    if value.is_nan() {
                        found.insert((row, column), last[column]);
                    } else {
                        last[column] = value;
                    }
                });
            })?;
        }
        Ok(found)
    }

    fn categories(&mut self, field: &Field, id: FieldId, categories: &[String]) -> Result<Part> {
        let (joined, numbers) = (&self.selection.joined, classes::numbered(categories));
        let classes: Vec<_> = joined.words(id).iter().map(|word| numbers.get(word.as_str()).copied()).collect();
        if let unseen @ [(row, word), ..] = &self.without_class(id, &classes)?[..] {
            let (name, count) = (field.name(), unseen.len());
            let message =
                format!("`{name}` has a category that the training data lacks, here `{word}`, in {count} of the rows");
            let warning = Error::input(message).hint("such a category is read as none of the known ones");
            self.findings.warnings.extend(joined.place(id, warning, *row).diagnostics);
        }
        Ok(Part { id, width: categories.len(), coding: Coding::OneHot(or_none(classes)) })
    }

    fn labels(&mut self, id: FieldId) -> Result<Part> {
        let (joined, binding) = (&self.selection.joined, self.binding);
        let known = self.fitted.classes.as_ref().expect("words are fitted before they are encoded");
        let size = if binding.is_binary() { 2 } else { binding.row_size().unwrap_or(known.count()) };
        let classes = classes::look_up(known, joined.words(id), size);
        let most = joined.stores[0].request.max_errors.saturating_add(100);
        for (row, word) in self.without_class(id, &classes)?.into_iter().take(most) {
            let error = joined.place(id, classes::refusal(known, binding, &word, size), row);
            self.findings.bad.extend(error.diagnostics.into_iter().map(|diagnostic| (row, diagnostic)));
        }
        let classes = or_none(classes);
        let (width, coding) =
            if binding.is_binary() { (1, Coding::Binary(classes)) } else { (size, Coding::OneHot(classes)) };
        Ok(Part { id, width, coding })
    }

    /// Each row that has a word without a class, with the first such word. Rows that are to be skipped are so noted.
    fn without_class(&mut self, id: FieldId, classes: &[Option<u32>]) -> Result<Vec<(u64, String)>> {
        let Selection { joined, rows, .. } = self.selection;
        let mut found: Vec<(u64, String)> = Vec::new();
        if classes.contains(&None) {
            joined.scan(id, rows, |row, view, sample| {
                let code = view.column.codes()[sample] as usize;
                let word = &joined.words(id)[code];
                if word.is_empty() && self.binding.stream.missing == Missing::Skip {
                    self.findings.skipped.insert(row);
                } else if classes[code].is_none() && found.last().is_none_or(|last| last.0 != row) {
                    found.push((row, word.clone()));
                }
            })?;
        }
        Ok(found)
    }
}

fn or_none(classes: Vec<Option<u32>>) -> Vec<u32> {
    classes.into_iter().map(|class| class.unwrap_or(NO_CLASS)).collect()
}
