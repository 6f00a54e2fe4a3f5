//! A step's life on this node, from `go` until its result is known.

mod start;

use std::fs::File;
use std::io::Write;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use launch::stream::{Item, TaskEnd};
use launch::{Launch, Stop};
use model::{Exit, JobState, Signal, StepResult, Usage};
use rustix::process::Pid;

use crate::error::Error;
use crate::family::{self, Family, Reaped};
use crate::memory::Meter;
use crate::pmi::Pmi;
use crate::pmix::Pmix;
use crate::relay::Relay;
use crate::tasks::Tasks;
use crate::{Site, sys};

/// How soon to look again for processes that were being born while their family was killed.
const SWEEP_PAUSE: Duration = Duration::from_millis(100);
/// Processes that outlast this much sweeping are stuck, as on hung storage. The helper sees to them from then on.
const SWEEP_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Unstarted,
    Running(Pid),
    Ended,
}

pub struct Running {
    launch: Tasks,
    /// In the order of `launch.ranks`.
    tasks: Vec<Task>,
    family: Family,
    meter: Meter,
    /// Each task's error output, where that is a file on this node.
    errors: Vec<Option<Rc<File>>>,
    /// These three are for numbered steps.
    relay: Option<Relay>,
    pmi: Option<Pmi>,
    pmix: Option<Pmix>,
    /// Set while everything is being killed.
    next_sweep: Option<Instant>,
    first_sweep: Option<Instant>,
    /// The last that it was sent was STOP, which holds for tasks that are yet to start too.
    paused: bool,
    stopped: bool,
    /// The result is to be reported whether or not srun has heard.
    killed: bool,
    /// No process is left, and the result is final.
    over: bool,
    result: StepResult,
}

impl Running {
    pub fn new(go: Launch, site: &Site) -> Result<Self, Error> {
        let launch = Tasks::new(go, site)?;
        let enforcing = site.cgroup.as_ref().filter(|_| launch.go.controllers.iter().any(|name| name == "memory"));
        let mut running = Self {
            tasks: vec![Task::Unstarted; launch.ranks.len()],
            family: Family::new(site.cgroup.clone()),
            meter: Meter::new(launch.share.memory, enforcing),
            errors: vec![None; launch.ranks.len()],
            relay: (!launch.is_batch()).then(|| Relay::new(launch.go.step.allocation.nodes.len())),
            pmi: None,
            pmix: None,
            killed: false,
            next_sweep: None,
            first_sweep: None,
            paused: false,
            stopped: false,
            over: false,
            result: StepResult::default(),
            launch,
        };
        // A numbered step waits for srun, which may yet find that it cannot open its files.
        if running.relay.is_none() {
            running.start();
        }
        Ok(running)
    }

    /// A connection from srun or sattach. The script has no streams to attach to.
    pub fn admit(&mut self, connection: Connection) {
        if let Some(relay) = &mut self.relay {
            relay.admit(connection);
        }
    }

    /// Ends the tasks that have not been started.
    fn give_up(&mut self, exit: Exit) {
        for local in 0..self.tasks.len() {
            if self.tasks[local] == Task::Unstarted {
                self.end(local, exit, false);
            }
        }
    }

    /// In the error output of one task.
    fn say(&mut self, local: usize, line: &str) {
        match (self.errors.get(local), &mut self.relay) {
            (Some(Some(file)), _) => drop(file.as_ref().write_all(format!("{line}\n").as_bytes())),
            (_, Some(relay)) => relay.notice(line),
            _ => {}
        }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.relay.iter().for_each(|relay| relay.watch(watch));
        self.pmi.iter().for_each(|pmi| pmi.watch(watch));
        self.pmix.iter().for_each(|pmix| pmix.watch(watch));
        if !self.over {
            watch.until(self.next_sweep.unwrap_or(self.meter.next_sample()));
        }
    }

    /// The result, once it may be reported.
    pub fn advance(&mut self, ready: &Ready, child_ended: bool) -> Option<&StepResult> {
        for item in self.relay.as_mut().map(|relay| relay.listen(ready)).unwrap_or_default() {
            match (item, &mut self.pmi, &mut self.pmix) {
                (Item::Start(_), ..) if self.tasks.iter().all(|&task| task == Task::Unstarted) => {
                    self.start();
                    if self.paused {
                        self.family.pause();
                    }
                }
                (Item::Stopping, ..) => {
                    self.stop(&Stop { state: JobState::Cancelled, at: SystemTime::now().into(), abrupt: false })
                }
                (Item::Signal(signal), ..) => self.signal(signal, false),
                (item, Some(pmi), _) => pmi.hear(item),
                (item, _, Some(pmix)) => pmix.hear(item),
                _ => {}
            }
        }
        self.pmi.iter_mut().for_each(|pmi| pmi.advance(ready));
        self.pass_on_pmi();
        if let (Some(pmix), Some(relay)) = (&mut self.pmix, &mut self.relay) {
            pmix.advance(ready).into_iter().for_each(|item| relay.tell_srun(item));
        }
        if child_ended {
            self.reap();
        }
        match self.next_sweep {
            _ if self.over => {}
            Some(_) if self.first_sweep.is_some_and(|first| first.elapsed() >= SWEEP_PATIENCE) => self.leave_stuck(),
            Some(due) if due <= Instant::now() => self.sweep(),
            Some(_) => {}
            None => {
                if let Some(excess) = self.meter.excess(&self.family) {
                    self.run_out_of_memory(1, &excess);
                    self.sweep();
                }
            }
        }
        self.relay.iter_mut().for_each(|relay| relay.pump(ready));
        (self.over && (self.killed || self.relay.as_ref().is_none_or(Relay::is_done))).then_some(&self.result)
    }

