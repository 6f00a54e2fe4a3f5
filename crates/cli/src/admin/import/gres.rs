//! `gres.conf`. `slurm.conf` says how many devices a node offers; this file adds their types, and which device is
//! which.
//!
//! Here a node's devices are numbered from 0 in the order of `compute.gres`, so the file decides that order.

use std::collections::{BTreeMap, BTreeSet};

use model::Gres;
use model::grammar::gres::{self, GPU};
use model::grammar::hostlist;

use super::nodes::NODES;
use super::{Import, NO_SETTING, Pair, Severity, is_any};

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
    file: Option<Pair>,
}

impl Import {
    pub(super) fn read_gres(&mut self, lines: Vec<Vec<Pair>>) {
        let mut named = 0;
        for pairs in lines {
            let find = |key| pairs.iter().find(|pair| pair.is(key)).cloned();
            for pair in pairs.iter() {
                self.list_unless_read(pair);
            }
            let Some(name) = find("Name") else {
                for pair in [find("Type"), find("File")].into_iter().flatten() {
                    self.lose(&pair, "its line has no Name");
                }
                continue;
            };
            let index = self.gres.lines.len();
            match find("NodeName").map(|pair| (hostlist::expand(&pair.value), pair)) {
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
            self.gres.lines.push(Line { name, kind: find("Type"), file: find("File") });
        }
    }

    fn list_unless_read(&mut self, pair: &Pair) {
        match pair.key.to_ascii_lowercase().as_str() {
            "nodename" | "name" | "type" | "file" => {}
            "count" => self.note(Severity::Needless, pair, "a node offers as many as its Gres in slurm.conf says"),
            "autodetect" => self.note(Severity::Needless, pair, "a node finds its GPUs unless compute.gres lists them"),
            "flags" if is_any(&pair.value, &["countonly"]) => {
                self.note(Severity::Needless, pair, "it is counted here too")
            }
            "flags" if is_any(&pair.value, &["nvidia_gpu_env", "amd_gpu_env"]) => {
                self.note(Severity::Needless, pair, "a node finds its GPUs' maker unless compute.gpu-maker names it")
            }
            "cores" | "cpus" | "links" => self.lose(pair, "a job's CPUs and devices are chosen apart from each other"),
            _ => self.lose(pair, NO_SETTING),
        }
    }

    /// Parts the nodes of one line of `slurm.conf` by what they offer, once `gres.conf` has been laid over their
    /// `Gres`.
    pub(super) fn by_devices(&mut self, names: Vec<String>, offer: &Pair) -> Vec<(Vec<String>, String)> {
        // It is listed when the settings refuse it.
        let Ok(mut offered) = gres::list::<Gres>(&offer.value) else { return vec![(names, offer.value.clone())] };
        for part in offered.extract_if(.., |gres| is_any(&gres.name, &["mps", "shard"])) {
            self.lose(&Pair { value: part.to_string(), ..offer.clone() }, "a job is given whole GPUs");
        }
        let mut by_lines: BTreeMap<Vec<usize>, Vec<String>> = BTreeMap::new();
        for name in names {
            by_lines.entry(self.gres.by_node.get(&name).cloned().unwrap_or_default()).or_default().push(name);
        }
        let mut groups: Vec<(Vec<String>, String)> = Vec::new();
        for (own, names) in by_lines {
            let list = self.refined(offered.clone(), [&self.gres.everywhere[..], &own].concat());
            match groups.iter_mut().find(|(_, known)| *known == list) {
                Some((known, _)) => known.extend(names),
                None => groups.push((names, list)),
            }
        }
        groups
    }

    /// `compute.gres` for a node to which these lines apply.
    fn refined(&mut self, offered: Vec<Gres>, indices: Vec<usize>) -> String {
        let mut gpu_lines = Vec::new();
        for index in indices {
            let line = self.gres.lines[index].clone();
            if !offered.iter().any(|gres| line.name.value.eq_ignore_ascii_case(&gres.name)) {
                continue;
            }
            self.gres.used.insert(index);
            if is_any(&line.name.value, &[GPU]) {
                gpu_lines.push(line);
                continue;
            }
            for pair in [line.kind, line.file].into_iter().flatten() {
                self.lose(&pair, "anything but a GPU is only counted, as its Gres in slurm.conf says");
            }
        }
        let (mut gpus, others): (Vec<Gres>, Vec<Gres>) = offered.into_iter().partition(|gres| gres.name == GPU);
        // Without files the cards are detected, and slurm.conf says all that can be known here.
        if gpu_lines.iter().any(|line| line.file.is_some()) {
            match in_device_order(&gpus, &gpu_lines) {
                Ok(ordered) => gpus = ordered,
                Err(why) => {
                    for file in gpu_lines.iter().flat_map(|line| &line.file) {
                        self.lose(file, &why);
                    }
                }
            }
        }
        for kind in gpu_lines.iter().flat_map(|line| &line.kind) {
            if !gpus
                .iter()
                .flat_map(|gpu| &gpu.kind)
                .any(|known| known.eq_ignore_ascii_case(&as_offered(&kind.value, &gpus)))
            {
                self.lose(kind, "give this type in compute.gres");
            }
        }
        let list: Vec<String> = gpus.iter().chain(&others).map(Gres::to_string).collect();
        if list.is_empty() { "none".into() } else { list.join(",") }
    }

    pub(super) fn dismiss_unused_gres(&mut self) {
        let GresConf { lines, used, .. } = std::mem::take(&mut self.gres);
        for (_, line) in lines.iter().enumerate().filter(|(index, _)| !used.contains(index)) {
            self.lose(&line.name, "no node's Gres in slurm.conf carries it over; a node still detects its GPUs");
        }
    }
}

/// Why `compute.gres` cannot say which GPU is which.
#[derive(Debug, thiserror::Error)]
enum OrderError {
    #[error("a node's GPUs are numbered from 0 with no gap, so jobs may be given other cards than these")]
    Unnumbered,
    #[error("slurm.conf gives the node another number of GPUs, and that is what it offers")]
    OtherCount,
    #[error("GPUs of one type must have neighbouring numbers, or jobs are given the wrong type")]
    MixedTypes,
}

/// The GPUs of each type, in the order of their device files.
fn in_device_order(offered: &[Gres], lines: &[Line]) -> Result<Vec<Gres>, OrderError> {
    let only_kind = if let [only] = offered { only.kind.clone() } else { None };
    let mut kinds = BTreeMap::new();
    for line in lines {
        let kind = line.kind.as_ref().map(|pair| as_offered(&pair.value, offered)).or_else(|| only_kind.clone());
        let Some(file) = &line.file else { continue };
        for number in device_numbers(&file.value).ok_or(OrderError::Unnumbered)? {
            kinds.insert(number, kind.clone());
        }
    }
    if !kinds.keys().copied().eq(0..kinds.len()) {
        return Err(OrderError::Unnumbered);
    }
    if offered.iter().map(|gres| gres.count as usize).sum::<usize>() != kinds.len() {
        return Err(OrderError::OtherCount);
    }
    if kinds.values().all(Option::is_none) {
        return Ok(offered.to_vec());
    }
    let mut runs: Vec<Gres> = Vec::new();
    for kind in kinds.into_values() {
        match runs.iter().position(|run| run.kind == kind) {
            Some(at) if at + 1 == runs.len() => runs[at].count += 1,
            Some(_) => return Err(OrderError::MixedTypes),
            None => runs.push(Gres { name: GPU.into(), kind, count: 1 }),
        }
    }
    Ok(runs)
}

/// Jobs ask for a type as `slurm.conf` spells it, which may be in another case or only a part of the whole name.
fn as_offered(kind: &str, offered: &[Gres]) -> String {
    let known = offered.iter().flat_map(|gres| &gres.kind);
    let within = known.filter(|known| kind.to_lowercase().contains(&known.to_lowercase()));
    within.max_by_key(|known| known.len()).map_or(kind, String::as_str).to_owned()
}

/// Of `/dev/nvidia[0-3]`, or of AMD's `/dev/dri/renderD[128-131]`, which count from 128.
fn device_numbers(files: &str) -> Option<Vec<usize>> {
    let names = hostlist::expand(&files.replace('/', "_")).ok()?;
    let number = |name: &String| {
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let first = if stem.ends_with("renderD") { 128 } else { 0 };
        name[stem.len()..].parse::<usize>().ok()?.checked_sub(first)
    };
    names.iter().map(number).collect()
}
