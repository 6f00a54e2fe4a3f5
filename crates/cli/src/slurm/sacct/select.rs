//! From the options to the question for dbd, and from its records to the lines that are shown.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use api::{AccountsQuery, AccountsRecord, Client, StartAfterEnd, StepView, Window};
use model::grammar::constraint::Constraint;
use model::{IndexSet, JobFilter, JobId, JobIdentity, JobState, Selector, Time, TimeLimit, Uid};

use super::error::SacctError;
use super::line::{self, Line, Style};
use super::options::Options;
use crate::{Error, times};

/// The question, with the defaults for whose jobs and for the time window.
pub fn query(options: &Options, me: Uid, now: Time, midnight: Time) -> Result<AccountsQuery, Error> {
    let mut filter = options.filter.clone();
    if filter.users.is_empty() && filter.jobs.is_empty() && !options.all_users && me != Uid::ROOT {
        filter.users.push(me);
    }
    let asked = Window { since: options.since, until: options.until };
    let Window { since, until } =
        asked.completed(&filter, now, midnight).map_err(|StartAfterEnd { since, until }| {
            SacctError::StartAfterEnd { since: times::show(since), until: times::show(until) }
        })?;
    Ok(AccountsQuery {
        filter,
        since,
        until,
        allocations_only: options.allocations,
        duplicates: options.duplicates,
        clusters: options.clusters.clone(),
        all_clusters: options.all_clusters,
        ..AccountsQuery::default()
    })
}

/// `--whole-hetjob`: asks for the same jobs by their ids, with all of their components. False if that changes nothing.
pub fn widen_to_whole_jobs(query: &mut AccountsQuery) -> Result<bool, Error> {
    let mut jobs = Vec::new();
    let mut leaders = BTreeSet::new();
    let first = AccountsQuery { allocations_only: true, ..query.clone() };
    Client::default().read_accounts(first, |page| -> Result<(), Error> {
        for job in page.records.iter().map(|record| &record.job) {
            match job.component() {
                Some(component) => drop(leaders.insert(component.leader)),
                None => jobs.push(job.selector()),
            }
        }
        Ok(())
    })?;
    if leaders.is_empty() {
        return Ok(false);
    }
    jobs.extend(leaders.into_iter().map(Selector::of));
    query.filter = JobFilter { jobs, ..JobFilter::default() };
    Ok(true)
}

/// Whether the options ask for jobs that ended in one second, which is Slurm's default and seldom what is meant.
pub fn is_one_moment(options: &Options) -> bool {
    let ends = |state: &JobState| !matches!(state, JobState::Pending | JobState::Running | JobState::Suspended);
    let Options { filter, since, until, .. } = options;
    until.is_none() && (since.is_some() || filter.jobs.is_empty()) && filter.states.iter().any(ends)
}

/// Applies the options that dbd knows nothing of.
pub struct LineFilter<'o> {
    options: &'o Options,
    selectors: BTreeMap<JobId, Vec<&'o Selector>>,
}

impl<'o> LineFilter<'o> {
    pub fn new(options: &'o Options) -> Self {
        let mut selectors: BTreeMap<JobId, Vec<&Selector>> = BTreeMap::new();
        for selector in &options.filter.jobs {
            selectors.entry(selector.job).or_default().push(selector);
        }
        Self { options, selectors }
    }

