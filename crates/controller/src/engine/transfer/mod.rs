//! The engine's part in file transfer: who may have which files, and how far each job's outputs have come.
//!
//! Only the stages are in the journal. The rest is found again from the jobs after a restart.

mod couriers;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use model::job_fact::Change;
use model::shipment::Stage;
use model::transfer::Mode;
use model::{Fact, Job, JobId, JobKind, JobSpec, Refusal, RefusalKind, Text, Token, TransferPolicy, Uid, fact::Event};
use scheduler::{Command, Progress};
use wire::consignment::Occasion;
use wire::{Attempt, Consignment};

use super::{Engine, PATROL, now};
use crate::links::files::Bundle;

/// How long outputs that are done with are remembered, if the spool is not found to have them.
const UNSWEPT: Duration = Duration::from_secs(600);
/// How long after its own start the controller expects a submit host's compute daemon to be on its way.
const GATHERING: Duration = Duration::from_secs(20);
/// After a restart, a start that is no older than this may not have reached its log.
const RECENT: Duration = Duration::from_secs(60);

pub type Work = Box<dyn FnOnce(&mut Engine) + Send>;

#[derive(Clone)]
pub struct Asker {
    pub uid: Uid,
    /// The node that it came from, if that is all that vouches for it.
    pub node: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    InUse,
    /// Its job has no more need of it.
    Spent,
    /// An upload, outputs that were kept, or something that a crash left.
    Unclaimed,
}

#[derive(Default)]
pub struct Transfers {
    /// Of each host whose compute daemon has been connected.
    domains: BTreeMap<String, String>,
    /// The job or array that each bundle of inputs is for, until the bundle is removed.
    claims: BTreeMap<(Uid, Token), JobId>,
    /// Outputs that are done with, until they are swept from the spool or are found never to have been there.
    delivered: BTreeMap<(JobId, u32), Instant>,
    /// The jobs whose outputs are on their way, and when each one's node was last heard from.
    open: BTreeMap<JobId, Instant>,
    last_patrol: Option<Instant>,
    couriers: couriers::Couriers,
}

impl Asker {
    /// Whether it may have what is meant for the job's submit host.
    pub fn is_at_origin(&self, job: &Job) -> bool {
        self.node.as_ref().is_none_or(|node| job.spec.transfer.as_ref().is_some_and(|own| own.origin == *node))
    }

    fn is_on_node_of(&self, job: &Job) -> bool {
        self.node.as_ref().is_none_or(|node| job.holding().contains(node))
    }
}

impl Transfers {
    pub fn rest(&self) -> Duration {
        if self.open.is_empty() && self.couriers.is_empty() { Duration::MAX } else { PATROL }
    }

    pub fn greet(&mut self, host: &str, domain: Option<String>) {
        match domain {
            Some(domain) => self.domains.insert(host.to_owned(), domain),
            None => self.domains.remove(host),
        };
    }

    /// Forgets all that came from jobs. Each must then be [resumed](Self::resume).
    pub fn begin(&mut self) {
        *self = Self { domains: std::mem::take(&mut self.domains), ..Self::default() };
    }

    pub fn resume(&mut self, job: &Job) -> Vec<Consignment> {
        let is_new = job.is_running() && job.started().is_some_and(|started| now().since(started) < RECENT);
        self.follow(job, Some(if is_new { Occasion::Start } else { Occasion::End }))
    }

    /// What the job calls for as it stands. `log` is what its log is to hear, if that has come about.
    fn follow(&mut self, job: &Job, log: Option<Occasion>) -> Vec<Consignment> {
        let Some(transfer) = &job.spec.transfer else { return Vec::new() };
        self.claims.insert((job.uid, transfer.bundle), job.family());
        match job.is_shipping() {
            true => _ = self.open.entry(job.id).or_insert_with(Instant::now),
            false => _ = self.open.remove(&job.id),
        }
        if job.shipment.as_ref().is_some_and(|shipment| !job.is_shipping() && shipment.root.is_none()) {
            self.delivered.insert((job.id, job.attempt), Instant::now());
        }
        let delivery = (job.shipment_stage() == Some(Stage::Delivering)).then_some(Occasion::Delivery);
        let log = log.filter(|occasion| transfer.logged && (*occasion == Occasion::Start || job.is_over()));
        let consign = |occasion: Occasion| {
            let mut job = job.clone();
            job.redact(true);
            job.steps.clear();
            Consignment { occasion: occasion.into(), job }
        };
        log.into_iter().chain(delivery).map(consign).collect()
    }
}

