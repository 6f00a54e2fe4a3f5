//! Who holds a certificate, and in which role.

use rustls::pki_types::CertificateDer;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::Error;

/// The organisation in the certificate of a host that joined with a token, which holds only while it is a member.
pub(super) const JOINED: &str = "joined";

/// What a certificate's holder may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Controller,
    Dbd,
    /// Speaks for any user.
    Login,
    /// Is the node that the certificate names, and speaks only for users who have a job on it.
    Compute,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Controller => "controller",
            Self::Dbd => "dbd",
            Self::Login => "login",
            Self::Compute => "compute",
        }
    }

    /// On its link for notices. The leader must soon know of a standby's death, and may have many thousands of nodes.
    pub fn notice_heartbeat(self) -> std::time::Duration {
        match self {
            Self::Controller | Self::Dbd => crate::link::HEARTBEAT,
            Self::Login | Self::Compute => crate::link::SLOW_HEARTBEAT,
        }
    }

    /// A client asks for a role, not a host, so that a daemon may move or have many addresses.
    pub(super) fn server_name(self) -> &'static str {
        match self {
            Self::Controller => "controller.stokehold.internal",
            Self::Dbd => "dbd.stokehold.internal",
            Self::Login => "login.stokehold.internal",
            Self::Compute => "compute.stokehold.internal",
        }
    }
}

/// The holder of a certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub role: Role,
    pub name: String,
    /// Its public key.
    pub key: Vec<u8>,
    /// It got the certificate with a token, and not from a CA on its own host.
    pub joined: bool,
}

impl Peer {
    pub(super) fn of(certificate: &CertificateDer<'_>) -> Result<Self, Error> {
        let read = || {
            let (_, certificate) = X509Certificate::from_der(certificate).ok()?;
            let role = certificate.subject().iter_organizational_unit().next()?.as_str().ok()?;
            let role = [Role::Controller, Role::Dbd, Role::Login, Role::Compute]
                .into_iter()
                .find(|known| known.name() == role)?;
            let name = certificate.subject().iter_common_name().next()?.as_str().ok()?.to_owned();
            let joined = certificate.subject().iter_organization().any(|name| name.as_str().ok() == Some(JOINED));
            Some(Self { role, name, key: certificate.public_key().subject_public_key.data.to_vec(), joined })
        };
        read().ok_or(Error::UnknownRole)
    }
}
