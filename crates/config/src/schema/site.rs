//! The site's own programs, power saving and mail.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use data_encoding::HEXLOWER_PERMISSIVE;
use model::{
    CloudNodes, DeclaredHardware, HardwareError, Inventory, NodePricing, NodeSpec, ParseError, PowerPolicy, limits,
};

use super::{AUTO, Kind, Row, hardware, nodes, row, weight};
use crate::Service::{Compute, Controller};
use crate::value::{self, distinct, list, seconds, unless};

const NONE: &str = "none";
const UNLIMITED: &str = "unlimited";
/// Where Wake-on-LAN packets usually go.
const DISCARD_PORT: u16 = 9;

const POOL_KEYS: &str = "one of cpus=, sockets=, threads-per-core=, memory=, tmp-disk=, gres=, switches=, block=, \
                         features=, arch=, weight= and price=";

/// A program and its arguments.
type CommandLine = Vec<String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Site {
    pub user: Option<String>,
    pub timeout_seconds: u32,
    pub prolog: Option<CommandLine>,
    pub epilog: Option<CommandLine>,
    pub task_prolog: Option<CommandLine>,
    pub task_epilog: Option<CommandLine>,
    pub reboot_program: Option<CommandLine>,
    pub reboots: model::RebootPolicy,
    pub controller_prolog: Option<CommandLine>,
    pub controller_epilog: Option<CommandLine>,
    pub health_check: Option<CommandLine>,
    pub health_interval_seconds: u32,
    pub checks_only_idle: bool,
    pub probes: Vec<PathBuf>,
    pub probe_interval_seconds: u32,
    pub check_timeout_seconds: u32,
    power: PowerPolicy,
    pub suspend_program: Option<CommandLine>,
    pub resume_program: Option<CommandLine>,
    /// None: all that are due.
    pub nodes_per_call: Option<u32>,
    pub node_program: Option<CommandLine>,
    /// None: detected.
    pub wake_address: Option<Option<[u8; 6]>>,
    pub wake_via: Vec<SocketAddr>,
    pub mail_program: Option<CommandLine>,
    pub mail_domain: Option<String>,
}

impl Site {
    pub fn power(&self) -> PowerPolicy {
        PowerPolicy {
            has_suspend_program: self.suspend_program.is_some(),
            has_resume_program: self.resume_program.is_some(),
            ..self.power.clone()
        }
    }

    pub(crate) fn has_unwakeable_pools(&self) -> bool {
        !self.power.pools.is_empty() && self.resume_program.is_none()
    }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("site.user", Kind::Text => AUTO, [Compute],
        "Whom site programs run as: a name in `/etc/passwd`, or `UID:GID`. Never root. `auto` is `stokehold-site`.",
        Once |text| site.user = unless(AUTO, text, user)?),
    row!("site.prolog", Kind::Path => NONE, [Compute],
        "Runs on each of a job's nodes before the job. If it fails, the node is drained and the job requeued.",
        Once |text| site.prolog = unless(NONE, text, program)?),
    row!("site.epilog", Kind::Path => NONE, [Compute],
        "Runs on each of a job's nodes after the job. If it fails, the node is drained.",
        Once |text| site.epilog = unless(NONE, text, program)?),
    row!("site.task-prolog", Kind::Path => NONE, [Compute],
        "Runs as the user before each task and batch script, which obey its `export`, `unset` and `print` lines.",
        Once |text| site.task_prolog = unless(NONE, text, program)?),
    row!("site.task-epilog", Kind::Path => NONE, [Compute],
        "Runs as the user after each, for five seconds at most.",
        Once |text| site.task_epilog = unless(NONE, text, program)?),
    row!("site.reboot-program", Kind::Path => NONE, [Compute],
        "Reboots the node for `scontrol reboot`, such as `/usr/bin/sudo /usr/sbin/reboot`.",
        Once |text| site.reboot_program = unless(NONE, text, program)?),
    row!("site.timeout", Kind::Seconds => "300", [Controller, Compute],
        "How long a prolog, an epilog, the mail program or a program that powers a node down may take.",
        Once |text| site.timeout_seconds = seconds(text, 1)?),
    row!("site.health-check", Kind::Path => NONE, [Compute],
        "The node is drained for as long as this program fails, with its output as the reason.",
        Once |text| site.health_check = unless(NONE, text, program)?),
    row!("site.health-interval", Kind::Seconds => "60", [Compute],
        "The pause between health checks.",
        Once |text| site.health_interval_seconds = seconds(text, 1)?),
    row!("site.health-idle-only", Kind::Flag => "false", [Compute],
        "Whether a health check is passed over while the node has a job.",
        Once |text| site.checks_only_idle = value::flag(text)?),
    row!("site.probes", Kind::List => NONE, [Compute],
        "Programs whose `Key=value` lines become the node's attributes, features and vetoes.",
        Once |text| site.probes = distinct(text, |text| path(text).map(PathBuf::from), PathBuf::clone)?),
    row!("site.probe-interval", Kind::Seconds => "60", [Compute],
        "The pause between the runs of each probe.",
        Once |text| site.probe_interval_seconds = seconds(text, 1)?),
    row!("site.check-timeout", Kind::Seconds => "60", [Compute],
        "How long the health check, a probe or the GPUs' driver may take.",
        Once |text| site.check_timeout_seconds = seconds(text, 1)?),

