//! A step's life on this node, from `go` until its result is known.

use std::fs::File;
use std::io::Write;
use std::rc::Rc;
use std::time::{Duration, Instant};

use model::{Exit, JobState, Signal, StepResult, Text, Usage};
use rustix::process::Pid;
use wire::{Go, Stop};

use crate::error::Error;
use crate::family::{self, Family, Reaped};
use crate::files::Files;
use crate::launch::{Ends, Launch, Started};
use crate::memory::Meter;
use crate::watch::{Ready, Watch};
use crate::{Site, sys};

/// How soon to look again for processes that were being born while their family was killed.
const SWEEP_PAUSE: Duration = Duration::from_millis(100);
const FAILURE_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Unstarted,
    Running(Pid),
    Ended,
}

pub struct Running {
    launch: Launch,
    /// In the order of `launch.ranks`.
    tasks: Vec<Task>,
    family: Family,
    meter: Meter,
    /// The first task's error output, where that is a file.
    errors: Option<Rc<File>>,
    /// Set while everything is being killed.
    next_sweep: Option<Instant>,
    stopped: bool,
    /// No process is left, and the result is final.
    over: bool,
    result: StepResult,
}

impl Running {
    pub fn new(go: Go, site: &Site) -> Result<Self, Error> {
        let launch = Launch::new(go, site)?;
        let enforcing = site.cgroup.as_ref().filter(|_| launch.go.controllers.iter().any(|name| name == "memory"));
        let mut running = Self {
            tasks: vec![Task::Unstarted; launch.ranks.len()],
            family: Family::new(site.cgroup.clone()),
            meter: Meter::new(launch.share.memory, enforcing),
            errors: None,
            next_sweep: None,
            stopped: false,
            over: false,
            result: StepResult::default(),
            launch,
        };
        running.start();
        Ok(running)
    }

    /// Starts every task or, failing that, ends the step.
    fn start(&mut self) {
        let mut started = Vec::new();
        let outcome = self.start_each(&mut started);
        for error in started.into_iter().filter_map(Started::failure) {
            self.fail(&error);
        }
        if let Err(error) = outcome {
            self.fail(&error);
            self.give_up(Exit::with_code(1));
            self.sweep();
        }
        self.reap();
    }

    fn start_each(&mut self, started: &mut Vec<Started>) -> Result<(), Error> {
        let (entered, mut files) = (self.launch.enter(), Files::default());
        // Opened first, and whatever else has failed, so that the reason is where the user will look for it.
        let errors = self.launch.batch_file(2, &mut files);
        self.errors = errors.as_ref().ok().cloned();
        let (script, errors) = (entered?, errors?);
        let stdio = [self.launch.batch_file(0, &mut files)?, self.launch.batch_file(1, &mut files)?, errors];
        let mut stage = self.launch.stage(script)?;
        std::mem::take(&mut stage.notices).iter().for_each(|notice| self.say(notice));
        let task =
            self.launch.start(&mut stage, 0, &Ends { stdio, terminal: false, extra: None, variables: Vec::new() })?;
        self.tasks[0] = Task::Running(task.pid);
        started.push(task);
        Ok(())
    }

    fn fail(&mut self, error: &Error) {
        self.say(&format!("stokehold: error: {error}"));
        self.result.launch_failure.get_or_insert_with(|| Text::from(error.to_string()).clipped(FAILURE_BYTES));
    }

    /// Ends the tasks that have not been started.
    fn give_up(&mut self, exit: Exit) {
        for local in 0..self.tasks.len() {
            if self.tasks[local] == Task::Unstarted {
                self.end(local, exit, false);
            }
        }
    }

    fn say(&mut self, line: &str) {
        if let Some(file) = &self.errors {
            let _ = file.as_ref().write_all(format!("{line}\n").as_bytes());
        }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        if !self.over {
            self.next_sweep.or(self.meter.next_sample()).into_iter().for_each(|due| watch.until(due));
        }
    }

    /// The result, once it may be reported.
    pub fn advance(&mut self, _ready: &Ready, child_ended: bool) -> Option<&StepResult> {
        if child_ended {
            self.reap();
        }
        match self.next_sweep {
            _ if self.over => {}
            Some(due) if due <= Instant::now() => self.sweep(),
            Some(_) => {}
            None => {
                if let Some(excess) = self.meter.excess(&self.family) {
                    self.run_out_of_memory(1, &excess);
                    self.sweep();
                }
            }
        }
        self.over.then_some(&self.result)
    }

    fn reap(&mut self) {
        let none_left = loop {
            match family::reap() {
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
        if none_left {
            self.note_kernel_kills();
            (self.result.usage, self.over) = (self.meter.usage(), true);
        } else {
            self.sweep();
        }
    }

    fn end(&mut self, local: usize, exit: Exit, _core_dumped: bool) {
        let unlaunched = self.launch.is_batch() && self.result.launch_failure.is_some();
        self.tasks[local] = Task::Ended;
        self.result.exit = self.result.exit.worse(if unlaunched { Exit::with_code(1) } else { exit });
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
            self.say(&format!(
                "stokehold: error: Detected {kills} oom_kill {events} in StepId={step}: the step ran out of memory on \
                 {}. {figures}; ask for more with --mem",
                self.launch.go.node
            ));
        }
    }

    /// Kills every process, and again until none is left.
    fn sweep(&mut self) {
        self.family.signal(&[Signal::KILL]);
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
        } else {
            self.family.signal(&[signal]);
        }
    }

    /// A repeated order changes nothing: a second TERM would interrupt the handler of the first.
    pub fn stop(&mut self, stop: &Stop) {
        if std::mem::replace(&mut self.stopped, true) || self.over {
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
        self.say(&format!("stokehold: error: *** {what} ON {node} CANCELLED AT {at}{why} ***"));
        self.family.signal(&[Signal::CONT, Signal::TERM]);
        self.give_up(Exit::by_signal(Signal::TERM.0));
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
    }

    pub fn usage_so_far(&mut self) -> Usage {
        self.meter.usage_so_far(&self.family)
    }
}
