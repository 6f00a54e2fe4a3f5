//! A daemon's certificate, and the mutual TLS that it speaks with it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use model::{Ticket, TicketClaims};
use proto::Message;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription, CertificateError};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::authority::TICKET_CONTEXT;
use super::epoch::Epochs;
use super::{Error, Notice, Peer, Role, WatermarkFile, file, notice};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub type Stream = TlsStream<TcpStream>;

/// It follows its file, so a renewed certificate is in use from the next connection on.
#[derive(Clone)]
pub struct Identity {
    me: Peer,
    folder: Arc<Path>,
    tls: Arc<Mutex<Arc<Tls>>>,
    authority_key: Arc<[u8]>,
    pub(super) epochs: Arc<Epochs>,
    watermark_file: Arc<WatermarkFile>,
}

struct Tls {
    pem: Vec<u8>,
    me: Peer,
    connector: TlsConnector,
    acceptor: TlsAcceptor,
    authority_key: Arc<[u8]>,
}

pub(super) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it builds with a C compiler alone")]
    Arc::new(rustls::crypto::ring::default_provider())
}

impl Tls {
    fn parse(pem: Vec<u8>, path: PathBuf) -> Result<Self, Error> {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().collect();
        let (Ok(key), [certificate, authority]) = (PrivateKeyDer::from_pem_slice(&pem), &certificates[..]) else {
            return Err(Error::Pem { path, expected: "a key, its certificate and the CA's certificate" });
        };
        let mut roots = rustls::RootCertStore::empty();
        roots.add(authority.clone())?;
        let roots = Arc::new(roots);
        let provider = provider();
        let me = Peer::of(certificate)?;
        let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        // A host that comes to join has no certificate yet.
        let verifier = if me.role == Role::Controller { verifier.allow_unauthenticated() } else { verifier };
        let verifier = verifier.build().map_err(|_| Error::UnusableAuthority)?;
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
        let (_, parsed) = X509Certificate::from_der(authority).map_err(|_| Error::DamagedAuthority)?;
        let authority_key = parsed.public_key().subject_public_key.data.as_ref().into();
        Ok(Self { pem, me, connector: Arc::new(client).into(), acceptor: Arc::new(server).into(), authority_key })
    }
}

impl Identity {
    /// Its file in the daemon's state folder: the key, the certificate, and the CA's certificate.
    pub const FILE: &str = file::IDENTITY;

    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(Self::FILE);
        let pem = std::fs::read(&path).map_err(|source| Error::File { action: "read", path: path.clone(), source })?;
        let tls = Tls::parse(pem, path)?;
        Ok(Self {
            me: tls.me.clone(),
            folder: folder.into(),
            authority_key: tls.authority_key.clone(),
            tls: Arc::new(Mutex::new(tls.into())),
            epochs: Epochs::open(folder).into(),
            watermark_file: WatermarkFile::new(folder).into(),
        })
    }

    /// As it was when it was opened.
    pub fn me(&self) -> &Peer {
        &self.me
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn watermark_file(&self) -> &WatermarkFile {
        &self.watermark_file
    }

    /// The CA's public key.
    pub fn authority(&self) -> &[u8] {
        &self.authority_key
    }

    fn tls(&self) -> Arc<Tls> {
        let path = self.folder.join(Self::FILE);
        let mut tls = self.tls.lock().unwrap_or_else(PoisonError::into_inner);
        let changed = std::fs::read(&path).ok().filter(|pem| *pem != tls.pem);
        if let Some(fresh) = changed.and_then(|pem| Tls::parse(pem, path).ok()) {
            *tls = fresh.into();
        }
        tls.clone()
    }

    /// Fails unless the other end has a certificate of this cluster for `role`, which is not known to be revoked.
    pub async fn connect(&self, address: &str, role: Role) -> Result<Stream, Error> {
        let (stream, peer) = self.handshake(address, role).await?;
        self.check_not_revoked(&peer)?;
        Ok(stream)
    }

    pub(super) async fn handshake(&self, address: &str, role: Role) -> Result<(Stream, Peer), Error> {
        let stream = connect(&self.tls().connector, address, role).await?;
        let peer = peer_of(&stream)?.ok_or(Error::NoCertificate)?;
        Ok((stream, peer))
    }

    /// Fails unless the other end has a certificate of this cluster, which is not known to be revoked.
    pub async fn accept(&self, socket: TcpStream) -> Result<(Stream, Peer), Error> {
        let (stream, peer) = self.accept_any(socket).await?;
        let peer = peer.ok_or(Error::NoCertificate)?;
        self.check_not_revoked(&peer)?;
        Ok((stream, peer))
    }

    /// For the controller, which also hears those who have no certificate, and knows best who is a member.
    pub async fn accept_any(&self, socket: TcpStream) -> Result<(Stream, Option<Peer>), Error> {
        socket.set_nodelay(true)?;
        let stream = with_handshake_timeout(self.tls().acceptor.accept(socket)).await?.into();
        let peer = peer_of(&stream)?;
        Ok((stream, peer))
    }

    fn check_not_revoked(&self, peer: &Peer) -> Result<(), Error> {
        if peer.joined && notice::load(&self.folder).revoked.contains(&peer.key) {
            return Err(Error::Revoked { name: peer.name.clone() });
        }
        Ok(())
    }

    /// From now on, also after a restart, its controllers are dialled and its revoked keys are refused.
    pub fn save_notice(&self, notice: &Notice) -> Result<(), Error> {
        notice::save(&self.folder, notice)
    }

    /// What the ticket admits, if this cluster's CA signed it.
    pub fn verify_ticket(&self, ticket: &Ticket) -> Option<TicketClaims> {
        let key = ring::signature::UnparsedPublicKey::new(&ring::signature::ED25519, &self.authority_key);
        key.verify(&[TICKET_CONTEXT, &ticket.claims].concat(), &ticket.signature).ok()?;
        TicketClaims::decode(&ticket.claims[..]).ok()
    }
}

fn peer_of(stream: &Stream) -> Result<Option<Peer>, Error> {
    stream.get_ref().1.peer_certificates().and_then(<[_]>::first).map(Peer::of).transpose()
}

pub(super) async fn connect(connector: &TlsConnector, address: &str, role: Role) -> Result<Stream, Error> {
    let name = ServerName::try_from(role.server_name()).map_err(io::Error::other)?;
    with_handshake_timeout(async {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(connector.connect(name, socket).await?.into())
    })
    .await
}

async fn with_handshake_timeout<T>(handshake: impl Future<Output = io::Result<T>>) -> Result<T, Error> {
    tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await.map_err(io::Error::from)?.map_err(explain)
}

/// Puts a failed handshake in an administrator's words, at the end that found the fault and at the end that hears of
/// it.
pub(super) fn explain(error: io::Error) -> Error {
    use rustls::Error::{AlertReceived, InvalidCertificate};
    match error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
        Some(
            InvalidCertificate(CertificateError::BadSignature | CertificateError::UnknownIssuer)
            | AlertReceived(AlertDescription::DecryptError | AlertDescription::UnknownCA),
        ) => Error::WrongCluster,
        Some(
            InvalidCertificate(CertificateError::Expired | CertificateError::ExpiredContext { .. })
            | AlertReceived(AlertDescription::CertificateExpired),
        ) => Error::Expired,
        _ => error.into(),
    }
}
