//! The hardware address that Wake-on-LAN wakes this host by. It comes over netlink, as a strict snap may not read it
//! in `/sys`.

use std::os::fd::AsRawFd;

use nix::libc;
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

/// `struct nlmsghdr` and `struct ifinfomsg`.
const HEADER: usize = 16;
const LINK_HEADER: usize = 16;

/// Of the first Ethernet card that has a cable in.
pub fn address() -> Option<[u8; 6]> {
    let kernel =
        socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkRoute).ok()?;
    let mut request = [0; HEADER + LINK_HEADER];
    request[..4].copy_from_slice(&((HEADER + LINK_HEADER) as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&libc::RTM_GETLINK.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    send(kernel.as_raw_fd(), &request, MsgFlags::empty()).ok()?;
    let mut buffer = vec![0; 64 << 10];
    loop {
        // The kernel has each part ready before it is asked for.
        let length = recv(kernel.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT).ok().filter(|length| *length > 0)?;
        let mut rest = &buffer[..length];
        while let Some(length) = field(rest, 0).map(|bytes| u32::from_ne_bytes(bytes) as usize) {
            if u16::from_ne_bytes(field(rest, 4)?) != libc::RTM_NEWLINK {
                return None;
            }
            if let Some(address) = wired_address(rest.get(HEADER..length)?) {
                return Some(address);
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..at + N)?.try_into().ok()
}

fn attribute(mut rest: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(field(rest, 0)?));
        let value = rest.get(4..length)?;
        if u16::from_ne_bytes(field(rest, 2)?) & libc::NLA_TYPE_MASK as u16 == wanted {
            return Some(value);
        }
        rest = rest.get(length.next_multiple_of(4)..)?;
    }
}

fn wired_address(link: &[u8]) -> Option<[u8; 6]> {
    let kind = u16::from_ne_bytes(field(link, 2)?);
    let flags = u32::from_ne_bytes(field(link, 8)?);
    let attributes = link.get(LINK_HEADER..)?;
    // Bridges, bonds and tunnels have a kind, and hardware has none.
    let is_virtual =
        attribute(attributes, libc::IFLA_LINKINFO).and_then(|info| attribute(info, libc::IFLA_INFO_KIND)).is_some();
    let is_wireless = attribute(attributes, libc::IFLA_IFNAME)?.starts_with(b"wl");
    let is_wired = kind == libc::ARPHRD_ETHER && flags & libc::IFF_LOWER_UP as u32 != 0 && !is_virtual && !is_wireless;
    if !is_wired {
        return None;
    }
    attribute(attributes, libc::IFLA_ADDRESS)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn the_address_is_that_of_a_connected_card_if_the_host_has_one() {
        let cards = fs::read_dir("/sys/class/net").unwrap().map(|entry| entry.unwrap().path());
        let read = |card: &std::path::Path, file| fs::read_to_string(card.join(file)).unwrap_or_default();
        let wired: Vec<String> = cards
            .filter(|card| card.join("device").exists() && !card.join("wireless").exists())
            .filter(|card| read(card, "carrier") == "1\n" && read(card, "type") == "1\n")
            .map(|card| read(&card, "address").trim().to_owned())
            .collect();
        match super::address().map(|bytes| bytes.map(|byte| format!("{byte:02x}")).join(":")) {
            Some(found) => assert!(wired.contains(&found), "{found} is not among {wired:?}"),
            None => assert_eq!(wired, [""; 0]),
        }
    }
}
