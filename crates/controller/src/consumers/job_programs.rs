//! `controller.prolog` and `controller.epilog`, which run on the controller's host around each run of a job.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use launch::{JobKey, ProgramDone};
use model::environment::Environment;
use model::{EpilogChange, Fact, Job, JobChange, OwedEpilog};
use scheduler::{Command, State};

use super::consumer::{Consumer, View};
use super::programs::{self, EndedRun, IfAbsent, ProgramRun, ProgramRuns};
use crate::clock::{Now, POLL_INTERVAL};
use crate::compute_links::ComputeLinks;
use crate::settings::Settings;

/// Of each of the two.
const AT_ONCE: usize = 32;
/// They are all in one row of a snapshot. Beyond this many, new ones are dropped.
const MOST_OWED: usize = 2000;
/// Longer than a daemon takes to restart.
const UNSERVED_TIME: Duration = Duration::from_secs(10);

enum Purpose {
    Prolog(JobKey),
    Epilog(u64),
}

pub struct JobPrograms {
    settings: Arc<Settings>,
    /// The attempts that wait for their prolog, whether or not it has begun.
    waiting: BTreeSet<JobKey>,
    runs: ProgramRuns<Purpose>,
    /// For the staged facts, to be committed with them.
    owed: Vec<OwedEpilog>,
    results: Vec<Command>,
    /// Of the last run of each.
    prolog_failure: Option<String>,
    epilog_failure: Option<String>,
    /// Since when runs have waited for the compute daemon.
    unserved_since: Option<Instant>,
}

fn waiting_job(state: &State, key: JobKey) -> Option<&Job> {
    let waits = |job: &&Job| job.is_running() && job.run().is_some_and(|run| run.awaits_prolog);
    state.job(key.job).filter(|job| job.attempt == key.attempt).filter(waits)
}

fn environment(state: &State, job: &Job, context: &str) -> Vec<u8> {
    let mut variables = Environment::about_job(&state.context_of(job), &state.policy().cluster);
    variables.set("SLURM_SCRIPT_CONTEXT", context);
    variables.to_bytes()
}

impl JobPrograms {
    pub fn new(settings: Arc<Settings>) -> Self {
        let runs = ProgramRuns::new(IfAbsent::Wait, settings.programs.timeout_seconds);
        Self {
            settings,
            waiting: BTreeSet::new(),
            runs,
            owed: Vec::new(),
            results: Vec::new(),
            prolog_failure: None,
            epilog_failure: None,
            unserved_since: None,
        }
    }

    /// What a program printed may be about anybody's job, so that is for `is_trusted` callers.
    pub fn faults(&self, state: &State, is_trusted: bool) -> Vec<String> {
        let mut faults = Vec::new();
        for (setting, failure) in
            [("controller.prolog", &self.prolog_failure), ("controller.epilog", &self.epilog_failure)]
        {
            faults.extend(failure.as_ref().map(|it| if is_trusted { it.clone() } else { format!("{setting} failed") }));
        }
        if self.unserved_since.is_some_and(|since| since.elapsed() > UNSERVED_TIME) {
            let host = &self.settings.host;
            faults.push(format!("controller.prolog or epilog waits for the compute daemon on {host}, which is away"));
        }
        if state.epilogs().len() >= MOST_OWED {
            faults.push(format!("{MOST_OWED} runs of controller.epilog wait, so no more are made"));
        }
        faults
    }

    pub fn program_ended(&mut self, host: &str, report: &ProgramDone) {
        if let Some(ended) = self.runs.take_report(host, report) {
            self.finish(ended);
        }
    }

    fn finish(&mut self, EndedRun { purpose, failure }: EndedRun<Purpose>) {
        if let Some(failure) = &failure {
            tracing::warn!("{failure}");
        }
        let last = if let Purpose::Prolog(_) = purpose { &mut self.prolog_failure } else { &mut self.epilog_failure };
        last.clone_from(&failure);
        self.results.push(match purpose {
            Purpose::Prolog(JobKey { job, attempt }) => Command::PrologEnded { job, attempt, failure },
            Purpose::Epilog(id) => Command::Epilog(EpilogChange::Ran(id)),
        });
    }

