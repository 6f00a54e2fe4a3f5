//! Why a job waits or how it ended, in a sentence or two.

mod overview;

use std::collections::{BTreeMap, BTreeSet};

use model::grammar::duration::brief;
use model::grammar::hostlist::compress;
use model::{
    Ending, Exit, IdleGpuWarning, IndexSet, JobFilter, JobIdentity, JobState, OutputStage, OutputTransfer, Reason,
    RefusalKind, Selector, Signal, Text, Time,
};

pub use self::overview::{Overview, overview};
use crate::{Client, Error, JobQuery, JobView, QueuedJob, RunView, names};

/// A question that cannot be answered.
#[derive(Debug, thiserror::Error)]
pub enum WhyError {
    #[error("{asked} is a step: ask about its job, or run `sacct -j {asked}`")]
    Step { asked: Selector },
    #[error("job {asked} is not in the queue, and the accounts could not be asked: {cause}")]
    NotInQueue { asked: Selector, cause: Error },
    #[error(transparent)]
    Cluster(#[from] Error),
}

/// What is known of a job, or of an array's tasks.
#[derive(Debug)]
pub struct Answer {
    pub lines: Vec<String>,
    /// Why the accounts could not be asked, if so. Tasks that ended long ago are then left out.
    pub accounts_error: Option<Error>,
}

/// The controller's time, and the way in which dates are written.
#[derive(Clone, Copy)]
struct Clock {
    now: Time,
    show_time: fn(Time) -> String,
}

impl Clock {
    fn show(self, time: Time) -> String {
        (self.show_time)(time)
    }
}

/// An array's outcomes beyond these are only counted.
const OUTCOMES_EXPLAINED: usize = 5;
/// How much of a list of tasks is shown.
const TASKS_BYTES: usize = 60;

/// `show_time` writes a date as the reader wants it, in their time zone.
pub fn ask(client: &mut Client, asked: &Selector, show_time: fn(Time) -> String) -> Result<Answer, WhyError> {
    if asked.step.is_some() {
        return Err(WhyError::Step { asked: asked.clone() });
    }
    let filter = JobFilter::of(asked.clone());
    let page = client.jobs(JobQuery { filter: filter.clone(), explain: true, ..JobQuery::default() })?;
    let mut queued_jobs = page.jobs;
    for queued in queued_jobs.iter_mut() {
        narrow(queued, &filter.jobs);
    }
    let mut accounts_error = None;
    if !is_whole(asked, &queued_jobs) {
        match client.accounted_jobs(&filter) {
            Ok(jobs) => {
                let known: BTreeSet<_> = queued_jobs.iter().map(|queued| queued.job.id).collect();
                let forgotten = jobs.into_iter().filter(|job| job.ending.is_some() && !known.contains(&job.id));
                queued_jobs.extend(forgotten.map(|job| QueuedJob { job, ..QueuedJob::default() }));
            }
            Err(error) if queued_jobs.is_empty() => {
                return Err(WhyError::NotInQueue { asked: asked.clone(), cause: error });
            }
            Err(error) => accounts_error = Some(error),
        }
    }
    let clock = Clock { now: page.now, show_time };
    let lines = match &queued_jobs[..] {
        [] => {
            let refusal = RefusalKind::InvalidJob.because(format!("there is no record of job {asked}"));
            return Err(Error::Refused(refusal).into());
        }
        [queued] => vec![explain(queued, clock)],
        [first, ..] if first.job.component().is_some() => queued_jobs.iter().map(|each| explain(each, clock)).collect(),
        queued_jobs => summarise(queued_jobs, clock),
    };
    Ok(Answer { lines, accounts_error })
}

/// The controller explains a whole record, which may have more tasks than were asked about, or than fit on a line.
fn narrow(queued: &mut QueuedJob, asked: &[Selector]) {
    let whole = queued.job.label();
    queued.job.narrow(asked);
    queued.status.explanation =
        queued.status.explanation.take().map(|text| text.replacen(&whole, &label(&queued.job), 1));
}

fn label(job: &JobView) -> String {
    Text::from(job.label()).clipped(TASKS_BYTES).to_string()
}

/// Whether the queue still remembers all that was asked about.
fn is_whole(asked: &Selector, queued_jobs: &[QueuedJob]) -> bool {
    let found: u64 = queued_jobs.iter().map(|queued| size(&queued.job)).sum();
    let wanted = match (&asked.tasks, queued_jobs.first().and_then(|queued| queued.job.array.as_ref())) {
        (Some(tasks), _) => tasks.len(),
        (None, Some(array)) if array.id == asked.job => array.count.into(),
        (None, _) => 1,
    };
    found >= wanted
}

fn size(job: &JobView) -> u64 {
    job.array.as_ref().map_or(1, |array| array.tasks.len())
}

/// A count of each state, then one task's story for each way of waiting or of ending badly.
fn summarise(queued_jobs: &[QueuedJob], clock: Clock) -> Vec<String> {
    let mut states: BTreeMap<JobState, IndexSet> = BTreeMap::new();
    let mut outcomes: BTreeMap<_, (&QueuedJob, u64)> = BTreeMap::new();
    let mut queued_jobs: Vec<&QueuedJob> = queued_jobs.iter().collect();
    queued_jobs.sort_by_key(|queued| queued.job.array.as_ref().map(|array| array.tasks.first()));
    for &queued in &queued_jobs {
        let job = &queued.job;
        let state = queued.job.recorded_state;
        if let Some(array) = &job.array {
            states.entry(state).or_default().add(&array.tasks);
        }
        let trouble =
            job.outputs.as_ref().map(|outputs| outputs.stage).filter(|stage| *stage != OutputStage::Delivered);
        let is_well = matches!(state, JobState::Completed | JobState::Running) && job.failed_step.is_none();
        if !is_well || trouble.is_some() {
            let waits = (queued.status.reason, queued.status.shown_reason(), 0);
            let cause = job.ending.as_ref().map_or(waits, |ending| (ending.reason, "", ending.exit.status()));
            outcomes.entry((state, cause, trouble)).or_insert((queued, 0)).1 += size(job);
        }
    }
    let counts = states.iter().map(|(state, tasks)| {
        let listed = Text::from(tasks.to_stepped_string()).clipped(TASKS_BYTES);
        format!("{} {} ({listed})", tasks.len(), adjective(*state))
    });
    let array = queued_jobs.first().map(|queued| queued.job.family()).unwrap_or_default();
    let total: u64 = states.values().map(IndexSet::len).sum();
    let mut lines = vec![format!("Of {total} tasks of array {array}: {}.", counts.collect::<Vec<_>>().join(", "))];
    lines.extend(outcomes.values().take(OUTCOMES_EXPLAINED).map(|&(queued, count)| match count - size(&queued.job) {
        0 => explain(queued, clock),
        others => format!("{} (and {others} more like it)", explain(queued, clock)),
    }));
    lines
}

fn adjective(state: JobState) -> String {
    match state {
        JobState::Timeout => "timed out".into(),
        JobState::NodeFail => "lost with a node".into(),
        JobState::Deadline => "past the deadline".into(),
        state => state.name().to_lowercase().replace('_', " "),
    }
}

fn explain(queued: &QueuedJob, clock: Clock) -> String {
    let story = explain_attempt(queued, clock);
    let recovery = queued.job.recovery_in_words(clock.now);
    if recovery.is_empty() { story } else { format!("{story}\n{}", recovery.join(" ")) }
}

fn explain_attempt(queued: &QueuedJob, clock: Clock) -> String {
    let job = &queued.job;
    let story = match (&job.ending, &job.run) {
        (Some(ending), _) => ended(job, ending, clock),
        (None, Some(run)) => running(job, run, clock),
        (None, None) => match queued.status.explanation.as_deref() {
            Some(explanation) => return Text::from(explanation).to_string(),
            None => format!("is pending ({}).", queued.status.shown_reason()),
        },
    };
    let attempt = if job.attempt > 0 { format!(" (attempt {})", u64::from(job.attempt) + 1) } else { String::new() };
    // On a line of its own, as the story may end with a path.
    let step = failed_step(job).map(|sentence| format!("\n{sentence}")).unwrap_or_default();
    format!("Job {}{attempt} {story}{step}", label(job))
}

/// A script goes on after a failed step, so its own exit may tell nothing of it.
fn failed_step(job: &JobView) -> Option<String> {
    let step = job.failed_step.as_ref().filter(|step| job.spec.kind.main_step() != Some(step.id))?;
    let cause = match &step.launch_failure {
        _ if step.out_of_memory => "it ran out of memory".into(),
        Some(cause) => cause.to_string(),
        None => exit(step.exit),
    };
    let later = match step.later {
        0 => String::new(),
        count => format!(" {count} more failed after it: see `sacct -j {}`.", label(job)),
    };
    Some(format!("Its step {}.{} failed: {cause}.{later}", label(job), step.id))
}

fn running(job: &JobView, run: &RunView, clock: Clock) -> String {
    let nodes = compress(job.nodes());
    let elapsed = brief(job.elapsed(clock.now));
    let story = match (run.clock.suspended, job.runs_out()) {
        (Some(since), _) => format!(
            "has been suspended since {}, after {elapsed} on {nodes}. Its time limit does not run meanwhile. An \
             administrator can let it go on with `scontrol resume {}`.",
            clock.show(since),
            job.selector()
        ),
        (None, _) if run.preemption.is_some() => format!("has been running on {nodes} for {elapsed}."),
        (None, Time::NEVER) => format!("has been running on {nodes} for {elapsed}, and has no time limit."),
        (None, end) => format!("has been running on {nodes} for {elapsed}, and must end by {}.", clock.show(end)),
    };
    let story = match job.idle_gpu_warning() {
        Some(warning) => format!("{story} {}", idle_gpus(warning, clock)),
        None => story,
    };
    let Some(preemption) = &run.preemption else { return story };
    let fate = if preemption.requeue { "requeued" } else { "ended" };
    format!(
        "{story} It must make way for job {}, and will be {fate} at {}.",
        preemption.by,
        clock.show(preemption.deadline)
    )
}

fn idle_gpus(warning: IdleGpuWarning, clock: Clock) -> String {
    let idle = brief(warning.idle_seconds().saturating_add(clock.now.seconds_since(warning.at)));
    match warning.deadline() {
        Some(deadline) => format!(
            "Its GPUs have been idle for {idle}, and it will be cancelled unless it uses one by {}.",
            clock.show(deadline)
        ),
        None => format!("Its GPUs have been idle for {idle}."),
    }
}

fn ended(job: &JobView, ending: &Ending, clock: Clock) -> String {
    let when = match job.started() {
        Some(_) => format!("after {} on {}", brief(job.elapsed(ending.at)), compress(job.nodes())),
        None => "before it started".into(),
    };
    let by = ending.by.map(|uid| format!(" by {}", names::user(uid))).unwrap_or_default();
    let detail = ending.detail.as_ref().filter(|detail| !detail.is_empty());
    let mut sentences = vec![match ending.state {
        JobState::Completed => format!("completed {when}."),
        // Its exit code then only stands in for the cause.
        JobState::Failed if ending.reason == Reason::SystemFailure => format!("failed {when}."),
        JobState::Failed if detail.is_some() && ending.reason != Reason::NonZeroExitCode => format!("failed {when}."),
        JobState::Failed => format!("failed {when}: {}.", exit(ending.exit)),
        JobState::Cancelled => format!("was cancelled{by} at {}, {when}.", clock.show(ending.at)),
        JobState::Requeued => format!("was stopped{by} {when}."),
        // The detail says what ran out: its reservation, or its account's minutes.
        JobState::Timeout if detail.is_some() => format!("was stopped {when}."),
        JobState::Timeout => format!("reached its time limit of {} {when}.", job.time_limit),
        JobState::OutOfMemory => {
            let memory = job.run.as_ref().map(|run| run.allocation.memory()).unwrap_or_default();
            format!("ran out of memory {when}: it had {memory}. Ask for more with --mem.")
        }
        // The detail says for which job.
        JobState::Preempted => format!("was stopped {when}."),
        JobState::NodeFail => format!("was lost with a node {when}."),
        JobState::Deadline => format!("was ended {when}."),
        state => format!("ended as {state} {when}."),
    }];
    sentences.extend(detail.map(sentence));
    if let Some(root) = ending.root {
        sentences.push(format!("`stokehold why {root}` tells how the trouble began."));
    }
    let outputs = outputs(job, clock);
    sentences.extend(outputs.clone());
    if ending.requeue.is_some() {
        sentences.push("It goes back to the queue once its processes are gone.".into());
    } else if !job.holding().is_empty() && !job.outputs.as_ref().is_some_and(OutputTransfer::is_under_way) {
        sentences.push(format!("Its processes are still being stopped on {}.", compress(job.holding())));
    } else if ending.state == JobState::Failed && detail.is_none() && outputs.is_none() {
        sentences.extend(job.stderr_path().map(|path| format!("Its errors went to {path}")));
    }
    sentences.join(" ")
}

/// What holds an ended job's output up, or became of it, unless all of it has come back.
fn outputs(job: &JobView, clock: Clock) -> Option<String> {
    let outputs = job.outputs.as_ref()?;
    let origin = &job.spec.transfer.as_ref()?.origin;
    let node = job.nodes().next()?;
    let label = job.label();
    let since = clock.show(outputs.since);
    Some(match (outputs.stage, &outputs.fault) {
        (OutputStage::Sending, None) => format!("Its output has been on its way from {node} since {since}."),
        (OutputStage::Sending, Some(cause)) => format!("Its output waits on {node}. {cause}."),
        (OutputStage::Delivering, _) => format!("Its output has been waiting to be written on {origin} since {since}."),
        (OutputStage::Failed, Some(cause)) if outputs.root.is_some() => {
            format!("Its output could not be delivered: {cause}. It was kept for `stokehold output {label}`.")
        }
        (OutputStage::Failed, Some(cause)) => format!("Not all of its output has come back: {cause}."),
        _ => return None,
    })
}

fn exit(exit: Exit) -> String {
    let meaning = match exit.code {
        _ if exit.signal != 0 => return format!("it was killed by {}", Signal(exit.signal)),
        126 => ", which a shell gives for a program that cannot be run".into(),
        127 => ", which a shell gives for a command that is not found".into(),
        129..=159 => format!(", which a shell gives for a program that {} killed", Signal(exit.code - 128)),
        _ => String::new(),
    };
    format!("it exited with code {}{meaning}", exit.code)
}

/// Escaped, as it may quote a user, and with a capital and a full stop.
fn sentence(text: &Text) -> String {
    let mut text = text.to_string();
    // A path or an option that comes first must stay as it is.
    let starts_with_word = text.bytes().take_while(|&byte| byte != b' ').all(|byte| byte.is_ascii_lowercase());
    if let Some(first) = text.get_mut(..1).filter(|_| starts_with_word) {
        first.make_ascii_uppercase();
    }
    if text.ends_with('.') { text } else { text + "." }
}

#[cfg(test)]
mod tests {
    use model::{Allocation, ArrayPart, JobId, JobStatus, NodeAllocation, Preemption, Uid};

