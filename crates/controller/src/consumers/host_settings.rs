//! Sends each compute daemon the cluster's settings for its host. It acts before the assignments, so a job that starts
//! after a change is run under it.

use std::sync::Arc;

use transport::NodeCommand;

use super::consumer::{Consumer, View};
use crate::compute_links::ComputeLinks;
use crate::settings::Settings;

pub struct HostSettingsFeed {
    settings: Arc<Settings>,
    /// Hosts that may have others than these.
    in_doubt: Doubt,
}

enum Doubt {
    All,
    Some(Vec<String>),
}

impl HostSettingsFeed {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, in_doubt: Doubt::Some(Vec::new()) }
    }

    /// The settings may have changed since its hello was checked.
    pub fn host_connected(&mut self, name: &str) {
        if let Doubt::Some(names) = &mut self.in_doubt {
            names.push(name.to_owned());
        }
    }
}

impl Consumer for HostSettingsFeed {
    fn reconfigure(&mut self, settings: &Arc<Settings>, _view: View<'_>) {
        self.settings = settings.clone();
        self.in_doubt = Doubt::All;
    }

    fn act(&mut self, _view: View<'_>, links: &mut ComputeLinks) {
        let names = match std::mem::replace(&mut self.in_doubt, Doubt::Some(Vec::new())) {
            Doubt::All => links.host_names(),
            Doubt::Some(names) => names,
        };
        for name in names {
            let wanted = self.settings.resolved.for_host(&name);
            let Some(link) = links.host_mut(&name).filter(|link| link.settings != wanted) else { continue };
            link.settings = wanted.clone();
            if link.outbox.try_send(NodeCommand::Configure(wanted).into()).is_err() {
                links.disconnect(&name);
            }
        }
    }
}
