mod plans;

use model::{
    Allocation, ArrayPart, Ending, Event, Exit, Fact, IndexSet, Job, JobChange, JobFact, JobId, JobIdentity, JobState,
    Megabytes, NodeAllocation, Phase, Requeue, Run, RunClock, Split, Step, StepEnd, StepId, StepReport, StepResult,
    Time, Uid, Usage,
};
use proptest::prelude::*;
use tempfile::TempDir;

use super::*;

const HOUR: i64 = 3_600_000;
const EVER: Window<'static> = Window { since: Time(0), until: Time::NEVER, users: &[] };

fn batch(facts: &[Fact], position: u64) -> Batch {
    Batch { facts: facts.to_vec(), position, ..Batch::default() }
}

fn job(id: u64, at: i64) -> Job {
    let mut job = Job { id: JobId(id), uid: Uid(1000), submitted: Time(at), ..Job::default() };
    job.spec.options.name = "demo".into();
    job.spec.account = "physics".into();
    job.spec.resources.partitions.push("batch".into());
    job
}

fn submitted(job: Job) -> Fact {
    Fact { at: job.submitted, event: Event::Submitted(Box::new(job)) }
}

fn changed(id: u64, at: i64, change: JobChange) -> Fact {
    Fact { at: Time(at), event: Event::Job(JobFact { id: JobId(id), change }) }
}

fn ended(id: u64, at: i64, state: JobState) -> Fact {
    let requeue = (state == JobState::Requeued).then(Default::default);
    changed(id, at, JobChange::Ended(Ending { state, at: Time(at), requeue, ..Ending::default() }))
}

/// From the start to the last process's end, with a batch step that uses two seconds of CPU.
fn ran(id: u64, at: i64, state: JobState) -> Vec<Fact> {
    let node = "node1".to_owned();
    let cpus = IndexSet::counted(0, 2);
    let tasks = IndexSet::single(0);
    let allocation = Allocation::from(vec![NodeAllocation {
        node: node.clone(),
        cpus,
        memory: Megabytes(500),
        tasks,
        gres: Vec::new(),
        ..NodeAllocation::default()
    }]);
    let step = Step { id: StepId::BATCH, started: Time(at), allocation: allocation.clone(), ..Step::default() };
    let run = Run {
        clock: RunClock::started_at(Time(at)),
        partition: "batch".into(),
        allocation,
        holding: [&node].into_iter().collect(),
        ..Run::default()
    };
    let usage = Usage { user_micros: 1_500_000, system_micros: 500_000, peak_memory: 4096, ..Usage::default() };
    let result = StepResult { exit: Exit::with_code(3), usage, ..StepResult::default() };
    vec![
        changed(id, at, JobChange::Started(Box::new(run))),
        changed(id, at, JobChange::StepStarted(Box::new(step))),
        changed(id, at + 2000, JobChange::StepReported(StepReport { step: StepId::BATCH, node: node.clone(), result })),
        changed(id, at + 2000, JobChange::StepEnded(StepEnd { step: StepId::BATCH, state })),
        ended(id, at + 2000, state),
        changed(id, at + 2000, JobChange::Cleared(node)),
    ]
}

fn array(id: u64, at: i64, count: u32) -> Job {
    let array = ArrayPart { id: JobId(id), tasks: IndexSet::counted(0, count), count, ..ArrayPart::default() };
    Job { array: Some(array), ..job(id, at) }
}

fn split(from: u64, id: u64, task: u32) -> Fact {
    let split = Split { from: JobId(from), id: JobId(id), tasks: IndexSet::single(task) };
    Fact { at: Time(0), event: Event::Split(split) }
}

/// Job 1 fails; array 2 runs one of its three tasks; job 4 is requeued, and waits again.
fn history() -> Vec<Fact> {
    let parts = [
        vec![submitted(job(1, 1000))],
        ran(1, 2000, JobState::Failed),
        vec![submitted(array(2, 5000, 3)), split(2, 3, 0)],
        ran(3, 6000, JobState::Completed),
        vec![submitted(job(4, 9000))],
        ran(4, 10_000, JobState::Requeued),
        vec![changed(4, 13_000, JobChange::Requeued(Requeue::default()))],
    ];
    parts.concat()
}

const HISTORY: [&str; 5] = [
    "1#0 FAILED 1500000 [batch 3:0]",
    "2_0#0 COMPLETED 1500000 [batch 3:0]",
    "2_[1-2]#0 PENDING 0 []",
    "4#0 REQUEUED 1500000 [batch 3:0]",
    "4#1 PENDING 0 []",
];

