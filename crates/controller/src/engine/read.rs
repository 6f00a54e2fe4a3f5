//! Requests that change nothing. They see only what is committed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use model::{Caller, Job, JobId, JobView, License, Refusal, RefusalKind, Selector, StepId};
use prost::Message;
use scheduler::Viewer;
use tokio::sync::oneshot;
use wire::request::Kind;
use wire::{
    AccountsQuery, AccountsQuestion, Admission, Cluster, Grant, JobKey, JobPage, JobQuery, NodePage, NodeQuery,
    RosterPage, RosterQuery, Sampled, StandingPage, reply,
};

use super::{Engine, now, storage};
use crate::links::gateway::{Call, Responder};
use crate::links::node::Outgoing;

/// A page ends after this many bytes, or once this many jobs have been looked at, so that others get their turn.
const PAGE_BYTES: usize = 512 << 10;
const PAGE_SCAN: usize = 2000;
/// Unpacking a record costs about ten times what listing it does.
const PAGE_SCAN_PACKED: usize = 200;
/// The most jobs on a page that are given a forecast or an explanation, each of which searches the whole cluster.
const PAGE_FORECASTS: usize = 100;
/// How long a question waits for a dbd that is not connected. After that, it is not just restarting.
const ACCOUNTS_PATIENCE: Duration = Duration::from_secs(30);
const SAMPLE_PATIENCE: Duration = Duration::from_secs(5);

/// With where the next begins.
fn page_of<T: Message>(all: impl Iterator<Item = T>, query: RosterQuery) -> (Vec<T>, Option<u64>) {
    let (mut page, mut bytes) = (Vec::new(), 0);
    for item in all.skip(query.skip.try_into().unwrap_or(usize::MAX)) {
        if bytes >= PAGE_BYTES {
            let next = query.skip + page.len() as u64;
            return (page, Some(next));
        }
        bytes += item.encoded_len();
        page.push(item);
    }
    (page, None)
}

impl Engine {
    pub(super) async fn read(&mut self, Call { caller, request, responder, .. }: Call) {
        let reply = match request {
            Kind::Jobs(query) => Ok(reply::Kind::Jobs(self.jobs(&caller, &query))),
            Kind::Nodes(query) => Ok(reply::Kind::Nodes(self.node_page(&query))),
            Kind::Cluster(_) => Ok(reply::Kind::Cluster(self.cluster(&caller))),
            Kind::Roster(query) => Ok(reply::Kind::Roster(self.roster_page(query))),
            Kind::Standings(query) => Ok(reply::Kind::Standings(self.standing_page(query))),
            Kind::Statistics(_) => Ok(reply::Kind::Statistics(self.statistics())),
            Kind::Script(selector) => self.script(&caller, &selector).await.map(reply::Kind::Script),
            Kind::Join(selector) => self.join(&caller, &selector).map(reply::Kind::Granted),
            Kind::AwaitJob(wait) => return self.wait(caller, wait, responder),
            Kind::Accounts(query) => return self.ask_accounts(caller, query, responder),
            Kind::Sample(selector) => return self.sample(&caller, &selector, responder),
            _ => Err(RefusalKind::Unsupported.into()),
        };
        responder.reply(reply.unwrap_or_else(reply::Kind::Refusal));
    }

