//! The one exchange that is open to a daemon with no certificate: it asks for one.

use std::io;
use std::net::SocketAddr;

use model::{Actor, Daemon, Member, MemberChange, Refusal, RefusalKind, Roles};
use scheduler::Command;
use transport::{Enrol, Enrolled, Error, Role, Stream, enrol, link};

use super::admit::{self, Admitted, command, denied};
use super::notices;
use crate::input::Scope;
use crate::links::link::Shared;

const ENROL_BYTES: usize = 4096;

pub async fn enrol(mut stream: Stream, from: SocketAddr, shared: &Shared) -> Result<(), Error> {
    let asked = tokio::time::timeout(link::SILENCE, link::read::<Enrol>(&mut stream, ENROL_BYTES)).await;
    let enrol = asked.map_err(io::Error::from)??;
    let name = enrol.name.clone();
    let admitted = if enrol::is_proven(&enrol, &stream) {
        admit(enrol, from, shared).await
    } else {
        Err(denied("no proof: it has not shown that the key is its own"))
    };
    let answer = match admitted {
        Ok(answer) => answer,
        Err(refusal) => {
            shared.connections.note_refusal(Some(&name), from, refusal.detail.clone());
            Enrolled { refusal: Some(refusal), ..Enrolled::default() }
        }
    };
    Ok(link::write(&mut stream, &answer).await?)
}

struct Enrolment {
    answer: Enrolled,
    /// If it joins anew: the keys of the members whose place it takes.
    replaced: Option<Vec<Vec<u8>>>,
}

async fn admit(enrol: Enrol, from: SocketAddr, shared: &Shared) -> Result<Enrolled, Refusal> {
    let connections = shared.connections.clone();
    let name = enrol.name.clone();
    let daemon = enrol.daemon;
    let decided = shared.inbox.change_as(Actor { uid: None, host: name.clone() }, move |scope| {
        decide(&scope, &enrol, &connections.holders(&enrol.name))
    });
    let Enrolment { answer, replaced } = decided.await?;
    if let Some(replaced) = replaced {
        tracing::info!(host = name, daemon = daemon.name(), roles = %answer.roles, address = %from.ip(), "joined");
        shared.connections.revoke(&name, &replaced);
        shared.connections.refused().retain(|refused| refused.name.as_ref() != Some(&name));
    }
    Ok(answer)
}

fn decide(scope: &Scope<'_>, enrol: &Enrol, holders: &[Vec<u8>]) -> Result<(Enrolment, Option<Command>), Refusal> {
    let members = scope.state.members();
    match admit::judge(members, enrol, holders, scope.now)? {
        Admitted::WithANewKey => {
            let refusal = Some(denied("revoked: this key has been revoked"));
            let answer = Enrolled { refusal, wants_new_key: true, ..Enrolled::default() };
            Ok((Enrolment { answer, replaced: None }, None))
        }
        Admitted::Renewed(member) => Ok((Enrolment { answer: certify(scope, &member)?, replaced: None }, None)),
        Admitted::Joined(member) => {
            let is_replaced = |old: &&Member| old.host != member.host || old.daemon == member.daemon;
            let replaced = members.named(&member.name).iter().filter(is_replaced).map(|old| old.key.clone()).collect();
            let enrolment = Enrolment { answer: certify(scope, &member)?, replaced: Some(replaced) };
            Ok((enrolment, Some(command(MemberChange::Joined(member)))))
        }
    }
}

fn certify(scope: &Scope<'_>, member: &Member) -> Result<Enrolled, Refusal> {
    let until = scope.now.plus_seconds(member.certificate_seconds.into());
    let certify = |role| scope.authority.certify(&member.key, role, &member.name, until);
    let credentials = match member.daemon {
        Daemon::Controller => Ok(scope.authority.to_pem()),
        Daemon::Dbd => certify(Role::Dbd),
        Daemon::Gateway if member.roles.covers(Roles { login: true, ..Roles::default() }) => certify(Role::Login),
        Daemon::Gateway | Daemon::Compute => certify(Role::Compute),
    };
    Ok(Enrolled {
        refusal: None,
        wants_new_key: false,
        credentials: credentials.map_err(|error| RefusalKind::Internal.because(error))?,
        roles: member.roles,
        certificate_seconds: member.certificate_seconds,
        notice: notices::current(scope),
    })
}
