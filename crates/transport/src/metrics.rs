//! What a daemon tells Prometheus: the figures that it keeps as it goes, the text format, and the endpoint.

use std::convert::Infallible;
use std::fmt::{Display, Write};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Backoff;

/// Scrapes at a time. Further callers wait in the kernel's queue.
const SCRAPES: usize = 16;
const REQUEST_BYTES: u64 = 16 << 10;
/// For a whole exchange. Prometheus gives up after as long.
const PATIENCE: Duration = Duration::from_secs(10);

/// A number of the whole process, which is one daemon. It is a counter if its name ends in `_total`.
pub struct Figure {
    name: &'static str,
    help: &'static str,
    value: AtomicU64,
}

/// Counts for as long as it lives.
pub struct Held(&'static Figure);

impl Figure {
    const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, value: AtomicU64::new(0) }
    }

    pub fn count(&self) {
        self.value.fetch_add(1, Relaxed);
    }

    pub fn hold(&'static self) -> Held {
        self.count();
        Held(self)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.value.fetch_sub(1, Relaxed);
    }
}

pub static LINKS: Figure = Figure::new("controller_links", "Controllers that this daemon is connected to.");
pub static DBD_LEADS: Figure = Figure::new("dbd_leader", "1 if this dbd keeps the accounts, and 0 if it stands by.");
pub static DBD_WRITES: Figure = Figure::new("dbd_writes_total", "Batches of commits written to the accounts.");
pub static DBD_FAILURES: Figure = Figure::new("dbd_write_failures_total", "Writes to the accounts that failed.");
pub static CALLERS: Figure = Figure::new("gateway_connections", "Commands that are connected.");
pub static CALLS: Figure = Figure::new("gateway_calls_total", "Calls from commands.");
pub static STEPS: Figure = Figure::new("compute_steps", "Steps on this node.");
pub static LAUNCHES: Figure = Figure::new("compute_launches_total", "Steps that the helper was asked to start.");
pub static REFUSALS: Figure = Figure::new("compute_launches_refused_total", "Steps that the helper would not start.");

/// One answer, in the text format. Every name gets the prefix `stokehold_`.
#[derive(Default)]
pub struct Page(String);

impl Page {
    /// Comes before a metric's samples.
    pub fn describe(&mut self, name: &str, help: &str) {
        self.head(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
    }

    fn head(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP stokehold_{name} {help}\n# TYPE stokehold_{name} {kind}");
    }

    pub fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: impl Display) {
        let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<_> = labels.iter().map(|(label, text)| format!("{label}=\"{}\"", quoted(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.0, "stokehold_{name}{labels} {value}");
    }

    /// A metric with one sample.
    pub fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.describe(name, help);
        self.sample(name, &[], value);
    }

    pub fn figure(&mut self, figure: &Figure) {
        self.single(figure.name, figure.help, figure.value.load(Relaxed));
    }

    /// `buckets` are pairs of a bound and how many values were within it.
    pub fn histogram(&mut self, name: &str, help: &str, buckets: &[(f64, u64)], sum: f64, count: u64) {
        self.head(name, "histogram", help);
        let bounds = buckets.iter().map(|(bound, within)| (bound.to_string(), *within));
        for (bound, within) in bounds.chain([("+Inf".to_owned(), count)]) {
            self.sample(&format!("{name}_bucket"), &[("le", &bound)], within);
        }
        self.sample(&format!("{name}_sum"), &[], sum);
        self.sample(&format!("{name}_count"), &[], count);
    }
}

/// Answers `GET /metrics`. An address that is taken is tried until it is free: no job should stop for want of metrics.
pub async fn serve<F>(address: SocketAddr, scrape: impl Fn() -> F) -> Infallible
where
    F: Future<Output = Page> + Send + 'static,
{
    let mut backoff = Backoff::default();
    let listener = loop {
        match TcpListener::bind(address).await {
            Ok(listener) => break listener,
            Err(error) => backoff.pause(&format!("cannot serve metrics on {address}"), error).await,
        }
    };
    tracing::info!("serving metrics at http://{address}/metrics");
    let mut scrapes = JoinSet::new();
    loop {
        if scrapes.len() >= SCRAPES {
            scrapes.join_next().await;
        }
        match listener.accept().await {
            Ok((stream, _)) => _ = scrapes.spawn(tokio::time::timeout(PATIENCE, answer(stream, scrape()))),
            Err(error) => backoff.pause("cannot accept a scrape", error).await,
        }
    }
}

async fn answer(mut stream: TcpStream, page: impl Future<Output = Page>) -> io::Result<()> {
    let mut lines = BufReader::new((&mut stream).take(REQUEST_BYTES)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    // Closing with headers unread would reset the connection under the answer.
    while !lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?.is_empty() {}
    let mut words = request.split([' ', '?']);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (status, body) = match (method, path) {
        ("GET" | "HEAD", "/metrics") => ("200 OK", page.await.0),
        (_, "/metrics") => ("405 Method Not Allowed\r\nAllow: GET, HEAD", String::new()),
        _ => ("404 Not Found", "The metrics are at /metrics\n".to_owned()),
    };
    let (kind, length) = ("text/plain; version=0.0.4; charset=utf-8", body.len());
    let head = format!("HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close");
    stream.write_all(format!("{head}\r\n\r\n{}", if method == "HEAD" { "" } else { &body }).as_bytes()).await
}
