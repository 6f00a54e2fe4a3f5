//! AMD's GPUs, from the topology of its compute driver and from sysfs, which tell all that there is to know.

use std::path::{Path, PathBuf};

use launch::HostGpu;
use model::{GpuProcess, Megabytes};

use crate::files::{device_file, names, near_cpus, number, numbered, pci_devices, property, text};

const DRIVER: &str = "sys/devices/virtual/kfd/kfd";
/// The `type` of a link.
const XGMI: u64 = 11;

pub struct Card {
    pub gpu: HostGpu,
    /// The driver's own.
    id: u64,
    node: u32,
    /// Its folder on the PCI bus.
    device: PathBuf,
    /// The driver's folder for each process.
    processes: PathBuf,
}

impl Card {
    /// In percent, at this moment.
    pub fn utilisation(&self) -> Option<u32> {
        number(&self.device.join("gpu_busy_percent"))?.try_into().ok()
    }

    pub fn used_bytes(&self) -> Option<u64> {
        number(&self.device.join("mem_info_vram_used"))
    }

    /// Those that hold some of its memory. The driver does not say how busy each keeps it.
    pub fn processes(&self) -> Vec<GpuProcess> {
        let process = |pid: u32| {
            let used_bytes = number(&self.processes.join(format!("{pid}/vram_{}", self.id)))?;
            (used_bytes > 0).then_some(GpuProcess { pid, utilisation: None, used_bytes })
        };
        numbered(&self.processes, "").into_iter().filter_map(process).collect()
    }
}

pub fn has_driver(root: &Path) -> bool {
    root.join(DRIVER).exists()
}

/// In the order of their addresses.
pub fn survey(root: &Path) -> Vec<Card> {
    let mut cards: Vec<Card> = nodes(root).filter_map(|node| describe(root, node)).collect();
    cards.sort_by(|left, right| left.gpu.address.cmp(&right.gpu.address));
    let all: Vec<(u32, HostGpu)> = cards.iter().map(|card| (card.node, card.gpu.clone())).collect();
    for card in &mut cards {
        let linked = xgmi_nodes(root, card.node);
        let peers = all.iter().filter(|(node, _)| linked.contains(&u64::from(*node)));
        card.gpu.peers = peers.map(|(_, peer)| peer.address.clone()).collect();
        // The partitions of one card may all have its id, which then names none of them.
        if all.iter().any(|(node, other)| *node != card.node && other.uuid == card.gpu.uuid) {
            card.gpu.uuid.clear();
        }
    }
    cards
}

fn folder(root: &Path, node: u32) -> PathBuf {
    root.join(DRIVER).join(format!("topology/nodes/{node}"))
}

/// They are numbered from 0, and a confined snap may not list them.
fn nodes(root: &Path) -> impl Iterator<Item = u32> {
    (0..).take_while(move |node| folder(root, *node).exists())
}

fn describe(root: &Path, node: u32) -> Option<Card> {
    // The CPUs are listed there too, with an id of 0.
    let id = number(&folder(root, node).join("gpu_id")).filter(|id| *id != 0)?;
    let properties = text(&folder(root, node).join("properties"));
    let property = |key| property(&properties, key);
    let address = match property("location_id") {
        Some(location) => pci_address(property("domain").unwrap_or(0), location),
        None => format!("kfd node {node}"),
    };
    let device = pci_devices(root).join(&address);
    let render = property("drm_render_minor").map(|minor| device_file(root, &format!("dri/renderD{minor}")));
    let displays = numbered(&device.join("drm"), "card").into_iter();
    let displays = displays.map(|minor| device_file(root, &format!("dri/card{minor}")));
    let product = Some(text(&device.join("product_name"))).filter(|name| !name.is_empty());
    let gpu = HostGpu {
        is_amd: true,
        model: product.or(property("gfx_target_version").map(architecture)).unwrap_or_default(),
        memory: Megabytes(memory_bytes(root, node, &device).unwrap_or(0) >> 20),
        uuid: property("unique_id").filter(|id| *id != 0).map(|id| format!("GPU-{id:016x}")).unwrap_or_default(),
        files: render.into_iter().chain(displays.filter(|file| Path::new(file).exists())).collect(),
        cpus: near_cpus(root, &address),
        address,
        ..HostGpu::default()
    };
    Some(Card { gpu, id, node, device, processes: root.join(DRIVER).join("proc") })
}

/// `location` holds the bus in 8 bits, the device in 5 and the function in 3.
fn pci_address(domain: u64, location: u64) -> String {
    format!("{domain:04x}:{:02x}:{:02x}.{}", location >> 8 & 0xff, location >> 3 & 0x1f, location & 7)
}

/// `AMD gfx90a` for 90010.
fn architecture(version: u64) -> String {
    format!("AMD gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100)
}

/// A partition of a card is no device on the bus, and has only its bank.
fn memory_bytes(root: &Path, node: u32, device: &Path) -> Option<u64> {
    let bank = text(&folder(root, node).join("mem_banks/0/properties"));
    property(&bank, "size_in_bytes").or_else(|| number(&device.join("mem_info_vram_total")))
}

fn xgmi_nodes(root: &Path, node: u32) -> Vec<u64> {
    let links = folder(root, node).join("io_links");
    let links = names(&links).into_iter().map(|name| text(&links.join(name).join("properties")));
    links.filter(|link| property(link, "type") == Some(XGMI)).filter_map(|link| property(&link, "node_to")).collect()
}
