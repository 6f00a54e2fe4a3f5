//! `stokehold output`: outputs that could not be delivered, and are kept in the controller's spool.

use std::io::{self, Write};
use std::path::PathBuf;

use api::{Attempt, Client, FileReply, FileRequest};
use model::{JobContext, JobIdentity, Selector, Text};
use transfer::outputs;
use transfer::plan::Task;
use transfer::spool::{self, Spool};

use crate::error::say;
use crate::table::{Column, Style, Table};
use crate::{Error, Failure, times};

/// Why kept output was not fetched.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("no output of yours is kept for job {asked}; `stokehold why {asked}` may tell more")]
    NoneKept { asked: Selector },
    #[error("{faults}")]
    Undelivered { faults: String },
}

impl Failure for OutputError {}

#[derive(clap::Args)]
pub struct Options {
    /// A job, an array or some of its tasks. Without one, your kept outputs are listed
    job: Option<Selector>,
    /// Put everything in this folder, and not where the job would have
    #[arg(long, value_name = "DIR", requires = "job")]
    into: Option<PathBuf>,
    /// Remove the outputs from the spool without fetching them
    #[arg(long, requires = "job", conflicts_with = "into")]
    discard: bool,
}

pub fn main(options: Options) -> Result<u8, Error> {
    let mut jobs = kept()?;
    let Some(asked) = &options.job else { return list(&jobs) };
    jobs.retain(|job| is_named(job, asked));
    if jobs.is_empty() {
        return Err(OutputError::NoneKept { asked: asked.clone() }.into());
    }
    let mut status = 0;
    for job in &jobs {
        let mut outputs = Spool::outputs(Client::default(), job);
        let done = match options.discard {
            true => Ok("was discarded".into()),
            false => fetch(job, &mut outputs, &options).map(|folder| format!("is in {folder}")),
        };
        match done {
            Ok(done) => {
                outputs.discard()?;
                writeln!(io::stdout(), "The output of job {} {done}", job.label())?;
            }
            Err(error @ Error::Cluster(_)) if error.refusal().is_none() => return Err(error),
            Err(error) => {
                say("stokehold", format!("error: the output of job {} is still kept: {error}", job.label()));
                status = 1;
            }
        }
    }
    Ok(status)
}

fn kept() -> Result<Vec<JobContext>, Error> {
    let mut client = Client::default();
    let mut jobs = Vec::<JobContext>::new();
    loop {
        let after = jobs.last().map_or(Attempt::default(), spool::attempt);
        match spool::ask(&mut client, FileRequest::Kept(after))? {
            FileReply::Kept(page) if page.jobs.is_empty() => return Ok(jobs),
            FileReply::Kept(page) => jobs.extend(page.jobs),
            _ => return Err(api::Error::Unexpected.into()),
        }
    }
}

fn is_named(job: &JobContext, asked: &Selector) -> bool {
    match &asked.tasks {
        Some(tasks) => job.family() == asked.job && job.task().is_some_and(|task| tasks.contains(task)),
        None => job.family() == asked.job || job.id == asked.job,
    }
}

fn list(jobs: &[JobContext]) -> Result<u8, Error> {
    let mut out = io::stdout().lock();
    let columns =
        [Column::left("JOBID", 14), Column::left("ENDED", 19), Column::left("SUBMIT_HOST", 16), Column::last("NAME")];
    let mut table = Table::new(columns, Style::Padded);
    table.header(&mut out)?;
    for job in jobs {
        let host = job.spec.options.transfer.as_ref().map_or("", |transfer| &transfer.origin);
        let ended = times::show(job.end.as_ref().map(|end| end.ending.at).unwrap_or_default());
        table.row(&mut out, &[&job.label(), &ended, host, &job.spec.options.name.to_string()])?;
    }
    Ok(0)
}

/// Returns the folder.
fn fetch(job: &JobContext, spool: &mut Spool, options: &Options) -> Result<Text, Error> {
    let task = Task::load(&mut Spool::inputs(Client::default(), job), job)?;
    let root = job.outputs.as_ref().and_then(|outputs| outputs.root.clone()).unwrap_or_default();
    let faults = outputs::deliver(spool, &task, &root, options.into.as_deref())?;
    let folder = options.into.clone().map_or(task.job.spec.options.work_dir.clone(), Text::from);
    faults.summary().map_or(Ok(folder), |faults| Err(OutputError::Undelivered { faults }.into()))
}
