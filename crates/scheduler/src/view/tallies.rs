//! What `scontrol show assoc_mgr` shows: all that the limits are held against.

use std::collections::BTreeSet;

use model::{Tally, Time, TresCount};

use super::fair_share::{minutes, minutes_left};
use crate::accounting::Scope;
use crate::state::State;

/// One for each association and QOS that has jobs or usage, and for each user and account with jobs in a QOS.
pub fn tallies(state: &State, now: Time) -> impl Iterator<Item = Tally> {
    let used = &state.accounting.summary.used;
    let scopes: BTreeSet<Scope> = state.counters.scopes().chain(used.keys().copied()).collect();
    scopes.into_iter().map(move |scope| {
        let (association, qos, user) = match scope {
            Scope::Association(id) => (Some(id), None, None),
            Scope::Qos(id) => (None, Some(id), None),
            Scope::QosUser(id, uid) => (None, Some(id), Some(uid)),
            Scope::QosAccount(id, account) => (Some(account), Some(id), None),
        };
        let counter = state.counters.get(scope);
        let used = used.get(&scope);
        let amounts = counter.into_iter().flat_map(|counter| counter.amounts.iter());
        Tally {
            accruing: state.counters.get(scope).map_or(0, |counter| counter.accruing),
            association,
            qos,
            user,
            running: counter.map_or(0, |counter| counter.running.len() as u64),
            submitted: counter.map_or(0, |counter| counter.submitted),
            in_use: amounts.map(|(name, count)| TresCount { name: name.into(), count }).collect(),
            used_minutes: used.map(minutes).unwrap_or_default(),
            running_minutes: minutes_left(state, scope, now),
            wall_seconds: used.map_or(0.0, |used| used.wall_seconds),
            raw_usage: used.map_or(0.0, |used| used.get(crate::tres::BILLING)),
        }
    })
}
