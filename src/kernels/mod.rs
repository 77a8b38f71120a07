//! Tuned f32 kernels, and the memory that they work on. They know nothing of graphs.
//!
//! All `unsafe` code is here, behind functions that check lengths and strides. Results never depend
//! on the number of threads: work is either split so that each element has one owner, or split by shape alone.
#![allow(unsafe_code)]

mod ahead;
mod attention;
mod buffer;
mod compile;
mod conv;
#[cfg(feature = "cuda")]
pub mod cuda;
pub mod exchange;
mod func;
mod history;
mod instruction;
mod machine;
mod math;
mod matrix;
mod panels;
mod pool;
mod product;
mod program;
mod random;
mod rows;
mod simd;
mod skipping;
mod sparse;
mod sweep;
mod team;
mod threads;
mod tile;
mod update;
mod vectors;
mod window;

pub use ahead::expect;
pub use attention::{Attender, Side};
pub use buffer::{Buffer, Region};
pub use conv::Convolver;
pub use func::{Fold, Func, Half, Library};
pub use history::{History, keep, recall};
pub use matrix::Matrix;
pub use panels::Packed;
pub use pool::Pooler;
pub use product::{multiply, multiply_each, multiply_here, multiply_packed};
pub use program::Program;
pub use random::{fill_uniform, uniform};
pub use rows::{fold_rows, largest_rows, load_rows, spill_rows, take_rows};
pub use simd::{Isa, flush_denormals};
pub use sparse::SparseRows;
pub use sweep::{Access, Sweep, Term, Write};
pub use team::{each, seat, threads};
pub use threads::share;
pub use tile::TILE_ROWS;
pub use update::TableUpdater;
pub use window::{Filters, Slide, Window};
