//! Edits that add a reader or give it a file, and so take several keys at once.

use std::path::Path;

use toml_edit::Value;

use super::Form;
use crate::data::TRAINING_READER;
use crate::diag::Result;
use crate::settings::{KeyPath, edit};

const SPLIT_FRACTION: f64 = 0.1;

impl Form {
    /// The text with a new reader that is a part of the training data.
    pub fn with_split(&self, reader: &str) -> Result<String> {
        set_all(self.text().into(), reader, [("from", TRAINING_READER.into()), ("fraction", SPLIT_FRACTION.into())])
    }

    /// The text in which `reader` reads `file`. One that is new, or was a split, is read like the training reader.
    pub fn with_reader_file(&self, reader: &str, file: &Path) -> Result<String> {
        let (readers, path) = (&self.experiment.readers, ("path", self.file_value(file)));
        let own = KeyPath::of(&["readers", reader]);
        let was_split = readers.0.get(reader).map(|known| known.split.is_some());
        if was_split == Some(false) || reader == TRAINING_READER || !readers.has(TRAINING_READER) {
            return self.with(&own.key("path"), Some(&path.1));
        }
        let text = set_all(self.text().into(), reader, [path, ("like", TRAINING_READER.into())])?;
        let of_split = ["from", "fraction", "stratify", "keep_together", "in_order"];
        of_split.into_iter().try_fold(text, |text, key| edit::remove(&text, &own.key(key)))
    }

    /// How the experiment names `file`: from its own folder, if it lies in that or beside it.
    pub fn file_value(&self, file: &Path) -> Value {
        let folder = &self.experiment.folder;
        let beside = || Some(Path::new("..").join(file.strip_prefix(folder.parent()?).ok()?));
        let written = file.strip_prefix(folder).ok().map(Path::to_owned).or_else(beside).unwrap_or(file.into());
        written.to_string_lossy().as_ref().into()
    }
}

fn set_all(text: String, reader: &str, settings: [(&str, Value); 2]) -> Result<String> {
    settings
        .iter()
        .try_fold(text, |text, (key, value)| edit::set(&text, &KeyPath::of(&["readers", reader, key]), value))
}
