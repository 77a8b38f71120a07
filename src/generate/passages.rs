//! From prompts and sources, as text or as data, to the passages that a network writes after them.

use std::cell::Cell;

use serde::{Deserialize, Serialize};

use super::search::{Method, Request, Sequence, search};
use super::{Fed, Settings, width};
use crate::data::{Preprocessing, Vocabulary};
use crate::diag::{Diagnostic, Error, Result, bail, quoted};
use crate::engine::{Decoder, Engine, Traits, class_stream};
use crate::minibatch::Minibatch;
use crate::network::{Axes, Network, Variable};
use crate::seed::Seed;

const DEFAULT_LENGTH: usize = 200;
/// Greedy choice soon goes round in circles where no source leads it.
pub const LIVELY_TEMPERATURE: f64 = 0.8;
/// The most sequences that grow at once, each with caches of its own.
const MOST_LANES: usize = 10_000;

/// A run's folder holds these, so the serialized names are a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Passage {
    /// That of its source or prompt in the data, or else its place among those given.
    pub id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub prompt: String,
    /// What follows the prompt, without the stop token.
    pub text: String,
    /// The same, with it.
    pub tokens: Vec<u32>,
    /// Of the tokens, by the network alone.
    pub log_probability: f64,
    /// Whether a stop token ended it, and not a limit.
    pub stopped: bool,
    /// What the data has after the same source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
}

pub struct Writing {
    decoder: Decoder,
    settings: Settings,
    pub(super) vocabulary: Vocabulary,
    /// For each source: its vocabulary, if it takes classes.
    source_vocabularies: Vec<Option<Vocabulary>>,
    start: Option<u32>,
    pub(super) stop: Vec<u32>,
    context: Option<usize>,
    /// Whether nothing says that the input takes classes, and not measurements.
    may_take_numbers: bool,
    stepping_seconds: Cell<f64>,
}

impl Writing {
    pub fn new(
        engine: &Engine,
        network: &Network,
        preprocessing: &Preprocessing,
        output: &str,
        settings: &Settings,
    ) -> Result<Self> {
        let decoder = Decoder::new(engine, network, settings.wiring(output))?;
        let traits = decoder.traits();
        let vocabulary = preprocessing.vocabulary(traits.input.name(), traits.classes);
        let has_classes = |input: &Variable| input.is_sparse() || preprocessing.has_classes(input.name());
        let of_source = |source: &Variable| {
            let is_given = !settings.sources.is_empty() && width(source) > 1;
            (has_classes(source) || is_given).then(|| preprocessing.vocabulary(source.name(), width(source)))
        };
        let start = settings.start.as_ref().map(|name| vocabulary.class(name)).transpose()?;
        let stop = match &settings.stop {
            Some(names) => names.iter().map(|name| vocabulary.class(name)).collect::<Result<_>>()?,
            None => Vec::from_iter(vocabulary.line_end().filter(|_| vocabulary.window.is_none())),
        };
        Ok(Self {
            source_vocabularies: traits.sources.iter().map(of_source).collect(),
            start: start.or(vocabulary.start().filter(|_| traits.needs_first_token)),
            context: context(traits, &vocabulary, settings.context)?,
            may_take_numbers: !has_classes(&traits.input) && settings.input.is_none(),
            settings: settings.clone(),
            stepping_seconds: Cell::default(),
            decoder,
            vocabulary,
            stop,
        })
    }

    pub fn traits(&self) -> &Traits {
        self.decoder.traits()
    }