    /// One that is no longer set counts as done.
    fn start(&mut self, id: u64, purpose: Purpose, environment: Vec<u8>, now: Now) {
        let Settings { programs, host, .. } = &*self.settings;
        let (setting, command) = match purpose {
            Purpose::Prolog(_) => ("controller.prolog", &programs.prolog),
            Purpose::Epilog(_) => ("controller.epilog", &programs.epilog),
        };
        let Some(command) = command else { return self.finish(EndedRun { purpose, failure: None }) };
        let program = programs::program(command, &[], environment, programs.timeout_seconds).into();
        self.runs.add(id, ProgramRun { purpose, setting, host: host.clone(), program }, now);
    }

    fn start_runs(&mut self, View { state, now, .. }: View<'_>) {
        self.waiting.retain(|key| waiting_job(state, *key).is_some());
        let first: Vec<&Job> = self.waiting.iter().take(AT_ONCE).filter_map(|key| waiting_job(state, *key)).collect();
        for job in first {
            let id = programs::id_of(("prolog", job.id, job.attempt, job.submitted.0));
            // The epilog of an earlier attempt must not clear away what this one's prolog makes.
            if !self.runs.contains(id) && state.epilogs().all(|owed| owed.job != job.id) {
                self.start(id, Purpose::Prolog(JobKey::of(job)), environment(state, job, "prolog_slurmctld"), now);
            }
        }
        for owed in state.epilogs().take(AT_ONCE) {
            let is_in_prolog = self.runs.purposes().any(|it| matches!(it, Purpose::Prolog(key) if key.job == owed.job));
            if !self.runs.contains(owed.id) && !is_in_prolog {
                self.start(owed.id, Purpose::Epilog(owed.id), owed.environment.clone(), now);
            }
        }
    }
}

impl Consumer for JobPrograms {
    fn recover(&mut self, view: View<'_>) {
        self.waiting = view.state.jobs_holding_nodes().map(JobKey::of).collect();
    }

    fn reconfigure(&mut self, settings: &Arc<Settings>, _view: View<'_>) {
        self.settings = settings.clone();
        self.prolog_failure = None;
        self.epilog_failure = None;
    }

    fn observe(&mut self, fact: &Fact, view: View<'_>) {
        match view.job_change(fact) {
            Some((job, JobChange::Started(run))) if run.awaits_prolog => _ = self.waiting.insert(JobKey::of(job)),
            Some((job, JobChange::Ended(_))) if self.settings.programs.epilog.is_some() && job.run().is_some() => {
                let id = programs::id_of(("epilog", job.id, job.attempt, job.submitted.0));
                let environment = environment(view.state, job, "epilog_slurmctld");
                self.owed.push(OwedEpilog { id, job: job.id, environment });
            }
            _ => {}
        }
    }

    fn commands(&mut self, view: View<'_>, _links: &ComputeLinks) -> Vec<Command> {
        let room = MOST_OWED.saturating_sub(view.state.epilogs().len());
        let owed = self.owed.drain(..).take(room).map(|owed| Command::Epilog(EpilogChange::Owed(owed)));
        self.results.drain(..).chain(owed).collect()
    }

    fn act(&mut self, view: View<'_>, links: &mut ComputeLinks) {
        // What has ended is still in the state until its result is committed.
        if view.is_writable && self.results.is_empty() {
            self.start_runs(view);
        }
        let is_unserved = !self.runs.is_empty() && links.to_host(&self.settings.host).is_none();
        self.unserved_since = is_unserved.then(|| self.unserved_since.unwrap_or(view.now.instant));
        for ended in self.runs.send(links, view.now) {
            self.finish(ended);
        }
    }

    fn discard(&mut self) {
        self.owed.clear();
    }

    fn idle_time(&self, _now: Now) -> Duration {
        match (self.results.is_empty() && self.owed.is_empty(), self.runs.is_empty()) {
            (false, _) => Duration::ZERO,
            (true, false) => POLL_INTERVAL,
            (true, true) => Duration::MAX,
        }
    }
}
