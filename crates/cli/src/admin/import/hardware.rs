//! What a `NodeName` line says of CPUs, memory and disk.

use std::collections::BTreeMap;

use model::{IndexSet, limits};

use super::node_settings::NodeSetting;
use super::{Import, Pair};

/// A whole number, and where it stands.
#[derive(Clone)]
struct Count {
    value: u64,
    source: Pair,
}

impl Count {
    fn setting(&self, key: &'static str) -> NodeSetting {
        NodeSetting::new(key, self.value, &self.source)
    }
}

fn value(count: &Option<Count>) -> Option<u64> {
    count.as_ref().map(|count| count.value)
}

/// Of those that are given. None if none is.
fn product(factors: &[Option<u64>]) -> Option<u64> {
    factors.iter().flatten().copied().reduce(u64::saturating_mul)
}

impl Import {
    /// Takes the pairs that it reads.
    pub(super) fn hardware(&mut self, head: &Pair, pairs: &mut BTreeMap<String, Pair>) -> Vec<NodeSetting> {
        let threads = self.count(pairs, "threadspercore");
        let mut settings = self.cpus(head, pairs, threads.clone());
        settings.extend(self.system_cores(pairs, value(&threads).unwrap_or(1)));
        settings.extend(self.count(pairs, "realmemory").map(|memory| memory.setting("memory")));
        for (theirs, ours) in [("memspeclimit", "system-memory"), ("tmpdisk", "tmp-disk")] {
            settings.extend(self.count(pairs, theirs).filter(|size| size.value > 0).map(|size| size.setting(ours)));
        }
        settings
    }

    fn count(&mut self, pairs: &mut BTreeMap<String, Pair>, key: &str) -> Option<Count> {
        let source = pairs.remove(key)?;
        let value = source.value.parse().inspect_err(|_| self.lose(&source, "it is not a whole number")).ok()?;
        Some(Count { value, source })
    }

    fn cpus(&mut self, head: &Pair, pairs: &mut BTreeMap<String, Pair>, threads: Option<Count>) -> Vec<NodeSetting> {
        let cpus = self.count(pairs, "cpus");
        let boards = self.count(pairs, "boards");
        // Beside Boards, Sockets too counts those of one board.
        let on_board = self.count(pairs, "sockets").or(self.count(pairs, "socketsperboard"));
        let on_socket = self.count(pairs, "corespersocket");
        let sockets = product(&[value(&boards), value(&on_board)]);
        let cores = product(&[sockets, value(&on_socket)]);

        let mut settings = Vec::new();
        match &cpus {
            Some(cpus) => settings.push(cpus.setting("cpus")),
            None => settings.extend(product(&[cores, value(&threads)]).map(|all| NodeSetting::new("cpus", all, head))),
        }
        if let Some((sockets, on_board)) = sockets.zip(on_board) {
            settings.push(NodeSetting::new("sockets", sockets, &on_board.source));
        }
        if let Some(threads) = threads {
            // A site that counts its cores as CPUs has only whole cores scheduled.
            let counts_cores = cpus.is_some() && value(&cpus) == cores;
            let value = if counts_cores { 1 } else { threads.value };
            settings.push(Count { value, ..threads }.setting("threads-per-core"));
        }
        settings
    }

    fn system_cores(&mut self, pairs: &mut BTreeMap<String, Pair>, threads: u64) -> Option<NodeSetting> {
        let count = self.count(pairs, "corespeccount").filter(|count| count.value > 0);
        let Some(list) = pairs.remove("cpuspeclist") else { return Some(count?.setting("system-cores")) };
        if let Some(count) = count {
            self.lose(&count.source, "the line has a CpuSpecList too");
        }
        let cpus: IndexSet = list.value.parse().inspect_err(|error| self.lose(&list, error)).ok()?;
        let threads = threads.clamp(1, limits::NODE_UNITS.into()) as u32;
        let cores: IndexSet = cpus.iter().take(limits::NODE_UNITS as usize + 1).map(|cpu| cpu / threads).collect();
        // A lone number would be a count.
        let cores = if cores.count() == 1 { format!("{cores}-{cores}") } else { cores.to_string() };
        Some(NodeSetting::new("system-cores", cores, &list))
    }
}
