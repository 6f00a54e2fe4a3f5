//! A numbered step's streams: between its tasks on this node and srun.

mod inlets;
mod outlet;
mod peers;
mod plumbing;

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use inlets::Inlets;
use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use launch::stream::{Item, TaskEnd, WindowSize};
use outlet::Outlet;
use peers::{Peers, SRUN};

pub struct Relay {
    peers: Peers,
    inlets: Inlets,
    outlets: VecDeque<Outlet>,
    terminal: Option<OwnedFd>,
    size: WindowSize,
    started: bool,
    stopped: bool,
    /// srun has everything.
    released: bool,
}

impl Relay {
    pub fn new(nodes: usize) -> Self {
        let (inlets, outlets, size) = Default::default();
        let peers = Peers::new(nodes);
        Self { peers, inlets, outlets, terminal: None, size, started: false, stopped: false, released: false }
    }

    pub fn admit(&mut self, connection: Connection) {
        self.peers.admit(connection);
    }

    /// The tasks of a stopped step must not spend their grace waiting for an srun that has died.
    fn is_orphaned(&self) -> bool {
        self.stopped && !self.peers.srun_is_attached()
    }

    /// Whether the step's result may be reported, once it has one.
    pub fn is_done(&self) -> bool {
        self.released || self.is_orphaned()
    }

    fn may_read(&self, outlet: &Outlet) -> bool {
        outlet.file.is_some() || self.peers.srun_has_room() || self.is_orphaned()
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.peers.watch(watch);
        self.inlets.watch(watch);
        let readable = self.outlets.iter().filter(|outlet| self.may_read(outlet));
        readable.flat_map(|outlet| &outlet.pipe).for_each(|pipe| watch.read(pipe));
    }

    /// Deals with what concerns the streams, and returns the rest of what srun said.
    pub fn listen(&mut self, ready: &Ready) -> Vec<Item> {
        let mut rest = Vec::new();
        for (session, item) in self.peers.read(ready) {
            match item {
                Item::Input(_) if self.started && self.inlets.is_empty() => {
                    self.peers.tell(session, Item::InputClosed);
                }
                Item::Input(input) => self.inlets.push(session, input),
                Item::Resize(size) => self.terminal.iter().for_each(|terminal| crate::sys::resize(terminal, size)),
                _ if session != SRUN => {}
                Item::Unread(is_error) => {
                    self.outlets.retain(|outlet| outlet.is_error != is_error || outlet.file.is_some());
                }
                Item::Bye => self.released = true,
                Item::Start(size) => {
                    self.size = size;
                    rest.push(item);
                }
                item => rest.push(item),
            }
        }
        rest
    }

    /// The tasks have been plumbed, as far as they ever will be.
    pub fn start(&mut self) {
        self.started = true;
    }

    /// Moves what can be moved. Call it last in each turn.
    pub fn pump(&mut self, ready: &Ready) {
        if self.started {
            self.inlets.feed().into_iter().for_each(|(session, bytes)| self.peers.repay(session, bytes));
        }
        let mut served = 0;
        for at in 0..self.outlets.len() {
            if self.outlets[at].pipe.as_ref().is_some_and(|pipe| ready.has(pipe)) && self.may_read(&self.outlets[at]) {
                self.outlets[at].pass(&mut self.peers, false);
                served = at + 1;
            }
        }
        // Those that found the window shut go first next time.
        if !self.peers.srun_has_room() {
            self.outlets.rotate_left(served);
        }
        self.peers.write();
    }

    pub fn tell_srun(&mut self, item: Item) {
        self.peers.tell(SRUN, item);
    }

    pub fn notice(&mut self, line: &str) {
        self.peers.announce(Item::Notice(line.into()));
    }

    pub fn stop(&mut self) {
        self.stopped = true;
        self.peers.announce(Item::Stopping);
    }

    pub fn task_ended(&mut self, end: TaskEnd) {
        self.inlets.close(end.rank);
        self.outlets
            .iter_mut()
            .filter(|outlet| outlet.rank == end.rank)
            .for_each(|outlet| outlet.drain(&mut self.peers));
        self.peers.announce(Item::Ended(end));
    }

    /// No process is left.
    pub fn end(&mut self) {
        for mut outlet in self.outlets.drain(..) {
            outlet.drain(&mut self.peers);
            outlet.close();
        }
        self.peers.end();
    }
}
