//! What a dev cluster consists of: its settings, its addresses, its files and its processes.

use std::ffi::OsStr;
use std::fs::File;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use api::SOCKET_VARIABLE;
use backon::{BlockingRetryable, ConstantBuilder};
use config::{Layers, Origin, Service, Settings};
use transport::{Authority, Role};

use super::folder::{self, CONFIG, Folder};
use super::{Options, node_settings};
use crate::error::{Doing, Error};

/// What makes the processes one cluster, or one node differ from the next.
pub const RESERVED: [&str; 5] = ["snap.mode", "join", "compute.name", "compute.listen", "compute.address"];
/// The nodes share one host, so none of them owns its CPUs or its GPUs, and they are the same on any machine.
const HARDWARE: [(&str, &str); 4] = [
    ("compute.bind-cpus", "false"),
    ("compute.sockets", "1"),
    ("compute.threads-per-core", "1"),
    ("compute.detect-gpus", "false"),
];
/// Nothing leaves the host, and no real machine has to be waited for.
const POWER: [(&str, &str); 4] = [
    ("power.wake-address", "none"),
    ("power.wake-via", "127.0.0.1:9"),
    ("power.suspend-timeout", "2"),
    ("power.resume-timeout", "20"),
];
/// The compute daemon that delivers jobs' outputs and runs the controller's programs. It is no node.
const SITE: &str = "site";
const STEP: &str = "libexec/stokehold-step";
const SETTINGS: &str = "state/settings";
/// In `state`: the settings that the user gave, for a backup.
pub const CHOSEN: &str = "chosen.yaml";
/// Relative to `state`, where the processes run, since a socket's name cannot be long.
const HELPER_SOCKET: &str = "helper.sock";

pub struct Node {
    pub name: String,
    pub address: String,
    /// Each as `KEY=VALUE`, over the cluster's.
    settings: Vec<String>,
}

pub struct Plan {
    pub nodes: Vec<Node>,
    layers: Layers,
    settings: Settings,
    /// The folder of this executable and its three siblings.
    programs: PathBuf,
}

