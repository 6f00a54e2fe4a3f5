//! What a daemon is handed for each cluster that it serves.

use std::path::PathBuf;

use tokio::sync::watch;

/// What a daemon needs to reach one cluster.
#[derive(Clone, Debug)]
pub struct Membership {
    /// For [`super::Identity::open`].
    pub folder: PathBuf,
    /// For [`super::dial_controller`].
    pub controllers: String,
}

/// A membership, or why there is none yet: a join is tried until it succeeds.
#[derive(Clone, Debug)]
pub struct JoinStatus(pub watch::Receiver<Result<Membership, String>>);

impl From<Membership> for JoinStatus {
    fn from(membership: Membership) -> Self {
        Self(watch::channel(Ok(membership)).1)
    }
}

impl JoinStatus {
    /// Waits for the membership, and meanwhile gives `on_delay` each reason why there is none.
    pub async fn joined(mut self, mut on_delay: impl FnMut(&str)) -> Membership {
        loop {
            match &*self.0.borrow_and_update() {
                Ok(membership) => return membership.clone(),
                Err(cause) => on_delay(cause),
            }
            if self.0.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}
