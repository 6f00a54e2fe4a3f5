//! `stokehold status`: the cluster on one screen, with anything that is wrong at the end.

use std::collections::BTreeMap;
use std::time::Duration;

use api::nodes::State;
use api::{AboutHosts, Client, Cluster, HostView, PATIENCE_VARIABLE, Statistics};
use model::grammar::{duration, hostlist};
use model::{NodeView, Partition, PartitionState, PowerState, Text};

use super::gpu_summary::GpuSummary;
use crate::Error;
use crate::node_state::StateText;
use crate::table::{Column, Style, Table};

/// Whoever asks how the cluster is wants to hear of an outage, and not to sit it out.
const PATIENCE: Duration = Duration::from_secs(5);
/// Under each heading, so that it stays one screen.
const LINES: usize = 8;
const LIST_BYTES: usize = 60;

pub struct Overview {
    pub cluster: Cluster,
    pub statistics: Statistics,
    pub nodes: Vec<NodeView>,
}

pub fn client() -> Client {
    let client = Client::default();
    if std::env::var_os(PATIENCE_VARIABLE).is_some() { client } else { client.with_patience(Some(PATIENCE)) }
}

impl Overview {
    pub fn ask(client: &mut Client) -> Result<Self, Error> {
        let statistics = client.statistics()?;
        Ok(Self { cluster: client.cluster()?, statistics, nodes: client.nodes()? })
    }

    pub fn faults(&self) -> Vec<String> {
        let Self { cluster, nodes, .. } = self;
        let mut faults: Vec<_> =
            cluster.storage_fault.iter().map(|why| format!("changes are refused: {why}")).collect();
        faults.extend(cluster.disk_fault.iter().map(|why| format!("jobs are refused: {why}")));
        if let count @ 1.. = cluster.stalled_jobs {
            faults.push(format!("jobs whose output waits for room in the spool: {count}; see `squeue -t CG`"));
        }
        if let Some(until) = cluster.doubts_until {
            faults.push(format!(
                "most nodes fell silent at once, so the controller may be cut off; their jobs are kept until {}, or \
                 until `scontrol update` sets them down",
                crate::times::show(until)
            ));
        }
        if !cluster.accounts_connected {
            faults.push("dbd is not connected, so sacct has no answers".into());
        }
        if nodes.is_empty() {
            faults.push("no node has joined; see `stokehold token --role compute`".into());
        }
        for partition in cluster.policy.partitions.iter().filter(|partition| partition.state != PartitionState::Up) {
            faults.push(format!("partition {} is {}", partition.name, partition.state.name().to_lowercase()));
        }
        for partition in cluster.policy.partitions.iter().filter(|partition| is_blind_to_idle_gpus(partition, nodes)) {
            faults.push(format!("partition {} warns of idle GPUs, but none of its GPUs is measured", partition.name));
        }
        faults.extend(
            crate::admin::ineffective::settings(cluster, nodes.iter().map(|view| &view.node))
                .into_iter()
                .map(|it| it.said),
        );
        let troubled = grouped(nodes.iter().filter_map(|view| Some((trouble(view)?, view.node.name.as_str()))));
        faults.extend(troubled.into_iter().map(|(trouble, names)| format!("{} {trouble}", list(&names))));
        faults
    }
}

/// Only nodes that have reported on their GPUs count, so not those that sleep or have just started.
fn is_blind_to_idle_gpus(partition: &Partition, nodes: &[NodeView]) -> bool {
    let measured =
        || api::partitions::members(partition, nodes).iter().filter_map(|it| it.gpu_load).map(|it| it.measured).max();
    partition.idle_gpu_warn.seconds().is_some() && measured() == Some(0)
}

fn trouble(view: &NodeView) -> Option<String> {
    let node = &view.node;
    if node.is_future() {
        return None;
    }
    if let Some(mark) = node.reason() {
        return Some(format!("{}: {}", State::of(view).long(), mark.reason));
    }
    let silence = (node.lost.is_some() && node.power.state == PowerState::Awake).then(|| "not responding".to_owned());
    let power = node.power.failure.as_ref().map(|why| format!("did not sleep or wake: {why}"));
    silence.or(power).or_else(|| Some(format!("kept from jobs: {}", node.probes.vetoes_jobs.as_ref()?)))
}

fn grouped<'a>(pairs: impl Iterator<Item = (String, &'a str)>) -> BTreeMap<String, Vec<&'a str>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (word, name) in pairs {
        groups.entry(word).or_default().push(name);
    }
    groups
}

