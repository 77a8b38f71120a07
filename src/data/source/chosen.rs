//! Sequences that are asked for by id, rather than taken in turn.

use std::collections::HashMap;

use super::order::Pick;
use super::pack::Slice;
use super::{Delivery, Pass};
use crate::data::{Dataset, Input};
use crate::diag::{Error, Place, Result};
use crate::minibatch::Minibatch;

impl Dataset {
    /// A minibatch of the sequences with these ids, in this order, without random transforms.
    pub fn pick(&self, inputs: &[Input], ids: &[u64]) -> Result<Minibatch> {
        let (mut source, mut minibatch) = (self.source(inputs, Pass::Evaluation)?, Minibatch::default());
        source.slices = self.find(ids)?.into_iter().map(|pick| Slice { pick, steps: None }).collect();
        source.pack(&mut minibatch, Delivery::default())?;
        Ok(minibatch)
    }

    /// As [`Dataset::locate`], but an image that no list names is a place of its own.
    pub fn places(&self, ids: &[u64]) -> Vec<Option<Place>> {
        let mut places: Vec<_> = ids.iter().map(|&id| self.locate(id)).collect();
        let Some((channel, gallery)) = self.pictured() else { return places };
        for (place, Pick { block, sequence, .. }) in places.iter_mut().zip(self.find(ids).unwrap_or_default()) {
            if let Some(Place::File { path, line: None }) = place {
                let view = &block.views[channel];
                *path = gallery.path(view.column.codes()[view.span(sequence).start] as usize).into();
            }
        }
        places
    }

    fn find(&self, ids: &[u64]) -> Result<Vec<Pick>> {
        let mut found: HashMap<u64, Option<Pick>> = ids.iter().map(|&id| (id, None)).collect();
        let mut missing = found.len();
        for block_number in 0..self.0.counts.len() {
            if missing == 0 {
                break;
            }
            let block = self.block(block_number)?;
            for (sequence, id) in block.ids.iter().enumerate() {
                if let Some(slot @ None) = found.get_mut(&id) {
                    *slot = Some(Pick { block: block.clone(), block_number, sequence, turn: 0 });
                    missing -= 1;
                }
            }
        }
        let pick = |(turn, id): (u64, &u64)| match &found[id] {
            Some(pick) => Ok(Pick { turn, ..pick.clone() }),
            None => Err(Error::input(format!("the reader has no sample with the id {id}"))),
        };
        (0..).zip(ids).map(pick).collect()
    }
}
