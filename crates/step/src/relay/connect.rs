//! Connects a numbered step's task to its files, pipes or terminal.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use launch::stream::{Lines, Route};
use nix::sys::termios::{self, InputFlags, SetArg, Termios};
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio};
use rustix::pipe::{PipeFlags, pipe_with};

use super::Relay;
use super::output::TaskOutput;
use crate::error::{Doing, Error};
use crate::files::{self, Files};
use crate::local_step::LocalStep;
use crate::sys;

impl Relay {
    /// The task's three streams.
    pub fn connect_task(&mut self, step: &LocalStep, rank: u32, files: &mut Files) -> Result<[Rc<File>; 3], Error> {
        if step.invocation.pty && rank == 0 {
            let terminal = Rc::new(self.open_terminal().doing("open a terminal")?);
            return Ok([terminal.clone(), terminal.clone(), terminal]);
        }
        let [input, output, errors] = step.routes();
        let input = match input {
            Route::NodeFile(pattern) => files::input(&step.path(pattern, rank))?,
            route if route.is_relayed(rank) => {
                let (theirs, ours) = pipe_with(PipeFlags::CLOEXEC).doing("make a pipe")?;
                ioctl_fionbio(&ours, true).doing("make a pipe")?;
                self.inputs.add(rank, ours, false);
                Rc::new(theirs.into())
            }
            _ => files.null()?,
        };
        let output = self.connect_output(step, rank, output, false, files)?;
        let errors = self.connect_output(step, rank, errors, true, files)?;
        Ok([input, output, errors])
    }

    fn connect_output(
        &mut self,
        step: &LocalStep,
        rank: u32,
        route: Route<'_>,
        is_error: bool,
        files: &mut Files,
    ) -> Result<Rc<File>, Error> {
        let invocation = &step.invocation;
        let file = match route {
            Route::NodeFile(pattern) => Some(step.open_output(pattern, rank, files)?),
            route if route.is_relayed(rank) => None,
            _ => return files.null(),
        };
        if let Some(file) = &file
            && !invocation.label
        {
            return Ok(file.clone());
        }
        // libc holds back what is written to anything but a terminal.
        let (ours, theirs) = if invocation.unbuffered && !is_error {
            terminal(termios::cfmakeraw).doing("open a terminal for --unbuffered")?
        } else {
            pipe_with(PipeFlags::CLOEXEC).doing("make a pipe")?
        };
        ioctl_fionbio(&ours, true).doing("make a pipe")?;
        let file = file.map(|file| (file, Lines::new(invocation, step.task_count())));
        self.outputs.push_back(TaskOutput { rank, is_error, pipe: Some(ours), file });
        Ok(Rc::new(theirs.into()))
    }

    fn open_terminal(&mut self) -> io::Result<File> {
        let (ours, theirs) = terminal(|modes| modes.input_flags |= InputFlags::IUTF8)?;
        ioctl_fionbio(&ours, true)?;
        sys::resize(&ours, self.terminal_size);
        self.inputs.add(0, ours.try_clone()?, true);
        self.outputs.push_back(TaskOutput { rank: 0, is_error: false, pipe: Some(ours.try_clone()?), file: None });
        self.terminal = Some(ours);
        Ok(theirs.into())
    }
}

/// Our side and the task's.
fn terminal(adjust: fn(&mut Termios)) -> io::Result<(OwnedFd, OwnedFd)> {
    let pair = nix::pty::openpty(None, None)?;
    fcntl_setfd(&pair.master, FdFlags::CLOEXEC)?;
    fcntl_setfd(&pair.slave, FdFlags::CLOEXEC)?;
    let mut modes = termios::tcgetattr(&pair.slave)?;
    adjust(&mut modes);
    termios::tcsetattr(&pair.slave, SetArg::TCSANOW, &modes)?;
    Ok((pair.master, pair.slave))
}
