//! The cluster's own CA. It issues the daemons' certificates and signs the tickets for steps' streams.

use std::fs;
use std::path::Path;
use std::time::Duration;

use model::{JobId, Ticket, TicketClaims, Time};
use proto::Message;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData, SignatureAlgorithm, SigningKey,
};
use ring::hmac;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use super::file::{self, save};
use super::peer::JOINED;
use super::{Error, Role};
use crate::Watermark;

/// Goes before what a ticket's signature covers, so that no ticket can pass for a certificate.
pub(super) const TICKET_CONTEXT: &[u8] = b"stokehold ticket\0";

/// The year 4000. X.509 cannot write every time.
const LATEST_SECONDS: u64 = 64_060_588_800;

/// An Ed25519 public key.
struct PublicKey<'a>(&'a [u8]);

impl PublicKeyData for PublicKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ED25519
    }
}

pub struct Authority {
    key: KeyPair,
    certificate_pem: String,
    /// For watermarks. It follows from the private key, so every controller of the cluster has the same.
    watermark_key: hmac::Key,
}

fn authority_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = rcgen::DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, "Stokehold cluster CA");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    parameters
}

fn daemon_parameters(role: Role, name: &str) -> Result<CertificateParams, Error> {
    let mut parameters = CertificateParams::new([role.server_name().to_owned()])?;
    parameters.distinguished_name = rcgen::DistinguishedName::new();
    parameters.distinguished_name.push(DnType::OrganizationalUnitName, role.name());
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
    Ok(parameters)
}

/// Stands for the certificate of the CA whose public key a token gives. Only a root's name and key are looked at, so
/// any key may sign it.
pub(super) fn stand_in(authority: &[u8], signer: &KeyPair) -> Result<CertificateDer<'static>, Error> {
    Ok(authority_parameters()
        .signed_by(&PublicKey(authority), &Issuer::new(authority_parameters(), signer))?
        .der()
        .clone())
}

fn sealed_part(position: u64, next_job: JobId, term: u64) -> Vec<u8> {
    [position, next_job.0, term].map(u64::to_be_bytes).concat()
}

impl Authority {
    /// Its file in the controller's state folder.
    pub const FILE: &str = "authority.pem";

    /// Reads the CA from `folder`, after making one if there is none.
    pub fn open_or_create(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(Self::FILE);
        if !path.exists() {
            let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
            save(&path, key.serialize_pem() + &authority_parameters().self_signed(&key)?.pem())?;
        }
        Self::open(folder)
    }

    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(Self::FILE);
        let pem =
            fs::read_to_string(&path).map_err(|source| Error::File { action: "read", path: path.clone(), source })?;
        Self::parse(&pem, &path)
    }

    /// `pem` is as [`Authority::to_pem`] gives it. `path` is for the error.
    pub fn parse(pem: &str, path: &Path) -> Result<Self, Error> {
        let key = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).ok().and_then(|key| KeyPair::try_from(&key).ok());
        let certificate =
            pem.find("-----BEGIN CERTIFICATE").filter(|_| CertificateDer::from_pem_slice(pem.as_bytes()).is_ok());
        match (key, certificate) {
            (Some(key), Some(at)) => {
                let watermark_key = hmac::Key::new(hmac::HMAC_SHA256, key.serialized_der());
                Ok(Self { key, certificate_pem: pem[at..].to_owned(), watermark_key })
            }
            _ => Err(Error::Pem { path: path.to_owned(), expected: "the CA's key and certificate" }),
        }
    }

    /// Gives the daemon whose state is in `folder` a new key, and a certificate that names its role and its host or
    /// node.
    pub fn issue(&self, folder: &Path, role: Role, name: &str) -> Result<(), Error> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let certificate =
            daemon_parameters(role, name)?.signed_by(&key, &Issuer::new(authority_parameters(), &self.key))?;
        save(&folder.join(file::IDENTITY), key.serialize_pem() + &certificate.pem() + &self.certificate_pem)
    }

    /// A member's certificate for the key that it made, and then the CA's. It is good from long ago, so a clock that is
    /// behind does no harm.
    pub fn certify(&self, key: &[u8], role: Role, name: &str, until: Time) -> Result<String, Error> {
        let mut parameters = daemon_parameters(role, name)?;
        parameters.distinguished_name.push(DnType::OrganizationName, JOINED);
        let seconds = until.seconds_since(Time(0)).min(LATEST_SECONDS);
        parameters.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds);
        Ok(parameters.signed_by(&PublicKey(key), &Issuer::new(authority_parameters(), &self.key))?.pem()
            + &self.certificate_pem)
    }

    pub fn public_key(&self) -> &[u8] {
        self.key.public_key_raw()
    }

    /// Its file's content, private key and all, for another controller.
    pub fn to_pem(&self) -> String {
        self.key.serialize_pem() + &self.certificate_pem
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
