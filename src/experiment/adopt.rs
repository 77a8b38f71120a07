//! Makes an experiment out of a model file.

use std::fmt::Write;
use std::path::Path;

use toml_edit::{Array, Key, Value};

use super::templates::{check_is_free, path_from};
use crate::cntk::{self, Imported};
use crate::data::Format;
use crate::data::explore::Guess;
use crate::diag::Result;
use crate::network::{Network, Term};
use crate::run::files;
use crate::run::{EXPERIMENT_FILE, MODEL_FILE};
use crate::train::Model;

const WEIGHTS_FILE: &str = "weights.safetensors";
/// Longer keys do not push the others' expressions to the right.
const WIDEST_ALIGNED: usize = 16;

const TO_TRAIN: &str = r#"
# To train on, give `[network]` a loss if it has none, name it as
# `training.loss`, and add:
#
# [readers.train]
# path = "train.ctf"
#
# [learner]
# kind = "adam"
# learning_rate = 0.0001
"#;

const OF_IMAGES: &str = r#"#
# CNTK read images as BGR. Give an image stream `channels = "bgr"`.
"#;

/// Writes into `folder`, which must be new or empty, an experiment that predicts what the model in the file `model` does.
/// A CNTK model is written out key by key; one of Tallow's becomes the `base`, which keeps its preprocessing. `data`
/// becomes the test reader's file. Returns the description, and what the user should know.
pub fn create_for_model(folder: &Path, model: &Path, data: Option<&Path>) -> Result<(String, Vec<String>)> {
    check_is_free(folder)?;
    let bytes = files::read(model)?;
    let is_table = |data: &&Path| Format::of(data).is_some_and(Format::is_table);
    let table = data.filter(is_table).map(|table| Guess::of(table, None)).transpose()?;
    let data = data.map(|data| path_from(folder, data)).transpose()?;
    let description = format!("The model of {}", model.file_name().unwrap_or_default().display());
    let mut text = format!("description = {}\n", Value::from(&description));
    let (name, weights, remarks) = if cntk::is_model(&bytes) {
        let mut imported = cntk::import(&bytes).map_err(|error| error.in_file(model))?;
        let (columns, remark) = table.map(|table| columns(&imported.network, &table)).unzip();
        text += &written_out(&imported, &(reader(data.as_deref(), &imported.fields) + &columns.unwrap_or_default()));
        imported.remarks.extend(remark);
        (WEIGHTS_FILE, Model::from(&imported).to_bytes()?, imported.remarks)
    } else {
        let Model { network, usage, .. } = Model::from_bytes(&bytes).map_err(|error| error.in_file(model))?;
        text += &format!("dtype = {}\nbase = \"{MODEL_FILE}\"\n", serde_json::json!(network.dtype()));
        text += "\n# The base's nodes are in scope here.\n[network]\n\n[training]\n";
        text += &(criteria(&usage.criteria) + &reader(data.as_deref(), &[]));
        (MODEL_FILE, bytes, Vec::new())
    };
    files::fill_folder(folder, &[(name.as_ref(), &weights), (EXPERIMENT_FILE.as_ref(), text.as_bytes())])?;
    Ok((description, remarks))
}

fn written_out(Imported { network, criteria: names, .. }: &Imported, reader: &str) -> String {
    let definition = network.definition();
    let mut text = format!("dtype = {}\n", serde_json::json!(network.dtype()));
    if !definition.outputs.is_empty() {
        text += &format!("# What `tallow predict` prints.\noutputs = {}\n", Array::from_iter(&definition.outputs));
    }
    text += "\n# Each weight is loaded by its name, which begins with its key.\n[network]\n";
    let keys: Vec<String> = definition.entries.iter().map(|entry| Key::new(&entry.name).to_string()).collect();
    let width = keys.iter().map(|key| key.chars().count()).filter(|&width| width <= WIDEST_ALIGNED).max().unwrap_or(0);
    for (key, entry) in keys.iter().zip(&definition.entries) {
        if let Term::Text(expression) = &entry.term {
            let _ = writeln!(text, "{key:width$} = {}", Value::from(expression));
        }
    }
    text += &format!("\n[training]\ninit = \"{WEIGHTS_FILE}\"\n{}", criteria(names));
    text += &format!("minibatch = {{ sequences = {} }}\n{reader}{TO_TRAIN}", cntk::MINIBATCH_SEQUENCES);
    text + if network.inputs().iter().any(|input| matches!(input.shape(), [3, _, _])) { OF_IMAGES } else { "" }
}

fn criteria(names: &[String]) -> String {
    let Some((loss, metrics)) = names.split_first() else { return String::new() };
    format!("loss = {}\nmetrics = {}\n", Value::from(loss), Array::from_iter(metrics))
}

/// The line that feeds the model's input from a table, where the number of columns leaves no doubt, and a remark on it.
fn columns(network: &Network, table: &Guess) -> (String, String) {
    let names: Vec<String> = table.fields().into_iter().map(|(name, _)| name).collect();
    match &network.inputs()[..] {
        [input] if input.shape().iter().product::<usize>() == names.len() => (
            format!("streams.{}.columns = {}\n", Key::new(input.name()), Array::from_iter(&names)),
            format!("The table's columns feed `{}` in their order. Check that the model was trained so.", input.name()),
        ),
        _ => (
            String::new(),
            "First say which columns feed each input, with `streams.INPUT.columns` in `[readers.test]`.".into(),
        ),
    }
}

/// The test reader, if there is anything to say of it.
fn reader(data: Option<&Path>, fields: &[(String, String)]) -> String {
    if data.is_none() && fields.is_empty() {
        return String::new();
    }
    let stream =
        |(key, field): &(String, String)| format!("streams.{}.field = {}\n", Key::new(key), Value::from(field));
    let path = Value::from(data.map_or("test.ctf".into(), Path::to_string_lossy).as_ref());
    format!("\n[readers.test]\npath = {path}\n{}", fields.iter().map(stream).collect::<String>())
}
