//! `gres.conf`. `slurm.conf` says how many devices a node offers; this file adds their types, files, cores and links.

use std::collections::{BTreeMap, BTreeSet};

use model::Gres;
use model::grammar::gres::{self, SHARD};
use model::grammar::hostlist;

use super::devices::{self, Device, Mismatch, Offered};
use super::node_settings::NodeSetting;
use super::nodes::NODES;
use super::{Import, NO_SETTING, Pair, Severity, is_any};

/// The most of one name that a node's lines may describe one by one, as in Slurm.
const DEVICES: usize = 1024;

#[derive(Default)]
pub struct GresConf {
    lines: Vec<Line>,
    /// The lines that name no node.
    everywhere: Vec<usize>,
    by_node: BTreeMap<String, Vec<usize>>,
    /// The lines about something that a node in `slurm.conf` offers.
    used: BTreeSet<usize>,
}

#[derive(Clone)]
struct Line {
    name: Pair,
    kind: Option<Pair>,
    count: Option<Pair>,
    /// `File` names a device with each path, and `MultipleFiles` one with all.
    files: Option<Pair>,
    cores: Option<Pair>,
    links: Option<Pair>,
}

/// A setting that has a value for each device.
struct Property {
    key: &'static str,
    source: fn(&Device) -> Option<&Pair>,
    value: fn(&[Device]) -> Result<String, Mismatch>,
}

const PROPERTIES: [Property; 3] = [
    Property {
        key: "gres-files",
        source: |device| Some(&device.source).filter(|_| !device.files.is_empty()),
        value: devices::files,
    },
    Property { key: "gres-cores", source: |device| device.cores.as_ref(), value: devices::cores },
    Property { key: "gres-links", source: |device| device.links.as_ref(), value: devices::links },
];

#[derive(Debug, thiserror::Error)]
enum LineError {
    #[error("it is not a list of files such as /dev/nvidia[0-3]")]
    Files,
    #[error("a node may have 1 to {DEVICES} devices of one name that have files, cores or links")]
    Count,
}

impl Line {
    /// What it says of each device, beyond the type.
    fn details(&self) -> impl Iterator<Item = &Pair> {
        [&self.files, &self.cores, &self.links].into_iter().flatten()
    }

    /// None if it only counts them.
    fn devices(&self) -> Result<Vec<Device>, LineError> {
        let Some(source) = self.details().next() else { return Ok(Vec::new()) };
        let files = match &self.files {
            Some(pair) => {
                let paths = hostlist::expand(&pair.value).map_err(|_| LineError::Files)?;
                if pair.is("File") { paths.into_iter().map(|path| vec![path]).collect() } else { vec![paths] }
            }
            None => {
                let count = self.count.as_ref().map_or(Ok(1), |pair| pair.value.parse());
                vec![Vec::new(); count.ok().filter(|count| *count <= DEVICES).ok_or(LineError::Count)?]
            }
        };
        if !(1..=DEVICES).contains(&files.len()) {
            return Err(LineError::Count);
        }
        let device = |files| Device {
            kind: self.kind.as_ref().map(|pair| pair.value.clone()),
            files,
            source: source.clone(),
            cores: self.cores.clone(),
            links: self.links.clone(),
        };
        Ok(files.into_iter().map(device).collect())
    }
}

impl Import {
    pub(super) fn read_gres(&mut self, lines: Vec<Vec<Pair>>) {
        let mut named = 0;
        for mut pairs in lines {
            pairs.retain(|pair| !pair.value.is_empty());
            let find = |keys: &[&str]| pairs.iter().rfind(|pair| is_any(&pair.key, keys)).cloned();
            for pair in pairs.iter() {
                self.list_unless_read(pair, find(&["Name"]).is_some());
            }
            if let [only] = &pairs[..]
                && only.is("NodeName")
            {
                self.lose(only, "its line has no Name");
            }
            let Some(name) = find(&["Name"]) else { continue };
            let index = self.gres.lines.len();
            match find(&["NodeName"]).map(|pair| (hostlist::expand(&pair.value), pair)) {
                None => self.gres.everywhere.push(index),
                Some((Ok(nodes), _)) if named + nodes.len() <= NODES => {
                    named += nodes.len();
                    for node in nodes {
                        self.gres.by_node.entry(node).or_default().push(index);
                    }
                }
                Some((outcome, pair)) => {
                    self.lose(&pair, outcome.map_or_else(|error| error.to_string(), |_| "too many nodes".into()));
                    continue;
                }
            }
            self.gres.lines.push(Line {
                name,
                kind: find(&["Type"]),
                count: find(&["Count"]),
                files: find(&["File", "MultipleFiles"]),
                // The second is the first's older name.
                cores: find(&["Cores", "CPUs"]),
                links: find(&["Links"]),
            });
        }
    }

