//! A link that tells a daemon where the controllers are, which keys are trusted and revoked, and the settings of its
//! host, now and whenever that changes. On it, each daemon says how it is, and each controller where it is.

use std::time::Duration;

use config::cluster;
use model::{Actor, ControllerHost, Daemon, MemberChange, OwnSetting, Refusal, RefusalKind, RotationStage};
use proto::Message;
use transport::{Authority, DaemonReport, Error, Notice, NoticesHello, Peer, Role, link};

use super::admit::command;
use crate::input::Scope;
use crate::links::link::{Link, Shared};

const CONTROLLERS: usize = 16;
const ADDRESSES: usize = 32;
const ADDRESS_BYTES: usize = 300;
/// Of any daemon but a controller, whose own settings may be all of the cluster's. Each is kept in memory.
const REPORT_BYTES: usize = 256 << 10;

/// As every daemon gets it.
pub(super) fn current(scope: &Scope<'_>) -> Notice {
    let members = scope.state.members();
    let overlap = members.rotation.iter().filter(|rotation| rotation.stage < RotationStage::Retiring);
    Notice {
        cluster: scope.policy.cluster.clone(),
        controllers: members.controllers.clone(),
        revoked: members.revoked.iter().map(|member| member.key.clone()).collect(),
        issuer: scope.authority.public_key().to_vec(),
        trusted: overlap.flat_map(|rotation| [rotation.old.clone(), rotation.new.clone()]).collect(),
        next_authority: None,
        settings: None,
    }
}

async fn notice_for(peer: &Peer, shared: &Shared) -> Result<Notice, Refusal> {
    let Peer { name, key, role, .. } = peer.clone();
    let found = shared.inbox.inspect(move |scope| {
        let is_owed_key = |rotation: &&model::Rotation| {
            role == Role::Controller
                && rotation.controllers.iter().any(|host| host.name == name && host.keys.contains(&key))
        };
        let owed = scope.state.members().rotation.as_ref().filter(is_owed_key).map(|rotation| rotation.new.clone());
        Ok((current(&scope), owed))
    });
    let (notice, owed) = found.await?;
    let next =
        owed.and_then(|key| Authority::open_next(shared.identity.folder()).filter(|next| next.public_key() == key));
    let settings = Some(shared.settings().resolved.for_host(&peer.name));
    Ok(Notice { next_authority: next.map(|next| next.to_pem()), settings, ..notice })
}

pub async fn send_notices(mut link: Link, NoticesHello { addresses, report }: NoticesHello) -> Result<(), Error> {
    let mut announced = Ok(());
    if link.peer.role == Role::Controller {
        announced = announce(&link, addresses).await;
        if let (Ok(()), Some(report)) = (&announced, &report) {
            announced = hear_standby(&link, report.settings.clone()).await;
        }
    }
    link.welcome(announced).await?;
    let Link { id, peer, receiver, mut writer, shared } = link;
    let heartbeat = peer.role.notice_heartbeat();
    // An earlier release says nothing.
    let silence = if report.is_some() { heartbeat + link::SILENCE } else { Duration::MAX };
    let mut receiver = receiver.with_silence_limit(silence);
    let mut changes = shared.connections.notice_changed.subscribe();
    let send = async {
        let mut last = None;
        loop {
            let notice = notice_for(&peer, &shared).await.map_err(Error::Refused)?;
            if last.as_ref() != Some(&notice) {
                link::write(&mut writer, last.insert(notice)).await?;
            }
            while tokio::time::timeout(heartbeat, changes.changed()).await.is_err() {
                link::write(&mut writer, &()).await?;
            }
        }
    };
    let receive = async {
        let mut report = report.unwrap_or_else(|| of_earlier_release(peer.role));
        loop {
            if is_credible(&report, peer.role) {
                shared.connections.set_report(&peer.name, id, report);
            }
            let Ok(next) = receiver.next().await else { return };
            report = next;
        }
    };
    tokio::select! { result = send => result, () = receive => Ok(()) }
}

fn of_earlier_release(role: Role) -> DaemonReport {
    let daemon = match role {
        Role::Controller => Daemon::Controller,
        Role::Dbd => Daemon::Dbd,
        Role::Login | Role::Compute => Daemon::Gateway,
    };
    DaemonReport { daemon, release: "an earlier release".into(), ..DaemonReport::default() }
}

/// A node must not pass for a controller.
fn is_credible(report: &DaemonReport, role: Role) -> bool {
    match report.daemon {
        Daemon::Controller => role == Role::Controller,
        Daemon::Dbd => role == Role::Dbd && report.encoded_len() <= REPORT_BYTES,
        Daemon::Gateway | Daemon::Compute => report.encoded_len() <= REPORT_BYTES,
    }
}

async fn announce(link: &Link, mut addresses: Vec<String>) -> Result<(), Refusal> {
    addresses.retain(|address| address.len() <= ADDRESS_BYTES);
    addresses.truncate(ADDRESSES);
    let host = ControllerHost { name: link.peer.name.clone(), addresses };
    let changed = link.shared.inbox.change(move |scope| {
        let members = scope.state.members();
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

/// Takes what its own settings have changed. Those that it first came with are only noted, as they may be old.
async fn hear_standby(link: &Link, own: Vec<OwnSetting>) -> Result<(), Refusal> {
    let host = link.peer.name.clone();
    let present = link.shared.settings();
    if host == present.host {
        return Ok(());
    }
    let heard = link.shared.inbox.change_as(Actor { uid: None, host: host.clone() }, move |scope| {
        let before = scope.state.cluster_settings();
        let is_known = before.heard.iter().any(|heard| heard.host == host);
        let after = if is_known { cluster::merge(before, &host, &own) } else { cluster::note(before, &host, &own) };
        if after == *before {
            return Ok(((), None));
        }
        let fitting = present.with(&after);
        let fitting =
            fitting.inspect_err(|error| tracing::warn!("the settings of {host} do not fit the cluster's: {error}"));
        Ok(((), fitting.ok().map(|settings| settings.adoption(after, None))))
    });
    heard.await
}
