//! How the rest of the daemon reaches a step's task. The two orders that must never be lost, to stop and to go away,
//! are a state and not a message, so that no flood of other messages can crowd them out.

use std::sync::Arc;
use std::time::Duration;

use model::Refusal;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;
use wire::{Go, StepSignal, Stop};

const MESSAGES: usize = 256;

pub type StreamAnswer = oneshot::Sender<Result<UnixStream, Refusal>>;

pub enum Message {
    /// `step`'s control connection.
    Connected {
        stream: UnixStream,
        started: bool,
    },
    /// For a step that was taken over, in case it has not had it.
    Go(Box<Go>),
    Signal(StepSignal),
    /// `srun` wants a stream.
    Stream(StreamAnswer),
    /// `step` has opened it.
    StreamOpened(u64, UnixStream),
    Sample(u64),
}

/// Why to stop, and when the grace is over.
type Stopping = Option<(Stop, Instant)>;

#[derive(Clone)]
pub struct Inbox {
    messages: mpsc::Sender<Message>,
    /// Absent for a visitor.
    stopping: Option<Arc<watch::Sender<Stopping>>>,
}

pub struct Orders {
    messages: mpsc::Receiver<Message>,
    stopping: watch::Receiver<Stopping>,
}

pub fn channel() -> (Inbox, Orders) {
    let (messages, stopping) = (mpsc::channel(MESSAGES), watch::channel(None));
    (
        Inbox { messages: messages.0, stopping: Some(stopping.0.into()) },
        Orders { messages: messages.1, stopping: stopping.1 },
    )
}

impl Inbox {
    /// One that can leave messages, and does not keep the step from being dismissed.
    pub fn visitor(&self) -> Self {
        Self { messages: self.messages.clone(), stopping: None }
    }

    /// Dropped if the step is swamped, which only its own user can bring about.
    pub fn offer(&self, message: Message) {
        let _ = self.messages.try_send(message);
    }

    pub fn stop(&self, stop: Stop, grace_seconds: u32) {
        let kill_at = Instant::now() + Duration::from_secs(grace_seconds.into());
        self.stopping.iter().for_each(|stopping| _ = stopping.send_replace(Some((stop, kill_at))));
    }
}

impl Orders {
    pub fn stop(&self) -> Stopping {
        *self.stopping.borrow()
    }

    /// A message; `Some(None)` when told to stop; and `None` once dismissed.
    pub async fn next(&mut self) -> Option<Option<Message>> {
        tokio::select! {
            biased;
            changed = self.stopping.changed() => changed.ok().map(|()| None),
            message = self.messages.recv() => message.map(Some),
        }
    }
}
