//! The controller at the scale of a large site, with emulated nodes and users on loopback. Run it as root.
//!
//!     cargo bench -p stokehold --bench scale [-- --jobs N --nodes N] [PART]...
//!
//! Each line has a figure, what it is held against, and whether its target is met.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[path = "../../tests/cluster/mod.rs"]
mod cluster;
mod pool;
mod queue;
mod release;
mod takeover;
mod tenfold;
#[path = "../turns/mod.rs"]
mod turns;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use api::Request;
use clap::Parser;
use cluster::Cluster;
use pool::{Jobs, Pool};
use rustix::process::{Resource, getrlimit, setrlimit};
use transport::Authority;
use turns::{give_way, in_turns, median, milliseconds};

const PARTS: [&str; 8] = ["release", "idle", "queue", "nodes", "history", "takeover", "dependencies", "steps"];
const SETTINGS: [&str; 4] = ["--set", "controller.min-job-age=0", "--set", "log-level=warn"];
const FEW: u64 = 1000;
/// How often a figure is measured, if that takes a moment, and if it takes many seconds.
const MANY_TURNS: usize = 15;
const FEW_TURNS: usize = 3;
const RESTARTS: u32 = 15;
/// Besides a socket for each emulated node.
const SPARE_FILES: u64 = 1000;

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(10 * FEW..))]
    jobs: u64,
    #[arg(long, default_value_t = 50_000, value_parser = clap::value_parser!(u64).range(10..))]
    nodes: u64,
    /// The `stokehold` of an optimised build of release 0.1.0, which the part `release` needs
    #[arg(long, required_if_eq("parts", "release"))]
    released: Option<PathBuf>,
    #[arg(value_parser = PARTS, default_values = &PARTS[1..])]
    parts: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let options = Options::parse();
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    if options.parts.iter().any(|part| part == "nodes") {
        let most = files.maximum.map_or(u64::MAX, |limit| limit.saturating_sub(SPARE_FILES));
        assert!(options.nodes <= most, "the limit on open files allows {most} emulated nodes: pass --nodes {most}");
    }
    for part in &options.parts {
        let cluster = || Cluster::start(&SETTINGS);
        match part.as_str() {
            "release" => release::measure(options.released.as_ref().unwrap(), options.jobs),
            "idle" => idle(&cluster()),
            "queue" => queue::measure(&cluster(), options.jobs),
            "nodes" => nodes(&cluster(), options.nodes),
            "history" => history(&cluster(), options.jobs),
            "takeover" => takeover::measure(options.jobs),
            "dependencies" => tenfold::dependencies(&cluster()),
            _ => tenfold::steps(),
        }
    }
}

fn patiently(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(1200), "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn at_most(what: &str, figure: f64, unit: &str, most: f64) {
    println!("{what}: {figure:.2} {unit}; target {most}: {}", if figure <= most { "met" } else { "MISSED" });
}

fn ratio(what: &str, (few, many): (f64, f64), unit: &str, most: f64) {
    at_most(&format!("{what} ({few:.2} and {many:.2} {unit})"), many / few, "times", most);
}

/// A line of /proc/PID/FILE, in megabytes.
fn megabytes(cluster: &Cluster, daemon: &str, file: &str, line: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{}/{file}", cluster.pid(daemon))).unwrap();
    let words = text.lines().find_map(|each| each.strip_prefix(line)).unwrap();
    words.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
}

fn cpu_ms(cluster: &Cluster, daemon: &str) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", cluster.pid(daemon))).unwrap();
    let times = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    times.map(|text| text.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6).sum()
}

/// The median, as an ordinary user.
fn command_ms(cluster: &Cluster, words: &str) -> f64 {
    let (program, arguments) = words.split_once(' ').unwrap();
    median((0..41).map(|_| {
        let mut command = cluster.command(program);
        command.args(arguments.split(' ')).uid(65534).stdout(Stdio::null());
        milliseconds(|| assert!(command.status().unwrap().success(), "{words}"))
    }))
}

/// While `threads` do `load` over and over.
fn beside<T>(threads: usize, load: impl Fn() + Sync, measure: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            _ = scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    load()
                }
            })
        }
        std::thread::sleep(Duration::from_millis(200));
        let figure = measure();
        is_done.store(true, Ordering::Relaxed);
        figure
    })
}

/// Dev mode's own node takes no part.
fn pool(cluster: &Cluster, nodes: u64) -> Pool {
    cluster.sh("scontrol update NodeName=node1 State=DRAIN Reason=real");
    let authority = Authority::open(&cluster.path("state/controller")).unwrap();
    let address = cluster.client().status().unwrap().controller_address;
    let mut pool = Pool::new(authority, cluster.path("emulated"), address);
    pool.grow_to(nodes);
    pool
}

/// So that dbd's work is not part of what is timed.
fn let_dbd_catch_up(cluster: &Cluster) {
    patiently(|| cluster.command("sacct").args(["-j", "1"]).output().unwrap().status.success());
}

