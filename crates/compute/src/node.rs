//! What the daemon's tasks share.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use launch::{StepCredentials, StepKey, Succession};
use model::environment::GpuMaker;
use model::{GpuReading, Inventory, NetworkPlace, Uid};
use tokio::sync::watch;

use crate::cache::Cache;
use crate::condition::SharedCondition;
use crate::event::Events;
use crate::file_connections::FileConnections;
use crate::helper::Helper;
use crate::launch_test::LaunchTests;
use crate::options::Programs;
use crate::registry::Registry;
use crate::spares::Spares;

pub struct Node {
    pub name: String,
    /// Where `step` connects.
    pub socket: PathBuf,
    pub gateway_socket: PathBuf,
    pub inventory: Inventory,
    pub network: NetworkPlace,
    /// The host's number for each of the node's CPUs; empty if jobs are not bound.
    pub host_cpus: Vec<u32>,
    /// None if it offers no GPUs.
    pub gpu_maker: Option<GpuMaker>,
    /// The latest of each GPU that can be measured. Empty while there are none.
    pub gpu_readings: watch::Sender<Vec<GpuReading>>,
    /// Where jobs get a TMPDIR of their own, if they do.
    pub job_tmp_parent: Option<PathBuf>,
    pub image_cache: launch::ImageCache,
    pub unkillable_after: Duration,
    pub programs: watch::Sender<Arc<Programs>>,
    pub filesystem_domain: String,
    /// Where the controller was last reached.
    pub controller_address: watch::Sender<Option<IpAddr>>,
    pub cache: Arc<Cache>,
    pub condition: SharedCondition,
    pub helper: Helper,
    pub launch_tests: LaunchTests,
    pub registry: Registry,
    pub spares: Spares,
    pub file_connections: FileConnections,
    pub events: Events,
    pub has_jobs: watch::Sender<bool>,
}

impl Node {
    pub fn programs(&self) -> Arc<Programs> {
        self.programs.borrow().clone()
    }

    /// Translates an address for use on this host: to the controller, loopback means the controller's own host.
    pub fn reachable_address(&self, address: String) -> String {
        let is_loopback = address.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        match *self.controller_address.borrow() {
            Some(controller) if is_loopback => controller.to_string(),
            _ => address,
        }
    }

    /// The frame that the helper hands to `step`, with which it connects to this daemon.
    pub fn step_credentials(&self, key: StepKey, uid: Uid) -> io::Result<Vec<u8>> {
        let mut frame = Vec::new();
        proto::frame::encode(&self.credentials(key, uid), &mut frame)?;
        Ok(frame)
    }

    /// For a `step` that the helper has passed on to this key.
    pub fn succession(&self, key: StepKey, uid: Uid) -> Succession {
        Succession { credentials: self.credentials(key, uid), name: self.helper.name_of(key) }
    }

    fn credentials(&self, key: StepKey, uid: Uid) -> StepCredentials {
        StepCredentials { socket: self.socket.as_path().into(), key, secret: self.registry.secret(key, uid) }
    }
}
