//! `stokehold archive`: old records to a file and back. Only what a whole file holds is ever purged.

mod error;
mod file;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use api::{AccountsQuery, ArchiveKey, ArchiveKeys, ArchiveQuery, ArchivedJob, Client};
use clap::Subcommand;
use model::Time;
use model::grammar::date::Towards;

use self::error::ArchiveError;
use self::file::{Archive, Contents, Writer};
use crate::{Error, times};

#[derive(Subcommand)]
pub enum Verb {
    /// Write the jobs that ended before a time, and that the queue has forgotten, to a new file
    Dump {
        /// Such as 2025-01-01 or now-52weeks
        #[arg(long, value_name = "TIME")]
        before: String,
        /// The jobs of these clusters, rather than this one's
        #[arg(short = 'M', long, value_name = "LIST", value_delimiter = ',')]
        clusters: Vec<String>,
        /// Then read the file back, and remove from the accounts what it holds
        #[arg(long)]
        purge: bool,
        /// It must not exist yet
        file: PathBuf,
    },
    /// Check that a file is whole, and say what it holds
    Check {
        /// An archive
        file: PathBuf,
    },
    /// Put a file's jobs back in the accounts
    Load {
        /// An archive
        file: PathBuf,
    },
    /// Remove from the accounts the jobs that a file holds, if it is whole
    Purge {
        /// An archive
        file: PathBuf,
    },
}

pub fn main(verb: Verb) -> Result<u8, Error> {
    match verb {
        Verb::Dump { before, clusters, purge: then_purge, file } => {
            dump(times::parse(&before, Towards::Past)?, clusters, &file)?;
            let archive = Archive::open(&file)?;
            print(format!("Archived {}", described(&archive.contents)))?;
            if then_purge { purge(&archive) } else { Ok(0) }
        }
        Verb::Check { file } => print(format!("The archive is whole: {}", described(&Archive::open(&file)?.contents))),
        Verb::Load { file } => load(&Archive::open(&file)?),
        Verb::Purge { file } => purge(&Archive::open(&file)?),
    }
}

fn dump(before: Time, clusters: Vec<String>, file: &Path) -> Result<(), Error> {
    let mut client = Client::default();
    let mut query = AccountsQuery { clusters, archive: Some(ArchiveQuery::Dump(before)), ..AccountsQuery::default() };
    let mut writer = Writer::create(file)?;
    loop {
        let page = client.dump_archive(query.clone())?;
        writer.add(page.records)?;
        query.after = page.next;
        if query.after.is_none() {
            return writer.finish();
        }
    }
}

fn load(archive: &Archive) -> Result<u8, Error> {
    let mut client = Client::default();
    let mut added = 0;
    let loaded = archive.each_batch(|batch| {
        added += client.change_archive(ArchiveQuery::Load(batch))?;
        Ok(())
    });
    conclude(loaded, "Loaded", added, archive, "were in the accounts already")
}

fn purge(archive: &Archive) -> Result<u8, Error> {
    archive.secure()?;
    let mut client = Client::default();
    let mut removed = 0;
    let home = |record: &ArchivedJob| (record.cluster.clone(), record.state.journal.clone());
    let purged = archive.each_batch(|mut batch| {
        batch.records.retain(|record| !record.continued);
        for records in batch.records.chunk_by(|left, right| home(left) == home(right)) {
            let keys = records.iter().map(|record| ArchiveKey { job: record.job.id, attempt: record.job.attempt });
            let (cluster, journal) = home(&records[0]);
            removed +=
                client.change_archive(ArchiveQuery::Purge(ArchiveKeys { cluster, journal, keys: keys.collect() }))?;
        }
        Ok(())
    });
    conclude(purged, "Purged", removed, archive, "were not in the accounts, or may still change")
}

fn conclude(
    result: Result<(), Error>,
    done: &'static str,
    count: u64,
    archive: &Archive,
    others: &str,
) -> Result<u8, Error> {
    let jobs = counted(count, "job");
    match (result, archive.contents.attempts.saturating_sub(count)) {
        (Ok(()), 0) => print(format!("{done} {jobs}")),
        (Ok(()), rest) => print(format!("{done} {jobs}; {rest} {others}")),
        (Err(error), _) if count == 0 => Err(error),
        (Err(error), _) => Err(ArchiveError::Interrupted { cause: error, done, jobs }.into()),
    }
}

fn described(Contents { attempts, steps, ended }: &Contents) -> String {
    let span = ended.map(|(first, last)| format!(", which ended from {} to {}", times::show(first), times::show(last)));
    format!("{} with {}{}", counted(*attempts, "job"), counted(*steps, "step"), span.unwrap_or_default())
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn print(line: String) -> Result<u8, Error> {
    writeln!(io::stdout(), "{line}")?;
    Ok(0)
}
