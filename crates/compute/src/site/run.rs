//! One run of a site program, from the helper's Start to its Release. `step` enforces the time-out, so that it holds
//! while this daemon is away; the one here is for a `step` that is stuck itself.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use launch::{FromStep, ProgramOutcome, SiteProgram, StepKey, ToStep};
use model::Uid;
use model::environment::Environment;
use tokio::time::{Instant, sleep_until};

use super::account::{self, AccountError};
use crate::control::Control;
use crate::helper::{self, StartRequest};
use crate::inbox::{self, Inbox, Message, Order, Orders, StreamAnswer};
use crate::node::Node;
use crate::program_keys::CALL;

/// How long `step` has to start and to report, beyond the program's own time.
const SLACK: Duration = Duration::from_secs(10);
/// For a call that was taken over, whose time-out only `step` knows.
const LONGEST_CALL_SECONDS: u32 = 3600;
/// While `step` is not connected, how often the helper is asked whether it still lives.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(500);
/// How long `step` has to exit once it is dismissed.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Why a program's `step` was not started.
#[derive(Debug, thiserror::Error)]
enum StartError {
    #[error(transparent)]
    Account(#[from] AccountError),
    #[error(transparent)]
    Credentials(io::Error),
    #[error(transparent)]
    AsOwner(helper::Error),
    #[error("{cause}{}", account::advice(*uid))]
    AsSiteAccount { cause: helper::Error, uid: Uid },
}

pub struct ProgramRun {
    node: Arc<Node>,
    key: StepKey,
    /// Keeps `orders` open.
    inbox: Inbox,
    orders: Orders,
    control: Option<Control>,
    /// Takes the connection that a `step` which serves files opens.
    stream_answer: Option<StreamAnswer>,
}

fn failed(failure: String) -> ProgramOutcome {
    ProgramOutcome { failure: Some(failure), ..ProgramOutcome::default() }
}

impl ProgramRun {
    pub fn new(node: Arc<Node>, key: StepKey) -> Self {
        let (inbox, orders) = inbox::channel();
        Self { node, key, inbox, orders, control: None, stream_answer: None }
    }

    pub fn with_stream(self, answer: StreamAnswer) -> Self {
        Self { stream_answer: Some(answer), ..self }
    }

    pub async fn start(&mut self, mut program: SiteProgram) -> ProgramOutcome {
        let mut environment = Environment::from_bytes(&program.environment);
        environment.set("PATH", PATH);
        environment.set("SLURMD_NODENAME", self.node.name.as_str());
        environment.set(api::SOCKET_VARIABLE, self.node.gateway_socket.as_path());
        program.environment = environment.to_bytes();
        match self.start_step(&program).await {
            Ok(()) => self.watch(program.timeout_seconds, Some(program)).await.unwrap_or_default(),
            Err(cause) => failed(format!("could not be started: {cause}")),
        }
    }

    async fn start_step(&self, program: &SiteProgram) -> Result<(), StartError> {
        let (uid, gid) = match program.owner() {
            Some(owner) => owner,
            None => account::find(self.node.programs().user.as_deref())?,
        };
        self.node.registry.add(self.key, uid, self.inbox.weak());
        let credentials = self.node.step_credentials(self.key, uid).map_err(StartError::Credentials)?;
        // A user can have files served at will, and for as long as they like.
        let device_files = program.serves.map(|_| Vec::new());
        let request = StartRequest { uid, gid, memory_bytes: None, host_cpus: Vec::new(), device_files };
        match self.node.helper.start(self.key, &request, &credentials).await {
            Ok(_) => Ok(()),
            Err(cause) if program.owner().is_some() => Err(StartError::AsOwner(cause)),
            Err(cause) => Err(StartError::AsSiteAccount { cause, uid }),
        }
    }

    /// Of one that the helper already has. Nothing if it was never told what to run.
    pub async fn take_over(&mut self, uid: Uid) -> Option<ProgramOutcome> {
        self.node.registry.add(self.key, uid, self.inbox.weak());
        let seconds = if self.key.step == CALL { LONGEST_CALL_SECONDS } else { self.node.programs().timeout_seconds };
        self.watch(seconds, None).await
    }

    async fn watch(&mut self, seconds: u32, program: Option<SiteProgram>) -> Option<ProgramOutcome> {
        let deadline = Instant::now() + Duration::from_secs(seconds.into()) + SLACK;
        loop {
            tokio::select! {
                biased;
                message = Control::next(&mut self.control) => match message {
                    Some(FromStep::Ran(outcome)) => return Some(outcome),
                    Some(_) => {}
                    None => self.control = None,
                },
                Order::Message(message) = self.orders.next() => match message {
                    Message::Connected { stream, started } => {
                        let control = self.control.insert(Control::new(stream));
                        if !started {
                            control.send(ToStep::Run(program.clone()?));
                        }
                    }
                    Message::StreamOpened(_, stream) => {
                        if let Some(answer) = self.stream_answer.take() {
                            let _ = answer.send(Ok(stream));
                        }
                    }
                    _ => {}
                },
                () = sleep_until(deadline) => return Some(failed(format!("did not end within {seconds} s"))),
                () = tokio::time::sleep(LIVENESS_INTERVAL), if self.control.is_none() => {
                    if !self.node.helper.measure(self.key).await.is_alive() {
                        return Some(failed("was lost with its step process".into()));
                    }
                }
            }
        }
    }

    /// Returns when nothing of it is left, which for a process on hung storage may be never.
    pub async fn release(mut self) {
        self.node.registry.remove(self.key);
        if let Some(control) = &mut self.control
            && control.send(ToStep::Dismiss)
        {
            let _ = tokio::time::timeout(EXIT_TIMEOUT, Control::next(&mut self.control)).await;
        }
        let release = || self.node.helper.release(self.key);
        let Err(cause) = release().await else { return };
        tracing::warn!("a site program has not ended yet: {cause}");
        let _ = release.retry(helper::RETRY_FOR_EVER).sleep(tokio::time::sleep).await;
    }
}
