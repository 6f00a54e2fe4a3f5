//! Everything that the scheduler knows. The records are what facts made them; the rest are indexes over the records.

mod apply;
mod audit;
mod components;
mod crontabs;
pub(crate) mod dependency;
mod dependents;
mod names;
mod policy;
mod records;
mod reservations;
mod restore;
mod review;
mod run_times;
mod silence;
mod snapshot;
mod statistics;
mod waiting;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeBounds;

use model::{
    Hold, Job, JobFilter, JobId, JobIdentity, JobState, Node, NodeAllocation, Outcome, OutputStage, Partition, Policy,
    Rates, Receipt, Selector, Time, TimeLimit, Token, Uid,
};

pub use apply::apply;
pub(crate) use components::Consequence;
pub(crate) use policy::includes;
pub use records::Kept;
use records::Records;
pub(crate) use reservations::IndexedReservation;
pub use restore::Restoration;
pub(crate) use waiting::Queued;

use crate::accounting::{Accounting, Counters, Scope};
use crate::nodes::{Hosts, Turn};
use crate::queue::Queue;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// As it was configured.
    pub(crate) settings: Policy,
    /// What `scontrol` made of partitions: None for one that it deleted.
    pub(crate) partitions: BTreeMap<String, Option<Partition>>,
    pub(crate) policy: Policy,
    pub(crate) accounting: Accounting,
    pub(crate) reservations: BTreeMap<String, IndexedReservation>,
    pub(crate) rates: Rates,
    receipts: VecDeque<Receipt>,
    /// How long each user's last jobs ran, in seconds, the latest first.
    recent_runs: BTreeMap<Uid, Vec<u64>>,
    /// The lowest id that has never been given out.
    next_job: JobId,
    jobs: Records,
    pub(crate) arrays: BTreeMap<JobId, Array>,
    /// Of jobs that have left memory, for as long as a job depends on them.
    pub(crate) outcomes: BTreeMap<JobId, Outcome>,
    pub(crate) hosts: Hosts,
    members: model::Members,
    cluster_settings: model::ClusterSettings,
    pub(crate) crontabs: crontabs::Crontabs,
    mail: model::MailQueue,
    epilogs: std::collections::VecDeque<model::OwedEpilog>,

    pub(crate) queue: Queue,
    pub(crate) counters: Counters,
    /// When each pending job becomes eligible or misses its deadline, and when a running one's grace or its wait for
    /// a node is over.
    pub(crate) timers: BTreeSet<(Time, JobId)>,
    /// Jobs that are over and owe their log nothing, by when they ended.
    pub(crate) retired: BTreeSet<(Time, JobId)>,
    /// Jobs that hold nodes.
    pub(crate) active: BTreeSet<JobId>,
    /// Jobs that go ahead of the queue, as they have lost a node.
    recovering: BTreeSet<JobId>,
    dependents: dependents::Dependents,
    /// Jobs whose dependency can now be settled.
    pub(crate) decidable: BTreeSet<JobId>,
    /// Pairs of a heterogeneous job and one of its components.
    component_ids: BTreeSet<(JobId, JobId)>,
    /// Where each heterogeneous job stands in `retired`, by its leader, for all of its components.
    retired_together: BTreeMap<JobId, Time>,
    /// Heterogeneous jobs with components that have yet to follow another's end or requeue.
    pub(crate) out_of_step: BTreeSet<JobId>,
    names: names::Names,
    /// Jobs whose outputs wait for room in the spool, by owner.
    stalled: BTreeSet<(Uid, JobId)>,
    pub(crate) licenses_used: BTreeMap<String, u64>,
    /// How many jobs that are not over mind which others share their nodes, and how many of them have `--exclusive=topo`.
    pub(crate) minding_neighbours: u64,
    pub(crate) minding_segments: u64,
    tokens: BTreeMap<(Uid, Token), JobId>,
}

/// An array with any record in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Array {
    /// As it stands so far.
    pub outcome: Outcome,
    pub members: BTreeSet<JobId>,
    /// The records that stand for one task.
    pub singles: BTreeMap<u32, JobId>,
    /// The others.
    pub groups: BTreeSet<JobId>,
    /// Records that could start. Only the first is in the queue, and not while the throttle holds it back.
    pub ready: BTreeSet<(Reverse<u32>, Option<u32>, JobId)>,
    pub active: u32,
    pub unfinished: u32,
}

impl State {
    pub fn members(&self) -> &model::Members {
        &self.members
    }

    pub fn cluster_settings(&self) -> &model::ClusterSettings {
        &self.cluster_settings
    }

