//! What the facts mean, and what to do about them.

use config::Service;
use model::Node;
use model::grammar::hostlist;

use super::devices::{self, Enforcement};
use super::survey::{Files, Host, Installation, Joining, Reach, Survey};
use crate::admin::ineffective;
use crate::admin::settings::APPLY;

const CONNECT: &str = "sudo snap connect stokehold:helper stokehold-helper:helper";
const JOIN: &str = "sudo snap set stokehold join=TOKEN  # from `stokehold token --role ROLE` on the controller";
const ELSEWHERE: &str = "stokehold doctor  # on the controller's host";
/// The refusals that another token mends, by the words that they open with.
const TOKEN_FAULTS: [&str; 8] = [
    "expired:",
    "used:",
    "revoked:",
    "unknown token:",
    "wrong role:",
    "wrong cluster:",
    "not a member:",
    "name taken:",
];
const ONE_MACHINE: &str = "sudo snap set stokehold snap.mode=all";

pub struct Finding {
    pub subject: &'static str,
    pub said: String,
    /// A command. None if all is well.
    pub fix: Option<String>,
}

fn well(subject: &'static str, said: impl Into<String>) -> Finding {
    Finding { subject, said: said.into(), fix: None }
}

fn fault(subject: &'static str, said: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { subject, said: said.into(), fix: Some(fix.into()) }
}

pub fn of(survey: &Survey) -> Vec<Finding> {
    let (host, mut findings) = match &survey.installation {
        Installation::Plain => (None, vec![well("mode", "without snapd")]),
        Installation::Absent => {
            let said = "the snap stokehold is not installed, and STOKEHOLD_SOCKET names no cluster of `stokehold dev`";
            return vec![fault("snap", said, "sudo snap install --dangerous stokehold.snap")];
        }
        Installation::Dev => (None, vec![well("mode", "dev")]),
        Installation::Snap(host) => (Some(host), on_host(host)),
    };
    findings.extend(joining(&survey.joining, host));
    findings.extend(survey.reach.iter().flat_map(|reach| in_cluster(reach, host, survey)));
    findings.extend(survey.refused.iter().map(|api::RefusedJoin { name, address, cause, .. }| {
        let said = format!("{} at {address} is being refused: {cause}", name.as_deref().unwrap_or("a host"));
        fault("hosts", said, "stokehold doctor  # on that host")
    }));
    findings
}

/// A host's services mostly say the same, and that is said once.
fn joining(all: &[Joining], host: Option<&Host>) -> Vec<Finding> {
    let is_first = |(at, each): &(usize, &Joining)| all[..*at].iter().all(|earlier| earlier.said != each.said);
    let judge = |(_, Joining { service, is_well, said }): (usize, &Joining)| {
        let fix = match host {
            _ if *is_well => return well("join", said),
            _ if said.contains("clock offset") => "sudo timedatectl set-ntp true  # here and on the controller",
            Some(_) if said.contains("name taken") => "sudo snap set stokehold compute.name=NAME",
            _ if !TOKEN_FAULTS.iter().any(|kind| said.contains(kind)) => ELSEWHERE,
            Some(_) => JOIN,
            None => "stokehold token --role ROLE  # on the controller; then set `join` here, and restart the daemons",
        };
        fault("join", format!("{service}: {said}"), fix)
    };
    all.iter().enumerate().filter(is_first).map(judge).collect()
}

