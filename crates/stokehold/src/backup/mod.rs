//! The work of `stokehold backup`, `restore`, `recover` and `migrate`. A backup goes out on standard output, and comes in on
//! standard input.

mod files;
mod host;
mod restore;
mod target;

use std::fmt::Display;
use std::io::{self, BufWriter};
use std::path::Path;

use cli::backup::{STREAM, Verb};
use store::backup::Backup;
use store::{Contents, Location};

use crate::error::{Doing, Error, say};
use host::{Holding, Installation};
use target::Target;

type Failure = Box<dyn std::error::Error>;

fn refuse<T>(why: impl Display) -> Result<T, Failure> {
    Err(why.to_string().into())
}

pub fn run(verb: &Verb) -> Result<(), Error> {
    let work = async {
        let host = host::find(verb.host(), matches!(verb, Verb::Restore { .. }))?;
        let here: Vec<&Holding> = host.holdings.iter().filter(|holding| holding.is_here).collect();
        match verb {
            _ if here.is_empty() => match &verb.host().state {
                Some(state) => refuse(format!("{} has neither `controller` nor `dbd` in it", state.display())),
                None => refuse("this host has neither a controller nor a dbd"),
            },
            Verb::Backup { file, .. } | Verb::Restore { file, .. } if file != Path::new(STREAM) => {
                refuse(format!("only `{STREAM}` is taken here; `stokehold {}` takes a file", verb.name()))
            }
            Verb::Backup { .. } => back_up(&host, &here).await,
            Verb::Restore { manner, .. } => restore::restore(&host, &here, manner).await,
            Verb::Recover { .. } if !host.journal().is_here => refuse("only a controller's journal can be recovered"),
            Verb::Recover { first_job_id, .. } => restore::recover(&host, *first_job_id).await,
            Verb::Migrate { replace, .. } => migrate(here, *replace).await,
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start the runtime")?;
    runtime.block_on(work).map_err(Error::Daemon)
}

async fn back_up(host: &Installation, holdings: &[&Holding]) -> Result<(), Failure> {
    let mut sources = Vec::new();
    for holding in holdings {
        // The controller makes it when it first leads.
        if !holding.is_spool() || store::backup::contents(holding.schema, &holding.location).await? != Contents::Nothing
        {
            sources.push((holding.schema, holding.location.clone()));
        }
    }
    let journal = host.journal();
    let files = if journal.is_here { files::gather(host)? } else { Vec::new() };
    let has_key = !files.is_empty();
    store::backup::write(&sources, files, &mut BufWriter::new(io::stdout())).await?;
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
    // The spool before the journal, which is what a controller waits for.
    for (source, target @ Target { holding, .. }) in moves.iter().rev() {
        let backup = Backup::take(&[(holding.schema, source.location().clone())], &holding.folder).await?;
        target.fill(&backup, "migrate").await?;
        target.database.finish_filling(&target.lease).await?;
        target::set_aside(&holding.file(), &holding.schema.migrated_file(&holding.folder), "migrate")?;
    }
    Ok(())
}
