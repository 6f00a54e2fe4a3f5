//! Where the strict snap keeps things, under `$SNAP_COMMON`.
//!
//! ```text
//! config.d/        root's: the administrator's files
//! private/         root's: what `snap set` holds, and the settings that each service started with
//! state/SERVICE/   a service's certificate and data
//! run/             the sockets, and the table of settings: all that users can enter
//! ```

use std::path::PathBuf;

use crate::{Error, Layers, Origin, Service};

pub const COMMON: &str = "/var/snap/stokehold/common";
/// The settings in effect, for `stokehold config` and `stokehold doctor`. It lies beside the gateway's socket.
pub const TABLE: &str = "settings";
/// In a service's folder, while it belongs to a cluster that it joined.
pub const JOINED: &str = "joined";
/// Beside the services' folders.
pub const HOST_SECRET: &str = "host-secret";

/// Beside the gateway's socket: `ok` or `fault`, and a sentence, for each cluster that `service` joins.
pub fn join_status_file(service: Service) -> String {
    format!("{service}.joining")
}

pub struct Layout(pub PathBuf);

impl Layout {
    pub fn files(&self) -> PathBuf {
        self.0.join("config.d")
    }

    pub fn private(&self) -> PathBuf {
        self.0.join("private")
    }

    /// A copy, so that a service starts without asking snapd.
    pub fn snap_values(&self) -> PathBuf {
        self.private().join("snap-set.json")
    }

    /// There while the plug `helper` is connected.
    pub fn helper_permit(&self) -> PathBuf {
        self.private().join("helper-connected")
    }

    pub fn started_with(&self, service: Service) -> PathBuf {
        self.private().join(format!("{service}.yaml"))
    }

    pub fn states(&self) -> PathBuf {
        self.0.join("state")
    }

    pub fn state(&self, service: Service) -> PathBuf {
        self.states().join(service.name())
    }

    pub fn run(&self) -> PathBuf {
        self.0.join("run")
    }

    /// What a service that started now would get. Only root can read it.
    pub fn layers(&self) -> Result<Layers, Error> {
        let mut layers = Layers::default();
        layers.add_folder(&self.files())?;
        if self.snap_values().exists() {
            layers.add_file(&self.snap_values(), &Origin::Snap)?;
        }
        Ok(layers)
    }
}

/// A service's line in the table of `snap services` or `snapctl services`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ServiceStatus {
    pub enabled: bool,
    pub active: bool,
}

impl ServiceStatus {
    /// `name` is `SNAP.SERVICE`.
    pub fn find(table: &str, name: &str) -> Self {
        let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let row = rows.find(|row| row.first() == Some(&name)).unwrap_or_default();
        Self { enabled: row.get(1) == Some(&"enabled"), active: row.get(2) == Some(&"active") }
    }
}
