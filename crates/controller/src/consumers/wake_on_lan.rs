//! Wake-on-LAN's magic packet: six bytes of ones, and the hardware address sixteen times.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it has no power.wake-address, and there is no power.resume-program")]
    NoAddress,
    #[error("power.wake-via is empty")]
    NoDestination,
    #[error("cannot send a wake packet to {to}: {source}")]
    Send { to: SocketAddr, source: io::Error },
}

/// Sends it to every destination. One that takes it is enough.
pub fn send(hardware_address: &[u8], destinations: &[SocketAddr]) -> Result<(), Error> {
    if hardware_address.len() != 6 {
        return Err(Error::NoAddress);
    }
    let packet = [vec![0xff; 6], hardware_address.repeat(16)].concat();
    let mut outcome = Err(Error::NoDestination);
    for &to in destinations {
        let sent = broadcast(&packet, to).map_err(|source| Error::Send { to, source });
        outcome = outcome.or(sent);
    }
    outcome
}

fn broadcast(packet: &[u8], to: SocketAddr) -> io::Result<()> {
    let any: SocketAddr = match to {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
    };
    let socket = UdpSocket::bind(any)?;
    socket.set_nonblocking(true)?;
    socket.set_broadcast(true)?;
    socket.send_to(packet, to)?;
    Ok(())
}
