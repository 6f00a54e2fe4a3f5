//! The replies that are held back until the staged facts are committed.

use std::collections::BTreeMap;

use api::{FirstStep, Ordered, Reply, Submitted};
use model::{Caller, JobId, RefusalKind, StepId, Token};
use scheduler::{Answer, State};
use transport::Authority;

use crate::call::{Call, Responder};
use crate::input::Confirmation;
use crate::settings::Settings;
use crate::{refusals, views};

#[derive(Default)]
pub struct Replies {
    pub answers: Vec<HeldAnswer>,
    /// These must not see what may yet fail to be committed.
    pub queries: Vec<Call>,
    pub registrations: Vec<Confirmation>,
    pub consultations: Vec<Confirmation>,
    /// They wait until the scheduler has had its turn.
    pub first_steps: Vec<(JobId, WantedStep)>,
    /// Those of them that have then started.
    pub started_steps: BTreeMap<JobId, StepId>,
}

pub struct WantedStep {
    pub caller: Caller,
    pub token: Token,
    pub step: FirstStep,
}

pub struct HeldAnswer {
    pub responder: Responder,
    pub answer: Answer,
    /// The job that a step was asked of.
    pub step_of: Option<JobId>,
}

impl Replies {
    pub fn send(&mut self, state: &State, settings: &Settings, authority: &Authority) {
        for confirmation in self.consultations.drain(..).chain(self.registrations.drain(..)) {
            let _ = confirmation.send(Ok(()));
        }
        let started_steps = std::mem::take(&mut self.started_steps);
        for held in self.answers.drain(..) {
            held.send(&started_steps, state, settings, authority);
        }
    }

    /// The commit has failed, and `state` is back at the one before.
    pub fn refuse(&mut self, error: &store::Error, state: &State, settings: &Settings, authority: &Authority) {
        // Dropped, a confirmation tells its link to ask again.
        self.consultations.clear();
        self.started_steps.clear();
        for confirmation in self.registrations.drain(..) {
            let _ = confirmation.send(Err(refusals::storage(error)));
        }
        for held in self.answers.drain(..) {
            match held.answer {
                // A repeated submission's job is from an earlier commit, and must not be disowned.
                Answer::Submitted { job, .. } if job < state.next_job() => {
                    held.send(&self.started_steps, state, settings, authority)
                }
                _ => held.responder.reply(refusals::storage(error)),
            }
        }
    }
}

impl HeldAnswer {
    fn send(self, started_steps: &BTreeMap<JobId, StepId>, state: &State, settings: &Settings, authority: &Authority) {
        let cluster = &settings.policy.cluster;
        self.responder.reply(match self.answer {
            Answer::Done => Reply::Done,
            Answer::Submitted { job, warnings } => {
                let running = state.job(job).filter(|job| job.run().is_some());
                let step = running.zip(started_steps.get(&job));
                let grant = step.and_then(|(job, step)| views::grant(state, job, *step, cluster, authority).ok());
                let started = running.is_some();
                Reply::Submitted(Submitted { job, cluster: cluster.clone(), warnings, started, grant })
            }
            Answer::Created(name) => Reply::Created(name),
            Answer::Forecast(forecast) => Reply::Forecast(forecast),
            Answer::Ordered { refusals, reached } => Reply::Ordered(Ordered { refusals, reached }),
            Answer::Step(step) => match self.step_of.and_then(|id| state.job(id)) {
                Some(job) => {
                    views::grant_whole(state, job, step, cluster, authority).map_or_else(Reply::Refusal, Reply::Granted)
                }
                None => Reply::Refusal(RefusalKind::AlreadyDone.into()),
            },
        });
    }
}