impl Engine {
    pub fn transfer_policy(&self) -> TransferPolicy {
        self.policy.transfer
    }

    /// With the state just after the fact.
    pub(super) fn note_for_transfer(&mut self, fact: &Fact) {
        let (id, log) = match &fact.event {
            Some(Event::Submitted(job)) => (job.id, None),
            Some(Event::Job(fact)) => match fact.change {
                Some(Change::Started(_)) => (fact.id, Some(Occasion::Start)),
                Some(Change::Ended(_) | Change::Cleared(_) | Change::Shipped(_)) => (fact.id, Some(Occasion::End)),
                _ => return,
            },
            _ => return,
        };
        if let Some(job) = self.ledger.state().job(id) {
            self.sequel.consignments.extend(self.transfers.follow(job, log));
        }
    }

    /// Fills in the submit host's domain, and refuses a job whose outputs nothing could deliver.
    pub(super) fn admit_transfer(&self, spec: &mut JobSpec) -> Result<(), Refusal> {
        let Some(transfer) = &mut spec.transfer else { return Ok(()) };
        if spec.kind != JobKind::Batch || transfer.plan.0.len() != 32 {
            return Err(RefusalKind::NotBatch.because("files travel only with a batch job that has a plan"));
        }
        match self.transfers.domains.get(&transfer.origin) {
            Some(domain) => transfer.domain.clone_from(domain),
            None if transfer.mode() == Mode::Never && !transfer.logged => {}
            None => {
                let kind = if self.started.elapsed() < GATHERING { RefusalKind::Stale } else { RefusalKind::Other };
                return Err(kind.because(format!(
                    "nothing could write the job's output on {}, whose compute daemon is not connected; run \
                     `stokehold doctor`",
                    transfer.origin
                )));
            }
        }
        Ok(())
    }

    pub fn may_draft(&self, asker: &Asker) -> Result<(), Refusal> {
        let is_stranger = |node: &&String| !self.ledger.state().jobs_on(node).any(|job| job.uid == asker.uid);
        asker.node.as_ref().filter(is_stranger).map_or(Ok(()), |node| {
            Err(RefusalKind::AccessDenied
                .because(format!("from the compute node {node}, only users with a job there may do that")))
        })
    }

    fn attempt(&self, uid: Uid, of: Attempt) -> Option<&Job> {
        let job = self.ledger.state().job(of.job);
        job.filter(|job| job.uid == uid && job.attempt == of.attempt && job.spec.transfer.is_some())
    }

    /// The job's bundle of inputs, or nothing if the attempt has left memory.
    pub fn may_read(&self, asker: &Asker, of: Attempt, is_input: bool) -> Result<Option<Token>, Refusal> {
        let Some(job) = self.attempt(asker.uid, of) else {
            // A log's records may come after the next attempt has begun, and need only the plan.
            let later = self.ledger.state().job(of.job).filter(|job| is_input && job.uid == asker.uid);
            let later = later.filter(|job| asker.is_at_origin(job)).and_then(|job| job.spec.transfer.as_ref());
            let logged = || self.transfers.couriers.plan_for(asker, of).filter(|_| is_input);
            return Ok(later.map(|transfer| transfer.bundle).or_else(logged));
        };
        if !(asker.is_at_origin(job) || (is_input && asker.is_on_node_of(job))) {
            return Err(
                RefusalKind::AccessDenied.because("a compute node has only the files of the jobs that are on it")
            );
        }
        Ok(job.spec.transfer.as_ref().map(|transfer| transfer.bundle))
    }

    /// Chunks may come a moment before the news that the script has ended.
    pub fn may_send(&mut self, asker: &Asker, of: Attempt) -> Result<(), Refusal> {
        let job = self.attempt(asker.uid, of).filter(|job| asker.is_on_node_of(job) && is_filling(job));
        job.ok_or(RefusalKind::AlreadyDone)?;
        self.transfers.open.entry(of.job).and_modify(|heard| *heard = Instant::now());
        Ok(())
    }

    /// The job, once the journal has it that its node is sending.
    pub fn sender(&mut self, asker: &Asker, of: Attempt) -> Result<&Job, Refusal> {
        self.may_send(asker, of)?;
        let job = self.attempt(asker.uid, of).filter(|job| job.shipment.is_some());
        job.ok_or_else(|| RefusalKind::Unavailable.because("the node has not reported the job's end yet"))
    }

