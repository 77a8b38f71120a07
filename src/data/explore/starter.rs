//! A first experiment for a data file: a small network that suits its fields, with comments on what to change.

use std::path::Path;

use super::guess::{Guess, Kind, TableColumn};
use super::subject::BadRows;
use super::summary::{StreamSummary, Summary};
use crate::data::formats::find_column;
use crate::data::{Columns, Format, Input, Missing, StreamSpec, TRAINING_READER, Tokens, Transform, Watch};
use crate::diag::{Error, Result, quoted};
use crate::dtype::DType;

pub(super) const LABEL_NAMES: [&str; 9] =
    ["label", "labels", "class", "target", "y", "y_train", "train_y", "train_labels", "outcome"];
const TEXT_WINDOW: usize = 64;
const GENERATE: &str = "# The window shows samples as the run goes on. Afterwards, try `tallow generate RUN --prompt TEXT`.\n\
                        [generate]\ntemperature = 0.8\n";
const LARGEST_IMAGE_SIDE: usize = 64;
const VOCABULARY: usize = 20_000;
/// Epochs are chosen to give about this many steps.
const STEPS: u64 = 3000;

/// The text of an experiment that learns `label`, or what looks like it, from the rest of the file. `written_path` is how
/// the experiment names that file. All of it is read, so that a fault in it shows now.
pub fn starter(
    mut guess: Guess,
    written_path: &Path,
    label: Option<&str>,
    bad_rows: BadRows,
    watch: Watch,
) -> Result<String> {
    guess.reader.max_errors = bad_rows.limit(0);
    if !guess.parts.is_empty() {
        return super::unet::starter(guess, written_path, watch);
    }
    let notes = match guess.format {
        Format::Csv | Format::Parquet => arrange_table(&mut guess, label)?,
        Format::Text if guess.inputs.len() == 1 && label.is_none() => arrange_running_text(&mut guess),
        _ => arrange_fields(&mut guess, label)?,
    };
    let mut loader = guess.loader(DType::F32, watch);
    let dataset = loader.open(TRAINING_READER, &guess.inputs)?;
    let summary = Summary::of(&dataset, loader.preprocessing(), false)?;
    let classes = summary.streams.last().and_then(|target| target.classes.as_ref()).map_or(0, Vec::len) as u64;
    if guess.format == Format::Text && guess.reader.window.is_none() && classes > 10 && 2 * classes > summary.sequences
    {
        let error =
            Error::input(format!("what stands before the tab makes {classes} classes in {} lines", summary.sequences));
        return Err(error
            .hint("the label comes first, and the text after the tab. For pairs of sentences, see the field `source`")
            .in_file(written_path));
    }
    let name = written_path.file_name().unwrap_or_default().to_string_lossy();
    let description = format!("Predicts {} from {name}", guess.reader.streams.last().map_or("", StreamSpec::field));
    guess.reader.max_errors = dataset.bad_rows().len();
    let writes = guess.format == Format::Text && guess.reader.window.is_some();
    let description = if writes { format!("Learns to write like {name}") } else { description };
    let plan = Plan { guess, summary };
    let mut parts = vec![plan.network(), plan.readers(written_path, &notes), plan.training()];
    parts.extend(writes.then(|| GENERATE.into()));
    Ok(format!("description = {}\nseed = 1\n\n{}", string(&description), parts.join("\n")))
}

/// A TOML string.
pub(super) fn string(text: &str) -> String {
    toml_edit::Value::from(text).to_string()
}

fn list(names: &[String]) -> String {
    toml_edit::Array::from_iter(names).to_string()
}

/// The position of the label among `names`: the one asked for, one with a usual name, or the last.
pub(super) fn find_label(names: &[String], label: Option<&str>) -> Result<usize> {
    if names.len() < 2 {
        let error = Error::input("the file has only one field or column, so there is nothing to predict from it");
        return Err(error.hint("for images with masks, name the folder that holds `images` and `masks`; else start from a template, and give each stream its own `path`"));
    }
    match label {
        Some(label) => find_column(names, label)
            .map_err(|_| Error::input(format!("the file has no `{label}`")).suggest(label, names)),
        None => Ok(LABEL_NAMES.iter().find_map(|usual| find_column(names, usual).ok()).unwrap_or(names.len() - 1)),
    }
}

