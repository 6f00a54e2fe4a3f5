//! What the connected daemons say of themselves, by host. None of it is in the journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use model::grammar::hostlist;
use model::{Daemon, OwnSetting};
use transport::DaemonReport;

#[derive(Default)]
pub struct HostReports {
    pub daemons: Vec<Reported>,
}

pub struct Reported {
    /// The public key of its certificate.
    pub key: Vec<u8>,
    pub report: Arc<DaemonReport>,
}

impl HostReports {
    pub fn of(&self, daemon: Daemon) -> impl Iterator<Item = &Reported> {
        self.daemons.iter().filter(move |each| each.report.daemon == daemon)
    }

    pub fn has_controller(&self) -> bool {
        self.of(Daemon::Controller).next().is_some()
    }

    /// Each key once.
    pub fn own_settings(&self) -> impl Iterator<Item = &OwnSetting> {
        let all = self.daemons.iter().flat_map(|each| &each.report.settings);
        all.map(|own| (&own.key, own)).collect::<BTreeMap<_, _>>().into_values()
    }
}

/// In order, and each once.
pub fn host_list(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut hosts = Vec::from_iter(hosts);
    hosts.sort_by(|left, right| hostlist::compare(left.as_ref(), right.as_ref()));
    hosts.dedup_by(|left, right| left.as_ref() == right.as_ref());
    hostlist::compress(hosts)
}
