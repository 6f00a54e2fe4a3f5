//! A step's life on this node, from its launch until its result is known.

mod container;
mod finish;
mod login;
mod start;
mod stop;
mod supervision;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use launch::stream::{Item, TaskEnd};
use launch::{Launch, Stop};
use model::{Exit, JobState, Signal, StepResult, Usage};
use rustix::process::Pid;

use self::container::Container;
use self::finish::RunningEpilog;
use crate::error::Error;
use crate::local_step::{LocalStep, TaskEpilog};
use crate::meter::Meter;
use crate::paths::StepPaths;
use crate::pmi::Pmi;
use crate::pmix::Pmix;
use crate::process_tree::{self, ProcessTree, Reaped};
use crate::relay::Relay;
use crate::x11::Proxy;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Unstarted,
    Running(Pid),
    /// `--wait-for-children`: its own process has ended, and others that it started have not.
    Outlived {
        pid: Pid,
        exit: Exit,
        core_dumped: bool,
    },
    /// Its epilog is running, or the container is being saved.
    Finishing {
        exit: Exit,
        core_dumped: bool,
    },
    Ended,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// Every process is being killed, again and again until none is left.
    Killing {
        since: Instant,
        again_at: Instant,
    },
    /// No process is left, and the result is final.
    Ended,
}

pub struct RunningStep {
    step: LocalStep,
    phase: Phase,
    /// By local id.
    tasks: Vec<Task>,
    /// Each task's error output, where that is a file on this node.
    error_files: Vec<Option<Rc<File>>>,
    /// Of the tasks that are running, by local id.
    epilogs: BTreeMap<usize, TaskEpilog>,
    running_epilogs: Vec<RunningEpilog>,
    container: Option<Container>,
    processes: ProcessTree,
    meter: Meter,
    /// These three are for numbered steps.
    relay: Option<Relay>,
    pmi: Option<Pmi>,
    pmix: Option<Pmix>,
    /// With `--x11`.
    x11: Option<Proxy>,
    /// The last that it was sent was STOP, which holds for tasks that are yet to start too.
    is_paused: bool,
    /// It has been told to stop, and its tasks have had their TERM.
    is_cancelled: bool,
    /// The result is to be reported whether or not srun has heard.
    is_grace_over: bool,
    result: StepResult,
}

impl RunningStep {
    pub fn new(launch: Launch, paths: &StepPaths) -> Result<Self, Error> {
        let mut step = LocalStep::new(launch, paths)?;
        crate::broadcast::use_copy(&mut step);
        let has_memory_controller = step.launch.controllers.iter().any(|name| name == "memory");
        let memory_cgroup = if has_memory_controller { paths.cgroup.as_ref() } else { None };
        let mut running = Self {
            phase: Phase::Running,
            tasks: vec![Task::Unstarted; step.ranks.len()],
            error_files: vec![None; step.ranks.len()],
            epilogs: BTreeMap::new(),
            running_epilogs: Vec::new(),
            container: None,
            processes: ProcessTree::new(paths.cgroup.clone()),
            meter: Meter::new(step.allocation.memory, memory_cgroup)
                .supervised(step.invocation.supervision.unwrap_or_default()),
            relay: (!step.is_batch()).then(|| Relay::new(step.launch.step.world().nodes.len())),
            pmi: None,
            pmix: None,
            x11: None,
            is_paused: false,
            is_cancelled: false,
            is_grace_over: false,
            result: StepResult::default(),
            step,
        };
        // A numbered step waits for srun, which may yet find that it cannot open its files.
        if running.step.is_batch() {
            running.start();
        }
        Ok(running)
    }

    /// A connection from srun or sattach. The script has no streams to attach to.
    pub fn attach(&mut self, connection: Connection) {
        if let Some(relay) = &mut self.relay {
            relay.attach(connection);
        }
    }

    pub fn notice(&mut self, line: &str) {
        if self.phase == Phase::Running {
            self.tell_user(0, line);
        }
    }

    /// Of one that has ended: whether it was a job's main step, and no process or service of it is left.
    pub fn leaves_nothing(&self) -> bool {
        let launch = &self.step.launch;
        launch.job.spec.options.kind.main_step() == Some(launch.step.id)
            && self.result.launch_failure.is_none()
            && self.container.is_none()
            && self.pmix.is_none()
            && self.x11.is_none()
            && !process_tree::has_children()
    }

    pub fn usage_so_far(&mut self) -> Usage {
        self.meter.usage_so_far(&self.processes)
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if let Some(relay) = &self.relay {
            relay.watch(watch);
        }
        if let Some(pmi) = &self.pmi {
            pmi.watch(watch);
        }
        if let Some(pmix) = &self.pmix {
            pmix.watch(watch);
        }
        if let Some(x11) = &self.x11 {
            x11.watch(watch);
        }
        if let Some(container) = &self.container {
            container.keeper.watch(watch);
        }
        self.watch_epilogs(watch);
        match self.phase {
            Phase::Running => watch.until(self.meter.next_sample()),
            Phase::Killing { again_at, .. } => watch.until(again_at),
            Phase::Ended => {}
        }
    }

    /// One turn of the loop. Gives the result, once it may be reported.
    pub fn advance(&mut self, ready: &Ready, has_child_ended: bool) -> Option<&StepResult> {
        if let Some(relay) = &mut self.relay {
            for item in relay.receive(ready) {
                self.obey_srun(item);
            }
        }
        self.serve_mpi(ready);
        if let Some(x11) = &mut self.x11 {
            let for_srun = x11.advance(ready);
            self.send_to_srun(for_srun);
        }
        self.hear_keeper(ready);
        if has_child_ended {
            self.reap();
        }
        self.kill_late_epilogs();
        match self.phase {
            Phase::Running => self.enforce_memory_limit(),
            Phase::Killing { since, again_at } => self.keep_killing(since, again_at),
            Phase::Ended => {}
        }
        if let Some(relay) = &mut self.relay {
            relay.pump(ready);
        }
        self.close_finished_login();
        let waits_for_srun = !self.is_grace_over && self.relay.as_ref().is_some_and(|relay| !relay.is_done());
        (self.phase == Phase::Ended && !waits_for_srun).then_some(&self.result)
    }

