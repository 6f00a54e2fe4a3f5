//! The node's health, apart from its helper's: the reasons for which it drains itself, and what its probes report.

use model::ProbeResults;
use tokio::sync::watch;

use crate::options::Programs;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    /// Why it does not run under the settings that it should.
    pub settings_fault: Option<String>,
    /// Which process has outlived its SIGKILL.
    pub stuck: Option<String>,
    /// Why the last launch test failed.
    pub launch_fault: Option<String>,
    pub health: Health,
    /// Whether the GPUs that the node offers are all there.
    pub gpus: Health,
    /// Nothing until every probe has run once.
    pub probes: Option<ProbeResults>,
}

/// The result of a check.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Health {
    /// The first check has not ended yet.
    Unchecked,
    #[default]
    Passed,
    Failed(String),
}

impl Condition {
    pub fn before_checks(programs: &Programs, watches_gpus: bool) -> Self {
        Self {
            health: if programs.health_check.is_some() { Health::Unchecked } else { Health::Passed },
            gpus: if watches_gpus { Health::Unchecked } else { Health::Passed },
            probes: programs.probes.is_empty().then(ProbeResults::default),
            ..Self::default()
        }
    }

    /// Whether the health check, the GPU watcher and every probe have answered once.
    pub fn is_checked(&self) -> bool {
        self.health != Health::Unchecked && self.gpus != Health::Unchecked && self.probes.is_some()
    }

    /// Why the node can take no jobs.
    pub fn fault(&self) -> Option<String> {
        let gpu_fault = self.gpus.fault("The GPUs have not been checked yet");
        let health_fault = self.health.fault("The first health check has not ended yet");
        let lasting = self.stuck.as_deref().or(self.settings_fault.as_deref());
        lasting.or(gpu_fault).or(self.launch_fault.as_deref()).or(health_fault).map(str::to_owned)
    }
}

impl Health {
    fn fault<'a>(&'a self, while_unchecked: &'a str) -> Option<&'a str> {
        match self {
            Self::Unchecked => Some(while_unchecked),
            Self::Passed => None,
            Self::Failed(reason) => Some(reason),
        }
    }
}

pub struct SharedCondition(watch::Sender<Condition>);

impl SharedCondition {
    pub fn new(condition: Condition) -> Self {
        Self(watch::Sender::new(condition))
    }

    pub fn get(&self) -> Condition {
        self.0.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Condition> {
        self.0.subscribe()
    }

    /// Subscribers are woken only if something has changed.
    pub fn update(&self, change: impl FnOnce(&mut Condition)) {
        self.0.send_if_modified(|condition| {
            let before = condition.clone();
            change(condition);
            *condition != before
        });
    }
}
