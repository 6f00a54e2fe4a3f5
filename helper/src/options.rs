//! The command line.

use std::path::PathBuf;

/// Starts Stokehold's job steps as their users, and lists, measures, kills and releases them.
#[derive(clap::Parser)]
#[command(name = "stokehold-helper", version)]
pub struct Options {
    #[arg(long, value_name = "PATH", required_unless_present = "release_all", help = "The one program that it runs")]
    pub step: Option<PathBuf>,
    #[arg(long, value_name = "DIR", help = "Where it keeps its records")]
    pub run: PathBuf,
    #[arg(long, value_name = "DIR", help = "Where it makes a folder for each step")]
    pub work: PathBuf,
    #[arg(long, value_name = "SOCKET", help = "Serve peer to peer here instead of on the system bus")]
    pub listen: Option<PathBuf>,
    #[arg(long, help = "Run steps of root, of system users and of nobody too")]
    pub allow_system_users: bool,
    #[arg(long, value_name = "N", default_value_t = 1000, help = "The lowest uid that is not a system user's")]
    pub min_uid: u32,
    #[arg(long, value_name = "PATH", help = "The daemons' folder: once it is gone, every step is killed")]
    pub daemons: Option<PathBuf>,
    #[arg(long, conflicts_with_all = ["step", "listen"], help = "Kill and release every recorded step, and exit")]
    pub release_all: bool,
}