    pub fn mail(&self) -> &model::MailQueue {
        &self.mail
    }

    /// The oldest first.
    pub fn epilogs(&self) -> impl ExactSizeIterator<Item = &model::OwedEpilog> {
        self.epilogs.iter()
    }

    /// How long the node may take to wake.
    pub fn resume_seconds(&self, node: &str) -> u32 {
        self.hosts.resume_seconds(node)
    }

    pub fn next_job(&self) -> JobId {
        self.next_job.max(self.policy.first_job_id).max(JobId(1))
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(id)
    }

    /// In order of id, from the one after `after`. Each takes up its full size until the next [`State::tidy`].
    pub fn jobs_after(&self, after: JobId) -> impl Iterator<Item = &Job> {
        self.jobs.after(after)
    }

    /// Those of these ids, in order and in constant memory, but for other users and states than the filter's.
    pub fn kept(&self, ids: impl RangeBounds<JobId>, filter: &JobFilter) -> impl Iterator<Item = Kept<'_>> {
        self.jobs.kept(ids, |uid, state| filter.may_match(uid, state))
    }

    /// Without keeping it unpacked.
    pub fn peek(&self, id: JobId) -> Option<Cow<'_, Job>> {
        self.jobs.peek(id)
    }

    /// As [`State::scan`], but most plain jobs are left out.
    pub fn scan_unless_plain(&self) -> impl Iterator<Item = Cow<'_, Job>> {
        self.jobs.scan_others()
    }

    /// Every job, in order of id and in constant memory.
    pub fn scan(&self) -> impl Iterator<Item = Cow<'_, Job>> {
        self.jobs.scan(.., |_, _| true)
    }

    /// Those that pass the test, in order of id. Only they take up more memory for it.
    pub fn jobs_where(&self, test: impl Fn(&Job) -> bool) -> impl Iterator<Item = &Job> {
        self.jobs_among(|_, _| true, test)
    }

    /// As [`State::jobs_where`], testing only those whose owner and state are `wanted`.
    pub(crate) fn jobs_among(
        &self,
        wanted: impl Fn(Uid, JobState) -> bool,
        test: impl Fn(&Job) -> bool,
    ) -> impl Iterator<Item = &Job> {
        self.jobs.scan(.., wanted).filter(move |job| test(job)).filter_map(|job| self.job(job.id))
    }

    /// Gives back the memory that looking at many jobs has taken, as [`apply`] does, and readies new jobs for listing.
    pub fn tidy(&mut self) {
        self.jobs.summarise();
        self.jobs.tidy();
    }

    /// Packs at once what [`State::tidy`] would in time, however short the queue is.
    pub fn pack(&mut self) {
        self.jobs.pack();
    }

    /// Whether there are so many jobs that looking at one is likely to unpack it.
    pub(crate) fn packs(&self) -> bool {
        self.jobs.len() >= records::ROOMY
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.hosts.get(name).map(|host| &host.node)
    }

    /// In order of name, from the one after `after`.
    pub fn nodes_after(&self, after: &str) -> impl Iterator<Item = &Node> {
        self.hosts.after(after).map(|host| &host.node)
    }

    /// The jobs that hold the node.
    pub fn jobs_on(&self, node: &str) -> impl Iterator<Item = &Job> {
        self.hosts.get(node).into_iter().flat_map(|host| &host.jobs).filter_map(|id| self.job(*id))
    }

    pub fn licenses_used(&self, name: &str) -> u64 {
        self.licenses_used.get(name).copied().unwrap_or(0)
    }

    pub(crate) fn licenses_in_all(&self, name: &str) -> u64 {
        let total = self.policy.licenses.iter().find(|known| known.name == name).map_or(0, |known| known.count);
        let taken_elsewhere = self.associations().licenses.get(name).map_or(0, |remote| remote.last_deficit);
        total.saturating_sub(taken_elsewhere).into()
    }

    /// The job or array that this token submitted, while it is in memory.
    pub fn submitted_by(&self, uid: Uid, token: Token) -> Option<JobId> {
        self.tokens.get(&(uid, token)).copied()
    }

    /// Whether a dependency on `id` can be settled without its stored outcome.
    pub fn knows(&self, id: JobId) -> bool {
        self.jobs.contains(id) || self.arrays.contains_key(&id) || self.outcomes.contains_key(&id)
    }

    /// Whether nothing of the job, or of the whole array or heterogeneous job, will run any more. False for an id that is not in memory.
    pub fn is_over(&self, id: JobId) -> bool {
        if let Some(array) = self.arrays.get(&id) {
            return array.unfinished == 0;
        }
        self.job(id).is_some_and(Job::is_over) && self.components(id).all(Job::is_over)
    }

    /// How an array's tasks have ended so far, those that have left memory included.
    pub fn array_outcome(&self, id: JobId) -> Option<&Outcome> {
        self.arrays.get(&id).map(|array| &array.outcome)
    }

    /// The records that a selector names, in order of id.
    pub fn select(&self, selector: &Selector) -> Vec<&Job> {
        let Some(array) = self.arrays.get(&selector.job) else {
            let followers = self.components(selector.job).filter(|job| job.is_follower());
            return self.job(selector.job).into_iter().chain(followers).filter(|job| selector.selects(*job)).collect();
        };
        let ids: BTreeSet<&JobId> = match selector.tasks.as_ref().map(|tasks| (tasks.first(), tasks.last())) {
            Some((Some(first), Some(last))) => {
                array.singles.range(first..=last).map(|(_, id)| id).chain(&array.groups).collect()
            }
            Some(_) => BTreeSet::new(),
            None => array.members.iter().collect(),
        };
        ids.into_iter().filter_map(|id| self.job(*id)).filter(|job| selector.selects(*job)).collect()
    }

    /// When `Command::Advance` will next have something to do, unless a command comes first.
    pub fn next_timer(&self) -> Option<Time> {
        let policy = &self.policy;
        let timer = self.timers.first().map(|(time, _)| *time);
        // On the next whole second, so that jobs leave in batches and not with a commit each.
        let expiry = self.retired.first().map(|(ended, _)| ended.plus_seconds(policy.min_job_age_seconds.into()));
        let expiry = expiry.map(|time| Time::from_seconds(time.seconds() + 1));
        let silence = self.next_to_give_up().map(|(due, _)| due);
        let over = self.reservations().map(|reservation| reservation.end).filter(|end| *end != Time::NEVER).min();
        let power = self.hosts.power_timers().next().map(|(time, _)| time);
        let reboot = self.hosts.reboots().find(|(turn, _)| *turn != Turn::Due);
        let reboot = reboot.and_then(|(turn, _)| if let Turn::Away(deadline) = turn { Some(deadline) } else { None });
        [timer, expiry, silence, over, power, reboot, self.next_usage_decay()].into_iter().flatten().min()
    }

    /// An idle cluster has none. One falls on each time that a job may be waiting for: a reservation's start, the
    /// end of an exemption from preemption, and the first moment at which an estimate counts.
    pub(crate) fn next_usage_decay(&self) -> Option<Time> {
        let last = self.accounting.last_decay;
        let period = self.policy.priority.period_seconds;
        let starts = self.reservations().map(|reservation| reservation.start);
        let awaited =
            starts.chain(self.exemption_ends()).chain(self.next_look_at_estimates()).filter(|time| *time > last);
        let is_busy = !(self.active.is_empty() && self.queue.is_empty()) || self.accounting.has_fresh_usage();
        awaited.chain((period > 0).then(|| last.plus_seconds(period.into()))).min().filter(|_| is_busy)
    }

    /// When each running job of a QOS with a `PreemptExemptTime` loses that protection, if any job waits.
    fn exemption_ends(&self) -> impl Iterator<Item = Time> {
        let every_qos = &self.associations().qos;
        let matters = !self.queue.is_empty() && every_qos.values().any(|qos| qos.exempt_seconds > 0);
        let running = matters.then(|| self.active_jobs()).into_iter().flatten().filter(|job| job.is_running());
        running.filter_map(|job| {
            let qos = every_qos.get(job.spec.qos.as_str()).filter(|qos| qos.exempt_seconds > 0)?;
            Some(job.run()?.clock.runs_out(TimeLimit::from_seconds(qos.exempt_seconds.into())))
        })
    }

    /// The running jobs that a limit counts together.
    pub(crate) fn running_in(&self, scope: Scope) -> impl Iterator<Item = &Job> {
        self.counters.get(scope).into_iter().flat_map(|counter| &counter.running).filter_map(|id| self.job(*id))
    }

    /// When an active job's nodes are expected to be free.
    pub(crate) fn expected_end(&self, job: &Job, now: Time) -> Time {
        if job.ending().is_some() {
            return now;
        }
        let grace_over = preemption_of(job).map_or(Time::NEVER, |preemption| preemption.deadline);
        job.runs_out().min(grace_over).min(self.reservation_end(job)).max(now)
    }

    /// When the reservation that the job runs in ends it.
    pub(crate) fn reservation_end(&self, job: &Job) -> Time {
        let reservation = job.spec.resources.reservation.as_ref().and_then(|name| self.reservations.get(name));
        let confining = reservation.filter(|reservation| !reservation.has(model::ReservationFlag::Flexible));
        confining.map_or(Time::NEVER, |reservation| reservation.record.end)
    }

    /// The jobs that hold nodes.
    pub(crate) fn active_jobs(&self) -> impl Iterator<Item = &Job> {
        self.active.iter().filter_map(|id| self.job(*id))
    }

    pub(crate) fn recovering_jobs(&self) -> impl Iterator<Item = &Job> {
        self.recovering.iter().filter_map(|id| self.job(*id))
    }

    /// What must be stored before the job is forgotten: its outcome, and its array's if it is the last of that.
    pub fn outcomes_of(&self, id: JobId) -> Vec<Outcome> {
        let Some(job) = self.job(id) else { return Vec::new() };
        let own = (job.array.is_none() || job.id != job.family()).then(|| outcome(job));
        let array = self.arrays.get(&job.family()).filter(|array| array.members.len() == 1);
        own.into_iter().chain(array.map(|array| array.outcome.clone())).collect()
    }

    pub fn stalled_jobs(&self) -> usize {
        self.stalled.len()
    }

    /// A stalled job of the same owner, if this one's files may travel too. Its outputs would only fill another node.
    pub(crate) fn stalled_ahead_of(&self, job: &Job) -> Option<JobId> {
        job.spec.options.transfer.as_ref()?;
        self.stalled.range((job.uid, JobId(0))..=(job.uid, JobId(u64::MAX))).next().map(|(_, id)| *id)
    }
}

