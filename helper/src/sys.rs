//! The crate's only `unsafe`, mostly for making children. A child has only one of the helper's threads, so until its
//! exec it allocates nothing, takes no lock, and changes its ids with bare system calls: libc's would wait for the rest.

use crate::account::Identity;
use rustix::process::{Pid, Uid, WaitOptions, geteuid};
use rustix::thread::{self, CapabilitiesSecureBits as SecureBits, CapabilitySet, CapabilitySets};
use rustix::{fs::Mode, fs::OFlags, fs::open, io::Errno};
use std::ffi::{CStr, CString, c_char, c_long};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{fs::File, path::PathBuf, ptr::null};
use tokio::io::{Interest, unix::AsyncFd};

/// What a child could not do, and the error.
type Fault = (&'static str, io::Error);

fn attempt<T>(action: &'static str, result: Result<T, impl Into<io::Error>>) -> Result<T, Fault> {
    result.map_err(|error| (action, error.into()))
}

fn checked(result: impl Into<c_long>) -> io::Result<u32> {
    u32::try_from(result.into()).map_err(|_| io::Error::last_os_error())
}

pub struct Launch {
    pub argv: Vec<PathBuf>,
    pub keeper: Option<File>,
    pub identity: Identity,
    pub record: File,
    pub description: OwnedFd,
    pub unconfine: bool,
}

impl Launch {
    /// Blocks until the child has reached its exec or has failed. The record says which.
    pub fn spawn(&self) -> io::Result<()> {
        let strings = self.argv.iter().map(|path| CString::new(path.as_os_str().as_encoded_bytes()));
        let strings = strings.collect::<Result<Vec<_>, _>>()?;
        let argv: Vec<_> = strings.iter().map(|string| string.as_ptr()).chain([null()]).collect();
        let child = || {
            let Err((action, error)) = self.become_step(&argv);
            let _ = writeln!(&self.record, "{} {action}", error.raw_os_error().unwrap_or(libc::EIO));
        };
        vfork(self.keeper.as_ref(), &child).map(drop)
    }

    fn become_step(&self, argv: &[*const c_char]) -> Result<std::convert::Infallible, Fault> {
        let open = |path: &CStr, flags| open(path, flags, Mode::empty());
        attempt("start a session in /", detach())?;
        let mut stat = [0; 2048];
        let length = open(c"/proc/self/stat", OFlags::RDONLY).and_then(|file| rustix::io::read(file, &mut stat));
        let length = attempt("read /proc", length)?;
        attempt("record the step", (&self.record).write_all(&stat[..length]))?;
        if self.unconfine {
            let next_label = open(c"/proc/self/attr/apparmor/exec", OFlags::WRONLY);
            attempt("leave AppArmor", next_label.and_then(|file| rustix::io::write(file, b"exec unconfined")))?;
        }
        // Descriptors 0 to 3 are taken for as long as the helper runs, so none of the sources is among them.
        let nothing = std::mem::ManuallyDrop::new(attempt("open /dev/null", open(c"/dev/null", OFlags::RDWR))?);
        for (from, to) in [&*nothing, &*nothing, &*nothing, &self.description].into_iter().zip(0..) {
            // SAFETY: the descriptor table is this child's own copy, and it never uses what is replaced.
            attempt("arrange descriptors", checked(unsafe { libc::dup2(from.as_raw_fd(), to) }))?;
        }
        // Closed now, not at the exec: once the uid changes, the user can stop this process with all that it holds.
        let record = self.record.as_raw_fd();
        attempt("close descriptors", close_range(4, record - 1))?;
        attempt("close descriptors", close_range(record + 1, i32::MAX))?;
        drop_privileges(geteuid().is_root().then_some(&self.identity))?;
        // SAFETY: both arrays end with a null pointer, and `spawn` keeps the strings alive.
        unsafe { libc::execve(argv[0], argv.as_ptr(), [null()].as_ptr()) };
        Err(("run the step program", io::Error::last_os_error()))
    }
}

fn drop_privileges(identity: Option<&Identity>) -> Result<(), Fault> {
    if let Some(&Identity { uid, gid, ref groups }) = identity {
        if uid.is_root() {
            // Otherwise the exec gives root every capability back. A container may forbid this.
            let _ = thread::set_capabilities_secure_bits(SecureBits::NO_ROOT | SecureBits::NO_ROOT_LOCKED);
        }
        attempt("set the groups", thread::set_thread_groups(groups))?;
        attempt("set the gid", thread::set_thread_res_gid(gid, gid, gid))?;
        attempt("set the uid", thread::set_thread_res_uid(uid, uid, uid))?;
    }
    let none = CapabilitySet::empty();
    let none = CapabilitySets { effective: none, permitted: none, inheritable: none };
    attempt("clear the capabilities", thread::set_capabilities(None, none))?;
    let regained = identity.is_none_or(|user| !user.uid.is_root()) && thread::set_thread_uid(Uid::ROOT).is_ok();
    if regained { Err(("give up root for good", Errno::PERM.into())) } else { Ok(()) }
}

/// Leaves the helper's signal handling, session and folder. libc would not touch the two signals that it reserves.
fn detach() -> Result<(), Errno> {
    let zeros = [0u64; 4];
    for signal in 1..=64usize {
        // SAFETY: the buffer is as large as the kernel's `sigaction`, in which zeros mean the default action.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, zeros.as_ptr(), 0usize, 8usize) };
    }
    // SAFETY: the buffer is larger than the kernel's signal set.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, zeros.as_ptr(), 0usize, 8usize) };
    rustix::process::setsid()?;
    rustix::process::chdir(c"/")
}

fn close_range(first: i32, last: i32) -> io::Result<u32> {
    // SAFETY: only a child calls this, on its own copy of the descriptor table, and it uses none of them again.
    if first > last { Ok(0) } else { checked(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) }) }
}