    row!("reboot.at-once", Kind::Number => UNLIMITED, [Controller],
        "How many nodes `scontrol reboot` may have out of service together.",
        Once |text| site.reboots.at_once = unless(UNLIMITED, text, node_count)?),
    row!("reboot.timeout", Kind::Seconds => "15m", [Controller],
        "How long a node may take to be back from a reboot.",
        Once |text| site.reboots.timeout_seconds = seconds(text, 1)?),
    row!("power.idle-after", Kind::Seconds => "never", [Controller],
        "How long a node is idle before it is powered down, such as `1h`.",
        Once |text| site.power.idle_after_seconds = unless("never", text, |text| seconds(text, 1))?),
    row!("power.keep-awake", Kind::Hosts => NONE, [Controller],
        "Nodes that are never powered down. The controller's own host never is.",
        Once |text| site.power.keep_awake = nodes(text)?.names),
    row!("power.suspend-program", Kind::Path => NONE, [Controller],
        "Runs on the controller's host with a node's name, to power that node down.",
        Once |text| site.suspend_program = unless(NONE, text, program)?),
    row!("power.resume-program", Kind::Path => NONE, [Controller],
        "Runs on the controller's host with a node's name, to wake that node. Without it, Wake-on-LAN is used.",
        Once |text| site.resume_program = unless(NONE, text, program)?),
    row!("power.nodes-per-call", Kind::Number => "1", [Controller],
        "How many nodes one run of those two programs may be given, as a host list.",
        Once |text| site.nodes_per_call = unless(UNLIMITED, text, node_count)?),
    row!("power.suspend-timeout", Kind::Seconds => "30", [Controller],
        "How long a node takes to power down. It is not woken before that.",
        Once |text| site.power.suspend_seconds = seconds(text, 0)?),
    row!("power.resume-timeout", Kind::Seconds => "300", [Controller],
        "How long a node may take to wake, before another is tried.",
        Once |text| site.power.resume_seconds = seconds(text, 1)?),
    row!("power.pools", Kind::Text => NONE, [Controller],
        "Nodes that count as asleep before they have joined, such as `cloud[1-8] cpus=4 memory=15G`. `;` parts pools.",
        Once |text| site.power.pools = unless(NONE, text, pools)?.unwrap_or_default()),
    row!("power.wake-via", Kind::List => "255.255.255.255:9", [Controller],
        "Where Wake-on-LAN packets are sent: IP addresses, such as each subnet's broadcast address, with or without a port.",
        Once |text| site.wake_via = list(text, destination)?),
    row!("power.node-program", Kind::Path => NONE, [Compute],
        "Runs on the node to power it down, in place of `power.suspend-program`.",
        Once |text| site.node_program = unless(NONE, text, program)?),
    row!("power.wake-address", Kind::Text => AUTO, [Compute],
        "The node's hardware address for Wake-on-LAN, or `none`. `auto` is its first Ethernet card with a cable in.",
        Once |text| site.wake_address = unless(AUTO, text, |text| unless(NONE, text, hardware_address))?),

    row!("mail.program", Kind::Path => NONE, [Controller],
        "Sends the mail of `--mail-type`. It runs on the controller's host, with `-s SUBJECT ADDRESS`.",
        Once |text| site.mail_program = unless(NONE, text, program)?),
    row!("mail.domain", Kind::Name => NONE, [Controller],
        "Added to an address that has no `@`.",
        Once |text| site.mail_domain = unless(NONE, text, value::host)?),
];

