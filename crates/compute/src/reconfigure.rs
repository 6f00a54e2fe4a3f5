//! New settings from the cluster. The site's programs change in place. For anything else the daemon starts afresh,
//! before it takes another job.

use std::sync::Arc;

use model::HostSettings;

use crate::condition::Condition;
use crate::node::Node;
use crate::options::Options;

/// What the cluster's settings for this host come to, with its own.
pub type Resolve = Box<dyn Fn(HostSettings) -> Options + Send + Sync>;

pub struct Reconfigurer {
    running: Options,
    resolve: Resolve,
}

/// The options of the running daemon no longer hold.
pub struct Outdated;

impl Reconfigurer {
    pub fn new(running: Options, resolve: Resolve) -> Self {
        Self { running, resolve }
    }

    pub fn cluster_settings(&self) -> &HostSettings {
        &self.running.cluster_settings
    }

    /// With `is_linked`, the node keeps its condition until the new checks have ended.
    pub fn adopt(&mut self, node: &Node, settings: HostSettings, is_linked: bool) -> Result<(), Outdated> {
        let fresh = (self.resolve)(settings);
        let could_sleep = self.running.programs.sleep.is_some();
        self.running.programs = fresh.programs.clone();
        self.running.cluster_settings = fresh.cluster_settings.clone();
        if self.running != fresh || could_sleep != fresh.programs.sleep.is_some() {
            return Err(Outdated);
        }
        if *node.programs() == fresh.programs {
            return Ok(());
        }
        tracing::info!("the site's programs have changed");
        if fresh.offer && !is_linked {
            let Condition { health, probes, .. } = Condition::before_checks(&fresh.programs, false);
            node.condition.update(|condition| *condition = Condition { health, probes, ..condition.clone() });
        }
        node.programs.send_replace(Arc::new(fresh.programs));
        Ok(())
    }
}
