//! Starts one daemon: its settings, its log, its limits and its end.

mod backups;
mod compute;
mod dbd;
mod disk;
mod live;
mod log;
mod membership;
mod metrics;

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use clap::{Args, Subcommand};
use config::{Layers, Origin, Service, Settings};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use transport::Membership;

use self::live::LiveSettings;
use self::log::Log;
use self::membership::Clusters;
use crate::error::{Doing, Error};

#[derive(Args)]
pub struct CommonOptions {
    /// The daemon's own folder, beside those of the host's other daemons, as in /var/lib/stokehold/gateway
    #[arg(long, value_name = "DIR")]
    pub state: PathBuf,
    /// A YAML file of settings, or a folder of them
    #[arg(long, value_name = "PATH")]
    pub config: Option<PathBuf>,
    /// A setting that overrides those files
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// The folder of the gateway's socket, where `stokehold doctor` looks.
    #[arg(skip)]
    pub run: Option<PathBuf>,
    /// Whether its certificate follows the host's name, and not only `compute.name`.
    #[arg(skip)]
    pub follows_host_name: bool,
}

#[derive(Subcommand)]
pub enum Daemon {
    /// Own the queue and the nodes
    Controller(CommonOptions),
    /// Keep the accounts
    Dbd(CommonOptions),
    /// Identify local users, and relay their commands
    Gateway {
        #[command(flatten)]
        common: CommonOptions,
        /// Where the commands connect
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
    },
    /// Start steps on this host
    Compute {
        #[command(flatten)]
        common: CommonOptions,
        /// Where the steps connect
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
        /// The socket that jobs are told to use for their own commands
        #[arg(long, value_name = "PATH")]
        gateway_socket: PathBuf,
        /// The helper's socket, in place of the system bus
        #[arg(long, value_name = "PATH")]
        helper: Option<PathBuf>,
        #[arg(skip)]
        helper_permit: Option<PathBuf>,
    },
}

impl Daemon {
    pub fn service(&self) -> Service {
        match self {
            Self::Controller(_) => Service::Controller,
            Self::Dbd(_) => Service::Dbd,
            Self::Gateway { .. } => Service::Gateway,
            Self::Compute { .. } => Service::Compute,
        }
    }

    fn common(&self) -> &CommonOptions {
        let (Self::Controller(common)
        | Self::Dbd(common)
        | Self::Gateway { common, .. }
        | Self::Compute { common, .. }) = self;
        common
    }

    /// Returns on SIGTERM or SIGINT.
    pub fn run(self) -> Result<(), Error> {
        let common = self.common();
        let mut layers = Layers::default();
        if self.service() != Service::Gateway {
            // Unless the settings say otherwise, whoever starts a daemon means the host to have that role.
            layers.set("snap.mode", self.service().name(), &Origin::Option("the daemon's name"))?;
        }
        match &common.config {
            Some(file) if names_a_file(file) => layers.add_file(file, &Origin::File(file.clone()))?,
            Some(folder) => layers.add_folder(folder)?,
            None => {}
        }
        for assignment in &common.set {
            layers.assign(assignment, &Origin::Option("--set"))?;
        }
        self.run_with(layers)
    }

    pub fn run_with(self, own: Layers) -> Result<(), Error> {
        let settings = own.settings()?;
        let log = Log::start(&settings);
        raise_open_file_limit();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start the runtime")?;
        let outcome = runtime.block_on(async {
            let mut terminate = signal(SignalKind::terminate()).doing("watch for SIGTERM")?;
            let mut interrupt = signal(SignalKind::interrupt()).doing("watch for SIGINT")?;
            tokio::select! {
                Err(error) = self.serve(own, settings, log) => Err(Error::Daemon(error)),
                _ = terminate.recv() => Ok(()),
                _ = interrupt.recv() => Ok(()),
            }
        });
        // Every daemon is built to be killed, so there is nothing to wait for.
        runtime.shutdown_background();
        outcome
    }

    async fn serve(self, own: Layers, settings: Settings, log: Log) -> Result<Infallible, Box<dyn std::error::Error>> {
        let service = self.service();
        let common = self.common();
        let run = match &self {
            Self::Gateway { socket, .. } | Self::Compute { gateway_socket: socket, .. } => socket.parent(),
            _ => common.run.as_deref(),
        };
        let clusters = Clusters::find(service, &common.state, run, &settings, common.follows_host_name)?;
        let live = Arc::new(LiveSettings::open(service, own, settings, clusters.home_folder()));
        tokio::spawn(log.follow(live.subscribe()));
        tokio::spawn(metrics::follow(service, live.subscribe()));
        let last_backup = watch::Sender::new(None);
        if service == Service::Controller
            || (service == Service::Dbd && !live.own_settings.mode.runs(Service::Controller))
        {
            let host = clusters.host_name.clone();
            let authority = clusters.home_folder().join(transport::Authority::FILE);
            tokio::spawn(backups::keep_schedule(
                clusters.state.clone(),
                authority,
                host,
                live.clone(),
                last_backup.clone(),
            ));
        }
        let shared_folder = clusters.shared_folder.clone();
        let statuses = clusters.keep_memberships(&live, &last_backup);
        let join_status = statuses.first().cloned().ok_or("the daemon belongs to no cluster")?;
        Ok(match self {
            Self::Controller(_) => {
                let state = join_status.joined(|_| ()).await.folder;
                let config::Controller { database, listen, .. } = live.own_settings.controller.clone();
                let own = live.own_layers().own();
                ::controller::run(::controller::Options { state, database, listen, own, faults: live.faults.clone() })
                    .await?
            }
            Self::Dbd(_) => ::dbd::serve(dbd::live_options(shared_folder, live, statuses.len() > 1), statuses).await?,
            Self::Gateway { socket, .. } => gateway::run(gateway::Options { socket, join_status }).await?,
            Self::Compute { socket, gateway_socket, helper, helper_permit, .. } => {
                let Membership { folder: state, controllers: controller } = join_status.joined(|_| ()).await;
                // Only the snap's service has a permit.
                let may_read_rapl = helper_permit.is_none() || hooks::is_connected("hardware-observe");
                let paths =
                    compute::Paths { state, controller, socket, gateway_socket, helper, helper_permit, may_read_rapl };
                let ::compute::Restart = compute::run(paths, live).await?;
                start_again()?
            }
        })
    }
}

/// In this same process, so that whatever supervises it sees no failure.
fn start_again() -> Result<Infallible, Error> {
    let mut arguments = std::env::args_os();
    let mut daemon = Command::new(std::env::current_exe().doing("find this program")?);
    daemon.arg0(arguments.next().unwrap_or_default()).args(arguments);
    Err(daemon.exec()).doing("start again")
}

/// Each node, step and waiting command takes a descriptor.
fn raise_open_file_limit() {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    if let Err(error) = setrlimit(Resource::Nofile, files) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// A folder that is missing has no settings, but a file that is missing is a mistake.
fn names_a_file(path: &Path) -> bool {
    !path.is_dir() && (path.exists() || path.extension().is_some_and(|end| end == "yaml" || end == "yml"))
}
