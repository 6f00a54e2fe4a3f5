//! Works out which clusters a daemon belongs to, the host's own or those that it has joined, and keeps it a member.
//!
//! ```text
//! STATE/identity.pem     in the host's own cluster, whose CA is in ../controller
//! STATE/clusters/ID/     all that it keeps for a cluster that it joined, so that nothing of another is overwritten
//! STATE/joined           those clusters' ids, so that the token need not stay in the settings
//! STATE/../host-secret   how the controller knows one host's daemons from another's
//! ```

mod files;
mod member;
mod notices;
mod renewal;
mod report;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::snap::{HOST_SECRET, JOINED};
use config::{Service, Settings};
use model::Time;
use tokio::sync::watch;
use transport::enrol::Applicant;
use transport::{Identity, JoinStatus, Membership};

use super::live::LiveSettings;
use crate::error::{Doing, Error};
use files::JoinedCluster;
use member::{Issuer, Member, OwnAuthority};
use report::JoinReport;

pub struct Clusters {
    service: Service,
    /// The first is the host's.
    all: Vec<(Membership, Issuer)>,
    report: JoinReport,
    /// The daemon's own folder.
    pub state: PathBuf,
    /// For what the daemon keeps for all of them together.
    pub shared_folder: PathBuf,
    pub host_name: String,
}

impl Clusters {
    /// `run` is where the doctor looks.
    pub fn find(
        service: Service,
        state: &Path,
        run: Option<&Path>,
        settings: &Settings,
        follows_host_name: bool,
    ) -> Result<Self, Error> {
        let daemon = LocalDaemon::new(service, state, settings)?;
        let keeps_own = daemon.keeps_own_cluster()?;
        let joined = files::joined_clusters(service, &daemon.state, settings, keeps_own)?;
        let is_in_own = keeps_own || joined.is_empty();
        let report = JoinReport::new(run, service);
        let mut all = Vec::new();
        if is_in_own {
            all.push(daemon.own_cluster(follows_host_name));
        } else {
            daemon.warn_of_left_cluster(&report);
        }
        for cluster in joined {
            // The addresses in the settings are those of the host's cluster alone.
            let addresses = if all.is_empty() { daemon.configured_controllers() } else { String::new() };
            all.push(daemon.joined_cluster(cluster, addresses)?);
        }
        let LocalDaemon { state, name: host_name, .. } = daemon;
        let shared_folder = if is_in_own { state.clone() } else { state.join(files::CLUSTERS) };
        Ok(Self { service, all, report, state, shared_folder, host_name })
    }

    /// For what the daemon keeps for its host's cluster.
    pub fn home_folder(&self) -> &Path {
        self.all.first().map_or(&self.state, |(membership, _)| &membership.folder)
    }

    /// Starts the tasks that get the daemon its certificates, renew them, and follow each cluster's notices.
    pub fn keep_memberships(
        self,
        live: &Arc<LiveSettings>,
        last_backup: &watch::Sender<Option<Time>>,
    ) -> Vec<JoinStatus> {
        let member = |(line, (membership, issuer))| Member {
            service: self.service,
            membership,
            issuer,
            is_home: line == 0,
            live: live.clone(),
            last_backup: last_backup.subscribe(),
            report: self.report.line(line),
        };
        self.all.into_iter().enumerate().map(member).map(Member::spawn).collect()
    }
}

struct LocalDaemon<'a> {
    service: Service,
    settings: &'a Settings,
    state: PathBuf,
    /// The state folder of this host's controller, if it has one.
    controller_state: PathBuf,
    name: String,
}

impl<'a> LocalDaemon<'a> {
    fn new(service: Service, state: &Path, settings: &'a Settings) -> Result<Self, Error> {
        let state = std::path::absolute(state).doing("find the state folder")?;
        files::make_folder(&state)?;
        let controller_state =
            if service == Service::Controller { state.clone() } else { state.with_file_name("controller") };
        let host = nix::unistd::gethostname().doing("read the host's name")?;
        let name = settings.compute.node_name(&host.to_string_lossy());
        Ok(Self { service, settings, state, controller_state, name })
    }

    /// Fails for a standby controller whose settings do not suit one.
    fn keeps_own_cluster(&self) -> Result<bool, Error> {
        let has_token = !self.settings.join.is_empty();
        let was_standby =
            !has_token && self.settings.keeps_own_cluster() && self.controller_state.join(JOINED).exists();
        let keeps_own = self.settings.keeps_own_cluster() && !was_standby;
        if self.service == Service::Controller && (was_standby || (has_token && !keeps_own)) {
            self.settings.check_standby()?;
        }
        Ok(keeps_own)
    }

    fn own_cluster(&self, follows_host_name: bool) -> (Membership, Issuer) {
        let mut controllers = self.configured_controllers();
        if controllers.is_empty() {
            controllers = self.settings.local_controller();
        }
        let renames = follows_host_name || (self.service == Service::Compute && self.settings.compute.name.is_some());
        let issuer =
            Issuer::Local(OwnAuthority { folder: self.controller_state.clone(), name: self.name.clone(), renames });
        (Membership { folder: self.state.clone(), controllers }, issuer)
    }

    fn joined_cluster(&self, cluster: JoinedCluster, addresses: String) -> Result<(Membership, Issuer), Error> {
        let folder = cluster.folder(&self.state);
        files::make_folder(&folder)?;
        // A host that DHCP calls something else is still the member that it was.
        let known = Identity::open(&folder).ok().filter(|_| self.settings.compute.name.is_none());
        let applicant = Applicant {
            name: known.map_or_else(|| self.name.clone(), |identity| identity.me().name.clone()),
            folder: folder.clone(),
            cluster_id: cluster.id,
            token: cluster.token,
            addresses,
            daemon: self.service.daemon(),
            needs: self.settings.needs(self.service),
            host_secret: files::host_secret(&self.state.with_file_name(HOST_SECRET))?,
        };
        Ok((Membership { folder, controllers: applicant.controllers() }, Issuer::Remote(applicant.into())))
    }

    /// The addresses that the settings give for the host's cluster, between commas.
    fn configured_controllers(&self) -> String {
        let local = self.settings.local_controller();
        match &self.settings.controller.address {
            Some(given) if self.service == Service::Controller => format!("{local},{given}"),
            Some(given) => given.clone(),
            None if self.service == Service::Controller || self.settings.mode.runs(Service::Controller) => local,
            None => String::new(),
        }
    }

    fn warn_of_left_cluster(&self, report: &JoinReport) {
        if matches!(self.service, Service::Gateway | Service::Controller)
            && self.controller_state.join("journal.db").exists()
        {
            let warning = format!(
                "this host has left its own cluster, and ends any job of that one that still runs here. That queue and its \
                 accounts are kept in {}, and come back when snap.mode has `controller` and `join` is unset",
                self.state.with_file_name("").display()
            );
            tracing::warn!("{warning}");
            report.line(usize::MAX).ok(warning);
        }
    }
}
