//! The audit log's entries. Each is committed with the change that it tells of, and kept in the accounts.

use crate::{AuditAction, AuditKind, Uid};

/// One change, to one thing or to several alike.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuditEntry {
    pub actor: Actor,
    pub action: AuditAction,
    pub kind: AuditKind,
    pub names: Vec<String>,
    /// The user whom it is about: of an association, or the owner of jobs.
    pub user: Option<Uid>,
    pub changes: Vec<FieldChange>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Actor {
    /// Absent where a daemon acted: for its host's settings, or to join.
    pub uid: Option<Uid>,
    /// Where the order came from.
    pub host: String,
}

/// An empty value is not set.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldChange {
    pub field: String,
    pub from: String,
    pub to: String,
}