/// Each `arrange` leaves the features first and the target last, and returns comments for the reader.
fn arrange_table(guess: &mut Guess, label: Option<&str>) -> Result<Vec<String>> {
    let names: Vec<String> = guess.columns.iter().map(|column| column.name.clone()).collect();
    let mut columns = guess.columns.clone();
    let target = columns.remove(find_label(&names, label.or(guess.usual_label().as_deref()))?);
    let named =
        |is: fn(&TableColumn) -> bool| columns.iter().filter(|it| is(it)).map(|it| it.name.clone()).collect::<Vec<_>>();
    let useless = named(|column| matches!(column.kind, Kind::FreeText | Kind::Counter));
    if useless.len() == columns.len() {
        let error = Error::input(format!("there are no numbers or categories to predict `{}` from", target.name));
        return Err(error.hint(format!(
            "what is in {} is taken for row numbers, names or free text. To classify text, write a `.txt` file in which \
             each line has a label, a tab and the text",
            quoted(&useless)
        )));
    }
    let has_gaps = columns.iter().any(|column| column.has_gaps && !useless.contains(&column.name));
    let features = StreamSpec {
        input: "features".into(),
        columns: Some(Columns::Except([std::slice::from_ref(&target.name), &useless].concat())),
        categorical: named(|column| column.kind == Kind::Categories),
        missing: if has_gaps { Missing::Mean } else { Missing::Error },
        ..StreamSpec::default()
    };
    let is_number = matches!(target.kind, Kind::Numbers | Kind::Counter) && target.pair.is_none();
    let answer = StreamSpec {
        input: if is_number { "target" } else { "label" }.into(),
        field: Some(target.name),
        classes: target.pair,
        missing: if target.has_gaps { Missing::Skip } else { Missing::Error },
        ..StreamSpec::default()
    };
    let input = |stream: &StreamSpec, shape| Input { name: stream.input.clone(), shape, ..Input::default() };
    guess.inputs = vec![input(&features, None), input(&answer, (is_number && !target.is_list).then(|| vec![1]))];
    guess.reader.streams = vec![features, answer];
    let notes = [
        (!useless.is_empty(), "Columns that look like row numbers, names or free text are left out."),
        (
            has_gaps,
            "An empty cell gets its column's mean in the training part. \"median\", \"skip\" or a number also do.",
        ),
        (true, "If the rows are a series in time, set `window`, so that the splits keep their order."),
    ];
    Ok(notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_string()).collect())
}

fn arrange_running_text(guess: &mut Guess) -> Vec<String> {
    let input = |name: &str| Input { name: name.into(), shape: None, sparse: true, sequence: Some("text".into()) };
    guess.inputs = vec![input("text"), input("next")];
    guess.reader.streams =
        ["text", "next"].map(|name| StreamSpec { input: name.into(), ..StreamSpec::default() }).into();
    guess.reader.window = Some(TEXT_WINDOW);
    guess.reader.text.tokens = Tokens::Characters;
    vec!["`next` is `text`, one token later. The end of the file is for validation and the test.".into()]
}

fn arrange_fields(guess: &mut Guess, label: Option<&str>) -> Result<Vec<String>> {
    let names: Vec<String> = guess.inputs.iter().map(|input| input.name.clone()).collect();
    let position = find_label(&names, label)?;
    let mut fields: Vec<_> = guess.inputs.drain(..).zip(guess.reader.streams.drain(..)).collect();
    let target = fields.remove(position);
    // The arrays of an archive's other parts, such as `x_test`, are no features of `y_train`.
    let is_for_training = |input: &Input| input.name.split('_').any(|word| word == "train");
    fields.retain(|(input, _)| is_for_training(input) || !is_for_training(&target.0));
    let count = fields.len();
    for (index, (mut input, mut stream)) in fields.into_iter().chain([target]).enumerate() {
        input.name = match index {
            _ if index == count => "label".into(),
            0 => "features".into(),
            _ => format!("features{}", index + 1),
        };
        if let (Some([_, height, width]), Format::Images) = (input.shape.as_deref_mut(), guess.format) {
            (*height, *width) = ((*height).clamp(8, LARGEST_IMAGE_SIDE), (*width).clamp(8, LARGEST_IMAGE_SIDE));
        }
        stream.input.clone_from(&input.name);
        guess.inputs.push(input);
        guess.reader.streams.push(stream);
    }
    if guess.format == Format::Text {
        (guess.reader.text.lowercase, guess.reader.text.vocabulary) = (true, Some(VOCABULARY));
    }
    Ok(Vec::new())
}

struct Plan {
    guess: Guess,
    summary: Summary,
}

impl Plan {
    fn target(&self) -> &StreamSummary {
        self.summary.streams.last().expect("there is a target")
    }

