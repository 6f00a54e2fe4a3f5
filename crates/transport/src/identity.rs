//! A daemon's certificate, and the mutual TLS that it speaks with it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use model::{Ticket, TicketClaims, Time};
use proto::Message;
use ring::signature::{ED25519, UnparsedPublicKey};
use rustls::client::Resumption;
use rustls::crypto::ring::kx_group;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription, CertificateError};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::anchor::Anchor;
use super::authority::TICKET_CONTEXT;
use super::epoch::Epochs;
use super::{Error, Notice, Peer, Role, WatermarkFile, file, notice};

/// The most nodes that sessions are kept with.
const RESUMED_NODES: usize = 4096;
/// For each of them. With room for fewer, rustls keeps none.
const SESSIONS: usize = 16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub type Stream = TlsStream<TcpStream>;

/// It follows its files, so a renewed certificate or a change of CAs holds from the next connection on.
#[derive(Clone)]
pub struct Identity {
    me: Peer,
    folder: Arc<Path>,
    tls: Arc<Mutex<Arc<Tls>>>,
    cluster_id: Arc<[u8]>,
    pub(super) epochs: Arc<Epochs>,
    watermark_file: Arc<WatermarkFile>,
}

struct Tls {
    pem: Vec<u8>,
    me: Peer,
    client: rustls::ClientConfig,
    /// By address, each with its own sessions to resume: all nodes go by one name.
    to_nodes: Mutex<HashMap<String, TlsConnector>>,
    acceptor: TlsAcceptor,
    /// The CA that made the certificate, and those that the last notice named.
    issuer: Anchor,
    also_trusted: Vec<Vec<u8>>,
    expires: Time,
}

pub(super) fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it builds with a C compiler alone")]
    let provider = rustls::crypto::ring::default_provider();
    // Wherever P-384 is on offer rustls chooses it, and ring takes longer for that than for all the rest of a handshake.
    Arc::new(rustls::crypto::CryptoProvider { kx_groups: vec![kx_group::X25519], ..provider })
}

impl Tls {
    fn parse(pem: Vec<u8>, also_trusted: Vec<Vec<u8>>, path: PathBuf) -> Result<Self, Error> {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().collect();
        let key = PrivateKeyDer::from_pem_slice(&pem);
        let (Ok(key), [certificate, authority, links @ ..]) = (key, &certificates[..]) else {
            return Err(Error::Pem { path, expected: "a key, its certificate and the CA's certificate" });
        };
        let issuer = Anchor::of(authority)?;
        let mut roots = issuer.roots(&also_trusted, &rcgen::KeyPair::try_from(&key)?)?;
        roots.add(authority.clone())?;
        let roots = Arc::new(roots);
        let chain: Vec<_> = [certificate].into_iter().chain(links).cloned().collect();
        let provider = provider();
        let me = Peer::of(certificate)?;
        let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone());
        // A host that comes to join has no certificate yet.
        let verifier = if me.role == Role::Controller { verifier.allow_unauthenticated() } else { verifier };
        let verifier = verifier.build().map_err(|_| Error::UnusableAuthority)?;
        let mut server = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key.clone_key())?;
        // Each step's streams take a new connection to its nodes, and resuming spares that the signatures.
        server.send_tls13_tickets = usize::from(me.role == Role::Compute);
        let client = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate.clone()], key)?;
        let (_, parsed) = X509Certificate::from_der(certificate).map_err(|_| Error::UnknownRole)?;
        let expires = Time::from_seconds(parsed.validity().not_after.timestamp());
        let acceptor = Arc::new(server).into();
        Ok(Self { pem, me, client, to_nodes: Mutex::default(), acceptor, issuer, also_trusted, expires })
    }

    fn trusted(&self) -> Vec<Vec<u8>> {
        let others = self.also_trusted.iter().filter(|key| **key != self.issuer.key);
        [&self.issuer.key].into_iter().chain(others).cloned().collect()
    }

    fn connector(&self, address: &str, role: Role) -> TlsConnector {
        if role != Role::Compute {
            return Arc::new(self.client.clone()).into();
        }
        let mut to_nodes = self.to_nodes.lock().unwrap_or_else(PoisonError::into_inner);
        if to_nodes.len() >= RESUMED_NODES {
            to_nodes.clear();
        }
        let with_own_sessions = || {
            let mut client = self.client.clone();
            client.resumption = Resumption::in_memory_sessions(SESSIONS);
            Arc::new(client).into()
        };
        to_nodes.entry(address.to_owned()).or_insert_with(with_own_sessions).clone()
    }
}

impl Identity {
    /// Its file in the daemon's state folder: the key, the certificate, and the CA's certificate.
    pub const FILE: &str = file::IDENTITY;

    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(Self::FILE);
        let pem = std::fs::read(&path).map_err(|source| Error::File { action: "read", path: path.clone(), source })?;
        let tls = Tls::parse(pem, notice::load(folder).trusted, path)?;
        Ok(Self {
            me: tls.me.clone(),
            folder: folder.into(),
            cluster_id: tls.issuer.cluster_id.as_slice().into(),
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

    /// The public key of the cluster's first CA, by which the cluster is known for good.
    pub fn cluster_id(&self) -> &[u8] {
        &self.cluster_id
    }

    /// The public key of the CA that made the certificate that it has now.
    pub fn issuer(&self) -> Vec<u8> {
        self.tls().issuer.key.clone()
    }

    /// That, and those of the other CAs that it trusts.
    pub fn trusted(&self) -> Vec<Vec<u8>> {
        self.tls().trusted()
    }

    pub fn expires(&self) -> Time {
        self.tls().expires
    }

    fn tls(&self) -> Arc<Tls> {
        let path = self.folder.join(Self::FILE);
        let mut tls = self.tls.lock().unwrap_or_else(PoisonError::into_inner);
        let also_trusted = notice::load(&self.folder).trusted;
        let changed = std::fs::read(&path).ok().filter(|pem| *pem != tls.pem || also_trusted != tls.also_trusted);
        if let Some(fresh) = changed.and_then(|pem| Tls::parse(pem, also_trusted, path).ok()) {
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
        let stream = connect(&self.tls().connector(address, role), address, role).await?;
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
        if notice::load(&self.folder).revoked.contains(&peer.key) {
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
        let signed = [TICKET_CONTEXT, &ticket.claims].concat();
        // The connection that brings a ticket has just had the files read.
        let trusted = self.tls.lock().unwrap_or_else(PoisonError::into_inner).trusted();
        let mut keys = trusted.iter().map(|key| UnparsedPublicKey::new(&ED25519, key));
        keys.find(|key| key.verify(&signed, &ticket.signature).is_ok())?;
        TicketClaims::decode(&ticket.claims[..]).ok()
    }
}

fn peer_of(stream: &Stream) -> Result<Option<Peer>, Error> {
    let session = stream.get_ref().1;
    let Some(certificate) = session.peer_certificates().and_then(<[_]>::first) else { return Ok(None) };
    // rustls has checked a resumed session's certificate only at its first handshake.
    let is_valid = || X509Certificate::from_der(certificate).is_ok_and(|(_, parsed)| parsed.validity().is_valid());
    if session.handshake_kind() == Some(rustls::HandshakeKind::Resumed) && !is_valid() {
        return Err(Error::Expired);
    }
    Peer::of(certificate).map(Some)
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
