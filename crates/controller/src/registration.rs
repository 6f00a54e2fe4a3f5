//! A compute daemon that has connected: it registers as a node, unless its host takes no jobs.

use launch::NodeHello;
use model::{Node, Refusal, RefusalKind, Time};
use scheduler::Command;

use crate::clock::wall_time;
use crate::compute_links::ComputeLinks;
use crate::decider::Decider;
use crate::input::ComputeHello;
use crate::replies::Replies;

pub fn register(compute: ComputeHello, decider: &mut Decider, links: &mut ComputeLinks, replies: &mut Replies) {
    let ComputeHello { name, hello, protocol, link, confirmation } = compute;
    if protocol < transport::PROTOCOL {
        let _ = confirmation.send(Err(turn_away(&name, hello, decider, links)));
        return;
    }
    decider.consumers.transfers.set_filesystem_domain(&name, hello.filesystem_domain.clone());
    decider.consumers.host_settings.host_connected(&name);
    if hello.offers_nothing {
        links.add_other_host(name, link);
        let _ = confirmation.send(Ok(()));
        return;
    }
    let registered = if decider.consumers.power.is_suspending_after_failed_resume(&name) {
        Err(RefusalKind::Unavailable.because("it woke too late, and is being powered down"))
    } else {
        decider.decide(Command::Register { node: name.clone(), spec: hello.spec, fault: hello.fault })
    };
    if let Err(refusal) = registered {
        let _ = confirmation.send(Err(refusal));
        return;
    }
    // In the same commit, so that a veto holds from the first moment.
    if let Some(probes) = hello.probes {
        decider.record(Command::Probe { node: name.clone(), probes });
    }
    decider.consumers.node_registered(&name, decider.durable.state());
    links.add_node(name, link);
    replies.registrations.push(confirmation);
}

/// For a daemon that would misread its orders. Its node is drained with the reason, and keeps its jobs for as long as
/// the daemon keeps dialling, so that they go on once it has been upgraded.
fn turn_away(name: &str, hello: NodeHello, decider: &mut Decider, links: &mut ComputeLinks) -> Refusal {
    let reason = "Stokehold here is too old for the controller: refresh both snaps on this host";
    links.disconnect(name);
    let state = decider.state();
    // It dials every second, and that need not fill the journal.
    let is_noted = |node: &Node| {
        let is_recent =
            |lost: Time| wall_time().seconds_since(lost) < u64::from(state.policy().node_timeout_seconds) / 4;
        node.fault.as_ref().is_some_and(|fault| fault.reason == reason.into()) && node.lost.is_some_and(is_recent)
    };
    if !hello.offers_nothing && !state.node(name).is_some_and(is_noted) {
        decider.record(Command::Register { node: name.to_owned(), spec: hello.spec, fault: Some(reason.to_owned()) });
        decider.record(Command::Lose { node: name.to_owned() });
    }
    RefusalKind::Unsupported.because(reason)
}
