//! The audit log, which dbd keeps.

use model::{AuditEntry, AuditKind, Time, Uid};

/// Part of an [`AccountsQuery`](crate::AccountsQuery), which gives the times and the clusters. An empty list selects
/// all. Only operators may read more than the changes of settings.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuditQuery {
    pub kinds: Vec<AuditKind>,
    pub actors: Vec<Uid>,
}

/// By cluster, and then in the order of the changes. A page with a `next` may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuditPage {
    pub records: Vec<AuditRecord>,
    pub next: Option<Vec<u8>>,
}

/// An entry of the audit log, with its place there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AuditRecord {
    pub cluster: String,
    pub number: u64,
    pub at: Time,
    pub entry: AuditEntry,
}
