//! Opens readers: finds and loads their files, and fits on the training reader what the preprocessing still lacks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dataset::Dataset;
use super::formats::{self, Field, Found, Patterns, Request};
use super::image::Surveyor;
use super::prepare::{self, Assembler, Binding, DataFile, Feed, Findings, Joined, Opener, Selection};
use super::preprocessing::{Fitted, Preprocessing};
use super::replace;
use super::spec::{Columns, FileSpec, Format, Input, ReaderSpec, Readers, SplitMethod, StreamSpec, TRAINING_READER};
use super::store::{Store, too_many_errors};
use super::watch::Watch;
use super::write;
use crate::diag::{Error, Result};
use crate::dtype::DType;
use crate::seed::Seed;

/// It holds on to the files that it has parsed, so that readers which share one parse it once. Drop it when all are open.
pub struct Loader {
    readers: Readers,
    /// What stands in for a reader whose data has been replaced. The original is still what splits and fitting see.
    replaced: Readers,
    new_data: PathBuf,
    preprocessing: Preprocessing,
    precise: bool,
    seed: Seed,
    watch: Watch,
    stores: Vec<Arc<Store>>,
    surveyor: Surveyor,
}

impl Readers {
    /// Fails if `path` is a file of any reader, or lies in a folder of one: a result must not replace or join the data.
    pub fn check_is_not_data(&self, path: &Path) -> Result<()> {
        let inner =
            || dunce::canonicalize(std::path::absolute(path).ok()?.parent()?).ok().filter(|_| write::is_pictures(path));
        let Some(real) = dunce::canonicalize(path).ok().or_else(inner) else { return Ok(()) };
        let reads_it = |reader: &ReaderSpec| {
            let is_it = |own: PathBuf| own == real || write::is_pictures(path) && real.starts_with(own);
            reader.files().any(|file| dunce::canonicalize(reader.folder.join(&file.path)).is_ok_and(is_it))
        };
        if self.0.values().any(reads_it) {
            let error = Error::input(format!(
                "`{}` is data that a reader uses, or lies among it, so it is not replaced",
                path.display()
            ));
            return Err(error.hint("choose another name for `--out`"));
        }
        Ok(())
    }
}

impl Loader {
    pub fn new(mut readers: Readers, mut preprocessing: Preprocessing, dtype: DType, seed: u64, watch: Watch) -> Self {
        preprocessing.predates_masks |= readers.0.values().any(|reader| reader.predates_masks);
        readers.set_predates_masks(preprocessing.predates_masks);
        if let Some(saved) = &preprocessing.reader {
            readers.0.values_mut().for_each(|reader| reader.text.parts_accents = saved.text.parts_accents);
        }
        let for_new_files = ["test", "validation", TRAINING_READER].iter().find_map(|name| readers.origin(name).ok());
        if let (None, Some(reader)) = (&preprocessing.reader, for_new_files) {
            preprocessing.format = reader.main_file().and_then(|file| file.format(&reader.folder));
            preprocessing.reader = Some(ReaderSpec::default().reading_like(reader));
        }
        let (precise, seed) = (dtype == DType::F64, Seed(seed).named("readers"));
        let (replaced, new_data, stores, surveyor) = Default::default();
        Self { readers, replaced, new_data, preprocessing, precise, seed, watch, stores, surveyor }
    }

    pub fn preprocessing(&self) -> &Preprocessing {
        &self.preprocessing
    }

    /// Makes the reader `name` read the file at `path`. If there is no such reader, files are read as the model's were.
    pub fn replace_data(&mut self, name: &str, path: &Path) {
        let mut reader = match self.readers.origin(name) {
            Ok(reader) => reader.clone(),
            Err(_) => {
                let folder = self.readers.0.values().next().map(|reader| reader.folder.clone()).unwrap_or_default();
                ReaderSpec {
                    folder,
                    predates_masks: self.preprocessing.predates_masks,
                    ..self.preprocessing.reader.clone().unwrap_or_default()
                }
            }
        };
        let old_format = reader.main_file().map_or(self.preprocessing.format, |file| file.format(&reader.folder));
        self.new_data = std::path::absolute(path).unwrap_or_else(|_| path.into());
        replace::main_file(&mut reader, &self.new_data, old_format, &self.preprocessing);
        self.replaced.0.insert(name.into(), reader);
    }

    pub fn check_is_not_data(&self, path: &Path) -> Result<()> {
        self.readers.check_is_not_data(path).and_then(|()| self.replaced.check_is_not_data(path))
    }

