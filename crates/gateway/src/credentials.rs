//! Who is at the other end of a Unix socket, as the kernel recorded it when they connected.
#![allow(unsafe_code, reason = "no crate that we use wraps SO_PEERGROUPS")]

use std::io;
use std::os::fd::AsRawFd;

use model::{Caller, Gid, Uid};
use tokio::net::UnixStream;

pub fn of(stream: &UnixStream) -> io::Result<Caller> {
    let peer = stream.peer_cred()?;
    Ok(Caller { uid: Uid(peer.uid()), gid: Gid(peer.gid()), groups: groups(stream)?.into_iter().map(Gid).collect() })
}

fn groups(stream: &UnixStream) -> io::Result<Vec<libc::gid_t>> {
    const SIZE: usize = size_of::<libc::gid_t>();
    let mut groups = vec![0; 32];
    loop {
        let mut bytes = (groups.len() * SIZE) as libc::socklen_t;
        // SAFETY: the buffer is valid for `bytes` bytes, and the kernel writes no more than that.
        let result = unsafe {
            libc::getsockopt(
                stream.as_raw_fd(),
                libc::SOL_SOCKET,
                libc::SO_PEERGROUPS,
                groups.as_mut_ptr().cast(),
                &raw mut bytes,
            )
        };
        let error = io::Error::last_os_error();
        // On success and on ERANGE alike, the kernel has said how many there are.
        groups.resize(bytes as usize / SIZE, 0);
        match result {
            0 => return Ok(groups),
            _ if error.raw_os_error() == Some(libc::ERANGE) => {}
            _ => return Err(error),
        }
    }
}