    /// What is likely not meant in how the network is fed.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let name = self.traits().input.name();
        let one_hot =
            Error::input(format!("`{name}` is taken to be one-hot: it gets classes, not the output's numbers"))
                .hint(format!("to say that this is meant, name `{name}` as the `input`"));
        let first_token =
            Error::input(format!("`{name}` has no start token, so each answer's first token is taken from the data"))
                .hint("that flatters the network: train with `start_token = \"<s>\"` in the reader");
        let is_given_first = self.needs_data() && self.lacks_first_token() && self.vocabulary.line_end().is_some();
        let warnings = [(self.may_take_numbers, one_hot), (is_given_first, first_token)];
        warnings.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, warning)| warning.diagnostics).collect()
    }

    fn lacks_first_token(&self) -> bool {
        self.traits().needs_first_token && self.start.is_none() && self.settings.prompts.is_empty()
    }

    /// Whether it is greedy only because nothing else is said, and has no source to follow.
    pub fn may_repeat_itself(&self) -> bool {
        !self.settings.chooses() && self.traits().sources.is_empty()
    }

    /// Draws at random where it [may repeat itself](Writing::may_repeat_itself).
    pub fn enliven(&mut self) {
        if self.may_repeat_itself() {
            self.settings.temperature = Some(LIVELY_TEMPERATURE);
        }
    }

    /// The time so far that sequences have taken after their first tokens, by when plans, sources and prompts are done.
    pub fn stepping_seconds(&self) -> f64 {
        self.stepping_seconds.get()
    }

    /// How many sequences grow from one prompt.
    pub fn lanes_for_each(&self) -> usize {
        let (Method::Sample { count: lanes, .. } | Method::Beam { width: lanes, .. }) = self.settings.method();
        lanes
    }

    /// Whether the settings lack what only data can give.
    pub fn needs_data(&self) -> bool {
        !self.traits().sources.is_empty() && self.settings.sources.is_empty()
    }

    /// What data must have for [`Writing::after_data`].
    pub fn data_inputs(&self) -> Vec<Variable> {
        let Traits { input, sources, .. } = self.traits();
        sources.iter().chain((sources.is_empty() || self.lacks_first_token()).then_some(input)).cloned().collect()
    }

    /// After the prompts and the sources of the settings. One of either goes with each of the other.
    pub fn after_texts(&self, warn: &mut dyn FnMut(Vec<Diagnostic>)) -> Result<Vec<Passage>> {
        let Settings { prompts, sources, .. } = &self.settings;
        let count = prompts.len().max(sources.len()).max(1);
        if prompts.len().min(sources.len()) > 1 && prompts.len() != sources.len() {
            bail!("{} prompts cannot be paired with {} sources", prompts.len(), sources.len());
        }
        let prompts = (0..count).map(|at| self.prompt(prompts.get(at).or(prompts.first()), None, warn));
        let prompts = prompts.collect::<Result<Vec<_>>>()?;
        let sources: Vec<&String> = sources.iter().cycle().take(count).collect();
        let streams = match (&self.traits().sources[..], &self.source_vocabularies[..]) {
            ([], _) if sources.is_empty() => Vec::new(),
            ([], _) => return Err(Error::input("the network reads no source").hint("give the text as a prompt")),
            ([input], [Some(vocabulary)]) if !sources.is_empty() => {
                let classes = sources.iter().map(|text| source_classes(input, vocabulary, text, warn));
                vec![class_stream(input, &classes.collect::<Result<Vec<_>>>()?)]
            }
            (inputs, _) => {
                let names = quoted(&inputs.iter().map(Variable::name).collect::<Vec<_>>());
                let error = Error::input(format!("the network needs data for {names}"));
                return Err(
                    error.hint("text can stand in only for a single input of tokens; use `--data` or `--reader`")
                );
            }
        };
        let ids: Vec<u64> = (0..count as u64).collect();
        let minibatch = Minibatch { streams, draws: ids.clone(), ids, continues: Vec::new() };
        let has_unknown = |at: usize| self.vocabulary.unknown().is_some_and(|unknown| prompts[at].contains(&unknown));
        let mut passages =
            self.passages(Fed { inputs: &self.traits().sources, minibatch: &minibatch }, &prompts, None)?;
        for passage in passages.iter_mut().filter(|passage| has_unknown(passage.id as usize)) {
            let given = self.settings.prompts.get(passage.id as usize).or(self.settings.prompts.first());
            given.into_iter().for_each(|given| passage.prompt.clone_from(given));
        }
        Ok(passages)
    }

    /// After each sequence of the data: its sources, or, for a network that has none, its tokens as a prompt.
    pub fn after_data(&self, fed: Fed, warn: &mut dyn FnMut(Vec<Diagnostic>)) -> Result<Vec<Passage>> {
        let (traits, own) = (self.traits(), fed.classes(&self.traits().input));
        if let Some(prompts) = own.clone().filter(|_| traits.sources.is_empty()) {
            return self.passages(fed, &prompts, None);
        }
        if self.settings.prompts.len() > 1 {
            bail!("sources from data take one prompt at most, but there are {}", self.settings.prompts.len());
        }
        let first = |at: usize| own.as_ref().and_then(|own| own[at].first().copied());
        let prompts =
            (0..fed.minibatch.sequences()).map(|at| self.prompt(self.settings.prompts.first(), first(at), warn));
        self.passages(fed, &prompts.collect::<Result<Vec<_>>>()?, own.as_deref())
    }

    /// With the start token. Where a first token is needed and there is no other, it is the data's, or a line's end.
    fn prompt(
        &self,
        text: Option<&String>,
        first: Option<u32>,
        warn: &mut dyn FnMut(Vec<Diagnostic>),
    ) -> Result<Vec<u32>> {
        let tokens = encode(&self.vocabulary, text.map_or("", String::as_str), warn)?;
        let mut tokens: Vec<u32> = self.start.into_iter().chain(tokens).collect();
        if tokens.is_empty() && self.traits().needs_first_token {
            let line_end = self.vocabulary.line_end().filter(|_| self.vocabulary.window.is_some());
            tokens.push(first.or(line_end).ok_or_else(|| {
                let error = Error::input("the network needs a first token to go on from");
                error.hint("give a `--prompt` or a `--start` token, or train with a reader that has a `start_token`")
            })?);
        }
        Ok(tokens)
    }

    fn passages(&self, fed: Fed, prompts: &[Vec<u32>], references: Option<&[Vec<u32>]>) -> Result<Vec<Passage>> {
        let length = self.settings.length.unwrap_or(DEFAULT_LENGTH);
        let sequences = self.sequences(fed, prompts.iter().map(|prompt| (prompt.clone(), length)))?;
        let sources = self.traits().sources.iter().zip(&self.source_vocabularies);
        let sources: Vec<_> =
            sources.filter_map(|(input, vocabulary)| fed.classes(input).zip(vocabulary.as_ref())).collect();
        let mut passages = Vec::new();
        for (at, (before, sequences)) in prompts.iter().zip(sequences).enumerate() {
            let texts: Vec<String> = sources.iter().map(|(all, vocabulary)| vocabulary.decode(&all[at])).collect();
            let prompt = self.vocabulary.decode(before);
            passages.extend(sequences.into_iter().map(|Sequence { tokens, log_probability, stopped }| {
                Passage {
                    id: fed.minibatch.ids[at],
                    source: (!texts.is_empty())
                        .then(|| texts.iter().map(|text| text.trim_end()).collect::<Vec<_>>().join(" | ")),
                    text: self.vocabulary.decode(&[before, self.before_stop(&tokens)].concat()).split_off(prompt.len()),
                    reference: references.map(|references| self.vocabulary.decode(self.before_stop(&references[at]))),
                    prompt: prompt.clone(),
                    log_probability: log_probability.max(f64::MIN),
                    tokens,
                    stopped,
                }
            }));
        }
        Ok(passages)
    }

    pub(super) fn before_stop<'a>(&self, tokens: &'a [u32]) -> &'a [u32] {
        tokens.split(|token| self.stop.contains(token)).next().unwrap_or_default()
    }

    /// For each sequence of `fed`, given its prompt and the most tokens to add.
    pub(super) fn sequences(
        &self,
        fed: Fed,
        wishes: impl Iterator<Item = (Vec<u32>, usize)>,
    ) -> Result<Vec<Vec<Sequence>>> {
        let (traits, sources, method) = (self.traits(), fed.only(&self.traits().sources)?, self.settings.method());
        if self.lanes_for_each() > MOST_LANES {
            bail!("at most {MOST_LANES} sequences can grow from one prompt, not {}", self.lanes_for_each());
        }
        let request = |(at, (prompt, length)): (usize, (Vec<u32>, usize))| {
            let positions = traits.positions.filter(|_| self.context.is_none()).map(|steps| traits.tokens_in(steps));
            let room = positions.into_iter().chain(traits.paced_length(&sources, at)).min().unwrap_or(usize::MAX);
            if prompt.len() >= room {
                bail!("the prompt has {} tokens, but the network has room for only {room} in all", prompt.len());
            }
            let seed = Seed(self.settings.seed.unwrap_or(0)).numbered(sources.draws[at]);
            Ok(Request { most_tokens: length.min(room - prompt.len()), prompt, seed })
        };
        let requests = wishes.enumerate().map(request).collect::<Result<Vec<_>>>()?;
        let Self { decoder, context, stop, .. } = self;
        let barred = self.vocabulary.unknown().filter(|unknown| !stop.contains(unknown));
        let work = || search(decoder.begin(&sources, *context)?, &requests, method, stop, barred);
        let (sequences, seconds) = decoder.engine().install(work)?;
        self.stepping_seconds.update(|earlier| earlier + seconds);
        Ok(sequences)
    }
}