    /// The size of each input, as the training data has it.
    pub fn input_sizes(&mut self, inputs: &[Input]) -> Result<Vec<usize>> {
        if inputs.is_empty() {
            return Ok(Vec::new());
        }
        let usual = [TRAINING_READER, "test"].map(String::from);
        let known = |name: &&String| self.readers.has(name) || self.replaced.has(name);
        let name = usual.iter().chain(self.readers.0.keys()).find(known).unwrap_or(&usual[0]).clone();
        let selection = self.select(&name, inputs, !self.readers.has(&name))?;
        let feeds = self.feeds(&selection, &mut Findings::default())?;
        Ok(feeds.iter().map(Feed::size).collect())
    }

    /// Reads and checks all the data that feeds `inputs`.
    pub fn open(&mut self, name: &str, inputs: &[Input]) -> Result<Dataset> {
        let is_replaced = self.replaced.has(name);
        if let Some(reader) = self.replaced.0.get_mut(name) {
            replace::prefer_needed_images(reader, inputs, &self.new_data, &self.preprocessing)?;
        }
        let selection = self.select(name, inputs, is_replaced)?;
        let is_training = name == TRAINING_READER && !is_replaced;
        if !is_training {
            self.fit_on_training_data(&selection)?;
        }
        let mut findings = Findings::default();
        let feeds = self.feeds(&selection, &mut findings)?;
        if is_training {
            let fitted = inputs.iter().filter_map(|input| self.preprocessing.inputs.get(&input.name));
            let warnings = fitted.flat_map(Fitted::case_warnings).map(|it| it.in_file(&selection.joined.index().path));
            findings.warnings.extend(warnings.flat_map(|warning| warning.diagnostics));
        }
        findings.bad.extend(selection.bad.clone());
        findings.skipped.extend(selection.joined.unmatched.keys().filter(|row| !selection.bad.contains_key(row)));
        too_many_errors(findings.bad.values(), selection.reader.max_errors)?;

        let own = if is_replaced { &self.replaced } else { &self.readers }.get(name)?;
        let folders = selection.joined.stores.iter().filter(|store| store.request.format == Format::Images);
        findings
            .warnings
            .extend(folders.filter(|_| own.split.is_none()).flat_map(|store| formats::image_warnings(&store.request)));
        for binding in selection.bindings.iter().filter(|_| own.split.is_none()) {
            findings.warnings.extend(binding.scrambling(&selection.reader));
        }
        let report = findings.report(&selection);
        let assembler = Assembler::new(selection, feeds, &findings, is_training);
        Dataset::new(own, &self.preprocessing, assembler, report, self.seed.named(name), &self.watch)
    }

    /// The names of the fields or columns of a reader's main file.
    pub fn fields(&self, name: &str) -> Result<Vec<String>> {
        let reader = self.readers.origin(name)?;
        Ok(self.survey(reader, reader.main_file(), &[])?.into_iter().map(|found| found.name).collect())
    }

    /// The fields of a file. A table's header is the row that has the columns `named`.
    fn survey(&self, reader: &ReaderSpec, file: Option<&FileSpec>, named: &[String]) -> Result<Vec<Found>> {
        let fields = vec![Field { names: named.into(), ..Field::default() }];
        formats::survey(&prepare::request(reader, &self.locate(reader, file)?, fields, self.precise))
    }

    fn fit_on_training_data(&mut self, selection: &Selection) -> Result<()> {
        let unfitted = selection.bindings.iter().filter(|binding| {
            !self.preprocessing.inputs.contains_key(&binding.input.name) && prepare::needs_fitting(selection, binding)
        });
        let inputs: Vec<Input> = unfitted.map(|binding| binding.input.clone()).collect();
        if !inputs.is_empty() && self.readers.has(TRAINING_READER) {
            let training = self.select(TRAINING_READER, &inputs, false)?;
            self.feeds(&training, &mut Findings::default())?;
        }
        Ok(())
    }

    /// Whatever is still not fitted is fitted on `selection` itself.
    fn feeds(&mut self, selection: &Selection, findings: &mut Findings) -> Result<Vec<Feed>> {
        let mut feed = |binding: &Binding| {
            let fitted = self.preprocessing.inputs.entry(binding.input.name.clone()).or_default();
            prepare::fit(selection, binding, fitted)?;
            if !binding.is_image() {
                return Feed::new(selection, binding, fitted, findings);
            }
            let opener = Opener { selection, binding, surveyor: &mut self.surveyor, findings, watch: &self.watch };
            Ok(Feed::of_images(selection, binding, opener.open(fitted)?))
        };
        selection
            .bindings
            .iter()
            .map(|binding| feed(binding).map_err(|error| error.at(binding.stream.span.clone())))
            .collect()
    }

