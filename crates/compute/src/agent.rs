//! Brings the node into line with its assignments, and reports what becomes of them. It never waits for anything.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use model::{StepResult, Time, Uid, Usage};
use tokio::sync::mpsc;
use wire::{Assignment, Fault, FromNode, Go, JobKey, SampleAnswer, StepKey, Stop, from_node, to_node};

use crate::Node;
use crate::alarm::{self, Alarm, Alarms};
use crate::job::{Job, Step};
use crate::step::{self, Message};

/// Longer than `step` takes to find that this daemon is back.
const RECONNECT_SECONDS: u64 = 2;

pub enum Event {
    /// What the helper has, when it is first reached and whenever it has lost its records.
    Inventory {
        incarnation: String,
        steps: Vec<(StepKey, Uid)>,
    },
    /// `incarnation` is the one that the controller was told.
    Linked {
        outbox: mpsc::Sender<FromNode>,
        cluster: String,
        incarnation: String,
    },
    Unlinked,
    Order(Box<to_node::Kind>),
    StepEnded(StepKey, StepResult),
    /// A process has outlived its SIGKILL, or with nothing, has gone at last.
    Stuck(StepKey, Option<u64>),
    Sampled(u64, Option<Usage>),
    Load(model::Load),
}

struct Link {
    outbox: mpsc::Sender<FromNode>,
    cluster: String,
    incarnation: String,
}

pub struct Agent {
    node: Arc<Node>,
    alarms: Alarms,
    jobs: BTreeMap<JobKey, Job>,
    wakes: BTreeSet<(Time, JobKey)>,
    incarnation: Option<String>,
    link: Option<Link>,
    stuck: BTreeMap<StepKey, u64>,
}

impl Agent {
    pub fn new(node: Arc<Node>, alarms: Alarms) -> Self {
        Self {
            node,
            alarms,
            jobs: BTreeMap::new(),
            wakes: BTreeSet::new(),
            incarnation: None,
            link: None,
            stuck: BTreeMap::new(),
        }
    }

    pub async fn run(mut self, mut events: mpsc::Receiver<Event>) -> Infallible {
        loop {
            // The wall clock may be set while we sleep, so it is looked at again within a minute.
            let rest =
                self.wakes.first().map_or(Duration::MAX, |(time, _)| alarm::until(*time).min(Duration::from_secs(60)));
            if let Ok(Some(event)) = tokio::time::timeout(rest, events.recv()).await {
                self.take(event);
            }
            while let Some(&(_, key)) = self.wakes.first().filter(|(time, _)| *time <= alarm::now()) {
                self.attend(key);
            }
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Inventory { incarnation, steps } => self.adopt(incarnation, steps),
            Event::Linked { outbox, cluster, incarnation } => {
                self.link = Some(Link { outbox, cluster, incarnation });
                self.jobs.values_mut().for_each(Job::relink);
                if !self.stuck.is_empty() {
                    self.report_stuck();
                }
            }
            Event::Unlinked => {
                self.link = None;
                self.set_complete(false);
            }
            // Until the controller knows what the helper has lost, its orders may be about attempts that have run.
            Event::Order(_) if self.link.as_ref().map(|link| &link.incarnation) != self.incarnation.as_ref() => {}
            Event::Order(order) => self.obey(*order),
            Event::StepEnded(key, result) => {
                self.jobs.entry(key.job_key()).and_modify(|job| job.step_ended(key.step, result));
                self.attend(key.job_key());
            }
            Event::Stuck(key, pid) => {
                let before = if let Some(pid) = pid { self.stuck.insert(key, pid) } else { self.stuck.remove(&key) };
                if before != pid {
                    self.report_stuck();
                }
            }
            Event::Load(load) => self.send(from_node::Kind::Load(load)),
            Event::Sampled(id, usage) => self.send(from_node::Kind::Sampled(SampleAnswer { id, usage })),
        }
    }

    fn set_complete(&self, is_complete: bool) {
        self.node.directory.listing.send_modify(|listing| listing.is_complete = is_complete);
    }

    fn report_stuck(&mut self) {
        let reason = self
            .stuck
            .first_key_value()
            .map(|(key, pid)| format!("Kill task failed: process {pid} of job {} does not end", key.job));
        self.send(from_node::Kind::Fault(Fault { reason }));
    }

    fn send(&mut self, report: from_node::Kind) {
        // Letting go of the outbox ends the link, and everything is reported again on the next.
        self.link.take_if(|link| link.outbox.try_send(FromNode { kind: Some(report) }).is_err());
    }

    fn adopt(&mut self, incarnation: String, steps: Vec<(StepKey, Uid)>) {
        self.jobs.keys().copied().collect::<Vec<_>>().into_iter().for_each(|key| self.forget(key));
        self.incarnation = Some(incarnation);
        for (key, uid) in steps {
            let inbox = step::spawn(self.node.clone(), key, uid, None);
            let job = self.jobs.entry(key.job_key()).or_default();
            job.steps.insert(key.step, Step::new(inbox));
            job.lenient_until = alarm::now().plus_seconds(RECONNECT_SECONDS);
        }
        for (key, alarm) in self.alarms.load(|key| self.jobs.contains_key(&key)) {
            self.jobs
                .entry(key)
                .and_modify(|job| (job.kill_grace_seconds, job.alarm) = (alarm.kill_grace_seconds, Some(alarm)));
            self.attend(key);
        }
    }

