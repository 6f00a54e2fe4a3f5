//! What `sacct` costs with few jobs stored and with ten times as many, through a real dev cluster.
//!
//!     cargo bench -p stokehold --bench accounts [-- --jobs N] [--database mariadb|mysql|postgres]
//!
//! It fails if a look-up takes more than twice as long with the larger number, or if an export takes more memory.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[path = "../tests/cluster/mod.rs"]
mod cluster;
mod turns;

use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::{ExitCode, Stdio};
use std::time::{Duration, Instant};

use api::AccountsQuery;
use clap::Parser;
use cluster::Cluster;
use model::{
    Ending, IndexSet, Job, JobFilter, JobId, JobState, Megabytes, NodeAllocation, Run, RunClock, RunProgress, Selector,
    Spread, Step, StepId, TaskUsage, Time, Uid, Usage,
};
use proto::Message;
use store::accounts::{Accounts, Archived, SCHEMA};
use test_server::{Kind, Server};
use turns::{give_way, in_turns, median, milliseconds};

/// The history grows longer, not denser: each user has 25 jobs a day.
const USERS: u64 = 200;
const SPACING_MS: u64 = DAY_MS / (25 * USERS);
const DAY_MS: u64 = 86_400_000;
/// The start of 2020.
const FIRST_MS: u64 = 1_577_836_800_000;
const TURNS: usize = 101;
const LOOK_UPS_IN_A_TURN: usize = 15;
const LINES_IN_A_TURN: u64 = 50_000;
/// What a process's peak may grow by and still count as the same, in kilobytes.
const SLACK: u64 = 8192;

#[derive(Parser)]
struct Options {
    /// The larger number of jobs
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(100..))]
    jobs: u64,
    #[arg(long, default_value = "sqlite", value_parser = ["sqlite", "mariadb", "mysql", "postgres"])]
    database: String,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn submitted(id: u64) -> Time {
    Time((FIRST_MS + id * SPACING_MS).cast_signed())
}

fn owner(id: u64) -> Uid {
    Uid(50_000 + (id % USERS) as u32)
}

/// A batch job of a minute, two hours or a day.
fn record(id: u64) -> Archived {
    let started = submitted(id).plus_seconds(5);
    let node = format!("node{}", id % 64);
    let at = started.plus_seconds([60, 60, 60, 60, 7200, 7200, 86_400][id as usize % 7]);
    let state = JobState::Completed;
    let cpus = IndexSet::counted(0, 4);
    let tasks = IndexSet::single(0);
    let spread = Some(Spread::of(0, id << 10));
    let shares = vec![NodeAllocation {
        node: node.clone(),
        cpus,
        tasks,
        memory: Megabytes(4000),
        gres: Vec::new(),
        ..NodeAllocation::default()
    }];
    let each =
        TaskUsage { cpu_micros: spread, resident: spread, read: spread, written: spread, ..TaskUsage::default() };
    let usage = Usage { user_micros: 50_000_000, peak_memory: id << 10, ..Usage::default() };
    let mut step = Step {
        id: StepId::BATCH,
        started,
        state,
        ended: Some(at),
        allocation: shares.clone().into(),
        ..Step::default()
    };
    step.result.usage.add(&node, &Usage { tasks: Some(Box::new(each)), ..usage.clone() });
    let mut job = Job { id: JobId(id), uid: owner(id), submitted: submitted(id), ..Job::default() };
    job.spec.options.name = format!("run-{id}").into();
    job.spec.options.work_dir = format!("/home/{}/project", job.uid).into();
    job.spec.account = "default".into();
    job.spec.qos = "normal".into();
    job.spec.options.submit_line = Some(format!("sbatch -c4 --mem=4000 -J run-{id} job.sh").into());
    let step_bytes = step.encoded_len() as u64;
    let progress = RunProgress { steps: vec![step], ..RunProgress::default() };
    let clock = RunClock::started_at(started);
    job.phase.start(Run { clock, partition: "batch".into(), allocation: shares.into(), progress, ..Run::default() });
    job.phase.end(Ending { state, at, ..Ending::default() });
    Archived { job, usage, step_bytes, ..Archived::default() }
}

/// Into the cluster's own journal, while its dbd is stopped.
async fn fill(cluster: &Cluster, settings: &model::database::Database, ids: Range<u64>) {
    let folder = cluster.path("state/dbd");
    let database = store::Database::new(&SCHEMA, SCHEMA.location(settings, &folder), &folder).unwrap();
    let lease = database.lead("the benchmark").await;
    let mut accounts = Accounts::under(&database, &lease).await.unwrap();
    let journal = accounts.journals().await.unwrap().remove(0);
    for first in ids.clone().step_by(5000) {
        let records = (first..ids.end.min(first + 5000)).map(record).collect();
        accounts.restore(&journal.cluster, &journal.id, None, records, Time(0)).await.unwrap();
    }
    // The servers would by themselves, a little later.
    let analyse =
        settings.url.as_ref().map(|url| if url.server == Kind::Postgres { "ANALYZE" } else { "ANALYZE TABLE" });
    if let Some(analyse) = analyse {
        database.reader().rows(&format!("{analyse} jobs, steps"), &[]).await.unwrap();
    }
    lease.resign(database.location()).await;
}

