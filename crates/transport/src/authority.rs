//! The cluster's own CA. It issues the daemons' certificates and signs the tickets for steps' streams.
//!
//! A CA that has taken another's place keeps a certificate of its key from that one. Controllers show these, so a host
//! that slept through a rotation still knows them, and can ask for a new certificate.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use model::{JobId, Ticket, TicketClaims, Time, limits};
use proto::Message;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, SigningKey};
use ring::hmac;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use super::anchor::{Anchor, PublicKey};
use super::peer::JOINED;
use super::{Error, Role, file};
use crate::Watermark;

/// Goes before what a ticket's signature covers, so that no ticket can pass for a certificate.
pub(super) const TICKET_CONTEXT: &[u8] = b"stokehold ticket\0";
/// The year 4000. X.509 cannot write every time.
const LATEST_SECONDS: u64 = 64_060_588_800;
/// The CA that is about to take this one's place, beside it.
const NEXT_FILE: &str = "authority-next.pem";
const CERTIFICATE_HEADER: &str = "-----BEGIN CERTIFICATE";

pub struct Authority {
    key: KeyPair,
    anchor: Anchor,
    /// Each in PEM: its own certificate, then that of its key from the CA before it, and so on back.
    certificates: Vec<String>,
    /// For watermarks. It follows from the private key, so every controller of the cluster has the same.
    watermark_key: hmac::Key,
}

/// It is good from long ago, so a clock that is behind does no harm.
fn daemon_parameters(role: Role, name: &str, until: Time) -> Result<CertificateParams, Error> {
    let mut parameters = CertificateParams::new([role.server_name().to_owned()])?;
    parameters.distinguished_name = rcgen::DistinguishedName::new();
    parameters.distinguished_name.push(DnType::OrganizationalUnitName, role.name());
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
    let seconds = until.seconds_since(Time(0)).min(LATEST_SECONDS);
    parameters.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds);
    Ok(parameters)
}

fn sealed_part(position: u64, next_job: JobId, term: u64) -> Vec<u8> {
    [position, next_job.0, term].map(u64::to_be_bytes).concat()
}

fn key_in(pem: &[u8]) -> Option<KeyPair> {
    KeyPair::try_from(&PrivatePkcs8KeyDer::from_pem_slice(pem).ok()?).ok()
}

/// Its files.
impl Authority {
    /// In the controller's state folder.
    pub const FILE: &str = "authority.pem";

    /// Reads the CA from `folder`, after making one if there is none.
    pub fn open_or_create(folder: &Path) -> Result<Self, Error> {
        if !folder.join(Self::FILE).exists() {
            let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
            let anchor = Anchor::first(key.public_key_raw());
            let certificate = anchor.parameters().self_signed(&key)?.pem();
            Self::new(key, anchor, vec![certificate]).save(folder)?;
        }
        Self::open(folder)
    }

    pub fn open(folder: &Path) -> Result<Self, Error> {
        Self::read(&folder.join(Self::FILE))
    }

    /// The one that [`Authority::save_as_next`] left there.
    pub fn open_next(folder: &Path) -> Option<Self> {
        Self::read(&folder.join(NEXT_FILE)).ok()
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let unreadable = |source| Error::File { action: "read", path: path.to_owned(), source };
        Self::parse(&fs::read_to_string(path).map_err(unreadable)?, path)
    }

    /// `pem` is as [`Authority::to_pem`] gives it. `path` is for the error.
    pub fn parse(pem: &str, path: &Path) -> Result<Self, Error> {
        let anchor = CertificateDer::from_pem_slice(pem.as_bytes()).ok().and_then(|own| Anchor::of(&own).ok());
        let (Some(key), Some(anchor)) = (key_in(pem.as_bytes()), anchor) else {
            return Err(Error::Pem { path: path.to_owned(), expected: "the CA's key and certificate" });
        };
        let certificates = pem.split(CERTIFICATE_HEADER).skip(1).map(|rest| format!("{CERTIFICATE_HEADER}{rest}"));
        Ok(Self::new(key, anchor, certificates.collect()))
    }

    fn new(key: KeyPair, anchor: Anchor, certificates: Vec<String>) -> Self {
        let watermark_key = hmac::Key::new(hmac::HMAC_SHA256, key.serialized_der());
        Self { key, anchor, certificates, watermark_key }
    }

