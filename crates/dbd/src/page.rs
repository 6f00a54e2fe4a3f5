//! Answers a question with one page, whose size and cost are bounded however much the question selects.

use std::collections::BTreeSet;

use model::{Ending, Job, JobState, Reason, RefusalKind, SpecNumbers, Step, Time};
use prost::Message;
use store::accounts::{Accounts, Attempt, Found, Journal, Place, step_rank};
use wire::{AccountsPage, AccountsQuery, AccountsRecord, Filing};

use crate::answer::Error;
use crate::cost::Desk;
use crate::search::Search;
use crate::sight::Sight;

/// The rows that one page looks at.
const ROWS: usize = 1000;
/// A page stops with the record, or before the step, that takes it past this.
const BYTES: usize = 1 << 20;

/// Where the next page begins. Clients hand it back unread.
#[derive(Clone, PartialEq, Message)]
struct Bookmark {
    #[prost(int64, tag = "1")]
    journal: i64,
    /// The last [`Place`] that was looked at; empty at the journal's beginning.
    #[prost(sint64, repeated, tag = "2")]
    place: Vec<i64>,
    /// If the attempt there has more steps, the rank of the last one that was sent.
    #[prost(sint64, optional, tag = "3")]
    step: Option<i64>,
}

impl Bookmark {
    fn after(journal: i64, Place { submitted, family, task, job, attempt }: Place, step: Option<i64>) -> Self {
        Self { journal, place: vec![submitted, family, task, job, attempt], step }
    }

    fn place(&self) -> Option<Place> {
        let [submitted, family, task, job, attempt] = self.place[..] else { return None };
        Some(Place { submitted, family, task, job, attempt })
    }
}

type Page = (Vec<AccountsRecord>, Option<Bookmark>);

/// With `archive`, only the attempts that were settled before then, and with what it takes to load them again.
pub async fn page(
    accounts: &mut Accounts,
    desk: &Desk,
    sight: Sight<'_>,
    query: &AccountsQuery,
    archive: Option<Time>,
) -> Result<AccountsPage, Error> {
    let journals = sight.chosen(accounts.journals().await?, query)?;
    let lost = || RefusalKind::Other.because("the accounts do not know where this listing stopped; ask again");
    let bookmark = Bookmark::decode(query.after()).map_err(|_| lost())?;
    let passed = journals.iter().position(|journal| query.after.is_none() || journal.number == bookmark.journal);
    let Some((journal, later)) = passed.and_then(|passed| journals[passed..].split_first()) else {
        return Err(lost().into());
    };
    let (mut search, own) = (Search::new(query), [sight.question.caller.uid]);
    if sight.sees_only_own(journal) {
        search.look_among(&own);
    }
    let mut reader = Reader { accounts, sight, query, archive, search, journal, later };
    let (mut records, next) = match (bookmark.place(), bookmark.step) {
        (Some(place), Some(step)) => reader.more_steps(place, step).await?,
        (after, _) => reader.attempts(after).await?,
    };
    if query.with_costs() {
        desk.price(accounts, journal.number, &mut records).await?;
    }
    let mut numbers = SpecNumbers::default();
    for record in &mut records {
        if record.job.spec.is_shared() {
            numbers.abridge(&mut record.job);
        }
        sight.redact(journal, &mut record.job);
    }
    let next = next.or_else(|| Some(Bookmark { journal: later.first()?.number, ..Bookmark::default() }));
    Ok(AccountsPage { records, next: next.map(|next| next.encode_to_vec()), ..AccountsPage::default() })
}

/// Reads one page from one journal.
struct Reader<'a> {
    accounts: &'a mut Accounts,
    sight: Sight<'a>,
    query: &'a AccountsQuery,
    archive: Option<Time>,
    search: Search<'a>,
    journal: &'a Journal,
    later: &'a [Journal],
}

