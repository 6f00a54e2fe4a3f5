//! The system calls that need `unsafe`.

use std::io;
use std::net::IpAddr;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc;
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

/// The addresses of this host's interfaces that are up.
pub fn host_addresses() -> Vec<IpAddr> {
    let (mut first, mut all) = (std::ptr::null_mut(), Vec::new());
    // SAFETY: the list is read only between the call that makes it and the one that frees it. An entry's address is
    // null, or has the type that its family names.
    unsafe {
        if libc::getifaddrs(&raw mut first) != 0 {
            return all;
        }
        for entry in std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let address = entry.ifa_addr.as_ref().filter(|_| entry.ifa_flags & libc::IFF_UP as u32 != 0);
            all.extend(match address.map(|address| i32::from(address.sa_family)) {
                Some(libc::AF_INET) => Some(IpAddr::from(
                    entry.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr.to_ne_bytes(),
                )),
                Some(libc::AF_INET6) => {
                    Some(IpAddr::from(entry.ifa_addr.cast::<libc::sockaddr_in6>().read_unaligned().sin6_addr.s6_addr))
                }
                _ => None,
            });
        }
        libc::freeifaddrs(first);
    }
    all
}
