//! Starting the node's tasks: all of them, or else none is left running.

use std::fs::File;
use std::os::fd::AsFd;
use std::rc::Rc;

use launch::stream::Route;
use model::environment::Environment;
use model::{Exit, Mpi, Text};

use super::container::Container;
use super::{RunningStep, Task};
use crate::error::{Doing, Error};
use crate::files::Files;
use crate::local_step::{SpawnedTask, TaskConnections, TaskSetup};
use crate::pmi::Pmi;
use crate::pmix::Pmix;
use crate::x11::Proxy;

const FAILURE_BYTES: usize = 8 << 10;

impl RunningStep {
    /// Tasks that have a container wait until it is made.
    pub(super) fn start(&mut self) {
        let mut files = Files::default();
        match self.prepare(&mut files).and_then(|setup| Ok((self.step.start_keeper(&setup)?, setup))) {
            Ok((Some(keeper), setup)) => self.container = Some(Container::new(keeper, setup, files)),
            prepared => self.start_tasks(prepared.map(|(_, setup)| (setup, files))),
        }
    }

    /// Every task is forked before any is waited for, so that they load their programs side by side.
    pub(super) fn start_tasks(&mut self, prepared: Result<(TaskSetup, Files), Error>) {
        let mut spawned = Vec::new();
        let outcome = prepared.and_then(|(mut setup, mut files)| {
            for local in 0..self.tasks.len() {
                spawned.push(self.spawn_task(local, &mut setup, &mut files)?);
            }
            Ok(())
        });
        if let Some(relay) = &mut self.relay {
            relay.start();
        }
        for (local, task) in spawned.into_iter().enumerate() {
            if let Err(error) = task.wait_for_exec() {
                self.note_launch_failure(local, &error);
            }
        }
        if let Err(error) = outcome {
            self.note_launch_failure(0, &error);
            self.kill_processes();
            self.end_unstarted_tasks(Exit::with_code(1));
        }
        self.reap();
    }

    fn prepare(&mut self, files: &mut Files) -> Result<TaskSetup, Error> {
        let mut setup = self.set_up(files)?;
        self.x11 = Proxy::start(&self.step, &mut setup.environment)?;
        match self.step.invocation.mpi.unwrap_or_default() {
            _ if self.step.launch.step.spec.kind.is_shell() => {}
            Mpi::Pmi2 if !self.step.is_batch() => self.pmi = Some(Pmi::new(&self.step).doing("serve PMI")?),
            Mpi::Pmix => self.pmix = Some(Pmix::start(&self.step, &setup.environment, files)?),
            _ => {}
        }
        Ok(setup)
    }

    fn set_up(&mut self, files: &mut Files) -> Result<TaskSetup, Error> {
        let script = self.step.write_script();
        let entered = self.step.enter_work_dir();
        // Opened whatever else has failed, so that the reason is where the user will look for it.
        let opened = self.open_batch_errors(files);
        entered?;
        let script = script?;
        opened?;
        self.step.set_up_tasks(script)
    }

    fn open_batch_errors(&mut self, files: &mut Files) -> Result<(), Error> {
        if self.step.is_batch() {
            self.error_files[0] = Some(self.step.open_batch_errors(files)?);
        }
        Ok(())
    }

    fn spawn_task(&mut self, local: usize, setup: &mut TaskSetup, files: &mut Files) -> Result<SpawnedTask, Error> {
        let rank = self.step.ranks[local];
        let stdio = self.open_streams(local, files)?;
        self.print_notices(local, setup);
        let pmi_socket = match &mut self.pmi {
            Some(pmi) => Some(pmi.connect(local).doing("serve PMI")?),
            None => None,
        };
        let connections = TaskConnections {
            stdio,
            is_terminal: !self.step.is_batch() && self.step.invocation.pty && rank == 0,
            pmi_socket: pmi_socket.as_ref().map(|(socket, number)| (socket.as_fd(), *number)),
            mpi_variables: match (&self.pmi, &self.pmix) {
                (Some(pmi), _) => pmi.variables(local),
                (_, Some(pmix)) => pmix.variables[local].clone(),
                _ => Environment::default(),
            },
        };
        let mut task = self.step.spawn_task(setup, local, connections)?;
        self.epilogs.extend(task.epilog.take().map(|epilog| (local, epilog)));
        self.print_notices(local, setup);
        self.tasks[local] = Task::Running(task.pid);
        self.meter.accounting.started(rank, task.pid);
        self.log_task(local, task.pid, format_args!("started"));
        Ok(task)
    }

    fn open_streams(&mut self, local: usize, files: &mut Files) -> Result<[Rc<File>; 3], Error> {
        let Some(relay) = &mut self.relay else { return self.step.open_batch_streams(files) };
        let rank = self.step.ranks[local];
        if let [_, _, Route::NodeFile(pattern)] = self.step.routes() {
            self.error_files[local] = Some(self.step.open_output(pattern, rank, files)?);
        }
        relay.connect_task(&self.step, rank, files)
    }

    fn print_notices(&mut self, local: usize, setup: &mut TaskSetup) {
        for notice in setup.notices.drain(..) {
            self.tell_user(local, &notice);
        }
    }

    /// The first one is the step's.
    fn note_launch_failure(&mut self, local: usize, error: &Error) {
        let cause = Text::from(error.to_string()).clipped(FAILURE_BYTES);
        self.tell_user(local, &format!("stokehold: error: {cause}"));
        if self.result.launch_failure.is_none() {
            self.result.launch_failure = Some(cause);
            self.result.is_nodes_fault = error.blames_the_node();
        }
    }
}
