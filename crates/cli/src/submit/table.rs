//! The options of sbatch, srun, salloc and `#SBATCH`.

use api::resources::MemoryPer;
use model::{GresScope, RefusalKind};

use super::options::Options;
use super::values as v;
use super::{
    Front, binding_options as bind, containers, cores, devices, identity, lists, selection, supervision, verbose,
};
use crate::broadcast::options as copies;
use crate::getopt::Takes::{self, Nothing, Optional, Value};
use crate::getopt::{Opt, Row, Setter};
use crate::submit::transfer_options as files;

/// The commands that have an option.
type Scope = u8;
const SBATCH: Scope = 1;
/// srun, where it makes a job of its own.
const SRUN_JOB: Scope = 2;
const SALLOC: Scope = 4;
/// srun, within a job too.
const SRUN: Scope = SRUN_JOB | 8;
const JOBS: Scope = SBATCH | SRUN_JOB | SALLOC;
const ALL: Scope = SBATCH | SRUN | SALLOC;

/// For sbatch, srun and salloc.
type Variables = [&'static [&'static str]; 3];

struct Entry {
    scope: Scope,
    option: Opt<Options>,
    variables: Variables,
}

type Names = &'static [&'static str];

const fn entry(scope: Scope, option: Opt<Options>) -> Entry {
    Entry { scope, option, variables: [&[]; 3] }
}

const fn works(scope: Scope, long: Names, takes: Takes, help: &'static str, set: Setter<Options>) -> Entry {
    entry(scope, Opt::new(long, takes, help, set))
}

const fn warns(scope: Scope, long: Names, takes: Takes, why: &'static str) -> Entry {
    entry(scope, Opt::warns(long, takes, why))
}

const fn refused(scope: Scope, long: Names, takes: Takes, why: &'static str) -> Entry {
    entry(scope, Opt::refused(long, takes, why))
}

impl Entry {
    const fn short(mut self, letter: u8) -> Self {
        self.option = self.option.short(letter);
        self
    }

    const fn env(self, variables: Variables) -> Self {
        Self { variables, ..self }
    }

    /// Variables that srun alone reads.
    const fn srun(self, names: Names) -> Self {
        self.env([&[], names, &[]])
    }

    fn is_for(&self, front: Front) -> bool {
        self.scope & [SBATCH, SRUN_JOB, SALLOC][front as usize] != 0
    }
}

macro_rules! pyxis {
    ($name:ident) => {
        [
            &[containers::$name.given],
            &[containers::$name.of_salloc, containers::$name.given],
            &[containers::$name.given],
        ]
    };
}

/// The usual three: SBATCH_NAME, SLURM_NAME for srun, and SALLOC_NAME.
macro_rules! each {
    ($name:literal) => {
        [&[concat!("SBATCH_", $name)], &[concat!("SLURM_", $name)], &[concat!("SALLOC_", $name)]]
    };
}

/// `set!(field.path = PARSER)` stores what the parser makes of the value, and `set!(field.path)` sets a flag.
macro_rules! set {
    ($($field:ident).+) => { set!($($field).+ = |_| true) };
    ($($field:ident).+ = |$value:pat_param| $parsed:expr) => {
        |options, $value| {
            options.$($field).+ = $parsed;
            Ok(())
        }
    };
}

pub fn of(front: Front) -> Vec<Opt<Options>> {
    let mut table = Vec::with_capacity(TABLE.len());
    let entries = TABLE.iter().filter(|entry| entry.is_for(front));
    table.extend(entries.map(|entry| entry.option.env(entry.variables[front as usize])));
    table
}

pub fn rows(front: Front) -> Vec<Row> {
    crate::getopt::rows(&of(front))
}

/// Whether one of srun's options means anything to a step of a job that exists already.
pub fn is_for_steps(row: &Row) -> bool {
    TABLE.iter().any(|entry| entry.scope & SRUN == SRUN && entry.option.row.long == row.long)
}

const NO_BUFFERS: &str = "there are no burst buffers; stage the data in the job itself";
const NO_QUEUE_OF_STEPS: &str = "a step needs its srun; start each with &, and end the script with wait";
const OWNER: &str = "a job belongs to whoever submits it; use sudo -u, runuser or sg";
const NO_CLOCKS: &str = "clock frequencies and power are left as the node has them";

