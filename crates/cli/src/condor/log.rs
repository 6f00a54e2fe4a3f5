//! The records that commands add to a user log, and `condor_wait`. Those of a task's start and end come from `step`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use model::grammar::pattern::{self, PatternValues};
use model::{ArrayPart, IndexSet, JobContext, JobId, JobRequest, StepId, Text, condor};
use transfer::TaskRequest;

use super::error::CondorError;
use super::{ads, number, set};
use crate::command::Command;
use crate::encoding::read_line;
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{self, Opt};
use crate::{Error, UsageError, times};

/// Gathers the records for one file, and adds them whole under its lock.
pub struct Writer {
    path: PathBuf,
    records: String,
    now: String,
}

impl Writer {
    pub fn new() -> Self {
        Self { path: PathBuf::new(), records: String::new(), now: super::date(times::now(), "%Y-%m-%d %H:%M:%S") }
    }

    pub fn add(&mut self, path: PathBuf, code: u8, (cluster, process): (JobId, u32), words: &str) -> Result<(), Error> {
        if path != self.path || self.records.len() > 1 << 20 {
            self.flush()?;
            self.path = path;
        }
        self.records += &condor::event(code, cluster.0, process, &self.now, words);
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        let records = std::mem::take(&mut self.records);
        if records.is_empty() {
            return Ok(());
        }
        let written = File::options().append(true).create(true).open(&self.path).and_then(|mut file| {
            let _ = file.lock();
            file.write_all(records.as_bytes())
        });
        written.map_err(|error| Error::from(CondorError::LogUnwritable { path: Text::from(&*self.path), cause: error }))
    }
}

pub fn submitted(id: JobId, request: &JobRequest, tasks: &[TaskRequest], count: u32) -> Result<(), Error> {
    let mut writer = Writer::new();
    let words = format!("Job submitted from host: <{}>", request.options.submit_host);
    let mut job = JobContext { id, ..JobContext::of_request(request) };
    let values = PatternValues { user: b"", node: None, node_index: 0, step: StepId::BATCH, rank: 0 };
    for (process, task) in (0..count).zip(tasks.iter().cycle()) {
        let Some(log) = &task.log else { continue };
        job.array = Some(ArrayPart { id, tasks: IndexSet::single(process), single: true, ..ArrayPart::default() });
        let folder = task.work_dir.as_ref().unwrap_or(&job.spec.options.work_dir).as_path();
        writer.add(folder.join(pattern::expand(log, &job, &values).as_path()), 0, (id, process), &words)?;
    }
    writer.flush()
}

pub const WAIT: Command = Command {
    name: "condor_wait",
    about: "Wait until a user log says that its jobs have ended",
    usage: "[OPTIONS] LOG [CLUSTER[.PROCESS]]",
    options: || getopt::rows(OPTIONS),
    lists: Vec::new,
    main: wait,
};

#[derive(Default)]
struct Options {
    seconds: Option<usize>,
    enough: Option<usize>,
    status: bool,
}

#[rustfmt::skip]
const OPTIONS: &[Opt<Options>] = &[
    Opt::new(&["wait"], Value("SECONDS"), "Give up after this long", |o, v| set(&mut o.seconds, Some(number(v)?))),
    Opt::new(&["num"], Value("COUNT"), "Wait for only this many jobs", |o, v| set(&mut o.enough, Some(number(v)?))),
    Opt::new(&["status"], Nothing, "Tell of each submission, start and end", |o, _| set(&mut o.status, true)),
    Opt::HELP,
];

/// A record's code and job, from its first line.
fn heading(line: &[u8]) -> Option<(u8, (u64, u32))> {
    let line = String::from_utf8_lossy(line);
    let (code, rest) = line.split_once(" (")?;
    let mut numbers = rest.split('.');
    Some((code.parse().ok()?, (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?)))
}

fn wait(words: Vec<Text>) -> Result<u8, Error> {
    let mut options = Options::default();
    let began = Instant::now();
    let operands = super::parse(WAIT.name, OPTIONS, &mut options, words)?;
    let (path, wanted) = match &operands[..] {
        [path] => (path, None),
        [path, id] if ads::id(id).is_some() => (path, ads::id(id)),
        _ => return Err(UsageError::NoLog.into()),
    };
    let unreadable = |error| Error::from(CondorError::LogNotOpened { path: Text::from(path.as_str()), cause: error });
    let unread = |error| Error::from(CondorError::LogUnreadable { path: Text::from(path.as_str()), cause: error });
    let mut log = BufReader::new(File::open(path).map_err(unreadable)?);
    let mut out = std::io::stdout();
    let mut line = Vec::new();
    let mut waiting = BTreeSet::new();
    let mut ended = 0;
    let is_wanted = |job: (u64, u32)| {
        wanted.is_none_or(|(cluster, process)| cluster.0 == job.0 && process.is_none_or(|p| p == job.1))
    };
    loop {
        // A line that is still being written stays for the next round.
        while read_line(&mut log, &mut line).map_err(unread)? && line.ends_with(b"\n") {
            let Some((code, job)) = heading(&std::mem::take(&mut line)).filter(|(_, job)| is_wanted(*job)) else {
                continue;
            };
            let what = match code {
                0 if waiting.insert(job) => "submitted",
                1 => "executing",
                5 if waiting.remove(&job) => "completed",
                9 if waiting.remove(&job) => "aborted",
                _ => continue,
            };
            ended += usize::from(code > 1);
            if options.status {
                writeln!(out, "{}.{}.0 {what}", job.0, job.1)?;
            }
        }
        if waiting.is_empty() && ended == 0 {
            return Err(CondorError::JobNotInLog.into());
        } else if options.enough.is_some_and(|enough| ended >= enough) {
            // Spelt as HTCondor spells it.
            return Ok(writeln!(out, "Specifed number of jobs ({}) done.", options.enough.unwrap_or(0)).map(|()| 0)?);
        } else if waiting.is_empty() && options.enough.is_none() {
            return Ok(writeln!(out, "All jobs done.").map(|()| 0)?);
        } else if options.seconds.is_some_and(|seconds| began.elapsed().as_secs() >= seconds as u64) {
            return Ok(writeln!(out, "Time expired.").map(|()| 1)?);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
