//! How `step` is to run a step's tasks, as the submitting command says it.

use crate::{Container, IndexSet, Signal, Text};

/// How to run a step's tasks. A batch step takes its folder, files and arguments from the job, where they can be
/// updated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    pub umask: u32,
    pub limits: Vec<SoftLimit>,
    /// There was no `--propagate`, so the site chooses among `limits`.
    pub site_chooses_limits: bool,
    /// The submitter's names, for %u and SLURM_JOB_USER. Daemons know users by number.
    pub user_name: Text,
    /// `--open-mode`. Absent: as OpenMode has it.
    pub append: Option<bool>,
    /// `--export=NONE` or a list, and `--get-user-env`: lay the environment over that of a fresh login.
    pub login_environment: bool,
    /// Absent where no option changes it.
    pub supervision: Option<Supervision>,
    pub container: Option<Container>,

    // The rest is for numbered steps.
    /// The program as it was typed, and its arguments. With `programs`, only the arguments that are added to each.
    pub argv: Vec<Text>,
    /// Absolute. Absent: the job's.
    pub work_dir: Option<Text>,
    /// As given to -i, -o and -e: `all`, `none`, a task's rank, or a pattern relative to work_dir.
    pub stdin: Option<Text>,
    pub stdout: Option<Text>,
    pub stderr: Option<Text>,
    pub label: bool,
    pub unbuffered: bool,
    /// Task 0 gets a terminal, and the other tasks no streams.
    pub pty: bool,
    /// `--x11`: which of the job's nodes get srun's display.
    pub x11: Option<X11Nodes>,
    /// `--multi-prog`. The first that has a rank is the one that runs there.
    pub programs: Vec<Program>,
    /// The tasks run a copy of the program, and not `argv`'s first.
    pub broadcast: Option<crate::Broadcast>,
    /// This, `kill_on_bad_exit` and `wait_seconds` are the site's where absent.
    pub mpi: Option<Mpi>,
    /// Run on the node before and after each task.
    pub task_prolog: Option<Text>,
    pub task_epilog: Option<Text>,
    pub cpu_bind: Option<CpuBind>,
    pub memory_bind: Option<MemoryBind>,
    /// Absent: each task sees its own GPUs if they were counted by tasks, and otherwise all that the step has on its
    /// node.
    pub gpu_bind: Option<GpuBind>,
    pub kill_on_bad_exit: Option<bool>,
    /// `--wait`: how long the other tasks may go on after the first has ended. Zero is for ever.
    pub wait_seconds: Option<u32>,
    /// `--quit-on-interrupt`: one Ctrl-C ends the step.
    pub quit_on_interrupt: bool,
    /// `--disable-status`: Ctrl-C goes straight to the tasks.
    pub disable_status: bool,
    /// `--ignore-signals`: srun neither acts on these nor passes them on.
    pub ignored_signals: Vec<Signal>,
    /// `--verbose`: srun names the tasks that succeed, too.
    pub verbose: bool,
    /// `--quiet`: srun says only what went wrong.
    pub quiet: bool,
    /// `--preserve-env`: SLURM_NNODES and SLURM_NTASKS stay as srun found them.
    pub preserve_counts: bool,
}

/// For the steps that do not say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepDefaults {
    pub mpi: Mpi,
    pub kill_on_bad_exit: bool,
    pub wait_seconds: u32,
    /// The submitter's soft limits that a job does not get, such as MEMLOCK.
    pub unpropagated: Vec<String>,
}

impl Invocation {
    /// Settles what the submitter left to the site. A batch script gets only the limits.
    pub fn fill(&mut self, defaults: &StepDefaults, is_batch: bool) {
        if self.site_chooses_limits {
            self.limits.retain(|limit| !defaults.unpropagated.contains(&limit.resource));
        }
        if !is_batch {
            self.mpi.get_or_insert(defaults.mpi);
            self.kill_on_bad_exit.get_or_insert(defaults.kill_on_bad_exit);
            self.wait_seconds.get_or_insert(defaults.wait_seconds);
        }
    }
}

