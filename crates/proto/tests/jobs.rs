//! A job comes back as it was, at every stage of its way.
#![cfg(test)]

use model::*;
use stokehold_proto::{Message, PieceReader, PieceWriter};

fn named(name: &str) -> Job {
    let mut job = Job { array: Some(ArrayPart { count: 2, ..ArrayPart::default() }), ..Job::default() };
    job.spec.options.name = name.into();
    job
}

/// One job in each phase.
fn life() -> Vec<Job> {
    let allocation = vec![NodeAllocation { node: "n1".into(), cpus: IndexSet::counted(2, 4), ..Default::default() }];
    let run = Run {
        clock: RunClock::started_at(Time(5)),
        partition: "gpu".into(),
        allocation: allocation.into(),
        holding: NodeSet::from_iter(["n1"]),
        until_deadline: Some(TimeLimit::from_seconds(60)),
        ..Run::default()
    };
    let ending = Ending { state: JobState::Cancelled, at: Time(9), ..Ending::default() };
    let result = StepResult { exit: Exit::by_signal(15), ..StepResult::default() };
    let changes = [
        JobChange::Held(Hold::User),
        JobChange::Started(Box::new(run)),
        JobChange::StepStarted(Box::new(Step { id: StepId::BATCH, result, ..Step::default() })),
        JobChange::Suspended(true),
        JobChange::Suspended(false),
        JobChange::Ended(ending.clone()),
        JobChange::StepEnded(StepEnd { step: StepId::BATCH, state: JobState::Cancelled }),
        JobChange::Cleared("n1".into()),
        JobChange::Requeued(Requeue::default()),
        JobChange::Ended(ending),
    ];
    let mut job = named("long life");
    let after = |change: &JobChange| {
        job.apply(change, Time(7));
        job.clone()
    };
    changes.iter().map(after).collect()
}

#[test]
fn a_job_and_its_context_read_back_in_every_phase() {
    for job in life() {
        let bytes = job.encode_to_vec();
        assert_eq!(Job::decode(&bytes).as_ref(), Ok(&job));
        assert!(job.encoded_len() >= bytes.len());
        assert_eq!(JobContext::decode(&job.context().encode_to_vec()), Ok(job.context()));
    }
}

#[test]
fn a_request_keeps_what_was_left_unsaid() {
    let unsaid = JobRequest::default();
    let said = JobRequest { account: Some(String::new()), requeue: Some(false), hold: true, ..JobRequest::default() };
    for request in [unsaid, said] {
        assert_eq!(JobRequest::decode(&request.encode_to_vec()), Ok(request));
    }
}

#[test]
fn a_piece_leaves_the_descriptions_of_arrays_out_and_shares_them_again() {
    let first = named("first");
    let second = named("second");
    let jobs = [first.clone(), second.clone(), Job::default(), first, second];
    let mut writer = PieceWriter::default();
    let mut reader = PieceReader::default();
    for job in &jobs {
        writer.add(job, |spec| {
            reader.descriptions.insert(spec.address() as u64, spec.clone());
            spec.address() as u64
        });
    }
    let piece = writer.finish();
    assert!(!piece.windows(5).any(|window| window == b"first"));

    let mut read = Vec::new();
    reader.read(&piece, |job| read.extend(if let StoredJob::Whole(job) = job { Some(*job) } else { None })).unwrap();
    assert_eq!(read, jobs);
    assert_eq!(read[0].spec.address(), read[3].spec.address());
    assert!(PieceReader::default().read(&piece, drop).is_err());
    assert!(reader.read(&piece[..piece.len() - 1], drop).is_err());
}
