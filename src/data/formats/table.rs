//! From the cells of a table's row to samples: the rules that CSV and Parquet share.

use std::borrow::Cow;
use std::collections::HashMap;

use super::chunk::{At, ChunkBuilder, FieldBuilder, Form, excerpt, not_finite, utf8};
use super::{Field, Request, Role};
use crate::diag::{Error, Result, bail};

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Number(f64),
    /// As an id, it has more digits than a float.
    Whole(i128),
    /// Without spaces around it. A null is empty.
    Text(&'a [u8]),
}

/// Whether `text` is one of the usual ways to say that a number is missing.
pub fn is_gap(text: &[u8]) -> bool {
    ["", "?", "na", "n/a", "#n/a", "nan", "null", "none"].iter().any(|gap| text.eq_ignore_ascii_case(gap.as_bytes()))
}

/// Up to three digits, as pixels and counts have. No branch depends on how many there are.
#[inline]
fn small_whole_number(text: &[u8]) -> Option<f64> {
    const WEIGHTS: [[u32; 3]; 3] = [[1, 0, 0], [10, 0, 1], [100, 10, 1]];
    let weights = WEIGHTS.get(text.len().wrapping_sub(1))?;
    let digits = [0, text.len() / 2, text.len() - 1].map(|at| u32::from(text[at].wrapping_sub(b'0')));
    let number: u32 = digits.iter().zip(weights).map(|(digit, weight)| digit * weight).sum();
    (digits[0].max(digits[1]).max(digits[2]) < 10).then(|| number.into())
}

/// Whether `text` is like `12.500`.
pub fn may_have_thousands(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    matches!(digits, [b'1'..=b'9', middle @ .., b'.', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] if middle.len() < 3)
}

fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Whether a header's cell names the column `wanted`.
pub fn same_name(name: &str, wanted: &str) -> bool {
    folded(name) == folded(wanted)
}

pub fn find_column(names: &[String], wanted: &str) -> Result<usize> {
    ColumnIndex::new(names).find(wanted)
}

/// For finding many columns, of which a table may have tens of thousands.
pub struct ColumnIndex<'a> {
    names: &'a [String],
    by_folded_name: HashMap<String, Vec<usize>>,
}

impl<'a> ColumnIndex<'a> {
    pub fn new(names: &'a [String]) -> Self {
        let mut by_folded_name = HashMap::<_, Vec<_>>::new();
        names.iter().enumerate().for_each(|(at, name)| by_folded_name.entry(folded(name)).or_default().push(at));
        Self { names, by_folded_name }
    }

    /// The column called `wanted`: in just that letter case if there is one, and else in any.
    pub fn find(&self, wanted: &str) -> Result<usize> {
        let alike = self.by_folded_name.get(&folded(wanted)).cloned().unwrap_or_default();
        let exact = Vec::from_iter(alike.iter().copied().filter(|&at| self.names[at] == wanted));
        match if exact.is_empty() { alike } else { exact }[..] {
            [only] => Ok(only),
            [first, second, ..] => bail!("columns {} and {} are both called `{wanted}`", first + 1, second + 1),
            [] => {
                let error = Error::input(format!("the table has no column `{wanted}`"));
                Err(error.suggest(wanted, self.names.iter().filter(|name| !name.is_empty())))
            }
        }
    }
}

/// Which columns each field of a request takes.
pub struct Layout {
    pub forms: Vec<Form>,
    /// For each field, its columns.
    pub columns: Vec<Vec<usize>>,
    pub names: Vec<String>,
    pub decimal_commas: bool,
    /// Whether other cells suggest that `1.250` means 1250.
    pub points_are_ambiguous: bool,
}

impl Layout {
    /// `list_length` says how many values a row has in a column of lists.
    pub fn new(request: &Request, names: Vec<String>, list_length: impl Fn(usize) -> Option<usize>) -> Result<Self> {
        let (index, mut forms, mut columns) = (ColumnIndex::new(&names), Vec::new(), Vec::new());
        for field in &request.fields {
            let own: Vec<usize> = field.names.iter().map(|name| index.find(name)).collect::<Result<_>>()?;
            let is_label = field.role == Role::Sample && field.size != Some(1) && list_length(own[0]).is_none();
            forms.push(match field.size {
                _ if is_label || field.role == Role::Words => Form::Words,
                Some(size) if field.role == Role::Sample => Form::Dense(size),
                _ => Form::Dense(own.iter().map(|&column| list_length(column).unwrap_or(1)).sum::<usize>().max(1)),
            });
            columns.push(own);
        }
        Ok(Self { forms, columns, names, decimal_commas: false, points_are_ambiguous: false })
    }

    /// Adds a row whose column `i` holds `cells(i)`.
    #[inline]
    pub fn push_row<'a, I>(&self, request: &Request, chunk: &mut ChunkBuilder, at: At, cells: impl Fn(usize) -> I)
    where
        I: IntoIterator<Item = Cell<'a>>,
    {
        for (index, (field, columns)) in request.fields.iter().zip(&self.columns).enumerate() {
            let to = &mut chunk.fields[index];
            let outcome = if to.form == Form::Words {
                push_word(field, &self.names[columns[0]], cells(columns[0]).into_iter(), to)
            } else {
                self.push_numbers(request, field, columns.iter().map(|&column| (column, cells(column))), to)
            };
            chunk.check(index, at, outcome);
        }
        chunk.end_row(at);
    }

