//! What a daemon is handed for each cluster that it serves.

use std::path::PathBuf;

use tokio::sync::watch;

/// A daemon's place in one cluster.
#[derive(Clone, Debug)]
pub struct Membership {
    /// For [`super::Identity::open`].
    pub folder: PathBuf,
    /// For [`super::dial_controller`].
    pub controllers: String,
}

/// A membership, or why there is none yet: a join is tried until it succeeds.
#[derive(Clone, Debug)]
pub struct Standing(pub watch::Receiver<Result<Membership, String>>);

impl From<Membership> for Standing {
    fn from(membership: Membership) -> Self {
        Self(watch::channel(Ok(membership)).1)
    }
}

impl Standing {
    /// Waits for the membership, and meanwhile tells `excuse` each reason why there is none.
    pub async fn settled(mut self, mut excuse: impl FnMut(&str)) -> Membership {
        loop {
            match &*self.0.borrow_and_update() {
                Ok(membership) => return membership.clone(),
                Err(cause) => excuse(cause),
            }
            if self.0.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}
