//! `scontrol show node`.

use std::collections::BTreeMap;

use api::nodes::{State, address};
use model::grammar::hostlist;
use model::{Inventory, NodeSpec, NodeView, Text, Time, Tres, Uid};

use super::record::{Record, date, or_null, row};
use super::session::Session;
use crate::getopt::utf8;
use crate::node_state::{self, StateText};
use crate::slurm::tres::{self, TresText};
use crate::slurm::{hardware, json};
use crate::{Error, names, times};

pub fn show(session: &mut Session, list: &[Text]) -> Result<(), Error> {
    let asked = list.first().map(|list| Ok::<_, Error>(hostlist::expand(utf8(list)?)?)).transpose()?;
    let nodes = session.client.nodes()?;
    let cluster = session.client.cluster()?;
    let named: BTreeMap<&String, &NodeView> = nodes.iter().map(|view| (&view.node.name, view)).collect();
    let every = || {
        nodes
            .iter()
            .filter(|view| session.options.future || !view.node.is_future())
            .map(|view| view.node.name.clone())
            .collect()
    };
    let asked: Vec<String> = asked.filter(|asked| !asked.is_empty()).unwrap_or_else(every);
    if asked.is_empty() {
        session.none("nodes")?;
    }
    for name in &asked {
        match named.get(name) {
            Some(_) if session.options.dump.is_some() => {}
            Some(view) => session.show(&record(view, cluster.now, session.options.details))?,
            None => session.not_found(format_args!("Node {}", Text::from(name.as_str())))?,
        }
    }
    if let Some(syntax) = session.options.dump {
        let found = asked.iter().filter_map(|name| named.get(name));
        json::dump(
            &mut session.out,
            syntax,
            "nodes",
            found.map(|view| json::cluster::node(view, &cluster.policy.cluster)),
            &cluster,
        )?;
    }
    Ok(())
}

/// For the whole machine. A suspended job keeps its memory there, and so still counts.
fn idle_seconds(view: &NodeView, now: Time) -> u64 {
    let has_jobs = view.allocated_cpus > 0 || view.allocated_memory.0 > 0 || view.completing;
    if has_jobs { 0 } else { now.since(view.node.last_busy).as_secs() }
}