fn on_host(host: &Host) -> Vec<Finding> {
    let mut findings = vec![if host.mode.is_none() {
        fault("mode", "snap.mode is none, so nothing runs", ONE_MACHINE)
    } else {
        well("mode", &host.mode_text)
    }];
    findings.extend(match &host.files {
        Files::Unread => None,
        Files::Applied => Some(well("settings", "config.d is valid and applied")),
        Files::Changed => Some(fault("settings", "config.d has changed since it was applied", APPLY)),
        Files::Faulty(cause) => Some(fault("settings", cause, format!("{APPLY}  # once the file is mended"))),
    });
    if let Some(cause) = &host.snapd_fault {
        findings.push(fault("services", format!("snapd cannot be asked: {cause}"), "sudo systemctl restart snapd"));
        return findings;
    }
    findings.extend(services(host));
    findings.push(match (host.helper_installed, host.helper_active) {
        (false, _) => fault(
            "helper",
            "the snap stokehold-helper is not installed, so there are no commands and no job can start",
            "sudo snap install --dangerous --classic stokehold-helper.snap",
        ),
        (true, Some(false)) => fault("helper", "it is not running", "sudo snap start --enable stokehold-helper"),
        (true, Some(true)) => well("helper", "running"),
        (true, None) => well("helper", "installed"),
    });
    findings.push(if host.connected {
        well("connection", "stokehold:helper is connected")
    } else {
        fault("connection", "stokehold:helper is not connected", CONNECT)
    });
    findings.extend(host.foreign.iter().map(|path| {
        let fix = format!("sudo mv {path} {path}.old && sudo snap restart stokehold-helper");
        fault("commands", format!("{path} is not Stokehold's, and was left as it is"), fix)
    }));
    if host.mode.offers_node() && !host.unified_cgroups {
        let said = "/sys/fs/cgroup is not cgroup v2, so jobs get no kernel limits";
        let fix = "sudo reboot  # once systemd.unified_cgroup_hierarchy=1 is on the kernel's command line";
        findings.push(fault("cgroups", said, fix));
    }
    findings
}

fn services(host: &Host) -> Vec<Finding> {
    let judge = |(service, status): &(Service, config::snap::ServiceStatus)| {
        let (said, verb) = match (host.mode.runs(*service), status.enabled, status.active) {
            (true, true, true) | (false, _, false) => return None,
            (true, _, false) => {
                (format!("is not running; `sudo snap logs stokehold.{service}` may say why"), "start --enable")
            }
            (true, false, true) => ("will not start at the next boot".into(), "start --enable"),
            (false, _, true) => ("is running, though snap.mode does not name it".into(), "stop --disable"),
        };
        Some(fault("services", format!("{service} {said}"), format!("sudo snap {verb} stokehold.{service}")))
    };
    let mut findings: Vec<_> = host.services.iter().filter_map(judge).collect();
    if findings.is_empty() && !host.mode.is_none() {
        let names: Vec<_> = Service::ALL.into_iter().filter(|each| host.mode.runs(*each)).map(Service::name).collect();
        findings.push(well("services", names.join(", ")));
    }
    findings
}

fn in_cluster(reach: &Reach, host: Option<&Host>, survey: &Survey) -> Vec<Finding> {
    let joins = !survey.joining.is_empty();
    let is_plain = matches!(survey.installation, Installation::Plain);
    let restart = |service: Service| match host {
        Some(_) => format!("sudo snap restart stokehold.{service}"),
        None if is_plain => format!("stokehold-daemon {service} ...  # its log says what went wrong"),
        None => "stokehold dev --dir DIR  # DIR/log says what went wrong".to_owned(),
    };
    let with_role =
        |host: &Host, role| format!("sudo snap set stokehold snap.mode={},{role}", host.mode_text.replace(' ', ""));
    let lacking = |service| host.filter(|host| !host.mode.runs(service));
    let (cluster, nodes) = match reach {
        Reach::NoGateway(cause) => {
            return vec![fault("gateway", format!("it does not answer: {cause}"), restart(Service::Gateway))];
        }
        Reach::NoController { address, cause } => {
            let said = format!("it does not answer at {address}: {cause}");
            return vec![match lacking(Service::Controller) {
                None => fault("controller", said, restart(Service::Controller)),
                Some(_) if joins => fault("controller", said, ELSEWHERE),
                Some(_) => {
                    fault("controller", format!("{said}. This mode has it elsewhere, and `join` is not set"), JOIN)
                }
            }];
        }
        Reach::Cluster(cluster, nodes) => (cluster, nodes),
    };
    let mut findings = vec![match &cluster.storage_fault {
        None => well("controller", format!("cluster {}, on {}", cluster.policy.cluster, cluster.controller_host)),
        Some(cause) => fault("controller", format!("it refuses changes: {cause}"), "df -h  # and make room"),
    }];
    findings.push(if cluster.accounts_connected {
        well("accounts", "dbd follows the controller")
    } else {
        let fix = lacking(Service::Dbd).map_or_else(|| restart(Service::Dbd), |host| with_role(host, "dbd"));
        fault("accounts", "dbd is not connected, so sacct cannot answer", fix)
    });
    findings
        .extend(ineffective::settings(cluster, nodes.iter()).into_iter().map(|it| fault(it.subject, it.said, it.fix)));
    match host {
        // Without the snap it is not known which of the nodes is this host.
        None if is_plain => {}
        None => findings
            .extend(nodes.iter().map(|node| of_node(node, restart(Service::Compute), restart(Service::Compute)))),
        Some(host) if !host.mode.offers_node() => {}
        Some(host) => match nodes.iter().find(|node| node.name == host.node_name) {
            None => findings.push(fault(
                "node",
                format!("{} has not registered", host.node_name),
                restart(Service::Compute),
            )),
            Some(node) => {
                let helper = if host.connected { "sudo snap restart stokehold-helper" } else { CONNECT };
                findings.push(of_node(node, restart(Service::Compute), helper.into()));
                findings.extend(
                    (host.unified_cgroups && node.fault.is_none() && node.lost.is_none()).then(|| cgroups(node)),
                );
            }
        },
    }
    let is_here = |node: &&Node| host.is_none_or(|host| host.mode.offers_node() && node.name == host.node_name);
    findings.extend(of_devices(nodes.iter().filter(is_here), &survey.installation));
    findings
}

