//! `tallow generate`: text after prompts or sources, or samples from noise.

use std::path::{Path, PathBuf};
use std::time::Instant;

use indicatif::HumanCount;

use super::output::{diagnose, print, say};
use super::terminal;
use crate::data::{Pass, Size};
use crate::diag::{Error, Result, Severity, bail};
use crate::engine::{Engine, Options};
use crate::experiment::{Audience, Target};
use crate::format::counted;
use crate::generate::{Drawing, Fed, Generator, LIVELY_TEMPERATURE, Passage, Settings, Writing};
use crate::minibatch::Minibatch;
use crate::run::samples::write_picture;
use crate::train::{Number, reader_inputs};

/// About this many sequences grow at once, where the prompts or sources come from data.
const LANES: usize = 128;

/// What is not given here is as the experiment's [generate] table says.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A run's folder, a model file, or an experiment's folder for its network as initialized
    target: PathBuf,
    /// The text to go on from; may be repeated
    #[arg(long = "prompt", value_name = "TEXT", allow_hyphen_values = true)]
    prompts: Vec<String>,
    /// The text or class for the network's other input, such as a sentence to translate; may be repeated
    #[arg(long = "source", value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["reader", "data"])]
    sources: Vec<String>,
    /// The reader to take sources from, or prompts if the network has no source [default: test, if sources are needed]
    #[arg(long, value_name = "NAME")]
    reader: Option<String>,
    /// A file to read in place of the reader's own
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The most tokens to generate [default: 200]
    #[arg(long, alias = "max-new-tokens", value_name = "N")]
    length: Option<usize>,
    /// How many to generate for each prompt or source [default: 1], or from noise [default: 64]
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Write samples from noise as a .png grid of pictures, or to a .npy, .npz, .csv or .parquet file
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    out: Option<PathBuf>,
    /// Print a line of JSON for each sequence
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choosing: Choosing,
    #[command(flatten)]
    wiring: Wiring,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing tokens")]
struct Choosing {
    /// Always take the likeliest token [the default, unless the experiment or another option says otherwise]
    #[arg(long, conflicts_with_all = ["temperature", "top_k", "top_p", "beam", "count"])]
    greedy: bool,
    /// Draw at random: below 1 more tamely than the network says, above 1 more wildly. For noise, its scale
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// Draw from the K likeliest tokens only
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Draw from the fewest tokens that have this share of the probability
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    top_p: Option<f64>,
    /// Search for the likeliest sequence, keeping N at a time
    #[arg(long, value_name = "N")]
    beam: Option<usize>,
    /// Rank a beam's sequences by their log-probability over their length to this power [default: 0]
    #[arg(long, value_name = "POWER", allow_negative_numbers = true)]
    length_penalty: Option<f64>,
    /// Another number gives other samples [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The token before each prompt, by name or index [default: a text reader's start token]
    #[arg(long, value_name = "TOKEN")]
    start: Option<String>,
    /// A token that ends a sequence; may be repeated, or '' for none [default: the end of a text reader's lines]
    #[arg(long, value_name = "TOKEN")]
    stop: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The network")]
struct Wiring {
    /// The node that scores the next token, or that is sampled [default: the model's output]
    #[arg(long, visible_alias = "node", value_name = "NODE")]
    output: Option<String>,
    /// The input that tokens are fed back into [default: the sequence with as many classes]
    #[arg(long, value_name = "NODE")]
    input: Option<String>,
    /// The node that normal noise takes the place of [default: an autoencoder's code]
    #[arg(long, value_name = "NODE")]
    noise: Option<String>,
    /// The most steps that the network sees at once [default: as many as it was trained on]
    #[arg(long, value_name = "N")]
    context: Option<usize>,
    /// Run the whole sequence again for each token
    #[arg(long)]
    no_cache: bool,
}

impl Args {
    fn settings(&self) -> Settings {
        let Self { choosing, wiring, .. } = self;
        Settings {
            output: wiring.output.clone(),
            input: wiring.input.clone(),
            noise: wiring.noise.clone(),
            prompts: self.prompts.clone(),
            sources: self.sources.clone(),
            start: choosing.start.clone(),
            stop: (!choosing.stop.is_empty()).then(|| Settings::stop_tokens(choosing.stop.clone())),
            length: self.length,
            count: self.count,
            temperature: if choosing.greedy { Some(0.0) } else { choosing.temperature },
            top_k: choosing.top_k,
            top_p: choosing.top_p,
            beam: choosing.beam,
            length_penalty: choosing.length_penalty,
            context: wiring.context,
            seed: choosing.seed,
            cache: wiring.no_cache.then_some(false),
        }
    }

