//! Answers a question with one page, whose size and cost are bounded however much the question selects.

use std::collections::BTreeSet;

use api::{AccountsPage, AccountsQuery, AccountsRecord, ArchivePage, ArchiveState, ArchivedJob, JobViews};
use model::{Ending, Job, JobState, Reason, RefusalKind, Step, Time};
use proto::Message;
use store::accounts::{Accounts, Attempt, Found, Journal, Place, step_rank};

use crate::answer::Error;
use crate::cost::Desk;
use crate::search::Search;
use crate::sight::Sight;

/// The rows that one page looks at.
const ROWS: usize = 1000;
/// A page stops with the record, or before the step, that takes it past this.
const BYTES: usize = 1 << 20;

/// Where the next page begins. Clients hand it back unread.
#[derive(Clone, Default, PartialEq)]
struct PageBookmark {
    journal: i64,
    /// The last [`Place`] that was looked at; empty at the journal's beginning.
    place: Vec<i64>,
    /// If the attempt there has more steps, the rank of the last one that was sent.
    step: Option<i64>,
}

proto::message!(PageBookmark { journal, place, step });

impl PageBookmark {
    fn after(journal: i64, Place { submitted, family, task, job, attempt }: Place, step: Option<i64>) -> Self {
        Self { journal, place: vec![submitted, family, task, job, attempt], step }
    }

    fn place(&self) -> Option<Place> {
        let [submitted, family, task, job, attempt] = self.place[..] else { return None };
        Some(Place { submitted, family, task, job, attempt })
    }
}

type Page = (Vec<ArchivedJob>, Option<PageBookmark>);

/// A page of what the caller may see of the jobs that the question selects.
pub async fn listing(accounts: &mut Accounts, desk: &Desk, sight: Sight<'_>, now: Time) -> Result<AccountsPage, Error> {
    let query = &sight.question.query;
    let (journal, page) = read(accounts, sight, query, None).await?;
    let jobs: Vec<&Job> = page.records.iter().map(|record| &record.job).collect();
    let mut costs =
        if query.with_costs { desk.price(accounts, journal.number, &jobs).await? } else { Vec::new() }.into_iter();
    let mut views = JobViews::default();
    let mut records = Vec::with_capacity(page.records.len());
    for ArchivedJob { cluster, job, usage, continued, .. } in page.records {
        let job = views.of(&job, sight.audience(&journal, &job));
        records.push(AccountsRecord { cluster, job, usage, continued, cost: costs.next().flatten() });
    }
    Ok(AccountsPage { records, next: page.next, now, clusters: Vec::new() })
}

/// A page of the attempts that were settled `before`, whole, whatever else the question asks.
pub async fn dump(accounts: &mut Accounts, sight: Sight<'_>, before: Time) -> Result<ArchivePage, Error> {
    let AccountsQuery { after, clusters, all_clusters, .. } = sight.question.query.clone();
    let whole = AccountsQuery {
        after,
        clusters,
        all_clusters,
        until: Some(before),
        duplicates: true,
        ..AccountsQuery::default()
    };
    let (_, page) = read(accounts, sight, &whole, Some(before)).await?;
    Ok(page)
}

