//! The journal's contents: what happened, never what was asked for.

use crate::{
    AssociationEdit, Dependency, Ending, GpuUsage, Hold, IdleGpuWarning, IndexSet, Job, JobId, JobState, LogRecord,
    MailChange, Mark, MemberChange, NodeJoined, NodeOverrides, NodeSpec, NodesLeft, Outcome, OutputTransfer,
    PartitionChange, Policy, Power, Preemption, ProbeResults, Rates, Rerun, Reruns, ReservationChange, Run, SharedSpec,
    Step, StepId, StepResult, Text, Time, TimeLimit, Token, Uid, UsageDecay, WaitingSignal,
};

/// One commit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub facts: Vec<Fact>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub at: Time,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Configured(Box<Policy>),
    Submitted(Box<Job>),
    Split(Split),
    Job(JobFact),
    Node(NodeFact),
    /// An outcome came back into memory, for a job that depends on it.
    Recalled(Outcome),
    /// The job left memory.
    Forgotten(JobId),
    Associations(AssociationEdit),
    Decayed(UsageDecay),
    Partition(PartitionChange),
    Reservation(ReservationChange),
    Priced(Rates),
    Member(MemberChange),
    Crontab(crate::CrontabChange),
    Receipt(Receipt),
    Mail(MailChange),
    /// All of them, as they now stand.
    Settings(Box<crate::ClusterSettings>),
    /// It changes nothing, and is for the accounts.
    Audited(Box<crate::AuditEntry>),
    Epilog(crate::EpilogChange),
}

/// Tasks leave an array's waiting record for one of their own. If none is left, the record takes `id`, which may be
/// `from`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Split {
    pub from: JobId,
    pub id: JobId,
    pub tasks: IndexSet,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobFact {
    pub id: JobId,
    pub change: JobChange,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobChange {
    Amended(Amendment),
    Held(Hold),
    Settled(Dependency),
    Eligible(Time),
    /// Under an accrue limit: its age counts from then, or at Time::NEVER not yet.
    Accrues(Time),
    /// `controller.prolog` has succeeded.
    PrologPassed,
    Started(Box<Run>),
    NodesLeft(NodesLeft),
    NodeJoined(Box<NodeJoined>),
    StepStarted(Box<Step>),
    StepLimited(StepLimit),
    StepReported(StepReport),
    StepStopped(StepStop),
    StepEnded(StepEnd),
    Ended(Ending),
    /// None of the job's processes is left on this node.
    Cleared(String),
    /// A new attempt waits in the queue.
    Requeued(Requeue),
    /// True when it is suspended, and false when it is resumed.
    Suspended(bool),
    Preempted(Preemption),
    Deferred(Time),
    OutputsMoved(OutputTransfer),
    /// Its number is given as it is applied.
    Signalled(WaitingSignal),
    SignalTaken(SignalTaken),
    /// The log has the record, or it has been given up.
    Logged(LogRecord),
    /// What one node measured over the whole run. It comes just before that node's `Cleared`.
    GpusMeasured(GpuUsage),
    IdleGpusWarned(IdleGpuWarning),
    IdleGpuWarningWithdrawn,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amendment {
    /// Absent if it stays as it is.
    pub spec: Option<SharedSpec>,
    pub priority: u32,
    pub throttle: Option<u32>,
    pub admin_comment: Option<Text>,
    pub order_token: Option<Token>,
    pub rerun: Option<Rerun>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepReport {
    pub step: StepId,
    pub node: String,
    pub result: StepResult,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepStop {
    pub step: StepId,
    pub state: JobState,
    pub by: Option<Uid>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepEnd {
    pub step: StepId,
    pub state: JobState,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepLimit {
    pub step: StepId,
    pub time_limit: TimeLimit,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requeue {
    pub hold: Hold,
    pub reruns: Option<Box<Reruns>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SignalTaken {
    pub node: String,
    /// That one, and all before it.
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFact {
    pub name: String,
    pub change: NodeChange,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeChange {
    Registered(Box<NodeSpec>),
    Lost(Time),
    Marked(MarkChange),
    Faulted(MarkChange),
    Overridden(NodeOverrides),
    Probed(ProbeResults),
    Powered(Power),
    Rebooting(Box<crate::Reboot>),
    /// Its reboot is over, or called off.
    RebootEnded,
    /// It is no longer part of the cluster.
    Deleted,
}

/// An absent mark lifts the one before.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MarkChange {
    pub mark: Option<Mark>,
}

/// An order about associations, a partition or a reservation has been carried out, and must not be again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    pub token: Token,
    /// Of the reservation that it made.
    pub name: Option<String>,
}
