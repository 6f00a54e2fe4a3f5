//! Asks dbd about prices, and about what was used and what that cost.

use api::{AccountsQuery, Client, CostQuery, CostResult, UsagePage, UsageQuery};
use model::grammar::date::Towards;
use model::{ParseError, Time};

use crate::{Error, times};

/// The answer, and the currency of its amounts.
pub fn ask(client: &mut Client, about: AccountsQuery, cost: CostQuery) -> Result<(CostResult, String), Error> {
    let query = AccountsQuery { cost: Some(cost), ..about };
    let answer = client.cost(query)?;
    Ok((answer.kind, answer.currency))
}

pub fn unexpected() -> Error {
    api::Error::Unexpected.into()
}

/// `take` gets each page as it arrives, with the currency.
pub fn each_page(
    client: &mut Client,
    mut about: AccountsQuery,
    query: UsageQuery,
    mut take: impl FnMut(UsagePage, &str) -> Result<(), Error>,
) -> Result<(), Error> {
    loop {
        let (CostResult::Usage(mut page), currency) = ask(client, about.clone(), CostQuery::Usage(query))? else {
            return Err(unexpected());
        };
        about.after = page.next.take();
        take(page, &currency)?;
        if about.after.is_none() {
            return Ok(());
        }
    }
}

/// The end of a period. `now` is left to dbd, whose present takes in the second that has just begun.
pub fn end(text: &str) -> Result<Time, ParseError> {
    if text.trim().eq_ignore_ascii_case("now") { Ok(Time::NEVER) } else { times::parse(text, Towards::Past) }
}

/// Reads `-M`, in which `all` is every cluster.
pub fn choose_clusters(about: &mut AccountsQuery, names: impl IntoIterator<Item = String>) {
    for name in names {
        if name.eq_ignore_ascii_case("all") { about.all_clusters = true } else { about.clusters.push(name) }
    }
}
