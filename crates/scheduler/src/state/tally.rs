//! How many jobs, and how much of each resource, every association and QOS has at present.

mod census;

use std::collections::{BTreeMap, BTreeSet};

use model::{Job, JobId, JobSpec, Policy, Uid};

use super::Books;
use super::apply::toggle;
use crate::tres::{Amounts, shifted};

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
        let (account, qos) = (spec.account().to_owned(), spec.qos().to_owned());
        Self { uid, account, partition: spec.association_partition.clone(), qos }
    }

    pub fn of(job: &Job) -> Self {
        Self::new(job.uid, &job.spec)
    }
}

/// Jobs that a limit counts together, by the ids of associations and QOS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pot {
    /// With all beneath it.
    Association(u32),
    Qos(u32),
    QosUser(u32, Uid),
    QosAccount(u32, u32),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    /// Those that wait or run. An array's tasks count one each.
    pub submitted: u64,
    pub running: BTreeSet<JobId>,
    pub amounts: Amounts,
}

impl Tally {
    fn shift(&mut self, other: &Self, present: bool) {
        self.submitted = shifted(self.submitted, other.submitted, present);
        other.running.iter().for_each(|id| toggle(&mut self.running, *id, present));
        self.amounts.shift(&other.amounts, present);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tallies {
    /// By payer and partition, which no change of the roster moves: such a change costs these, and not the jobs.
    leaves: BTreeMap<(Payer, String), (Tally, Vec<Pot>)>,
    pots: BTreeMap<Pot, Tally>,
}

/// The one that it runs in, or else the first that it may run in.
pub fn counted_partition(job: &Job) -> &str {
    job.run.as_ref().map(|run| &run.partition).or(job.spec.resources.partitions.first()).map_or("", String::as_str)
}

impl Tallies {
    pub fn get(&self, pot: Pot) -> Option<&Tally> {
        self.pots.get(&pot)
    }

    /// Of the jobs that are not over.
    pub fn payers(&self) -> impl Iterator<Item = (&Payer, &Tally)> {
        self.leaves.iter().map(|((payer, _), (tally, _))| (payer, tally))
    }

    pub fn count(&mut self, job: &Job, present: bool, books: &Books, policy: &Policy) {
        if job.ending.as_ref().is_some_and(|ending| ending.requeue.is_none()) {
            return;
        }
        let mut own = Tally { submitted: job.array.as_ref().map_or(1, |part| part.tasks.len()), ..Tally::default() };
        if job.is_running() {
            (own.running, own.amounts) = (BTreeSet::from([job.id]), Amounts::of_job(job));
        }
        let key = (Payer::of(job), counted_partition(job).to_owned());
        let (mut tally, pots) =
            self.leaves.remove(&key).unwrap_or_else(|| (Tally::default(), books.pots(policy, &key.0, &key.1)));
        tally.shift(&own, present);
        for pot in &pots {
            let sum = self.pots.entry(*pot).or_default();
            sum.shift(&own, present);
            if sum.submitted == 0 {
                self.pots.remove(pot);
            }
        }
        if tally.submitted > 0 {
            self.leaves.insert(key, (tally, pots));
        }
    }

    /// After a change of the roster or of a partition's QOS.
    pub fn regroup(&mut self, books: &Books, policy: &Policy) {
        self.pots.clear();
        for ((payer, partition), (tally, pots)) in &mut self.leaves {
            *pots = books.pots(policy, payer, partition);
            pots.iter().for_each(|pot| self.pots.entry(*pot).or_default().shift(tally, true));
        }
    }
}
