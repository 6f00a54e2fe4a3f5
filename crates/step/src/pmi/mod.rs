//! PMI 1.1 and PMI-2, by which the tasks of an MPI program find one another. Each task inherits a socket to us.
//!
//! At a barrier, what this node's tasks have published goes to the other nodes by way of srun, so that every look-up
//! is answered here.

mod kvs;
mod message;
mod requests;

use std::cell::OnceCell;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use ipc::connection::Connection;
use ipc::watch::{Ready, Watch};
use kvs::KeyValueSpace;
use launch::Launch;
use launch::stream::{Abort, Item};
use message::{Message, Version};
use model::environment::Environment;
use model::{NodeAllocations, Program, Text};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

use crate::local_step::LocalStep;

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
    /// Its line of the `--multi-prog` file, or its component.
    program: usize,
    connection: Option<Connection>,
    version: Version,
    waiting: Option<Waiting>,
    ended: bool,
}

pub struct Pmi {
    name: String,
    size: u32,
    allocations: NodeAllocations,
    mapping: OnceCell<Option<Vec<u8>>>,
    tasks: Vec<Task>,
    space: KeyValueSpace,
    node_space: KeyValueSpace,
    /// Holds the number that each task's socket gets.
    reserved_descriptor: OwnedFd,
    /// All of this node's tasks are at a barrier, and srun has been told.
    waits_for_other_nodes: bool,
    has_aborted: bool,
    for_srun: Vec<Item>,
}

/// An abort is a failure, whatever its code comes to in eight bits.
pub fn abort_by(rank: u32, code: Option<i64>, message: &[u8]) -> Item {
    let colon = if message.is_empty() { "" } else { ": " };
    let reason = format!("task {rank} aborted the step{colon}{}", Text::from(message).clipped(1024));
    Item::Abort(Abort { reason, status: Some(code.map_or(1, |code| u32::from(code as u8).max(1))) })
}

/// `7.0`, and the same in all components of a heterogeneous step.
pub fn world_name(launch: &Launch) -> String {
    let first = launch.step.spec.world.first();
    let (job, step) = first.map_or((launch.job.id, launch.step.id), |part| (part.job, part.step));
    format!("{job}.{step}")
}

/// For MPI_APPNUM.
pub fn program_number(launch: &Launch, programs: &[Program], rank: u32) -> usize {
    let line = || programs.iter().position(|line| line.ranks.contains(rank));
    launch.step.component_of(rank).or_else(line).unwrap_or(0)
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
        let Ok(parsed) = Message::parse_first(self.version, &connection.inbox) else {
            connection.close();
            return None;
        };
        let (request, length) = parsed?;
        connection.inbox.drain(..length);
        Some(request)
    }

    fn is_at_barrier(&self) -> bool {
        matches!(self.waiting, Some(Waiting::Barrier(_)))
    }
}

impl Pmi {
    pub fn new(step: &LocalStep) -> io::Result<Self> {
        let task = |&rank: &u32| {
            let program = program_number(&step.launch, &step.invocation.programs, rank);
            Task { rank, program, connection: None, version: Version::One, waiting: None, ended: false }
        };
        Ok(Self {
            name: world_name(&step.launch),
            size: step.task_count(),
            allocations: step.launch.step.world().into_owned().nodes,
            mapping: OnceCell::new(),
            tasks: step.ranks.iter().map(task).collect(),
            space: KeyValueSpace::default(),
            node_space: KeyValueSpace::default(),
            reserved_descriptor: rustix::io::fcntl_dupfd_cloexec(io::stdin(), LOWEST_DESCRIPTOR)?,
            waits_for_other_nodes: false,
            has_aborted: false,
            for_srun: Vec::new(),
        })
    }

    /// The task's end of its socket, and the number that it is to have there.
    pub fn connect(&mut self, local: usize) -> io::Result<(OwnedFd, RawFd)> {
        let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        rustix::io::ioctl_fionbio(&ours, true)?;
        self.tasks[local].connection = Some(Connection::new(ours));
        Ok((theirs, self.reserved_descriptor.as_raw_fd()))
    }

    pub fn variables(&self, local: usize) -> Environment {
        Environment::from_iter([
            ("PMI_FD", self.reserved_descriptor.as_raw_fd().to_string()),
            ("PMI_RANK", self.tasks[local].rank.to_string()),
            ("PMI_SIZE", self.size.to_string()),
            ("PMI_JOBID", self.name.clone()),
        ])
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        for connection in self.tasks.iter().flat_map(|task| &task.connection) {
            connection.watch(watch);
        }
    }

    pub fn advance(&mut self, ready: &Ready) {
        for local in 0..self.tasks.len() {
            if let Some(connection) = &mut self.tasks[local].connection {
                connection.flush();
                connection.fill(ready);
            }
            while let Some(request) = self.tasks[local].next_request() {
                self.serve(local, request);
            }
            if self.tasks[local].connection.as_ref().is_some_and(Connection::is_closed) {
                self.tasks[local].connection = None;
            }
        }
    }

    /// What srun has passed on from the other nodes.
    pub fn receive(&mut self, item: Item) {
        match item {
            Item::Keys(keys) => self.space.merge(keys),
            Item::Barrier if self.waits_for_other_nodes => {
                self.waits_for_other_nodes = false;
                self.release_barrier();
            }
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
        if self.waits_for_other_nodes || !self.tasks.iter().any(|task| task.is_at_barrier() && !task.ended) {
            return;
        }
        if let Some(gone) = self.tasks.iter().find(|task| task.ended && !task.is_at_barrier()) {
            let reason = format!("task {} has ended, and the others wait for it at a PMI barrier", gone.rank);
            self.abort(Item::Abort(Abort { reason, status: None }));
        } else if self.tasks.iter().all(Task::is_at_barrier) {
            let unsent = self.space.take_unsent();
            if self.allocations.len() == 1 {
                return self.release_barrier();
            }
            self.for_srun.extend(unsent.into_iter().map(Item::Keys).chain([Item::Barrier]));
            self.waits_for_other_nodes = true;
        }
    }

    fn abort(&mut self, item: Item) {
        if !self.has_aborted {
            self.has_aborted = true;
            self.for_srun.push(item);
        }
    }
}