    /// Calls `show` with each of the record's lines.
    pub fn lines(
        &self,
        record: AccountsRecord,
        now: Time,
        style: &Style,
        mut show: impl FnMut(&Line<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let AccountsRecord { cluster, mut job, usage, continued, cost, .. } = record;
        let ids = [Some(job.id), Some(job.family()).filter(|family| *family != job.id)];
        let near = ids.iter().flatten().filter_map(|id| self.selectors.get(id)).flatten().copied();
        let selectors: Vec<&Selector> = near.filter(|selector| selector.selects(&job)).collect();
        let is_by_its_leader = |selector: &&Selector| selector.component.is_none() && selector.job != job.id;
        let is_unnamed = job.is_follower() && !selectors.is_empty() && selectors.iter().all(is_by_its_leader);
        if is_unnamed && self.options.whole_hetjob == Some(false) {
            return Ok(());
        }
        job.narrow(selectors.iter().copied());
        let own = Line { usage: Some(&usage), cost, ..Line::of(&cluster, &job, now, style) };
        if !self.passes(&own) {
            return Ok(());
        }
        let whole = selectors.is_empty() || selectors.iter().any(|selector| selector.step.is_none());
        if !continued && (whole || self.options.allocations) {
            match job.array.as_ref().filter(|array| self.options.each_task && !array.single) {
                Some(array) => {
                    let mut one = job.clone();
                    for task in array.tasks.iter() {
                        one.keep_tasks(IndexSet::single(task));
                        show(&Line { job: &one, ..own })?;
                    }
                }
                None if self.options.duplicates && job.resized().is_some() => {
                    for period in &job.periods() {
                        // What it used and cost is known only for the attempt as a whole.
                        let is_last = period.recorded_state != JobState::Resizing;
                        let earlier = Line::of(&cluster, period, now, style);
                        show(&if is_last { Line { job: period, ..own } } else { earlier })?;
                    }
                }
                None => show(&own)?,
            }
        }
        let named = |step: &StepView| whole || selectors.iter().any(|selector| selector.step == Some(step.id));
        for step in job.steps.iter().filter(|step| named(step) && self.step_passes(step)) {
            let usage = Some(&step.result.usage).filter(|usage| step.ended.is_some() && usage.peak_node.is_some());
            show(&Line { step: Some(step), usage, ..own })?;
        }
        Ok(())
    }

    fn passes(&self, line: &Line<'_>) -> bool {
        let options = self.options;
        let job = line.job;
        let limits = match (options.min_time, options.max_time) {
            (Some(limit), None) => Some(limit..=limit),
            (least, most) => most.map(|most| least.unwrap_or(TimeLimit::from_seconds(1))..=most),
        };
        let asks_for = |feature: &String| {
            let constraint = job.spec.resources.constraint.as_ref().and_then(|text| text.parse::<Constraint>().ok());
            constraint.is_some_and(|constraint| constraint.features().contains(&feature.as_str()))
        };
        let association = || line.style.ids.association(line.cluster, job);
        options.nodes.as_ref().is_none_or(|range| range.contains(&line.allocated().nodes))
            && options.cpus.as_ref().is_none_or(|range| range.contains(&line.allocated().cpus))
            && limits.is_none_or(|limits| limits.contains(&job.time_limit))
            && (options.associations.is_empty() || association().is_some_and(|id| options.associations.contains(&id)))
            && options.features.iter().all(asks_for)
            && (options.flags.is_empty() || line::flag(job).is_some_and(|flag| options.flags.contains(&flag)))
            && (options.reasons.is_empty() || options.reasons.contains(&job.last_reason(line.now)))
    }

    fn step_passes(&self, step: &StepView) -> bool {
        let nodes = &self.options.filter.nodes;
        let inside = |(since, until)| step.started <= until && step.ended.is_none_or(|ended| ended >= since);
        (nodes.is_empty() || step.allocation.node_names().any(|node| nodes.iter().any(|wanted| wanted == node)))
            && self.options.style.window.is_none_or(inside)
    }
}

#[cfg(test)]
mod tests {
    use api::{JobView, RunView};
    use model::{Allocation, ArrayPart, Ending, JobKind, Megabytes, NodeAllocation, RunClock, StepId, Text};

    use super::*;
    use crate::getopt;
    use crate::slurm::sacct::fields::FIELDS;
    use crate::slurm::sacct::format;
    use crate::slurm::sacct::options::OPTIONS;
    use crate::testing::spec_mut;

    const NOW: Time = Time(9_000_000);
    const MIDNIGHT: Time = Time(1000);

    fn options(words: &str) -> Options {
        let mut options = Options::default();
        getopt::parse("sacct", OPTIONS, &mut options, words.split_whitespace().map(Text::from).collect()).unwrap();
        options
    }

    fn shown(words: &str, style: &Style, job: &JobView) -> String {
        let options = options(words);
        let mut lines = Vec::new();
        let columns = format::columns(&options.formats.join(","), FIELDS).unwrap();
        let record = AccountsRecord { job: crate::testing::as_served(job), ..AccountsRecord::default() };
        let show = |line: &Line<'_>| {
            lines.push(columns.iter().map(|column| (column.field)(line)).collect::<Vec<_>>().join("|"));
            Ok(())
        };
        LineFilter::new(&options).lines(record, NOW, style, show).unwrap();
        lines.join(" ")
    }

    #[test]
    fn the_window_depends_on_whether_jobs_and_states_are_named() {
        for (words, since, until) in [
            ("", MIDNIGHT, None),
            ("-j 1", Time(0), None),
            ("-s R", Time::NEVER, None),
            ("-s R -j 1", Time(0), None),
            ("-S uts5", Time(5000), None),
            ("-s R -S uts5", Time(5000), Some(Time(5999))),
            ("-s R -S uts5 -E uts7", Time(5000), Some(Time(7999))),
        ] {
            let query = query(&options(words), Uid(7), NOW, MIDNIGHT).unwrap();
            assert_eq!((query.since, query.until), (Some(since), until), "{words}");
        }
        assert!(query(&options("-S uts9001"), Uid(7), NOW, MIDNIGHT).is_err());
    }

