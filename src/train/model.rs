//! A model file: a network, with what else is needed to use it alone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::DEFAULT_MINIBATCH;
use crate::cntk::{self, Imported};
use crate::data::{Preprocessing, Size};
use crate::diag::{Error, Result};
use crate::generate::Settings;
use crate::network::{Network, TensorFile, is_safetensors, not_a_model};

const USAGE_KEY: &str = "training";
const PREPROCESSING_KEY: &str = "preprocessing";

#[derive(Serialize, Deserialize)]
#[serde(remote = "Size", rename_all = "lowercase")]
enum StoredSize {
    Samples(usize),
    Sequences(usize),
}

/// How a model was trained, as far as evaluating it needs to know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The loss, and then the metrics.
    pub criteria: Vec<String>,
    #[serde(with = "StoredSize")]
    pub minibatch: Size,
    pub step: u64,
    /// The experiment's `[generate]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<Settings>,
}

impl Default for Usage {
    fn default() -> Self {
        Self { criteria: Vec::new(), minibatch: DEFAULT_MINIBATCH, step: 0, generation: None }
    }
}

#[derive(Clone)]
pub struct Model {
    pub network: Network,
    pub preprocessing: Preprocessing,
    pub usage: Usage,
}

impl From<&Imported> for Model {
    fn from(Imported { network, criteria, fields, .. }: &Imported) -> Self {
        let inputs = network.inputs().iter().map(|input| input.name().into()).collect();
        let minibatch = Size::Sequences(cntk::MINIBATCH_SEQUENCES);
        let usage = Usage { criteria: criteria.clone(), minibatch, ..Usage::default() };
        Self { network: network.clone(), preprocessing: Preprocessing::of_cntk_model(inputs, fields), usage }
    }
}

impl Model {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.to_file()?.to_bytes()
    }

    pub fn to_file(&self) -> Result<TensorFile> {
        let usage = serde_json::to_string(&self.usage).map_err(|error| Error::run(error.to_string()))?;
        let extra = [(USAGE_KEY.into(), usage), (PREPROCESSING_KEY.into(), self.preprocessing.to_json())];
        self.network.to_file(&BTreeMap::from(extra))
    }

    /// Reads one of Tallow's files or one of CNTK's. The caller attaches the file's name to errors.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::with_remarks(bytes).map(|(model, _)| model)
    }

    /// [`Model::from_bytes`], with what the user should know about a translation.
    pub fn with_remarks(bytes: &[u8]) -> Result<(Self, Vec<String>)> {
        match () {
            () if is_safetensors(bytes) => Ok((Self::from_safetensors(bytes)?, Vec::new())),
            () if cntk::is_model(bytes) => {
                cntk::import(bytes).map(|imported| (Self::from(&imported), imported.remarks))
            }
            () => Err(not_a_model(bytes)),
        }
    }

    fn from_safetensors(bytes: &[u8]) -> Result<Self> {
        let (network, extra) = Network::from_bytes(bytes)?;
        let preprocessing = extra.get(PREPROCESSING_KEY).map(|json| Preprocessing::from_json(json)).transpose()?;
        let usage = extra.get(USAGE_KEY).map(|json| serde_json::from_str(json)).transpose();
        let usage = usage.map_err(|error| Error::input(format!("the model's metadata is damaged: {error}")))?;
        Ok(Self { network, preprocessing: preprocessing.unwrap_or_default(), usage: usage.unwrap_or_default() })
    }
}
