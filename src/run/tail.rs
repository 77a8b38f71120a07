//! Reads `metrics.jsonl` as it grows.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;

use super::METRICS_FILE;
use super::files::{self, cannot_read};
use super::pattern::Pattern;
use crate::diag::Result;
use crate::train::{Report, Scope};

const BUFFER_BYTES: usize = 1 << 16;

/// What has changed in the file.
#[derive(Debug, Default, PartialEq)]
pub struct News {
    /// A resume has cut the file back: forget the earlier reports, since these begin at the start again.
    pub restarted: bool,
    pub reports: Vec<Report>,
}

/// A place in a run's `metrics.jsonl`. A half-written line waits for its end, and a damaged one is skipped.
pub struct Tail {
    path: PathBuf,
    offset: u64,
    /// The line that ends at `offset`. Every line has its time in it, so a rewritten one differs.
    last_line: Vec<u8>,
}

impl Tail {
    pub fn new(run: &Path) -> Self {
        Self { path: run.join(METRICS_FILE), offset: 0, last_line: Vec::new() }
    }

    /// The reports since the last call.
    pub fn read(&mut self) -> Result<News> {
        let mut reports = Vec::new();
        let restarted = self.visit(|report| reports.push(report.clone()))?;
        Ok(News { restarted, reports })
    }

    /// As [`Tail::read`], without keeping the reports. Returns [`News::restarted`].
    pub fn visit(&mut self, mut take: impl FnMut(&Report)) -> Result<bool> {
        let mut pattern: Option<Pattern> = None;
        self.lines(|line| {
            if let Some(report) = pattern.as_mut().and_then(|pattern| pattern.read(line)) {
                take(report);
            } else if let Ok(report) = serde_json::from_slice::<Report>(line) {
                take(&report);
                if report.scope == Scope::Update {
                    pattern = Pattern::of(line, report);
                }
            }
        })
    }

    /// The summaries since the last call, which are found much faster than all reports.
    pub fn summaries(&mut self) -> Result<Vec<Report>> {
        let (word, mut reports) = (Finder::new("\"summary\""), Vec::<Report>::new());
        self.lines(|line| reports.extend(word.find(line).and_then(|_| serde_json::from_slice(line).ok())))?;
        reports.retain(|report| report.scope == Scope::Summary);
        Ok(reports)
    }

    fn lines(&mut self, take: impl FnMut(&[u8])) -> Result<bool> {
        match files::open(&self.path).and_then(|file| self.lines_of(file, take)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            restarted => restarted.map_err(cannot_read(&self.path)),
        }
    }

    fn lines_of(&mut self, file: File, mut take: impl FnMut(&[u8])) -> io::Result<bool> {
        let (mut file, mut line) = (BufReader::with_capacity(BUFFER_BYTES, file), Vec::new());
        file.seek(SeekFrom::Start(self.offset - self.last_line.len() as u64))?;
        file.by_ref().take(self.last_line.len() as u64).read_to_end(&mut line)?;
        let restarted = line != self.last_line;
        if restarted {
            file.rewind()?;
            (self.offset, self.last_line) = (0, Vec::new());
        }
        loop {
            files::read_line(&mut file, &mut line)?;
            if !line.ends_with(b"\n") {
                return Ok(restarted);
            }
            take(&line);
            self.offset += line.len() as u64;
            std::mem::swap(&mut line, &mut self.last_line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(step: u64, seconds: f64) -> String {
        let counters = format!(r#""epoch":1,"step":{step},"samples":8,"seconds":{seconds}"#);
        format!("{{\"phase\":\"train\",\"scope\":\"update\",{counters},\"metrics\":{{\"loss\":1}}}}\n")
    }

    #[test]
    fn follows_growth_damage_and_resumes() {
        let run = tempfile::tempdir().unwrap();
        let mut tail = Tail::new(run.path());
        assert_eq!(tail.read().unwrap(), News::default());
        let (one, two) = (line(1, 0.1), line(2, 0.2));
        let stages = [
            (format!("{one}{}", &two[..20]), false, vec![1]),
            (format!("{one}{two}"), false, vec![2]),
            (format!("{one}{two}"), false, vec![]),
            (format!("{one}{}{}", line(2, 0.3), line(3, 0.4)), true, vec![1, 2, 3]),
            (one.clone(), true, vec![1]),
            (format!("{one}damaged\n{two}"), false, vec![2]),
        ];
        for (text, restarted, steps) in stages {
            std::fs::write(run.path().join(METRICS_FILE), &text).unwrap();
            let news = tail.read().unwrap();
            let read: Vec<_> = news.reports.iter().map(|report| report.step).collect();
            assert_eq!((news.restarted, read), (restarted, steps), "{text}");
        }
    }
}
