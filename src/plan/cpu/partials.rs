//! A sum over rows, kept apart for each share of them so that its rounding does not depend on the threads.

use candle_core::{DType, Device};

use crate::diag::Result;
use crate::kernels::{Buffer, Fold, Isa, Region, fold_rows};
use crate::plan::frame::Window;

pub struct Partials {
    fold: Fold,
    width: usize,
    shares: usize,
    memory: Option<Buffer>,
}

impl Partials {
    pub fn new(fold: Fold, width: usize) -> Self {
        Self { fold, width, shares: 0, memory: None }
    }

    /// No two shares have a pair of cache lines in common.
    fn pitch(&self) -> usize {
        self.width.next_multiple_of(32) + 16
    }

    pub fn make_room(&mut self, shares: usize) -> Result<()> {
        self.shares = shares;
        if self.memory.as_ref().is_none_or(|memory| memory.len() < shares * self.pitch()) {
            self.memory = Some(Buffer::zeros(shares * self.pitch(), DType::F32, &Device::Cpu)?);
        }
        Ok(())
    }

    fn all(&self) -> Region<'_> {
        self.memory.as_ref().expect("room is made before the first piece").region().part(0..self.shares * self.pitch())
    }

    pub fn of(&self, window: &Window) -> Region<'_> {
        self.all().row(window.share, self.pitch()).part(0..self.width)
    }

    pub fn total(&self, isa: Isa) -> Region<'_> {
        let first = self.all().part(0..self.width);
        fold_rows(isa, self.fold, self.all(), self.pitch(), first);
        first
    }
}
