//! Files that travel with a job, and how far its outputs have come.

use crate::{BlobId, Text, Time, Token};

/// A batch job's plan in the controller's spool: the files that travel with it, and what each task has of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transfer {
    pub mode: TransferMode,
    pub bundle: Token,
    /// A chunk: a Content that holds a FilePlan.
    pub plan: BlobId,
    /// The submit host is to hear when a task starts and when it is over.
    pub logged: bool,
    /// The controller fills these two in: the submit host by its certificate, and its file system domain.
    pub origin: String,
    pub domain: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TransferMode {
    #[default]
    Always,
    /// Only to a node of another file system domain than the submit host's.
    IfNeeded,
    Never,
}

/// How far an attempt's outputs have come. The job is not over before they are delivered, or have failed to be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutputTransfer {
    pub stage: OutputStage,
    /// When this stage began.
    pub since: Time,
    /// While the spool has the outputs: a chunk, with a Content that holds them.
    pub root: Option<BlobId>,
    /// What is missing or late, and why.
    pub fault: Option<Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OutputStage {
    /// From the node, which the job holds meanwhile, to the spool.
    #[default]
    Sending,
    Delivering,
    Delivered,
    Failed,
}

/// What a job's log on its submit host is told, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogRecord {
    /// Of each attempt.
    #[default]
    Start,
    /// Once the job is over.
    End,
}

impl Transfer {
    pub fn may_travel(&self) -> bool {
        self.mode != TransferMode::Never
    }
}

impl OutputTransfer {
    pub fn is_under_way(&self) -> bool {
        matches!(self.stage, OutputStage::Sending | OutputStage::Delivering)
    }

    /// The outputs wait on their node for room in the spool.
    pub fn is_stalled(&self) -> bool {
        self.stage == OutputStage::Sending && self.fault.is_some()
    }
}