impl Reader<'_> {
    async fn attempts(&mut self, after: Option<Place>) -> Result<Page, store::Error> {
        let (journal, with_steps) = (self.journal.number, !self.query.allocations_only);
        let found = self.search.candidates(self.accounts, journal, after, ROWS).await?;
        let mut places = one_page(&found, with_steps);
        let more = places.len() < found.len() || found.len() == ROWS;
        let next = places.last().filter(|_| more).map(|last| Bookmark::after(journal, *last, None));
        // Selected jobs are found by id, which differs from the order of submission only where one was requeued.
        places.sort();
        let (mut shown, mut records) = (Vec::new(), Vec::new());
        for (place, attempt) in self.accounts.attempts(journal, &places).await? {
            let attempt = closed(attempt, self.journal);
            if self.shows(&attempt) && !self.is_duplicate(place, &attempt).await? {
                shown.push(place);
                records.push(self.record(attempt));
            }
        }
        if !with_steps {
            records.iter_mut().for_each(|record| record.job.steps.clear());
        } else if let ([place], [record]) = (&shown[..], &mut records[..])
            && found[0].step_bytes > BYTES
        {
            let step = self.fill(&mut record.job, *place, i64::MIN).await?;
            return Ok((records, step.map(|step| Bookmark::after(journal, shown[0], Some(step))).or(next)));
        } else {
            for (record, ended) in records.iter_mut().zip(self.accounts.steps(journal, &shown).await?) {
                merge(&mut record.job, ended);
            }
        }
        Ok((records, next))
    }

    async fn more_steps(&mut self, place: Place, after: i64) -> Result<Page, store::Error> {
        let (mut records, mut step) = (Vec::new(), None);
        let found = self.accounts.attempts(self.journal.number, &[place]).await?.pop();
        // A bookmark is the caller's to make up.
        let found = found.map(|(_, attempt)| closed(attempt, self.journal));
        if let Some(attempt) = found.filter(|attempt| self.sight.sees(self.journal, &attempt.job)) {
            let mut record = AccountsRecord { continued: true, ..self.record(attempt) };
            step = self.fill(&mut record.job, place, after).await?;
            records.push(record);
        }
        Ok((records, Some(Bookmark::after(self.journal.number, place, step))))
    }

    /// Gives the job a page of the steps whose rank is above `after`. If more follow, returns the rank of the last.
    async fn fill(&mut self, job: &mut Job, place: Place, after: i64) -> Result<Option<i64>, store::Error> {
        job.steps.retain(|step| step_rank(step.id) > after);
        merge(job, self.accounts.steps_after(self.journal.number, place, after, BYTES).await?);
        let more = job.steps.iter().map(Message::encoded_len).sum::<usize>() > BYTES;
        job.steps.truncate(fitting(&job.steps, Message::encoded_len));
        Ok(job.steps.last().filter(|_| more).map(|last| step_rank(last.id)))
    }

    fn shows(&self, attempt: &Attempt) -> bool {
        self.search.matches(&attempt.job)
            && self.sight.sees(self.journal, &attempt.job)
            && self.archive.is_none_or(|before| self.journal.settled(attempt).is_some_and(|ended| ended < before))
    }

    /// Whether a later attempt is shown in its place, or a later job that was given the id that is asked for.
    async fn is_duplicate(&mut self, place: Place, attempt: &Attempt) -> Result<bool, store::Error> {
        if self.query.duplicates {
            return Ok(false);
        }
        if let Some(id) = self.search.selected_as(&attempt.job) {
            for newer in self.later.iter().filter(|newer| newer.cluster == self.journal.cluster) {
                if self.accounts.knows(newer.number, id).await? {
                    return Ok(true);
                }
            }
        }
        let shown = |later| {
            let job = closed(later, self.journal).job;
            self.search.matches(&job) && self.sight.sees(self.journal, &job)
        };
        Ok(attempt.superseded && self.accounts.any_later(self.journal.number, place, shown).await?)
    }

    fn record(&self, Attempt { job, usage, superseded, step_bytes }: Attempt) -> AccountsRecord {
        let filing = self.archive.map(|_| Filing { journal: self.journal.id.clone(), superseded, step_bytes });
        AccountsRecord { cluster: self.journal.cluster.clone(), job, usage, filing, ..AccountsRecord::default() }
    }
}

/// The first rows that make a page. An attempt with more steps than fit on one has it to itself.
///
/// A large record is not put off to the next page: that of an array's waiting tasks would never be reached, as more of
/// them start between any two pages and are listed before it.
fn one_page(found: &[Found], with_steps: bool) -> Vec<Place> {
    let mut places = Vec::new();
    let mut descriptions = BTreeSet::new();
    let mut bytes = 0;
    for row in found {
        bytes += if with_steps { row.step_bytes } else { 0 };
        if bytes > BYTES && !places.is_empty() {
            break;
        }
        places.push(row.place);
        let unseen = row.description.filter(|(digest, _)| descriptions.insert((row.place.family, *digest)));
        // One description is free, or a large one would leave room for none of the tasks that share it.
        bytes += row.job_bytes + unseen.filter(|_| descriptions.len() > 1).map_or(0, |(_, bytes)| bytes);
    }
    places
}

/// How many of the first items make a page.
fn fitting<T>(items: &[T], size: impl Fn(&T) -> usize) -> usize {
    let mut total = 0;
    let fits = |item: &&T| {
        total += size(item);
        total <= BYTES
    };
    items.iter().take_while(fits).count().max(1).min(items.len())
}

fn merge(job: &mut Job, ended: Vec<Step>) {
    job.steps.extend(ended);
    job.steps.sort_by_key(|step| step_rank(step.id));
}

/// Nothing more will be heard of the jobs of a journal that has been replaced, and they must not seem to run for ever.
/// Their rows stay as they are, in case that journal comes back.
fn closed(mut attempt: Attempt, journal: &Journal) -> Attempt {
    if let Some(at) = journal.replaced {
        let (state, detail) = (JobState::NodeFail, Some("the controller lost its journal".into()));
        attempt.job.ending.get_or_insert(Ending {
            state,
            at,
            reason: Reason::SystemFailure,
            detail,
            ..Ending::default()
        });
        attempt.job.steps.iter_mut().for_each(|step| (step.state, step.ended) = (state, Some(at)));
    }
    attempt
}
