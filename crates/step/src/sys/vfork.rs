//! Starting a child without copying this process's memory, which would cost a short job a fifth of its time.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::process::Pid;

const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// Gives the code with which the child exits, if it does not exec.
type Child<'a> = &'a mut dyn FnMut() -> i32;

extern "C" fn run(child: &mut Child<'_>) -> ! {
    let code = child();
    // SAFETY: _exit ends the child without running any of the parent's destructors.
    unsafe { libc::_exit(code) }
}

/// Runs `child` in a new process, and returns once that has execed or exited. It may share this one's memory until then,
/// so it must neither allocate nor take a lock. Moving a process into a cgroup takes milliseconds, so it is born there.
pub fn vfork(cgroup: Option<BorrowedFd<'_>>, mut child: Child<'_>) -> io::Result<Pid> {
    let flags = (libc::CLONE_VFORK | if cfg!(target_arch = "x86_64") { libc::CLONE_VM } else { 0 }) as u64;
    let signal = libc::SIGCHLD as u64;
    // The eleven fields of `struct clone_args`: flags first, exit_signal fifth and cgroup last.
    let target = cgroup.map_or(0, |cgroup| cgroup.as_raw_fd() as u64);
    let arguments = [flags | CLONE_INTO_CGROUP, 0, 0, 0, signal, 0, 0, 0, 0, 0, target];
    let pid = match cgroup {
        Some(_) => clone(libc::SYS_clone3, arguments.as_ptr() as usize, size_of_val(&arguments), &mut child),
        // Container runtimes often forbid clone3.
        None => clone(libc::SYS_clone, (flags | signal) as usize, 0, &mut child),
    };
    Pid::from_raw(pid? as i32).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

#[cfg(target_arch = "x86_64")]
fn clone(mut result: libc::c_long, first: usize, second: usize, child: &mut Child<'_>) -> io::Result<i64> {
    // SAFETY: the kernel suspends this thread while the child uses the free part of its stack, which is aligned for a
    // call. The child never returns, so it changes no live frame, as it would on returning from libc's `syscall`.
    unsafe {
        std::arch::asm!("syscall", "test rax, rax", "jnz 2f", "mov rdi, r12", "call {run}", "2:", run = sym run,
            inout("rax") result, in("rdi") first, in("rsi") second, in("r12") child, out("rcx") _, out("r11") _);
    }
    if result < 0 { Err(io::Error::from_raw_os_error(-result as i32)) } else { Ok(result) }
}

#[cfg(not(target_arch = "x86_64"))]
fn clone(call: libc::c_long, first: usize, second: usize, child: &mut Child<'_>) -> io::Result<i64> {
    // SAFETY: the child has its own copy of the memory, and calls nothing that needs libc's record of its thread.
    match super::checked(unsafe { libc::syscall(call, first, second) })? {
        0 => run(child),
        pid => Ok(pid),
    }
}
