//! Starts the daemon: opens its sockets and its state, and spawns its tasks.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use launch::GpuWatch;
use model::{HardwareError, NodeSpec};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::watch;
use transport::Identity;

use crate::agent::Agent;
use crate::cache::Cache;
use crate::condition::{Condition, Health, SharedCondition};
use crate::device_files::DeviceFiles;
use crate::event::Events;
use crate::gpu_watch::{self, KnownGpus};
use crate::hardware::Machine;
use crate::helper::Helper;
use crate::launch_test::LaunchTests;
use crate::node::Node;
use crate::options::Options;
use crate::rapl::Rapl;
use crate::reconfigure::{Reconfigurer, Resolve};
use crate::registry::Registry;
use crate::{hardware, listeners, site, uplink};

/// How long a node that has yet to learn its GPUs waits for them, before it joins drained.
const FIRST_GPUS_TIMEOUT: Duration = Duration::from_secs(20);

/// The host's GPUs or settings have changed, and the daemon must be started afresh. Its jobs go on meanwhile.
pub struct Restart;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Transport(#[from] transport::Error),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: String, source: io::Error },
    #[error("cannot find out what this machine has: {0}")]
    Hardware(#[source] io::Error),
    #[error("the settings do not fit this machine: {0}")]
    Declared(#[from] HardwareError),
    #[error("cannot keep files in {}: {source}", folder.display())]
    State { folder: PathBuf, source: io::Error },
}

/// What only a host that runs jobs has.
struct Offer {
    stream_port: TcpListener,
    spec: NodeSpec,
    gpus: KnownGpus,
    gpu_order: Option<GpuWatch>,
}

/// It fails only as it starts, and has then left nothing running.
pub async fn run(options: Options, resolve: Resolve) -> Result<Restart, Error> {
    let identity = Identity::open(&options.state)?;
    let name = identity.me().name.clone();
    let offer = if options.offer { Some(make_offer(&options).await?) } else { None };
    let step_socket = listen_for_steps(&options.socket)
        .map_err(|source| Error::Listen { address: options.socket.display().to_string(), source })?;
    log_start(&name, offer.as_ref());

    let state_error = |source| Error::State { folder: options.state.clone(), source };
    let (events, event_queue) = Events::channel();
    let node = Arc::new(open_node(name, &options, offer.as_ref(), events).map_err(state_error)?);
    let machine = options.hardware_root.clone().unwrap_or_else(|| "/".into());
    let rapl = options.may_read_rapl.then(|| Rapl::find(&machine)).flatten();
    let agent = Agent::open(node.clone(), &options.state, rapl).map_err(state_error)?;

    let spec = offer.as_ref().map(|offer| offer.spec.clone());
    let is_learning_gpus = offer.as_ref().is_some_and(|offer| !offer.gpus.is_recorded());
    let mut gpus_to_watch = None;
    tokio::spawn(listeners::serve_steps(node.clone(), step_socket));
    if let Some(offer) = offer {
        tokio::spawn(listeners::serve_streams(node.clone(), offer.stream_port, identity.clone()));
        tokio::spawn(node.cache.clone().expire());
        tokio::spawn(crate::gpu_processes::follow(node.clone()));
        tokio::spawn(site::checks::watch_health(node.clone()));
        tokio::spawn(site::checks::watch_probes(node.clone()));
        gpus_to_watch = offer.gpu_order.map(|order| gpu_watch::watch(node.clone(), offer.gpus, order));
    }
    tokio::spawn(run_launch_tests(node.clone()));
    tokio::spawn(maintain_helper(node.clone()));
    let settings_change = async {
        if is_learning_gpus {
            wait_for_gpus(&node).await;
        }
        let controller = options.controller.clone();
        uplink::maintain(&node, identity, controller, spec, Reconfigurer::new(options, resolve)).await
    };
    let gpus_change = async {
        match gpus_to_watch {
            Some(change) => change.await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        never = agent.run(event_queue) => match never {},
        () = gpus_change => tracing::info!("starting again, to offer the GPUs as they are now"),
        _ = settings_change => tracing::info!("starting again, with the cluster's new settings"),
    }
    Ok(Restart)
}

async fn wait_for_gpus(node: &Node) {
    let mut conditions = node.condition.subscribe();
    let checked = conditions.wait_for(|condition| condition.gpus != Health::Unchecked);
    let _ = tokio::time::timeout(FIRST_GPUS_TIMEOUT, checked).await;
}

async fn make_offer(options: &Options) -> Result<Offer, Error> {
    let stream_port = TcpListener::bind(&options.listen).await;
    let stream_port = stream_port.map_err(|source| Error::Listen { address: options.listen.clone(), source })?;
    let bound = stream_port.local_addr().map_err(Error::Hardware)?;
    let gpus = KnownGpus::open(Machine::read(options).map_err(Error::Hardware)?, options).await?;
    let spec = hardware::describe(options, gpus.equipment.inventory.clone(), bound).map_err(Error::Hardware)?;
    Ok(Offer { stream_port, spec, gpu_order: gpus.order(options), gpus })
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
    let condition = offer.map(|offer| Condition {
        settings_fault: options.fault.clone(),
        ..Condition::before_checks(&options.programs, offer.gpu_order.is_some())
    });
    let inventory = offer.map(|offer| offer.spec.inventory.clone()).unwrap_or_default();
    let withheld_files = offer.map(|offer| offer.gpus.equipment.withheld_files.clone()).unwrap_or_default();
    let device_files = DeviceFiles::new(&inventory, &withheld_files);
    Ok(Node {
        socket: options.socket.clone(),
        gateway_socket: options.gateway_socket.clone(),
        inventory,
        network: offer.map(|offer| offer.spec.network.clone()).unwrap_or_default(),
        gpu_readings: watch::Sender::default(),
        host_cpus: offer.map(|offer| offer.gpus.machine.host_cpus()).unwrap_or_default(),
        gpu_maker: offer.and_then(|offer| offer.gpus.equipment.gpu_maker),
        job_tmp_parent: options.job_tmp.then(|| options.tmp_folder.clone()),
        image_cache: launch::ImageCache { folder: options.image_folder.as_path().into(), size: options.image_cache },
        unkillable_after: options.unkillable_after,
        programs: watch::Sender::new(options.programs.clone().into()),
        // No setting can have a colon, so the default matches no other host's domain.
        filesystem_domain: options.filesystem_domain.clone().unwrap_or_else(|| format!("host:{name}")),
        controller_address: watch::Sender::new(None),
        registry: Registry::open(&options.state)?,
        spares: Default::default(),
        file_connections: Default::default(),
        cache: Cache::open(&options.state, options.cache)?,
        condition: SharedCondition::new(condition.unwrap_or_default()),
        helper: Helper::new(options.helper.clone(), options.helper_permit.clone(), name.clone(), device_files),
        has_jobs: watch::Sender::default(),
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
