//! Requests that change nothing. They see only what is committed.

mod cluster;
mod health;
mod jobs;
mod node_files;
mod privacy;
mod statistics;

use std::sync::Arc;

use api::{Reply, Request};
use model::RefusalKind;
use transport::Authority;

use self::privacy::Sight;
pub use self::statistics::statistics;
use crate::call::Call;
use crate::clock::Now;
use crate::compute_links::ComputeLinks;
use crate::decider::Decider;

/// A page of a listing ends after this many bytes.
const PAGE_BYTES: usize = 512 << 10;

pub async fn answer(call: Call, decider: &mut Decider, links: &ComputeLinks, authority: &Arc<Authority>) {
    let Call { caller, request, responder, .. } = call;
    let state = decider.durable.state();
    let policy = &decider.settings.policy;
    let sight = || Sight::of(state, &caller);
    let reply = match request {
        Request::Jobs(query) => Ok(Reply::Jobs(jobs::page(state, links, &caller, &query, &policy.cluster))),
        Request::Nodes(query) => Ok(Reply::Nodes(cluster::node_page(state, links, &query))),
        Request::Cluster => Ok(Reply::Cluster(cluster::describe(decider, &caller))),
        Request::Associations(query) => {
            Ok(Reply::Associations(cluster::association_page(state, &sight(), policy, query)))
        }
        Request::FairShares(query) => Ok(Reply::FairShares(cluster::fair_share_page(state, &sight(), policy, query))),
        Request::Tallies(query) => Ok(Reply::Tallies(cluster::tally_page(state, &sight(), query))),
        Request::Health => Ok(Reply::Health(health::describe(decider, &caller))),
        Request::Statistics => Ok(Reply::Statistics(statistics(decider, links))),
        Request::Script(selector) => jobs::script(&mut decider.durable, &caller, &selector).await.map(Reply::Script),
        Request::Crontab(uid) if uid == caller.uid || state.is_operator(caller.uid) => {
            Ok(Reply::Crontab(state.crontab(uid).map(|table| table.text.clone()).unwrap_or_default()))
        }
        Request::Crontab(_) => Err(RefusalKind::AccessDenied.because("only administrators may list another's crontab")),
        Request::Join(selector) => {
            jobs::attach(state, &caller, &selector, &policy.cluster, authority).map(Reply::Granted)
        }
        Request::Broadcast(job) => node_files::for_broadcast(state, &caller, &job, authority).map(Reply::NodeAccess),
        Request::ReadOutput(of) => return node_files::for_output(decider, links, caller, of, authority, responder),
        Request::Sample(selector) => return jobs::sample_usage(state, links, &caller, &selector, responder),
        Request::AwaitJob(wait) => return decider.consumers.waiters.wait(caller, wait, responder, state, Now::read()),
        Request::Accounts(query) if let Err(refusal) = sight().check_query(&query) => Err(refusal),
        Request::Accounts(query) => {
            return decider.consumers.accounting.ask(caller, *query, responder, state, Now::read());
        }
        _ => Err(RefusalKind::Unsupported.into()),
    };
    responder.reply(reply.unwrap_or_else(Reply::Refusal));
}
