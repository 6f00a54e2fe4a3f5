//! A job's time limit, the warning ahead of that, and the notice of its preemption. It is saved, so that the limit
//! holds through a restart while the controller is away.

use launch::Assignment;
use model::{Time, TimeLimit, TimeLimitSignal};

use crate::clock;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobTimer {
    /// On this host's clock. Never, while the job is suspended.
    pub deadline: Time,
    /// The same moment on the controller's clock, which shows whether it has moved.
    pub assigned: Time,
    /// Until it has been given.
    pub warning: Option<TimeLimitSignal>,
    pub kill_grace_seconds: u32,
    /// A new limit earns a new warning, and a deadline that moved with a suspension does not.
    pub limit: Option<TimeLimit>,
    /// Its steps have had the TERM that starts the grace time of a preemption.
    pub is_preempted: bool,
}

proto::message!(JobTimer { deadline, assigned, warning, kill_grace_seconds, limit, is_preempted });

impl JobTimer {
    /// What `old` becomes with an assignment. A job with no limit needs none, unless it is preempted.
    pub fn of(assignment: &Assignment, old: Option<&Self>) -> Option<Self> {
        let limit = assignment.job.time_limit;
        let has_grace_left = assignment.preemption.is_some_and(|preemption| preemption.deadline > assignment.now);
        let is_preempted = has_grace_left || old.is_some_and(|old| old.is_preempted);
        if limit.seconds().is_none() && !is_preempted {
            return None;
        }
        let same_deadline = old.filter(|old| old.assigned == assignment.runs_out);
        let same_limit = same_deadline.or(old.filter(|old| old.limit == Some(limit)));
        let deadline = match same_deadline {
            Some(old) => old.deadline,
            None => clock::to_local(assignment.runs_out, assignment.now),
        };
        Some(Self {
            deadline,
            assigned: assignment.runs_out,
            warning: same_limit.map_or(assignment.job.spec.options.warning, |old| old.warning),
            kill_grace_seconds: assignment.kill_grace_seconds,
            limit: Some(limit),
            is_preempted,
        })
    }

    pub fn warning_at(&self) -> Option<Time> {
        self.warning.map(|warning| Time(self.deadline.0.saturating_sub(i64::from(warning.seconds_before) * 1000)))
    }
}

#[cfg(test)]
mod tests {
    use model::{JobContext, Preemption, Signal};

    use super::*;

    /// Of a job that started at time 0.
    fn limited(seconds: u64) -> Assignment {
        let mut job = JobContext { time_limit: TimeLimit::from_seconds(seconds), ..JobContext::default() };
        job.spec.options.warning = Some(TimeLimitSignal { signal: Signal::INT, seconds_before: 50, batch_only: false });
        Assignment { runs_out: job.time_limit.after(Time(0)), job, ..Assignment::default() }
    }

    #[test]
    fn a_suspension_stops_the_clock_and_repeats_no_warning_but_a_new_limit_does() {
        let warned = JobTimer { warning: None, ..JobTimer::of(&limited(60), None).unwrap() };
        let suspended = Assignment { runs_out: Time::NEVER, now: Time(20_000), ..limited(60) };
        let halted = JobTimer::of(&suspended, Some(&warned)).unwrap();
        assert_eq!(halted.deadline, Time::NEVER);
        let running_again = Assignment { runs_out: Time(160_000), now: Time(120_000), ..limited(60) };
        let resumed = JobTimer::of(&running_again, Some(&halted)).unwrap();
        assert_eq!((resumed.assigned, resumed.warning), (Time(160_000), None));
        assert!(JobTimer::of(&limited(600), Some(&resumed)).unwrap().warning.is_some());
    }

    #[test]
    fn only_a_preemption_with_grace_left_is_announced() {
        let preemption = Some(Preemption { deadline: Time(5), ..Preemption::default() });
        let at = |now| Assignment { preemption, now, ..Assignment::default() };
        assert!(JobTimer::of(&at(Time(4)), None).unwrap().is_preempted);
        assert_eq!(JobTimer::of(&at(Time(5)), None), None);
    }
}
