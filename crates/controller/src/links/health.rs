//! The hosts' part of `stokehold status`: their releases, their faults, and where their settings differ.

use std::collections::BTreeMap;
use std::time::Duration;

use api::{AboutHosts, Health};
use config::schema::{self, Kind, Scope as Reach};
use config::table::brief;
use model::{ClusterSettings, Daemon, Members, OwnSetting, SettingSource};

use super::link::Shared;
use super::reports::{HostReports, host_list};
use crate::settings::Settings;

/// After a term's start, the others have this long to find the new leader.
const RECONNECT_TIME: Duration = Duration::from_secs(10);
/// Of each kind, so that the answer is bounded.
const MOST_LINES: usize = 1000;

/// The hosts of which each thing is true.
#[derive(Default)]
struct Findings<'a>(BTreeMap<String, Vec<&'a str>>);

impl<'a> Findings<'a> {
    fn add(&mut self, host: &'a str, text: String) {
        self.0.entry(text).or_default().push(host);
    }

    fn into_lines(self) -> Vec<AboutHosts> {
        self.0.into_iter().take(MOST_LINES).map(|(text, hosts)| AboutHosts { hosts: host_list(hosts), text }).collect()
    }
}

/// Adds to what the commit loop has found.
pub async fn add_hosts(shared: &Shared, mut health: Health) -> Result<Health, model::Refusal> {
    let hosts = shared.connections.reports();
    let settings = shared.settings();
    if let Some(fault) = settings.job_submit().and_then(|rules| shared.screen.fault(rules)) {
        // It may quote the job.
        let cause =
            if settings.policy.private_jobs { "see the controller's log".to_owned() } else { fault.to_string() };
        health.faults.push(format!("controller.job-submit has failed, and so refused a job: {cause}"));
    }
    let described = shared.inbox.inspect(move |scope| {
        Ok(describe(health, &hosts, &settings, scope.state.cluster_settings(), scope.state.members()))
    });
    described.await
}

fn describe(
    mut health: Health,
    hosts: &BTreeMap<String, HostReports>,
    settings: &Settings,
    cluster: &ClusterSettings,
    members: &Members,
) -> Health {
    let mut releases = Findings::default();
    let mut faults = Findings::default();
    let mut differences = Findings::default();
    let mut overruled = Findings::default();
    for (name, host) in hosts {
        for report in host.daemons.iter().map(|each| &each.report) {
            releases.add(name, report.release.clone());
            health.last_backup = health.last_backup.max(report.last_backup);
            for fault in &report.faults {
                faults.add(name, fault.clone());
            }
        }
        for own in host.own_settings() {
            match compare(own, name, host, settings, cluster) {
                Comparison::Agrees => {}
                Comparison::Differs(text) => differences.add(name, text),
                Comparison::Overruled(text) => overruled.add(name, text),
            }
        }
    }
    let is_there = |name: &str, daemon| hosts.get(name).is_some_and(|host| host.of(daemon).next().is_some());
    let standbys = members.controllers.iter().map(|host| host.name.as_str()).filter(|name| *name != settings.host);
    let (present, away): (Vec<&str>, Vec<&str>) = standbys.partition(|name| is_there(name, Daemon::Controller));
    if settings.started.instant.elapsed() > RECONNECT_TIME {
        for name in away {
            faults
                .add(name, "the standby controller is away; if it is gone for good, `stokehold host revoke` it".into());
        }
        for dbd in members.members.iter().filter(|member| member.daemon == Daemon::Dbd) {
            if !is_there(&dbd.name, Daemon::Dbd) {
                faults.add(&dbd.name, "its dbd is away; if it is gone for good, `stokehold host revoke` it".into());
            }
        }
    }
    Health {
        releases: releases.into_lines(),
        standbys: host_list(present),
        differences: differences.into_lines(),
        overruled: overruled.into_lines(),
        host_faults: faults.into_lines(),
        ..health
    }
}

enum Comparison {
    Agrees,
    Differs(String),
    /// By `stokehold config`, since the controller's host set it.
    Overruled(String),
}

fn compare(
    own: &OwnSetting,
    name: &str,
    host: &HostReports,
    settings: &Settings,
    cluster: &ClusterSettings,
) -> Comparison {
    let OwnSetting { key, value, .. } = own;
    let Some((row, _)) = schema::find(key) else { return Comparison::Agrees };
    let shown = |value: &str| brief(if row.kind == Kind::Script { Kind::Script } else { Kind::Text }, value);
    let is_published = row.scope().is_published() && host.has_controller();
    if !is_published && row.scope() != Reach::Cluster {
        return match settings.resolved.for_host(name).get(key).filter(|wanted| wanted != value) {
            Some(wanted) => {
                Comparison::Differs(format!("its own {key}={} wins over the cluster's {}", shown(value), shown(wanted)))
            }
            None => Comparison::Agrees,
        };
    }
    let common = cluster.common(key);
    let in_effect = common.map_or(row.default, |setting| &setting.value);
    if in_effect == value {
        return Comparison::Agrees;
    }
    let text = format!("its own {key}={} has no effect, as the cluster's is {}", shown(value), shown(in_effect));
    match common.map(|setting| &setting.source) {
        Some(SettingSource::Command(_)) => Comparison::Overruled(text),
        _ => Comparison::Differs(text),
    }
}
