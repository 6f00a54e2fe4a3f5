//! What a daemon must know of a CA in order to trust it.

use data_encoding::HEXLOWER;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
    SignatureAlgorithm,
};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::Error;

/// An Ed25519 public key.
pub struct PublicKey<'a>(pub &'a [u8]);

impl PublicKeyData for PublicKey<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ED25519
    }
}

#[derive(Clone)]
pub struct Anchor {
    pub key: Vec<u8>,
    /// The key of the cluster's first CA.
    pub cluster_id: Vec<u8>,
}

impl Anchor {
    pub fn first(key: &[u8]) -> Self {
        Self { key: key.to_vec(), cluster_id: key.to_vec() }
    }

    /// Another of the same cluster.
    pub fn with_key(&self, key: &[u8]) -> Self {
        Self { key: key.to_vec(), cluster_id: self.cluster_id.clone() }
    }

    pub fn of(certificate: &CertificateDer<'_>) -> Result<Self, Error> {
        let (_, parsed) = X509Certificate::from_der(certificate).map_err(|_| Error::DamagedAuthority)?;
        let key = parsed.public_key().subject_public_key.data.as_ref();
        let Some(organisation) = parsed.subject().iter_organization().next() else { return Ok(Self::first(key)) };
        let cluster_id = HEXLOWER.decode(organisation.as_slice()).map_err(|_| Error::DamagedAuthority)?;
        Ok(Self { key: key.to_vec(), cluster_id })
    }

    /// Each CA has a name of its own, so that a chain of them has one path. It follows from the two keys.
    pub fn parameters(&self) -> CertificateParams {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name = rcgen::DistinguishedName::new();
        parameters.distinguished_name.push(DnType::CommonName, "Stokehold cluster CA");
        if self.key != self.cluster_id {
            parameters.distinguished_name.push(DnType::OrganizationName, HEXLOWER.encode(&self.cluster_id));
            parameters.distinguished_name.push(DnType::OrganizationalUnitName, HEXLOWER.encode(&self.key));
        }
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        parameters
    }

    /// The CAs of this cluster that have these keys. Only a root's name and key are looked at, so any key may sign the
    /// certificates that stand for them.
    pub fn roots(&self, keys: &[Vec<u8>], signer: &KeyPair) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        for key in keys {
            let parameters = self.with_key(key).parameters();
            let stand_in = parameters.signed_by(&PublicKey(key), &Issuer::from_params(&parameters, signer))?;
            roots.add(stand_in.der().clone())?;
        }
        Ok(roots)
    }
}