    /// Whether the features have a step for each of the target's.
    fn is_aligned(&self, features: &StreamSummary) -> bool {
        let target = self.target();
        target.lengths.is_some() && (features.lengths, features.samples) == (target.lengths, target.samples)
    }

    fn network(&self) -> String {
        let streams = &self.summary.streams;
        let mut keys = vec![("units".to_owned(), "128".to_owned())];
        if self.guess.format == Format::Images {
            // Running statistics must forget the first minibatches within an epoch, or validation sees stale ones.
            let samples = (self.summary.sequences / 8).clamp(64, 5000);
            keys.push(("memory".into(), format!("{samples}  # how many samples the running statistics follow")));
        }
        let mut add = |name: &str, expression: String| keys.push((name.into(), string(&expression)));
        for (input, stream) in self.guess.inputs.iter().zip(streams) {
            add(&input.name, self.declaration(input, stream));
        }
        let encoded: Vec<String> =
            streams[..streams.len() - 1].iter().map(|stream| self.encoder(stream, &mut add)).collect();
        add("hidden", format!("dropout(relu({}), 0.1)", encoded.join(" + ")));
        let (target, shape) = (&self.target().name, &self.target().shape);
        if self.target().classes.is_some() {
            add("logits", format!("dense(hidden, size({target}))"));
            add("loss", format!("cross_entropy_with_softmax(logits, {target})"));
            add("error", format!("classification_error(logits, {target})"));
        } else {
            let flat = format!("dense(hidden, size({target}))");
            add("scaled", if shape.len() > 1 { format!("reshape({flat}, {shape:?})") } else { flat });
            add("prediction", format!("scaled / inv_std_dev({target}) + mean({target})"));
            add("loss", format!("reduce_mean(square((prediction - {target}) * inv_std_dev({target})))"));
            add("error", format!("reduce_mean(abs(prediction - {target}))"));
        }
        let width = keys.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let keys: String = keys.iter().map(|(name, value)| format!("{name:width$} = {value}\n")).collect();
        format!(
            "# Each key names a value. An `input()` without a shape takes its size from the training data.\n[network]\n{keys}"
        )
    }