/// Runs `child` in a new process, born in `cgroup`, and blocks this thread until it execs or returns.
fn vfork(cgroup: Option<&File>, child: &dyn Fn()) -> io::Result<u32> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    let flags = libc::CLONE_VFORK as u64;
    let signal = libc::SIGCHLD as u64;
    // The kernel's `struct clone_args`, of which only `flags`, `exit_signal` and `cgroup` are set.
    let into = |cgroup: &File| [flags | CLONE_INTO_CGROUP, 0, 0, 0, signal, 0, 0, 0, 0, 0, cgroup.as_raw_fd() as u64];
    // SAFETY: the child has its own copy of the memory, does only what is safe after `fork`, and never returns.
    unsafe {
        let pid = checked(match cgroup.map(into) {
            Some(arguments) => libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments)),
            None => libc::syscall(libc::SYS_clone, flags | signal, 0usize), // Container runtimes often forbid clone3.
        })?;
        if pid == 0 {
            child();
            libc::_exit(0);
        }
        Ok(pid)
    }
}

/// The kernel then clears away the children that end. Nothing here needs their exit codes.
pub fn leave_no_zombies() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Proves that a child can be born in a cgroup, and lives. Says whether it is refused `/dev/null` there.
pub fn try_cgroup(cgroup: &File) -> io::Result<bool> {
    let (reader, writer) = io::pipe()?;
    let is_refused = || open(c"/dev/null", OFlags::RDONLY, Mode::empty()).is_err_and(|error| error == Errno::PERM);
    let child = vfork(Some(cgroup), &|| drop(write!(&writer, "{}", is_refused())))?;
    let _ = rustix::process::waitpid(Pid::from_raw(child.cast_signed()), WaitOptions::empty());
    drop(writer);
    io::read_to_string(reader)?.parse().map_err(|_| io::Error::other("children die there"))
}

/// Of BPF: the operation, its source and target registers in a hex digit each, an offset, and a constant.
#[repr(C)]
pub struct Instruction(pub u8, pub u8, pub i16, pub u32);

/// Each call takes the first fields of the kernel's `bpf_attr`. With no flags, no cgroup beneath can override it.
pub fn attach_device_program(cgroup: &File, program: &[Instruction]) -> io::Result<()> {
    const BPF_PROG_LOAD: c_long = 5;
    const BPF_PROG_ATTACH: c_long = 8;
    const BPF_PROG_TYPE_CGROUP_DEVICE: u32 = 15;
    const BPF_CGROUP_DEVICE: i32 = 6;
    #[repr(C)]
    struct Load(u32, u32, *const Instruction, *const c_char);
    let load = Load(BPF_PROG_TYPE_CGROUP_DEVICE, program.len() as u32, program.as_ptr(), c"Apache-2.0".as_ptr());
    // SAFETY: the kernel only reads `load`, and the instructions and the licence that it points to.
    let loaded = checked(unsafe { libc::syscall(libc::SYS_bpf, BPF_PROG_LOAD, &raw const load, size_of_val(&load)) })?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    let loaded = unsafe { OwnedFd::from_raw_fd(loaded.cast_signed()) };
    let attach = [cgroup.as_raw_fd(), loaded.as_raw_fd(), BPF_CGROUP_DEVICE];
    // SAFETY: the kernel only reads `attach`.
    checked(unsafe { libc::syscall(libc::SYS_bpf, BPF_PROG_ATTACH, attach.as_ptr(), size_of_val(&attach)) }).map(drop)
}

/// Starts a child that holds no descriptor or capability, and sleeps until it is killed.
pub fn start_sleeper() -> io::Result<u32> {
    // SAFETY: the child makes only system calls, and never returns.
    let pid = checked(unsafe { libc::fork() })?;
    if pid == 0 {
        let _ = detach();
        let _ = close_range(0, i32::MAX);
        let _ = drop_privileges(None);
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