/// The median for `look`, about jobs from all over the history.
fn look_up_ms(jobs: u64, mut look: impl FnMut(u64)) -> f64 {
    let mut ids = (0..).map(|count: u64| 1 + count * 2_654_435_761 % jobs);
    in_turns(TURNS, || median(ids.by_ref().take(LOOK_UPS_IN_A_TURN).map(|id| milliseconds(|| look(id)))))
}

/// Each command, and then its question alone, as the start of a process would hide some of any growth.
fn look_ups(cluster: &Cluster, jobs: u64) -> [f64; 4] {
    // To search the cluster's PATH, `Command` would fork this process, and copying its heap would be timed too.
    let program = cluster.path("bin/sacct");
    let sacct = |id: u64, words: String| {
        let shown = cluster::stdout(cluster.command(program.to_str().unwrap()).args(words.split(' ')));
        assert!(shown.contains(&format!("\n{id}.batch|")), "sacct {words}: {shown}");
    };
    let mut client = cluster.client();
    let mut ask = |id: u64, query| {
        let page = client.accounts(query).next().unwrap().unwrap();
        assert!(page.next.is_none() && page.records.iter().any(|record| record.job.id == JobId(id)));
    };
    let day = |id| (submitted(id).seconds() - 43_200, submitted(id).seconds() + 43_200);
    let day_query = |id| AccountsQuery {
        filter: JobFilter { users: vec![owner(id)], ..JobFilter::default() },
        since: Some(Time::from_seconds(day(id).0)),
        until: Some(Time::from_seconds(day(id).1)),
        ..AccountsQuery::default()
    };
    let job_query = |id| AccountsQuery { filter: JobFilter::of(Selector::of(JobId(id))), ..AccountsQuery::default() };
    [
        look_up_ms(jobs, |id| sacct(id, format!("-P -j {id}"))),
        look_up_ms(jobs, |id| ask(id, job_query(id))),
        look_up_ms(jobs, |id| sacct(id, format!("-P -u {} -S uts{} -E uts{}", owner(id), day(id).0, day(id).1))),
        look_up_ms(jobs, |id| ask(id, day_query(id))),
    ]
}

/// In kilobytes. Nothing once the process has ended.
fn peak(pid: impl std::fmt::Display) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
}

/// The seconds that it takes, and the peak of each process that the records pass through.
fn export(cluster: &Cluster, jobs: u64) -> (f64, [u64; 4]) {
    give_way();
    let mut waited = Duration::ZERO;
    let began = Instant::now();
    let mut sacct = cluster.command("sacct");
    let mut child = sacct.args(["-anP", "-S", "2019-01-01", "--long"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = 0;
    let mut own = 0;
    for line in BufReader::new(child.stdout.take().unwrap()).split(b'\n') {
        line.unwrap();
        if lines % 500 == 0 {
            own = peak(child.id()).unwrap_or(own);
        }
        lines += 1;
        // Meanwhile the full pipe holds sacct up.
        if lines % LINES_IN_A_TURN == 0 {
            waited += give_way();
        }
    }
    assert!(child.wait().unwrap().success() && lines == 2 * jobs, "{lines} lines for {jobs} jobs");
    let daemon = |name| peak(cluster.pid(name)).unwrap();
    ((began.elapsed() - waited).as_secs_f64(), [own, daemon("gateway"), daemon("controller"), daemon("dbd")])
}

fn main() -> ExitCode {
    let Options { jobs, database, .. } = Options::parse();
    let kind = test_server::KINDS.into_iter().find(|kind| kind.scheme() == database);
    let server = kind.map(Server::start);
    let settings = server.as_ref().map(|server| server.database("stokehold")).unwrap_or_default();
    let options = server.iter().flat_map(|server| {
        let file = format!("--set=dbd.database-password-file={}", server.password_file().display());
        [format!("--set=dbd.database={}", server.url("stokehold")), file]
    });
    let options: Vec<String> = options.collect();
    let options: Vec<&str> = options.iter().map(String::as_str).collect();
    let mut cluster = Cluster::start(&options);
    let mut stored = 0;
    cluster.sh("sacct");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let [(few, few_export), (many, many_export)] = [jobs / 10, jobs].map(|jobs| {
        cluster.stop();
        let began = Instant::now();
        runtime.block_on(fill(&cluster, &settings, stored + 1..jobs + 1));
        println!("stored {} jobs in {:.0?}", jobs - stored, began.elapsed());
        stored = jobs;
        cluster.restart(&options);
        (look_ups(&cluster, jobs), export(&cluster, jobs))
    });
    println!("\n{database:<36}{:>10}{jobs:>10}{:>8}", jobs / 10, "ratio");
    let mut passed = true;
    let mut row = |name: &str, few: f64, many: f64, holds: bool| {
        println!("{name:<36}{few:>10.2}{many:>10.2}{:>8.2}{}", many / few, if holds { "" } else { "  TOO MUCH" });
        passed &= holds;
    };
    let names = ["sacct -j, ms", "  its question alone", "one user's day, ms", "  its question alone"];
    for (name, (few, many)) in names.into_iter().zip(few.into_iter().zip(many)) {
        row(name, few, many, many <= 2.0 * few);
    }
    row("export with --long, s", few_export.0, many_export.0, true);
    let peaks = few_export.1.into_iter().zip(many_export.1);
    for (name, (few, many)) in ["sacct", "gateway", "controller", "dbd"].into_iter().zip(peaks) {
        row(&format!("  peak of {name}, MiB"), few as f64 / 1024.0, many as f64 / 1024.0, many <= few + SLACK);
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
