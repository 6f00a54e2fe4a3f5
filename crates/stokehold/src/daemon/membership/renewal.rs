//! Keeps a daemon's certificate valid: when half of its life is over, and when the cluster has another CA.

use std::convert::Infallible;
use std::time::Duration;

use config::Service;
use transport::enrol::Applicant;
use transport::{Backoff, Identity};

use super::member::{self, Issuer, Member, OwnAuthority};
use super::notices::Prompts;

/// The clock may be set, and the machine may sleep.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// While the controller beside it has yet to put the new CA in place.
const PROMOTION_INTERVAL: Duration = Duration::from_millis(200);
const PROMOTION_TRIES: u32 = 25;
const FAILURE: &str = "cannot renew this host's certificate";

impl Member {
    pub(super) async fn maintain(&self, identity: &Identity) -> Infallible {
        let prompts = Prompts::default();
        let renewals = async {
            match &self.issuer {
                Issuer::Local(authority) => self.keep_own(identity, authority, &prompts).await,
                Issuer::Remote(applicant) => self.keep_joined(identity, applicant, &prompts).await,
            }
        };
        tokio::select! {
            never = self.follow_notices(identity, &prompts) => never,
            never = renewals => never,
        }
    }

    async fn keep_own(&self, identity: &Identity, authority: &OwnAuthority, prompts: &Prompts) -> Infallible {
        let mut tries = 0;
        loop {
            if self.try_own(identity, authority, prompts) {
                tries = 0;
            }
            let pause = if tries > 0 { PROMOTION_INTERVAL } else { CHECK_INTERVAL };
            let is_prompted = tokio::time::timeout(pause, prompts.renew.notified()).await.is_ok();
            tries = if is_prompted { PROMOTION_TRIES } else { tries.saturating_sub(1) };
        }
    }

    /// Says whether it has a new one.
    fn try_own(&self, identity: &Identity, authority: &OwnAuthority, prompts: &Prompts) -> bool {
        let outcome = self.renew_own(identity, authority);
        self.live.faults.set(FAILURE, outcome.as_ref().err().map(|cause| format!("{FAILURE}: {cause}")));
        let is_renewed = outcome.is_ok_and(|is_renewed| is_renewed);
        if is_renewed {
            tracing::info!("renewed the certificate");
            prompts.report.notify_one();
        }
        is_renewed
    }

    /// A controller that joined has the CA, and asks only if that does not get it in.
    async fn keep_joined(&self, identity: &Identity, applicant: &Applicant, prompts: &Prompts) -> Infallible {
        let own = OwnAuthority { folder: applicant.folder.clone(), name: applicant.name.clone(), renames: false };
        let mut is_prompted = false;
        loop {
            let is_renewed = self.service == Service::Controller && self.try_own(identity, &own, prompts);
            if !is_renewed && (is_prompted || applicant.until_renewal(transport::now()).is_zero()) {
                self.enrol_again(applicant).await;
                prompts.report.notify_one();
            }
            let pause = applicant.until_renewal(transport::now()).min(CHECK_INTERVAL);
            is_prompted = tokio::time::timeout(pause, prompts.renew.notified()).await.is_ok();
        }
    }

    async fn enrol_again(&self, applicant: &Applicant) {
        let mut backoff = Backoff::default();
        while let Err(cause) = member::enrol(applicant).await {
            self.report.fault(format!("{FAILURE}: {cause}"));
            backoff.pause(FAILURE, cause).await;
        }
        tracing::info!("renewed the certificate");
        self.report.joined(applicant);
    }
}
