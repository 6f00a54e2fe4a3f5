//! `salloc`: holds a job for as long as a command runs on this host.

mod idle_gpus;
mod messages;
mod shell;
mod terminal;

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use api::{Await, Client, Until};
use model::environment::Environment;
use model::{Exit, JobAction, JobContext, JobId, JobState, Reason, Text};
use nix::sys::signal::Signal::{self, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use nix::sys::signal::kill;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use self::terminal::Terminal;
use crate::command::Command;
use crate::error::say;
use crate::signals::{Event, Signals};
use crate::submit::allocation::{self, Allocation};
use crate::submit::options::Options;
use crate::submit::watch::Watch;
use crate::submit::{Front, components, context, job, table};
use crate::{Error, Failure, ask, names};

/// Why `salloc` did not run its command.
#[derive(Debug, thiserror::Error)]
pub enum SallocError {
    #[error("Invalid --chdir specification: there is no folder {folder}")]
    NoSuchFolder { folder: Text },
    #[error("Unable to run command \"{program}\": {cause}")]
    NotRun { program: Text, cause: io::Error },
}

impl Failure for SallocError {}

pub const COMMAND: Command = Command {
    name: "salloc",
    about: "Get a job's nodes, and run a command or a shell while holding them",
    usage: "[OPTIONS] [COMMAND [ARGUMENTS]]",
    options: || table::rows(Front::Salloc),
    lists: Vec::new,
    main: |words| Front::Salloc.conclude(main(words)),
};

/// A wait after which the user may well be looking elsewhere.
const BELL_AFTER: Duration = Duration::from_secs(10);

fn main(words: Vec<Text>) -> Result<u8, Error> {
    let table = table::of(Front::Salloc);
    let submit_line = context::submit_line(Front::Salloc, &words);
    let (mut readers, argv) = components::before_operands(Front::Salloc, &table, words)?;
    let mut options = readers.remove(0).finish(false, |_, _| false)?;
    let others = components::read_others(&options, readers, |_, reader| reader.finish(false, |_, _| false))?;
    let detached = options.job.options.detached;
    if let Some(command) = argv.first().filter(|_| detached) {
        options.warn(format!("{command} is not run, because of --no-shell"));
    }
    if detached && options.invocation.x11.take().is_some() {
        options.warn("--x11 has no effect with --no-shell; give it to srun");
    }
    if let Some(folder) = options.chdir.as_ref().filter(|folder| !folder.as_path().is_dir()) {
        return Err(SallocError::NoSuchFolder { folder: folder.clone() }.into());
    }
    options.settle()?;
    options.job.options.command = argv.first().cloned();
    options.job.options.submit_line = Some(submit_line);
    components::add_to_job(&mut options, others, &"interactive".into())?;
    let mut client = Client::default();
    let wants_shell = argv.is_empty() && !detached && !options.test_only;
    let is_on_node = wants_shell && client.cluster()?.policy.interactive_step;
    let asked = Instant::now();
    let submit = job::describe(&mut client, &mut options, "interactive".into(), None)?;
    if options.test_only {
        return job::forecast(&mut client, &options, submit);
    }
    let Allocation { job: id, cluster, tether, .. } = Allocation::obtain(&mut client, &options, submit)?;
    options.tell(format_args!("Granted job allocation {id}"));
    if options.bell.unwrap_or(asked.elapsed() > BELL_AFTER) && std::io::stderr().is_terminal() {
        let _ = std::io::stderr().write_all(b"\x07");
    }
    if detached {
        return Ok(0);
    }
    let job = allocation::context(&mut client, id)?;
    for component in [&job].into_iter().chain(job.components.iter().skip(1)) {
        idle_gpus::watch(component)?;
    }
    messages::watch(id)?;
    let mut tether = Some(tether);
    let mut command = match argv.split_first() {
        Some((program, arguments)) => {
            let mut command = std::process::Command::new(program.as_os_str());
            command.args(arguments.iter().map(Text::as_os_str));
            command
        }
        None if is_on_node => shell::on_first_node(&options),
        None => shell::here(),
    };
    enter_job(&mut command, &options, &job, &cluster);
    let ended = run(&options, command, id, &mut tether);
    if tether.is_some() {
        options.tell(format_args!("Relinquishing job allocation {id}"));
        let exit = *ended.as_ref().unwrap_or(&Exit::with_code(1));
        // The command's status matters more than this, which the tether makes up for.
        match ask::order(&mut client, allocation::filter(id), JobAction::Relinquish(exit)) {
            Ok(_) => drop(client.await_job(Await::of(id, Until::Over))),
            Err(error) => say("salloc", format_args!("error: Unable to relinquish job allocation {id}: {error}")),
        }
    }
    ended.map(|exit| if exit.signal == 0 { exit.code as u8 } else { 1 })
}

/// Gives the command the job's variables and folder.
fn enter_job(command: &mut std::process::Command, options: &Options, job: &JobContext, cluster: &str) {
    let mut environment: Environment = std::env::vars_os().collect();
    options.pass_bindings_on(&mut environment);
    environment.enter_job(job, cluster, &names::user(job.uid).into());
    options.pass_container_on(&mut environment);
    if let Some(bind) = &options.invocation.memory_bind {
        environment.show_memory_binding(bind);
    }
    if let Some(nodes) = options.invocation.x11 {
        environment.set("SLURM_X11", nodes.name());
    }
    if options.chdir.is_some() {
        environment.set("PWD", job.spec.options.work_dir.clone());
        command.current_dir(job.spec.options.work_dir.as_path());
    }
    command.env_clear().envs(environment.iter());
}

/// Runs the command to its end. Takes the tether if the job ends first.
fn run(
    options: &Options,
    mut command: std::process::Command,
    job: JobId,
    tether: &mut Option<Watch>,
) -> Result<Exit, Error> {
    crate::sys::heed_children();
    let terminal = Terminal::if_in_front();
    let child = command
        .spawn()
        .map_err(|error| SallocError::NotRun { program: Text::from(command.get_program()), cause: error })?;
    let child = Pid::from_raw(child.id() as i32);
    // Only now, or the command would inherit the mask.
    let signals = Signals::catch(&[SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    loop {
        match waitpid(child, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED)).map_err(std::io::Error::from)? {
            WaitStatus::Exited(_, code) => return Ok(Exit::with_code(code.unsigned_abs())),
            WaitStatus::Signaled(_, signal, _) => return Ok(Exit::by_signal(signal as u32)),
            WaitStatus::Stopped(..) => {
                if let Some(terminal) = &terminal {
                    terminal.stop_with(child);
                }
            }
            _ => {}
        }
        match signals.next(tether.as_ref().map(Watch::descriptor), None)? {
            Event::Signal(SIGHUP, _) => {
                let _ = kill(child, SIGHUP).and_then(|()| kill(child, SIGCONT));
                return Ok(Exit::by_signal(SIGHUP as u32));
            }
            // What the terminal sends has reached the command already.
            Event::Signal(signal, true) if signal != SIGCHLD => drop(kill(child, signal)),
            Event::Ready => {
                tell_of_end(options, job, tether.take().map(Watch::join));
                if let Some(chosen) = options.kill_command {
                    let usual = if terminal.is_some() { SIGHUP } else { SIGTERM };
                    let chosen = chosen.and_then(|signal| Signal::try_from(signal.0 as i32).ok());
                    let _ = kill(child, chosen.unwrap_or(usual)).and_then(|()| kill(child, SIGCONT));
                }
            }
            _ => {}
        }
    }
}

fn tell_of_end(options: &Options, job: JobId, ended: Option<Result<api::QueuedJob, Error>>) {
    match ended.transpose().map(|queued| queued.and_then(|queued| queued.job.ending)) {
        Ok(Some(ending)) if ending.state == JobState::Timeout => {
            options.tell(format_args!("Job {job} has exceeded its time limit and its allocation has been revoked."));
        }
        Ok(ending) => {
            options.tell(format_args!("Job allocation {job} has been revoked."));
            let failure =
                ending.filter(|ending| ending.state == JobState::NodeFail || ending.reason == Reason::IdleGpus);
            if let Some(cause) = failure.and_then(|ending| ending.detail) {
                say("salloc", format_args!("error: {cause}"));
            }
        }
        Err(error) => say("salloc", format_args!("error: Job allocation {job} is lost: {error}")),
    }
}
