//! `compute.*`: the host as a node.

use model::environment::GpuMaker;
use model::{Gres, Megabytes, ParseError, limits};

use super::{AUTO, Kind, Row, row, weight};
use crate::Service;
use crate::value::{self, address, distinct, flag, number, seconds, unless};

const COMPUTE_PORT: u16 = 7818;

/// What is None is detected.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Compute {
    pub name: Option<String>,
    pub listen: String,
    pub address: Option<String>,
    pub cpus: Option<u32>,
    pub memory: Option<Megabytes>,
    pub gres: Option<Vec<Gres>>,
    pub gpu_maker: Option<GpuMaker>,
    pub features: Vec<String>,
    pub weight: u32,
    pub bind_cpus: bool,
    pub unkillable_seconds: u32,
}

impl Compute {
    pub fn node_name(&self, host_name: &str) -> String {
        let short_host_name = host_name.split('.').next().unwrap_or_default();
        self.name.as_deref().unwrap_or(short_host_name).to_owned()
    }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("compute.name", Kind::Name => AUTO, [Service::Compute],
        "The node's name, and the one that any host joins under. `auto` is the host's name, up to its first dot.",
        Once |text| compute.name = unless(AUTO, text, value::host)?),
    row!("compute.listen", Kind::Address => "0.0.0.0:7818", [Service::Compute],
        "Where the node listens for the streams of `srun`.",
        Once |text| compute.listen = address(text, COMPUTE_PORT)?),
    row!("compute.address", Kind::Address => AUTO, [Service::Compute],
        "Where other hosts dial the node. `auto` is `compute.listen`, or if that is every address, the one that \
         the controller sees it come from.",
        Once |text| compute.address = unless(AUTO, text, |text| address(text, COMPUTE_PORT))?),
    row!("compute.cpus", Kind::Number => AUTO, [Service::Compute],
        "The CPUs that the node offers. `auto` detects them.",
        Once |text| compute.cpus = unless(AUTO, text, |text| number(text, 1..=limits::NODE_UNITS.into(), "CPUs"))?),
    row!("compute.memory", Kind::Size => AUTO, [Service::Compute],
        "The memory that the node offers. `auto` detects it.",
        Once |text| compute.memory = unless(AUTO, text, memory)?),
    row!("compute.gres", Kind::List => AUTO, [Service::Compute],
        "The node's generic resources, such as `gpu:a100:4`, or `none`. `auto` detects GPUs.",
        Once |text| compute.gres = unless(AUTO, text, resources)?),
    row!("compute.gpu-maker", Kind::Name => AUTO, [Service::Compute],
        "`nvidia` or `amd`: whose variable tells a job its GPUs. `auto` is `amd` only where it finds AMD's and no others.",
        Once |text| compute.gpu_maker = unless(AUTO, text, str::parse)?),
    row!("compute.features", Kind::List => "none", [Service::Compute],
        "The node's features, for `--constraint`.",
        Once |text| compute.features = distinct(text, value::feature, String::clone)?),
    row!("compute.weight", Kind::Number => "1", [Service::Compute],
        "Nodes of lower weight are used first.",
        Once |text| compute.weight = weight(text)?),
    row!("compute.bind-cpus", Kind::Flag => "true", [Service::Compute],
        "Whether a job is kept to the CPUs that it was given.",
        Once |text| compute.bind_cpus = flag(text)?),
    row!("compute.unkillable-timeout", Kind::Seconds => "60", [Service::Compute],
        "How long a job's process may outlive its KILL before the node is drained. A large one is slow to free its memory.",
        Once |text| compute.unkillable_seconds = seconds(text, 1)?),
];

pub(super) fn memory(text: &str) -> Result<Megabytes, ParseError> {
    let Megabytes(size) = text.parse()?;
    value::within(text, size, 1..=limits::MEGABYTES, "megabytes").map(Megabytes)
}

pub(super) fn resources(text: &str) -> Result<Vec<Gres>, ParseError> {
    let one = |text: &str| {
        let gres: Gres = text.parse()?;
        value::within::<u32>(text, gres.count.into(), 1..=limits::NODE_UNITS.into(), "devices")?;
        Ok(gres)
    };
    distinct(text, one, |gres| (gres.name.clone(), gres.kind.clone()))
}