async fn open(folder: &TempDir) -> Accounts {
    Accounts::open(&folder.path().join("accounts.db")).await.unwrap()
}

async fn filled(facts: &[Fact]) -> (TempDir, Accounts) {
    let folder = TempDir::new().unwrap();
    let mut accounts = open(&folder).await;
    let mut follower = accounts.follow("lab", "first").await.unwrap();
    accounts.apply(&mut follower, &batch(facts, 1), Time(0)).await.unwrap();
    (folder, accounts)
}

async fn rows(accounts: &mut Accounts, journal: i64) -> Vec<String> {
    let found = accounts.find_in_window(journal, EVER, None, 100).await.unwrap();
    let keys: Vec<AttemptKey> = found.iter().map(|found| found.key).collect();
    let steps = accounts.steps(journal, &keys).await.unwrap();
    let rows = accounts.attempts(journal, &keys).await.unwrap().into_iter().zip(steps);
    let rows = rows.map(|((_, Attempt { job, usage, .. }), steps)| {
        let steps: Vec<String> = steps.iter().map(|step| format!("{} {}", step.id, step.result.exit)).collect();
        format!("{}#{} {} {} [{}]", job.label(), job.attempt, job.recorded_state(), usage.user_micros, steps.join(","))
    });
    rows.collect()
}

async fn execute(accounts: &mut Accounts, sql: &'static str) {
    accounts.connection.execute(sql, &[]).await.unwrap();
}

#[tokio::test]
async fn the_rows_are_the_same_wherever_a_restart_cuts_the_journal() {
    let facts = history();
    for cut in 0..facts.len() {
        let (folder, accounts) = filled(&facts[..cut]).await;
        drop(accounts);
        let mut accounts = open(&folder).await;
        let mut follower = accounts.follow("lab", "first").await.unwrap();
        assert_eq!(follower.position(), 1);
        accounts.apply(&mut follower, &batch(&facts[cut..], 2), Time(0)).await.unwrap();
        assert_eq!(rows(&mut accounts, 1).await, HISTORY, "cut at {cut}");
    }
}

#[tokio::test]
async fn the_columns_agree_with_the_record() {
    let (_folder, mut accounts) = filled(&history()).await;
    let sql = "SELECT uid, account, partitions, state, started, ended, cpus, megabytes, system_micros, peak_memory \
               FROM jobs WHERE job = 1";
    let row = accounts.connection.row(sql, &[]).await.unwrap().unwrap();
    let failed = JobState::Failed as i64;
    assert_eq!(row.0, crate::values![1000, "physics", "batch", failed, 2000, 4000, 2, 500, 500_000, 4096]);
}

#[tokio::test]
async fn a_failed_transaction_moves_neither_rows_nor_cursor_and_can_be_repeated() {
    let facts = history();
    let (_folder, mut accounts) = filled(&[]).await;
    let mut follower = accounts.follow("lab", "first").await.unwrap();
    accounts.apply(&mut follower, &batch(&facts[..2], 2), Time(0)).await.unwrap();
    // As on a full disk, the database gives the transaction up behind the driver's back.
    execute(&mut accounts, "CREATE TRIGGER fault BEFORE INSERT ON steps BEGIN SELECT RAISE(ROLLBACK, 'fault'); END")
        .await;
    assert!(accounts.apply(&mut follower, &batch(&facts[2..], 3), Time(0)).await.is_err());
    assert_eq!((follower.position(), accounts.journals().await.unwrap()[0].followed), (2, 2));
    assert_eq!(rows(&mut accounts, 1).await, ["1#0 RUNNING 0 []"]);
    execute(&mut accounts, "DROP TRIGGER fault").await;
    accounts.apply(&mut follower, &batch(&facts[2..], 3), Time(0)).await.unwrap();
    assert_eq!(rows(&mut accounts, 1).await, HISTORY);
}

#[tokio::test]
async fn facts_about_unknown_jobs_are_passed_over() {
    let facts = [ran(77, 0, JobState::Completed), vec![split(78, 79, 0)], history()].concat();
    assert_eq!(rows(&mut filled(&facts).await.1, 1).await, HISTORY);
}

