//! The requests that several commands make, each with its own type of answer.

use model::{Job, JobFilter, JobOrder, NodeView, Nothing, SpecNumbers, Text, job_order};
use wire::client::Client;
use wire::{AccountsPage, AccountsQuery, Cluster, JobPage, JobQuery, Order, Ordered, request};

use crate::own_job::{self, OwnJob};
use crate::{Error, Failure};

/// `-M` names another cluster.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("No cluster '{asked}' known by database: this is '{name}'")]
    NotThisOne { asked: Text, name: String },
}

impl Failure for ClusterError {}

/// The most jobs that an answer lists as reached.
const REACHED_LISTED: usize = 1000;

/// `answer!(client, REQUEST => Variant)` makes the call, and expects that kind of reply.
macro_rules! answer {
    ($client:expr, $request:expr => $variant:ident) => {
        match $client.call($request) {
            Ok(wire::reply::Kind::$variant(answer)) => Ok(answer),
            Ok(_) => Err($crate::Error::from(wire::client::Error::Unexpected)),
            Err(error) => Err($crate::Error::from(error)),
        }
    };
}
pub(crate) use answer;

pub fn cluster(client: &mut Client) -> Result<Cluster, Error> {
    answer!(client, request::Kind::Cluster(Nothing {}) => Cluster)
}

/// `-M`: fails unless each of the comma-separated names is this cluster's, or `all`.
pub fn expect_cluster(client: &mut Client, names: &str) -> Result<(), Error> {
    let name = cluster(client)?.policy.cluster;
    let is_ours = |given: &&str| given.is_empty() || ["all", &name].iter().any(|ours| given.eq_ignore_ascii_case(ours));
    names.split(',').find(|given| !is_ours(given)).map_or(Ok(()), |other| {
        Err(ClusterError::NotThisOne { asked: model::Text::from(other), name: name.clone() }.into())
    })
}

/// Every page, as one.
pub fn jobs(client: &mut Client, mut query: JobQuery) -> Result<JobPage, Error> {
    let mut all: JobPage = answer!(client, request::Kind::Jobs(query.clone()) => Jobs)?;
    while let Some(next) = all.next {
        query.after = Some(next);
        let page = answer!(client, request::Kind::Jobs(query.clone()) => Jobs)?;
        all.jobs.extend(page.jobs);
        all.briefs.extend(page.briefs);
        (all.next, all.now) = (page.next, page.now);
    }
    Ok(all)
}

/// Hands over each page as it arrives.
pub fn accounts(
    client: &mut Client,
    mut query: AccountsQuery,
    mut take: impl FnMut(AccountsPage) -> Result<(), Error>,
) -> Result<(), Error> {
    loop {
        let mut page: AccountsPage = answer!(client, request::Kind::Accounts(query.clone()) => Accounts)?;
        query.after = page.next.take();
        let mut numbers = SpecNumbers::default();
        for record in &mut page.records {
            numbers.complete(&mut record.job);
        }
        take(page)?;
        if query.after.is_none() {
            return Ok(());
        }
    }
}

/// As the accounts have them, without their steps.
pub fn accounted(client: &mut Client, filter: &JobFilter) -> Result<Vec<Job>, Error> {
    let query = AccountsQuery { filter: filter.clone(), allocations_only: true, ..AccountsQuery::default() };
    let mut jobs = Vec::new();
    accounts(client, query, |page| {
        jobs.extend(page.records.into_iter().map(|record| record.job));
        Ok(())
    })?;
    for job in jobs.iter_mut() {
        job.narrow(&filter.jobs);
    }
    Ok(jobs)
}

/// Every node, `node2` before `node10`.
pub fn nodes(client: &mut Client) -> Result<Vec<NodeView>, Error> {
    let mut nodes = client.nodes()?;
    nodes.sort_by(|left, right| model::grammar::hostlist::compare(&left.node.name, &right.node.name));
    Ok(nodes)
}

/// The command outlives any catchable signal that the order brings on its own job.
pub fn order(client: &mut Client, filter: JobFilter, verb: job_order::Verb) -> Result<Ordered, Error> {
    let own = OwnJob::find().filter(|own| own_job::signals(&verb) && own.may_be_in(&filter));
    let sent = if let job_order::Verb::Signal(order) = &verb { Some(order.signal) } else { None };
    let order = Order { token: wire::random::token()?, order: JobOrder { filter, verb: Some(verb) } };
    let send = || answer!(client, request::Kind::Order(order) => Ordered);
    let Some(own) = own else { return send() };
    own_job::around(sent, send, |Ordered { reached, .. }| {
        reached.len() >= REACHED_LISTED || reached.iter().any(|job| own.is_named_by(job))
    })
}
