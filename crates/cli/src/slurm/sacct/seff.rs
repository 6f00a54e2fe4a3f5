//! `seff`: how much of its CPUs, memory and GPUs a job used, in the layout that people know from Slurm's script.

mod spread;

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use api::{AccountsQuery, AccountsRecord, Client, JobView};
use model::grammar::date::Towards;
use model::grammar::duration::padded;
use model::{JobFilter, JobIdentity, JobState, ParseError, Selector, Text, Time, Uid};

use super::line::{Line, Style};
use crate::command::Command;
use crate::getopt::Takes::{Nothing, Value};
use crate::getopt::{self, Opt, utf8};
use crate::{Error, Failure, UsageError, names, times};

/// A job that `seff` cannot report on.
#[derive(Debug, thiserror::Error)]
pub enum SeffError {
    #[error("{selector} is not one job; name a job such as 7, or a task such as 7_3")]
    NotOneJob { selector: Selector },
    #[error("--user and --starttime go with a job's name, and not with its id")]
    WindowWithId,
    #[error("Job not found.")]
    NotFound,
}

impl Failure for SeffError {
    fn status(&self) -> u8 {
        if matches!(self, Self::NotFound) { 2 } else { 1 }
    }
}

pub const COMMAND: Command = Command {
    name: "seff",
    about: "Show what a job used, or what the runs of an array or a name used and should ask for",
    usage: "[OPTIONS] JOB|ARRAY|NAME",
    options: || getopt::rows(OPTIONS),
    lists: Vec::new,
    main,
};

#[derive(Default)]
struct Options {
    cluster: Option<String>,
    name: Option<Text>,
    user: Option<Uid>,
    since: Option<Time>,
}

/// How far back the jobs of a name are looked for.
const DAYS: i64 = 30;

type Row = Opt<Options>;

const OPTIONS: &[Row] = &[
    Row::new(&["cluster"], Value("NAME"), "A job of this cluster", |o, v| {
        crate::repeats::once("--cluster", &mut o.cluster, utf8(v)?.into())
    })
    .short(b'M'),
    Row::warns(&["debug"], Nothing, "`sacct --long` has the figures that this is worked out from").short(b'd'),
    Row::new(&["name"], Value("NAME"), "The jobs of this name, even if it looks like an id", |o, v| {
        crate::repeats::once("--name", &mut o.name, v.clone())
    }),
    Row::new(&["starttime"], Value("TIME"), "With a name: the jobs since then, and not those of 30 days", |o, v| {
        o.since = Some(times::parse(utf8(v)?, Towards::Past)?);
        Ok(())
    })
    .short(b'S'),
    Row::new(&["user"], Value("USER"), "With a name: this user's jobs, and not your own", |o, v| {
        crate::repeats::once("--user", &mut o.user, names::uid(utf8(v)?)?)
    })
    .short(b'u'),
    Row::HELP.short(b'h'),
    Row::VERSION.short(b'v'),
];

fn main(words: Vec<Text>) -> Result<u8, Error> {
    let mut options = Options::default();
    let operands = getopt::parse(COMMAND.name, OPTIONS, &mut options, words)?;
    match (&operands[..], options.name.take()) {
        ([], Some(name)) => of_name(name, options),
        ([operand], None) => match utf8(operand).ok().map(str::parse::<Selector>) {
            Some(Ok(selector)) => of_job(selector, options),
            Some(Err(limit @ ParseError::Limit { .. })) => Err(limit.into()),
            _ => of_name(operand.clone(), options),
        },
        _ => Err(UsageError::NotOneJob.into()),
    }?;
    Ok(0)
}

fn of_job(selector: Selector, options: Options) -> Result<(), Error> {
    if selector.step.is_some() {
        return Err(SeffError::NotOneJob { selector }.into());
    }
    if options.user.is_some() || options.since.is_some() {
        return Err(SeffError::WindowWithId.into());
    }
    let clusters = options.cluster.into_iter().collect();
    let query = AccountsQuery { filter: JobFilter::of(selector.clone()), clusters, ..AccountsQuery::default() };
    if is_several(&selector, &query)? {
        return of_several(format_args!("Array Job ID: {selector}"), query);
    }
    let (record, memory, now) = find(&selector, query)?.ok_or(SeffError::NotFound)?;
    Ok(io::stdout().write_all(report(&record, memory, now).as_bytes())?)
}

fn is_several(selector: &Selector, query: &AccountsQuery) -> Result<bool, Error> {
    if let Some(tasks) = &selector.tasks {
        return Ok(tasks.len() > 1);
    }
    for page in Client::default().accounts(AccountsQuery { allocations_only: true, ..query.clone() }) {
        if let Some(record) = page?.records.first() {
            return Ok(record.job.array.as_ref().is_some_and(|array| array.id == selector.job && array.count > 1));
        }
    }
    Ok(false)
}