fn node_count(text: &str) -> Result<u32, ParseError> {
    value::number(text, 1..=u32::MAX.into(), "nodes")
}

fn path(text: &str) -> Result<String, ParseError> {
    if text.starts_with('/') && !text.contains('\0') {
        Ok(text.to_owned())
    } else {
        Err(ParseError::malformed(text, "a program's absolute path, or `none`"))
    }
}

/// No shell reads it: blanks separate the arguments, and nothing quotes them.
pub(super) fn program(text: &str) -> Result<CommandLine, ParseError> {
    Ok(path(text)?.split_whitespace().map(str::to_owned).collect())
}

fn user(text: &str) -> Result<String, ParseError> {
    let is_id = |id: &str| id.parse::<u32>().is_ok_and(|id| id != 0 && id != u32::MAX);
    let is_ordinary = match text.split_once(':') {
        Some((uid, gid)) => is_id(uid) && is_id(gid),
        None => model::grammar::is_name(text) && text != "root" && text.parse::<u32>() != Ok(0),
    };
    if is_ordinary {
        Ok(text.to_owned())
    } else {
        Err(ParseError::malformed(text, "an account other than root, by its name or as UID:GID"))
    }
}

fn hardware_address(text: &str) -> Result<[u8; 6], ParseError> {
    let malformed = || ParseError::malformed(text, "a hardware address such as 52:54:00:ab:cd:ef");
    let pairs: Vec<&str> = text.split([':', '-']).collect();
    if pairs.iter().any(|pair| pair.len() != 2) {
        return Err(malformed());
    }
    let bytes = HEXLOWER_PERMISSIVE.decode(pairs.concat().as_bytes()).map_err(|_| malformed())?;
    bytes.try_into().map_err(|_| malformed())
}

/// No name, as the controller must not wait for DNS.
fn destination(text: &str) -> Result<SocketAddr, ParseError> {
    let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, DISCARD_PORT)));
    let address = parsed.ok().filter(|address| address.port() != 0);
    address.ok_or_else(|| ParseError::malformed(text, "an IP address such as 10.0.0.255 or 10.0.0.255:9"))
}

fn pools(text: &str) -> Result<Vec<CloudNodes>, ParseError> {
    let descriptions = text.split([';', '\n']).map(str::trim).filter(|text| !text.is_empty());
    let pools: Vec<CloudNodes> = descriptions.map(pool).collect::<Result<_, _>>()?;
    let mut seen = BTreeSet::new();
    for node in pools.iter().flat_map(|pool| &pool.nodes) {
        if !seen.insert(node) {
            return Err(ParseError::malformed(node, "in one pool only"));
        }
    }
    if seen.len() > limits::HOSTS {
        return Err(ParseError::limit(text, limits::HOSTS, "nodes"));
    }
    Ok(pools)
}

fn pool(text: &str) -> Result<CloudNodes, ParseError> {
    let mut words = text.split_whitespace();
    let name = words.next().unwrap_or_default();
    let mut declared = DeclaredHardware::default();
    let mut spec = NodeSpec { weight: 1, architecture: std::env::consts::ARCH.into(), ..NodeSpec::default() };
    for word in words {
        match word.split_once('=').unwrap_or_default() {
            ("cpus", text) => declared.cpus = Some(hardware::count(text, "CPUs")?),
            ("sockets", text) => declared.sockets = Some(hardware::count(text, "sockets")?),
            ("threads-per-core", text) => declared.threads_per_core = Some(hardware::count(text, "threads")?),
            ("memory", text) => declared.memory = Some(hardware::memory(text)?),
            ("tmp-disk", text) => declared.disk = Some(text.parse()?),
            ("gres", text) => declared.gres.listed = hardware::resources(text)?,
            ("switches", text) => spec.network.switches = hardware::switches(text)?,
            ("block", text) => spec.network.block = Some(value::name(text)?),
            ("features", text) => spec.features = distinct(text, value::feature, String::clone)?,
            ("arch", text) => spec.architecture = value::name(text)?.to_ascii_lowercase(),
            ("weight", text) => spec.weight = weight(text)?,
            ("price", text) => spec.pricing = Some(NodePricing { price: Some(text.parse()?), product: None }),
            _ => return Err(ParseError::malformed(word, POOL_KEYS)),
        }
    }
    let (Some(cpus), Some(_)) = (declared.cpus, declared.memory) else {
        return Err(ParseError::malformed(text, "a pool such as `cloud[1-8] cpus=4 memory=15G`"));
    };
    spec.inventory = declared.apply(Inventory { cpus, ..Inventory::default() }).map_err(|error| match error {
        HardwareError::ShardsWithoutGpus => ParseError::malformed(text, "a pool with GPUs, which shards need"),
        _ => ParseError::malformed(text, "a pool whose cpus divide into its sockets and threads-per-core"),
    })?;
    Ok(CloudNodes { name: name.to_owned(), nodes: nodes(name)?.names, spec })
}

