//! From compute's `go` to running tasks.

use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use launch::Launch;
use launch::stream::OpenMode;
use model::environment::{self, Environment};
use model::grammar::pattern::{self, Place};
use model::{Invocation, NodeAllocation, SoftLimit, StepId, Text};
use proto::Message;
use rustix::fs::{Access, Mode, access};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

use crate::error::{Doing, Error};
use crate::files::{self, Files};
use crate::login::Login;
use crate::program::{self, c_string};
use crate::sys::{self, Failure, Outcome};
use crate::{Site, binding};

#[rustfmt::skip]
const RESOURCES: [(&str, Resource); 10] = [
    ("AS", Resource::As), ("CORE", Resource::Core), ("CPU", Resource::Cpu), ("DATA", Resource::Data),
    ("FSIZE", Resource::Fsize), ("MEMLOCK", Resource::Memlock), ("NOFILE", Resource::Nofile),
    ("NPROC", Resource::Nproc), ("RSS", Resource::Rss), ("STACK", Resource::Stack),
];

/// What is to run on this node.
pub struct Tasks {
    pub go: Launch,
    pub invocation: Invocation,
    /// This node's position in the step.
    pub index: usize,
    pub share: NodeAllocation,
    /// Of the tasks here. A batch step has one.
    pub ranks: Vec<u32>,
    pub site: Site,
}

/// What the tasks have in common.
pub struct Stage {
    pub environment: Environment,
    script: Option<PathBuf>,
    limits: Vec<(Resource, Rlimit)>,
    cpus: Vec<Option<Vec<u32>>>,
    cgroup: Option<File>,
    /// Lines for the error output.
    pub notices: Vec<String>,
}

/// What one task is connected to.
pub struct Ends<'a> {
    pub stdio: [Rc<File>; 3],
    pub terminal: bool,
    /// The PMI socket, and its number in the task.
    pub extra: Option<(BorrowedFd<'a>, RawFd)>,
    pub variables: Environment,
}

/// A task that may not have reached its program yet.
pub struct Started {
    pub pid: Pid,
    outcome: Outcome,
    program: PathBuf,
    shown: Text,
}

impl Started {
    pub fn failure(self) -> Option<Error> {
        Some(match self.outcome.wait()? {
            Failure::Exec(error) => program::explain(&self.program, self.shown, error),
            Failure::Setup(source) => {
                Error::System { action: "give a task its CPUs, limits and streams".into(), source }
            }
        })
    }
}

impl Tasks {
    pub fn new(go: Launch, site: &Site) -> Result<Self, Error> {
        let invocation = Invocation::decode(&go.payload.invocation[..]);
        let invocation = invocation.map_err(|_| Error::Description("its options cannot be read"))?;
        let index = go.step.allocation.nodes.iter().position(|share| share.node == go.node);
        let index = index.ok_or(Error::Description("it has no share of this node"))?;
        let share = go.step.allocation.nodes[index].clone();
        let ranks = if go.step.id == StepId::BATCH { vec![0] } else { share.tasks.iter().collect() };
        Ok(Self { go, invocation, index, share, ranks, site: site.clone() })
    }

    pub fn is_batch(&self) -> bool {
        self.go.step.id == StepId::BATCH
    }

    /// `7.0`
    pub fn name(&self) -> String {
        format!("{}.{}", self.go.job.id, self.go.step.id)
    }

    fn work_dir(&self) -> &Path {
        let own = self.invocation.work_dir.as_ref().filter(|_| !self.is_batch());
        own.unwrap_or(&self.go.job.spec.options.work_dir).as_path()
    }

    pub fn path(&self, pattern: &Text, rank: u32) -> PathBuf {
        let (user, node) = (self.invocation.user_name.as_bytes(), Some(self.go.node.as_str()));
        let place = Place { user, node, node_index: self.index as u32, step: self.go.step.id, rank };
        self.work_dir().join(pattern::expand(pattern, &self.go.job, &place).as_path())
    }

    /// Writes the script, if there is one, and takes on the job's umask and folder for the files and tasks to come.
    pub fn enter(&self) -> Result<Option<PathBuf>, Error> {
        let write = || files::write_script(&self.site.folder, self.go.payload.script.as_deref().unwrap_or_default());
        let script = self.is_batch().then(|| self.site.executable.clone().map_or_else(write, Ok));
        rustix::process::umask(Mode::from_bits_truncate(self.invocation.umask));
        let entered = std::env::set_current_dir(self.work_dir());
        entered.doing(format_args!("enter the working folder {}", Text::from(self.work_dir())))?;
        script.transpose()
    }