fn of_name(name: Text, options: Options) -> Result<(), Error> {
    let user = options.user.unwrap_or_else(names::me);
    let since = options.since.unwrap_or_else(|| Time::from_seconds(times::now().seconds() - DAYS * 86_400));
    let heading = format!("Job Name: {name}\nUser: {}\nSince: {}", names::user(user), times::show(since));
    let filter = JobFilter { names: vec![name], users: vec![user], ..JobFilter::default() };
    let clusters = options.cluster.into_iter().collect();
    of_several(heading, AccountsQuery { filter, since: Some(since), clusters, ..AccountsQuery::default() })
}

fn of_several(heading: impl Display, query: AccountsQuery) -> Result<(), Error> {
    let runs = api::sizing::runs(&mut Client::default(), query)?;
    if runs.states.is_empty() {
        return Err(SeffError::NotFound.into());
    }
    let mut out = io::stdout().lock();
    writeln!(out, "{heading}")?;
    Ok(spread::write(&mut out, &runs)?)
}

/// The job's last attempt, and the most bytes that any one of its steps held on all of its nodes.
fn find(selector: &Selector, query: AccountsQuery) -> Result<Option<(AccountsRecord, u64, Time)>, Error> {
    let mut found: Option<(AccountsRecord, u64, Time)> = None;
    for page in Client::default().accounts(query) {
        let page = page?;
        for mut record in page.records {
            let steps = std::mem::take(&mut record.job.steps);
            let most = steps.iter().map(|step| step.result.usage.total_memory).max().unwrap_or(0);
            let earlier = found.as_ref().filter(|_| record.continued).map_or(0, |(_, memory, _)| *memory);
            record.job.narrow(std::slice::from_ref(selector));
            found = Some((record, most.max(earlier), page.now));
        }
    }
    Ok(found)
}

fn report(AccountsRecord { cluster, job, usage, .. }: &AccountsRecord, memory: u64, now: Time) -> String {
    let mut text = String::new();
    let state = job.recorded_state;
    let mut line = |line: String| _ = writeln!(text, "{line}");
    line(format!("Job ID: {}", job.id));
    if job.array.is_some() {
        line(format!("Array Job ID: {}", job.label()));
    }
    line(format!("Cluster: {}", Text::from(cluster.as_str())));
    line(format!("User/Group: {}/{}", names::user(job.uid), names::group(job.gid)));
    line(match &job.ending {
        Some(ending) => format!("State: {state} (exit code {})", ending.exit.code),
        None => format!("State: {state}"),
    });
    let asked = &job.spec.resources;
    let (nodes, cpus) = job.run.as_ref().map_or_else(
        || {
            let nodes = asked.min_nodes.unwrap_or(1);
            (nodes, asked.tasks_on(nodes).saturating_mul(asked.cpus_per_task.unwrap_or(1)))
        },
        |run| (run.allocation.nodes.len() as u32, run.allocation.cpu_count()),
    );
    if cpus <= 1 {
        line(format!("Cores: {cpus}"));
    } else {
        line(format!("Nodes: {nodes}"));
        line(format!("Cores per node: {}", (f64::from(cpus) / f64::from(nodes.max(1)) * 100.0).round() / 100.0));
    }
    let Some(run) = &job.run else {
        line(match state {
            JobState::Pending => "Efficiency not available for jobs in the PENDING state.".into(),
            _ => "Efficiency not available for jobs that never started.".into(),
        });
        return text;
    };
    let elapsed = Line::of(cluster, job, now, &Style::default()).elapsed();
    let given = run.allocation.memory().bytes();
    // To the millisecond, so that a job of a second or two does not seem to have used more than it had.
    let paused = run.clock.suspended.map_or(0.0, |since| job.ended().unwrap_or(now).since(since).as_secs_f64());
    let ran = job.ended().unwrap_or(now).since(run.clock.started).as_secs_f64()
        - run.clock.suspended_ms as f64 / 1e3
        - paused;
    let cpu_seconds = Line::of(cluster, job, now, &Style::default()).cpu_seconds();
    let mean_cpus = if elapsed > 0 { cpu_seconds as f64 / elapsed as f64 } else { cpus.into() };
    let used = percent(usage.cpu_micros() as f64 / 1e6, ran * mean_cpus);
    line(format!("CPU Utilized: {}", padded(usage.cpu_micros().saturating_add(500_000) / 1_000_000)));
    line(format!("CPU Efficiency: {used} of {} core-walltime", padded(cpu_seconds)));
    line(format!("Job Wall-clock time: {}", padded(elapsed)));
    line(format!("Memory Utilized: {}{}", size(memory), if nodes > 1 { " (estimated maximum)" } else { "" }));
    line(format!("Memory Efficiency: {} of {}", percent(memory as f64, given as f64), size(given)));
    for gpu_line in gpu_lines(job) {
        line(gpu_line);
    }
    if job.ending.is_none() {
        line(format!("WARNING: Efficiency statistics may be misleading for {state} jobs."));
    }
    text
}

