//! The cluster's own CA. It issues the daemons' certificates and signs the tickets for steps' streams.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use prost::Message;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    SigningKey,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use super::{Error, Role};
use crate::{Admission, Ticket};

/// Goes before what a ticket's signature covers, so that no ticket can pass for a certificate.
pub(super) const TICKET_CONTEXT: &[u8] = b"stokehold ticket\0";

pub struct Authority {
    key: KeyPair,
    certificate_pem: String,
}

fn parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = rcgen::DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, "Stokehold cluster CA");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    parameters
}

impl Authority {
    /// Its file in the controller's state folder.
    pub const FILE: &str = "authority.pem";

    /// Reads the CA from `folder`, after making one if there is none.
    pub fn open_or_create(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(Self::FILE);
        if !path.exists() {
            let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
            save(&path, &(key.serialize_pem() + &parameters().self_signed(&key)?.pem()))?;
        }
        Self::open(folder)
    }

    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(Self::FILE);
        let pem =
            fs::read_to_string(&path).map_err(|source| Error::File { action: "read", path: path.clone(), source })?;
        let key = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).ok().and_then(|key| KeyPair::try_from(&key).ok());
        let certificate =
            pem.find("-----BEGIN CERTIFICATE").filter(|_| CertificateDer::from_pem_slice(pem.as_bytes()).is_ok());
        match (key, certificate) {
            (Some(key), Some(at)) => Ok(Self { key, certificate_pem: pem[at..].to_owned() }),
            _ => Err(Error::Pem { path, expected: "the CA's key and certificate" }),
        }
    }

    /// Gives the daemon whose state is in `folder` a new key, and a certificate that names its role and its host or node.
    pub fn issue(&self, folder: &Path, role: Role, name: &str) -> Result<(), Error> {
        let mut parameters = CertificateParams::new([role.server_name().to_owned()])?;
        parameters.distinguished_name = rcgen::DistinguishedName::new();
        parameters.distinguished_name.push(DnType::OrganizationalUnitName, role.name());
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
        let certificate = parameters.signed_by(&key, &Issuer::new(self::parameters(), &self.key))?;
        save(&folder.join(super::Identity::FILE), &(key.serialize_pem() + &certificate.pem() + &self.certificate_pem))
    }

    pub fn admit(&self, admission: &Admission) -> Result<Ticket, Error> {
        let admission = admission.encode_to_vec();
        Ok(Ticket { signature: self.key.sign(&[TICKET_CONTEXT, &admission].concat())?, admission })
    }
}

/// All of it or nothing, and for the owner's eyes alone.
fn save(path: &Path, pem: &str) -> Result<(), Error> {
    let write = || {
        let fresh = path.with_extension("new");
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&fresh)?;
        file.write_all(pem.as_bytes())?;
        file.sync_all()?;
        fs::rename(&fresh, path)?;
        path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    };
    write().map_err(|source| Error::File { action: "write", path: path.to_owned(), source })
}
