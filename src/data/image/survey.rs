//! Looking into many files on all cores, each of them once.

use std::collections::HashMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::files::ImageFiles;
use super::mask::{Inventory, MaskFile};
use super::picture::Pair;
use crate::data::watch::Watch;
use crate::diag::Result;

/// The files between two reports of progress.
const BATCH_FILES: usize = 256;

#[derive(Default)]
pub struct Surveyor {
    files: ImageFiles,
    masks: HashMap<String, Result<Arc<Inventory>>>,
    sizes: HashMap<String, Result<Pair>>,
}

impl Surveyor {
    pub fn masks(&mut self, paths: &[&str], watch: &Watch) -> Result<Vec<Result<Arc<Inventory>>>> {
        let read = |path: &str| MaskFile::read(&self.files, path).map(|mask| Arc::new(mask.inventory));
        visit(&mut self.masks, &self.files, paths, ("Reading the masks", watch), read)
    }

    pub fn sizes(&mut self, paths: &[&str], watch: &Watch) -> Result<Vec<Result<Pair>>> {
        visit(&mut self.sizes, &self.files, paths, ("Measuring the images", watch), |path| self.files.size(path))
    }
}

fn visit<T: Clone + Send>(
    known: &mut HashMap<String, T>,
    files: &ImageFiles,
    paths: &[&str],
    (task, watch): (&str, &Watch),
    read: impl Fn(&str) -> T + Sync,
) -> Result<Vec<T>> {
    let new: Vec<&str> = paths.iter().copied().filter(|&path| !known.contains_key(path)).collect();
    let bytes = |paths: &[&str]| paths.iter().map(|path| files.length(path).unwrap_or(0)).sum::<u64>();
    let (mut done_bytes, total_bytes) = (0, bytes(&new));
    for batch in new.chunks(BATCH_FILES) {
        known.par_extend(batch.par_iter().map(|&path| (path.to_owned(), read(path))));
        done_bytes += bytes(batch);
        watch.report(task, done_bytes, Some(total_bytes))?;
    }
    Ok(paths.iter().map(|&path| known[path].clone()).collect())
}