    fn obey_srun(&mut self, item: Item) {
        match item {
            Item::Start(_) if self.container.is_none() && self.tasks.iter().all(|&task| task == Task::Unstarted) => {
                self.start();
                if self.is_paused {
                    self.processes.pause();
                }
            }
            Item::Stopping => {
                self.stop(&Stop { state: JobState::Cancelled, at: SystemTime::now().into(), ..Stop::default() });
            }
            Item::Signal(signal) => self.signal(signal),
            Item::HangUp => self.hang_up(),
            Item::Tunnel(item) => {
                if let Some(x11) = &mut self.x11 {
                    x11.receive(item);
                }
            }
            item => {
                if let Some(pmi) = &mut self.pmi {
                    pmi.receive(item);
                } else if let Some(pmix) = &mut self.pmix {
                    pmix.receive(item);
                }
            }
        }
    }

    fn serve_mpi(&mut self, ready: &Ready) {
        let for_srun = if let Some(pmi) = &mut self.pmi {
            pmi.advance(ready);
            pmi.take_for_srun()
        } else if let Some(pmix) = &mut self.pmix {
            pmix.advance(ready)
        } else {
            return;
        };
        self.send_to_srun(for_srun);
    }

    fn send_to_srun(&mut self, items: Vec<Item>) {
        if let Some(relay) = &mut self.relay {
            for item in items {
                relay.send_to_srun(item);
            }
        }
    }

    /// Writes a line to the error output of one task.
    fn tell_user(&mut self, local: usize, line: &str) {
        if let Some(Some(file)) = self.error_files.get(local) {
            let _ = file.as_ref().write_all(format!("{line}\n").as_bytes());
        } else if let Some(relay) = &mut self.relay {
            relay.notice(line);
        }
    }

    /// Once the last task has ended, what the tasks have left behind is killed.
    fn reap(&mut self) {
        let has_processes = loop {
            match process_tree::reap(&mut self.meter.accounting) {
                Reaped::Child { pid, exit, core_dumped } => {
                    if let Some(local) = self.tasks.iter().position(|&task| task == Task::Running(pid)) {
                        self.leader_ended(local, pid, exit, core_dumped);
                    } else {
                        self.note_epilog_end(pid, exit);
                    }
                }
                Reaped::StillRunning => break true,
                Reaped::NoneLeft => break false,
            }
        };
        self.end_outlived_tasks();
        if self.phase == Phase::Ended || self.tasks.iter().any(|&task| task != Task::Ended) {
            return;
        }
        if !has_processes {
            self.end_step();
        } else if !self.keeps_leftovers() {
            self.kill_processes();
        }
    }

    fn end_task(&mut self, local: usize, exit: Exit, core_dumped: bool) {
        let has_launch_failed = self.result.launch_failure.is_some();
        let unlaunched = has_launch_failed && self.tasks[local] == Task::Unstarted;
        self.tasks[local] = Task::Ended;
        let exit = if has_launch_failed && self.step.is_batch() { Exit::with_code(1) } else { exit };
        self.result.exit = self.result.exit.worse(exit);
        let was_killed = exit.status() == Exit::by_signal(Signal::KILL.0).status();
        if was_killed {
            self.note_oom_kills();
        }
        if let Some(relay) = &mut self.relay {
            let out_of_memory = was_killed && self.result.out_of_memory;
            relay.task_ended(TaskEnd { rank: self.step.ranks[local], exit, core_dumped, out_of_memory, unlaunched });
        }
        // Where the step is being ended anyway, a barrier that stays shut is no news.
        let is_ending = self.is_cancelled || self.phase != Phase::Running;
        if !is_ending && let Some(pmi) = &mut self.pmi {
            pmi.task_ended(local);
            let for_srun = pmi.take_for_srun();
            self.send_to_srun(for_srun);
        }
    }

    fn end_unstarted_tasks(&mut self, exit: Exit) {
        for local in 0..self.tasks.len() {
            if self.tasks[local] == Task::Unstarted {
                self.end_task(local, exit, false);
            }
        }
    }

    fn end_step(&mut self) {
        self.note_oom_kills();
        self.result.usage = self.meter.usage();
        self.phase = Phase::Ended;
        if let Some(relay) = &mut self.relay {
            relay.end();
        }
    }

    fn enforce_memory_limit(&mut self) {
        if self.meter.next_sample() <= Instant::now() {
            self.spread_oom_kill();
        }
        if let Some(figures) = self.meter.check_limit(&self.processes) {
            self.report_out_of_memory(1, &figures);
            self.kill_processes();
        }
    }

    fn note_oom_kills(&mut self) {
        if let Some((kills, figures)) = self.meter.kernel_kills() {
            self.report_out_of_memory(kills, &figures);
        }
    }

    /// The line starts as Slurm's does, which workflow tools look for.
    fn report_out_of_memory(&mut self, kills: u64, figures: &str) {
        if self.result.out_of_memory {
            return;
        }
        self.result.out_of_memory = true;
        let events = if kills == 1 { "event" } else { "events" };
        let line = format!(
            "stokehold: error: Detected {kills} oom_kill {events} in StepId={}: the step ran out of memory on {}. \
             {figures}; ask for more with --mem",
            self.step.name(),
            self.step.launch.node
        );
        self.tell_user(0, &line);
    }
}
