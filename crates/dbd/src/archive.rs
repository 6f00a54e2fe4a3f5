//! Loads and purges what an administrator's command reads from an archive. dbd never sees the file.

use api::{ArchiveBatch, ArchiveKeys, ArchivedJob};
use model::{Refusal, RefusalKind, Text, Time};
use store::accounts::{Accounts, Archived, AttemptKey, Journal};

use crate::access::Access;
use crate::error::QueryError;

/// The attempts of one request, which is well above those of one page of a dump.
const MAX_ATTEMPTS: usize = 4096;
const MAX_NAME_BYTES: usize = 255;

/// Refuses unless the caller administers every one of the journals.
pub fn check_administers<'j>(
    access: Access<'_>,
    journals: impl IntoIterator<Item = &'j Journal>,
) -> Result<(), Refusal> {
    if !access.question.administrator {
        return Err(RefusalKind::AccessDenied.because("archives are for administrators"));
    }
    if let Some(Journal { cluster, .. }) = journals.into_iter().find(|journal| !access.administers(journal)) {
        let advice = "run this there, or set dbd.shared-users";
        return Err(
            RefusalKind::AccessDenied.because(format!("the jobs of `{cluster}` are for its administrators: {advice}"))
        );
    }
    Ok(())
}

fn check_count(count: usize) -> Result<(), Refusal> {
    if count > MAX_ATTEMPTS {
        return Err(RefusalKind::Limit.because(format!("a page of an archive has at most {MAX_ATTEMPTS} jobs")));
    }
    Ok(())
}

/// The cluster and the journal that a record belongs to.
fn cluster_and_journal(record: &ArchivedJob) -> Result<(String, String), Refusal> {
    let id = &record.state.journal;
    let is_name = |name: &str| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
    if is_name(&record.cluster) && is_name(id) && record.job.ending().is_some() && record.job.id.0 <= i64::MAX as u64 {
        return Ok((record.cluster.clone(), id.to_owned()));
    }
    let job = record.job.id;
    let cluster = Text::from(record.cluster.as_str()).clipped(80);
    Err(RefusalKind::InvalidRequest.because(format!("job {job} of `{cluster}` is not as a dump would have written it")))
}

/// Returns how many attempts were new.
pub async fn load(
    accounts: &mut Accounts,
    access: Access<'_>,
    batch: &ArchiveBatch,
    now: Time,
) -> Result<u64, QueryError> {
    check_administers(access, [])?;
    check_count(batch.records.len())?;
    let mut added = 0;
    for records in batch.records.chunk_by(|left, right| cluster_and_journal(left) == cluster_and_journal(right)) {
        let (cluster, id) = cluster_and_journal(&records[0])?;
        let mut journals = accounts.journals().await?;
        journals.retain(|journal| journal.cluster.eq_ignore_ascii_case(&cluster));
        check_administers(access, &journals)?;
        let is_followed = journals.iter().any(|journal| journal.host.is_none());
        let archived = |ArchivedJob { job, usage, continued, state, .. }: ArchivedJob| Archived {
            job,
            usage,
            continued,
            superseded: state.superseded,
            step_bytes: state.step_bytes,
        };
        let host = (!is_followed).then_some(access.cluster);
        let records = records.iter().cloned().map(archived).collect();
        added += accounts.restore(&cluster, &id, host, records, now).await?;
    }
    Ok(added)
}

/// Returns how many attempts were removed.
pub async fn purge(accounts: &mut Accounts, access: Access<'_>, keys: &ArchiveKeys) -> Result<u64, QueryError> {
    let journals = accounts.journals().await?;
    let journal = journals.iter().find(|journal| journal.cluster == keys.cluster && journal.id == keys.journal);
    check_administers(access, journal)?;
    check_count(keys.keys.len())?;
    let Some(journal) = journal else { return Ok(0) };
    let attempts = keys.keys.iter().filter_map(|key| {
        Some(AttemptKey { job: key.job.0.try_into().ok()?, attempt: key.attempt.into(), ..AttemptKey::default() })
    });
    Ok(accounts.purge(journal, &Vec::from_iter(attempts), Time::NEVER).await?)
}
