//! How the rest of the daemon reaches a step's task. The orders that must never be lost, to pause, stop and go away,
//! are a state and not a message, so that no flood of other messages can crowd them out.

use std::sync::Arc;
use std::time::Duration;

use launch::{Launch, StepSignal, Stop};
use model::Refusal;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

const MESSAGES: usize = 256;

pub type StreamAnswer = oneshot::Sender<Result<UnixStream, Refusal>>;

pub enum Message {
    /// `step`'s control connection.
    Connected {
        stream: UnixStream,
        started: bool,
    },
    /// Passed over by a step that has had it.
    Launch(Box<Launch>),
    Signal(StepSignal),
    /// `srun` wants a stream.
    Stream(StreamAnswer),
    /// `step` has opened it.
    StreamOpened(u64, UnixStream),
    Sample(u64),
}

/// Why to stop, and when the grace is over.
type Stopping = Option<(Stop, Instant)>;

#[derive(Clone, Copy, Default)]
struct Standing {
    stopping: Stopping,
    /// Nothing for a step that has never been suspended.
    is_paused: Option<bool>,
}

#[derive(Clone)]
pub struct Inbox {
    messages: mpsc::Sender<Message>,
    /// Absent for a visitor.
    standing: Option<Arc<watch::Sender<Standing>>>,
}

pub struct Orders {
    messages: mpsc::Receiver<Message>,
    standing: watch::Receiver<Standing>,
}

pub fn channel() -> (Inbox, Orders) {
    let (messages, standing) = (mpsc::channel(MESSAGES), watch::channel(Standing::default()));
    (
        Inbox { messages: messages.0, standing: Some(standing.0.into()) },
        Orders { messages: messages.1, standing: standing.1 },
    )
}

impl Inbox {
    /// One that can leave messages, and does not keep the step from being dismissed.
    pub fn visitor(&self) -> Self {
        Self { messages: self.messages.clone(), standing: None }
    }

    /// Dropped if the step is swamped, which only its own user can bring about.
    pub fn offer(&self, message: Message) {
        let _ = self.messages.try_send(message);
    }

    pub fn stop(&self, stop: Stop, grace_seconds: u32) {
        let kill_at = Instant::now() + Duration::from_secs(grace_seconds.into());
        self.standing.iter().for_each(|sender| sender.send_modify(|now| now.stopping = Some((stop, kill_at))));
    }

    pub fn pause(&self, is_paused: bool) {
        self.standing.iter().for_each(|sender| sender.send_modify(|now| now.is_paused = Some(is_paused)));
    }
}

impl Orders {
    pub fn stop(&self) -> Stopping {
        self.standing.borrow().stopping
    }

    pub fn is_paused(&self) -> Option<bool> {
        self.standing.borrow().is_paused
    }

    /// A message; `Some(None)` when told to pause or stop; and `None` once dismissed.
    pub async fn next(&mut self) -> Option<Option<Message>> {
        tokio::select! {
            biased;
            changed = self.standing.changed() => changed.ok().map(|()| None),
            message = self.messages.recv() => message.map(Some),
        }
    }
}