    use super::*;
    use crate::JobSpecView;

    const CLOCK: Clock = Clock { now: Time(0), show_time: |time| format!("second {}", time.seconds()) };

    fn queued(state: JobState, reason: Reason, code: u32) -> QueuedJob {
        let run = RunView {
            allocation: Allocation::from(vec![NodeAllocation { node: "n1".into(), ..NodeAllocation::default() }]),
            ..RunView::default()
        };
        let ending = Ending { state, reason, exit: Exit::with_code(code), at: Time(65_000), ..Ending::default() };
        let spec = JobSpecView { work_dir: "/work".into(), ..JobSpecView::default() }.into();
        let job = JobView {
            id: JobId(7),
            spec,
            state,
            recorded_state: state,
            run: Some(run),
            ending: Some(ending),
            ..JobView::default()
        };
        QueuedJob { job, ..QueuedJob::default() }
    }

    fn tasks(mut queued: QueuedJob, tasks: &str) -> QueuedJob {
        let tasks: IndexSet = tasks.parse().unwrap();
        let single = tasks.len() == 1;
        queued.job.array = Some(ArrayPart { id: JobId(7), single, tasks, count: 9, ..ArrayPart::default() });
        queued
    }

    #[test]
    fn a_failed_script_is_told_with_its_exit_code_and_its_file() {
        assert_eq!(
            explain(&queued(JobState::Failed, Reason::NonZeroExitCode, 127), CLOCK),
            "Job 7 failed after 1:05 on n1: it exited with code 127, which a shell gives for a command that is not \
             found. Its errors went to /work/slurm-7.out"
        );
    }

