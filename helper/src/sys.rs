//! Making children, and the crate's only `unsafe`.
//!
//! Until its exec a child may share the helper's memory, while other threads go on. So it allocates nothing, takes
//! no lock, and changes its ids with bare system calls, where libc's would try to reach every thread.

use std::ffi::{CStr, CString, c_char, c_long};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::ptr::null;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Gid, Pid, Resource, Rlimit, Signal, Uid, WaitOptions, getrlimit, setrlimit, waitpid};
use rustix::thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets};
use tokio::io::{Interest, unix::AsyncFd};

use crate::account::Identity;
use crate::error::{self, Context};

const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// The one program that the helper runs.
pub struct Program {
    path: CString,
    unconfine: bool,
    /// The limit as inherited. The helper raises its own, since it holds a descriptor for each step.
    open_files: Rlimit,
}

pub struct Launch {
    pub folder: PathBuf,
    pub tasks: Option<PathBuf>,
    pub keeper: Option<File>,
    pub identity: Option<Identity>,
    pub record: File,
    pub description: OwnedFd,
}

/// What a child could not do, and the error.
type Fault = (&'static str, io::Error);

fn attempt<T>(action: &'static str, result: Result<T, impl Into<io::Error>>) -> Result<T, Fault> {
    result.map_err(|error| (action, error.into()))
}

fn checked(result: impl Into<c_long>) -> io::Result<u32> {
    u32::try_from(result.into()).map_err(|_| io::Error::last_os_error())
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_encoded_bytes())?)
}

impl Program {
    pub fn new(path: &Path, unconfine: bool) -> error::Result<Self> {
        let path = std::path::absolute(path).and_then(|path| c_path(&path)).doing("use the step program's path")?;
        let open_files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files });
        // SAFETY: no handler is installed. Were SIGCHLD ignored, a child's pid could be reused before it is opened.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        Ok(Self { path, unconfine, open_files })
    }

    /// Blocks until the child has reached its exec or has failed. The record says which.
    pub fn spawn(&self, launch: &Launch) -> io::Result<u32> {
        let (folder, tasks) = (c_path(&launch.folder)?, launch.tasks.as_deref().map(c_path).transpose()?);
        let argv = [self.path.as_ptr(), folder.as_ptr(), tasks.as_deref().map_or(null(), CStr::as_ptr), null()];
        let groups: Vec<_> =
            launch.identity.iter().flat_map(|who| &who.groups).map(|&gid| Gid::from_raw_unchecked(gid)).collect();
        vfork(launch.keeper.as_ref(), &|| {
            if let Err((action, error)) = self.become_step(launch, &groups, &argv) {
                let _ = writeln!(&launch.record, "{} {action}", error.raw_os_error().unwrap_or(libc::EIO));
            }
        })
    }

    fn become_step(&self, launch: &Launch, groups: &[Gid], argv: &[*const c_char; 4]) -> Result<(), Fault> {
        let open = |path: &CStr, flags| rustix::fs::open(path, flags, Mode::empty()).map(File::from);
        reset_signals();
        attempt("start a session", rustix::process::setsid())?;
        let mut stat = [0; 2048];
        let length = open(c"/proc/self/stat", OFlags::RDONLY).and_then(|file| rustix::io::read(file, &mut stat));
        attempt("record the step", (&launch.record).write_all(&stat[..attempt("read /proc", length)?]))?;
        if self.unconfine {
            let next_label = open(c"/proc/self/attr/apparmor/exec", OFlags::WRONLY);
            attempt("leave AppArmor", next_label.and_then(|file| rustix::io::write(file, b"exec unconfined")))?;
        }
        attempt("enter /", rustix::process::chdir(c"/"))?;
        // Descriptors 0 to 3 are taken for as long as the helper runs, so none of the sources is among them.
        let nothing = attempt("open /dev/null", open(c"/dev/null", OFlags::RDWR))?;
        let (from, record) = (nothing.as_raw_fd(), launch.record.as_raw_fd());
        for (from, to) in [(from, 0), (from, 1), (from, 2), (launch.description.as_raw_fd(), 3)] {
            // SAFETY: the descriptor table is this child's own copy, and it never uses what is replaced.
            attempt("arrange descriptors", checked(unsafe { libc::dup2(from, to) }))?;
        }
        drop(nothing);
        // Closed now, not at the exec: once the uid changes, the user can stop this process with all that it holds.
        attempt("close descriptors", close_range(4, record - 1).and_then(|()| close_range(record + 1, i32::MAX)))?;
        attempt("restore the limit on open files", setrlimit(Resource::Nofile, self.open_files))?;
        drop_privileges(launch.identity.as_ref(), groups)?;
        // SAFETY: both arrays end with a null pointer, and `spawn` keeps the strings alive.
        unsafe { libc::execve(argv[0], argv.as_ptr(), [null()].as_ptr()) };
        Err(("run the step program", io::Error::last_os_error()))
    }
}

