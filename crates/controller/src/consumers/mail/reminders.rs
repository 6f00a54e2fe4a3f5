//! When each running job reaches the next part of its time limit that it wants to hear of.

use std::collections::{BTreeMap, BTreeSet};

use model::{Job, JobId, JobIdentity, Time};
use scheduler::State;

use super::events::{Event, Notification, wants};

const PERCENTAGES: [(u64, &str); 3] = [(50, "TIME_LIMIT_50"), (80, "TIME_LIMIT_80"), (90, "TIME_LIMIT_90")];

#[derive(Clone, Copy)]
struct Reminder {
    time: Time,
    percentage: u64,
}

#[derive(Default)]
pub struct Reminders {
    by_time: BTreeSet<(Time, JobId)>,
    by_job: BTreeMap<JobId, Reminder>,
}

impl Reminders {
    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(time, _)| *time)
    }

    /// Replaces the job's reminder by its first that is later than `after`.
    pub fn schedule(&mut self, job: &Job, after: Time) {
        self.remove(job.id);
        let end = job.runs_out();
        // Of an array that is reported as one job, the first task stands for all.
        let is_reported = wants(job, "ARRAY_TASKS") || job.array.as_ref().is_none_or(|all| job.task() == Some(all.min));
        if !job.is_running() || end == Time::NEVER || !is_reported {
            return;
        }
        let limit_ms = job.time_limit().seconds().unwrap_or(0) * 1000;
        for (percentage, mail_type) in PERCENTAGES {
            let time = Time(end.0.saturating_sub_unsigned(limit_ms / 100 * (100 - percentage)));
            if time > after && wants(job, mail_type) {
                self.by_time.insert((time, job.id));
                self.by_job.insert(job.id, Reminder { time, percentage });
                return;
            }
        }
    }

    pub fn take_due<'a>(&mut self, state: &'a State, now: Time) -> Vec<Notification<'a>> {
        let mut due = Vec::new();
        while let Some(&(time, id)) = self.by_time.first()
            && time <= now
        {
            match state.job(id) {
                Some(job) => due.extend(self.take_if_due(job, now)),
                None => self.remove(id),
            }
        }
        due
    }

    /// The job's next reminder takes its place.
    pub fn take_if_due<'a>(&mut self, job: &'a Job, now: Time) -> Option<Notification<'a>> {
        let reminder = *self.by_job.get(&job.id).filter(|reminder| reminder.time <= now)?;
        self.schedule(job, reminder.time);
        Some(Notification { job, array: None, event: Event::Reached(reminder.percentage) })
    }

    fn remove(&mut self, job: JobId) {
        if let Some(reminder) = self.by_job.remove(&job) {
            self.by_time.remove(&(reminder.time, job));
        }
    }
}
