//! `scontrol show node`.

use std::collections::BTreeMap;

use model::grammar::hostlist;
use model::{NodeView, Text, Uid};

use super::record::{Record, date, or_null, row};
use super::session::Session;
use crate::getopt::utf8;
use crate::node_state::State;
use crate::tres::{self, Tres};
use crate::{Error, ask, names, times};

pub fn show(session: &mut Session, list: &[Text]) -> Result<(), Error> {
    let asked = list.first().map(|list| Ok::<_, Error>(hostlist::expand(utf8(list)?)?)).transpose()?;
    let (nodes, details) = (ask::nodes(&mut session.client)?, session.options.details);
    let Some(asked) = asked.filter(|asked| !asked.is_empty()) else {
        if nodes.is_empty() {
            return session.note("No nodes in the system");
        }
        return nodes.iter().try_for_each(|view| session.show(&record(view, details)));
    };
    let named: BTreeMap<&String, &NodeView> = nodes.iter().map(|view| (&view.node.name, view)).collect();
    asked.iter().try_for_each(|name| match named.get(name) {
        Some(view) => session.show(&record(view, details)),
        None => session.not_found(format_args!("Node {}", Text::from(name.as_str()))),
    })
}

fn record(view: &NodeView, details: bool) -> Record {
    let (mut record, node, spec) = (Record::ending("\n\n"), &view.node, &view.node.spec);
    let features = or_null(Some(node.features().join(",")));
    let (address, port) = spec.address.rsplit_once(':').unwrap_or((&spec.address, "0"));
    row!(record, "NodeName" => node.name, "Arch" => spec.architecture, "CoresPerSocket" => spec.cores_per_socket);
    let load = view.load.map_or_else(|| "N/A".into(), |load| crate::node_state::load_average(load.hundredths.into()));
    let free = view.load.map_or_else(|| "N/A".into(), |load| load.free_memory.0.to_string());
    row!(record, "CPUAlloc" => view.allocated_cpus, "CPUEfctv" => spec.cpus, "CPUTot" => spec.cpus, "CPULoad" => load);
    row!(record, "AvailableFeatures" => features);
    row!(record, "ActiveFeatures" => features);
    row!(record, "Gres" => or_null(tres::node_gres(view)));
    record.maybe("GresDrain", details.then_some("N/A"));
    record.maybe("GresUsed", details.then(|| or_null(tres::node_gres_used(view))));
    row!(record,
        "NodeAddr" => address.trim_matches(['[', ']']), "NodeHostName" => spec.host_name, "Port" => port,
        "Version" => spec.version);
    row!(record, "OS" => spec.system);
    row!(record,
        "RealMemory" => spec.memory.0, "AllocMem" => view.allocated_memory.0, "FreeMem" => free,
        "Sockets" => spec.sockets, "Boards" => 1);
    row!(record,
        "State" => State::of(view).complete(), "ThreadsPerCore" => spec.threads_per_core, "TmpDisk" => 0,
        "Weight" => node.weight(), "Owner" => "N/A", "MCS_label" => "N/A");
    record.maybe("Partitions", Some(view.partitions.join(",")).filter(|names| !names.is_empty()));
    row!(record, "BootTime" => date(Some(spec.booted)), "SlurmdStartTime" => date(Some(spec.daemon_started)));
    row!(record, "LastBusyTime" => date(Some(node.last_busy)));
    row!(record, "CfgTRES" => Tres::configured([view]).by_kind());
    row!(record, "AllocTRES" => Tres::allocated(view).by_kind());
    row!(record, "CapWatts" => "n/a");
    row!(record, "CurrentWatts" => 0, "AveWatts" => 0);
    row!(record, "ExtSensorsJoules" => "n/s", "ExtSensorsWatts" => 0, "ExtSensorsTemp" => "n/s");
    row!(record, "Cgroups" => or_null(Some(spec.controllers.join(","))));
    let signed = |mark: &model::Mark| {
        format!("{} [{}@{}]", mark.reason, names::user(mark.by.unwrap_or(Uid::ROOT)), times::show(mark.at))
    };
    record.maybe("Reason", node.reason().map(signed));
    // An administrator's reason must not hide the node's own.
    record.maybe("Fault", node.mark.as_ref().and(node.fault.as_ref()).map(signed));
    record.maybe("Comment", node.overrides.comment.as_ref().filter(|text| !text.is_empty()));
    record.maybe("Extra", node.overrides.extra.as_ref().filter(|text| !text.is_empty()));
    record
}

#[cfg(test)]
mod tests {
    use model::Mark;

    use super::*;

    #[test]
    fn a_node_shows_its_cgroups_and_both_of_its_reasons() {
        let mut view = NodeView::default();
        view.node.spec.address = "[::1]:7000".into();
        view.node.spec.controllers = vec!["cgroup".into(), "memory".into()];
        view.node.mark = Some(Mark { reason: "bad\ndisk".into(), ..Mark::default() });
        view.node.fault = Some(Mark { reason: "no helper".into(), ..Mark::default() });
        let text = record(&view, false).text(false);
        for expected in
            ["NodeAddr=::1 ", " Port=7000 ", "\n   Cgroups=cgroup,memory\n   Reason=bad\\ndisk [", "Fault=no helper ["]
        {
            assert!(text.contains(expected), "{expected} in {text}");
        }
    }
}
