//! What another thread has been asked for.

use crate::diag::{Error, Result};

#[derive(Default)]
pub enum Asked<T> {
    #[default]
    Not,
    /// With the share that is done, if that is known.
    Waiting(Option<f32>),
    Given(T),
    Failed(Error),
    Cancelled,
}

impl<T> Asked<T> {
    pub fn given(&self) -> Option<&T> {
        if let Self::Given(answer) = self { Some(answer) } else { None }
    }

    /// Becomes `Waiting`, and returns true, if it has not been asked for yet.
    pub fn begin(&mut self) -> bool {
        let is_new = matches!(self, Self::Not);
        if is_new {
            *self = Self::Waiting(None);
        }
        is_new
    }

    pub fn advance(&mut self, fraction: f32) {
        if let Self::Waiting(done) = self {
            *done = Some(fraction);
        }
    }
}

impl<T> From<Result<T>> for Asked<T> {
    fn from(result: Result<T>) -> Self {
        result.map_or_else(Self::Failed, Self::Given)
    }
}
