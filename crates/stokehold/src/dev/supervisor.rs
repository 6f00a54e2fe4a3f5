//! Keeps a dev cluster's processes running, and at the end leaves nothing of them or of their jobs.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGTERM};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::folder::Folder;
use super::plan::Plan;
use super::signals::{self, End, Signals};
use crate::error::{Doing, Error, say};
use crate::sys;

/// A process that ends sooner than this after its start has failed again.
const SHORT_LIFE: Duration = Duration::from_secs(1);
/// So many such ends in a row are restarted at once.
const FREE_FAILURES: u32 = 3;
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

struct Process {
    name: String,
    command: Command,
    pid: Option<Pid>,
    /// When it started, or is to start.
    start: Instant,
    failures: u32,
    /// Where its present life begins in its log.
    log_start: u64,
}

pub fn run(plan: &Plan, folder: &Folder, signals: &Signals, control: UnixStream) -> Result<(), Error> {
    let now = Instant::now();
    let new = |(name, command)| Process { name, command, pid: None, start: now, failures: 0, log_start: 0 };
    let mut processes: Vec<Process> = plan.processes(folder).into_iter().map(new).collect();
    let outcome = detach(folder).and_then(|()| supervise(&mut processes, folder, signals, control));
    stop(&mut processes, signals);
    release_steps(plan, folder);
    kill_orphans(signals);
    clear_away(folder);
    outcome
}

/// Away from the terminal's signals, and from the pipes that COMMAND's reader waits on.
fn detach(folder: &Folder) -> Result<(), Error> {
    let detach = || {
        nix::unistd::setsid()?;
        // Steps outlive a helper that dies, and must still be found at the end.
        nix::sys::prctl::set_child_subreaper(true)?;
        let null = File::options().read(true).write(true).open("/dev/null")?;
        nix::unistd::dup2_stdin(&null)?;
        nix::unistd::dup2_stdout(&null)?;
        rustix::process::umask(0o077.into());
        std::env::set_current_dir(folder.path("state"))
    };
    detach().doing("detach the supervisor")
}

fn supervise(
    processes: &mut [Process],
    folder: &Folder,
    signals: &Signals,
    mut control: UnixStream,
) -> Result<(), Error> {
    control.set_nonblocking(true).doing("set up the supervisor")?;
    let mut ready = false;
    loop {
        for process in processes.iter_mut().filter(|each| each.pid.is_none() && each.start <= Instant::now()) {
            match process.spawn(folder) {
                Err(error) if ready => process.note_failure(&error),
                spawned => spawned?,
            }
        }
        let due = processes.iter().filter(|each| each.pid.is_none()).map(|each| each.start).min();
        if signals.wait(Some(control.as_fd()), due)?.is_some() {
            return Ok(());
        }
        match control.read(&mut [0]) {
            Ok(1) => ready = true,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => return Ok(()),
        }
        for (pid, end) in signals::reap() {
            let Some(process) = processes.iter_mut().find(|each| each.pid == Some(pid)) else { continue };
            let error = process.ended(folder, end);
            if !ready {
                return Err(error);
            }
            process.note_failure(&error);
        }
    }
}

impl Process {
    fn log(&self, folder: &Folder) -> Result<File, Error> {
        let path = folder.path(format!("log/{}.log", self.name));
        File::options().read(true).append(true).create(true).open(&path).doing(format_args!("open {}", path.display()))
    }

    fn spawn(&mut self, folder: &Folder) -> Result<(), Error> {
        self.start = Instant::now();
        let log = self.log(folder)?;
        self.log_start = log.metadata().map_or(0, |found| found.len());
        let spawned = sys::spawn_bound(self.command.stderr(log));
        self.command.stderr(Stdio::null());
        let pid = spawned.doing(format_args!("run {}", self.command.get_program().display()))?;
        self.pid = Some(pid);
        let pid_file = format!("run/{}.pid", self.name);
        // A full disk is no reason to go without a daemon, but a stale pid could get another process killed.
        if let Err(error) = folder.put(&pid_file, 0o644, format!("{pid}\n").as_bytes()) {
            let _ = fs::remove_file(folder.path(pid_file));
            say("dev", format_args!("warning: {error}"));
        }
        Ok(())
    }

