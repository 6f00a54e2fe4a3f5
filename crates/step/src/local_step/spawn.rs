//! Starts one task's process, with its command line, CPUs and GPUs.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

use model::environment::{Environment, GpuView};
use model::grammar::gres::GPU;
use model::{IndexSet, Text};
use rustix::fs::{Access, access};
use rustix::process::{Pid, Resource, Rlimit};

use super::bindings::Bound;
use super::epilog::TaskEpilog;
use super::{LocalStep, limits};
use crate::container::{Keeper, ReadyContainer};
use crate::error::{Doing, Error};
use crate::program::{self, c_string};
use crate::sys::{self, ExecStatus, Failure};
use crate::task_launcher::{self, TaskLaunch};

/// What is worked out once for all of the node's tasks.
pub struct TaskSetup {
    pub environment: Environment,
    script: Option<PathBuf>,
    limits: Vec<(Resource, Rlimit)>,
    /// By local id.
    bound: Vec<Bound>,
    confined_to: Option<IndexSet>,
    cgroup: Option<File>,
    /// Lines for the error output.
    pub notices: Vec<String>,
    pub container: Option<ReadyContainer>,
}

pub struct TaskConnections<'a> {
    pub stdio: [Rc<File>; 3],
    pub is_terminal: bool,
    /// With its number in the task.
    pub pmi_socket: Option<(BorrowedFd<'a>, RawFd)>,
    /// By which the task finds its PMI or PMIx server.
    pub mpi_variables: Environment,
}

struct Command {
    program: PathBuf,
    argv: Vec<Text>,
    /// What messages call the program.
    shown: Text,
}

/// A task that may not have reached its program yet.
pub struct SpawnedTask {
    pub pid: Pid,
    pub epilog: Option<TaskEpilog>,
    status: ExecStatus,
    program: PathBuf,
    shown: Text,
}

impl SpawnedTask {
    pub fn wait_for_exec(self) -> Result<(), Error> {
        match self.status.wait() {
            None => Ok(()),
            Some(Failure::Exec(error)) => Err(program::explain(&self.program, self.shown, error)),
            Some(Failure::Setup(error)) => Err(error).doing("give a task its CPUs, memory, limits and streams"),
        }
    }
}

impl LocalStep {
    pub fn set_up_tasks(&self, script: Option<PathBuf>) -> Result<TaskSetup, Error> {
        let open = |path: &PathBuf| File::open(path).doing(format_args!("open the cgroup {}", path.display()));
        let cgroup = self.paths.cgroup.as_ref().map(open).transpose()?;
        limits::lift_memory_lock_limit();
        let layout = self.lay_out()?;
        let implied = layout.implied;
        let bound = self.bind(layout)?;
        let mut limits = Vec::new();
        if !self.is_batch() {
            limits.push(limits::lift_descriptor_limit());
        }
        limits.extend(self.invocation.limits.iter().filter_map(limits::capped));
        let mut notices = Vec::from_iter(self.warning_of_missing_gpu());
        let environment = self.environment(implied, cgroup.as_ref().map(AsFd::as_fd), &mut notices);
        Ok(TaskSetup {
            environment,
            script,
            limits,
            bound,
            confined_to: self.confinement(),
            cgroup,
            notices,
            container: None,
        })
    }

    /// If the step has a container.
    pub fn start_keeper(&self, setup: &TaskSetup) -> Result<Option<Keeper>, Error> {
        let Some(container) = &self.invocation.container else { return Ok(None) };
        let cgroup = setup.cgroup.as_ref().map(AsFd::as_fd);
        let copy = self.invocation.broadcast.as_ref().and(self.invocation.argv.first().cloned());
        let started = Keeper::start(container, copy, &self.launch, &setup.environment, &self.paths.folder, cgroup);
        started.map(Some).doing("start making the container")
    }

