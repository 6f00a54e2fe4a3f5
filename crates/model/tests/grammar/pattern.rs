use proptest::prelude::*;
use stokehold_model::grammar::pattern::{PatternValues, expand};
use stokehold_model::{ArrayPart, IndexSet, Job, JobId, StepId, Text, seeded};

const BATCH: PatternValues<'_> =
    PatternValues { user: b"alice", node: Some("n1"), node_index: 0, step: StepId::BATCH, rank: 0 };

fn job() -> Job {
    let mut job = Job { id: JobId(77), ..Job::default() };
    job.spec.options.name = "%j".into();
    job
}

fn name(pattern: &str, job: &Job, values: &PatternValues<'_>) -> String {
    expand(&pattern.into(), job, values).to_string()
}

#[test]
fn a_batch_jobs_letters_are_filled_in_once() {
    for (pattern, expected) in [
        ("%j %J %A %a", "77 77 77 4294967294"),
        ("%s %t %n %N %u", "batch 0 0 n1 alice"),
        ("%4j %03j %20j %3t", "0077 077 0000000077 000"),
        ("%4x", "%j"),
        ("%%j %z %", "%j %z %"),
        ("m\\%j", "m%j"),
    ] {
        assert_eq!(name(pattern, &job(), &BATCH), expected);
    }
}

#[test]
fn a_task_and_a_step_have_their_own_numbers() {
    let array = ArrayPart { id: JobId(70), tasks: IndexSet::single(13), single: true, ..ArrayPart::default() };
    let job = Job { array: Some(array), ..job() };
    let values = PatternValues { node: None, node_index: 1, step: StepId(2), rank: 5, ..BATCH };
    assert_eq!(name("%A_%3a %J %s %n %t %N", &job, &values), "70_013 77.2 2 1 5 %N");
}

proptest! {
    #![proptest_config(seeded!(512))]

    #[test]
    fn doubling_each_percent_sign_keeps_any_name(bytes in prop::collection::vec(prop::sample::select(&b"%j9\xff/"[..]), 0..12)) {
        let doubled: Vec<u8> = bytes.iter().flat_map(|&byte| vec![byte; 1 + usize::from(byte == b'%')]).collect();
        prop_assert_eq!(expand(&Text(doubled), &job(), &BATCH), Text(bytes));
    }

    #[test]
    fn no_width_makes_a_name_long(pattern in "(%[0-9]{0,25}[a-zA-Z%é]?){0,4}") {
        prop_assert!(name(&pattern, &job(), &BATCH).len() <= pattern.len() + 40);
    }
}
