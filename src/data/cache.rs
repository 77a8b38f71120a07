//! The user's cache folder: downloads, which are fetched once and kept under their checksum, and scratch files.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::spec::Download;
use super::watch::Watch;
use crate::diag::{Error, Result};

const PIECE_BYTES: u64 = 256 << 10;
/// How long a server may stay silent.
const PATIENCE: Duration = Duration::from_secs(60);
const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub fn folder() -> PathBuf {
    let chosen = std::env::var_os("TALLOW_CACHE").map(PathBuf::from);
    chosen.unwrap_or_else(|| dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("tallow"))
}

pub fn unwritable(error: &io::Error) -> Error {
    let error = Error::run(format!("cannot write to the cache: {error}")).in_file(folder());
    error.hint("free some space there, or name another folder in the environment variable TALLOW_CACHE")
}

/// A file that vanishes when it is closed. The system's temporary folder will not do, since it is often in memory.
pub fn scratch_file() -> Result<File> {
    std::fs::create_dir_all(folder()).and_then(|()| tempfile::tempfile_in(folder())).map_err(|error| unwritable(&error))
}

impl Download {
    /// The file in the user's cache, which is fetched if it is not there yet. `wanted` is where it could lie instead.
    pub fn fetch(&self, wanted: &Path, watch: &Watch) -> Result<PathBuf> {
        fetch(self, wanted, &folder(), watch)
    }

    /// Whether the file is neither at `wanted` nor in the cache.
    pub fn is_needed(&self, wanted: &Path) -> bool {
        !wanted.exists() && !place(self, wanted, &folder()).is_file()
    }
}

/// The path of the download under `cache`, with the file name of `wanted`. Only a verified file ever stands there.
fn place(download: &Download, wanted: &Path, cache: &Path) -> PathBuf {
    cache.join("downloads").join(&download.sha256).join(wanted.file_name().unwrap_or("data".as_ref()))
}

/// Returns the download's [`place`].
fn fetch(download: &Download, wanted: &Path, cache: &Path, watch: &Watch) -> Result<PathBuf> {
    let path = place(download, wanted, cache);
    let (folder, name) = (path.parent().unwrap_or(cache), path.file_name().unwrap_or_default());
    if path.is_file() {
        return Ok(path);
    }
    if watch.is_offline {
        let error = Error::input(format!("`{}` has yet to be downloaded from {}", name.display(), download.url));
        return Err(error.hint("`tallow data` on the experiment fetches it, as does Download on the window's Data tab"));
    }
    let file = std::fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
    let mut file = file.map_err(|error| unwritable(&error))?;
    let by_hand = format!("check the connection, or fetch the file yourself and save it as `{}`", wanted.display());
    let task = format!("Downloading {}", name.display());
    let sha256 = receive(&download.url, &mut file, &task, watch).map_err(|error| error.hint(by_hand))?;
    if sha256 != download.sha256 {
        let error = Error::input(format!("{} has the SHA-256 {sha256}, not {}", download.url, download.sha256));
        return Err(error.hint("the file on the server has changed, or `sha256` is wrong"));
    }
    file.as_file().sync_all().and_then(|()| Ok(file.persist(&path)?)).map_err(|error| unwritable(&error))?;
    Ok(path)
}

