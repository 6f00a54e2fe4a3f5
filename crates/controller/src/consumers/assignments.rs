//! Tells each node what it should be doing for each of its jobs.
//!
//! An assignment states all of that, from the committed state alone. So nothing is kept for a node that is away: it is
//! sent all of its assignments on each new link.

use std::collections::BTreeMap;

use launch::{Assignment, JobKey};
use model::{Fact, Job, JobChange, JobId, JobIdentity, NodeSet, StepId, StepReport};
use scheduler::State;
use transport::NodeCommand;

use super::consumer::{Consumer, View};
use crate::blobs::PayloadBytes;
use crate::compute_links::{ComputeLinks, Outgoing};
use crate::durable_state::DurableState;

#[derive(Default)]
pub struct Assignments {
    /// The attempts whose assignment has changed on each node, with the steps that are new there.
    changed: BTreeMap<(String, JobKey), Vec<StepId>>,
    registered: Vec<String>,
    /// The scripts and environments of those new steps.
    payloads: BTreeMap<(JobId, StepId), Result<PayloadBytes, store::Error>>,
}

impl Assignments {
    pub fn resend_to(&mut self, node: &str, state: &State) {
        for job in state.jobs_on(node) {
            self.changed.insert((node.to_owned(), JobKey::of(job)), job.steps().iter().map(|step| step.id).collect());
        }
        self.registered.push(node.to_owned());
    }

    /// Between the commit and [`Consumer::act`], as a payload that is not in memory must be read from the journal.
    pub async fn load_payloads(&mut self, durable: &mut DurableState) {
        let state = durable.state();
        let mut needed = BTreeMap::new();
        for ((node, key), new_steps) in &self.changed {
            let Some(job) = job_on(state, node, *key) else { continue };
            for step in job.steps().iter().filter(|step| new_steps.contains(&step.id) && step.waiting.contains(node)) {
                if let Some(payload) = step.payload_ids.as_ref().or(job.payload_ids.as_ref()) {
                    needed.entry((job.id, step.id)).or_insert_with(|| payload.clone());
                }
            }
        }
        for (step, payload) in needed {
            self.payloads.insert(step, durable.payload_bytes(&payload).await);
        }
    }

    fn assign(&self, node: &str, job: &Job, new_steps: &[StepId], state: &State, links: &mut ComputeLinks) {
        if job.is_running() && awaits_prolog(job) {
            return;
        }
        let mut assignment = Box::new(Assignment::of(job, node, state.policy().kill_grace_seconds));
        assignment.is_private = state.policy().private_jobs;
        assignment.step_defaults = state.policy().steps.clone();
        assignment.job.components.extend(state.components(job.leader()).map(Job::context));
        let mut payloads = Vec::new();
        for step in assignment.steps.iter().map(|assigned| &assigned.step).filter(|step| new_steps.contains(&step.id)) {
            match self.payloads.get(&(job.id, step.id)) {
                Some(Ok(bytes)) => payloads.push((step.id, bytes.clone())),
                Some(Err(error)) => {
                    tracing::error!(node, job = %job.id, "cannot read a job's script or environment: {error}");
                    return links.disconnect(node);
                }
                None => {}
            }
        }
        // One payload a frame, as several may not fit in one.
        let last = payloads.split_off(payloads.len().saturating_sub(1));
        for payload in payloads {
            links.send(node, Outgoing::Assign { assignment: assignment.clone(), payloads: vec![payload] });
        }
        links.send(node, Outgoing::Assign { assignment, payloads: last });
    }
}

impl Consumer for Assignments {
    fn observe(&mut self, fact: &Fact, view: View<'_>) {
        let Some((job, change)) = view.job_change(fact) else { return };
        let waiting_for = |id: StepId| job.step(id).map_or(NodeSet::EMPTY, |step| &step.waiting);
        let nodes = match change {
            JobChange::StepReported(StepReport { node, .. }) | JobChange::Cleared(node) => &NodeSet::from_iter([node]),
            JobChange::StepStarted(step) => &step.waiting,
            JobChange::StepStopped(stop) => waiting_for(stop.step),
            JobChange::StepLimited(limit) => waiting_for(limit.step),
            JobChange::Started(_)
            | JobChange::PrologPassed
            | JobChange::NodesLeft(_)
            | JobChange::NodeJoined(_)
            | JobChange::Amended(_)
            | JobChange::Ended(_)
            | JobChange::Suspended(_)
            | JobChange::Preempted(_)
            | JobChange::IdleGpusWarned(_)
            | JobChange::IdleGpuWarningWithdrawn
            | JobChange::OutputsMoved(_) => job.holding(),
            _ => return,
        };
        for node in nodes.iter() {
            let new_steps = self.changed.entry((node.clone(), JobKey::of(job))).or_default();
            if let JobChange::StepStarted(step) = change {
                new_steps.push(step.id);
            } else if matches!(change, JobChange::PrologPassed) || awaits_prolog(job) {
                *new_steps = job.steps().iter().map(|step| step.id).collect();
            }
        }
    }

    fn act(&mut self, view: View<'_>, links: &mut ComputeLinks) {
        for ((node, key), new_steps) in std::mem::take(&mut self.changed) {
            match job_on(view.state, &node, key) {
                Some(job) => self.assign(&node, job, &new_steps, view.state, links),
                None => links.send(&node, NodeCommand::Forget(key)),
            }
        }
        self.payloads.clear();
        for node in self.registered.drain(..) {
            links.send(&node, NodeCommand::Synced);
        }
    }

    fn discard(&mut self) {
        self.changed.clear();
        self.registered.clear();
    }
}

/// The job, if that attempt of it still holds the node.
fn job_on<'a>(state: &'a State, node: &str, key: JobKey) -> Option<&'a Job> {
    state.job(key.job).filter(|job| job.attempt == key.attempt && job.holding().contains(node))
}

fn awaits_prolog(job: &Job) -> bool {
    job.run().is_some_and(|run| run.awaits_prolog)
}