/// Nodes that are alike are named together.
fn of_devices<'a>(nodes: impl Iterator<Item = &'a Node> + Clone, installation: &Installation) -> Vec<Finding> {
    let mut findings = Vec::new();
    for enforcement in [Enforcement::Enforced, Enforcement::NoKernelSupport, Enforcement::NoFiles] {
        let alike = nodes.clone().filter(|node| devices::enforcement(node) == Some(enforcement));
        let names = hostlist::compress(alike.map(|node| &node.name));
        if !names.is_empty() {
            findings.push(of_enforcement(enforcement, &names, installation));
        }
    }
    findings
}

fn of_enforcement(enforcement: Enforcement, nodes: &str, installation: &Installation) -> Finding {
    match enforcement {
        Enforcement::Enforced => well("devices", format!("enforced on {nodes}: a job can open only its own")),
        Enforcement::NoKernelSupport => {
            let said = format!(
                "not enforced on {nodes}, so a job can open any GPU: the helper needs root outside a user namespace, \
                 and Linux 5.14 with cgroup v2 and CONFIG_CGROUP_BPF"
            );
            let fix = match installation {
                Installation::Snap(_) => "sudo snap logs -n=all stokehold-helper  # for the cause; then restart it",
                Installation::Dev => "sudo stokehold dev --dir DIR  # DIR/log/helper.log has the cause",
                _ => "sudo stokehold-helper ...  # on those nodes; its log has the cause",
            };
            fault("devices", said, fix)
        }
        Enforcement::NoFiles => {
            let said = format!("not enforced on {nodes}, where GPUs are declared and their files are not known");
            let setting = "'compute.gres-files=gpu:/dev/nvidia[0-N]'";
            match installation {
                // Dev mode is there to declare what the machine lacks.
                Installation::Dev => well("devices", said),
                Installation::Snap(_) => fault("devices", said, format!("sudo snap set stokehold {setting}")),
                _ => fault("devices", said, format!("stokehold-daemon compute --set {setting} ...  # on those nodes")),
            }
        }
    }
}

fn of_node(node: &Node, if_lost: String, if_faulty: String) -> Finding {
    let name = &node.name;
    match (node.lost, &node.fault, &node.mark) {
        (Some(_), ..) => fault("node", format!("{name} is not connected to the controller"), if_lost),
        (_, Some(own), _) => fault("node", format!("{name} takes no jobs: {}", own.reason), if_faulty),
        (.., Some(mark)) => {
            let fix = format!("sudo scontrol update NodeName={name} State=RESUME");
            fault("node", format!("{name} takes no jobs: {}", mark.reason), fix)
        }
        _ => {
            well("node", format!("{name} offers {} CPUs and {}", node.spec.inventory.cpus, node.spec.inventory.memory))
        }
    }
}

fn cgroups(node: &Node) -> Finding {
    let has = |name: &&str| node.spec.controllers.iter().any(|controller| controller == name);
    match ["memory", "cpuset"].into_iter().find(|name| !has(name)) {
        None => well("cgroups", "version 2, with memory and cpuset"),
        Some(name) => {
            let said = format!("jobs get no {name} controller; `sudo snap logs stokehold-helper` may say why");
            let fix =
                format!("sudo snap restart stokehold-helper  # once /sys/fs/cgroup/cgroup.controllers has {name}");
            fault("cgroups", said, fix)
        }
    }
}
