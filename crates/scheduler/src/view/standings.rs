//! What `sshare` shows.

use model::{LimitKind, Money, Standing, Time, Tres};

use crate::state::State;
use crate::state::books::month;
use crate::state::shares::{fair_tree, part};
use crate::state::tally::Pot;
use crate::tres::{Amounts, Used};

/// The tree from the top down, as of the last reckoning, which is what priorities go by.
pub fn standings(state: &State, now: Time) -> impl Iterator<Item = Standing> {
    let books = &state.books;
    let tree = fair_tree(&books.roster, &books.digest.used);
    let (all, is_current) = (tree.first().map_or(0.0, |top| top.usage), month(now) == month(books.reckoned));
    tree.into_iter().map(move |branch| {
        let (association, pot) = (branch.association, Pot::Association(branch.association.id));
        let mut left = Used::default();
        for job in state.tallies.get(pot).into_iter().flat_map(|tally| &tally.running).filter_map(|id| state.job(*id)) {
            let seconds = job.time_limit().seconds().map_or(0, |limit| limit.saturating_sub(job.elapsed(now)));
            left.run(&Amounts::of_job(job), seconds as f64, 1.0);
        }
        let limits = |kind| association.limits.iter().filter(move |limit| limit.kind == kind);
        let allowed =
            limits(LimitKind::GrpTresMins).map(|limit| Tres { name: limit.tres().into(), count: limit.value });
        Standing {
            key: association.key.clone(),
            depth: branch.depth,
            shares: association.shares,
            norm_shares: branch.norm_shares,
            raw_usage: branch.usage,
            norm_usage: part(branch.usage, all),
            effective_usage: branch.effective_usage,
            level_fair_share: branch.level,
            fair_share: branch.fair_share,
            used_minutes: books.digest.used.get(&pot).map(minutes).unwrap_or_default(),
            running_minutes: minutes(&left),
            allowed_minutes: allowed.collect(),
            spent: books.spent.get(&pot).copied().filter(|_| is_current).unwrap_or_default(),
            budget: limits(LimitKind::Budget).map(|limit| Money(limit.value)).next(),
        }
    })
}

fn minutes(used: &Used) -> Vec<Tres> {
    used.seconds.iter().map(|(name, seconds)| Tres { name: name.clone(), count: (seconds / 60.0) as u64 }).collect()
}
