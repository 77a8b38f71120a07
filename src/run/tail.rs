//! Reads `metrics.jsonl` as it grows.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::METRICS_FILE;
use super::files::cannot_read;
use crate::diag::Result;
use crate::train::Report;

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
        match self.read_file() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(News::default()),
            news => news.map_err(cannot_read(&self.path)),
        }
    }

    fn read_file(&mut self) -> io::Result<News> {
        let mut file = BufReader::new(File::open(&self.path)?);
        let mut line = Vec::new();
        file.seek(SeekFrom::Start(self.offset - self.last_line.len() as u64))?;
        file.by_ref().take(self.last_line.len() as u64).read_to_end(&mut line)?;
        let mut news = News { restarted: line != self.last_line, reports: Vec::new() };
        if news.restarted {
            file.rewind()?;
            (self.offset, self.last_line) = (0, Vec::new());
        }
        loop {
            line.clear();
            file.read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                return Ok(news);
            }
            news.reports.extend(serde_json::from_slice::<Report>(&line));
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
