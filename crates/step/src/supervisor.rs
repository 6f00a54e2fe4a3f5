//! The loop: compute's orders on one side, and the running step on the other.

use std::io;

use ipc::watch::Watch;
use launch::{FromStep, Launch, StepCredentials, StepSample, ToStep};
use model::{Exit, Signal, StepResult};
use nix::sys::signalfd::SignalFd;

use crate::link::Link;
use crate::running::Running;
use crate::transfer::{self, Arrival, Arrived, Scratch, courier};
use crate::{Site, errand};

pub struct Supervisor {
    site: Site,
    link: Link,
    children: SignalFd,
    running: Option<Box<Running>>,
    /// Those that were asked for before `go`.
    early_streams: Vec<u64>,
    arrival: Option<Arrival>,
    /// The job was suspended while its inputs were arriving.
    is_paused: bool,
    scratch: Option<Scratch>,
}

impl Supervisor {
    pub fn new(site: Site, invitation: StepCredentials, children: SignalFd) -> Self {
        Self {
            site,
            link: Link::new(invitation),
            children,
            running: None,
            early_streams: Vec::new(),
            arrival: None,
            is_paused: false,
            scratch: None,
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
            let mut watch = Watch::default();
            watch.read(&self.children);
            self.link.watch(&mut watch);
            self.running.iter().for_each(|running| running.watch(&mut watch));
            self.arrival.iter().for_each(|arrival| watch.read(&arrival.done));
            let ready = watch.wait()?;

            let child_ended = ready.has(&self.children) && self.children.read_signal()?.is_some();
            for order in self.link.advance(&ready) {
                if matches!(order, ToStep::Dismiss) {
                    return Ok(());
                }
                self.obey(order);
            }
            if let Some(arrival) = self.arrival.take_if(|arrival| ready.has(&arrival.done)) {
                self.unpack(arrival.finish());
            }
            if let Some(result) = self.running.as_mut().and_then(|running| running.advance(&ready, child_ended)) {
                // The job ends when its script does, however long its outputs then take.
                let scratch = self.scratch.take();
                self.link.finish(&StepResult { is_sending: scratch.is_some(), ..result.clone() });
                scratch.map(Scratch::send_in_background).transpose()?;
            }
        }
        Ok(())
    }

    fn start(&mut self, go: Launch) {
        match Running::new(go, &self.site) {
            Ok(running) => {
                self.running = Some(Box::new(running));
                std::mem::take(&mut self.early_streams)
                    .into_iter()
                    .for_each(|number| self.obey(ToStep::OpenStream(number)));
            }
            Err(error) => self.fail(error.to_string()),
        }
    }

    fn fail(&mut self, cause: String) {
        self.link.finish(&StepResult::unstarted(cause))
    }

    fn unpack(&mut self, arrived: Result<Arrived, crate::transfer::Unfetched>) {
        match arrived {
            // It was stopped meanwhile.
            _ if self.link.has_result() => {}
            Ok(Arrived { go, executable, scratch }) => {
                (self.site.executable, self.scratch) = (executable, scratch);
                self.start(go);
                self.running
                    .iter_mut()
                    .filter(|_| self.is_paused)
                    .for_each(|running| running.signal(Signal::STOP, false));
            }
            Err(unfetched) => self
                .link
                .finish(&StepResult { lacks_room: unfetched.lacks_room, ..StepResult::unstarted(unfetched.cause) }),
        }
    }

    fn obey(&mut self, order: ToStep) {
        let ended_by = |signal: Signal| StepResult { exit: Exit::by_signal(signal.0), ..StepResult::default() };
        match (order, &mut self.running) {
            (ToStep::Launch(launch), _) if self.link.accept_go() => match launch.damage {
                Some(cause) => self.fail(cause),
                None if transfer::has_plan(&launch) => {
                    match Arrival::begin(*launch, &self.site, self.link.invitation()) {
                        Ok(arrival) => self.arrival = Some(arrival),
                        Err(error) => self.fail(format!("cannot fetch the job's files: {error}")),
                    }
                }
                None => self.start(*launch),
            },
            (ToStep::Run(program), _) if self.link.accept_go() => {
                self.link.conclude(FromStep::Ran(match &program.transfer {
                    Some(consignment) => courier::run(consignment, &program.environment, &self.site.folder),
                    None => errand::run(&program, &self.site, &self.children),
                }))
            }
            (ToStep::Signal(order), None) if [Signal::STOP, Signal::CONT].contains(&order.signal) => {
                self.is_paused = order.signal == Signal::STOP
            }
            (ToStep::Signal(order), Some(running)) => running.signal(order.signal, order.leaders_only),
            (ToStep::Stop(stop), Some(running)) => running.stop(&stop),
            (ToStep::Stop(_), None) => self.link.finish(&ended_by(Signal::TERM)),
            (ToStep::Kill, Some(running)) => running.kill(),
            (ToStep::Kill, None) => self.link.finish(&ended_by(Signal::KILL)),
            // If this fails compute has gone, and srun's connection with it; srun will ask again.
            (ToStep::OpenStream(number), Some(running)) => {
                self.link.open(Some(number)).into_iter().for_each(|connection| running.admit(connection));
            }
            (ToStep::OpenStream(number), None) => self.early_streams.push(number),
            (ToStep::Sample(id), running) => {
                let usage = running.as_mut().map(|running| running.usage_so_far()).unwrap_or_default();
                self.link.send(FromStep::Sampled(StepSample { id, usage }));
            }
            _ => {}
        }
    }
}
