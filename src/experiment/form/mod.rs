//! An experiment's settings as fields to fill in, and the edits of its text that filling them in makes.
//!
//! The fields are the keys that the parser asked for, so a form offers just what the present choices allow, and holds no
//! rules of its own. `keys.toml` adds only the words.

mod field;
mod outlook;
mod readers;
mod wording;

use std::path::Path;
use std::sync::Arc;

use toml_edit::{DocumentMut, InlineTable, TableLike, Value};

pub use self::field::{Field, names};
pub use self::outlook::{Outlook, Sweep};
pub use self::wording::{Names, Wording};
pub use super::readers::transform_kinds;
use super::{Draft, Experiment};
use crate::data::TRAINING_READER;
use crate::diag::{Diagnostic, Place, Result, Source};
use crate::settings::{KeyPath, Kind, Step, edit};
use crate::train::{Phase, Score};

/// The tables whose keys are offered even while the file lacks them.
const OFFERED_TABLES: [&[&str]; 4] =
    [&["learner", "schedule"], &["training", "early_stopping"], &["distributed"], &["readers", TRAINING_READER]];

pub struct Form {
    /// Each faulty setting has its default.
    pub experiment: Experiment,
    /// The keys of `[network]` that are inputs.
    pub inputs: Vec<String>,
    fields: Vec<Field>,
}

impl Form {
    /// Fails only if the text is not TOML.
    pub fn of(source: &Arc<Source>, folder: &Path) -> Result<Self> {
        let Draft { experiment, mut asked, .. } = Draft::parse(source, folder)?;
        let inputs = inputs(&experiment);
        let widened = Source::new(&source.path, with_offered_tables(&experiment, &inputs));
        for (path, mut further) in Draft::parse(&widened, folder)?.asked {
            further.is_required = false;
            asked.entry(path).or_insert(further);
        }
        let document = toml_edit::Document::parse(source.text.as_str()).expect("it has been parsed before");
        let field = |(path, asked)| {
            let (value, bytes) = edit::find(&document, &path).unzip();
            let spelt = value.as_ref().and_then(Value::span).map(|bytes| &source.text[bytes]);
            let spelt = spelt.filter(|text| !text.contains('\n') && text.parse::<Value>().is_ok()).map(String::from);
            let written = spelt.or_else(|| value.as_ref().map(field::normal)).unwrap_or_default();
            Field { wording: Wording::of(&path), path, asked, value, bytes, written }
        };
        let mut fields: Vec<Field> = asked.into_iter().map(field).collect();
        for Field { path, asked, .. } in &mut fields {
            asked.is_withheld |= !suits_format(&experiment, path);
            if path.0.len() == 1 && OFFERED_TABLES.iter().any(|keys| keys[0] == path.name()) {
                asked.kind = Kind::Table;
            }
        }
        fields.sort_by_key(|field| field.wording.order);
        Ok(Self { experiment, inputs, fields })
    }

    pub fn text(&self) -> &str {
        &self.experiment.source.text
    }

    pub fn field(&self, path: &KeyPath) -> Option<&Field> {
        self.fields.iter().find(|field| field.path == *path)
    }

    /// The settings of one table that have a use or a value, without the tables within it.
    pub fn fields_of(&self, table: &KeyPath) -> impl Iterator<Item = &Field> {
        let own = self.fields.iter().filter(|field| field.path.is_child_of(table) && field.asked.kind != Kind::Table);
        own.filter(|field| !field.asked.is_withheld || field.value.is_some())
    }

    /// The names of the tables within `table`, as the file has them.
    pub fn tables_in(&self, table: &KeyPath) -> Vec<String> {
        let table = self.field(table).and_then(|field| field.value.as_ref()?.as_inline_table());
        table.into_iter().flatten().map(|(name, _)| name.to_owned()).collect()
    }

    /// What a field's value may be the name of. Only the data can tell the `columns`.
    pub fn suggestions(&self, field: &Field, columns: &[String]) -> Vec<String> {
        let Experiment { definition, readers, training, .. } = &self.experiment;
        match field.wording.names {
            None => field.asked.choices.clone(),
            Some(Names::Columns) => columns.into(),
            Some(Names::Metrics) => training.criteria.iter().skip(1).cloned().collect(),
            Some(Names::Nodes) => {
                let names =
                    definition.entries.iter().rev().filter(|entry| entry.is_expression()).map(|entry| &entry.name);
                names.filter(|name| !self.inputs.contains(name)).cloned().collect()
            }
            Some(Names::Readers) => {
                let others = readers.0.iter().filter(|(name, _)| field.path.keys().nth(1) != Some(name));
                others.filter(|(_, reader)| reader.split.is_none()).map(|(name, _)| name.clone()).collect()
            }
            Some(Names::Scores) => {
                let phases = [Phase::Validation, Phase::Train].into_iter().filter(|phase| readers.has(phase.name()));
                phases
                    .flat_map(|phase| training.criteria.iter().map(move |name| Score::new(phase, name).to_string()))
                    .collect()
            }
        }
    }