#[cfg(test)]
mod tests {
    use crate::{Layers, Origin, Settings};

    fn assigned(assignments: &[&str]) -> Result<Settings, String> {
        let mut layers = Layers::default();
        for assignment in assignments {
            layers.assign(assignment, &Origin::Option("--set")).map_err(|error| error.to_string())?;
        }
        layers.settings().map_err(|error| error.to_string())
    }

    #[test]
    fn pools_and_programs_reach_the_policy() {
        let pools =
            "power.pools=c[1-2] cpus=4 memory=2G features=a,b price=0.5; g1 cpus=8 memory=9000 gres=gpu:1 arch=PPC64LE";
        let settings = assigned(&[pools, "power.resume-program=/bin/up  --fast", "power.idle-after=1h"]).unwrap();
        let power = settings.policy().power;
        assert_eq!((power.idle_after_seconds, power.has_resume_program), (Some(3600), true));
        let sizes: Vec<_> = power.pools.iter().map(|pool| (pool.nodes.len(), pool.spec.inventory.memory.0)).collect();
        assert_eq!(sizes, [(2, 2048), (1, 9000)]);
        let kinds: Vec<_> = power.pools.iter().map(|pool| pool.spec.architecture.as_str()).collect();
        assert_eq!(kinds, [std::env::consts::ARCH, "ppc64le"]);
        assert_eq!(settings.site.resume_program.unwrap(), ["/bin/up", "--fast"]);
    }

    #[test]
    fn a_pool_declares_its_cores_its_disk_and_its_place_in_the_network() {
        let pool = super::pool("c1 cpus=16 sockets=2 threads-per-core=2 memory=9 tmp-disk=1G switches=top/s0 block=b1");
        let model::NodeSpec { inventory, network, .. } = pool.unwrap().spec;
        assert_eq!((inventory.sockets, inventory.cores_per_socket, inventory.disk.0), (2, 4, 1024));
        assert_eq!((network.switches.join("/"), network.block.unwrap()), ("top/s0".into(), "b1".into()));
    }

    #[test]
    fn a_hardware_address_is_six_pairs_of_hex_digits_in_either_case() {
        assert_eq!(super::hardware_address("52:54:00-AB-cd-eF").unwrap(), [0x52, 0x54, 0, 0xab, 0xcd, 0xef]);
        for wrong in ["525400abcdef", "5:254:00:ab:cd:ef", "52:54:00:ab:cd:+f", "52:54:00:ab:cd:ef:01", ""] {
            assert!(super::hardware_address(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn what_could_not_work_is_refused_with_its_cause() {
        for (assignment, cause) in [
            ("site.user=root", "other than root"),
            ("site.user=00", "other than root"),
            ("site.user=5:0", "other than root"),
            ("site.prolog=prolog.sh", "absolute path"),
            ("site.probes=/a,b", "`b` is not a program's absolute path"),
            ("power.wake-address=52:54:00:ab:cd", "a hardware address"),
            ("power.wake-via=head", "an IP address"),
            ("power.pools=c1 cpus=1", "a pool such as"),
            ("power.pools=c1 cpus=3 memory=1 sockets=2", "divide into its sockets"),
            ("power.pools=c1 cpus=1 memory=1 ram=2", "`ram=2` is not one of"),
            ("power.pools=c1 cpus=1 memory=1;c[1-2] cpus=1 memory=1", "`c1` is not in one pool only"),
            ("power.pools=c1 cpus=1 memory=1", "power.resume-program"),
        ] {
            let said = assigned(&[assignment]).unwrap_err();
            assert!(said.contains(cause), "{said}");
        }
    }
}
