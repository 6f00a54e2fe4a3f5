//! A compute daemon that has connected: it registers as a node, unless its host takes no jobs.

use model::RefusalKind;
use scheduler::Command;

use crate::compute_links::ComputeLinks;
use crate::decider::Decider;
use crate::input::ComputeHello;
use crate::replies::Replies;

pub fn register(compute: ComputeHello, decider: &mut Decider, links: &mut ComputeLinks, replies: &mut Replies) {
    let ComputeHello { name, hello, link, confirmation } = compute;
    decider.consumers.transfers.set_filesystem_domain(&name, hello.filesystem_domain.clone());
    if hello.offers_nothing() {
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
    if let Some(findings) = hello.findings {
        decider.record(Command::Probe { node: name.clone(), findings });
    }
    decider.consumers.node_registered(&name, decider.durable.state());
    links.add_node(name, link);
    replies.registrations.push(confirmation);
}
