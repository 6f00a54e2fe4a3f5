//! Accounting's feed: tells the link to dbd how far the journal has come, and passes users' questions on to it.
//!
//! dbd keeps its own cursor, and its link reads the commits from the journal, which is kept until dbd has saved them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use api::AccountsQuery;
use model::{Caller, NameList, RefusalKind};
use scheduler::State;
use tokio::sync::{mpsc, watch};
use transport::AccountsQuestion;

use super::consumer::{Consumer, View};
use crate::call::Responder;
use crate::clock::Now;
use crate::compute_links::ComputeLinks;

/// For how long callers are told to wait for a dbd that is not connected. After that, it is not just restarting.
const RECONNECT_TIME: Duration = Duration::from_secs(30);

pub type Question = (AccountsQuestion, Responder);

/// What the feed shares with the link to dbd.
#[derive(Clone)]
pub struct AccountingCursor {
    /// The position of the journal's last commit.
    pub head: watch::Receiver<u64>,
    saved: Arc<AtomicU64>,
}

impl AccountingCursor {
    /// The position up to which dbd has saved the journal.
    pub fn saved(&self) -> u64 {
        self.saved.load(Ordering::Relaxed)
    }

    pub fn set_saved(&self, position: u64) {
        self.saved.store(position, Ordering::Relaxed);
    }
}

pub struct AccountingFeed {
    pub cursor: AccountingCursor,
    head: watch::Sender<u64>,
    questions: Option<mpsc::Sender<Question>>,
    /// When dbd was last known to be there.
    last_connected: Instant,
    /// A commit that dbd had not saved, and when that was seen.
    unsaved: (u64, Instant),
}

impl AccountingFeed {
    pub fn new(position: u64, now: Now) -> Self {
        let head = watch::Sender::new(position);
        let cursor = AccountingCursor { head: head.subscribe(), saved: Arc::default() };
        Self { cursor, head, questions: None, last_connected: now.instant, unsaved: (position, now.instant) }
    }

    /// Takes the place of any earlier dbd.
    pub fn connect(&mut self, questions: mpsc::Sender<Question>) {
        self.questions = Some(questions);
    }

    pub fn is_connected(&self) -> bool {
        self.questions.as_ref().is_some_and(|questions| !questions.is_closed())
    }

    /// How many commits dbd has yet to save.
    pub fn backlog(&self) -> u64 {
        self.head.borrow().saturating_sub(self.cursor.saved())
    }

    /// For at least how long a commit has waited for dbd.
    pub fn delay(&self, now: Now) -> Duration {
        let (position, since) = self.unsaved;
        if self.cursor.saved() < position { now.since(since) } else { Duration::ZERO }
    }

    /// dbd answers once it has everything that is committed by now.
    pub fn ask(&mut self, caller: Caller, query: AccountsQuery, responder: Responder, state: &State, now: Now) {
        if self.questions.is_some() && !self.is_connected() {
            self.questions = None;
            self.last_connected = now.instant;
        }
        let Some(questions) = &self.questions else {
            let may_be_restarting = now.since(self.last_connected) < RECONNECT_TIME;
            let kind = if may_be_restarting { RefusalKind::Unavailable } else { RefusalKind::NoAccounts };
            return responder.reply(kind.because("dbd is not connected to the controller"));
        };
        let question = AccountsQuestion {
            id: 0,
            position: *self.head.borrow(),
            administrator: state.is_operator(caller.uid),
            visible_accounts: state.visible_accounts(&caller).map(|names| NameList { names }),
            caller,
            query,
        };
        // With too many waiting, the responder is dropped, and the caller asks again.
        let _ = questions.try_send((question, responder));
    }
}

impl Consumer for AccountingFeed {
    fn act(&mut self, view: View<'_>, _links: &mut ComputeLinks) {
        if *self.head.borrow() != view.position {
            self.head.send_replace(view.position);
        }
        if self.cursor.saved() >= self.unsaved.0 {
            self.unsaved = (view.position, view.now.instant);
        }
    }
}
