//! The things that the audit log tells of, and which of them a fact touches.

use model::{
    AssociationEntry, AssociationKey, AuditKind, Event, Fact, JobChange, JobFact, JobId, JobIdentity, JoinToken,
    MemberChange, Person, Uid,
};
use scheduler::State;

use super::fields::{self, Fields};

#[derive(Clone)]
pub enum Subject {
    Partition(String),
    Reservation(String),
    Node(String),
    /// Only its state, which is cheap to describe for each of a million.
    Job(JobId),
    JobDescription(JobId),
    Account(String),
    User(Person),
    Association(AssociationKey),
    Qos(String),
    Resource(String),
    /// By its hash.
    Token(Vec<u8>),
    Host(String),
    Authority,
}

pub struct Described {
    pub kind: AuditKind,
    pub name: String,
    pub user: Option<Uid>,
    pub fields: Fields,
}

impl Described {
    pub fn new(kind: AuditKind, name: impl Into<String>, fields: Fields) -> Self {
        Self { kind, name: name.into(), user: None, fields }
    }
}

impl Subject {
    pub fn all_of(fact: &Fact) -> Vec<Self> {
        let one = match &fact.event {
            Event::Associations(edit) => return edit.removed.iter().chain(&edit.put).map(Self::of_entry).collect(),
            Event::Partition(change) => Self::Partition(change.name.clone()),
            Event::Reservation(change) => Self::Reservation(change.name.clone()),
            Event::Node(change) => Self::Node(change.name.clone()),
            Event::Job(JobFact { id, change: JobChange::Amended(_) }) => Self::JobDescription(*id),
            Event::Job(JobFact {
                id,
                change: JobChange::Held(_) | JobChange::Ended(_) | JobChange::Requeued(_) | JobChange::Suspended(_),
            }) => Self::Job(*id),
            Event::Member(MemberChange::TokenMade(token)) => Self::Token(token.hash.clone()),
            Event::Member(MemberChange::TokenRevoked(hash)) => Self::Token(hash.clone()),
            Event::Member(MemberChange::Joined(member)) => Self::Host(member.name.clone()),
            Event::Member(MemberChange::HostRevoked(name)) => Self::Host(name.clone()),
            Event::Member(MemberChange::SelfCertifiedRevoked(host)) => Self::Host(host.name.clone()),
            Event::Member(MemberChange::Rotating(_) | MemberChange::Rotated) => Self::Authority,
            _ => return Vec::new(),
        };
        vec![one]
    }

    pub fn of_entry(entry: &AssociationEntry) -> Self {
        match entry {
            AssociationEntry::Account(account) => Self::Account(account.name.clone()),
            AssociationEntry::User(user) => Self::User(user.person.clone()),
            AssociationEntry::Association(association) => Self::Association(association.key.clone()),
            AssociationEntry::Qos(qos) => Self::Qos(qos.name.clone()),
            AssociationEntry::License(license) => Self::Resource(license.full_name()),
        }
    }

    /// Nothing if there is no such thing.
    pub fn describe(&self, state: &State) -> Option<Described> {
        let all = state.associations();
        Some(match self {
            Self::Partition(name) => {
                Described::new(AuditKind::Partition, name, fields::partition(state.policy().partition(name)?))
            }
            Self::Reservation(name) => {
                let reservation = state.reservations().find(|each| each.name == *name)?;
                Described::new(AuditKind::Reservation, name, fields::reservation(reservation))
            }
            Self::Node(name) => Described::new(AuditKind::Node, name, fields::node(state.node(name)?)),
            Self::Job(id) | Self::JobDescription(id) => {
                let job = state.peek(*id)?;
                let fields = if let Self::Job(_) = self { fields::job_state(&job) } else { fields::job(&job) };
                Described { user: Some(job.uid), ..Described::new(AuditKind::Job, job.label(), fields) }
            }
            Self::Account(name) => Described::new(AuditKind::Account, name, fields::account(all.accounts.get(name)?)),
            Self::User(person) => {
                let name = person.name.clone().unwrap_or_default();
                let fields = fields::user(all.users.get(person)?);
                Described { user: person.uid, ..Described::new(AuditKind::User, name, fields) }
            }
            Self::Association(key) => {
                let person = key.user.clone().unwrap_or_default();
                let parts = [Some(key.account.clone()), key.partition.clone(), person.name];
                let name = parts.into_iter().flatten().collect::<Vec<_>>().join("/");
                let fields = fields::association(all.associations.get(key)?);
                Described { user: person.uid, ..Described::new(AuditKind::Association, name, fields) }
            }
            Self::Qos(name) => Described::new(AuditKind::Qos, name, fields::qos(all.qos.get(name)?)),
            Self::Resource(name) => {
                Described::new(AuditKind::Resource, name, fields::resource(all.licenses.get(name)?))
            }
            Self::Token(hash) => {
                let token = state.members().tokens.iter().find(|token| token.hash == *hash)?;
                Described::new(AuditKind::Token, JoinToken::id_of(hash), fields::token(token))
            }
            Self::Host(name) => Described::new(AuditKind::Host, name, fields::host(state.members(), name)?),
            Self::Authority => Described::new(AuditKind::Authority, "", fields::authority(state.members())),
        })
    }
}
