//! Starts the daemon: opens its sockets and its state, and spawns its tasks.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use model::NodeSpec;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::watch;
use transport::Identity;

use crate::agent::Agent;
use crate::cache::Cache;
use crate::condition::{Condition, SharedCondition};
use crate::device_files::DeviceFiles;
use crate::event::Events;
use crate::helper::Helper;
use crate::launch_test::LaunchTests;
use crate::node::Node;
use crate::options::Options;
use crate::registry::Registry;
use crate::{hardware, listeners, site, uplink};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Transport(#[from] transport::Error),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("cannot find out what this machine has: {0}")]
    Hardware(#[source] io::Error),
    #[error("cannot keep files in {}: {source}", folder.display())]
    State { folder: PathBuf, source: io::Error },
}

/// What only a host that runs jobs has.
struct Offer {
    stream_port: TcpListener,
    spec: NodeSpec,
    host_cpus: Vec<u32>,
}

pub async fn run(options: Options) -> Result<Infallible, Error> {
    let identity = Identity::open(&options.state)?;
    let name = identity.me().name.clone();
    let offer = if options.offer { Some(make_offer(&options).await?) } else { None };
    let step_socket = listen_for_steps(&options.socket)
        .map_err(|source| Error::Listen { address: options.socket.display().to_string(), source })?;
    log_start(&name, offer.as_ref());

    let state_error = |source| Error::State { folder: options.state.clone(), source };
    let (events, event_queue) = Events::channel();
    let node = Arc::new(open_node(name, &options, offer.as_ref(), events).map_err(state_error)?);
    let agent = Agent::open(node.clone(), &options.state).map_err(state_error)?;

    let spec = offer.as_ref().map(|offer| offer.spec.clone());
    tokio::spawn(listeners::serve_steps(node.clone(), step_socket));
    if let Some(offer) = offer {
        tokio::spawn(listeners::serve_streams(node.clone(), offer.stream_port, identity.clone()));
        tokio::spawn(node.cache.clone().expire());
        tokio::spawn(site::checks::watch_health(node.clone()));
        tokio::spawn(site::checks::watch_probes(node.clone()));
    }
    tokio::spawn(run_launch_tests(node.clone()));
    tokio::spawn(maintain_helper(node.clone()));
    tokio::spawn(uplink::maintain(node, identity, options.controller, spec));
    Ok(agent.run(event_queue).await)
}

async fn make_offer(options: &Options) -> Result<Offer, Error> {
    let stream_port = TcpListener::bind(&options.listen).await;
    let stream_port = stream_port.map_err(|source| Error::Listen { address: options.listen.clone(), source })?;
    let bound = stream_port.local_addr().map_err(Error::Hardware)?;
    let (spec, host_cpus) = hardware::describe(options, bound).map_err(Error::Hardware)?;
    Ok(Offer { stream_port, spec, host_cpus })
}

fn listen_for_steps(path: &Path) -> io::Result<UnixListener> {
    let listener = ipc::socket::listen(path)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

fn log_start(name: &str, offer: Option<&Offer>) {
    match offer {
        Some(Offer { spec: NodeSpec { inventory, address, .. }, .. }) => {
            tracing::info!(node = name, cpus = inventory.cpus, memory = %inventory.memory, address, "starting");
        }
        None => tracing::info!("this host is not a node, and only delivers files and runs programs for its controller"),
    }
}

fn open_node(name: String, options: &Options, offer: Option<&Offer>, events: Events) -> io::Result<Node> {
    let condition = if offer.is_some() { Condition::before_checks(&options.programs) } else { Condition::default() };
    let inventory = offer.map(|offer| offer.spec.inventory.clone()).unwrap_or_default();
    // Of the host's GPUs that are not in the inventory, which no job may open.
    let withheld_files = Vec::new();
    let device_files = DeviceFiles::new(&inventory, &withheld_files);
    Ok(Node {
        socket: options.socket.clone(),
        gateway_socket: options.gateway_socket.clone(),
        inventory,
        network: offer.map(|offer| offer.spec.network.clone()).unwrap_or_default(),
        gpu_readings: watch::Sender::default(),
        host_cpus: offer.map(|offer| offer.host_cpus.clone()).unwrap_or_default(),
        gpu_maker: offer.and_then(|offer| hardware::gpu_maker(&offer.spec, options.gpu_maker)),
        unkillable_after: options.unkillable_after,
        programs: options.programs.clone(),
        // No setting can have a colon, so the default matches no other host's domain.
        filesystem_domain: options.filesystem_domain.clone().unwrap_or_else(|| format!("host:{name}")),
        controller_address: watch::Sender::new(None),
        registry: Registry::open(&options.state)?,
        cache: Cache::open(&options.state, options.cache)?,
        condition: SharedCondition::new(condition),
        helper: Helper::new(options.helper.clone(), options.helper_permit.clone(), name.clone(), device_files),
        launch_tests: LaunchTests::default(),
        events,
        name,
    })
}

async fn run_launch_tests(node: Arc<Node>) {
    node.launch_tests.run_on_request(&node.helper, &node.host_cpus, &node.condition).await;
}

async fn maintain_helper(node: Arc<Node>) {
    node.helper.maintain(&node.events).await;
}
