//! A job's times as the queue shows them: past, or else expected.

use model::Time;

use super::{JobView, StepView};

impl JobView {
    /// `--begin`, while that is what it waits for.
    pub fn awaited_begin(&self, now: Time) -> Option<Time> {
        self.begin.filter(|begin| *begin > now && self.is_pending())
    }

    /// When it was last suspended or resumed.
    pub fn last_suspended(&self) -> Option<Time> {
        let run = self.run.as_ref()?;
        run.clock.suspended.or(run.clock.pauses.last().map(|pause| pause.to))
    }

    /// The seconds for which it had run when it was last suspended.
    pub fn before_suspension(&self) -> u64 {
        self.last_suspended().map_or(0, |at| self.elapsed(at))
    }

    /// The seconds for which a step has run, less those for which its job was suspended.
    pub fn step_elapsed(&self, step: &StepView, now: Time) -> u64 {
        let end = step.ended.unwrap_or(now);
        let paused = self.pauses().map(|pause| pause.to.min(end).seconds_since(pause.from.max(step.started)));
        step.elapsed(now).saturating_sub(paused.sum())
    }

    /// When it was told to make way for another.
    pub fn preempted(&self) -> Option<Time> {
        self.run.as_ref()?.preemption.as_ref().map(|preemption| preemption.at)
    }
}
