//! `simulate --rules`: what a `job_submit.lua` makes of the jobs.

use std::collections::BTreeMap;

use model::associations::Associations;
use model::{Arrival, Caller, Payload, SnapshotHead, Text};
use rules::{Call, Site};

use super::error::SimulateError;
use crate::error::say;

/// The kinds of outcome that are told, the commonest first.
const TOLD: usize = 20;

/// The jobs that the rules let in, as they leave them. The accounts keep no scripts, so each has an empty one.
pub fn screen(rules: &str, cluster: &SnapshotHead, arrivals: Vec<Arrival>) -> Result<Vec<Arrival>, SimulateError> {
    rules::run(&Call::check(rules)).map_err(SimulateError::Rules)?;
    let associations: Associations = cluster.associations.iter().flat_map(|it| it.entries.iter().cloned()).collect();
    let mut counts = BTreeMap::<String, u64>::new();
    let mut admitted = Vec::new();
    for mut arrival in arrivals {
        let caller = Caller { uid: arrival.uid, ..Caller::default() };
        let site = Site::new(&caller, arrival.request.account.as_deref(), &cluster.policy.partitions, &associations);
        let mut payload = Payload { script: Some(b"#!/bin/sh\n".to_vec()), ..Payload::default() };
        let call = Call::submit(rules, &caller, &site, &arrival.request, Some(&payload));
        let outcome = rules::run(&call).map_err(SimulateError::Rules)?;
        outcome.amend_request(&mut arrival.request, Some(&mut payload)).map_err(SimulateError::Rules)?;
        for change in outcome.describe_changes() {
            *counts.entry(format!("set {change}")).or_default() += 1;
        }
        match outcome.refusal() {
            Some(refusal) => *counts.entry(format!("refused: {}", Text::from(refusal.detail))).or_default() += 1,
            None => admitted.push(arrival),
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, jobs)| std::cmp::Reverse(*jobs));
    for (what, jobs) in counts.into_iter().take(TOLD) {
        say("stokehold", format_args!("for {jobs} of the jobs, the rules {what}"));
    }
    Ok(admitted)
}
