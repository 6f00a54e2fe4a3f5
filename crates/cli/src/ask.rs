//! The requests that several commands make, each with its own type of answer.

use api::{Client, Ordered};
use model::{JobAction, JobFilter, Text, limits};

use crate::own_job::{self, OwnJob};
use crate::{Error, Failure};

/// `-M` names another cluster.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("No cluster '{asked}' known by database: this is '{name}'")]
    NotThisOne { asked: Text, name: String },
}

impl Failure for ClusterError {}

/// `-M`: fails unless each of the comma-separated names is this cluster's, or `all`.
pub fn expect_cluster(client: &mut Client, names: &str) -> Result<(), Error> {
    let name = client.cluster()?.policy.cluster;
    let is_ours = |given: &&str| given.is_empty() || ["all", &name].iter().any(|ours| given.eq_ignore_ascii_case(ours));
    names.split(',').find(|given| !is_ours(given)).map_or(Ok(()), |other| {
        Err(ClusterError::NotThisOne { asked: model::Text::from(other), name: name.clone() }.into())
    })
}

/// The command outlives any catchable signal that the order brings on its own job.
pub fn order(client: &mut Client, filter: JobFilter, verb: JobAction) -> Result<Ordered, Error> {
    let own = OwnJob::find().filter(|own| own_job::signals(&verb) && own.may_be_in(&filter));
    let sent = if let JobAction::Signal(order) = &verb { Some(order.signal) } else { None };
    let send = || Ok(client.order(filter, verb)?);
    let Some(own) = own else { return send() };
    own_job::around(sent, send, |Ordered { reached, .. }| {
        reached.len() >= limits::LISTED_JOBS || reached.iter().any(|job| own.is_named_by(job))
    })
}