fn idle(cluster: &Cluster) {
    cluster.sh("srun true");
    let services = ["node1", "gateway", "helper"];
    let cpu = || services.iter().map(|daemon| cpu_ms(cluster, daemon)).sum::<f64>();
    let share = in_turns(FEW_TURNS, || {
        let before = cpu();
        std::thread::sleep(Duration::from_secs(10));
        (cpu() - before) / 100.0
    });
    at_most("an idle node's CPU", share, "% of a core", 0.1);
    at_most(
        "its services' memory (PSS)",
        services.iter().map(|daemon| megabytes(cluster, daemon, "smaps_rollup", "Pss:")).sum(),
        "MB",
        30.0,
    );
    let sbatch = || command_ms(cluster, "sbatch -H --wrap true");
    let arrays = || command_ms(cluster, "sbatch -H -a 1-1000000 --wrap true");
    let resident = || megabytes(cluster, "controller", "status", "VmRSS:");
    let one = in_turns(MANY_TURNS, sbatch);
    let before = resident();
    arrays();
    let growth = resident() - before;
    ratio("sbatch of one job, and of an array of a million", (one, in_turns(MANY_TURNS, arrays)), "ms", 2.0);
    at_most("the controller's memory for 41 such arrays", growth, "MB", 2.0);
    let flood = || {
        let mut client = cluster.client();
        for _ in 0..100 {
            client.call(Request::Cluster).unwrap();
        }
    };
    ratio(
        "sbatch alone, and while another user floods 200 connections",
        (one, in_turns(MANY_TURNS, || beside(200, flood, sbatch))),
        "ms",
        20.0,
    );
}

/// Returns the controller's CPU time for each, in milliseconds.
fn run_jobs(cluster: &Cluster, pool: &Pool, jobs: u64) -> f64 {
    let finished = || pool.counts.finished.load(Ordering::Relaxed);
    let before = finished();
    let cpu = cpu_ms(cluster, "controller");
    pool.submit(1, Jobs::ShortArrays { tasks: jobs });
    patiently(|| finished() >= before + jobs);
    (cpu_ms(cluster, "controller") - cpu) / jobs as f64
}

/// Until the controller answers again, in milliseconds.
fn restart(cluster: &Cluster) -> f64 {
    let began = Instant::now();
    cluster.kill("controller");
    patiently(|| cluster.client().call(Request::Cluster).is_ok());
    began.elapsed().as_secs_f64() * 1000.0
}

fn nodes(cluster: &Cluster, nodes: u64) {
    let mut pool = pool(cluster, nodes / 10);
    let cpu_for_a_job = |pool: &Pool| {
        in_turns(FEW_TURNS, || {
            let cpu = run_jobs(cluster, pool, 2 * nodes);
            let_dbd_catch_up(cluster);
            cpu
        })
    };
    let few = cpu_for_a_job(&pool);
    pool.grow_to(nodes);
    ratio(
        &format!("the controller's CPU for a job with {} nodes, and with {nodes}", nodes / 10),
        (few, cpu_for_a_job(&pool)),
        "ms",
        3.0,
    );
    let counts = &pool.counts;
    std::thread::sleep(4 * transport::link::SILENCE);
    let dialled_again = counts.synced.load(Ordering::Relaxed) - nodes;
    at_most("links that have broken by then, and after an idle while", dialled_again as f64, "links", 0.0);
    println!("the controller's memory with them: {:.1} MB", megabytes(cluster, "controller", "status", "VmRSS:"));
    let reconnect = || {
        let synced = counts.synced.load(Ordering::Relaxed);
        restart(cluster);
        patiently(|| {
            counts.synced.load(Ordering::Relaxed) >= synced + nodes && counts.connected.load(Ordering::Relaxed) == nodes
        });
    };
    let seconds = in_turns(FEW_TURNS, || milliseconds(reconnect)) / 1000.0;
    at_most("all of them back after a restart, against controller.node-timeout", seconds, "s", 300.0);
}

fn in_journal(cluster: &Cluster, query: &str) -> Option<i64> {
    let mut journal = store::sql::Connection::new(store::Location::File(cluster.path("state/controller/journal.db")));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(journal.integer(query, &[])).unwrap()
}

/// Of the commits, the snapshot and the scripts.
fn journal_megabytes(cluster: &Cluster) -> f64 {
    let query = "SELECT SUM(size) FROM (SELECT LENGTH(facts) AS size FROM journal UNION ALL SELECT LENGTH(bytes) FROM snapshot \
        UNION ALL SELECT LENGTH(bytes) FROM pieces UNION ALL SELECT LENGTH(bytes) FROM blobs)";
    in_journal(cluster, query).unwrap() as f64 / f64::from(1 << 20)
}

fn history(cluster: &Cluster, jobs: u64) {
    let pool = pool(cluster, 100);
    let after = |jobs: u64| {
        // Both follow the journal's growth between snapshots, so the highest counts.
        let mut journal = 0.0_f64;
        let mut memory = 0.0_f64;
        for _ in 0..jobs / (10 * FEW) {
            run_jobs(cluster, &pool, 10 * FEW);
            let_dbd_catch_up(cluster);
            journal = journal.max(journal_megabytes(cluster));
            memory = memory.max(megabytes(cluster, "controller", "status", "VmRSS:"));
        }
        let file = std::fs::metadata(cluster.path("state/controller/journal.db")).unwrap().len();
        // A restart replays what has come since the last snapshot, so they are spread over that cycle.
        let restarts = (0..RESTARTS).map(|_| {
            run_jobs(cluster, &pool, FEW);
            let_dbd_catch_up(cluster);
            // The larger steps above can miss the cycle's peak.
            journal = journal.max(journal_megabytes(cluster));
            // Dev mode pauses before it restarts a daemon that keeps dying young.
            std::thread::sleep(Duration::from_secs(1));
            give_way();
            restart(cluster)
        });
        let mean_restart = restarts.sum::<f64>() / f64::from(RESTARTS);
        [memory, journal, mean_restart, file as f64 / f64::from(1 << 20)]
    };
    let first = (jobs / 10).max(10 * FEW);
    let few = after(first);
    let many = after(jobs - first);
    ratio(&format!("the controller's memory over {first} finished jobs, and {jobs}"), (few[0], many[0]), "MB", 1.5);
    ratio("the journal's commits and snapshot", (few[1], many[1]), "MB", 1.5);
    ratio("the mean restart", (few[2], many[2]), "ms", 2.0);
    ratio("the journal's whole file", (few[3], many[3]), "MB", 1.5);
}
