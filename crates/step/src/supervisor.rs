//! The loop: compute's orders on one side, and the running step on the other.

use std::io;

use ipc::watch::{Ready, Watch};
use launch::{FromStep, Launch, SiteProgram, StepCredentials, StepSample, StepSignal, Succession, ToStep};
use model::{Exit, Signal, StepResult, Usage};
use nix::sys::signalfd::SignalFd;

use crate::link::Link;
use crate::paths::StepPaths;
use crate::running::RunningStep;
use crate::succession::Inheritance;
use crate::transfer::{self, Fetched, InputFetch, Scratch};
use crate::{job_tmp, site_program};

pub struct Supervisor {
    paths: StepPaths,
    link: Link,
    /// Readable when a child has ended.
    children: SignalFd,
    /// While a batch job's inputs are on their way.
    fetch: Option<InputFetch>,
    running: Option<Box<RunningStep>>,
    /// Until its outputs are sent.
    scratch: Option<Scratch>,
    /// The streams that were asked for before the step was running.
    early_streams: Vec<u64>,
    /// The job was suspended while its inputs were on their way.
    is_paused: bool,
    /// As it was when this process started. Absent once it has moved files, for which it has had other threads.
    inheritance: Option<Inheritance>,
}

impl Supervisor {
    pub fn new(paths: StepPaths, credentials: StepCredentials, children: SignalFd) -> Self {
        Self {
            paths,
            link: Link::new(credentials),
            children,
            fetch: None,
            running: None,
            scratch: None,
            early_streams: Vec::new(),
            is_paused: false,
            inheritance: Some(Inheritance::read()),
        }
    }

    /// However it returns, no task is left behind.
    pub fn run(mut self) -> io::Result<()> {
        let served = self.serve();
        if let Some(running) = &mut self.running {
            running.dismiss();
        }
        served
    }

    fn serve(&mut self) -> io::Result<()> {
        while !self.link.is_abandoned() {
            let ready = self.wait()?;
            let has_child_ended = ready.has(&self.children) && self.children.read_signal()?.is_some();
            for order in self.link.advance(&ready) {
                if matches!(order, ToStep::Dismiss) {
                    return Ok(());
                }
                self.obey(order);
            }
            if let Some(fetch) = self.fetch.take_if(|fetch| ready.has(&fetch.done)) {
                self.start_with_inputs(fetch);
            }
            self.advance_step(&ready, has_child_ended)?;
        }
        Ok(())
    }

    fn wait(&self) -> io::Result<Ready> {
        let mut watch = Watch::default();
        watch.read(&self.children);
        self.link.watch(&mut watch);
        if let Some(running) = &self.running {
            running.watch(&mut watch);
        }
        if let Some(fetch) = &self.fetch {
            watch.read(&fetch.done);
        }
        watch.wait()
    }

    fn advance_step(&mut self, ready: &Ready, has_child_ended: bool) -> io::Result<()> {
        let Some(running) = &mut self.running else { return Ok(()) };
        let Some(result) = running.advance(ready, has_child_ended) else { return Ok(()) };
        // The job ends when its script does, however long its outputs then take.
        let result = StepResult { is_sending: self.scratch.is_some(), ..result.clone() };
        if !self.link.has_result()
            && running.leaves_nothing()
            && self.inheritance.as_ref().is_some_and(|inheritance| inheritance.restore(&self.paths))
        {
            self.link.offer_to_stay();
        }
        self.link.finish(&result);
        if let Some(scratch) = self.scratch.take() {
            scratch.send_in_background()?;
        }
        Ok(())
    }

