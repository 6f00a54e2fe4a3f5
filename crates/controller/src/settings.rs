//! What the controller is started with, and what the journal's settings come to for it.

use std::net::SocketAddr;
use std::path::PathBuf;

use config::cluster::{self, Resolved};
use model::{ClusterSettings, Megabytes, OwnSetting, Policy, Token};
use scheduler::Command;
use transport::Faults;

use crate::clock::Now;

pub struct Options {
    /// Holds the CA, the controller's own certificate, and the journal and the spool unless a server does.
    pub state: PathBuf,
    pub database: model::database::Database,
    pub listen: String,
    /// This host's. What it has changed of the cluster's settings goes into the journal.
    pub own: Vec<OwnSetting>,
    pub faults: Faults,
}

/// The administrator's programs that run on its host, each with its arguments.
#[derive(Clone, Debug, Default)]
pub struct Programs {
    pub suspend: Option<Vec<String>>,
    pub resume: Option<Vec<String>>,
    pub mail: Option<Vec<String>>,
    pub mail_domain: Option<String>,
    pub timeout_seconds: u32,
    /// Where Wake-on-LAN packets go.
    pub wake_via: Vec<SocketAddr>,
    /// For `suspend` and `resume`. None for all that are due.
    pub nodes_per_call: Option<u32>,
    pub prolog: Option<Vec<String>>,
    pub epilog: Option<Vec<String>>,
}

pub struct Settings {
    pub policy: Policy,
    pub queue_quota: Megabytes,
    pub programs: Programs,
    pub resolved: Resolved,
    /// The name of this controller's host.
    pub host: String,
    /// When the term began.
    pub started: Now,
}

impl Settings {
    pub fn new(cluster: &ClusterSettings, host: &str, started: Now) -> Result<Self, config::Error> {
        let resolved = Resolved::of(cluster)?;
        let host = host.to_owned();
        let mut policy = resolved.settings.policy();
        policy.reboots.has_program =
            cluster.settings.iter().any(|it| it.key == "site.reboot-program" && it.value != "none");
        let mut idle_times =
            policy.partitions.iter().map(|it| it.idle_after_seconds).chain([policy.power.idle_after_seconds]);
        // Nothing could wake the host that wakes the others.
        if idle_times.any(|time| time.is_some()) && !policy.power.keep_awake.contains(&host) {
            policy.power.keep_awake.push(host.clone());
        }
        let site = resolved.settings.site.clone();
        let programs = Programs {
            suspend: site.suspend_program,
            resume: site.resume_program,
            mail: site.mail_program,
            mail_domain: site.mail_domain,
            timeout_seconds: site.timeout_seconds,
            wake_via: site.wake_via,
            nodes_per_call: site.nodes_per_call,
            prolog: site.controller_prolog,
            epilog: site.controller_epilog,
        };
        let queue_quota = resolved.settings.controller.queue_quota;
        Ok(Self { policy, queue_quota, programs, resolved, host, started })
    }

    pub fn job_submit(&self) -> Option<&str> {
        self.resolved.settings.controller.job_submit.as_deref()
    }

    /// What others would come to, in the same term.
    pub fn with(&self, cluster: &ClusterSettings) -> Result<Self, config::Error> {
        Self::new(cluster, &self.host, self.started)
    }

    /// The command that makes these the cluster's. They are what `cluster` comes to.
    pub fn adoption(&self, cluster: ClusterSettings, token: Option<Token>) -> Command {
        Command::ChangeSettings { token, settings: cluster, policy: self.policy.clone() }
    }
}

/// The journal's settings, with what this host has changed since it last led or stood by. If that does not fit the
/// rest, it is left out, as a mistake in a file must not keep the cluster down.
pub fn at_start(journal: &ClusterSettings, options: &Options, host: &str) -> ClusterSettings {
    let mut before = journal.clone();
    if options.database.url.is_none() {
        cluster::rename_host(&mut before, host);
    }
    // As with a standby, what a new host brings along must not undo what has been changed since.
    let is_new = !before.heard.is_empty() && before.heard.iter().all(|heard| heard.host != host);
    let merged =
        if is_new { cluster::note(&before, host, &options.own) } else { cluster::merge(&before, host, &options.own) };
    let conflict = Resolved::of(&merged).err();
    let fault = conflict.as_ref().map(|error| format!("its own settings do not fit the cluster's: {error}"));
    options.faults.set("own settings", fault);
    if conflict.is_some() { before } else { merged }
}