    /// The text with `value` at `path`, or without the key. Settings that this leaves without a use go too.
    pub fn with(&self, path: &KeyPath, value: Option<&Value>) -> Result<String> {
        let text = match value {
            Some(value) => edit::set(self.text(), path, value)?,
            None => edit::remove(self.text(), path)?,
        };
        let is_decisive = self.field(path).is_some_and(|field| {
            matches!(field.asked.kind, Kind::Choice | Kind::Flag) || field.value.is_some() != value.is_some()
        });
        if !is_decisive {
            return Ok(text);
        }
        let after = Self::of(&Source::new(&self.experiment.source.path, &text), &self.experiment.folder)?;
        let has_use = |form: &Self, path| form.field(path).is_some_and(|field| !field.asked.is_withheld);
        let siblings =
            self.fields.iter().filter(|field| field.value.is_some() && field.path.is_child_of(&path.parent()));
        let mut idle =
            siblings.filter(|field| field.path != *path && !field.asked.is_withheld && !has_use(&after, &field.path));
        idle.try_fold(text, |text, field| edit::remove(&text, &field.path))
    }

    /// The text in which the item `index` of a list has changed places with the one before it.
    pub fn with_swapped(&self, list: &KeyPath, index: usize) -> Result<String> {
        let items = self.field(list).and_then(|field| field.value.as_ref()?.as_array());
        let item = |index| items.and_then(|items| items.get(index)).and_then(|item| field::normal(item).parse().ok());
        let Some((before, own)) = index.checked_sub(1).and_then(item).zip(item(index)) else {
            return Ok(self.text().into());
        };
        edit::set(&edit::set(self.text(), &list.index(index - 1), &own)?, &list.index(index), &before)
    }

    /// The setting in which a mistake lies, if it lies in one.
    pub fn field_at(&self, problem: &Diagnostic) -> Option<&Field> {
        let Some(Place::Span(span)) = &problem.place else { return None };
        let covers = |field: &&Field| field.bytes.as_ref().is_some_and(|bytes| bytes.contains(&span.bytes.start));
        let innermost = self.fields.iter().filter(covers).max_by_key(|field| field.path.0.len());
        innermost.filter(|field| field.asked.kind != Kind::Table && span.source.text == self.text())
    }
}

/// Those of a `base` show only by their streams.
fn inputs(experiment: &Experiment) -> Vec<String> {
    let declared = experiment.definition.entries.iter().filter(|entry| entry.is_input()).map(|entry| &entry.name);
    let fed = experiment.readers.0.values().flat_map(|reader| &reader.streams).map(|stream| &stream.input);
    Vec::from_iter(declared.chain(fed).cloned().collect::<indexmap::IndexSet<_>>())
}

fn with_offered_tables(experiment: &Experiment, inputs: &[String]) -> String {
    let mut document: DocumentMut = experiment.source.text.parse().unwrap_or_default();
    let readers = experiment.readers.0.keys().map(String::as_str).chain([TRAINING_READER]);
    let streams = readers.flat_map(|reader| inputs.iter().map(move |input| vec!["readers", reader, "streams", input]));
    for keys in OFFERED_TABLES.map(Vec::from).into_iter().chain(streams) {
        let root: &mut dyn TableLike = document.as_table_mut();
        keys.into_iter().try_fold(root, |table, key| {
            if !table.contains_key(key) {
                table.insert(key, InlineTable::new().into());
            }
            table.get_mut(key)?.as_table_like_mut()
        });
    }
    document.to_string()
}

