//! The settings that a daemon runs under: its host's own, over those that the cluster last sent.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use config::{Layers, Service, Settings, cluster};
use model::{HostSettings, OwnSetting};
use proto::Message;
use tokio::sync::watch;
use transport::{Faults, file};

/// In the daemon's folder for that cluster, so that they hold after a restart with no controller there.
const FILE: &str = "cluster-settings";

pub struct LiveSettings {
    service: Service,
    own: Layers,
    /// What those come to by themselves.
    pub own_settings: Settings,
    path: PathBuf,
    current: watch::Sender<Arc<Current>>,
    pub faults: Faults,
}

pub struct Current {
    pub cluster: HostSettings,
    pub settings: Settings,
}

impl LiveSettings {
    pub fn open(service: Service, own: Layers, own_settings: Settings, folder: &Path) -> Self {
        let path = folder.join(FILE);
        let cluster = file::load(&path).unwrap_or_else(|| cluster::presumed(&own));
        let current = Current { cluster: HostSettings::default(), settings: own_settings.clone() };
        let current = watch::Sender::new(current.into());
        let live = Self { service, own, own_settings, path, current, faults: Faults::default() };
        live.resolve(cluster);
        live
    }

    pub fn current(&self) -> Arc<Current> {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Current>> {
        self.current.subscribe()
    }

    pub fn own_layers(&self) -> &Layers {
        &self.own
    }

    /// Those of the host's own that this daemon has read, and the cluster may know.
    pub fn reported(&self) -> Vec<OwnSetting> {
        let mut own = self.own.own();
        own.retain(|setting| self.own.is_read_by(&setting.key, self.service));
        own
    }

    /// Says whether they are also kept for the next start.
    pub fn receive(&self, cluster: HostSettings) -> bool {
        if cluster == self.current().cluster {
            return true;
        }
        let saved = file::save(&self.path, cluster.encode_to_vec());
        self.faults.set(FILE, saved.as_ref().err().map(|error| format!("cannot keep the cluster's settings: {error}")));
        self.resolve(cluster);
        saved.is_ok()
    }

    /// If they cannot be used, the last that could stay.
    fn resolve(&self, cluster: HostSettings) {
        let resolved = cluster::on_host(&self.own, &cluster);
        let fault = resolved.as_ref().err().map(|error| format!("cannot use the cluster's settings: {error}"));
        self.faults.set("settings", fault);
        let settings = resolved.unwrap_or_else(|_| self.current().settings.clone());
        self.current.send_replace(Current { cluster, settings }.into());
    }
}