    #[test]
    fn a_step_that_failed_is_told_though_the_script_went_on() {
        let mut queued = queued(JobState::Completed, Reason::None, 0);
        let step =
            model::FailedStep { id: model::StepId(1), exit: Exit::with_code(173), later: 2, ..Default::default() };
        queued.job.failed_step = Some(step);
        assert_eq!(
            explain(&queued, CLOCK),
            "Job 7 completed after 1:05 on n1.\nIts step 7.1 failed: it exited with code 173. 2 more failed after it: see `sacct -j 7`."
        );
    }

    #[test]
    fn a_failed_launch_is_told_with_the_path_and_the_systems_error_on_one_line() {
        let mut queued = queued(JobState::Failed, Reason::LaunchFailure, 1);
        queued.job.ending.as_mut().unwrap().detail = Some("cannot open /a\nb: Permission denied".into());
        assert_eq!(explain(&queued, CLOCK), "Job 7 failed after 1:05 on n1. Cannot open /a\\nb: Permission denied.");
    }

    #[test]
    fn a_cancellation_names_who_did_it_or_the_root_of_the_chain() {
        let mut queued = queued(JobState::Cancelled, Reason::None, 0);
        queued.job.run = None;
        let ending = queued.job.ending.as_mut().unwrap();
        ending.by = Some(Uid::ROOT);
        ending.root = Some(JobId(3));
        let told = explain(&queued, CLOCK);
        assert!(told.starts_with("Job 7 was cancelled by root at second 65, "), "{told}");
        assert!(told.ends_with("before it started. `stokehold why 3` tells how the trouble began."), "{told}");
    }

