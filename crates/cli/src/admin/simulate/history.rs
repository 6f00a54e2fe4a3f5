//! This cluster as it is, all of it in service, and the jobs that its accounts know.

use model::grammar::date::Towards;
use model::{JobSpec, Node, Resources, RosterSnapshot, SnapshotHead, Time};
use scheduler::replay::Arrival;
use wire::AccountsQuery;
use wire::client::Client;

use crate::associations::AccountingDb;
use crate::{Error, ask, times};

pub fn read(from: Option<&str>, to: Option<&str>) -> Result<(SnapshotHead, Vec<Arrival>), Error> {
    let time = |text: Option<&str>| text.map(|text| times::parse(text, Towards::Past)).transpose();
    let (from, to) = (time(from)?.unwrap_or(Time(0)), time(to)?);
    let mut arrivals = Vec::new();
    let query = AccountsQuery { since: Some(from), until: to, allocations_only: true, ..AccountsQuery::default() };
    ask::accounts(&mut Client::default(), query, |page| {
        let jobs = page.records.into_iter().filter(|record| !record.continued).map(|record| record.job);
        for job in jobs.filter(|job| job.submitted >= from && to.is_none_or(|to| job.submitted < to)) {
            let (Some(started), Some(_)) = (job.started(), job.ended()) else { continue };
            // From when nothing but the scheduler held it back.
            let at = job.eligible.unwrap_or(job.submitted).min(started);
            let seconds = job.elapsed(page.now);
            let JobSpec { resources, account, qos, nice, .. } = job.spec.to_spec();
            let resources = Resources { reservation: None, ..resources };
            let spec = JobSpec { resources, account, qos, nice: nice.max(0), ..JobSpec::default() };
            arrivals.push(Arrival { at, uid: job.uid, spec, seconds });
        }
        Ok(())
    })?;
    Ok((cluster()?, arrivals))
}

fn cluster() -> Result<SnapshotHead, Error> {
    let mut client = Client::default();
    let mut policy = ask::cluster(&mut client)?.policy;
    (policy.power, policy.min_job_age_seconds) = Default::default();
    // The accounts do not know the groups that a job's owner was in.
    for partition in &mut policy.partitions {
        partition.allow_groups.clear();
    }
    let well = |Node { name, spec, overrides, mut findings, .. }| {
        findings.vetoes_jobs = None;
        Node { name, spec, overrides, findings, ..Node::default() }
    };
    let nodes = ask::nodes(&mut client)?.into_iter().map(|view| well(view.node)).collect();
    let roster = AccountingDb::read(&mut client)?.roster;
    let roster = Some(RosterSnapshot {
        entries: roster.entries().collect(),
        last_association: roster.associations.values().map(|association| association.id).max().unwrap_or(0),
        last_qos: roster.qos.values().map(|qos| qos.id).max().unwrap_or(0),
        ..RosterSnapshot::default()
    });
    Ok(SnapshotHead { policy, nodes, roster, ..SnapshotHead::default() })
}
