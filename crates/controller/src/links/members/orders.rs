//! `stokehold token` and `stokehold host`. Each order may be repeated.

use std::collections::BTreeMap;

use model::{Invitation, JoinToken, Member, Refusal, RefusalKind, Roles, Text, Time, Uid, member_change::Kind};
use wire::daemon::enrol::hash;
use wire::{HostView, MemberReply, MemberRequest, TokenOrder, member_request};

use super::{Door, consult, denied};
use crate::engine::members::Sight;
use crate::links::{Shared, uptime_ms};

const TOKENS: usize = 50_000;
/// Of daemons, so about half as many hosts.
const PAGE: usize = 4096;

type Decided = Result<(MemberReply, Option<Kind>), Refusal>;

/// `caller` is None where only a compute node vouches for it, which is never enough here.
pub(in crate::links) async fn serve(
    shared: &Shared,
    caller: Option<Uid>,
    request: MemberRequest,
    expires_ms: Option<u64>,
) -> Result<MemberReply, Refusal> {
    let caller = caller.ok_or_else(|| denied("tokens and hosts are managed from a login or controller host"))?;
    let (door, started) = (shared.door.clone(), shared.started);
    let (reply, ousted) = consult(shared, move |sight| {
        if expires_ms.is_some_and(|expires| expires < uptime_ms(started)) {
            return Err(RefusalKind::Stale.because("the controller did not get to the request in time"));
        }
        if !sight.policy.is_administrator(caller) {
            return Err(denied("tokens and hosts are for root and controller.administrators"));
        }
        let (reply, change) = match request.kind.ok_or(RefusalKind::Unsupported)? {
            member_request::Kind::MakeToken(order) => make_token(&sight, caller, &order),
            member_request::Kind::RevokeToken(id) => revoke_token(&sight, &id),
            member_request::Kind::RevokeHost(name) => revoke_host(&sight, &door, name),
            member_request::Kind::List(after) => Ok((list(&sight, &door, &after), None)),
        }?;
        let keys = |name: &str| sight.members.named(name).iter().map(|member| member.key.clone()).collect::<Vec<_>>();
        let ousted = if let Some(Kind::HostRevoked(name)) = &change { Some((name.clone(), keys(name))) } else { None };
        Ok(((MemberReply { now: sight.now, ..reply }, ousted), change))
    })
    .await?;
    if let Some((name, keys)) = ousted {
        tracing::warn!(host = name, by = %caller, "revoked a host");
        shared.door.cut(&name, &keys);
        shared.door.news.send_replace(());
    }
    Ok(reply)
}

fn make_token(sight: &Sight<'_>, by: Uid, order: &TokenOrder) -> Decided {
    let (members, now, hash) = (sight.members, sight.now, hash(&order.secret.to_bytes()));
    if order.roles == Roles::default() || order.certificate_seconds < 2 {
        return Err(RefusalKind::Other.because("a token needs a role, and its certificates a life of 2 s or more"));
    }
    if members.controllers.is_empty() {
        return Err(RefusalKind::Unavailable.because("the controller has not yet said where it can be reached"));
    }
    let earlier = members.tokens.iter().find(|token| token.hash == hash);
    if earlier.is_none() && members.tokens.iter().filter(|token| token.end() > now).count() >= TOKENS {
        return Err(RefusalKind::Limit.because(format!("the limit is {TOKENS} tokens; one with --many serves all")));
    }
    let token = earlier.cloned().unwrap_or_else(|| JoinToken {
        hash,
        roles: order.roles,
        many: order.many,
        created: now,
        expires: order.seconds.map_or(Time::NEVER, |seconds| now.plus_seconds(seconds)),
        by,
        certificate_seconds: order.certificate_seconds,
        ..JoinToken::default()
    });
    let invitation = Invitation {
        secret: order.secret,
        authority: sight.authority.public_key().to_vec(),
        roles: token.roles,
        cluster: sight.policy.cluster.clone(),
        addresses: members.controllers.iter().flat_map(|controller| controller.addresses.clone()).collect(),
        expires: token.expires,
    };
    let reply = MemberReply { invitation: Some(invitation), tokens: vec![token.clone()], ..MemberReply::default() };
    Ok((reply, earlier.is_none().then_some(Kind::TokenMade(token))))
}

