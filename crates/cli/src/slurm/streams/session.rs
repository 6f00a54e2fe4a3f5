//! The loop between this command and the step on each of its nodes.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use api::{Attach, Grant};
use ipc::watch::{Ready, Watch};
use launch::stream::{Input, Item, OpenMode, Route, Window, WindowSize};
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use model::grammar::pattern::{self, PatternValues};
use model::{Invocation, Refusal, RefusalKind, Text};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::background;
use super::events::{Event, Events};
use super::input::Reader;
use super::node::{Node, Stage};
use super::output::{Destination, Writer};
use super::task_exits::{self, TaskExits};
use super::termination::Termination;
use super::x11::Forwarder;
use crate::terminal::Raw;
use crate::{Error, Failure, sys};

/// A file for a step's streams that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    #[error("Could not open {stream} file {path}: {cause}")]
    NotOpened { stream: &'static str, path: Text, cause: io::Error },
}

impl Failure for StreamError {}

/// A step that is over sooner than this costs the controller no further request.
const QUICK: Duration = Duration::from_secs(1);
const REATTACH_PAUSE: Duration = Duration::from_millis(20);
/// After the recorded end, how long a node may be silent before what it has not sent is taken to be lost.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Launcher,
    /// With its session.
    Watcher(u64),
}

impl Role {
    fn command(self) -> &'static str {
        if self == Self::Launcher { "srun" } else { "sattach" }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    AwaitRecord,
    /// The end of the wait for the nodes' remaining output.
    Silence,
    Report,
    /// `--kill-on-bad-exit`
    Terminate,
    Grace,
    /// `--wait`
    Stragglers,
    /// The end of the wait for the controller to hear of a cancellation.
    Release,
    /// The end of the wait for a reader, after being told to go.
    Leave,
}

pub struct Session<'a> {
    pub grant: &'a Grant,
    pub invocation: &'a Invocation,
    pub role: Role,
    pub events: Events,
    /// Of all components.
    pub nodes: Vec<Node<'a>>,
    pub writer: Writer,
    pub exits: TaskExits,
    pub termination: Termination,
    pub timers: BTreeMap<Timer, Instant>,
    /// Something was lost, so the status is not zero.
    faulty: bool,
    /// The reader of a stream has gone, so SIGPIPE is no news.
    pub unread: bool,
    reader: Option<Reader>,
    /// With `--x11`.
    x11: Option<Forwarder>,
    input_rank: Option<u32>,
    draining: bool,
    drained: bool,
    _raw: Option<Raw>,
}

/// The files that srun opens for standard input, output and error.
fn open_files(grant: &Grant, invocation: &Invocation, tasks: u32) -> Result<[Option<File>; 3], Error> {
    let values =
        PatternValues { user: &invocation.user_name.0, node: None, node_index: 0, step: grant.step.id, rank: 0 };
    let folder = invocation.work_dir.as_ref().unwrap_or(&grant.job.spec.options.work_dir).as_path();
    let routes = Route::of_streams(invocation, tasks);
    let open = |stream: usize, name: &'static str| {
        let Route::SrunFile(given) = routes[stream] else { return Ok(None) };
        let path = folder.join(pattern::expand(given, &grant.job, &values).as_path());
        // A missing working folder must fail the step, and not be made along with the output's.
        let folder_is_there = || if path.starts_with(folder) { folder.metadata().map(drop) } else { Ok(()) };
        let opened = match stream {
            0 => File::open(&path),
            _ => folder_is_there().and_then(|()| OpenMode::of(invocation.append, &grant.job, given).open(&path)),
        };
        opened
            .map(Some)
            .map_err(|cause| Error::from(StreamError::NotOpened { stream: name, path: Text::from(path), cause }))
    };
    Ok([open(0, "stdin")?, open(1, "stdout")?, open(2, "stderr")?])
}

fn nodes_of<'a>(component: usize, grant: &'a Grant, invocation: &Invocation, tasks: u32) -> Vec<Node<'a>> {
    let [input, ..] = Route::of_streams(invocation, tasks);
    let step = model::Selector { step: Some(grant.step.id), ..model::Selector::of(grant.job.id) };
    let mut nodes = Vec::new();
    for (allocation, address) in grant.step.allocation.nodes.iter().zip(&grant.addresses) {
        let attach = Attach { address: address.clone(), ticket: grant.ticket.clone() };
        let takes_input = allocation.tasks.iter().any(|rank| input.is_relayed(rank));
        nodes.push(Node::new(component, allocation, attach, step.clone(), takes_input));
    }
    nodes
}

