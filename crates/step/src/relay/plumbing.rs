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
use super::outlet::Outlet;
use crate::error::{Doing, Error};
use crate::files::{self, Files};
use crate::sys;
use crate::tasks::Tasks;

impl Relay {
    /// The task's three streams.
    pub fn plumb(&mut self, launch: &Tasks, rank: u32, files: &mut Files) -> Result<[Rc<File>; 3], Error> {
        if launch.invocation.pty && rank == 0 {
            let terminal = Rc::new(self.open_terminal().doing("open a terminal")?);
            return Ok([terminal.clone(), terminal.clone(), terminal]);
        }
        let [input, output, errors] = Route::of_streams(&launch.invocation, launch.go.step.allocation.task_count());
        let input = match input {
            Route::NodeFile(pattern) => files::input(&launch.path(pattern, rank))?,
            route if route.is_relayed(rank) => {
                let (theirs, ours) = pipe_with(PipeFlags::CLOEXEC).doing("make a pipe")?;
                ioctl_fionbio(&ours, true).doing("make a pipe")?;
                self.inlets.add(rank, ours, false);
                Rc::new(theirs.into())
            }
            _ => files.null()?,
        };
        let mut outlet = |route, is_error| self.outlet(launch, rank, route, is_error, files);
        Ok([input, outlet(output, false)?, outlet(errors, true)?])
    }

    fn outlet(
        &mut self,
        launch: &Tasks,
        rank: u32,
        route: Route<'_>,
        is_error: bool,
        files: &mut Files,
    ) -> Result<Rc<File>, Error> {
        let invocation = &launch.invocation;
        let file = match route {
            Route::NodeFile(pattern) => Some(launch.output(pattern, rank, files)?),
            route if route.is_relayed(rank) => None,
            _ => return files.null(),
        };
        if let Some(file) = file.as_ref().filter(|_| !invocation.label) {
            return Ok(file.clone());
        }
        // libc holds back what is written to anything but a terminal.
        let (ours, theirs) = match invocation.unbuffered && !is_error {
            true => terminal(termios::cfmakeraw).doing("open a terminal for --unbuffered")?,
            false => pipe_with(PipeFlags::CLOEXEC).doing("make a pipe")?,
        };
        ioctl_fionbio(&ours, true).doing("make a pipe")?;
        let file = file.map(|file| (file, Lines::new(invocation, launch.go.step.allocation.task_count())));
        self.outlets.push_back(Outlet { rank, is_error, pipe: Some(ours), file });
        Ok(Rc::new(theirs.into()))
    }

    fn open_terminal(&mut self) -> io::Result<File> {
        let (ours, theirs) = terminal(|modes| modes.input_flags |= InputFlags::IUTF8)?;
        ioctl_fionbio(&ours, true)?;
        sys::resize(&ours, self.size);
        self.inlets.add(0, ours.try_clone()?, true);
        self.outlets.push_back(Outlet { rank: 0, is_error: false, pipe: Some(ours.try_clone()?), file: None });
        self.terminal = Some(ours);
        Ok(theirs.into())
    }
}

/// Our side and the task's.
fn terminal(adjust: fn(&mut Termios)) -> io::Result<(OwnedFd, OwnedFd)> {
    let pair = nix::pty::openpty(None, None)?;
    [&pair.master, &pair.slave].into_iter().try_for_each(|side| fcntl_setfd(side, FdFlags::CLOEXEC))?;
    let mut modes = termios::tcgetattr(&pair.slave)?;
    adjust(&mut modes);
    termios::tcsetattr(&pair.slave, SetArg::TCSANOW, &modes)?;
    Ok((pair.master, pair.slave))
}
