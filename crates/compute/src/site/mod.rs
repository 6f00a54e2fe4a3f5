//! The site's own programs. Each runs on the host through the helper's ordinary launch, under a `step` of its own, as
//! the site's account.

mod account;
pub mod checks;
mod findings;
pub mod run;

use std::path::PathBuf;

use launch::{ProgramOutcome, SiteProgram};
use model::environment::Environment;
use model::{ProbeResults, StepId, Text, limits};

/// These stand for a step's number in a key. Slurm's own special numbers are above them.
pub const PROLOG: StepId = StepId(0xffff_ff00);
pub const EPILOG: StepId = StepId(0xffff_ff01);
/// With these two, the key's job is the number of the run.
pub const CHECK: StepId = StepId(0xffff_ff02);
pub const ERRAND: StepId = StepId(0xffff_ff03);
pub const KINDS: [(StepId, &str); 4] = [(PROLOG, "prolog"), (EPILOG, "epilog"), (CHECK, "check"), (ERRAND, "errand")];

/// A program and its arguments.
pub type Words = Vec<String>;

#[derive(Clone, Debug, Default)]
pub struct Programs {
    /// A name in `/etc/passwd`, `UID` or `UID:GID`. Nothing for the default.
    pub user: Option<String>,
    pub timeout_seconds: u32,
    pub prolog: Option<Words>,
    pub epilog: Option<Words>,
    pub health_check: Option<Words>,
    pub health_interval_seconds: u32,
    pub probes: Vec<PathBuf>,
    pub probe_interval_seconds: u32,
    pub check_timeout_seconds: u32,
    /// Powers this host down.
    pub sleep: Option<Words>,
}

impl Programs {
    pub fn attends_jobs(&self) -> bool {
        self.prolog.is_some() || self.epilog.is_some()
    }

    pub fn program<'a>(&self, words: impl IntoIterator<Item = &'a String>, environment: Vec<u8>) -> SiteProgram {
        let argv = words.into_iter().map(|word| word.as_str().into()).collect();
        SiteProgram { argv, environment, timeout_seconds: self.timeout_seconds, ..SiteProgram::default() }
    }
}

pub fn context(name: &str) -> Vec<u8> {
    Environment::from_iter([("SLURM_SCRIPT_CONTEXT", name)]).to_bytes()
}

/// What the node has to say of itself, apart from its jobs and its helper.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    pub stuck: Option<String>,
    pub launch_fault: Option<String>,
    pub sickness: Option<String>,
    /// The first health check has not ended yet.
    pub is_unchecked: bool,
    /// Nothing until the probes have run once.
    pub findings: Option<ProbeResults>,
}

impl Condition {
    pub fn fault(&self) -> Option<String> {
        let unchecked = || self.is_unchecked.then(|| "The first health check has not ended yet".to_owned());
        self.stuck.clone().or(self.launch_fault.clone()).or(self.sickness.clone()).or_else(unchecked)
    }
}

/// What it printed, on one line and short enough for a node's reason.
fn said(outcome: &ProgramOutcome) -> Option<String> {
    let lines = [&outcome.output, &outcome.errors].into_iter().flat_map(|bytes| bytes.split(|byte| *byte == b'\n'));
    let lines: Vec<&[u8]> = lines.map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).collect();
    (!lines.is_empty()).then(|| Text(lines.join(&b"; "[..])).clipped(limits::NAME_BYTES / 2).to_string())
}

/// Why it failed, with what it printed.
pub fn failure(outcome: &ProgramOutcome) -> Option<String> {
    let failure = outcome.failure.clone()?;
    Some(said(outcome).map_or(failure.clone(), |said| format!("{failure}: {said}")))
}
