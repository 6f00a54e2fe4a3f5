//! One daemon in one cluster, and how it gets its first certificate there.

use std::path::PathBuf;
use std::sync::Arc;

use config::Service;
use model::{Text, Time, limits};
use tokio::sync::watch;
use transport::enrol::Applicant;
use transport::{Authority, Backoff, Identity, JoinStatus, Membership, Role};

use super::report::JoinReport;
use crate::daemon::live::LiveSettings;

pub struct Member {
    pub service: Service,
    pub membership: Membership,
    pub issuer: Issuer,
    /// Whether this is the cluster whose settings the host follows.
    pub is_home: bool,
    pub live: Arc<LiveSettings>,
    pub last_backup: watch::Receiver<Option<Time>>,
    pub report: JoinReport,
}

/// Where the certificate comes from.
pub enum Issuer {
    Local(OwnAuthority),
    /// A controller of the cluster that it joins.
    Remote(Box<Applicant>),
}

/// The CA on this host.
pub struct OwnAuthority {
    pub folder: PathBuf,
    pub name: String,
    /// Whether a certificate in another name is replaced.
    pub renames: bool,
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
                Issuer::Local(authority) => ("this host has no certificate", self.first_own(authority)),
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

    fn first_own(&self, authority: &OwnAuthority) -> Result<Identity, CertificateError> {
        let folder = &self.membership.folder;
        match Identity::open(folder) {
            // It may have been made by hand, far from the CA.
            Ok(identity) if Authority::open(&authority.folder).is_err() && self.service != Service::Controller => {
                return Ok(identity);
            }
            // A full disk must not keep a daemon from starting with the one that it has.
            Ok(identity) => _ = self.renew_own(&identity, authority),
            Err(_) => self.issue(authority, role_of(self.service), &authority.name)?,
        }
        Ok(Identity::open(folder)?)
    }

    /// If half of its life is over, if it would outlast a new one, or if the CA or the name has changed. Says whether
    /// it did.
    pub(super) fn renew_own(&self, identity: &Identity, authority: &OwnAuthority) -> Result<bool, CertificateError> {
        let life = u64::from(limits::OWN_CERTIFICATE_SECONDS);
        let is_due = !(life / 2..=life + life / 2).contains(&identity.expires().seconds_since(transport::now()));
        let is_of_another_ca = Authority::open(&authority.folder).is_ok_and(|ca| ca.public_key() != identity.issuer());
        let name = if authority.renames { &authority.name } else { &identity.me().name };
        let is_outdated = is_due || is_of_another_ca || *name != identity.me().name;
        if is_outdated {
            self.issue(authority, identity.me().role, name)?;
        }
        Ok(is_outdated)
    }

    fn issue(&self, authority: &OwnAuthority, role: Role, name: &str) -> Result<(), CertificateError> {
        let folder = &self.membership.folder;
        let is_new_cluster = role == Role::Controller && !folder.join(Identity::FILE).exists();
        let open = if is_new_cluster { Authority::open_or_create } else { Authority::open };
        Ok(open(&authority.folder).map_err(CertificateError::NoAuthority)?.issue(folder, role, name)?)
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

/// What a service is on the controller's own host.
fn role_of(service: Service) -> Role {
    match service {
        Service::Controller => Role::Controller,
        Service::Dbd => Role::Dbd,
        Service::Gateway => Role::Login,
        Service::Compute => Role::Compute,
    }
}
