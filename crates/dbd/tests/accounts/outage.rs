//! What only a server's database has: a standby, and the server's own outage.

use model::JobState;
use stokehold_dbd::Options;
use tempfile::TempDir;
use test_server::Server;
use tokio::sync::oneshot;

use crate::facts::*;
use crate::harness::{Controller, Outcome, during, execute_sql, with_dbd};

pub async fn a_standby_dials_only_once_the_leader_is_gone_and_goes_on_from_its_cursor(options: &Options) -> Outcome {
    // Two stand-ins for one controller, so that it shows which daemon dials.
    let first = Controller::new().await?;
    let second = Controller::new().await?;
    let folder = TempDir::new()?;
    let (leading, led) = oneshot::channel();
    let (leaving, mut left) = oneshot::channel();
    let joined = [&first];
    let leader = during(options, &joined, async {
        let mut link = first.accept("lab", "a").await?;
        let _ = leading.send(());
        for id in 1..=50 {
            link.commit([submitted(id, 0, 0), ended(id, 1, JobState::Completed)]).await?;
            link.list(all()).await?;
        }
        Ok(leaving.send(()).map_err(|()| "the standby has gone")?)
    });
    let standby = async {
        led.await?;
        during(&Options { state: folder.path().into(), ..options.clone() }, &[&second], async {
            let mut link = second.accept("lab", "a").await?;
            left.try_recv()?;
            assert_eq!((link.position, link.records(all()).await?.len()), (50, 50));
            Ok(())
        })
        .await
    };
    tokio::try_join!(leader, standby).map(drop)
}

pub async fn a_leader_whose_epoch_has_passed_writes_nothing_and_hangs_up(options: &Options) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 0, 0)]).await?;
        assert_eq!(link.list(all()).await?, "1:PD");
        execute_sql(options, "UPDATE epochs SET epoch = epoch + 1").await?;
        execute_sql(options, "UPDATE leases SET epoch = epoch + 1").await?;
        link.commit([started(1, 1)]).await?;
        link.closed().await;
        let mut link = controller.accept_again("lab", "a").await;
        assert_eq!((link.position, link.list(all()).await?), (1, "1:PD".into()));
        Ok(())
    })
    .await
}

pub async fn while_the_server_is_away_commands_are_told_to_wait(options: &Options, server: &mut Server) -> Outcome {
    with_dbd(options, async |controller| {
        let mut link = controller.accept("lab", "a").await?;
        link.commit([submitted(1, 0, 0)]).await?;
        assert_eq!(link.list(all()).await?, "1:PD");
        server.kill();
        link.commit([started(1, 1)]).await?;
        // Until the lease lapses, and the link with it.
        while let Ok(answer) = link.page(&all()).await {
            assert!(answer.is_err_and(|refusal| refusal.is_transient()));
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        server.resume();
        let mut link = controller.accept_again("lab", "a").await;
        assert_eq!(link.position, 1);
        link.commit([started(1, 1)]).await?;
        assert_eq!((link.list(all()).await?, link.saved), ("1:R".into(), 2));
        Ok(())
    })
    .await
}
