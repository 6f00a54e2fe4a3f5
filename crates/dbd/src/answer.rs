//! Hands each kind of question to the part that answers it.

use api::{AccountsPage, ArchiveQuery, Reply};
use model::Time;
use store::accounts::Accounts;

use crate::access::Access;
use crate::clusters::Clusters;
use crate::error::QueryError;
use crate::{archive, audit, history, page};

pub async fn answer(accounts: &mut Accounts, clusters: &Clusters<'_>, access: Access<'_>, now: Time) -> Reply {
    try_answer(accounts, clusters, access, now).await.unwrap_or_else(Reply::from)
}

async fn try_answer(
    accounts: &mut Accounts,
    clusters: &Clusters<'_>,
    access: Access<'_>,
    now: Time,
) -> Result<Reply, QueryError> {
    let query = &access.question.query;
    if query.list_clusters.is_some() {
        let clusters = clusters.list(accounts.journals().await?);
        return Ok(Reply::Accounts(AccountsPage { clusters, now, ..AccountsPage::default() }));
    }
    if let Some(wanted) = &query.audit {
        return Ok(Reply::Audit(audit::page(accounts, access, wanted).await?));
    }
    if let Some(kind) = query.history {
        return Ok(Reply::Accounts(history::page(accounts, access, kind, now).await?));
    }
    Ok(match &query.archive {
        None => Reply::Accounts(page::listing(accounts, &clusters.pricing, access, now).await?),
        Some(ArchiveQuery::Dump(before)) => {
            archive::check_administers(access, &access.chosen(accounts.journals().await?, query)?)?;
            Reply::Archived(page::dump(accounts, access, *before).await?)
        }
        Some(ArchiveQuery::Load(batch)) => Reply::Changed(archive::load(accounts, access, batch, now).await?),
        Some(ArchiveQuery::Purge(keys)) => Reply::Changed(archive::purge(accounts, access, keys).await?),
    })
}
