//! Where each setting may be set, and whom it then reaches.

use super::Row;
use crate::{Mode, Service};

/// What a host needs in order to reach its cluster, what is secret, and what a cluster must not decide for a dbd that
/// it shares. One that ends in a dot or a dash stands for every key that starts so.
const LOCAL: &[&str] = &[
    "snap.mode",
    "join",
    "controller.address",
    "controller.listen",
    "controller.database",
    "controller.database-",
    "dbd.database",
    "dbd.database-",
    "dbd.shared-users",
    "compute.name",
    "compute.listen",
    "compute.address",
    "compute.hardware-root",
];

const HOST: &[&str] = &[
    "log-level",
    "filesystem-domain",
    "transfer.cache",
    "power.node-program",
    "power.wake-address",
    "compute.",
    "dbd.",
    "backup.",
    "metrics.",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only a host's own settings have it.
    Local,
    /// It describes the host that it is set on. `stokehold config` sets it for any.
    Host,
    /// As `Host`, but a controller's own value is the whole cluster's.
    Site,
    /// The cluster has one value.
    Cluster,
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Host => "host",
            Self::Site => "site",
            Self::Cluster => "cluster",
        }
    }

    /// Whether a controller's own value goes into the journal.
    pub fn is_published(self) -> bool {
        matches!(self, Self::Site | Self::Cluster)
    }

    /// Whether hosts may differ in it.
    pub fn is_per_host(self) -> bool {
        matches!(self, Self::Host | Self::Site)
    }
}

impl Row {
    pub fn scope(&self) -> Scope {
        let covers = |entry: &&str| *entry == self.key || (entry.ends_with(['.', '-']) && self.key.starts_with(entry));
        if LOCAL.iter().any(covers) {
            Scope::Local
        } else if HOST.iter().any(covers) {
            Scope::Host
        } else if self.key.starts_with("site.") {
            Scope::Site
        } else {
            Scope::Cluster
        }
    }

    /// Whether `service` reads the host's own value as it starts. Away from a controller, the gateway reads those that
    /// have no effect there, so that `stokehold status` can say so.
    pub fn is_read_by(&self, service: Service, mode: Mode) -> bool {
        match self.scope() {
            scope if scope.is_published() && mode.runs(Service::Controller) => service == Service::Controller,
            Scope::Cluster => service == Service::Gateway,
            // It makes the host's scheduled backups.
            _ if self.key.starts_with("dbd.database") && service == Service::Controller => true,
            _ => self.services.contains(&service),
        }
    }
}
