//! Views of made-up jobs, for the tests of what the commands print.

use std::sync::Arc;

use api::{Audience, JobSpecView, JobView, JobViews};
use model::{Job, Phase, Run};

pub fn spec_mut(job: &mut JobView) -> &mut JobSpecView {
    Arc::make_mut(&mut job.spec)
}

/// With the states, time limit and exit that the controller would have worked out from its run and its ending.
pub fn as_served(view: &JobView) -> JobView {
    let run = view
        .run
        .clone()
        .map(|run| Box::new(Run { clock: run.clock, holding: run.holding.iter().collect(), ..Run::default() }));
    let mut job = Job { phase: Phase::new(run, view.ending.clone().map(Box::new)), ..Job::default() };
    job.spec.component = view.spec.component;
    job.spec.resources = view.spec.resources.clone();
    let JobView { state, recorded_state, time_limit, exit, .. } = JobViews::default().of(&job, Audience::Owner);
    JobView { state, recorded_state, time_limit, exit, ..view.clone() }
}
