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
    /// A line for the step's error output.
    Notice(String),
}

#[derive(Clone, Copy)]
pub struct Stopping {
    pub order: Stop,
    /// When the grace is over.
    pub kill_at: Instant,
}

#[derive(Clone, Copy, Default)]
struct WantedState {
    stopping: Option<Stopping>,
    /// Nothing for a step that has never been suspended.
    is_paused: Option<bool>,
}

/// The sending side. The step is dismissed once every inbox but the weak ones has been dropped.
#[derive(Clone)]
pub struct Inbox {
    messages: mpsc::Sender<Message>,
    /// Absent in a weak one.
    wanted: Option<Arc<watch::Sender<WantedState>>>,
}

/// The receiving side.
pub struct Orders {
    messages: mpsc::Receiver<Message>,
    wanted: watch::Receiver<WantedState>,
}

pub enum Order {
    Message(Message),
    /// [`Orders::stop`] or [`Orders::is_paused`] has a new answer.
    StateChanged,
    Dismissed,
}

pub fn channel() -> (Inbox, Orders) {
    let (message_sender, messages) = mpsc::channel(MESSAGES);
    let (wanted_sender, wanted) = watch::channel(WantedState::default());
    (Inbox { messages: message_sender, wanted: Some(Arc::new(wanted_sender)) }, Orders { messages, wanted })
}

impl Inbox {
    /// One that can send messages, and does not keep the step from being dismissed.
    pub fn weak(&self) -> Self {
        Self { messages: self.messages.clone(), wanted: None }
    }

    /// Dropped if the step is swamped, which only its own user can bring about.
    pub fn offer(&self, message: Message) {
        let _ = self.messages.try_send(message);
    }

    pub fn stop(&self, order: Stop, grace_seconds: u32) {
        let kill_at = Instant::now() + Duration::from_secs(grace_seconds.into());
        if let Some(wanted) = &self.wanted {
            wanted.send_modify(|state| state.stopping = Some(Stopping { order, kill_at }));
        }
    }

    pub fn set_paused(&self, is_paused: bool) {
        if let Some(wanted) = &self.wanted {
            wanted.send_modify(|state| state.is_paused = Some(is_paused));
        }
    }
}

impl Orders {
    pub fn stop(&self) -> Option<Stopping> {
        self.wanted.borrow().stopping
    }

    pub fn is_paused(&self) -> Option<bool> {
        self.wanted.borrow().is_paused
    }

    pub async fn next(&mut self) -> Order {
        tokio::select! {
            biased;
            changed = self.wanted.changed() => if changed.is_ok() { Order::StateChanged } else { Order::Dismissed },
            message = self.messages.recv() => message.map_or(Order::Dismissed, Order::Message),
        }
    }
}