    fn names_data(&self) -> bool {
        self.reader.is_some() || self.data.is_some()
    }
}

pub(super) fn run(args: Args, options: Options) -> Result<()> {
    let (engine, audience) = (Engine::new(options)?, terminal::audience());
    let mut target = Target::open(&args.target, &engine, &audience)?;
    match (target.generator(&engine, args.settings())?, &args.out) {
        (Generator::Writing(writing), None) => write(&args, &writing, &mut target, &audience),
        (Generator::Writing(_), Some(_)) => {
            Err(Error::input("`--out` is for samples from noise").hint("sequences are printed: add `> FILE`"))
        }
        (Generator::Drawing(_), _) if args.names_data() => bail!("samples from noise take no data"),
        (Generator::Drawing(mut drawing), Some(path)) => {
            target.check_is_not_data(path).and_then(|()| draw(&mut drawing, path))
        }
        (Generator::Drawing(drawing), None) => {
            let error = Error::input(format!("there is no file for the {}", drawing.describe()));
            Err(error.hint("add `--out samples.png` for a grid of pictures, or `--out samples.npy`"))
        }
    }
}

fn draw(drawing: &mut Drawing, path: &Path) -> Result<()> {
    match image::ImageFormat::from_path(path).map(|format| format.writing_enabled()) {
        Ok(true) => write_picture(path, &drawing.grid()?)?,
        Ok(false) => bail!("`{}` cannot be written: a grid of pictures is a `.png`, `.jpg` or `.bmp`", path.display()),
        Err(_) => drawing.write_arrays(path)?,
    }
    say(format_args!("Wrote `{}`: {}.", path.display(), drawing.describe()));
    Ok(())
}

fn write(args: &Args, writing: &Writing, target: &mut Target, audience: &Audience) -> Result<()> {
    let mut printer = Printer { json: args.json, ..Printer::default() };
    let warn = &mut |warnings: Vec<_>| diagnose(Severity::Warning, &warnings);
    warn(writing.warnings());
    if !(args.names_data() || writing.needs_data()) {
        return printer.print(|| writing.after_texts(warn)).map(|_| printer.finish(writing));
    }
    if writing.traits().sources.is_empty() && !args.prompts.is_empty() {
        bail!("`--prompt` would be ignored: the data gives the prompts");
    }
    let (reader, inputs) = (args.reader.as_deref().unwrap_or("test"), writing.data_inputs());
    match &args.data {
        Some(file) => target.loader.replace_data(reader, file),
        None if target.readers.has(reader) => {}
        None => {
            let error = Error::input(format!("`{}` has no reader `{reader}`", args.target.display()));
            return Err(error.hint("give a `--source TEXT`, `--data FILE` or another `--reader`"));
        }
    }
    let wanted = reader_inputs(&inputs);
    let mut source = audience.open(&mut target.loader, reader, &wanted)?.source(&wanted, Pass::Evaluation)?;
    let size = Size::Sequences(LANES.div_ceil(writing.lanes_for_each()));
    let mut minibatch = Minibatch::default();
    while source.fill(&mut minibatch, size, u64::MAX)?.is_some() {
        if !printer.print(|| writing.after_data(Fed { inputs: &inputs, minibatch: &minibatch }, warn))? {
            return Ok(());
        }
    }
    printer.finish(writing);
    Ok(())
}

#[derive(Default)]
struct Printer {
    json: bool,
    /// Whether a passage has had several lines, after which a rule parts them.
    has_paragraphs: bool,
    passages: usize,
    tokens: usize,
    seconds: f64,
}

impl Printer {
    /// Returns false if the reader of the output has had enough.
    fn print(&mut self, generate: impl FnOnce() -> Result<Vec<Passage>>) -> Result<bool> {
        let started = Instant::now();
        let passages = generate()?;
        self.seconds += started.elapsed().as_secs_f64();
        self.has_paragraphs |= passages.iter().any(|it| it.prompt.contains('\n') || it.text.contains('\n'));
        let lines: Result<String> = passages.iter().map(|passage| self.lines(passage)).collect();
        print(lines?)
    }

    fn lines(&mut self, passage: &Passage) -> Result<String> {
        let rule = if self.has_paragraphs && self.passages > 0 { "\n---\n\n" } else { "" };
        (self.passages, self.tokens) = (self.passages + 1, self.tokens + passage.tokens.len());
        if self.json {
            return Ok(serde_json::to_string(passage).map_err(|error| Error::run(error.to_string()))? + "\n");
        }
        let source = passage.source.as_ref().map(|source| format!("{source}\t")).unwrap_or_default();
        Ok(format!("{rule}{source}{}{}\n", passage.prompt, passage.text))
    }

    fn finish(&self, writing: &Writing) {
        let later = self.tokens - self.passages;
        let rate = HumanCount((later as f64 / writing.stepping_seconds()) as u64);
        let pace = if later > 0 { format!(", at {rate} a second after the first") } else { String::new() };
        let (time, unit) = if self.seconds < 1.0 { (self.seconds * 1e3, "ms") } else { (self.seconds, "s") };
        say(format_args!("Generated {} in {} {unit}{pace}.", counted(self.tokens, "token"), Number(time)));
        if writing.may_repeat_itself() && !self.json {
            say(format_args!(
                "Each token was the likeliest. For more variety, try `--temperature {LIVELY_TEMPERATURE}`."
            ));
        }
    }
}
