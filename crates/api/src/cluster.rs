//! Nodes, partitions, associations and the controller itself.

use model::{
    AssociationEdit, AssociationEntry, ClusterOrder, FairShare, JobId, License, NodeView, Policy, Reservation, Tally,
    Time, Token, Uid,
};

/// Asks for one page of the nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeQuery {
    /// The `next` of the page before.
    pub after: Option<String>,
}

/// One page of the nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodePage {
    pub nodes: Vec<NodeView>,
    pub next: Option<String>,
    pub now: Time,
}

/// The cluster's settings, partitions and reservations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    /// As it is in force: with the partitions as `scontrol` has left them, and no weight absent.
    pub policy: Policy,
    /// How many of each license are in use.
    pub licenses_used: Vec<License>,
    pub version: String,
    pub controller_host: String,
    pub controller_started: Time,
    /// Whom the controller runs as.
    pub controller_uid: Uid,
    pub next_job: JobId,
    pub now: Time,
    /// Whether dbd is connected.
    pub accounts_connected: bool,
    /// Why changes are refused, if they are.
    pub storage_fault: Option<String>,
    /// Each with its present or next start and end.
    pub reservations: Vec<Reservation>,
    pub sends_mail: bool,
    pub has_job_submit: bool,
    /// Why the last mail was not sent, if it was not. Only an administrator is told what the program said.
    pub mail_fault: Option<String>,
    /// Those that partitions name, and that do not exist.
    pub missing_qos: Vec<String>,
    /// Most of the nodes fell silent at once, so the controller suspects itself, and gives up none of them before this.
    pub doubts_until: Option<Time>,
    /// Why no job is taken, although other changes are.
    pub disk_fault: Option<String>,
    /// The jobs whose outputs wait on their nodes for room in the spool.
    pub stalled_jobs: u64,
}

/// A change to a partition or a reservation, with a token that makes it safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterRequest {
    pub token: Token,
    pub order: ClusterOrder,
}

/// Asks for one page of the associations, or of their fair shares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AssociationQuery {
    /// The `next` of the page before.
    pub skip: u64,
}

/// QOS, accounts, users, associations, and then remote licenses, each in order of its key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AssociationPage {
    pub entries: Vec<AssociationEntry>,
    pub next: Option<u64>,
    /// Counts the edits. If it differs between two pages, start again.
    pub version: u64,
    pub cluster: String,
    /// Whether a user with no association is enrolled on the first submission.
    pub enrols: bool,
}

/// A change to the associations, with a token that makes it safe to repeat.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AssociationOrder {
    pub token: Token,
    /// Of the associations that the edit was worked out from. Refused with Outdated if they have changed since.
    pub version: u64,
    pub edit: AssociationEdit,
}

/// The tree from the top down: each account is followed by its users, and then by its sub-accounts, each by name or
/// uid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FairSharePage {
    pub fair_shares: Vec<FairShare>,
    pub next: Option<u64>,
    pub cluster: String,
    pub currency: String,
}

/// One page of what the limits are held against. What has neither jobs nor usage is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TallyPage {
    pub tallies: Vec<Tally>,
    pub next: Option<u64>,
}