#[rustfmt::skip]
static TABLE: &[Entry] = &[
    // What the job is.
    works(ALL, &["job-name"], Value("NAME"), "Name of the job or step", set!(name = |value| v::name(value)?))
        .short(b'J').env([&["SBATCH_JOB_NAME"], &["SLURM_JOB_NAME"], &[]]),
    works(JOBS, &["partition"], Value("NAMES"), "Run in any of these partitions", lists::partitions)
        .short(b'p').env(each!("PARTITION")),
    works(JOBS, &["account"], Value("NAME"), "Charge this account", set!(job.account = |value| v::word(value)?))
        .short(b'A').env(each!("ACCOUNT")),
    works(JOBS, &["qos"], Value("NAME"), "Quality of service", set!(job.qos = |value| v::word(value)?))
        .short(b'q').env(each!("QOS")),
    works(JOBS, &["reservation", "res"], Value("NAME"), "Run in this reservation", set!(resources.reservation = |value| v::word(value)?))
        .env(each!("RESERVATION")),
    works(JOBS, &["clusters", "cluster"], Value("NAMES"), "Submit only if the cluster is one of these", lists::clusters)
        .short(b'M').env([&["SLURM_CLUSTERS", "SBATCH_CLUSTERS"], &["SLURM_CLUSTERS"], &["SLURM_CLUSTERS", "SALLOC_CLUSTERS"]]),
    works(JOBS, &["comment"], Value("TEXT"), "Keep this text with the job", set!(job.options.comment = |value| v::text(value))),
    works(JOBS, &["extra"], Value("TEXT"), "Keep this text with the job too, for programs to read", set!(job.options.extra = |value| v::text(value))),
    works(JOBS, &["wckey"], Value("KEY"), "Keep this workload key with the job", set!(job.options.wckey = |value| v::text(value)))
        .env(each!("WCKEY")),
    works(JOBS, &["mail-type"], Value("EVENTS"), "The events to send mail about, where the cluster has a mail program", v::mail_types),
    works(JOBS, &["mail-user"], Value("ADDRESS"), "Where that mail goes; to the submitting user by default", lists::mail_users),
    works(SBATCH | SALLOC, &["uid"], Value("USER"), "As root, submit as this user", identity::user),
    works(SBATCH | SALLOC, &["gid"], Value("GROUP"), "As root, submit with this group", identity::group),
    works(SBATCH, &["array"], Value("INDICES"), "Submit an array, such as 0-99 or 1-9:2%3", set!(job.array = |value| v::array(value)?))
        .short(b'a').env([&["SBATCH_ARRAY_INX"], &[], &[]]),
    works(SBATCH, &["wrap"], Value("COMMAND"), "Run this shell command in place of a script", set!(wrap = |value| Some(value.clone()))),
    // srun looks for this one itself, as it decides how the others are read.
    works(SRUN, &["jobid"], Value("JOB"), "Run as a step of this job", |_, value| v::job(value).map(drop)),
    works(SRUN, &["het-group", "pack-group"], Value("GROUPS"), "Run in these components of a heterogeneous job, such as 1 or 0-2", set!(het_groups = |value| Some(v::het_groups(value)?))),

    // When it runs.
    works(ALL, &["time"], Value("TIME"), "Time limit, such as 90, 1:30:00, 2-12 or 1h30m", set!(resources.time_limit = |value| Some(v::parsed(value)?)))
        .short(b't').env(each!("TIMELIMIT")),
    works(JOBS, &["begin"], Value("TIME"), "Start no sooner, such as 16:00 or now+1hour", set!(job.options.begin = |value| Some(v::date(value)?))).short(b'b'),
    works(JOBS, &["time-min"], Value("TIME"), "Take a shorter time limit, down to this, to start sooner", set!(resources.selection.time_min = |value| v::text(value).as_ref().map(v::parsed).transpose()?)),
    works(JOBS, &["deadline"], Value("TIME"), "Give up if the job cannot end by then", set!(job.options.deadline = |value| Some(v::date(value)?))),
    works(JOBS, &["dependency"], Value("LIST"), "Wait for other jobs, such as afterok:7:8", lists::dependency)
        .short(b'd').srun(&["SLURM_DEPENDENCY"]),
    works(SBATCH, &["kill-on-invalid-dep"], Value("yes|no"), "Cancel the job if its dependency fails", set!(job.kill_on_invalid_dependency = |value| Some(v::switch(value)?))),
    works(JOBS, &["hold"], Nothing, "Wait for scontrol release", set!(job.hold)).short(b'H'),
    works(JOBS, &["nice"], Optional("N"), "Lower the priority by N, or by 100", set!(job.options.nice = |value| v::nice(value)?)),
    works(JOBS, &["priority"], Value("N|TOP"), "Set the priority, as an administrator", set!(job.options.priority = |value| Some(v::priority(value)?))),
    works(SRUN | SALLOC, &["immediate"], Optional("SECONDS"), "Give up unless it starts at once, or this soon", set!(immediate = |value| Some(v::seconds(value)?)))
        .short(b'I').env(each!("IMMEDIATE")),
    works(ALL, &["test-only"], Nothing, "Say when the job would start and the most that it can cost, and submit nothing", set!(test_only)),
    works(SBATCH, &["test-rules"], Value("FILE"), "As --test-only, under this job_submit.lua in place of the site's; for administrators", v::test_rules),
    works(SBATCH, &["requeue"], Optional("HOW"), "Let the job be run again", v::requeue).env(each!("REQUEUE")),
    works(SBATCH, &["no-requeue"], Nothing, "Never run the job again", set!(job.requeue = |_| Some(false))).env(each!("NO_REQUEUE")),
    works(SBATCH, &["retry"], Value("N"), "Run the job again if it fails, up to N times, with a growing pause", super::recovery::retries),
    works(SBATCH, &["retry-mem"], Value("FACTOR"), "Multiply the memory by this for a retry, if it ran out", super::recovery::memory_factor),
    works(SBATCH, &["retry-time"], Value("FACTOR"), "Multiply the time limit by this for a retry, if it ran out", super::recovery::time_factor),
    works(ALL, &["no-kill"], Optional("off"), "Go on with the other nodes if one fails", super::recovery::no_kill).short(b'k').env(each!("NO_KILL")),
    works(SRUN, &["auto-resume"], Optional("0|1"), "If a node fails, get another and start the step again", set!(step.auto_resume = |value| v::switch(value)?)),
    works(JOBS, &["signal"], Value("[B:]SIGNAL[@SECONDS]"), "Send a signal ahead of the time limit", v::warning).env(each!("SIGNAL")),
    works(SBATCH | SALLOC, &["wait-all-nodes"], Value("0|1"), "Either way, a job starts with all of its nodes ready", |_, value| v::switch(value).map(drop))
        .env(each!("WAIT_ALL_NODES")),

    // What it needs.
    works(ALL, &["nodes"], Value("MIN[-MAX]"), "Number of nodes, or a list of counts such as 2,4,8", selection::nodes).short(b'N').srun(&["SLURM_NNODES", "SLURM_JOB_NUM_NODES"]),
    works(ALL, &["ntasks"], Value("N"), "Number of tasks", set!(resources.tasks = |value| v::count("--ntasks", value)?))
        .short(b'n').srun(&["SLURM_NPROCS", "SLURM_NTASKS"]),
    works(ALL, &["ntasks-per-node", "tasks-per-node"], Value("N"), "Tasks on each node", set!(resources.tasks_per_node = |value| v::count("--ntasks-per-node", value)?))
        .srun(&["SLURM_NTASKS_PER_NODE"]),
    works(ALL, &["cpus-per-task"], Value("N"), "CPUs for each task", v::cpus_per_task)
        .short(b'c').srun(&["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK"]),
    works(JOBS, &["mincpus"], Value("N"), "Fewest CPUs on each node", set!(resources.min_cpus_per_node = |value| v::count("--mincpus", value)?)),
    works(ALL, &["mem"], Value("SIZE"), "Memory on each node; 0 is all of it", |options, value| v::memory(options, MemoryPer::Node, value))
        .env(each!("MEM_PER_NODE")),
    works(ALL, &["mem-per-cpu"], Value("SIZE"), "Memory for each CPU", |options, value| v::memory(options, MemoryPer::Cpu, value))
        .env(each!("MEM_PER_CPU")),
    works(ALL, &["mem-per-gpu"], Value("SIZE"), "Memory for each GPU", |options, value| v::memory(options, MemoryPer::Gpu, value))
        .env(each!("MEM_PER_GPU")),
    works(ALL, &["exclusive"], Optional("user|mcs|topo"), "Whole nodes for a job, or none with others' jobs; CPUs of its own for a step", selection::exclusive).env(each!("EXCLUSIVE")),
    works(JOBS, &["mcs-label"], Value("LABEL"), "The label by which --exclusive=mcs tells jobs apart, in place of the account", set!(resources.selection.mcs_label = |value| v::word(value)?)),
    works(JOBS, &["oversubscribe"], Nothing, "Share CPUs with other jobs, where the partition allows that", selection::oversubscribe).short(b's'),
    works(ALL, &["overcommit"], Nothing, "Let a node's tasks share one task's CPUs", set!(resources.overcommit)).short(b'O').env(each!("OVERCOMMIT")),
    works(ALL, &["nodelist"], Value("NODES|FILE"), "Use these nodes", lists::node_list).short(b'w'),
    works(ALL, &["nodefile"], Value("FILE"), "Use the nodes that this file names", lists::node_file).short(b'F'),
    works(ALL, &["exclude"], Value("NODES|FILE"), "Do not use these nodes", lists::exclude).short(b'x'),
    works(ALL, &["constraint", "cons"], Value("FEATURES"), "Node features, such as fast&(intel|amd)", lists::constraint)
        .short(b'C').env(each!("CONSTRAINT")),
    works(JOBS, &["prefer"], Value("FEATURES"), "Features to try first, in place of --constraint", set!(resources.selection.preferred = |value| v::features(value, RefusalKind::InvalidPrefer)?)),
    works(SBATCH, &["batch"], Value("FEATURES"), "Run the script on one of the job's nodes that has these features", set!(resources.selection.batch_features = |value| v::features(value, RefusalKind::InvalidBatchFeatures)?))
        .env(each!("BATCH")),
    works(JOBS, &["contiguous"], Nothing, "Take nodes that follow one another by name", set!(resources.selection.contiguous)),
    works(ALL, &["distribution"], Value("HOW"), "Deal tasks to nodes, then sockets, then cores, such as cyclic, plane=4 or block:block", v::distribution)
        .short(b'm').env([&["SBATCH_DISTRIBUTION"], &["SLURM_DISTRIBUTION"], &[]]),
    works(JOBS, &["spread-job"], Nothing, "Use as many nodes as possible", set!(resources.spread)).env(each!("SPREAD_JOB")),
    works(ALL, &["use-min-nodes"], Nothing, "Take the low end of a range of nodes", set!(fewest_nodes)).env(each!("USE_MIN_NODES")),
    works(JOBS, &["licenses"], Value("LIST"), "Licenses, such as matlab:2", lists::licenses).short(b'L'),
    works(ALL, &["gres"], Value("LIST"), "Generic resources on each node, such as gpu:a100:2", devices::gres)
        .env([&["SBATCH_GRES"], &["SLURM_GRES", "SLURM_STEP_GRES"], &["SALLOC_GRES"]]),
    works(ALL, &["gpus"], Value("[TYPE:]N"), "GPUs in all", |options, value| devices::gpus(options, GresScope::Job, value)).short(b'G').env(each!("GPUS")),
    works(ALL, &["gpus-per-node"], Value("[TYPE:]N"), "GPUs on each node", |options, value| devices::gpus(options, GresScope::Node, value)).env(each!("GPUS_PER_NODE")),
    works(ALL, &["gpus-per-socket"], Value("[TYPE:]N"), "GPUs for each socket", |options, value| devices::gpus(options, GresScope::Socket, value)),
    works(ALL, &["gpus-per-task"], Value("[TYPE:]N"), "GPUs for each task", |options, value| devices::gpus(options, GresScope::Task, value)).env(each!("GPUS_PER_TASK")),
    works(ALL, &["cpus-per-gpu"], Value("N"), "CPUs for each GPU", v::cpus_per_gpu).env(each!("CPUS_PER_GPU")),
    works(ALL, &["ntasks-per-gpu"], Value("N"), "Tasks for each GPU", set!(resources.tasks_per_gpu = |value| v::count("--ntasks-per-gpu", value)?))
        .srun(&["SLURM_NTASKS_PER_GPU"]),
    works(ALL, &["tres-per-task"], Value("LIST"), "For each task, such as cpu=4,gres/gpu=1", devices::tres_per_task).env(each!("TRES_PER_TASK")),
    works(ALL, &["gres-flags"], Value("FLAGS"), "Such as enforce-binding, for no CPUs but those beside the GPUs", devices::flags).env(each!("GRES_FLAGS")),
    works(ALL, &["hint"], Value("TYPE"), "nomultithread, multithread, compute_bound or memory_bound", set!(hints = |value| cores::hints(value)?))
        .env([&["SLURM_HINT", "SBATCH_HINT"], &["SLURM_HINT"], &["SLURM_HINT", "SALLOC_HINT"]]),
    works(ALL, &["threads-per-core"], Value("N"), "Use this many threads of each core", set!(resources.hardware.threads_per_core = |value| v::count("--threads-per-core", value)?))
        .env(each!("THREADS_PER_CORE")),
    works(ALL, &["cores-per-socket"], Value("N"), "Fewest cores in each socket", set!(resources.hardware.cores_per_socket = |value| v::count("--cores-per-socket", value)?)),
    works(ALL, &["sockets-per-node"], Value("N"), "Fewest sockets in each node", set!(resources.hardware.sockets_per_node = |value| v::count("--sockets-per-node", value)?)),
    works(ALL, &["extra-node-info"], Value("S[:C[:T]]"), "Sockets, cores and threads at once; * leaves one open", cores::extra_node_info).short(b'B'),
    works(ALL, &["ntasks-per-core"], Value("N"), "Most tasks on each core", set!(resources.hardware.tasks_per_core = |value| v::count("--ntasks-per-core", value)?))
        .srun(&["SLURM_NTASKS_PER_CORE"]),
    works(ALL, &["ntasks-per-socket"], Value("N"), "Most tasks on each socket", set!(resources.hardware.tasks_per_socket = |value| v::count("--ntasks-per-socket", value)?))
        .srun(&["SLURM_NTASKS_PER_SOCKET"]),
    works(JOBS, &["core-spec"], Value("N"), "Take whole nodes, and leave N cores of each to the system", cores::core_spec).short(b'S').env(each!("CORE_SPEC")),
    works(JOBS, &["thread-spec"], Value("N"), "Take whole nodes, and leave N threads of each to the system", cores::thread_spec).env(each!("THREAD_SPEC")),
    works(JOBS, &["tmp"], Value("SIZE"), "Local disk on each node", set!(resources.hardware.disk = |value| v::disk(value)?)),
    works(JOBS, &["switches"], Value("N[@TIME]"), "Wait, for this long at most, for nodes on N leaf switches or fewer", v::switches).env(each!("REQ_SWITCH")),
    works(JOBS, &["segment"], Value("N"), "Take nodes in groups of N, each within one block or leaf switch", set!(resources.hardware.segment = |value| v::count("--segment", value)?))
        .env(each!("SEGMENT_SIZE")),
    works(JOBS, &["spread-segments"], Nothing, "Put each of those groups in another block or leaf switch", set!(resources.hardware.spreads_segments)),
    works(JOBS, &["consolidate-segments"], Nothing, "Keep those groups in one block, or beneath the lowest switch that can hold them", set!(resources.hardware.consolidates_segments)),
    works(ALL, &["resv-ports"], Optional("N"), "Set ports aside for each step, and name them in SLURM_STEP_RESV_PORTS", supervision::ports)
        .srun(&[supervision::PORTS_VARIABLE]),
    works(SRUN, &["exact"], Nothing, "Give the step only the CPUs that its tasks ask for", set!(step.exact)).srun(&["SLURM_EXACT"]),
    works(SRUN, &["whole"], Nothing, "Give the step all of the job's CPUs on its nodes", set!(whole)).srun(&["SLURM_WHOLE"]),
    works(SRUN, &["overlap", "external-launcher"], Nothing, "Share resources with the job's other steps", set!(step.overlap)).srun(&["SLURM_OVERLAP"]),
    works(SRUN, &["relative"], Value("N"), "Start at this node of the job, counted from 0", set!(step.relative = |value| Some(v::number(value)?))).short(b'r'),

    // What its programs find.
    works(ALL, &["chdir", "workdir"], Value("FOLDER"), "Working folder", set!(chdir = |value| v::path(value)))
        .short(b'D').srun(&["SLURM_WORKING_DIR", "SLURM_REMOTE_CWD"]),
    works(SBATCH | SRUN, &["input"], Value("FILE"), "Read standard input from here", set!(invocation.stdin = |value| v::path(value)))
        .short(b'i').env([&["SBATCH_INPUT"], &["SLURM_STDINMODE", "SRUN_INPUT"], &[]]),
    works(SBATCH | SRUN, &["output"], Value("FILE"), "Write standard output here", set!(invocation.stdout = |value| v::path(value)))
        .short(b'o').env([&["SBATCH_OUTPUT"], &["SLURM_STDOUTMODE", "SRUN_OUTPUT"], &[]]),
    works(SBATCH | SRUN, &["error"], Value("FILE"), "Write standard error here", set!(invocation.stderr = |value| v::path(value)))
        .short(b'e').env([&["SBATCH_ERROR"], &["SLURM_STDERRMODE", "SRUN_ERROR"], &[]]),
    works(SBATCH | SRUN, &["open-mode"], Value("append|truncate"), "How to open the output files", set!(invocation.append = |value| Some(v::appends(value)?)))
        .env(each!("OPEN_MODE")),
    works(SBATCH, &["transfer"], Value("yes|if-needed|no"), "Run in a scratch folder on the node, and bring the output back", set!(transfer.mode = |value| Some(files::mode(value)?))),
    works(SBATCH, &["transfer-input"], Value("PATHS"), "Copy these files and folders to the scratch folder", lists::transfer_inputs),
    works(SBATCH, &["transfer-output"], Value("PATHS"), "Bring these back, in place of all new files", lists::transfer_outputs),
    works(SBATCH, &["transfer-remap"], Value("NAME=PATH,..."), "Put these outputs elsewhere", lists::transfer_remaps),
    works(SBATCH | SRUN, &["export"], Value("[ALL,]LIST|NONE|NIL"), "Variables to pass on or set", lists::export)
        .env([&["SBATCH_EXPORT"], &["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"], &[]]),
    works(SBATCH, &["export-file"], Value("FILE|FD"), "Take the variables from here, each ended by a NUL", set!(export_file = |value| v::text(value))),
    works(SBATCH, &["get-user-env"], Optional("MODE"), "Add the variables of a fresh login", set!(invocation.login_environment)).env(each!("GET_USER_ENV")),
    works(SBATCH | SRUN, &["propagate"], Optional("LIMITS"), "Pass on these soft limits, such as STACK,NOFILE; without it, the site chooses, by default all but MEMLOCK", lists::propagate),
    works(ALL, &["gpu-bind"], Value("HOW"), "Which GPUs each task sees: closest, per_task:N, single:N, map_gpu:, mask_gpu: or none", bind::gpus).env(each!("GPU_BIND")),
    works(ALL, &["tres-bind"], Value("gres/gpu:HOW"), "The same, for gres/gpu or gres/shard", bind::tres).env(each!("TRES_BIND")),
    works(SRUN, &["accel-bind"], Value("LETTERS"), "g is --gpu-bind=closest, and v reports the binding", bind::accelerators),
    works(ALL, &["cpu-bind", "cpu_bind"], Value("HOW"), "Bind each task to threads, cores, sockets, ldoms, map_cpu:, mask_cpu: or none", bind::cpus)
        .env(each!("CPU_BIND")),
    works(ALL, &["mem-bind", "mem_bind"], Value("HOW"), "Each task's NUMA domains: local, rank, map_mem:, mask_mem: or none", bind::memory)
        .env(each!("MEM_BIND")),
    works(SRUN, &["mpi"], Value("TYPE|list"), "How MPI programs find one another", v::mpi).srun(&["SLURM_MPI_TYPE"]),
    works(SRUN, &["bcast"], Optional("PATH"), "Copy the program to each node, and run the copy", set!(broadcast_to = |value| Some(value.clone())))
        .srun(&["SLURM_BCAST"]),
    works(SRUN, &["bcast-exclude"], Value("NONE|FOLDERS"), "With --send-libs, send none from these folders", set!(sending.excluded = |value| copies::excluded(value)?))
        .srun(&["SLURM_BCAST_EXCLUDE"]),
    works(SRUN, &["compress"], Optional("lz4|none"), "With --bcast, compress the program on its way", set!(sending.compresses = |value| copies::compression(value)?))
        .srun(&["SLURM_COMPRESS"]),
    works(SRUN, &["send-libs"], Optional("yes|no"), "With --bcast, copy the program's libraries too", set!(sending.sends_libraries = |value| v::switch(value)?))
        .srun(&["SLURM_SEND_LIBS"]),
    works(SRUN, &["multi-prog"], Nothing, "PROGRAM is a file that names each task's program", set!(multi_prog)),
    works(SRUN, &["task-prolog"], Value("PROGRAM"), "Run this before each task, and obey its export, unset and print lines", set!(invocation.task_prolog = |value| v::program(value)))
        .srun(&["SLURM_TASK_PROLOG"]),
    works(SRUN, &["task-epilog"], Value("PROGRAM"), "Run this after each task, for five seconds at most", set!(invocation.task_epilog = |value| v::program(value)))
        .srun(&["SLURM_TASK_EPILOG"]),
    works(SRUN, &["preserve-env"], Nothing, "Leave SLURM_NNODES and SLURM_NTASKS as they are", set!(invocation.preserve_counts)).short(b'E'),
    works(SRUN, &["pty"], Optional("0"), "Give task 0 a terminal, joined to srun's standard input", v::terminal),
    works(SRUN, &["interactive"], Nothing, "Run one task that sees all that the job has on its first node, and takes none of it from other steps", set!(step.kind = |_| model::StepKind::Interactive)),
    works(SRUN | SALLOC, &["x11"], Optional("NODES"), "Forward your X display to all, the first or the last of the job's nodes", set!(invocation.x11 = |value| Some(crate::x11::nodes(value)?))).srun(&["SLURM_X11"]),
    works(SRUN, &["label"], Nothing, "Put each task's rank before its lines", set!(invocation.label)).short(b'l').srun(&["SLURM_LABELIO"]),
    works(SRUN, &["unbuffered"], Nothing, "Pass output on without waiting for whole lines", set!(invocation.unbuffered))
        .short(b'u').srun(&["SLURM_UNBUFFEREDIO"]),

    // The container that they run in.
    works(ALL, &["container-image"], Value("IMAGE"), "Run in this .sqsh or .sif file, folder, or [USER@][REGISTRY#]IMAGE[:TAG]", containers::image)
        .env(pyxis!(IMAGE)),
    works(ALL, &["container-mounts"], Value("SOURCE[:TARGET[:ro]],..."), "Show these paths of the node in the container", containers::mounts)
        .env(pyxis!(MOUNTS)),
    works(ALL, &["container-workdir"], Value("FOLDER"), "Working folder in the container", containers::work_dir).env(pyxis!(WORKDIR)),
    works(ALL, &["container-name"], Value("NAME"), "Keep the container on the node under this name, or use the one that has it", containers::name)
        .env(pyxis!(NAME)),
    works(ALL, &["container-save"], Value("FILE"), "Write the container to this squashfs file when the tasks have ended", set!(container.save_to = |value| v::path(value)))
        .env(pyxis!(SAVE)),
    works(ALL, &["container-env"], Value("NAMES"), "Keep the job's values of these variables, where the image has its own", containers::kept_variables)
        .env(pyxis!(ENV)),
    works(ALL, &["container-mount-home"], Optional("0|1"), "Show the home folder in the container", set!(container.mounts_home = |value| v::switch(value)?))
        .env(pyxis!(MOUNT_HOME)),
    works(ALL, &["no-container-mount-home"], Nothing, "Give the container an empty home folder, as by default", set!(container.mounts_home = |_| false)),
    works(ALL, &["container-remap-root"], Optional("0|1"), "Appear as root in the container", set!(container.remaps_root = |value| v::switch(value)?))
        .env(pyxis!(REMAP_ROOT)),
    works(ALL, &["no-container-remap-root"], Nothing, "Keep the user's id in the container, as by default", set!(container.remaps_root = |_| false)),
    works(ALL, &["container-entrypoint"], Optional("0|1"), "Start each task through the image's entrypoint", set!(container.runs_entrypoint = |value| v::switch(value)?))
        .env(pyxis!(ENTRYPOINT)),
    works(ALL, &["no-container-entrypoint"], Nothing, "Leave the image's entrypoint out, as by default", set!(container.runs_entrypoint = |_| false)),
    works(ALL, &["container-entrypoint-log"], Nothing, "With it or without, what the entrypoint prints is in the task's output", |_, _| Ok(())),
    works(ALL, &["container-writable"], Optional("0|1"), "Let the tasks change the container's files, as by default", set!(container.is_read_only = |value| !v::switch(value)?))
        .env(pyxis!(WRITABLE)),
    works(ALL, &["container-readonly"], Nothing, "Keep the tasks from changing the container's files", set!(container.is_read_only)),
    works(ALL, &["container"], Value("FOLDER"), "Run in this OCI bundle", set!(container.bundle = |value| v::path(value)))
        .env([&["SBATCH_CONTAINER"], &[containers::BUNDLE.of_salloc, containers::BUNDLE.given], &["SALLOC_CONTAINER"]]),
    works(ALL, &["container-id"], Value("ID"), "The container's SLURM_CONTAINER_ID", set!(container.id = |value| v::name(value)?))
        .env([&["SBATCH_CONTAINER_ID"], &[containers::ID.of_salloc, containers::ID.given], &["SALLOC_CONTAINER_ID"]]),

    // What the command itself does.
    works(SBATCH, &["parsable"], Nothing, "Print only the job's id", set!(parsable)),
    works(SBATCH, &["wait"], Nothing, "Wait for the job, and exit as it did", set!(wait)).short(b'W').env(each!("WAIT")),
    // The reader looks for this one itself, as it decides which lines are read.
    works(SBATCH, &["ignore-pbs"], Nothing, "Ignore #PBS and #BSUB lines", |_, _| Ok(())).env(each!("IGNORE_PBS")),
    works(SRUN, &["wait"], Value("SECONDS"), "End the step this long after its first task ends", set!(invocation.wait_seconds = |value| Some(v::seconds(value)?)))
        .short(b'W').srun(&["SLURM_WAIT"]),
    works(SRUN, &["kill-on-bad-exit"], Optional("0|1"), "End the step when a task fails", set!(invocation.kill_on_bad_exit = |value| Some(v::switch(value)?)))
        .short(b'K').srun(&["SLURM_KILL_BAD_EXIT"]),
    works(SRUN, &["wait-for-children"], Nothing, "A task has not ended until all that it started has", supervision::wait_for_children),
    works(ALL, &["oom-kill-step"], Optional("0|1"), "End the whole step when any process in it runs out of memory", supervision::oom_kill_step)
        .srun(&[supervision::OOM_VARIABLE, "SLURM_OOM_KILL_STEP"]),
    works(ALL, &["acctg-freq"], Value("task=SECONDS"), "How often to sample what the tasks use", supervision::sample_intervals).env(each!("ACCTG_FREQ")),
    works(SRUN, &["slurmd-debug"], Value("LEVEL"), "From info up, have the nodes tell of each task's start and end", supervision::node_debug)
        .srun(&["SLURMD_DEBUG"]),
    works(SRUN, &["msg-timeout"], Value("SECONDS"), "How long to wait for the cluster to take the job or step", supervision::message_timeout),
    works(SRUN, &["ignore-signals"], Value("SIGNALS"), "Neither act on these signals nor pass them to the tasks", supervision::ignored_signals),
    works(SRUN, &["quit-on-interrupt"], Nothing, "End the step on a single Ctrl-C", set!(invocation.quit_on_interrupt)),
    works(SRUN, &["disable-status"], Nothing, "Pass Ctrl-C straight to the tasks", set!(invocation.disable_status))
        .short(b'X').srun(&["SLURM_DISABLE_STATUS"]),
    works(SRUN, &["prolog"], Value("PROGRAM"), "Run this on srun's host before the step", set!(prolog = |value| v::program(value))).srun(&["SLURM_PROLOG"]),
    works(SRUN, &["epilog"], Value("PROGRAM"), "Run this on srun's host after the step", set!(epilog = |value| v::program(value))).srun(&["SLURM_EPILOG"]),
    works(SALLOC, &["no-shell"], Nothing, "Exit once the job starts, and leave it running", set!(job.options.detached)),
    works(SALLOC, &["kill-command"], Optional("SIGNAL"), "Signal the command when the job is revoked", set!(kill_command = |value| Some(v::signal(value)?)))
        .short(b'K').env(each!("KILL_CMD")),
    works(SALLOC, &["bell"], Nothing, "Ring the terminal's bell when the job starts", set!(bell = |_| Some(true))).env(each!("BELL")),
    works(SALLOC, &["no-bell"], Nothing, "Never ring the bell", set!(bell = |_| Some(false))).env(each!("NO_BELL")),
    works(ALL, &["quiet"], Nothing, "Print only errors", set!(quiet)).short(b'Q'),
    works(ALL, &["verbose"], Nothing, "List the options in force and their sources, and what is launched where", verbose::set).short(b'v').env(each!("DEBUG")),
    entry(ALL, Opt::HELP).short(b'h'),
    entry(ALL, Opt::VERSION),

    warns(ALL, &["cpu-freq"], Value("SPEC"), NO_CLOCKS).srun(&["SLURM_CPU_FREQ_REQ"]),
    warns(ALL, &["gpu-freq"], Value("SPEC"), NO_CLOCKS).env(each!("GPU_FREQ")),
    warns(ALL, &["power"], Value("FLAGS"), NO_CLOCKS).env(each!("POWER")),
    warns(ALL, &["network"], Value("SPEC"), "the network is used as the node has set it up").env(each!("NETWORK")),
    warns(ALL, &["cluster-constraint"], Value("FEATURES"), "it chooses among a federation's clusters, and there is one cluster"),
    warns(ALL, &["profile"], Value("TYPES"), "no profiles are gathered; see sstat and sacct").env(each!("PROFILE")),
    warns(ALL, &["delay-boot"], Value("MINUTES"), "nodes are not rebooted for jobs").env(each!("DELAY_BOOT")),
    warns(ALL, &["container-type"], Value("TYPE"), "the kind of image decides how it is run")
        .env([&["SBATCH_CONTAINER_TYPE"], &["SRUN_CONTAINER_TYPE"], &["SALLOC_CONTAINER_TYPE"]]),
    warns(ALL, &["stepmgr"], Nothing, "the controller always makes the steps"),
    warns(SALLOC, &["get-user-env"], Optional("MODE"), "the command runs with salloc's own variables"),
    warns(SRUN, &["threads"], Value("N"), "srun reaches all of a step's nodes at once").short(b'T').srun(&["SLURM_THREADS"]),

    refused(SRUN, &["no-allocate"], Nothing, "every task belongs to a job").short(b'Z'),
    refused(SBATCH, &["x11"], Optional("NODES"), "a batch job has no command to forward a display through; use srun or salloc"),
    refused(ALL, &["bb"], Value("SPEC"), NO_BUFFERS).env(each!("BURST_BUFFER")),
    refused(ALL, &["bbf"], Value("FILE"), NO_BUFFERS),
    refused(ALL, &["resources"], Value("NAMES"), "there are no hierarchical resources; use --licenses or --gres"),
    refused(ALL, &["mem-update"], Value("MARGIN@DELAY"), "a running job's memory is never lowered; seff shows what to ask for"),
    refused(SBATCH, &["external"], Nothing, "every job runs on the cluster's own nodes"),
    refused(SRUN, &["async"], Nothing, NO_QUEUE_OF_STEPS),
    refused(SRUN, &["parsable"], Nothing, NO_QUEUE_OF_STEPS),
    refused(ALL, &["reboot"], Nothing, "nodes are not rebooted for jobs"),
    refused(SRUN, &["uid"], Value("USER"), OWNER),
    refused(SRUN, &["gid"], Value("GROUP"), OWNER),
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn no_command_has_a_name_letter_or_variable_twice() {
        for front in [Front::Sbatch, Front::Srun, Front::Salloc] {
            let mut seen = BTreeSet::new();
            for row in rows(front) {
                let names = row.long.iter().chain(row.env).map(|name| name.to_string());
                for name in names.chain(row.short.map(|letter| format!("-{}", char::from(letter)))) {
                    assert!(seen.insert(name.clone()), "{name} of {front:?}");
                }
            }
        }
    }

    #[test]
    fn a_letter_may_mean_different_things_to_different_commands() {
        let meaning = |front, letter| rows(front).into_iter().find(|row| row.short == Some(letter)).unwrap();
        assert_eq!(meaning(Front::Srun, b'K').name(), "--kill-on-bad-exit");
        assert_eq!(meaning(Front::Salloc, b'K').name(), "--kill-command");
        assert_eq!((meaning(Front::Sbatch, b'W').takes, meaning(Front::Srun, b'W').takes), (Nothing, Value("SECONDS")));
    }
}
