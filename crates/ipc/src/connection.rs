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

    /// Reads once into the inbox, if there is something to read.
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
        loop {
            let body = match frame::first(&self.inbox) {
                Ok(Some(body)) => body,
                Ok(None) => return None,
                Err(_) => break,
            };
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

    /// Adds a frame to the outbox. One that is too long closes the connection.
    pub fn put(&mut self, message: &impl Message) {
        if frame::encode(message, &mut self.outbox).is_err() {
            self.close();
        }
    }

    /// Writes once from the outbox. A failure shows on the reading side, after whatever the peer said last.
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

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;

    use model::BlobId;

    use super::*;

    /// One of the schema's messages that has kinds.
    #[derive(Debug, PartialEq)]
    enum CacheRequest {
        Want(BlobId),
        Give(Vec<u8>),
    }

    proto::oneof!(CacheRequest in kind = proto::schema::cache_request::Kind { Want, Give });

    /// A frame whose one field has the tag 15, which no kind has.
    const UNKNOWN_KIND: &[u8] = &[0, 0, 0, 2, 15 << 3, 1];
    /// A frame whose one field claims nine bytes, and has none.
    const MALFORMED: &[u8] = &[0, 0, 0, 2, 2 << 3 | 2, 9];

    fn give(bytes: &[u8]) -> Vec<u8> {
        let mut framed = Vec::new();
        frame::encode(&CacheRequest::Give(bytes.into()), &mut framed).unwrap();
        framed
    }

    fn pair() -> (Connection, UnixStream) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        (Connection::new(ours.into()), theirs)
    }

    fn wait_and_fill(connection: &mut Connection) {
        let mut watch = Watch::default();
        connection.watch(&mut watch);
        let ready = watch.wait().unwrap();
        connection.fill(&ready);
    }

    fn after_receiving(bytes: &[u8]) -> (Connection, UnixStream) {
        let (mut connection, mut peer) = pair();
        peer.write_all(bytes).unwrap();
        wait_and_fill(&mut connection);
        (connection, peer)
    }

    #[test]
    fn a_frame_of_an_unknown_kind_is_passed_over() {
        let (mut connection, _peer) = after_receiving(&[UNKNOWN_KIND, &give(b"next")].concat());
        assert_eq!(connection.take(), Some(CacheRequest::Give(b"next".into())));
        assert!(!connection.is_closed());
    }

    #[test]
    fn a_malformed_or_overlong_frame_closes_the_connection_and_nothing_after_it_is_read() {
        for bad in [MALFORMED, &[0xff; frame::HEADER]] {
            let (mut connection, _peer) = after_receiving(&[bad, &give(b"next")].concat());
            assert_eq!(connection.take::<CacheRequest>(), None);
            assert!(connection.is_closed());
            assert_eq!(connection.take::<CacheRequest>(), None);
        }
    }

    #[test]
    fn a_frame_is_taken_once_it_is_whole_even_if_the_peer_has_gone() {
        let framed = give(b"result");
        let (start, rest) = framed.split_at(7);
        let (mut connection, mut peer) = after_receiving(start);
        assert_eq!(connection.take::<CacheRequest>(), None);
        peer.write_all(rest).unwrap();
        drop(peer);
        while !connection.is_closed() {
            wait_and_fill(&mut connection);
        }
        assert_eq!(connection.take(), Some(CacheRequest::Give(b"result".into())));
    }
}
