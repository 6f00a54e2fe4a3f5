//! Hosts that join with a token: letting them in, knowing them again, and putting them out.
//!
//! The journal says who is a member. Only who is connected, and who was lately refused, is kept here.

mod admit;
mod enrol;
mod notices;
mod orders;

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use model::{Member, MemberChange, Members, Refusal, RefusalKind, Text, member_change};
use tokio::sync::{oneshot, watch};
use wire::RefusedJoin;
use wire::daemon::Peer;

pub(super) use enrol::serve as enrol;
pub(super) use notices::serve as notify;
pub(super) use orders::serve as order;

use super::{LinkId, Shared};
use crate::engine::Input;
use crate::engine::members::{MemberErrand, Sight};

const REFUSALS: usize = 100;

#[derive(Default)]
pub(super) struct Door {
    links: Mutex<BTreeMap<(String, LinkId), Present>>,
    refused: Mutex<VecDeque<RefusedJoin>>,
    /// Stirred when the notice may have changed.
    news: watch::Sender<()>,
}

struct Present {
    key: Vec<u8>,
    holds_name: bool,
    /// Dropping it ends the link.
    _tie: oneshot::Sender<()>,
}

/// A link's entry among those that are connected, for as long as this lives.
pub(super) struct Presence {
    door: Arc<Door>,
    place: (String, LinkId),
    pub cut: oneshot::Receiver<()>,
}

impl Presence {
    /// Only once it has been vouched for: a host that is being turned away holds nothing.
    pub fn hold_name(&self) {
        self.door.links().entry(self.place.clone()).and_modify(|link| link.holds_name = true);
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.door.links().remove(&self.place);
    }
}

fn under(name: &str) -> std::ops::RangeInclusive<(String, LinkId)> {
    (name.to_owned(), LinkId::FIRST)..=(name.to_owned(), LinkId(u64::MAX))
}

impl Door {
    fn links(&self) -> MutexGuard<'_, BTreeMap<(String, LinkId), Present>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn refused(&self) -> MutexGuard<'_, VecDeque<RefusedJoin>> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn enter(self: &Arc<Self>, id: LinkId, peer: &Peer) -> Presence {
        let ((tie, cut), place) = (oneshot::channel(), (peer.name.clone(), id));
        self.links().insert(place.clone(), Present { key: peer.key.clone(), holds_name: false, _tie: tie });
        Presence { door: self.clone(), place, cut }
    }

    /// The keys that are connected under a name.
    fn holders(&self, name: &str) -> Vec<Vec<u8>> {
        self.links().range(under(name)).filter(|(_, link)| link.holds_name).map(|(_, link)| link.key.clone()).collect()
    }

    fn cut(&self, name: &str, keys: &[Vec<u8>]) {
        self.links().extract_if(under(name), |_, link| keys.contains(&link.key)).for_each(drop);
    }

    /// A host tries again every second, and its refusal is logged when it is new.
    pub fn note_refusal(&self, name: Option<&str>, from: SocketAddr, cause: String) {
        let name = name.map(|name| Text::from(name).clipped(80).to_string());
        let (address, mut refused) = (from.ip().to_canonical().to_string(), self.refused());
        let words = |cause: &str| cause.replace(|letter: char| letter.is_ascii_digit(), "");
        let same = |old: &RefusedJoin| old.name == name && old.address == address && words(&old.cause) == words(&cause);
        match refused.iter().position(same) {
            Some(at) => _ = refused.remove(at),
            None => tracing::warn!(address, "refused {}: {cause}", name.as_deref().unwrap_or("a host")),
        }
        refused.truncate(REFUSALS - 1);
        refused.push_front(RefusedJoin { name, address, cause, at: SystemTime::now().into() });
    }
}

fn denied(why: impl std::fmt::Display) -> Refusal {
    RefusalKind::AccessDenied.because(why)
}

/// Has the engine run `work`, and returns once what it saw and changed is committed.
async fn consult<T: Send + 'static>(
    shared: &Shared,
    work: impl FnOnce(Sight<'_>) -> Result<(T, Option<member_change::Kind>), Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let ((answer, answered), (verdict, judged)) = (oneshot::channel(), oneshot::channel());
    let work = Box::new(move |sight: Sight<'_>| {
        let (found, change) = work(sight)?;
        let _ = answer.send(found);
        Ok(change.map(|kind| MemberChange { kind: Some(kind) }))
    });
    shared.tell(Input::Member(MemberErrand { work, verdict })).await;
    let interrupted = |_| RefusalKind::Unavailable.because("the controller could not record it");
    judged.await.map_err(interrupted)??;
    answered.await.map_err(interrupted)
}

/// Why a key that once joined is no member's.
fn not_a_member(members: &Members, name: &str, key: &[u8]) -> Refusal {
    denied(if members.revoked.iter().any(|member| member.key == key) {
        format!("revoked: an administrator has revoked {name}, and it needs a new token to come back")
    } else if members.named(name).is_empty() {
        format!("not a member: the journal has no host {name}, so it needs a token")
    } else {
        format!("name taken: {name} has joined again since, with another key")
    })
}

/// The record of a peer that joined with a token. One whose certificate was made beside the CA has none, and needs none.
pub(super) async fn vouch(shared: &Shared, peer: &Peer) -> Result<Option<Member>, Refusal> {
    if !peer.joined {
        return Ok(None);
    }
    let Peer { name, key, .. } = peer.clone();
    consult(shared, move |Sight { members, .. }| {
        let member = members.named(&name).iter().find(|member| member.key == key);
        Ok((Some(member.cloned().ok_or_else(|| not_a_member(members, &name, &key))?), None))
    })
    .await
}
