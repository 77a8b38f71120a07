//! A server on the loopback interface that has one file, and counts who asks.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sha2::{Digest, Sha256};

pub struct Server {
    keys: String,
    requests: Arc<AtomicUsize>,
}

impl Server {
    pub fn of(file: Vec<u8>) -> Self {
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
        let sha256: String = Sha256::digest(&file).iter().map(|byte| format!("{byte:02x}")).collect();
        let keys = format!("url = 'http://{}/data', sha256 = '{sha256}'", listener.local_addr().unwrap());
        let count = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                count.fetch_add(1, Ordering::SeqCst);
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", file.len());
                let _ = stream.write_all(&[head.as_bytes(), &file].concat());
            }
        });
        Self { keys, requests }
    }

    /// Those with which a reader fetches the file, for a table in braces.
    pub fn keys(&self) -> &str {
        &self.keys
    }

    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}