/// A network that follows a source ends where its positions do. Any other goes on, within what it was trained on.
fn context(traits: &Traits, vocabulary: &Vocabulary, given: Option<usize>) -> Result<Option<usize>> {
    let follows_source = traits.sources.iter().any(|source| matches!(source.axes(), Axes::Sequence(_)));
    match (given, traits.positions) {
        (Some(_), _) if follows_source => bail!("a network that follows a source sequence takes no `context`"),
        (Some(steps), Some(most)) if steps > most => {
            bail!("the `context` is {steps} steps, but the network has positions for only {most}")
        }
        _ if follows_source => Ok(None),
        _ => Ok(given.or(traits.positions.into_iter().chain(vocabulary.window.filter(|_| traits.attends)).min())),
    }
}

fn encode(vocabulary: &Vocabulary, text: &str, warn: &mut dyn FnMut(Vec<Diagnostic>)) -> Result<Vec<u32>> {
    let (classes, mut unknown) = vocabulary.encode(text)?;
    unknown.sort_unstable();
    unknown.dedup();
    if !unknown.is_empty() {
        let warning = Error::input(format!("the model does not know {}", quoted(&unknown[..unknown.len().min(8)])));
        warn(warning.hint("such a token is read as `<unk>`").diagnostics);
    }
    Ok(classes)
}

/// As a reader would feed `input` with this text.
pub(super) fn source_classes(
    input: &Variable,
    vocabulary: &Vocabulary,
    text: &str,
    warn: &mut dyn FnMut(Vec<Diagnostic>),
) -> Result<Vec<u32>> {
    if !matches!(input.axes(), Axes::Sequence(_)) {
        return Ok(vec![vocabulary.class(text)?]);
    }
    let classes = encode(vocabulary, text, warn)?;
    if classes.is_empty() {
        bail!("the source for `{}` is empty", input.name());
    }
    Ok(vocabulary.as_line(classes))
}
