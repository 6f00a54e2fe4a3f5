//! When `--mail-type` asks for mail. A letter is committed with the event that calls for it, and waits in the state.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use model::job_fact::Change;
use model::{Job, JobFact, JobId, JobSpec, JobState, Mail, Time, mail_change};
use prost::Message;
use scheduler::Command;
use wire::SiteProgram;

use super::errands::Purpose;
use super::letter::{self, Event, Letter};
use super::program;
use crate::engine::{Engine, now};

const AT_ONCE: usize = 4;
/// Beyond this many, new letters are dropped.
const WAITING: usize = 10_000;
/// Or beyond this size, as they are all in one row of a snapshot.
const WAITING_BYTES: usize = 10 << 20;
const REMINDERS: [(u64, &str); 3] = [(50, "TIME_LIMIT_50"), (80, "TIME_LIMIT_80"), (90, "TIME_LIMIT_90")];

#[derive(Default)]
pub struct Post {
    is_overflowing: bool,
    /// For each running job, the next part of its time limit that it wants to hear of.
    reminders: BTreeSet<(Time, JobId)>,
    reminder_of: BTreeMap<JobId, (Time, u64)>,
}

impl Post {
    pub fn rest(&self) -> Duration {
        self.reminders.first().map_or(Duration::MAX, |(time, _)| time.since(now()))
    }

    fn remind(&mut self, job: &Job, after: Time) {
        self.reminder_of.remove(&job.id).map(|(time, _)| self.reminders.remove(&(time, job.id)));
        let (end, limit) = (job.runs_out(), job.time_limit().seconds().unwrap_or(0));
        let wanted = REMINDERS.iter().filter(|(_, name)| job.is_running() && end != Time::NEVER && wants(job, name));
        let mut times = wanted.map(|(part, _)| (Time(end.0.saturating_sub_unsigned(limit * 10 * (100 - part))), *part));
        if let Some((time, part)) = times.find(|(time, _)| *time > after) {
            self.reminders.insert((time, job.id));
            self.reminder_of.insert(job.id, (time, part));
        }
    }
}

fn wants(job: &Job, name: &str) -> bool {
    job.spec.mail_types.iter().any(|wanted| wanted == name)
}

/// A cancelled job has not failed. One that has, and asked only to hear of its end, hears that it failed.
fn end_event(job: &Job, has_failed: bool) -> Option<Event> {
    (wants(job, "END") || has_failed && wants(job, "FAIL")).then_some(if has_failed {
        Event::Failed
    } else {
        Event::Ended
    })
}

impl Engine {
    /// For whoever submits such a job.
    pub(in crate::engine) fn mail_warning(&self, spec: &JobSpec) -> Option<String> {
        match &spec.mail_user {
            None if spec.mail_types.is_empty() => None,
            _ if self.site.programs.mail.is_none() => Some("no mail is sent: the cluster has no mail.program".into()),
            Some(user) if letter::addresses(user, None).is_none() => {
                Some(format!("no mail is sent: `{}` is not an address", user.clone().clipped(200)))
            }
            _ => None,
        }
    }

    pub(super) fn reset_reminders(&mut self) {
        let post = &mut self.site.mail;
        (post.reminders, post.reminder_of) = Default::default();
        if self.site.programs.mail.is_some() {
            let state = self.ledger.state();
            for job in state.jobs_holding_nodes() {
                post.remind(job, state.mail().last_posted);
            }
        }
    }

