//! How a daemon gets its certificate: the first time for a token, and from then on for proof that it has its key.
//!
//! It shows no certificate, so one that has been switched off for longer than its last one held can still renew it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use model::{Daemon, Invitation, RefusalKind, Roles, Time};
use proto::Message;
use rcgen::{KeyPair, SigningKey};
use ring::digest::{SHA256, digest};
use ring::signature::{ED25519, UnparsedPublicKey};
use tokio_rustls::{TlsConnector, TlsStream};

use super::link::{self, Receiver};
use super::{Authority, Error, Identity, Role, Stream, authority, dial, file, identity, notice};
use crate::{Enrol, Enrolled, Enrolment, Notice};

/// Made before the first try and kept, so that a join whose answer is lost is the same join when it is repeated.
const KEY: &str = "key.pem";
const RECORD: &str = "enrolment";
const LABEL: &[u8] = b"EXPORTER-stokehold-enrol";

pub fn hash(bytes: &[u8]) -> Vec<u8> {
    digest(&SHA256, bytes).as_ref().to_vec()
}

/// Bytes that only the two ends of this one TLS session have.
fn challenge(stream: &Stream) -> Result<[u8; 32], Error> {
    Ok(match stream {
        TlsStream::Client(stream) => stream.get_ref().1.export_keying_material([0; 32], LABEL, None),
        TlsStream::Server(stream) => stream.get_ref().1.export_keying_material([0; 32], LABEL, None),
    }?)
}

/// Whether whoever sent `enrol` on `stream` has the private half of its key.
pub fn is_proven(enrol: &Enrol, stream: &Stream) -> bool {
    let key = UnparsedPublicKey::new(&ED25519, &enrol.key);
    challenge(stream).is_ok_and(|challenge| key.verify(&[LABEL, &challenge].concat(), &enrol.proof).is_ok())
}

/// One daemon, towards one cluster.
#[derive(Clone)]
pub struct Applicant {
    /// Where its key and certificate are kept.
    pub folder: PathBuf,
    /// The CA's public key.
    pub authority: Vec<u8>,
    pub token: Option<Invitation>,
    /// Between commas, besides the token's and those that it has learnt.
    pub addresses: String,
    pub name: String,
    pub daemon: Daemon,
    pub needs: Roles,
    /// The same for all of a host's daemons.
    pub host_secret: Vec<u8>,
}

impl Applicant {
    pub fn enrolment(&self) -> Option<Enrolment> {
        file::load(&self.folder.join(RECORD))
    }

    /// Between commas.
    pub fn controllers(&self) -> String {
        let mut all: Vec<String> = self.addresses.split(',').map(str::to_owned).chain(self.invited_to()).collect();
        let mut seen = std::collections::BTreeSet::new();
        all.retain(|address| !address.is_empty() && seen.insert(address.clone()));
        all.join(",")
    }

    fn invited_to(&self) -> Vec<String> {
        let kept = || self.enrolment().unwrap_or_default().addresses;
        self.token.as_ref().map_or_else(kept, |token| token.addresses.clone())
    }

    /// How long until half of its certificate's life is over. A controller makes its own, which does not run out.
    pub fn until_renewal(&self, now: Time) -> Duration {
        match self.enrolment() {
            _ if self.daemon == Daemon::Controller => Duration::MAX,
            Some(last) if last.at <= now => {
                (Duration::from_secs(last.certificate_seconds.into()) / 2).saturating_sub(now.since(last.at))
            }
            // The clock has been set back, so it tells nothing.
            _ => Duration::ZERO,
        }
    }

    /// Joins or renews, and writes what [`Identity::open`] reads.
    pub async fn enrol(&self, clock: fn() -> Time) -> Result<(), Error> {
        let path = self.folder.join(KEY);
        let new_key = || {
            let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
            file::save(&path, key.serialize_pem()).map(|()| key)
        };
        let kept = std::fs::read_to_string(&path).ok().and_then(|pem| KeyPair::from_pem(&pem).ok());
        let mut key = Arc::new(kept.map_or_else(new_key, Ok)?);
        let mut answer = self.ask(&key, clock).await?;
        if answer.wants_new_key {
            key = new_key()?.into();
            answer = self.ask(&key, clock).await?;
        }
        let Enrolled { refusal, credentials, roles, certificate_seconds, notice, .. } = answer;
        refusal.map_or(Ok(()), |refusal| Err(Error::Refused(refusal)))?;
        if self.daemon == Daemon::Controller {
            file::save(&self.folder.join(Authority::FILE), credentials)?;
            Authority::open(&self.folder)?.issue(&self.folder, Role::Controller, &self.name)?;
        } else {
            file::save(&self.folder.join(Identity::FILE), key.serialize_pem() + &credentials)?;
        }
        notice::keep(&self.folder, &notice)?;
        let record = Enrolment { roles, at: clock(), certificate_seconds, addresses: self.invited_to() };
        file::save(&self.folder.join(RECORD), record.encode_to_vec())
    }

    async fn ask(&self, key: &Arc<KeyPair>, clock: fn() -> Time) -> Result<Enrolled, Error> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(authority::stand_in(&self.authority, key)?)?;
        let tls = rustls::ClientConfig::builder_with_provider(identity::provider());
        let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
        let connector = TlsConnector::from(Arc::new(tls));
        let enrol = Enrol {
            name: self.name.clone(),
            daemon: self.daemon,
            needs: self.needs,
            host: hash(&[&self.host_secret, &self.authority, self.name.as_bytes()].concat()),
            key: key.public_key_raw().to_vec(),
            secret: self.token.as_ref().map(|token| token.secret),
            ..Enrol::default()
        };
        let attempt = |address: String| {
            let (connector, enrol, key) = (connector.clone(), enrol.clone(), key.clone());
            async move {
                let mut stream = identity::connect(&connector, &address, Role::Controller).await?;
                let proof = key.sign(&[LABEL, &challenge(&stream)?].concat())?;
                link::write(&mut stream, &Enrol { proof, clock: clock(), ..enrol }).await?;
                let mut answer: Enrolled = Receiver::new(stream).next().await?;
                // Any other refusal is of one controller, and another may do better.
                let passing = answer.refusal.take_if(|refusal| refusal.kind != RefusalKind::AccessDenied);
                passing.map_or(Ok(answer), |refusal| Err(Error::Refused(refusal)))
            }
        };
        dial::race(&notice::addresses(&self.folder, &self.controllers(), None), attempt).await
    }
}

impl Identity {
    /// From now on, also after a restart, its controllers are dialled and its revoked keys are refused.
    pub fn heed(&self, notice: &Notice) -> Result<(), Error> {
        notice::keep(self.folder(), notice)
    }
}
