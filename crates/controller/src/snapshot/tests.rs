use model::*;
use store::journal::{Journal, SCHEMA};
use store::{Database, Lease, Location};

use crate::blobs::{Blob, blob};
use crate::durable_state::DurableState;
use crate::standby;

struct Rig {
    durable: DurableState,
    database: Database,
    lease: Lease,
    _folder: tempfile::TempDir,
}

/// A held job with a script of its own.
fn job(id: u64) -> Job {
    let payload_ids = PayloadIds {
        script: Some(script(id).0),
        environment: script(0).0,
        invocation: script(0).0,
        lengths: vec![8; 3],
    };
    let mut job = Job { id: JobId(id), hold: Hold::User, payload_ids: Some(payload_ids), ..Job::default() };
    job.token = Some(Token(id, id));
    job.spec.resources.time_limit = Some(TimeLimit::from_seconds(60 * (id % 7 + 1)));
    job.spec.options.name = format!("job-{id}").into_bytes().into();
    job
}

fn script(id: u64) -> Blob {
    blob(id.to_be_bytes().to_vec())
}

impl Rig {
    async fn with_jobs(count: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let location = Location::File(folder.path().join(Journal::FILE));
        let database = Database::new(&SCHEMA, location, folder.path()).unwrap();
        let lease = database.lead("test").await;
        let durable = DurableState::open(&database, &lease, None).await.unwrap();
        let mut rig = Self { durable, database, lease, _folder: folder };
        rig.commit([Event::Configured(Box::default())]).await;
        rig.submit((1..=count).map(job)).await;
        rig
    }

    async fn commit(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.durable.stage(&Fact { at: Time(1), event });
        }
        self.durable.commit().await.unwrap();
    }

    async fn submit(&mut self, jobs: impl Iterator<Item = Job> + Clone) {
        self.durable.stage_blobs(jobs.clone().map(|job| script(job.id.0)).chain([script(0)]).collect());
        self.commit(jobs.map(|job| Event::Submitted(job.into()))).await;
    }

    /// Enough bytes to make a snapshot due, which then begins.
    async fn begin_snapshot(&mut self) {
        let id = self.durable.state().next_job().0;
        self.durable.stage_blobs(vec![blob([&id.to_be_bytes()[..], &[0; 5 << 20]].concat())]);
        self.submit([job(id)].into_iter()).await;
        self.durable.tidy(u64::MAX).await;
        assert!(self.durable.has_chores());
    }

    async fn finish_snapshot(&mut self) {
        while self.durable.has_chores() {
            self.durable.tidy(u64::MAX).await;
        }
    }

    async fn number(&self, query: &str) -> i64 {
        self.database.reader().integer(query, &[]).await.unwrap().unwrap()
    }

    async fn assert_restarts_the_same(&self) -> DurableState {
        let restarted = DurableState::open(&self.database, &self.lease, None).await.unwrap();
        assert!(restarted.state() == self.durable.state());
        restarted
    }
}

fn change(id: u64, change: JobChange) -> Event {
    Event::Job(JobFact { id: JobId(id), change })
}

fn removal(id: u64) -> [Event; 2] {
    let ending = Ending { state: JobState::Cancelled, at: Time(1), ..Ending::default() };
    [change(id, JobChange::Ended(ending)), Event::Forgotten(JobId(id))]
}

#[tokio::test]
async fn a_snapshot_has_the_state_of_its_beginning_whatever_is_committed_while_it_is_written() {
    let mut rig = Rig::with_jobs(5000).await;
    rig.begin_snapshot().await;
    let mut steps = 0;
    while rig.durable.has_chores() {
        steps += 1;
        rig.commit(removal(5000 - steps * 7).into_iter().chain([change(steps, JobChange::Held(Hold::Admin))])).await;
        rig.submit([job(5001 + steps)].into_iter()).await;
        rig.durable.tidy(u64::MAX).await;
        rig.assert_restarts_the_same().await;
    }
    assert!(steps > 5 && rig.number("SELECT MIN(position) FROM journal").await > 1);
}

#[tokio::test]
async fn only_the_chunks_that_have_changed_are_written_again_also_after_a_restart() {
    let mut rig = Rig::with_jobs(5000).await;
    rig.begin_snapshot().await;
    rig.finish_snapshot().await;
    let pieces = rig.number("SELECT COUNT(*) FROM pieces").await;
    rig.durable = rig.assert_restarts_the_same().await;
    rig.commit([change(600, JobChange::Held(Hold::Admin))]).await;
    rig.begin_snapshot().await;
    rig.finish_snapshot().await;
    assert_eq!(rig.number("SELECT COUNT(*) FROM pieces").await, pieces);
    assert_eq!(rig.number("SELECT MAX(number) FROM pieces").await, pieces + 2);
    rig.assert_restarts_the_same().await;
}

