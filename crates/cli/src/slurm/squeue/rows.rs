//! From the controller's records to rows. A waiting array record may be narrowed, joined to others, or spread out.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use api::{JobPage, JobView, QueuedJob, StepView};
use model::{Briefs, JobBrief, JobFilter, JobId, JobIdentity, JobState, Time};

use super::options::Options;
use crate::slurm::association_ids::Ids;
use crate::table::Order;

/// The size of the buffer that Slurm writes an array's tasks into, unless `SLURM_BITSTR_LEN` gives another.
const TASKS_BYTES: usize = 64;

/// What all the rows of one report share.
pub struct Listing {
    jobs: Vec<QueuedJob>,
    pub briefs: Briefs,
    /// What the briefs have in common: they wait, and are no arrays.
    blank: QueuedJob,
    pub now: Time,
    pub cluster: String,
    /// Empty unless a field needs them.
    pub ids: Ids,
    pub no_convert: bool,
    pub expand_patterns: bool,
    /// Zero is no limit.
    pub tasks_bytes: usize,
}

#[derive(Clone)]
pub struct JobRow {
    pub listing: Rc<Listing>,
    /// Among the jobs, and on from there among the briefs.
    index: usize,
    /// The one task that the row stands for.
    pub task: Option<u32>,
    /// With `-P`: which of a waiting job's partitions.
    pub partition: Option<usize>,
}

pub struct StepRow {
    pub job: JobRow,
    index: usize,
}

impl Listing {
    pub fn new(mut page: JobPage, options: &Options) -> Self {
        // Whoever names a task looks for that name in the rows.
        let names_tasks = options.filter.jobs.iter().any(|selector| selector.tasks.is_some());
        if !options.each_record && !options.each_task && !names_tasks {
            page.join_arrays();
        }
        page.narrow(&options.filter.jobs);
        let tasks_bytes = std::env::var("SLURM_BITSTR_LEN").ok().and_then(|bytes| bytes.parse().ok());
        Self {
            jobs: page.jobs,
            briefs: page.briefs,
            blank: QueuedJob::default(),
            now: page.now,
            cluster: page.cluster,
            ids: Ids::default(),
            no_convert: options.no_convert,
            expand_patterns: options.expand_patterns,
            tasks_bytes: tasks_bytes.unwrap_or(TASKS_BYTES),
        }
    }

    pub fn record_count(&self) -> usize {
        self.jobs.len() + self.briefs.jobs.len()
    }

    fn rows(self: &Rc<Self>) -> impl Iterator<Item = JobRow> {
        let row = |index| JobRow { listing: self.clone(), index, task: self.queued(index).job.task(), partition: None };
        (0..self.record_count()).map(row)
    }

    fn queued(&self, index: usize) -> &QueuedJob {
        self.jobs.get(index).unwrap_or(&self.blank)
    }
}

impl JobRow {
    pub fn queued(&self) -> &QueuedJob {
        self.listing.queued(self.index)
    }

    /// If there is one, [`JobRow::queued`] is blank.
    pub fn brief(&self) -> Option<&JobBrief> {
        self.listing.briefs.jobs.get(self.index.checked_sub(self.listing.jobs.len())?)
    }

    pub fn id(&self) -> JobId {
        self.brief().map_or(self.job().id, |brief| brief.id)
    }

    pub fn family(&self) -> JobId {
        self.brief().map_or_else(|| self.job().family(), |brief| brief.id)
    }

    pub fn job(&self) -> &JobView {
        &self.queued().job
    }

    /// The lowest task of the row.
    pub fn first_task(&self) -> Option<u32> {
        self.task.or_else(|| self.job().array.as_ref()?.tasks.first())
    }

    pub fn compare_ids(&self, other: &Self) -> Ordering {
        let key = |row: &Self| (row.family(), row.first_task(), row.job().offset());
        key(self).cmp(&key(other))
    }
}

impl StepRow {
    pub fn step(&self) -> &StepView {
        &self.job.job().steps[self.index]
    }

    pub fn state(&self) -> JobState {
        if self.job.job().state == JobState::Suspended { JobState::Suspended } else { self.step().state }
    }
}

