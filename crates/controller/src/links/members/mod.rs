//! Hosts that join with a token: letting them in, knowing them again, and revoking them.
//! The journal says who is a member.

mod admin;
mod admit;
mod enrol;
mod notices;
mod rotation;

use model::{Member, Refusal};
use transport::Peer;

pub use self::admin::administer;
pub use self::enrol::enrol;
pub use self::notices::send_notices;
pub use self::rotation::drive as drive_rotations;
use super::link::Shared;

/// The record of a peer that joined with a token. One whose certificate was made beside the CA needs none.
pub async fn find_member(shared: &Shared, peer: &Peer) -> Result<Option<Member>, Refusal> {
    let Peer { name, key, joined, .. } = peer.clone();
    if !joined && name == shared.settings().host {
        return Ok(None);
    }
    let found = shared.inbox.inspect(move |scope| {
        let members = scope.state.members();
        // Whoever has the CA can make itself another key, and so is known by its name.
        if !joined && members.is_revoked(&name) {
            return Err(admit::revoked(&name));
        }
        if !joined {
            return Ok(None);
        }
        let member = members.named(&name).iter().find(|member| member.key == key);
        member.cloned().map(Some).ok_or_else(|| admit::not_a_member(members, &name, &key))
    });
    found.await
}
