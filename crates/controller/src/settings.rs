//! What the controller is started with, and what holds for the whole of one term.

use std::net::SocketAddr;
use std::path::PathBuf;

use model::{Megabytes, Policy};

use crate::clock::Now;

pub struct Options {
    /// Holds the CA, the controller's own certificate, and the journal and the spool unless a server does.
    pub state: PathBuf,
    pub database: model::database::Database,
    pub listen: String,
    pub policy: Policy,
    /// What one user's jobs may take up.
    pub queue_quota: Megabytes,
    pub programs: Programs,
}

/// The administrator's programs for power saving and mail, each with its arguments.
#[derive(Clone, Debug, Default)]
pub struct Programs {
    pub suspend: Option<Vec<String>>,
    pub resume: Option<Vec<String>>,
    pub mail: Option<Vec<String>>,
    pub mail_domain: Option<String>,
    pub timeout_seconds: u32,
    /// Where Wake-on-LAN packets go.
    pub wake_via: Vec<SocketAddr>,
}

pub struct Settings {
    pub policy: Policy,
    pub queue_quota: Megabytes,
    pub programs: Programs,
    /// The name of this controller's host.
    pub host: String,
    /// When the term began.
    pub started: Now,
}

impl Settings {
    pub fn new(options: &Options, host: &str) -> Self {
        let host = host.to_owned();
        let mut policy = options.policy.clone();
        // Nothing could wake the host that wakes the others.
        if policy.power.idle_after_seconds.is_some() && !policy.power.keep_awake.contains(&host) {
            policy.power.keep_awake.push(host.clone());
        }
        Self {
            policy,
            queue_quota: options.queue_quota,
            programs: options.programs.clone(),
            host,
            started: Now::read(),
        }
    }
}
