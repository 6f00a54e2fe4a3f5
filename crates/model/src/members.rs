//! Who belongs to the cluster. The scheduler only keeps this; the controller decides by it.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::{ParseError, RotationStage, Time, Token, Uid, limits};

/// What a host may be. A controller holds the CA's key, and so may be anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    pub compute: bool,
    pub login: bool,
    pub dbd: bool,
    pub controller: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Daemon {
    #[default]
    Gateway,
    Compute,
    Dbd,
    Controller,
}

/// What `stokehold token` prints. The controller never stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Invitation {
    pub secret: Token,
    /// The CA's public key.
    pub authority: Vec<u8>,
    pub roles: Roles,
    pub cluster: String,
    pub addresses: Vec<String>,
    pub expires: Time,
    /// The public key of the cluster's first CA, once it has another.
    pub first_authority: Option<Vec<u8>>,
}

impl Invitation {
    /// What the cluster is known by, through any rotation of its CA.
    pub fn cluster_id(&self) -> &[u8] {
        self.first_authority.as_ref().unwrap_or(&self.authority)
    }
}

/// What the controller keeps of a token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JoinToken {
    /// SHA-256 of the secret.
    pub hash: Vec<u8>,
    pub roles: Roles,
    pub many: bool,
    pub created: Time,
    pub expires: Time,
    pub by: Uid,
    /// For the certificates of those who join with it.
    pub certificate_seconds: u32,
    /// The last host that joined with it.
    pub used_by: Option<String>,
    pub used_by_host: Option<Vec<u8>>,
    pub revoked: Option<Time>,
}

/// One daemon of a host that has joined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub daemon: Daemon,
    pub roles: Roles,
    /// Its public key.
    pub key: Vec<u8>,
    /// SHA-256 of a secret that the host's daemons share.
    pub host: Vec<u8>,
    /// The hash of the token that it joined with.
    pub token: Vec<u8>,
    pub joined: Time,
    pub certificate_seconds: u32,
    pub revoked: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ControllerHost {
    pub name: String,
    pub addresses: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Members {
    /// In order of name.
    pub members: Vec<Member>,
    /// Kept until their certificates have run out.
    pub revoked: Vec<Member>,
    pub tokens: Vec<JoinToken>,
    pub controllers: Vec<ControllerHost>,
    pub rotation: Option<Rotation>,
    /// The public key of the CA that the last rotation brought. A controller that lacks it must not lead.
    pub authority: Option<Vec<u8>>,
}

/// `stokehold ca rotate`, while it lasts. The private keys are never in the journal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rotation {
    pub stage: RotationStage,
    /// When that began.
    pub since: Time,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
    /// The controllers, as they were connected at the start. Nobody else is sent the new key.
    pub controllers: Vec<HostKeys>,
}

/// The public keys of a host's daemons.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostKeys {
    pub name: String,
    pub keys: Vec<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberChange {
    TokenMade(JoinToken),
    /// Its hash.
    TokenRevoked(Vec<u8>),
    /// It takes the place of the same daemon, and of any other host, under its name.
    Joined(Member),
    /// Its name.
    HostRevoked(String),
    Announced(ControllerHost),
    /// A host that never joined, as it had the CA's key.
    SelfCertifiedRevoked(HostKeys),
    Rotating(Rotation),
    Rotated,
    /// The journal has come from a backup, and cannot tell which CA the cluster has by now.
    AuthorityForgotten,
}

/// How long a token is remembered after its end, so that a host that comes late is told why it is refused.
const REMEMBERED_SECONDS: u64 = 7 * 86_400;

impl Members {
    pub fn apply(&mut self, change: &MemberChange, at: Time) {
        match change {
            MemberChange::TokenMade(token) => {
                self.forget_the_old(at);
                self.tokens.push(token.clone());
            }
            MemberChange::TokenRevoked(hash) => {
                for token in self.tokens.iter_mut().filter(|token| token.hash == *hash) {
                    token.revoked = Some(at);
                }
            }
            MemberChange::Joined(member) => {
                for token in self.tokens.iter_mut().filter(|token| token.hash == member.token) {
                    token.used_by = Some(member.name.clone());
                    token.used_by_host = Some(member.host.clone());
                }
                let stays = |other: &&Member| other.host == member.host && other.daemon != member.daemon;
                let now: Vec<Member> = self.named(&member.name).iter().filter(stays).chain([member]).cloned().collect();
                let place = self.place(&member.name);
                self.members.splice(place, now);
            }
            MemberChange::HostRevoked(name) => {
                self.forget_the_old(at);
                let place = self.place(name);
                self.revoked.extend(self.members.drain(place).map(|member| Member { revoked: Some(at), ..member }));
                self.controllers.retain(|controller| controller.name != *name);
            }
            MemberChange::Announced(host) => {
                self.controllers.retain(|controller| controller.name != host.name);
                self.controllers.push(host.clone());
            }
            MemberChange::SelfCertifiedRevoked(HostKeys { name, keys }) => {
                self.apply(&MemberChange::HostRevoked(name.clone()), at);
                let certificate_seconds = limits::OWN_CERTIFICATE_SECONDS;
                let member = Member { name: name.clone(), certificate_seconds, revoked: Some(at), ..Member::default() };
                self.revoked.extend(keys.iter().map(|key| Member { key: key.clone(), ..member.clone() }));
            }
            MemberChange::Rotating(rotation) => {
                if rotation.stage > RotationStage::Trusting {
                    self.authority = Some(rotation.new.clone());
                }
                self.rotation = Some(rotation.clone());
            }
            MemberChange::Rotated => self.rotation = None,
            MemberChange::AuthorityForgotten => {
                self.rotation = None;
                self.authority = None;
            }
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

    /// And it has not joined again since.
    pub fn is_revoked(&self, name: &str) -> bool {
        self.named(name).is_empty() && self.revoked.iter().any(|member| member.name == name)
    }

    /// The daemons of the host that has this name.
    pub fn named(&self, name: &str) -> &[Member] {
        &self.members[self.place(name)]
    }
}

/// What administrators know a public key by.
pub fn fingerprint(key: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(&key[..key.len().min(8)])
}

impl JoinToken {
    /// What administrators know it by.
    pub fn id_of(hash: &[u8]) -> String {
        data_encoding::HEXLOWER.encode(&hash[..hash.len().min(5)])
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
            match word.trim().to_ascii_lowercase().as_str() {
                "compute" => roles.compute = true,
                "login" => roles.login = true,
                "dbd" => roles.dbd = true,
                "controller" => roles.controller = true,
                _ => return Err(ParseError::malformed(word, "a role: compute, login, dbd or controller")),
            }
        }
        Ok(roles)
    }
}
