//! Tells when a dev cluster can be used.

use std::path::Path;
use std::time::Duration;

use api::{Client, Error, Reply, Request};
use model::{MarkKind, NodeOrder};

use super::plan::Node;

/// The reason on a node that an earlier start had and this one has not. It also tells dev mode's marks from a user's.
const LEFT_OUT: &str = "Beyond --nodes";

/// One look, of a second or so at most. Says what is still lacking.
pub fn lacking(socket: &Path, wanted: &[Node]) -> Option<String> {
    let mut client = Client::at(socket).with_patience(Some(Duration::from_secs(1)));
    look(&mut client, wanted).unwrap_or_else(|error| Some(error.to_string()))
}

fn look(client: &mut Client, wanted: &[Node]) -> Result<Option<String>, Error> {
    let Reply::Cluster(cluster) = client.call(Request::Cluster)? else {
        return Err(Error::Unexpected);
    };
    if !cluster.accounts_connected {
        return Ok(Some("dbd has not reached the controller".into()));
    }
    let known: Vec<model::Node> = client.nodes()?.into_iter().map(|view| view.node).collect();
    for Node { name, address, .. } in wanted {
        // The journal remembers the nodes of an earlier start, but they had other addresses.
        match known.iter().find(|node| node.name == *name && node.spec.address == *address && node.lost.is_none()) {
            None => return Ok(Some(format!("{name} has not reached the controller"))),
            Some(model::Node { fault: Some(fault), .. }) if is_verdict(fault.reason.as_bytes()) => {}
            Some(model::Node { fault: Some(fault), .. }) => return Ok(Some(format!("{name}: {}", fault.reason))),
            Some(_) => {}
        }
    }
    mark_left_out_nodes(client, known, wanted, &cluster.policy)?;
    Ok(None)
}

/// A failed health check or a missing GPU is a verdict on the node, and no fault of the start.
fn is_verdict(reason: &[u8]) -> bool {
    reason.starts_with(b"Health check") || reason.starts_with(b"GPU")
}

/// Sets down the nodes of an earlier start that this one lacks, and resumes those that it has again.
fn mark_left_out_nodes(
    client: &mut Client,
    known: Vec<model::Node>,
    wanted: &[Node],
    policy: &model::Policy,
) -> Result<(), Error> {
    let mut back = Vec::new();
    let mut gone = Vec::new();
    for node in known {
        let left_out = node.mark.as_ref().is_some_and(|mark| mark.reason.as_bytes() == LEFT_OUT.as_bytes());
        let is_pooled = policy.power.pools.iter().any(|pool| pool.nodes.contains(&node.name));
        let is_wanted = is_pooled || wanted.iter().any(|wanted| wanted.name == node.name);
        if is_wanted && left_out {
            back.push(node.name);
        } else if !is_wanted && !left_out {
            gone.push(node.name);
        }
    }
    let down =
        NodeOrder { nodes: gone, mark: Some(MarkKind::Down), reason: Some(LEFT_OUT.into()), ..Default::default() };
    let resume = NodeOrder { nodes: back, resume: true, ..Default::default() };
    for order in [down, resume].into_iter().filter(|order| !order.nodes.is_empty()) {
        client.call(Request::NodeOrder(order))?;
    }
    Ok(())
}
