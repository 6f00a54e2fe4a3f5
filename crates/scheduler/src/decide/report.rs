//! What nodes say of their jobs. Any report may come twice, late, or about an attempt that has been given up.

use model::{
    Ending, GpuUsage, Hold, JobChange, JobId, JobKind, JobState, MarkKind, NodeChange, Reason, SignalTaken, StepId,
    StepResult, Text, Uid, limits,
};

use super::Draft;
use super::idle_gpus::GpuIdleness;
use super::transition::Transition;

/// From this attempt on, a job whose prolog fails is held: if the job is the cause, it would drain every node.
const HELD_FROM_ATTEMPT: u32 = 2;

/// A node's word on a job.
#[derive(Clone, Debug)]
pub enum Report {
    StepEnded {
        step: StepId,
        result: StepResult,
        timed_out: bool,
    },
    TimedOut,
    Cleared,
    /// As `Cleared`, with what the node measured of the job's GPUs.
    ClearedOfGpus(GpuUsage),
    /// For all of the job's nodes.
    GpusIdle(GpuIdleness),
    /// It has passed on the signals up to this number.
    SignalTaken(u32),
    /// With the cause.
    PrologFailed(String),
    /// The prolog failed on a node that could start nothing at all, and that says so itself for as long as it lasts.
    PrologHitFault(String),
    EpilogFailed(String),
}

impl Draft<'_> {
    pub(super) fn report(&mut self, node: &str, id: JobId, attempt: u32, report: Report) {
        match &report {
            Report::PrologFailed(cause) => self.drain_for(node, format!("Prolog error: for job {id}, it {cause}")),
            Report::EpilogFailed(cause) => self.drain_for(node, format!("Epilog error: for job {id}, it {cause}")),
            _ => {}
        }
        let holds = |job: &&model::Job| job.attempt == attempt && job.holding().contains(node);
        let Some(job) = self.state.job(id).filter(holds) else { return };
        let now = self.now;
        let main = job.main_step().and_then(|id| job.step(id));
        let mut transition = self.transition(job);
        match report {
            Report::StepEnded { step, result, timed_out } => {
                if timed_out {
                    transition.stop_step(step, JobState::Timeout, None);
                }
                transition.report_step(step, node, result);
            }
            // Only a node that runs the main step can tell that it did not end in time.
            Report::TimedOut if main.is_some_and(|step| !step.waiting.contains(node)) => {}
            Report::TimedOut => {
                let at = job.runs_out().min(now);
                transition.end(Ending { reason: Reason::TimeLimit, at, ..transition.ending(JobState::Timeout) });
            }
            Report::Cleared => transition.clear(node),
            // A node says so again after the job has ended, and its figures must count only once.
            Report::ClearedOfGpus(_) if !transition.waits_to_be_cleared(node) => {}
            Report::ClearedOfGpus(usage) => {
                transition.record(JobChange::GpusMeasured(usage));
                transition.clear(node);
            }
            Report::GpusIdle(idleness) => transition.follow_idle_gpus(idleness),
            Report::SignalTaken(number) => {
                transition.record(JobChange::SignalTaken(SignalTaken { node: node.to_owned(), number }));
            }
            Report::PrologFailed(cause) => transition.fail_prolog(format!("the prolog on {node} {cause}")),
            Report::PrologHitFault(cause) => {
                // On the job's other nodes, it comes too late to hold the script back.
                let may_rerun = job.spec.requeue || job.nodes().next() == Some(node);
                transition.end(Ending {
                    reason: Reason::LaunchFailure,
                    detail: Some(Text::from(format!("the prolog on {node} {cause}")).clipped(limits::NAME_BYTES)),
                    requeue: (job.spec.options.kind == JobKind::Batch && may_rerun).then_some(Hold::None),
                    ..transition.ending(JobState::NodeFail)
                });
            }
            Report::EpilogFailed(_) => {}
        }
    }

    pub(super) fn prolog_ended(&mut self, id: JobId, attempt: u32, failure: Option<String>) {
        let awaits = |job: &&model::Job| job.is_running() && job.run().is_some_and(|run| run.awaits_prolog);
        let Some(job) = self.state.job(id).filter(|job| job.attempt == attempt).filter(awaits) else { return };
        let mut transition = self.transition(job);
        match failure {
            Some(failure) => transition.fail_prolog(failure),
            None => _ = transition.record(JobChange::PrologPassed),
        }
    }

    /// In root's name, as in Slurm: nothing will show that the cause has gone, so only an administrator lifts it.
    fn drain_for(&mut self, name: &str, reason: String) {
        if self.state.node(name).is_some_and(|node| node.mark.is_none()) {
            self.record_node(name, NodeChange::Marked(self.mark(MarkKind::Drain, reason.into(), Some(Uid::ROOT))));
        }
    }
}

impl Transition<'_, '_> {
    fn fail_prolog(&mut self, detail: String) {
        let hold = if self.job.attempt < HELD_FROM_ATTEMPT { Hold::None } else { Hold::User };
        self.end(Ending {
            reason: Reason::LaunchFailure,
            detail: Some(Text::from(detail).clipped(limits::NAME_BYTES)),
            requeue: (self.job.spec.options.kind == JobKind::Batch && self.job.spec.requeue).then_some(hold),
            ..self.ending(JobState::NodeFail)
        });
    }
}
