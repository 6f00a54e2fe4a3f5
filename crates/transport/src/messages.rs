//! What daemons tell each other over mutual TLS.

use api::AccountsQuery;
use launch::{Assignment, JobKey, NodeHello, ProgramCall, SampleRequest, SignalDelivery};
use model::{
    Caller, ControllerHost, Daemon, HostSettings, JobId, NameList, OwnSetting, Rates, Refusal, Roles, Ticket, Time,
    Token, Uid,
};

/// Counts the changes that a compute daemon or dbd of an earlier release would misread. Such a daemon is refused, and
/// told why. Release 0.1.0 sends no number, which reads as 0.
pub const PROTOCOL: u32 = 3;

/// The first frame from whoever dials the controller with a certificate. One who has none sends an Enrol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello {
    pub service: Service,
    /// The [`PROTOCOL`](crate::PROTOCOL) of its release.
    pub protocol: u32,
    /// The last that this daemon was sent.
    pub seen: Option<Watermark>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Service {
    Gateway,
    Node(Box<NodeHello>),
    Accounts,
    Notices(Box<NoticesHello>),
}

/// How far the journal had come. Every daemon keeps the last one, so that a controller whose journal has lost commits
/// finds out before it acts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Watermark {
    pub position: u64,
    pub next_job: JobId,
    /// Chosen by the controller each time that it starts to lead.
    pub term: u64,
    /// Made with the CA's key, so that no node can stop the cluster with a false one.
    pub seal: Vec<u8>,
}

/// The controller's answer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Welcome {
    /// If present, the link ends here.
    pub refusal: Option<Refusal>,
    pub cluster: String,
    /// Chosen when the journal was made. A position means something only within one journal.
    pub journal: String,
    /// The controller's own clock: milliseconds since it started.
    pub uptime_ms: u64,
    /// Counts the times that a controller has taken the lead of this journal.
    pub epoch: u64,
    /// The [`PROTOCOL`](crate::PROTOCOL) of its release.
    pub protocol: u32,
    /// For a compute daemon that has not the cluster's present settings: the link ends here, and it dials again with these.
    pub other_settings: Option<HostSettings>,
    pub watermark: Option<Watermark>,
}

/// Gateway to controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relayed {
    pub id: u64,
    pub kind: RelayedKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RelayedKind {
    Relay(Relay),
    /// The caller of this id hung up before the reply.
    Abandoned,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Relay {
    pub caller: Caller,
    /// An encoded Request.
    pub request: Vec<u8>,
    /// On the controller's own clock, so that the hosts' clocks need not agree.
    pub expires_ms: Option<u64>,
    pub repeated: bool,
}

/// Controller to gateway.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answered {
    pub id: u64,
    /// An encoded Reply.
    pub reply: Vec<u8>,
    pub uptime_ms: u64,
    pub watermark: Option<Watermark>,
}

/// Controller to node. An assignment states all that the node should be doing for a job, so one that is lost or
/// repeated does no harm. After the welcome come the assignments of every job on the node, then `Synced`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToNode {
    pub kind: Option<NodeCommand>,
    pub watermark: Option<Watermark>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeCommand {
    Assign(Box<Assignment>),
    /// The controller has recorded everything about this attempt, or has given it up: remove what is left.
    Forget(JobKey),
    /// Any job that has not been assigned on this link is to be forgotten.
    Synced,
    Signal(SignalDelivery),
    Sample(SampleRequest),
    Call(ProgramCall),
    /// It comes before the assignment of any job that starts after the change.
    Configure(HostSettings),
}

/// dbd to controller. The first is `Follow`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FromAccounts {
    /// Send every commit after this position.
    Follow(u64),
    /// Everything up to this position is safely in the accounts, so the journal may let it go.
    Saved(u64),
    Answer(AccountsAnswer),
    /// The prices in force, on each new link and whenever they change.
    Rates(Rates),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccountsAnswer {
    pub id: u64,
    /// An encoded Reply.
    pub reply: Vec<u8>,
}

/// Controller to dbd.
#[derive(Clone, Debug, PartialEq)]
pub enum ToAccounts {
    Commit(Commit),
    /// Comes after every commit that it must see.
    Question(Box<AccountsQuestion>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    /// Counts up by one. A leap means that the journal no longer has what lies between.
    pub position: u64,
    /// An encoded Facts.
    pub facts: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccountsQuestion {
    pub id: u64,
    pub position: u64,
    pub caller: Caller,
    /// The caller may see what is otherwise the owner's alone.
    pub administrator: bool,
    pub query: AccountsQuery,
    /// Where the site hides jobs: the caller sees only its own, and those of these accounts.
    pub visible_accounts: Option<NameList>,
}

/// The first frame from a gateway that dials a compute daemon. The answer is a Reply; then plain bytes follow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamHello {
    pub ticket: Ticket,
    pub uid: Uid,
}

/// The one frame from a daemon that dials the controller with no certificate: it joins, or renews what it has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Enrol {
    pub name: String,
    pub daemon: Daemon,
    /// The roles that it cannot do without.
    pub needs: Roles,
    /// The secret that the host's daemons share, hashed with the cluster and the name.
    pub host: Vec<u8>,
    /// An Ed25519 public key, and its signature on this TLS session.
    pub key: Vec<u8>,
    pub proof: Vec<u8>,
    pub secret: Option<Token>,
    pub clock: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Enrolled {
    pub refusal: Option<Refusal>,
    /// With a refusal: the token is good, but this key is revoked.
    pub wants_new_key: bool,
    /// PEM: its certificate and the CA's; or for a controller, the CA's key and certificate.
    pub credentials: String,
    pub roles: Roles,
    pub certificate_seconds: u32,
    pub notice: Notice,
}

/// Asks for a Notice now, and another whenever it changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NoticesHello {
    /// Where a controller, leading or not, can be reached.
    pub addresses: Vec<String>,
    /// Another follows whenever it changes. An earlier release sends none.
    pub report: Option<DaemonReport>,
}

/// What a daemon says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DaemonReport {
    pub daemon: Daemon,
    pub release: String,
    /// Those of its host's own that it reads.
    pub settings: Vec<OwnSetting>,
    pub faults: Vec<String>,
    pub last_backup: Option<Time>,
    /// The public keys of the CA that made its certificate, of those that it trusts, and of a next one that it holds.
    pub issuer: Vec<u8>,
    pub trusted: Vec<Vec<u8>>,
    pub next_authority: Option<Vec<u8>>,
}

/// What every daemon should know of its cluster. Each keeps the last one in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notice {
    pub cluster: String,
    pub controllers: Vec<ControllerHost>,
    /// Public keys.
    pub revoked: Vec<Vec<u8>>,
    /// The public key of the CA that signs now.
    pub issuer: Vec<u8>,
    /// During a rotation: the CAs that are trusted, besides that of the daemon's own certificate.
    pub trusted: Vec<Vec<u8>>,
    /// For a controller: the next CA, private key and all. Neither this nor the next field is in the file.
    pub next_authority: Option<String>,
    pub settings: Option<HostSettings>,
}

/// A daemon's own record of its last enrolment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Enrolment {
    pub roles: Roles,
    /// By its own clock.
    pub at: Time,
    pub certificate_seconds: u32,
    /// Those of its token.
    pub addresses: Vec<String>,
    /// The hash of the token that it had, which is empty for none. Absent from an earlier release's record.
    pub token: Option<Vec<u8>>,
}
