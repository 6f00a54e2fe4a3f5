//! Mail for `--mail-type`. A message is committed with the event that calls for it, and waits in the state until
//! `mail.program` has run for it.

mod events;
mod message;
mod reminders;

use std::sync::Arc;
use std::time::Duration;

use launch::{ProgramDone, SiteProgram};
use model::{Fact, JobChange, JobOptions, Mail, MailChange};
use proto::Message;
use scheduler::{Command, State};

use self::events::Notification;
use self::reminders::Reminders;
use super::consumer::{Consumer, View};
use super::programs::{self, EndedRun, IfAbsent, ProgramRun, ProgramRuns};
use crate::clock::{Now, POLL_INTERVAL};
use crate::compute_links::ComputeLinks;
use crate::settings::Settings;

/// How many runs of the program there may be at once.
const AT_ONCE: usize = 4;
/// Beyond this many waiting, new messages are dropped.
const MOST_WAITING: usize = 10_000;
/// Or beyond this size, as they are all in one row of a snapshot.
const MOST_WAITING_BYTES: usize = 10 << 20;

pub struct Mailer {
    settings: Arc<Settings>,
    /// For the staged facts, to be committed with them.
    composed: Vec<Mail>,
    reminders: Reminders,
    /// Each by its message's id.
    runs: ProgramRuns<u64>,
    /// The messages for which the program has ended, for the next commit.
    sent: Vec<u64>,
    last_failure: Option<String>,
    has_logged_overflow: bool,
}

impl Mailer {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            runs: ProgramRuns::new(IfAbsent::Wait, settings.programs.timeout_seconds),
            settings,
            composed: Vec::new(),
            reminders: Reminders::default(),
            sent: Vec::new(),
            last_failure: None,
            has_logged_overflow: false,
        }
    }

    /// Why the last message was not sent.
    pub fn last_failure(&self) -> Option<&str> {
        self.last_failure.as_deref()
    }

    /// For whoever submits a job whose mail cannot be sent.
    pub fn warning(&self, options: &JobOptions) -> Option<String> {
        match &options.mail_user {
            None if options.mail_types.is_empty() => None,
            _ if !self.is_enabled() => Some("no mail is sent: the cluster has no mail.program".into()),
            Some(user) if message::addresses(user, None).is_none() => {
                Some(format!("no mail is sent: `{}` is not an address", user.clone().clipped(200)))
            }
            _ => None,
        }
    }

    pub fn program_ended(&mut self, host: &str, report: &ProgramDone) {
        if let Some(ended) = self.runs.take_report(host, report) {
            self.finish(ended);
        }
    }

    fn is_enabled(&self) -> bool {
        self.settings.programs.mail.is_some()
    }

    fn finish(&mut self, EndedRun { purpose: id, failure }: EndedRun<u64>) {
        if let Some(failure) = &failure {
            tracing::warn!("{failure}");
        }
        self.last_failure = failure;
        self.sent.push(id);
    }

    fn compose(&mut self, notification: &Notification<'_>, now: Now) {
        self.composed.extend(message::compose(notification, &self.settings, now.wall));
    }

    /// The new messages, as far as the queue has space for them.
    fn take_composed(&mut self, state: &State) -> Vec<Mail> {
        let mut accepted = Vec::new();
        if self.composed.is_empty() {
            return accepted;
        }
        let mut bytes = state.mail().encoded_len();
        for mail in self.composed.drain(..) {
            let count = state.mail().waiting.len() + accepted.len();
            if count < MOST_WAITING && bytes < MOST_WAITING_BYTES {
                bytes += mail.encoded_len();
                accepted.push(mail);
            } else if !self.has_logged_overflow {
                self.has_logged_overflow = true;
                tracing::warn!("{count} messages wait for mail.program on {}, so more are dropped", self.settings.host);
            }
        }
        accepted
    }

    fn start_runs(&mut self, waiting: &[Mail], now: Now) {
        let Settings { programs, host, .. } = &*self.settings;
        let Some(command) = &programs.mail else { return };
        for mail in waiting.iter().take(AT_ONCE) {
            if self.runs.contains(mail.id) {
                continue;
            }
            let arguments = ["-s", &mail.subject, &mail.address];
            let program = programs::program(command, &arguments, mail.environment.clone(), programs.timeout_seconds);
            let program = SiteProgram { addresses_owner: mail.addresses_owner, ..program }.into();
            let run = ProgramRun { purpose: mail.id, setting: "mail.program", host: host.clone(), program };
            self.runs.add(mail.id, run, now);
        }
    }
}

impl Consumer for Mailer {
    /// The reminders that have fallen due since the last message was committed are sent late.
    fn recover(&mut self, view: View<'_>) {
        self.reminders = Reminders::default();
        if self.is_enabled() {
            for job in view.state.jobs_holding_nodes() {
                self.reminders.schedule(job, view.state.mail().last_posted);
            }
        }
    }

    fn reconfigure(&mut self, settings: &Arc<Settings>, view: View<'_>) {
        let was_enabled = self.is_enabled();
        self.settings = settings.clone();
        if self.is_enabled() == was_enabled {
            return;
        }
        self.last_failure = None;
        self.reminders = Reminders::default();
        for job in view.state.jobs_holding_nodes().filter(|_| !was_enabled) {
            self.reminders.schedule(job, view.now.wall);
        }
    }

    fn observe(&mut self, fact: &Fact, view: View<'_>) {
        if !self.is_enabled() {
            return;
        }
        let Some((job, change)) = view.job_change(fact) else { return };
        if job.spec.options.mail_types.is_empty() {
            return;
        }
        if let JobChange::Started(_) | JobChange::Amended(_) | JobChange::Suspended(_) | JobChange::Ended(_) = change {
            // One that is due already is not passed over.
            if let Some(due) = self.reminders.take_if_due(job, view.now.wall) {
                self.compose(&due, view.now);
            }
            self.reminders.schedule(job, view.now.wall);
        }
        for notification in events::notifications(view.state, job, change) {
            self.compose(&notification, view.now);
        }
    }

    fn commands(&mut self, view: View<'_>, _links: &ComputeLinks) -> Vec<Command> {
        for due in self.reminders.take_due(view.state, view.now.wall) {
            self.compose(&due, view.now);
        }
        let sent = std::mem::take(&mut self.sent).into_iter().map(MailChange::Sent);
        let posted = self.take_composed(view.state).into_iter().map(MailChange::Posted);
        sent.chain(posted).map(Command::Mail).collect()
    }

    fn act(&mut self, view: View<'_>, links: &mut ComputeLinks) {
        let waiting = &view.state.mail().waiting;
        if waiting.is_empty() {
            self.has_logged_overflow = false;
        }
        // While the journal cannot be written, a message that has been sent would stay among the waiting.
        if view.is_writable {
            self.start_runs(waiting, view.now);
        }
        for ended in self.runs.send(links, view.now) {
            self.finish(ended);
        }
    }

    fn discard(&mut self) {
        self.composed.clear();
    }

    fn idle_time(&self, now: Now) -> Duration {
        if !self.sent.is_empty() {
            return Duration::ZERO;
        }
        let until_reminder = self.reminders.next().map_or(Duration::MAX, |time| time.since(now.wall));
        if self.runs.is_empty() { until_reminder } else { until_reminder.min(POLL_INTERVAL) }
    }
}
