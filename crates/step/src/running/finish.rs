//! Between a task's exit and the news of its end: its epilog, and for the last task the saving of the container.

use std::time::{Duration, Instant};

use ipc::watch::Watch;
use model::Exit;
use rustix::process::{Pid, Signal, kill_process_group};

use super::{Phase, RunningStep, Task};

const EPILOG_TIMEOUT: Duration = Duration::from_secs(5);

pub struct RunningEpilog {
    local: usize,
    pid: Pid,
    /// Absent once it has been killed.
    deadline: Option<Instant>,
    /// What messages call it.
    name: &'static str,
}

impl RunningStep {
    /// The epilog's failure is not the task's.
    pub(super) fn task_exited(&mut self, local: usize, exit: Exit, core_dumped: bool) {
        self.tasks[local] = Task::Finishing { exit, core_dumped };
        self.run_next_epilog(local);
    }

    fn run_next_epilog(&mut self, local: usize) {
        let epilog = self.epilogs.get_mut(&local).filter(|_| self.phase == Phase::Running);
        match epilog.and_then(|epilog| epilog.spawn_next(&self.step)) {
            Some((name, Ok(pid))) => {
                let deadline = Some(Instant::now() + EPILOG_TIMEOUT);
                self.running_epilogs.push(RunningEpilog { local, name, pid, deadline });
            }
            Some((_, Err(error))) => {
                self.tell_user(local, &format!("stokehold: error: {error}"));
                self.run_next_epilog(local);
            }
            None => {
                self.epilogs.remove(&local);
                self.finish_task(local);
            }
        }
    }

    pub(super) fn is_epilog(&self, pid: Pid) -> bool {
        self.running_epilogs.iter().any(|epilog| epilog.pid == pid)
    }

    /// For any child that has ended, and is no task.
    pub(super) fn note_epilog_end(&mut self, pid: Pid, exit: Exit) {
        let Some(at) = self.running_epilogs.iter().position(|epilog| epilog.pid == pid) else { return };
        let RunningEpilog { local, name, deadline, .. } = self.running_epilogs.swap_remove(at);
        let failure = match exit {
            _ if deadline.is_none() => Some(format!("was killed after {} s", EPILOG_TIMEOUT.as_secs())),
            Exit { signal: signal @ 1.., .. } => Some(format!("was killed by signal {signal}")),
            Exit { code: code @ 1.., .. } => Some(format!("exited with {code}")),
            _ => None,
        };
        if let Some(failure) = failure {
            self.tell_user(local, &format!("stokehold: error: {name} {failure}"));
        }
        self.run_next_epilog(local);
    }

    pub(super) fn watch_epilogs(&self, watch: &mut Watch<'_>) {
        if let Some(deadline) = self.running_epilogs.iter().filter_map(|epilog| epilog.deadline).min() {
            watch.until(deadline);
        }
    }

    pub(super) fn kill_late_epilogs(&mut self) {
        for epilog in &mut self.running_epilogs {
            if epilog.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                let _ = kill_process_group(epilog.pid, Signal::KILL);
            }
        }
    }

    fn finish_task(&mut self, local: usize) {
        if let Task::Finishing { exit, core_dumped } = self.tasks[local]
            && !self.saves_container_after(local)
        {
            self.end_task(local, exit, core_dumped);
        }
    }
}