    #[inline]
    fn push_numbers<'a>(
        &self,
        request: &Request,
        field: &Field,
        columns: impl Iterator<Item = (usize, impl IntoIterator<Item = Cell<'a>>)>,
        to: &mut FieldBuilder,
    ) -> Result<()> {
        let before = to.values.len();
        for (column, cells) in columns {
            for cell in cells {
                let value = match cell {
                    Cell::Number(value) => Some(value),
                    Cell::Whole(value) => Some(value as f64),
                    Cell::Text(text) if self.points_are_ambiguous && may_have_thousands(text) => None,
                    Cell::Text(text) => self.parse_number(text),
                };
                match value {
                    Some(value) if request.holds(value) => to.values.push(value),
                    _ => to.values.push(self.unusual(request, field, &self.names[column], cell, value)?),
                }
            }
        }
        match to.form {
            Form::Dense(size) if to.values.len() - before != size => {
                bail!("`{}` has {} values here, but should have {size}", field.name(), to.values.len() - before)
            }
            _ => to.end_sample(),
        }
        Ok(())
    }

    #[inline]
    fn parse_number(&self, text: &[u8]) -> Option<f64> {
        if self.decimal_commas
            && let Some(comma) = text.iter().position(|&byte| byte == b',')
        {
            let mut pointed = [0; 64];
            let pointed = pointed.get_mut(..text.len())?;
            pointed.copy_from_slice(text);
            pointed[comma] = b'.';
            return fast_float2::parse(pointed).ok();
        }
        small_whole_number(text).or_else(|| fast_float2::parse(text).ok())
    }

    /// The value of a cell that is not a plain finite number.
    #[cold]
    fn unusual(&self, request: &Request, field: &Field, name: &str, cell: Cell, value: Option<f64>) -> Result<f64> {
        let text = match cell {
            Cell::Text(text) => text,
            Cell::Whole(value) => return Ok(value as f64),
            Cell::Number(value) if value.is_nan() => b"NaN",
            Cell::Number(value) => return Err(not_finite(name, value)),
        };
        let shown = excerpt(text);
        match value {
            _ if is_gap(text) && field.gaps => Ok(f64::NAN),
            _ if is_gap(text) => Err(missing(name, &shown)),
            Some(value) => Err(not_finite(name, value).within(format_args!("`{shown}`"))),
            None if let Some(digits @ [b'0'..=b'9', ..]) = text.strip_prefix("−".as_bytes())
                && let Some(value) = self.parse_number(digits).filter(|&value| request.holds(value)) =>
            {
                Ok(-value)
            }
            None if text.eq_ignore_ascii_case(b"true") => Ok(1.0),
            None if text.eq_ignore_ascii_case(b"false") => Ok(0.0),
            None => {
                let error = Error::input(format!("the column `{name}` has `{shown}`, which is not a number"));
                Err(error.hint(if shown.contains(char::is_numeric) {
                    "write plain numbers like -1234.5, without units or thousands separators; a decimal comma needs `;` between cells"
                } else {
                    "remove rows of units or notes; a column of words needs the stream's `categorical` or `classes`"
                }))
            }
        }
    }
}

fn spell<'a>(cell: Cell<'a>, name: &str) -> Result<Cow<'a, str>> {
    Ok(match cell {
        Cell::Number(value) if value.is_nan() => "".into(),
        Cell::Number(value) => value.to_string().into(),
        Cell::Whole(value) => value.to_string().into(),
        Cell::Text(text) => {
            utf8(text).map_err(|error| error.within(format_args!("the column `{name}`")))?.trim().into()
        }
    })
}

/// The cells of a list make one word.
fn push_word<'a>(
    field: &Field,
    name: &str,
    mut cells: impl Iterator<Item = Cell<'a>>,
    to: &mut FieldBuilder,
) -> Result<()> {
    let mut word = spell(cells.next().unwrap_or(Cell::Text(b"")), name)?;
    for cell in cells {
        word.to_mut().extend([" ", &spell(cell, name)?]);
    }
    if word.is_empty() && !field.gaps {
        return Err(missing(name, ""));
    }
    // "None" is as often a category of its own, as in a column of garage types.
    let is_missing = field.gaps && is_gap(word.as_bytes()) && !word.eq_ignore_ascii_case("none");
    to.push_word(if is_missing { "" } else { &word });
    Ok(())
}

#[cold]
fn missing(name: &str, shown: &str) -> Error {
    let error = match shown {
        "" => Error::input(format!("the cell in the column `{name}` is empty")),
        _ => Error::input(format!("the column `{name}` has `{shown}` in place of a number")),
    };
    error.hint("say what stands in for it with the stream's `missing`, such as \"mean\" or \"skip\"")
}
