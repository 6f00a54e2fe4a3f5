//! The link to the controller.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use launch::{Fault, FromNode, NodeHello, ProgramReport};
use model::NodeSpec;
use tokio::sync::mpsc;
use transport::{Backoff, Error, Identity, Service, Session, ToNode, link, reach_controller};

use crate::agent::Event;
use crate::helper::Status;
use crate::{Node, hardware};

/// With more reports than this unsent, the link is given up, and they go out on the next.
const OUTBOX: usize = 1 << 18;
const LOAD_INTERVAL: Duration = Duration::from_secs(30);
/// How long a node that has just started waits for its first health check and probes, before it joins without them.
const FIRST_WORDS: Duration = Duration::from_secs(3);

/// With no `spec`, the host is not a node.
pub async fn maintain(node: Arc<Node>, identity: Identity, address: String, spec: Option<NodeSpec>) {
    let (mut backoff, mut statuses) = (Backoff::default(), node.helper.status.subscribe());
    if spec.is_some() {
        let mut conditions = node.condition.subscribe();
        let spoken = conditions.wait_for(|condition| !condition.is_unchecked && condition.findings.is_some());
        let _ = tokio::time::timeout(FIRST_WORDS, spoken).await;
    }
    let (offers_nothing, spec) = (spec.is_none(), spec.unwrap_or_default());
    loop {
        let Some(status) = statuses.wait_for(Option::is_some).await.ok().and_then(|status| status.clone()) else {
            return;
        };
        let spec = NodeSpec {
            incarnation: status.incarnation.clone(),
            controllers: status.controllers.clone(),
            ..spec.clone()
        };
        let condition = node.condition.borrow().clone();
        let fault = status.fault.clone().or(condition.fault());
        let (findings, filesystem_domain) = (condition.findings, Some(node.filesystem_domain.clone()));
        let hello =
            Service::Node(Box::new(NodeHello { spec, fault, offers_nothing, probes: findings, filesystem_domain }));
        let result = match reach_controller(&identity, &address, hello).await {
            Ok((session, found)) => {
                node.controller_address.send_replace(Some(found.ip()));
                tracing::info!(address, "connected to the controller");
                backoff.reset();
                // News of the helper goes in a new hello, so that the controller settles what it means before it
                // assigns anything: after a reboot, the old attempts must not be started again.
                let changed = statuses.wait_for(|now| now.as_ref() != Some(&status));
                let result = tokio::select! { result = carry(&node, &identity, session, &status) => result, _ = changed => Ok(()) };
                node.tell(Event::Unlinked).await;
                result
            }
            Err(error) => Err(error),
        };
        if let Err(error) = result {
            backoff.pause("no link to the controller", error).await;
        }
    }
}

async fn carry(
    node: &Node,
    identity: &Identity,
    Session { welcome, mut receiver, writer }: Session,
    status: &Status,
) -> Result<(), Error> {
    let _linked = transport::metrics::LINKS.hold();
    let (outbox, queued) = mpsc::channel(OUTBOX);
    node.tell(Event::Linked { outbox, cluster: welcome.cluster, incarnation: status.incarnation.clone() }).await;
    let say = |report: FromNode| node.tell(Event::Say(report.into()));
    let listen = async {
        loop {
            let ToNode { kind, watermark } = receiver.next().await?;
            identity.witness().note(watermark);
            if let Some(order) = kind {
                node.tell(Event::Order(order.into())).await;
            }
        }
    };
    let measure = async {
        loop {
            if let Some(load) = hardware::load(Path::new("/")) {
                say(FromNode::Load(load)).await;
            }
            tokio::time::sleep(LOAD_INTERVAL).await;
        }
    };
    let confide = async {
        let mut conditions = node.condition.subscribe();
        loop {
            let condition = conditions.borrow_and_update().clone();
            say(FromNode::Fault(Fault { reason: status.fault.clone().or(condition.fault()) })).await;
            if let Some(findings) = condition.findings {
                say(FromNode::Program(ProgramReport::Probes(findings))).await;
            }
            conditions.changed().await.map_err(io::Error::other)?;
        }
    };
    let result: io::Result<()> = tokio::select! {
        result = confide => result,
        result = listen => result,
        result = measure => result,
        result = link::send_all(writer, queued) => result,
    };
    Ok(result?)
}
