//! One file, parsed and checked: any rows of any field can be had from it, whether or not it fits in memory.

mod load;
mod spill;

use std::path::PathBuf;
use std::sync::Arc;

use self::load::Lexicon;
use self::spill::{Spill, Spilled};
use super::Fingerprint;
use super::column::{Spans, View};
use super::formats::{At, BadRow, Job, Keys, Request};
use super::runs::Runs;
use crate::diag::{Diagnostic, Error, Place, Result};

/// How many bad rows an error shows.
const SHOWN_ERRORS: usize = 10;

/// Where the rows of a file stand, and what they are called.
#[derive(Default)]
pub struct Index {
    pub path: PathBuf,
    pub rows: usize,
    pub keys: Keys,
    lines: Runs,
}

impl Index {
    pub fn id(&self, row: usize) -> u64 {
        match &self.keys {
            Keys::Numbers(ids) => ids.get(row),
            Keys::Positions | Keys::Names(_) | Keys::Files(_) => row as u64,
        }
    }

    /// The id as the file writes it.
    pub fn key(&self, row: usize) -> String {
        match &self.keys {
            Keys::Names(names) => names[row].clone(),
            Keys::Positions | Keys::Numbers(_) | Keys::Files(_) => self.id(row).to_string(),
        }
    }

    pub fn locate(&self, id: u64) -> Option<Place> {
        let row = match &self.keys {
            Keys::Numbers(ids) => ids.position(id)?,
            Keys::Positions | Keys::Names(_) | Keys::Files(_) => {
                usize::try_from(id).ok().filter(|&row| row < self.rows)?
            }
        };
        Some(Place::File { path: self.path.clone(), line: self.line(row) })
    }

    pub fn place(&self, error: Error, row: usize) -> Error {
        self.line(row).map_or(At::Row(row), At::Line).place(error, &self.path)
    }

    fn line(&self, row: usize) -> Option<usize> {
        (!self.lines.is_empty()).then(|| self.lines.get(row) as usize)
    }
}

/// Where the fields of a chunk are.
enum Kept {
    Memory(Vec<View>),
    Spilled(Vec<Spilled>),
    Source { job: Job, hash: u64 },
}

pub struct Store {
    pub request: Arc<Request>,
    pub index: Arc<Index>,
    pub bad: Vec<BadRow>,
    pub fingerprint: Fingerprint,
    /// The first row of each chunk, and then the number of rows.
    pub starts: Vec<usize>,
    /// For each field, the values in a sample, or `None` if it holds words.
    pub widths: Vec<Option<usize>>,
    /// For each field, what its codes stand for.
    pub words: Vec<Vec<String>>,
    lexicons: Vec<Lexicon>,
    kept: Vec<Kept>,
    spill: Spill,
}

impl Store {
    pub fn is_in_memory(&self) -> bool {
        matches!(self.kept[0], Kept::Memory(_))
    }

    /// The sequences of `field` in some rows, of which there is at least one. They share their chunk's memory if they
    /// lie in one and make good use of it.
    pub fn gather(&self, field: usize, rows: &Runs) -> Result<View> {
        let chunk = self.chunk_of(rows.get(0) as usize);
        let (start, end) = (self.starts[chunk], self.starts[chunk + 1]);
        if !rows.each_run().all(|(first, count)| start <= first as usize && first as usize + count <= end) {
            return self.gather_scattered(field, rows);
        }
        let view = self.chunk(field, chunk)?;
        let within = rows.iter().map(|row| row as usize - start);
        Ok(match (&view.spans, rows.each_run().take(2).count()) {
            _ if rows.len() == end - start && rows.iter().is_sorted() => view,
            _ if 2 * rows.len() < end - start => View::copy_of(&view.column, within.map(|row| (&view, row))),
            (Spans::Single(_), 1) => {
                let first = rows.get(0) as usize - start;
                View { spans: Spans::Single(first..first + rows.len()), ..view }
            }
            _ => view.with_spans(within.map(|row| view.span(row))),
        })
    }

    /// Visits each chunk once, and holds one at a time.
    fn gather_scattered(&self, field: usize, rows: &Runs) -> Result<View> {
        let mut sorted: Vec<(usize, usize)> = rows.iter().map(|row| row as usize).zip(0..).collect();
        sorted.sort_unstable();
        let (mut parts, mut sources) = (Vec::new(), vec![(0, 0); sorted.len()]);
        let mut rest = sorted.as_slice();
        while let Some(&(first, _)) = rest.first() {
            let chunk = self.chunk_of(first);
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|&(row, _)| row < self.starts[chunk + 1]));
            own.iter().enumerate().for_each(|(index, &(_, position))| sources[position] = (parts.len(), index));
            let view = self.chunk(field, chunk)?;
            parts.push(View::copy_of(&view.column, own.iter().map(|&(row, _)| (&view, row - self.starts[chunk]))));
        }
        Ok(View::copy_of(&parts[0].column, sources.iter().map(|&(part, index)| (&parts[part], index))))
    }

    fn chunk_of(&self, row: usize) -> usize {
        self.starts.partition_point(|&start| start <= row) - 1
    }

    fn chunk(&self, field: usize, chunk: usize) -> Result<View> {
        match &self.kept[chunk] {
            Kept::Memory(views) => Ok(views[field].clone()),
            Kept::Spilled(spilled) => self.spill.read(&spilled[field]),
            Kept::Source { job, hash } => {
                let mut chunk = (job.parse)()?;
                if chunk.hash != *hash {
                    return Err(Error::input("the file has changed while it was in use").in_file(&self.index.path));
                }
                let (view, words) = chunk.fields.swap_remove(field);
                Ok(self.lexicons[field].adopt(view, words))
            }
        }
    }
}

/// Fails with the first bad rows beyond those that may be skipped.
pub fn too_many_errors<'a>(bad: impl Iterator<Item = &'a Diagnostic>, max_errors: usize) -> Result<()> {
    let mut shown: Vec<Diagnostic> = bad.skip(max_errors).take(SHOWN_ERRORS).cloned().collect();
    // A wrong encoding is one mistake, however many rows show it.
    let mut is_told = false;
    shown.retain(|bad| {
        bad.hint.as_deref() != Some(super::formats::SAVE_AS_UTF8) || !std::mem::replace(&mut is_told, true)
    });
    let beyond = Error::unless_empty(shown);
    beyond.map_err(|error| match max_errors {
        0 => error.hint("correct it, or let the reader skip bad rows with `max_errors = N`"),
        _ => error.within(format_args!("more bad rows than `max_errors = {max_errors}` allows")),
    })
}
