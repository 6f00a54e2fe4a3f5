//! The system calls that have no safe wrapper.
#![allow(unsafe_code)]

pub mod nvml;
pub mod pmix;
mod vfork;
pub mod wait;

use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use launch::stream::WindowSize;
use model::{IndexSet, Signal, Time};
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit};
use rustix::thread::CpuSet;

use self::vfork::vfork;

fn checked(result: impl Into<i64>) -> io::Result<i64> {
    match result.into() {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result),
    }
}

/// Descriptor 3, with all above it closed so that no task inherits one. Call it once, before anything is opened.
pub fn helper_pipe() -> Option<File> {
    // SAFETY: nothing in this process owns a descriptor yet.
    unsafe { libc::syscall(libc::SYS_close_range, 4, u32::MAX, 0) };
    // SAFETY: F_GETFD only asks whether the descriptor is open. If it is, it was inherited and has no other owner.
    unsafe { (libc::fcntl(3, libc::F_GETFD) >= 0).then(|| File::from_raw_fd(3)) }
}

/// Puts this process out of reach of its tasks' signals and debuggers, and makes it the heir of their orphans.
/// The descriptor is readable when a child has ended.
pub fn become_supervisor() -> io::Result<SignalFd> {
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    SigSet::all().thread_block()?;
    // Blocked here, and so free to have the default disposition that tasks must inherit.
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: zeroes, as many as the kernel's `sigaction` has, mean SIG_DFL. The signals that cannot be changed are
        // refused, which is harmless. libc's wrapper would also refuse the two that its posix_spawn leaves ignored.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, [0_u64; 4].as_ptr(), std::ptr::null::<u8>(), 8_usize) };
    }
    let child = SigSet::from(nix::sys::signal::Signal::SIGCHLD);
    Ok(SignalFd::with_flags(&child, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?)
}

/// Those of this process, for the CPU and for disks.
pub fn scheduling_policies() -> [i64; 2] {
    const IOPRIO_WHO_PROCESS: libc::c_int = 1;
    // SAFETY: both calls take only numbers, and change nothing.
    unsafe { [libc::sched_getscheduler(0).into(), libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0)] }
}

/// Any signal, real-time ones too. A process that has gone meanwhile is no error.
pub fn kill(pid: Pid, signal: Signal) {
    // SAFETY: kill takes two numbers, and a Pid is positive, so it names one process.
    unsafe { libc::kill(pid.as_raw_pid(), signal.0 as i32) };
}

/// `2026-01-31T12:00:00` in the node's zone. libc reads the zone only now, and costs the executable nothing.
pub fn local_time(time: Time) -> String {
    // SAFETY: `tm` is plain data for which zeroes are valid, and both pointers are to locals that outlive the call.
    let at = unsafe {
        let mut parts: libc::tm = std::mem::zeroed();
        libc::localtime_r(&(time.seconds() as _), &mut parts);
        parts
    };
    let year = i64::from(at.tm_year) + 1900;
    let month = at.tm_mon + 1;
    format!("{year}-{month:02}-{:02}T{:02}:{:02}:{:02}", at.tm_mday, at.tm_hour, at.tm_min, at.tm_sec)
}

pub fn resize(terminal: &OwnedFd, size: WindowSize) {
    let [ws_row, ws_col] = [size.rows, size.columns].map(|cells| cells.try_into().unwrap_or(u16::MAX));
    let size = libc::winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: TIOCSWINSZ reads one `winsize`, which outlives the call.
    unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &size) };
}

/// The NUMA nodes that a process takes its memory from.
pub struct MemoryPolicy {
    mode: libc::c_int,
    mask: Vec<libc::c_ulong>,
}

impl MemoryPolicy {
    /// With `prefer`, other nodes serve once these are full. None if there are no `nodes`.
    pub fn new(nodes: &IndexSet, prefer: bool) -> Option<Self> {
        let bits = libc::c_ulong::BITS;
        let mut mask = vec![0; (nodes.last()? / bits) as usize + 1];
        for node in nodes.iter() {
            mask[(node / bits) as usize] |= 1 << (node % bits);
        }
        Some(Self { mode: if prefer { libc::MPOL_PREFERRED } else { libc::MPOL_BIND }, mask })
    }

    /// For this process, and across `exec`.
    fn apply(&self) -> io::Result<()> {
        // The kernel reads one bit fewer than it is told of.
        let bits = self.mask.len() * libc::c_ulong::BITS as usize + 1;
        // SAFETY: the call only reads the mask, which outlives it and has as many bits as are read.
        checked(unsafe { libc::syscall(libc::SYS_set_mempolicy, self.mode, self.mask.as_ptr(), bits) }).map(drop)
    }
}

