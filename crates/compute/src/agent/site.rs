//! The agent's part in site programs: jobs' prologs and epilogs, and the controller's errands.

use launch::{FromNode, JobKey, ProgramCall, ProgramDone, ProgramOutcome, ProgramReport, SiteProgram, StepKey};
use model::{JobId, JobState, StepId, Uid};
use tokio::sync::oneshot;

use super::{Agent, Event};
use crate::passage::Stage;
use crate::site::run::Run;
use crate::site::{self, EPILOG, ERRAND, PROLOG};

/// How many errands' answers are kept, for a controller that asks again because a link broke.
const ANSWERS: usize = 256;

enum Origin {
    New(SiteProgram),
    Helper(Uid),
}

impl Agent {
    fn launch(&mut self, key: StepKey, program: SiteProgram) {
        self.spawn_run(key, Origin::New(program));
    }

    /// Follows a run that this daemon's predecessor started.
    pub(super) fn take_over(&mut self, key: StepKey, uid: Uid) {
        self.spawn_run(key, Origin::Helper(uid));
    }

    fn spawn_run(&mut self, key: StepKey, origin: Origin) {
        if !self.runs.insert(key) {
            return;
        }
        let node = self.node.clone();
        tokio::spawn(async move {
            let mut run = Run::new(node.clone(), key);
            let outcome = match origin {
                Origin::New(program) => Some(run.start(program).await),
                Origin::Helper(uid) => run.take_over(uid).await,
            };
            let Some(outcome) = outcome else {
                run.release().await;
                return node.tell(Event::NeverRan(key)).await;
            };
            if key.step == PROLOG && outcome.failure.is_some() {
                node.trials.find_fault().await;
            }
            // `step` keeps the outcome until it is on disk here.
            let (keeping, kept) = oneshot::channel();
            node.tell(Event::Ran(key, outcome, keeping)).await;
            let _ = kept.await;
            run.release().await;
        });
    }

    pub(super) fn ran(&mut self, key: StepKey, outcome: &ProgramOutcome) {
        self.runs.remove(&key);
        let failure = site::failure(outcome);
        if key.step == ERRAND {
            self.errands.remove(&key.job.0);
            return self.answer(ProgramDone { id: key.job.0, failure });
        }
        let Some(job) = self.jobs.get_mut(&key.job_key()) else { return };
        let Some(passage) = &mut job.passage else { return };
        match (key.step, passage.stage) {
            (PROLOG, Stage::Prolog) => {
                passage.is_nodes_fault = self.node.condition.borrow().launch_fault.is_some();
                (passage.stage, passage.prolog_failure) = (Stage::Steps, failure);
            }
            (EPILOG, Stage::Epilog) => (passage.stage, passage.epilog_failure) = (Stage::Done, failure),
            _ => return,
        }
        self.passages.save(key.job_key(), Some(passage));
        if let Some(cause) = passage.prolog_failure.clone().filter(|_| key.step == PROLOG) {
            self.node.directory.bar(key.job_key(), None, format!("the prolog {cause}"));
        }
        self.attend(key.job_key());
    }

    pub(super) fn never_ran(&mut self, key: StepKey) {
        self.runs.remove(&key);
        match (key.step == ERRAND).then(|| self.errands.remove(&key.job.0)).flatten() {
            Some(errand) => self.run_errand(errand),
            None => self.attend(key.job_key()),
        }
    }

    pub(super) fn run_errand(&mut self, errand: ProgramCall) {
        let (id, programs) = (errand.id, &self.node.programs);
        if let Some(done) = self.answers.iter().find(|done| done.id == id).cloned() {
            return self.send(report(done));
        }
        let own = || programs.sleep.as_ref().map(|words| programs.program(words, site::context("power_down")));
        let program = match errand.program.clone() {
            Some(program) => Ok(program),
            None if !self.jobs.is_empty() => Err("was not run: the node still has a job"),
            None => own().ok_or("was not run: the node has no power.node-program"),
        };
        match program {
            Ok(program) => {
                self.errands.insert(id, errand);
                self.launch(StepKey { job: JobId(id), attempt: 0, step: ERRAND }, program);
            }
            Err(cause) => self.answer(ProgramDone { id, failure: Some(cause.into()) }),
        }
    }

    fn answer(&mut self, done: ProgramDone) {
        self.answers.truncate(ANSWERS);
        self.answers.push_front(done.clone());
        self.send(report(done));
    }

    /// Takes the job as far through its prolog and epilog as it can go now.
    pub(super) fn conduct(&mut self, key: JobKey) {
        // An earlier attempt's epilog must not clear away what this one's prolog has made.
        let is_first = self.jobs.range(JobKey { attempt: 0, ..key }..key).all(|(_, job)| job.passage.is_none());
        let is_under_way = [PROLOG, EPILOG].iter().any(|step| self.runs.contains(&key.step(*step)));
        let Some(job) = self.jobs.get_mut(&key).filter(|job| job.passage.is_some()) else { return };
        if job.passage.as_ref().is_some_and(|passage| passage.prolog_failure.is_some()) {
            job.stop(JobState::NodeFail);
        }
        let (programs, is_over) = (&self.node.programs, job.is_ended && job.is_empty() && !self.stuck.holds(key));
        let Some(passage) = job.passage.as_mut().filter(|_| !is_under_way) else { return };
        let before = passage.stage;
        let due: Option<(StepId, _, _)> = loop {
            let next = match (passage.stage, &programs.prolog, &programs.epilog) {
                (Stage::Prolog, ..) if job.stop.is_some() => Stage::Steps,
                (Stage::Prolog, ..) if !job.is_assigned || !is_first => break None,
                (Stage::Prolog, Some(words), _) => break Some((PROLOG, words, "prolog_slurmd")),
                (Stage::Prolog, None, _) => Stage::Steps,
                (Stage::Steps, ..) if is_over => Stage::Epilog,
                (Stage::Epilog, _, Some(words)) => break Some((EPILOG, words, "epilog_slurmd")),
                (Stage::Epilog, _, None) => Stage::Done,
                (Stage::Steps | Stage::Done, ..) => break None,
            };
            passage.stage = next;
        };
        if passage.stage != before {
            self.passages.save(key, Some(passage));
        }
        if let Some((step, words, context)) = due {
            let program = programs.program(words, [passage.environment.clone(), site::context(context)].concat());
            self.launch(key.step(step), program);
        }
    }
}

fn report(done: ProgramDone) -> FromNode {
    FromNode::Program(ProgramReport::Done(done))
}
