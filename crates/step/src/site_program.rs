//! A site's own program, in place of a job's tasks. Compute has nothing to say to it, so this simply runs to the end.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use ipc::watch::Watch;
use launch::{ProgramOutcome, SiteProgram};
use model::environment::Environment;
use model::{Exit, Signal, Text};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Group, User, getuid};
use rustix::process::Pid;

use crate::accounting::TaskAccounting;
use crate::error::{Doing, Error};
use crate::login;
use crate::paths::StepPaths;
use crate::process_tree::{self, ProcessTree, Reaped};
use crate::program::{self, c_string};
use crate::sys::{self, Failure};

/// Together they fit the largest frame that compute takes from `step`.
const OUTPUT_BYTES: usize = 32 << 10;
const ERROR_BYTES: usize = 8 << 10;

/// Keeps the start of what comes, and reads the rest only so that the program is not held up.
struct Capture {
    pipe: Option<PipeReader>,
    kept: Vec<u8>,
    limit: usize,
    is_cut: bool,
}

impl Capture {
    fn new(pipe: PipeReader, limit: usize) -> Self {
        Self { pipe: Some(pipe), kept: Vec::new(), limit, is_cut: false }
    }

    /// One read takes all that a pipe holds.
    fn read(&mut self) {
        let mut buffer = [0; 64 << 10];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => {
                let room = self.limit - self.kept.len();
                self.kept.extend(&buffer[..count.min(room)]);
                self.is_cut |= count > room;
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => self.pipe = None,
        }
    }
}

pub fn run(program: &SiteProgram, paths: &StepPaths, children: &SignalFd) -> ProgramOutcome {
    let outcome = run_to_end(program, paths, children);
    ProcessTree::new(paths.cgroup.clone()).signal(&[Signal::KILL]);
    outcome.unwrap_or_else(|error| ProgramOutcome {
        failure: Some(format!("could not be started: {error}")),
        ..ProgramOutcome::default()
    })
}

fn run_to_end(program: &SiteProgram, paths: &StepPaths, children: &SignalFd) -> Result<ProgramOutcome, Error> {
    let deadline = Instant::now() + Duration::from_secs(program.timeout_seconds.into());
    let (pid, mut captures) = start(program, paths)?;
    let mut exit = None;
    while Instant::now() < deadline {
        let mut watch = Watch::default();
        watch.read(children);
        watch.until(deadline);
        for pipe in captures.iter().flat_map(|capture| &capture.pipe) {
            watch.read(pipe);
        }
        watch.wait()?;
        children.read_signal().doing("wait for the program")?;
        let has_descendants = reap(pid, &mut exit);
        for capture in &mut captures {
            capture.read();
        }
        if exit.is_some() && !(program.lingers && has_descendants) {
            break;
        }
    }
    let failure = failure(exit, program.timeout_seconds);
    let [output, errors] = captures;
    Ok(ProgramOutcome { failure, output: output.kept, errors: errors.kept, is_cut: output.is_cut })
}

/// Reaps every child that has ended, and notes the exit of `program`. Says whether any process is left.
fn reap(program: Pid, program_exit: &mut Option<Exit>) -> bool {
    loop {
        match process_tree::reap(&mut TaskAccounting::default()) {
            Reaped::Child { pid, exit, .. } if pid == program && program_exit.is_none() => *program_exit = Some(exit),
            Reaped::Child { .. } => {}
            Reaped::StillRunning => return true,
            Reaped::NoneLeft => return false,
        }
    }
}

fn failure(exit: Option<Exit>, timeout_seconds: u32) -> Option<String> {
    match exit {
        None => Some(format!("did not end within {timeout_seconds} s")),
        Some(Exit { signal: signal @ 1.., .. }) => Some(format!("was killed by signal {signal}")),
        Some(Exit { code: code @ 1.., .. }) => Some(format!("exited with {code}")),
        Some(_) => None,
    }
}

fn start(program: &SiteProgram, paths: &StepPaths) -> Result<(Pid, [Capture; 2]), Error> {
    let environment = environment(program);
    let mut argv = program.argv.clone();
    if program.addresses_owner
        && let Some(last) = argv.last_mut()
    {
        let owner = environment.get("SLURM_JOB_USER").ok_or(Error::Description("its job's owner has no name here"))?;
        *last = Text([owner.as_bytes(), last.as_bytes()].concat());
    }
    let path = argv.first().ok_or(Error::Description("it names no program"))?;
    std::env::set_current_dir(&paths.folder).doing("enter the program's folder")?;
    let cgroup = paths.cgroup.as_ref().map(File::open).transpose().doing("open the cgroup")?;
    let null = File::open("/dev/null")?;
    let (output, output_end) = io::pipe()?;
    let (errors, errors_end) = io::pipe()?;
    for pipe in [&output, &errors] {
        rustix::io::ioctl_fionbio(pipe, true).doing("read the program's output")?;
    }
    let executable = c_string(path.as_bytes());
    let arguments: Vec<_> = argv.iter().map(|word| c_string(word.as_bytes())).collect();
    let stdio = [null.as_fd(), output_end.as_fd(), errors_end.as_fd()];
    let (pid, outcome) = sys::spawn(&sys::Child {
        cgroup: cgroup.as_ref().map(AsFd::as_fd),
        ..sys::Child::new(&executable, &arguments, &environment.to_bytes(), stdio)
    })?;
    match outcome.wait() {
        Some(Failure::Exec(error)) => Err(program::explain(path.as_path(), path.clone(), error)),
        Some(Failure::Setup(error)) => Err(error.into()),
        None => Ok((pid, [Capture::new(output, OUTPUT_BYTES), Capture::new(errors, ERROR_BYTES)])),
    }
}

/// With the names that daemons do not know.
fn environment(program: &SiteProgram) -> Environment {
    let mut environment = Environment::from_bytes(&program.environment);
    let number = |name| environment.get(name)?.to_string().parse::<u32>().ok();
    let user = number("SLURM_JOB_UID").and_then(|uid| User::from_uid(uid.into()).ok()?);
    let group = number("SLURM_JOB_GID").and_then(|gid| Group::from_gid(gid.into()).ok()?);
    if let Some(user) = user {
        environment.set("SLURM_JOB_USER", user.name);
    }
    if let Some(group) = group {
        environment.set("SLURM_JOB_GROUP", group.name);
    }
    if let Ok(Some(own)) = User::from_uid(getuid()) {
        environment.set("HOME", own.dir);
        environment.set("USER", own.name.as_str());
        environment.set("LOGNAME", own.name);
    }
    if let Some(socket) = environment.get(api::SOCKET_VARIABLE).cloned() {
        login::add_commands(socket.as_path(), &mut environment);
    }
    environment
}
