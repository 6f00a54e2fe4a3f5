//! Everything that a client may ask, and the answers.
//!
//! Every request may be sent again, and every reply is bounded: long listings come in pages.

use model::{Forecast, NodeOrder, Refusal, Selector};

use crate::{
    AccountsPage, AccountsQuery, ArchivePage, AssociationOrder, AssociationPage, AssociationQuery, Attach, Await,
    Cluster, ClusterRequest, CostAnswer, FairSharePage, FileReply, FileRequest, Grant, JobPage, JobQuery, MemberReply,
    MemberRequest, NodePage, NodeQuery, Order, Ordered, QueuedJob, Sampled, Statistics, StepRequest, Submit, Submitted,
    TallyPage,
};

/// What a client sends to the gateway.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// How much longer the caller will wait. The controller drops a request that reaches it after that. Absent: for
    /// ever.
    pub patience_ms: Option<u32>,
    /// An earlier copy of this request may have taken effect.
    pub repeated: bool,
    pub kind: CallKind,
}

/// What a [`Call`] asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// An encoded Request, which the gateway passes on unread.
    Request(Vec<u8>),
    /// After the reply `Done`, the connection carries plain bytes to and from the step.
    Attach(Attach),
    /// Answered by the gateway itself.
    Status,
}

/// Everything that can be asked of the cluster. [`crate::Client`] has a method for each.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Answered by `Submitted`, or with test_only by `Forecast`.
    Submit(Box<Submit>),
    /// `Jobs`
    Jobs(JobQuery),
    /// `Nodes`
    Nodes(NodeQuery),
    /// `Cluster`
    Cluster,
    /// `Ordered`
    Order(Order),
    /// `Done`
    NodeOrder(NodeOrder),
    /// `Script`
    Script(Selector),
    /// `Crontab`
    Crontab(model::Uid),
    /// `Submitted`, with the warnings about all of its jobs; or `Done`, to a repeat.
    CrontabOrder(crate::CrontabOrder),
    /// `Job`, once it is so.
    AwaitJob(Await),
    /// `Granted`
    Step(Box<StepRequest>),
    /// `Granted`, for a step that is running already.
    Join(Selector),
    /// `NodeAccess`, to write on the nodes of a running job or step.
    Broadcast(Selector),
    /// `NodeAccess`, to read on the node that ran a batch job's script.
    ReadOutput(crate::Attempt),
    /// `Accounts`
    Accounts(Box<AccountsQuery>),
    /// `Sampled`, for the running steps that the selector names.
    Sample(Selector),
    /// `Statistics`
    Statistics,
    /// `Associations`
    Associations(AssociationQuery),
    /// `Done`
    AssociationOrder(AssociationOrder),
    /// `FairShares`
    FairShares(AssociationQuery),
    /// `Tallies`
    Tallies(AssociationQuery),
    /// `Done`, or for a new reservation `Created`.
    ClusterOrder(ClusterRequest),
    /// `Members`
    Members(MemberRequest),
    /// `Files`
    Files(FileRequest),
    /// `Settings`
    Settings(crate::SettingsRequest),
    /// `Health`
    Health,
}

/// Every answer to a [`Request`].
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Refusal(Refusal),
    Done,
    Submitted(Submitted),
    Forecast(Forecast),
    Jobs(JobPage),
    Nodes(NodePage),
    Cluster(Cluster),
    Ordered(Ordered),
    Script(Vec<u8>),
    Crontab(model::Text),
    Job(Box<QueuedJob>),
    Granted(Box<Grant>),
    NodeAccess(crate::NodeAccess),
    Notified(crate::JobMessage),
    Accounts(AccountsPage),
    Status(GatewayStatus),
    Sampled(Sampled),
    Statistics(Statistics),
    Associations(AssociationPage),
    FairShares(FairSharePage),
    Tallies(TallyPage),
    /// Its name.
    Created(String),
    Members(MemberReply),
    Cost(CostAnswer),
    Archived(ArchivePage),
    /// The attempts that a load added, or a purge removed.
    Changed(u64),
    Files(FileReply),
    Settings(crate::SettingsReply),
    Health(crate::Health),
    Audit(crate::AuditPage),
}

/// The state of the gateway's link to the controller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GatewayStatus {
    /// Why there is no link to the controller, if there is none.
    pub fault: Option<String>,
    pub controller_address: String,
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        Self::Refusal(refusal)
    }
}
