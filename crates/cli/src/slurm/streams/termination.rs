//! When srun ends its step: for a task's failure, for stragglers, and for signals.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use launch::stream::{Item, TaskEnd};
use libc::{SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGWINCH};
use model::{Exit, Signal, StepKind, Text};

use super::background;
use super::node::Node;
use super::session::{Role, Session, Timer};
use crate::sys;

/// Tasks that end within this of the first share a line.
const TOGETHER: Duration = Duration::from_millis(100);
const DOUBLE_PRESS: Duration = Duration::from_secs(1);
/// Between TERM and KILL where srun stops its own job: Slurm's default.
const GRACE: Duration = Duration::from_secs(30);
/// How long an srun that was told to go waits for the controller.
const CONTROLLER_WAIT: Duration = Duration::from_secs(5);
/// For the nodes.
const LEAVING_WAIT: Duration = Duration::from_secs(10);
/// And once they are done, for whoever reads its output.
const READER_WAIT: Duration = Duration::from_secs(2);

/// A signal is for the whole process, and so outlasts the step that it has ended.
static WAS_TOLD_TO_GO: AtomicBool = AtomicBool::new(false);

/// Whether a signal has made srun end a step.
pub fn was_told_to_go() -> bool {
    WAS_TOLD_TO_GO.load(Ordering::Relaxed)
}

#[derive(Default)]
pub struct Termination {
    /// The controller is stopping the step, and the tasks are in their grace.
    stopping: bool,
    cancelled: bool,
    killed: bool,
    /// A signal has told srun to end.
    told_to_go: bool,
    forced: bool,
    last_interrupt: Option<Instant>,
    /// In place of the tasks' own.
    pub status: Option<u8>,
    /// Exit now, whatever is unfinished.
    pub leaving: bool,
}

impl Termination {
    pub fn is_ending(&self) -> bool {
        self.stopping || self.cancelled
    }
}

