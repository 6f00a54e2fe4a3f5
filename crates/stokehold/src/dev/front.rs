//! The process that the user started: it waits for the cluster, runs COMMAND, and has the cluster stopped.

use std::ffi::OsString;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGHUP, SIGKILL, SIGTERM};
use nix::sys::signal::{kill, killpg};
use nix::unistd::Pid;

use super::folder::Folder;
use super::plan::{self, Plan};
use super::signals::{self, End, Signals};
use super::{ready, supervisor};
use crate::error::{Error, say};
use crate::sys;

const START_TIMEOUT: Duration = Duration::from_secs(120);
/// What COMMAND gets after TERM or HUP. An interactive shell ignores TERM.
const COMMAND_GRACE: Duration = Duration::from_secs(10);

pub struct Front<'a> {
    plan: &'a Plan,
    folder: &'a Folder,
    signals: &'a Signals,
    supervisor: Pid,
    supervisor_end: Option<End>,
    /// A byte tells the supervisor that the cluster has started, and a hang-up that it is to stop.
    control: UnixStream,
}

impl<'a> Front<'a> {
    pub fn new(plan: &'a Plan, folder: &'a Folder, signals: &'a Signals, supervisor: Pid, control: UnixStream) -> Self {
        Self { plan, folder, signals, supervisor, supervisor_end: None, control }
    }

    pub fn run(mut self, command: &[OsString]) -> Result<u8, Error> {
        // If the supervisor is killed, what it had adopted comes here.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let outcome = self.await_cluster().and_then(|stopped| match (stopped, command.split_first()) {
            (Some(status), _) => Ok(status),
            (None, Some((program, arguments))) => self.run_command(program, arguments),
            (None, None) => self.serve(),
        });
        let _ = self.control.shutdown(Shutdown::Both);
        while self.supervisor_end.is_none() {
            self.signals.wait(None, None)?;
            self.reap(None);
        }
        if self.supervisor_end.is_some_and(End::by_signal) {
            let _ = killpg(self.supervisor, SIGKILL);
            supervisor::release_steps(self.plan, self.folder);
            supervisor::kill_orphans(self.signals);
            supervisor::clear_away(self.folder);
            return Err(Error::Unsupervised);
        }
        outcome
    }

    /// Notes the supervisor's end, and returns that of `command`.
    fn reap(&mut self, command: Option<Pid>) -> Option<End> {
        let ended: Vec<_> = signals::reap().collect();
        let end_of = |wanted| ended.iter().find(|(pid, _)| Some(*pid) == wanted).map(|(_, end)| *end);
        self.supervisor_end = self.supervisor_end.or(end_of(Some(self.supervisor)));
        end_of(command)
    }

    /// None once it is ready, or else the status to stop with.
    fn await_cluster(&mut self) -> Result<Option<u8>, Error> {
        let start = Instant::now();
        while let Some(cause) = ready::lacking(&self.folder.gateway_socket(), &self.plan.nodes) {
            if start.elapsed() > START_TIMEOUT {
                return Err(Error::NotReady { seconds: START_TIMEOUT.as_secs(), cause });
            }
            let pause = Duration::from_millis(4) + start.elapsed() / 50;
            if let Some(caught) = self.signals.wait(None, Some(Instant::now() + pause))? {
                return Ok(Some(128 + caught.signal as u8));
            }
            self.reap(None);
            // The supervisor has said why.
            if self.supervisor_end.is_some() {
                return Ok(Some(1));
            }
        }
        let _ = self.control.write_all(&[1]);
        Ok(None)
    }

    fn serve(&mut self) -> Result<u8, Error> {
        let script = plan::quoted(self.folder.path("env").as_os_str());
        let lines = [
            b"The cluster is up, until you press Ctrl-C. To use it from another shell:\n\n    . ",
            &script[..],
            b"\n\n",
        ];
        let _ = std::io::stdout().write_all(&lines.concat());
        while self.supervisor_end.is_none() && self.signals.wait(None, None)?.is_none() {
            self.reap(None);
        }
        Ok(self.supervisor_end.map_or(0, End::status))
    }

    fn run_command(&mut self, program: &OsString, arguments: &[OsString]) -> Result<u8, Error> {
        let mut command = Command::new(program);
        command.args(arguments);
        self.point_at_cluster(&mut command);
        let failed = |source| Error::Command { program: program.clone().into(), source };
        let child = sys::spawn_bound(&mut command).map_err(failed)?;
        let mut is_stopping = false;
        let mut deadline = None;
        loop {
            let caught = self.signals.wait(None, deadline)?;
            if let Some(end) = self.reap(Some(child)) {
                return Ok(end.status());
            }
            let to_send = match caught {
                Some(caught) if !caught.typed => Some(caught.signal),
                _ if self.supervisor_end.is_some() && !is_stopping => Some(SIGTERM),
                _ => None,
            };
            if let Some(signal) = to_send {
                let _ = kill(child, signal);
                if [SIGTERM, SIGHUP].contains(&signal) && !is_stopping {
                    is_stopping = true;
                    deadline = Some(Instant::now() + COMMAND_GRACE);
                }
            }
            if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                say("dev", format_args!("{} has not stopped in {COMMAND_GRACE:?}, so it is killed", program.display()));
                let _ = kill(child, SIGKILL);
            }
        }
    }

    fn point_at_cluster(&self, command: &mut Command) {
        let inherited = std::env::var_os("PATH").filter(|path| !path.is_empty());
        let mut path = self.folder.path("bin").into_os_string();
        path.push(":");
        path.push(inherited.unwrap_or("/usr/local/bin:/usr/bin:/bin".into()));
        command.env("PATH", path).env(api::SOCKET_VARIABLE, self.folder.gateway_socket());
        // Inside a job of some other cluster, srun would ask this one for a step of that job.
        if std::env::var_os("SLURM_JOB_ID").is_some() {
            for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"SLURM")) {
                command.env_remove(name);
            }
        }
    }
}