    fn obey(&mut self, order: ToStep) {
        match order {
            ToStep::Launch(launch) => self.launch(*launch),
            ToStep::Run(program) => self.run_program(&program),
            ToStep::Signal(order) => self.signal(order),
            ToStep::Stop(stop) => match &mut self.running {
                Some(running) => running.stop(&stop),
                None => self.end_unstarted(Signal::TERM),
            },
            ToStep::Kill => match &mut self.running {
                Some(running) => running.kill(),
                None => self.end_unstarted(Signal::KILL),
            },
            ToStep::Notice(line) => {
                if let Some(running) = &mut self.running {
                    running.notice(&line);
                }
            }
            ToStep::OpenStream(number) => self.open_stream(number),
            ToStep::Sample(id) => {
                let usage = match &mut self.running {
                    Some(running) => running.usage_so_far(),
                    None => Usage::default(),
                };
                self.link.send(FromStep::Sampled(StepSample { id, usage }));
            }
            ToStep::Succeed(succession) => self.succeed(succession),
            // It ends the loop, and so never comes here.
            ToStep::Dismiss => {}
        }
    }

    fn succeed(&mut self, Succession { credentials, name }: Succession) {
        if let Some(mut running) = self.running.take() {
            running.dismiss();
        }
        self.paths = self.paths.renamed(&name);
        self.link.succeed(credentials);
        self.early_streams.clear();
        self.is_paused = false;
    }

    fn launch(&mut self, launch: Launch) {
        if !self.link.accept_start() {
            return;
        }
        if let Some(cause) = launch.damage {
            self.fail(cause);
        } else if transfer::has_plan(&launch) {
            self.inheritance = None;
            match InputFetch::begin(launch, &self.paths, self.link.credentials()) {
                Ok(fetch) => self.fetch = Some(fetch),
                Err(error) => self.fail(format!("cannot fetch the job's files: {error}")),
            }
        } else {
            self.start(launch);
        }
    }

    fn start_with_inputs(&mut self, fetch: InputFetch) {
        match fetch.finish() {
            // It was stopped meanwhile.
            _ if self.link.has_result() => {}
            Ok(Fetched { launch, executable, scratch }) => {
                self.paths.executable = executable;
                self.scratch = scratch;
                self.start(launch);
                if self.is_paused
                    && let Some(running) = &mut self.running
                {
                    running.signal(Signal::STOP);
                }
            }
            Err(error) => {
                let result = StepResult { lacks_room: error.lacks_room(), ..StepResult::unstarted(error.to_string()) };
                self.link.finish(&result);
            }
        }
    }

    fn start(&mut self, launch: Launch) {
        match RunningStep::new(launch, &self.paths) {
            Ok(running) => {
                self.running = Some(Box::new(running));
                for number in std::mem::take(&mut self.early_streams) {
                    self.open_stream(number);
                }
            }
            Err(error) => self.fail(error.to_string()),
        }
    }

    fn fail(&mut self, cause: String) {
        self.link.finish(&StepResult::unstarted(cause));
    }

    fn end_unstarted(&mut self, signal: Signal) {
        self.link.finish(&StepResult { exit: Exit::by_signal(signal.0), ..StepResult::default() });
    }

    fn run_program(&mut self, program: &SiteProgram) {
        if !self.link.accept_start() {
            return;
        }
        let outcome = match (&program.transfer, &program.removes) {
            (Some(order), _) => transfer::order::run(order, &program.environment, &self.paths.folder),
            (None, Some(tmp)) => job_tmp::remove(&tmp.folder),
            (None, None) if let Some(service) = program.serves => {
                crate::node_files::serve(service, &program.environment, &self.paths.folder, self.link.credentials())
            }
            (None, None) => site_program::run(program, &self.paths, &self.children),
        };
        self.link.conclude(FromStep::Ran(outcome));
    }

    fn signal(&mut self, order: StepSignal) {
        match &mut self.running {
            Some(running) if order.leaders_only => running.signal_leaders(order.signal),
            Some(running) => running.signal(order.signal),
            None if order.signal == Signal::STOP => self.is_paused = true,
            None if order.signal == Signal::CONT => self.is_paused = false,
            None => {}
        }
    }

    fn open_stream(&mut self, number: u64) {
        let Some(running) = &mut self.running else { return self.early_streams.push(number) };
        // If this fails compute has gone, and srun's connection with it; srun will ask again.
        if let Ok(connection) = self.link.open(Some(number)) {
            running.attach(connection);
        }
    }
}
