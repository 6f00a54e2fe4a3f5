//! Waiting for children, in two steps: an ended child can still be asked about, and reaping it tells what it used.

use std::io;

use rustix::process::Pid;

use super::checked;

/// A child that has ended, and is left to be reaped. Fails if there is no child at all.
pub fn ended_child() -> io::Result<Option<Pid>> {
    // SAFETY: `siginfo_t` is plain data for which zeroes are valid, and the pointer is to a local. The call fills in
    // the pid, or leaves it zero.
    unsafe {
        let mut about: libc::siginfo_t = std::mem::zeroed();
        checked(libc::waitid(libc::P_ALL, 0, &mut about, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT))?;
        Ok(Pid::from_raw(about.si_pid()))
    }
}

/// The status of a child that has ended, and what it used together with the children that it reaped.
pub fn reap(child: Pid) -> io::Result<(i32, libc::rusage)> {
    // SAFETY: `rusage` is plain data for which zeroes are valid, and both pointers are to locals.
    unsafe {
        let mut status = 0;
        let mut used = std::mem::zeroed();
        checked(libc::wait4(child.as_raw_pid(), &mut status, 0, &mut used))?;
        Ok((status, used))
    }
}