/// Of a job that has been told to make way.
pub(crate) fn preemption_of(job: &Job) -> Option<model::Preemption> {
    job.run()?.preemption
}

/// What the job keeps from others, on one of its nodes: a suspended job's CPUs are free, but its memory is not.
pub(crate) fn held<'a>(job: &Job, on_node: &'a NodeAllocation) -> Cow<'a, NodeAllocation> {
    if job.is_vacated() {
        Cow::Owned(NodeAllocation { node: on_node.node.clone(), ..NodeAllocation::default() })
    } else if job.is_suspended() {
        Cow::Owned(NodeAllocation { cpus: Default::default(), ..on_node.clone() })
    } else {
        Cow::Borrowed(on_node)
    }
}

/// Whether a node that now describes itself so has rebooted, and not for a power-up or under an administrator's eye.
pub(crate) fn has_rebooted(node: &Node, spec: &model::NodeSpec) -> bool {
    // The time of a boot is worked out from two clocks, and so wavers.
    let is_later = spec.booted > node.spec.booted.plus_seconds(5);
    let is_expected = node.power.state != model::PowerState::Awake
        || node.reboot.is_some()
        || node.mark.as_ref().is_some_and(|mark| mark.by.is_some());
    is_later && spec.incarnation != node.spec.incarnation && !is_expected
}

