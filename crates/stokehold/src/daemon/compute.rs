//! Runs the compute daemon, with what it needs of the settings.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use config::{Service, Settings};
use model::HostSettings;

use super::live::{Current, LiveSettings};

#[derive(Clone)]
pub struct Paths {
    pub state: PathBuf,
    /// The controllers' addresses.
    pub controller: String,
    pub socket: PathBuf,
    pub gateway_socket: PathBuf,
    pub helper: Option<PathBuf>,
    pub helper_permit: Option<PathBuf>,
    pub may_read_rapl: bool,
}

/// A node that cannot start with the cluster's settings, as they do not fit its machine, starts drained with its own.
/// It can then still hear of better ones.
pub async fn run(paths: Paths, live: Arc<LiveSettings>) -> Result<compute::Restart, compute::Error> {
    let resolve = || -> compute::Resolve {
        let paths = paths.clone();
        let live = live.clone();
        Box::new(move |cluster: HostSettings| {
            let before = live.current();
            let is_kept = live.receive(cluster);
            let fresh = options(paths.clone(), &live.current());
            if is_kept {
                return fresh;
            }
            // After a restart it would have the old ones again, and would never stop restarting.
            let compute::Options { programs, cluster_settings, .. } = fresh;
            compute::Options { programs, cluster_settings, ..options(paths.clone(), &before) }
        })
    };
    let current = live.current();
    let wanted = options(paths.clone(), &current);
    let own = Current { cluster: current.cluster.clone(), settings: live.own_settings.clone() };
    let own = compute::Options { programs: wanted.programs.clone(), ..options(paths.clone(), &own) };
    if own == wanted {
        return compute::run(wanted, resolve()).await;
    }
    match compute::run(wanted, resolve()).await {
        Err(error) => {
            let fault = format!("Cannot use the cluster's settings: {error}");
            tracing::warn!("{fault}");
            compute::run(compute::Options { fault: Some(fault), ..own }, resolve()).await
        }
        restart => restart,
    }
}

fn options(paths: Paths, current: &Current) -> compute::Options {
    let Paths { state, controller, socket, gateway_socket, helper, helper_permit, may_read_rapl } = paths;
    let mut settings: Settings = current.settings.clone();
    // The controller then fills in the address that the node comes from.
    if settings.compute.listen.parse::<SocketAddr>().is_ok_and(|at| at.ip().is_unspecified()) {
        settings.compute.address.get_or_insert_with(|| settings.compute.listen.clone());
    }
    let pricing = settings.prices.pricing();
    let is_needed = settings.mode.runs(Service::Controller) || settings.mode.runs(Service::Dbd);
    if is_needed && settings.site.node_program.is_some() {
        tracing::warn!("power.node-program is not used on a host that runs a controller or a dbd");
    }
    let config::Compute {
        name: _,
        listen,
        address,
        hardware,
        tmp_folder,
        job_tmp,
        image_folder,
        image_cache,
        detect_gpus,
        gpu_interval_seconds,
        hardware_root,
        features,
        weight,
        gpu_maker,
        bind_cpus,
        unkillable_seconds,
    } = settings.compute;
    let site = settings.site;
    let programs = compute::Programs {
        user: site.user,
        timeout_seconds: site.timeout_seconds,
        prolog: site.prolog,
        epilog: site.epilog,
        task_prolog: site.task_prolog,
        task_epilog: site.task_epilog,
        reboot: site.reboot_program,
        health_check: site.health_check,
        health_interval_seconds: site.health_interval_seconds,
        checks_only_idle: site.checks_only_idle,
        probes: site.probes,
        probe_interval_seconds: site.probe_interval_seconds,
        check_timeout_seconds: site.check_timeout_seconds,
        sleep: site.node_program.filter(|_| !is_needed),
    };
    compute::Options {
        state,
        controller,
        listen,
        address,
        socket,
        gateway_socket,
        helper,
        helper_permit,
        may_read_rapl,
        offer: settings.mode.offers_node(),
        hardware,
        tmp_folder,
        job_tmp,
        image_folder,
        image_cache,
        detect_gpus,
        gpu_interval_seconds,
        hardware_root,
        features,
        weight,
        pricing,
        gpu_maker,
        bind_cpus,
        unkillable_after: Duration::from_secs(unkillable_seconds.into()),
        programs,
        filesystem_domain: settings.transfer.domain,
        cache: settings.transfer.cache,
        wake_address: site.wake_address,
        cluster_settings: current.cluster.clone(),
        fault: None,
    }
}
