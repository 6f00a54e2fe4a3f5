//! A daemon's link for notices: it hears of controllers, keys and settings, and says how it is.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use config::{Service, Settings};
use model::RefusalKind;
use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use tokio::sync::Notify;
use transport::{
    Authority, Backoff, DaemonReport, Error, Identity, Notice, NoticesHello, Session, dial_controller, link,
};

use super::member::Member;
use crate::daemon::disk;

/// How often a controller looks whether its host has other addresses.
const ADDRESS_INTERVAL: Duration = Duration::from_secs(30);
/// Of one controller's interfaces. Every dial tries them all.
const MAX_INTERFACES: usize = 8;

/// How this link and the renewal of the certificate wake each other.
#[derive(Default)]
pub struct Prompts {
    /// The controller has turned the certificate away, or another CA signs now.
    pub renew: Notify,
    pub report: Notify,
}

impl Member {
    pub(super) async fn follow_notices(&self, identity: &Identity, prompts: &Prompts) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            match self.listen(identity, prompts, &mut backoff).await {
                Err(error) if rejects_certificate(&error) => prompts.renew.notify_one(),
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

    /// Returns `Ok` when a controller has other addresses to tell of.
    async fn listen(&self, identity: &Identity, prompts: &Prompts, backoff: &mut Backoff) -> Result<(), Error> {
        let own_addresses = || match self.service {
            Service::Controller => controller_addresses(&self.live.own_settings),
            _ => Vec::new(),
        };
        let addresses = own_addresses();
        let mut last_report = self.describe(identity);
        let hello = NoticesHello { addresses: addresses.clone(), report: Some(last_report.clone()) };
        let session =
            dial_controller(identity, &self.membership.controllers, transport::Service::Notices(hello.into()));
        let Session { welcome, receiver, mut writer } = session.await?;
        // An earlier controller takes any frame for the link's end, and is slow in its own heartbeat.
        let is_heard = welcome.protocol >= transport::PROTOCOL;
        let heartbeat = if is_heard { identity.me().role.notice_heartbeat() } else { link::SLOW_HEARTBEAT };
        let mut receiver = receiver.with_silence_limit(heartbeat + link::SILENCE);
        let take_notices = async {
            loop {
                self.take(receiver.next().await?, identity, prompts);
                backoff.reset();
            }
        };
        let send_reports = async {
            let mut faults = self.live.faults.subscribe();
            let mut backups = self.last_backup.clone();
            loop {
                let report = self.describe(identity);
                if report == last_report {
                    link::write(&mut writer, &()).await?;
                } else {
                    link::write(&mut writer, &report).await?;
                    last_report = report;
                }
                tokio::select! {
                    () = tokio::time::sleep(heartbeat) => {}
                    () = prompts.report.notified() => {}
                    Ok(()) = faults.changed() => {}
                    Ok(()) = backups.changed() => {}
                }
            }
        };
        let addresses_changed = async {
            while own_addresses() == addresses {
                tokio::time::sleep(ADDRESS_INTERVAL).await;
            }
        };
        tokio::select! {
            result = take_notices => result,
            result = send_reports, if is_heard => result,
            () = addresses_changed => Ok(()),
        }
    }

    fn take(&self, mut notice: Notice, identity: &Identity, prompts: &Prompts) {
        // Compute has them from its own link, in order with its jobs.
        if let Some(settings) = notice.settings.take().filter(|_| self.is_home && self.service != Service::Compute) {
            self.live.receive(settings);
        }
        let saved = self.save(&notice, identity);
        self.live.faults.set("notice", saved.err().map(|error| format!("cannot keep the cluster's keys: {error}")));
        if !notice.issuer.is_empty() && notice.issuer != identity.issuer() {
            prompts.renew.notify_one();
        }
        prompts.report.notify_one();
    }

    fn save(&self, notice: &Notice, identity: &Identity) -> Result<(), Error> {
        let folder = &self.membership.folder;
        if let Some(pem) = &notice.next_authority {
            let next = Authority::parse(pem, "the controller's notice".as_ref())?;
            let held = [Authority::open(folder).ok(), Authority::open_next(folder)];
            if held.iter().flatten().all(|held| held.public_key() != next.public_key()) {
                next.save_as_next(folder)?;
            }
        }
        Authority::promote(folder, &notice.issuer)?;
        identity.save_notice(notice)
    }

    fn describe(&self, identity: &Identity) -> DaemonReport {
        let folder = &self.membership.folder;
        let mut faults: Vec<String> = self.live.faults.subscribe().borrow().values().cloned().collect();
        faults.extend(disk::fault(folder, "its state"));
        DaemonReport {
            daemon: self.service.daemon(),
            release: env!("CARGO_PKG_VERSION").into(),
            settings: if self.is_home { self.live.reported() } else { Vec::new() },
            faults,
            last_backup: *self.last_backup.borrow(),
            issuer: identity.issuer(),
            trusted: identity.trusted(),
            next_authority: Authority::open_next(folder).map(|next| next.public_key().to_vec()),
        }
    }
}

fn rejects_certificate(error: &Error) -> bool {
    match error {
        Error::Expired | Error::WrongCluster => true,
        Error::Refused(refusal) => refusal.kind == RefusalKind::AccessDenied,
        Error::Unreached(failures) => failures.iter().any(|(_, error)| rejects_certificate(error)),
        _ => false,
    }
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