    /// Its file's content, private key and all, for another controller.
    pub fn to_pem(&self) -> String {
        self.key.serialize_pem() + &self.certificates.concat()
    }

    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        self.save_as(folder, Self::FILE)
    }

    pub fn save_as_next(&self, folder: &Path) -> Result<(), Error> {
        self.save_as(folder, NEXT_FILE)
    }

    /// A group that may write the folder may read the key. In the snap, that is how compute comes by its certificate.
    fn save_as(&self, folder: &Path, name: &str) -> Result<(), Error> {
        let is_shared = folder.metadata().is_ok_and(|found| found.permissions().mode() & 0o1027 == 0o1020);
        file::save_with_mode(&folder.join(name), self.to_pem(), if is_shared { 0o640 } else { 0o600 })
    }

    /// Puts the next CA in the present one's place, if it has this public key. The old key is then gone.
    pub fn promote(folder: &Path, key: &[u8]) -> Result<(), Error> {
        if Self::open_next(folder).is_none_or(|next| next.public_key() != key) {
            return Ok(());
        }
        let path = folder.join(Self::FILE);
        match fs::rename(folder.join(NEXT_FILE), &path).and_then(|()| fs::File::open(folder)?.sync_all()) {
            // Another task has just done the same.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(|source| Error::File { action: "replace", path, source }),
        }
    }
}

/// What it signs.
impl Authority {
    pub fn public_key(&self) -> &[u8] {
        &self.anchor.key
    }

    /// The public key of the cluster's first CA, by which the cluster is known for good.
    pub fn cluster_id(&self) -> &[u8] {
        &self.anchor.cluster_id
    }

    fn issuer(&self) -> Issuer<'static, &KeyPair> {
        Issuer::new(self.anchor.parameters(), &self.key)
    }

    /// A new CA for the same cluster.
    pub fn successor(&self) -> Result<Self, Error> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let anchor = self.anchor.with_key(key.public_key_raw());
        let own = anchor.parameters().self_signed(&key)?.pem();
        let link = anchor.parameters().signed_by(&key, &self.issuer())?.pem();
        let earlier = self.certificates.iter().skip(1).take(limits::MISSED_ROTATIONS - 1).cloned();
        Ok(Self::new(key, anchor, [own, link].into_iter().chain(earlier).collect()))
    }

    /// Gives the daemon whose state is in `folder` a key, and a certificate that names its role and its host or node.
    pub fn issue(&self, folder: &Path, role: Role, name: &str) -> Result<(), Error> {
        self.issue_until(folder, role, name, crate::now().plus_seconds(limits::OWN_CERTIFICATE_SECONDS.into()))
    }

    pub fn issue_until(&self, folder: &Path, role: Role, name: &str, until: Time) -> Result<(), Error> {
        let path = folder.join(file::IDENTITY);
        let is_controller = role == Role::Controller;
        // A rotation knows the controllers by their keys.
        let key = match fs::read(&path).ok().filter(|_| is_controller).and_then(|pem| key_in(&pem)) {
            Some(key) => key,
            None => KeyPair::generate_for(&rcgen::PKCS_ED25519)?,
        };
        let certificate = daemon_parameters(role, name, until)?.signed_by(&key, &self.issuer())?;
        let shown = if is_controller { &self.certificates[..] } else { &self.certificates[..1] };
        file::save(&path, key.serialize_pem() + &certificate.pem() + &shown.concat())
    }

    /// A member's certificate for the key that it made, and then the CA's.
    pub fn certify(&self, key: &[u8], role: Role, name: &str, until: Time) -> Result<String, Error> {
        let mut parameters = daemon_parameters(role, name, until)?;
        parameters.distinguished_name.push(DnType::OrganizationName, JOINED);
        Ok(parameters.signed_by(&PublicKey(key), &self.issuer())?.pem() + &self.certificates[0])
    }

    pub fn watermark(&self, position: u64, next_job: JobId, term: u64) -> Watermark {
        let seal = hmac::sign(&self.watermark_key, &sealed_part(position, next_job, term)).as_ref().to_vec();
        Watermark { position, next_job, term, seal }
    }

    pub fn has_sealed(&self, Watermark { position, next_job, term, seal }: &Watermark) -> bool {
        hmac::verify(&self.watermark_key, &sealed_part(*position, *next_job, *term), seal).is_ok()
    }

    pub fn sign_ticket(&self, claims: &TicketClaims) -> Result<Ticket, Error> {
        let claims = claims.encode_to_vec();
        Ok(Ticket { signature: self.key.sign(&[TICKET_CONTEXT, &claims].concat())?, claims })
    }
}
