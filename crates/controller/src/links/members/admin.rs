//! `stokehold token`, `host` and `ca`. Each order may be repeated.

use std::collections::BTreeMap;

use api::{HostView, MemberReply, MemberRequest, TokenOrder};
use model::{
    Actor, HostKeys, Invitation, JoinToken, Member, MemberChange, Refusal, RefusalKind, Roles, Text, Time, Uid,
};
use transport::enrol::hash;

use super::admit::{command, rotating};
use super::rotation;
use crate::input::Scope;
use crate::links::connections::Connections;
use crate::links::link::{Asker, Shared};
use crate::refusals;

const TOKENS: usize = 50_000;
/// Of daemons, so about half as many hosts.
const PAGE: usize = 4096;

type Decided = Result<(MemberReply, Option<MemberChange>), Refusal>;

pub async fn administer(shared: &Shared, asker: Asker, request: MemberRequest) -> Result<MemberReply, Refusal> {
    let connections = shared.connections.clone();
    let settings = shared.settings();
    let caller = asker.uid;
    let is_rotation = matches!(request, MemberRequest::Rotate(_));
    let decided = shared.inbox.change_as(Actor { uid: Some(caller), host: asker.host.clone() }, move |scope| {
        asker.check_administrator(scope.policy, "tokens and hosts")?;
        refusals::check_expiry(asker.expires_ms, settings.started.instant)?;
        let (reply, change) = match request {
            MemberRequest::MakeToken(order) => make_token(&scope, caller, &order),
            MemberRequest::RevokeToken(id) => revoke_token(&scope, &id),
            MemberRequest::Rotate(from) => {
                rotation::begin(&scope, &connections.reports(), &from).map(|change| (MemberReply::default(), change))
            }
            MemberRequest::Authority => {
                let authority = Some(rotation::view(&scope, &connections.reports()));
                Ok((MemberReply { authority, ..MemberReply::default() }, None))
            }
            MemberRequest::RevokeHost(name) if name == settings.host => Err(RefusalKind::InvalidRequest.because(format!(
                "{name} leads, so it cannot be revoked. Stop its controller, and revoke it once a standby has taken over"
            ))),
            MemberRequest::RevokeHost(name) => revoke_host(&scope, &connections, name),
            MemberRequest::List(after) => Ok((list(&scope, &connections, &after), None)),
        }?;
        let revoked = match &change {
            Some(MemberChange::HostRevoked(name) | MemberChange::SelfCertifiedRevoked(HostKeys { name, .. })) => {
                Some(name.clone())
            }
            _ => None,
        };
        let reply = MemberReply { now: scope.now, ..reply };
        Ok(((reply, revoked), change.map(command)))
    });
    let (reply, revoked) = decided.await?;
    if let Some(name) = &revoked {
        tracing::warn!(host = name, by = %caller, "revoked a host");
        shared.connections.revoke(name, &shared.connections.keys(name));
    }
    if revoked.is_some() || is_rotation {
        shared.connections.notice_changed.send_replace(());
    }
    Ok(reply)
}

fn make_token(scope: &Scope<'_>, by: Uid, order: &TokenOrder) -> Decided {
    let members = scope.state.members();
    let now = scope.now;
    let hash = hash(&order.secret.to_bytes());
    if order.roles == Roles::default() || order.certificate_seconds < 2 {
        return Err(
            RefusalKind::InvalidRequest.because("a token needs a role, and its certificates a life of 2 s or more")
        );
    }
    if members.controllers.is_empty() {
        return Err(RefusalKind::Unavailable.because("the controller has not yet said where it can be reached"));
    }
    if members.rotation.is_some() {
        return Err(rotating());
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
        authority: scope.authority.public_key().to_vec(),
        roles: token.roles,
        cluster: scope.policy.cluster.clone(),
        addresses: members.controllers.iter().flat_map(|controller| controller.addresses.clone()).collect(),
        expires: token.expires,
        first_authority: Some(scope.authority.cluster_id().to_vec())
            .filter(|first| first != scope.authority.public_key()),
    };
    let reply = MemberReply { invitation: Some(invitation), tokens: vec![token.clone()], ..MemberReply::default() };
    Ok((reply, earlier.is_none().then_some(MemberChange::TokenMade(token))))
}

