//! Starts one daemon: its settings, its log, its limits and its end.

mod compute;
mod controller;
mod dbd;
mod membership;
mod metrics;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::{Args, Subcommand};
use config::{Layers, Origin, Service, Settings};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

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
        self.run_with(layers.settings()?)
    }

    pub fn run_with(self, settings: Settings) -> Result<(), Error> {
        start_log(&settings);
        raise_open_file_limit();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start the runtime")?;
        let outcome = runtime.block_on(async {
            let mut terminate = signal(SignalKind::terminate()).doing("watch for SIGTERM")?;
            let mut interrupt = signal(SignalKind::interrupt()).doing("watch for SIGINT")?;
            tokio::select! {
                Err(error) = self.serve(settings) => Err(Error::Daemon(error)),
                _ = terminate.recv() => Ok(()),
                _ = interrupt.recv() => Ok(()),
            }
        });
        // Every daemon is built to be killed, so there is nothing to wait for.
        runtime.shutdown_background();
        outcome
    }

    async fn serve(self, mut settings: Settings) -> Result<Infallible, Box<dyn std::error::Error>> {
        metrics::start(self.service(), &settings);
        let run = match &self {
            Self::Gateway { socket, .. } | Self::Compute { gateway_socket: socket, .. } => socket.parent(),
            _ => self.common().run.as_deref(),
        };
        let membership::Memberships { statuses, shared_folder } =
            membership::start(self.service(), &self.common().state, run, &settings)?;
        let join_status = statuses.first().cloned().ok_or("the daemon belongs to no cluster")?;
        Ok(match self {
            Self::Controller(_) => {
                ::controller::run(controller::options(join_status.joined(|_| ()).await.folder, settings)).await?
            }
            Self::Dbd(_) => ::dbd::serve(dbd::options(shared_folder, settings), statuses).await?,
            Self::Gateway { socket, .. } => gateway::run(gateway::Options { socket, join_status }).await?,
            Self::Compute { socket, gateway_socket, helper, helper_permit, .. } => {
                let membership = join_status.joined(|_| ()).await;
                settings.controller.address = Some(membership.controllers);
                // The controller then fills in the address that the node comes from.
                if settings.compute.listen.parse::<SocketAddr>().is_ok_and(|at| at.ip().is_unspecified()) {
                    settings.compute.address.get_or_insert_with(|| settings.compute.listen.clone());
                }
                let paths = compute::Paths { state: membership.folder, socket, gateway_socket, helper, helper_permit };
                let ::compute::Restart = ::compute::run(compute::options(paths, settings)).await?;
                start_again()?
            }
        })
    }
}

/// In this same process, so that whatever supervises it sees no failure.
fn start_again() -> Result<Infallible, Error> {
    tracing::info!("starting again, to offer the GPUs as they are now");
    let mut arguments = std::env::args_os();
    let mut daemon = Command::new(std::env::current_exe().doing("find this program")?);
    daemon.arg0(arguments.next().unwrap_or_default()).args(arguments);
    Err(daemon.exec()).doing("start again")
}

fn start_log(settings: &Settings) {
    let level = settings.log_level.parse().unwrap_or(tracing::Level::INFO);
    // A log that cannot be written, as on a full disk, must not become a panic about standard error.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    log.with_max_level(level).with_writer(std::io::stderr).init();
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