#[tokio::test]
async fn a_batch_that_outgrows_memory_is_written_in_parts() {
    let mut large = array(1, 0, 41);
    large.spec.options.comment = Some(vec![b'x'; 1 << 20].into());
    let splits = (0..40).map(|task| split(1, u64::from(task) + 2, task));
    let runs = (2..42).flat_map(|id| ran(id, 0, JobState::Completed));
    let facts: Vec<Fact> = [submitted(large)].into_iter().chain(splits).chain(runs).collect();
    let rows = rows(&mut filled(&facts).await.1, 1).await;
    let expected = (0..40).map(|task| format!("1_{task}#0 COMPLETED 1500000 [batch 3:0]"));
    assert_eq!(rows, expected.chain(["1_[40]#0 PENDING 0 []".into()]).collect::<Vec<_>>());
}

#[tokio::test]
async fn each_journal_has_its_own_cursor_and_ids() {
    let (_folder, mut accounts) = filled(&history()).await;
    for (cluster, id) in [("lab", "second"), ("other", "first")] {
        let mut follower = accounts.follow(cluster, id).await.unwrap();
        assert_eq!(follower.position(), 0);
        accounts.apply(&mut follower, &batch(&[submitted(job(1, 0))], 7), Time(99)).await.unwrap();
    }
    assert_eq!(rows(&mut accounts, 1).await, HISTORY);
    assert_eq!(rows(&mut accounts, 2).await, ["1#0 PENDING 0 []"]);
    let mut returned = accounts.follow("lab", "first").await.unwrap();
    accounts.apply(&mut returned, &batch(&[], 1), Time(100)).await.unwrap();
    let journals = accounts.journals().await.unwrap();
    let journals: Vec<_> =
        journals.iter().map(|journal| (journal.number, journal.followed, journal.replaced)).collect();
    assert_eq!(journals, [(2, 7, Some(Time(100))), (1, 1, None), (3, 7, None)]);
}

async fn from_dump(dump: &str) -> (TempDir, Accounts) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("accounts.db");
    std::fs::write(&path, "").unwrap();
    let mut plain = Connection::new(Location::File(path));
    plain.execute(dump, &[]).await.unwrap();
    plain.close().await;
    let accounts = open(&folder).await;
    (folder, accounts)
}

#[tokio::test]
async fn a_purge_leaves_what_bills_need_of_jobs_of_the_first_format() {
    let (_folder, mut accounts) = from_dump(include_str!("../../../tests/accounts-format-1.sql")).await;
    let mut follower = accounts.follow("lab", "first").await.unwrap();
    let later = Fact { at: Time(HOUR), event: Event::Configured(Default::default()) };
    accounts.apply(&mut follower, &batch(&[later], 2), Time(0)).await.unwrap();
    let keys = Vec::from_iter(accounts.find_in_window(1, EVER, None, 9).await.unwrap().iter().map(|found| found.key));
    let journal = accounts.journals().await.unwrap().remove(0);
    assert_eq!(accounts.purge(&journal, &keys, Time::NEVER).await.unwrap(), 3);
    assert_eq!(rows(&mut accounts, 1).await, [HISTORY[2], HISTORY[4]]);
    let runs = accounts.runs(1, Time(0)..Time(HOUR)).await.unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(|job| (job.id.0, job.elapsed(Time(0))))), [(1, 2), (3, 2), (4, 2)]);
}

#[tokio::test]
async fn accounts_of_the_first_format_are_read_and_followed_further() {
    let (_folder, mut accounts) = from_dump(include_str!("../../../tests/accounts-format-1.sql")).await;
    assert_eq!(rows(&mut accounts, 1).await, HISTORY);
    let mut follower = accounts.follow("lab", "first").await.unwrap();
    assert_eq!(follower.position(), 1);
    accounts.apply(&mut follower, &batch(&ran(4, 20_000, JobState::Completed), 2), Time(0)).await.unwrap();
    assert_eq!(rows(&mut accounts, 1).await[4], "4#1 COMPLETED 1500000 [batch 3:0]");
}