fn drop_privileges(identity: Option<&Identity>, groups: &[Gid]) -> Result<(), Fault> {
    if let Some(identity) = identity {
        let (uid, gid) = (Uid::from_raw_unchecked(identity.uid), Gid::from_raw_unchecked(identity.gid));
        if uid.is_root() {
            // Otherwise the exec gives root every capability back. A container may forbid this.
            let no_root = CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED;
            let _ = thread::set_capabilities_secure_bits(no_root);
        }
        attempt("set the groups", thread::set_thread_groups(groups))?;
        attempt("set the gid", thread::set_thread_res_gid(gid, gid, gid))?;
        attempt("set the uid", thread::set_thread_res_uid(uid, uid, uid))?;
    }
    let none = CapabilitySet::empty();
    let none = CapabilitySets { effective: none, permitted: none, inheritable: none };
    attempt("clear the capabilities", thread::set_capabilities(None, none))?;
    if identity.is_none_or(|identity| identity.uid != 0) && thread::set_thread_uid(Uid::ROOT).is_ok() {
        return Err(("give up root for good", io::Error::from_raw_os_error(libc::EPERM)));
    }
    Ok(())
}

/// With bare system calls, because libc will not touch the two signals that it reserves.
fn reset_signals() {
    let zeros = [0u64; 4];
    for signal in 1..=64 as c_long {
        // SAFETY: the buffer is as large as the kernel's `sigaction`, in which zeros mean the default action.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, zeros.as_ptr(), 0usize, 8usize) };
    }
    // SAFETY: the buffer is larger than the kernel's signal set.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, zeros.as_ptr(), 0usize, 8usize) };
}

/// Only for a child, which must not use these descriptors again.
fn close_range(first: i32, last: i32) -> io::Result<()> {
    // SAFETY: the descriptor table is the child's own copy.
    if first > last {
        Ok(())
    } else {
        checked(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) }).map(drop)
    }
}

/// Runs `child` in a new process, born in `cgroup`, and blocks this thread until it execs or returns.
fn vfork(cgroup: Option<&File>, child: &dyn Fn()) -> io::Result<u32> {
    // Sharing memory saves copying the page tables, but needs the assembly below.
    let flags = (libc::CLONE_VFORK | if cfg!(target_arch = "x86_64") { libc::CLONE_VM } else { 0 }) as u64;
    let (signal, cgroup) = (libc::SIGCHLD as u64, cgroup.map(|cgroup| cgroup.as_raw_fd() as u64));
    // The kernel's `struct clone_args`.
    let arguments = [flags | CLONE_INTO_CGROUP, 0, 0, 0, signal, 0, 0, 0, 0, 0, cgroup.unwrap_or(0)];
    match cgroup {
        Some(_) => clone(libc::SYS_clone3, arguments.as_ptr() as usize, size_of_val(&arguments), &child),
        // Container runtimes often forbid clone3.
        None => clone(libc::SYS_clone, (flags | signal) as usize, 0, &child),
    }
}

extern "C" fn run_child(child: &&dyn Fn()) -> ! {
    child();
    // SAFETY: this ends the child without running any of the helper's exit handlers.
    unsafe { libc::_exit(0) }
}

#[cfg(target_arch = "x86_64")]
fn clone(call: c_long, first: usize, second: usize, child: &&dyn Fn()) -> io::Result<u32> {
    let result: c_long;
    // SAFETY: the kernel suspends this thread while the child uses the free part of its stack, which is aligned for
    // a call. The child never returns, so it changes no live frame, as it would on returning from libc's `syscall`.
    unsafe {
        std::arch::asm!(
            "syscall", "test rax, rax", "jnz 2f", "mov rdi, r12", "call {run_child}", "2:",
            run_child = sym run_child, inout("rax") call => result, in("rdi") first, in("rsi") second,
            in("r12") child, out("rcx") _, out("r11") _,
        );
    }
    u32::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result as i32))
}

#[cfg(not(target_arch = "x86_64"))]
fn clone(call: c_long, first: usize, second: usize, child: &&dyn Fn()) -> io::Result<u32> {
    // SAFETY: the child has its own copy of the memory, and does only what is safe after `fork`.
    match checked(unsafe { libc::syscall(call, first, second) })? {
        0 => run_child(child),
        pid => Ok(pid),
    }
}

/// Proves that a child can be born in a cgroup, and lives.
pub fn try_cgroup(cgroup: &File) -> io::Result<()> {
    let ended = waitpid(Pid::from_raw(vfork(Some(cgroup), &|| ())?.cast_signed()), WaitOptions::empty());
    let was_killed = ended.ok().flatten().is_some_and(|(_, status)| status.signaled());
    if was_killed { Err(io::Error::other("a process that starts there is killed")) } else { Ok(()) }
}

/// Kills and reaps a child for which no pidfd could be had.
pub fn abandon(pid: u32) {
    if let Some(pid) = Pid::from_raw(pid.cast_signed()) {
        let _ =
            rustix::process::kill_process(pid, Signal::KILL).and_then(|()| waitpid(Some(pid), WaitOptions::empty()));
    }
}

/// Starts a child that holds no descriptor or capability, and sleeps until it is killed.
pub fn start_sleeper() -> io::Result<u32> {
    // SAFETY: the child makes only system calls, and never returns.
    let pid = checked(unsafe { libc::fork() })?;
    if pid == 0 {
        reset_signals();
        let _ = (rustix::process::setsid(), close_range(0, i32::MAX), drop_privileges(None, &[]));
        loop {
            nix::unistd::pause();
        }
    }
    Ok(pid)
}

/// Whether any process, group or session bears this number. `F_SETOWN` tells that without a search of `/proc`.
pub fn pid_in_use(pid: u32) -> bool {
    let Ok(file) = File::open("/dev/null") else { return true };
    // SAFETY: the call takes only numbers, and a file without `O_ASYNC` signals nobody.
    let set = checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETOWN, pid) });
    !set.is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

pub fn watch(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}
