//! srun, and any sattach beside it, across their connections.

use std::collections::VecDeque;

use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use launch::stream::{CHUNK, Channel, Debt, Greeting, Item, Output, Window};

/// srun's session.
pub const SRUN: u64 = 0;
/// One more takes the place of the oldest. As many connections may be waiting for their greeting.
const MOST_WATCHERS: usize = 16;

struct Peer {
    session: u64,
    channel: Channel,
    connection: Option<Connection>,
    window: Window,
    debt: Debt,
    missed_output: bool,
}

pub struct Peers {
    /// srun comes first, whether or not it has attached.
    peers: Vec<Peer>,
    strangers: VecDeque<Connection>,
    /// For a watcher that comes late: the last of the output, and what has been announced.
    recent: VecDeque<Output>,
    recent_bytes: usize,
    announced: Vec<Item>,
    ended: bool,
}

impl Peer {
    fn new(session: u64, nodes: usize) -> Self {
        let (channel, window, debt) = (Channel::default(), Window::for_output(nodes), Debt::default());
        Self { session, channel, connection: None, window, debt, missed_output: false }
    }

    fn output(&mut self, output: Output, past_window: bool) {
        if past_window || self.window.is_open() {
            self.window.spend(output.bytes.len());
            self.channel.send(Item::Output(output));
        } else {
            self.missed_output = true;
        }
    }
}

impl Peers {
    pub fn new(nodes: usize) -> Self {
        let (strangers, recent, announced) = Default::default();
        Self { peers: vec![Peer::new(SRUN, nodes)], strangers, recent, recent_bytes: 0, announced, ended: false }
    }

    pub fn admit(&mut self, connection: Connection) {
        self.strangers.truncate(MOST_WATCHERS - 1);
        self.strangers.push_front(connection);
    }

    pub fn srun_is_attached(&self) -> bool {
        self.peers[0].connection.is_some()
    }

    pub fn srun_has_room(&self) -> bool {
        self.peers[0].window.is_open()
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        let connections = self.peers.iter().flat_map(|peer| &peer.connection).chain(&self.strangers);
        connections.for_each(|connection| connection.watch(watch));
    }

    /// Each item with the session that sent it.
    pub fn read(&mut self, ready: &Ready) -> Vec<(u64, Item)> {
        // Oldest first, so that a session ends up with its newest connection.
        for mut connection in std::mem::take(&mut self.strangers).into_iter().rev() {
            connection.fill(ready);
            match connection.take::<Greeting>() {
                Some(greeting) => self.greet(greeting.session, connection),
                None if connection.is_closed() => {}
                None => self.strangers.push_front(connection),
            }
        }
        let mut items = Vec::new();
        for peer in &mut self.peers {
            let Some(connection) = &mut peer.connection else { continue };
            for item in peer.channel.read(connection, ready).inspect_err(|_| connection.close()).unwrap_or_default() {
                match item {
                    Item::Credit(credit) => peer.window.refund(credit),
                    item => items.push((peer.session, item)),
                }
            }
            peer.connection.take_if(|connection| connection.is_closed());
        }
        items
    }

    fn greet(&mut self, session: u64, connection: Connection) {
        if self.peers.iter().all(|peer| peer.session != session) {
            if self.peers.len() > MOST_WATCHERS {
                let gone = self.peers.iter().skip(1).position(|peer| peer.connection.is_none());
                self.peers.remove(gone.unwrap_or(0) + 1);
            }
            let mut watcher = Peer::new(session, 1);
            self.recent.iter().for_each(|output| watcher.output(output.clone(), true));
            let history = self.announced.iter().cloned().chain(self.ended.then_some(Item::End(false)));
            history.for_each(|item| watcher.channel.send(item));
            self.peers.push(watcher);
        }
        if let Some(peer) = self.peers.iter_mut().find(|peer| peer.session == session) {
            peer.channel.reconnected();
            peer.connection = Some(connection);
        }
    }

    pub fn write(&mut self) {
        for peer in &mut self.peers {
            if let Some(connection) = &mut peer.connection {
                peer.channel.write(connection);
            }
        }
    }

    pub fn tell(&mut self, session: u64, item: Item) {
        if let Some(peer) = self.peers.iter_mut().find(|peer| peer.session == session) {
            peer.channel.send(item);
        }
    }

    /// To everyone, now or later.
    pub fn announce(&mut self, item: Item) {
        self.peers.iter_mut().for_each(|peer| peer.channel.send(item.clone()));
        self.announced.push(item);
    }

    /// Whoever has no room for it misses it, unless it is to go past their window.
    pub fn output(&mut self, output: Output, past_window: bool) {
        self.peers.iter_mut().for_each(|peer| peer.output(output.clone(), past_window));
        self.recent_bytes += output.bytes.len();
        self.recent.push_back(output);
        while self.recent_bytes > CHUNK || self.recent.len() > 1024 {
            self.recent_bytes -= self.recent.pop_front().map_or(self.recent_bytes, |oldest| oldest.bytes.len());
        }
    }

    /// The tasks have taken an item of input from this session.
    pub fn repay(&mut self, session: u64, bytes: usize) {
        if let Some(peer) = self.peers.iter_mut().find(|peer| peer.session == session) {
            peer.debt.add(bytes).into_iter().for_each(|credit| peer.channel.send(credit));
        }
    }

    pub fn end(&mut self) {
        self.ended = true;
        self.peers.iter_mut().for_each(|peer| peer.channel.send(Item::End(peer.missed_output)));
    }
}
