//! A job's times as the queue shows them: past, or else expected.

use api::{JobView, QueuedJob, StepView};
use model::Time;

/// `--begin`, while that is what it waits for.
pub fn begin(job: &JobView, now: Time) -> Option<Time> {
    job.begin.filter(|begin| *begin > now && job.is_pending())
}

/// As in Slurm, a job that ended without starting started at its end.
pub fn start(view: &QueuedJob, now: Time) -> Option<Time> {
    view.job.started().or(view.job.ended()).or(view.status.expected_start).or(begin(&view.job, now))
}

/// [`Time::NEVER`] with no limit. A suspension puts it off once the job is resumed, and a preemption brings it forward.
pub fn end(view: &QueuedJob, now: Time) -> Option<Time> {
    let job = &view.job;
    job.ended().or_else(|| {
        let Some(run) = &job.run else { return start(view, now).map(|start| job.time_limit.after(start)) };
        let limit = job.time_limit.after(Time(run.clock.started.0.saturating_add_unsigned(run.clock.suspended_ms)));
        Some(run.preemption.as_ref().map_or(limit, |preemption| preemption.deadline.min(limit)))
    })
}

/// When it was last suspended or resumed.
pub fn suspended(job: &JobView) -> Option<Time> {
    let run = job.run.as_ref()?;
    run.clock.suspended.or(run.clock.pauses.last().map(|pause| pause.to))
}

/// The seconds for which it had run when it was last suspended.
pub fn before_suspension(job: &JobView) -> u64 {
    suspended(job).map_or(0, |at| job.elapsed(at))
}

/// The seconds for which a step has run, less those for which its job was suspended.
pub fn step_elapsed(job: &JobView, step: &StepView, now: Time) -> u64 {
    let end = step.ended.unwrap_or(now);
    let paused = job.pauses().map(|pause| pause.to.min(end).seconds_since(pause.from.max(step.started)));
    step.elapsed(now).saturating_sub(paused.sum())
}

/// When it was told to make way for another.
pub fn preempted(job: &JobView) -> Option<Time> {
    job.run.as_ref()?.preemption.as_ref().map(|preemption| preemption.at)
}

#[cfg(test)]
mod tests {
    use api::RunView;
    use model::{Preemption, RunClock, TimeLimit};

    use super::*;

    #[test]
    fn a_suspension_puts_the_end_off_and_a_preemption_brings_it_forward() {
        let mut view = QueuedJob::default();
        view.job.time_limit = TimeLimit::from_seconds(60);
        let mut run = RunView {
            clock: RunClock { suspended_ms: 5000, ..RunClock::started_at(Time(1000)) },
            ..RunView::default()
        };
        view.job.run = Some(run.clone());
        assert_eq!(end(&view, Time(0)), Some(Time(66_000)));
        run.preemption = Some(Preemption { deadline: Time(9000), ..Preemption::default() });
        view.job.run = Some(run);
        assert_eq!(end(&view, Time(0)), Some(Time(9000)));
    }
}