/// Of a job that is over.
pub(crate) fn outcome(job: &Job) -> Outcome {
    let ended = job.ended().unwrap_or_default();
    // What comes after a job counts on its outputs too.
    let lacks_outputs = job.output_stage() == Some(OutputStage::Failed);
    let failure = job.ending().filter(|ending| ending.state != model::JobState::Completed || lacks_outputs);
    Outcome {
        id: job.id,
        uid: job.uid,
        token: job.token,
        started: job.started().unwrap_or(ended),
        ended,
        failed_by: failure.map(|ending| ending.root.unwrap_or(job.id)),
        array: None,
    }
}

/// From when nothing but a lack of room holds the job back, if that is known.
pub(crate) fn opens_at(job: &Job) -> Option<Time> {
    let dependency = job.dependency().map_or(Some(Time(0)), model::Dependency::met)?;
    (job.hold == Hold::None).then(|| dependency.max(job.begin().unwrap_or_default()))
}

/// From when the job can no longer meet its deadline.
pub(crate) fn too_late_at(job: &Job) -> Option<Time> {
    let needed = job.spec.resources.least_time().seconds().unwrap_or(1).saturating_mul(1000);
    job.spec.options.deadline.map(|deadline| Time(deadline.0.saturating_sub_unsigned(needed).saturating_add(1)))
}

/// From when the job takes nodes beneath any number of switches, if it waits for few.
pub(crate) fn switch_wait_ends(job: &Job) -> Option<Time> {
    Some(job.eligible?.plus_seconds(job.spec.resources.hardware.switch_wait()?.into()))
}
