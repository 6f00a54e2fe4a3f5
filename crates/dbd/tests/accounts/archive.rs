//! Dumping, purging and loading.

use std::time::Duration;

use api::{AccountsQuery, ArchiveBatch, ArchiveKey, ArchiveKeys, ArchiveQuery, ArchiveState, ArchivedJob, Reply};
use model::{Event, JobChange, JobId, JobIdentity, JobState, RefusalKind, Requeue, StepId, Time};
use proto::Message;
use stokehold_dbd::Options;

use crate::facts::*;
use crate::harness::{Controller, Link, Outcome, connection, during, with_dbd};

fn asking(kind: ArchiveQuery) -> AccountsQuery {
    AccountsQuery { archive: Some(kind), ..all() }
}

fn dump(before: i64) -> AccountsQuery {
    asking(ArchiveQuery::Dump(Time::from_seconds(before)))
}

fn load(records: &[ArchivedJob]) -> AccountsQuery {
    asking(ArchiveQuery::Load(ArchiveBatch { records: records.to_vec() }))
}

fn purge(cluster: &str, keys: &[(u64, u32)]) -> AccountsQuery {
    let keys = keys.iter().map(|(job, attempt)| ArchiveKey { job: JobId(*job), attempt: *attempt }).collect();
    asking(ArchiveQuery::Purge(ArchiveKeys { cluster: cluster.into(), journal: "a".into(), keys }))
}

async fn changed_by(link: &mut Link, query: AccountsQuery) -> Outcome<u64> {
    match link.ask(&query).await? {
        Reply::Changed(count) => Ok(count),
        other => Err(format!("it gave no count: {other:?}").into()),
    }
}

async fn dumped(link: &mut Link, before: i64) -> Outcome<Vec<ArchivedJob>> {
    let mut query = dump(before);
    let mut records = Vec::new();
    loop {
        let Reply::Archived(page) = link.ask(&query).await? else { return Err("it gave no page".into()) };
        records.extend(page.records);
        query.after = page.next;
        if query.after.is_none() {
            return Ok(records);
        }
    }
}

fn states(records: &[ArchivedJob]) -> Vec<String> {
    records.iter().map(|record| format!("{}:{}", record.job.label(), record.job.recorded_state())).collect()
}

pub async fn what_is_dumped_purged_and_loaded_again_is_as_it_was(options: &Options) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        // 1 has more steps than a page or a transaction takes, task 3 is requeued, and 4 has only just ended.
        link.commit([configured(0, false), submitted(1, 0, 0), submitted(2, 1, 2), split(2, 3, 0), started(1, 2)])
            .await?;
        link.commit((0..5200).flat_map(|id| step(1, StepId(id), 200, true))).await?;
        link.commit([ended(1, 5, JobState::Completed), ended(3, 6, JobState::NodeFail)]).await?;
        link.commit([changed(3, 7, JobChange::Requeued(Requeue::default()))]).await?;
        link.commit([submitted(4, 8, 0), ended(4, 95, JobState::Failed), submitted(5, 100, 0)]).await?;
        for query in [dump(99), load(&[]), purge("lab", &[(1, 0)])] {
            assert_eq!(link.refusal(query).await?.kind, RefusalKind::AccessDenied);
        }
        link.caller.1 = true;
        let whole = AccountsQuery { duplicates: true, ..all() };
        let before = link.records(whole.clone()).await?;
        let archive = dumped(&mut link, 999).await?;
        assert_eq!(states(&dumped(&mut link, 6).await?), ["1:COMPLETED", "1:COMPLETED"]);
        assert_eq!(states(&archive), ["1:COMPLETED", "1:COMPLETED", "2_0:NODE_FAIL"]);
        for removed in [2, 0] {
            let keys = [(1, 0), (2, 0), (3, 0), (3, 1), (4, 0), (u64::MAX, 0)];
            assert_eq!(changed_by(&mut link, purge("lab", &keys)).await?, removed);
        }
        assert_eq!(link.list(whole.clone()).await?, "2_[1]:PD 2_0:PD 4:F 5:PD");
        assert_eq!(link.list(selecting("3")?).await?, "2_0:PD");
        assert_eq!(connection(options).integer("SELECT COUNT(*) FROM steps", &[]).await?, Some(0));
        for added in [2, 0] {
            let counts =
                [changed_by(&mut link, load(&archive[..1])).await?, changed_by(&mut link, load(&archive[1..])).await?];
            assert_eq!(counts.iter().sum::<u64>(), added);
        }
        assert!(link.records(whole).await? == before);
        let unfiled =
            link.refusal(load(&[ArchivedJob { state: ArchiveState::default(), ..archive[2].clone() }])).await?;
        assert!(unfiled.detail.contains("is not as a dump would have written it"), "{unfiled}");
        Ok(())
    })
    .await
}

