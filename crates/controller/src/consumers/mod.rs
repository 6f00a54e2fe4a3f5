//! What follows from a fact. Each consumer has one job and its own state, and all are driven through [`Consumer`].
//!
//! A consumer sees each fact as it is staged, beside the state just after it, as a later fact of the same commit may
//! requeue or forget the job. It only takes notes then. It is given the means to act once the facts are committed, on
//! the commit loop's own thread, so a launch costs no second commit and no hand-over.
//!
//! No consumer has work that only its memory knows of: it finds what is still to do in the state, after a restart or
//! on another controller, and whatever it sends may be sent twice.

pub mod accounting;
mod assignments;
mod consumer;
mod counters;
mod host_settings;
mod job_programs;
mod mail;
mod power;
mod programs;
pub mod queued_steps;
mod reboots;
mod signals;
#[cfg(test)]
mod tests;
pub mod transfer;
pub mod waiters;
mod wake_on_lan;

use std::sync::Arc;
use std::time::Duration;

use launch::ProgramDone;
use model::Fact;
use scheduler::{Command, State};

use self::consumer::Consumer;
pub use self::consumer::View;
use crate::clock::Now;
use crate::compute_links::ComputeLinks;
use crate::settings::Settings;

pub struct Consumers {
    pub counters: counters::Counters,
    pub host_settings: host_settings::HostSettingsFeed,
    pub assignments: assignments::Assignments,
    pub signals: signals::Signals,
    pub mail: mail::Mailer,
    pub power: power::PowerSaving,
    pub reboots: reboots::Reboots,
    pub job_programs: job_programs::JobPrograms,
    pub transfers: transfer::Transfers,
    pub deliveries: transfer::Deliveries,
    pub waiters: waiters::Waiters,
    pub queued_steps: queued_steps::QueuedSteps,
    pub accounting: accounting::AccountingFeed,
}

impl Consumers {
    /// `position` is that of the journal's last commit.
    pub fn new(settings: &Arc<Settings>, position: u64) -> Self {
        Self {
            counters: counters::Counters::default(),
            host_settings: host_settings::HostSettingsFeed::new(settings.clone()),
            assignments: assignments::Assignments::default(),
            signals: signals::Signals::default(),
            mail: mail::Mailer::new(settings.clone()),
            power: power::PowerSaving::new(settings.clone()),
            reboots: reboots::Reboots::new(),
            job_programs: job_programs::JobPrograms::new(settings.clone()),
            transfers: transfer::Transfers::new(settings.policy.transfer, settings.started),
            deliveries: transfer::Deliveries::new(settings.policy.transfer),
            waiters: waiters::Waiters::default(),
            queued_steps: queued_steps::QueuedSteps::default(),
            accounting: accounting::AccountingFeed::new(position, settings.started),
        }
    }

    /// In the order in which they act. A node must have a job's assignment before it gets the job's signals.
    fn each(&mut self) -> [&mut dyn Consumer; 13] {
        [
            &mut self.counters,
            &mut self.host_settings,
            &mut self.assignments,
            &mut self.signals,
            &mut self.mail,
            &mut self.power,
            &mut self.reboots,
            &mut self.job_programs,
            &mut self.transfers,
            &mut self.deliveries,
            &mut self.waiters,
            &mut self.queued_steps,
            &mut self.accounting,
        ]
    }

    pub fn reconfigure(&mut self, settings: &Arc<Settings>, view: View<'_>) {
        for consumer in self.each() {
            consumer.reconfigure(settings, view);
        }
    }

    pub fn recover(&mut self, view: View<'_>) {
        for consumer in self.each() {
            consumer.recover(view);
        }
        // In one pass, as it unpacks each job.
        for job in view.state.scan_unless_plain() {
            for consumer in self.each() {
                consumer.recover_job(&job, view);
            }
        }
    }

    pub fn observe(&mut self, fact: &Fact, view: View<'_>) {
        for consumer in self.each() {
            consumer.observe(fact, view);
        }
    }

    pub fn commands(&mut self, view: View<'_>, links: &ComputeLinks) -> Vec<Command> {
        let mut commands = Vec::new();
        for consumer in self.each() {
            commands.extend(consumer.commands(view, links));
        }
        commands
    }

    pub fn act(&mut self, view: View<'_>, links: &mut ComputeLinks) {
        for consumer in self.each() {
            consumer.act(view, links);
        }
    }

    pub fn discard(&mut self) {
        for consumer in self.each() {
            consumer.discard();
        }
    }

    pub fn idle_time(&mut self, now: Now) -> Duration {
        self.each().iter().map(|consumer| consumer.idle_time(now)).min().unwrap_or(Duration::MAX)
    }

    /// The node's last link may have lost anything, so it is told everything again after the commit.
    pub fn node_registered(&mut self, node: &str, state: &State) {
        self.assignments.resend_to(node, state);
        self.signals.resend_to(node);
    }

    /// Only the consumer that asked for the program knows its id.
    pub fn program_ended(&mut self, host: &str, report: &ProgramDone, state: &State, links: &mut ComputeLinks) {
        self.mail.program_ended(host, report);
        self.power.program_ended(host, report, state, links);
        self.reboots.program_ended(host, report);
        self.job_programs.program_ended(host, report);
        self.deliveries.program_ended(host, report);
    }
}
