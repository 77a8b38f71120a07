//! Decoding and transforming images on threads of their own, one minibatch ahead of the training step.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, sync_channel};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::order::Pick;
use super::pack::{Real, Slice};
use crate::data::dataset::Dataset;
use crate::data::image::Gallery;
use crate::diag::{Place, Result};
use crate::minibatch::{Stream, Values};

/// Apart from the engine's pool, in which a step must never wait behind a decoder.
static DECODERS: LazyLock<ThreadPool> = LazyLock::new(|| {
    let builder = ThreadPoolBuilder::new().thread_name(|number| format!("decoder {number}"));
    builder.build().expect("the system can start threads")
});

pub struct Pictures {
    dataset: Dataset,
    augment: bool,
    /// By turn and channel.
    pending: BTreeMap<(u64, usize), Receiver<Result<Vec<u8>>>>,
}

impl Pictures {
    pub fn new(dataset: Dataset, augment: bool) -> Self {
        Self { dataset, augment, pending: BTreeMap::new() }
    }

    /// Appends the images of `slices`, and starts on the `upcoming` ones.
    pub fn pack(
        &mut self,
        slices: &[Slice],
        upcoming: impl Iterator<Item = Pick>,
        channel: usize,
        to: &mut Stream,
    ) -> Result<()> {
        if let Some(first) = slices.first() {
            self.pending = self.pending.split_off(&(first.pick.turn, 0));
        }
        slices.iter().map(|slice| slice.pick.clone()).chain(upcoming).for_each(|pick| self.start(&pick, channel));
        let gallery = self.dataset.0.channels[channel].gallery.as_ref().expect("the channel has images");
        for Slice { pick, .. } in slices {
            let rendered = self.pending.remove(&(pick.turn, channel)).and_then(|image| image.recv().ok());
            let planes = rendered.expect("a decoder answers").map_err(|error| {
                match self.dataset.locate(pick.block.ids.get(pick.sequence)) {
                    Some(Place::File { path, line: Some(line) }) => error.on_line(path, line),
                    _ => error,
                }
            })?;
            match &mut to.values {
                Values::F32(values) => append(gallery, &planes, values),
                Values::F64(values) => append(gallery, &planes, values),
            }
        }
        Ok(())
    }

    fn start(&mut self, pick: &Pick, channel: usize) {
        self.pending.entry((pick.turn, channel)).or_insert_with(|| {
            let (contents, view) = (&self.dataset.0, &pick.block.views[channel]);
            let gallery = contents.channels[channel].gallery.clone().expect("the channel has images");
            let number = view.column.codes()[view.span(pick.sequence).start] as usize;
            // The seed leaves out the channel, so that an image and its mask are cropped and mirrored alike.
            let seed = self.augment.then(|| contents.seed.named("augmentation").numbered(pick.turn));
            let (sender, receiver) = sync_channel(1);
            DECODERS.spawn_fifo(move || drop(sender.send(gallery.render(number, seed))));
            receiver
        });
    }
}

fn append<T: Real>(gallery: &Gallery, planes: &[u8], to: &mut Vec<T>) {
    to.extend(planes.iter().zip(&gallery.mean).map(|(&value, mean)| T::from(f32::from(value) - mean)));
}
