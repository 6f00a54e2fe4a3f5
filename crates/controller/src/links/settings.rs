//! `stokehold config`: shows the cluster's settings, and checks and changes them.

use std::collections::{BTreeMap, BTreeSet};

use api::{SettingsOrder, SettingsReply, SettingsRequest};
use config::cluster;
use config::schema::{self, Scope as Reach};
use config::{Layers, Origin};
use model::grammar::hostlist;
use model::{Actor, OwnSetting, Refusal, RefusalKind, SettingValue};
use scheduler::Command;

use super::link::{Asker, Shared};
use super::reports::HostReports;
use crate::input::Scope;
use crate::refusals;
use crate::settings::Settings;

pub async fn serve(shared: &Shared, asker: Asker, request: SettingsRequest) -> Result<SettingsReply, Refusal> {
    match request {
        SettingsRequest::Show(host) => show(shared, if host.is_empty() { asker.host } else { host }).await,
        SettingsRequest::Change(order) => change(shared, asker, order).await,
    }
}

async fn show(shared: &Shared, host: String) -> Result<SettingsReply, Refusal> {
    let hosts = shared.connections.reports();
    let reports = hosts.get(&host);
    let own = reports.map(winning).unwrap_or_default();
    let is_connected = reports.is_some();
    let shown = shared.inbox.inspect(move |scope| {
        let warning = || format!("{host} is not connected, so its own settings are not shown");
        let warnings = Vec::from_iter((!is_connected).then(warning));
        let settings = scope.state.cluster_settings().settings.clone();
        Ok(SettingsReply { host, settings, own, warnings, changes: Vec::new() })
    });
    shown.await
}

/// Those of a host's own values that go before the cluster's.
fn winning(host: &HostReports) -> Vec<OwnSetting> {
    let wins = |own: &&OwnSetting| match schema::scope_of(&own.key) {
        Some(Reach::Host) => true,
        Some(Reach::Site) => !host.has_controller(),
        _ => false,
    };
    host.own_settings().filter(wins).cloned().collect()
}

async fn change(shared: &Shared, asker: Asker, order: SettingsOrder) -> Result<SettingsReply, Refusal> {
    let own = shared.connections.reports().iter().map(|(name, host)| (name.clone(), winning(host))).collect();
    let present = shared.settings();
    asker.check_administrator(&present.policy, "the settings")?;
    for rules in order.edit.set.iter().filter(|set| set.key == "controller.job-submit" && set.value != "none") {
        shared.screen.check(&rules.value).await?;
    }
    let actor = Actor { uid: Some(asker.uid), host: asker.host.clone() };
    let changed = shared.inbox.change_as(actor, move |scope| {
        refusals::check_expiry(asker.expires_ms, present.started.instant)?;
        asker.check_administrator(scope.policy, "the settings")?;
        if scope.state.receipt(order.token).is_some() {
            return Ok((SettingsReply::default(), None));
        }
        decide(&scope, &present, &asker, &order, &own)
    });
    changed.await
}

fn decide(
    scope: &Scope<'_>,
    present: &Settings,
    asker: &Asker,
    SettingsOrder { token, edit, is_dry_run }: &SettingsOrder,
    own: &BTreeMap<String, Vec<OwnSetting>>,
) -> Result<(SettingsReply, Option<Command>), Refusal> {
    let invalid = |error: config::Error| RefusalKind::InvalidRequest.because(error);
    let before = scope.state.cluster_settings();
    let after = cluster::edit(before, edit, asker.uid).map_err(invalid)?;
    let settings = present.with(&after).map_err(invalid)?;
    check_hosts(present, &settings, own)?;
    let named = edit.hosts.as_deref().and_then(|hosts| hostlist::expand(hosts).ok());
    let mut warnings = warn_of_own_values(&edit.set, named.as_deref(), own);
    let is_unknown = |name: &&String| {
        scope.state.node(name).is_none() && scope.state.members().named(name).is_empty() && !own.contains_key(*name)
    };
    let unknown = hostlist::compress(named.iter().flatten().filter(is_unknown));
    if !unknown.is_empty() && !edit.set.is_empty() {
        warnings.push(format!("{unknown}: no such host has joined yet"));
    }
    let is_dropped = |name: &&String| settings.policy.partition(name).is_none();
    let is_named = |name: &&String| edit.unset.iter().any(|key| schema::is_within(&format!("partitions.{name}"), key));
    for name in present.policy.partitions.iter().map(|it| &it.name).filter(|it| is_dropped(it) && !is_named(it)) {
        warnings.push(format!("partition {name} goes, as no setting names it; partitions.{name}.nodes=all keeps it"));
    }
    let reply = SettingsReply { changes: cluster::changes(before, &after), warnings, ..SettingsReply::default() };
    let command = settings.adoption(after, Some(*token));
    if *is_dry_run {
        scheduler::decide(scope.state, command, scope.now)?;
        return Ok((reply, None));
    }
    Ok((reply, Some(command)))
}

/// Each host's values must fit one another, with its own, unless they did not before.
fn check_hosts(before: &Settings, settings: &Settings, own: &BTreeMap<String, Vec<OwnSetting>>) -> Result<(), Refusal> {
    let mut checked = BTreeSet::new();
    for host in settings.resolved.listed_hosts().into_iter().chain(own.keys().map(String::as_str)) {
        let values = settings.resolved.for_host(host);
        let own = own.get(host).map_or(&[][..], Vec::as_slice);
        if !checked.insert((values.clone(), own)) {
            continue;
        }
        let mut layers = Layers::default();
        for OwnSetting { key, value, .. } in own {
            // A later release may have settings that this one does not know.
            let _ = layers.set(key, value, &Origin::CLUSTER);
        }
        if let Err(error) = cluster::on_host(&layers, &values)
            && cluster::on_host(&layers, &before.resolved.for_host(host)).is_ok()
        {
            return Err(RefusalKind::InvalidRequest.because(format!("on {host}: {error}")));
        }
    }
    Ok(())
}

fn warn_of_own_values(
    set: &[SettingValue],
    named: Option<&[String]>,
    own: &BTreeMap<String, Vec<OwnSetting>>,
) -> Vec<String> {
    let named = named.map(BTreeSet::from_iter);
    let mut warnings = Vec::new();
    for SettingValue { key, value } in set {
        let differs = |own: &OwnSetting| own.key == *key && own.value != *value;
        let hosts = own.iter().filter(|(host, _)| named.as_ref().is_none_or(|named| named.contains(host)));
        let hosts = super::reports::host_list(hosts.filter(|(_, own)| own.iter().any(differs)).map(|(host, _)| host));
        if !hosts.is_empty() {
            warnings
                .push(format!("{hosts}: the host's own {key} wins, until `snap unset` or config.d removes it there"));
        }
    }
    warnings
}