    /// Stream 0, 1 or 2 of a batch script.
    pub fn batch_file(&self, stream: usize, files: &mut Files) -> Result<Rc<File>, Error> {
        let job = &self.go.job;
        let pattern = match stream {
            0 => job.spec.options.stdin.clone(),
            1 => Some(job.stdout_pattern()),
            _ => Some(job.spec.options.stderr.clone().unwrap_or_else(|| job.stdout_pattern())),
        };
        let Some(pattern) = pattern.filter(|pattern| !pattern.0.eq_ignore_ascii_case(b"none")) else {
            return files.null();
        };
        if stream == 0 { files::input(&self.path(&pattern, 0)) } else { self.output(&pattern, 0, files) }
    }

    /// A working folder that is missing is not made along with the output's, or the next job would run in it.
    pub fn output(&self, pattern: &Text, rank: u32, files: &mut Files) -> Result<Rc<File>, Error> {
        let path = self.path(pattern, rank);
        if path.starts_with(self.work_dir()) {
            self.work_dir().metadata().doing(format_args!("open the output file {}", Text::from(path.as_path())))?;
        }
        files.output(OpenMode::of(self.invocation.append, &self.go.job, pattern), path)
    }

    pub fn stage(&self, script: Option<PathBuf>) -> Result<Stage, Error> {
        let open = |path: &PathBuf| File::open(path).doing(format_args!("open the cgroup {}", path.display()));
        let cgroup = self.site.cgroup.as_ref().map(open).transpose()?;
        let each = self.go.step.spec.resources.cpus_per_task.or(self.go.job.spec.resources().cpus_per_task);
        let bind = self.invocation.cpu_bind.as_ref();
        let cpus = binding::cpus(&self.share, &self.go.host_cpus, bind, self.ranks.len(), each)?;
        let asked = self.invocation.limits.iter().filter_map(capped);
        let limits = (!self.is_batch()).then(lift_descriptor_limit).into_iter().chain(asked).collect();
        let mut notices = Vec::new();
        let environment = self.environment(cgroup.as_ref().map(AsFd::as_fd), &mut notices);
        Ok(Stage { environment, script, limits, cpus, cgroup, notices })
    }

    fn environment(&self, cgroup: Option<BorrowedFd<'_>>, notices: &mut Vec<String>) -> Environment {
        let (go, invocation) = (&self.go, &self.invocation);
        let mut environment = Environment::from_bytes(&go.payload.environment);
        if invocation.login_environment {
            let (user_name, scratch) = (&invocation.user_name, self.site.folder.as_path());
            let login = Login { user_name, scratch, cgroup, gateway_socket: go.gateway_socket.as_path() };
            let (below, warning) = login.environment();
            notices.extend(warning.map(|warning| format!("stokehold: warning: {warning}")));
            environment.lay_over(below);
        }
        let counts =
            ["SLURM_NNODES", "SLURM_NTASKS", "SLURM_NPROCS"].into_iter().filter(|_| invocation.preserve_counts);
        let preserved: Vec<_> = counts.filter_map(|name| Some((name, environment.get(name)?.clone()))).collect();
        environment.enter_job(&go.job, &go.cluster, &invocation.user_name);
        if self.is_batch() {
            environment.enter_batch(&self.share);
        } else {
            environment.enter_step(&go.step, self.index);
            environment.set("SLURM_UMASK", format!("{:04o}", invocation.umask));
        }
        preserved.into_iter().for_each(|(name, value)| environment.set(name, value));
        if let Some(append) = invocation.append {
            environment.set("SLURM_OPEN_MODE", if append { "a" } else { "t" });
        }
        if let Some(bind) = &invocation.cpu_bind {
            environment.set("SLURM_CPU_BIND_VERBOSE", if bind.verbose { "verbose" } else { "quiet" });
            environment.set("SLURM_CPU_BIND_TYPE", bind.type_word.as_str());
            environment.set("SLURM_CPU_BIND_LIST", bind.list.as_str());
        }
        environment.set(api::SOCKET_VARIABLE, go.gateway_socket.clone());
        environment.set("PWD", self.work_dir());
        provide_temporary_folder(&mut environment, notices);
        forget_missing_runtime_folder(&mut environment);
        environment
    }