#[tokio::test]
async fn a_blob_goes_with_its_last_job_unless_a_new_one_has_it() {
    let mut rig = Rig::with_jobs(3).await;
    rig.commit([1, 2].into_iter().flat_map(removal)).await;
    rig.begin_snapshot().await;
    rig.durable.stage_blobs(vec![script(2)]);
    rig.submit([Job { id: JobId(9), token: job(9).token, ..job(2) }].into_iter()).await;
    rig.finish_snapshot().await;
    let mut restarted = rig.assert_restarts_the_same().await;
    for (id, is_kept) in [(0, true), (1, false), (2, true), (3, true)] {
        assert_eq!(restarted.blob(&script(id).0).await.is_ok(), is_kept, "{id}");
    }
}

#[tokio::test]
async fn a_blob_that_could_not_be_removed_goes_after_the_next_snapshot() {
    let mut rig = Rig::with_jobs(2).await;
    rig.commit(removal(1)).await;
    let mut tamperer = rig.database.reader();
    let refusal = "CREATE TRIGGER refusal BEFORE DELETE ON blobs BEGIN SELECT RAISE(ABORT, 'busy'); END";
    for (change, is_kept) in [(refusal, true), ("DROP TRIGGER refusal", false)] {
        tamperer.execute(change, &[]).await.unwrap();
        rig.begin_snapshot().await;
        rig.finish_snapshot().await;
        assert_eq!(rig.assert_restarts_the_same().await.blob(&script(1).0).await.is_ok(), is_kept);
    }
}

#[tokio::test]
async fn an_arrays_description_is_saved_once_and_shared_again() {
    let mut rig = Rig::with_jobs(0).await;
    let mut task = Job { array: Some(ArrayPart { count: 9, ..ArrayPart::default() }), ..job(1) };
    task.spec.options.comment = Some(vec![b'x'; 100_000].into());
    rig.submit((0..9).map(|number| Job { id: JobId(1 + number * 1000), ..task.clone() })).await;
    rig.durable.snapshot(JobId(0)).await.unwrap();
    assert!(rig.number("SELECT SUM(LENGTH(bytes)) FROM pieces").await < 110_000);
    let restarted = rig.assert_restarts_the_same().await;
    let address = |id| restarted.state().job(JobId(id)).unwrap().spec.address();
    assert_eq!(address(1), address(8001));
}

#[tokio::test]
async fn the_outcomes_of_old_jobs_lose_their_rows_and_are_still_known() {
    let mut rig = Rig::with_jobs(300).await;
    rig.commit((1..300).flat_map(removal)).await;
    rig.submit([job(super::WHOLE_OUTCOMES + 1000)].into_iter()).await;
    rig.begin_snapshot().await;
    rig.finish_snapshot().await;
    assert_eq!(rig.number("SELECT COUNT(*) FROM outcomes").await, 0);
    assert_eq!(rig.durable.outcome(JobId(299)).await.unwrap().unwrap().failed_by, Some(JobId(299)));
    assert_eq!(rig.durable.outcome(JobId(300)).await.unwrap(), None);
}

#[tokio::test]
async fn a_standby_does_not_follow_a_leader_of_an_earlier_format() {
    let rig = Rig::with_jobs(1).await;
    rig.database.reader().execute("DELETE FROM formats WHERE format > 2", &[]).await.unwrap();
    let mut follower = store::journal::Follower::new(&rig.database);
    assert!(standby::Followed::load(&mut follower.reader()).await.unwrap().is_none());
}

#[tokio::test]
async fn a_standby_takes_over_without_the_snapshot_and_goes_on_from_it() {
    let mut rig = Rig::with_jobs(2000).await;
    rig.begin_snapshot().await;
    rig.finish_snapshot().await;
    let database = rig.database.clone();
    let followed = loop {
        let ((), followed) = standby::follow_until(
            &database,
            &transport::Faults::default(),
            tokio::time::sleep(std::time::Duration::from_millis(300)),
        )
        .await;
        if followed.is_some() {
            break followed;
        }
    };
    rig.commit(removal(5)).await;
    let mut tamperer = database.reader();
    tamperer.execute("UPDATE pieces SET checksum = ~checksum", &[]).await.unwrap();
    let successor = DurableState::open(&database, &rig.lease, followed).await.unwrap();
    assert!(successor.state() == rig.durable.state());
    assert!(DurableState::open(&database, &rig.lease, None).await.is_err());

    tamperer.execute("UPDATE pieces SET checksum = ~checksum", &[]).await.unwrap();
    rig.durable = successor;
    rig.begin_snapshot().await;
    rig.finish_snapshot().await;
    rig.assert_restarts_the_same().await;
}
