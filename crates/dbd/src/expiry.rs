//! `dbd.purge-after`: removes old jobs, a few at a time.

use std::convert::Infallible;
use std::time::Duration;

use model::Time;
use store::accounts::{Accounts, AttemptKey, Journal, Window};
use tokio::time::{Instant, sleep};

const ROUND_INTERVAL: Duration = Duration::from_secs(3600);
/// After a round that failed.
const RETRY_PAUSE: Duration = Duration::from_secs(60);
const ROWS: usize = 250;
/// What was loaded from an archive is old, and would be gone before anybody had looked at it.
const KEEP_LOADED_SECONDS: u64 = 7 * 86_400;

pub async fn run(mut accounts: Accounts, keep: Duration) -> Infallible {
    loop {
        let pause = match purge_old_jobs(&mut accounts, keep).await {
            Ok(()) => ROUND_INTERVAL,
            Err(error) => {
                tracing::warn!("cannot purge old jobs: {error}");
                RETRY_PAUSE
            }
        };
        sleep(pause.min(keep / 10)).await;
    }
}

async fn purge_old_jobs(accounts: &mut Accounts, keep: Duration) -> Result<(), store::Error> {
    let now = transport::now();
    let before = Time(now.0.saturating_sub_unsigned(keep.as_secs().saturating_mul(1000)));
    for Journal { number, cluster, .. } in accounts.journals().await? {
        let mut after = None;
        let mut removed = 0;
        let is_due = |journal: &Journal| {
            journal.number == number && journal.loaded.is_none_or(|at| at.plus_seconds(KEEP_LOADED_SECONDS) < now)
        };
        // Read anew each time, as a load may begin during a long round.
        while let Some(journal) = accounts.journals().await?.into_iter().find(is_due) {
            let began = Instant::now();
            let window = Window { since: Time(0), until: before, users: &[] };
            let found = accounts.find_in_window(number, window, after, ROWS).await?;
            let keys: Vec<AttemptKey> = found.iter().map(|found| found.key).collect();
            removed += accounts.purge(&journal, &keys, before).await?;
            if keys.len() < ROWS {
                break;
            }
            after = keys.last().copied();
            // SQLite has one writer at a time, and the journals must get their turn.
            sleep(began.elapsed()).await;
        }
        if accounts.journals().await?.iter().any(is_due) {
            accounts.purge_audit_of_jobs(number, before).await?;
        }
        if removed > 0 {
            tracing::info!(cluster, "purged {removed} jobs that were older than dbd.purge-after");
        }
    }
    Ok(())
}
