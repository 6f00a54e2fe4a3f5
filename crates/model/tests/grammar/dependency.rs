use proptest::prelude::*;
use stokehold_model::{Condition, Dependency, DependencyTerm, JobId, Time, limits, seeded};

use crate::{limit, reads, refuses};

#[test]
fn each_job_and_task_becomes_a_term() {
    reads::<Dependency>(&[
        ("7", "afterany:7"),
        ("AFTEROK:7:8_2", "afterok:7,afterok:8_2"),
        ("afterok:7,8", "afterok:7,afterany:8"),
        ("after:7+5?singleton", "after:7+5?singleton"),
        ("afterok:8_*", "afterok:8"),
        ("afterok:8_[1-2]", "afterok:8_1,afterok:8_2"),
        ("0", ""),
        ("", ""),
    ]);
}

#[test]
fn we_also_take_lists_of_tasks_and_what_our_commands_print() {
    reads::<Dependency>(&[
        ("afterok:8_[1,3-5:2]?after:9", "afterok:8_1?afterok:8_3?afterok:8_5?after:9"),
        ("afterok:7(failed),singleton(unfulfilled)", "afterok:7,singleton"),
        ("afterok:7;my_cluster:8;my_cluster", "afterok:7,afterok:8"),
    ]);
}

#[test]
fn a_missing_job_or_a_mix_of_all_and_any_is_refused() {
    refuses::<Dependency>(&["afterok", "afterok:", "afterok:7:", "afterok::7", "afterok:7.0", "before:7"]);
    refuses::<Dependency>(&["singleton:7", "after:7+x", "afterok:7,afterany:8?after:9"]);
}

#[test]
fn every_way_to_make_terms_is_bounded() {
    let most = limits::DEPENDENCY_TERMS;
    assert_eq!(format!("afterok{}", ":7".repeat(most)).parse::<Dependency>().unwrap().terms.len(), most);
    for text in [format!("afterok{}", ":7".repeat(most + 1)), "singleton,".repeat(most + 1), "7_[1-4000000]".into()] {
        assert_eq!(limit(text.parse::<Dependency>()), most as u64);
    }
}

#[test]
fn what_remains_leaves_out_the_terms_that_hold() {
    let mut dependency: Dependency = "afterok:7:8,after:9+5".parse().unwrap();
    dependency.terms[0].met = Some(Time(1));
    dependency.terms[2].met = Some(Time(9));
    dependency.terms[1].failed_by = Some(JobId(3));
    assert_eq!(dependency.remaining(Time(5)).unwrap(), "afterok:8(failed),after:9+5(unfulfilled)");
    assert_eq!((dependency.met(), dependency.failed_by()), (None, Some(JobId(3))));
    dependency.any = true;
    assert_eq!((dependency.remaining(Time(5)), dependency.failed_by()), (None, None));
}

fn term() -> impl Strategy<Value = DependencyTerm> {
    let parts = (prop::sample::select(Condition::ALL), 1..=i64::MAX as u64, prop::option::of(0..99_u32), 0..3_u32);
    parts.prop_map(|(condition, job, task, delay_minutes)| match condition {
        Condition::Singleton => DependencyTerm { condition, ..DependencyTerm::default() },
        _ => DependencyTerm { condition, job: Some(JobId(job)), task, delay_minutes, ..DependencyTerm::default() },
    })
}

proptest! {
    #![proptest_config(seeded!(256))]

    #[test]
    fn a_dependency_reads_back_from_either_of_its_texts(any in any::<bool>(), terms in prop::collection::vec(term(), 2..6)) {
        let dependency = Dependency { any, terms };
        prop_assert_eq!(&dependency.to_string().parse::<Dependency>().unwrap(), &dependency);
        prop_assert_eq!(&dependency.remaining(Time(0)).unwrap().parse::<Dependency>().unwrap(), &dependency);
    }
}
