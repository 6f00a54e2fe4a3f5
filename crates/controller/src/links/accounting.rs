//! dbd's link: the journal from dbd's cursor on, and users' questions, each behind the commits that it must see.
//!
//! This reads the journal through a connection of its own, so a slow or absent dbd never holds up scheduling.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use model::RefusalKind;
use store::journal::{Follower, StoredCommit};
use tokio::io::ReadHalf;
use tokio::sync::{mpsc, oneshot};
use transport::link::{self, Receiver};
use transport::{AccountsQuestion, Commit, Error, FromAccounts, Stream, ToAccounts};

use super::link::{Link, Shared};
use crate::call::Responder;
use crate::consumers::accounting::Question;
use crate::input::Input;

/// How long commits gather when nobody is asking, so that dbd writes many jobs in one transaction.
const GATHER: Duration = Duration::from_millis(100);
const QUESTIONS: usize = 4096;

/// The callers whose questions dbd has yet to answer, by the questions' ids.
#[derive(Default)]
struct Callers(Mutex<BTreeMap<u64, Responder>>);

impl Callers {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Responder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Feed {
    follower: Follower,
    sent: u64,
    frames: mpsc::Sender<ToAccounts>,
    shared: Arc<Shared>,
}

impl Feed {
    /// Returns when another dbd has taken this one's place.
    async fn run(mut self, mut questions: mpsc::Receiver<Question>, callers: &Callers) -> io::Result<()> {
        let mut head = self.shared.accounting.head.clone();
        for id in 0.. {
            let sent = self.sent;
            let gathered = async {
                let _ = head.wait_for(|head| *head > sent).await;
                tokio::time::sleep(GATHER).await;
                *head.borrow()
            };
            tokio::select! {
                position = gathered => self.catch_up(position).await?,
                question = questions.recv() => {
                    let Some((question, responder)) = question else { break };
                    callers.lock().insert(id, responder);
                    self.catch_up(question.position).await?;
                    self.send(ToAccounts::Question(Box::new(AccountsQuestion { id, ..question }))).await?;
                }
            }
        }
        Ok(())
    }

    async fn send(&mut self, message: ToAccounts) -> io::Result<()> {
        self.frames.send(message).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    async fn catch_up(&mut self, to: u64) -> io::Result<()> {
        while self.sent < to {
            let commits = self.follower.reader().after(self.sent).await.map_err(io::Error::other)?;
            self.sent = commits.last().map_or(to, |commit| commit.position);
            self.shared.watermarks.note_fed_to_accounts(self.sent);
            for StoredCommit { position, facts } in commits {
                // A snapshot has taken its place for the queue, or the controller would not have started.
                if facts.is_none() {
                    tracing::error!("commit {position} does not match its checksum, and is left out of the accounts");
                }
                let facts = facts.unwrap_or_default();
                self.send(ToAccounts::Commit(Commit { position, facts })).await?;
            }
        }
        Ok(())
    }
}

pub async fn serve(mut link: Link) -> Result<(), Error> {
    link.welcome(Ok(())).await?;
    let Link { peer, mut receiver, writer, shared, .. } = link;
    let FromAccounts::Follow(sent) = receiver.next::<FromAccounts>().await? else {
        return Err(io::Error::other("dbd did not say where to follow from").into());
    };
    if !shared.watermarks.agrees_with_accounts(&peer.name, sent) {
        return Ok(());
    }
    let (questions, asked) = mpsc::channel(QUESTIONS);
    let (follower, opened) = oneshot::channel();
    shared.inbox.send(Input::DbdConnected { questions, follower }).await;
    let follower = opened.await.map_err(|_| Error::Refused(RefusalKind::Unavailable.into()))?;
    tracing::info!(host = peer.name, position = sent, "dbd connected");
    shared.accounting.set_saved(sent);
    let (frames, queued) = mpsc::channel(16);
    let feed = Feed { follower, sent, frames, shared: shared.clone() };
    let callers = Callers::default();
    Ok(tokio::select! {
        result = feed.run(asked, &callers) => result,
        result = receive(receiver, &callers, &shared) => result,
        result = link::send_all(writer, queued) => result,
    }?)
}

async fn receive(mut receiver: Receiver<ReadHalf<Stream>>, callers: &Callers, shared: &Shared) -> io::Result<()> {
    loop {
        match receiver.next::<FromAccounts>().await? {
            FromAccounts::Saved(position) => shared.accounting.set_saved(position),
            FromAccounts::Answer(answer) => {
                if let Some(responder) = callers.lock().remove(&answer.id) {
                    responder.reply_encoded(answer.reply);
                }
            }
            FromAccounts::Rates(rates) => shared.inbox.send(Input::Prices(rates)).await,
            FromAccounts::Follow(_) => {}
        }
    }
}
