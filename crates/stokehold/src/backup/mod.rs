//! The work of `stokehold backup`, `restore`, `recover` and `migrate`. A backup goes out on standard output, and comes
//! in on standard input.

mod error;
mod files;
mod host;
mod restore;
pub mod scheduled;
mod target;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use cli::backup::{STREAM, Verb};
use store::backup::Backup;
use store::{Contents, Location};

use crate::error::{Doing, Error, say};
use error::BackupError;
use host::{Dataset, Installation};
use target::Target;

pub fn run(verb: &Verb) -> Result<(), Error> {
    block_on(carry_out(verb))
}

pub fn run_scheduled(options: &scheduled::Options) -> Result<(), Error> {
    block_on(scheduled::make(options))
}

fn block_on(work: impl Future<Output = Result<(), BackupError>>) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start the runtime")?;
    runtime.block_on(work).map_err(|error| Error::Daemon(error.into()))
}

async fn carry_out(verb: &Verb) -> Result<(), BackupError> {
    let host = host::find(verb.host(), matches!(verb, Verb::Restore { .. }))?;
    let here: Vec<&Dataset> = host.datasets.iter().filter(|dataset| dataset.is_here).collect();
    if here.is_empty() {
        return Err(verb.host().state.clone().map_or(BackupError::NoDaemon, BackupError::NoDaemonIn));
    }
    match verb {
        Verb::Backup { file, .. } | Verb::Restore { file, .. } if file != Path::new(STREAM) => {
            Err(BackupError::NotAStream { verb: verb.name() })
        }
        Verb::Backup { .. } => back_up(&host, &here, &mut BufWriter::new(io::stdout())).await,
        Verb::Restore { manner, .. } => restore::restore(&host, &here, manner).await,
        Verb::Recover { .. } if !host.journal().is_here => Err(BackupError::NoJournal),
        Verb::Recover { first_job_id, .. } => restore::recover(&host, *first_job_id).await,
        Verb::Migrate { replace, .. } => migrate(here, *replace).await,
    }
}

async fn back_up(host: &Installation, datasets: &[&Dataset], to: &mut (dyn Write + Send)) -> Result<(), BackupError> {
    let mut sources = Vec::new();
    for dataset in datasets {
        // The controller makes it when it first leads.
        if !dataset.is_spool() || store::backup::contents(dataset.schema, &dataset.location).await? != Contents::Nothing
        {
            sources.push((dataset.schema, dataset.location.clone()));
        }
    }
    let journal = host.journal();
    let files = if journal.is_here { files::gather(host)? } else { Vec::new() };
    let has_key = !files.is_empty();
    store::backup::write(&sources, files, to).await?;
    for (schema, from) in &sources {
        say("backup", format_args!("copied the {} from {from}", schema.name));
    }
    let old_spool = journal.folder.join(controller::spool_folders::FOLDER);
    if journal.is_here && old_spool.exists() {
        say(
            "backup",
            format_args!("warning: the files in {} are left out until this controller has led", old_spool.display()),
        );
    }
    if has_key {
        say(
            "backup",
            "it has the settings and the CA's private key: whoever reads it can act as any user, so keep it secret",
        );
    }
    Ok(())
}

async fn migrate(mut datasets: Vec<&Dataset>, replace: bool) -> Result<(), BackupError> {
    datasets.retain(|dataset| matches!(dataset.location, Location::Server { .. }));
    if datasets.is_empty() {
        return Err(BackupError::NoServer);
    }
    datasets.retain(|dataset| dataset.file().exists());
    if datasets.is_empty() {
        return Err(BackupError::NoFile);
    }
    let mut moves = Vec::new();
    for dataset in datasets {
        let source = target::lock(dataset, Location::File(dataset.file()))?;
        if source.contents().await? != Contents::Tables {
            return Err(BackupError::EmptySource {
                location: source.location().to_string(),
                schema: dataset.schema.name,
            });
        }
        moves.push((source, Target::claim(dataset, replace).await?));
    }
    // The spool before the journal, which is what a controller waits for.
    for (source, target @ Target { dataset, .. }) in moves.iter().rev() {
        let backup = Backup::take(&[(dataset.schema, source.location().clone())], &dataset.folder).await?;
        target.fill(&backup, "migrate").await?;
        target.database.finish_filling(&target.lease).await?;
        target::set_aside(&dataset.file(), &dataset.schema.migrated_file(&dataset.folder), "migrate")?;
    }
    Ok(())
}
