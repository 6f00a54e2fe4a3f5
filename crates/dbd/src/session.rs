//! One link to the controller: commits come in and are applied in batches, and questions are answered in their turn.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use api::Reply;
use model::limits::FRAME_BYTES;
use model::{Facts, Refusal, RefusalKind};
use proto::Message;
use store::accounts::{Accounts, Batch, Follower};
use tokio::io::AsyncRead;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::time::{Instant, timeout_at};
use transport::link::{self, Receiver};
use transport::{AccountsAnswer, AccountsQuestion, Backoff, Commit, FromAccounts, Session, ToAccounts, metrics, now};

use crate::access::Access;
use crate::clusters::Clusters;
use crate::error::refusal_for;
use crate::{Error, answer};

/// How long commits wait for more of their kind, unless a question comes. Rows cost less in large transactions.
const BATCH_DELAY: Duration = Duration::from_millis(50);
/// The encoded facts of one transaction, unless a single commit is larger.
const BATCH_BYTES: usize = 512 << 10;
/// Between tries at a database that has failed.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A message, and its part of the memory that messages may take while they wait.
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
    let follower = accounts.follow(&welcome.cluster, &welcome.journal).await?.with_authority(authority);
    clusters.pricing.load(accounts).await?;
    tracing::info!(cluster = welcome.cluster, position = follower.position(), "following the journal");
    let _linked = metrics::LINKS.hold();
    let memory = Semaphore::new(FRAME_BYTES);
    let opened = Instant::now();
    let (incoming, inbox) = mpsc::channel(4096);
    let (outbox, outgoing) = mpsc::channel(4);
    let traffic = async {
        tokio::select! {
            Err(error) = receive(receiver, incoming, &memory) => Err(error),
            sent = link::send_all(writer, outgoing) => sent,
        }
    };
    let batch = Batch { position: follower.position(), ..Batch::default() };
    let worker = Worker {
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
    let (ended, ()) = tokio::join!(traffic, worker.run(inbox));
    // A link that fails as soon as it is made must not be made again without a growing pause.
    if opened.elapsed() > RETRY_PAUSE {
        backoff.reset();
    }
    Ok(ended?)
}

async fn receive<'r>(
    mut receiver: Receiver<impl AsyncRead + Unpin>,
    incoming: mpsc::Sender<Waiting<'r>>,
    memory: &'r Semaphore,
) -> io::Result<Infallible> {
    loop {
        let message = receiver.next::<ToAccounts>().await?;
        let permit =
            memory.acquire_many(message.encoded_len().min(FRAME_BYTES) as u32).await.map_err(io::Error::other)?;
        // Nobody listens once the worker has left, and the link closes as soon as its last messages are sent.
        let _ = incoming.send((message, permit)).await;
    }
}

enum Input {
    Message(ToAccounts),
    SaveIsDue,
    LinkClosed,
}

async fn next_input(inbox: &mut mpsc::Receiver<Waiting<'_>>, save_due: Option<Instant>) -> Input {
    let arrived = match save_due {
        Some(due) => timeout_at(due, inbox.recv()).await,
        None => Ok(inbox.recv().await),
    };
    match arrived {
        Ok(Some((message, _permit))) => Input::Message(message),
        Ok(None) => Input::LinkClosed,
        Err(_) => Input::SaveIsDue,
    }
}

/// Takes what one controller sends, in order: it saves commits and answers questions.
struct Worker<'a> {
    accounts: &'a mut Accounts,
    clusters: &'a Clusters<'a>,
    follower: Follower,
    cluster: &'a str,
    outbox: mpsc::Sender<FromAccounts>,
    /// The commits that have arrived and are not in the accounts yet.
    batch: Batch,
    /// Why the batch could not be written.
    fault: Option<Refusal>,
    /// Commits were dropped during the fault, and only a new link brings them again.
    missed: bool,
    /// Why the next commit cannot be read. The cursor stays before it, so the journal keeps it for a later release.
    too_new: Option<Refusal>,
}

impl Worker<'_> {
    async fn run(mut self, mut inbox: mpsc::Receiver<Waiting<'_>>) {
        self.send(FromAccounts::Follow(self.follower.position())).await;
        let _announcing = self.clusters.pricing.announce(&self.outbox);
        // The first save, even of nothing, records which journal the cluster has.
        let mut due = Some(Instant::now() + BATCH_DELAY);
        loop {
            let question = match next_input(&mut inbox, due).await {
                Input::Message(ToAccounts::Commit(commit)) => {
                    self.add(&commit);
                    let due = *due.get_or_insert_with(|| Instant::now() + BATCH_DELAY);
                    if (self.batch.bytes < BATCH_BYTES || self.fault.is_some()) && Instant::now() < due {
                        continue;
                    }
                    None
                }
                Input::Message(ToAccounts::Question(question)) => Some(question),
                Input::SaveIsDue => None,
                Input::LinkClosed => return self.save().await,
            };
            self.save().await;
            // A question that is dropped with the link is asked again.
            if self.follower.is_stale() || !self.clusters.lease.is_held() {
                return;
            }
            due = self.fault.as_ref().map(|_| Instant::now() + RETRY_PAUSE);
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
        let batch = &mut self.batch;
        let position = commit.position;
        self.missed |= self.fault.is_some() && batch.bytes >= BATCH_BYTES;
        if self.missed || self.too_new.is_some() || position <= batch.position {
            return;
        }
        // A restored journal skips ahead to where a generation starts.
        if position != batch.position + 1 && !position.is_multiple_of(store::journal::GENERATION) {
            let first = batch.position + 1;
            let last = position - 1;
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
        batch.position = position;
        batch.bytes += commit.facts.len();
    }

    async fn save(&mut self) {
        let before = self.follower.position();
        let position = self.batch.position;
        match self.accounts.apply(&mut self.follower, &self.batch, now()).await {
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
                let cause = refusal_for(&error).because(format!("dbd cannot write its database: {error}"));
                if self.fault.as_ref() != Some(&cause) {
                    tracing::error!("{}; trying again", cause.detail);
                }
                self.fault = Some(cause);
            }
        }
    }

    async fn answer(&mut self, question: &AccountsQuestion) {
        let access = Access { cluster: self.cluster, question, shared_users: self.clusters.options.shared_users };
        let reply: Reply = match self.fault.as_ref().or(self.too_new.as_ref()) {
            Some(cause) => cause.clone().into(),
            None if self.missed => RefusalKind::Unavailable.because("dbd is catching up with the journal").into(),
            None => match &question.query.cost {
                Some(query) => match self.clusters.pricing.answer(self.accounts, access, query, &self.outbox).await {
                    Some(reply) => reply,
                    None => return,
                },
                None => answer::answer(self.accounts, self.clusters, access, now()).await,
            },
        };
        self.send(FromAccounts::Answer(AccountsAnswer { id: question.id, reply: reply.encode_to_vec() })).await;
    }

    /// If the link has gone, the inbox says so next.
    async fn send(&self, message: FromAccounts) {
        let _ = self.outbox.send(message).await;
    }
}
