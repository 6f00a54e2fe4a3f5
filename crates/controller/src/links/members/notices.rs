//! A link that tells a daemon where the controllers are and whose keys are revoked, now and whenever that changes.
//! It is also how each controller, the leader too, says where it is.

use model::{ControllerHost, Daemon, Member, Nothing, Refusal, RefusalKind, member_change::Kind};
use wire::daemon::{Error, Role, link};
use wire::{Notice, NoticesHello};

use super::{consult, denied};
use crate::engine::members::Sight;
use crate::links::Link;

const CONTROLLERS: usize = 16;
const ADDRESSES: usize = 32;
const ADDRESS_BYTES: usize = 300;

pub(super) fn current(sight: &Sight<'_>) -> Notice {
    Notice {
        cluster: sight.policy.cluster.clone(),
        controllers: sight.members.controllers.clone(),
        revoked: sight.members.revoked.iter().map(|member| member.key.clone()).collect(),
    }
}

pub(in crate::links) async fn serve(mut link: Link, NoticesHello { addresses }: NoticesHello) -> Result<(), Error> {
    let announced = if link.peer.role == Role::Controller { announce(&link, addresses).await } else { Ok(()) };
    link.welcome(announced).await?;
    let Link { receiver, mut writer, shared, .. } = link;
    let mut news = shared.door.news.subscribe();
    let speak = async {
        loop {
            let notice = consult(&shared, |sight| Ok((current(&sight), None))).await.map_err(Error::Refused)?;
            link::write(&mut writer, &notice).await?;
            while tokio::time::timeout(link::SLOW_HEARTBEAT, news.changed()).await.is_err() {
                link::write(&mut writer, &Nothing {}).await?;
            }
        }
    };
    // The other end says nothing, so this returns when it hangs up.
    let mut receiver = receiver.bearing(std::time::Duration::MAX);
    tokio::select! { result = speak => result, _ = receiver.next::<Nothing>() => Ok(()) }
}

async fn announce(link: &Link, mut addresses: Vec<String>) -> Result<(), Refusal> {
    addresses.retain(|address| address.len() <= ADDRESS_BYTES);
    addresses.truncate(ADDRESSES);
    let host = ControllerHost { name: link.peer.name.clone(), addresses };
    let changed = consult(&link.shared, move |Sight { members, .. }| {
        let is_it = |member: &Member| member.name == host.name && member.daemon() == Daemon::Controller;
        if members.revoked.iter().any(is_it) && !members.named(&host.name).iter().any(is_it) {
            return Err(denied(format!("revoked: an administrator has revoked {}", host.name)));
        }
        if members.controllers.iter().filter(|other| other.name != host.name).count() >= CONTROLLERS {
            let detail = format!("the limit is {CONTROLLERS} controllers; `stokehold host revoke` those that are gone");
            return Err(RefusalKind::Limit.because(detail));
        }
        let changed = !members.controllers.contains(&host);
        Ok((changed, changed.then_some(Kind::Announced(host))))
    });
    if changed.await? {
        link.shared.door.news.send_replace(());
    }
    Ok(())
}
