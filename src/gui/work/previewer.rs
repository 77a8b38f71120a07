//! The thread that reads an experiment's data as `tallow data` does, and then hands out its minibatches.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, SystemTime};

use super::{Outbox, Pace};
use crate::data::explore::{BadRows, Sampler, StreamSummary, Subject, Summary, spreads};
use crate::data::{Dataset, MinibatchSource, Pass, Position, Preprocessing, Size, TRAINING_READER, Watch};
use crate::diag::{Error, Fault, Result, Source};
use crate::experiment::form::Sweep;
use crate::experiment::{self, Check, Checked, InputSizes};
use crate::gui::action::{DataAction, Finding};
use crate::gui::model::preview::{Page, Reading, Stage, Statistics};
use crate::minibatch::Minibatch;
use crate::run::EXPERIMENT_FILE;

/// Lets typing go on for a moment before the data is read again.
pub const SETTLING: Duration = Duration::from_millis(300);
/// How often the files are looked at for a change.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MOST_SHOWN_SEQUENCES: usize = 512;

pub struct Order {
    pub folder: PathBuf,
    pub text: String,
    pub may_download: bool,
    /// Counting bad rows decodes every image beforehand, so it is done only once some are known to be there.
    pub bad_rows: BadRows,
    pub delay: Duration,
}

pub enum Ask {
    Page(String, usize),
    Statistics,
}

/// Dropping it cancels whatever it is doing.
pub struct Previewer {
    asks: Sender<Ask>,
    cancel: Arc<AtomicBool>,
}

impl Previewer {
    pub fn spawn(order: Order, outbox: Outbox) -> Self {
        let (asks, receiver) = channel();
        let teller = Teller { outbox, cancel: Arc::default() };
        let cancel = teller.cancel.clone();
        super::spawn("preview", move || {
            std::thread::sleep(order.delay);
            let mut worker = Worker {
                teller,
                files: Vec::new(),
                readers: Vec::new(),
                preprocessing: Default::default(),
                bad_rows: order.bad_rows,
            };
            let stage = super::surviving(|| worker.open(&order)).flatten();
            worker.teller.tell(Finding::Stage(stage.unwrap_or_else(Stage::Failed)));
            worker.serve(&receiver);
        });
        Self { asks, cancel }
    }

    pub fn ask(&self, ask: Ask) {
        self.asks.send(ask).ok();
    }
}

impl Drop for Previewer {
    fn drop(&mut self) {
        self.cancel.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone)]
struct Teller {
    outbox: Outbox,
    cancel: Arc<AtomicBool>,
}

impl Teller {
    fn tell(&self, finding: Finding) {
        let pace = if matches!(finding, Finding::Stage(Stage::Reading(_))) { Pace::Soon } else { Pace::Now };
        self.outbox.send(pace, DataAction::Found(self.cancel.clone(), Box::new(finding)));
    }

    fn silent_watch(&self) -> Watch {
        Watch { cancel: self.cancel.clone(), ..Watch::default() }
    }

    fn watch(&self) -> Watch {
        let teller = self.clone();
        let progress = Arc::new(move |progress| teller.tell(Finding::Stage(Stage::Reading(Some(progress)))));
        Watch { progress, ..self.silent_watch() }
    }
}

struct Worker {
    teller: Teller,
    files: Vec<(PathBuf, Option<SystemTime>)>,
    readers: Vec<Pager>,
    preprocessing: Preprocessing,
    bad_rows: BadRows,
}

/// A reader's minibatches, in the order in which a run gets them.
struct Pager {
    name: String,
    dataset: Dataset,
    sampler: Sampler,
    source: MinibatchSource,
    size: Size,
    /// Where each minibatch starts, up to the one after the last that was shown.
    starts: Vec<Position>,
}

impl Worker {
    fn open(&mut self, Order { folder, text, may_download, bad_rows, .. }: &Order) -> Result<Stage> {
        if self.teller.cancel.load(Ordering::Relaxed) {
            return Ok(Stage::Cancelled);
        }
        let source = Source::new(folder.join(EXPERIMENT_FILE), text);
        let Check { diagnostics, checked, .. } = experiment::check(&source, folder, &InputSizes::new());
        let checked = checked.ok_or(Error { fault: Fault::Input, diagnostics })?;
        let files = checked.experiment.files().map(|file| folder.join(&file.path));
        self.files = files.map(|file| (file.clone(), modified(&file))).collect();
        if !may_download && checked.experiment.files().any(|file| file.needs_download(folder)) {
            return Ok(Stage::NeedsDownload);
        }
        self.tell_columns(&checked);
        match self.read(checked.clone(), *bad_rows) {
            Err(_) if *bad_rows == BadRows::Refuse => self.read(checked, BadRows::Count),
            read => read,
        }
    }

