//! Who belongs to the cluster. The scheduler only keeps this; the controller decides by it.

mod invitation;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::member_change::Kind;
use crate::{Daemon, JoinToken, Member, MemberChange, Members, ParseError, Roles, Time};

/// How long a token is remembered after its end, so that a host that comes late is told why it is refused.
const REMEMBERED_SECONDS: u64 = 7 * 86_400;

impl Members {
    pub fn apply(&mut self, change: &MemberChange, at: Time) {
        match &change.kind {
            Some(Kind::TokenMade(token)) => {
                self.forget_the_old(at);
                self.tokens.push(token.clone());
            }
            Some(Kind::TokenRevoked(hash)) => {
                self.tokens.iter_mut().filter(|token| token.hash == *hash).for_each(|token| token.revoked = Some(at));
            }
            Some(Kind::Joined(member)) => {
                for token in self.tokens.iter_mut().filter(|token| token.hash == member.token) {
                    (token.used_by, token.used_by_host) = (Some(member.name.clone()), Some(member.host.clone()));
                }
                let stays = |other: &&Member| other.host == member.host && other.daemon != member.daemon;
                let now: Vec<Member> = self.named(&member.name).iter().filter(stays).chain([member]).cloned().collect();
                let place = self.place(&member.name);
                self.members.splice(place, now);
            }
            Some(Kind::HostRevoked(name)) => {
                self.forget_the_old(at);
                let place = self.place(name);
                self.revoked.extend(self.members.drain(place).map(|member| Member { revoked: Some(at), ..member }));
                self.controllers.retain(|controller| controller.name != *name);
            }
            Some(Kind::Announced(host)) => {
                self.controllers.retain(|controller| controller.name != host.name);
                self.controllers.push(host.clone());
            }
            None => {}
        }
    }

    fn forget_the_old(&mut self, now: Time) {
        self.tokens.retain(|token| token.end().plus_seconds(REMEMBERED_SECONDS) > now);
        // A revocation also keeps the tokens from before it from bringing the name back.
        let oldest = self.tokens.iter().filter(|token| token.end() > now).map(|token| token.created).min();
        self.revoked.retain(|member| {
            let revoked = member.revoked.unwrap_or_default();
            revoked.plus_seconds(REMEMBERED_SECONDS + u64::from(member.certificate_seconds)) > now
                || oldest.is_some_and(|oldest| oldest <= revoked)
        });
    }

    fn place(&self, name: &str) -> Range<usize> {
        let first = self.members.partition_point(|member| member.name.as_str() < name);
        first..self.members.partition_point(|member| member.name.as_str() <= name)
    }

    /// The daemons of the host that has this name.
    pub fn named(&self, name: &str) -> &[Member] {
        &self.members[self.place(name)]
    }
}

impl JoinToken {
    /// What administrators know it by.
    pub fn id_of(hash: &[u8]) -> String {
        hash.iter().take(5).map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn id(&self) -> String {
        Self::id_of(&self.hash)
    }

    /// When it expires, or was revoked.
    pub fn end(&self) -> Time {
        self.expires.min(self.revoked.unwrap_or(Time::NEVER))
    }
}

impl Daemon {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gateway => "gateway",
            Self::Compute => "compute",
            Self::Dbd => "dbd",
            Self::Controller => "controller",
        }
    }
}

impl Roles {
    fn each(self) -> [(&'static str, bool); 4] {
        [("compute", self.compute), ("login", self.login), ("dbd", self.dbd), ("controller", self.controller)]
    }

    /// Whether a host with these may be all that `other` says.
    pub fn covers(self, other: Self) -> bool {
        self.controller || self.each().iter().zip(other.each()).all(|((_, has), (_, wanted))| *has || !wanted)
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            compute: self.compute || other.compute,
            login: self.login || other.login,
            dbd: self.dbd || other.dbd,
            controller: self.controller || other.controller,
        }
    }
}

impl fmt::Display for Roles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.each().iter().filter(|(_, has)| *has).map(|(name, _)| *name).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for Roles {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut roles = Self::default();
        for word in text.split(',') {
            *match word.trim().to_ascii_lowercase().as_str() {
                "compute" => &mut roles.compute,
                "login" => &mut roles.login,
                "dbd" => &mut roles.dbd,
                "controller" => &mut roles.controller,
                _ => return Err(ParseError::malformed(word, "a role: compute, login, dbd or controller")),
            } = true;
        }
        Ok(roles)
    }
}