#[tokio::test]
async fn accounts_of_the_second_format_are_read_and_followed_further() {
    let (_folder, mut accounts) = from_dump(include_str!("../../../tests/accounts-format-2.sql")).await;
    let journal = accounts.journals().await.unwrap().remove(0);
    assert_eq!((journal.followed, journal.hides_jobs, journal.authority.is_some()), (16, Some(true), true));
    let mut follower = accounts.follow("lab", &journal.id).await.unwrap();
    accounts
        .apply(&mut follower, &batch(&[ended(700_003, 1_798_196_270_000, JobState::Timeout)], 17), Time(0))
        .await
        .unwrap();
    let expected = ["700001#0 COMPLETED 0 [batch 0:0,0 0:0]", "700002#0 FAILED 0 [batch 3:0]", "700003#0 TIMEOUT 0 []"];
    assert_eq!(rows(&mut accounts, 1).await, expected);
    let steps = accounts.steps(1, &[AttemptKey { job: 700_001, ..AttemptKey::default() }]).await.unwrap().remove(0);
    assert_eq!(steps[1].result.usage.tasks.as_ref().unwrap().resident.unwrap().count, 2);
    let runs = accounts.runs(1, Time(0)..Time(1_798_196_280_000)).await.unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(|job| job.pauses().count())), [0, 0, 1]);
    assert_eq!(accounts.node_specs(1, Time(0)..Time::NEVER).await.unwrap().len(), 2);
    assert_eq!(accounts.prices("USD").await.unwrap()[0].price, model::Money(500_000_000));
}

#[tokio::test]
async fn accounts_of_the_third_format_are_read_with_their_shared_description() {
    let (_folder, mut accounts) = from_dump(include_str!("../../../tests/accounts-format-3.sql")).await;
    let found = accounts.find_in_window(1, EVER, None, 9).await.unwrap();
    let attempts = accounts.attempts(1, &Vec::from_iter(found.iter().map(|found| found.key))).await.unwrap();
    let read = attempts.iter().map(|(_, Attempt { job, .. })| (job.label(), job.spec.options.comment.clone().unwrap()));
    assert_eq!(Vec::from_iter(read), ["1_1", "1_2"].map(|label| (label.into(), vec![b'c'; 1100].into())));
}

#[tokio::test]
async fn accounts_of_the_fourth_format_are_read_with_their_audit_log() {
    let (_folder, mut accounts) = from_dump(include_str!("../../../tests/accounts-format-4.sql")).await;
    assert!(rows(&mut accounts, 1).await[0].starts_with("1#0 COMPLETED"));
    let search =
        crate::accounts::AuditSearch { window: Time(0)..Time::NEVER, kinds: &[model::AuditKind::Node], actors: &[] };
    let entry = accounts.audit(1, &search, 0).await.unwrap().remove(0).entry;
    assert_eq!((entry.actor.uid, entry.names), (Some(model::Uid::ROOT), vec!["node1".to_owned()]));
    assert_eq!(Vec::from_iter(entry.changes.iter().map(|change| change.to.as_str())), ["dust", "DRAIN"]);
}

#[tokio::test]
async fn an_arrays_description_is_stored_once_until_its_last_task_is_purged() {
    let mut large = array(1, 0, 2);
    large.spec.options.arguments = vec!["sample.fastq".into(); 1000];
    let later = Fact { at: Time(HOUR), event: Event::Configured(Default::default()) };
    let parts = [
        vec![submitted(large.clone()), split(1, 2, 0)],
        ran(2, 1000, JobState::Completed),
        vec![split(1, 3, 1)],
        ran(3, 2000, JobState::Completed),
        vec![later],
    ];
    let facts = parts.concat();
    for cut in 1..facts.len() {
        let (_folder, mut accounts) = filled(&facts[..cut]).await;
        let mut follower = accounts.follow("lab", "first").await.unwrap();
        accounts.apply(&mut follower, &batch(&facts[cut..], 2), Time(0)).await.unwrap();
        let found = accounts.find_in_window(1, EVER, None, 9).await.unwrap();
        assert!(found.iter().all(|found| found.job_bytes < 1000));
        let keys = Vec::from_iter(found.iter().map(|found| found.key));
        let attempts = accounts.attempts(1, &keys).await.unwrap();
        assert_eq!(Vec::from_iter(attempts.iter().map(|(_, attempt)| attempt.job.id.0)), [2, 3], "cut at {cut}");
        assert!(attempts.iter().all(|(_, attempt)| attempt.job.spec == large.spec));
        let journal = accounts.journals().await.unwrap().remove(0);
        for (key, left) in keys.into_iter().zip([1, 0]) {
            assert_eq!(accounts.purge(&journal, &[key], Time::NEVER).await.unwrap(), 1);
            let count = accounts.connection.integer("SELECT COUNT(*) FROM descriptions", &[]).await.unwrap();
            assert_eq!(count, Some(left));
        }
    }
}

