//! The node daemon. It asks the helper to start what the controller assigns, and enforces time limits.
//!
//! It keeps almost nothing of its own. After a restart the helper lists what is running, each `step` connects again
//! with its result if it has one, and the controller says again what should be there. It never touches a user's path.

mod agent;
mod alarm;
mod cache;
mod directory;
mod hardware;
mod helper;
mod job;
mod passage;
mod ports;
mod shelf;
mod site;
mod step;
mod stuck;
mod trial;
mod uplink;
mod wake;

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use launch::{StepCredentials, StepKey};
use model::environment::GpuMaker;
use model::{Gres, Megabytes, Uid};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{mpsc, watch};
use transport::Identity;

pub use site::Programs;

pub struct Options {
    /// Holds its certificate, which names the node, and what must outlast a restart.
    pub state: PathBuf,
    pub controller: String,
    /// Where gateways connect for steps' streams.
    pub listen: String,
    /// How other hosts reach `listen`, if not by this host's name.
    pub address: Option<String>,
    /// Where `step` connects.
    pub socket: PathBuf,
    /// For the jobs' `STOKEHOLD_SOCKET`.
    pub gateway_socket: PathBuf,
    /// The helper's own socket, or nothing for the system bus.
    pub helper: Option<PathBuf>,
    /// A file without which the helper is not called. It stands for snapd's connection, which some hosts do not enforce.
    pub helper_permit: Option<PathBuf>,
    /// Whether this host is a node.
    pub offer: bool,
    /// These three are detected unless they are given.
    pub cpus: Option<u32>,
    pub memory: Option<Megabytes>,
    pub gres: Option<Vec<Gres>>,
    pub features: Vec<String>,
    pub weight: u32,
    pub tariff: Option<model::NodePricing>,
    pub gpu_maker: Option<GpuMaker>,
    /// Keep each job to its CPUs, where the host really has them.
    pub bind_cpus: bool,
    /// How long a process may outlive its SIGKILL before the node is drained.
    pub unkillable_after: Duration,
    pub programs: Programs,
    /// Nothing for a host that shares its files with no other.
    pub filesystem_domain: Option<String>,
    /// What it may keep of jobs' inputs.
    pub cache: Megabytes,
    /// For Wake-on-LAN. Detected unless it is given, and it may be given that there is none.
    pub wake_address: Option<Option<[u8; 6]>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Wire(#[from] transport::Error),
    #[error("cannot {action}: {source}")]
    System { action: String, source: io::Error },
}

fn failed_to(action: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    |source| Error::System { action: action.into(), source }
}

/// What the daemon's tasks share.
struct Node {
    name: String,
    socket: PathBuf,
    gateway_socket: PathBuf,
    /// The host's number for each of the node's CPUs; empty if jobs are not bound.
    host_cpus: Vec<u32>,
    /// None if it offers no GPUs.
    gpu_maker: Option<GpuMaker>,
    unkillable_after: Duration,
    programs: Programs,
    filesystem_domain: String,
    /// Where the controller was last reached.
    controller_address: watch::Sender<Option<IpAddr>>,
    cache: Arc<cache::Cache>,
    condition: watch::Sender<site::Condition>,
    helper: helper::Helper,
    trials: trial::Trials,
    directory: directory::Directory,
    events: mpsc::Sender<agent::Event>,
}

impl Node {
    /// An address as the controller knows it, where loopback is the controller's own host, for use on this one.
    fn locate(&self, address: String) -> String {
        let is_loopback = address.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        self.controller_address.borrow().filter(|_| is_loopback).map_or(address, |found| found.to_string())
    }

    /// The agent ends only with the process.
    async fn tell(&self, event: agent::Event) {
        let _ = self.events.send(event).await;
    }

    fn change_condition(&self, change: impl FnOnce(&mut site::Condition)) {
        self.condition.send_if_modified(|condition| {
            let before = condition.clone();
            change(condition);
            *condition != before
        });
    }

    /// All that the helper hands to `step`.
    fn invitation(&self, key: StepKey, uid: Uid) -> Result<Vec<u8>, String> {
        let (socket, secret, mut framed) = (self.socket.as_path().into(), self.directory.secret(key, uid), Vec::new());
        proto::frame::encode(&StepCredentials { socket, key, secret }, &mut framed)
            .map_err(|error| error.to_string())?;
        Ok(framed)
    }
}

pub async fn run(options: Options) -> Result<Infallible, Error> {
    let identity = Identity::open(&options.state)?;
    let port = if options.offer { Some(TcpListener::bind(&options.listen).await) } else { None };
    let port = port.transpose().map_err(failed_to(format!("listen on {}", options.listen)))?;
    let socket = ipc::socket::listen(&options.socket).and_then(|listener| {
        listener.set_nonblocking(true)?;
        UnixListener::from_std(listener)
    });
    let socket = socket.map_err(failed_to(format!("listen on {}", options.socket.display())))?;
    let described = port.as_ref().map(|port| hardware::describe(&options, port.local_addr()?));
    let (spec, host_cpus) = described.transpose().map_err(failed_to("find out what this machine has"))?.unzip();
    let in_state = format!("keep files in {}", options.state.display());
    let directory = directory::Directory::open(&options.state).map_err(failed_to(&in_state))?;
    let (name, (events, inbox)) = (identity.me().name.clone(), mpsc::channel(1024));
    match &spec {
        Some(spec) => {
            tracing::info!(node = name, cpus = spec.inventory.cpus, memory = %spec.inventory.memory, address = spec.address, "starting")
        }
        None => tracing::info!("this host is not a node, and only delivers files and runs programs for its controller"),
    }
    let condition = if options.offer { site::checks::first_condition(&options.programs) } else { Default::default() };
    let gpu_maker = spec.as_ref().and_then(|spec| hardware::gpu_maker(spec, options.gpu_maker));
    let helper = helper::Helper::new(options.helper, options.helper_permit, name.clone());
    let node = Arc::new(Node {
        // No setting can have a colon.
        filesystem_domain: options.filesystem_domain.unwrap_or_else(|| format!("host:{name}")),
        controller_address: watch::Sender::new(None),
        name,
        socket: options.socket,
        gateway_socket: options.gateway_socket,
        host_cpus: host_cpus.unwrap_or_default(),
        gpu_maker,
        unkillable_after: options.unkillable_after,
        programs: options.programs,
        cache: cache::Cache::open(&options.state, options.cache).map_err(failed_to(&in_state))?,
        condition: watch::Sender::new(condition),
        helper,
        trials: trial::Trials::default(),
        directory,
        events,
    });
    let agent = agent::Agent::open(node.clone(), &options.state).map_err(failed_to(&in_state))?;
    tokio::spawn(ports::serve_steps(node.clone(), socket));
    if let Some(port) = port {
        tokio::spawn(ports::serve_streams(node.clone(), port, identity.clone()));
        tokio::spawn(node.cache.clone().expire());
        tokio::spawn(site::checks::watch_health(node.clone()));
        tokio::spawn(site::checks::watch_probes(node.clone()));
    }
    tokio::spawn(trial::hold_on_request(node.clone()));
    tokio::spawn(helper::watch(node.clone()));
    tokio::spawn(uplink::maintain(node.clone(), identity, options.controller, spec));
    Ok(agent.run(inbox).await)
}
