//! Requests that change nothing. They see only what is committed.

mod cluster;
mod jobs;
mod statistics;

use model::RefusalKind;
use wire::daemon::Authority;
use wire::reply;
use wire::request::Kind;

pub use self::statistics::statistics;
use crate::call::Call;
use crate::clock::Now;
use crate::compute_links::ComputeLinks;
use crate::decider::Decider;

/// A page of a listing ends after this many bytes.
const PAGE_BYTES: usize = 512 << 10;

pub async fn answer(call: Call, decider: &mut Decider, links: &ComputeLinks, authority: &Authority) {
    let Call { caller, request, responder, .. } = call;
    let state = decider.durable.state();
    let policy = &decider.settings.policy;
    let reply = match request {
        Kind::Jobs(query) => Ok(reply::Kind::Jobs(jobs::page(state, &caller, &query, &policy.cluster))),
        Kind::Nodes(query) => Ok(reply::Kind::Nodes(cluster::node_page(state, links, &query))),
        Kind::Cluster(_) => Ok(reply::Kind::Cluster(cluster::describe(decider, &caller))),
        Kind::Roster(query) => Ok(reply::Kind::Roster(cluster::association_page(state, policy, query))),
        Kind::Standings(query) => Ok(reply::Kind::Standings(cluster::fair_share_page(state, policy, query))),
        Kind::Statistics(_) => Ok(reply::Kind::Statistics(statistics(decider, links))),
        Kind::Script(selector) => jobs::script(&mut decider.durable, &caller, &selector).await.map(reply::Kind::Script),
        Kind::Join(selector) => {
            jobs::attach(state, &caller, &selector, &policy.cluster, authority).map(reply::Kind::Granted)
        }
        Kind::Sample(selector) => return jobs::sample_usage(state, links, &caller, &selector, responder),
        Kind::AwaitJob(wait) => return decider.consumers.waiters.wait(caller, wait, responder, state, Now::read()),
        Kind::Accounts(query) => return decider.consumers.accounting.ask(caller, query, responder, state, Now::read()),
        _ => Err(RefusalKind::Unsupported.into()),
    };
    responder.reply(reply.unwrap_or_else(reply::Kind::Refusal));
}
