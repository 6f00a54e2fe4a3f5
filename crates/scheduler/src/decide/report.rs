//! What nodes say of their jobs. Any report may come twice, late, or about an attempt that has been given up.

use model::{Ending, JobId, JobState, Reason, StepId, StepResult};

use super::Draft;

/// A node's word on a job.
#[derive(Clone, Debug)]
pub enum Report {
    StepEnded { step: StepId, result: StepResult, timed_out: bool },
    TimedOut,
    Cleared,
}

impl Draft<'_> {
    pub(super) fn report(&mut self, node: &str, id: JobId, attempt: u32, report: Report) {
        let holds = |job: &&model::Job| job.attempt == attempt && job.holding().iter().any(|held| held == node);
        let Some(job) = self.state.job(id).filter(holds) else { return };
        let (now, main) = (self.now, job.main_step().and_then(|id| job.step(id)));
        let mut course = self.course(job);
        match report {
            Report::StepEnded { step, result, timed_out } => {
                if timed_out {
                    course.stop_step(step, JobState::Timeout, None);
                }
                course.report_step(step, node, result);
            }
            // Only a node that runs the main step can tell that it did not end in time.
            Report::TimedOut if main.is_some_and(|step| !step.waiting.iter().any(|waiting| waiting == node)) => {}
            Report::TimedOut => {
                let at = job.runs_out().min(now);
                course.end(Ending { reason: Reason::TimeLimit, at, ..course.ending(JobState::Timeout) });
            }
            Report::Cleared => course.clear(node),
        }
    }
}
