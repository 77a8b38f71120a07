//! Reads the `.model` files of CNTK 2 as networks of Tallow's own functions.
//!
//! ```text
//! bytes ─message─▶ dictionaries ─saved─▶ one flat graph ─rules─▶ a formula for each node ─keys─▶ a definition
//! ```
//!
//! The result is an ordinary definition with values, so nothing after this module knows of CNTK. Shapes are not
//! inferred here: axes are written from the end, and [`Network::new`] checks the outcome like any other network.

mod formula;
mod idioms;
mod keys;
mod layers;
mod leaves;
mod message;
mod operations;
mod pattern;
mod saved;
mod sequences;
mod windows;

use self::formula::Formula;
use self::saved::{Id, Saved};
use crate::diag::{Error, Result};
use crate::network::{Network, is_safetensors};

/// How many sequences or samples are computed together, since a model file does not say.
pub const MINIBATCH_SEQUENCES: usize = 64;

pub struct Imported {
    pub network: Network,
    /// The loss, and then the metrics, where the file has them.
    pub criteria: Vec<String>,
    /// For each input whose name cannot be a key: the key, and that name.
    pub fields: Vec<(String, String)>,
    /// What the user should know about the translation.
    pub remarks: Vec<String>,
}

/// Whether `bytes` begin as a model of CNTK 2 does.
pub fn is_model(bytes: &[u8]) -> bool {
    message::has_signature(bytes) && !is_safetensors(bytes)
}

/// The caller attaches the file's name to errors.
pub fn import(bytes: &[u8]) -> Result<Imported> {
    let saved = Saved::read(bytes)?;
    let written = keys::write(&saved)?;
    let network = Network::new(written.definition, saved.dtype(), 1)
        .map_err(|error| error.within("this CNTK model cannot be translated"))?;
    for (name, id) in &written.weights {
        let variable = network.variable(name)?;
        let value = saved[*id].tensor()?.to_dtype(network.dtype().storage())?;
        variable.set_value(&value.reshape(variable.shape()).unwrap_or(value))?;
    }
    Ok(Imported { network, criteria: written.criteria, fields: written.fields, remarks: leaves::remarks(&saved) })
}

/// What computes a node: the largest piece of the graph that ends there and has a function of its own.
fn translate(saved: &Saved, id: Id) -> Result<Formula> {
    let rules = [layers::recognize, sequences::recognize, idioms::recognize];
    match rules.iter().find_map(|rule| rule(saved, id)) {
        Some(formula) => Ok(formula),
        None => operations::translate(saved, id).map_err(|error| error.within(saved[id].describe())),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("this CNTK model is damaged: {cause}")).hint("if it was copied or downloaded, fetch it again")
}
