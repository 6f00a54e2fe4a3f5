//! The terminal that salloc shares with its command.
//!
//! The command starts in salloc's process group, so Ctrl-C and Ctrl-Z reach it as they would without salloc. A shell
//! then takes the terminal for a group of its own, and what is left to do is to follow it when it suspends itself, and
//! to take the terminal back if it dies without returning it.

use std::io::stdin;

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{Pid, getpgid, getpgrp, tcgetpgrp, tcsetpgrp};

use crate::signals::Blocked;

pub struct Terminal {
    modes: Termios,
    /// salloc's process group.
    own: Pid,
}

impl Terminal {
    /// If standard input is a terminal, and salloc is in its foreground.
    pub fn if_in_front() -> Option<Self> {
        let own = tcgetpgrp(stdin()).ok().filter(|front| *front == getpgrp())?;
        Some(Self { modes: tcgetattr(stdin()).ok()?, own })
    }

    /// Stops salloc so that the shell above it gets its prompt back, and lets the command go on when salloc does.
    pub fn stop_with(&self, command: Pid) {
        let Some(group) = getpgid(Some(command)).ok().filter(|group| *group != self.own) else { return };
        give(self.own);
        let _ = killpg(self.own, Signal::SIGTSTP);
        // Under `bg` this stops salloc again, until it is in front.
        let _ = tcsetpgrp(stdin(), group);
        let _ = killpg(group, Signal::SIGCONT);
    }
}

fn give(group: Pid) {
    let _blocked = Blocked::new(SigSet::from(Signal::SIGTTOU));
    let _ = tcsetpgrp(stdin(), group);
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // A group that is still alive has the terminal by right: salloc was sent to the background.
        if tcgetpgrp(stdin()).is_ok_and(|front| killpg(front, None) == Err(nix::errno::Errno::ESRCH)) {
            give(self.own);
            let _ = tcsetattr(stdin(), SetArg::TCSADRAIN, &self.modes);
        }
    }
}
