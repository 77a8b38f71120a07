//! A scratch file for parsed chunks that do not fit in memory, so that text is parsed only once.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use crate::data::cache;
use crate::data::column::{Column, Spans, View, with_cells};
use crate::diag::{Error, Result};

#[derive(Default)]
pub struct Spill {
    file: Mutex<Option<File>>,
}

/// A view whose vectors have been moved to the file.
pub struct Spilled {
    column: Column,
    spans: Spans,
    offset: u64,
    vector_bytes: Vec<usize>,
}

trait Vector {
    fn bytes(&mut self) -> &mut [u8];
    /// Replaces the content by zeros.
    fn reset(&mut self, bytes: usize);
}

impl<T: Pod> Vector for Vec<T> {
    fn bytes(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }

    fn reset(&mut self, bytes: usize) {
        *self = vec![T::zeroed(); bytes / size_of::<T>()];
    }
}

fn vectors<'a>(column: &'a mut Column, spans: &'a mut Spans) -> Vec<&'a mut dyn Vector> {
    let mut vectors: Vec<&mut dyn Vector> = match column {
        Column::Dense { cells, .. } => with_cells!(cells, values => vec![values]),
        Column::Sparse { starts, indices, cells, .. } => with_cells!(cells, values => vec![starts, indices, values]),
        Column::Codes(codes) => vec![codes],
    };
    if let Spans::Listed(spans) = spans {
        vectors.push(spans);
    }
    vectors
}

impl Spill {
    pub fn write(&self, view: View) -> Result<Spilled> {
        let (mut column, mut spans) = (Arc::unwrap_or_clone(view.column), view.spans);
        let mut guard = self.file.lock().expect("no writer panics");
        let file = match &mut *guard {
            Some(file) => file,
            none => none.insert(cache::scratch_file()?),
        };
        let offset = file.seek(SeekFrom::End(0)).map_err(|error| cache::unwritable(&error))?;
        let mut vector_bytes = Vec::new();
        for vector in vectors(&mut column, &mut spans) {
            file.write_all(vector.bytes()).map_err(|error| cache::unwritable(&error))?;
            vector_bytes.push(vector.bytes().len());
            vector.reset(0);
        }
        Ok(Spilled { column, spans, offset, vector_bytes })
    }

    pub fn read(&self, spilled: &Spilled) -> Result<View> {
        let (mut column, mut spans) = (spilled.column.clone(), spilled.spans.clone());
        let mut vectors = vectors(&mut column, &mut spans);
        vectors.iter_mut().zip(&spilled.vector_bytes).for_each(|(vector, &bytes)| vector.reset(bytes));
        let guard = self.file.lock().expect("no reader panics");
        let mut file = guard.as_ref().expect("what was spilled has a file");
        let read: io::Result<()> = file
            .seek(SeekFrom::Start(spilled.offset))
            .and_then(|_| vectors.iter_mut().try_for_each(|vector| file.read_exact(vector.bytes())));
        read.map_err(|error| Error::run(format!("cannot read from the cache: {error}")).in_file(cache::folder()))?;
        Ok(View { column: Arc::new(column), spans })
    }
}