    fn obey(&mut self, order: to_node::Kind) {
        match order {
            to_node::Kind::Assign(assignment) => self.assign(assignment),
            to_node::Kind::Site(_) => {}
            to_node::Kind::Forget(key) => self.forget(key),
            to_node::Kind::Synced(_) => {
                let unwanted: Vec<JobKey> =
                    self.jobs.iter().filter(|(_, job)| !job.is_assigned).map(|(key, _)| *key).collect();
                unwanted.into_iter().for_each(|key| self.forget(key));
                self.set_complete(true);
            }
            to_node::Kind::Signal(delivery) => {
                self.jobs.get(&delivery.key).into_iter().for_each(|job| job.signal(delivery.step, delivery.order))
            }
            to_node::Kind::Sample(request) => {
                match self.jobs.get(&request.key).and_then(|job| job.steps.get(&request.step)) {
                    Some(step) if step.result.is_none() => step.inbox.offer(Message::Sample(request.id)),
                    step => {
                        let usage = step.and_then(|step| Some(step.result.as_ref()?.usage.clone()));
                        self.send(from_node::Kind::Sampled(SampleAnswer { id: request.id, usage }));
                    }
                }
            }
        }
    }

    fn assign(&mut self, Assignment { job: mut record, now, parcels, kill_grace_seconds }: Assignment) {
        let (key, node, steps) = (JobKey::of(&record), &self.node, std::mem::take(&mut record.steps));
        let job = self.jobs.entry(key).or_default();
        (job.is_assigned, job.kill_grace_seconds) = (true, kill_grace_seconds);
        job.clock_offset = now.0.saturating_sub(alarm::now().0);
        // A step that is no longer assigned has been recorded. Dropping its inbox dismisses it.
        job.steps.retain(|id, _| steps.iter().any(|step| step.id == *id));
        let assigned =
            record.started().map(|started| record.time_limit().after(started)).filter(|end| *end != Time::NEVER);
        if job.alarm.as_ref().map(|alarm| alarm.assigned) != assigned {
            let alarm = |assigned| Alarm {
                deadline: alarm::local(assigned, now),
                assigned,
                warning: record.spec.warning,
                kill_grace_seconds,
            };
            job.alarm = assigned.map(alarm);
            self.alarms.save(key, job.alarm.as_ref());
        }
        if let Some(ending) = &record.ending {
            job.stop(ending.state);
            // The controller passes over a node's "clear" for as long as the job has not ended.
            job.is_clear_reported = false;
        }
        let mut parcels: BTreeMap<_, _> = parcels.into_iter().map(|parcel| (parcel.step, parcel.parcel)).collect();
        for step in steps {
            let (id, is_main, stopping) = (step.id, record.main_step() == Some(step.id), step.stopping);
            // A step that somebody cancels by name has no grace, as in Slurm.
            let abrupt = Some(step.stopped_by.is_some());
            job.last_word = job.last_word.or((is_main && step.shares.len() == 1).then_some(id));
            let limit = step.spec.resources.time_limit.filter(|limit| !is_main && limit.seconds().is_some());
            let deadline = limit.map(|limit| alarm::local(limit.after(step.started), now));
            let go = parcels.remove(&id).map(|parcel| Go {
                job: record.clone(),
                step,
                node: node.name.clone(),
                cluster: self.link.as_ref().map(|link| link.cluster.clone()).unwrap_or_default(),
                parcel,
                gateway_socket: node.gateway_socket.as_path().into(),
                controllers: node
                    .helper
                    .status
                    .borrow()
                    .as_ref()
                    .map(|status| status.controllers.clone())
                    .unwrap_or_default(),
                host_cpus: node.host_cpus.clone(),
            });
            match (job.steps.get(&id), go) {
                (Some(known), Some(go)) => known.inbox.offer(Message::Go(go.into())),
                (None, Some(go)) if job.stop.is_none() => {
                    job.steps
                        .insert(id, Step::new(step::spawn(node.clone(), key.step(id), record.uid, Some(go.into()))));
                }
                (None, Some(_)) => node.directory.remove(key.step(id)),
                (_, None) => {}
            }
            if let Some(known) = job.steps.get_mut(&id) {
                known.deadline = deadline;
                stopping
                    .into_iter()
                    .for_each(|state| known.stop(Stop { state, at: alarm::now(), abrupt }, kill_grace_seconds));
            }
        }
        self.attend(key);
    }

    /// Follows the job's clock, and tells the controller what it has not heard.
    fn attend(&mut self, key: JobKey) {
        let Some(job) = self.jobs.get_mut(&key) else { return };
        if job.follow(alarm::now()) {
            self.alarms.save(key, job.alarm.as_ref());
        }
        job.wake.map(|time| self.wakes.remove(&(time, key)));
        job.wake = job.next_wake();
        self.wakes.extend(job.wake.map(|time| (time, key)));
        // Only once it is assigned on this link is it known which of its steps' ends is the job's.
        let news = if job.is_assigned && self.link.is_some() { job.news(key) } else { Vec::new() };
        news.into_iter().for_each(|report| self.send(report));
    }

    fn forget(&mut self, key: JobKey) {
        let Some(job) = self.jobs.remove(&key) else { return };
        job.wake.map(|time| self.wakes.remove(&(time, key)));
        if job.alarm.is_some() {
            self.alarms.save(key, None);
        }
    }
}