impl Session<'_> {
    fn wait_seconds(&self) -> u32 {
        self.invocation.wait_seconds.unwrap_or(self.grant.defaults.wait_seconds)
    }

    fn step_name(&self) -> String {
        format!("StepId={}.{}", self.grant.job.id, self.grant.step.id)
    }

    fn is_login(&self) -> bool {
        self.grant.step.spec.kind == StepKind::Login
    }

    fn has_running_tasks(&self) -> bool {
        !self.is_over() && self.exits.count() < self.nodes.iter().map(|node| node.allocation.tasks.len() as usize).sum()
    }

    pub(super) fn task_ended(&mut self, at: usize, end: &TaskEnd) {
        self.exits.record(end);
        self.writer.finish(self.nodes[at].component, end.rank);
        let is_by = |signal: i32| end.exit == Exit::by_signal(signal as u32);
        let expected = (self.unread && is_by(SIGPIPE)) || (self.termination.last_interrupt.is_some() && is_by(SIGINT));
        if !end.exit.is_success() && !expected && !self.is_login() {
            self.exits.complain(&self.nodes[at].allocation.node, end);
            self.start_timer(Timer::Report, TOGETHER);
        } else if end.exit.is_success() && self.invocation.verbose {
            self.exits.commend(&self.nodes[at].allocation.node, end.rank);
            self.start_timer(Timer::Report, TOGETHER);
        }
        if end.out_of_memory && self.invocation.supervision.is_some_and(|asked| asked.oom_kills_step) {
            self.kill();
        }
        if self.wait_seconds() > 0 && self.exits.count() == 1 {
            self.start_timer(Timer::Stragglers, Duration::from_secs(self.wait_seconds().into()));
        }
        let is_fatal = end.unlaunched
            || (self.invocation.kill_on_bad_exit.unwrap_or(self.grant.defaults.kill_on_bad_exit)
                && !end.exit.is_success());
        if is_fatal && !self.termination.is_ending() {
            self.start_timer(Timer::Terminate, Duration::ZERO);
        }
    }

    /// After the ends that arrived together have all been counted, since they may leave nothing to terminate.
    pub(super) fn terminate(&mut self) -> io::Result<()> {
        if self.role == Role::Launcher && self.has_running_tasks() && !self.termination.is_ending() {
            self.report();
            self.inform(format_args!("Terminating {}", self.step_name()));
            self.fail()?;
        }
        Ok(())
    }

    pub(super) fn end_stragglers(&mut self) -> io::Result<()> {
        if self.has_running_tasks() {
            self.inform(format_args!("First task exited {}s ago", self.wait_seconds()));
            self.show_states();
            self.kill();
            self.terminate()?;
        }
        Ok(())
    }

    pub(super) fn abort(&mut self, reason: &str, status: Option<u32>) -> io::Result<()> {
        if !self.termination.killed {
            self.report();
            self.say(format_args!("error: {}", Text::from(reason)));
            self.termination.status = status.and_then(|status| status.try_into().ok());
            self.kill();
            self.fail()?;
        }
        Ok(())
    }

    pub(super) fn stopping(&mut self) {
        if !std::mem::replace(&mut self.termination.stopping, true)
            && !self.termination.cancelled
            && self.has_running_tasks()
        {
            self.inform("Job step aborted: Waiting for job step to finish.");
        }
    }

    fn is_whole_job(&self) -> bool {
        self.grant.job.spec.options.kind.main_step() == Some(self.grant.step.id)
    }

    /// Ends the step for what its tasks have done. Where it is all of its job, to cancel it would record the job as
    /// cancelled and not as failed, so srun stops it itself.
    fn fail(&mut self) -> io::Result<()> {
        if !self.is_whole_job() {
            return self.cancel(false);
        }
        self.termination.stopping = true;
        if !self.termination.killed {
            self.broadcast(&Item::Stopping);
            self.start_timer(Timer::Grace, GRACE);
        }
        Ok(())
    }

    /// Through the controller, which records the step as cancelled and gives the tasks their grace.
    pub(super) fn cancel(&mut self, whole_job: bool) -> io::Result<()> {
        if self.role == Role::Launcher && !self.is_over() && !std::mem::replace(&mut self.termination.cancelled, true) {
            background::cancel(&self.events.sender, self.grant, whole_job)?;
            self.start_timer(Timer::Release, CONTROLLER_WAIT);
        }
        Ok(())
    }

    /// Now, ahead of the TERM that a cancellation brings.
    pub(super) fn kill(&mut self) {
        self.termination.killed = true;
        self.broadcast(&Item::Signal(Signal::KILL));
        for node in &mut self.nodes {
            node.write();
        }
    }

    pub(super) fn force_termination(&mut self) -> io::Result<()> {
        if !std::mem::replace(&mut self.termination.forced, true) {
            WAS_TOLD_TO_GO.store(true, Ordering::Relaxed);
            self.inform("forcing job termination");
            self.kill();
            self.cancel(self.is_whole_job())?;
            self.start_timer(Timer::Leave, LEAVING_WAIT);
        }
        Ok(())
    }

    /// A reader that has stalled must not keep an srun that was told to go.
    pub(super) fn hasten(&mut self) {
        if let Some(due) = self.timers.get_mut(&Timer::Leave).filter(|_| self.nodes.iter().all(Node::is_done)) {
            *due = (*due).min(Instant::now() + READER_WAIT);
        }
    }

    fn show_states(&self) {
        for state in self.exits.states(&self.nodes.iter().flat_map(|node| node.allocation.tasks.iter()).collect()) {
            self.inform(format_args!("{} {state}", self.step_name()));
        }
    }

    pub(super) fn signalled(&mut self, signal: i32) -> io::Result<()> {
        match signal {
            _ if self.invocation.ignored_signals.contains(&Signal(signal as u32)) => {}
            SIGWINCH => {
                let size = sys::window_size().filter(|_| self.invocation.pty);
                if let Some(size) = size {
                    self.broadcast(&Item::Resize(size));
                }
            }
            // There is no task left to pass it to, or we are not the one to do that.
            _ if self.role != Role::Launcher || (self.is_over() && !self.termination.is_ending()) => {
                WAS_TOLD_TO_GO.store(true, Ordering::Relaxed);
                self.termination.leaving = true;
                self.termination.status = Some(128 + signal as u8);
            }
            _ if self.is_over() => self.start_timer(Timer::Leave, LEAVING_WAIT),
            SIGHUP | SIGINT | SIGQUIT | SIGTERM if self.is_login() => {
                self.termination.status = Some(128 + signal as u8);
                self.broadcast(&Item::HangUp);
                self.start_timer(Timer::Leave, LEAVING_WAIT);
            }
            SIGINT => self.interrupted()?,
            // Cancelling a job sends TERM to the srun in its script as well, and that must not cut the grace short.
            SIGTERM if !std::mem::replace(&mut self.termination.told_to_go, true) => {
                if self.timers.contains_key(&Timer::Grace) {
                    self.force_termination()?;
                } else if !self.termination.stopping {
                    background::ask_whether_stopping(&self.events.sender, self.grant)?;
                }
            }
            SIGTERM | SIGHUP | SIGQUIT => self.force_termination()?,
            _ => self.broadcast(&Item::Signal(Signal(signal as u32))),
        }
        Ok(())
    }

    fn interrupted(&mut self) -> io::Result<()> {
        let again =
            self.termination.last_interrupt.replace(Instant::now()).is_some_and(|last| last.elapsed() < DOUBLE_PRESS);
        let ends = again || self.invocation.quit_on_interrupt;
        if ends || self.invocation.disable_status {
            self.inform(format_args!("sending Ctrl-C to {}", self.step_name()));
            self.broadcast(&Item::Signal(Signal::INT));
        } else {
            self.inform("interrupt (one more within 1 sec to abort)");
            self.show_states();
        }
        if ends { self.force_termination() } else { Ok(()) }
    }
}
