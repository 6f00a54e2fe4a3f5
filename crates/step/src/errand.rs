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

use crate::error::{Doing, Error};
use crate::family::{self, Family, Reaped};
use crate::program::{self, c_string};
use crate::sys::{self, Failure};
use crate::tally::Tally;
use crate::{Site, login};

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

pub fn run(program: &SiteProgram, site: &Site, children: &SignalFd) -> ProgramOutcome {
    let outcome = attempt(program, site, children);
    Family::new(site.cgroup.clone()).signal(&[Signal::KILL]);
    outcome.unwrap_or_else(|error| ProgramOutcome {
        failure: Some(format!("could not be started: {error}")),
        ..ProgramOutcome::default()
    })
}

fn attempt(program: &SiteProgram, site: &Site, children: &SignalFd) -> Result<ProgramOutcome, Error> {
    let deadline = Instant::now() + Duration::from_secs(program.timeout_seconds.into());
    let (pid, mut captures) = start(program, site)?;
    let (mut exit, mut is_alone, mut tally) = (None, false, Tally::default());
    while Instant::now() < deadline && !(exit.is_some() && (is_alone || !program.lingers)) {
        let mut watch = Watch::default();
        watch.read(children);
        watch.until(deadline);
        captures.iter().flat_map(|capture| &capture.pipe).for_each(|pipe| watch.read(pipe));
        watch.wait()?;
        children.read_signal().doing("wait for the program")?;
        is_alone = loop {
            match family::reap(&mut tally) {
                Reaped::Child { pid: ended, exit: how, .. } => exit = exit.or((ended == pid).then_some(how)),
                Reaped::StillRunning => break false,
                Reaped::NoneLeft => break true,
            }
        };
        captures.iter_mut().for_each(Capture::read);
    }
    let failure = match exit {
        None => Some(format!("did not end within {} s", program.timeout_seconds)),
        Some(Exit { signal: signal @ 1.., .. }) => Some(format!("was killed by signal {signal}")),
        Some(Exit { code: code @ 1.., .. }) => Some(format!("exited with {code}")),
        Some(_) => None,
    };
    let [output, errors] = captures;
    Ok(ProgramOutcome { failure, output: output.kept, errors: errors.kept, is_cut: output.is_cut })
}

fn start(program: &SiteProgram, site: &Site) -> Result<(Pid, [Capture; 2]), Error> {
    let (environment, mut argv) = (environment(program), program.argv.clone());
    if let Some(last) = argv.last_mut().filter(|_| program.addresses_owner) {
        let owner = environment.get("SLURM_JOB_USER").ok_or(Error::Description("its job's owner has no name here"))?;
        *last = Text([owner.as_bytes(), last.as_bytes()].concat());
    }
    let path = argv.first().ok_or(Error::Description("it names no program"))?;
    std::env::set_current_dir(&site.folder).doing("enter the program's folder")?;
    let cgroup = site.cgroup.as_ref().map(File::open).transpose().doing("open the cgroup")?;
    let (null, (output, output_end), (errors, errors_end)) = (File::open("/dev/null")?, io::pipe()?, io::pipe()?);
    for pipe in [&output, &errors] {
        rustix::io::ioctl_fionbio(pipe, true).doing("read the program's output")?;
    }
    let (pid, outcome) = sys::spawn(&sys::Child {
        program: &c_string(path.as_bytes()),
        argv: &argv.iter().map(|word| c_string(word.as_bytes())).collect::<Vec<_>>(),
        environment: &environment.to_bytes(),
        pid_variable: None,
        stdio: [null.as_fd(), output_end.as_fd(), errors_end.as_fd()],
        extra: None,
        terminal: false,
        limits: &[],
        cpus: None,
        cgroup: cgroup.as_ref().map(AsFd::as_fd),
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
    user.into_iter().for_each(|user| environment.set("SLURM_JOB_USER", user.name));
    group.into_iter().for_each(|group| environment.set("SLURM_JOB_GROUP", group.name));
    if let Ok(Some(own)) = User::from_uid(getuid()) {
        environment.set("HOME", own.dir);
        ["USER", "LOGNAME"].iter().for_each(|name| environment.set(name, own.name.as_str()));
    }
    if let Some(socket) = environment.get(api::SOCKET_VARIABLE).cloned() {
        login::add_commands(socket.as_path(), &mut environment);
    }
    environment
}
