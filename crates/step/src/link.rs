//! The control connection to compute, made again for as long as there is a cluster to make it to.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use launch::{FromStep, StepCredentials, StepHello, ToStep};
use model::StepResult;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How long the socket's folder may be gone before the cluster is taken to have been removed.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

pub struct Link {
    invitation: StepCredentials,
    connection: Option<Connection>,
    retry_at: Instant,
    pause: Duration,
    missing_since: Option<Instant>,
    started: bool,
    result: Option<FromStep>,
}

impl Link {
    pub fn new(invitation: StepCredentials) -> Self {
        let (retry_at, pause) = (Instant::now(), FIRST_PAUSE);
        Self { invitation, connection: None, retry_at, pause, missing_since: None, started: false, result: None }
    }

    /// A further connection, or with no number the control connection.
    pub fn open(&self, stream: Option<u64>) -> io::Result<Connection> {
        let StepCredentials { socket, key, secret } = &self.invitation;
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
            self.pause = FIRST_PAUSE;
        }
        if connection.is_closed() {
            self.connection = None;
            self.back_off();
        }
        orders
    }

    fn connect(&mut self) {
        self.connection = self.open(None).ok();
        let is_missing = |folder: &std::path::Path| folder.metadata().is_err_and(|e| e.kind() == ErrorKind::NotFound);
        let missing = self.connection.is_none() && self.invitation.socket.as_path().parent().is_some_and(is_missing);
        self.missing_since = missing.then(|| self.missing_since.unwrap_or_else(Instant::now));
        match self.result.clone() {
            _ if self.connection.is_none() => self.back_off(),
            Some(result) => self.send(result),
            None => {}
        }
    }

    fn back_off(&mut self) {
        self.retry_at = Instant::now() + self.pause;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }

    pub fn invitation(&self) -> StepCredentials {
        self.invitation.clone()
    }

    pub fn has_result(&self) -> bool {
        self.result.is_some()
    }

    pub fn is_abandoned(&self) -> bool {
        self.missing_since.is_some_and(|since| since.elapsed() >= ABANDONED_AFTER)
    }

    /// Whether a `go` is the first, and in time.
    pub fn accept_go(&mut self) -> bool {
        !std::mem::replace(&mut self.started, true) && self.result.is_none()
    }

    /// Lost if there is no connection.
    pub fn send(&mut self, kind: FromStep) {
        if let Some(connection) = &mut self.connection {
            connection.put(&kind);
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
