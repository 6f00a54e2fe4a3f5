//! Which steps are on this node, for connections to find theirs, and the secrets by which `step` is known.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use launch::{JobKey, StepKey};
use model::{Refusal, RefusalKind, StepId, Uid};
use proto::Message;
use ring::hmac;
use tokio::sync::watch;

use crate::inbox::Inbox;

/// How many steps that have left are remembered, so that a late `srun` is told at once.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub struct Listing {
    pub steps: BTreeMap<StepKey, (Uid, Inbox)>,
    /// Those that the helper had when this daemon started, by the pid of their own process.
    pub found: BTreeMap<u32, StepKey>,
    pub gone: VecDeque<StepKey>,
    /// Those that are past their prolog and have not ended, which may be sent files.
    pub running_jobs: BTreeSet<JobKey>,
    /// Why steps could not be started, for their `srun`.
    unstarted: VecDeque<Unstarted>,
    /// The helper and the controller have both said all that they know, so a step that is not listed is not wanted.
    pub is_complete: bool,
}

struct Unstarted {
    job: JobKey,
    /// Absent for all of the job's steps.
    step: Option<StepId>,
    cause: String,
}

impl Listing {
    pub fn refusal(&self, key: StepKey) -> Option<Refusal> {
        let applies = |each: &&Unstarted| each.job == key.job_key() && each.step.is_none_or(|id| id == key.step);
        let Unstarted { cause, .. } = self.unstarted.iter().find(applies)?;
        Some(RefusalKind::StepNotStarted.because(format!("the step was never started: {cause}")))
    }
}

pub struct Registry {
    pub listing: watch::Sender<Listing>,
    key: hmac::Key,
}

impl Registry {
    /// A secret is derived from the step's key, its uid and a key on disk, so a restart need not remember any.
    pub fn open(state: &Path) -> io::Result<Self> {
        let path = state.join("launch.key");
        if !path.exists() {
            let draft = path.with_extension("new");
            let mut file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&ipc::random::bytes::<32>()?)?;
            file.sync_all()?;
            std::fs::rename(draft, &path)?;
        }
        Ok(Self { listing: watch::Sender::default(), key: hmac::Key::new(hmac::HMAC_SHA256, &std::fs::read(path)?) })
    }

    pub fn secret(&self, key: StepKey, uid: Uid) -> Vec<u8> {
        hmac::sign(&self.key, &signed_bytes(key, uid)).as_ref().to_vec()
    }

    pub fn is_secret(&self, key: StepKey, uid: Uid, secret: &[u8]) -> bool {
        hmac::verify(&self.key, &signed_bytes(key, uid), secret).is_ok()
    }

    pub fn add(&self, key: StepKey, uid: Uid, inbox: Inbox) {
        self.listing.send_modify(|listing| _ = listing.steps.insert(key, (uid, inbox)));
    }

    pub fn set_found(&self, found: BTreeMap<u32, StepKey>) {
        self.listing.send_modify(|listing| listing.found = found);
    }

    pub fn set_running(&self, job: JobKey, is_running: bool) {
        self.listing.send_if_modified(
            |Listing { running_jobs, .. }| {
                if is_running { running_jobs.insert(job) } else { running_jobs.remove(&job) }
            },
        );
    }

    pub fn set_complete(&self, is_complete: bool) {
        self.listing.send_modify(|listing| listing.is_complete = is_complete);
    }

    pub fn note_unstarted(&self, job: JobKey, step: Option<StepId>, cause: String) {
        self.listing.send_modify(|listing| {
            listing.unstarted.truncate(REMEMBERED);
            listing.unstarted.push_front(Unstarted { job, step, cause });
        });
    }

    pub fn remove(&self, key: StepKey) {
        self.listing.send_modify(|listing| {
            listing.steps.remove(&key);
            listing.found.retain(|_, found| *found != key);
            listing.gone.truncate(REMEMBERED);
            listing.gone.push_front(key);
        });
    }
}

fn signed_bytes(key: StepKey, uid: Uid) -> Vec<u8> {
    [key.encode_length_delimited_to_vec(), uid.0.to_be_bytes().to_vec()].concat()
}