/// None for a job that has no GPU.
fn gpu_lines(job: &JobView) -> Vec<String> {
    let tres = job.allocated_tres();
    let mut lines = match (tres.get("gres/gpu"), tres.get("gres/shard")) {
        (0, 0) => return Vec::new(),
        (0, shards) => vec![format!("GPU Shards: {shards}")],
        (gpus, _) => vec![format!("GPUs: {gpus}")],
    };
    if !job.holding().is_empty() {
        lines.push("GPU figures come when the job has ended. Until then, see sstat.".into());
        return lines;
    }
    let usage = job.run.as_ref().and_then(|run| run.gpu_usage.as_deref().copied()).unwrap_or_default();
    let utilisation = usage.mean_hundredths().map(|hundredths| percent(hundredths as f64, 10_000.0));
    let memory = usage.peak_bytes.map(|peak| format!("{} (the peak of any one GPU)", size(peak)));
    lines.push(format!("GPU Efficiency: {}", utilisation.as_deref().unwrap_or("not measured")));
    lines.push(format!("GPU Memory Utilized: {}", memory.as_deref().unwrap_or("not measured")));
    if let Some((peak, capacity)) = usage.peak_bytes.zip(usage.capacity_bytes) {
        lines.push(format!("GPU Memory Efficiency: {} of {}", percent(peak as f64, capacity as f64), size(capacity)));
    }
    lines
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.2}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

fn size(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(2).clamp(1, 5);
    format!("{:.2} {}B", bytes as f64 / 1024_f64.powi(power as i32), ["K", "M", "G", "T", "P"][power as usize - 1])
}

#[cfg(test)]
mod tests {
    use api::RunView;
    use model::{Allocation, Ending, Exit, IndexSet, JobId, Megabytes, NodeAllocation, RunClock};

    use super::*;

    #[test]
    fn the_figures_are_those_worked_out_by_hand() {
        let mut record = AccountsRecord { cluster: "lab".into(), ..AccountsRecord::default() };
        let allocation =
            NodeAllocation { cpus: IndexSet::counted(0, 4), memory: Megabytes(2048), ..NodeAllocation::default() };
        // Two hours on eight CPUs, of which it was suspended for one.
        let pauses = vec![model::Pause { from: Time(1000), to: Time(3_601_000) }];
        let run = RunView {
            allocation: Allocation::from(vec![allocation; 2]),
            clock: RunClock { pauses, suspended_ms: 3_600_000, ..RunClock::default() },
            ..RunView::default()
        };
        let ending =
            Ending { state: JobState::Failed, at: Time(7_200_000), exit: Exit::with_code(3), ..Ending::default() };
        record.job = crate::testing::as_served(&JobView {
            id: JobId(7),
            run: Some(run),
            ending: Some(ending),
            ..JobView::default()
        });
        record.usage.user_micros = 7_000_000_000;
        record.usage.system_micros = 200_000_000;
        let expected = "Job ID: 7\nCluster: lab\nUser/Group: root/root\nState: FAILED (exit code 3)\nNodes: 2\n\
                        Cores per node: 4\nCPU Utilized: 02:00:00\nCPU Efficiency: 25.00% of 08:00:00 core-walltime\n\
                        Job Wall-clock time: 01:00:00\nMemory Utilized: 512.00 MB (estimated maximum)\n\
                        Memory Efficiency: 12.50% of 4.00 GB\n";
        assert_eq!(report(&record, 512 << 20, Time::NEVER), expected);
        assert_eq!([0, 100, u64::MAX].map(size), ["0.00 MB", "0.10 KB", "16384.00 PB"]);
    }

    #[test]
    fn gpus_that_were_not_measured_are_not_said_to_have_been_unused() {
        let gres = vec![model::GresAllocation { name: "gpu".into(), kind: None, indices: IndexSet::counted(0, 2) }];
        let allocation = vec![NodeAllocation { gres, ..NodeAllocation::default() }].into();
        let mut job = JobView { run: Some(RunView { allocation, ..RunView::default() }), ..JobView::default() };
        assert_eq!(gpu_lines(&job), ["GPUs: 2", "GPU Efficiency: not measured", "GPU Memory Utilized: not measured"]);
        let usage = model::GpuUsage {
            percent_sum: 250,
            readings: 4,
            peak_bytes: Some(10 << 30),
            capacity_bytes: Some(80 << 30),
        };
        job.run.as_mut().unwrap().gpu_usage = Some(usage.into());
        let expected = [
            "GPU Efficiency: 62.50%",
            "GPU Memory Utilized: 10.00 GB (the peak of any one GPU)",
            "GPU Memory Efficiency: 12.50% of 80.00 GB",
        ];
        assert_eq!(gpu_lines(&job)[1..], expected);
    }
}