    #[test]
    fn a_preempted_job_names_the_job_that_it_made_way_for() {
        let mut queued = queued(JobState::Preempted, Reason::Preempted, 0);
        queued.job.run.as_mut().unwrap().preemption = Some(Preemption { by: JobId(9), ..Preemption::default() });
        queued.job.ending.as_mut().unwrap().detail = Some("it was preempted for job 9".into());
        assert_eq!(explain(&queued, CLOCK), "Job 7 was stopped after 1:05 on n1. It was preempted for job 9.");
        queued.job.ending = None;
        assert!(explain(&queued, CLOCK).contains("It must make way for job 9, and will be ended at "));
    }

    #[test]
    fn a_job_that_ended_with_its_reservation_is_not_said_to_have_reached_its_time_limit() {
        let mut queued = queued(JobState::Timeout, Reason::TimeLimit, 0);
        queued.job.ending.as_mut().unwrap().detail = Some("its reservation class ended".into());
        assert_eq!(explain(&queued, CLOCK), "Job 7 was stopped after 1:05 on n1. Its reservation class ended.");
    }

    #[test]
    fn one_waiting_task_is_explained_under_its_own_name() {
        let mut queued = tasks(
            QueuedJob {
                status: JobStatus { explanation: Some("Job 7_[1-9] is held.".into()), ..JobStatus::default() },
                ..QueuedJob::default()
            },
            "1-9",
        );
        narrow(&mut queued, &Selector::parse_list("7_3").unwrap());
        assert_eq!(explain(&queued, CLOCK), "Job 7_3 is held.");
    }

