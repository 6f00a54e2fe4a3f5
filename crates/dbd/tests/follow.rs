//! The whole daemon, against a stand-in for the controller on loopback.

use model::fact::Event;
use model::job_fact::Change;
use model::{
    ArrayPart, Caller, Ending, Fact, Facts, IndexSet, Job, JobFact, JobFilter, JobId, JobState, Refusal, RefusalKind,
    Requeue, Run, Selector, Split, Step, StepEnd, StepId, Time, Uid,
};
use prost::Message;
use sqlx::ConnectOptions;
use stokehold_dbd::Options;
use tempfile::TempDir;
use tokio::io::ReadHalf;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use wire::daemon::link::{self, Receiver};
use wire::daemon::{Authority, Identity, Role, Stream};
use wire::{
    AccountsPage, AccountsQuery, AccountsQuestion, AccountsRecord, Commit, FromAccounts, Hello, Reply, ToAccounts,
    Welcome, from_accounts, reply, to_accounts,
};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const OWNER: Uid = Uid(1000);

struct Controller {
    state: TempDir,
    identity: Identity,
    listener: TcpListener,
}

struct Link {
    receiver: Receiver<ReadHalf<Stream>>,
    outbox: mpsc::Sender<ToAccounts>,
    /// Of the last commit that was sent; at first, dbd's cursor.
    position: u64,
    saved: u64,
    caller: (Uid, bool),
}

async fn with_dbd(test: impl AsyncFnOnce(Controller) -> Outcome) -> Outcome {
    let (own, state) = (TempDir::new()?, TempDir::new()?);
    let authority = Authority::open_or_create(own.path())?;
    authority.issue(own.path(), Role::Controller, "head")?;
    authority.issue(state.path(), Role::Dbd, "head")?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let options = Options { state: state.path().into(), controller: listener.local_addr()?.to_string() };
    let tasks = LocalSet::new();
    tokio::select! {
        Err(error) = stokehold_dbd::run(options) => Err(error.into()),
        outcome = tasks.run_until(test(Controller { state, identity: Identity::open(own.path())?, listener })) => outcome,
    }
}

impl Controller {
    async fn accept(&self, cluster: &str, journal: &str) -> Outcome<Link> {
        let (stream, _) = self.identity.accept(self.listener.accept().await?.0).await?;
        let (reader, mut writer) = tokio::io::split(stream);
        let mut receiver = Receiver::new(reader);
        receiver.next::<Hello>().await?;
        link::write(&mut writer, &Welcome { cluster: cluster.into(), journal: journal.into(), ..Welcome::default() })
            .await?;
        let Some(from_accounts::Kind::Follow(position)) = receiver.next::<FromAccounts>().await?.kind else {
            return Err("the first message is not `follow`".into());
        };
        let (outbox, departures) = mpsc::channel(16);
        spawn_local(link::send_all(writer, departures));
        Ok(Link { receiver, outbox, position, saved: 0, caller: (OWNER, false) })
    }

    async fn meddle(&self, sql: &'static str) -> Outcome {
        let options = sqlx::sqlite::SqliteConnectOptions::new().filename(self.state.path().join("accounts.db"));
        sqlx::raw_sql(sql)
            .execute(&mut options.busy_timeout(std::time::Duration::from_secs(60)).connect().await?)
            .await?;
        Ok(())
    }
}

impl Link {
    async fn commit(&mut self, facts: impl IntoIterator<Item = Fact>) -> Outcome {
        self.position += 1;
        let commit = Commit { position: self.position, facts: Facts { facts: Vec::from_iter(facts) }.encode_to_vec() };
        Ok(self.outbox.send(ToAccounts { kind: Some(to_accounts::Kind::Commit(commit)) }).await?)
    }

