//! `stokehold restore`, and `stokehold recover`, which is a restore from what is left of the journal itself.

use std::io;

use cli::backup::RestoreOptions;
use controller::restore::{Reach, Restored};
use model::JobId;
use store::backup::Backup;
use store::spool::Spool;
use store::sql::Connection;
use store::{Contents, Location};

use super::error::BackupError;
use super::files::Rebuild;
use super::host::{Dataset, Installation};
use super::target::Target;
use crate::error::say;

/// How many jobs the cluster is taken to have had at most, beyond the last that can be found.
const UNKNOWN_JOBS: u64 = 1_000_000;

pub async fn restore(host: &Installation, datasets: &[&Dataset], options: &RestoreOptions) -> Result<(), BackupError> {
    datasets[0].make_folder()?;
    let backup = Backup::receive(&mut io::stdin().lock(), &datasets[0].folder)?;
    let targets = claim_targets(&backup, datasets, options).await?;
    let journal = targets.iter().find(|target| target.dataset.is_journal());
    if journal.is_none() && (options.as_is || options.first_job_id.is_some()) {
        say("restore", "warning: --as-is and --first-job-id have no effect, as the journal is not restored");
    }
    let past = furthest_known(host, journal).await;
    check_first_job(options.first_job_id, past)?;
    if journal.is_some()
        && let Some(rebuild) = Rebuild::plan(host, &backup)?
    {
        rebuild.carry_out(host)?;
    }
    // The accounts last, as they have the ids that a second try would need.
    for target in targets.iter().rev() {
        target.fill(&backup, "restore").await?;
        if target.dataset.is_journal() {
            resume(target, past, options, "restore").await?;
        } else if target.dataset.is_spool() {
            let mut spool = Spool::under(&target.database, &target.lease).await?;
            spool.touch_all(transport::now()).await?;
            spool.close().await;
        }
    }
    for target in targets.iter().rev() {
        target.database.finish_filling(&target.lease).await?;
    }
    Ok(())
}

pub async fn recover(host: &Installation, first_job_id: Option<u64>) -> Result<(), BackupError> {
    let journal = Target::claim(host.journal(), true).await?;
    if journal.database.contents().await.map_err(controller::Error::from)? == Contents::Unfinished {
        return Err(store::Error::Unfinished { location: journal.dataset.location.to_string() }.into());
    }
    let past = furthest_known(host, Some(&journal)).await;
    check_first_job(first_job_id, past)?;
    resume(&journal, past, &RestoreOptions { replace: true, as_is: false, first_job_id }, "recover").await
}

async fn claim_targets<'h>(
    backup: &Backup,
    datasets: &[&'h Dataset],
    options: &RestoreOptions,
) -> Result<Vec<Target<'h>>, BackupError> {
    let mut targets = Vec::new();
    for dataset in datasets {
        let name = dataset.schema.name;
        if backup.has(dataset.schema)? {
            targets.push(Target::claim(dataset, options.replace).await?);
        } else if dataset.is_spool() && backup.has(&store::journal::SCHEMA)? {
            say("restore", "warning: the backup has no spool, so a job whose files this host lacks will fail");
        } else if datasets.iter().all(|other| other.part == dataset.part) {
            return Err(BackupError::NotInBackup { schema: name });
        } else {
            say("restore", format_args!("the backup has no {name}, so that is left alone"));
        }
    }
    Ok(targets)
}

/// What is about to be replaced may know of later jobs than a backup does. It may also be past reading.
async fn furthest_known(host: &Installation, journal: Option<&Target<'_>>) -> Reach {
    let accounted = Reach { next_job: after_last_job(&host.accounts().location).await, position: 0 };
    let mut known = accounted.furthest(Reach::seen(&host.journal().folder));
    if let Some(journal) = journal.filter(|journal| journal.is_occupied)
        && let Ok(reach) = controller::restore::reach(&journal.database, &journal.lease).await
    {
        known = known.furthest(reach);
    }
    known
}

fn check_first_job(first_job_id: Option<u64>, past: Reach) -> Result<(), BackupError> {
    match first_job_id {
        Some(first) if first < past.next_job.0 => Err(BackupError::JobIdUsed { first, next: past.next_job }),
        _ => Ok(()),
    }
}

async fn resume(journal: &Target<'_>, past: Reach, options: &RestoreOptions, verb: &str) -> Result<(), BackupError> {
    let Target { database, lease, .. } = journal;
    let known = past.next_job.max(controller::restore::reach(database, lease).await?.next_job);
    let guess = if options.as_is { known.0 } else { (known.0 + UNKNOWN_JOBS).next_multiple_of(1000) + 1 };
    let past = Reach { next_job: JobId(options.first_job_id.unwrap_or(guess)), ..past };
    report(verb, controller::restore::resume(database, lease, past, !options.as_is).await?);
    Ok(())
}

fn report(verb: &str, Restored { damaged_from, next_job, held, requeued, cancelled }: Restored) {
    if let Some(position) = damaged_from {
        say(
            verb,
            format_args!("warning: the journal is damaged at position {position}; that and all after it is left out"),
        );
    }
    say(verb, format_args!("the next job is {next_job}"));
    if held + requeued + cancelled > 0 {
        let done =
            format!("{held} waiting are held, {requeued} running are requeued and held, {cancelled} are cancelled");
        say(verb, format_args!("jobs may have run since the last commit, so {done}; see `scontrol release`"));
    }
}

async fn after_last_job(accounts: &Location) -> JobId {
    let mut connection = Connection::new(accounts.clone());
    let last = connection.integer("SELECT MAX(job) FROM jobs", &[]).await;
    connection.close().await;
    JobId(last.ok().flatten().map_or(0, |last| last.cast_unsigned().saturating_add(1)))
}
