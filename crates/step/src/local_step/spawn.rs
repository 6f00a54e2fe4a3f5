//! Starts one task's process, with its command line, CPUs and GPUs.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;

use model::environment::{self, Environment};
use model::{IndexSet, Text};
use rustix::process::{Pid, Resource, Rlimit};

use super::{LocalStep, limits};
use crate::binding;
use crate::error::{Doing, Error};
use crate::program::{self, c_string};
use crate::sys::{self, ExecStatus, Failure};

/// What is worked out once for all of the node's tasks.
pub struct TaskSetup {
    pub environment: Environment,
    script: Option<PathBuf>,
    limits: Vec<(Resource, Rlimit)>,
    /// By local id.
    cpus: Vec<Option<Vec<u32>>>,
    cgroup: Option<File>,
    /// Lines for the error output.
    pub notices: Vec<String>,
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
    status: ExecStatus,
    program: PathBuf,
    shown: Text,
}

impl SpawnedTask {
    pub fn wait_for_exec(self) -> Result<(), Error> {
        match self.status.wait() {
            None => Ok(()),
            Some(Failure::Exec(error)) => Err(program::explain(&self.program, self.shown, error)),
            Some(Failure::Setup(error)) => Err(error).doing("give a task its CPUs, limits and streams"),
        }
    }
}

impl LocalStep {
    pub fn set_up_tasks(&self, script: Option<PathBuf>) -> Result<TaskSetup, Error> {
        let open = |path: &PathBuf| File::open(path).doing(format_args!("open the cgroup {}", path.display()));
        let cgroup = self.paths.cgroup.as_ref().map(open).transpose()?;
        let cpus = self.bind_cpus()?;
        limits::lift_memory_lock_limit();
        let mut limits = Vec::new();
        if !self.is_batch() {
            limits.push(limits::lift_descriptor_limit());
        }
        limits.extend(self.invocation.limits.iter().filter_map(limits::capped));
        let mut notices = Vec::new();
        let environment = self.environment(cgroup.as_ref().map(AsFd::as_fd), &mut notices);
        Ok(TaskSetup { environment, script, limits, cpus, cgroup, notices })
    }

    pub fn spawn_task(
        &self,
        setup: &mut TaskSetup,
        local: usize,
        connections: TaskConnections<'_>,
    ) -> Result<SpawnedTask, Error> {
        let rank = self.ranks[local];
        let command = self.command(setup, rank)?;
        let gpus = self.bind_gpus(local);
        let gpu_maker = self.launch.gpu_maker.as_deref().and_then(|name| name.parse().ok());
        setup.environment.enter_task(rank, local, &gpus, gpu_maker);
        let below = std::mem::replace(&mut setup.environment, connections.mpi_variables);
        setup.environment.lay_over(below);
        let spawned = sys::spawn(&sys::Child {
            program: &c_string(command.program.as_os_str().as_bytes()),
            argv: &command.argv.iter().map(|word| c_string(word.as_bytes())).collect::<Vec<_>>(),
            environment: &setup.environment.to_bytes(),
            pid_variable: Some("SLURM_TASK_PID"),
            stdio: connections.stdio.each_ref().map(AsFd::as_fd),
            extra: connections.pmi_socket,
            terminal: connections.is_terminal,
            limits: &setup.limits,
            cpus: setup.cpus[local].as_deref().and_then(binding::cpu_set).as_ref(),
            cgroup: setup.cgroup.as_ref().map(AsFd::as_fd),
        });
        let (pid, status) = spawned.doing(format_args!("start task {rank}"))?;
        self.note_bindings(setup, local, pid, &gpus);
        Ok(SpawnedTask { pid, status, program: command.program, shown: command.shown })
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

    fn bind_cpus(&self) -> Result<Vec<Option<Vec<u32>>>, Error> {
        let launch = &self.launch;
        let cpus_per_task = launch.step.spec.resources.cpus_per_task.or(launch.job.spec.resources().cpus_per_task);
        let bind = self.invocation.cpu_bind.as_ref();
        binding::cpus(&self.allocation, &launch.host_cpus, bind, self.ranks.len(), cpus_per_task)
    }

    fn bind_gpus(&self, local: usize) -> IndexSet {
        let allocated = environment::gpus(&self.allocation);
        if self.is_batch() {
            return allocated;
        }
        let launch = &self.launch;
        let implied =
            binding::implied_gpu_bind(&launch.step.spec.resources, launch.job.spec.resources(), self.ranks.len());
        let named = self.invocation.gpu_bind.as_ref().filter(|bind| !bind.only_verbose);
        binding::gpus(named.unwrap_or(&implied), &allocated, local)
    }

    /// The lines of `--cpu-bind=verbose` and `--gpu-bind=verbose`.
    fn note_bindings(&self, setup: &mut TaskSetup, local: usize, pid: Pid, gpus: &IndexSet) {
        let task = || format!("{}, task {:2} {local:2} [{}]", self.launch.node, self.ranks[local], pid.as_raw_pid());
        if let Some(bind) = self.invocation.cpu_bind.as_ref().filter(|bind| bind.verbose) {
            setup.notices.push(match &setup.cpus[local] {
                Some(cpus) if bind.type_word != "none" => {
                    format!("cpu-bind=MASK - {}: mask {} set", task(), binding::mask(cpus))
                }
                _ => format!("cpu-bind=NONE - {}", task()),
            });
        }
        if self.invocation.gpu_bind.as_ref().is_some_and(|bind| bind.verbose) {
            setup.notices.push(format!("gpu-bind - {}: GPUs {gpus}", task()));
        }
    }
}
