//! Loads and purges what an administrator's command reads from an archive. dbd never sees the file.

use api::{ArchiveBatch, ArchiveKeys, ArchivedJob};
use model::{Refusal, RefusalKind, Text, Time};
use store::accounts::{Accounts, Archived, Journal, Place};

use crate::answer::Error;
use crate::sight::Sight;

/// The attempts of one request, which is well above those of one page of a dump.
const ATTEMPTS: usize = 4096;
const NAME_BYTES: usize = 255;

/// Refuses unless the caller administers every one of the journals.
pub fn admit<'j>(sight: Sight<'_>, journals: impl IntoIterator<Item = &'j Journal>) -> Result<(), Refusal> {
    if !sight.question.administrator {
        return Err(RefusalKind::AccessDenied.because("archives are for administrators"));
    }
    journals.into_iter().find(|journal| !sight.administers(journal)).map_or(Ok(()), |Journal { cluster, .. }| {
        let advice = "run this there, or set dbd.shared-users";
        Err(RefusalKind::AccessDenied.because(format!("the jobs of `{cluster}` are for its administrators: {advice}")))
    })
}

fn within_limit(count: usize) -> Result<(), Refusal> {
    let refusal = || RefusalKind::Limit.because(format!("a page of an archive has at most {ATTEMPTS} jobs"));
    if count > ATTEMPTS { Err(refusal()) } else { Ok(()) }
}

/// The cluster and the journal that a record belongs to.
fn home(record: &ArchivedJob) -> Result<(String, String), Refusal> {
    let id = &record.state.journal;
    let is_name = |name: &str| (1..=NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
    if is_name(&record.cluster) && is_name(id) && record.job.ending().is_some() && record.job.id.0 <= i64::MAX as u64 {
        return Ok((record.cluster.clone(), id.to_owned()));
    }
    let (job, cluster) = (record.job.id, Text::from(record.cluster.as_str()).clipped(80));
    Err(RefusalKind::Other.because(format!("job {job} of `{cluster}` is not as a dump would have written it")))
}

/// Returns how many attempts were new.
pub async fn load(accounts: &mut Accounts, sight: Sight<'_>, batch: &ArchiveBatch, now: Time) -> Result<u64, Error> {
    admit(sight, [])?;
    within_limit(batch.records.len())?;
    let mut added = 0;
    for records in batch.records.chunk_by(|left, right| home(left) == home(right)) {
        let (cluster, id) = home(&records[0])?;
        let mut journals = accounts.journals().await?;
        journals.retain(|journal| journal.cluster.eq_ignore_ascii_case(&cluster));
        admit(sight, &journals)?;
        let is_followed = journals.iter().any(|journal| journal.host.is_none());
        let archived = |ArchivedJob { job, usage, continued, state, .. }: ArchivedJob| Archived {
            job,
            usage,
            continued,
            superseded: state.superseded,
            step_bytes: state.step_bytes,
        };
        let (host, records) =
            ((!is_followed).then_some(sight.cluster), records.iter().cloned().map(archived).collect());
        added += accounts.restore((&cluster, &id), host, records, now).await?;
    }
    Ok(added)
}

/// Returns how many attempts were removed.
pub async fn purge(accounts: &mut Accounts, sight: Sight<'_>, keys: &ArchiveKeys) -> Result<u64, Error> {
    let journals = accounts.journals().await?;
    let journal = journals.iter().find(|journal| journal.cluster == keys.cluster && journal.id == keys.journal);
    admit(sight, journal)?;
    within_limit(keys.keys.len())?;
    let Some(journal) = journal else { return Ok(0) };
    let places = keys.keys.iter().filter_map(|key| {
        Some(Place { job: key.job.0.try_into().ok()?, attempt: key.attempt.into(), ..Place::default() })
    });
    Ok(accounts.purge(journal, &Vec::from_iter(places), Time::NEVER).await?)
}
