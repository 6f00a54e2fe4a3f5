//! The connections to a job's nodes, and one file's way over them. A node whose connection breaks, as when a daemon
//! restarts, is sent the file again.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::os::unix::net::UnixStream;
use std::thread;

use api::{Attach, Client, NodeAccess, NodeAddress};
use launch::{FileAnswer, FileBlock, FileFault, FileOrder, NewFile};
use model::{RefusalKind, Selector};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::BroadcastError;
use super::options::Sending;
use crate::Error;

const MOST_TRIES: u32 = 4;
/// How many nodes are connected to at a time.
const CONNECTING: usize = 32;

pub struct Sender<'a> {
    job: &'a Selector,
    sending: &'a Sending,
    nodes: Vec<Node>,
}

struct Node {
    address: NodeAddress,
    /// An error while it is not connected.
    stream: io::Result<UnixStream>,
    has_file: bool,
}

impl Node {
    fn write(&mut self, framed: &[u8]) {
        if let Ok(stream) = &mut self.stream
            && let Err(error) = stream.write_all(framed)
        {
            self.stream = Err(error);
        }
    }

    /// Nothing if the connection has broken.
    fn answer(&mut self) -> Option<FileAnswer> {
        let answer = FileAnswer::read(self.stream.as_ref().ok()?);
        answer.map_err(|error| self.stream = Err(error)).ok()
    }
}

impl<'a> Sender<'a> {
    pub fn new(job: &'a Selector, NodeAccess { nodes }: NodeAccess, sending: &'a Sending) -> Self {
        // Each node takes a descriptor, and the usual soft limit is a thousand.
        let limit = getrlimit(Resource::Nofile);
        if nodes.len() > 100 {
            let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        }
        let node = |address| Node { address, stream: Err(ErrorKind::NotConnected.into()), has_file: false };
        Self { job, sending, nodes: nodes.into_iter().map(node).collect() }
    }

    /// `new` is given a node's name.
    pub fn send(&mut self, file: &File, new: &dyn Fn(&str) -> NewFile) -> Result<(), Error> {
        for node in &mut self.nodes {
            node.has_file = false;
        }
        let mut tries = 0;
        loop {
            self.connect()?;
            self.try_once(file, &|node| NewFile { is_repeated: tries > 0, ..new(node) })?;
            tries += 1;
            let is_silent = |error: &io::Error| error.kind() == ErrorKind::WouldBlock;
            for node in self.nodes.iter().filter(|node| !node.has_file) {
                let cause = match &node.stream {
                    Err(error) if is_silent(error) => io::Error::other("it has been silent for longer than --timeout"),
                    Err(error) if tries == MOST_TRIES => io::Error::other(format!("the connection broke: {error}")),
                    _ => continue,
                };
                return Err(BroadcastError::Unreachable { node: node.address.name.clone(), cause: cause.into() }.into());
            }
            if self.nodes.iter().all(|node| node.has_file) {
                return Ok(());
            }
        }
    }

    fn try_once(&mut self, mut file: &File, new: &dyn Fn(&str) -> NewFile) -> Result<(), Error> {
        let mut nodes: Vec<&mut Node> = self.nodes.iter_mut().filter(|node| !node.has_file).collect();
        for node in &mut nodes {
            node.write(&FileOrder::Begin(new(&node.address.name)).framed()?);
        }
        hear_all(&mut nodes, new)?;
        file.rewind()?;
        while nodes.iter().any(|node| node.stream.is_ok()) {
            let mut bytes = Vec::with_capacity(self.sending.block_size());
            if file.take(self.sending.block_size() as u64).read_to_end(&mut bytes)? == 0 {
                break;
            }
            let block = FileOrder::Block(FileBlock::new(bytes, self.sending.compresses)).framed()?;
            for node in &mut nodes {
                node.write(&block);
            }
        }
        for node in &mut nodes {
            node.write(&FileOrder::Finish.framed()?);
        }
        hear_all(&mut nodes, new)?;
        for node in nodes {
            node.has_file = node.stream.is_ok();
        }
        Ok(())
    }

    fn connect(&mut self) -> Result<(), Error> {
        let Self { job, sending, nodes } = self;
        let mut unconnected: Vec<&mut Node> = nodes.iter_mut().filter(|node| node.stream.is_err()).collect();
        let attach = |address: &NodeAddress| attach(job, address, sending);
        for nodes in unconnected.chunks_mut(CONNECTING) {
            let streams: Vec<Result<UnixStream, api::Error>> = thread::scope(|scope| {
                let spawn = |address| thread::Builder::new().spawn_scoped(scope, move || attach(address));
                let threads: Vec<_> = nodes.iter().map(|node| spawn(&node.address)).collect();
                threads.into_iter().map(|thread| thread?.join().unwrap_or(Err(api::Error::Unexpected))).collect()
            });
            for (node, stream) in nodes.iter_mut().zip(streams) {
                let unreachable = |cause| BroadcastError::Unreachable { node: node.address.name.clone(), cause };
                node.stream = Ok(stream.map_err(unreachable)?);
            }
        }
        Ok(())
    }
}

/// Fails with the first fault, and all the nodes that have that one.
fn hear_all(nodes: &mut [&mut Node], new: &dyn Fn(&str) -> NewFile) -> Result<(), BroadcastError> {
    let mut faults: Vec<(String, FileFault)> = Vec::new();
    for node in nodes {
        if let Some(FileAnswer::Fault(fault)) = node.answer() {
            faults.push((node.address.name.clone(), fault));
        }
    }
    let Some((first, fault)) = faults.first().cloned() else { return Ok(()) };
    let nodes = faults.into_iter().filter(|(_, other)| *other == fault).map(|(node, _)| node).collect();
    Err(BroadcastError::NotWritten { path: new(&first).path, nodes, fault })
}

/// Waits for a node that is still in the job's prolog, for as long as the job runs.
fn attach(job: &Selector, node: &NodeAddress, sending: &Sending) -> Result<UnixStream, api::Error> {
    let mut ticket = node.ticket.clone();
    loop {
        let mut client = Client::default();
        if sending.timeout.is_some() {
            client = client.with_patience(sending.timeout);
        }
        let is = |error: &api::Error, kind| error.refusal().is_some_and(|refusal| refusal.kind == kind);
        match client.attach(Attach { address: node.address.clone(), ticket: ticket.clone() }) {
            Err(error) if is(&error, RefusalKind::NotRunning) || is(&error, RefusalKind::AccessDenied) => {
                // The claims are the same for as long as the attempt is. The signature changes with the CA.
                let mut nodes = Client::default().broadcast_access(job.clone())?.nodes.into_iter();
                match nodes.find(|now| now.address == node.address && now.ticket.claims == ticket.claims) {
                    Some(now) if now.ticket != ticket || is(&error, RefusalKind::NotRunning) => ticket = now.ticket,
                    _ => return Err(error),
                }
            }
            stream => {
                let stream = stream?;
                stream.set_read_timeout(sending.timeout)?;
                stream.set_write_timeout(sending.timeout)?;
                return Ok(stream);
            }
        }
    }
}
