//! Following a journal, and finding jobs in what has been followed.

use api::AccountsQuery;
use model::{Facts, JobChange, JobFilter, JobState, RefusalKind, Requeue, StepId, Time, Uid};
use proto::Message;
use stokehold_dbd::Options;
use transport::FromAccounts;

use crate::facts::*;
use crate::harness::{Outcome, execute_sql, with_dbd};

pub async fn an_answer_sees_every_commit_before_its_question_and_a_new_link_goes_on_from_there(
    options: &Options,
) -> Outcome {
    with_dbd(options, async |controller| {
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
        while link.receiver.next::<FromAccounts>().await? != FromAccounts::Saved(8) {}
        assert_eq!(link.list(all()).await?, "1:CD");
        Ok(())
    })
    .await
}

pub async fn a_state_is_matched_against_the_time_that_a_job_spent_in_it(options: &Options) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 10, 0), started(1, 20), ended(1, 30, JobState::Failed)]).await?;
        link.commit([submitted(2, 15, 0), submitted(3, 25, 0), started(3, 25)]).await?;
        link.commit([changed(3, 50, JobChange::Suspended(true)), changed(3, 60, JobChange::Suspended(false))]).await?;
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
            ("S", 0, 49, ""),
            ("S", 55, 55, "3:R"),
            ("R", 55, 55, ""),
            ("R", 55, 61, "3:R"),
            ("S", now, now, ""),
            ("R,F", now, now, "3:R"),
        ] {
            let filter =
                JobFilter { states: states.split(',').filter_map(JobState::parse).collect(), ..JobFilter::default() };
            let since = Some(Time::from_seconds(since));
            let until = Some(Time::from_seconds(until));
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

pub async fn a_requeued_job_shows_its_last_attempt_that_matches_unless_duplicates_are_asked_for(
    options: &Options,
) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 10, 0), started(1, 10), submitted(2, 11, 0), ended(1, 20, JobState::NodeFail)])
            .await?;
        link.commit([changed(1, 21, JobChange::Requeued(Requeue::default()))]).await?;
        for query in [all(), selecting("1,2")?] {
            assert_eq!(link.list(query.clone()).await?, "2:PD 1:PD");
            assert_eq!(link.list(AccountsQuery { duplicates: true, ..query.clone() }).await?, "1:NF 2:PD 1:PD");
            assert_eq!(link.list(AccountsQuery { until: Some(Time(15_000)), ..query }).await?, "1:NF 2:PD");
        }
        Ok(())
    })
    .await
}

pub async fn a_long_array_comes_in_pages_and_its_tasks_can_be_named_either_way(options: &Options) -> Outcome {
    with_dbd(options, async |controller| {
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
        let lost = link.page(&AccountsQuery { after: Some(vec![0xff; 9]), ..all() }).await?;
        assert!(lost.is_err_and(|refusal| refusal.detail.contains("ask again")));
        Ok(())
    })
    .await
}

pub async fn steps_that_outgrow_a_page_go_on_in_the_next_in_order(options: &Options) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([1, 2, 3].map(|id| submitted(id, 0, 0))).await?;
        link.commit([started(2, 0), started(3, 0)]).await?;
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

pub async fn command_lines_are_for_the_owner_and_administrators(options: &Options) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit(
            [vec![submitted(1, 0, 0), started(1, 0)], step(1, StepId(0), 9, true), step(1, StepId(1), 9, false)]
                .concat(),
        )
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

pub async fn a_new_journal_or_cluster_keeps_the_old_rows_though_ids_repeat(options: &Options) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 0, 0), ended(1, 1, JobState::Cancelled), submitted(2, 2, 0), started(2, 2)]).await?;
        assert_eq!(link.list(all()).await?, "1:CA 2:R");
        drop(link);
        let mut link = controller.accept("lab", "b").await?;
        assert_eq!(link.position, 0);
        link.commit([configured(5, false), submitted(1, 5, 0)]).await?;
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

pub async fn while_the_database_fails_questions_are_refused_and_afterwards_nothing_is_missing(
    options: &Options,
) -> Outcome {
    const BREAK: &str = "ALTER TABLE jobs RENAME TO gone";
    const MEND: &str = "ALTER TABLE gone RENAME TO jobs";
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        execute_sql(options, BREAK).await?;
        link.commit([submitted(1, 0, 0)]).await?;
        let refusal = link.page(&all()).await?.err().unwrap_or_default();
        assert!(refusal.kind == RefusalKind::NoAccounts && refusal.detail.contains("jobs"), "{refusal}");
        link.commit([started(1, 1)]).await?;
        execute_sql(options, MEND).await?;
        assert_eq!(link.list(all()).await?, "1:R");

        // More arrives than dbd will hold, so it must ask for the rest again.
        execute_sql(options, BREAK).await?;
        link.commit(step(1, StepId(0), 600_000, true)).await?;
        link.commit([submitted(2, 2, 0)]).await?;
        assert!(link.page(&all()).await?.is_err());
        execute_sql(options, MEND).await?;
        let mut link = controller.accept("lab", "a").await?;
        assert_eq!(link.position, 3);
        link.commit([submitted(2, 2, 0)]).await?;
        assert_eq!(link.list(all()).await?, "1:R 2:PD");
        Ok(())
    })
    .await
}

pub async fn a_cursor_that_has_moved_is_followed_anew_so_that_no_fact_counts_twice(options: &Options) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 0, 0)]).await?;
        assert_eq!(link.list(all()).await?, "1:PD");
        // As after a commit that went through though the server was lost before it said so.
        execute_sql(options, "UPDATE journals SET followed = 2").await?;
        link.commit([changed(1, 1, JobChange::Requeued(Requeue::default()))]).await?;
        link.closed().await;
        let mut link = controller.accept("lab", "a").await?;
        assert_eq!((link.position, link.list(AccountsQuery { duplicates: true, ..all() }).await?), (2, "1:PD".into()));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_commit_with_an_unknown_code_is_left_in_the_journal_for_a_later_release() -> Outcome {
    let state = tempfile::TempDir::new()?;
    crate::harness::with_dbd(&crate::harness::options(Default::default(), state.path()), async |controller| {
        let mut link = controller.accept("lab", "first").await?;
        link.commit([submitted(1, 0, 0)]).await?;
        let known = model::OutputTransfer { stage: model::OutputStage::Failed, ..Default::default() };
        let mut bytes = Facts { facts: vec![changed(1, 1, JobChange::OutputsMoved(known))] }.encode_to_vec();
        // The stage is field 1, and FAILED its code 3.
        let stage = bytes.windows(2).rposition(|field| field == [1 << 3, 3]).ok_or("the stage was not found")?;
        bytes[stage + 1] = 99;
        link.commit_encoded(bytes).await?;
        link.commit([submitted(2, 2, 0)]).await?;
        let refusal = link.refusal(all()).await?;
        assert!(refusal.detail.contains("must be upgraded") && refusal.detail.contains("code 99"), "{refusal}");
        assert_eq!(link.saved, 1);
        Ok(())
    })
    .await
}
