//! The devices that `gres.conf` describes one by one, as `compute.gres` and the settings beside it.
//!
//! Here the devices of one type have neighbouring numbers, so a node's may be numbered otherwise than in Slurm. Their
//! files say which is which.

use model::Gres;
use model::grammar::hostlist;

use super::Pair;

#[derive(Clone)]
pub struct Device {
    pub kind: Option<String>,
    pub files: Vec<String>,
    /// The pair that made it a device of its own: that of its files, if it has any.
    pub source: Pair,
    pub cores: Option<Pair>,
    pub links: Option<Pair>,
}

/// Why a node's devices of one name, or one of their properties, cannot be declared.
#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("slurm.conf gives the node {0}, and gres.conf describes fewer of that type; the node detects its GPUs")]
    TooFew(Gres),
    #[error("it must be given for each of the node's devices of this name")]
    NotForAll,
    #[error("each device's Links must have -1 in a place of its own, and a count in those of the others")]
    Links,
}

pub struct Offered {
    /// In the order of their numbers here.
    pub devices: Vec<Device>,
    /// Those for which `slurm.conf` has no room.
    pub left_over: Vec<Device>,
}

/// Fills what `slurm.conf` offers of one name with the devices that have the first files.
pub fn offer(wanted: &[Gres], mut described: Vec<Device>) -> Result<Offered, Mismatch> {
    described.sort_by(|left, right| hostlist::compare(&left.files.join(","), &right.files.join(",")));
    let mut room = wanted.to_vec();
    let mut devices = Vec::new();
    let mut left_over = Vec::new();
    for device in described {
        let kind = device.kind.as_deref().map(|kind| as_offered(kind, wanted));
        let same = room.iter().position(|gres| gres.count > 0 && gres.kind == kind);
        let untyped = || room.iter().position(|gres| gres.count > 0 && (gres.kind.is_none() || kind.is_none()));
        let Some(place) = same.or_else(untyped) else {
            left_over.push(device);
            continue;
        };
        room[place].count -= 1;
        devices.push(Device { kind: room[place].kind.clone().or(kind), ..device });
    }
    if let Some(unfilled) = room.iter().position(|gres| gres.count > 0) {
        return Err(Mismatch::TooFew(wanted[unfilled].clone()));
    }
    let kinds: Vec<_> = devices.iter().map(|device| device.kind.clone()).collect();
    devices.sort_by_cached_key(|device| kinds.iter().position(|kind| *kind == device.kind));
    Ok(Offered { devices, left_over })
}

/// Jobs ask for a type as `slurm.conf` spells it, which may be in another case or only a part of the whole name.
pub fn as_offered(kind: &str, offered: &[Gres]) -> String {
    let known = offered.iter().flat_map(|gres| &gres.kind);
    let within = known.filter(|known| kind.to_lowercase().contains(&known.to_lowercase()));
    within.max_by_key(|known| known.len()).map_or(kind, String::as_str).to_owned()
}

/// For `compute.gres`.
pub fn counts(name: &str, devices: &[Device]) -> Vec<Gres> {
    let entry = |same: &[Device]| Gres { name: name.into(), kind: same[0].kind.clone(), count: same.len() as u32 };
    devices.chunk_by(|left, right| left.kind == right.kind).map(entry).collect()
}

/// For `compute.gres-files`.
pub fn files(devices: &[Device]) -> Result<String, Mismatch> {
    if devices.iter().any(|device| device.files.is_empty()) {
        return Err(Mismatch::NotForAll);
    }
    if devices.iter().all(|device| device.files.len() == 1) {
        return Ok(hostlist::compress(devices.iter().flat_map(|device| &device.files)));
    }
    Ok(devices.iter().map(|device| device.files.join("+")).collect::<Vec<_>>().join(","))
}

/// For `compute.gres-cores`, which spreads a short list evenly over the devices.
pub fn cores(devices: &[Device]) -> Result<String, Mismatch> {
    let lists = devices.iter().map(|device| Some(device.cores.as_ref()?.value.as_str()));
    let mut lists: Vec<&str> = lists.collect::<Option<_>>().ok_or(Mismatch::NotForAll)?;
    let runs: Vec<usize> = lists.chunk_by(|left, right| left == right).map(<[_]>::len).collect();
    if runs.iter().all(|length| *length == runs[0]) {
        lists.dedup();
    }
    Ok(lists.join(";"))
}

/// For `compute.gres-links`. The place of a device's -1 is its number in Slurm, which need not follow its file's.
pub fn links(devices: &[Device]) -> Result<String, Mismatch> {
    let rows = devices.iter().map(|device| Some(device.links.as_ref()?.value.split(',').map(str::trim).collect()));
    let rows: Vec<Vec<&str>> = rows.collect::<Option<_>>().ok_or(Mismatch::NotForAll)?;
    let places = rows.iter().map(|row| row.iter().position(|count| *count == "-1"));
    let places: Vec<usize> = places.collect::<Option<_>>().ok_or(Mismatch::Links)?;
    let mut renumbered = Vec::new();
    for row in rows {
        let counts: Option<Vec<&str>> = places.iter().map(|place| row.get(*place).copied()).collect();
        renumbered.push(counts.ok_or(Mismatch::Links)?.join(","));
    }
    Ok(renumbered.join(";"))
}
