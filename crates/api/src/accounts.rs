//! Questions for dbd. They travel through the controller, which names the position in the journal that they must see.

use std::io;

use model::{Job, JobFilter, JobId, Mark, Reservation, Time, Usage};

use crate::{CostQuery, JobCost, JobView};

/// A question about past and present jobs, their cost, or the archive.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccountsQuery {
    /// Its states are those that an attempt was in at some moment from `since` to `until`.
    pub filter: JobFilter,
    /// The `next` of the page before.
    pub after: Option<Vec<u8>>,
    /// The attempts that existed at some moment between these two, both included. Time::NEVER as `since` is the
    /// present.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Leave out the steps.
    pub allocations_only: bool,
    /// Earlier attempts too.
    pub duplicates: bool,
    /// With neither of these, the cluster that is asked.
    pub clusters: Vec<String>,
    pub all_clusters: bool,
    /// Asks this instead, of the same jobs and clusters. Answered by `Cost`.
    pub cost: Option<CostQuery>,
    /// Fill in the records' `cost`.
    pub with_costs: bool,
    /// Asks instead which clusters there are. Answered by `Accounts`, with only its `clusters`.
    pub list_clusters: Option<()>,
    /// Asks this instead. For administrators.
    pub archive: Option<ArchiveQuery>,
    /// Asks this instead, of the same times and clusters. Answered by one `Accounts`.
    pub history: Option<HistoryKind>,
    /// Asks this instead, of the same times and clusters. Answered by `Audit`.
    pub audit: Option<crate::AuditQuery>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HistoryKind {
    NodeEvents,
    Reservations,
}

/// A time for which a node was out of service. It ends at Time::NEVER while that lasts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeEvent {
    pub cluster: String,
    pub node: String,
    pub started: Time,
    pub ended: Time,
    pub mark: Mark,
}

/// A reservation has one of these for each repeat, and for each change while it held.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PastReservation {
    pub cluster: String,
    pub reservation: Reservation,
}

/// By cluster, then by submission; but selected jobs are dealt into pages by id. A page with a `next` may be empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccountsPage {
    pub records: Vec<AccountsRecord>,
    pub next: Option<Vec<u8>>,
    pub now: Time,
    /// By name.
    pub clusters: Vec<ClusterRecord>,
    pub events: Vec<NodeEvent>,
    pub reservations: Vec<PastReservation>,
}

/// One attempt of a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccountsRecord {
    pub cluster: String,
    /// Its `steps` are all that it has had, in the order of their start.
    pub job: JobView,
    /// CPU time and the highest peak of memory, over the steps that have ended.
    pub usage: Usage,
    /// The page before ended with this attempt too: these are more of its steps.
    pub continued: bool,
    /// Of an attempt that has started.
    pub cost: Option<JobCost>,
}

/// A cluster whose jobs the accounts have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterRecord {
    pub name: String,
    /// HOST:PORT of the controller that dbd is following now.
    pub controller: Option<String>,
}

/// A dump is answered by `Archived`, and the others by `Changed`. Each may be repeated.
#[derive(Clone, Debug, PartialEq)]
pub enum ArchiveQuery {
    /// The attempts that ended before this and can no longer change, in pages.
    Dump(Time),
    /// One page of a dump. What the accounts have already stays as it is.
    Load(ArchiveBatch),
    Purge(ArchiveKeys),
}

/// Attempts to put back into the accounts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArchiveBatch {
    pub records: Vec<ArchivedJob>,
}

/// One attempt of a job, whole, as an archive keeps it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArchivedJob {
    pub cluster: String,
    /// Its steps are all that it has had, in the order of their start.
    pub job: Job,
    pub usage: Usage,
    /// The page before ended with this attempt too: these are more of its steps.
    pub continued: bool,
    pub state: ArchiveState,
}

/// One page of a dump.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArchivePage {
    pub records: Vec<ArchivedJob>,
    pub next: Option<Vec<u8>>,
}

/// Attempts of one journal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArchiveKeys {
    pub cluster: String,
    pub journal: String,
    pub keys: Vec<ArchiveKey>,
}

/// One attempt of a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArchiveKey {
    pub job: JobId,
    pub attempt: u32,
}

/// What it takes to put a record back where it was.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ArchiveState {
    pub journal: String,
    /// A later attempt follows.
    pub superseded: bool,
    /// Of all of its steps that have ended, on whichever page.
    pub step_bytes: u64,
}

impl ArchiveBatch {
    /// As one frame of an archive's file.
    pub fn write_to(&self, file: impl io::Write) -> io::Result<()> {
        proto::frame::write(file, self)
    }

    pub fn read_from(file: impl io::Read) -> io::Result<Self> {
        proto::frame::read(file)
    }
}
