//! A standby follows the journal while it waits, so that it has next to nothing to read when it takes over.

use std::time::{Duration, Instant};

use store::Database;
use store::journal::{Follower, Reader};
use tokio::sync::oneshot;
use transport::Faults;

use crate::error::Error;
use crate::replica::Replica;
use crate::snapshot;

const SUBJECT: &str = "journal";
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Between tries at a journal that cannot be read, each of which may load the whole queue.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// A replica, with the marks by which the journal is known to be still the one that it has read.
pub struct Followed {
    replica: Replica,
    journal_id: String,
    /// That of the replica's last commit.
    checksum: Option<i64>,
    snapshot_position: u64,
}

impl Followed {
    /// Nothing for a journal of another format, whose leader's snapshots this release could not build on.
    pub async fn load(reader: &mut Reader<'_>) -> Result<Option<Self>, Error> {
        if !reader.has_this_releases_format().await? {
            return Ok(None);
        }
        let journal_id = reader.id().await?;
        let replica = snapshot::load(reader).await?;
        let checksum = reader.checksum_at(replica.position).await?;
        Ok(Some(Self { snapshot_position: replica.position, replica, journal_id, checksum }))
    }

    /// False after a restore, a server's loss of commits, or the pruning of those that the replica lacks.
    async fn is_current(&self, reader: &mut Reader<'_>) -> Result<bool, store::Error> {
        let position = self.replica.position;
        let has_last_commit = reader.checksum_at(position).await?.is_some_and(|sum| Some(sum) == self.checksum);
        Ok((has_last_commit || position == 0) && reader.id().await? == self.journal_id)
    }

    /// Nothing if it must be loaded afresh.
    async fn advance(mut self, reader: &mut Reader<'_>) -> Option<Self> {
        let before = self.replica.position;
        match self.try_to_advance(reader).await {
            Ok(true) => Some(self),
            // The server is away, and will most likely come back with the same journal.
            Err(Error::Store(error)) if error.is_transient() && self.replica.position == before => Some(self),
            Ok(false) | Err(_) => None,
        }
    }

    async fn try_to_advance(&mut self, reader: &mut Reader<'_>) -> Result<bool, Error> {
        if !self.is_current(reader).await? {
            return Ok(false);
        }
        let before = self.replica.position;
        self.replica.catch_up(reader).await?;
        if self.replica.position == before {
            return Ok(true);
        }
        self.checksum = reader.checksum_at(self.replica.position).await?;
        let snapshot_position = reader.snapshot_position().await?;
        if snapshot_position != self.snapshot_position {
            self.snapshot_position = snapshot_position;
            self.replica.changes.drop_up_to(snapshot_position);
            self.replica.changes.bytes = 0;
        }
        Ok(true)
    }

    /// For the controller that now leads. Nothing if it must load the journal afresh.
    pub async fn into_replica(mut self, reader: &mut Reader<'_>) -> Option<Replica> {
        self.try_to_advance(reader).await.ok()?.then_some(self.replica)
    }
}

/// Follows the journal on a thread of its own for as long as `wait` takes.
pub async fn follow_until<T>(
    database: &Database,
    faults: &Faults,
    wait: impl Future<Output = T>,
) -> (T, Option<Followed>) {
    let (stop, stopped) = oneshot::channel::<()>();
    let follower = Follower::new(database);
    let (sender, followed) = oneshot::channel();
    let own_faults = faults.clone();
    // A runtime would wait for a blocking task of its own as the daemon stops.
    let _ = std::thread::Builder::new().name("standby".into()).spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let _ = sender.send(runtime.ok().and_then(|runtime| runtime.block_on(follow(follower, own_faults, stopped))));
    });
    let waited = wait.await;
    drop(stop);
    let followed = followed.await.ok().flatten();
    faults.set(SUBJECT, None);
    (waited, followed)
}

async fn follow(mut follower: Follower, faults: Faults, mut stopped: oneshot::Receiver<()>) -> Option<Followed> {
    let mut followed: Option<Followed> = None;
    let mut pause = POLL_INTERVAL;
    let mut last_read = Instant::now();
    while tokio::time::timeout(pause, &mut stopped).await.is_err() {
        let reader = &mut follower.reader();
        if last_read.elapsed() >= RETRY_INTERVAL {
            let failure = reader.id().await.err();
            faults
                .set(SUBJECT, failure.map(|error| format!("the standby controller cannot read the journal: {error}")));
            last_read = Instant::now();
        }
        followed = match followed {
            Some(followed) => followed.advance(reader).await,
            None => match Followed::load(reader).await {
                Ok(None) => None,
                Ok(Some(loaded)) => {
                    let caught_up = loaded.advance(reader).await;
                    caught_up.inspect(|it| tracing::info!(jobs = it.replica.state.job_count(), "following the journal"))
                }
                Err(error) => {
                    tracing::debug!("cannot follow the journal: {error}");
                    None
                }
            },
        };
        pause = if followed.is_some() { POLL_INTERVAL } else { RETRY_INTERVAL };
    }
    followed
}
