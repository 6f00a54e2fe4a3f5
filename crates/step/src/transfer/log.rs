//! A task's log on its submit host, which gets a record when the task starts and when it is over.
//!
//! Whoever submits names the file in `transfer`'s `TaskRequest::log`. The controller then has [`add`] run
//! there, as the owner and in order: with `Start` for each attempt, and with `End` once the outputs are in place or the
//! task was cancelled. To say something else, change [`record`]; to write any other small record as the owner, call
//! [`append`].
//!
//! After a restart of the controller an occasion may come again. So a record must follow from the job alone, never from
//! the clock, and one that the end of the file has already is not added again.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use launch::Occasion;
use model::{JobContext, JobIdentity};
use transfer::plan::Task;
use transfer::{Error, failed_to};

use crate::sys;

/// How far back a record is looked for.
const TAIL_BYTES: u64 = 1 << 20;

pub fn add(task: &Task, occasion: Occasion) -> Result<(), Error> {
    let Some(path) = task.files.log.as_ref().map(|pattern| task.path(pattern)) else { return Ok(()) };
    append(&path, &record(task, occasion)).map_err(failed_to("add to", &path))
}

fn record(task: &Task, occasion: Occasion) -> String {
    let job = &task.job;
    if job.spec.options.condor {
        return condor_record(job, occasion);
    }
    let (at, what) = match (occasion, &job.end) {
        (Occasion::End, Some(end)) => (end.ending.at, format!("ended {} {}", end.ending.state, end.exit)),
        _ => (job.started.unwrap_or_default(), format!("started on {}", batch_host(job))),
    };
    format!("{} {} {what}\n", sys::local_time(at), job.label())
}

fn batch_host(job: &JobContext) -> &str {
    job.allocation.node_names().next().unwrap_or_default()
}

fn condor_record(job: &JobContext, occasion: Occasion) -> String {
    let (at, (code, words)) = match (occasion, &job.end) {
        (Occasion::End, Some(end)) => (end.ending.at, model::condor::last_event(job, &end.ending)),
        _ => {
            let words = format!("Job executing on host: <{}>", batch_host(job));
            (job.started.unwrap_or_default(), (1, words))
        }
    };
    model::condor::event(code, job.family().0, job.task().unwrap_or(0), &sys::local_time(at).replace('T', " "), &words)
}

/// In one write, and under a lock where the file system has them, as many tasks share a log.
pub fn append(path: &Path, record: &str) -> io::Result<()> {
    let mut file = File::options().read(true).append(true).create(true).custom_flags(libc::O_NOCTTY).open(path)?;
    let mut tail = Vec::new();
    if file.metadata()?.is_file() {
        let _ = file.lock();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        (&file).take(TAIL_BYTES).read_to_end(&mut tail)?;
    }
    if String::from_utf8_lossy(&tail).contains(record) { Ok(()) } else { file.write_all(record.as_bytes()) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_record_that_comes_again_is_added_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        for record in ["7_1 started\n", "7_2 started\n", "7_1 started\n"] {
            super::append(&path, record).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), "7_1 started\n7_2 started\n");
    }
}
