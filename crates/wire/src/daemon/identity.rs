//! A daemon's certificate, and the mutual TLS that it speaks with it.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::Error;
use super::authority::TICKET_CONTEXT;
use crate::{Admission, Ticket};

const HANDSHAKE: Duration = Duration::from_secs(10);

pub type Stream = TlsStream<TcpStream>;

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
}

impl Peer {
    fn of(certificate: &CertificateDer<'_>) -> Result<Self, Error> {
        let read = || {
            let (_, certificate) = X509Certificate::from_der(certificate).ok()?;
            let role = certificate.subject().iter_organizational_unit().next()?.as_str().ok()?;
            let role = [Role::Controller, Role::Dbd, Role::Login, Role::Compute]
                .into_iter()
                .find(|known| known.name() == role)?;
            Some(Self { role, name: certificate.subject().iter_common_name().next()?.as_str().ok()?.to_owned() })
        };
        read().ok_or(Error::Certificate("it names no role that this release knows"))
    }
}

#[derive(Clone)]
pub struct Identity {
    me: Peer,
    connector: TlsConnector,
    acceptor: TlsAcceptor,
    authority_key: Arc<[u8]>,
}

impl Identity {
    /// Its file in the daemon's state folder: the key, the certificate, and the CA's certificate.
    pub const FILE: &str = "identity.pem";

    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(Self::FILE);
        let pem = std::fs::read(&path).map_err(|source| Error::File { action: "read", path: path.clone(), source })?;
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().collect();
        let (Ok(key), [certificate, authority]) = (PrivateKeyDer::from_pem_slice(&pem), &certificates[..]) else {
            return Err(Error::Pem { path, expected: "a key, its certificate and the CA's certificate" });
        };
        let mut roots = rustls::RootCertStore::empty();
        roots.add(authority.clone())?;
        let roots = Arc::new(roots);
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it builds with a C compiler alone")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier =
            rustls::server::WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build();
        let verifier = verifier.map_err(|_| Error::Certificate("the CA cannot vouch for clients"))?;
        let mut server = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.clone()], key.clone_key())?;
        // Every connection shows its certificate afresh.
        server.send_tls13_tickets = 0;
        let client = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate.clone()], key)?;
        let (_, parsed) =
            X509Certificate::from_der(authority).map_err(|_| Error::Certificate("the CA's is damaged"))?;
        Ok(Self {
            me: Peer::of(certificate)?,
            connector: Arc::new(client).into(),
            acceptor: Arc::new(server).into(),
            authority_key: parsed.public_key().subject_public_key.data.as_ref().into(),
        })
    }

    pub fn me(&self) -> &Peer {
        &self.me
    }

    /// Fails unless the other end has a certificate of this cluster for `role`.
    pub async fn connect(&self, address: &str, role: Role) -> Result<Stream, Error> {
        let name = ServerName::try_from(role.server_name()).map_err(io::Error::other)?;
        in_time(async {
            let socket = TcpStream::connect(address).await?;
            socket.set_nodelay(true)?;
            Ok(self.connector.connect(name, socket).await?.into())
        })
        .await
    }

    /// Fails unless the other end has a certificate of this cluster.
    pub async fn accept(&self, socket: TcpStream) -> Result<(Stream, Peer), Error> {
        socket.set_nodelay(true)?;
        let stream = in_time(self.acceptor.accept(socket)).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let peer = Peer::of(certificate.ok_or(Error::Certificate("there is none"))?)?;
        Ok((stream.into(), peer))
    }

    /// What the ticket admits, if this cluster's CA signed it.
    pub fn check(&self, ticket: &Ticket) -> Option<Admission> {
        let key = ring::signature::UnparsedPublicKey::new(&ring::signature::ED25519, &self.authority_key);
        key.verify(&[TICKET_CONTEXT, &ticket.admission].concat(), &ticket.signature).ok()?;
        Admission::decode(&ticket.admission[..]).ok()
    }
}

async fn in_time<T>(handshake: impl Future<Output = io::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(HANDSHAKE, handshake).await.map_err(io::Error::from)??)
}
