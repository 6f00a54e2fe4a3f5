//! The one exchange that is open to a daemon with no certificate: it asks for one.

use std::io;
use std::net::SocketAddr;

use model::{Daemon, Member, Refusal, RefusalKind, Roles, member_change::Kind};
use wire::daemon::{Error, Role, Stream, enrol, link};
use wire::{Enrol, Enrolled};

use super::admit::{self, Admitted};
use super::{consult, denied, notices};
use crate::engine::members::Sight;
use crate::links::Shared;

const ENROL_BYTES: usize = 4096;

pub(in crate::links) async fn serve(mut stream: Stream, from: SocketAddr, shared: &Shared) -> Result<(), Error> {
    let asked = tokio::time::timeout(link::SILENCE, link::read::<Enrol>(&mut stream, ENROL_BYTES)).await;
    let enrol = asked.map_err(io::Error::from)??;
    let name = enrol.name.clone();
    let answer = match enrol::is_proven(&enrol, &stream) {
        true => admit(enrol, from, shared).await,
        false => Err(denied("no proof: it has not shown that the key is its own")),
    };
    let answer = answer.unwrap_or_else(|refusal| {
        shared.door.note_refusal(Some(&name), from, refusal.detail.clone());
        Enrolled { refusal: Some(refusal), ..Enrolled::default() }
    });
    Ok(link::write(&mut stream, &answer).await?)
}

async fn admit(enrol: Enrol, from: SocketAddr, shared: &Shared) -> Result<Enrolled, Refusal> {
    let (door, name, daemon) = (shared.door.clone(), enrol.name.clone(), enrol.daemon());
    let (answer, replaced) = consult(shared, move |sight| {
        match admit::judge(sight.members, &enrol, &door.holders(&enrol.name), sight.now)? {
            Admitted::WithANewKey => {
                let refusal = Some(denied("revoked: this key has been revoked"));
                Ok(((Enrolled { refusal, wants_new_key: true, ..Enrolled::default() }, None), None))
            }
            Admitted::Renewed(member) => Ok(((certify(&sight, &member)?, None), None)),
            Admitted::Joined(member) => {
                let goes = |old: &&Member| old.host != member.host || old.daemon == member.daemon;
                let replaced = sight.members.named(&member.name).iter().filter(goes).map(|old| old.key.clone());
                Ok(((certify(&sight, &member)?, Some(replaced.collect::<Vec<_>>())), Some(Kind::Joined(member))))
            }
        }
    })
    .await?;
    if let Some(replaced) = replaced {
        tracing::info!(host = name, daemon = daemon.name(), roles = %answer.roles, address = %from.ip(), "joined");
        shared.door.cut(&name, &replaced);
        shared.door.refused().retain(|refused| refused.name.as_ref() != Some(&name));
    }
    Ok(answer)
}

fn certify(sight: &Sight<'_>, member: &Member) -> Result<Enrolled, Refusal> {
    let until = sight.now.plus_seconds(member.certificate_seconds.into());
    let certify = |role| sight.authority.certify(&member.key, role, &member.name, until);
    let credentials = match member.daemon() {
        Daemon::Controller => Ok(sight.authority.share()),
        Daemon::Dbd => certify(Role::Dbd),
        Daemon::Gateway if member.roles.covers(Roles { login: true, ..Roles::default() }) => certify(Role::Login),
        Daemon::Gateway | Daemon::Compute => certify(Role::Compute),
    };
    Ok(Enrolled {
        refusal: None,
        wants_new_key: false,
        credentials: credentials.map_err(|error| RefusalKind::Other.because(error))?,
        roles: member.roles,
        certificate_seconds: member.certificate_seconds,
        notice: notices::current(sight),
    })
}
