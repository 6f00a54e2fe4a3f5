//! Output delivery: has a job's submit host write its outputs, and add to its log, each in a `step` of the job's owner.
//!
//! A delivery's id follows from what it is for, so compute runs it once however often it is sent, and by whichever
//! controller. A job stays in the state until its log has heard of its end, so a restart loses none.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use launch::{Occasion, ProgramDone, SiteProgram, TransferOrder};
use model::{Fact, Job, JobChange, JobContext, LogRecord, OutputStage, Text, TransferPolicy, Uid, limits};
use scheduler::{Command, Progress};

use crate::blobs;
use crate::call::LinkId;
use crate::clock::{Now, POLL_INTERVAL};
use crate::compute_links::{ComputeLink, ComputeLinks};
use crate::consumers::consumer::{Consumer, View};
use crate::consumers::programs;
use crate::settings::Settings;

/// For one user on one host, so that a hung file system holds up nobody else.
const AT_ONCE: usize = 8;
/// The deliveries that may wait for one user on one host before a log's records are dropped.
const MOST_WAITING: usize = 200_000;

/// A job's outputs, or one record for its log.
struct Delivery {
    id: u64,
    occasion: Occasion,
    job: JobContext,
    host: String,
    created: Instant,
    sent_on: Option<LinkId>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Delivery>,
    under_way: Vec<Delivery>,
}

pub struct Deliveries {
    policy: TransferPolicy,
    /// What the staged facts call for.
    staged: Vec<Delivery>,
    /// By submit host and user.
    queues: BTreeMap<(String, Uid), Queue>,
    /// What has ended, for the next commit.
    results: Vec<Command>,
}

impl Deliveries {
    pub fn new(policy: TransferPolicy) -> Self {
        Self { policy, staged: Vec::new(), queues: BTreeMap::new(), results: Vec::new() }
    }

    pub fn program_ended(&mut self, host: &str, report: &ProgramDone) {
        let Some(delivery) = self.take_under_way(host, report.id) else { return };
        let JobContext { id: job, attempt, .. } = delivery.job;
        let failure = report.failure.as_deref().map(|cause| Text::from(cause).clipped(4 * limits::NAME_BYTES));
        // If the journal turns the result away, the delivery is made again once that can be written.
        if let Some(logged) = delivery.logged() {
            if let Some(cause) = failure {
                tracing::info!(%job, host, "its log was not written: {cause}");
            }
            self.results.push(logged);
            return;
        }
        let progress = match failure {
            None => Progress::Delivered,
            Some(cause) => Progress::Failed(format!("on {host}, {cause}").into()),
        };
        self.results.push(Command::OutputProgress { job, attempt, progress });
    }

    fn take_under_way(&mut self, host: &str, id: u64) -> Option<Delivery> {
        let to_host = (host.to_owned(), Uid(0))..=(host.to_owned(), Uid(u32::MAX));
        for (_, queue) in self.queues.range_mut(to_host) {
            if let Some(index) = queue.under_way.iter().position(|delivery| delivery.id == id) {
                return Some(queue.under_way.remove(index));
            }
        }
        None
    }

    fn stage_start(&mut self, job: &Job, now: Now) {
        if job.owes_log(LogRecord::Start) {
            self.staged.extend(Delivery::new(job, Occasion::Start, now));
        }
    }

    fn stage_end(&mut self, job: &Job, now: Now) {
        if job.output_stage() == Some(OutputStage::Delivering) {
            self.staged.extend(Delivery::new(job, Occasion::Delivery, now));
        }
        if job.owes_log(LogRecord::End) {
            self.staged.extend(Delivery::new(job, Occasion::End, now));
        }
    }

    fn enqueue(&mut self, delivery: Delivery) {
        let queue = self.queues.entry((delivery.host.clone(), delivery.job.uid)).or_default();
        if queue.waiting.len() >= MOST_WAITING && delivery.occasion != Occasion::Delivery {
            tracing::warn!(job = %delivery.job.id, "too much waits for {}, so a log misses a record", delivery.host);
            self.results.extend(delivery.logged());
            return;
        }
        queue.waiting.push_back(delivery);
    }
}

impl Consumer for Deliveries {
    fn reconfigure(&mut self, settings: &Arc<Settings>, _view: View<'_>) {
        self.policy = settings.policy.transfer;
    }

