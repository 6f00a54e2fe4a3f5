//! One link to the controller: commits come in and are applied in batches, and questions are answered in their turn.

use std::convert::Infallible;
use std::io;
use std::time::{Duration, SystemTime};

use api::Reply;
use model::limits::FRAME_BYTES;
use model::{Fact, Facts, Refusal, RefusalKind, Time};
use proto::Message;
use store::accounts::{Accounts, Follower};
use tokio::io::AsyncRead;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::{Instant, timeout_at};
use transport::link::{self, Receiver};
use transport::{AccountsAnswer, AccountsQuestion, Backoff, Commit, FromAccounts, Session, ToAccounts, metrics};

use crate::clusters::Clusters;
use crate::sight::Sight;
use crate::{Error, answer};

/// How long commits wait for more of their kind, unless a question comes. Rows cost less in large transactions.
const LINGER: Duration = Duration::from_millis(50);
/// The encoded facts of one transaction, unless a single commit is larger.
const BATCH_BYTES: usize = 512 << 10;
/// Between tries at a database that has failed.
const RETRY: Duration = Duration::from_secs(1);

/// A message, and its part of the room that messages may take while they wait.
type Waiting<'r> = (ToAccounts, SemaphorePermit<'r>);

/// Returns `Ok` to ask for a new link at once.
pub async fn serve(
    accounts: &mut Accounts,
    clusters: &Clusters<'_>,
    authority: &[u8],
    link: Session,
    backoff: &mut Backoff,
) -> Result<(), Error> {
    let Session { welcome, receiver, writer } = link;
    let follower = accounts.follow(&welcome.cluster, &welcome.journal).await?.vouched_by(authority);
    clusters.desk.load(accounts).await?;
    tracing::info!(cluster = welcome.cluster, position = follower.position(), "following the journal");
    let _linked = metrics::LINKS.hold();
    let (room, opened) = (Semaphore::new(FRAME_BYTES), Instant::now());
    let ((arrivals, inbox), (outbox, departures)) = (mpsc::channel(4096), mpsc::channel(4));
    let traffic = async {
        tokio::select! {
            Err(error) = receive(receiver, arrivals, &room) => Err(error),
            sent = link::send_all(writer, departures) => sent,
        }
    };
    let batch = Batch { position: follower.position(), ..Batch::default() };
    let clerk = Clerk {
        accounts,
        clusters,
        follower,
        cluster: &welcome.cluster,
        outbox,
        batch,
        fault: None,
        missed: false,
        too_new: None,
    };
    // Joined, not raced: each ends when the other's channels close, and no transaction is dropped half way.
    let (ended, ()) = tokio::join!(traffic, clerk.work(inbox));
    // A link that fails as soon as it is made must not be made again without a growing pause.
    if opened.elapsed() > RETRY {
        backoff.reset();
    }
    Ok(ended?)
}

async fn receive<'r>(
    mut receiver: Receiver<impl AsyncRead + Unpin>,
    arrivals: mpsc::Sender<Waiting<'r>>,
    room: &'r Semaphore,
) -> io::Result<Infallible> {
    loop {
        let kind = receiver.next::<ToAccounts>().await?;
        let share = room.acquire_many(kind.encoded_len().min(FRAME_BYTES) as u32).await.map_err(io::Error::other)?;
        // Nobody listens once the clerk has left, and the link closes as soon as its last words are sent.
        let _ = arrivals.send((kind, share)).await;
    }
}

/// The commits that have arrived and are not in the accounts yet.
#[derive(Default)]
struct Batch {
    facts: Vec<Fact>,
    bytes: usize,
    /// Of the last of them.
    position: u64,
}

struct Clerk<'a> {
    accounts: &'a mut Accounts,
    clusters: &'a Clusters<'a>,
    follower: Follower,
    cluster: &'a str,
    outbox: mpsc::Sender<FromAccounts>,
    batch: Batch,
    /// Why the batch could not be written.
    fault: Option<Refusal>,
    /// Commits were dropped during the fault, and only a new link brings them again.
    missed: bool,
    /// Why the next commit cannot be read. The cursor stays before it, so the journal keeps it for a later release.
    too_new: Option<Refusal>,
}

