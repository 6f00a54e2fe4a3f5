//! The control connection to compute, made again for as long as there is a cluster to make it to.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use launch::{FromStep, StepCredentials, StepHello, ToStep};
use model::StepResult;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How long the socket's folder may be gone before the cluster is taken to have been removed.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub struct Link {
    credentials: StepCredentials,
    connection: Option<Connection>,
    retry_at: Instant,
    pauses: ExponentialBackoff,
    missing_since: Option<Instant>,
    /// A launch or a site program has come, and any other is a repeat.
    started: bool,
    /// Sent again on each new connection.
    result: Option<FromStep>,
}

impl Link {
    pub fn new(credentials: StepCredentials) -> Self {
        Self {
            credentials,
            connection: None,
            retry_at: Instant::now(),
            pauses: pauses(),
            missing_since: None,
            started: false,
            result: None,
        }
    }

    /// A further connection, or with no number the control connection.
    pub fn open(&self, stream: Option<u64>) -> io::Result<Connection> {
        let StepCredentials { socket, key, secret } = &self.credentials;
        let mut connection = Connection::open(socket.as_path())?;
        connection.put(&StepHello {
            key: *key,
            secret: secret.clone(),
            started: self.started,
            stream,
            for_cache: false,
        });
        connection.flush();
        Ok(connection)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        match &self.connection {
            Some(connection) => connection.watch(watch),
            None => watch.until(self.retry_at),
        }
    }

    /// What compute has said, less the kinds that this release does not know.
    pub fn advance(&mut self, ready: &Ready) -> Vec<ToStep> {
        let Some(connection) = &mut self.connection else {
            if Instant::now() >= self.retry_at {
                self.connect();
            }
            return Vec::new();
        };
        connection.flush();
        connection.fill(ready);
        let orders: Vec<_> = std::iter::from_fn(|| connection.take::<ToStep>()).collect();
        if !orders.is_empty() {
            self.pauses = pauses();
        }
        if connection.is_closed() {
            self.connection = None;
            self.back_off();
        }
        orders
    }

    fn connect(&mut self) {
        self.connection = self.open(None).ok();
        if self.connection.is_some() {
            self.missing_since = None;
            if let Some(result) = self.result.clone() {
                self.send(result);
            }
            return;
        }
        if self.credentials.socket.as_path().parent().is_some_and(is_missing) {
            self.missing_since.get_or_insert_with(Instant::now);
        } else {
            self.missing_since = None;
        }
        self.back_off();
    }

    fn back_off(&mut self) {
        self.retry_at = Instant::now() + self.pauses.next().unwrap_or(LONGEST_PAUSE);
    }

    /// Goes on as another step's, on the same connection.
    pub fn succeed(&mut self, credentials: StepCredentials) {
        *self = Self { connection: self.connection.take(), ..Self::new(credentials) };
    }

    /// It goes out with the result.
    pub fn offer_to_stay(&mut self) {
        if let Some(connection) = &mut self.connection {
            connection.put(&FromStep::MayStay);
        }
    }

    pub fn credentials(&self) -> StepCredentials {
        self.credentials.clone()
    }

    pub fn has_result(&self) -> bool {
        self.result.is_some()
    }

    pub fn is_abandoned(&self) -> bool {
        self.missing_since.is_some_and(|since| since.elapsed() >= ABANDONED_AFTER)
    }

    /// Notes that compute has said what to run. False if it has said so before, or the step is over already.
    pub fn accept_start(&mut self) -> bool {
        let is_first = !self.started;
        self.started = true;
        is_first && self.result.is_none()
    }

    /// Lost if there is no connection.
    pub fn send(&mut self, message: FromStep) {
        if let Some(connection) = &mut self.connection {
            connection.put(&message);
            connection.flush();
        }
    }

    pub fn finish(&mut self, result: &StepResult) {
        if self.result.is_none() {
            let ended = Some(std::time::SystemTime::now().into());
            self.conclude(FromStep::Finished(StepResult { ended, ..result.clone() }));
        }
    }

    /// The first result stands, and is sent on every connection from now on.
    pub fn conclude(&mut self, result: FromStep) {
        let result = self.result.get_or_insert(result).clone();
        self.send(result);
    }
}

fn pauses() -> ExponentialBackoff {
    ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE).without_max_times().build()
}

fn is_missing(folder: &Path) -> bool {
    folder.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