/// A process to be started.
pub struct Child<'a> {
    pub program: &'a CStr,
    pub argv: &'a [CString],
    /// Entries, each ended by a NUL.
    pub environment: &'a [u8],
    /// A variable to be set to the child's own pid.
    pub pid_variable: Option<&'a str>,
    pub stdio: [BorrowedFd<'a>; 3],
    /// One more descriptor to inherit, and its number there, which must be open and of no use to the child.
    pub extra: Option<(BorrowedFd<'a>, RawFd)>,
    /// Lead a session whose terminal is standard input, rather than a process group.
    pub terminal: bool,
    pub limits: &'a [(Resource, Rlimit)],
    pub cpus: Option<&'a CpuSet>,
    pub memory_policy: Option<&'a MemoryPolicy>,
    pub cgroup: Option<BorrowedFd<'a>>,
}

impl<'a> Child<'a> {
    /// One that leads a process group, and has this process's limits, CPUs and cgroup.
    pub fn new(program: &'a CStr, argv: &'a [CString], environment: &'a [u8], stdio: [BorrowedFd<'a>; 3]) -> Self {
        Self {
            program,
            argv,
            environment,
            pid_variable: None,
            stdio,
            extra: None,
            terminal: false,
            limits: &[],
            cpus: None,
            memory_policy: None,
            cgroup: None,
        }
    }
}

/// A child that fails writes two bytes to its parent: one of these, and the error's number.
const SETUP_FAILED: u8 = 0;
const EXEC_FAILED: u8 = 1;

/// Tells whether a child got as far as its program.
pub struct ExecStatus(File);

pub enum Failure {
    Setup(io::Error),
    Exec(io::Error),
}

impl ExecStatus {
    pub fn wait(mut self) -> Option<Failure> {
        let mut report = [0; 2];
        self.0.read_exact(&mut report).ok()?;
        let error = io::Error::from_raw_os_error(report[1].into());
        Some(if report[0] == SETUP_FAILED { Failure::Setup(error) } else { Failure::Exec(error) })
    }
}

/// A child that cannot run its program exits with the error's number, as Slurm's does.
pub fn spawn(child: &Child<'_>) -> io::Result<(Pid, ExecStatus)> {
    // Everything is allocated first, since the child's own limits may leave it no memory to allocate.
    let mut own_pid = child.pid_variable.map(|name| format!("{name}={}", "\0".repeat(12)).into_bytes());
    let argv: Vec<_> = child.argv.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
    let entries = child.environment.split_inclusive(|&byte| byte == 0).filter(|entry| entry.ends_with(b"\0"));
    let mut envp: Vec<*const c_char> = entries.map(|entry| entry.as_ptr().cast()).collect();
    envp.reserve(2);
    let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
    let pid = vfork(child.cgroup, &mut || {
        if let Some(entry) = &mut own_pid {
            let digits = entry.len() - 12;
            let _ = write!(&mut entry[digits..], "{}", process::getpid().as_raw_pid());
            envp.push(entry.as_ptr().cast());
        }
        envp.push(std::ptr::null());
        let (stage, error) = match prepare(child) {
            Err(error) => (SETUP_FAILED, error),
            Ok(()) => {
                // SAFETY: both lists end in a null pointer, and each other entry points to a live string with a NUL.
                unsafe { libc::execve(child.program.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
                (EXEC_FAILED, io::Error::last_os_error())
            }
        };
        let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
        let _ = rustix::io::write(&writer, &[stage, errno as u8]);
        errno
    })?;
    Ok((pid, ExecStatus(reader.into())))
}

/// In the child. Every descriptor of ours closes on exec, and none of the sources is below 3.
fn prepare(child: &Child<'_>) -> io::Result<()> {
    for (source, target) in child.stdio.into_iter().zip(0..).chain(child.extra) {
        // SAFETY: the child never again uses what was open under the target's number.
        checked(unsafe { libc::dup2(source.as_raw_fd(), target) })?;
    }
    if child.terminal {
        process::setsid()?;
        // SAFETY: TIOCSCTTY takes a number, not a pointer.
        checked(unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) })?;
    } else {
        process::setpgid(None, None)?;
    }
    if let Some(cpus) = child.cpus {
        rustix::thread::sched_setaffinity(None, cpus)?;
    }
    if let Some(policy) = child.memory_policy {
        policy.apply()?;
    }
    for (resource, limit) in child.limits {
        process::setrlimit(*resource, *limit)?;
    }
    Ok(SigSet::empty().thread_set_mask()?)
}
