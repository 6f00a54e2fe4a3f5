//! The system calls that need `unsafe`.

use std::io;

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::unistd::{ForkResult, Pid, getpid, getppid};

/// The child's pid, or None in the child.
pub fn fork() -> nix::Result<Option<Pid>> {
    // SAFETY: dev mode never starts a thread, so the child has all of the process, and no lock is held.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Gives `which` its default action, and says whether it was ignored before.
pub fn reset(which: Signal) -> nix::Result<bool> {
    // SAFETY: no handler is installed, and the old one is compared but never called.
    Ok(matches!(unsafe { signal(which, SigHandler::SigDfl) }?, SigHandler::SigIgn))
}

pub fn ignore(which: Signal) -> nix::Result<()> {
    // SAFETY: as in `reset`.
    unsafe { signal(which, SigHandler::SigIgn) }.map(drop)
}

/// Drops every supplementary group. snapd's filter allows the call only with a null list, which nix cannot pass.
pub fn leave_groups() -> nix::Result<()> {
    // SAFETY: with a count of zero, the list is not read.
    nix::Error::result(unsafe { nix::libc::setgroups(0, std::ptr::null()) }).map(drop)
}

/// Starts a child with no signal blocked, which the kernel kills when this process ends. The caller reaps it.
pub fn spawn_bound(command: &mut Command) -> io::Result<Pid> {
    let parent = getpid();
    let bind = move || {
        SigSet::empty().thread_set_mask()?;
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        if getppid() == parent { Ok(()) } else { Err(nix::Error::ESRCH.into()) }
    };
    // SAFETY: the closure only makes system calls, and allocates nothing.
    let child = unsafe { command.pre_exec(bind) }.spawn()?;
    Ok(Pid::from_raw(child.id().cast_signed()))
}
