//! The link to the controller.

use std::io;
use std::path::Path;
use std::time::Duration;

use launch::{Fault, FromNode, NodeHello, ProgramReport};
use model::{HostSettings, NodeSpec};
use tokio::sync::mpsc;
use transport::{Backoff, Error, Identity, NodeCommand, Service, Session, ToNode, link, reach_controller};

use crate::condition::Condition;
use crate::event::{Event, Link};
use crate::hardware;
use crate::helper::Status;
use crate::node::Node;
use crate::reconfigure::{Outdated, Reconfigurer};

/// With more reports than this unsent, the link is given up, and they go out on the next.
const OUTBOX: usize = 1 << 18;
const LOAD_INTERVAL: Duration = Duration::from_secs(30);
/// How long a node that has just started waits for its first health check and probes, before it joins without them.
const FIRST_CHECKS_TIMEOUT: Duration = Duration::from_secs(3);

/// Returns when the daemon must start afresh. With no `spec`, the host is not a node.
pub async fn maintain(
    node: &Node,
    identity: Identity,
    address: String,
    spec: Option<NodeSpec>,
    mut settings: Reconfigurer,
) -> Outdated {
    let mut awaits_checks = spec.is_some();
    let mut backoff = Backoff::default();
    let mut statuses = node.helper.status.subscribe();
    loop {
        if std::mem::take(&mut awaits_checks) {
            let mut conditions = node.condition.subscribe();
            let _ = tokio::time::timeout(FIRST_CHECKS_TIMEOUT, conditions.wait_for(Condition::is_checked)).await;
        }
        let Some(status) = statuses.wait_for(Option::is_some).await.ok().and_then(|status| status.clone()) else {
            continue;
        };
        let hello = Service::Node(Box::new(hello(node, spec.as_ref(), &status, settings.cluster_settings())));
        let result = match reach_controller(&identity, &address, hello).await {
            Ok((session, found)) => {
                node.controller_address.send_replace(Some(found.ip()));
                tracing::info!(address, "connected to the controller");
                backoff.reset();
                let result = tokio::select! {
                    result = serve(node, &identity, session, &status, &mut settings) => result,
                    // News of the helper goes in a new hello, so that the controller settles what it means before it
                    // assigns anything: after a reboot, the old attempts must not be started again.
                    _ = statuses.wait_for(|now| now.as_ref() != Some(&status)) => Ok(None),
                };
                node.events.send(Event::Unlinked).await;
                result
            }
            Err(Error::OtherSettings(others)) => {
                awaits_checks = spec.is_some();
                Ok(settings.adopt(node, others, false).err())
            }
            Err(error) => Err(error),
        };
        match result {
            Ok(Some(outdated)) => return outdated,
            Ok(None) => {}
            Err(error) => backoff.pause("no link to the controller", error).await,
        }
    }
}

fn hello(node: &Node, spec: Option<&NodeSpec>, helper: &Status, settings: &HostSettings) -> NodeHello {
    let condition = node.condition.get();
    NodeHello {
        spec: NodeSpec {
            incarnation: helper.incarnation.clone(),
            controllers: helper.controllers.clone(),
            can_reboot: node.programs().reboot.is_some(),
            ..spec.cloned().unwrap_or_default()
        },
        fault: helper.fault.clone().or(condition.fault()),
        offers_nothing: spec.is_none(),
        probes: condition.probes,
        filesystem_domain: Some(node.filesystem_domain.clone()),
        settings: settings.clone(),
    }
}

/// Until the link breaks, or brings settings that the daemon must start afresh for.
async fn serve(
    node: &Node,
    identity: &Identity,
    session: Session,
    helper: &Status,
    settings: &mut Reconfigurer,
) -> Result<Option<Outdated>, Error> {
    let Session { welcome, mut receiver, writer } = session;
    let _counted = transport::metrics::LINKS.hold();
    let (outbox, queued) = mpsc::channel(OUTBOX);
    let link = Link { outbox, cluster: welcome.cluster, incarnation: helper.incarnation.clone() };
    node.events.send(Event::Linked(link)).await;
    let receive_commands = async {
        loop {
            let ToNode { kind: command, watermark } = receiver.next().await?;
            identity.watermark_file().save(watermark);
            match command {
                Some(NodeCommand::Configure(fresh)) => {
                    if let Err(outdated) = settings.adopt(node, fresh, true) {
                        return Ok(Some(outdated));
                    }
                }
                Some(command) => node.events.send(Event::Command(Box::new(command))).await,
                None => {}
            }
        }
    };
    let result: io::Result<Option<Outdated>> = tokio::select! {
        result = report_condition(node, helper) => result.map(|()| None),
        result = receive_commands => result,
        result = report_load(node) => result.map(|()| None),
        result = link::send_all(writer, queued) => result.map(|()| None),
    };
    Ok(result?)
}

async fn report(node: &Node, report: FromNode) {
    node.events.send(Event::Report(Box::new(report))).await;
}

async fn report_load(node: &Node) -> io::Result<()> {
    loop {
        if let Some(load) = hardware::load(Path::new("/")) {
            node.events.send(Event::Load(load)).await;
        }
        tokio::time::sleep(LOAD_INTERVAL).await;
    }
}

/// At once, and whenever it changes.
async fn report_condition(node: &Node, helper: &Status) -> io::Result<()> {
    let mut conditions = node.condition.subscribe();
    loop {
        let condition = conditions.borrow_and_update().clone();
        report(node, FromNode::Fault(Fault { reason: helper.fault.clone().or(condition.fault()) })).await;
        if let Some(probes) = condition.probes {
            report(node, FromNode::Program(ProgramReport::Probes(probes))).await;
        }
        conditions.changed().await.map_err(io::Error::other)?;
    }
}
