//! The thread that reads, watches and writes the open folders.
//!
//! One thread does all three, so the window hears of them in their true order. It sleeps until it is asked or the
//! system reports a change, except that it looks at running runs every second, since a killed one reports nothing,
//! and now and then at everything, since network file systems report nothing either.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use notify::event::{EventKind, ModifyKind};

use super::mirror::Mirror;
use super::watches::Watches;
use super::{Outbox, Pace, Service, drafts};
use crate::compare::survey::{self, Survey};
use crate::diag::{Error, Result};
use crate::experiment::templates::Template;
use crate::experiment::{create_for_model, is_model_file};
use crate::gui::action::{Action, Annotation, FileAction, ModelAction, News};
use crate::gui::model::document::Document;
use crate::run::{EXPERIMENT_FILE, Notes, files};

/// Lets a burst of changes, such as another editor's save, end before looking.
const SETTLING: Duration = Duration::from_millis(30);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The least time between two looks at everything, and how many times as long as a look it is at least.
const ROUND_INTERVAL: Duration = Duration::from_secs(2);
const ROUND_REST: u32 = 100;
/// How long curves are read before other requests get their turn.
const FOLLOW_SLICE: Duration = Duration::from_millis(100);

pub enum Request {
    /// A model file first becomes an experiment in `home`.
    Open {
        path: PathBuf,
        home: PathBuf,
    },
    Close(PathBuf),
    /// Copies a bundled experiment into a new folder, and opens that.
    Create {
        template: Template,
        parent: PathBuf,
        train: bool,
    },
    /// Sends a run's curves, now and as they grow.
    Follow(PathBuf),
    /// Reads a run again at once, and then has the action applied.
    Refresh(PathBuf, Action),
    Annotate(Vec<PathBuf>, Annotation),
    Save(Save),
    /// Keeps a copy of what the file holds, then saves over it.
    Overrule(Save),
    /// Keeps a copy of unsaved edits, then has them reverted.
    SetAside {
        folder: PathBuf,
        content: String,
    },
    /// Stores experiments' unsaved edits, or that they have none. `then` follows only if all are stored.
    KeepDrafts {
        home: PathBuf,
        drafts: Vec<(PathBuf, Option<Document>)>,
        then: Option<Action>,
    },
    Changed(notify::Result<notify::Event>),
    End,
}

pub struct Save {
    pub folder: PathBuf,
    pub content: String,
    /// If the file holds something else, it is left alone and the window learns of the conflict.
    pub expected: String,
    pub then: Option<Action>,
}

pub type Disk = Service<Request>;

impl Disk {
    pub fn spawn(outbox: Outbox) -> Self {
        Self::start("disk", Request::End, move |requests, changes| Worker::new(outbox, changes).serve(requests))
    }
}

struct Worker {
    outbox: Outbox,
    mirror: Mirror,
    roots: Vec<PathBuf>,
    watches: Watches,
    changed: BTreeSet<PathBuf>,
    needs_survey: bool,
    /// When to look at what has changed.
    due: Option<Instant>,
    /// When to look at everything.
    next_round: Instant,
    /// Long files are read a few at a time, between other requests.
    to_follow: VecDeque<PathBuf>,
    follow_count: usize,
    /// What we last saved, by folder: a second save may be asked for before the window has heard of the first.
    written: HashMap<PathBuf, String>,
}

impl Worker {
    fn new(outbox: Outbox, changes: Sender<Request>) -> Self {
        Self {
            mirror: Mirror::new(outbox.clone()),
            outbox,
            roots: Vec::new(),
            watches: Watches::new(move |event| drop(changes.send(Request::Changed(event)))),
            changed: BTreeSet::new(),
            needs_survey: false,
            due: None,
            next_round: Instant::now() + ROUND_INTERVAL,
            to_follow: VecDeque::new(),
            follow_count: 0,
            written: HashMap::new(),
        }
    }

    fn serve(mut self, requests: &Receiver<Request>) {
        loop {
            let until_due = self.due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            match requests.recv_timeout(if self.to_follow.is_empty() { until_due } else { Duration::ZERO }) {
                Ok(Request::End) => return,
                Ok(request) => self.handle(request).unwrap_or_else(|error| self.tell(News::Failed(error))),
                Err(_) => self.follow_some(),
            }
            if self.due.is_some_and(|due| due <= Instant::now()) {
                self.look();
            }
        }
    }

