//! How dbd fails, and what a command is told of it.

use api::Reply;
use model::{Refusal, RefusalKind};

/// Why dbd cannot start, or cannot follow a cluster.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Link(#[from] transport::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("two clusters are called {cluster}; give the one at {address} a cluster-name of its own")]
    NameTaken { cluster: String, address: String },
}

/// Why a question gets no answer.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("dbd cannot use its database: {0}")]
    Store(#[from] store::Error),
}

/// A command asks again while the server is away, as it does while dbd is.
pub fn refusal_for(error: &store::Error) -> RefusalKind {
    let is_away = error.is_transient() && !matches!(error, store::Error::Full);
    if is_away { RefusalKind::Unavailable } else { RefusalKind::NoAccounts }
}

impl From<QueryError> for Reply {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Refused(refusal) => refusal.into(),
            QueryError::Store(ref cause) => {
                tracing::error!("{error}");
                refusal_for(cause).because(error).into()
            }
        }
    }
}
