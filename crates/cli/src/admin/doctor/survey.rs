//! Gathers the facts. It changes nothing, and works for any user, on the host or inside the strict snap.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use api::{Client, gateway_socket};
use config::snap::ServiceStatus;
use config::{Mode, Service, helper, table};
use model::Node;

use crate::admin::confinement::is_confined;
use crate::admin::{members, settings};

const PATIENCE: Duration = Duration::from_secs(5);

pub enum Installation {
    Absent,
    /// A cluster of `stokehold dev`, where every node is this host's.
    Dev,
    /// Daemons that were started from a file of settings.
    Plain,
    Snap(Host),
}

#[derive(Default)]
pub struct Host {
    pub mode: Mode,
    pub mode_text: String,
    pub node_name: String,
    pub files: Files,
    /// An error if snapd could not be asked.
    pub snapd_fault: Option<String>,
    pub services: Vec<(Service, ServiceStatus)>,
    pub helper_installed: bool,
    /// The strict snap cannot ask about another snap's services.
    pub helper_active: Option<bool>,
    pub connected: bool,
    /// Under `/usr/local`, in the way of ours.
    pub foreign: Vec<String>,
    pub unified_cgroups: bool,
}

/// The state of `config.d`.
#[derive(Default)]
pub enum Files {
    /// Only root can tell.
    #[default]
    Unread,
    Applied,
    Changed,
    Faulty(String),
}

pub enum Reach {
    NoGateway(String),
    NoController { address: String, cause: String },
    Cluster(Box<api::Cluster>, Vec<Node>),
}

/// What a service says of a cluster that it joins.
pub struct Joining {
    pub service: Service,
    pub is_well: bool,
    pub said: String,
}

pub struct Survey {
    pub installation: Installation,
    pub joining: Vec<Joining>,
    /// The hosts that the controller has turned away in the last minute. Only an administrator is told.
    pub refused: Vec<api::RefusedJoin>,
    /// None where there is no point in trying.
    pub reach: Option<Reach>,
}

pub fn take() -> Survey {
    let installation = match settings::applied() {
        Err(_) if !settings::is_snap() && gateway_socket().exists() => Installation::Plain,
        _ if !settings::is_snap() => Installation::Dev,
        Ok(table) => Installation::Snap(host(&table)),
        Err(_) => Installation::Absent,
    };
    let worth_trying = match &installation {
        Installation::Snap(host) => {
            host.services.iter().any(|(each, status)| *each == Service::Gateway && status.active)
        }
        other => !matches!(other, Installation::Absent),
    };
    let runs = |service: &Service| match &installation {
        Installation::Snap(host) => host.mode.runs(*service),
        _ => true,
    };
    let joining: Vec<_> = Service::ALL.into_iter().filter(runs).flat_map(joining).collect();
    let is_outside = joining.iter().any(|each| each.service == Service::Gateway && !each.is_well);
    let reach = (worth_trying && !is_outside).then(reach);
    let refused = if let Some(Reach::Cluster(..)) = reach { refused() } else { Vec::new() };
    Survey { installation, joining, refused, reach }
}

fn joining(service: Service) -> Vec<Joining> {
    let text = std::fs::read_to_string(gateway_socket().with_file_name(config::snap::join_status_file(service)));
    let line = |(word, said): (&str, &str)| Joining { service, is_well: word == "ok", said: said.into() };
    text.unwrap_or_default().lines().filter_map(|line| line.split_once(' ')).map(line).collect()
}

fn refused() -> Vec<api::RefusedJoin> {
    let page =
        members::first_page(&mut Client::at(&gateway_socket()).with_patience(Some(PATIENCE))).unwrap_or_default();
    page.refused.into_iter().filter(|refused| page.now.seconds_since(refused.at) < 60).collect()
}

fn host(applied: &str) -> Host {
    let value = |key| table::value(applied, key).unwrap_or_default();
    let name = Some(value("compute.name")).filter(|name| !name.eq_ignore_ascii_case("auto")).map(str::to_owned);
    let host_name = nix::unistd::gethostname().unwrap_or_default();
    let services = if is_confined() { output("snapctl", &["services"]) } else { output("snap", &["services"]) };
    let status = |name: &str| ServiceStatus::find(services.as_deref().unwrap_or_default(), name);
    let foreign = (!is_confined()).then(|| Path::new(helper::COMMON).join(helper::FOREIGN));
    let foreign = foreign.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
    Host {
        mode: value("snap.mode").parse().unwrap_or_default(),
        mode_text: value("snap.mode").to_owned(),
        node_name: config::Compute { name, ..Default::default() }.node_name(&host_name.to_string_lossy()),
        files: match settings::current() {
            None => Files::Unread,
            Some(Ok(table)) if table == applied => Files::Applied,
            Some(Ok(_)) => Files::Changed,
            Some(Err(error)) => Files::Faulty(error.to_string()),
        },
        services: Service::ALL.map(|service| (service, status(&format!("stokehold.{service}")))).into(),
        helper_installed: Path::new(helper::COMMON).exists(),
        helper_active: (!is_confined()).then(|| status("stokehold-helper.helper").active),
        connected: is_connected(),
        foreign: foreign.lines().map(str::to_owned).collect(),
        unified_cgroups: Path::new("/sys/fs/cgroup/cgroup.controllers").exists(),
        snapd_fault: services.err().map(|error| error.to_string()),
    }
}

fn is_connected() -> bool {
    if is_confined() {
        return output("snapctl", &["is-connected", "helper"]).is_ok();
    }
    let joins =
        |line: &str| line.split_whitespace().skip(1).take(2).eq(["stokehold:helper", "stokehold-helper:helper"]);
    output("snap", &["connections", "stokehold"]).is_ok_and(|table| table.lines().any(joins))
}

/// Why one of snapd's commands gave no answer.
#[derive(Debug, thiserror::Error)]
enum CommandError {
    #[error("cannot run {program}: {cause}")]
    Unstarted { program: &'static str, cause: io::Error },
    #[error("{stderr}")]
    Failed { stderr: String },
}

fn output(program: &'static str, arguments: &[&str]) -> Result<String, CommandError> {
    // Their tables are translated.
    let output =
        Command::new(program).args(arguments).env("LC_ALL", "C").env("LANG", "C").env_remove("LANGUAGE").output();
    let output = output.map_err(|cause| CommandError::Unstarted { program, cause })?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(CommandError::Failed { stderr: text(&output.stderr) })
    }
}

fn reach() -> Reach {
    let mut client = Client::at(&gateway_socket()).with_patience(Some(PATIENCE));
    let status = match client.status() {
        Ok(status) => status,
        Err(api::Error::NoGateway { path, source }) => {
            return Reach::NoGateway(format!("{}: {source}", path.display()));
        }
        Err(error) => return Reach::NoGateway(error.to_string()),
    };
    match client.cluster().and_then(|cluster| Ok((cluster, client.nodes()?))) {
        Ok((cluster, nodes)) => Reach::Cluster(cluster.into(), nodes.into_iter().map(|view| view.node).collect()),
        Err(error) => Reach::NoController {
            address: status.controller_address,
            cause: status.fault.unwrap_or_else(|| error.to_string()),
        },
    }
}
