//! Hands each kind of question to the part that answers it.

use model::{Refusal, RefusalKind, Time};
use store::accounts::Accounts;
use wire::archive_query::Kind;
use wire::{AccountsPage, AccountsQuery, Reply, reply};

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
    let found = find(accounts, clusters, sight, now).await;
    found.map_or_else(Reply::from, |page| reply::Kind::Accounts(AccountsPage { now, ..page }).into())
}

async fn find(
    accounts: &mut Accounts,
    clusters: &Clusters<'_>,
    sight: Sight<'_>,
    now: Time,
) -> Result<AccountsPage, Error> {
    let (query, desk) = (&sight.question.query, &clusters.desk);
    if query.list_clusters.is_some() {
        return Ok(AccountsPage { clusters: clusters.list(accounts.journals().await?), ..AccountsPage::default() });
    }
    let changed = match query.archive.as_ref().map(|archive| &archive.kind) {
        None => return page::page(accounts, desk, sight, query, None).await,
        Some(Some(Kind::Dump(before))) => {
            archive::admit(sight, &sight.chosen(accounts.journals().await?, query)?)?;
            // Whatever else was asked, an archive has whole attempts.
            let AccountsQuery { after, clusters, all_clusters, .. } = query.clone();
            let whole = AccountsQuery { until: Some(*before), duplicates: true, ..AccountsQuery::default() };
            let whole = AccountsQuery { after, clusters, all_clusters, ..whole };
            return page::page(accounts, desk, sight, &whole, Some(*before)).await;
        }
        Some(Some(Kind::Load(batch))) => archive::load(accounts, sight, batch, now).await?,
        Some(Some(Kind::Purge(keys))) => archive::purge(accounts, sight, keys).await?,
        Some(None) => return Err(RefusalKind::Unsupported.because("dbd is of an earlier release").into()),
    };
    Ok(AccountsPage { changed: Some(changed), ..AccountsPage::default() })
}