impl Plan {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let programs = std::env::current_exe().doing("find this program")?.with_file_name("");
        for name in ["stokehold", "stokehold-step", "stokehold-helper"] {
            if !programs.join(name).exists() {
                return Err(Error::Missing(programs.join(name)));
            }
        }
        let (controller, addresses) = free_addresses(options.nodes)?;
        let mut layers = layers(options, &controller)?;
        // So that `stokehold config` shows one that is in use. Each node is given its own.
        if let Some(first) = addresses.first() {
            layers.set("compute.listen", first, &Origin::Dev)?;
        }
        let settings = layers.settings()?;
        let names: Vec<String> = (1..=options.nodes).map(|number| format!("node{number}")).collect();
        let own_settings = node_settings::of_each(&names, &options.set_node, &layers)?;
        let nodes = names.into_iter().zip(addresses).zip(own_settings);
        let nodes = nodes.map(|((name, address), settings)| Node { name, address, settings });
        Ok(Self { nodes: nodes.collect(), settings, layers, programs })
    }

    /// Writes everything that the processes and the users need.
    pub fn install(&self, folder: &Folder) -> Result<(), Error> {
        folder.clear("bin");
        folder.clear("run");
        self.install_programs(folder)?;
        self.write_settings(folder)?;
        self.issue_certificates(folder)
    }

    fn install_programs(&self, folder: &Folder) -> Result<(), Error> {
        for (program, copy) in [("stokehold", "bin/stokehold"), ("stokehold-step", STEP)] {
            let path = self.programs.join(program);
            folder.put(copy, 0o755, File::open(&path).doing(format_args!("read {}", path.display()))?)?;
        }
        for command in cli::COMMANDS {
            let link = folder.path("bin").join(command.name);
            std::os::unix::fs::symlink("stokehold", &link).doing(format_args!("make {}", link.display()))?;
        }
        // `stokehold backup` and `stokehold dev` look for it beside themselves. It is a link, so that it finds its
        // siblings.
        let daemon = folder.path("bin/stokehold-daemon");
        let linked = std::os::unix::fs::symlink(self.programs.join("stokehold-daemon"), &daemon);
        linked.doing(format_args!("make {}", daemon.display()))
    }

    fn write_settings(&self, folder: &Folder) -> Result<(), Error> {
        folder.put("env", 0o644, &environment_script(folder)[..])?;
        folder.put(&format!("run/{}", config::snap::TABLE), 0o644, config::table::render(&self.layers).as_bytes())?;
        folder::make(&folder.path(SETTINGS), 0o700)?;
        folder.put(&format!("{SETTINGS}/effective.yaml"), 0o600, self.layers.document(None).as_bytes())?;
        folder.put(&format!("state/{CHOSEN}"), 0o600, self.layers.chosen(|_| true).as_bytes())
    }

    fn issue_certificates(&self, folder: &Folder) -> Result<(), Error> {
        let state = |name: &str| {
            let path = folder.path("state").join(name);
            folder::make(&path, 0o700).map(|()| path)
        };
        let authority = Authority::open_or_create(&state("controller")?)?;
        let host = nix::unistd::gethostname().doing("read the host's name")?;
        for (name, role) in [("controller", Role::Controller), ("dbd", Role::Dbd), ("gateway", Role::Login)] {
            authority.issue(&state(name)?, role, &host.to_string_lossy())?;
        }
        authority.issue(&state(SITE)?, Role::Compute, &host.to_string_lossy())?;
        for node in &self.nodes {
            authority.issue(&state(&node.name)?, Role::Compute, &node.name)?;
        }
        Ok(())
    }

    /// Each process by the name of its pid file. Those that the others dial come first.
    pub fn processes(&self, folder: &Folder) -> Vec<(String, Command)> {
        let daemon = |verb: &str, name: &str| {
            let mut command = Command::new(self.programs.join("stokehold-daemon"));
            command.arg(verb).arg("--state").arg(folder.path("state").join(name));
            command.arg("--config").arg(folder.path(SETTINGS));
            (name.to_owned(), command)
        };
        let mut helper = self.helper(folder);
        helper.arg("--step").arg(folder.path(STEP)).arg("--listen").arg(HELPER_SOCKET);
        helper.arg("--allow-system-users");
        let mut gateway = daemon("gateway", "gateway");
        gateway.1.arg("--socket").arg(folder.gateway_socket());
        let mut all =
            vec![daemon("controller", "controller"), ("helper".into(), helper), daemon("dbd", "dbd"), gateway];
        let settings_of =
            |node: &Node| [node.settings.clone(), vec![format!("compute.listen={}", node.address)]].concat();
        let nodes = self.nodes.iter().map(|node| (node.name.as_str(), settings_of(node)));
        // The nodes share an address, so each takes the next port.
        let first = self.settings.metrics.address(Service::Compute).map(|address| u32::from(address.port()));
        let mut metrics_ports = first.into_iter().flat_map(|first| first..);
        for (name, settings) in nodes.chain([(SITE, vec!["snap.mode=controller".to_owned()])]) {
            let (name, mut node) = daemon("compute", name);
            node.args(metrics_ports.next().map(|port| format!("--set=metrics.compute-port={port}")));
            node.args(settings.iter().map(|setting| format!("--set={setting}")));
            node.arg("--socket").arg(folder.path(format!("run/{name}.sock")));
            node.arg("--gateway-socket").arg(folder.gateway_socket()).arg("--helper").arg(HELPER_SOCKET);
            all.push((name, node));
        }
        all
    }

    pub fn helper(&self, folder: &Folder) -> Command {
        let mut command = Command::new(self.programs.join("stokehold-helper"));
        command.arg("--run").arg(folder.path("state/helper")).arg("--work").arg(folder.path("work"));
        command.env("STOKEHOLD_LOG", self.settings.log_level);
        command
    }
}

