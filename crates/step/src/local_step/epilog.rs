//! `--task-epilog`, and then `site.task-epilog`: programs that follow a task, with the variables that the task was given.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use model::Text;
use model::environment::Environment;
use rustix::process::Pid;

use super::LocalStep;
use crate::error::{Doing, Error};
use crate::program::{self, c_string};
use crate::sys::{self, Failure};

pub struct TaskEpilog {
    /// Those that have yet to run, the next last: what messages call each, and its command line.
    programs: Vec<(&'static str, Vec<Text>)>,
    environment: Environment,
    /// The task's error output.
    errors: Rc<File>,
}

impl TaskEpilog {
    pub(super) fn of(step: &LocalStep, environment: &Environment, errors: Rc<File>, task: Pid) -> Option<Self> {
        let own = Vec::from_iter(step.invocation.task_epilog.clone());
        let mut programs = vec![("site.task-epilog", step.launch.task_epilog.clone()), ("--task-epilog", own)];
        programs.retain(|(_, argv)| !argv.is_empty());
        let mut environment = (!programs.is_empty()).then(|| environment.clone())?;
        environment.set("SLURM_TASK_PID", task.as_raw_pid().to_string());
        environment.set("SLURM_SCRIPT_CONTEXT", "epilog_task");
        Some(Self { programs, environment, errors })
    }

    /// With what messages call it.
    pub fn spawn_next(&mut self, step: &LocalStep) -> Option<(&'static str, Result<Pid, Error>)> {
        let (name, argv) = self.programs.pop()?;
        Some((name, self.spawn(step, name, &argv)))
    }

    /// It leads a process group. As in Slurm, its standard output goes nowhere.
    fn spawn(&self, step: &LocalStep, name: &str, command: &[Text]) -> Result<Pid, Error> {
        let action = format!("run {name} {}", command[0]);
        let path = program::locate(&command[0], self.environment.get("PATH"), step.work_dir());
        let arguments = command[1..].iter().map(Text::as_bytes);
        let argv = Vec::from_iter([path.as_os_str().as_bytes()].into_iter().chain(arguments).map(c_string));
        let variables = self.environment.to_bytes();
        let null = File::options().read(true).write(true).open("/dev/null").doing(&action)?;
        let cgroup = step.paths.cgroup.as_ref().map(File::open).transpose().doing(&action)?;
        let child = sys::Child::new(&argv[0], &argv, &variables, [null.as_fd(), null.as_fd(), self.errors.as_fd()]);
        let (pid, status) =
            sys::spawn(&sys::Child { cgroup: cgroup.as_ref().map(AsFd::as_fd), ..child }).doing(&action)?;
        match status.wait() {
            None => Ok(pid),
            Some(Failure::Exec(error) | Failure::Setup(error)) => Err(error).doing(&action),
        }
    }
}