    /// The error that this end is if it was unable to start, with the last line of its log.
    fn ended(&mut self, folder: &Folder, end: End) -> Error {
        self.pid = None;
        let mut tail = Vec::new();
        if let Ok(mut log) = self.log(folder) {
            let from = log.metadata().map_or(0, |found| found.len().saturating_sub(4096)).max(self.log_start);
            let _ = log.seek(SeekFrom::Start(from)).and_then(|_| log.read_to_end(&mut tail));
        }
        let tail = String::from_utf8_lossy(&tail);
        let last =
            tail.lines().rfind(|line| !line.is_empty() && !line.starts_with("note: ")).unwrap_or("it said nothing");
        let cause = last.split_once(": error: ").map_or(last, |(_, cause)| cause).to_owned();
        Error::Start { name: self.name.clone(), status: end.to_string(), cause }
    }

    fn note_failure(&mut self, error: &Error) {
        self.failures = if self.start.elapsed() < SHORT_LIFE { self.failures.saturating_add(1) } else { 0 };
        let repeats = self.failures.saturating_sub(FREE_FAILURES);
        self.start = Instant::now() + Duration::from_millis((1 << repeats.min(7)) - 1) * 15;
        if repeats == 5 {
            say("dev", format_args!("warning: {error}; still trying"));
        }
    }
}

/// All at once, so that none of them takes another's end for a fault.
fn stop(processes: &mut [Process], signals: &Signals) {
    let mut running: Vec<Pid> = processes.iter_mut().filter_map(|process| process.pid.take()).collect();
    for signal in [SIGTERM, SIGKILL] {
        for pid in &running {
            let _ = kill(*pid, signal).and_then(|()| kill(*pid, SIGCONT));
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        while !running.is_empty() && Instant::now() < deadline && signals.wait(None, Some(deadline)).is_ok() {
            for (ended, _) in signals::reap() {
                running.retain(|pid| *pid != ended);
            }
        }
    }
}

/// Has the helper kill every step, and remove their folders and cgroups.
pub fn release_steps(plan: &Plan, folder: &Folder) {
    match plan.helper(folder).arg("--release-all").env("STOKEHOLD_LOG", "warn").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => {}
        Ok(output) => say("dev", format_args!("warning: {}", String::from_utf8_lossy(&output.stderr).trim_end())),
        Err(error) => say("dev", format_args!("warning: cannot run the helper to end the jobs: {error}")),
    }
}

/// Without cgroups, a task that left its session is known only by having been adopted.
pub fn kill_orphans(signals: &Signals) {
    let deadline = Instant::now() + STOP_TIMEOUT;
    loop {
        for _ended in signals::reap() {}
        let children = children();
        for pid in &children {
            let _ = kill(*pid, SIGKILL);
        }
        if children.is_empty() || Instant::now() > deadline || signals.wait(None, Some(deadline)).is_err() {
            return;
        }
    }
}

/// Not every kernel has `/proc/PID/task/PID/children`.
fn children() -> Vec<Pid> {
    let me = std::process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let after_name = stat.rsplit(|byte| *byte == b')').next()?;
        (after_name.split(|byte| *byte == b' ').nth(2)? == me.as_bytes()).then(|| Pid::from_raw(pid))
    };
    // A /proc from another pid namespace gives numbers that mean other processes here.
    let is_ours = fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == &me[..]);
    fs::read_dir("/proc").into_iter().filter(|_| is_ours).flatten().flatten().filter_map(child).collect()
}

/// Without its socket, a command says at once that there is no cluster.
pub fn clear_away(folder: &Folder) {
    folder.clear("run");
    folder.remove_if_temporary();
}
