//! One daemon in one cluster, and how it gets its first certificate there.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::{Service, Settings};
use model::Text;
use tokio::sync::watch;
use transport::enrol::Applicant;
use transport::{Authority, Backoff, Identity, JoinStatus, Membership, Role};

use super::report::JoinReport;

pub struct Member {
    pub service: Service,
    pub membership: Membership,
    pub issuer: Issuer,
    pub settings: Arc<Settings>,
    pub report: JoinReport,
}

/// Where the certificate comes from.
pub enum Issuer {
    /// The CA in the folder `authority`, on this host.
    Local { name: String, authority: PathBuf },
    /// A controller of the cluster that it joins.
    Remote(Box<Applicant>),
}

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("`join` is not set, and no controller is beside it: {0}")]
    NoAuthority(transport::Error),
    #[error("{0}")]
    Refused(Text),
    #[error("{controllers}: {cause}")]
    Unreached { controllers: String, cause: transport::Error },
    #[error(transparent)]
    Other(#[from] transport::Error),
}

/// Joins or renews. The error has the address where only one was tried.
pub async fn enrol(applicant: &Applicant) -> Result<(), CertificateError> {
    use transport::Error::{Io, Refused, WrongCluster};
    applicant.enrol(transport::now).await.map_err(|error| match error {
        Refused(refusal) => CertificateError::Refused(refusal.detail.as_str().into()),
        Io(_) | WrongCluster => CertificateError::Unreached { controllers: applicant.controllers(), cause: error },
        error => error.into(),
    })
}

impl Member {
    /// Gets a certificate and then keeps it valid, in a task of its own.
    pub fn spawn(self) -> JoinStatus {
        let (status, receiver) = watch::channel(Err("this host has no certificate yet".to_owned()));
        tokio::spawn(async move {
            let identity = self.await_certificate(&status).await;
            _ = status.send_replace(Ok(self.membership.clone()));
            self.maintain(&identity).await
        });
        JoinStatus(receiver)
    }

    /// Tries until the daemon has a certificate. One that it has already will do, even with no controller there.
    async fn await_certificate(&self, status: &watch::Sender<Result<Membership, String>>) -> Identity {
        let mut backoff = Backoff::default();
        loop {
            let (what, outcome) = match &self.issuer {
                Issuer::Local { name, authority } => ("this host has no certificate", self.issue(name, authority)),
                Issuer::Remote(applicant) => ("this host cannot join", self.join(applicant).await),
            };
            let cause = match outcome {
                Ok(identity) => return identity,
                Err(cause) => cause,
            };
            _ = status.send_replace(Err(format!("{what}: {cause}")));
            if let Issuer::Remote(_) = self.issuer {
                self.report.fault(format!("{what}: {cause}"));
            }
            backoff.pause(what, cause).await;
        }
    }

    fn issue(&self, name: &str, authority: &Path) -> Result<Identity, CertificateError> {
        let folder = &self.membership.folder;
        if let Ok(identity) = Identity::open(folder)
            && !self.needs_reissue(&identity, name, authority)
        {
            return Ok(identity);
        }
        let role = hooks::strict::role_of(self.service);
        let authority =
            if role == Role::Controller { Authority::open_or_create(authority) } else { Authority::open(authority) };
        authority.map_err(CertificateError::NoAuthority)?.issue(folder, role, name)?;
        Ok(Identity::open(folder)?)
    }

    fn needs_reissue(&self, identity: &Identity, name: &str, authority: &Path) -> bool {
        // A restore may have brought another CA.
        let is_of_another_ca = Authority::open(authority).is_ok_and(|ca| ca.public_key() != identity.authority());
        let is_renamed =
            self.service == Service::Compute && self.settings.compute.name.is_some() && identity.me().name != name;
        is_of_another_ca || (is_renamed && authority.join(Authority::FILE).exists())
    }

    async fn join(&self, applicant: &Applicant) -> Result<Identity, CertificateError> {
        let has_roles = applicant.enrolment().is_some_and(|last| last.roles.covers(applicant.needs));
        let identity = match Identity::open(&applicant.folder) {
            Ok(identity) if has_roles && identity.me().name == applicant.name => identity,
            _ => {
                enrol(applicant).await?;
                tracing::info!(name = applicant.name, "joined the cluster");
                Identity::open(&applicant.folder)?
            }
        };
        self.report.joined(applicant);
        Ok(identity)
    }
}
