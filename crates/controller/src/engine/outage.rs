//! A journal that can be read but not written, as on a full disk. One that is out of reach ends the term instead.

use std::time::Instant;

use model::{Refusal, RefusalKind};
use scheduler::Answer;

use super::{Engine, PATROL, Sequel};

impl Engine {
    /// The state is back at the last commit, and nothing that depended on the failed one is said or done.
    pub(super) async fn fail(&mut self, error: &store::Error) {
        tracing::error!("cannot write the journal, so changes are refused until it can be: {error}");
        self.fault = Some((error.to_string(), Instant::now()));
        let Sequel { answers, reads, joined, .. } = std::mem::take(&mut self.sequel);
        for (responder, answer, _) in answers {
            // A repeated submission's job is from an earlier commit, and must not be disowned.
            let stands = matches!(answer, Answer::Submitted { job, .. } if job < self.ledger.state().next_job());
            responder.reply(if stands { self.word(answer, None) } else { storage(error).into() });
        }
        joined.into_iter().for_each(|(_, verdict)| _ = verdict.send(Err(storage(error))));
        for call in reads {
            self.read(call).await;
        }
    }

    pub(super) async fn mend_journal(&mut self) {
        let Some((_, tried)) = self.fault.as_mut().filter(|(_, tried)| tried.elapsed() >= PATROL / 10) else { return };
        *tried = Instant::now();
        if self.ledger.journal.probe().await.is_ok() {
            tracing::info!("the journal can be written again");
            self.fault = None;
            self.begin();
        }
    }
}

pub(super) fn storage(error: &store::Error) -> Refusal {
    match error {
        // An earlier try at the same request may have been committed, so the caller is to ask again.
        store::Error::Unreachable { .. } | store::Error::Uncertain { .. } | store::Error::Deposed => {
            RefusalKind::Unavailable.because(error)
        }
        error => unchanged(error),
    }
}

pub(super) fn unchanged(cause: &dyn std::fmt::Display) -> Refusal {
    RefusalKind::Storage.because(format!("{cause}; nothing was changed"))
}
