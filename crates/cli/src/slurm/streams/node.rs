//! What the loop knows of the step on one node, whichever connection it has to it just now.

use std::io;
use std::os::unix::net::UnixStream;

use api::Attach;
use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use launch::stream::{Channel, Debt, Greeting, Item, Window};
use model::{NodeAllocation, Selector};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Running,
    /// All of its output and exits have come.
    Ended,
    /// It has been told that it may report, and is done once it has heard that.
    Released,
    /// There is nothing more to be had from it.
    Gone,
}

pub struct Node<'a> {
    /// The position of its component in the step.
    pub component: usize,
    pub allocation: &'a NodeAllocation,
    pub attach: Attach,
    pub step: Selector,
    /// The controller has recorded the end of its component.
    pub is_recorded: bool,
    pub stage: Stage,
    channel: Channel,
    connection: Option<Connection>,
    /// `None` where no task takes input.
    pub input: Option<Window>,
    debt: Debt,
    /// All of its tasks wait at a PMI barrier.
    pub at_barrier: bool,
    /// One of its tasks that has ended.
    pub ended_task: Option<u32>,
    has_connected: bool,
}

impl<'a> Node<'a> {
    pub fn new(
        component: usize,
        allocation: &'a NodeAllocation,
        attach: Attach,
        step: Selector,
        takes_input: bool,
    ) -> Self {
        let channel = Channel::default();
        let input = takes_input.then(Window::for_input);
        let debt = Debt::default();
        Self {
            component,
            allocation,
            attach,
            step,
            is_recorded: false,
            stage: Stage::Running,
            channel,
            connection: None,
            input,
            debt,
            at_barrier: false,
            ended_task: None,
            has_connected: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.stage == Stage::Gone || (self.stage == Stage::Released && self.channel.is_settled())
    }

    /// Its step has never been reached, and has not been given up either.
    pub fn is_unheard(&self) -> bool {
        self.stage == Stage::Running && !self.has_connected
    }

    pub fn connect(&mut self, stream: UnixStream, session: u64) -> io::Result<()> {
        stream.set_nonblocking(true)?;
        self.has_connected = true;
        self.connection.insert(Connection::new(stream.into())).put(&Greeting { session });
        self.channel.reconnected();
        Ok(())
    }

    /// Lost on a node whose tasks have ended.
    pub fn send(&mut self, item: Item) {
        if self.stage == Stage::Running {
            self.channel.send(item);
        }
    }

    pub fn release(&mut self) {
        if self.stage == Stage::Ended {
            self.channel.send(Item::Bye);
            self.stage = Stage::Released;
        }
    }

    pub fn abandon(&mut self) {
        self.stage = Stage::Gone;
        self.connection = None;
        self.input = None;
    }

    /// An item of its output has been written.
    pub fn repay(&mut self, bytes: usize) {
        if let Some(credit) = self.debt.add(bytes) {
            self.send(credit);
        }
    }

    pub fn watch<'w>(&'w self, watch: &mut Watch<'w>) {
        if let Some(connection) = &self.connection {
            connection.watch(watch);
        }
    }

    /// What has arrived, and whether the connection has just broken.
    pub fn read(&mut self, ready: &Ready) -> Result<(Vec<Item>, bool), launch::stream::OutOfStep> {
        let Some(connection) = &mut self.connection else { return Ok((Vec::new(), false)) };
        let items = self.channel.read(connection, ready)?;
        Ok((items, self.connection.take_if(|connection| connection.is_closed()).is_some()))
    }

    pub fn write(&mut self) {
        if let Some(connection) = &mut self.connection {
            self.channel.write(connection);
        }
    }
}
