//! What the controller knows to be wrong beyond its nodes' states, for `stokehold status`.

use model::Time;

/// It takes a look at every host and every job that might be stranded, so no other command asks for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Of the daemons that are connected.
    pub releases: Vec<AboutHosts>,
    /// The controllers that could take over, as a host list.
    pub standbys: String,
    /// Own settings that differ from the cluster's.
    pub differences: Vec<AboutHosts>,
    /// Those that only `stokehold config` has overruled, which is no fault.
    pub overruled: Vec<AboutHosts>,
    pub host_faults: Vec<AboutHosts>,
    /// Whole sentences.
    pub faults: Vec<String>,
    /// The latest that any host has made on its schedule.
    pub last_backup: Option<Time>,
}

/// Something that is true of some hosts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AboutHosts {
    /// A host list.
    pub hosts: String,
    pub text: String,
}