    fn handle(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Open { path, home } => match survey::root_for(&path) {
                Err(_) if is_model_file(&path) => self.adopt(&path, &home),
                root => self.open(root, path, false),
            },
            Request::Create { template, parent, train } => {
                let folder = files::unused(|suffix| parent.join(format!("{}{suffix}", template.name)));
                self.open(template.create(&folder).and_then(|()| survey::root_for(&folder)), folder, train);
            }
            Request::Close(root) => {
                self.roots.retain(|open| *open != root);
                self.survey();
            }
            Request::Follow(run) => self.to_follow.push_back(run),
            Request::Refresh(run, then) => {
                self.survey();
                self.mirror.look_at(&[run].into(), Pace::Now);
                self.tell(then);
            }
            Request::Annotate(runs, change) => {
                runs.iter().try_for_each(|run| Notes::change(run, &change))?;
                self.mirror.look_at(&runs.into_iter().collect(), Pace::Now);
            }
            Request::Save(save) => self.save(save)?,
            Request::Overrule(save) => {
                self.keep_copy(&save.folder, "theirs", &save.expected).and_then(|()| self.save(save))?
            }
            Request::SetAside { folder, content } => {
                self.keep_copy(&folder, "mine", &content)?;
                self.tell(FileAction::Revert(folder));
            }
            Request::KeepDrafts { home, drafts, then } => {
                let outcomes = drafts.into_iter().map(|(folder, document)| drafts::write(&home, folder, document));
                // One that fails must not keep the others from being stored.
                outcomes
                    .reduce(Result::and)
                    .transpose()
                    .map_err(|error| error.within("unsaved edits would not outlive this window"))?;
                then.into_iter().for_each(|action| self.tell(action));
            }
            Request::Changed(event) => self.note(event),
            Request::End => {}
        }
        Ok(())
    }

    /// Takes twice as many each time while that is quick.
    fn follow_some(&mut self) {
        let (began, count) = (Instant::now(), self.follow_count.max(2 * rayon::current_num_threads()));
        self.mirror.follow(&Vec::from_iter(self.to_follow.drain(..count.min(self.to_follow.len()))));
        self.follow_count = if began.elapsed() < FOLLOW_SLICE && !self.to_follow.is_empty() { 2 * count } else { 0 };
    }

    fn tell(&self, action: impl Into<Action>) {
        self.outbox.send(Pace::Now, action);
    }

    fn adopt(&mut self, model: &Path, home: &Path) {
        let stem = model.file_stem().unwrap_or_default().display();
        let folder = files::unused(|suffix| home.join(format!("{stem}{suffix}")));
        let made = super::surviving(|| create_for_model(&folder, model, None)).flatten();
        let root =
            made.map(|(_, remarks)| self.tell(ModelAction::Adopted(remarks))).and_then(|()| survey::root_for(&folder));
        self.open(root, folder, false);
    }

    fn open(&mut self, root: Result<PathBuf>, asked: PathBuf, train: bool) {
        self.roots.extend(root.iter().filter(|root| !self.roots.contains(root)).cloned().collect::<Vec<_>>());
        self.survey();
        self.tell(News::Opened { asked: dunce::canonicalize(&asked).unwrap_or(asked), root, train });
    }

    fn save(&mut self, Save { folder, content, expected, then }: Save) -> Result<()> {
        let path = folder.join(EXPERIMENT_FILE);
        let found = path.exists().then(|| fs::read_to_string(&path)).transpose().map_err(files::cannot_read(&path))?;
        match found {
            Some(found) if found == content => {}
            Some(found) if found != expected && self.written.get(&folder) != Some(&found) => {
                self.tell(News::Text { folder, content: found });
                return Ok(());
            }
            _ => {
                fs::create_dir_all(&folder).map_err(files::cannot_write(&folder))?;
                files::save_as(&path, |file| file.write_all(content.as_bytes())).map_err(edits_are_safe)?;
            }
        }
        self.mirror.wrote_text(&folder, content.clone());
        self.written.insert(folder.clone(), content.clone());
        if !self.roots.iter().any(|root| folder.starts_with(root)) {
            // A draft has outlived its folder, which is now back.
            self.roots.push(folder.clone());
            self.survey();
        }
        self.tell(News::Saved { folder, content });
        then.into_iter().for_each(|action| self.tell(action));
        Ok(())
    }

    fn keep_copy(&self, folder: &Path, tag: &str, content: &str) -> Result<()> {
        let path = files::unused(|suffix| folder.join(format!("experiment.{tag}{suffix}.toml")));
        files::write_atomically(&path, content.as_bytes()).map_err(edits_are_safe)?;
        self.tell(News::CopyKept(path));
        Ok(())
    }

    fn note(&mut self, event: notify::Result<notify::Event>) {
        match event {
            Ok(event) if !event.need_rescan() => {
                let keeps_names =
                    matches!(event.kind, EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)));
                for (path, folder) in event.paths.iter().filter_map(|path| Some((path, path.parent()?))) {
                    self.needs_survey |= !keeps_names && !self.mirror.has_own_run(folder);
                    // A CNTK log is a run itself, and Keras's events lie a folder deeper than their run.
                    self.changed.extend(path.ancestors().take(3).map(PathBuf::from));
                    if event.kind.is_remove() {
                        self.watches.removed(path);
                    }
                }
            }
            _ => {
                self.needs_survey = true;
                self.changed.extend(self.watches.watched.iter().cloned());
            }
        }
        self.look_within(SETTLING);
    }

    fn look_within(&mut self, wait: Duration) {
        self.due = self.due.into_iter().chain([Instant::now() + wait]).min();
    }

    fn look(&mut self) {
        self.due = None;
        let began = Instant::now();
        let is_round = began >= self.next_round;
        if std::mem::take(&mut self.needs_survey) || is_round {
            self.survey();
        }
        let all = self.watches.watched.iter().chain(&self.watches.refused).filter(|_| is_round);
        self.changed.extend(self.mirror.running().chain(all).cloned());
        self.mirror.look_at(&std::mem::take(&mut self.changed), Pace::Soon);
        if is_round {
            self.next_round = began + (ROUND_REST * began.elapsed()).clamp(ROUND_INTERVAL, 15 * ROUND_INTERVAL);
        }
        self.keep_polling();
    }

    fn keep_polling(&mut self) {
        if self.mirror.running().next().is_some() {
            self.look_within(POLL_INTERVAL);
        }
        if !self.roots.is_empty() {
            self.look_within(self.next_round.saturating_duration_since(Instant::now()));
        }
    }

    /// Searches again after each new watch, since something may have appeared just before it.
    fn survey(&mut self) {
        let mut survey = Survey::of(&self.roots);
        while self.watches.set(&survey.folders) {
            survey = Survey::of(&self.roots);
        }
        self.mirror.adopt(survey);
        self.keep_polling();
    }
}

fn edits_are_safe(error: Error) -> Error {
    error.hint("your edits are still in the editor")
}