impl<'a> Session<'a> {
    pub fn open(grant: &'a Grant, invocations: &[&'a Invocation], role: Role) -> Result<Self, Error> {
        let invocation = invocations[0];
        let tasks = grant.step.world().task_count();
        let mut input_file = None;
        let mut destinations = Vec::new();
        let mut nodes = Vec::new();
        for (component, (grant, &invocation)) in grant.components().zip(invocations).enumerate() {
            let [input, output, errors] = open_files(grant, invocation, tasks)?;
            input_file = input_file.or(input);
            destinations.push(Destination { invocation, files: [output, errors] });
            nodes.extend(nodes_of(component, grant, invocation, tasks));
        }
        let x11 = invocations.iter().find_map(|each| each.x11).map(|_| Forwarder::open()).transpose()?;
        let events = Events::new()?;
        let sender = &events.sender;
        let [input, ..] = Route::of_streams(invocation, tasks);
        if nodes.len() > 100 {
            // Each node takes a descriptor, and the usual soft limit is a thousand.
            let limit = getrlimit(Resource::Nofile);
            let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        }
        for (at, node) in nodes.iter().enumerate() {
            background::attach(sender, node.attach.clone(), node.step.clone(), at, Duration::ZERO)?;
        }

        let signals = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH];
        // `nohup srun` means what it says.
        background::catch(sender, signals.into_iter().filter(|&signal| signal != SIGHUP || !sys::is_ignored(SIGHUP)))?;
        let raw = invocation.pty.then(Raw::enter).flatten();
        let size = invocation.pty.then(|| sys::window_size().unwrap_or(WindowSize { rows: 24, columns: 80 }));
        let opening =
            if role == Role::Launcher { Some(Item::Start(size.unwrap_or_default())) } else { size.map(Item::Resize) };
        for node in nodes.iter_mut() {
            for item in opening.iter() {
                node.send(item.clone());
            }
        }
        let takes_input = nodes.iter().any(|node| node.input.is_some());
        Ok(Self {
            reader: takes_input.then(|| Reader::start(sender, input_file)).transpose()?,
            writer: Writer::start(sender, role.command(), destinations, tasks, raw.is_some())?,
            input_rank: if let Route::Task(rank) = input { Some(rank) } else { None },
            timers: [(Timer::AwaitRecord, Instant::now() + QUICK)].into(),
            exits: TaskExits::default(),
            termination: Termination::default(),
            faulty: false,
            unread: false,
            draining: false,
            drained: false,
            _raw: raw,
            x11,
            grant,
            invocation,
            role,
            events,
            nodes,
        })
    }

    pub fn run(mut self) -> Result<u8, Error> {
        while !(self.termination.leaving || self.drained && self.nodes.iter().all(Node::is_done)) {
            self.settle();
            let mut watch = Watch::default();
            self.events.watch(&mut watch);
            for node in &self.nodes {
                node.watch(&mut watch);
            }
            if let Some(x11) = &self.x11 {
                x11.watch(&mut watch);
            }
            for &due in self.timers.values() {
                watch.until(due);
            }
            let ready = watch.wait()?;
            for event in self.events.take(&ready) {
                self.handle(event)?;
            }
            for at in 0..self.nodes.len() {
                self.listen(at, &ready)?;
            }
            if let Some(x11) = &mut self.x11 {
                x11.advance(&ready, &mut self.nodes);
            }
            let now = Instant::now();
            for (timer, _) in self.timers.extract_if(.., |_, due| *due <= now).collect::<Vec<_>>() {
                self.ring(timer)?;
            }
        }
        Ok(self.termination.status.unwrap_or(self.exits.status()).max(self.faulty.into()))
    }

    /// Does what the state now allows, before the loop waits again.
    fn settle(&mut self) {
        let windows = || self.nodes.iter().flat_map(|node| &node.input);
        if let Some(reader) =
            self.reader.as_mut().filter(|_| windows().next().is_some() && windows().all(Window::is_open))
        {
            reader.ask();
        }
        // A step that reported before the controller knew of its cancellation would be recorded as having failed.
        if !self.timers.contains_key(&Timer::Release) {
            for node in &mut self.nodes {
                node.release();
            }
        }
        for node in &mut self.nodes {
            node.write();
        }
        self.hasten();
        if self.is_over() && !std::mem::replace(&mut self.draining, true) {
            self.report();
            self.writer.drain();
        }
    }

    /// No node has anything more to say.
    pub fn is_over(&self) -> bool {
        self.nodes.iter().all(|node| node.stage != Stage::Running)
    }

    pub fn say(&self, message: impl Display) {
        self.writer.say(format!("{}: {message}", self.role.command()));
    }

    /// Unless `--quiet`.
    pub fn inform(&self, message: impl Display) {
        if !self.invocation.quiet {
            self.say(message);
        }
    }

    pub fn report(&mut self) {
        self.timers.remove(&Timer::Report);
        for line in self.exits.take_report().iter() {
            self.say(line);
        }
    }

    pub fn broadcast(&mut self, item: &Item) {
        for node in &mut self.nodes {
            node.send(item.clone());
        }
    }

    /// Unless it is running already.
    pub fn start_timer(&mut self, timer: Timer, wait: Duration) {
        self.timers.entry(timer).or_insert_with(|| Instant::now() + wait);
    }

    fn handle(&mut self, event: Event) -> Result<(), Error> {
        match event {
            Event::Attached { node, outcome } => self.attached(node, outcome)?,
            Event::Input(bytes) => self.pass_input(bytes),
            Event::Written { node, bytes } => self.nodes[node].repay(bytes),
            Event::Unread { is_error } => self.close_output(is_error),
            Event::WriteFailed => self.faulty = true,
            Event::Drained => self.drained = true,
            Event::Signal(signal) => self.signalled(signal)?,
            Event::WasStopping(false) => self.force_termination()?,
            Event::Cancelled => drop(self.timers.remove(&Timer::Release)),
            Event::Recorded(component) => {
                for node in self.nodes.iter_mut().filter(|node| node.component == component) {
                    node.is_recorded = true;
                }
                self.timers.insert(Timer::Silence, Instant::now() + SILENCE_TIMEOUT);
            }
            Event::WasStopping(true) => {}
        }
        Ok(())
    }

    fn ring(&mut self, timer: Timer) -> io::Result<()> {
        match timer {
            Timer::AwaitRecord => {
                for (component, grant) in self.grant.components().enumerate() {
                    background::await_record(&self.events.sender, grant, component)?;
                }
            }
            Timer::Silence => {
                for at in 0..self.nodes.len() {
                    if self.nodes[at].is_recorded {
                        self.lose(at, "the step has ended, and the node is silent")?;
                    }
                }
            }
            Timer::Report => self.report(),
            Timer::Terminate => self.terminate()?,
            Timer::Grace => self.kill(),
            Timer::Stragglers => self.end_stragglers()?,
            Timer::Release => {}
            Timer::Leave => (self.termination.leaving, self.faulty) = (true, true),
        }
        Ok(())
    }

    fn attached(&mut self, at: usize, outcome: Result<UnixStream, api::Error>) -> io::Result<()> {
        let session = if let Role::Watcher(session) = self.role { session } else { 0 };
        match outcome {
            _ if self.nodes[at].is_done() => Ok(()),
            Ok(stream) => self.nodes[at].connect(stream, session),
            Err(api::Error::Refused(refusal)) if refusal.kind == RefusalKind::AlreadyDone => {
                self.lose(at, "the step is no longer on the node")
            }
            Err(api::Error::Refused(refusal))
                if refusal.kind == RefusalKind::StepNotStarted && self.nodes[at].is_unheard() =>
            {
                self.refused(at, &refusal)
            }
            Err(error) => self.lose(at, error),
        }
    }

    /// The node has started no task, so there is neither a status nor any output to miss.
    fn refused(&mut self, at: usize, cause: &Refusal) -> io::Result<()> {
        self.faulty = true;
        self.nodes[at].abandon();
        self.say(format_args!("error: {}: {cause}", self.nodes[at].allocation.node));
        self.cancel(false)
    }

    /// Gives up on a node, and on the step if that leaves it short of tasks.
    fn lose(&mut self, at: usize, why: impl Display) -> io::Result<()> {
        let was_running = self.nodes[at].stage == Stage::Running;
        self.nodes[at].abandon();
        if !was_running {
            return Ok(());
        }
        self.faulty = true;
        self.report();
        let allocation = self.nodes[at].allocation;
        let lost = "output may have been lost";
        match self.exits.running(allocation) {
            ranks if ranks.is_empty() => self.say(format_args!("error: {}: {lost}: {why}", allocation.node)),
            ranks => self.say(format_args!(
                "error: {}: {}: no exit status, and {lost}: {why}",
                allocation.node,
                task_exits::tasks(&ranks)
            )),
        }
        if self.grant.step.spec.no_kill { Ok(()) } else { self.cancel(false) }
    }

    fn pass_input(&mut self, bytes: Vec<u8>) {
        if let Some(reader) = &mut self.reader {
            reader.arrived(&bytes);
        }
        // The end of a watcher's input is not the end of srun's.
        if bytes.is_empty() && self.role != Role::Launcher {
            return;
        }
        for node in &mut self.nodes {
            if let Some(window) = &mut node.input {
                window.spend(bytes.len());
                node.send(Item::Input(Input { bytes: bytes.clone(), rank: self.input_rank }));
            }
        }
    }

    /// The tasks get SIGPIPE when they next write, as they would with no srun between them and the reader.
    fn close_output(&mut self, is_error: bool) {
        self.unread = true;
        self.termination.leaving |= self.role != Role::Launcher;
        self.broadcast(&Item::Unread(is_error));
    }

    fn listen(&mut self, at: usize, ready: &Ready) -> io::Result<()> {
        let (items, broken) = match self.nodes[at].read(ready) {
            Ok(heard) => heard,
            Err(fault) => return self.lose(at, fault),
        };
        if let Some(due) =
            self.timers.get_mut(&Timer::Silence).filter(|_| self.nodes[at].is_recorded && !items.is_empty())
        {
            *due = Instant::now() + SILENCE_TIMEOUT;
        }
        for item in items {
            self.hear(at, item)?;
        }
        if broken && !self.nodes[at].is_done() {
            let Node { attach, step, .. } = &self.nodes[at];
            background::attach(&self.events.sender, attach.clone(), step.clone(), at, REATTACH_PAUSE)?;
        }
        Ok(())
    }

    fn hear(&mut self, at: usize, item: Item) -> io::Result<()> {
        let node = &mut self.nodes[at];
        match item {
            Item::Output(output) => self.writer.output(node.component, at, output),
            Item::Notice(line) => self.writer.notice(node.component, Text::from(line).to_string()),
            Item::Credit(credit) => {
                if let Some(window) = &mut node.input {
                    window.refund(credit);
                }
            }
            Item::InputClosed => node.input = None,
            Item::Ended(end) => {
                node.ended_task = Some(end.rank);
                self.task_ended(at, &end);
                self.check_barrier()?;
            }
            Item::Tunnel(item) => {
                if let Some(Err(error)) = self.x11.as_mut().map(|x11| x11.receive(at, item)) {
                    self.say(format_args!("error: {error}"));
                }
            }
            Item::Stopping => self.stopping(),
            Item::Abort(abort) => self.abort(&abort.reason, abort.status)?,
            Item::Keys(_) => {
                let others = self.nodes.iter_mut().enumerate().filter(|(other, _)| *other != at);
                for (_, other) in others {
                    other.send(item.clone());
                }
            }
            Item::Barrier => {
                node.at_barrier = true;
                self.check_barrier()?;
            }
            Item::End(missed) => {
                node.stage = Stage::Ended;
                node.input = None;
                self.report();
                if missed {
                    self.faulty = true;
                    let node = &self.nodes[at].allocation.node;
                    self.say(format_args!(
                        "error: {node}: some output was dropped, as it could not be delivered in time"
                    ));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check_barrier(&mut self) -> io::Result<()> {
        let late = || self.nodes.iter().filter(|node| !node.at_barrier);
        match late().find_map(|node| node.ended_task) {
            None if late().next().is_none() => {
                for node in &mut self.nodes {
                    node.at_barrier = false;
                }
                self.broadcast(&Item::Barrier);
            }
            Some(rank) if self.nodes.iter().any(|node| node.at_barrier) && !self.termination.is_ending() => {
                self.abort(&format!("task {rank} has ended, and the others wait for it at a PMI barrier"), None)?;
            }
            _ => {}
        }
        Ok(())
    }
}
