//! A link that tells a daemon where the controllers are and whose keys are revoked, now and whenever that changes.
//! It is also how each controller, the leader too, says where it is.

use model::{ControllerHost, Daemon, Member, MemberChange, Refusal, RefusalKind};
use transport::{Error, Notice, NoticesHello, Role, link};

use super::admit::{command, denied};
use crate::input::Scope;
use crate::links::link::Link;

const CONTROLLERS: usize = 16;
const ADDRESSES: usize = 32;
const ADDRESS_BYTES: usize = 300;

pub(super) fn current(scope: &Scope<'_>) -> Notice {
    Notice {
        cluster: scope.policy.cluster.clone(),
        controllers: scope.state.members().controllers.clone(),
        revoked: scope.state.members().revoked.iter().map(|member| member.key.clone()).collect(),
    }
}

pub async fn send_notices(mut link: Link, NoticesHello { addresses }: NoticesHello) -> Result<(), Error> {
    let announced = if link.peer.role == Role::Controller { announce(&link, addresses).await } else { Ok(()) };
    link.welcome(announced).await?;
    let Link { receiver, mut writer, shared, .. } = link;
    let mut changes = shared.connections.notice_changed.subscribe();
    let send = async {
        loop {
            let notice = shared.inbox.inspect(|scope| Ok(current(&scope))).await.map_err(Error::Refused)?;
            link::write(&mut writer, &notice).await?;
            while tokio::time::timeout(link::SLOW_HEARTBEAT, changes.changed()).await.is_err() {
                link::write(&mut writer, &()).await?;
            }
        }
    };
    // The other end says nothing, so this returns when it hangs up.
    let mut receiver = receiver.with_silence_limit(std::time::Duration::MAX);
    tokio::select! { result = send => result, _ = receiver.next::<()>() => Ok(()) }
}

async fn announce(link: &Link, mut addresses: Vec<String>) -> Result<(), Refusal> {
    addresses.retain(|address| address.len() <= ADDRESS_BYTES);
    addresses.truncate(ADDRESSES);
    let host = ControllerHost { name: link.peer.name.clone(), addresses };
    let changed = link.shared.inbox.change(move |scope| {
        let members = scope.state.members();
        let is_it = |member: &Member| member.name == host.name && member.daemon == Daemon::Controller;
        if members.revoked.iter().any(is_it) && !members.named(&host.name).iter().any(is_it) {
            return Err(denied(format!("revoked: an administrator has revoked {}", host.name)));
        }
        if members.controllers.iter().filter(|other| other.name != host.name).count() >= CONTROLLERS {
            let detail = format!("the limit is {CONTROLLERS} controllers; `stokehold host revoke` those that are gone");
            return Err(RefusalKind::Limit.because(detail));
        }
        let changed = !members.controllers.contains(&host);
        Ok((changed, changed.then(|| command(MemberChange::Announced(host)))))
    });
    if changed.await? {
        link.shared.connections.notice_changed.send_replace(());
    }
    Ok(())
}