    fn read(&mut self, checked: Checked, bad_rows: BadRows) -> Result<Stage> {
        let size = *checked.experiment.training.minibatch.at(1);
        let Subject { mut loader, inputs, readers } = checked.subject(None, bad_rows, self.teller.watch())?;
        (self.readers, self.bad_rows) = (Vec::new(), bad_rows);
        for (name, allowed_bad_rows) in readers {
            let reading = loader.open(&name, &inputs).and_then(|dataset| {
                let mut pager = Pager::new(&name, dataset, loader.preprocessing(), size)?;
                let reading = pager.reading(allowed_bad_rows);
                self.readers.push(pager);
                Ok(reading)
            });
            let reading = if bad_rows == BadRows::Refuse { Ok(reading?) } else { reading };
            self.teller.tell(Finding::Reader(name, reading));
        }
        self.preprocessing = loader.preprocessing().clone();
        Ok(Stage::Ready)
    }

    /// Before anything that a wrong column would make fail, since the form offers these to mend it.
    fn tell_columns(&self, checked: &Checked) {
        let loader = checked.loader(self.teller.watch());
        let readers = checked.experiment.readers.0.keys();
        let columns: BTreeMap<_, _> =
            readers.filter_map(|name| Some((name.clone(), loader.fields(name).ok()?))).collect();
        self.teller.tell(Finding::Columns(columns));
    }

    fn serve(mut self, asks: &Receiver<Ask>) {
        loop {
            match asks.recv_timeout(POLL_INTERVAL) {
                Ok(Ask::Page(name, number)) => {
                    let Some(pager) = self.readers.iter_mut().find(|pager| pager.name == name) else { continue };
                    self.teller.tell(Finding::Page(name, super::surviving(|| pager.page(number)).flatten()));
                }
                Ok(Ask::Statistics) => self.count(),
                Err(RecvTimeoutError::Timeout) if self.files.iter().all(|(file, then)| modified(file) == *then) => {}
                Err(RecvTimeoutError::Timeout) => return self.teller.tell(Finding::FilesChanged),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    /// On a thread of its own, since it passes over all the data.
    fn count(&self) {
        let readers: Vec<_> = self.readers.iter().map(|pager| (pager.name.clone(), pager.dataset.clone())).collect();
        let (teller, preprocessing, bad_rows) = (self.teller.clone(), self.preprocessing.clone(), self.bad_rows);
        super::spawn("statistics", move || {
            let (watch, mut training) = (teller.silent_watch(), None);
            for (name, dataset) in &readers {
                let statistics = super::surviving(|| {
                    let mut summary = Summary::watched(dataset, &preprocessing, readers.len() > 1, &watch)?;
                    summary.streams.iter_mut().for_each(StreamSummary::rank_many_classes);
                    let streams = dataset.inputs().into_iter().zip(&summary.streams);
                    let spreads = streams.map(|(input, stream)| spreads(dataset, &input, stream, &watch));
                    let leak = training.as_ref().and_then(|training| summary.leak(name, dataset, training));
                    Ok(Statistics { spreads: spreads.collect::<Result<_>>()?, leak, summary })
                });
                let statistics = statistics.flatten();
                if statistics.is_err() && bad_rows == BadRows::Refuse {
                    return teller.tell(Finding::BadRow);
                }
                if name == TRAINING_READER {
                    training = statistics.as_ref().ok().map(|statistics| statistics.summary.clone());
                }
                teller.tell(Finding::Statistics(name.clone(), statistics));
            }
        });
    }
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|metadata| metadata.modified()).ok()
}

impl Pager {
    fn new(name: &str, dataset: Dataset, preprocessing: &Preprocessing, size: Size) -> Result<Self> {
        let pass = if name == TRAINING_READER { Pass::Training } else { Pass::Evaluation };
        let (source, sampler) = (dataset.source(&dataset.inputs(), pass)?, Sampler::new(&dataset, preprocessing));
        Ok(Self { name: name.into(), starts: vec![source.position()], dataset, sampler, source, size })
    }

    fn reading(&mut self, allowed_bad_rows: usize) -> Reading {
        let (page, dataset) = (self.page(0), &self.dataset);
        Reading {
            sweep: Sweep { samples: dataset.samples(), sequences: dataset.sequences() },
            legends: self.sampler.legends().into(),
            bad_rows: dataset.bad_rows().into(),
            allowed_bad_rows,
            warnings: dataset.warnings().skip(dataset.bad_rows().len()).collect(),
            page,
            statistics: None,
        }
    }

    fn page(&mut self, number: usize) -> Result<Page> {
        let (number, mut minibatch) = (number.min(self.starts.len() - 1), Minibatch::default());
        self.source.restore(&self.starts[number])?;
        let unread = self.dataset.sequences().saturating_sub(self.starts[number].sequences());
        let limit = if self.dataset.samples() == self.dataset.sequences() { unread.max(1) } else { u64::MAX };
        let delivery = self.source.fill(&mut minibatch, self.size, limit)?.unwrap_or_default();
        if number + 1 == self.starts.len() {
            self.starts.push(self.source.position());
        }
        minibatch.ids.truncate(MOST_SHOWN_SEQUENCES);
        Ok(Page {
            number,
            size: Sweep { samples: delivery.samples, sequences: delivery.sequences },
            samples: self.sampler.samples(&minibatch, &self.dataset.inputs()),
            is_last: delivery.sweep_ended,
        })
    }
}
