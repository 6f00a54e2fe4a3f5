//! Does what the scheduler has decided about nodes' power. All of it follows from the committed state, so a controller
//! that starts does again whatever is not recorded as done.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use model::environment::Environment;
use model::{Node, PowerState, Time};
use scheduler::Command;

use super::errands::{self, Purpose};
use super::program;
use crate::engine::Engine;

/// How many nodes are being seen to at once.
const AT_ONCE: usize = 64;
/// A packet may be lost, or reach a machine that is still going down.
const WAKE_AGAIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Effects {
    /// Nodes that have changed, and have not been seen to since.
    due: BTreeSet<String>,
    /// When each that Wake-on-LAN is waking was last sent its packet.
    waking: BTreeMap<String, Instant>,
    /// Those that have been powered down again, by when they failed to wake.
    given_up: BTreeMap<String, Time>,
}

impl Effects {
    pub fn is_empty(&self) -> bool {
        self.due.is_empty() && self.waking.is_empty()
    }
}

impl Engine {
    pub(super) fn follow_power(&mut self, changed: Vec<String>) {
        let Effects { due, waking, .. } = &mut self.site.power;
        due.extend(changed);
        due.extend(waking.extract_if(.., |_, sent| sent.elapsed() >= WAKE_AGAIN).map(|(node, _)| node));
        if due.is_empty() {
            return;
        }
        let busy = self.site.errands.purposes().filter_map(|purpose| match purpose {
            Purpose::Power { node, .. } => Some(node.clone()),
            Purpose::Mail => None,
        });
        let mut busy: BTreeSet<String> = busy.collect();
        for name in std::mem::take(&mut self.site.power.due) {
            let Some(node) = self.ledger.state().node(&name) else { continue };
            let (power, programs) = (&node.power, &self.site.programs);
            // One that did not wake may be half started, and in a cloud it would be paid for.
            let is_astray = power.state == PowerState::Asleep && power.retry_at.is_some() && node.lost.is_some();
            let is_owed = match power.state {
                PowerState::PoweringDown | PowerState::PoweringUp => !power.is_done,
                _ => {
                    is_astray && programs.suspend.is_some() && self.site.power.given_up.get(&name) != Some(&power.since)
                }
            };
            let (is_up, since) = (power.state == PowerState::PoweringUp, power.since);
            let by_packet = is_up && programs.resume.is_none();
            if !is_owed && !by_packet {
                continue;
            }
            // One program at a time for a node, or the last to end might not be the last that was asked for.
            if busy.contains(&name) || busy.len() >= AT_ONCE {
                self.site.power.due.insert(name);
            } else if by_packet {
                self.wake_on_lan(&node.clone());
            } else {
                self.run_power_program(&node.clone(), is_up);
                self.site.power.given_up.extend(is_astray.then(|| (name.clone(), since)));
                busy.insert(name);
            }
        }
    }

    /// Such a node must not be given a job, even if it turns up after all.
    pub(in crate::engine) fn is_being_given_up(&self, name: &str) -> bool {
        let Some(given_up) = self.site.power.given_up.get(name) else { return false };
        let mut purposes = self.site.errands.purposes();
        purposes.any(|purpose| matches!(purpose, Purpose::Power { node, since } if node == name && since == given_up))
    }

    fn run_power_program(&mut self, node: &Node, is_up: bool) {
        let (programs, name, since) = (&self.site.programs, node.name.clone(), node.power.since);
        let (key, words, seconds) = match is_up {
            true => ("power.resume-program", &programs.resume, self.policy.power.resume_seconds),
            false => ("power.suspend-program", &programs.suspend, programs.timeout_seconds),
        };
        let purpose = Purpose::Power { node: name.clone(), since };
        // One that did not wake cannot be asked to power itself down.
        if !is_up && node.spec.can_sleep && (words.is_none() || self.is_reachable(&name)) {
            return self.site.errands.add(errands::new_id(), purpose, "power.node-program", name, None);
        }
        let Some(words) = words else {
            let failure = self.is_reachable(&name).then(|| format!("there is no {key}"));
            return self.site.verdicts.push(Command::PowerDone { node: name, since, failure });
        };
        let environment = Environment::from_iter([("SLURM_CLUSTER_NAME", self.policy.cluster.as_str())]).to_bytes();
        self.site.errands.add(
            errands::new_id(),
            purpose,
            key,
            self.host.clone(),
            Some(program(words, &[&name], environment, seconds)),
        );
    }

    fn wake_on_lan(&mut self, node: &Node) {
        if node.power.is_done && self.site.power.waking.contains_key(&node.name) {
            return;
        }
        let sent = broadcast(node.spec.wake_address(), &self.site.programs.wake_via);
        self.site.power.waking.insert(node.name.clone(), Instant::now());
        if !node.power.is_done {
            let failure = sent.err().inspect(|failure| tracing::warn!(node = node.name, "{failure}"));
            self.site.verdicts.push(Command::PowerDone { node: node.name.clone(), since: node.power.since, failure });
        }
    }
}

/// Sends the magic packet, which is six bytes of ones and the address sixteen times. One destination is enough.
fn broadcast(address: &[u8], destinations: &[SocketAddr]) -> Result<(), String> {
    if address.len() != 6 {
        return Err("it has no power.wake-address, and there is no power.resume-program".into());
    }
    let packet = [vec![0xff; 6], address.repeat(16)].concat();
    let send = |to: &SocketAddr| -> io::Result<usize> {
        let any: SocketAddr =
            if to.is_ipv4() { (Ipv4Addr::UNSPECIFIED, 0).into() } else { (Ipv6Addr::UNSPECIFIED, 0).into() };
        let socket = UdpSocket::bind(any)?;
        socket.set_nonblocking(true)?;
        socket.set_broadcast(true)?;
        socket.send_to(&packet, to)
    };
    let results = destinations
        .iter()
        .map(|to| send(to).map(drop).map_err(|error| format!("cannot send a wake packet to {to}: {error}")));
    results.reduce(Result::or).unwrap_or_else(|| Err("power.wake-via is empty".into()))
}