    #[test]
    fn users_see_their_own_jobs_unless_they_ask_for_others() {
        let users = |words, me| query(&options(words), me, NOW, MIDNIGHT).unwrap().filter.users;
        assert_eq!(users("-A physics", Uid(7)), [Uid(7)]);
        assert_eq!(users("-a -u 8 --uid=9", Uid(7)), [Uid(8), Uid(9)]);
        assert!([users("", Uid::ROOT), users("-j 1", Uid(7)), users("-u 8 -a", Uid(7))].iter().all(Vec::is_empty));
    }

    #[test]
    fn a_waiting_array_shows_the_tasks_that_are_asked_about() {
        let array = ArrayPart { id: JobId(7), tasks: IndexSet::counted(2, 3), ..ArrayPart::default() };
        let job = JobView { id: JobId(7), array: Some(array), ..JobView::default() };
        let ids = ["", "-j 7_3", "-j 7_3 -j 7_[4-9]", "-j 7,7_3", "--array", "-j 7.batch"];
        let ids = ids.map(|words| shown(&format!("-o jobid {words}"), &Style::default(), &job));
        assert_eq!(ids, ["7_[2-4]", "7_3", "7_[3-4]", "7_[2-4]", "7_2 7_3 7_4", ""]);
    }

    #[test]
    fn memory_that_is_left_to_the_nodes_is_worked_out_from_them() {
        let style = Style { likely_node: Some((Megabytes(4000), 4)), ..Style::default() };
        let mut job = JobView::default();
        spec_mut(&mut job).resources.tasks = Some(3);
        assert_eq!(shown("-o reqmem,alloccpus,allocnodes", &style, &job), "3000M|3|0");
        let allocation =
            NodeAllocation { cpus: IndexSet::counted(0, 8), memory: Megabytes(800), ..NodeAllocation::default() };
        job.run = Some(RunView { allocation: Allocation::from(vec![allocation]), ..RunView::default() });
        assert_eq!(shown("-o reqmem,alloccpus,reqcpus", &style, &job), "300M|8|3");
        spec_mut(&mut job).resources.memory_per_node = Some(Megabytes(0));
        assert_eq!(shown("-o reqmem", &style, &job), "800M");
    }

    #[test]
    fn an_allocation_that_did_not_wait_is_flagged_as_started_on_submission() {
        let flag = |kind, started| {
            let mut job = JobView {
                run: Some(RunView { clock: RunClock::started_at(Time(started)), ..RunView::default() }),
                ..JobView::default()
            };
            spec_mut(&mut job).kind = kind;
            shown("-o flags", &Style::default(), &job)
        };
        let flags = [flag(JobKind::Run, 3), flag(JobKind::Run, 5000), flag(JobKind::Batch, 0)];
        assert_eq!(flags, ["SchedSubmit", "SchedMain", "SchedMain"]);
    }

    #[test]
    fn a_suspension_counts_for_the_steps_and_the_window_that_it_falls_in() {
        let step = |started: i64, ended: Option<i64>| StepView {
            started: Time(started),
            ended: ended.map(Time),
            state: JobState::Completed,
            ..StepView::default()
        };
        let pauses = vec![model::Pause { from: Time(2000), to: Time(5000) }];
        let clock = RunClock { pauses, suspended_ms: 3000, suspended: Some(Time(NOW.0 - 4000)), ..RunClock::default() };
        let run = RunView { clock, ..RunView::default() };
        let steps = vec![step(0, Some(1000)), step(1000, Some(6000)), step(NOW.0 - 5000, None)];
        let job = JobView { run: Some(run), steps, ..JobView::default() };
        let all = shown("-o state,elapsedraw,suspended", &Style::default(), &job);
        assert_eq!(all, "SUSPENDED|8993|00:00:07 COMPLETED|1|00:00:00 COMPLETED|2|00:00:03 SUSPENDED|1|00:00:04");
        let window = Style { window: Some((Time(4000), Time(9000))), ..Style::default() };
        assert_eq!(shown("-o elapsedraw,suspended", &window, &JobView { steps: Vec::new(), ..job }), "4|00:00:01");
    }

    #[test]
    fn only_a_step_that_was_cancelled_alone_says_by_whom() {
        let state = JobState::Cancelled;
        let by = Some(Uid(7));
        let step = |id, ended| StepView {
            id: StepId(id),
            state,
            stopped_by: by,
            ended: Some(Time(ended)),
            ..StepView::default()
        };
        let ending = Some(Ending { state, by, at: Time(5), ..Ending::default() });
        let job = JobView { ending, steps: vec![step(0, 4), step(1, 6)], ..JobView::default() };
        assert_eq!(shown("-o state", &Style::default(), &job), "CANCELLED by 7 CANCELLED by 7 CANCELLED");
    }
}