fn revoke_token(sight: &Sight<'_>, id: &str) -> Decided {
    let unknown =
        || format!("there is no token `{}`; `stokehold token list` gives their ids", Text::from(id).clipped(12));
    let token = sight.members.tokens.iter().find(|token| token.id() == id);
    let token = token.ok_or_else(|| RefusalKind::Other.because(unknown()))?;
    let stay = |_| "the hosts that joined with it stay; `stokehold host list` names them".to_owned();
    let reply = MemberReply { warnings: token.used_by.iter().map(stay).collect(), ..MemberReply::default() };
    Ok((reply, token.revoked.is_none().then(|| Kind::TokenRevoked(token.hash.clone()))))
}

fn revoke_host(sight: &Sight<'_>, door: &Door, name: String) -> Decided {
    let (members, mut warnings) = (sight.members, Vec::new());
    let (named, is_controller) = (members.named(&name), members.controllers.iter().any(|host| host.name == name));
    if named.is_empty() && !door.holders(&name).is_empty() {
        let detail = format!("{name} made its certificates itself, with the CA's key, so they cannot be revoked");
        return Err(RefusalKind::Other.because(detail));
    }
    if named.is_empty() && !is_controller {
        let unknown =
            format!("no host `{}` has joined; `stokehold host list` names them", Text::from(&*name).clipped(80));
        let is_repeated = members.revoked.iter().any(|member| member.name == name);
        return if is_repeated { Ok(Default::default()) } else { Err(RefusalKind::Other.because(unknown)) };
    }
    if is_controller || named.iter().any(|member| member.roles.controller) {
        warnings.push(format!("{name} is no longer dialled, but it has had the CA's key, which cannot be taken back"));
    }
    let has = |token: &&JoinToken| named.iter().any(|member| member.token == token.hash);
    for token in members.tokens.iter().filter(|token| token.many && token.end() > sight.now).filter(has) {
        let id = token.id();
        warnings.push(format!("its token still admits other names; `stokehold token revoke {id}` ends that"));
    }
    Ok((MemberReply { warnings, ..MemberReply::default() }, Some(Kind::HostRevoked(name))))
}

fn list(sight: &Sight<'_>, door: &Door, after: &str) -> MemberReply {
    let members = sight.members;
    let rest = &members.members[members.members.partition_point(|member| member.name.as_str() <= after)..];
    let next = rest.get(PAGE).map(|member| member.name.clone());
    let is_on_page = |name: &str| name > after && next.as_ref().is_none_or(|last| name <= last.as_str());
    let mut hosts = BTreeMap::<&str, HostView>::new();
    // A name's later records take the place of its earlier ones.
    for Member { name, roles, joined, token, revoked, .. } in members.revoked.iter().chain(rest) {
        if is_on_page(name) {
            let host = hosts.entry(name).or_default();
            host.roles = if host.revoked == *revoked { host.roles.and(*roles) } else { *roles };
            (host.joined, host.token, host.revoked) = (Some(*joined), Some(token.clone()), *revoked);
        }
    }
    for controller in members.controllers.iter().filter(|controller| is_on_page(&controller.name)) {
        let host = hosts.entry(&controller.name).or_default();
        (host.roles.controller, host.addresses) = (true, controller.addresses.clone());
    }
    let is_connected = |name: &str| door.links().range(super::under(name)).next().is_some();
    let view =
        |(name, host): (&str, HostView)| HostView { name: name.to_owned(), connected: is_connected(name), ..host };
    let mut reply = MemberReply { hosts: hosts.into_iter().map(view).collect(), next, ..MemberReply::default() };
    if after.is_empty() {
        (reply.tokens, reply.refused) = (members.tokens.clone(), door.refused().iter().cloned().collect());
    }
    reply
}