    fn list_unless_read(&mut self, pair: &Pair, has_name: bool) {
        match pair.key.to_ascii_lowercase().as_str() {
            "nodename" | "name" => {}
            "type" | "file" | "multiplefiles" | "cores" | "cpus" | "links" if has_name => {}
            "type" | "file" | "multiplefiles" | "cores" | "cpus" | "links" => self.lose(pair, "its line has no Name"),
            "count" => self.note(Severity::Needless, pair, "a node offers as many as its Gres in slurm.conf says"),
            "autodetect" if is_any(&pair.value, &["nvml", "nvidia", "rsmi", "off"]) => {
                self.note(Severity::Needless, pair, "a node detects whatever its settings do not say of its GPUs")
            }
            "autodetect" => self.lose(pair, "only NVIDIA's and AMD's GPUs are detected; set compute.gres-files"),
            "flags" => {
                for flag in pair.value.split(',') {
                    self.list_flag(&Pair { value: flag.to_owned(), ..pair.clone() });
                }
            }
            _ => self.lose(pair, NO_SETTING),
        }
    }

    fn list_flag(&mut self, flag: &Pair) {
        let why = match flag.value.to_ascii_lowercase().as_str() {
            "countonly" => "it is counted here too",
            "all_sharing" => "every GPU has shards",
            "nvidia_gpu_env" | "amd_gpu_env" => "a node finds its GPUs' maker unless compute.gpu-maker names it",
            _ => return self.lose(flag, NO_SETTING),
        };
        self.note(Severity::Needless, flag, why);
    }

    /// Parts the nodes of one line of `slurm.conf` by what they offer, once `gres.conf` has been laid over their
    /// `Gres`.
    pub(super) fn by_devices(&mut self, names: Vec<String>, offer: &Pair) -> Vec<(Vec<String>, Vec<NodeSetting>)> {
        let Ok(offered) = gres::list::<Gres>(&offer.value) else {
            // It is listed when the settings refuse it.
            return vec![(names, vec![NodeSetting::new("gres", &offer.value, offer)])];
        };
        let offered = self.as_shared_here(offered, offer);
        let mut by_lines: BTreeMap<Vec<usize>, Vec<String>> = BTreeMap::new();
        for name in names {
            by_lines.entry(self.gres.by_node.get(&name).cloned().unwrap_or_default()).or_default().push(name);
        }
        let mut groups: Vec<(Vec<String>, Vec<NodeSetting>)> = Vec::new();
        for (own, names) in by_lines {
            let settings = self.device_settings(&offered, offer, &[&self.gres.everywhere[..], &own].concat());
            let is_same = |known: &[NodeSetting]| {
                known.len() == settings.len() && known.iter().zip(&settings).all(|(a, b)| a.says_the_same_as(b))
            };
            match groups.iter_mut().find(|(_, known)| is_same(known)) {
                Some((known, _)) => known.extend(names),
                None => groups.push((names, settings)),
            }
        }
        groups
    }

    /// Without MPS, and with all shards as one count.
    fn as_shared_here(&mut self, mut offered: Vec<Gres>, offer: &Pair) -> Vec<Gres> {
        let part = |gres: &Gres| Pair { value: gres.to_string(), ..offer.clone() };
        for mps in offered.extract_if(.., |gres| gres.name == "mps") {
            self.lose(&part(&mps), "jobs share a GPU as shards: add shard:COUNT to compute.gres");
        }
        let mut count = 0_u32;
        for shards in offered.extract_if(.., |gres| gres.name == SHARD) {
            if shards.kind.is_some() {
                self.note(Severity::Changed, &part(&shards), "shards have no type, and are spread over all GPUs");
            }
            count = count.saturating_add(shards.count);
        }
        offered.push(Gres { name: SHARD.into(), kind: None, count });
        offered.retain(|gres| gres.count > 0);
        offered
    }

