//! What is worth saying before a run: settings that are valid, but likely not what was meant.

use super::Experiment;
use crate::data::{Dataset, Size, TRAINING_READER};
use crate::diag::{Diagnostic, Error, quoted};
use crate::inspect::counting_ignored;
use crate::learn::Rule;
use crate::network::Network;
use crate::train::Phase;

/// A last minibatch that is this many times smaller than the others is mostly noise.
const TINY_SHARE: u64 = 8;

impl Experiment {
    /// A metric over a whole pass has no other use than to be reported.
    pub(super) fn unreported_metrics(&self, network: &Network) -> Vec<Diagnostic> {
        let is_metric = |name: &str| network.computed(name).is_ok_and(|node| node.pass_metric().is_some());
        let idle = self
            .definition
            .entries
            .iter()
            .filter(|key| is_metric(&key.name) && !self.training.criteria.contains(&key.name));
        let warnings =
            idle.map(|key| Error::input(format!("the metric `{}` is not reported", key.name)).at(key.span.clone()));
        warnings.flat_map(|warning| warning.hint("add it to `training.metrics`").diagnostics).collect()
    }

    pub(super) fn counted_though_ignored(&self, network: &Network, data: &Dataset) -> Vec<Diagnostic> {
        let warning = |mask: &str| {
            let function = counting_ignored(network, &self.training.criteria, mask)?;
            let warning = Error::input(format!("`{function}` does not leave out the ignored pixels of `{mask}`"));
            let hint = "`cross_entropy`, `mean_iou` and `recall(…, average='micro')`, which is the accuracy, do";
            Some(warning.hint(hint).in_file(&self.source.path).diagnostics)
        };
        data.masks_with_ignored_pixels().filter_map(warning).flatten().collect()
    }

    /// A reader may have any name, so `[readers.valid]` is no mistake, but its author expects a validation.
    pub(super) fn unused_readers(&self) -> impl Iterator<Item = Diagnostic> {
        let is_split =
            |name: &str| self.readers.0.values().flat_map(|reader| &reader.split).any(|split| split.from == name);
        let phases = Phase::ALL.map(Phase::name);
        let unused = self.readers.0.iter().filter(move |(name, _)| !phases.contains(&name.as_str()) && !is_split(name));
        unused.flat_map(move |(name, reader)| {
            let warning = Error::input(format!("training does not use the reader `{name}`")).at(reader.span.clone());
            warning.hint(format!("it uses those called {}", quoted(&phases))).diagnostics
        })
    }

    /// Steps that train nothing, never reach their rate, or undo an epoch's work.
    pub(super) fn poor_steps(&self, network: &Network, data: &Dataset) -> Vec<Diagnostic> {
        let (Some(learning), training) = (&self.learning, &self.training) else { return Vec::new() };
        let mut warnings = Vec::new();
        let is_idle = learning.divide(network, false).is_ok_and(|(learner, _)| learner.groups.is_empty());
        if is_idle && !network.parameters().is_empty() {
            warnings.push(Error::input("every parameter is frozen, so nothing is trained"));
        }
        // With sequences, the number of steps is not known beforehand.
        if let ([Size::Samples(size) | Size::Sequences(size)], true) =
            (training.minibatch.values(), data.samples() == data.sequences())
        {
            let (size, epoch) = (
                training.accumulate.get().saturating_mul(*size as u64),
                training.epoch_samples.map_or(data.samples(), u64::from),
            );
            let (settings, rest, warmup) = (learning.method.settings, epoch % size, learning.schedule.warmup_steps);
            if settings.rule == Rule::Sgd
                && settings.reference_minibatch.is_none()
                && epoch > size
                && (1..=size / TINY_SHARE).contains(&rest)
            {
                let warning = Error::input(format!(
                    "each epoch ends with a full step on only {rest} of {size} samples, which can undo much"
                ));
                warnings.push(warning.hint(format!("`training.epoch_size = {}` avoids that", epoch - rest)));
            }
            let steps = training.epochs.map(|epochs| epoch.div_ceil(size).saturating_mul(epochs.get()));
            if let Some(steps) = steps.filter(|&steps| steps < warmup) {
                let warning = Error::input(format!("the run ends after {steps} of the warm-up's {warmup} steps"));
                warnings.push(warning.hint("it never reaches its rate; shorten `learner.schedule.warmup`"));
            }
        }
        warnings.into_iter().flat_map(|warning| warning.in_file(&self.source.path).diagnostics).collect()
    }

    /// Says how samples and sequences relate, since a size that is meant as the one and read as the other is far off.
    pub fn describe_minibatch(&self, data: &Dataset) -> String {
        self.describe_minibatch_of(data.samples(), data.sequences())
    }

    /// The same, for data of so many samples and sequences.
    pub fn describe_minibatch_of(&self, samples: u64, sequences: u64) -> String {
        let length = samples as f64 / sequences as f64;
        if let Some(steps) = self.readers.0.get(TRAINING_READER).and_then(|reader| reader.truncate) {
            let lanes = self.training.minibatch.at(1).lanes(steps) as u64;
            let per_epoch =
                self.training.epoch_samples.map_or(sequences, |size| (size.get() as f64 / length).ceil() as u64);
            let idle = format!(" But an epoch has only about {per_epoch} sequences, so the other lanes stay empty.");
            return format!(
                "A minibatch is {lanes} lanes of {steps} steps.{}",
                if per_epoch < lanes { &idle } else { "" }
            );
        }
        match *self.training.minibatch.at(1) {
            Size::Samples(samples) => format!(
                "A minibatch of {samples} samples is about {:.0} sequences, which have {length:.1} samples on average.",
                (samples as f64 / length).max(1.0)
            ),
            Size::Sequences(sequences) => {
                format!("A minibatch of {sequences} sequences is about {:.0} samples.", sequences as f64 * length)
            }
        }
    }
}