fn layers(options: &Options, controller: &str) -> Result<Layers, Error> {
    let mut layers = Layers::default();
    layers.add_partition("batch", &Origin::Dev)?;
    layers.set("controller.listen", controller, &Origin::Dev)?;
    for (key, value) in HARDWARE.into_iter().chain(POWER) {
        layers.set(key, value, &Origin::Dev)?;
    }
    add_users_settings(&mut layers, options)?;
    if let Some(key) = RESERVED.into_iter().find(|key| *layers.origin(key) != Origin::Default) {
        return Err(Error::Reserved { origin: layers.origin(key).clone(), key });
    }
    if layers.settings()?.site.node_program.is_some() {
        return Err(Error::PowersDown(layers.origin("power.node-program").clone()));
    }
    if node_settings::implies_detection(&layers)? {
        layers.set("compute.detect-gpus", "true", &Origin::Dev)?;
    }
    layers.set("snap.mode", "all", &Origin::Dev)?;
    let uid = rustix::process::geteuid();
    if !uid.is_root() {
        let others = layers.settings()?.controller.administrators;
        let all: Vec<String> =
            others.iter().map(|other| other.0).chain([uid.as_raw()]).map(|uid| uid.to_string()).collect();
        layers.set("controller.administrators", &all.join(","), &Origin::Dev)?;
    }
    Ok(layers)
}

/// Each overrides those before it.
fn add_users_settings(layers: &mut Layers, options: &Options) -> Result<(), Error> {
    // What is wrong with DIR itself is better said when it is claimed.
    if let Some(dir) = options.dir.as_ref().filter(|dir| dir.is_dir()) {
        layers.add_folder(&dir.join(CONFIG))?;
    }
    for file in &options.config {
        layers.add_file(file, &Origin::File(file.clone()))?;
    }
    for assignment in &options.set {
        layers.assign(assignment, &Origin::Option("--set"))?;
    }
    if let Some(cpus) = &options.cpus {
        layers.set("compute.cpus", cpus, &Origin::Option("--cpus"))?;
    }
    if let Some(memory) = &options.memory {
        layers.set("compute.memory", memory, &Origin::Option("--memory"))?;
    }
    Ok(())
}

/// For the controller, and for each node. A daemon must get its address back after a restart: these are on a loopback
/// address of the cluster's own, and outgoing connections take their ports on 127.0.0.1.
fn free_addresses(nodes: u16) -> Result<(String, Vec<String>), Error> {
    let choose = || {
        let [x, y, z, high, low] = ipc::random::bytes()?;
        let ip = Ipv4Addr::new(127, x % 254 + 1, y, z % 254 + 1);
        let first = 10_000 + u16::from_be_bytes([high, low]) % 20_000;
        let probe = |port| TcpListener::bind(SocketAddrV4::new(ip, port)).map(|_| format!("{ip}:{port}"));
        Ok::<_, std::io::Error>((probe(first)?, (first + 1..=first + nodes).map(probe).collect::<Result<_, _>>()?))
    };
    let at_once = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(20);
    choose.retry(at_once).call().doing("listen on a loopback address")
}

/// For `. DIR/env`.
fn environment_script(folder: &Folder) -> Vec<u8> {
    let bin = quoted(folder.path("bin").as_os_str());
    let socket = quoted(folder.gateway_socket().as_os_str());
    [b"export PATH=", &bin[..], b":\"$PATH\"\nexport ", SOCKET_VARIABLE.as_bytes(), b"=", &socket, b"\n"].concat()
}

/// As one word of a shell's.
pub fn quoted(word: &OsStr) -> Vec<u8> {
    let word = word.as_bytes();
    if word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte)) {
        return word.to_vec();
    }
    [b"'", &word.split(|byte| *byte == b'\'').collect::<Vec<_>>().join(&b"'\\''"[..])[..], b"'"].concat()
}