    async fn page(&mut self, query: &AccountsQuery) -> Outcome<Result<AccountsPage, Refusal>> {
        let (caller, administrator) = (Caller { uid: self.caller.0, ..Caller::default() }, self.caller.1);
        let question = AccountsQuestion {
            id: 9,
            position: self.position,
            caller,
            administrator,
            query: query.clone(),
            visible_accounts: None,
        };
        self.outbox.send(ToAccounts { kind: Some(to_accounts::Kind::Question(question)) }).await?;
        loop {
            match self.receiver.next::<FromAccounts>().await?.kind {
                Some(from_accounts::Kind::Saved(position)) => self.saved = position,
                Some(from_accounts::Kind::Answer(answer)) => match Reply::decode(&answer.reply[..])?.kind {
                    Some(reply::Kind::Accounts(page)) if answer.reply.len() < 1_200_000 => return Ok(Ok(page)),
                    Some(reply::Kind::Refusal(refusal)) => return Ok(Err(refusal)),
                    _ => return Err("the reply is of the wrong kind, or too long".into()),
                },
                other => return Err(format!("unexpected: {other:?}").into()),
            }
        }
    }

    async fn records(&mut self, mut query: AccountsQuery) -> Outcome<Vec<AccountsRecord>> {
        let mut records = Vec::new();
        loop {
            let page = self.page(&query).await??;
            records.extend(page.records);
            query.after = page.next;
            if query.after.is_none() {
                return Ok(records);
            }
        }
    }

    /// As `7_3:R 8:PD`.
    async fn list(&mut self, query: AccountsQuery) -> Outcome<String> {
        let shown = |record: &AccountsRecord| format!("{}:{}", record.job.label(), record.job.recorded_state().code());
        Ok(self.records(query).await?.iter().map(shown).collect::<Vec<_>>().join(" "))
    }
}

fn all() -> AccountsQuery {
    AccountsQuery::default()
}

fn selecting(jobs: &str) -> Outcome<AccountsQuery> {
    Ok(AccountsQuery { filter: JobFilter { jobs: Selector::parse_list(jobs)?, ..JobFilter::default() }, ..all() })
}

/// Times are in seconds.
fn submitted(id: u64, at: i64, tasks: u32) -> Fact {
    let array = ArrayPart { id: JobId(id), tasks: IndexSet::counted(0, tasks.max(1)), ..ArrayPart::default() };
    let (at, array) = (Time::from_seconds(at), (tasks > 0).then_some(array));
    let mut job = Job { id: JobId(id), uid: OWNER, submitted: at, array, ..Job::default() };
    job.spec.submit_line = Some("hunter2".into());
    Fact { at, event: Some(Event::Submitted(Box::new(job))) }
}

fn changed(id: u64, at: i64, change: Change) -> Fact {
    Fact { at: Time::from_seconds(at), event: Some(Event::Job(JobFact { id: JobId(id), change: Some(change) })) }
}

fn started(id: u64, at: i64) -> Fact {
    changed(id, at, Change::Started(Run { started: Time::from_seconds(at), ..Run::default() }))
}

fn ended(id: u64, at: i64, state: JobState) -> Fact {
    changed(id, at, Change::Ended(Ending { state, at: Time::from_seconds(at), ..Ending::default() }))
}

fn split(from: u64, id: u64, task: u32) -> Fact {
    let split = Split { from: JobId(from), id: JobId(id), tasks: IndexSet::single(task) };
    Fact { at: Time(0), event: Some(Event::Split(split)) }
}

fn step(job: u64, id: StepId, bytes: usize, ends: bool) -> Vec<Fact> {
    let mut step = Step { id, ..Step::default() };
    step.spec.submit_line = Some(vec![b'x'; bytes].into());
    let end = ends.then_some(Change::StepEnded(StepEnd { step: id, state: JobState::Completed }));
    [Change::StepStarted(step)].into_iter().chain(end).map(|change| changed(job, 0, change)).collect()
}

