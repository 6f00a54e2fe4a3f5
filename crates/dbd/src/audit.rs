//! Reads the audit log. Every user may see how the settings have changed, as they may see the settings.

use api::{AuditPage, AuditQuery, AuditRecord};
use model::{AuditKind, RefusalKind, Time};
use store::accounts::{Accounts, AuditSearch, Audited};

use crate::access::Access;
use crate::error::QueryError;

/// Where a listing stopped: in which journal, and after which entry.
fn read_bookmark(bytes: &[u8]) -> Option<(i64, i64)> {
    let ([journal, after], []) = bytes.as_chunks() else { return None };
    Some((i64::from_be_bytes(*journal), i64::from_be_bytes(*after)))
}

pub async fn page(accounts: &mut Accounts, access: Access<'_>, wanted: &AuditQuery) -> Result<AuditPage, QueryError> {
    let query = &access.question.query;
    let malformed = || RefusalKind::InvalidRequest.because("that is no bookmark of the audit log");
    let bookmark = query.after.as_deref().map(|bytes| read_bookmark(bytes).ok_or_else(malformed));
    let (first_journal, mut after) = bookmark.transpose()?.unwrap_or_default();
    let window = query.since.unwrap_or_default()..query.until.unwrap_or(Time::NEVER);
    let search = AuditSearch { window, kinds: &wanted.kinds, actors: &wanted.actors };
    for journal in access.journals_from(accounts.journals().await?, query, first_journal)? {
        if !access.administers(&journal) && wanted.kinds != [AuditKind::Setting] {
            let detail = "the audit log is for operators and administrators, on a login or controller host";
            return Err(RefusalKind::AccessDenied.because(detail).into());
        }
        let entries = accounts.audit(journal.number, &search, std::mem::take(&mut after)).await?;
        let Some(last) = entries.last() else { continue };
        let next = Some([journal.number, last.number].map(i64::to_be_bytes).concat());
        let record = |Audited { number, at, entry }| AuditRecord {
            cluster: journal.cluster.clone(),
            number: number.cast_unsigned(),
            at,
            entry,
        };
        return Ok(AuditPage { records: entries.into_iter().map(record).collect(), next });
    }
    Ok(AuditPage::default())
}
