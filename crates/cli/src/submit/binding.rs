//! The values of `--cpu-bind`, `--mem-bind`, `--gpu-bind` and `--mpi`.

use model::limits::NODE_UNITS;
use model::{BindTo, CpuBind, GpuBind, IndexSet, MemoryBind, MemoryBindTo, Mpi, ParseError};

/// What `--mpi=list` shows.
pub const MPI_TYPES: [&str; 3] = ["none", "pmi2", "pmix"];

/// The word of `--gpu-bind` that `--tres-bind=gres/shard:per_task` is passed on as.
pub const SHARDS_PER_TASK: &str = "shards_per_task";

pub fn mpi(text: &str) -> Result<Mpi, ParseError> {
    match text {
        "none" => Ok(Mpi::NoMpi),
        "pmi2" | "pmi" | "pmi1" => Ok(Mpi::Pmi2),
        "pmix" | "pmix_v2" | "pmix_v3" | "pmix_v4" | "pmix_v5" => Ok(Mpi::Pmix),
        _ => Err(ParseError::malformed(text, "one of the MPI types none, pmi2 and pmix")),
    }
}

pub fn cpu_bind(text: &str) -> Result<CpuBind, ParseError> {
    let malformed = || {
        ParseError::malformed(
            text,
            "a binding such as threads, cores, sockets, ldoms, rank, none, map_cpu:0,2 or verbose,mask_cpu:0xf",
        )
    };
    let mut bind = CpuBind::default();
    let words = words(text);
    bind.to = BindTo::Threads;
    for (word, list) in words {
        let (to, sets) = match (word.as_str(), list.as_str()) {
            ("q" | "quiet" | "v" | "verbose", "") => {
                bind.verbose = word.starts_with('v');
                continue;
            }
            ("no" | "none", "") => (BindTo::Step, None),
            ("rank" | "thread" | "threads", "") => (BindTo::Threads, None),
            ("core" | "cores", "") => (BindTo::Cores, None),
            ("socket" | "sockets", "") => (BindTo::Sockets, None),
            ("ldom" | "ldoms" | "rank_ldom", "") => (BindTo::NumaNodes, None),
            ("map_cpu" | "mask_cpu", _) => (BindTo::ListedCpus, Some(sets(&word, &list).ok_or_else(malformed)?)),
            ("map_ldom" | "mask_ldom", _) => (BindTo::ListedNumaNodes, Some(sets(&word, &list).ok_or_else(malformed)?)),
            _ => return Err(malformed()),
        };
        bind.to = to;
        bind.by_rank = word.starts_with("rank");
        bind.type_word = if sets.is_some() { format!("{word}:") } else { word };
        bind.sets = sets.unwrap_or_default();
        bind.list = list;
    }
    // `quiet` or `verbose` alone leaves the binding as it would be without the option.
    if bind.type_word.is_empty() {
        bind.to = BindTo::Step;
    }
    Ok(bind)
}

pub fn memory_bind(text: &str) -> Result<MemoryBind, ParseError> {
    let malformed = || {
        ParseError::malformed(text, "a binding such as local, rank, none, map_mem:0,1 or verbose,prefer,mask_mem:0x3")
    };
    let mut bind = MemoryBind::default();
    for (word, list) in words(text) {
        let (to, type_word) = match (word.as_str(), list.as_str()) {
            ("q" | "quiet" | "v" | "verbose", "") => {
                bind.verbose = word.starts_with('v');
                continue;
            }
            ("p" | "prefer", "") => {
                bind.prefer = true;
                continue;
            }
            ("sort" | "nosort", "") => continue,
            ("no" | "none", "") => (MemoryBindTo::Anywhere, "none".into()),
            ("local", "") => (MemoryBindTo::Local, word),
            ("rank", "") => (MemoryBindTo::Rank, word),
            ("map_mem" | "mask_mem", _) => {
                bind.sets = sets(&word, &list).ok_or_else(malformed)?;
                (MemoryBindTo::Listed, format!("{word}:"))
            }
            _ => return Err(malformed()),
        };
        bind.to = to;
        bind.type_word = type_word;
        bind.list = list;
    }
    Ok(bind)
}

pub fn gpu_bind(text: &str) -> Result<GpuBind, ParseError> {
    let malformed =
        || ParseError::malformed(text, "a binding such as closest, none, per_task:2, single:1 or map_gpu:1,0");
    let words = words(text);
    let only_verbose = words.iter().all(|(word, _)| ["v", "verbose", "q", "quiet", "closest"].contains(&word.as_str()));
    let mut bind = GpuBind { only_verbose, ..GpuBind::default() };
    for (word, list) in words {
        let count = || list.parse().ok().filter(|&count: &u32| count > 0).ok_or_else(malformed);
        match word.as_str() {
            "q" | "quiet" | "v" | "verbose" => bind.verbose = word.starts_with('v'),
            "none" if list.is_empty() => {}
            "closest" if list.is_empty() => bind.closest = true,
            SHARDS_PER_TASK => bind.shards_per_task = Some(count()?),
            "per_task" => bind.gpus_per_task = Some(count()?),
            "single" => bind.tasks_per_gpu = Some(count()?),
            "map_gpu" | "mask_gpu" | "map" | "mask" => bind.sets = sets(&word, &list).ok_or_else(malformed)?,
            _ => return Err(malformed()),
        }
    }
    Ok(bind)
}

