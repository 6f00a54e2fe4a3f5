//! The host's cores, and the even grid of them that the node offers.
//!
//! Jobs get whole cores of the node. So that two never share a real core, no real core is split between two of the
//! node's, however uneven the machine is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

use model::{DeclaredHardware, IndexSet, Inventory, limits};
use nix::sched::{CpuSet, sched_getaffinity};

/// They sort in the order in which the node numbers them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Core {
    socket: u32,
    numa_domain: Option<u32>,
    /// The host's numbers.
    threads: Vec<u32>,
}

pub struct OfferedCpus {
    /// With only its CPUs filled in.
    pub inventory: Inventory,
    /// The host's number for each of them. Empty where they are made up.
    pub host_cpus: Vec<u32>,
}

/// The CPUs that this daemon may run on.
pub fn allowed() -> io::Result<Vec<u32>> {
    let allowed = sched_getaffinity(nix::unistd::Pid::from_raw(0))?;
    Ok((0..CpuSet::count()).filter(|cpu| allowed.is_set(*cpu).unwrap_or(false)).map(|cpu| cpu as u32).collect())
}

/// The CPUs of a made-up machine.
pub fn online(root: &Path) -> io::Result<Vec<u32>> {
    let path = root.join("sys/devices/system/cpu/online");
    let in_file = |cause: &dyn std::fmt::Display| io::Error::other(format!("{}: {cause}", path.display()));
    let text = fs::read_to_string(&path).map_err(|error| in_file(&error))?;
    let online: IndexSet = text.parse().map_err(|_| in_file(&"it is not a list of CPUs"))?;
    Ok(online.iter().take(limits::NODE_UNITS as usize).collect())
}

/// The cores that `cpus` are in, sorted. A CPU of which sysfs says nothing is a core.
pub fn read(root: &Path, cpus: &[u32]) -> Vec<Core> {
    let mut cores = BTreeMap::new();
    for &cpu in cpus {
        let folder = root.join(format!("sys/devices/system/cpu/cpu{cpu}"));
        let text = |file: &str| fs::read_to_string(folder.join("topology").join(file)).ok();
        let number = |file: &str| text(file)?.trim().parse::<u32>().ok();
        let socket = number("physical_package_id").unwrap_or(0);
        // `core_id` may start again on each die of a socket, so the list of siblings is the better name.
        let first_sibling = text("thread_siblings_list").and_then(|list| list.parse::<IndexSet>().ok()?.first());
        let name = first_sibling.or_else(|| number("core_id")).unwrap_or(cpu);
        let new_core = || Core { socket, numa_domain: numa_domain(&folder), threads: Vec::new() };
        cores.entry((socket, name)).or_insert_with(new_core).threads.push(cpu);
    }
    let mut cores: Vec<Core> = cores.into_values().collect();
    cores.sort();
    cores
}

/// A CPU's folder has a link named after its domain.
fn numa_domain(cpu_folder: &Path) -> Option<u32> {
    let mut entries = fs::read_dir(cpu_folder).ok()?.flatten();
    entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}

pub fn offer(host: &[Core], declared: &DeclaredHardware, binds: bool) -> OfferedCpus {
    let all_threads = host.iter().map(|core| core.threads.len() as u32).sum();
    let cpus = declared.cpus.unwrap_or(all_threads);
    // A declared shape that jobs are not bound to has nothing to do with the host's.
    let is_made_up = !binds && declared.sockets.is_some() && declared.threads_per_core.is_some();
    if is_made_up || cpus > all_threads {
        return OfferedCpus { inventory: Inventory { cpus, ..Inventory::default() }, host_cpus: Vec::new() };
    }
    let cores = choose(host, declared);
    let inventory = inventory(&cores);
    if declared.cpus.is_some_and(|cpus| cpus != inventory.cpus) && declared.threads_per_core.is_none() {
        tracing::warn!("compute.cpus={cpus} is not a number of whole cores, so the node offers {}", inventory.cpus);
    }
    let host_cpus = cores.into_iter().flat_map(|core| core.threads).collect();
    OfferedCpus { inventory, host_cpus }
}