    #[test]
    fn an_array_is_counted_by_state_with_one_story_for_each_bad_outcome() {
        let failed = queued(JobState::Failed, Reason::NonZeroExitCode, 3);
        let explanation = Some("Job 7_[4-9] is held.".into());
        let held = QueuedJob {
            status: JobStatus { reason: Reason::HeldByUser, explanation, ..JobStatus::default() },
            ..QueuedJob::default()
        };
        let done = queued(JobState::Completed, Reason::None, 0);
        let queued_jobs = [tasks(held, "4-9"), tasks(failed.clone(), "3"), tasks(failed, "1"), tasks(done, "2")];
        let lines = summarise(&queued_jobs, CLOCK);
        assert_eq!(lines[0], "Of 9 tasks of array 7: 6 pending (4-9), 1 completed (2), 2 failed (1,3).");
        assert_eq!(lines[1], "Job 7_[4-9] is held.");
        assert!(lines[2].starts_with("Job 7_1 failed") && lines[2].ends_with("(and 1 more like it)"), "{}", lines[2]);
        assert_eq!(lines.len(), 3);
        let whole = Selector::of(JobId(7));
        assert!(is_whole(&whole, &queued_jobs) && !is_whole(&whole, &queued_jobs[..3]) && !is_whole(&whole, &[]));
    }
}
