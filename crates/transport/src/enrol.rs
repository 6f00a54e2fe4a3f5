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

use super::anchor::Anchor;
use super::link::{self, Receiver};
use super::{Authority, Error, Identity, Role, Stream, dial, file, identity, notice};
use crate::{Enrol, Enrolled, Enrolment};

/// Made before the first try and kept, so that a join whose answer is lost is the same join when it is repeated.
const KEY_FILE: &str = "key.pem";
const ENROLMENT_FILE: &str = "enrolment";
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
    /// The public key of the cluster's first CA.
    pub cluster_id: Vec<u8>,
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
        file::load(&self.folder.join(ENROLMENT_FILE))
    }

    /// Between commas.
    pub fn controllers(&self) -> String {
        notice::with_further_addresses(&self.addresses, self.token_addresses()).join(",")
    }

    fn token_addresses(&self) -> Vec<String> {
        match &self.token {
            Some(token) => token.addresses.clone(),
            None => self.enrolment().unwrap_or_default().addresses,
        }
    }

    /// How long until half of its certificate's life is over. A controller renews its own.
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
        let mut key = self.saved_or_new_key()?;
        let mut answer = self.ask(&key, clock).await?;
        if answer.wants_new_key {
            key = self.new_key()?;
            answer = self.ask(&key, clock).await?;
        }
        let Enrolled { refusal, credentials, roles, certificate_seconds, notice, .. } = answer;
        if let Some(refusal) = refusal {
            return Err(Error::Refused(refusal));
        }
        if self.daemon == Daemon::Controller {
            let authority = Authority::parse(&credentials, "the controller's answer".as_ref())?;
            authority.save(&self.folder)?;
            authority.issue(&self.folder, Role::Controller, &self.name)?;
        } else {
            file::save(&self.folder.join(Identity::FILE), key.serialize_pem() + &credentials)?;
        }
        notice::save(&self.folder, &notice)?;
        let token = Some(self.token_hash());
        let record = Enrolment { roles, at: clock(), certificate_seconds, addresses: self.token_addresses(), token };
        file::save(&self.folder.join(ENROLMENT_FILE), record.encode_to_vec())
    }

    fn token_hash(&self) -> Vec<u8> {
        self.token.as_ref().map(|token| hash(&token.secret.to_bytes())).unwrap_or_default()
    }

    /// The CAs by which it knows a controller. A token that it has used may name one that has been retired since.
    fn trusted(&self) -> Vec<Vec<u8>> {
        let named = self.token.as_ref().map_or(&self.cluster_id, |token| &token.authority);
        let Ok(identity) = Identity::open(&self.folder) else { return vec![named.clone()] };
        let mut trusted = identity.trusted();
        let last = self.enrolment().and_then(|last| last.token);
        if self.token.is_some() && last.map_or(*named != self.cluster_id, |last| last != self.token_hash()) {
            trusted.push(named.clone());
        }
        trusted
    }

    fn saved_or_new_key(&self) -> Result<Arc<KeyPair>, Error> {
        let pem = std::fs::read_to_string(self.folder.join(KEY_FILE)).unwrap_or_default();
        match KeyPair::from_pem(&pem) {
            Ok(key) => Ok(Arc::new(key)),
            Err(_) => self.new_key(),
        }
    }

    fn new_key(&self) -> Result<Arc<KeyPair>, Error> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        file::save(&self.folder.join(KEY_FILE), key.serialize_pem())?;
        Ok(Arc::new(key))
    }

    async fn ask(&self, key: &Arc<KeyPair>, clock: fn() -> Time) -> Result<Enrolled, Error> {
        let roots = Anchor::first(&self.cluster_id).roots(&self.trusted(), key)?;
        let tls = rustls::ClientConfig::builder_with_provider(identity::provider());
        let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
        let connector = TlsConnector::from(Arc::new(tls));
        let enrol = Enrol {
            name: self.name.clone(),
            daemon: self.daemon,
            needs: self.needs,
            host: hash(&[&self.host_secret, &self.cluster_id, self.name.as_bytes()].concat()),
            key: key.public_key_raw().to_vec(),
            secret: self.token.as_ref().map(|token| token.secret),
            ..Enrol::default()
        };
        let attempt = |address: String| {
            let connector = connector.clone();
            let enrol = enrol.clone();
            let key = key.clone();
            async move {
                let mut stream = identity::connect(&connector, &address, Role::Controller).await?;
                let proof = key.sign(&[LABEL, &challenge(&stream)?].concat())?;
                link::write(&mut stream, &Enrol { proof, clock: clock(), ..enrol }).await?;
                let mut answer: Enrolled = Receiver::new(stream).next().await?;
                // Any other refusal is of one controller, and another may do better.
                if let Some(refusal) = answer.refusal.take_if(|refusal| refusal.kind != RefusalKind::AccessDenied) {
                    return Err(Error::Refused(refusal));
                }
                Ok(answer)
            }
        };
        dial::race(&notice::addresses(&self.folder, &self.controllers(), None), attempt).await
    }
}
