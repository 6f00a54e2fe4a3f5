//! dbd's link: the journal from dbd's cursor on, and users' questions, each behind the commits that it must see.
//!
//! This reads the journal through a connection of its own, so a slow or absent dbd never holds up scheduling.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use model::RefusalKind;
use store::journal::{Follower, StoredCommit};
use tokio::sync::{mpsc, oneshot};
use wire::daemon::{Error, link};
use wire::{AccountsQuestion, Commit, FromAccounts, ToAccounts, from_accounts, to_accounts};

use super::Link;
use super::gateway::Responder;
use crate::engine::Input;
use crate::watermark::Watermarks;

/// How long commits gather when nobody is asking, so that dbd writes many jobs in one transaction.
const GATHER: Duration = Duration::from_millis(100);
const QUESTIONS: usize = 4096;

pub type Question = (AccountsQuestion, Responder);

struct Feed {
    follower: Follower,
    sent: u64,
    frames: mpsc::Sender<ToAccounts>,
    watermarks: Arc<Watermarks>,
}

impl Feed {
    async fn send(&mut self, kind: to_accounts::Kind) -> io::Result<()> {
        self.frames.send(ToAccounts { kind: Some(kind) }).await.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    async fn catch_up(&mut self, to: u64) -> io::Result<()> {
        while self.sent < to {
            let commits = self.follower.after(self.sent).await.map_err(io::Error::other)?;
            self.sent = commits.last().map_or(to, |commit| commit.position);
            self.watermarks.note_fed_to_accounts(self.sent);
            for StoredCommit { position, facts } in commits {
                // A snapshot has taken its place for the queue, or the controller would not have started.
                if facts.is_none() {
                    tracing::error!("commit {position} does not match its checksum, and is left out of the accounts");
                }
                let facts = facts.unwrap_or_default();
                self.send(to_accounts::Kind::Commit(Commit { position, facts })).await?;
            }
        }
        Ok(())
    }
}

pub(super) async fn serve(mut link: Link) -> Result<(), Error> {
    link.welcome(Ok(())).await?;
    let Link { peer, mut receiver, writer, shared, .. } = link;
    let Some(from_accounts::Kind::Follow(sent)) = receiver.next::<FromAccounts>().await?.kind else {
        return Err(io::Error::other("dbd did not say where to follow from").into());
    };
    if !shared.watermarks.agrees_with_accounts(&peer.name, sent) {
        return Ok(());
    }
    let (questions, mut asked) = mpsc::channel::<Question>(QUESTIONS);
    let (answer, opened) = oneshot::channel();
    shared.tell(Input::AccountsJoined { questions, follower: answer }).await;
    let follower = opened.await.unwrap_or_else(|_| Err(RefusalKind::Unavailable.into()));
    tracing::info!(host = peer.name, position = sent, "dbd connected");
    shared.accounted.store(sent, Ordering::Relaxed);
    let (frames, queued) = mpsc::channel(16);
    let mut feed =
        Feed { follower: follower.map_err(Error::Refused)?, sent, frames, watermarks: shared.watermarks.clone() };
    let waiting = Mutex::new(BTreeMap::<u64, Responder>::new());
    let waiting = || waiting.lock().unwrap_or_else(PoisonError::into_inner);
    let mut head = shared.head.clone();
    let speak = async {
        for id in 0.. {
            let sent = feed.sent;
            let gathered = async {
                let _ = head.wait_for(|head| *head > sent).await;
                tokio::time::sleep(GATHER).await;
                *head.borrow()
            };
            tokio::select! {
                position = gathered => feed.catch_up(position).await?,
                question = asked.recv() => {
                    // Another dbd has taken this one's place.
                    let Some((question, responder)) = question else { break };
                    waiting().insert(id, responder);
                    feed.catch_up(question.position).await?;
                    feed.send(to_accounts::Kind::Question(AccountsQuestion { id, ..question })).await?;
                }
            }
        }
        Ok(())
    };
    let listen = async {
        loop {
            match receiver.next::<FromAccounts>().await?.kind {
                Some(from_accounts::Kind::Saved(position)) => shared.accounted.store(position, Ordering::Relaxed),
                Some(from_accounts::Kind::Answer(answer)) => {
                    waiting()
                        .remove(&answer.id)
                        .into_iter()
                        .for_each(|responder| responder.reply_encoded(answer.reply.clone()));
                }
                Some(from_accounts::Kind::Rates(rates)) => shared.tell(Input::Priced(rates)).await,
                Some(from_accounts::Kind::Follow(_)) | None => {}
            }
        }
    };
    Ok(tokio::select! {
        result = speak => result,
        result = listen => result,
        result = link::send_all(writer, queued) => result,
    }?)
}
