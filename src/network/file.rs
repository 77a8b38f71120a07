//! Model files: safetensors, with the definition as JSON under one metadata key, so that equal models are equal bytes.

use std::collections::BTreeMap;

use safetensors::SafeTensors;
use serde::{Deserialize, Serialize};

use super::{Definition, Network, TensorFile};
use crate::diag::{Error, Result, bail};
use crate::dtype::DType;

const METADATA_KEY: &str = "tallow";
const FORMAT_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u64,
    dtype: DType,
    seed: u64,
    network: Definition,
    extra: BTreeMap<String, String>,
}

/// What [`Network::load_values`] found.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub loaded: Vec<String>,
    /// Variables that the file lacks.
    pub missing: Vec<String>,
    /// Tensors of the file that match no variable.
    pub unused: Vec<String>,
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("this is not a whole safetensors file: {cause}"))
        .hint("if it was copied or downloaded, fetch it again")
}

impl Network {
    /// A safetensors file of the stored variables. Its metadata has a format version, the definition and `extra`.
    pub fn to_file(&self, extra: &BTreeMap<String, String>) -> Result<TensorFile> {
        let header = Header {
            format_version: FORMAT_VERSION,
            dtype: self.dtype(),
            seed: self.0.seed,
            network: self.definition().clone(),
            extra: extra.clone(),
        };
        let header = serde_json::to_string(&header).map_err(|error| Error::run(error.to_string()))?;
        let values = self.with_values().map(|variable| Ok((variable.name().to_owned(), variable.content()?)));
        TensorFile::new(values.collect::<Result<_>>()?, Some((METADATA_KEY.into(), header)))
    }

    /// The bytes of [`Network::to_file`].
    pub fn to_bytes(&self, extra: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        self.to_file(extra)?.to_bytes()
    }

    /// The reverse of [`Network::to_bytes`]. The caller attaches the file's name to errors.
    pub fn from_bytes(bytes: &[u8]) -> Result<(Self, BTreeMap<String, String>)> {
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let Some(text) = metadata.metadata().as_ref().and_then(|metadata| metadata.get(METADATA_KEY)) else {
            return Err(Error::input("this file has weights but no network, so it is not a Tallow model")
                .hint("to start from its weights, name it as `training.init`"));
        };
        let header: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
        if let Some(version) = header["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION) {
            return Err(Error::input(format!(
                "this model has format version {version}, but this Tallow reads up to {FORMAT_VERSION}"
            ))
            .hint("open it with a newer Tallow"));
        }
        let header: Header = serde_json::from_value(header).map_err(damaged)?;
        let network = Self::new(header.network, header.dtype, header.seed)?;
        if let Some(name) = network.load_values(bytes)?.missing.iter().find(|name| !network.0.statistics.contains(name))
        {
            bail!("this model lacks the values of `{name}`");
        }
        Ok((network, header.extra))
    }

    /// Sets the stored variables that the safetensors file `bytes` has by name, converting the dtype.
    /// A wrong shape is an error.
    pub fn load_values(&self, bytes: &[u8]) -> Result<Loaded> {
        self.load_renamed(bytes, &[])
    }

    /// Sets the stored variables that `other` has values for, by name.
    pub fn take_values(&self, other: &Self) -> Result<Loaded> {
        let mut given: BTreeMap<String, _> = other.with_values().map(|value| (value.name().into(), value)).collect();
        let mut report = Loaded::default();
        for variable in self.stored() {
            let Some(value) = given.remove(variable.name()) else {
                report.missing.push(variable.name().into());
                continue;
            };
            variable.set_value(&value.value()?.to_dtype(self.dtype().storage())?)?;
            report.loaded.push(variable.name().into());
        }
        Ok(Loaded { unused: given.into_keys().collect(), ..report })
    }
}
