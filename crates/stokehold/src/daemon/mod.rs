//! Starts one daemon: its settings, its log, its limits and its end.

mod compute;
mod controller;
mod dbd;

use std::convert::Infallible;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use config::{Layers, Origin, Service, Settings};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Doing, Error};

#[derive(Args)]
pub struct Base {
    /// The daemon's own folder, which holds its identity.pem
    #[arg(long, value_name = "DIR")]
    pub state: PathBuf,
    /// A folder of YAML files of settings
    #[arg(long, value_name = "DIR")]
    pub config: Option<PathBuf>,
    /// A setting that overrides those files
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Subcommand)]
pub enum Daemon {
    /// Own the queue and the nodes
    Controller(Base),
    /// Keep the accounts
    Dbd(Base),
    /// Identify local users, and relay their commands
    Gateway {
        #[command(flatten)]
        base: Base,
        /// Where the commands connect
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
    },
    /// Start steps on this host
    Compute {
        #[command(flatten)]
        base: Base,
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

    /// Returns on SIGTERM or SIGINT.
    pub fn run(self) -> Result<(), Error> {
        let (Self::Controller(base) | Self::Dbd(base) | Self::Gateway { base, .. } | Self::Compute { base, .. }) =
            &self;
        let mut layers = Layers::default();
        base.config.iter().try_for_each(|folder| layers.add_folder(folder))?;
        base.set.iter().try_for_each(|assignment| layers.assign(assignment, &Origin::Option("--set")))?;
        self.run_with(layers.settings()?)
    }

    pub fn run_with(self, settings: Settings) -> Result<(), Error> {
        let level = settings.log_level.parse().unwrap_or(tracing::Level::INFO);
        // A log that cannot be written, as on a full disk, must not become a panic about standard error.
        let log = tracing_subscriber::fmt().log_internal_errors(false);
        log.with_max_level(level).with_writer(std::io::stderr).init();
        // Each node, step and waiting command takes a descriptor.
        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum;
        if let Err(error) = setrlimit(Resource::Nofile, files) {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }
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

    async fn serve(self, settings: Settings) -> Result<Infallible, Box<dyn std::error::Error>> {
        Ok(match self {
            Self::Controller(Base { state, .. }) => ::controller::run(controller::options(state, settings)).await?,
            Self::Dbd(Base { state, .. }) => ::dbd::run(dbd::options(state, settings)).await?,
            Self::Gateway { base, socket } => {
                let controller = settings.controller_address();
                gateway::run(gateway::Options { state: base.state, controller, socket }).await?
            }
            Self::Compute { base, socket, gateway_socket, helper, helper_permit } => {
                let paths = compute::Paths { state: base.state, socket, gateway_socket, helper, helper_permit };
                ::compute::run(compute::options(paths, settings)).await?
            }
        })
    }
}
