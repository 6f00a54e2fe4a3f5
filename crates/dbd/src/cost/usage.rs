//! One page of a bill or a report: a slice of time in which a bounded number of jobs begin.
//!
//! The nodes are counted slice by slice. An attempt is counted in the slice where it is first met, for the whole of
//! the time that is asked about. So nothing is kept between pages, and the client only adds them up.

use std::collections::BTreeMap;
use std::ops::Range;

use api::{BilledJob, UsageLine, UsagePage, UsageQuery};
use model::{Job, JobFilter, JobIdentity, RefusalKind, Time, TresSeconds};
use proto::Message;
use store::accounts::Accounts;

use super::book::Book;
use super::charge::{Pricer, millis, stints};
use super::sweep::{self, Slice};
use crate::answer::Error;
use crate::sight::Sight;

/// The attempts of like length that begin in one slice.
const ROWS: usize = 2000;
/// A slice with more lines than this, as when very many jobs run at its start, takes several pages.
const LINES: usize = 10_000;

/// Where the next page begins. Clients hand it back unread.
#[derive(Clone, Default, PartialEq)]
struct UsageBookmark {
    journal: i64,
    /// Of the first page.
    now: i64,
    /// Absent at the start of the time that is asked about.
    from: Option<i64>,
    /// These two, in the middle of a slice.
    to: Option<i64>,
    skip: u32,
}

proto::message!(UsageBookmark { journal, now, from, to, skip });

pub async fn page(
    accounts: &mut Accounts,
    book: &Book,
    sight: Sight<'_>,
    asked: UsageQuery,
    now: Time,
) -> Result<UsagePage, Error> {
    let query = &sight.question.query;
    let journals = sight.chosen(accounts.journals().await?, query)?;
    let lost = || RefusalKind::Other.because("the accounts do not know where this report stopped; ask again");
    let bookmark = UsageBookmark::decode(query.after.as_deref().unwrap_or_default()).map_err(|_| lost())?;
    let passed = journals.iter().position(|journal| query.after.is_none() || journal.number == bookmark.journal);
    let (journal, later) = passed.and_then(|passed| journals[passed..].split_first()).ok_or_else(lost)?;
    let now = if query.after.is_some() { Time(bookmark.now).min(now) } else { now };
    let until = query.until.unwrap_or(Time::NEVER).min(now);
    // Nothing is known of a journal's jobs and nodes from when another took its place.
    let end = until.min(journal.replaced.unwrap_or(Time::NEVER));
    let (number, from) = (journal.number, bookmark.from.map(Time).or(query.since).unwrap_or_default().min(end));
    let to = match bookmark.to {
        Some(to) => Time(to).clamp(from, end),
        None => accounts.slice_end(number, from..end, ROWS).await?,
    };

    let pricer = Pricer::new(book, accounts.sizes(number, from..end).await?);
    let jobs = accounts.runs(number, from..to).await?;
    let is_new = |job: &&Job| {
        job.started() >= Some(from)
            || (bookmark.from.is_none() && from < to && job.ended().is_none_or(|end| end > from))
    };
    let is_shown = |job: &&Job| query.filter.matches(job) && sight.sees(journal, job);
    let mut lines = lines(jobs.iter().filter(is_new).filter(is_shown), &pricer, from..end, asked);
    let has_more = lines.len() > bookmark.skip as usize + LINES;
    lines = lines.into_iter().skip(bookmark.skip as usize).take(LINES).collect();

    let is_whole = query.filter == JobFilter::default() && sight.sees_all(journal);
    let (mut nodes, mut capacity) = Default::default();
    if bookmark.skip == 0 && (is_whole || asked.resources) {
        let (conditions, mut reservations, mut waits) =
            (accounts.conditions(number, from..to).await?, Vec::new(), None);
        if asked.resources {
            (reservations, waits) =
                (accounts.reservations(number, from..to).await?, Some(accounts.waits(number, from..to).await?));
        }
        let slice = Slice {
            window: from..to,
            jobs: &jobs,
            conditions: &conditions,
            reservations: &reservations,
            waits: waits.as_ref(),
            now,
        };
        (nodes, capacity) = slice.sweep(&pricer);
    }

    let start = UsageBookmark { journal: number, now: now.0, ..UsageBookmark::default() };
    let next = if has_more {
        Some(UsageBookmark {
            from: bookmark.from,
            to: Some(to.0),
            skip: bookmark.skip.saturating_add(LINES as u32),
            ..start
        })
    } else if to < end {
        Some(UsageBookmark { from: Some(to.0), ..start })
    } else {
        later.first().map(|later| UsageBookmark { journal: later.number, ..start })
    };
    Ok(UsagePage {
        cluster: journal.cluster.clone(),
        lines,
        nodes: is_whole.then_some(nodes),
        capacity,
        priced_from: pricer.priced_from(&(from..to)),
        until,
        next: next.map(|next| next.encode_to_vec()),
    })
}

fn lines<'j>(
    jobs: impl Iterator<Item = &'j Job>,
    pricer: &Pricer<'_>,
    window: Range<Time>,
    asked: UsageQuery,
) -> Vec<UsageLine> {
    let mut lines: BTreeMap<_, (UsageLine, BTreeMap<String, f64>)> = BTreeMap::new();
    for (index, job) in jobs.enumerate() {
        let (account, partition) = (job.spec.account.as_str(), job.run().map_or("", |run| &run.partition));
        let key = (asked.by_job.then_some(index), job.uid, account, partition);
        let (line, used) = lines.entry(key).or_insert_with(|| {
            let billed = || BilledJob { label: job.label(), attempt: job.attempt, name: job.spec.options.name.clone() };
            let (account, partition) = (account.to_owned(), partition.to_owned());
            (
                UsageLine { uid: job.uid, account, partition, job: asked.by_job.then(billed), ..UsageLine::default() },
                BTreeMap::new(),
            )
        });
        let charge = pricer.charge(job, window.clone());
        line.cost = line.cost.plus(charge.cost);
        line.jobs += 1;
        line.unpriced_jobs += u64::from(charge.is_unpriced);
        if asked.resources {
            let seconds = stints(job, &window).iter().map(millis).sum::<u128>() as f64 / 1000.0;
            let licenses = job.spec.resources().licenses.iter();
            let licenses = licenses.map(|license| (format!("license/{}", license.name), license.count.into()));
            for (tres, count) in job.allocated().iter().flat_map(sweep::of_share).chain(licenses) {
                *used.entry(tres).or_default() += count * seconds;
            }
        }
    }
    let amounts =
        |used: BTreeMap<String, f64>| used.into_iter().map(|(tres, seconds)| TresSeconds { tres, seconds }).collect();
    lines.into_values().map(|(line, used)| UsageLine { used: amounts(used), ..line }).collect()
}
