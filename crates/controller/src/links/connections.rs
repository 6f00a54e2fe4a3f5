//! Which keys are connected under which names, and who was lately refused. Neither is in the journal.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use api::RefusedJoin;
use model::Text;
use tokio::sync::{oneshot, watch};
use transport::{DaemonReport, Peer};

use super::reports::{HostReports, Reported};
use crate::call::LinkId;
use crate::clock::wall_time;

const REFUSALS_KEPT: usize = 100;

#[derive(Default)]
pub struct Connections {
    links: Mutex<BTreeMap<(String, LinkId), Connection>>,
    /// The latest first.
    refused: Mutex<VecDeque<RefusedJoin>>,
    /// Marked when anything in a notice may have changed.
    pub notice_changed: watch::Sender<()>,
    all_ended: watch::Sender<()>,
}

struct Connection {
    key: Vec<u8>,
    holds_name: bool,
    /// On a link for notices.
    report: Option<Arc<DaemonReport>>,
    /// Dropping it ends the link.
    _revoker: oneshot::Sender<()>,
}

/// A link is among the connections for as long as this lives.
pub struct ConnectionEntry {
    connections: Arc<Connections>,
    id: (String, LinkId),
    pub revoked: oneshot::Receiver<()>,
}

impl ConnectionEntry {
    /// Only once it is known to be a member: a host that is being turned away holds nothing.
    pub fn hold_name(&self) {
        if let Some(connection) = self.connections.links().get_mut(&self.id) {
            connection.holds_name = true;
        }
    }
}

impl Drop for ConnectionEntry {
    fn drop(&mut self) {
        self.connections.links().remove(&self.id);
    }
}

fn links_of(name: &str) -> RangeInclusive<(String, LinkId)> {
    (name.to_owned(), LinkId::FIRST)..=(name.to_owned(), LinkId::LAST)
}

impl Connections {
    fn links(&self) -> MutexGuard<'_, BTreeMap<(String, LinkId), Connection>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn refused(&self) -> MutexGuard<'_, VecDeque<RefusedJoin>> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn enter(self: &Arc<Self>, link: LinkId, peer: &Peer) -> ConnectionEntry {
        let (revoker, revoked) = oneshot::channel();
        let id = (peer.name.clone(), link);
        self.links().insert(
            id.clone(),
            Connection { key: peer.key.clone(), holds_name: false, report: None, _revoker: revoker },
        );
        ConnectionEntry { connections: self.clone(), id, revoked }
    }

    pub fn set_report(&self, name: &str, link: LinkId, report: DaemonReport) {
        if let Some(connection) = self.links().get_mut(&(name.to_owned(), link)) {
            connection.report = Some(report.into());
        }
    }

    pub fn reports(&self) -> BTreeMap<String, HostReports> {
        let mut hosts = BTreeMap::<String, HostReports>::new();
        for ((name, _), Connection { key, report, .. }) in self.links().iter() {
            if let Some(report) = report.clone() {
                hosts.entry(name.clone()).or_default().daemons.push(Reported { key: key.clone(), report });
            }
        }
        hosts
    }

    /// Ends every link, those at their handshake too. Each daemon dials again.
    pub fn end_all(&self) {
        self.all_ended.send_replace(());
    }

    /// It changes at the next [`Connections::end_all`].
    pub fn watch_for_end(&self) -> watch::Receiver<()> {
        self.all_ended.subscribe()
    }

    /// Of every link under a name, whether it holds that or not.
    pub fn keys(&self, name: &str) -> Vec<Vec<u8>> {
        let keys: BTreeSet<_> = self.links().range(links_of(name)).map(|(_, link)| link.key.clone()).collect();
        keys.into_iter().collect()
    }

    pub fn is_connected(&self, name: &str) -> bool {
        self.links().range(links_of(name)).next().is_some()
    }

    /// The keys that are connected under a name.
    pub fn holders(&self, name: &str) -> Vec<Vec<u8>> {
        let links = self.links();
        links.range(links_of(name)).filter(|(_, link)| link.holds_name).map(|(_, link)| link.key.clone()).collect()
    }

    pub fn revoke(&self, name: &str, keys: &[Vec<u8>]) {
        let mut links = self.links();
        for revoked in links.extract_if(links_of(name), |_, link| keys.contains(&link.key)) {
            drop(revoked);
        }
    }

    /// A host tries again every second, and its refusal is logged when it is new.
    pub fn note_refusal(&self, name: Option<&str>, from: SocketAddr, cause: String) {
        let name = name.map(|name| Text::from(name).clipped(80).to_string());
        let address = from.ip().to_canonical().to_string();
        let wording = |cause: &str| cause.replace(|character: char| character.is_ascii_digit(), "");
        let is_same =
            |old: &RefusedJoin| old.name == name && old.address == address && wording(&old.cause) == wording(&cause);
        let mut refused = self.refused();
        match refused.iter().position(is_same) {
            Some(index) => _ = refused.remove(index),
            None => tracing::warn!(address, "refused {}: {cause}", name.as_deref().unwrap_or("a host")),
        }
        refused.truncate(REFUSALS_KEPT - 1);
        refused.push_front(RefusedJoin { name, address, cause, at: wall_time() });
    }
}
