//! What the kernel says of a running process.

use std::fs;

/// Some of `/proc/PID/stat`. The times are in clock ticks; they and the faults include the children that it has reaped.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub parent: i32,
    pub group: i32,
    pub faults: u64,
    pub user_ticks: u64,
    pub system_ticks: u64,
    pub mapped_bytes: u64,
    pub resident_pages: u64,
}

impl Stat {
    pub fn of(pid: i32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    pub fn resident_bytes(&self) -> u64 {
        self.resident_pages * rustix::param::page_size() as u64
    }

    pub fn user_micros(&self) -> u64 {
        self.user_ticks * micros_per_tick()
    }

    pub fn system_micros(&self) -> u64 {
        self.system_ticks * micros_per_tick()
    }

    /// The name, in brackets, is the process's own choice and may hold anything.
    fn parse(line: &[u8]) -> Option<Self> {
        let rest = std::str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = rest.split_ascii_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            parent: field(4)?.try_into().ok()?,
            group: field(5).and_then(|group| group.try_into().ok()).unwrap_or(0),
            faults: field(12)?.saturating_add(field(13)?),
            user_ticks: field(14)?.saturating_add(field(16)?),
            system_ticks: field(15)?.saturating_add(field(17)?),
            mapped_bytes: field(23)?,
            resident_pages: field(24)?,
        })
    }
}

fn micros_per_tick() -> u64 {
    1_000_000 / rustix::param::clock_ticks_per_second().max(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(model::seeded!(128))]

        #[test]
        fn no_name_disturbs_the_figures(name in prop::collection::vec(prop::sample::select(&b") (1S\n\xff"[..]), 0..16)) {
            let line = [b"9 (", &name[..], b") S 7 9 9 0 -1 0 0 0 3 4 10 20 1 2 20 0 1 0 5 4096 33 0\n"].concat();
            let expected = Stat {
                parent: 7, group: 9, faults: 7, user_ticks: 11, system_ticks: 22, mapped_bytes: 4096, resident_pages: 33
            };
            prop_assert_eq!(Stat::parse(&line), Some(expected));
        }
    }
}