/// The node's cores, which all have as many threads.
fn choose(host: &[Core], declared: &DeclaredHardware) -> Vec<Core> {
    let most_threads = host.iter().map(|core| core.threads.len()).max().unwrap_or(1);
    let declared_threads = declared.threads_per_core.map(|threads| threads as usize);
    let Some(cpus) = declared.cpus.map(|cpus| cpus as usize) else {
        let cores = with_threads(host, declared_threads.unwrap_or(most_threads));
        return if cores.is_empty() { each_thread_a_core(host) } else { cores };
    };
    let exactly = |threads: usize| {
        let cores = with_threads(host, threads);
        (cpus.is_multiple_of(threads) && cores.len() >= cpus / threads).then(|| spread(cores, cpus / threads))
    };
    match declared_threads {
        // Whoever declares more cores than there are wants the threads handed out as cores.
        Some(threads) => exactly(threads).unwrap_or_else(|| each_thread_a_core(host).into_iter().take(cpus).collect()),
        None => {
            let rounded_down = || spread(with_threads(host, most_threads), (cpus / most_threads).max(1));
            (1..=most_threads).rev().find_map(exactly).unwrap_or_else(rounded_down)
        }
    }
}

/// A larger core leaves its other threads idle. Smaller ones of one domain, such as Intel's E-cores, are joined.
fn with_threads(host: &[Core], threads: usize) -> Vec<Core> {
    let mut cores = Vec::new();
    for domain in host.chunk_by(is_same_domain) {
        let mut joined = Vec::new();
        for core in domain {
            if let Some(enough) = core.threads.get(..threads) {
                cores.push(Core { threads: enough.to_vec(), ..*core });
                continue;
            }
            joined.extend(&core.threads);
            if joined.len() >= threads {
                joined.truncate(threads);
                cores.push(Core { threads: std::mem::take(&mut joined), ..*core });
            }
        }
    }
    cores.sort();
    cores
}

fn each_thread_a_core(host: &[Core]) -> Vec<Core> {
    host.iter().flat_map(|core| core.threads.iter().map(|thread| Core { threads: vec![*thread], ..*core })).collect()
}

fn is_same_domain(left: &Core, right: &Core) -> bool {
    (left.socket, left.numa_domain) == (right.socket, right.numa_domain)
}

/// `count` of them, from each socket and each of its domains in turn, so that all memory and GPUs have cores near.
fn spread(cores: Vec<Core>, count: usize) -> Vec<Core> {
    let mut turns = Vec::new();
    for socket in cores.chunk_by(|left, right| left.socket == right.socket) {
        for (place, domain) in socket.chunk_by(is_same_domain).enumerate() {
            turns.extend(domain.iter().enumerate().map(|(round, core)| (round, place, core)));
        }
    }
    turns.sort();
    let mut chosen: Vec<Core> = turns.into_iter().take(count).map(|(_, _, core)| core.clone()).collect();
    chosen.sort();
    chosen
}

