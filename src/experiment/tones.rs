//! The range of a network's output that is an image, so that it can be written as one.

use super::Target;
use crate::data::write::Tones;
use crate::diag::Result;
use crate::dtype::DType;
use crate::engine::{Engine, Evaluator};
use crate::inspect::Pairing;
use crate::minibatch::{Minibatch, Stream, Values};
use crate::train::reader_inputs;

impl Target {
    /// If the loss compares `node` with something made from an image alone, such as `clean / 255`: what that makes of
    /// black and of white.
    pub fn tones(&self, node: &str, engine: &Engine) -> Result<Option<Tones>> {
        let preprocessing = self.loader.preprocessing();
        let pairing = Pairing::find(&self.network, &self.usage.criteria, preprocessing);
        let Some(Pairing { network, target, .. }) = pairing.filter(|pairing| pairing.output.name() == node) else {
            return Ok(None);
        };
        let mut evaluator = Evaluator::new(engine, &network, &[], &[target.name().into()])?;
        let [source] = &reader_inputs(evaluator.inputs())[..] else { return Ok(None) };
        let Some(tones) = preprocessing.tones(source) else { return Ok(None) };
        let both = [tones.black, tones.white].concat();
        let values = match network.dtype() {
            DType::F64 => Values::F64(both),
            _ => Values::F32(both.into_iter().map(|value| value as f32).collect()),
        };
        let streams = vec![Stream { values, ..Stream::default() }];
        let minibatch = Minibatch { streams, ids: vec![0, 1], draws: vec![0, 1], ..Minibatch::default() };
        let Some(evaluation) = evaluator.evaluate(&minibatch)? else { return Ok(None) };
        let mut black = evaluation.outputs[0].stream.values.to_f64();
        let white = black.split_off(black.len() / 2);
        let are_apart = black.iter().zip(&white).all(|(black, white)| (white - black).is_normal());
        Ok(are_apart.then_some(Tones { black, white, is_bgr: tones.is_bgr }))
    }
}
