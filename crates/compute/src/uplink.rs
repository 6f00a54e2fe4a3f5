//! The link to the controller.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use model::NodeSpec;
use tokio::sync::mpsc;
use wire::daemon::{Backoff, Error, Identity, Session, dial_controller, link};
use wire::{NodeHello, ToNode, hello::Service};

use crate::agent::Event;
use crate::{Node, hardware};

/// With more reports than this unsent, the link is given up, and they go out on the next.
const OUTBOX: usize = 1 << 18;
const LOAD_INTERVAL: Duration = Duration::from_secs(30);

pub async fn maintain(node: Arc<Node>, identity: Identity, address: String, spec: NodeSpec) {
    let (mut backoff, mut statuses) = (Backoff::default(), node.helper.status.subscribe());
    loop {
        let Some(status) = statuses.wait_for(Option::is_some).await.ok().and_then(|status| status.clone()) else {
            return;
        };
        let spec = NodeSpec {
            incarnation: status.incarnation.clone(),
            controllers: status.controllers.clone(),
            ..spec.clone()
        };
        let hello = Service::Node(NodeHello { spec, fault: status.fault.clone() });
        let result = match dial_controller(&identity, &address, hello).await {
            Ok(session) => {
                tracing::info!(address, "connected to the controller");
                backoff.reset();
                // News of the helper goes in a new hello, so that the controller settles what it means before it
                // assigns anything: after a reboot, the old attempts must not be started again.
                let changed = statuses.wait_for(|now| now.as_ref() != Some(&status));
                let result = tokio::select! { result = carry(&node, session, status.incarnation.clone()) => result, _ = changed => Ok(()) };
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
    Session { welcome, mut receiver, writer }: Session,
    incarnation: String,
) -> Result<(), Error> {
    let (outbox, queued) = mpsc::channel(OUTBOX);
    node.tell(Event::Linked { outbox, cluster: welcome.cluster, incarnation }).await;
    let listen = async {
        loop {
            if let Some(order) = receiver.next::<ToNode>().await?.kind {
                node.tell(Event::Order(order.into())).await;
            }
        }
    };
    let measure = async {
        loop {
            if let Some(load) = hardware::load(Path::new("/")) {
                node.tell(Event::Load(load)).await;
            }
            tokio::time::sleep(LOAD_INTERVAL).await;
        }
    };
    let result: io::Result<()> = tokio::select! {
        result = listen => result,
        result = measure => result,
        result = link::send_all(writer, queued) => result,
    };
    Ok(result?)
}
