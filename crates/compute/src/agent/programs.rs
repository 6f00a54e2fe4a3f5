//! The agent's part in site programs: jobs' prologs and epilogs, and the programs that the controller calls for.

use std::sync::Arc;

use launch::{FromNode, JobKey, ProgramCall, ProgramDone, ProgramOutcome, ProgramReport, SiteProgram, StepKey};
use model::{JobState, Uid};
use tokio::sync::oneshot;

use super::Agent;
use super::job::Job;
use crate::event::Event;
use crate::node::Node;
use crate::program_keys::{self, CALL, EPILOG, PROLOG};
use crate::prolog_epilog::Stage;
use crate::site::run::ProgramRun;
use crate::site::{outcome, script_context};

/// How many answers to calls are kept, for a controller that asks again because a link broke.
const KEPT_ANSWERS: usize = 256;

enum Origin {
    New(SiteProgram),
    /// The helper has it from before this daemon started.
    TakenOver(Uid),
}

/// Each message follows the name of the program.
#[derive(Debug, thiserror::Error)]
enum OwnProgramError {
    #[error("was not run: the node still has a job")]
    HasJob,
    #[error("was not run: the node has no {0}")]
    NoProgram(&'static str),
}

impl Agent {
    pub(super) fn take_over_program(&mut self, key: StepKey, uid: Uid) {
        self.spawn_program(key, Origin::TakenOver(uid));
    }

    fn spawn_program(&mut self, key: StepKey, origin: Origin) {
        if self.running_programs.insert(key) {
            tokio::spawn(run_program(self.node.clone(), key, origin));
        }
    }

    pub(super) fn program_ended(&mut self, key: StepKey, outcome: &ProgramOutcome) {
        self.running_programs.remove(&key);
        let failure = outcome::failure(outcome);
        if key.step == CALL {
            self.running_calls.remove(&key.job.0);
            self.answer_call(ProgramDone { id: key.job.0, failure });
        } else {
            self.prolog_or_epilog_ended(key, failure);
        }
    }

    pub(super) fn program_never_ran(&mut self, key: StepKey) {
        self.running_programs.remove(&key);
        if key.step == CALL
            && let Some(call) = self.running_calls.remove(&key.job.0)
        {
            self.run_call(call);
        } else {
            self.advance(key.job_key());
        }
    }

    pub(super) fn run_call(&mut self, call: ProgramCall) {
        if let Some(done) = self.answered_calls.iter().find(|done| done.id == call.id) {
            return self.send(FromNode::Program(ProgramReport::Done(done.clone())));
        }
        let program = match &call.program {
            Some(program) => Ok(program.clone()),
            None => self.own_program(call.reboots),
        };
        match program {
            Ok(program) => {
                self.spawn_program(program_keys::of_call(call.id), Origin::New(program));
                self.running_calls.insert(call.id, call);
            }
            Err(cause) => self.answer_call(ProgramDone { id: call.id, failure: Some(cause.to_string()) }),
        }
    }

    fn own_program(&self, reboots: bool) -> Result<SiteProgram, OwnProgramError> {
        if !self.jobs.values().all(Job::is_forgotten) {
            return Err(OwnProgramError::HasJob);
        }
        let programs = self.node.programs();
        let (argv, setting, context) = if reboots {
            (&programs.reboot, "site.reboot-program", "reboot")
        } else {
            (&programs.sleep, "power.node-program", "power_down")
        };
        let argv = argv.as_ref().ok_or(OwnProgramError::NoProgram(setting))?;
        Ok(SiteProgram { lingers: reboots, ..programs.program(argv, script_context(context)) })
    }

    fn answer_call(&mut self, done: ProgramDone) {
        self.answered_calls.truncate(KEPT_ANSWERS);
        self.answered_calls.push_front(done.clone());
        self.send(FromNode::Program(ProgramReport::Done(done)));
    }

    fn prolog_or_epilog_ended(&mut self, key: StepKey, failure: Option<String>) {
        let Some(job) = self.jobs.get_mut(&key.job_key()) else { return };
        let Some(progress) = &mut job.prolog_epilog else { return };
        match (key.step, progress.stage) {
            (PROLOG, Stage::Prolog) => {
                if let Some(cause) = &failure {
                    self.node.registry.note_unstarted(key.job_key(), None, format!("the prolog {cause}"));
                }
                progress.stage = Stage::Steps;
                progress.prolog_failure = failure;
                progress.is_nodes_fault = self.node.condition.get().launch_fault.is_some();
            }
            (EPILOG, Stage::Epilog) => {
                progress.stage = Stage::Done;
                progress.epilog_failure = failure;
            }
            _ => return,
        }
        self.saved_prolog_epilogs.save(key.job_key(), Some(progress));
        self.advance(key.job_key());
    }

    /// Takes the job as far through its prolog and epilog as it can go now.
    pub(super) fn advance_prolog_epilog(&mut self, key: JobKey) {
        // An earlier attempt's epilog must not clear away what this one's prolog has made.
        let mut earlier_attempts = self.jobs.range(JobKey { attempt: 0, ..key }..key);
        let is_next_attempt = earlier_attempts.all(|(_, job)| job.prolog_epilog.is_none());
        let Some(job) = self.jobs.get_mut(&key) else { return };
        if job.prolog_epilog.as_ref().is_some_and(|progress| progress.prolog_failure.is_some()) {
            job.stop(JobState::NodeFail);
        }
        if [PROLOG, EPILOG].iter().any(|step| self.running_programs.contains(&key.step(*step))) {
            return;
        }
        let is_stopped = job.is_stopped();
        let may_begin = job.is_assigned() && is_next_attempt;
        let is_over = job.is_ended() && job.are_steps_done() && !self.stuck.contains(key);
        let Some(progress) = &mut job.prolog_epilog else { return };
        let programs = self.node.programs();

        let stage_before = progress.stage;
        if progress.stage == Stage::Prolog && (is_stopped || (may_begin && programs.prolog.is_none())) {
            progress.stage = Stage::Steps;
        }
        if progress.stage == Stage::Steps && is_over {
            progress.stage = Stage::Epilog;
        }
        if progress.stage == Stage::Epilog && programs.epilog.is_none() {
            progress.stage = Stage::Done;
        }
        if progress.stage != stage_before {
            self.saved_prolog_epilogs.save(key, Some(progress));
        }

        let (step, argv, context) = match (progress.stage, &programs.prolog, &programs.epilog) {
            (Stage::Prolog, Some(argv), _) if may_begin => (PROLOG, argv, "prolog_slurmd"),
            (Stage::Epilog, _, Some(argv)) => (EPILOG, argv, "epilog_slurmd"),
            _ => return,
        };
        let program = programs.program(argv, [progress.environment.clone(), script_context(context)].concat());
        self.spawn_program(key.step(step), Origin::New(program));
    }
}

async fn run_program(node: Arc<Node>, key: StepKey, origin: Origin) {
    let mut run = ProgramRun::new(node.clone(), key);
    let outcome = match origin {
        Origin::New(program) => Some(run.start(program).await),
        Origin::TakenOver(uid) => run.take_over(uid).await,
    };
    let Some(outcome) = outcome else {
        run.release().await;
        return node.events.send(Event::ProgramNeverRan(key)).await;
    };
    if key.step == PROLOG && outcome.failure.is_some() {
        node.launch_tests.find_fault().await;
    }
    // `step` keeps the outcome until the agent has saved it.
    let (saved_sender, saved) = oneshot::channel();
    node.events.send(Event::ProgramEnded(key, outcome, saved_sender)).await;
    let _ = saved.await;
    run.release().await;
}
