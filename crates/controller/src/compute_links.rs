//! The compute daemons that are connected, and the queue of messages for each.

use std::collections::BTreeMap;
use std::time::Instant;

use launch::{Assignment, JobKey, NodeGpuLoad};
use model::{HostSettings, Load, StepId, Usage};
use tokio::sync::{mpsc, oneshot};
use transport::NodeCommand;

use crate::blobs::PayloadBytes;
use crate::call::LinkId;

pub enum Outgoing {
    /// The payloads' bytes are copied only when the frame's turn comes.
    Assign {
        assignment: Box<Assignment>,
        payloads: Vec<(StepId, PayloadBytes)>,
    },
    Plain(Box<NodeCommand>),
    Sample {
        key: JobKey,
        step: StepId,
        answer: oneshot::Sender<Usage>,
    },
}

impl From<NodeCommand> for Outgoing {
    fn from(message: NodeCommand) -> Self {
        Self::Plain(message.into())
    }
}

pub struct ComputeLink {
    pub id: LinkId,
    pub outbox: mpsc::Sender<Outgoing>,
    /// No decision depends on it, so it is not in the journal.
    pub load: Option<Load>,
    /// With when it came.
    pub gpus: Option<(Instant, NodeGpuLoad)>,
    /// The cluster's settings for its host, as it came with them or was last sent them.
    pub settings: HostSettings,
}

#[derive(Default)]
pub struct ComputeLinks {
    nodes: BTreeMap<String, ComputeLink>,
    /// Login and controller hosts, whose compute daemons run programs and deliver outputs, but take no jobs.
    other_hosts: BTreeMap<String, ComputeLink>,
    /// Nodes that have been disconnected, of which the scheduler has yet to be told.
    lost: Vec<String>,
}

impl ComputeLinks {
    /// Takes the place of any earlier link, which may not yet have been seen to break.
    pub fn add_node(&mut self, name: String, link: ComputeLink) {
        self.nodes.insert(name, link);
    }

    pub fn add_other_host(&mut self, name: String, link: ComputeLink) {
        self.other_hosts.retain(|_, link| !link.outbox.is_closed());
        self.other_hosts.insert(name, link);
    }

    pub fn node(&self, name: &str) -> Option<&ComputeLink> {
        self.nodes.get(name)
    }

    /// To a node or to any other host.
    pub fn to_host(&self, name: &str) -> Option<&ComputeLink> {
        self.other_hosts.get(name).filter(|link| !link.outbox.is_closed()).or_else(|| self.node(name))
    }

    pub fn host_mut(&mut self, name: &str) -> Option<&mut ComputeLink> {
        self.other_hosts.get_mut(name).filter(|link| !link.outbox.is_closed()).or_else(|| self.nodes.get_mut(name))
    }

    /// Of nodes and of other hosts.
    pub fn host_names(&self) -> Vec<String> {
        self.nodes.keys().chain(self.other_hosts.keys()).cloned().collect()
    }

    pub fn is_current(&self, node: &str, id: LinkId) -> bool {
        self.node(node).is_some_and(|link| link.id == id)
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// How many messages wait to be sent to nodes.
    pub fn backlog(&self) -> u64 {
        self.nodes.values().map(|link| (link.outbox.max_capacity() - link.outbox.capacity()) as u64).sum()
    }

    pub fn set_load(&mut self, node: &str, load: Load) {
        if let Some(link) = self.nodes.get_mut(node) {
            link.load = Some(load);
        }
    }

    pub fn set_gpus(&mut self, node: &str, report: NodeGpuLoad) {
        if let Some(link) = self.nodes.get_mut(node) {
            link.gpus = Some((Instant::now(), report));
        }
    }

    /// What cannot be sent is made up for when the node next connects.
    pub fn send(&mut self, node: &str, message: impl Into<Outgoing>) {
        let Some(link) = self.node(node) else { return };
        if link.outbox.try_send(message.into()).is_err() {
            self.disconnect(node);
        }
    }

    /// A node that is up dials again at once.
    pub fn disconnect(&mut self, node: &str) {
        if self.nodes.remove(node).is_some() {
            tracing::warn!(node, "lost a node");
            self.lost.push(node.to_owned());
        }
    }

    /// For a caller that itself tells the scheduler that every node is lost.
    pub fn disconnect_all_nodes(&mut self) {
        self.nodes.clear();
        self.lost.clear();
    }

    pub fn has_lost_nodes(&self) -> bool {
        !self.lost.is_empty()
    }

    pub fn take_lost_nodes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.lost)
    }
}
