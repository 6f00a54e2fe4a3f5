//! Users' requests: who may ask, and those that change something.

use model::{
    Caller, Dependency, Gid, JobId, MarkKind, Nothing, Outcome, Refusal, RefusalKind, Uid, job_order::Verb, limits,
};
use prost::Message;
use scheduler::{Answer, Command, Submission};
use wire::request::Kind;
use wire::{Order, Ordered, Reply, RosterOrder, SiteRequest, Submit, Submitted, reply};

use super::{Engine, storage};
use crate::blobs;
use crate::links::gateway::Call;
use crate::links::uptime_ms;

/// Owns no job and has no rights.
const NOBODY: Caller = Caller { uid: Uid(u32::MAX), gid: Gid(u32::MAX), groups: Vec::new() };

impl Engine {
    pub(super) async fn call(&mut self, mut call: Box<Call>) {
        if let Err(refusal) = self.vet(&mut call) {
            return call.responder.reply(refusal);
        }
        if !matches!(
            call.request,
            Kind::Submit(_)
                | Kind::Order(_)
                | Kind::NodeOrder(_)
                | Kind::Step(_)
                | Kind::RosterOrder(_)
                | Kind::SiteOrder(_)
        ) {
            return if self.ledger.has_staged() { self.sequel.reads.push(*call) } else { self.read(*call).await };
        }
        let Call { caller, request, repeated, responder, .. } = *call;
        let answer = match request {
            Kind::Submit(submit) => self.submit(caller, submit, repeated).await,
            Kind::Order(order) => self.order(caller, order).await,
            Kind::NodeOrder(order) => self.decide(Command::NodeOrder { caller, order }).map(|(answer, _)| answer),
            Kind::RosterOrder(RosterOrder { token, version, edit }) => {
                self.decide(Command::Roster { caller, token, version, edit }).map(|(answer, _)| answer)
            }
            Kind::SiteOrder(SiteRequest { token, order }) => check_size("order", order.encoded_len())
                .and_then(|()| Ok(self.decide(Command::Site { caller, token, order })?.0)),
            Kind::Step(step) => return self.step(caller, step, responder),
            _ => return,
        };
        match answer {
            Ok(answer) => self.sequel.answers.push((responder, answer, None)),
            Err(refusal) => responder.reply(refusal),
        }
    }

    /// A compute node may read the cluster's state and drain itself, and otherwise speaks only for users who have a
    /// job on it: whoever takes one node over has not taken the cluster.
    fn vet(&self, call: &mut Call) -> Result<(), Refusal> {
        if call.expires_ms.is_some_and(|expires| expires < uptime_ms(self.started)) {
            return Err(RefusalKind::Stale.because("the controller did not get to the request in time"));
        }
        let Some(node) = &call.node else { return Ok(()) };
        if self.ledger.state().jobs_on(node).any(|job| job.uid == call.caller.uid) {
            return Ok(());
        }
        match &call.request {
            Kind::Jobs(_)
            | Kind::Nodes(_)
            | Kind::Cluster(_)
            | Kind::Statistics(_)
            | Kind::Accounts(_)
            | Kind::Roster(_)
            | Kind::Standings(_) => call.caller = NOBODY,
            Kind::NodeOrder(order)
                if order.nodes == [node.clone()]
                    && order.mark == Some(MarkKind::Drain)
                    && !(order.resume || order.delete || order.power.is_some())
                    && order.overrides == Default::default() => {}
            _ => {
                return Err(RefusalKind::AccessDenied
                    .because(format!("from the compute node {node}, only users with a job there may do that")));
            }
        }
        Ok(())
    }