    fn select(&mut self, name: &str, inputs: &[Input], is_replaced: bool) -> Result<Selection> {
        let readers = if is_replaced { self.replaced.clone() } else { self.readers.clone() };
        let reader = readers.origin(name)?;
        let splits = readers.splits_of(name);
        let bindings = inputs.iter().map(|input| self.bind(reader, input)).collect::<Result<Vec<_>>>()?;
        check_targets_are_left_out(reader, &bindings)?;

        let key_names = splits.iter().filter_map(|(_, split)| match &split.method {
            SplitMethod::Stratify(key) | SplitMethod::KeepTogether(key) => Some(key),
            SplitMethod::Default | SplitMethod::InOrder => None,
        });
        let mut keys = Vec::new();
        for key in reader.group.iter().chain(key_names) {
            let file = self.locate(reader, reader.stream(key).file.as_ref().or(reader.main_file()))?;
            keys.push((key, prepare::key_field(reader, key, file.format), file));
        }
        let bound = bindings.iter().flat_map(|binding| binding.fields.iter().map(|field| (&binding.file, field)));
        let requests = self.requests(reader, bound.chain(keys.iter().map(|(_, field, file)| (file, field))))?;
        let stores = requests.into_iter().map(|request| self.load(request)).collect::<Result<_>>()?;
        let joined = Joined::new(stores, reader)?;

        let key =
            |name: &str| keys.iter().find(|(key, ..)| *key == name).map(|(_, field, file)| joined.find(file, field));
        let series =
            prepare::divide(reader, &joined, &splits, name, self.seed, |name| key(name).expect("it was loaded"));
        let series = series.map_err(|error| error.at(reader.span.clone()))?;
        Ok(Selection::new(reader.clone(), joined, bindings, series))
    }

    fn bind(&mut self, reader: &ReaderSpec, input: &Input) -> Result<Binding> {
        let stream = reader.stream(&input.name);
        let placed = |error: Error| error.at(stream.span.clone());
        let own_file = stream.file.as_ref().or(reader.file.as_ref());
        if own_file.is_none() {
            let error = Error::input(format!("no file feeds the input `{}`", input.name));
            return Err(placed(error.hint(format!("give the reader a `path`, or `streams.{}` one", input.name))));
        }
        let file = self.locate(reader, own_file)?;
        let columns = match &stream.columns {
            Some(Columns::Except(left_out)) if file.format.is_table() => {
                Some(self.columns_except(reader, input, left_out)?)
            }
            Some(Columns::Only(columns)) => Some(columns.clone()),
            _ => None,
        };
        let trained =
            self.preprocessing.mask(&input.name).filter(|_| file.format == Format::Images).map(|_| "mask".into());
        let told = StreamSpec { field: stream.field.clone().or(trained), ..stream.clone() };
        let binding = Binding::new(reader, told, input, file, columns).map_err(placed)?;
        let is_coloured = binding.is_image() && !binding.is_mask() && matches!(input.shape.as_deref(), Some([3, _, _]));
        if is_coloured && stream.channels.is_none() && self.preprocessing.of_unknown_channels.contains(&input.name) {
            let name = &input.name;
            let error = Error::input(format!("a CNTK model does not say in which order `{name}` takes the colours"));
            let hint = format!(
                "give an experiment's reader `streams.{name}.channels`: \"bgr\", as CNTK read images, or \"rgb\""
            );
            return Err(placed(error.hint(hint)));
        }
        Ok(binding)
    }

    /// The training file decides which columns remain, so that another file may have more, fewer or another order.
    fn columns_except(&mut self, reader: &ReaderSpec, input: &Input, left_out: &[String]) -> Result<Vec<String>> {
        if let Some(columns) = self.preprocessing.columns.get(&input.name) {
            return Ok(columns.clone());
        }
        let reader = self.readers.origin(TRAINING_READER).unwrap_or(reader);
        let stream = reader.stream(&input.name);
        let found = self.survey(reader, stream.file.as_ref().or(reader.file.as_ref()), left_out)?;
        let names: Vec<String> = found.into_iter().map(|found| found.name).collect();
        let (index, mut kept) = (formats::ColumnIndex::new(&names), Vec::from_iter(names.iter().map(Some)));
        for name in left_out {
            kept[index.find(name).map_err(|error| error.at(stream.span.clone()))?] = None;
        }
        let columns = Vec::from_iter(kept.into_iter().flatten().cloned());
        self.preprocessing.columns.insert(input.name.clone(), columns.clone());
        Ok(columns)
    }

