//! The loop: compute's orders on one side, and the running step on the other.

use std::io;

use model::{Exit, Signal, StepResult};
use nix::sys::signalfd::SignalFd;
use wire::to_step::Kind;
use wire::{Go, Invitation, StepSample, from_step};

use crate::link::Link;
use crate::running::Running;
use crate::transfer::{self, Arrival, Arrived, Scratch, courier};
use crate::{Site, errand};
use wire::watch::Watch;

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
    pub fn new(site: Site, invitation: Invitation, children: SignalFd) -> Self {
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
                if matches!(order, Kind::Dismiss(_)) {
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
                self.link.finish(&StepResult { is_sending: scratch.as_ref().map(|_| true), ..result.clone() });
                scratch.map(Scratch::send_in_background).transpose()?;
            }
        }
        Ok(())
    }

    fn start(&mut self, go: Go) {
        match Running::new(go, &self.site) {
            Ok(running) => {
                self.running = Some(Box::new(running));
                std::mem::take(&mut self.early_streams)
                    .into_iter()
                    .for_each(|number| self.obey(Kind::OpenStream(number)));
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
            Err(unfetched) => self.link.finish(&StepResult {
                lacks_room: Some(unfetched.lacks_room),
                ..StepResult::unstarted(unfetched.cause)
            }),
        }
    }

    fn obey(&mut self, order: Kind) {
        let ended_by = |signal: Signal| StepResult { exit: Exit::by_signal(signal.0), ..StepResult::default() };
        match (order, &mut self.running) {
            (Kind::Go(Go { damage: Some(cause), .. }), _) if self.link.accept_go() => self.fail(cause),
            (Kind::Go(go), _) if self.link.accept_go() => match transfer::has_plan(&go) {
                false => self.start(go),
                true => match Arrival::begin(go, &self.site, self.link.invitation()) {
                    Ok(arrival) => self.arrival = Some(arrival),
                    Err(error) => self.fail(format!("cannot fetch the job's files: {error}")),
                },
            },
            (Kind::Run(program), _) if self.link.accept_go() => {
                self.link.conclude(from_step::Kind::Ran(match &program.consignment {
                    Some(consignment) => courier::run(consignment, &program.environment, &self.site.folder),
                    None => errand::run(&program, &self.site, &self.children),
                }))
            }
            (Kind::Signal(order), None) if [Signal::STOP, Signal::CONT].contains(&order.signal) => {
                self.is_paused = order.signal == Signal::STOP
            }
            (Kind::Signal(order), Some(running)) => running.signal(order.signal, order.leaders_only),
            (Kind::Stop(stop), Some(running)) => running.stop(&stop),
            (Kind::Stop(_), None) => self.link.finish(&ended_by(Signal::TERM)),
            (Kind::Kill(_), Some(running)) => running.kill(),
            (Kind::Kill(_), None) => self.link.finish(&ended_by(Signal::KILL)),
            // If this fails compute has gone, and srun's connection with it; srun will ask again.
            (Kind::OpenStream(number), Some(running)) => {
                self.link.open(Some(number)).into_iter().for_each(|connection| running.admit(connection));
            }
            (Kind::OpenStream(number), None) => self.early_streams.push(number),
            (Kind::Sample(id), running) => {
                let usage = running.as_mut().map(|running| running.usage_so_far()).unwrap_or_default();
                self.link.send(from_step::Kind::Sampled(StepSample { id, usage }));
            }
            _ => {}
        }
    }
}