/// How `step` watches over the tasks once they run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Supervision {
    /// `--oom-kill-step`: once any process is killed for want of memory, so are all the others.
    pub oom_kills_step: bool,
    /// `--wait-for-children`: a task has not ended until what it started has.
    pub waits_for_children: bool,
    /// `--acctg-freq`: between samples of what the tasks use. Zero for none.
    pub sample_seconds: Option<u32>,
    /// `--slurmd-debug`: each task's start and end is told on its error output.
    pub logs_tasks: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mpi {
    /// PMI 1.1 and PMI-2 on an inherited descriptor.
    #[default]
    Pmi2,
    NoMpi,
    Pmix,
}

impl Mpi {
    /// As `--mpi` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pmi2 => "pmi2",
            Self::NoMpi => "none",
            Self::Pmix => "pmix",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum X11Nodes {
    #[default]
    All,
    First,
    Last,
}

impl X11Nodes {
    /// As `--x11` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::First => "first",
            Self::Last => "last",
        }
    }
}

/// One line of a `--multi-prog` file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub ranks: IndexSet,
    /// `%t` stands for the rank and `%o` for its position among `ranks`; `%%` is a plain `%`.
    pub argv: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuBind {
    pub to: BindTo,
    /// For each of a node's tasks in turn, starting again when they run out.
    pub sets: Vec<IndexSet>,
    pub verbose: bool,
    /// `rank` and `rank_ldom`: the node's tasks get threads or NUMA nodes in order, whatever the distribution.
    pub by_rank: bool,
    /// For SLURM_CPU_BIND_TYPE and SLURM_CPU_BIND_LIST.
    pub type_word: String,
    pub list: String,
}

impl CpuBind {
    /// Whether `--cpu-bind` named a type. If not, `to` is what another of srun's options implies.
    pub fn is_named(&self) -> bool {
        !self.type_word.is_empty()
    }

    /// `--cpu-bind=none`.
    pub fn is_none(&self) -> bool {
        self.is_named() && self.to == BindTo::Step
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum BindTo {
    /// Every task may use all of the step's CPUs on its node.
    #[default]
    Step,
    /// Each task has its own part of them.
    Threads,
    /// Its part, widened to the step's CPUs on the same cores, sockets or NUMA nodes.
    Cores,
    Sockets,
    NumaNodes,
    /// `sets` holds CPUs, or NUMA nodes.
    ListedCpus,
    ListedNumaNodes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemoryBind {
    pub to: MemoryBindTo,
    /// NUMA nodes, for each of a node's tasks in turn, starting again when they run out.
    pub sets: Vec<IndexSet>,
    /// The first of a task's NUMA nodes is used first, and any other once that is full.
    pub prefer: bool,
    pub verbose: bool,
    /// For SLURM_MEM_BIND_TYPE and SLURM_MEM_BIND_LIST.
    pub type_word: String,
    pub list: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryBindTo {
    /// The kernel chooses.
    #[default]
    Anywhere,
    /// The NUMA nodes of the task's CPUs.
    Local,
    /// The node's tasks get NUMA nodes in order.
    Rank,
    Listed,
}

/// With nothing set, every task sees all of the step's GPUs on its node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuBind {
    pub gpus_per_task: Option<u32>,
    pub tasks_per_gpu: Option<u32>,
    /// Positions among the step's GPUs on the node, for each of its tasks in turn.
    pub sets: Vec<IndexSet>,
    pub verbose: bool,
    /// No count, list or `none` was named, so GPUs that were counted by tasks are still bound to them.
    pub only_verbose: bool,
    /// A task that has no GPUs of its own sees those nearest to its CPUs.
    pub closest: bool,
    pub shards_per_task: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SoftLimit {
    /// Its name without RLIMIT_, such as NOFILE.
    pub resource: String,
    /// Absent for no limit.
    pub value: Option<u64>,
}
