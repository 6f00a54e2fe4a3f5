//! Hands each kind of question to the part that answers it.

use api::{AccountsPage, ArchiveQuery, Reply};
use model::{Refusal, RefusalKind, Time};
use store::accounts::Accounts;

use crate::clusters::Clusters;
use crate::sight::Sight;
use crate::{archive, page};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("dbd cannot use its database: {0}")]
    Store(#[from] store::Error),
}

/// A command asks again while the server is away, as it does while dbd is.
pub fn refusal_for(error: &store::Error) -> RefusalKind {
    let is_away = error.is_passing() && !matches!(error, store::Error::Full);
    if is_away { RefusalKind::Unavailable } else { RefusalKind::NoAccounts }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Store(ref cause) => {
                tracing::error!("{error}");
                refusal_for(cause).because(error).into()
            }
        }
    }
}

pub async fn answer(accounts: &mut Accounts, clusters: &Clusters<'_>, sight: Sight<'_>, now: Time) -> Reply {
    find(accounts, clusters, sight, now).await.unwrap_or_else(Reply::from)
}

async fn find(accounts: &mut Accounts, clusters: &Clusters<'_>, sight: Sight<'_>, now: Time) -> Result<Reply, Error> {
    let query = &sight.question.query;
    if query.list_clusters.is_some() {
        let clusters = clusters.list(accounts.journals().await?);
        return Ok(Reply::Accounts(AccountsPage { clusters, now, ..AccountsPage::default() }));
    }
    Ok(match &query.archive {
        None => Reply::Accounts(page::listing(accounts, &clusters.desk, sight, now).await?),
        Some(ArchiveQuery::Dump(before)) => {
            archive::admit(sight, &sight.chosen(accounts.journals().await?, query)?)?;
            Reply::Archived(page::dump(accounts, sight, *before).await?)
        }
        Some(ArchiveQuery::Load(batch)) => Reply::Changed(archive::load(accounts, sight, batch, now).await?),
        Some(ArchiveQuery::Purge(keys)) => Reply::Changed(archive::purge(accounts, sight, keys).await?),
    })
}
