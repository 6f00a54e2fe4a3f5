//! Errands under way. Each is sent again on each new link until it is answered, and compute runs it once.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use model::{Time, mail_change};
use scheduler::Command;
use tokio::sync::mpsc;
use wire::{ErrandDone, SiteErrand, SiteProgram, to_node};

use crate::engine::Engine;
use crate::links::LinkId;
use crate::links::node::Outgoing;

/// How long a compute daemon may be away, and how late its answer may be.
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Purpose {
    Power { node: String, since: Time },
    Mail,
}

struct Errand {
    purpose: Purpose,
    /// The setting that names the program.
    key: &'static str,
    /// Whose compute daemon runs it.
    host: String,
    program: Option<SiteProgram>,
    /// The link that it was last sent on, and when.
    sent: Option<(LinkId, Instant)>,
    /// When the host last had a link.
    reachable: Instant,
}

#[derive(Default)]
pub struct Errands {
    open: BTreeMap<u64, Errand>,
    /// The compute daemons of hosts that are no nodes.
    servants: BTreeMap<String, (LinkId, mpsc::Sender<Outgoing>)>,
}

impl Errands {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn purposes(&self) -> impl Iterator<Item = &Purpose> {
        self.open.values().map(|errand| &errand.purpose)
    }

    pub fn is_open(&self, id: u64) -> bool {
        self.open.contains_key(&id)
    }

    /// With no program, the host runs its own for powering down.
    pub fn add(&mut self, id: u64, purpose: Purpose, key: &'static str, host: String, program: Option<SiteProgram>) {
        self.open.insert(id, Errand { purpose, key, host, program, sent: None, reachable: Instant::now() });
    }
}

/// Random, as compute remembers the errands of earlier controllers too.
pub fn new_id() -> u64 {
    wire::random::bytes().map_or(crate::engine::now().0.unsigned_abs(), u64::from_ne_bytes)
}

impl Engine {
    pub(in crate::engine) fn servant_joined(&mut self, link: LinkId, name: String, outbox: mpsc::Sender<Outgoing>) {
        self.site.errands.servants.retain(|_, (_, outbox)| !outbox.is_closed());
        self.site.errands.servants.insert(name, (link, outbox));
    }

    pub(in crate::engine) fn link_to(&self, host: &str) -> Option<(LinkId, mpsc::Sender<Outgoing>)> {
        let servant = self.site.errands.servants.get(host).filter(|(_, outbox)| !outbox.is_closed()).cloned();
        servant.or_else(|| self.nodes.get(host).map(|node| (node.link, node.outbox.clone())))
    }

    pub(super) fn is_reachable(&self, host: &str) -> bool {
        self.link_to(host).is_some()
    }

    pub(super) fn send_errands(&mut self) {
        let longest = self.site.programs.timeout_seconds;
        for id in Vec::from_iter(self.site.errands.open.keys().copied()) {
            let link = self.site.errands.open.get(&id).and_then(|errand| self.link_to(&errand.host));
            let Some(errand) = self.site.errands.open.get_mut(&id) else { continue };
            let allowed =
                Duration::from_secs(errand.program.as_ref().map_or(longest, |own| own.timeout_seconds).into());
            errand.reachable = if link.is_some() { Instant::now() } else { errand.reachable };
            let failure = match (link, errand.sent) {
                (Some((link, _)), Some((sent_on, at))) if link == sent_on && at.elapsed() < allowed + PATIENCE => {
                    continue;
                }
                (Some((link, _)), Some((sent_on, _))) if link == sent_on => {
                    Some(format!("got no answer from the compute daemon on {}", errand.host))
                }
                (Some((link, outbox)), _) => {
                    let order = to_node::Kind::Site(SiteErrand { id, program: errand.program.clone() });
                    errand.sent = outbox.try_send(Outgoing::Plain(order.into())).ok().map(|()| (link, Instant::now()));
                    continue;
                }
                // A node that powers itself down may be gone before it can say so.
                (None, Some(_)) if errand.program.is_none() => None,
                (None, _) if errand.reachable.elapsed() < PATIENCE || matches!(errand.purpose, Purpose::Mail) => {
                    continue;
                }
                (None, _) if errand.program.is_none() => None,
                (None, _) => Some(format!("was not run: no compute daemon named {} is connected", errand.host)),
            };
            self.close_errand(id, failure);
        }
    }

    pub(in crate::engine) fn errand_done(&mut self, host: &str, ErrandDone { id, failure }: ErrandDone) {
        if self.site.errands.open.get(&id).is_some_and(|errand| errand.host == host) {
            let clipped = |cause: String| model::Text::from(cause).clipped(model::limits::NAME_BYTES).to_string();
            self.close_errand(id, failure.map(clipped));
        }
    }

    fn close_errand(&mut self, id: u64, failure: Option<String>) {
        let Some(Errand { purpose, key, .. }) = self.site.errands.open.remove(&id) else { return };
        match (purpose, failure.map(|cause| format!("{key} {cause}"))) {
            (Purpose::Mail, failure) => {
                failure.iter().for_each(|failure| tracing::warn!("{failure}"));
                self.site.mail_fault = failure;
                self.site.verdicts.push(Command::Mail(mail_change::Change::Sent(id)));
            }
            (Purpose::Power { node, since }, failure) => {
                failure.iter().for_each(|failure| tracing::warn!(node, "{failure}"));
                self.site.verdicts.push(Command::PowerDone { node, since, failure });
            }
        }
    }
}
