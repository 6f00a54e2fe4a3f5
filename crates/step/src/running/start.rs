//! Starting the node's tasks: all of them, or else none is left running.

use std::os::fd::AsFd;

use launch::stream::Route;
use model::environment::Environment;
use model::{Exit, Mpi, Text};

use super::{Running, Task};
use crate::error::{Doing, Error};
use crate::files::Files;
use crate::pmi::Pmi;
use crate::pmix::Pmix;
use crate::relay::Relay;
use crate::tasks::{Ends, Started};

const FAILURE_BYTES: usize = 8 << 10;

impl Running {
    pub(super) fn start(&mut self) {
        let mut started = Vec::new();
        let outcome = self.start_each(&mut started);
        self.relay.iter_mut().for_each(Relay::start);
        for (local, task) in started.into_iter().enumerate() {
            task.failure().iter().for_each(|error| self.fail(local, error));
        }
        if let Err(error) = outcome {
            self.fail(0, &error);
            self.sweep();
            self.give_up(Exit::with_code(1));
        }
        self.reap();
    }

    fn start_each(&mut self, started: &mut Vec<Started>) -> Result<(), Error> {
        let (entered, mut files) = (self.launch.enter(), Files::default());
        // Opened first, and whatever else has failed, so that the reason is where the user will look for it.
        let errors = self.launch.is_batch().then(|| self.launch.batch_file(2, &mut files)).transpose();
        if let Ok(Some(file)) = &errors {
            self.errors[0] = Some(file.clone());
        }
        let (script, _) = (entered?, errors?);
        let mut stage = self.launch.stage(script)?;
        match self.launch.invocation.mpi {
            Mpi::Pmi2 if self.relay.is_some() => self.pmi = Some(Pmi::new(&self.launch).doing("serve PMI")?),
            Mpi::Pmix => self.pmix = Some(Pmix::start(&self.launch, &stage.environment, &mut files)?),
            _ => {}
        }
        for local in 0..self.tasks.len() {
            let (launch, rank) = (&self.launch, self.launch.ranks[local]);
            let stdio = match &mut self.relay {
                Some(relay) => {
                    if let [_, _, Route::NodeFile(pattern)] =
                        Route::of_streams(&launch.invocation, launch.go.step.allocation.task_count())
                    {
                        self.errors[local] = Some(launch.output(pattern, rank, &mut files)?);
                    }
                    relay.plumb(launch, rank, &mut files)?
                }
                None => {
                    let mut file = |stream| launch.batch_file(stream, &mut files);
                    [file(0)?, file(1)?, file(2)?]
                }
            };
            std::mem::take(&mut stage.notices).iter().for_each(|notice| self.say(local, notice));
            let socket = self.pmi.as_mut().map(|pmi| pmi.connect(local)).transpose().doing("serve PMI")?;
            let ends = Ends {
                stdio,
                terminal: self.relay.is_some() && self.launch.invocation.pty && rank == 0,
                extra: socket.as_ref().map(|(socket, number)| (socket.as_fd(), *number)),
                variables: match (&self.pmi, &self.pmix) {
                    (Some(pmi), _) => pmi.variables(local),
                    (_, Some(pmix)) => pmix.variables[local].clone(),
                    _ => Environment::default(),
                },
            };
            let task = self.launch.start(&mut stage, local, &ends)?;
            std::mem::take(&mut stage.notices).iter().for_each(|notice| self.say(local, notice));
            self.tasks[local] = Task::Running(task.pid);
            self.meter.tally.started(rank, task.pid);
            started.push(task);
        }
        Ok(())
    }

    fn fail(&mut self, local: usize, error: &Error) {
        let words = Text::from(error.to_string()).clipped(FAILURE_BYTES);
        self.say(local, &format!("stokehold: error: {words}"));
        if self.result.launch_failure.is_none() {
            self.result.launch_failure = Some(words);
            self.result.is_nodes_fault = error.blames_the_node();
        }
    }
}