    /// For a node to which the lines with these indices apply.
    fn device_settings(&mut self, offered: &[Gres], offer: &Pair, indices: &[usize]) -> Vec<NodeSetting> {
        let mut counts: Vec<Gres> = Vec::new();
        let mut settings = Vec::new();
        for Gres { name, .. } in offered {
            if counts.iter().any(|gres| gres.name == *name) {
                continue;
            }
            let wanted: Vec<Gres> = offered.iter().filter(|gres| gres.name == *name).cloned().collect();
            let lines = self.lines_about(name, indices);
            let devices = if name == SHARD { self.list_shards(&lines) } else { self.described(&wanted, &lines) };
            self.add_properties(name, &devices, &mut settings);
            counts.extend(if devices.is_empty() { wanted } else { devices::counts(name, &devices) });
        }
        let list: Vec<String> = counts.iter().map(Gres::to_string).collect();
        let list = if list.is_empty() { "none".into() } else { list.join(",") };
        settings.insert(0, NodeSetting::new("gres", list, offer));
        settings
    }

    fn lines_about(&mut self, name: &str, indices: &[usize]) -> Vec<Line> {
        let mut lines = Vec::new();
        for &index in indices {
            if self.gres.lines[index].name.value.eq_ignore_ascii_case(name) {
                self.gres.used.insert(index);
                lines.push(self.gres.lines[index].clone());
            }
        }
        lines
    }

    /// They are no devices of their own.
    fn list_shards(&mut self, lines: &[Line]) -> Vec<Device> {
        for pair in lines.iter().flat_map(|line| line.details().chain(&line.kind)) {
            self.note(Severity::Changed, pair, "shards are spread evenly over all of a node's GPUs");
        }
        Vec::new()
    }

    /// A node's devices of one name. None where they are only counted, or the lines do not fit `wanted`.
    fn described(&mut self, wanted: &[Gres], lines: &[Line]) -> Vec<Device> {
        let mut described = Vec::new();
        for line in lines {
            match line.devices() {
                Ok(devices) if devices.is_empty() => self.list_unused_type(line, wanted),
                Ok(devices) if described.len() + devices.len() <= DEVICES => described.extend(devices),
                Ok(_) => self.lose_details(line, &LineError::Count),
                Err(error) => self.lose_details(line, &error),
            }
        }
        if described.is_empty() {
            return described;
        }
        match devices::offer(wanted, described) {
            Ok(Offered { devices, left_over }) => {
                for device in left_over {
                    self.note(Severity::Changed, &device.source, "the node offers only as many as slurm.conf gives it");
                }
                devices
            }
            Err(mismatch) => {
                for line in lines {
                    self.lose_details(line, &mismatch);
                    self.list_unused_type(line, wanted);
                }
                Vec::new()
            }
        }
    }

    fn lose_details(&mut self, line: &Line, why: &impl std::fmt::Display) {
        for pair in line.details() {
            self.lose(pair, why);
        }
    }

    fn list_unused_type(&mut self, line: &Line, wanted: &[Gres]) {
        let Some(pair) = &line.kind else { return };
        let kind = Some(devices::as_offered(&pair.value, wanted));
        if wanted.iter().all(|gres| gres.kind != kind) {
            self.lose(pair, "give this type in compute.gres");
        }
    }

    /// One setting has the values of all of a node's resources, each after its name.
    fn add_properties(&mut self, name: &str, devices: &[Device], settings: &mut Vec<NodeSetting>) {
        for property in &PROPERTIES {
            let sources: Vec<&Pair> = devices.iter().filter_map(property.source).collect();
            let Some(first) = sources.first() else { continue };
            match ((property.value)(devices), settings.iter_mut().find(|setting| setting.key == property.key)) {
                (Ok(value), Some(setting)) => setting.value += &format!(";{name}:{value}"),
                (Ok(value), None) => settings.push(NodeSetting::new(property.key, format!("{name}:{value}"), first)),
                (Err(mismatch), _) => {
                    for source in sources {
                        self.lose(source, &mismatch);
                    }
                }
            }
        }
    }

    pub(super) fn dismiss_unused_gres(&mut self) {
        let GresConf { lines, used, .. } = std::mem::take(&mut self.gres);
        for (_, line) in lines.iter().enumerate().filter(|(index, _)| !used.contains(index)) {
            self.lose(&line.name, "no node's Gres in slurm.conf carries it over; a node still detects its GPUs");
        }
    }
}