pub async fn an_array_with_a_large_description_is_dumped_in_pages_of_bounded_size(options: &Options) -> Outcome {
    const TASKS: u32 = 60;
    const DESCRIPTION_BYTES: usize = 100_000;
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.caller.1 = true;
        let mut array = submitted(1, 0, TASKS + 1);
        let Event::Submitted(job) = &mut array.event else { return Err("it is no submission".into()) };
        job.array.as_mut().ok_or("it is no array")?.count = TASKS + 1;
        job.spec.options.submit_line = Some(vec![b'x'; DESCRIPTION_BYTES].into());
        link.commit([array]).await?;
        for task in 0..TASKS {
            let id = u64::from(task) + 2;
            link.commit([split(1, id, task), started(id, 1), ended(id, 2, JobState::Completed)]).await?;
        }
        link.commit([configured(99, false)]).await?;

        let mut query = dump(99);
        let mut tasks = Vec::new();
        loop {
            let reply = link.ask(&query).await?;
            assert!(reply.encoded_len() < (1 << 20) + DESCRIPTION_BYTES + 10_000);
            let Reply::Archived(page) = reply else { return Err("it gave no page".into()) };
            for record in page.records {
                assert_eq!(
                    record.job.spec.options.submit_line.as_ref().map(|line| line.0.len()),
                    Some(DESCRIPTION_BYTES)
                );
                tasks.extend(record.job.task());
            }
            query.after = page.next;
            if query.after.is_none() {
                break;
            }
        }
        assert_eq!(tasks, Vec::from_iter(0..TASKS));
        // The accounts have it once, so only counting it for each task keeps the pages small.
        assert_eq!(connection(options).integer("SELECT COUNT(*) FROM descriptions", &[]).await?, Some(1));
        Ok(())
    })
    .await
}

pub async fn an_administrator_changes_no_other_clusters_jobs_but_may_load_a_strangers(options: &Options) -> Outcome {
    let ours = Controller::new().await?;
    let theirs = Controller::new().await?;
    during(options, &[&ours, &theirs], async {
        let mut east = ours.accept("east", "a").await?;
        let mut west = theirs.accept("west", "a").await?;
        east.caller.1 = true;
        west.caller.1 = true;
        west.commit([submitted(1, 0, 0), ended(1, 1, JobState::Failed), configured(99, false)]).await?;
        let mut archive = dumped(&mut west, 99).await?;
        for query in
            [AccountsQuery { clusters: vec!["west".into()], ..dump(99) }, load(&archive), purge("west", &[(1, 0)])]
        {
            assert_eq!(east.refusal(query).await?.kind, RefusalKind::AccessDenied);
        }
        archive[0].cluster = "gone".into();
        assert_eq!(changed_by(&mut east, load(&archive)).await?, 1);
        assert_eq!((east.list(of_cluster("gone")).await?, east.list(all()).await?), ("1:F".into(), String::new()));
        assert_eq!(west.refusal(of_cluster("gone")).await?.kind, RefusalKind::AccessDenied);
        assert_eq!(changed_by(&mut east, purge("gone", &[(1, 0)])).await?, 1);
        Ok(())
    })
    .await
}

pub async fn old_jobs_expire_but_not_the_unfinished_nor_those_just_loaded(options: &Options) -> Outcome {
    let controller = Controller::new().await?;
    let now = transport::now().seconds();
    let expiring = Options { purge_after: Some(Duration::from_secs(1)), ..options.clone() };
    during(&expiring, &[&controller], async {
        let mut link = controller.accept("lab", "a").await?;
        link.caller.1 = true;
        let state = ArchiveState { journal: "a".into(), ..ArchiveState::default() };
        let mut loaded = ArchivedJob { cluster: "gone".into(), state, ..ArchivedJob::default() };
        loaded.job.id = JobId(9);
        loaded.job.phase.end(model::Ending { state: JobState::Failed, ..Default::default() });
        assert_eq!(changed_by(&mut link, load(&[loaded])).await?, 1);
        link.commit([submitted(1, 0, 0), submitted(2, 0, 0), ended(2, now + 3600, JobState::Failed)]).await?;
        link.commit((3..600).flat_map(|id| [submitted(id, 1, 0), ended(id, 2, JobState::Completed)])).await?;
        link.commit([configured(now + 7200, false)]).await?;
        while link.list(all()).await? != "1:PD 2:F" {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        assert_eq!(link.list(of_cluster("gone")).await?, "9:F");
        Ok(())
    })
    .await
}
