//! The limits of associations and QOS.
//!
//! Of two limits of one kind, the partition's QOS comes before the job's, and that before the association's, as in
//! Slurm. But a Grp limit of an association always holds, so no QOS lets an account pass what it was given.

mod allowance;
mod reason;

use std::collections::BTreeMap;

use model::{AssociationKey, Job, Limit, LimitKind, Qos, QosFlag};

pub use allowance::{Allowance, Limits, Planned};

use crate::accounting::{Payer, Scope, counted_partition, minutes_used};
use crate::state::State;
use crate::tres;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Qos(&'a Qos),
    Association(&'a AssociationKey),
}

/// A limit that holds for a job, with the jobs that it counts together.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    pub limit: &'a Limit,
    pub source: Source<'a>,
    pub scope: Scope,
}

/// In the limit's own unit, but in seconds for MaxWall.
#[derive(Clone, Copy)]
pub struct Breach<'a> {
    pub binding: Binding<'a>,
    pub used: u64,
    pub asked: u64,
}

fn is_per_job(kind: LimitKind) -> bool {
    use LimitKind::{MaxTresMinsPerJob, MaxTresPerJob, MaxTresPerNode, MaxWall, MinTresPerJob};
    matches!(kind, MaxTresPerJob | MaxTresPerNode | MaxTresMinsPerJob | MaxWall | MinTresPerJob)
}

fn is_on_submissions(kind: LimitKind) -> bool {
    matches!(kind, LimitKind::GrpSubmitJobs | LimitKind::MaxSubmitJobs | LimitKind::MaxSubmitJobsPerAccount)
}

/// Those that bear on a job's start. Those about one job alone come first, as no wait mends them.
pub fn bindings<'a>(state: &'a State, payer: &Payer, partition: &str) -> Vec<Binding<'a>> {
    let mut all = all_bindings(state, payer, partition);
    all.retain(|binding| !binding.limit.kind.is_on_accrual());
    all.sort_by_key(|binding| !is_per_job(binding.limit.kind));
    all
}

pub fn accrual_bindings<'a>(state: &'a State, payer: &Payer, partition: &str) -> Vec<Binding<'a>> {
    let mut all = all_bindings(state, payer, partition);
    all.retain(|binding| binding.limit.kind.is_on_accrual());
    all
}

fn all_bindings<'a>(state: &'a State, payer: &Payer, partition: &str) -> Vec<Binding<'a>> {
    let accounting = &state.accounting;
    let mut all = Vec::<Binding<'a>>::new();
    if !accounting.summary.has_limits {
        return all;
    }
    let is_set = |all: &[Binding<'_>], limit: &Limit| {
        all.iter().any(|first| (first.limit.kind, &first.limit.tres) == (limit.kind, &limit.tres))
    };
    for qos in accounting.qos_of(&state.policy, payer, partition) {
        for limit in &qos.limits {
            let scope = match limit.kind {
                LimitKind::MaxJobs
                | LimitKind::MaxSubmitJobs
                | LimitKind::MaxTresPerUser
                | LimitKind::MaxJobsAccrue => Scope::QosUser(qos.id, payer.uid),
                LimitKind::MaxJobsPerAccount
                | LimitKind::MaxSubmitJobsPerAccount
                | LimitKind::MaxTresPerAccount
                | LimitKind::MaxJobsAccruePerAccount => Scope::QosAccount(qos.id, accounting.account_id(payer)),
                _ => Scope::Qos(qos.id),
            };
            if !is_set(&all, limit) {
                all.push(Binding { limit, source: Source::Qos(qos), scope });
            }
        }
    }
    // No association has the id 0, so a user who is not enrolled yet has no jobs.
    let own =
        Scope::Association(accounting.home(payer).filter(|home| home.key.user.is_some()).map_or(0, |home| home.id));
    for association in accounting.lineage(payer) {
        let source = Source::Association(&association.key);
        for limit in &association.limits {
            if !limit.kind.is_inherited() {
                all.push(Binding { limit, source, scope: Scope::Association(association.id) });
            } else if !is_set(&all, limit) {
                all.push(Binding { limit, source, scope: own });
            }
        }
    }
    all
}

/// The jobs that one command has brought under limits on submissions so far, which the state does not show yet.
#[derive(Default)]
pub struct Arrivals(BTreeMap<Scope, u64>);

impl Arrivals {
    /// Counts the job, unless it would pass such a limit in any of its partitions. `own` count it already.
    pub fn admit<'a>(&mut self, state: &'a State, job: &Job, own: &[Scope]) -> Result<(), Breach<'a>> {
        let payer = Payer::of(job);
        let asked = job.array.as_ref().map_or(1, |part| part.tasks.len());
        let all = job.spec.resources.partitions.iter().flat_map(|partition| bindings(state, &payer, partition));
        for binding in all.filter(|binding| is_on_submissions(binding.limit.kind) && !own.contains(&binding.scope)) {
            let arrived = self.0.get(&binding.scope).copied().unwrap_or(0);
            let used = state.counters.get(binding.scope).map_or(0, |counter| counter.submitted) + arrived;
            if used + asked > binding.limit.value {
                return Err(Breach { binding, used, asked });
            }
        }
        let scopes = state.accounting.scopes(&state.policy, &payer, counted_partition(job));
        for scope in scopes.into_iter().filter(|scope| !own.contains(scope)) {
            *self.0.entry(scope).or_default() += asked;
        }
        Ok(())
    }
}

/// The limit on what has been used that a running job has reached.
pub fn exhausted<'a>(state: &'a State, job: &Job) -> Option<Breach<'a>> {
    bindings(state, &Payer::of(job), &job.run()?.partition).into_iter().find_map(|binding| {
        let used = minutes_used(state.accounting.summary.used.get(&binding.scope), binding.limit)?;
        let uses = binding.limit.tres.as_ref().is_none_or(|tres| tres::of_job(job).get(tres) > 0);
        (uses && used >= binding.limit.value).then_some(Breach { binding, used, asked: 0 })
    })
}

impl Breach<'_> {
    /// Whether the job would pass the limit even if no other ran.
    pub fn is_lasting(&self) -> bool {
        let limit = self.binding.limit;
        is_per_job(limit.kind) || (self.asked > limit.value && limit.kind != LimitKind::GrpWall)
    }

    /// Whether such a job is refused, rather than left to wait for the limit to be raised.
    pub fn denies(&self, state: &State, job: &Job) -> bool {
        let all = state.accounting.qos_of(&state.policy, &Payer::of(job), counted_partition(job));
        all.iter().any(|qos| qos.has(QosFlag::DenyOnLimit))
    }
}