    /// Says whether the node should wait longer. It leaves time to send the files that do fit.
    pub fn stall(&mut self, asker: &Asker, of: Attempt, cause: Text) -> Result<bool, Refusal> {
        let since = self.sender(asker, of)?.shipment.as_ref().map(|shipment| shipment.since).unwrap_or_default();
        self.ship(of, Progress::Stalled(cause))?;
        Ok(now().since(since) < Duration::from_secs(self.policy.transfer.keep_seconds.into()))
    }

    pub fn ship(&mut self, Attempt { job, attempt }: Attempt, progress: Progress) -> Result<(), Refusal> {
        // Only a journal that cannot be written refuses, and that may pass.
        let decided = self.decide(Command::Ship { job, attempt, progress });
        decided.map(drop).map_err(|refusal| RefusalKind::Unavailable.because(refusal.detail))
    }

    pub fn fate(&self, uid: Uid, bundle: Bundle) -> Fate {
        match bundle {
            Bundle::Inputs(token) => match self.transfers.claims.get(&(uid, token)) {
                Some(family) if self.ledger.state().knows(*family) => Fate::InUse,
                Some(_) if self.transfers.couriers.needs(uid, token) => Fate::InUse,
                Some(_) => Fate::Spent,
                None => Fate::Unclaimed,
            },
            Bundle::Outputs(job, attempt) if self.transfers.delivered.contains_key(&(job, attempt)) => Fate::Spent,
            Bundle::Outputs(job, attempt) => match self.attempt(uid, Attempt { job, attempt }) {
                Some(job) if job.is_shipping() || is_filling(job) => Fate::InUse,
                _ => Fate::Unclaimed,
            },
        }
    }

    pub fn claim_inputs(&mut self, job: &Job) {
        self.transfers.claims.extend(job.spec.transfer.as_ref().map(|own| ((job.uid, own.bundle), job.family())));
    }

    pub fn swept(&mut self, uid: Uid, bundles: &[Bundle]) {
        for bundle in bundles {
            match *bundle {
                Bundle::Inputs(token) => _ = self.transfers.claims.remove(&(uid, token)),
                Bundle::Outputs(job, attempt) => _ = self.transfers.delivered.remove(&(job, attempt)),
            }
        }
    }

    /// Gives up the outputs that have had their time.
    pub(super) fn patrol_transfers(&mut self) {
        if self.transfers.last_patrol.is_some_and(|last| last.elapsed() < PATROL) {
            return;
        }
        self.transfers.last_patrol = Some(Instant::now());
        self.transfers.delivered.retain(|_, since| since.elapsed() < UNSWEPT);
        let state = self.ledger.state();
        if state.doubts_until().is_some_and(|until| until > now()) {
            self.transfers.open.values_mut().for_each(|heard| *heard = Instant::now());
            return;
        }
        let TransferPolicy { time_limit_seconds: seconds, keep_seconds, .. } = self.policy.transfer;
        let judge = |(id, heard): (&JobId, &Instant)| {
            let job = state.job(*id)?;
            let (shipment, origin) = (job.shipment.as_ref()?, &job.spec.transfer.as_ref()?.origin);
            // The time for which the controller was away is not held against a job.
            let has_taken = |seconds: u64| shipment.since.max(self.started_at).plus_seconds(seconds) <= now();
            let limit = || format!("transfer.time-limit, which is {seconds} s");
            let cause = match shipment.stage() {
                Stage::Sending if heard.elapsed().as_secs() >= seconds.into() => {
                    format!("the node sent none of it for {}", limit())
                }
                Stage::Sending if has_taken(u64::from(keep_seconds) + u64::from(seconds)) => {
                    format!("the node did not send it within transfer.keep, which is {keep_seconds} s")
                }
                Stage::Sending => return None,
                _ if !has_taken(seconds.into()) => return None,
                _ if self.link_to(origin).is_none() => format!("{origin} could not be reached within {}", limit()),
                _ => format!("it was not written on {origin} within {}", limit()),
            };
            Some((Attempt { job: *id, attempt: job.attempt }, cause))
        };
        for (of, cause) in self.transfers.open.iter().filter_map(judge).collect::<Vec<_>>() {
            let _ = self.ship(of, Progress::Failed(cause.into()));
        }
    }
}

/// Whether its node may yet add to its outputs.
fn is_filling(job: &Job) -> bool {
    job.shipment_stage().map_or(!job.holding().is_empty(), |stage| stage == Stage::Sending)
}