/// Each word, with the list after its colon. Commas part both the words and the entries of a list.
fn words(text: &str) -> Vec<(String, String)> {
    let mut words: Vec<(String, String)> = Vec::new();
    for part in text.to_ascii_lowercase().split(',').map(str::trim) {
        let is_entry = part.starts_with(|first: char| first.is_ascii_digit())
            || part.split('*').next().is_some_and(|mask| mask.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match words.last_mut() {
            Some((_, list)) if is_entry && !list.is_empty() => list.extend([",", part]),
            _ => {
                let (word, list) = part.split_once([':', '=']).unwrap_or((part, ""));
                words.push((word.into(), list.into()));
            }
        }
    }
    words
}

/// `0,2*3` after a `map_` word, and `0xf,f0*2` after a `mask_` word.
fn sets(word: &str, list: &str) -> Option<Vec<IndexSet>> {
    let mut sets = Vec::new();
    for entry in list.split(',') {
        let (value, repeats) = entry.split_once('*').unwrap_or((entry, "1"));
        let set = match value.strip_prefix("0x") {
            hex if word.starts_with("mask") => mask(hex.unwrap_or(value))?,
            Some(hex) => IndexSet::single(u32::from_str_radix(hex, 16).ok()?),
            None => IndexSet::single(value.parse().ok()?),
        };
        let room = NODE_UNITS as usize - sets.len();
        let repeats = repeats.parse().ok().filter(|repeats| (1..=room).contains(repeats))?;
        set.last().filter(|&last| last < NODE_UNITS)?;
        sets.extend(std::iter::repeat_n(set, repeats));
    }
    Some(sets)
}

fn mask(hex: &str) -> Option<IndexSet> {
    let digits = hex.chars().rev().map(|digit| digit.to_digit(16)).collect::<Option<Vec<_>>>()?;
    let bits = u32::try_from(digits.len()).ok().filter(|&digits| digits <= 256)? * 4;
    Some((0..bits).filter(|bit| digits[*bit as usize / 4] >> (bit % 4) & 1 == 1).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(sets: &[IndexSet]) -> Vec<String> {
        sets.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn maps_and_masks_give_one_set_for_each_task() {
        let bind = cpu_bind("v,mask_cpu:0x3*2,c,f0,quiet").unwrap();
        assert_eq!((shown(&bind.sets), bind.verbose), (["0-1", "0-1", "2-3", "4-7"].map(String::from).into(), false));
        assert_eq!(shown(&cpu_bind("map_cpu:2,0x10").unwrap().sets), ["2", "16"]);
        assert_eq!(shown(&gpu_bind("verbose,map_gpu:1,0").unwrap().sets), ["1", "0"]);
        let bind = memory_bind("p,map_mem:1*2,0,v").unwrap();
        assert_eq!((shown(&bind.sets).concat(), bind.prefer, bind.verbose), ("110".to_owned(), true, true));
    }

    #[test]
    fn quiet_alone_binds_as_if_nothing_were_said() {
        assert_eq!(cpu_bind("q").unwrap().to, BindTo::Step);
        assert_eq!(cpu_bind("verbose,cores").unwrap().to, BindTo::Cores);
    }

    #[test]
    fn what_binds_to_nothing_is_refused() {
        for text in ["", "core,", "mask_cpu:0", "map_cpu:", "map_cpu:1*0", "map_cpu:1*99999999", "cores:2", "fast"] {
            assert!(cpu_bind(text).is_err(), "{text}");
        }
        assert!(gpu_bind("per_task:0").is_err());
        assert!(["", "near", "mask_mem:0", "local:1"].iter().all(|text| memory_bind(text).is_err()));
    }

    proptest! {
        #![proptest_config(model::seeded!(512))]

        #[test]
        fn no_accepted_list_has_an_empty_set(text in "(v,|)(map_cpu:|mask_cpu:|mask_gpu:|)[0-9a-fx*,é]{0,12}") {
            let sets = cpu_bind(&text).map(|bind| bind.sets).or_else(|_| gpu_bind(&text).map(|bind| bind.sets));
            prop_assert!(sets.unwrap_or_default().iter().all(|set| !set.is_empty()));
        }
    }
}
