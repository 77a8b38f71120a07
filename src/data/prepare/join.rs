//! Several files as one. The first sets the order; the others follow it by id where both have ids, by file stem where
//! both are folders, and else by position.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::binding::DataFile;
use super::stems::match_files;
use crate::data::column::View;
use crate::data::formats::{Field, Keys};
use crate::data::runs::Runs;
use crate::data::spec::ReaderSpec;
use crate::data::store::{Index, Store};
use crate::diag::{Diagnostic, Error, Result};

/// In an order, the place of a row that the file lacks.
pub const NO_PARTNER: u64 = u64::MAX;

/// How a file follows the first.
#[derive(Default)]
pub struct Matched {
    /// Its row for each row of the first, unless these are the same.
    pub order: Option<Arc<[u64]>>,
    pub unmatched: BTreeMap<u64, Diagnostic>,
}

/// A field of one of the joined files.
#[derive(Clone, Copy, Debug)]
pub struct FieldId {
    store: usize,
    field: usize,
}

#[derive(Clone)]
pub struct Joined {
    pub stores: Vec<Arc<Store>>,
    /// For each file that is in another order, its row for each row of the first.
    orders: Vec<Option<Arc<[u64]>>>,
    /// The rows at which a chunk of any file that is in order starts.
    pub cuts: Vec<u64>,
    /// The images of the first folder that have no partner in another.
    pub unmatched: BTreeMap<u64, Diagnostic>,
}

impl Joined {
    pub fn new(stores: Vec<Arc<Store>>, reader: &ReaderSpec) -> Result<Self> {
        let (first, mut orders, mut unmatched) = (&stores[0].index, vec![None], BTreeMap::new());
        for other in stores[1..].iter().map(|store| &store.index) {
            let matched = match (&first.keys, &other.keys) {
                (Keys::Files(own), Keys::Files(others)) if !reader.predates_masks => {
                    match_files((first, own), (other, others), reader.skips_unmatched())?
                }
                _ => Matched { order: match_rows(first, other)?, ..Matched::default() },
            };
            orders.push(matched.order);
            unmatched.extend(matched.unmatched);
        }
        let in_order = stores.iter().zip(&orders).filter(|(_, order)| order.is_none());
        let mut cuts: Vec<u64> = in_order.flat_map(|(store, _)| &store.starts).map(|&row| row as u64).collect();
        cuts.sort_unstable();
        cuts.dedup();
        Ok(Self { stores, orders, cuts, unmatched })
    }

    pub fn index(&self) -> &Arc<Index> {
        &self.stores[0].index
    }

    pub fn find(&self, file: &DataFile, field: &Field) -> FieldId {
        let in_store = |(index, store): (usize, &Arc<Store>)| {
            let position = store.request.fields.iter().position(|own| own == field);
            position.filter(|_| file.is_read_by(&store.request)).map(|field| FieldId { store: index, field })
        };
        self.stores.iter().enumerate().find_map(in_store).expect("every bound field was requested")
    }

    /// The values in a sample, or `None` if the field holds words.
    pub fn width(&self, id: FieldId) -> Option<usize> {
        self.stores[id.store].widths[id.field]
    }

    pub fn words(&self, id: FieldId) -> &[String] {
        &self.stores[id.store].words[id.field]
    }

    pub fn gather(&self, id: FieldId, rows: &Runs) -> Result<View> {
        match &self.orders[id.store] {
            None => self.stores[id.store].gather(id.field, rows),
            Some(order) => {
                // As a bad row has placeholders, one without a partner gets any.
                let own = rows.iter().map(|row| order[row as usize]).map(|row| if row == NO_PARTNER { 0 } else { row });
                self.stores[id.store].gather(id.field, &own.collect())
            }
        }
    }

    /// Calls `visit` with the row, the view and the number of each sample in the ascending `rows`.
    pub fn scan(&self, id: FieldId, rows: &Runs, mut visit: impl FnMut(u64, &View, usize)) -> Result<()> {
        for rows in rows.cut_at(&self.cuts) {
            let view = self.gather(id, &rows)?;
            for (row, span) in rows.iter().zip(view.each_span()) {
                span.for_each(|sample| visit(row, &view, sample));
            }
        }
        Ok(())
    }

    /// Places an error at `row`, in the file of the field.
    pub fn place(&self, id: FieldId, error: Error, row: u64) -> Error {
        let own_row = self.orders[id.store].as_ref().map_or(row, |order| order[row as usize]);
        self.stores[id.store].index.place(error, own_row as usize)
    }

    pub fn bad_rows(&self) -> BTreeMap<u64, Diagnostic> {
        let mut all = BTreeMap::new();
        for (store, order) in self.stores.iter().zip(&self.orders).rev() {
            let own: HashMap<u64, _> = store.bad.iter().map(|bad| (bad.row as u64, bad.diagnostic.clone())).collect();
            match order {
                None => all.extend(own),
                Some(order) => {
                    all.extend((0..).zip(order.iter()).filter_map(|(row, at)| Some((row, own.get(at)?.clone()))))
                }
            }
        }
        all
    }
}

fn match_rows(first: &Index, other: &Index) -> Result<Option<Arc<[u64]>>> {
    let has_no_ids = |index: &Index| matches!(index.keys, Keys::Positions | Keys::Files(_));
    if has_no_ids(first) || has_no_ids(other) || first.keys == other.keys {
        if first.rows == other.rows {
            return Ok(None);
        }
        let (path, rows) = (first.path.display(), other.rows);
        let error = Error::input(format!("this file has {rows} samples or sequences, but `{path}` has {}", first.rows));
        return Err(error.hint("files without ids are joined by position").in_file(&other.path));
    }
    let unmatched = |has: &Index, lacks: &Index, row: usize| {
        let (key, path) = (has.key(row), lacks.path.display());
        has.place(Error::input(format!("the id {key} is missing from `{path}`")), row)
    };
    let mut rows: HashMap<String, u64> = (0..other.rows).map(|row| (other.key(row), row as u64)).collect();
    let order = (0..first.rows).map(|row| rows.remove(&first.key(row)).ok_or_else(|| unmatched(first, other, row)));
    let order = order.collect::<Result<_>>()?;
    rows.into_values().min().map_or(Ok(Some(order)), |row| Err(unmatched(other, first, row as usize)))
}
