//! How many jobs, and how much of each resource, every association and QOS has at present.

use std::collections::{BTreeMap, BTreeSet};

use model::{Job, JobId, JobSpec, Policy, Time, Tres, Uid};

use super::Accounting;
use crate::index::{shifted, toggle};
use crate::tres;

/// Whom a job is charged to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Payer {
    pub uid: Uid,
    pub account: String,
    /// Of an association that is for one partition.
    pub partition: Option<String>,
    pub qos: String,
}

impl Payer {
    pub fn new(uid: Uid, spec: &JobSpec) -> Self {
        let account = spec.account.as_str().to_owned();
        let qos = spec.qos.as_str().to_owned();
        Self { uid, account, partition: spec.association_partition.clone(), qos }
    }

    pub fn of(job: &Job) -> Self {
        Self::new(job.uid, &job.spec)
    }
}

/// Jobs that a limit counts together, by the ids of associations and QOS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// With all beneath it.
    Association(u32),
    Qos(u32),
    QosUser(u32, Uid),
    QosAccount(u32, u32),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counter {
    /// Those that wait or run. An array's tasks count one each.
    pub submitted: u64,
    /// Of those that wait, the ones whose age counts against an accrue limit.
    pub accruing: u64,
    pub running: BTreeSet<JobId>,
    pub amounts: Tres,
}

impl Counter {
    fn shift(&mut self, other: &Self, present: bool) {
        self.submitted = shifted(self.submitted, other.submitted, present);
        self.accruing = shifted(self.accruing, other.accruing, present);
        for id in &other.running {
            toggle(&mut self.running, *id, present);
        }
        tres::shift(&mut self.amounts, &other.amounts, present);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counters {
    /// By payer and partition, which no change of the associations moves: such a change costs these, and not the jobs.
    leaves: BTreeMap<(Payer, String), (Counter, Vec<Scope>)>,
    scopes: BTreeMap<Scope, Counter>,
    /// The jobs that wait for room under an accrue limit, by when they became eligible.
    awaiting_accrual: BTreeMap<(Payer, String), BTreeSet<(Time, JobId)>>,
}

/// The one that it runs in, or else the first that it may run in.
pub fn counted_partition(job: &Job) -> &str {
    job.run().map(|run| &run.partition).or(job.spec.resources.partitions.first()).map_or("", String::as_str)
}

impl Counters {
    pub fn get(&self, scope: Scope) -> Option<&Counter> {
        self.scopes.get(&scope)
    }

    /// Those that have jobs.
    pub fn scopes(&self) -> impl Iterator<Item = Scope> {
        self.scopes.keys().copied()
    }

    /// Of the jobs that are not over.
    pub fn payers(&self) -> impl Iterator<Item = (&Payer, &Counter)> {
        self.leaves.iter().map(|((payer, _), (counter, _))| (payer, counter))
    }

    /// Likewise, by the partition that they are counted in.
    pub fn partitions(&self) -> impl Iterator<Item = (&str, &Counter)> {
        self.leaves.iter().map(|((_, partition), (counter, _))| (partition.as_str(), counter))
    }

    /// By payer and partition.
    pub fn awaiting_accrual(&self) -> impl Iterator<Item = (&Payer, &str, &BTreeSet<(Time, JobId)>)> {
        self.awaiting_accrual.iter().map(|((payer, partition), jobs)| (payer, partition.as_str(), jobs))
    }

    fn await_accrual(&mut self, job: &Job, present: bool) {
        let key = (Payer::of(job), counted_partition(job).to_owned());
        let mut jobs = self.awaiting_accrual.remove(&key).unwrap_or_default();
        toggle(&mut jobs, (job.eligible.unwrap_or_default(), job.id), present);
        if !jobs.is_empty() {
            self.awaiting_accrual.insert(key, jobs);
        }
    }

    pub fn count(&mut self, job: &Job, present: bool, accounting: &Accounting, policy: &Policy) {
        if job.ending().is_some_and(|ending| ending.requeue.is_none()) {
            return;
        }
        let mut own =
            Counter { submitted: job.array.as_ref().map_or(1, |part| part.tasks.len()), ..Counter::default() };
        match job.accrues.filter(|_| job.is_pending()) {
            Some(Time::NEVER) => self.await_accrual(job, present),
            Some(_) => own.accruing = own.submitted,
            None => {}
        }
        if job.is_running() {
            own.running = BTreeSet::from([job.id]);
            own.amounts = tres::of_job(job);
            // Or other jobs could use up the room that the limits have for its replacements.
            for lost in job.node_history().vacancies() {
                own.amounts.add(&tres::of(std::slice::from_ref(&lost.on_node), &[]));
            }
        }
        self.shift(job, &own, present, accounting, policy);
    }

    /// Enters so many jobs that wait, and are charged as this one is.
    pub fn count_waiting(&mut self, like: &Job, jobs: u64, accounting: &Accounting, policy: &Policy) {
        self.shift(like, &Counter { submitted: jobs, ..Counter::default() }, true, accounting, policy);
    }

    fn shift(&mut self, job: &Job, own: &Counter, present: bool, accounting: &Accounting, policy: &Policy) {
        let key = (Payer::of(job), counted_partition(job).to_owned());
        let (mut counter, scopes) =
            self.leaves.remove(&key).unwrap_or_else(|| (Counter::default(), accounting.scopes(policy, &key.0, &key.1)));
        counter.shift(own, present);
        for scope in &scopes {
            let sum = self.scopes.entry(*scope).or_default();
            sum.shift(own, present);
            if sum.submitted == 0 {
                self.scopes.remove(scope);
            }
        }
        if counter.submitted > 0 {
            self.leaves.insert(key, (counter, scopes));
        }
    }

    /// After a change of the associations or of a partition's QOS.
    pub fn regroup(&mut self, accounting: &Accounting, policy: &Policy) {
        self.scopes.clear();
        for ((payer, partition), (counter, scopes)) in &mut self.leaves {
            *scopes = accounting.scopes(policy, payer, partition);
            for scope in scopes.iter() {
                self.scopes.entry(*scope).or_default().shift(counter, true);
            }
        }
    }
}
