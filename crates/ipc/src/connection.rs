//! A socket that never blocks, with what has been read from it and what is still to be written.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use proto::{DecodeError, Message, frame};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use crate::watch::{Ready, Watch};

pub struct Connection {
    socket: OwnedFd,
    pub inbox: Vec<u8>,
    pub outbox: Vec<u8>,
    closed: bool,
}

impl Connection {
    /// Takes a socket that is set not to block.
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket, inbox: Vec::new(), outbox: Vec::new(), closed: false }
    }

    /// Fails, rather than waits, if the listener has no room.
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        crate::socket::with_short_name(path, |path| Ok(net::connect(&socket, &SocketAddrUnix::new(path)?)?))?;
        Ok(Self::new(socket))
    }

    /// Nothing more will arrive, though the inbox may not be empty yet.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.inbox.clear();
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.read(&self.socket);
        if !self.outbox.is_empty() {
            watch.write(&self.socket);
        }
    }

    pub fn fill(&mut self, ready: &Ready) {
        if ready.has(&self.socket) {
            // A connection that has left part of a frame is a busy one.
            self.inbox.reserve(if self.inbox.is_empty() { 8 << 10 } else { 128 << 10 });
            match rustix::io::read(&self.socket, spare_capacity(&mut self.inbox)) {
                Ok(1..) | Err(Errno::AGAIN | Errno::INTR) => {}
                Ok(0) | Err(_) => self.closed = true,
            }
        }
    }

    /// The next whole frame. One of a kind that only a later release knows is passed over, and any other that makes no
    /// sense closes the connection.
    pub fn take<M: Message>(&mut self) -> Option<M> {
        while let Ok(body) = frame::first(&self.inbox) {
            let body = body?;
            let message = M::decode(body);
            self.inbox.drain(..frame::HEADER + body.len());
            match message {
                Ok(message) => return Some(message),
                Err(DecodeError::UnknownKind(_)) => {}
                Err(_) => break,
            }
        }
        self.close();
        None
    }

    pub fn put(&mut self, message: &impl Message) {
        if frame::encode(message, &mut self.outbox).is_err() {
            self.close();
        }
    }

    /// A failure shows on the reading side, after whatever the peer said last.
    pub fn flush(&mut self) {
        if !self.outbox.is_empty() {
            match net::send(&self.socket, &self.outbox, net::SendFlags::NOSIGNAL) {
                Ok(written) => drop(self.outbox.drain(..written)),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(_) => {
                    self.outbox.clear();
                    let _ = net::shutdown(&self.socket, net::Shutdown::Both);
                }
            }
        }
    }
}
