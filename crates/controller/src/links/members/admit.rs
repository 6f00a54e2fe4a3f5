//! Whether a daemon may have a certificate. Each refusal opens with its kind, in a word or two.

use model::grammar::hostlist;
use model::{Daemon, JoinToken, Member, MemberChange, Members, Refusal, RefusalKind, Roles, Time};
use scheduler::Command;
use transport::Enrol;
use transport::enrol::hash;

/// Nodes date their jobs' ends, so a clock that is further out than this is better corrected before the host joins.
const CLOCK_SECONDS: u64 = 300;
const DAEMONS: usize = 200_000;

#[derive(Debug, PartialEq)]
pub(super) enum Admitted {
    Renewed(Member),
    Joined(Member),
    /// Its token is good, but its key stays revoked.
    WithANewKey,
}

/// `holders` are the keys that are connected under the name that it asks for.
pub(super) fn judge(members: &Members, enrol: &Enrol, holders: &[Vec<u8>], now: Time) -> Result<Admitted, Refusal> {
    let name = &enrol.name;
    let daemon = enrol.daemon;
    if !hostlist::is_node_name(name) {
        return Err(denied("bad name: a host's is up to 64 letters, digits and `._-`; set compute.name"));
    }
    let implied = Roles { controller: daemon == Daemon::Controller, dbd: daemon == Daemon::Dbd, ..Roles::default() };
    let needs = enrol.needs.and(implied);
    let known = members.named(name).iter().find(|member| member.key == enrol.key && member.daemon == daemon);
    if let Some(member) = known.filter(|member| member.roles.covers(needs)) {
        return Ok(Admitted::Renewed(member.clone()));
    }
    let wrong_role = |what: &str, has: Roles| {
        denied(format!(
            "wrong role: {what} {has}, and snap.mode asks for {needs}; change snap.mode, or join with \
             `stokehold token --role {needs}`"
        ))
    };
    let Some(secret) = enrol.secret else {
        return Err(match known {
            Some(member) => wrong_role("it joined as", member.roles),
            None => not_a_member(members, name, &enrol.key),
        });
    };
    let secret = hash(&secret.to_bytes());
    let host = hash(&enrol.host);
    let token = members.tokens.iter().find(|token| token.hash == secret);
    let token = token.ok_or_else(|| denied("unknown token: it expired long ago, or this journal never had it"))?;
    let mut revocations = members.revoked.iter().filter(|member| member.name == *name);
    if revocations.any(|member| member.revoked >= Some(token.created)) {
        return Err(denied(format!("revoked: an administrator has revoked {name} since this token was made")));
    }
    check_token(token, name, &host, now)?;
    if !token.roles.covers(needs) {
        return Err(wrong_role("the token is for", token.roles));
    }
    check_clock(enrol.clock, now)?;
    if token.roles.controller && members.rotation.is_some() {
        return Err(rotating());
    }
    check_name(members, token, name, &host, holders)?;
    if members.members.len() >= DAEMONS && members.named(name).is_empty() {
        return Err(denied(format!("full: the limit is {DAEMONS} daemons; revoke hosts that are gone")));
    }
    if members.revoked.iter().any(|member| member.key == enrol.key) {
        return Ok(Admitted::WithANewKey);
    }
    Ok(Admitted::Joined(Member {
        name: name.clone(),
        daemon,
        roles: token.roles,
        key: enrol.key.clone(),
        host,
        token: secret,
        joined: now,
        certificate_seconds: token.certificate_seconds,
        revoked: None,
    }))
}

fn check_token(token: &JoinToken, name: &str, host: &[u8], now: Time) -> Result<(), Refusal> {
    let id = token.id();
    let is_same_host = token.used_by.as_deref().unwrap_or_default() == name
        && token.used_by_host.as_deref().unwrap_or_default() == host;
    let why = match &token.used_by {
        _ if token.revoked.is_some() => format!("revoked: an administrator has revoked the token {id}"),
        Some(user) if !token.many && !is_same_host => {
            format!("used: the token {id} was for one host, and {user} used it")
        }
        _ if token.expires <= now => {
            format!("expired: the token {id} ran out {} s ago", now.seconds_since(token.expires))
        }
        _ => return Ok(()),
    };
    Err(denied(format!("{why}; make another with `stokehold token`")))
}

fn check_clock(theirs: Time, ours: Time) -> Result<(), Refusal> {
    let seconds = theirs.0.abs_diff(ours.0).saturating_add(500) / 1000;
    if seconds <= CLOCK_SECONDS {
        return Ok(());
    }
    let side = if theirs > ours { "ahead of" } else { "behind" };
    Err(denied(format!(
        "clock offset: the host's clock is {seconds} s {side} the controller's, and the limit is {CLOCK_SECONDS} s"
    )))
}

fn check_name(
    members: &Members,
    token: &JoinToken,
    name: &str,
    host: &[u8],
    holders: &[Vec<u8>],
) -> Result<(), Refusal> {
    let named = members.named(name);
    let is_ours = |key: &Vec<u8>| named.iter().any(|member| member.host == host && member.key == *key);
    let is_controller = members.controllers.iter().any(|controller| controller.name == name);
    let mut rivals = named.iter().filter(|member| member.host != host);
    let holder = match rivals.find(|rival| !token.many || !token.roles.covers(rival.roles)) {
        _ if !holders.iter().all(is_ours) => "a host that is connected".to_owned(),
        _ if is_controller && named.is_empty() => "a controller".to_owned(),
        Some(rival) if token.many => format!("a host that joined as {}, which this token is not for", rival.roles),
        Some(_) => format!("another host. If that is gone, run `stokehold host revoke {name}` and make a new token"),
        None => return Ok(()),
    };
    Err(denied(format!("name taken: {name} belongs to {holder}. To join under another name, set compute.name")))
}

pub(super) fn denied(why: impl std::fmt::Display) -> Refusal {
    RefusalKind::AccessDenied.because(why)
}

/// Why a key that once joined is no member's.
pub(super) fn not_a_member(members: &Members, name: &str, key: &[u8]) -> Refusal {
    if members.revoked.iter().any(|member| member.key == key) {
        return revoked(name);
    }
    denied(if members.named(name).is_empty() {
        format!("not a member: the journal has no host {name}, so it needs a token")
    } else {
        format!("name taken: {name} has joined again since, with another key")
    })
}

/// Whoever has the old key must not make a way to the new one while both are trusted.
pub(super) fn rotating() -> Refusal {
    RefusalKind::Unavailable.because("the CA is being replaced")
}

pub(super) fn revoked(name: &str) -> Refusal {
    denied(format!("revoked: an administrator has revoked {name}, and it needs a new token to come back"))
}

pub(super) fn command(change: MemberChange) -> Command {
    Command::Member(change)
}