    fn pass_on_pmi(&mut self) {
        if let (Some(pmi), Some(relay)) = (&mut self.pmi, &mut self.relay) {
            pmi.take_for_srun().into_iter().for_each(|item| relay.tell_srun(item));
        }
    }

    fn reap(&mut self) {
        let none_left = loop {
            match family::reap(&mut self.meter.tally) {
                Reaped::Child { pid, exit, core_dumped } => {
                    if let Some(local) = self.tasks.iter().position(|&task| task == Task::Running(pid)) {
                        self.end(local, exit, core_dumped);
                    }
                }
                Reaped::StillRunning => break false,
                Reaped::NoneLeft => break true,
            }
        };
        if self.over || self.tasks.iter().any(|&task| task != Task::Ended) {
            return;
        }
        if none_left { self.conclude() } else { self.sweep() }
    }

    fn conclude(&mut self) {
        self.note_kernel_kills();
        (self.result.usage, self.over) = (self.meter.usage(), true);
        self.relay.iter_mut().for_each(Relay::end);
    }

    fn leave_stuck(&mut self) {
        self.reap();
        for local in 0..self.tasks.len() {
            if self.tasks[local] != Task::Ended {
                self.end(local, Exit::by_signal(Signal::KILL.0), false);
            }
        }
        if !self.over {
            self.conclude();
        }
    }

    fn end(&mut self, local: usize, exit: Exit, core_dumped: bool) {
        let failed_to_launch = self.result.launch_failure.is_some();
        let unlaunched = std::mem::replace(&mut self.tasks[local], Task::Ended) == Task::Unstarted && failed_to_launch;
        let exit = if failed_to_launch && self.launch.is_batch() { Exit::with_code(1) } else { exit };
        self.result.exit = self.result.exit.worse(exit);
        let was_killed = exit.status() == Exit::by_signal(Signal::KILL.0).status();
        if was_killed {
            self.note_kernel_kills();
        }
        let (rank, out_of_memory) = (self.launch.ranks[local], was_killed && self.result.out_of_memory);
        if let Some(relay) = &mut self.relay {
            relay.task_ended(TaskEnd { rank, exit, core_dumped, out_of_memory, unlaunched });
        }
        // Where the step is being ended anyway, a barrier that stays shut is no news.
        if let Some(pmi) = self.pmi.as_mut().filter(|_| !self.stopped && self.next_sweep.is_none()) {
            pmi.task_ended(local);
            self.pass_on_pmi();
        }
    }

    fn note_kernel_kills(&mut self) {
        if let Some((kills, limit)) = self.meter.kernel_kills() {
            self.run_out_of_memory(kills, &limit);
        }
    }

    /// Starts as Slurm's line does, which workflow tools look for.
    fn run_out_of_memory(&mut self, kills: u64, figures: &str) {
        if !std::mem::replace(&mut self.result.out_of_memory, true) {
            let (events, step) = (if kills == 1 { "event" } else { "events" }, self.launch.name());
            self.say(0, &format!(
                "stokehold: error: Detected {kills} oom_kill {events} in StepId={step}: the step ran out of memory on \
                 {}. {figures}; ask for more with --mem",
                self.launch.go.node
            ));
        }
    }

    /// Kills every process, and again until none is left.
    fn sweep(&mut self) {
        self.family.signal(&[Signal::KILL]);
        self.first_sweep.get_or_insert_with(Instant::now);
        self.next_sweep = Some(Instant::now() + SWEEP_PAUSE);
    }

    pub fn signal(&mut self, signal: Signal, leaders_only: bool) {
        if leaders_only {
            for task in &self.tasks {
                if let Task::Running(pid) = task {
                    sys::kill(*pid, signal);
                }
            }
        } else if signal == Signal::KILL {
            self.abort();
        } else if signal == Signal::STOP {
            self.paused = true;
            self.family.pause();
        } else {
            self.paused &= signal != Signal::CONT;
            self.family.signal(&[signal]);
        }
    }

    /// A repeated order changes nothing: a second TERM would interrupt the handler of the first.
    pub fn stop(&mut self, stop: &Stop) {
        if std::mem::replace(&mut self.stopped, true) {
            return;
        }
        self.relay.iter_mut().for_each(Relay::stop);
        if self.over {
            return;
        }
        let what = match self.launch.is_batch() {
            true => format!("JOB {}", self.launch.go.job.id),
            false => format!("STEP {}", self.launch.name()),
        };
        let why = match stop.state {
            JobState::Timeout => " DUE TO TIME LIMIT",
            JobState::Requeued => " DUE TO JOB REQUEUE",
            JobState::NodeFail => " DUE TO NODE FAILURE",
            JobState::Preempted => " DUE TO PREEMPTION",
            _ => "",
        };
        let (node, at) = (&self.launch.go.node, sys::local_time(stop.at));
        self.say(0, &format!("stokehold: error: *** {what} ON {node} CANCELLED AT {at}{why} ***"));
        let signal = if stop.abrupt { Signal::KILL } else { Signal::TERM };
        self.family.signal(&[Signal::CONT, signal]);
        self.give_up(Exit::by_signal(signal.0));
        self.reap();
    }

    fn abort(&mut self) {
        if !self.over {
            self.give_up(Exit::by_signal(Signal::KILL.0));
            self.sweep();
            self.reap();
        }
    }

    pub fn kill(&mut self) {
        self.killed = true;
        self.abort();
    }

    /// Before this process exits. Waits a moment for the last to die, as nobody else may be there to see to that.
    pub fn dismiss(&mut self) {
        for _ in 0..200 {
            self.abort();
            if self.over {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        self.relay.iter_mut().for_each(|relay| relay.pump(&Ready::default()));
    }

    pub fn usage_so_far(&mut self) -> Usage {
        self.meter.usage_so_far(&self.family)
    }
}
