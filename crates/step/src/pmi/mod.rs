//! PMI 1.1 and PMI-2, by which the tasks of an MPI program find one another. Each task inherits a socket to us.
//!
//! At a barrier, what this node's tasks have published goes to the other nodes by way of srun, so that every look-up
//! is answered here.

mod message;
mod requests;
mod space;

use std::cell::OnceCell;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use launch::stream::{Abort, Item};
use message::{Message, Version};
use model::environment::Environment;
use model::{NodeAllocation, Text};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use space::Space;

use crate::tasks::Tasks;

/// Shell scripts take the descriptors below this for their own.
const LOWEST_DESCRIPTOR: RawFd = 11;
/// A task that asks on and reads no answers is cut off.
const MOST_UNREAD: usize = 1 << 20;

/// With the request that is to be answered.
enum Waiting {
    Barrier(Message),
    Attribute(Message),
}

struct Task {
    rank: u32,
    /// Its line of the `--multi-prog` file.
    program: usize,
    connection: Option<Connection>,
    version: Version,
    waiting: Option<Waiting>,
    ended: bool,
}

pub struct Pmi {
    name: String,
    size: u32,
    shares: Vec<NodeAllocation>,
    mapping: OnceCell<Option<Vec<u8>>>,
    tasks: Vec<Task>,
    space: Space,
    node_space: Space,
    /// Holds the number that each task's socket gets.
    slot: OwnedFd,
    /// This node is at a barrier, and srun knows.
    arrived: bool,
    aborted: bool,
    for_srun: Vec<Item>,
}

/// An abort is a failure, whatever its code comes to in eight bits.
pub fn abort_by(rank: u32, code: Option<i64>, message: &[u8]) -> Item {
    let colon = if message.is_empty() { "" } else { ": " };
    let reason = format!("task {rank} aborted the step{colon}{}", Text::from(message).clipped(1024));
    Item::Abort(Abort { reason, status: Some(code.map_or(1, |code| u32::from(code as u8).max(1))) })
}

impl Task {
    fn answer(&mut self, answer: &Message, version: Version) {
        if let Some(connection) = &mut self.connection {
            connection.outbox.extend(answer.encode(version));
            connection.flush();
            if connection.outbox.len() > MOST_UNREAD {
                connection.close();
            }
        }
    }

    fn next_request(&mut self) -> Option<Message> {
        let connection = self.connection.as_mut()?;
        let (request, length) =
            Message::peel(self.version, &connection.inbox).inspect_err(|_| connection.close()).ok()??;
        connection.inbox.drain(..length);
        Some(request)
    }

    fn is_at_barrier(&self) -> bool {
        matches!(self.waiting, Some(Waiting::Barrier(_)))
    }
}

impl Pmi {
    pub fn new(launch: &Tasks) -> io::Result<Self> {
        let task = |&rank: &u32| {
            let program = launch.invocation.programs.iter().position(|line| line.ranks.contains(rank)).unwrap_or(0);
            Task { rank, program, connection: None, version: Version::One, waiting: None, ended: false }
        };
        Ok(Self {
            name: launch.name(),
            size: launch.go.step.allocation.task_count(),
            shares: launch.go.step.allocation.nodes.clone(),
            mapping: OnceCell::new(),
            tasks: launch.ranks.iter().map(task).collect(),
            space: Space::default(),
            node_space: Space::default(),
            slot: rustix::io::fcntl_dupfd_cloexec(io::stdin(), LOWEST_DESCRIPTOR)?,
            arrived: false,
            aborted: false,
            for_srun: Vec::new(),
        })
    }

    /// The task's end of its socket, and the number that it is to have there.
    pub fn connect(&mut self, local: usize) -> io::Result<(OwnedFd, RawFd)> {
        let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        self.tasks[local].connection = Some(Connection::new(ours));
        Ok((theirs, self.slot.as_raw_fd()))
    }

    pub fn variables(&self, local: usize) -> Environment {
        Environment::from_iter([
            ("PMI_FD", self.slot.as_raw_fd().to_string()),
            ("PMI_RANK", self.tasks[local].rank.to_string()),
            ("PMI_SIZE", self.size.to_string()),
            ("PMI_JOBID", self.name.clone()),
        ])
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        self.tasks.iter().flat_map(|task| &task.connection).for_each(|connection| connection.watch(watch));
    }

    pub fn advance(&mut self, ready: &Ready) {
        for at in 0..self.tasks.len() {
            if let Some(connection) = &mut self.tasks[at].connection {
                connection.flush();
                connection.fill(ready);
            }
            while let Some(request) = self.tasks[at].next_request() {
                self.serve(at, request);
            }
            self.tasks[at].connection.take_if(|connection| connection.is_closed());
        }
    }

    /// What srun has passed on from the other nodes.
    pub fn hear(&mut self, item: Item) {
        match item {
            Item::Keys(keys) => self.space.merge(keys),
            Item::Barrier if std::mem::take(&mut self.arrived) => self.release_barrier(),
            _ => {}
        }
    }

    pub fn take_for_srun(&mut self) -> Vec<Item> {
        std::mem::take(&mut self.for_srun)
    }

    pub fn task_ended(&mut self, local: usize) {
        self.tasks[local].ended = true;
        self.check_barrier();
    }

    fn check_barrier(&mut self) {
        if self.arrived || !self.tasks.iter().any(|task| task.is_at_barrier() && !task.ended) {
            return;
        }
        if let Some(gone) = self.tasks.iter().find(|task| task.ended && !task.is_at_barrier()) {
            let reason = format!("task {} has ended, and the others wait for it at a PMI barrier", gone.rank);
            self.abort(Item::Abort(Abort { reason, status: None }));
        } else if self.tasks.iter().all(Task::is_at_barrier) {
            let fresh = self.space.take_fresh();
            if self.shares.len() == 1 {
                return self.release_barrier();
            }
            self.for_srun.extend(fresh.into_iter().map(Item::Keys).chain([Item::Barrier]));
            self.arrived = true;
        }
    }

    fn abort(&mut self, item: Item) {
        if !std::mem::replace(&mut self.aborted, true) {
            self.for_srun.push(item);
        }
    }
}