/// Calls `show` for each row, in order.
pub fn jobs(
    listing: &Rc<Listing>,
    options: &Options,
    order: &Order<JobRow>,
    mut show: impl FnMut(&JobRow) -> io::Result<()>,
) -> io::Result<()> {
    let mut rows = Vec::with_capacity(listing.record_count());
    for row in listing.rows() {
        let partitions = &row.job().spec.resources.partitions;
        let wanted = &options.filter.partitions;
        if options.each_partition && row.job().is_pending() && partitions.len() > 1 {
            let indices =
                (0..partitions.len()).filter(|&index| wanted.is_empty() || wanted.contains(&partitions[index]));
            rows.extend(indices.map(|index| JobRow { partition: Some(index), ..row.clone() }));
        } else {
            rows.push(row);
        }
    }
    if options.each_task {
        return spread(listing, rows, order, show);
    }
    for row in order.sort(rows) {
        show(&row)?;
    }
    Ok(())
}

/// A row for each task, made as it is shown. Each record's tasks are in order already, so they only need merging.
fn spread(
    listing: &Listing,
    mut rows: Vec<JobRow>,
    order: &Order<JobRow>,
    mut show: impl FnMut(&JobRow) -> io::Result<()>,
) -> io::Result<()> {
    let tasks = |row: &JobRow| listing.queued(row.index).job.array.as_ref().map(|array| &array.tasks);
    for row in &mut rows {
        let Some(tasks) = tasks(row) else { continue };
        let [first, last] = [tasks.first(), tasks.last()].map(|task| JobRow { task, ..row.clone() });
        *row = if order.compare(&first, &last).is_le() { first } else { last };
    }
    let rest = |row: &JobRow| -> Box<dyn Iterator<Item = u32>> {
        match tasks(row) {
            Some(tasks) if row.task == tasks.first() => Box::new(tasks.iter().skip(1)),
            Some(tasks) => Box::new(tasks.iter().collect::<Vec<_>>().into_iter().rev().skip(1)),
            None => Box::new(std::iter::empty()),
        }
    };
    let mut waiting: VecDeque<_> = order.sort(rows).into_iter().map(|row| (row, None)).collect();
    while let Some((mut row, begun)) = waiting.pop_front() {
        show(&row)?;
        let mut tasks = begun.unwrap_or_else(|| rest(&row));
        while let Some(task) = tasks.next() {
            row.task = Some(task);
            if waiting.front().is_some_and(|(next, _)| order.compare(next, &row).is_lt()) {
                let index = waiting.partition_point(|(other, _)| order.compare(other, &row).is_lt());
                waiting.insert(index, (row, Some(tasks)));
                break;
            }
            show(&row)?;
        }
    }
    Ok(())
}

/// The steps that the filter names. What it says of their jobs, the controller has seen to.
pub fn steps(listing: &Rc<Listing>, filter: &JobFilter) -> Vec<StepRow> {
    fn allows<T>(wanted: &[T], test: impl FnMut(&T) -> bool) -> bool {
        wanted.is_empty() || wanted.iter().any(test)
    }
    let wanted = |row: &StepRow| {
        let job = row.job.job();
        let step = row.step();
        allows(&filter.jobs, |selector| selector.selects(job) && selector.step.is_none_or(|id| id == step.id))
            && allows(&filter.states, |state| *state == row.state())
            && allows(&filter.nodes, |node| step.allocation.node_names().any(|name| name == node))
            && allows(&filter.names, |name| {
                [&step.spec.name, &job.spec.name].iter().any(|own| own.0.eq_ignore_ascii_case(&name.0))
            })
    };
    let steps = |job: JobRow| (0..job.job().steps.len()).map(move |index| StepRow { job: job.clone(), index });
    listing.rows().flat_map(steps).filter(wanted).collect()
}

#[cfg(test)]
mod tests {
    use model::{ArrayPart, IndexSet, JobStatus, Reason};
    use proptest::prelude::*;

    use super::super::job_fields::JOBS;
    use super::*;
    use crate::table::Layout;

