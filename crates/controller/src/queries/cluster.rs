//! Queries about the cluster: its settings and health, its nodes, its associations and their fair shares.

use api::{AssociationPage, AssociationQuery, Cluster, FairSharePage, NodePage, NodeQuery, TallyPage};
use model::{Caller, License, NodeView, Policy, Uid};
use proto::Message;
use scheduler::State;

use super::PAGE_BYTES;
use super::privacy::Sight;
use crate::clock::wall_time;
use crate::compute_links::ComputeLinks;
use crate::decider::Decider;
use crate::gpu_reports;
use crate::quota::Disk;

pub fn describe(decider: &Decider, caller: &Caller) -> Cluster {
    let Decider { durable, consumers, settings, .. } = decider;
    let state = durable.state();
    let in_use = |license: &License| License {
        name: license.name.clone(),
        count: state.licenses_used(&license.name).try_into().unwrap_or(u32::MAX),
    };
    let partitions_qos = state.policy().partitions.iter().filter_map(|partition| partition.qos.as_ref());
    let mail_fault = match consumers.mail.last_failure() {
        Some(failure) if settings.policy.is_administrator(caller.uid) => Some(failure.to_owned()),
        Some(_) => Some("mail.program failed".to_owned()),
        None => None,
    };
    let now = wall_time();
    let sight = Sight::of(state, caller);
    Cluster {
        missing_qos: partitions_qos.filter(|name| !state.associations().qos.contains_key(*name)).cloned().collect(),
        mail_fault,
        policy: state.policy().clone(),
        licenses_used: state.policy().licenses.iter().map(in_use).collect(),
        version: env!("CARGO_PKG_VERSION").into(),
        controller_host: settings.host.clone(),
        controller_started: settings.started.wall,
        controller_uid: Uid(rustix::process::getuid().as_raw()),
        next_job: state.next_job(),
        now,
        accounts_connected: consumers.accounting.is_connected(),
        sends_mail: settings.programs.mail.is_some(),
        has_job_submit: settings.job_submit().is_some(),
        storage_fault: decider.outage().map(str::to_owned),
        disk_fault: durable.disk().and_then(Disk::fault),
        stalled_jobs: state.stalled_jobs() as u64,
        doubts_until: state.doubts_until(),
        reservations: state
            .reservations()
            .filter(|it| sight.shows_reservation(it))
            .filter_map(|reservation| reservation.as_at(now))
            .collect(),
    }
}

pub fn node_page(state: &State, links: &ComputeLinks, query: &NodeQuery) -> NodePage {
    let mut page = NodePage { now: wall_time(), ..NodePage::default() };
    let mut bytes = 0;
    for node in state.nodes_after(query.after.as_deref().unwrap_or_default()) {
        let load = links.node(&node.name).and_then(|link| link.load);
        let gpu_load = gpu_reports::node_load(links, &node.name);
        let view = NodeView { load, gpu_load, ..scheduler::node_view_at(state, node, page.now) };
        bytes += view.encoded_len();
        page.nodes.push(view);
        if bytes >= PAGE_BYTES {
            page.next = Some(node.name.clone());
            break;
        }
    }
    page
}

pub fn association_page(state: &State, sight: &Sight<'_>, policy: &Policy, query: AssociationQuery) -> AssociationPage {
    let (entries, next) = page_of(state.associations().entries().filter(|entry| sight.shows_entry(entry)), query.skip);
    let cluster = policy.cluster.clone();
    AssociationPage {
        entries,
        next,
        version: state.associations_version(),
        cluster,
        enrols: !policy.requires_association,
    }
}

pub fn fair_share_page(state: &State, sight: &Sight<'_>, policy: &Policy, query: AssociationQuery) -> FairSharePage {
    let (fair_shares, next) =
        page_of(scheduler::fair_shares(state, wall_time()).filter(|it| sight.shows_usage(&it.key)), query.skip);
    FairSharePage { fair_shares, next, cluster: policy.cluster.clone(), currency: state.currency().to_owned() }
}

pub fn tally_page(state: &State, sight: &Sight<'_>, query: AssociationQuery) -> TallyPage {
    let (tallies, next) = page_of(scheduler::tallies(state, wall_time()).filter(sight.tallies()), query.skip);
    TallyPage { tallies, next }
}

/// With where the next page begins.
fn page_of<T: Message>(all: impl Iterator<Item = T>, skip: u64) -> (Vec<T>, Option<u64>) {
    let mut page = Vec::new();
    let mut bytes = 0;
    for item in all.skip(skip.try_into().unwrap_or(usize::MAX)) {
        if bytes >= PAGE_BYTES {
            let next = skip + page.len() as u64;
            return (page, Some(next));
        }
        bytes += item.encoded_len();
        page.push(item);
    }
    (page, None)
}
