//! A sum of rows into a large table, which is the gradient of a sparse product.
//!
//! Workers send the rows with their places, and each adds those of all. Where that is more traffic than a sum of whole
//! tables, they make the sum instead.

use std::sync::Mutex;

use super::bucket::Journey;
use super::parcel::words_for;
use super::{Bucket, Coding, Member, Team};
use crate::diag::{Result, locked};
use crate::kernels::exchange::{Real, add_into, add_rows};
use crate::minibatch::Stream;

pub struct RowBucket {
    team: Team,
    /// The table's rows, and the elements of each.
    shape: [usize; 2],
    /// How many vectors over the table's rows each sample consists of.
    per_sample: usize,
    table: Member,
    tables: Bucket,
    /// `None` if whole tables were sent last.
    rows: Mutex<Option<Journey>>,
}

impl RowBucket {
    /// `coding` is for whole tables; rows are always exact.
    pub fn new(team: &Team, shape: [usize; 2], per_sample: usize, coding: Coding) -> Self {
        let table = Member::new(&shape, coding);
        let tables = Bucket::new(team, vec![table.clone()]);
        Self { team: team.clone(), shape, per_sample, table, tables, rows: Mutex::default() }
    }

    #[cfg(feature = "cuda")]
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The bucket for whole tables.
    #[cfg(feature = "cuda")]
    pub fn tables(&self) -> &Bucket {
        &self.tables
    }

    /// Begins the round for `xᵀ · rows`. A worker without samples has neither.
    pub fn send<T: Real>(&self, own: Option<(&[T], &Stream)>) -> Result<()> {
        let (rows, (places, scales)) = own.map(|(rows, x)| (rows, self.entries::<T>(x))).unwrap_or_default();
        let words = 3 + words_for::<T>(rows.len()) + places.len() + words_for::<T>(scales.len());
        let of_all: u64 = self.team.gather(&[words as u64])?.concat().iter().sum();
        // Each worker gets all rows, but only a stripe of each table and then all sums.
        let as_rows = of_all as usize <= 2 * self.table.words::<T>(self.table.elements());
        *locked(&self.rows) = as_rows.then(|| {
            let mut draft = self.team.draft(words);
            draft.list(&places);
            draft.list(&scales);
            draft.list(rows);
            Journey::new(self.team.begin(vec![draft], None))
        });
        if !as_rows {
            let mut table = vec![T::zero(); self.table.elements()];
            add_rows(&places, &scales, self.shape[1], rows, &mut table);
            self.tables.send(Some(&[&table]));
        }
        Ok(())
    }

    /// For each entry of `x`: the row that it takes and the row of the table that it names; and its value.
    fn entries<T: Real>(&self, x: &Stream) -> (Vec<[u32; 2]>, Vec<T>) {
        let (length, per_sample) = (self.shape[0], self.per_sample);
        let entries = (0..x.sparse_row_count()).flat_map(|sample| {
            x.sparse_row(sample).map(move |(index, value)| {
                ([(sample * per_sample + index / length) as u32, (index % length) as u32], T::from_f64(value))
            })
        });
        entries.unzip()
    }

    pub fn wait(&self) -> Result<()> {
        locked(&self.rows).as_mut().map_or_else(|| self.tables.wait(), |journey| journey.wait(&self.team))
    }

    /// Adds the result to `table`, after [`RowBucket::wait`].
    pub fn add_to<T: Real>(&self, table: &mut [T]) {
        let Some(journey) = &*locked(&self.rows) else {
            let mut sums = vec![T::zero(); table.len()];
            self.tables.read(0, &mut sums);
            return add_into(&sums, table);
        };
        for mut reader in journey.parcels.iter().map(|parcel| parcel.reader(0)) {
            add_rows(reader.list(), reader.list(), self.shape[1], reader.list(), table);
        }
    }
}