fn record(view: &NodeView, now: Time, details: bool) -> Record {
    let mut record = Record::ending("\n\n");
    let node = &view.node;
    let spec = &view.node.spec;
    let features = or_null(Some(node.features().join(",")));
    let (address, port) = address(node);
    row!(record, "NodeName" => node.name, "Arch" => spec.architecture, "CoresPerSocket" => spec.inventory.cores_per_socket);
    let load = view.load.map_or_else(|| "N/A".into(), |load| node_state::load_average(load.hundredths.into()));
    let free = view.load.map_or_else(|| "N/A".into(), |load| load.free_memory.0.to_string());
    row!(record,
        "CPUAlloc" => view.allocated_cpus, "CPUEfctv" => spec.inventory.effective_cpus(), "CPUTot" => spec.inventory.cpus,
        "CPULoad" => load);
    row!(record, "AvailableFeatures" => features);
    row!(record, "ActiveFeatures" => features);
    row!(record, "Gres" => or_null(tres::node_gres(view)));
    record.maybe("GresDrain", details.then_some("N/A"));
    record.maybe("GresUsed", details.then(|| or_null(tres::node_gres_used(view))));
    row!(record,
        "NodeAddr" => address, "NodeHostName" => node.host_name(), "Port" => port,
        "Version" => spec.version);
    row!(record, "OS" => spec.system);
    row!(record,
        "RealMemory" => spec.inventory.memory.0, "AllocMem" => view.allocated_memory.0, "FreeMem" => free,
        "Sockets" => spec.inventory.sockets, "Boards" => 1);
    kept_for_the_system(&mut record, &spec.inventory);
    row!(record,
        "State" => State::of(view).complete(), "ThreadsPerCore" => spec.inventory.threads_per_core,
        "TmpDisk" => spec.inventory.disk.0, "Weight" => node.weight(), 
        "Owner" => view.owner.map_or_else(|| "N/A".into(), |uid| format!("{}({uid})", crate::names::user(uid))),
        "MCS_label" => view.mcs_label.as_deref().unwrap_or("N/A"));
    record.maybe("Partitions", Some(view.partitions.join(",")).filter(|names| !names.is_empty()));
    row!(record, "BootTime" => date(Some(spec.booted)), "SlurmdStartTime" => date(Some(spec.daemon_started)));
    row!(record, "LastBusyTime" => date(Some(node.last_busy)));
    row!(record, "CfgTRES" => Tres::configured([&view.node.spec.inventory]).by_kind());
    row!(record, "AllocTRES" => api::nodes::tres_in_use(view).by_kind());
    row!(record, "CapWatts" => "n/a");
    row!(record, "CurrentWatts" => view.load.and_then(|load| load.watts).unwrap_or(0), "AveWatts" => 0);
    row!(record, "ExtSensorsJoules" => "n/s", "ExtSensorsWatts" => 0, "ExtSensorsTemp" => "n/s");
    row!(record, "Cgroups" => or_null(Some(spec.controllers.join(","))));
    row!(record, "IdleSeconds" => idle_seconds(view, now));
    record.maybe("GresEnforced", hardware::gpu_enforcement(spec));
    layout(&mut record, spec, details);
    record.maybe("ReservationName", view.reservation.as_ref());
    let attributes = node.probes.attributes.iter().map(|found| format!("{}={}", found.name, found.value));
    record.maybe("Attributes", Some(attributes.collect::<Vec<_>>().join(",")).filter(|list| !list.is_empty()));
    record.maybe("StaysAwake", node.probes.vetoes_sleep.as_ref());
    record.maybe("TakesNoJobs", node.probes.vetoes_jobs.as_ref());
    let next = node.reboot.as_ref().map(|reboot| reboot.next);
    record.maybe("NextState", next.filter(|next| *next != model::NextState::Unchanged));
    record.maybe("PowerFailure", node.power.failure.as_ref());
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

fn kept_for_the_system(record: &mut Record, inventory: &Inventory) {
    let keeps_cores = !inventory.system_cpus.is_empty();
    record.maybe("CoreSpecCount", keeps_cores.then(|| hardware::specialised_cores(inventory)));
    record.also("CPUSpecList", keeps_cores.then_some(&inventory.system_cpus));
    record.also("MemSpecLimit", Some(inventory.system_memory.0).filter(|megabytes| *megabytes > 0));
}

/// Where the node is in the network, and where its CPUs and devices are in it.
fn layout(record: &mut Record, spec: &NodeSpec, details: bool) {
    let known = |text: String| Some(text).filter(|text| !text.is_empty());
    let inventory = &spec.inventory;
    let domains = Vec::from_iter(inventory.domains().iter().map(ToString::to_string));
    record.maybe("NumaDomains", (domains.len() > 1).then_some(domains.len()));
    record.also("NumaCPUs", (domains.len() > 1).then(|| domains.join(";")));
    record.maybe("Switches", known(spec.network.switches.join(".")));
    record.also("Block", spec.network.block.as_ref());
    for device in inventory.devices.iter().filter(|_| details) {
        row!(record, "Device" => format!("{}{}", device.name, device.index));
        record.also("Memory", Some(device.memory).filter(|memory| memory.0 > 0));
        record.also("UUID", known(device.uuid.clone()));
        record.also("Cores", known(hardware::cores_beside(device, inventory).to_string()));
        record.also("Links", known(Vec::from_iter(device.links.iter().map(u32::to_string)).join(",")));
        record.also("Files", known(device.files.join(",")));
        // Last, as it has blanks.
        record.also("Model", known(device.model.clone()));
    }
}

#[cfg(test)]
mod tests {
    use model::Mark;

    use super::*;

    #[test]
    fn a_node_is_idle_since_it_was_last_busy_unless_it_has_a_job() {
        let mut view = NodeView::default();
        view.node.last_busy = Time(1500);
        assert_eq!(idle_seconds(&view, Time(9000)), 7);
        view.allocated_cpus = 1;
        assert_eq!(idle_seconds(&view, Time(9000)), 0);
    }

    #[test]
    fn a_node_shows_what_it_keeps_for_the_system_and_in_detail_its_devices() {
        let mut view = NodeView::default();
        let gpu = model::Device {
            name: "gpu".into(),
            model: "NVIDIA H100".into(),
            memory: model::Megabytes(81_920),
            uuid: "GPU-a".into(),
            cpus: model::IndexSet::counted(8, 8),
            links: vec![0, 18],
            ..model::Device::default()
        };
        view.node.spec.inventory = Inventory {
            cpus: 16,
            sockets: 2,
            cores_per_socket: 4,
            threads_per_core: 2,
            system_cpus: model::IndexSet::counted(14, 2),
            system_memory: model::Megabytes(500),
            devices: vec![gpu],
            ..Inventory::default()
        };
        let text = record(&view, Time(0), true).text(false);
        for expected in [
            " CPUEfctv=14 CPUTot=16 ",
            "\n   CoreSpecCount=1 CPUSpecList=14-15 MemSpecLimit=500\n",
            "\n   NumaDomains=2 NumaCPUs=0-7;8-15\n",
            "\n   Device=gpu0 Memory=80G UUID=GPU-a Cores=4-7 Links=0,18 Model=NVIDIA H100\n",
        ] {
            assert!(text.contains(expected), "{expected} in {text}");
        }
        assert!(!record(&view, Time(0), false).text(false).contains("Device="));
    }

    #[test]
    fn a_node_shows_its_cgroups_and_both_of_its_reasons() {
        let mut view = NodeView::default();
        view.node.spec.address = "[::1]:7000".into();
        view.node.spec.controllers = vec!["cgroup".into(), "memory".into()];
        view.node.mark = Some(Mark { reason: "bad\ndisk".into(), ..Mark::default() });
        view.node.fault = Some(Mark { reason: "no helper".into(), ..Mark::default() });
        let text = record(&view, Time(0), false).text(false);
        for expected in [
            "NodeAddr=::1 ",
            " Port=7000 ",
            "\n   Cgroups=cgroup,memory\n   IdleSeconds=0\n   Reason=bad\\ndisk [",
            "Fault=no helper [",
        ] {
            assert!(text.contains(expected), "{expected} in {text}");
        }
    }
}
