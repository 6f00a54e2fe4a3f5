//! The work of `stokehold backup`, `restore` and `migrate`. A backup goes out on standard output, and comes in on
//! standard input.

mod host;
mod target;

use std::fmt::Display;
use std::io::{self, BufWriter};
use std::path::Path;

use cli::backup::{Manner, Part, STREAM, Verb};
use controller::restore::{Reach, Restored};
use model::JobId;
use store::backup::Backup;
use store::sql::Connection;
use store::{Contents, Location};

use crate::error::{Doing, Error, say};
use host::Holding;
use target::Target;

/// How many jobs the cluster is taken to have had at most, beyond the last that can be found.
const UNKNOWN_JOBS: u64 = 1_000_000;

type Failure = Box<dyn std::error::Error>;

fn refuse<T>(why: impl Display) -> Result<T, Failure> {
    Err(why.to_string().into())
}

pub fn run(verb: &Verb) -> Result<(), Error> {
    let work = async {
        let all = host::find(verb.host(), matches!(verb, Verb::Restore { .. }))?;
        let here: Vec<&Holding> = all.iter().filter(|holding| holding.is_here).collect();
        match verb {
            _ if here.is_empty() => match &verb.host().state {
                Some(state) => refuse(format!("{} has neither `controller` nor `dbd` in it", state.display())),
                None => refuse("this host has neither a controller nor a dbd"),
            },
            Verb::Backup { file, .. } | Verb::Restore { file, .. } if file != Path::new(STREAM) => {
                refuse(format!("only `{STREAM}` is taken here; `stokehold {}` takes a file", verb.name()))
            }
            Verb::Backup { .. } => back_up(&here).await,
            Verb::Restore { manner, .. } => restore(here, &all[0], manner).await,
            Verb::Migrate { replace, .. } => migrate(here, *replace).await,
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start the runtime")?;
    runtime.block_on(work).map_err(Error::Daemon)
}

async fn back_up(holdings: &[&Holding]) -> Result<(), Failure> {
    let sources: Vec<_> = holdings.iter().map(|holding| (holding.schema, holding.location.clone())).collect();
    store::backup::write(&sources, &mut BufWriter::new(io::stdout())).await?;
    sources.iter().for_each(|(schema, from)| say("backup", format_args!("copied the {} from {from}", schema.name)));
    Ok(())
}

async fn restore(holdings: Vec<&Holding>, accounts: &Holding, manner: &Manner) -> Result<(), Failure> {
    holdings[0].make_folder()?;
    let (backup, mut targets) = (Backup::receive(&mut io::stdin().lock(), &holdings[0].folder)?, Vec::new());
    for holding in &holdings {
        match backup.has(holding.schema)? {
            true => targets.push(Target::claim(holding, manner.replace).await?),
            false if holdings.len() == 1 => return refuse(format!("the backup has no {}", holding.schema.name)),
            false => say("restore", format_args!("the backup has no {}, so that is left alone", holding.schema.name)),
        }
    }
    if (manner.as_is || manner.first_job_id.is_some()) && targets.iter().all(|it| it.holding.part != Part::Journal) {
        say("restore", "warning: --as-is and --first-job-id have no effect, as the journal is not restored");
    }
    // What is about to be replaced may know of later jobs than the backup does. It may also be past reading.
    let mut past = Reach { next_job: after_last_job(&accounts.location).await, position: 0 };
    if let Some(journal) = targets.iter().find(|target| target.holding.part == Part::Journal && target.is_occupied)
        && let Ok(reach) = controller::restore::reach(&journal.database, &journal.lease).await
    {
        past = Reach { next_job: past.next_job.max(reach.next_job), ..reach };
    }
    if let Some(first) = manner.first_job_id.filter(|first| *first < past.next_job.0) {
        return refuse(format!("--first-job-id={first}, but ids below {} have been given out", past.next_job));
    }
    // The journal first, while the accounts still have the ids that a second try would need.
    for target in targets.iter().rev() {
        let Target { database, lease, holding, .. } = target;
        target.fill(&backup, "restore").await?;
        if holding.part == Part::Journal {
            let known = past.next_job.max(controller::restore::reach(database, lease).await?.next_job);
            let guess = if manner.as_is { known.0 } else { (known.0 + UNKNOWN_JOBS).next_multiple_of(1000) + 1 };
            let past = Reach { next_job: JobId(manner.first_job_id.unwrap_or(guess)), ..past };
            report(controller::restore::resume(database, lease, past, !manner.as_is).await?);
        }
    }
    for target in &targets {
        target.database.finish_filling(&target.lease).await?;
    }
    Ok(())
}

fn report(Restored { next_job, held, requeued, cancelled }: Restored) {
    say("restore", format_args!("the next job is {next_job}"));
    if held + requeued + cancelled > 0 {
        let done =
            format!("{held} waiting are held, {requeued} running are requeued and held, {cancelled} are cancelled");
        say("restore", format_args!("jobs may have run since the backup, so {done}; see `scontrol release`"));
    }
}

async fn after_last_job(accounts: &Location) -> JobId {
    let mut connection = Connection::new(accounts.clone());
    let last = connection.integer("SELECT MAX(job) FROM jobs", &[]).await;
    connection.close().await;
    JobId(last.ok().flatten().map_or(0, |last| last.cast_unsigned().saturating_add(1)))
}

async fn migrate(mut holdings: Vec<&Holding>, replace: bool) -> Result<(), Failure> {
    holdings.retain(|holding| matches!(holding.location, Location::Server { .. }));
    if holdings.is_empty() {
        return refuse("no server is named; set controller.database or dbd.database first");
    }
    holdings.retain(|holding| holding.file().exists());
    if holdings.is_empty() {
        return refuse("there is no SQLite file to move");
    }
    let mut moves = Vec::new();
    for holding in holdings {
        let source = target::lock(holding, Location::File(holding.file()))?;
        if source.contents().await? != Contents::Tables {
            return refuse(format!("{} holds no {}; move it away", source.location(), holding.schema.name));
        }
        moves.push((source, Target::claim(holding, replace).await?));
    }
    for (source, target @ Target { holding, .. }) in &moves {
        let backup = Backup::take(&[(holding.schema, source.location().clone())], &holding.folder).await?;
        target.fill(&backup, "migrate").await?;
        target.database.finish_filling(&target.lease).await?;
        target::set_aside(&holding.file(), &holding.schema.migrated_file(&holding.folder), "migrate")?;
    }
    Ok(())
}
