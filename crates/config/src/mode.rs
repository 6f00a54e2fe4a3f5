//! `snap.mode`: the roles of a host, and the services that follow from them.

use std::fmt;
use std::str::FromStr;

use model::{Daemon, ParseError, Roles};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Controller,
    Dbd,
    Gateway,
    Compute,
}

impl Service {
    pub const ALL: [Self; 4] = [Self::Controller, Self::Dbd, Self::Gateway, Self::Compute];

    pub fn daemon(self) -> Daemon {
        match self {
            Self::Controller => Daemon::Controller,
            Self::Dbd => Daemon::Dbd,
            Self::Gateway => Daemon::Gateway,
            Self::Compute => Daemon::Compute,
        }
    }

    pub fn name(self) -> &'static str {
        self.daemon().name()
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    controller: bool,
    dbd: bool,
    compute: bool,
    login: bool,
}

impl Mode {
    pub(crate) const WORDS: &[&str] = &["all", "compute", "controller", "dbd", "login", "none"];

    pub fn is_none(self) -> bool {
        self == Self::default()
    }

    pub fn roles(self) -> Roles {
        Roles { compute: self.compute, login: self.login, dbd: self.dbd, controller: self.controller }
    }

    pub fn runs(self, service: Service) -> bool {
        match service {
            Service::Controller => self.controller,
            Service::Dbd => self.dbd,
            Service::Gateway | Service::Compute => !self.is_none(),
        }
    }

    /// Whether the host is a node. The compute service runs in other modes too.
    pub fn offers_node(self) -> bool {
        self.compute
    }
}

impl FromStr for Mode {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut mode = Self::default();
        let mut has_none = false;
        for word in crate::value::items(text) {
            match word.to_ascii_lowercase().as_str() {
                "all" => mode = Self { controller: true, dbd: true, compute: true, login: true },
                "controller" => mode.controller = true,
                "dbd" => mode.dbd = true,
                "compute" => mode.compute = true,
                "login" => mode.login = true,
                "none" => has_none = true,
                _ => return Err(ParseError::malformed(word, "a role: all, compute, controller, dbd, login or none")),
            }
        }
        if has_none && !mode.is_none() {
            return Err(ParseError::malformed(text, "a mode: `none` goes with no other role"));
        }
        Ok(mode)
    }
}