    async fn submit(&mut self, caller: Caller, submit: Submit, repeated: bool) -> Result<Answer, Refusal> {
        let Submit { token, mut spec, parcel, array, hold, test_only, immediate, cluster } = submit;
        if let Some(name) = cluster.filter(|name| *name != self.policy.cluster && name != "all") {
            return Err(RefusalKind::Other
                .because(format!("Invalid cluster name: this is `{}`, not `{name}`", self.policy.cluster)));
        }
        check_size("job's description", spec.encoded_len() + array.as_ref().map_or(0, Message::encoded_len))?;
        parcel.as_ref().map_or(Ok(()), wire::Parcel::check)?;
        if repeated {
            // Known even while the journal cannot be written: a job that exists must never be reported as refused.
            let earlier = match self.ledger.state().submitted_by(caller.uid, token) {
                Some(job) => Some(job),
                None => self.ledger.journal.submitted_by(caller.uid, token).await.map_err(|error| storage(&error))?,
            };
            if let Some(job) = earlier {
                return Ok(Answer::Submitted { job, warnings: Vec::new() });
            }
        }
        self.admit_transfer(&mut spec)?;
        let recalled = self.recall(spec.dependency.as_ref()).await?;
        let (payload, blobs) = parcel.map(blobs::digest).unzip();
        let blobs = blobs.unwrap_or_default();
        self.check_room_for_job(caller.uid, &spec, &blobs).await?;
        self.ledger.expect_blobs(&blobs);
        let mail_warning = self.mail_warning(&spec);
        let submission = Submission { token, spec, payload, array, hold, test_only, immediate };
        let (mut answer, changed) = self.decide(Command::Submit { caller, submission, recalled })?;
        if changed {
            self.ledger.stage_blobs(blobs);
        }
        if let Answer::Submitted { warnings, .. } = &mut answer {
            warnings.extend(mail_warning);
        }
        Ok(answer)
    }

    async fn order(&mut self, caller: Caller, Order { token, order }: Order) -> Result<Answer, Refusal> {
        self.check_room_for_order(&caller, &order).await?;
        let recalled = match &order.verb {
            Some(Verb::Update(update)) => {
                check_size("update", update.encoded_len())?;
                self.recall(update.dependency.as_ref()).await?
            }
            _ => Vec::new(),
        };
        Ok(self.decide(Command::Order { caller, token, order, recalled })?.0)
    }

    /// The stored outcomes of the jobs that a dependency names and the scheduler no longer knows.
    async fn recall(&mut self, dependency: Option<&Dependency>) -> Result<Vec<Outcome>, Refusal> {
        let (mut recalled, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
        let terms = dependency.into_iter().flat_map(|dependency| &dependency.terms).take(limits::DEPENDENCY_TERMS);
        for id in terms.filter_map(|term| term.job) {
            if !self.ledger.state().knows(id) && seen.insert(id) {
                // One that never existed is refused, whatever the others are.
                let Some(outcome) = self.ledger.outcome(id).await.map_err(|error| storage(&error))? else { break };
                recalled.push(outcome);
            }
        }
        Ok(recalled)
    }

    /// The reply for an answer whose facts are committed. `job` is the one that a step was asked of.
    pub(super) fn word(&self, answer: Answer, job: Option<JobId>) -> Reply {
        let state = self.ledger.state();
        Reply::from(match answer {
            Answer::Done | Answer::Paused(_) => reply::Kind::Done(Nothing {}),
            Answer::Submitted { job, warnings } => {
                let started = state.job(job).is_some_and(|job| job.run.is_some());
                reply::Kind::Submitted(Submitted { job, cluster: self.policy.cluster.clone(), warnings, started })
            }
            Answer::Created(name) => reply::Kind::Created(name),
            Answer::Forecast(forecast) => reply::Kind::Forecast(forecast),
            Answer::Ordered { misses, reached } => reply::Kind::Ordered(Ordered { misses, reached }),
            Answer::Step(step) => {
                let grant = job
                    .and_then(|id| state.job(id))
                    .ok_or(RefusalKind::AlreadyDone.into())
                    .and_then(|job| self.grant(job, step));
                grant.map_or_else(reply::Kind::Refusal, reply::Kind::Granted)
            }
        })
    }
}

pub(super) fn check_size(what: &str, bytes: usize) -> Result<(), Refusal> {
    if bytes > limits::SPEC_BYTES {
        return Err(RefusalKind::Limit
            .because(format!("the {what} has {bytes} bytes, and the limit is {} MiB", limits::SPEC_BYTES >> 20)));
    }
    Ok(())
}