/// Whether the file that a reader's or a stream's key is about has a use for it. The parser reads no file, so it cannot tell.
fn suits_format(experiment: &Experiment, path: &KeyPath) -> bool {
    let (reader, input) = match &path.0[..] {
        [Step::Key(top), Step::Key(reader), _] if top == "readers" => (reader, None),
        [Step::Key(top), Step::Key(reader), _, Step::Key(input), _] if top == "readers" => (reader, Some(input)),
        _ => return true,
    };
    let Ok(reader) = experiment.readers.origin(reader) else { return true };
    let own = input.and_then(|input| reader.stream(input).file);
    let format = own.as_ref().or(reader.main_file()).and_then(|file| file.format(&reader.folder));
    let needs_window = input.is_some() && ["ahead", "steps"].contains(&path.name());
    format.is_none_or(|format| format.takes(path.name())) && !(needs_window && reader.window.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "[network]\nx = 'input([2])'\nloss = 'reduce_sum(x)'\n[readers.train]\npath = 'a.csv'\n\
                        [learner]\nkind = 'adam'\nlearning_rate = [1e-1, 0.01]\nmomentum = 0.5 # tuned\nclip = 1\n\
                        clip_by = 'norm'\n[training]\nloss = 'loss'\nmetrics = ['a', 'b']\nmaximize = ['a, b']\n";

    fn form(text: &str) -> Form {
        Form::of(&Source::new("experiment.toml", text), Path::new("")).unwrap()
    }

    fn path(dotted: &str) -> KeyPath {
        KeyPath::of(&Vec::from_iter(dotted.split('.')))
    }

    #[test]
    fn a_form_offers_what_the_choices_allow() {
        let (adam, sgd) = (form(TEXT), form(&TEXT.replace("adam", "sgd")));
        for (form, key, is_offered) in [
            (&adam, "learner.epsilon", true),
            (&adam, "learner.rho", false),
            (&sgd, "learner.epsilon", false),
            (&adam, "learner.schedule.warmup", true),
            (&adam, "learner.schedule.floor", false),
            (&adam, "readers.train.streams.x.columns", true),
            (&adam, "readers.train.streams.x.transforms", false),
            (&adam, "readers.train.tokens", false),
            (&adam, "training.test_every", false),
        ] {
            assert_eq!(form.fields_of(&path(key).parent()).any(|field| field.path == path(key)), is_offered, "{key}");
        }
    }

    #[test]
    fn values_and_defaults_are_shown_as_they_are_typed() {
        let form = form(TEXT);
        for (key, shown, unset) in [
            ("learner.learning_rate", "1e-1, 0.01", ""),
            ("learner.momentum", "0.5", "0.9"),
            ("training.metrics", "a, b", "none"),
            ("training.maximize", "['a, b']", "accuracies"),
            ("training.minibatch", "", "64"),
        ] {
            let field = form.field(&path(key)).unwrap();
            assert_eq!((field.shown().as_str(), field.unset()), (shown, unset), "{key}");
        }
    }

    #[test]
    fn a_change_takes_along_what_it_makes_useless() {
        let form = form(TEXT);
        let sgd = form.with(&path("learner.kind"), Some(&"sgd".into())).unwrap();
        assert_eq!(sgd, TEXT.replace("'adam'", "\"sgd\"").replace("momentum = 0.5 ", ""));
        assert_eq!(form.with(&path("learner.clip"), None).unwrap(), TEXT.replace("clip = 1\nclip_by = 'norm'\n", ""));
    }

    #[test]
    fn every_key_that_forms_show_has_its_words() {
        let kinds = ["adamw", "rmsprop", "adadelta"].map(|kind| TEXT.replace("adam", kind));
        let transforms = ["crop", "scale", "pad", "flip", "color", "mean"]
            .map(|kind| format!("[readers.train]\nstreams.x.transforms = [{{ kind = '{kind}' }}]"));
        let schedules = ["step", "plateau"].map(|kind| format!("learner.schedule.kind = '{kind}'"));
        let others =
            ["distributed.method = 'quantized'", "distributed.method = 'block_momentum'", "learner.groups.a = {}"];
        let texts = kinds.into_iter().chain(transforms).chain(schedules).chain(others.map(String::from));
        for form in texts.map(|text| form(&text)) {
            let shown = ["learner", "training", "readers", "distributed"];
            let fields = form.fields.iter().filter(|field| shown.contains(&field.path.keys().next().unwrap()));
            let bare = fields.filter(|field| {
                field.asked.kind != Kind::Table && !field.asked.is_withheld && field.wording.help.is_empty()
            });
            assert_eq!(bare.map(|field| field.path.to_string()).collect::<Vec<_>>(), [""; 0], "add them to keys.toml");
        }
    }
}
