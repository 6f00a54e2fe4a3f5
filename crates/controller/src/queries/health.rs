//! The commit loop's part of `stokehold status`. The links add what they know of the hosts.

use std::time::Duration;

use api::Health;
use model::grammar::duration;
use model::{Caller, JobIdentity};
use scheduler::Viewer;

use crate::clock::Now;
use crate::decider::Decider;

/// dbd saves a commit within a fraction of a second.
const ACCOUNTS_DELAY: Duration = Duration::from_secs(10);
/// A stage takes a second or two, and waits a minute for a slow node.
const ROTATION_STAGE_SECONDS: u64 = 120;
const NAMED_JOBS: usize = 10;

pub fn describe(decider: &Decider, caller: &Caller) -> Health {
    let now = Now::read();
    let state = decider.state();
    let mut faults = Vec::new();
    let accounting = &decider.consumers.accounting;
    let delay = accounting.delay(now);
    if accounting.is_connected() && delay > ACCOUNTS_DELAY {
        let delay = duration::brief(delay.as_secs());
        faults.push(format!("dbd is {delay} behind, by {} commits; see its log", accounting.backlog()));
    }
    if let Some(rotation) = &state.members().rotation
        && now.wall.seconds_since(rotation.since) > ROTATION_STAGE_SECONDS
    {
        faults.push(format!("the rotation of the CA has stopped at {}; see `stokehold ca show`", rotation.stage));
    }
    for (why, jobs) in Viewer::new(state, now.wall).for_reader(caller).stranded() {
        let mut named: Vec<String> = jobs.iter().take(NAMED_JOBS).map(|job| job.label()).collect();
        named.extend((jobs.len() > NAMED_JOBS).then(|| "and more".to_owned()));
        faults.push(format!("job {} is stranded: {why}", named.join(", ")));
    }
    faults.extend(decider.consumers.job_programs.faults(state, state.is_operator(caller.uid)));
    Health { faults, ..Health::default() }
}
