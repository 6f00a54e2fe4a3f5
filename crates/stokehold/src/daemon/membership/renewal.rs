//! Keeps a daemon a member: renews its certificate, and listens for news of controllers and revocations.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use config::{Service, Settings};
use model::RefusalKind;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use tokio::sync::Notify;
use transport::enrol::Applicant;
use transport::{Backoff, Error, Identity, Notice, NoticesHello, dial_controller, link};

use super::member::{self, Issuer, Member};

/// How often the clock and the host's addresses are looked at again. Either may jump.
const CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// Of one controller's interfaces. Every dial tries them all.
const MAX_INTERFACES: usize = 8;

impl Member {
    pub(super) async fn maintain(&self, identity: &Identity) -> Infallible {
        // The controller has turned the certificate away.
        let rejected = Notify::new();
        let notices = self.follow_notices(identity, &rejected);
        match &self.issuer {
            Issuer::Local { .. } => notices.await,
            Issuer::Remote(applicant) => tokio::select! {
                never = notices => never,
                never = self.renew(applicant, &rejected) => never,
            },
        }
    }

    async fn follow_notices(&self, identity: &Identity, rejected: &Notify) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            match self.listen(identity, &mut backoff).await {
                Err(error) if rejects_certificate(&error) => rejected.notify_one(),
                Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::Limit => {
                    backoff.pause("cannot tell the cluster of this controller", refusal).await
                }
                // The daemon's own link logs it already.
                Err(error) => tracing::debug!("no link for notices: {error}"),
                Ok(()) => {}
            }
            backoff.wait().await;
        }
    }

    async fn renew(&self, applicant: &Applicant, rejected: &Notify) -> Infallible {
        loop {
            let rest = applicant.until_renewal(transport::now());
            if tokio::time::timeout(rest.min(CHECK_INTERVAL), rejected.notified()).await.is_err()
                && rest > CHECK_INTERVAL
            {
                continue;
            }
            let mut backoff = Backoff::default();
            while let Err(cause) = member::enrol(applicant).await {
                let what = "cannot renew this host's certificate";
                self.report.fault(format!("{what}: {cause}"));
                backoff.pause(what, cause).await;
            }
            tracing::info!("renewed the certificate");
            self.report.joined(applicant);
        }
    }

    /// Returns `Ok` when a controller has other addresses to tell of.
    async fn listen(&self, identity: &Identity, backoff: &mut Backoff) -> Result<(), Error> {
        let own_addresses =
            || if self.service == Service::Controller { controller_addresses(&self.settings) } else { Vec::new() };
        let addresses = own_addresses();
        let hello = transport::Service::Notices(NoticesHello { addresses: addresses.clone() });
        let session = dial_controller(identity, &self.membership.controllers, hello).await?;
        let mut receiver = session.receiver.with_silence_limit(link::SLOW_HEARTBEAT + link::SILENCE);
        let save_notices = async {
            loop {
                identity.save_notice(&receiver.next::<Notice>().await?)?;
                backoff.reset();
            }
        };
        let addresses_changed = async {
            while own_addresses() == addresses {
                tokio::time::sleep(CHECK_INTERVAL).await;
            }
        };
        tokio::select! { result = save_notices => result, () = addresses_changed => Ok(()) }
    }
}

fn rejects_certificate(error: &Error) -> bool {
    matches!(error, Error::Expired)
        || matches!(error, Error::Refused(refusal) if refusal.kind == RefusalKind::AccessDenied)
}

/// Where other hosts may find the controller that has these settings.
fn controller_addresses(settings: &Settings) -> Vec<String> {
    let mut all: Vec<String> =
        settings.controller.address.iter().flat_map(|list| list.split(',')).map(Into::into).collect();
    if let Some(bound) = settings.controller.listen.parse::<SocketAddr>().ok().filter(|at| at.ip().is_unspecified()) {
        let is_of_use = |ip: &IpAddr| match ip {
            IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
            IpAddr::V6(ip) => bound.is_ipv6() && !ip.is_loopback() && !ip.is_unicast_link_local(),
        };
        let found = host_addresses().into_iter().filter(is_of_use).take(MAX_INTERFACES);
        all.extend(found.map(|ip| SocketAddr::new(ip, bound.port()).to_string()));
        if all.is_empty() {
            all.push(settings.local_controller());
        }
    } else if !all.contains(&settings.controller.listen) {
        all.push(settings.controller.listen.clone());
    }
    all
}

/// Of this host's interfaces that are up.
fn host_addresses() -> Vec<IpAddr> {
    let Ok(interfaces) = getifaddrs() else { return Vec::new() };
    let mut all = Vec::new();
    for address in interfaces.filter(|each| each.flags.contains(InterfaceFlags::IFF_UP)).filter_map(|each| each.address)
    {
        if let Some(v4) = address.as_sockaddr_in() {
            all.push(v4.ip().into());
        } else if let Some(v6) = address.as_sockaddr_in6() {
            all.push(v6.ip().into());
        }
    }
    all
}