    pub(super) fn view<'a>(&'a self, viewer: &mut Viewer<'a>, caller: &Caller, job: &'a Job) -> JobView {
        let mut view = viewer.view(job);
        view.job.redact(self.ledger.state().confides(caller, job));
        view
    }

    fn jobs(&self, caller: &Caller, query: &JobQuery) -> JobPage {
        let (state, filter, after) = (self.ledger.state(), &query.filter, query.after.unwrap_or_default());
        let mut page = JobPage { now: now(), cluster: self.policy.cluster.clone(), ..JobPage::default() };
        let mut selected = BTreeMap::<JobId, &Job>::new();
        for selector in &filter.jobs {
            let mut jobs = state.select(selector);
            jobs.retain(|job| state.shows(caller, job));
            page.unknown.extend(jobs.is_empty().then(|| selector.clone()));
            selected.extend(jobs.into_iter().filter(|job| job.id > after).map(|job| (job.id, job)));
        }
        let all = state.candidates(after, filter).take(if filter.jobs.is_empty() { usize::MAX } else { 0 });
        let (mut viewer, mut bytes, mut forecasts) = (Viewer::new(state, page.now).for_reader(caller), 0, 0);
        let scan = if state.packs() { PAGE_SCAN_PACKED } else { PAGE_SCAN };
        for (seen, job) in selected.into_values().chain(all).enumerate() {
            let is_listed = filter.may_match(job.uid, job.state()) && filter.describes(job) && state.shows(caller, job);
            if is_listed && query.brief() && job.is_pending() && job.array.is_none() {
                let brief = viewer.brief(job);
                bytes += brief.encoded_len();
                page.briefs.push(brief);
            } else if is_listed {
                let mut view = self.view(&mut viewer, caller, job);
                if job.is_pending() && (query.explain || query.forecast) {
                    view.explanation = query.explain.then(|| viewer.explain(job));
                    forecasts += usize::from(viewer.forecast(&mut view) || query.explain);
                }
                if query.factors {
                    viewer.factors(&mut view);
                }
                bytes += view.encoded_len();
                page.jobs.push(view);
            }
            if bytes >= PAGE_BYTES || seen >= scan || forecasts >= PAGE_FORECASTS {
                page.next = Some(job.id);
                break;
            }
        }
        page
    }

    fn node_page(&self, query: &NodeQuery) -> NodePage {
        let (state, mut page, mut bytes) = (self.ledger.state(), NodePage { now: now(), ..NodePage::default() }, 0);
        for node in state.nodes_after(query.after()) {
            let load = self.nodes.get(&node.name).and_then(|linked| linked.load);
            let view = model::NodeView { load, ..scheduler::node_view_at(state, node, page.now) };
            bytes += view.encoded_len();
            page.nodes.push(view);
            if bytes >= PAGE_BYTES {
                page.next = Some(node.name.clone());
                break;
            }
        }
        page
    }

    fn roster_page(&self, query: RosterQuery) -> RosterPage {
        let state = self.ledger.state();
        let (entries, next) = page_of(state.roster().entries(), query);
        let (cluster, enrols) = (self.policy.cluster.clone(), !self.policy.requires_association);
        RosterPage { entries, next, version: state.roster_version(), cluster, enrols }
    }

    fn standing_page(&self, query: RosterQuery) -> StandingPage {
        let state = self.ledger.state();
        let (standings, next) = page_of(scheduler::standings(state, now()), query);
        StandingPage { standings, next, cluster: self.policy.cluster.clone(), currency: state.currency().to_owned() }
    }

    fn cluster(&self, caller: &Caller) -> Cluster {
        let state = self.ledger.state();
        let used = |name: &String| License {
            name: name.clone(),
            count: state.licenses_used(name).try_into().unwrap_or(u32::MAX),
        };
        let named = state.policy().partitions.iter().filter_map(|partition| partition.qos.as_ref());
        let may_hear = self.policy.is_administrator(caller.uid);
        Cluster {
            missing_qos: named.filter(|name| !state.roster().qos.contains_key(*name)).cloned().collect(),
            mail_fault: self
                .site
                .mail_fault
                .clone()
                .map(|fault| if may_hear { fault } else { "mail.program failed".into() }),
            policy: state.policy().clone(),
            licenses_used: self.policy.licenses.iter().map(|license| used(&license.name)).collect(),
            version: env!("CARGO_PKG_VERSION").into(),
            controller_host: self.host.clone(),
            controller_started: self.started_at,
            next_job: state.next_job(),
            now: now(),
            accounts_connected: self.accounts.as_ref().is_some_and(|questions| !questions.is_closed()),
            sends_mail: Some(self.site.programs.mail.is_some()),
            storage_fault: self.fault.as_ref().map(|(fault, _)| fault.clone()),
            disk_fault: self.disk_fault(),
            stalled_jobs: Some(state.stalled_jobs() as u64).filter(|count| *count > 0),
            doubts_until: state.doubts_until(),
            reservations: state.reservations().cloned().collect(),
        }
    }

    /// The records that a selector names, if the caller may see all of them.
    fn own(&self, caller: &Caller, selector: &Selector) -> Result<Vec<&Job>, Refusal> {
        let jobs = self.ledger.state().select(selector);
        match jobs.first() {
            None => Err(RefusalKind::InvalidJob.into()),
            Some(job) if !self.ledger.state().shows(caller, job) => Err(RefusalKind::InvalidJob.into()),
            Some(job) if !self.ledger.state().confides(caller, job) => Err(RefusalKind::AccessDenied.into()),
            Some(_) => Ok(jobs),
        }
    }

    async fn script(&mut self, caller: &Caller, selector: &Selector) -> Result<Vec<u8>, Refusal> {
        let id = self.own(caller, selector)?.iter().find_map(|job| job.payload.as_ref()?.script.clone());
        let script = self.ledger.blob(&id.ok_or(RefusalKind::NotBatch)?).await;
        Ok(script.map_err(|error| storage(&error))?.to_vec())
    }

    fn join(&self, caller: &Caller, selector: &Selector) -> Result<Grant, Refusal> {
        let step = selector.step.ok_or_else(|| RefusalKind::InvalidJob.because("name a step, as in 123.0"))?;
        let jobs = self.own(caller, selector)?;
        let job = jobs
            .iter()
            .find(|job| selector.tasks.is_some() || job.id == selector.job)
            .ok_or(RefusalKind::InvalidJob)?;
        if caller.uid != job.uid {
            return Err(RefusalKind::AccessDenied.because("only its owner may join a step"));
        }
        self.grant(job, step)
    }

    pub(super) fn grant(&self, job: &Job, id: StepId) -> Result<Grant, Refusal> {
        let gone = if id.0 < job.next_step { RefusalKind::AlreadyDone } else { RefusalKind::InvalidJob };
        let mut step = job.step(id).ok_or(gone)?.clone();
        let ticket = self.authority.admit(&Admission { job: job.id, attempt: job.attempt, step: id, uid: job.uid });
        let address = |name| self.ledger.state().node(name).map(model::Node::addresses).unwrap_or_default();
        let (addresses, mut job) = (step.nodes().map(address).collect(), Job { steps: Vec::new(), ..job.clone() });
        job.redact(true);
        step.redact(true);
        let ticket = ticket.map_err(|error| RefusalKind::Other.because(error))?;
        Ok(Grant { job, step, addresses, ticket, cluster: self.policy.cluster.clone() })
    }

    fn ask_accounts(&mut self, caller: Caller, query: AccountsQuery, responder: Responder) {
        if self.accounts.take_if(|questions| questions.is_closed()).is_some() {
            self.accounts_seen = Instant::now();
        }
        let Some(questions) = &self.accounts else {
            let kind = if self.accounts_seen.elapsed() < ACCOUNTS_PATIENCE {
                RefusalKind::Unavailable
            } else {
                RefusalKind::NoAccounts
            };
            return responder.reply(kind.because("dbd is not connected to the controller"));
        };
        let (position, administrator) = (self.ledger.position(), self.ledger.state().is_operator(caller.uid));
        let visible_accounts = self.ledger.state().visible_accounts(&caller).map(|names| model::NameList { names });
        // With too many waiting, the responder is dropped, and the caller asks again.
        let _ = questions.try_send((
            AccountsQuestion { id: 0, position, caller, administrator, query, visible_accounts },
            responder,
        ));
    }

    /// Asks the nodes, and answers from a task of its own. A node that does not answer in time is left out.
    fn sample(&self, caller: &Caller, selector: &Selector, responder: Responder) {
        let mut jobs: Vec<Job> = match self.own(caller, selector) {
            Ok(jobs) => jobs.into_iter().filter(|job| !job.steps.is_empty()).cloned().collect(),
            Err(refusal) => return responder.reply(refusal),
        };
        let mut asked = Vec::new();
        for (at_job, job) in jobs.iter_mut().enumerate() {
            job.redact(true);
            job.steps.retain(|step| selector.step.is_none_or(|id| id == step.id));
            for (at_step, step) in job.steps.iter().enumerate() {
                for (node, linked) in step.waiting.iter().filter_map(|node| self.nodes.get_key_value(node)) {
                    let (answer, usage) = oneshot::channel();
                    let _ = linked.outbox.try_send(Outgoing::Sample { key: JobKey::of(job), step: step.id, answer });
                    asked.push((at_job, at_step, node.clone(), usage));
                }
            }
        }
        tokio::spawn(async move {
            let deadline = tokio::time::Instant::now() + SAMPLE_PATIENCE;
            for (job, step, node, usage) in asked {
                if let Ok(Ok(usage)) = tokio::time::timeout_at(deadline, usage).await {
                    jobs[job].steps[step].result.usage.add(&node, &usage);
                }
            }
            responder.reply(reply::Kind::Sampled(Sampled { jobs }));
        });
    }
}