    pub fn spawn_task(
        &self,
        setup: &mut TaskSetup,
        local: usize,
        connections: TaskConnections<'_>,
    ) -> Result<SpawnedTask, Error> {
        let rank = self.ranks[local];
        let mut command = self.command(setup, rank)?;
        let bound = &setup.bound[local];
        let maker = self.launch.gpu_maker.as_deref().and_then(|name| name.parse().ok());
        let view =
            |maker| GpuView { maker, inventory: &self.launch.inventory, confined_to: setup.confined_to.as_ref() };
        setup.environment.enter_task(rank, local, &bound.binding.gpus, maker.map(view));
        let below = std::mem::replace(&mut setup.environment, connections.mpi_variables);
        setup.environment.lay_over(below);
        let mut environment = setup.environment.to_bytes();
        let prolog = self.invocation.task_prolog.clone();
        let site_prolog = self.launch.task_prolog.clone();
        if prolog.is_some() || !site_prolog.is_empty() || setup.container.is_some() {
            let environment = std::mem::take(&mut environment);
            let shown = if self.is_batch() { command.shown } else { command.argv[0].clone() };
            let launch = TaskLaunch {
                argv: command.argv,
                shown,
                environment,
                site_prolog,
                prolog,
                container: setup.container.clone(),
            };
            command = self.through_launcher(&launch, rank)?;
        }
        let spawned = sys::spawn(&sys::Child {
            program: &c_string(command.program.as_os_str().as_bytes()),
            argv: &command.argv.iter().map(|word| c_string(word.as_bytes())).collect::<Vec<_>>(),
            environment: &environment,
            pid_variable: Some("SLURM_TASK_PID"),
            stdio: connections.stdio.each_ref().map(AsFd::as_fd),
            extra: connections.pmi_socket,
            terminal: connections.is_terminal,
            limits: &setup.limits,
            cpus: bound.affinity.as_ref(),
            memory_policy: bound.memory_policy.as_ref(),
            cgroup: setup.cgroup.as_ref().map(AsFd::as_fd),
        });
        let (pid, status) = spawned.doing(format_args!("start task {rank}"))?;
        setup.notices.extend(self.describe_binding(bound, local, pid));
        let [_, _, errors] = connections.stdio;
        let epilog = TaskEpilog::of(self, &setup.environment, errors, pid);
        Ok(SpawnedTask { pid, epilog, status, program: command.program, shown: command.shown })
    }

    fn launcher_file(&self, rank: u32) -> PathBuf {
        self.paths.folder.join(format!("task-{rank}"))
    }

    /// Of tasks that have ended: whether the launcher failed to start the program of any.
    pub fn has_launcher_failed(&self) -> bool {
        self.ranks.iter().any(|&rank| self.launcher_file(rank).exists())
    }

    fn through_launcher(&self, launch: &TaskLaunch, rank: u32) -> Result<Command, Error> {
        let file = self.launcher_file(rank);
        launch.write(&file).doing(format_args!("write {}", file.display()))?;
        let argv: Vec<Text> = vec!["stokehold-step".into(), task_launcher::FLAG.into(), file.into()];
        Ok(Command { program: "/proc/self/exe".into(), shown: argv[0].clone(), argv })
    }

    fn command(&self, setup: &TaskSetup, rank: u32) -> Result<Command, Error> {
        if let Some(script) = &setup.script {
            let mut argv = vec![Text::from(script.as_path())];
            argv.extend_from_slice(&self.launch.job.spec.options.arguments);
            let shown = self.paths.executable.clone().map_or("the script".into(), Text::from);
            return Ok(Command { program: script.clone(), argv, shown });
        }
        let argv = program::argv(&self.invocation, rank)?;
        let program = program::locate(&argv[0], setup.environment.get("PATH"), self.work_dir());
        Ok(Command { shown: program.as_path().into(), program, argv })
    }

    /// For a `--gpu-bind` whose list names more GPUs than the step has here.
    fn warning_of_missing_gpu(&self) -> Option<String> {
        let sets = &self.invocation.gpu_bind.as_ref().filter(|_| !self.is_batch())?.sets;
        let held = self.launch.inventory.gpus_used_by(&self.allocation).count();
        let named =
            sets.iter().take(self.ranks.len()).filter_map(IndexSet::last).max().filter(|named| *named >= held)?;
        let node = &self.launch.node;
        let instead = named.checked_rem(held)?;
        Some(format!(
            "stokehold: warning: --gpu-bind names GPU {named}, but the step has {held} on {node}; using {instead}"
        ))
    }

    /// The job's GPUs here, if its cgroup keeps it from the node's others.
    fn confinement(&self) -> Option<IndexSet> {
        let launch = &self.launch;
        let on_node = launch.job.allocation.on(&launch.node)?;
        let own = launch.inventory.gpus_used_by(on_node);
        // A job that began before its node could keep it from devices still finds all of them.
        let is_open = |file: &String| access(file.as_str(), Access::READ_OK).is_ok();
        let mut others =
            launch.inventory.devices.iter().filter(|device| device.name == GPU && !own.contains(device.index));
        let finds_another = !own.is_empty() && others.any(|gpu| !gpu.files.is_empty() && gpu.files.iter().all(is_open));
        (launch.controllers.iter().any(|name| name == "devices") && !finds_another).then_some(own)
    }
}