/// Whole records, and the journal that they are of. With `archive`, only the attempts that were settled before then.
async fn read(
    accounts: &mut Accounts,
    sight: Sight<'_>,
    query: &AccountsQuery,
    archive: Option<Time>,
) -> Result<(Journal, ArchivePage), Error> {
    let journals = sight.chosen(accounts.journals().await?, query)?;
    let lost = || RefusalKind::Other.because("the accounts do not know where this listing stopped; ask again");
    let bookmark = PageBookmark::decode(query.after.as_deref().unwrap_or_default()).map_err(|_| lost())?;
    let passed = journals.iter().position(|journal| query.after.is_none() || journal.number == bookmark.journal);
    let Some((journal, later)) = passed.and_then(|passed| journals[passed..].split_first()) else {
        return Err(lost().into());
    };
    let (mut search, own) = (Search::new(query), [sight.question.caller.uid]);
    if sight.sees_only_own(journal) {
        search.look_among(&own);
    }
    let mut reader = Reader { accounts, sight, query, archive, search, journal, later };
    let (records, next) = match (bookmark.place(), bookmark.step) {
        (Some(place), Some(step)) => reader.more_steps(place, step).await?,
        (after, _) => reader.attempts(after).await?,
    };
    let next = next.or_else(|| Some(PageBookmark { journal: later.first()?.number, ..PageBookmark::default() }));
    Ok((journal.clone(), ArchivePage { records, next: next.map(|next| next.encode_to_vec()) }))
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
        let mut places = one_page(&found, with_steps, self.archive.is_some());
        let more = places.len() < found.len() || found.len() == ROWS;
        let next = places.last().filter(|_| more).map(|last| PageBookmark::after(journal, *last, None));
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
            for record in &mut records {
                set_steps(&mut record.job, Vec::new());
            }
        } else if let ([place], [record]) = (&shown[..], &mut records[..])
            && found[0].step_bytes > BYTES
        {
            let step = self.fill(&mut record.job, *place, i64::MIN).await?;
            return Ok((records, step.map(|step| PageBookmark::after(journal, shown[0], Some(step))).or(next)));
        } else {
            for (record, ended) in records.iter_mut().zip(self.accounts.steps(journal, &shown).await?) {
                let steps = merged(record.job.steps().to_vec(), ended);
                set_steps(&mut record.job, steps);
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
            let mut record = ArchivedJob { continued: true, ..self.record(attempt) };
            step = self.fill(&mut record.job, place, after).await?;
            records.push(record);
        }
        Ok((records, Some(PageBookmark::after(self.journal.number, place, step))))
    }

    /// Gives the job a page of the steps whose rank is above `after`. If more follow, returns the rank of the last.
    async fn fill(&mut self, job: &mut Job, place: Place, after: i64) -> Result<Option<i64>, store::Error> {
        let running = job.steps().iter().filter(|step| step_rank(step.id) > after).cloned().collect();
        let mut steps = merged(running, self.accounts.steps_after(self.journal.number, place, after, BYTES).await?);
        let more = steps.iter().map(Message::encoded_len).sum::<usize>() > BYTES;
        steps.truncate(fitting(&steps, Message::encoded_len));
        let last = steps.last().filter(|_| more).map(|last| step_rank(last.id));
        set_steps(job, steps);
        Ok(last)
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

    fn record(&self, Attempt { job, usage, superseded, step_bytes }: Attempt) -> ArchivedJob {
        let state = ArchiveState { journal: self.journal.id.clone(), superseded, step_bytes };
        ArchivedJob { cluster: self.journal.cluster.clone(), job, usage, continued: false, state }
    }
}

/// The first rows that make a page. An attempt with more steps than fit on one has it to itself.
///
/// A large record is not put off to the next page: that of an array's waiting tasks would never be reached, as more of
/// them start between any two pages and are listed before it.
fn one_page(found: &[Found], with_steps: bool, is_archive: bool) -> Vec<Place> {
    let mut places = Vec::new();
    let mut descriptions = BTreeSet::new();
    let mut bytes = 0;
    for row in found {
        bytes += if with_steps { row.step_bytes } else { 0 };
        if bytes > BYTES && !places.is_empty() {
            break;
        }
        places.push(row.place);
        bytes += row.job_bytes;
        let Some((digest, description_bytes)) = row.description else { continue };
        // In a listing one description is free, or a large one would leave room for none of the tasks that share it.
        // An archive has it with every task.
        let is_new = descriptions.insert((row.place.family, digest));
        if is_archive || (is_new && descriptions.len() > 1) {
            bytes += description_bytes;
        }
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

fn merged(mut steps: Vec<Step>, ended: Vec<Step>) -> Vec<Step> {
    steps.extend(ended);
    steps.sort_by_key(|step| step_rank(step.id));
    steps
}

fn set_steps(job: &mut Job, steps: Vec<Step>) {
    job.phase.change_run(|run| run.progress.steps = steps);
}

/// Nothing more will be heard of the jobs of a journal that has been replaced, and they must not seem to run for ever.
/// Their rows stay as they are, in case that journal comes back.
fn closed(mut attempt: Attempt, journal: &Journal) -> Attempt {
    let Some(at) = journal.replaced else { return attempt };
    let state = JobState::NodeFail;
    if attempt.job.ending().is_none() {
        let detail = Some("the controller lost its journal".into());
        attempt.job.phase.end(Ending { state, at, reason: Reason::SystemFailure, detail, ..Ending::default() });
    }
    attempt.job.phase.change_run(|run| {
        for step in &mut run.progress.steps {
            step.state = state;
            step.ended = Some(at);
        }
    });
    attempt
}