#[tokio::test]
async fn an_answer_sees_every_commit_before_its_question_and_a_new_link_goes_on_from_there() -> Outcome {
    with_dbd(async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        assert_eq!((link.position, link.list(all()).await?), (0, String::new()));
        link.commit([submitted(1, 0, 0)]).await?;
        link.commit([started(1, 1)]).await?;
        assert_eq!((link.list(all()).await?, link.saved), ("1:R".into(), 2));
        drop(link);
        let mut link = controller.accept("lab", "a").await?;
        assert_eq!(link.position, 2);
        // A repeat, then a leap.
        link.position = 0;
        link.commit([submitted(1, 0, 0)]).await?;
        assert_eq!(link.list(all()).await?, "1:R");
        link.position = 7;
        link.commit([started(5, 2), ended(1, 2, JobState::Completed)]).await?;
        assert_eq!(link.receiver.next::<FromAccounts>().await?.kind, Some(from_accounts::Kind::Saved(8)));
        assert_eq!(link.list(all()).await?, "1:CD");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_state_is_matched_against_the_time_that_a_job_spent_in_it() -> Outcome {
    with_dbd(async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 10, 0), started(1, 20), ended(1, 30, JobState::Failed)]).await?;
        link.commit([submitted(2, 15, 0), submitted(3, 25, 0), started(3, 25)]).await?;
        let now = i64::MAX;
        for (states, since, until, expected) in [
            ("", 0, 9, ""),
            ("", 0, 15, "1:F 2:PD"),
            ("", 31, 40, "2:PD 3:R"),
            ("PD", 12, 12, "1:F"),
            ("PD", 21, 99, "2:PD"),
            ("R", 22, 22, "1:F"),
            ("F", 0, 29, ""),
            ("F,CD", 30, 30, "1:F"),
            ("R,F", now, now, "3:R"),
        ] {
            let filter =
                JobFilter { states: states.split(',').filter_map(JobState::parse).collect(), ..JobFilter::default() };
            let (since, until) = (Some(Time::from_seconds(since)), Some(Time::from_seconds(until)));
            assert_eq!(
                link.list(AccountsQuery { filter, since, until, ..all() }).await?,
                expected,
                "{states} {since:?}"
            );
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_requeued_job_shows_its_last_attempt_that_matches_unless_duplicates_are_asked_for() -> Outcome {
    with_dbd(async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 10, 0), started(1, 10), submitted(2, 11, 0), ended(1, 20, JobState::NodeFail)])
            .await?;
        link.commit([changed(1, 21, Change::Requeued(Requeue::default()))]).await?;
        for query in [all(), selecting("1,2")?] {
            assert_eq!(link.list(query.clone()).await?, "2:PD 1:PD");
            assert_eq!(link.list(AccountsQuery { duplicates: true, ..query.clone() }).await?, "1:NF 2:PD 1:PD");
            assert_eq!(link.list(AccountsQuery { until: Some(Time(15_000)), ..query }).await?, "1:NF 2:PD");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_long_array_comes_in_pages_and_its_tasks_can_be_named_either_way() -> Outcome {
    with_dbd(async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 0, 0), submitted(2, 0, 2510)]).await?;
        link.commit((0..2500).map(|task| split(2, u64::from(task) + 3, task))).await?;
        link.commit([submitted(3000, 1, 0)]).await?;
        let tasks: String = (0..2500).map(|task| format!("2_{task}:PD ")).collect();
        for query in [all(), selecting("3000,2,1,2_7")?, selecting("1,2_[0-2500],3000")?] {
            assert_eq!(link.list(query).await?, format!("1:PD {tasks}2_[2500-2509]:PD 3000:PD"));
        }
        assert_eq!(link.list(selecting("2_9,7,7,1_0,9999")?).await?, "2_4:PD 2_9:PD");
        assert_eq!(link.list(selecting("2_2505")?).await?, "2_[2500-2509]:PD");
        let astray = link.page(&AccountsQuery { after: Some(vec![0xff; 9]), ..all() }).await?;
        assert!(astray.is_err_and(|refusal| refusal.detail.contains("ask again")));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn steps_that_outgrow_a_page_go_on_in_the_next_in_order() -> Outcome {
    with_dbd(async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([1, 2, 3].map(|id| submitted(id, 0, 0))).await?;
        link.commit(step(2, StepId::BATCH, 0, false)).await?;
        link.commit((0..300).flat_map(|id| step(2, StepId(id), 16_000, id % 3 != 0))).await?;
        link.commit([step(3, StepId::BATCH, 0, false), step(3, StepId(0), 0, true)].concat()).await?;
        let records = link.records(all()).await?;
        let begun: Vec<u64> = records.iter().filter(|record| !record.continued).map(|record| record.job.id.0).collect();
        assert_eq!(begun, [1, 2, 3]);
        let steps: Vec<StepId> = records.iter().flat_map(|record| &record.job.steps).map(|step| step.id).collect();
        assert_eq!(
            steps,
            [vec![StepId::BATCH], (0..300).map(StepId).collect(), vec![StepId::BATCH, StepId(0)]].concat()
        );
        let records = link.records(AccountsQuery { allocations_only: true, ..all() }).await?;
        assert_eq!(records.iter().map(|record| record.job.steps.len()).collect::<Vec<_>>(), [0, 0, 0]);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn command_lines_are_for_the_owner_and_administrators() -> Outcome {
    with_dbd(async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([vec![submitted(1, 0, 0)], step(1, StepId(0), 9, true), step(1, StepId(1), 9, false)].concat())
            .await?;
        for (caller, seen) in [((OWNER, false), 3), ((Uid(7), true), 3), ((Uid(7), false), 0)] {
            link.caller = caller;
            let job = link.records(all()).await?.remove(0).job;
            let lines = job.steps.iter().map(|step| &step.spec.submit_line).chain([&job.spec.submit_line]);
            assert_eq!(lines.flatten().count(), seen);
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_new_journal_or_cluster_keeps_the_old_rows_though_ids_repeat() -> Outcome {
    with_dbd(async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 0, 0), ended(1, 1, JobState::Cancelled), submitted(2, 2, 0), started(2, 2)]).await?;
        assert_eq!(link.list(all()).await?, "1:CA 2:R");
        drop(link);
        let mut link = controller.accept("lab", "b").await?;
        assert_eq!(link.position, 0);
        link.commit([submitted(1, 5, 0)]).await?;
        assert_eq!(link.list(all()).await?, "1:CA 2:NF 1:PD");
        assert_eq!(link.list(selecting("1,2")?).await?, "2:NF 1:PD");
        assert_eq!(link.list(AccountsQuery { duplicates: true, ..selecting("1")? }).await?, "1:CA 1:PD");
        drop(link);
        let mut link = controller.accept("other", "a").await?;
        link.commit([submitted(1, 0, 0), started(1, 0)]).await?;
        assert_eq!(link.list(all()).await?, "1:R");
        assert_eq!(link.list(AccountsQuery { all_clusters: true, ..selecting("1")? }).await?, "1:PD 1:R");
        assert_eq!(link.list(AccountsQuery { clusters: vec!["LAB".into()], ..selecting("1")? }).await?, "1:PD");
        let unknown = link.page(&AccountsQuery { clusters: vec!["lba".into()], ..all() }).await?;
        assert!(unknown.is_err_and(|refusal| refusal.detail.ends_with("the accounts know lab, other")));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn while_the_database_fails_questions_are_refused_and_afterwards_nothing_is_missing() -> Outcome {
    const BREAK: &str = "CREATE TRIGGER fault BEFORE INSERT ON jobs BEGIN SELECT RAISE(ROLLBACK, 'no room'); END";
    with_dbd(async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        controller.meddle(BREAK).await?;
        link.commit([submitted(1, 0, 0)]).await?;
        let refusal = link.page(&all()).await?.err().unwrap_or_default();
        assert!(refusal.kind == RefusalKind::NoAccounts && refusal.detail.contains("no room"), "{refusal}");
        link.commit([started(1, 1)]).await?;
        controller.meddle("DROP TRIGGER fault").await?;
        assert_eq!(link.list(all()).await?, "1:R");

        // More arrives than dbd will hold, so it must ask for the rest again.
        controller.meddle(BREAK).await?;
        link.commit(step(1, StepId(0), 600_000, true)).await?;
        link.commit([submitted(2, 2, 0)]).await?;
        assert!(link.page(&all()).await?.is_err());
        controller.meddle("DROP TRIGGER fault").await?;
        let mut link = controller.accept("lab", "a").await?;
        assert_eq!(link.position, 3);
        link.commit([submitted(2, 2, 0)]).await?;
        assert_eq!(link.list(all()).await?, "1:R 2:PD");
        Ok(())
    })
    .await
}
