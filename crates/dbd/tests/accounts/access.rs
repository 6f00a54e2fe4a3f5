//! Who sees what, within a cluster and across clusters.

use api::AccountsQuery;
use model::{RefusalKind, StepId, Uid};
use stokehold_dbd::Options;

use crate::facts::*;
use crate::harness::{Controller, Link, Outcome, during, with_dbd};

pub async fn hidden_jobs_are_found_by_no_filter_and_no_bookmark(options: &Options) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted_by(1, 1000, "art"), submitted_by(2, 7, "physics"), submitted_by(3, 7, "art")]).await?;
        link.commit([started(3, 0)]).await?;
        link.commit((0..100).flat_map(|id| step(3, StepId(id), 16_000, true))).await?;
        let within_the_third = link.page(&selecting("3")?).await??.next.ok_or("there is one page")?;
        let mut theirs = all();
        theirs.filter.users.push(Uid(7));
        let onwards = AccountsQuery { after: Some(within_the_third), ..all() };
        let everywhere = AccountsQuery { all_clusters: true, ..all() };
        for (visible, [seen, seen_of_theirs]) in
            [(vec![], ["1:PD", ""]), (vec!["physics".into()], ["1:PD 2:PD", "2:PD"])]
        {
            link.visible = Some(visible);
            for query in [all(), selecting("1,2,3")?, everywhere.clone(), of_cluster("lab")] {
                assert_eq!(link.list(query).await?, seen);
            }
            assert_eq!(link.list(theirs.clone()).await?, seen_of_theirs);
            assert_eq!(link.list(onwards.clone()).await?, "");
        }
        Ok(())
    })
    .await
}

/// Each job as `cluster/id`, and with `+` if its command line is shown.
async fn everywhere(link: &mut Link) -> Outcome<String> {
    let records = link.records(AccountsQuery { all_clusters: true, ..all() }).await?;
    let shown = records.iter().map(|record| {
        format!("{}/{}{}", record.cluster, record.job.id, record.job.spec.submit_line.as_ref().map_or("", |_| "+"))
    });
    Ok(shown.collect::<Vec<_>>().join(" "))
}

pub async fn a_uid_means_something_in_another_cluster_only_if_the_site_says_so(options: &Options) -> Outcome {
    let open = Controller::new().await?;
    let closed = Controller::new().await?;
    let links = async || {
        let (mut east, mut west) = tokio::join!(open.accept_again("east", "a"), closed.accept_again("west", "a"));
        for (link, private) in [(&mut east, false), (&mut west, true)] {
            link.position = 0;
            link.commit([configured(0, private), submitted_by(1, 1000, "art"), submitted_by(2, 7, "art")]).await?;
            link.list(all()).await?;
        }
        west.visible = Some(vec!["art".into()]);
        Outcome::Ok((east, west))
    };
    during(options, &[&open, &closed], async {
        let (mut east, mut west) = links().await?;
        assert_eq!(everywhere(&mut east).await?, "east/1+ east/2");
        assert_eq!(everywhere(&mut west).await?, "west/1+ west/2");
        east.caller.1 = true;
        west.caller.1 = true;
        west.visible = None;
        assert_eq!(everywhere(&mut east).await?, "east/1+ east/2+");
        assert_eq!(everywhere(&mut west).await?, "east/1 east/2 west/1+ west/2+");
        assert_eq!(east.refusal(of_cluster("west")).await?.kind, RefusalKind::AccessDenied);
        let clusters = east.page(&AccountsQuery { list_clusters: Some(()), ..all() }).await??.clusters;
        let clusters: Vec<_> = clusters.iter().map(|each| (each.name.as_str(), each.controller.is_some())).collect();
        assert_eq!(clusters, [("east", true), ("west", true)]);
        Ok(())
    })
    .await?;
    during(&Options { shared_users: true, ..options.clone() }, &[&open, &closed], async {
        let (mut east, mut west) = links().await?;
        assert_eq!(everywhere(&mut east).await?, "east/1+ east/2 west/1+");
        assert_eq!(everywhere(&mut west).await?, "east/1+ west/1+ west/2");
        east.caller.1 = true;
        assert_eq!(everywhere(&mut east).await?, "east/1+ east/2+ west/1+ west/2+");
        Ok(())
    })
    .await
}

pub async fn a_clusters_name_is_not_taken_by_another_while_it_is_away(options: &Options) -> Outcome {
    let first = Controller::new().await?;
    let second = Controller::new().await?;
    during(options, &[&first], async {
        let mut link = first.accept("lab", "a").await?;
        link.commit([submitted(1, 0, 0)]).await?;
        link.list(all()).await.map(drop)
    })
    .await?;
    during(options, &[&first, &second], async {
        assert!(second.accept("LAB", "b").await.is_err());
        assert_eq!(first.accept_again("lab", "a").await.list(all()).await?, "1:PD");
        Ok(())
    })
    .await?;
    // Once dbd has left the first, the second is what a new installation of it would be.
    during(options, &[&second], async {
        assert_eq!(second.accept_again("lab", "b").await.list(all()).await?, "1:NF");
        Ok(())
    })
    .await
}