fn list(names: &[&str]) -> String {
    let list = hostlist::compress(names);
    if list.len() > LIST_BYTES { format!("{} and {} more", names[0], names.len() - 1) } else { list }
}

/// Exits with 1 if anything is wrong.
pub fn main(shows_all: bool) -> Result<u8, Error> {
    let client = &mut client();
    let overview = Overview::ask(client)?;
    let Overview { cluster, statistics, nodes } = &overview;
    let health = client.health()?;
    let mut faults = overview.faults();
    faults.extend(health.faults.iter().cloned());
    faults.extend(health.host_faults.iter().chain(&health.differences).map(about));
    let section = |heading, lines| section(heading, lines, if shows_all { usize::MAX } else { LINES });
    let since = duration::brief(cluster.now.seconds_since(cluster.controller_started));
    section("Cluster", vec![format!("{}, release {}", cluster.policy.cluster, cluster.version)])?;
    section("Leader", vec![format!("{}, for {since}", cluster.controller_host)])?;
    if !health.standbys.is_empty() {
        section("Standby", vec![health.standbys.clone()])?;
    }
    section("Releases", health.releases.iter().map(|each| format!("{}: {}", each.text, each.hosts)).collect())?;
    let roles = match super::members::all_hosts(client) {
        Ok(all) => roles(&all.hosts),
        Err(error) if error.refusal().is_some() => vec!["shown to administrators".into()],
        Err(error) => return Err(error),
    };
    section("Roles", roles)?;
    let lag = format!("connected, {} commits behind", statistics.accounts_backlog);
    section("Accounts", vec![if cluster.accounts_connected { lag } else { "not connected".into() }])?;
    if let Some(made) = health.last_backup {
        section("Backup", vec![format!("made and checked {} ago", duration::brief(cluster.now.seconds_since(made)))])?;
    }
    if !health.overruled.is_empty() {
        section("Settings", health.overruled.iter().map(about).collect())?;
    }
    let states = grouped(nodes.iter().map(|view| (State::of(view).long(), view.node.name.as_str())));
    section(
        "Nodes",
        states.iter().map(|(state, names)| format!("{} {state}: {}", names.len(), list(names))).collect(),
    )?;
    let load = &statistics.load;
    let used: u64 = load.partitions.iter().map(|partition| partition.cpus).sum();
    section("CPUs", vec![format!("{used} of {} in use", load.nodes.iter().map(|nodes| nodes.cpus).sum::<u64>())])?;
    let gpus = GpuSummary::of(nodes);
    if gpus.count > 0 {
        section("GPUs", vec![format!("{} of {} in use; {}", gpus.held, gpus.count, gpus.load_in_words())])?;
    }
    let mut queue = vec![format!("{} running, {} pending", statistics.running, statistics.pending)];
    if load.longest_wait_seconds > 0 {
        queue[0] += &format!("; the longest has waited {}", duration::brief(load.longest_wait_seconds));
    }
    for partition in &load.partitions {
        let running = partition.running + partition.suspended;
        if running + partition.pending > 0 {
            queue.push(format!("{}: {running} running, {} pending", partition.name, partition.pending));
        }
    }
    section("Queue", queue)?;
    let status = u8::from(!faults.is_empty());
    faults.extend((status == 0).then(|| "nothing".to_owned()));
    section("Wrong", faults).map(|()| status)
}

fn about(AboutHosts { hosts, text }: &AboutHosts) -> String {
    format!("{hosts}: {text}")
}

fn roles(hosts: &[HostView]) -> Vec<String> {
    let word = |host: &HostView| format!("{}{}", host.roles, if host.connected { "" } else { " (away)" });
    let present = hosts.iter().filter(|host| host.revoked.is_none());
    let groups = grouped(present.map(|host| (word(host), host.name.as_str())));
    groups.iter().map(|(roles, names)| format!("{roles}: {}", list(names))).collect()
}

fn section(heading: &str, mut lines: Vec<String>, most: usize) -> Result<(), Error> {
    if lines.len() > most {
        let more = lines.split_off(most - 1).len();
        lines.push(format!("and {more} more, which --all shows"));
    }
    if lines.is_empty() {
        lines.push("none".into());
    }
    let mut table = Table::new([Column::left("", 9), Column::last("")], Style::Padded);
    for (at, line) in lines.into_iter().enumerate() {
        table.row(&mut std::io::stdout(), &[if at == 0 { heading } else { "" }, &Text::from(line).to_string()])?;
    }
    Ok(())
}