    /// A waiting record of array `family`.
    fn record(id: u64, family: u64, tasks: &str, reason: Reason) -> QueuedJob {
        let tasks: IndexSet = tasks.parse().unwrap();
        let single = tasks.len() == 1;
        let array = ArrayPart { id: JobId(family), tasks, single, throttle: Some(2), ..ArrayPart::default() };
        QueuedJob {
            job: JobView { id: JobId(id), array: Some(array), ..JobView::default() },
            status: JobStatus { reason, ..JobStatus::default() },
        }
    }

    fn shown(jobs: Vec<QueuedJob>, words: &str) -> Vec<String> {
        let options = Options::parse(words.split(' ').map(Into::into).collect()).unwrap();
        let listing = Rc::new(Listing::new(JobPage { jobs, ..JobPage::default() }, &options));
        let mut layout = Layout::parse(&JOBS, &options.format()).unwrap();
        let mut out = Vec::new();
        let order = Order::parse(&JOBS, &options.sort()).unwrap();
        super::jobs(&listing, &options, &order, |row| layout.row(&mut out, row)).unwrap();
        String::from_utf8(out).unwrap().lines().map(str::to_owned).collect()
    }

    #[test]
    fn a_waiting_record_shows_only_the_tasks_that_were_asked_about() {
        let jobs = || vec![record(7, 7, "0-9", Reason::Priority)];
        assert_eq!(shown(jobs(), "-o%i -j7_3"), ["7_3"]);
        assert_eq!(shown(jobs(), "-o%i -j7_3,7_4,7_50"), ["7_[3-4]"]);
        assert_eq!(shown(jobs(), "-o%i -j7_3,7"), ["7_[0-9%2]"]);
    }

    #[test]
    fn tasks_that_wait_for_the_same_reason_share_a_row() {
        let free = Reason::Priority;
        let held = Reason::HeldByUser;
        let jobs = || vec![record(7, 7, "3-9", free), record(8, 7, "2", free), record(9, 7, "1", held)];
        assert_eq!(shown(jobs(), "-o%i"), ["7_1", "7_[2-9%2]"]);
        assert_eq!(shown(jobs(), "-o%i --array-unique"), ["7_1", "7_2", "7_[3-9%2]"]);
    }

    #[test]
    fn a_long_list_of_tasks_is_cut_as_slurm_cuts_it() {
        let tasks = (0..40).map(|task| (task * task + 2 * task).to_string()).collect::<Vec<_>>().join(",");
        assert_eq!(shown(vec![record(7, 7, &tasks, Reason::None)], "-o%K"), [format!("{}...%2", &tasks[..60])]);
    }

    #[test]
    fn the_first_rows_of_a_huge_array_come_before_the_rest_are_made() {
        let options = Options::parse(vec!["-r".into()]).unwrap();
        let jobs = (1..=1000).map(|id| record(id, id, "0-3999999", Reason::None)).collect();
        let listing = Rc::new(Listing::new(JobPage { jobs, ..JobPage::default() }, &options));
        let order = Order::parse(&JOBS, &options.sort()).unwrap();
        let closed = |row: &JobRow| if row.task < Some(5) { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) };
        assert_eq!(super::jobs(&listing, &options, &order, closed).unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }

    proptest! {
        #![proptest_config(model::seeded!(128))]

        #[test]
        fn spread_tasks_come_in_order_across_records(owners in prop::collection::vec(0..4_u64, 1..30), down: bool) {
            let tasks = |id| (0..owners.len() as u32).filter(|&task| owners[task as usize] == id).collect::<IndexSet>();
            let ids = (0..4).filter(|&id| !tasks(id).is_empty());
            let jobs = ids.map(|id| record(7 + id, 7, &tasks(id).to_string(), Reason::None)).collect();
            let mut expected: Vec<String> = (0..owners.len()).map(|task| format!("7_{task}")).collect();
            if down {
                expected.reverse();
            }
            prop_assert_eq!(shown(jobs, if down { "-r -o%i -S-i" } else { "-r -o%i" }), expected);
        }
    }
}
