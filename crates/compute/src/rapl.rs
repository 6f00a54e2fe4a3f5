//! The energy meters of the processors and their memory, as the kernel's powercap shows them. Only root may read them.

use std::fs;
use std::path::{Path, PathBuf};

pub struct Rapl {
    zones: Vec<Zone>,
}

struct Zone {
    counter: PathBuf,
    /// The counter starts again from 0 after this.
    range: u64,
    last: u64,
}

fn number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

impl Zone {
    /// A package's cores are part of it, and `psys` has all of them again. Its memory is not part of it.
    fn open(folder: &Path) -> Option<Self> {
        let name = fs::read_to_string(folder.join("name")).ok()?;
        let is_counted = name.starts_with("package") || name.starts_with("dram");
        let counter = folder.join("energy_uj");
        is_counted.then_some(Self {
            last: number(&counter)?,
            range: number(&folder.join("max_energy_range_uj"))?,
            counter,
        })
    }
}

impl Rapl {
    /// AMD's meters go by Intel's name too. Those of `intel-rapl-mmio` are the same packages again.
    pub fn find(root: &Path) -> Option<Self> {
        let entries = fs::read_dir(root.join("sys/class/powercap")).ok()?.flatten();
        let entries = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("intel-rapl:"));
        let zones: Vec<Zone> = entries.filter_map(|entry| Zone::open(&entry.path())).collect();
        (!zones.is_empty()).then_some(Self { zones })
    }

    /// Since the last call.
    pub fn take_microjoules(&mut self) -> u64 {
        let mut total = 0;
        for zone in &mut self.zones {
            let Some(now) = number(&zone.counter) else { continue };
            total += now.checked_sub(zone.last).unwrap_or_else(|| zone.range.saturating_sub(zone.last) + now);
            zone.last = now;
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_joule_counts_once_and_a_counter_may_wrap() {
        let root = tempfile::tempdir().unwrap();
        let zones = [
            ("intel-rapl:0", "package-0"),
            ("intel-rapl:0:0", "core"),
            ("intel-rapl:0:1", "dram"),
            ("intel-rapl:1", "psys"),
            ("intel-rapl-mmio:0", "package-0"),
        ];
        let set = |microjoules: &str| {
            for (zone, name) in zones {
                let folder = root.path().join("sys/class/powercap").join(zone);
                fs::create_dir_all(&folder).unwrap();
                for (file, text) in [("name", name), ("max_energy_range_uj", "1000"), ("energy_uj", microjoules)] {
                    fs::write(folder.join(file), format!("{text}\n")).unwrap();
                }
            }
        };
        assert!(Rapl::find(root.path()).is_none());
        set("100");
        let mut rapl = Rapl::find(root.path()).unwrap();
        set("900");
        assert_eq!(rapl.take_microjoules(), 1600);
        set("50");
        assert_eq!(rapl.take_microjoules(), 300);
    }
}
