//! Answers `GET /health` and `GET /metrics` in plain HTTP, on an address that the operator names.
//!
//! Callers prove nothing, so each gets one short request in a short time, and the listener bounds their number. However
//! many ask, the party examines itself at most once in a [`SAMPLE_LIFE`].

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use orq_engine::federation::units;
use orq_error::{Error, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::metrics;
use crate::listener;
use crate::state::process::Process;

const MAX_REQUEST_BYTES: u64 = 8 << 10;
const CALL_TIME: Duration = Duration::from_secs(5);
const SAMPLE_LIFE: Duration = Duration::from_secs(1);

struct Monitor {
    process: Process,
    /// When the party started, in seconds since 1970.
    started: u64,
    latest: Arc<Mutex<Option<Arc<Sample>>>>,
}

struct Sample {
    taken: Instant,
    is_writable: bool,
    metrics: String,
}

pub(crate) async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|why| Error::failed(format!("cannot offer metrics on {address}: {why}")))
}

pub(crate) async fn listen(process: Process, port: TcpListener) {
    let monitor = Arc::new(Monitor { process, started: units::now(), latest: Arc::default() });
    let take_call = |socket, _| {
        let monitor = monitor.clone();
        async move { _ = timeout(CALL_TIME, monitor.answer(socket)).await }
    };
    listener::listen(&port, take_call, |_| {}).await;
}

impl Monitor {
    async fn answer(&self, mut socket: TcpStream) -> io::Result<()> {
        let request_line = read_request(&mut socket).await?;
        let mut words = request_line.split(' ');
        let method = words.next().unwrap_or_default();
        let path = words.next().and_then(|target| target.split('?').next());
        let (status, body) = match (method, path) {
            ("GET" | "HEAD", Some("/health")) if self.sample().await?.is_writable => ("200 OK", "ok\n".into()),
            ("GET" | "HEAD", Some("/health")) => ("503 Service Unavailable", "the store cannot be written\n".into()),
            ("GET" | "HEAD", Some("/metrics")) => ("200 OK", self.sample().await?.metrics.clone()),
            _ => ("404 Not Found", "a party answers GET /health and GET /metrics\n".into()),
        };
        let mut response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n\
             Connection: close\r\n\r\n",
            body.len()
        );
        if method != "HEAD" {
            response += &body;
        }
        socket.write_all(response.as_bytes()).await?;
        socket.shutdown().await
    }

    async fn sample(&self) -> io::Result<Arc<Sample>> {
        // The thread keeps the lock even if its caller goes, so a disk that hangs takes one thread and no more.
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(sample) = latest.as_ref().filter(|sample| sample.taken.elapsed() < SAMPLE_LIFE) {
            return Ok(sample.clone());
        }
        let process = self.process.latest();
        let started = self.started;
        let take_sample = move || {
            let party = process.party.as_ref().ok_or_else(|| io::Error::other("only a party has metrics"))?;
            let is_writable = party.store.reserve.check_writable().is_ok();
            let metrics = metrics::render(&process, party, started, is_writable);
            Ok(latest.insert(Arc::new(Sample { taken: Instant::now(), is_writable, metrics })).clone())
        };
        spawn_blocking(take_sample).await?
    }
}

/// Reads a request's head, and returns its first line.
async fn read_request(socket: &mut TcpStream) -> io::Result<String> {
    let mut lines = BufReader::new(socket.take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await?.unwrap_or_default();
    while let Some(line) = lines.next_line().await? {
        if line.is_empty() {
            return Ok(first);
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
