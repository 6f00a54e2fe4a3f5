//! Prices, bills and utilisation. Amounts are worked out when somebody asks, from what happened and the dated prices.

mod azure;
mod book;
mod charge;
mod fetch;
mod import;
mod sheet;
mod sweep;
mod usage;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use api::{CostAnswer, CostQuery, CostResult, DatedPrice, JobCost, PriceFetch, PricePage, Quotes, Recorded, Reply};
use model::{Job, Rates, Refusal, RefusalKind, Time};
use proto::Message;
use store::accounts::Accounts;
use store::accounts::costs::Price;
use tokio::sync::{Mutex, Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use transport::{AccountsAnswer, FromAccounts};

use self::book::{Book, Source};
use self::charge::Pricer;
use crate::answer::Error;
use crate::sight::Sight;

/// On one page of the list.
const PRICES: usize = 5000;
/// The syncs that may be under way at once.
const FETCHES: usize = 4;
/// The clock may be set while a dated price is waited for.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

pub type Outbox = mpsc::Sender<FromAccounts>;

/// What the links to every cluster share.
pub struct Desk {
    currency: String,
    prices_ca: Option<PathBuf>,
    book: watch::Sender<Arc<Book>>,
    /// Held from reading the prices until the book has them, so that no link puts back older ones.
    turn: Mutex<()>,
    fetches: Arc<Semaphore>,
}

fn now() -> Time {
    SystemTime::now().into()
}

fn rates(book: &Book, currency: &str, now: Time) -> Rates {
    Rates { rates: book.in_force(now), currency: currency.to_owned() }
}

fn answered(currency: &str, kind: CostResult) -> Reply {
    Reply::Cost(CostAnswer { currency: currency.to_owned(), kind })
}

/// For tasks of their own, which must not keep a link open.
async fn send(outbox: &mpsc::WeakSender<FromAccounts>, kind: FromAccounts) {
    if let Some(outbox) = outbox.upgrade() {
        let _ = outbox.send(kind).await;
    }
}

fn shown(Price { product, price, since, dated }: Price) -> DatedPrice {
    DatedPrice { product, price, since, dated }
}

impl Desk {
    pub fn new(currency: String, prices_ca: Option<PathBuf>) -> Self {
        Self {
            currency,
            prices_ca,
            book: watch::Sender::default(),
            turn: Mutex::new(()),
            fetches: Arc::new(Semaphore::new(FETCHES)),
        }
    }

    /// Before each link, so that its controller is never told of an empty book in error.
    pub async fn load(&self, accounts: &mut Accounts) -> Result<(), store::Error> {
        let _turn = self.turn.lock().await;
        self.read(accounts).await.map(drop)
    }

    async fn read(&self, accounts: &mut Accounts) -> Result<Arc<Book>, store::Error> {
        let book = Arc::new(Book::from_iter(accounts.prices(&self.currency).await?));
        self.book.send_replace(book.clone());
        Ok(book)
    }

    fn book(&self) -> Arc<Book> {
        self.book.borrow().clone()
    }

    /// Tells a controller the prices in force, now and whenever they change, until the result is dropped.
    pub fn announce(&self, outbox: &Outbox) -> JoinSet<()> {
        let (mut books, outbox, currency) = (self.book.subscribe(), outbox.downgrade(), self.currency.clone());
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut last = None;
            loop {
                let (book, now) = (books.borrow_and_update().clone(), now());
                let rates = rates(&book, &currency, now);
                if last.as_ref() != Some(&rates) {
                    last = Some(rates.clone());
                    send(&outbox, FromAccounts::Rates(rates)).await;
                }
                let wait = book.next_change(now).since(now).min(LOOK_AGAIN);
                if let Ok(Err(_)) = tokio::time::timeout(wait, books.changed()).await {
                    return;
                }
            }
        });
        task
    }

    /// None if the answer will be sent to `outbox` later.
    pub async fn answer(&self, accounts: &mut Accounts, sight: Sight<'_>, outbox: &Outbox) -> Option<Reply> {
        let (question, refused) = (sight.question, |refusal: Refusal| Err(Error::Refused(refusal)));
        let result = match question.query.cost.as_ref() {
            Some(CostQuery::Usage(query)) => {
                usage::page(accounts, &self.book(), sight, *query, now()).await.map(CostResult::Usage)
            }
            Some(CostQuery::List(skip)) => Ok(CostResult::Prices(self.list(*skip))),
            Some(_) if !question.administrator => {
                refused(RefusalKind::AccessDenied.because("only an administrator may change prices"))
            }
            Some(CostQuery::Fetch(order)) => refused(self.fetch(order.clone(), question.id, outbox).err()?),
            Some(CostQuery::Record(quotes)) => self.record(accounts, quotes, Source::Server, outbox).await,
            Some(CostQuery::Import(files)) => match import::read(files, &self.currency) {
                Ok(quotes) => self.record(accounts, &Quotes { quotes }, Source::File, outbox).await,
                Err(fault) => refused(rejected(fault)),
            },
            None => refused(RefusalKind::Unsupported.because("dbd is of an earlier release")),
        };
        Some(result.map_or_else(Reply::from, |kind| answered(&self.currency, kind)))
    }

    fn list(&self, skip: u64) -> PricePage {
        let book = self.book();
        let prices: Vec<_> =
            book.all().skip(skip.try_into().unwrap_or(usize::MAX)).take(PRICES).cloned().map(shown).collect();
        PricePage { next: (prices.len() == PRICES).then(|| skip + PRICES as u64), prices, now: now() }
    }

    /// In a task of its own, so that a slow server holds up neither the journal nor other questions.
    fn fetch(&self, order: PriceFetch, id: u64, outbox: &Outbox) -> Result<(), Refusal> {
        let busy = |_| RefusalKind::Limit.because(format!("{FETCHES} syncs are under way already"));
        let permit = self.fetches.clone().try_acquire_owned().map_err(busy)?;
        let (outbox, currency) = (outbox.downgrade(), self.currency.clone());
        let ca = self.prices_ca.clone();
        tokio::spawn(async move {
            let reply = match fetch::quotes(&order, &currency, ca.as_deref()).await {
                Ok(quotes) => answered(&currency, CostResult::Quotes(Quotes { quotes })),
                Err(fault) => {
                    tracing::warn!("a sync of prices failed: {fault}");
                    rejected(fault).into()
                }
            };
            drop(permit);
            send(&outbox, FromAccounts::Answer(AccountsAnswer { id, reply: reply.encode_to_vec() })).await;
        });
        Ok(())
    }

    async fn record(
        &self,
        accounts: &mut Accounts,
        quotes: &Quotes,
        source: Source,
        outbox: &Outbox,
    ) -> Result<CostResult, Error> {
        let _turn = self.turn.lock().await;
        // Read anew, in case a commit before this one was in doubt.
        let book = self.read(accounts).await?;
        let amendment = book.amend(&quotes.quotes, source, now()).map_err(rejected)?;
        accounts.add_prices(&self.currency, &amendment.added).await?;
        let book = self.read(accounts).await?;
        tracing::info!(added = amendment.added.len(), "recorded prices");
        // Ahead of the answer, so that the next submission meets them.
        send(&outbox.downgrade(), FromAccounts::Rates(rates(&book, &self.currency, now()))).await;
        let added = amendment.added.into_iter().map(shown).collect();
        Ok(CostResult::Recorded(Recorded { added, unchanged: amendment.unchanged, outdated: amendment.outdated }))
    }

    /// Fills in what each of one journal's records has cost.
    pub async fn price(
        &self,
        accounts: &mut Accounts,
        journal: i64,
        jobs: &[&Job],
    ) -> Result<Vec<Option<JobCost>>, store::Error> {
        let Some(first) = jobs.iter().filter_map(|job| job.started()).min() else { return Ok(vec![None; jobs.len()]) };
        let book = self.book();
        let now = now();
        let pricer = Pricer::new(&book, accounts.sizes(journal, first..Time::NEVER).await?);
        let cost_of = |job: &&Job| {
            job.run()?;
            let charge = pricer.charge(job, first..job.ended().unwrap_or(now));
            Some(JobCost { cost: (!charge.is_unpriced).then_some(charge.cost) })
        };
        Ok(jobs.iter().map(cost_of).collect())
    }
}

fn rejected(fault: impl std::fmt::Display) -> Refusal {
    RefusalKind::Other.because(format!("{fault}. The prices are as they were"))
}
