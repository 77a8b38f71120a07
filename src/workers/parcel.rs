//! Messages as 64-bit words, in memory that is used over and over, since fresh pages cost more than filling them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytemuck::Pod;

pub const WORD_BYTES: usize = size_of::<u64>();

/// The words that `count` values take.
pub fn words_for<T>(count: usize) -> usize {
    (count * size_of::<T>()).div_ceil(WORD_BYTES)
}

/// A message that no longer changes. Clones share it.
#[derive(Clone)]
pub struct Parcel {
    memory: Arc<Vec<u64>>,
    length: usize,
}

impl Parcel {
    /// The label, and then the contents.
    pub fn words(&self) -> &[u64] {
        &self.memory[..self.length]
    }

    /// Says which exchange it belongs to.
    pub(super) fn label(&self) -> u64 {
        self.memory[0]
    }

    /// Reads the contents, from `offset` words into them.
    pub(super) fn reader(&self, offset: usize) -> Reader<'_> {
        Reader(&self.words()[1 + offset..])
    }
}

/// Takes values out in the order in which a [`Draft`] got them.
pub struct Reader<'a>(&'a [u64]);

impl<'a> Reader<'a> {
    pub fn take<T: Pod>(&mut self, count: usize) -> &'a [T] {
        let (words, rest) = self.0.split_at(words_for::<T>(count));
        self.0 = rest;
        &bytemuck::cast_slice(words)[..count]
    }

    pub fn list<T: Pod>(&mut self) -> &'a [T] {
        let count = self.take::<u64>(1)[0];
        self.take(count as usize)
    }
}

/// A message that is being written.
pub struct Draft {
    memory: Vec<u64>,
    length: usize,
}

impl Draft {
    /// Appends room for `count` values, with arbitrary contents.
    pub fn put<T: Pod>(&mut self, count: usize) -> &mut [T] {
        let start = self.length;
        self.length += words_for::<T>(count);
        if self.length > self.memory.len() {
            self.memory.resize(self.length.next_power_of_two(), 0);
        }
        &mut bytemuck::cast_slice_mut(&mut self.memory[start..self.length])[..count]
    }

    /// Appends `values` with their number.
    pub fn list<T: Pod>(&mut self, values: &[T]) {
        self.put(1)[0] = values.len() as u64;
        self.put(values.len()).copy_from_slice(values);
    }

    /// The label, and then the contents.
    pub fn words(&mut self) -> &mut [u64] {
        &mut self.memory[..self.length]
    }
}

/// The memory of earlier parcels by size, oldest first.
#[derive(Default)]
pub struct Shelf(HashMap<usize, VecDeque<Arc<Vec<u64>>>>);

impl Shelf {
    /// An empty message that is expected to grow to `words`.
    pub fn draft(&mut self, words: usize) -> Draft {
        let size = (1 + words).next_power_of_two();
        let free = self.0.entry(size).or_default().pop_front_if(|oldest| Arc::get_mut(oldest).is_some());
        Draft { memory: free.and_then(Arc::into_inner).unwrap_or_else(|| vec![0; size]), length: 1 }
    }

    pub fn seal(&mut self, Draft { memory, length }: Draft) -> Parcel {
        let memory = Arc::new(memory);
        self.0.entry(memory.len()).or_default().push_back(memory.clone());
        Parcel { memory, length }
    }
}
