//! Writes a target as an ONNX file, with all that turns raw data into its inputs as JSON in its metadata.

use std::io::Write;
use std::path::Path;

use serde::Serialize;

use super::{Audience, Target};
use crate::data::CodedColumn;
use crate::data::write::Meaning;
use crate::diag::{Error, Result};
use crate::onnx::{self, Port};
use crate::run::files;
use crate::train::{Event, Phase, reader_inputs};

const METADATA_KEY: &str = "tallow";
const FORMAT_VERSION: u64 = 1;

/// An input or an output, with what its values stand for.
#[derive(Serialize)]
struct Described<'a> {
    #[serde(flatten)]
    port: &'a Port,
    /// The names of the classes or tokens along the last axis.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    classes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    columns: Vec<CodedColumn>,
}

impl Target {
    /// Writes `nodes`, or else the model's outputs, to `path`, and returns the inputs and the outputs of the file. The sparse
    /// inputs among `indexed` take indices. If anything cannot be exported, nothing is written.
    pub fn export(
        &mut self,
        path: &Path,
        nodes: &[String],
        indexed: &[String],
        audience: &Audience,
    ) -> Result<[Vec<Port>; 2]> {
        if path.exists() && !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) {
            let error = Error::input(format!("`{}` exists and is no ONNX file, so it is not replaced", path.display()));
            return Err(error.hint("choose a name that ends in `.onnx`"));
        }
        let nodes = self.nodes_or_outputs(nodes)?;
        let exported = onnx::export(&self.network, &nodes, indexed)?;
        self.fit_preprocessing(&nodes).unwrap_or_else(|error| {
            audience.warn(error.within("the metadata lacks what the training data decides").diagnostics);
        });
        exported.remarks.iter().for_each(|remark| audience.tell(Event::Note(remark.clone())));
        let ports = [exported.inputs.clone(), exported.outputs.clone()];
        let metadata = self.metadata(&nodes, &ports)?;
        let bytes = exported.into_bytes([(METADATA_KEY.into(), metadata)])?;
        files::save_as(path, |file| file.write_all(&bytes)).map(|()| ports)
    }

    /// An experiment that has not run has yet to learn its classes and vocabularies.
    fn fit_preprocessing(&mut self, nodes: &[String]) -> Result<()> {
        if self.usage.step > 0 || !self.readers.has(Phase::Train.name()) {
            return Ok(());
        }
        let inputs = self.network.inputs_of(&[nodes, &self.usage.criteria].concat())?;
        self.loader.input_sizes(&reader_inputs(&inputs)).map(drop)
    }

    fn metadata(&self, nodes: &[String], [inputs, outputs]: &[Vec<Port>; 2]) -> Result<String> {
        let (preprocessing, needed) = (self.loader.preprocessing(), self.network.inputs_of(nodes)?);
        let inputs = inputs.iter().map(|port| Described {
            port,
            classes: preprocessing.class_names(&port.name).unwrap_or_default().to_vec(),
            columns: preprocessing.coded_columns(&port.name),
        });
        let outputs = outputs.iter().map(|port| match self.field(&port.name, &needed).map(|field| field.meaning) {
            Ok(Meaning::Scores(classes) | Meaning::Label(classes) | Meaning::Mask { names: classes, .. }) => {
                Described { port, classes, columns: Vec::new() }
            }
            _ => Described { port, classes: Vec::new(), columns: Vec::new() },
        });
        let metadata = serde_json::json!({
            "format_version": FORMAT_VERSION,
            "inputs": inputs.collect::<Vec<_>>(),
            "outputs": outputs.collect::<Vec<_>>(),
            "preprocessing": preprocessing,
        });
        Ok(metadata.to_string())
    }
}
