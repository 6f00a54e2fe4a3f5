//! Hosts that join with a token: letting them in, knowing them again, and revoking them.
//! The journal says who is a member.

mod admin;
mod admit;
mod enrol;
mod notices;

use model::{Member, Refusal};
use transport::Peer;

pub use self::admin::administer;
pub use self::enrol::enrol;
pub use self::notices::send_notices;
use super::link::Shared;

/// The record of a peer that joined with a token. One whose certificate was made beside the CA needs none.
pub async fn find_member(shared: &Shared, peer: &Peer) -> Result<Option<Member>, Refusal> {
    if !peer.joined {
        return Ok(None);
    }
    let Peer { name, key, .. } = peer.clone();
    let found = shared.inbox.inspect(move |scope| {
        let members = scope.state.members();
        let member = members.named(&name).iter().find(|member| member.key == key);
        member.cloned().ok_or_else(|| admit::not_a_member(members, &name, &key))
    });
    found.await.map(Some)
}
