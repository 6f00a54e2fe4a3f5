//! The checks that need no privilege. Those that start the helper are in `crates/stokehold/tests/helper`.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::caller::{Evidence, judge};
use crate::cgroup::{self, Cgroups, Limits};
use crate::{key::Key, process::Stat};

#[test]
fn only_root_with_the_enforced_label_is_the_compute_daemon() {
    let label = |text: &str| Evidence::Label(text.into());
    assert_eq!(judge(0, &label("snap.stokehold.compute (enforce)\0")), Ok(()));
    assert_eq!(judge(0, &label("snap.stokehold.compute (enforce)\n")), Ok(()));
    assert!(judge(1000, &label("snap.stokehold.compute (enforce)")).is_err());
    for other in ["", "unconfined", "snap.stokehold.compute (complain)", "snap.stokehold.gateway (enforce)"] {
        assert!(judge(0, &label(other)).is_err(), "{other}");
    }
}

#[test]
fn without_a_label_only_root_in_the_services_own_cgroup_is_the_compute_daemon() {
    let cgroup = |path: &str| Evidence::Cgroups(format!("1:cpu:/\n0::{path}\n"));
    let unit = "/system.slice/snap.stokehold.compute.service";
    assert_eq!(judge(0, &cgroup(unit)), Ok(()));
    assert!(judge(1000, &cgroup(unit)).is_err());
    for other in ["/".into(), format!("/user.slice{unit}"), format!("{unit}/inner"), format!("{unit}2")] {
        assert!(judge(0, &cgroup(&other)).is_err(), "{other}");
    }
}

#[test]
fn a_cgroup_is_found_beneath_the_mount_that_shows_it() {
    let mounts = "37 36 0:33 / /cg/cpu rw - cgroup cgroup rw,cpu\n46 36 0:42 /box /cg/two rw - cgroup2 cgroup2 rw\n";
    assert_eq!(cgroup::locate(mounts, "1:cpu:/x\n0::/box/a\n"), Some(PathBuf::from("/cg/two/a")));
    for unreachable in ["0::/other\n", "0::/box/../a\n", "1:cpu:/box\n"] {
        assert_eq!(cgroup::locate(mounts, unreachable), None);
    }
}

/// Plain files stand in for the kernel's, because few test hosts delegate these controllers.
#[test]
fn limits_are_written_where_the_layout_says() {
    let base = tempfile::tempdir().unwrap();
    let job = base.path().join("slot");
    let expected = [
        ("cgroup.procs", ""),
        ("cgroup.subtree_control", "+memory"),
        ("cpuset.cpus", "0,3"),
        ("memory.max", "135217728"),
        ("tasks/cgroup.subtree_control", "+memory"),
        ("tasks/memory.max", "1000000"),
        ("tasks/memory.swap.max", "0"),
    ];
    std::fs::create_dir_all(job.join("tasks")).unwrap();
    for (file, _) in expected {
        std::fs::write(job.join(file), "").unwrap();
    }
    let cgroups = Cgroups { base: base.path().into(), controllers: vec!["cgroup", "memory", "cpuset"] };
    let limits = Limits { memory: Some(1_000_000), cpus: Some(vec![0, 3]), refused_devices: None };
    cgroups.make_slot("slot", nix::unistd::geteuid().as_raw(), &limits).unwrap();
    for (file, text) in expected {
        assert_eq!(std::fs::read_to_string(job.join(file)).unwrap(), text, "{file}");
    }
}

#[test]
fn the_helper_is_short_enough_to_read_in_one_sitting() {
    let mut lines = 0;
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        if !path.ends_with("tests") {
            lines += std::fs::read_to_string(path).unwrap().lines().count();
        }
    }
    assert!(lines < 1500, "the helper has {lines} lines without its tests");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_key_is_one_plain_path_component_that_reads_back(node in "[a-z0-9./_ -]{0,6}", job: u64, attempt: u32, step: u32) {
        if let Ok(key) = Key::new((node, job, attempt, step)) {
            let name = key.to_string();
            prop_assert!(Path::new(&name).file_name() == Some(name.as_ref()) && !name.starts_with('.'));
            prop_assert_eq!(Key::parse(&name), Some(key));
        }
    }

    #[test]
    fn no_process_name_can_forge_a_stat(name in "[() 0-9S\n]{0,15}", pid: u32, session: u32, start_time: u64) {
        let text = format!("{pid} ({name}) S 1 2 {session} {}{start_time} 9 9\n", "0 ".repeat(15));
        prop_assert_eq!(Stat::parse(&text), Some(Stat { pid, session, start_time }));
    }

    #[test]
    fn other_text_is_not_taken_for_a_key_a_stat_or_a_mount(text in "[^0-9]*") {
        prop_assert_eq!((Key::parse(&text), Stat::parse(&text), cgroup::locate(&text, "0::/")), (None, None, None));
    }
}
