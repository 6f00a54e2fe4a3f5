//! What the daemon's other tasks tell the agent.

use std::collections::BTreeMap;

use launch::{FromNode, JobKey, ProgramOutcome, StepKey};
use model::{StepResult, Uid, Usage};
use tokio::sync::{mpsc, oneshot};
use transport::NodeCommand;

use crate::gpu_share::TracedReading;

const QUEUE_LENGTH: usize = 1024;

pub enum Event {
    /// The steps that the helper has, when it is first reached and whenever it has lost its records.
    HelperListed {
        incarnation: String,
        steps: Vec<(StepKey, Uid)>,
        /// Those of their own processes.
        pids: BTreeMap<u32, StepKey>,
    },
    Linked(Link),
    Unlinked,
    Command(Box<NodeCommand>),
    StepEnded(StepKey, StepResult),
    /// Which process has outlived its SIGKILL; or with nothing, it has gone at last.
    Stuck(StepKey, Option<String>),
    Sampled(StepKey, u64, Option<Usage>),
    /// One for each GPU that can be measured.
    GpusRead(Vec<TracedReading>),
    /// To be passed on to the controller, if there is a link to it.
    Report(Box<FromNode>),
    /// A site program has ended. It is released once the sender is dropped.
    ProgramEnded(StepKey, ProgramOutcome, oneshot::Sender<()>),
    /// A `step` that was taken over had not been told which site program to run.
    ProgramNeverRan(StepKey),
    TmpRemoved(JobKey),
    RescueEnded {
        key: JobKey,
        has_sent: bool,
    },
    /// For the controller, once it has its watts.
    Load(model::Load),
}

/// A connection to the controller.
pub struct Link {
    pub outbox: mpsc::Sender<FromNode>,
    pub cluster: String,
    /// The helper's, as the controller was told it.
    pub incarnation: String,
}

pub struct Events(mpsc::Sender<Event>);

impl Events {
    pub fn channel() -> (Self, mpsc::Receiver<Event>) {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        (Self(sender), receiver)
    }

    /// It cannot fail, as the agent ends only with the process.
    pub async fn send(&self, event: Event) {
        let _ = self.0.send(event).await;
    }
}
