//! A job's clock: its time limit, the warning ahead of that, and the notice of its preemption.

use std::time::{Duration, SystemTime};

use model::{Job, Time, TimeLimit, Warning};
use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Alarm {
    /// On this host's clock. Never, while the job is suspended.
    #[prost(message, required, tag = "1")]
    pub deadline: Time,
    /// The same moment on the controller's clock, which shows whether it has moved.
    #[prost(message, required, tag = "2")]
    pub assigned: Time,
    /// Until it has been given.
    #[prost(message, optional, tag = "3")]
    pub warning: Option<Warning>,
    #[prost(uint32, tag = "4")]
    pub kill_grace_seconds: u32,
    /// A new limit earns a new warning, and a deadline that moved with a suspension does not.
    #[prost(message, optional, tag = "5")]
    pub limit: Option<TimeLimit>,
    /// Its steps have had the TERM that starts the grace time of a preemption.
    #[prost(bool, tag = "6")]
    pub is_preempted: bool,
}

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
    pub fn of(job: &Job, old: Option<&Self>, controller_now: Time, kill_grace_seconds: u32) -> Option<Self> {
        let (assigned, limit) = (job.runs_out(), job.time_limit());
        let preemption = job.run.as_ref().and_then(|run| run.preemption);
        let is_preempted = old.is_some_and(|old| old.is_preempted)
            || preemption.is_some_and(|preemption| preemption.deadline > controller_now);
        let unmoved = old.filter(|old| old.assigned == assigned);
        let same_limit = unmoved.or(old.filter(|old| old.limit == Some(limit)));
        (limit.seconds().is_some() || is_preempted).then(|| Self {
            deadline: unmoved.map_or_else(|| local(assigned, controller_now), |old| old.deadline),
            assigned,
            warning: same_limit.map_or(job.spec.warning, |old| old.warning),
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
    use model::{Preemption, Run, Signal};

    use super::*;

    fn limited(seconds: u64) -> Job {
        let mut job = Job { run: Some(Run::default()), ..Job::default() };
        job.spec.resources.time_limit = Some(TimeLimit::from_seconds(seconds));
        job.spec.warning = Some(Warning { signal: Signal::INT, seconds_before: 50, batch_only: false });
        job
    }

    #[test]
    fn a_suspension_stops_the_clock_and_repeats_no_warning_but_a_new_limit_does() {
        let mut job = limited(60);
        let warned = Alarm { warning: None, ..Alarm::of(&job, None, Time(0), 0).unwrap() };
        job.run = Some(Run { suspended: Some(Time(20_000)), ..Run::default() });
        let halted = Alarm::of(&job, Some(&warned), Time(20_000), 0).unwrap();
        assert_eq!(halted.deadline, Time::NEVER);
        job.run = Some(Run { suspended_ms: 100_000, ..Run::default() });
        let resumed = Alarm::of(&job, Some(&halted), Time(120_000), 0).unwrap();
        assert_eq!((resumed.assigned, resumed.warning), (Time(160_000), None));
        assert!(Alarm::of(&limited(600), Some(&resumed), Time(120_000), 0).unwrap().warning.is_some());
    }

    #[test]
    fn only_a_preemption_with_grace_left_is_announced() {
        let preemption = Some(Preemption { deadline: Time(5), ..Preemption::default() });
        let job = Job { run: Some(Run { preemption, ..Run::default() }), ..Job::default() };
        assert!(Alarm::of(&job, None, Time(4), 0).unwrap().is_preempted);
        assert_eq!(Alarm::of(&job, None, Time(5), 0), None);
    }
}