/// Copies what `url` serves, and returns its SHA-256. The network is read on a thread of its own, so that a silent
/// server cannot delay a cancellation.
fn receive(url: &str, to: &mut impl Write, task: &str, watch: &Watch) -> Result<String> {
    let failed = |cause: &dyn std::fmt::Display| Error::input(format!("cannot download {url}: {cause}"));
    let (sender, pieces) = mpsc::sync_channel(4);
    let address = url.to_owned();
    std::thread::spawn(move || {
        if let Err(error) = request(&address, |piece| sender.send(Ok(piece)).is_ok()) {
            sender.send(Err(error)).ok();
        }
    });
    let (mut hasher, mut done_bytes, mut silence) = (Sha256::new(), 0, Duration::ZERO);
    watch.report(task, 0, None)?;
    loop {
        match pieces.recv_timeout(CANCEL_CHECK_INTERVAL) {
            Ok(Ok((piece, _))) if piece.is_empty() => {
                return Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect());
            }
            Ok(Ok((piece, total_bytes))) => {
                to.write_all(&piece).map_err(|error| unwritable(&error))?;
                hasher.update(&piece);
                (done_bytes, silence) = (done_bytes + piece.len() as u64, Duration::ZERO);
                watch.report(task, done_bytes, total_bytes)?;
            }
            Ok(Err(error)) => return Err(failed(&error)),
            Err(RecvTimeoutError::Timeout) if silence < PATIENCE => {
                silence += CANCEL_CHECK_INTERVAL;
                watch.check()?;
            }
            Err(_) => return Err(failed(&"the server does not answer")),
        }
    }
}

/// The authorities in the file that `SSL_CERT_FILE` names, as behind a company's proxy, or else the usual ones.
fn trusted() -> Result<RootCerts, ureq::Error> {
    let Some(path) = std::env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) else {
        return Ok(RootCerts::WebPki);
    };
    let certificate = |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    let unreadable = |error| io::Error::other(format!("SSL_CERT_FILE names `{}`: {error}", path.display()));
    Ok(parse_pem(&std::fs::read(&path).map_err(unreadable)?).filter_map(certificate).into())
}

/// Delivers pieces with the total length, and at last an empty one, for as long as `deliver` wants them.
fn request(url: &str, deliver: impl Fn((Vec<u8>, Option<u64>)) -> bool) -> Result<(), ureq::Error> {
    let request = ureq::get(url).config().tls_config(TlsConfig::builder().root_certs(trusted()?).build()).build();
    let body = request.header("Accept-Encoding", "identity").call()?.into_body();
    let total_bytes = body.content_length();
    let mut reader = body.into_reader();
    loop {
        let mut piece = Vec::new();
        let read = reader.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)?;
        if !deliver((piece, total_bytes)) || read == 0 {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::sync::atomic::Ordering;
    use std::sync::{Arc, Mutex};

    use super::*;

    const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    /// Answers one request with `reply`, and then calls `after` before it hangs up.
    fn serve(reply: &'static str, after: impl FnOnce() + Send + 'static) -> Download {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/data.csv", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
            stream.write_all(reply.as_bytes()).unwrap();
            after();
        });
        Download { url, sha256: SHA256_OF_ABC.into() }
    }

    #[test]
    fn a_file_is_fetched_once_with_progress() {
        let (cache, seen) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(None)));
        let last = seen.clone();
        let watch = Watch { progress: Arc::new(move |now| *last.lock().unwrap() = Some(now)), ..Watch::default() };
        let download = serve("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc", || ());
        for _ in 0..2 {
            let path = fetch(&download, "data/data.csv".as_ref(), cache.path(), &watch).unwrap();
            assert_eq!(std::fs::read(path).unwrap(), b"abc");
        }
        assert_eq!(seen.lock().unwrap().as_ref().map(|last| (last.done_bytes, last.total_bytes)), Some((3, Some(3))));
    }

    #[test]
    fn a_failed_download_leaves_nothing() {
        let (hold, held) = mpsc::channel::<()>();
        let stopped = Watch::default();
        let cancel = stopped.cancel.clone();
        let stall = move || {
            cancel.store(true, Ordering::Relaxed);
            held.recv().ok();
        };
        let cases = [
            (serve("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabd", || ()), Watch::default(), SHA256_OF_ABC),
            (serve("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc", || ()), Watch::default(), "cannot download"),
            (serve("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", || ()), Watch::default(), "404"),
            (serve("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\na", stall), stopped, "stopped"),
        ];
        for (download, watch, expected) in cases {
            let cache = tempfile::tempdir().unwrap();
            let error = fetch(&download, "data.csv".as_ref(), cache.path(), &watch).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
            assert_eq!(cache.path().join("downloads").join(SHA256_OF_ABC).read_dir().unwrap().count(), 0);
        }
        drop(hold);
    }
}
