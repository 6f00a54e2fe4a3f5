//! From the options to the question for dbd, and from its records to the lines that are shown.

use std::collections::BTreeMap;
use std::io;

use model::grammar::constraint::Constraint;
use model::{IndexSet, Job, JobId, JobState, Selector, Step, Time, TimeLimit, Uid};
use wire::{AccountsQuery, AccountsRecord};

use super::line::{self, Line};
use super::options::Options;
use crate::{Error, times};

/// The question, with the defaults for whose jobs and for the time window.
///
/// "Now" is left open, so that a host whose clock is behind still sees the job that it has just submitted.
pub fn query(options: &Options, me: Uid, now: Time, midnight: Time) -> Result<AccountsQuery, Error> {
    let mut filter = options.filter.clone();
    let (by_id, by_state) = (!filter.jobs.is_empty(), !filter.states.is_empty());
    if filter.users.is_empty() && !(options.all_users || by_id || me == Uid::ROOT) {
        filter.users.push(me);
    }
    let (since, until) = match (options.since, options.until) {
        (Some(since), None) if by_state => (since, Some(since)),
        (Some(since), until) => (since, until),
        (None, until) if by_id => (Time(0), until),
        (None, None) if by_state => (Time::NEVER, None),
        (None, until) => (if by_state { now } else { midnight }, until),
    };
    if since != Time::NEVER && since.seconds() > until.unwrap_or(now).seconds() {
        let (since, until) = (times::show(since), times::show(until.unwrap_or(now)));
        return Err(Error::failed(format!("Start time ({since}) requested is after end time ({until}).")));
    }
    Ok(AccountsQuery {
        filter,
        after: None,
        since: Some(since),
        // To the end of its second, as times are shown without their fractions.
        until: until.map(|until| Time(until.plus_seconds(1).0 - 1)),
        allocations_only: options.allocations,
        duplicates: options.duplicates,
        clusters: options.clusters.clone(),
        all_clusters: options.all_clusters,
    })
}

/// Whether the options ask for jobs that ended in one second, which is Slurm's default and seldom what is meant.
pub fn is_one_moment(options: &Options) -> bool {
    let ends = |state: &JobState| !matches!(state, JobState::Pending | JobState::Running | JobState::Suspended);
    let Options { filter, since, until, .. } = options;
    until.is_none() && (since.is_some() || filter.jobs.is_empty()) && filter.states.iter().any(ends)
}

/// Applies the options that dbd knows nothing of.
pub struct Sieve<'o> {
    options: &'o Options,
    selectors: BTreeMap<JobId, Vec<&'o Selector>>,
}

impl<'o> Sieve<'o> {
    pub fn new(options: &'o Options) -> Self {
        let mut selectors: BTreeMap<JobId, Vec<&Selector>> = BTreeMap::new();
        options.filter.jobs.iter().for_each(|selector| selectors.entry(selector.job).or_default().push(selector));
        Self { options, selectors }
    }

    /// Calls `show` with each of the record's lines.
    pub fn lines(
        &self,
        record: AccountsRecord,
        now: Time,
        mut show: impl FnMut(&Line<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let AccountsRecord { cluster, mut job, usage, continued } = record;
        let ids = [Some(job.id), Some(job.family()).filter(|family| *family != job.id)];
        let near = ids.iter().flatten().filter_map(|id| self.selectors.get(id)).flatten().copied();
        let selectors: Vec<&Selector> = near.filter(|selector| selector.selects(&job)).collect();
        narrow(&mut job, &selectors);
        let style = &self.options.style;
        let own = Line { cluster: &cluster, job: &job, step: None, usage: Some(&usage), now, style };
        if !self.passes(&own) {
            return Ok(());
        }
        let whole = selectors.is_empty() || selectors.iter().any(|selector| selector.step.is_none());
        if !continued && (whole || self.options.allocations) {
            match job.array.as_ref().filter(|array| self.options.each_task && !array.single) {
                Some(array) => {
                    let mut one = job.clone();
                    for task in array.tasks.iter() {
                        keep_tasks(&mut one, IndexSet::single(task));
                        show(&Line { job: &one, ..own })?;
                    }
                }
                None => show(&own)?,
            }
        }
        let named = |step: &Step| whole || selectors.iter().any(|selector| selector.step == Some(step.id));
        for step in job.steps.iter().filter(|step| named(step) && self.step_passes(step)) {
            let usage = Some(&step.result.usage).filter(|usage| step.ended.is_some() && usage.peak_node.is_some());
            show(&Line { step: Some(step), usage, ..own })?;
        }
        Ok(())
    }

    fn passes(&self, line: &Line<'_>) -> bool {
        let (options, job) = (self.options, line.job);
        let limits = match (options.min_time, options.max_time) {
            (Some(limit), None) => Some(limit..=limit),
            (least, most) => most.map(|most| least.unwrap_or(TimeLimit::from_seconds(1))..=most),
        };
        let asks_for = |feature: &String| {
            let constraint = job.spec.resources.constraint.as_ref().and_then(|text| text.parse::<Constraint>().ok());
            constraint.is_some_and(|constraint| constraint.features().contains(&feature.as_str()))
        };
        options.nodes.as_ref().is_none_or(|range| range.contains(&line.allocated().nodes))
            && options.cpus.as_ref().is_none_or(|range| range.contains(&line.allocated().cpus))
            && limits.is_none_or(|limits| limits.contains(&job.time_limit()))
            && options.features.iter().all(asks_for)
            && (options.flags.is_empty() || line::flag(job).is_some_and(|flag| options.flags.contains(&flag)))
            && (options.reasons.is_empty() || options.reasons.contains(&line::reason(job, line.now)))
    }

    fn step_passes(&self, step: &Step) -> bool {
        let nodes = &self.options.filter.nodes;
        let inside = |(since, until)| step.started <= until && step.ended.is_none_or(|ended| ended >= since);
        (nodes.is_empty() || step.nodes().any(|node| nodes.iter().any(|wanted| wanted == node)))
            && self.options.style.window.is_none_or(inside)
    }
}

/// A record that stands for several tasks shows only those that were asked about.
fn narrow(job: &mut Job, selectors: &[&Selector]) {
    let Some(array) = job.array.as_ref().filter(|array| !array.single && !selectors.is_empty()) else { return };
    let mut asked = IndexSet::default();
    for selector in selectors {
        let Some(tasks) = &selector.tasks else { return };
        asked.add(tasks);
    }
    keep_tasks(job, asked.intersection(&array.tasks));
}

fn keep_tasks(job: &mut Job, tasks: IndexSet) {
    if let Some(array) = &mut job.array {
        (array.single, array.tasks) = (tasks.len() == 1, tasks);
    }
}