#[tokio::test]
async fn tasks_that_a_restored_journal_starts_again_are_recorded() {
    let before = [vec![submitted(array(1, 0, 2)), split(1, 2, 0), split(1, 3, 1)], ran(3, 1000, JobState::Completed)];
    let again = [vec![split(1, 1001, 0), split(1, 1002, 1)], ran(1002, 9000, JobState::Failed)];
    let (_folder, mut accounts) = filled(&[before.concat(), again.concat()].concat()).await;
    let rows = rows(&mut accounts, 1).await;
    assert_eq!(rows[2..], ["1_1#0 COMPLETED 1500000 [batch 3:0]", "1_1#0 FAILED 1500000 [batch 3:0]"]);
}

#[tokio::test]
async fn every_search_reads_a_range_of_the_index_made_for_it() {
    let (_folder, mut accounts) = filled(&[]).await;
    let after = Some(AttemptKey { submitted: 9 * HOUR, ..AttemptKey::default() });
    let day = Window { since: Time(HOUR), ..EVER };
    let window = |users, after| find::window_sql(Dialect::Sqlite, 1, Window { users, ..day }, after, 10);
    let families = |run: &[_], after| find::families_sql(Dialect::Sqlite, 1, run, after, 10);
    let some = Tasks::Some([3, 9].into());
    let searches = [
        (window(&[], None), "jobs_by_time (journal=? AND span=? AND submitted>? AND submitted<?)"),
        (window(&[Uid(1)], None), "jobs_by_user (journal=? AND uid=? AND span=? AND submitted>? AND submitted<?)"),
        (window(&[Uid(1)], after), "jobs_by_user (journal=? AND uid=? AND span=? AND (submitted,"),
        (window(&[Uid(1), Uid(2)], after), "jobs_by_time (journal=? AND span=? AND (submitted,"),
        (families(&[(JobId(1), Tasks::All), (JobId(2), Tasks::All)], None), "jobs_by_family (journal=? AND family=?)"),
        (families(&[(JobId(1), Tasks::All)], after), "jobs_by_family (journal=? AND family=? AND (task,"),
        (families(&[(JobId(1), some)], None), "jobs_by_family (journal=? AND family=? AND task=?)"),
    ];
    for (sql, index) in searches {
        let plan = accounts.connection.rows(&format!("EXPLAIN QUERY PLAN {sql}"), &[]).await.unwrap();
        let reads: Vec<&str> =
            plan.iter().map(|row| row.get(3).unwrap()).filter(|line: &&str| line.contains(" jobs")).collect();
        assert!(!reads.is_empty() && reads.iter().all(|line| line.contains(index)), "{sql}: {reads:?}");
    }
}

proptest! {
    #![proptest_config(model::seeded!(24))]

    #[test]
    fn pages_of_a_window_hold_exactly_the_jobs_that_overlap_it(
        jobs in prop::collection::vec((0..6000_i64, prop::option::weighted(0.9, (0..14_u32, -1..2_i64)), 0..3_u32), 60),
        windows in prop::collection::vec((0..60_usize, 0..2_i64, 0..500_i64, 0..3_usize), 8),
    ) {
        // Lengths and windows that fall on the edges of the spans, and a millisecond to either side.
        let jobs = (1..).zip(jobs).map(|(id, (hour, length, uid))| {
            let end = length.map(|(power, more)| Time(hour * HOUR + (HOUR << power) + more));
            Job { uid: Uid(uid), phase: Phase::new(None, end.map(|at| Box::new(Ending { at, ..Ending::default() }))), ..job(id, hour * HOUR) }
        });
        let mut jobs: Vec<Job> = jobs.collect();
        jobs.sort_by_key(|job| job.submitted);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let facts: Vec<Fact> = jobs.iter().cloned().map(submitted).collect();
        let (_folder, mut accounts) = runtime.block_on(filled(&facts));
        for (edge, past, hours, users) in windows {
            let since = Time(jobs[edge].ended().unwrap_or(jobs[edge].submitted).0 + past);
            let window = Window { since, until: Time(since.0 + hours * HOUR), users: &[Uid(0), Uid(2)][..users] };
            let mut keys: Vec<AttemptKey> = Vec::new();
            while let page = runtime.block_on(accounts.find_in_window(1, window, keys.last().copied(), 7)).unwrap()
                && !page.is_empty()
            {
                keys.extend(page.iter().map(|found| found.key));
            }
            let overlaps = |job: &&Job| job.submitted <= window.until && job.ended().is_none_or(|end| end >= since);
            let expected = jobs.iter().filter(overlaps).filter(|job| users == 0 || window.users.contains(&job.uid));
            prop_assert!(keys.iter().map(|key| key.job).eq(expected.map(|job| signed(job.id.0))));
        }
    }
}