    fn declaration(&self, input: &Input, stream: &StreamSummary) -> String {
        // The largest index of a sparse field may be rare, and so missing from a later file.
        let shape = input.shape.as_ref().or((self.guess.format == Format::Ctf).then_some(&stream.shape));
        let sequence = match stream.lengths {
            Some(_) if self.is_aligned(stream) || self.target().lengths.is_none() && stream.name == "features" => {
                Some("true".into())
            }
            Some(_) => Some(format!("'{}_axis'", stream.name)),
            None => None,
        };
        let sparse = input.sparse.then(|| "sparse=true".into());
        let arguments =
            [shape.map(|shape| format!("{shape:?}")), sparse, sequence.map(|axis| format!("sequence={axis}"))];
        format!("input({})", arguments.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    /// Adds the keys that read one input, and returns an expression for `units` values.
    fn encoder(&self, stream: &StreamSummary, add: &mut impl FnMut(&str, String)) -> String {
        let (name, suffix) = (&stream.name, stream.name.trim_start_matches(|c: char| !c.is_ascii_digit()));
        let mut last = name.clone();
        let mut layer = |key: &str, expression: &dyn Fn(&str) -> String| {
            add(&format!("{key}{suffix}"), expression(&last));
            last = format!("{key}{suffix}");
        };
        if self.guess.format == Format::Images {
            layer("edges", &|x| format!("max_pool(relu(batch_norm(conv({x} / 255, 32, 3, pad=true), memory)), 2)"));
            layer("parts", &|x| format!("max_pool(relu(batch_norm(conv({x}, 64, 3, pad=true), memory)), 2)"));
            layer("objects", &|x| format!("global_avg_pool(relu(batch_norm(conv({x}, 128, 3, pad=true), memory)))"));
        } else if stream.sparse {
            layer("embedded", &|x| format!("embedding({x}, units)"));
        } else {
            layer("standard", &|x| format!("clip(normalize({x}), -5, 5)"));
            layer("first", &|x| format!("relu(dense({x}, units))"));
        }
        match stream.lengths {
            Some(_) if self.is_aligned(stream) => layer("state", &|x| format!("lstm({x}, units)")),
            Some(_) => layer("state", &|x| format!("sequence.reduce_max(lstm({x}, units))")),
            None => {}
        }
        let is_summary = self.target().lengths.is_some() && stream.lengths.is_some() && !self.is_aligned(stream);
        let last = if is_summary { format!("sequence.broadcast_as({last}, {})", self.target().name) } else { last };
        format!("dense({last}, units)")
    }

    fn readers(&self, path: &Path, notes: &[String]) -> String {
        let reader = &self.guess.reader;
        let mut lines: Vec<String> = notes.iter().map(|note| format!("# {note}")).collect();
        let folder_of = |name: &str| {
            self.guess.folders.iter().find(|(reader, _)| *reader == name).map(|(_, inner)| path.join(inner))
        };
        let written = |path: &Path| format!("path = {}", string(&path.to_string_lossy()));
        lines.extend(["[readers.train]".into(), written(folder_of(TRAINING_READER).as_deref().unwrap_or(path))]);
        if Format::of(reader.file.as_ref().map_or(path, |file| &file.path)) != Some(self.guess.format) {
            lines.push(format!("format = \"{}\"", self.guess.format.name()));
        }
        lines.extend(
            (reader.text.tokens == Tokens::Characters).then(|| "tokens = \"characters\"  # or \"words\"".into()),
        );
        lines.extend(reader.headerless.then(|| "header = false  # the first row looks like data".into()));
        lines.extend(
            (reader.max_errors > 0).then(|| format!("max_errors = {}  # the bad rows to skip", reader.max_errors)),
        );
        lines.extend(reader.text.lowercase.then(|| "lowercase = true".into()));
        lines.extend(reader.text.vocabulary.map(|size| format!("vocabulary = {size}  # the commonest words")));
        lines.extend(reader.window.map(|window| format!("window = {window}")));
        lines.extend(reader.streams.iter().flat_map(stream_keys));
        let target = self.target();
        let stratify =
            (target.classes.is_some() && target.lengths.is_none()).then(|| format!("stratify = \"{}\"\n", target.name));
        let fraction = if self.summary.sequences < 2000 { 0.15 } else { 0.1 };
        let split = |name: &str| match folder_of(name) {
            Some(folder) => format!("[readers.{name}]\nlike = \"train\"\n{}\n", written(&folder)),
            None => format!(
                "[readers.{name}]\nfrom = \"train\"\nfraction = {fraction}\n{}",
                stratify.as_deref().unwrap_or("")
            ),
        };
        let (validation, test) = (split("validation"), split("test"));
        format!(
            "{}\n\n# `from` takes a part out of the training data. For a file of its own, write `path` and `like = \"train\"`.\n{validation}\n{test}",
            lines.join("\n")
        )
    }

    fn training(&self) -> String {
        let sequences = self.summary.sequences;
        let size = if sequences < 20_000 { 32 } else { 128 };
        let epochs = (STEPS * size / sequences).clamp(5, 100);
        let has_sequences = self.summary.streams.iter().any(|stream| stream.lengths.is_some());
        let minibatch = if has_sequences { format!("{{ sequences = {size} }}") } else { size.to_string() };
        let error =
            if self.target().classes.is_some() { "the share of wrong answers" } else { "the mean absolute error" };
        format!(
            "[learner]\nkind = \"adam\"\nlearning_rate = 0.003\n\n\
             [training]\nloss = \"loss\"\nmetrics = [\"error\"]  # {error}\nminibatch = {minibatch}\nepochs = {epochs}\n\
             test_every = 1  # epochs between the points of the test curve\n\
             keep_best = \"validation.loss\"  # the final test and `predict` use the best epoch's model\n"
        )
    }
}

fn stream_keys(stream: &StreamSpec) -> Vec<String> {
    let missing = match stream.missing {
        Missing::Mean => Some("\"mean\""),
        Missing::Skip => Some("\"skip\""),
        _ => None,
    };
    let is_scaled = matches!(stream.transforms[..], [Transform::Scale { .. }]);
    let augmented = "[\n  { kind = \"crop\", random = true, side = [0.8, 1.0] },  # random steps act in training only\n  \
                     { kind = \"scale\" },\n  # { kind = \"flip\" },  # if a mirrored image keeps its class\n]";
    let keys = [
        ("field", stream.field.as_deref().filter(|&field| field != stream.input).map(string)),
        (
            "columns",
            if let Some(Columns::Except(names)) = &stream.columns {
                Some(format!("{{ except = {} }}", list(names)))
            } else {
                None
            },
        ),
        ("categorical", (!stream.categorical.is_empty()).then(|| list(&stream.categorical))),
        ("classes", stream.classes.as_deref().map(list)),
        ("missing", missing.map(String::from)),
        ("transforms", is_scaled.then(|| augmented.into())),
    ];
    keys.into_iter().filter_map(|(key, value)| Some(format!("streams.{}.{key} = {}", stream.input, value?))).collect()
}
