//! The primitives. Each file has a family's shape rules (as methods of `Var`), gradients and portable kernels.
//!
//! Everything else is composed from these. Convolution and pooling take their channels last.

mod attention;
mod cached;
mod conv;
mod exchange;
mod fold;
mod gather;
mod host;
mod map;
mod meaning;
mod metric;
mod operators;
mod peak;
mod pool;
mod product;
mod random;
mod rearrange;
mod route;
mod shape;
mod sparse;
mod squashing;

pub use attention::{Attention, AttentionGradient};
pub use cached::{Cache, Keep, Recall};
pub use conv::{Convolution, Slid, Unknown};
pub use exchange::{Cargo, Exchange, Leg};
pub use fold::Reduce;
pub use gather::Gather;
pub use host::{Dial, HostCall};
pub use map::{Map, align_rows, in_any_layout};
pub use meaning::{Cell, CellLayout, Explained, Meaning};
pub use metric::PassMetric;
pub use peak::Peak;
pub use pool::{Pool, Pooling};
pub use product::Product;
#[cfg(feature = "cuda")]
pub use product::half_of;
pub use random::Random;
pub use route::{Link, Route};
pub use shape::{Concat, Narrow, Reshape, Transpose, add_all, concat};
pub use sparse::{OneHot, Sparse};
pub use squashing::Squashing;

use crate::diag::{Error, Result};
use crate::graph::Gradients;

/// A missing gradient is an error, never a silent zero.
pub fn no_gradient<'g>(what: &str) -> Result<Gradients<'g>> {
    Err(Error::input(format!("{what} has no gradient, but the loss depends on a parameter through it"))
        .hint("wrap it in `stop_gradient(…)`, or use it only as a metric"))
}