    pub(super) fn note_for_mail(&mut self, JobFact { id, change }: &JobFact) {
        let (state, Some(change), Some(_)) = (self.ledger.state(), change, &self.site.programs.mail) else { return };
        let Some(job) = state.job(*id).filter(|job| !job.spec.mail_types.is_empty()) else { return };
        if let Change::Started(_) | Change::Amended(_) | Change::Suspended(_) | Change::Ended(_) = change {
            self.site.mail.remind(job, now());
        }
        // Unless each task is asked for, an array is told of as one job.
        let array = state.array_outcome(job.family()).and_then(|outcome| outcome.array.as_ref());
        let array = array.filter(|_| !wants(job, "ARRAY_TASKS"));
        let asked = |name: &str, event: Event| wants(job, name).then_some(event);
        let events = match (change, array) {
            (Change::Started(_), Some(array)) if array.started.len() > 1 || job.attempt > 0 => [None, None],
            (Change::Started(_), _) => [asked("BEGIN", Event::Began), None],
            (Change::Settled(dependency), _) if dependency.failed_by().is_some() => {
                [asked("INVALID_DEPEND", Event::InvalidDependency), None]
            }
            (Change::Ended(_) | Change::Cleared(_) | Change::Shipped(_), Some(array))
                if state.is_over(job.family()) =>
            {
                [end_event(job, !array.failed.is_empty()), None]
            }
            (Change::Ended(_) | Change::Cleared(_) | Change::Shipped(_), None) if job.succeeds_with_its_outputs() => {
                [end_event(job, false).filter(|_| job.is_over()), None]
            }
            (Change::Ended(ending), None) if ending.requeue.is_some() => [asked("REQUEUE", Event::Requeued), None],
            (Change::Ended(ending), None) => [
                asked("TIME_LIMIT", Event::Reached(100)).filter(|_| ending.state == JobState::Timeout),
                end_event(job, !matches!(ending.state, JobState::Completed | JobState::Cancelled)),
            ],
            _ => return,
        };
        let letters = events.into_iter().flatten().map(|event| Letter { job, array, event });
        let letters = letters.filter_map(|letter| letter.write(&self.site.programs, &self.policy.cluster, now()));
        self.sequel.site.letters.extend(letters);
    }

    /// Last before a commit.
    pub(in crate::engine) fn post_mail(&mut self) {
        let mut letters = std::mem::take(&mut self.sequel.site.letters);
        letters.extend(self.due_reminders());
        if letters.is_empty() {
            return;
        }
        let mut bytes = self.ledger.state().mail().encoded_len();
        for letter in letters {
            let count = self.ledger.state().mail().waiting.len();
            if count < WAITING && bytes < WAITING_BYTES {
                bytes += letter.encoded_len();
                self.note(Command::Mail(mail_change::Change::Posted(letter)));
            } else if !std::mem::replace(&mut self.site.mail.is_overflowing, true) {
                tracing::warn!("{count} letters wait for mail.program on {}, so more are dropped", self.host);
            }
        }
    }

    fn due_reminders(&mut self) -> Vec<Mail> {
        let state = self.ledger.state();
        let post = &mut self.site.mail;
        let mut letters = Vec::new();
        while let Some(&(time, id)) = post.reminders.first().filter(|(time, _)| *time <= now()) {
            post.reminders.pop_first();
            let Some(((_, part), job)) = post.reminder_of.remove(&id).zip(state.job(id)) else { continue };
            let letter = Letter { job, array: None, event: Event::Reached(part) };
            // Of an array that is told of as one job, the first task stands for all.
            let speaks = wants(job, "ARRAY_TASKS") || job.array.as_ref().is_none_or(|all| job.task() == Some(all.min));
            letters.extend(letter.write(&self.site.programs, &self.policy.cluster, now()).filter(|_| speaks));
            post.remind(job, time);
        }
        letters
    }

    /// After a commit. While the journal cannot be written, a letter that has been sent would stay among the waiting.
    pub(super) fn send_mail(&mut self) {
        let waiting = &self.ledger.state().mail().waiting;
        self.site.mail.is_overflowing &= !waiting.is_empty();
        let Some(words) = self.site.programs.mail.as_ref().filter(|_| self.fault.is_none()) else { return };
        for mail in waiting.iter().take(AT_ONCE) {
            if self.site.errands.is_open(mail.id) {
                continue;
            }
            let arguments = ["-s", &mail.subject, &mail.address];
            let call = program(words, &arguments, mail.environment.clone(), self.site.programs.timeout_seconds);
            let call = SiteProgram { addresses_owner: mail.addresses_owner, ..call };
            self.site.errands.add(mail.id, Purpose::Mail, "mail.program", self.host.clone(), Some(call));
        }
    }
}