    /// Where a file is, after fetching it if need be.
    fn locate(&self, reader: &ReaderSpec, file: Option<&FileSpec>) -> Result<DataFile> {
        let file = file.ok_or_else(|| Error::input("the reader has no `path`").at(reader.span.clone()))?;
        let mut path = reader.folder.join(&file.path);
        if let Err(error) = path.metadata() {
            let Some(download) = &file.download else {
                let missing = formats::unreadable(&path, &error).diagnostics.remove(0).message;
                return Err(Error::input(missing)
                    .hint("paths in an experiment start from its folder")
                    .at(file.span.clone()));
            };
            path = download.fetch(&path, &self.watch).map_err(|error| error.at(file.span.clone()))?;
        }
        let format = file.format(&reader.folder).ok_or_else(|| {
            let error = Error::input(format!("the name `{}` does not tell its format", file.path.display()));
            let names = crate::diag::quoted(&Format::NAMES.map(|(name, _)| name));
            error.hint(format!("set `format` to one of {names}")).at(file.span.clone())
        })?;
        let others = reader.files().filter(|other| other.path == file.path).filter_map(|other| other.pattern.clone());
        Ok(DataFile { path, format, patterns: Patterns { own: file.pattern.clone(), others: others.collect() } })
    }

    /// One request for each file or array, the main file first.
    fn requests<'a>(
        &self,
        reader: &ReaderSpec,
        wanted: impl Iterator<Item = (&'a DataFile, &'a Field)>,
    ) -> Result<Vec<Request>> {
        let mut requests: Vec<Request> = Vec::new();
        for (file, field) in wanted {
            let is_array = matches!(file.format, Format::Idx | Format::Npy);
            let shares =
                |request: &&mut Request| file.is_read_by(request) && (!is_array || request.fields[0] == *field);
            match requests.iter_mut().find(shares) {
                Some(request) if request.fields.contains(field) => {}
                Some(request) => request.fields.push(field.clone()),
                None => requests.push(prepare::request(reader, file, vec![field.clone()], self.precise)),
            }
        }
        // A main file with ids sets the order even if no input needs it. Without it, the others keep their own.
        let main = reader.main_file().filter(|file| requests.is_empty() || reader.folder.join(&file.path).exists());
        let Some(main) = main.map(|file| self.locate(reader, Some(file))).transpose()? else { return Ok(requests) };
        match requests.iter().position(|request| main.is_read_by(request)) {
            Some(position) => requests[..=position].rotate_right(1),
            None if requests.is_empty() && matches!(main.format, Format::Idx | Format::Npy) => {
                let name = self.survey(reader, reader.main_file(), &[])?.pop().unwrap_or_default().name;
                requests.push(prepare::request(
                    reader,
                    &main,
                    vec![Field { names: vec![name], ..Field::default() }],
                    self.precise,
                ));
            }
            None if requests.is_empty()
                || matches!(main.format, Format::Ctf | Format::Images | Format::Htk | Format::Mlf) =>
            {
                requests.insert(0, prepare::request(reader, &main, Vec::new(), self.precise));
            }
            None => {}
        }
        Ok(requests)
    }

    fn load(&mut self, request: Request) -> Result<Arc<Store>> {
        let serves = |store: &&Arc<Store>| {
            let has_fields = request.fields.iter().all(|field| store.request.fields.contains(field));
            let same_otherwise = Request { fields: store.request.fields.clone(), ..request.clone() } == *store.request;
            has_fields && same_otherwise && (store.bad.is_empty() || store.request.fields == request.fields)
        };
        if let Some(store) = self.stores.iter().find(serves) {
            return Ok(store.clone());
        }
        let is_outdone = |store: &Arc<Store>| store.request.fields.iter().all(|field| request.fields.contains(field));
        self.stores.retain(|store| store.request.path != request.path || !is_outdone(store));
        let store = Arc::new(Store::load(request, &self.watch)?);
        self.stores.push(store.clone());
        Ok(store)
    }
}

/// "All columns but these" must not let a target into the features unnoticed. In a window, its past is a fair feature.
fn check_targets_are_left_out(reader: &ReaderSpec, bindings: &[Binding]) -> Result<()> {
    let open_ended = bindings.iter().filter(|binding| matches!(binding.stream.columns, Some(Columns::Except(_))));
    for features in open_ended.filter(|_| reader.window.is_none()) {
        let columns: Vec<String> = features.fields.iter().flat_map(|field| field.names.clone()).collect();
        let mut targets = bindings.iter().filter(|other| other.file == features.file && other.stream.columns.is_none());
        if let Some(target) = targets.find(|target| formats::find_column(&columns, target.stream.field()).is_ok()) {
            let (column, name) = (target.stream.field(), &features.input.name);
            let error = Error::input(format!(
                "the column `{column}` feeds `{}`, and is among those of `{name}` too",
                target.input.name
            ));
            return Err(error
                .hint("add it to `except`, or list the `columns` if that is meant")
                .at(features.stream.span.clone()));
        }
    }
    Ok(())
}