impl Clerk<'_> {
    async fn work(mut self, mut inbox: mpsc::Receiver<Waiting<'_>>) {
        self.send(FromAccounts::Follow(self.follower.position())).await;
        let _announcing = self.clusters.desk.announce(&self.outbox);
        // The first save, even of nothing, records which journal the cluster has.
        let mut due = Some(Instant::now() + LINGER);
        loop {
            let arrived = match due {
                Some(due) => timeout_at(due, inbox.recv()).await.ok(),
                None => Some(inbox.recv().await),
            };
            let question = match arrived {
                Some(Some((ToAccounts::Commit(commit), _))) => {
                    self.add(&commit);
                    let due = *due.get_or_insert_with(|| Instant::now() + LINGER);
                    if (self.batch.bytes < BATCH_BYTES || self.fault.is_some()) && Instant::now() < due {
                        continue;
                    }
                    None
                }
                Some(Some((ToAccounts::Question(question), _))) => Some(question),
                Some(None) => return self.save().await,
                None => None,
            };
            self.save().await;
            // A question that is dropped with the link is asked again.
            if self.follower.is_astray() || !self.clusters.lease.is_held() {
                return;
            }
            due = self.fault.as_ref().map(|_| Instant::now() + RETRY);
            let caught_up = !self.missed || self.fault.is_some();
            if let Some(question) = question {
                self.answer(&question).await;
            }
            if !caught_up {
                return;
            }
        }
    }

    fn add(&mut self, commit: &Commit) {
        let (batch, position) = (&mut self.batch, commit.position);
        self.missed |= self.fault.is_some() && batch.bytes >= BATCH_BYTES;
        if self.missed || self.too_new.is_some() || position <= batch.position {
            return;
        }
        // A restored journal skips ahead to where a generation starts.
        if position != batch.position + 1 && !position.is_multiple_of(store::journal::GENERATION) {
            let (first, last) = (batch.position + 1, position - 1);
            tracing::warn!(
                "the journal no longer has commits {first} to {last}; the accounts will lack what they held"
            );
        }
        match Facts::decode(&commit.facts[..]) {
            Ok(facts) => batch.facts.extend(facts.facts),
            Err(error) if error.is_from_later_release() => {
                let cause = format!("dbd must be upgraded before it can follow the journal further: {error}");
                tracing::error!(position, "{cause}");
                self.too_new = Some(RefusalKind::NoAccounts.because(cause));
                return;
            }
            Err(error) => tracing::error!("commit {position} is damaged, and is left out of the accounts: {error}"),
        }
        (batch.position, batch.bytes) = (position, batch.bytes + commit.facts.len());
    }

    async fn save(&mut self) {
        let (before, position) = (self.follower.position(), self.batch.position);
        match self.accounts.apply(&mut self.follower, &self.batch.facts, position, now()).await {
            Ok(()) => {
                self.batch = Batch { position, ..Batch::default() };
                if self.fault.take().is_some() {
                    tracing::info!("the accounts can be written again");
                }
                if position != before {
                    metrics::DBD_WRITES.count();
                    self.send(FromAccounts::Saved(position)).await;
                }
            }
            Err(error) => {
                metrics::DBD_FAILURES.count();
                let cause = answer::refusal_for(&error).because(format!("dbd cannot write its database: {error}"));
                if self.fault.as_ref() != Some(&cause) {
                    tracing::error!("{}; trying again", cause.detail);
                }
                self.fault = Some(cause);
            }
        }
    }

    async fn answer(&mut self, question: &AccountsQuestion) {
        let sight = Sight { cluster: self.cluster, question, shared_users: self.clusters.options.shared_users };
        let reply: Reply = match self.fault.as_ref().or(self.too_new.as_ref()) {
            Some(cause) => cause.clone().into(),
            None if self.missed => RefusalKind::Unavailable.because("dbd is catching up with the journal").into(),
            None if question.query.cost.is_some() => {
                let Some(reply) = self.clusters.desk.answer(self.accounts, sight, &self.outbox).await else { return };
                reply
            }
            None => answer::answer(self.accounts, self.clusters, sight, now()).await,
        };
        self.send(FromAccounts::Answer(AccountsAnswer { id: question.id, reply: reply.encode_to_vec() })).await;
    }

    /// If the link has gone, the inbox says so next.
    async fn send(&self, kind: FromAccounts) {
        let _ = self.outbox.send(kind).await;
    }
}

fn now() -> Time {
    SystemTime::now().into()
}
