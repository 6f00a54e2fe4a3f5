//! The options that change how a step's tasks are watched over: `--wait-for-children`, `--oom-kill-step` and
//! `--slurmd-debug`.

use std::fmt;

use model::environment::Environment;
use model::{Exit, Signal, Supervision};
use rustix::process::{Pid, getpid};

use super::{Phase, RunningStep, Task};
use crate::proc_stat::Stat;

impl RunningStep {
    fn supervision(&self) -> Supervision {
        self.step.invocation.supervision.unwrap_or_default()
    }

    /// The process that was started as a task has ended.
    pub(super) fn leader_ended(&mut self, local: usize, pid: Pid, exit: Exit, core_dumped: bool) {
        match exit {
            Exit { code, signal: 0 } => self.log_task(local, pid, format_args!("exited with exit code {code}.")),
            Exit { signal, .. } => self.log_task(local, pid, format_args!("exited. Killed by signal {signal}.")),
        }
        let ends_step = self.step.invocation.kill_on_bad_exit == Some(true) && !exit.is_success();
        if self.supervision().waits_for_children && !ends_step {
            self.tasks[local] = Task::Outlived { pid, exit, core_dumped };
        } else {
            self.task_exited(local, exit, core_dumped);
        }
        self.spread_oom_kill();
    }

    /// A process whose parent has ended comes to `step`. It is the task's whose group it is in; one that has left its
    /// group could be any task's, and holds them all.
    pub(super) fn end_outlived_tasks(&mut self) {
        if !self.tasks.iter().any(|task| matches!(task, Task::Outlived { .. })) {
            return;
        }
        let leader = |task: &Task| match task {
            Task::Running(pid) | Task::Outlived { pid, .. } => Some(pid.as_raw_pid()),
            Task::Unstarted | Task::Finishing { .. } | Task::Ended => None,
        };
        let leaders: Vec<i32> = self.tasks.iter().filter_map(leader).collect();
        let me = getpid().as_raw_pid();
        let others = self.processes.members().into_iter().filter(|&pid| !self.tasks.contains(&Task::Running(pid)));
        let others = others.filter(|&pid| !self.is_keeper(pid) && !self.is_epilog(pid));
        let others = others.filter(|&pid| self.pmix.as_ref().is_none_or(|server| server.pid != pid));
        let orphans = others.filter_map(|pid| Stat::of(pid.as_raw_pid())).filter(|stat| stat.parent == me);
        let groups: Vec<i32> = orphans.map(|stat| stat.group).collect();
        if groups.iter().any(|group| !leaders.contains(group)) {
            return;
        }
        for local in 0..self.tasks.len() {
            if let Task::Outlived { pid, exit, core_dumped } = self.tasks[local]
                && !groups.contains(&pid.as_raw_pid())
            {
                // What was left of it did not end by itself.
                let was_cut_short = self.phase != Phase::Running && exit.is_success();
                let exit = if was_cut_short { Exit::by_signal(Signal::KILL.0) } else { exit };
                self.task_exited(local, exit, core_dumped);
            }
        }
    }

    /// `srun` sees to the other nodes, once it hears that a task has ended so.
    pub(super) fn spread_oom_kill(&mut self) {
        if self.supervision().oom_kills_step && self.phase == Phase::Running {
            self.note_oom_kills();
            if self.result.out_of_memory {
                self.kill_processes();
            }
        }
    }

    /// The user may have one node speak for all.
    pub(super) fn tells_of_cancellation(&self) -> bool {
        let launch = &self.step.launch;
        let environment = Environment::from_bytes(&launch.payload.environment);
        let speaker = environment.get("SLURM_STEP_KILLED_MSG_NODE_ID").and_then(|index| index.to_string().parse().ok());
        speaker.is_none_or(|index| launch.step.allocation.node_names().nth(index) == Some(launch.node.as_str()))
    }

    pub(super) fn log_task(&mut self, local: usize, pid: Pid, what: fmt::Arguments<'_>) {
        if self.supervision().logs_tasks {
            let node = &self.step.launch.node;
            let line = format!("stokehold: {node}: task {} ({}) {what}", self.step.ranks[local], pid.as_raw_pid());
            self.tell_user(local, &line);
        }
    }
}