/// Sockets of different sizes count as one, and are told apart as NUMA domains.
fn inventory(cores: &[Core]) -> Inventory {
    let threads_per_core = cores.first().map_or(1, |core| core.threads.len() as u32);
    let sizes: Vec<usize> = cores.chunk_by(|left, right| left.socket == right.socket).map(<[Core]>::len).collect();
    let is_even = sizes.iter().collect::<BTreeSet<_>>().len() == 1;
    let sockets = if is_even { sizes.len() as u32 } else { 1 };
    let mut domains: BTreeMap<u32, IndexSet> = BTreeMap::new();
    for (number, core) in (0..).zip(cores) {
        let cpus = IndexSet::counted(number * threads_per_core, threads_per_core);
        domains.entry(core.numa_domain.unwrap_or(core.socket)).or_default().add(&cpus);
    }
    let mut domains: Vec<IndexSet> = domains.into_values().collect();
    domains.sort_by_key(IndexSet::first);
    let mut inventory = Inventory {
        cpus: cores.len() as u32 * threads_per_core,
        sockets,
        cores_per_socket: cores.len() as u32 / sockets,
        threads_per_core,
        ..Inventory::default()
    };
    if inventory.domains() != domains {
        inventory.numa_domains = domains;
    }
    inventory
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each core is its socket, its NUMA domain and its threads.
    fn machine(cores: &[(u32, u32, &[u32])]) -> Vec<Core> {
        let root = tempfile::tempdir().unwrap();
        let mut cpus = Vec::new();
        for (socket, domain, threads) in cores {
            let siblings: IndexSet = threads.iter().copied().collect();
            for cpu in *threads {
                let folder = root.path().join(format!("sys/devices/system/cpu/cpu{cpu}"));
                fs::create_dir_all(folder.join(format!("node{domain}"))).unwrap();
                fs::create_dir(folder.join("topology")).unwrap();
                fs::write(folder.join("topology/physical_package_id"), format!("{socket}\n")).unwrap();
                fs::write(folder.join("topology/thread_siblings_list"), format!("{siblings}\n")).unwrap();
                fs::write(folder.join("topology/core_id"), "0\n").unwrap();
                cpus.push(*cpu);
            }
        }
        cpus.sort_unstable();
        read(root.path(), &cpus)
    }

    /// Linux often deals the numbers out to the sockets in turn.
    fn two_sockets() -> Vec<Core> {
        machine(&[(0, 0, &[0, 4]), (1, 1, &[1, 5]), (0, 0, &[2, 6]), (1, 1, &[3, 7])])
    }

    fn offered(host: &[Core], cpus: Option<u32>, threads_per_core: Option<u32>) -> (String, Vec<u32>) {
        let declared = DeclaredHardware { cpus, threads_per_core, ..DeclaredHardware::default() };
        let OfferedCpus { inventory, host_cpus } = offer(host, &declared, true);
        let grid = inventory.grid();
        let domains: Vec<String> = inventory.domains().iter().map(IndexSet::to_string).collect();
        (
            format!("{}:{}:{} {}", grid.sockets, grid.cores_per_socket, grid.threads_per_core, domains.join(" ")),
            host_cpus,
        )
    }

    #[test]
    fn cpus_are_numbered_by_socket_core_and_thread() {
        assert_eq!(offered(&two_sockets(), None, None), ("2:2:2 0-3 4-7".into(), vec![0, 4, 2, 6, 1, 5, 3, 7]));
    }

    #[test]
    fn a_socket_may_have_several_domains() {
        let host = machine(&[(0, 2, &[0]), (0, 5, &[1]), (0, 2, &[2]), (0, 5, &[3])]);
        assert_eq!(offered(&host, None, None), ("1:4:1 0-1 2-3".into(), vec![0, 2, 1, 3]));
    }

    #[test]
    fn fewer_cpus_than_the_host_has_are_whole_cores_of_each_socket() {
        assert_eq!(offered(&two_sockets(), Some(4), None), ("2:1:2 0-1 2-3".into(), vec![0, 4, 1, 5]));
        assert_eq!(offered(&two_sockets(), Some(3), None), ("1:3:1 0-1 2".into(), vec![0, 2, 1]));
        assert_eq!(offered(&two_sockets(), Some(7), None), ("1:3:2 0-3 4-5".into(), vec![0, 4, 2, 6, 1, 5]));
        assert_eq!(offered(&two_sockets(), Some(9), None), ("1:9:1 0-8".into(), vec![]));
    }

    #[test]
    fn one_declared_thread_leaves_the_others_idle_unless_all_cpus_are_declared_too() {
        assert_eq!(offered(&two_sockets(), None, Some(1)), ("2:2:1 0-1 2-3".into(), vec![0, 2, 1, 3]));
        assert_eq!(offered(&two_sockets(), Some(8), Some(1)).1, [0, 4, 2, 6, 1, 5, 3, 7]);
    }

    #[test]
    fn small_cores_are_joined_in_pairs() {
        let hybrid = machine(&[(0, 0, &[0, 1]), (0, 0, &[2]), (0, 0, &[3]), (0, 0, &[4, 5]), (0, 0, &[6])]);
        assert_eq!(offered(&hybrid, None, None), ("1:3:2 0-5".into(), vec![0, 1, 2, 3, 4, 5]));
    }

    #[test]
    fn no_real_core_is_split_whichever_cpus_are_allowed_and_offered() {
        for allowed in 1_u32..256 {
            let mut host = two_sockets_in_memory();
            for core in &mut host {
                core.threads.retain(|thread| allowed >> thread & 1 == 1);
            }
            host.retain(|core| !core.threads.is_empty());
            for cpus in (1..=allowed.count_ones()).map(Some).chain([None]) {
                let offered = offer(&host, &DeclaredHardware { cpus, ..DeclaredHardware::default() }, true);
                assert_eq!(offered.inventory.cpus as usize, offered.host_cpus.len());
                assert!((1..=cpus.unwrap_or(8)).contains(&offered.inventory.cpus));
                let mut owners = BTreeMap::new();
                for (cpu, thread) in (0..).zip(&offered.host_cpus) {
                    let core = offered.inventory.grid().core_of(cpu);
                    assert_eq!(*owners.entry(thread % 4).or_insert(core), core, "{allowed:b} {cpus:?}");
                }
            }
        }
    }

    fn two_sockets_in_memory() -> Vec<Core> {
        (0..4).map(|core| Core { socket: core / 2, numa_domain: None, threads: vec![core, core + 4] }).collect()
    }
}
