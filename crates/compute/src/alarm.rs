//! A job's clock: its time limit, the warning ahead of that, and the notice of its preemption.

use std::time::{Duration, SystemTime};

use launch::Assignment;
use model::{Time, TimeLimit, TimeLimitSignal};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Alarm {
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

proto::message!(Alarm { deadline, assigned, warning, kill_grace_seconds, limit, is_preempted });

pub fn now() -> Time {
    SystemTime::now().into()
}

/// A moment on the controller's clock, which read `controller_now` just now, as one on this host's.
pub fn local(time: Time, controller_now: Time) -> Time {
    if time == Time::NEVER { time } else { Time(time.0.saturating_sub(controller_now.0).saturating_add(now().0)) }
}

pub fn until(time: Time) -> Duration {
    time.since(now())
}

impl Alarm {
    /// What `old` becomes with an assignment. A job with no limit needs none, unless it is preempted.
    pub fn of(assignment: &Assignment, old: Option<&Self>) -> Option<Self> {
        let &Assignment { ref job, runs_out: assigned, now: controller_now, preemption, kill_grace_seconds, .. } =
            assignment;
        let limit = job.time_limit;
        let is_preempted = old.is_some_and(|old| old.is_preempted)
            || preemption.is_some_and(|preemption| preemption.deadline > controller_now);
        let unmoved = old.filter(|old| old.assigned == assigned);
        let same_limit = unmoved.or(old.filter(|old| old.limit == Some(limit)));
        (limit.seconds().is_some() || is_preempted).then(|| Self {
            deadline: unmoved.map_or_else(|| local(assigned, controller_now), |old| old.deadline),
            assigned,
            warning: same_limit.map_or(job.spec.options.warning, |old| old.warning),
            kill_grace_seconds,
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
        let warned = Alarm { warning: None, ..Alarm::of(&limited(60), None).unwrap() };
        let suspended = Assignment { runs_out: Time::NEVER, now: Time(20_000), ..limited(60) };
        let halted = Alarm::of(&suspended, Some(&warned)).unwrap();
        assert_eq!(halted.deadline, Time::NEVER);
        let running_again = Assignment { runs_out: Time(160_000), now: Time(120_000), ..limited(60) };
        let resumed = Alarm::of(&running_again, Some(&halted)).unwrap();
        assert_eq!((resumed.assigned, resumed.warning), (Time(160_000), None));
        assert!(Alarm::of(&limited(600), Some(&resumed)).unwrap().warning.is_some());
    }

    #[test]
    fn only_a_preemption_with_grace_left_is_announced() {
        let preemption = Some(Preemption { deadline: Time(5), ..Preemption::default() });
        let at = |now| Assignment { preemption, now, ..Assignment::default() };
        assert!(Alarm::of(&at(Time(4)), None).unwrap().is_preempted);
        assert_eq!(Alarm::of(&at(Time(5)), None), None);
    }
}