    /// Starts the node's task number `local`.
    pub fn start(&self, stage: &mut Stage, local: usize, ends: &Ends<'_>) -> Result<Started, Error> {
        let (rank, invocation) = (self.ranks[local], &self.invocation);
        let (program, argv, shown) = match &stage.script {
            Some(script) => {
                let arguments = self.go.job.spec.options.arguments.iter().cloned();
                let shown = self.site.executable.clone().map_or("the script".into(), Text::from);
                (script.clone(), [script.as_path().into()].into_iter().chain(arguments).collect(), shown)
            }
            None => {
                let argv = program::argv(invocation, rank)?;
                let program = program::locate(&argv[0], stage.environment.get("PATH"), self.work_dir());
                (program.clone(), argv, program.into())
            }
        };
        let gpus = match environment::gpus(&self.share) {
            held if self.is_batch() => held,
            held => {
                let (step, job) = (&self.go.step.spec.resources, self.go.job.spec.resources());
                let implied = binding::implied_gpu_bind(step, job, self.ranks.len());
                let named = invocation.gpu_bind.as_ref().filter(|bind| !bind.only_verbose);
                binding::gpus(named.unwrap_or(&implied), &held, local)
            }
        };
        stage.environment.enter_task(rank, local, &gpus, self.go.gpu_maker.as_deref().unwrap_or_default().parse().ok());
        let below = std::mem::replace(&mut stage.environment, ends.variables.clone());
        stage.environment.lay_over(below);
        let cpus = stage.cpus[local].as_deref();
        let started = sys::spawn(&sys::Child {
            program: &c_string(program.as_os_str().as_bytes()),
            argv: &argv.iter().map(|word: &Text| c_string(&word.0)).collect::<Vec<_>>(),
            environment: &stage.environment.to_bytes(),
            pid_variable: Some("SLURM_TASK_PID"),
            stdio: [ends.stdio[0].as_fd(), ends.stdio[1].as_fd(), ends.stdio[2].as_fd()],
            extra: ends.extra,
            terminal: ends.terminal,
            limits: &stage.limits,
            cpus: cpus.and_then(binding::cpu_set).as_ref(),
            cgroup: stage.cgroup.as_ref().map(AsFd::as_fd),
        });
        let (pid, outcome) = started.doing(format_args!("start task {rank}"))?;
        let task = || format!("{}, task {rank:2} {local:2} [{}]", self.go.node, pid.as_raw_pid());
        if let Some(bind) = invocation.cpu_bind.as_ref().filter(|bind| bind.verbose) {
            stage.notices.push(match cpus {
                Some(cpus) if bind.type_word != "none" => {
                    format!("cpu-bind=MASK - {}: mask {} set", task(), binding::mask(cpus))
                }
                _ => format!("cpu-bind=NONE - {}", task()),
            });
        }
        if invocation.gpu_bind.as_ref().is_some_and(|bind| bind.verbose) {
            stage.notices.push(format!("gpu-bind - {}: GPUs {gpus}", task()));
        }
        Ok(Started { pid, outcome, program, shown })
    }
}

/// Each task takes several of our descriptors. Returns the limit as it was, for tasks that are given none of their own.
fn lift_descriptor_limit() -> (Resource, Rlimit) {
    let before = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: before.maximum, ..before });
    (Resource::Nofile, before)
}

/// The submitter's soft limit, as far as this node's hard one allows.
fn capped(limit: &SoftLimit) -> Option<(Resource, Rlimit)> {
    let (_, resource) = RESOURCES.into_iter().find(|(name, _)| *name == limit.resource)?;
    let maximum = getrlimit(resource).maximum;
    Some((resource, Rlimit { current: [limit.value, maximum].into_iter().flatten().min(), maximum }))
}

/// A login session's folder is on the login host. Programs that find none make do, but fail on one that they cannot use.
fn forget_missing_runtime_folder(environment: &mut Environment) {
    let Some(folder) = environment.get("XDG_RUNTIME_DIR").cloned() else { return };
    if folder.as_path().is_dir() && access(folder.as_path(), Access::WRITE_OK | Access::EXEC_OK).is_ok() {
        return;
    }
    environment.remove("XDG_RUNTIME_DIR");
    let in_folder = [b"unix:path=", folder.as_bytes(), b"/"].concat();
    if !folder.is_empty()
        && environment.get("DBUS_SESSION_BUS_ADDRESS").is_some_and(|bus| bus.0.starts_with(&in_folder))
    {
        environment.remove("DBUS_SESSION_BUS_ADDRESS");
    }
}

/// The submitter's TMPDIR is often one that only the login host has.
fn provide_temporary_folder(environment: &mut Environment, notices: &mut Vec<String>) {
    if let Some(folder) = environment.get("TMPDIR").filter(|folder| !folder.is_empty()) {
        match fs::create_dir_all(folder.as_path()).doing(format_args!("make TMPDIR {folder}")) {
            Ok(()) => return,
            Err(error) => notices.push(format!("stokehold: warning: {error}; using /tmp")),
        }
    }
    environment.set("TMPDIR", "/tmp");
}