fn revoke_token(scope: &Scope<'_>, id: &str) -> Decided {
    let unknown =
        || format!("there is no token `{}`; `stokehold token list` gives their ids", Text::from(id).clipped(12));
    let token = scope.state.members().tokens.iter().find(|token| token.id() == id);
    let token = token.ok_or_else(|| RefusalKind::NotFound.because(unknown()))?;
    let mut reply = MemberReply::default();
    if token.used_by.is_some() {
        reply.warnings.push("the hosts that joined with it stay; `stokehold host list` names them".into());
    }
    Ok((reply, token.revoked.is_none().then(|| MemberChange::TokenRevoked(token.hash.clone()))))
}

fn revoke_host(scope: &Scope<'_>, connections: &Connections, name: String) -> Decided {
    let members = scope.state.members();
    let named = members.named(&name);
    let is_controller = members.controllers.iter().any(|host| host.name == name);
    if named.is_empty() && !is_controller && connections.holders(&name).is_empty() {
        let unknown =
            format!("no host `{}` has joined; `stokehold host list` names them", Text::from(&*name).clipped(80));
        let is_repeated = members.revoked.iter().any(|member| member.name == name);
        return if is_repeated { Ok(Default::default()) } else { Err(RefusalKind::NotFound.because(unknown)) };
    }
    let mut warnings = Vec::new();
    if is_controller || named.is_empty() || named.iter().any(|member| member.roles.controller) {
        warnings.push(format!("{name} has had the CA's key; `stokehold ca rotate` makes that worthless"));
    }
    if named.is_empty() {
        // One that is away is refused by its name.
        let keys = Some(connections.keys(&name)).filter(|keys| !keys.is_empty()).unwrap_or_else(|| vec![Vec::new()]);
        let change = MemberChange::SelfCertifiedRevoked(HostKeys { name, keys });
        return Ok((MemberReply { warnings, ..MemberReply::default() }, Some(change)));
    }
    let joined_with = |token: &&JoinToken| named.iter().any(|member| member.token == token.hash);
    for token in members.tokens.iter().filter(|token| token.many && token.end() > scope.now).filter(joined_with) {
        let id = token.id();
        warnings.push(format!("its token still admits other names; `stokehold token revoke {id}` ends that"));
    }
    Ok((MemberReply { warnings, ..MemberReply::default() }, Some(MemberChange::HostRevoked(name))))
}

fn list(scope: &Scope<'_>, connections: &Connections, after: &str) -> MemberReply {
    let members = scope.state.members();
    let rest = &members.members[members.members.partition_point(|member| member.name.as_str() <= after)..];
    let next = rest.get(PAGE).map(|member| member.name.clone());
    let is_on_page = |name: &str| name > after && next.as_ref().is_none_or(|last| name <= last.as_str());
    let mut hosts = BTreeMap::<&str, HostView>::new();
    // A name's later records take the place of its earlier ones.
    for Member { name, roles, joined, token, revoked, .. } in members.revoked.iter().chain(rest) {
        if is_on_page(name) {
            let host = hosts.entry(name).or_default();
            host.roles = if host.revoked == *revoked { host.roles.and(*roles) } else { *roles };
            host.joined = Some(*joined);
            host.token = Some(token.clone());
            host.revoked = *revoked;
        }
    }
    for controller in members.controllers.iter().filter(|controller| is_on_page(&controller.name)) {
        let host = hosts.entry(&controller.name).or_default();
        host.roles.controller = true;
        host.addresses = controller.addresses.clone();
    }
    let view = |(name, host): (&str, HostView)| HostView {
        name: name.to_owned(),
        connected: connections.is_connected(name),
        ..host
    };
    let mut reply = MemberReply { hosts: hosts.into_iter().map(view).collect(), next, ..MemberReply::default() };
    if after.is_empty() {
        reply.tokens = members.tokens.clone();
        reply.refused = connections.refused().iter().cloned().collect();
    }
    reply
}
