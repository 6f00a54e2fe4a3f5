//! Replaces the cluster's CA, in stages that the journal keeps, so that any controller can go on with them.
//!
//! Every controller is waited for, as each must be able to lead with the new key. Any other daemon that is away or slow
//! is left behind: its key is still a member's, so it gets a new certificate as soon as its old one is refused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use api::AuthorityView;
use model::{Actor, Daemon, HostKeys, MemberChange, Members, Refusal, RefusalKind, Rotation, RotationStage, Time};
use transport::{Authority, DaemonReport};

use super::admit::command;
use crate::clock::wall_time;
use crate::input::Scope;
use crate::links::link::Shared;
use crate::links::reports::{HostReports, host_list};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// In each stage, for a daemon that is connected and no controller.
const PATIENCE_SECONDS: u64 = 60;

type Hosts = BTreeMap<String, HostReports>;

/// The key is made when the first stage finds that there is none.
pub(super) fn begin(scope: &Scope<'_>, hosts: &Hosts, from: &[u8]) -> Result<Option<MemberChange>, Refusal> {
    let members = scope.state.members();
    let old = scope.authority.public_key();
    if members.rotation.is_some() || old != from {
        return Ok(None);
    }
    if members.controllers.is_empty() {
        return Err(RefusalKind::Unavailable.because("the controller has not yet said where it can be reached"));
    }
    let mut controllers = Vec::new();
    // One that has never announced itself could ask for the new key all the same.
    let entitled = members.members.iter().filter(|member| member.roles.controller).map(|member| &member.name);
    let announced = members.controllers.iter().map(|controller| &controller.name);
    for name in std::collections::BTreeSet::from_iter(announced.chain(entitled)) {
        let refuse = |why: &str| Err(RefusalKind::InvalidRequest.because(format!("the controller {name} {why}")));
        let daemons = Vec::from_iter(hosts.get(name).into_iter().flat_map(|host| host.of(Daemon::Controller)));
        match daemons[..] {
            [] => return refuse("is away, and would not get the new key. Start it, or `stokehold host revoke` it"),
            [first, ..] if first.report.issuer.is_empty() => {
                return refuse("is of an earlier release; refresh it first");
            }
            [first, ..] if daemons.iter().any(|other| other.key != first.key) => {
                return refuse("is connected with two keys, so one of them may be an intruder's");
            }
            [first, ..] => controllers.push(HostKeys { name: name.clone(), keys: vec![first.key.clone()] }),
        }
    }
    let rotation = Rotation { since: scope.now, old: old.to_vec(), controllers, ..Rotation::default() };
    Ok(Some(MemberChange::Rotating(rotation)))
}

pub(super) fn view(scope: &Scope<'_>, hosts: &Hosts) -> AuthorityView {
    let members = scope.state.members();
    let awaited = members.rotation.iter().flat_map(|rotation| awaited(rotation, members, hosts, scope.now));
    AuthorityView {
        key: scope.authority.public_key().to_vec(),
        rotation: members.rotation.clone(),
        awaited: host_list(awaited),
    }
}

fn has_done(report: &DaemonReport, rotation: &Rotation) -> bool {
    let new = &rotation.new;
    match rotation.stage {
        RotationStage::Trusting if report.daemon == Daemon::Controller => {
            report.trusted.contains(new) && report.next_authority.as_ref() == Some(new)
        }
        RotationStage::Trusting => report.trusted.contains(new),
        RotationStage::Renewing => report.issuer == *new,
        RotationStage::Retiring => report.trusted == [new.clone()],
    }
}

fn awaited<'a>(rotation: &'a Rotation, members: &Members, hosts: &'a Hosts, now: Time) -> Vec<&'a str> {
    let is_ready = |name: &str| {
        hosts.get(name).is_some_and(|host| host.of(Daemon::Controller).any(|each| has_done(&each.report, rotation)))
    };
    let controllers = rotation.controllers.iter().map(|host| host.name.as_str());
    let is_listed = |name: &&str| members.controllers.iter().any(|host| host.name == *name);
    let mut awaited: Vec<&str> = controllers.filter(is_listed).filter(|name| !is_ready(name)).collect();
    if now < rotation.since.plus_seconds(PATIENCE_SECONDS) {
        // An earlier release names no issuer.
        let is_slow = |report: &DaemonReport| {
            report.daemon != Daemon::Controller && !report.issuer.is_empty() && !has_done(report, rotation)
        };
        let slow = hosts.iter().filter(|(_, host)| host.daemons.iter().any(|each| is_slow(&each.report)));
        awaited.extend(slow.map(|(name, _)| name.as_str()));
    }
    awaited
}

/// Takes each rotation through its stages, for as long as the term lasts.
pub async fn drive(shared: Arc<Shared>) {
    let mut changes = shared.connections.notice_changed.subscribe();
    loop {
        let outcome = advance(&shared).await;
        let fault = outcome.as_ref().err().filter(|refusal| !refusal.is_transient());
        shared.faults.set("rotation", fault.map(|refusal| format!("the rotation of the CA is stuck: {refusal}")));
        if outcome == Ok(Progress::Idle) {
            let _ = changes.changed().await;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

#[derive(PartialEq)]
enum Progress {
    Idle,
    UnderWay,
}

async fn advance(shared: &Shared) -> Result<Progress, Refusal> {
    let Some(rotation) = shared.inbox.inspect(|scope| Ok(scope.state.members().rotation.clone())).await? else {
        return Ok(Progress::Idle);
    };
    let failed = |error: transport::Error| RefusalKind::Internal.because(error);
    let folder = shared.identity.folder();
    let stage = rotation.stage;
    if stage == RotationStage::Trusting
        && Authority::open_next(folder).is_none_or(|next| next.public_key() != rotation.new)
    {
        // Nothing has been signed with a key that an earlier leader made, so another will do.
        let next = shared.authority.borrow().successor().map_err(failed)?;
        next.save_as_next(folder).map_err(failed)?;
        let new = next.public_key().to_vec();
        return record(shared, MemberChange::Rotating(Rotation { new, since: wall_time(), ..rotation })).await;
    }
    if stage > RotationStage::Trusting && shared.authority.borrow().public_key() != rotation.new {
        Authority::promote(folder, &rotation.new).map_err(failed)?;
        shared.authority.send_replace(Authority::open(folder).map_err(failed)?.into());
        shared.connections.notice_changed.send_replace(());
    }
    let hosts = shared.connections.reports();
    if !shared.inbox.inspect(move |scope| Ok(view(&scope, &hosts).awaited.is_empty())).await? {
        return Ok(Progress::UnderWay);
    }
    let stage = match stage {
        RotationStage::Trusting => RotationStage::Renewing,
        RotationStage::Renewing => RotationStage::Retiring,
        RotationStage::Retiring => {
            // Each of them was made with a certificate of the old CA.
            shared.connections.end_all();
            tracing::info!("the old CA is retired");
            return record(shared, MemberChange::Rotated).await;
        }
    };
    record(shared, MemberChange::Rotating(Rotation { stage, since: wall_time(), ..rotation })).await
}

async fn record(shared: &Shared, change: MemberChange) -> Result<Progress, Refusal> {
    let actor = Actor { uid: None, host: shared.settings().host.clone() };
    shared.inbox.change_as(actor, |_| Ok(((), Some(command(change))))).await?;
    shared.connections.notice_changed.send_replace(());
    Ok(Progress::UnderWay)
}
