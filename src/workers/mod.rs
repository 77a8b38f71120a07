//! Several workers, and what they exchange. Nothing here knows graphs.
//!
//! A [`Communicator`] only carries parcels. All arithmetic is done above it, in the order of the ranks, so a run has the
//! same bits on threads as on MPI. Every worker begins the same exchanges in the same order, and no wait outlasts the
//! failure of another worker. Workers with a GPU each leave their exact sums to NCCL.

mod bucket;
mod launch;
#[cfg(feature = "mpi")]
mod over_mpi;
#[cfg(feature = "cuda")]
mod over_nccl;
mod over_threads;
mod parcel;
mod rows;
mod team;

pub(crate) use self::bucket::{Bucket, Coding, Member, Residuals, sum_tensors};
pub use self::launch::{Launch, Ranks, as_follower, ranks};
pub use self::parcel::Parcel;
pub(crate) use self::rows::RowBucket;
pub use self::team::{Team, Traffic};
use crate::diag::Result;

/// Carries parcels between workers: threads, or MPI ranks.
///
/// No call waits for another worker, and parcels may overtake each other.
pub trait Communicator: Send {
    /// This worker's number, from 0.
    fn rank(&self) -> usize;

    fn size(&self) -> usize;

    /// Starts to send to another worker.
    fn send(&mut self, to: usize, parcel: Parcel);

    /// Moves transfers along, and returns a parcel that has arrived, with its sender. Fails once a worker is lost.
    fn receive(&mut self) -> Result<Option<(usize, Parcel)>>;

    /// Whether a parcel on its way still needs calls of [`Communicator::receive`] here to get any further.
    fn is_sending(&self) -> bool;
}
