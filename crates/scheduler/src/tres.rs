//! Trackable resources, by the names that limits and usage know them by.

use std::collections::BTreeMap;

use model::{Job, License, Share};

use crate::index::shifted;

pub const BILLING: &str = "billing";
pub const NODE: &str = "node";
pub const MEMORY: &str = "mem";
pub const CPU: &str = "cpu";

/// What some jobs have. A job is billed for its CPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts {
    cpus: u64,
    memory: u64,
    nodes: u64,
    /// None is zero.
    others: BTreeMap<String, u64>,
}

impl Amounts {
    pub fn of(shares: &[Share], licenses: &[License]) -> Self {
        let mut amounts = Self { nodes: shares.len() as u64, ..Self::default() };
        for share in shares {
            amounts.cpus += share.cpus.len();
            amounts.memory = amounts.memory.wrapping_add(share.memory.0);
            for gres in &share.gres {
                amounts.shift_other(&gres_name(&gres.name, None), gres.indices.len(), true);
                if let Some(kind) = &gres.kind {
                    amounts.shift_other(&gres_name(&gres.name, Some(kind)), gres.indices.len(), true);
                }
            }
        }
        for license in licenses {
            amounts.shift_other(&Self::license(license), license.count.into(), true);
        }
        amounts
    }

    /// For amounts that are known without a placement.
    pub fn new(cpus: u64, memory: u64, nodes: u64, licenses: &[License]) -> Self {
        Self { cpus, memory, nodes, ..Self::of(&[], licenses) }
    }

    /// Raises a resource other than CPUs, memory and nodes to at least that count.
    pub fn raise(&mut self, name: &str, count: u64) {
        self.shift_other(name, count.saturating_sub(self.get(name)), true);
    }

    pub fn of_job(job: &Job) -> Self {
        Self::of(job.shares(), &job.spec.resources.licenses)
    }

    pub fn license(license: &License) -> String {
        format!("license/{}", license.name.to_ascii_lowercase())
    }

    pub fn get(&self, name: &str) -> u64 {
        match name {
            CPU | BILLING => self.cpus,
            MEMORY => self.memory,
            NODE => self.nodes,
            _ => self.others.get(name).copied().unwrap_or(0),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        let usual = [(CPU, self.cpus), (MEMORY, self.memory), (NODE, self.nodes), (BILLING, self.cpus)];
        usual.into_iter().chain(self.others.iter().map(|(name, count)| (name.as_str(), *count)))
    }

    /// Adds `other`, or takes away what was added.
    pub fn shift(&mut self, other: &Self, present: bool) {
        for (sum, part) in
            [(&mut self.cpus, other.cpus), (&mut self.memory, other.memory), (&mut self.nodes, other.nodes)]
        {
            *sum = shifted(*sum, part, present);
        }
        for (name, count) in &other.others {
            self.shift_other(name, *count, present);
        }
    }

    fn shift_other(&mut self, name: &str, count: u64, present: bool) {
        match shifted(self.get(name), count, present) {
            0 => self.others.remove(name),
            sum => self.others.insert(name.to_owned(), sum),
        };
    }
}

/// `gres/gpu`, or with a kind `gres/gpu:a100`.
pub fn gres_name(name: &str, kind: Option<&str>) -> String {
    let name = match kind {
        Some(kind) => format!("gres/{name}:{kind}"),
        None => format!("gres/{name}"),
    };
    name.to_ascii_lowercase()
}

/// Resources multiplied by the seconds for which they were had.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Used {
    pub seconds: BTreeMap<String, f64>,
    pub wall_seconds: f64,
}

impl Used {
    pub fn get(&self, name: &str) -> f64 {
        self.seconds.get(name).copied().unwrap_or(0.0)
    }

    fn add_one(&mut self, name: &str, seconds: f64) {
        match self.seconds.get_mut(name) {
            Some(sum) => *sum += seconds,
            None => {
                self.seconds.insert(name.to_owned(), seconds);
            }
        }
    }

    pub fn run(&mut self, amounts: &Amounts, seconds: f64, factor: f64) {
        for (name, count) in amounts.iter() {
            self.add_one(name, count as f64 * seconds * factor);
        }
        self.wall_seconds += seconds;
    }

    pub fn add(&mut self, other: &Self) {
        for (name, seconds) in &other.seconds {
            self.add_one(name, *seconds);
        }
        self.wall_seconds += other.wall_seconds;
    }

    /// Also makes what is below zero nothing.
    pub fn scale(&mut self, factor: f64) {
        for seconds in self.seconds.values_mut().chain([&mut self.wall_seconds]) {
            *seconds = (*seconds * factor).max(0.0);
        }
    }
}

impl From<&Used> for model::Consumption {
    fn from(used: &Used) -> Self {
        let amounts =
            used.seconds.iter().map(|(tres, seconds)| model::Amount { tres: tres.clone(), seconds: *seconds });
        Self { amounts: amounts.collect(), wall_seconds: used.wall_seconds }
    }
}

impl From<model::Consumption> for Used {
    fn from(stored: model::Consumption) -> Self {
        let seconds = stored.amounts.into_iter().map(|amount| (amount.tres, amount.seconds)).collect();
        Self { seconds, wall_seconds: stored.wall_seconds }
    }
}
