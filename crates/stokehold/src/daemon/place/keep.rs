//! Keeps a daemon's place: renews its certificate, and listens for news of controllers and revocations.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use config::{Service, Settings};
use model::RefusalKind;
use tokio::sync::Notify;
use transport::enrol::Applicant;
use transport::{Backoff, Error, Identity, Notice, NoticesHello, dial_controller, link};

use super::{Place, Source, now};

/// How often the clock and the host's addresses are looked at again. Either may jump.
const GLANCE: Duration = Duration::from_secs(30);
/// Of one controller's interfaces. Every dial tries them all.
const INTERFACES: usize = 8;

impl Place {
    pub(super) async fn keep(&self, identity: &Identity) -> Infallible {
        // The controller has turned the certificate away.
        let doubt = Notify::new();
        let listen = async {
            let mut backoff = Backoff::default();
            loop {
                match self.listen(identity, &mut backoff).await {
                    Err(error) if is_about_us(&error) => doubt.notify_one(),
                    Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::Limit => {
                        backoff.pause("cannot tell the cluster of this controller", refusal).await
                    }
                    // The daemon's own link says so loudly enough.
                    Err(error) => tracing::debug!("no link for notices: {error}"),
                    Ok(()) => {}
                }
                backoff.wait().await;
            }
        };
        match &self.source {
            Source::Own { .. } => listen.await,
            Source::Joined(applicant) => {
                tokio::select! { never = listen => never, never = self.renew(applicant, &doubt) => never }
            }
        }
    }

    async fn renew(&self, applicant: &Applicant, doubt: &Notify) -> Infallible {
        loop {
            let rest = applicant.until_renewal(now());
            if tokio::time::timeout(rest.min(GLANCE), doubt.notified()).await.is_err() && rest > GLANCE {
                continue;
            }
            let mut backoff = Backoff::default();
            while let Err(error) = applicant.enrol(now).await {
                let (what, cause) = ("cannot renew this host's certificate", explain(applicant, error));
                self.report.fault(format!("{what}: {cause}"));
                backoff.pause(what, cause).await;
            }
            tracing::info!("renewed the certificate");
            self.report.member(applicant);
        }
    }

    /// Returns `Ok` when a controller has other addresses to tell of.
    async fn listen(&self, identity: &Identity, backoff: &mut Backoff) -> Result<(), Error> {
        let ours = || if self.service == Service::Controller { reachable(&self.settings) } else { Vec::new() };
        let addresses = ours();
        let hello = transport::Service::Notices(NoticesHello { addresses: addresses.clone() });
        let session = dial_controller(identity, &self.membership.controllers, hello).await?;
        let mut receiver = session.receiver.bearing(link::SLOW_HEARTBEAT + link::SILENCE);
        let hear = async {
            loop {
                identity.heed(&receiver.next::<Notice>().await?)?;
                backoff.reset();
            }
        };
        let moved = async {
            while ours() == addresses {
                tokio::time::sleep(GLANCE).await;
            }
        };
        tokio::select! { result = hear => result, () = moved => Ok(()) }
    }
}

fn is_about_us(error: &Error) -> bool {
    matches!(error, Error::Expired)
        || matches!(error, Error::Refused(refusal) if refusal.kind == RefusalKind::AccessDenied)
}

/// Why a join or a renewal failed, with the address where only one was tried.
pub(super) fn explain(applicant: &Applicant, error: Error) -> String {
    match error {
        Error::Refused(refusal) => model::Text::from(refusal.detail.as_str()).to_string(),
        Error::Io(_) | Error::WrongCluster => format!("{}: {error}", applicant.controllers()),
        error => error.to_string(),
    }
}

/// Where other hosts may find the controller that has these settings.
fn reachable(settings: &Settings) -> Vec<String> {
    let mut all: Vec<String> =
        settings.controller.address.iter().flat_map(|list| list.split(',')).map(Into::into).collect();
    if let Some(bound) = settings.controller.listen.parse::<SocketAddr>().ok().filter(|at| at.ip().is_unspecified()) {
        let is_of_use = |ip: &IpAddr| match ip {
            IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
            IpAddr::V6(ip) => bound.is_ipv6() && !ip.is_loopback() && !ip.is_unicast_link_local(),
        };
        let found = crate::sys::host_addresses().into_iter().filter(is_of_use).take(INTERFACES);
        all.extend(found.map(|ip| SocketAddr::new(ip, bound.port()).to_string()));
        all.extend(all.is_empty().then(|| settings.local_controller()));
    } else if !all.contains(&settings.controller.listen) {
        all.push(settings.controller.listen.clone());
    }
    all
}