    fn recover(&mut self, _view: View<'_>) {
        *self = Self::new(self.policy);
    }

    fn recover_job(&mut self, job: &Job, view: View<'_>) {
        self.stage_start(job, view.now);
        self.stage_end(job, view.now);
    }

    fn observe(&mut self, fact: &Fact, view: View<'_>) {
        match view.job_change(fact) {
            Some((job, JobChange::Started(_))) => self.stage_start(job, view.now),
            Some((job, JobChange::Ended(_) | JobChange::Cleared(_) | JobChange::OutputsMoved(_))) => {
                self.stage_end(job, view.now);
            }
            _ => {}
        }
    }

    fn commands(&mut self, _view: View<'_>, _links: &ComputeLinks) -> Vec<Command> {
        std::mem::take(&mut self.results)
    }

    fn act(&mut self, view: View<'_>, links: &mut ComputeLinks) {
        for delivery in std::mem::take(&mut self.staged) {
            self.enqueue(delivery);
        }
        for ((host, _), queue) in &mut self.queues {
            for dropped in queue.advance(|delivery| delivery.is_wanted(view, self.policy)) {
                self.results.extend(dropped.logged());
            }
            if let Some(link) = links.to_host(host) {
                for delivery in &mut queue.under_way {
                    delivery.send(link, self.policy.time_limit_seconds);
                }
            }
        }
        self.queues.retain(|_, queue| !queue.under_way.is_empty());
    }

    fn discard(&mut self) {
        self.staged.clear();
    }

    fn idle_time(&self, _now: Now) -> Duration {
        if !self.results.is_empty() {
            return Duration::ZERO;
        }
        if self.queues.is_empty() { Duration::MAX } else { POLL_INTERVAL }
    }
}

impl Delivery {
    fn new(job: &Job, occasion: Occasion, now: Now) -> Option<Self> {
        let transfer = job.spec.options.transfer.as_ref()?;
        let name = format!("{:?} {} {} {}", transfer.bundle, job.id, job.attempt, occasion as i32);
        let id = u64::from_be_bytes(*blobs::digest(name.as_bytes()).0.first_chunk()?);
        let host = transfer.origin.clone();
        Some(Self { id, occasion, job: job.context(), host, created: now.instant, sent_on: None })
    }

    /// For a log's record: the command that says it need not be sent again.
    fn logged(&self) -> Option<Command> {
        let record = match self.occasion {
            Occasion::Start => LogRecord::Start,
            Occasion::End => LogRecord::End,
            Occasion::Delivery | Occasion::Rescue => return None,
        };
        Some(Command::Logged { job: self.job.id, attempt: self.job.attempt, record })
    }

    fn is_wanted(&self, view: View<'_>, policy: TransferPolicy) -> bool {
        let Some(job) = view.state.job(self.job.id) else { return false };
        if self.occasion == Occasion::Delivery {
            return job.attempt == self.job.attempt && job.output_stage() == Some(OutputStage::Delivering);
        }
        view.now.since(self.created) < Duration::from_secs(policy.keep_seconds.into())
    }

    /// Once on each link.
    fn send(&mut self, link: &ComputeLink, timeout_seconds: u32) {
        if self.sent_on == Some(link.id) {
            return;
        }
        let order = TransferOrder { occasion: self.occasion, job: self.job.clone() };
        let program = SiteProgram { transfer: Some(order.into()), timeout_seconds, ..SiteProgram::default() };
        let is_sent = programs::request_run(link, self.id, program.into());
        self.sent_on = is_sent.then_some(link.id);
    }
}

impl Queue {
    /// Puts as many under way as may be, and returns those that are no longer wanted.
    fn advance(&mut self, is_wanted: impl Fn(&Delivery) -> bool) -> Vec<Delivery> {
        let mut dropped: Vec<Delivery> = self.under_way.extract_if(.., |delivery| !is_wanted(delivery)).collect();
        while let Some(next) = self.waiting.pop_front() {
            // A job's deliveries keep their order.
            let follows_another = self.under_way.iter().any(|ahead| ahead.job.id == next.job.id);
            if !is_wanted(&next) {
                dropped.push(next);
            } else if follows_another || self.under_way.len() >= AT_ONCE {
                self.waiting.push_front(next);
                break;
            } else {
                self.under_way.push(next);
            }
        }
        dropped
    }
}
