//! Queries about jobs: the listing, a job's script, a ticket for `sattach`, and the live usage for `sstat`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use api::{Audience, Grant, JobPage, JobQuery, JobViews, Reply, Sampled};
use launch::JobKey;
use model::{Caller, Job, JobId, Refusal, RefusalKind, Selector, StepId, Usage};
use proto::{BRIEF_BYTES, Message};
use scheduler::{Kept, State};
use tokio::sync::oneshot;
use transport::Authority;

use super::PAGE_BYTES;
use crate::call::Responder;
use crate::clock::wall_time;
use crate::compute_links::{ComputeLinks, Outgoing};
use crate::durable_state::DurableState;
use crate::views::{self, QueueViews};
use crate::{gpu_reports, refusals};

/// A page ends once it has cost this much, so that others get their turn. Reading a plain job's summary costs 1.
const PAGE_EFFORT: usize = 10_000;
/// What a job costs that is at hand whole, one that must be unpacked, and a try of its request on the nodes.
const WHOLE_EFFORT: usize = 5;
const UNPACKING_EFFORT: usize = 25;
const SEARCH_EFFORT: usize = 20;
/// The most jobs on a page that are given a forecast or an explanation, each of which searches the whole cluster.
const PAGE_FORECASTS: usize = 100;
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(5);

pub fn page(state: &State, links: &ComputeLinks, caller: &Caller, query: &JobQuery, cluster: &str) -> JobPage {
    let filter = &query.filter;
    let after = query.after.unwrap_or_default();
    let page = JobPage { now: wall_time(), cluster: cluster.to_owned(), ..JobPage::default() };
    let views = QueueViews::new(state, caller, page.now);
    let mut listing = Listing { state, links, caller, query, views, page, bytes: 0, effort: 0, forecasts: 0 };
    if filter.jobs.is_empty() {
        return listing.fill(state.kept(after.next().., filter));
    }
    let mut named = BTreeMap::<JobId, &Job>::new();
    for selector in &filter.jobs {
        let mut jobs = state.select(selector);
        jobs.retain(|job| state.shows(caller, job));
        if jobs.is_empty() {
            listing.page.unknown.push(selector.clone());
        }
        named.extend(jobs.into_iter().filter(|job| job.id > after).map(|job| (job.id, job)));
    }
    listing.fill(named.into_values().map(|job| Kept::Whole(Cow::Borrowed(job))))
}

/// A page in the making, with what it has cost so far.
struct Listing<'a> {
    state: &'a State,
    links: &'a ComputeLinks,
    caller: &'a Caller,
    query: &'a JobQuery,
    views: QueueViews<'a>,
    page: JobPage,
    bytes: usize,
    effort: usize,
    forecasts: usize,
}

impl<'a> Listing<'a> {
    fn fill(mut self, candidates: impl Iterator<Item = Kept<'a>>) -> JobPage {
        let filter = &self.query.filter;
        let reads_summaries = self.query.brief && filter.suits_summaries();
        for job in candidates {
            let id = match job {
                Kept::Plain(job) if reads_summaries => {
                    self.views.viewer.add_plain_brief(&job, filter, &mut self.page.briefs);
                    self.effort += 1;
                    job.id
                }
                Kept::Plain(job) => self.state.peek(job.id).map_or(job.id, |job| self.consider(job)),
                Kept::Whole(job) => self.consider(job),
            };
            let briefs = &self.page.briefs;
            let bytes = self.bytes + briefs.jobs.len() * BRIEF_BYTES + briefs.names.len();
            let effort = self.effort + self.views.viewer.searches() * SEARCH_EFFORT;
            if bytes >= PAGE_BYTES || effort >= PAGE_EFFORT || self.forecasts >= PAGE_FORECASTS {
                self.page.next = Some(id);
                break;
            }
        }
        self.page
    }

    /// Returns its id.
    fn consider(&mut self, job: Cow<'_, Job>) -> JobId {
        let filter = &self.query.filter;
        self.effort += if let Cow::Owned(_) = job { UNPACKING_EFFORT } else { WHOLE_EFFORT };
        if filter.may_match(job.uid, job.state()) && filter.describes(&job) && self.state.shows(self.caller, &job) {
            self.add(&job);
        }
        job.id
    }

    fn add(&mut self, job: &Job) {
        let query = self.query;
        if query.brief && job.state() == model::JobState::Pending && job.array.is_none() && job.spec.component.is_none()
        {
            return self.views.viewer.add_brief(job, &mut self.page.briefs);
        }
        let mut view = self.views.of(job);
        if job.is_pending() && (query.explain || query.forecast) {
            if query.explain {
                view.status.explanation = Some(self.views.viewer.explain(job));
            }
            let has_searched = self.views.viewer.forecast(job, &mut view.status);
            if has_searched || query.explain {
                self.forecasts += 1;
            }
        }
        if query.factors {
            view.status.factors = self.views.viewer.factors(job);
        }
        if query.gpu_load && job.is_running() {
            view.status.gpu_load = gpu_reports::job_load(self.links, job).map(Box::new);
        }
        self.bytes += view.encoded_len();
        self.page.jobs.push(view);
    }
}

/// The records that a selector names, if the caller may see their private parts.
pub fn select_private<'a>(state: &'a State, caller: &Caller, selector: &Selector) -> Result<Vec<&'a Job>, Refusal> {
    let jobs = state.select(selector);
    match jobs.first() {
        None => Err(RefusalKind::InvalidJob.into()),
        Some(job) if !state.shows(caller, job) => Err(RefusalKind::InvalidJob.into()),
        Some(job) if !state.shows_private_fields(caller, job) => Err(RefusalKind::AccessDenied.into()),
        Some(_) => Ok(jobs),
    }
}

pub async fn script(durable: &mut DurableState, caller: &Caller, selector: &Selector) -> Result<Vec<u8>, Refusal> {
    let jobs = select_private(durable.state(), caller, selector)?;
    let id = jobs.iter().find_map(|job| job.payload_ids.as_ref()?.script.clone()).ok_or(RefusalKind::NotBatch)?;
    let script = durable.blob(&id).await.map_err(|error| refusals::storage(&error))?;
    Ok(script.to_vec())
}

pub fn attach(
    state: &State,
    caller: &Caller,
    selector: &Selector,
    cluster: &str,
    authority: &Authority,
) -> Result<Box<Grant>, Refusal> {
    let step = selector.step.ok_or_else(|| RefusalKind::InvalidJob.because("name a step, as in 123.0"))?;
    let jobs = select_private(state, caller, selector)?;
    let names_part = selector.tasks.is_some() || selector.component.is_some();
    let job = jobs.iter().find(|job| names_part || job.id == selector.job);
    let job = job.ok_or(RefusalKind::InvalidJob)?;
    if caller.uid != job.uid {
        return Err(RefusalKind::AccessDenied.because("only its owner may join a step"));
    }
    views::grant(state, job, step, cluster, authority)
}

/// One node's part of one step's usage.
struct AwaitedUsage {
    job_index: usize,
    step_index: usize,
    node: String,
    usage: oneshot::Receiver<Usage>,
}

/// Asks the nodes, and answers from a task of its own. A node that does not answer in time is left out.
pub fn sample_usage(state: &State, links: &ComputeLinks, caller: &Caller, selector: &Selector, responder: Responder) {
    let selected = match select_private(state, caller, selector) {
        Ok(selected) => selected,
        Err(refusal) => return responder.reply(refusal),
    };
    let is_wanted = |step: StepId| selector.step.is_none_or(|id| id == step);
    let mut views = JobViews::default();
    let mut jobs = Vec::new();
    let mut awaited = Vec::new();
    for (job_index, job) in selected.into_iter().filter(|job| !job.steps().is_empty()).enumerate() {
        let mut view = views.of(job, Audience::Owner);
        view.steps.retain(|step| is_wanted(step.id));
        jobs.push(view);
        for (step_index, step) in job.steps().iter().filter(|step| is_wanted(step.id)).enumerate() {
            for node in step.waiting.iter() {
                let Some(link) = links.node(node) else { continue };
                let (answer, usage) = oneshot::channel();
                let _ = link.outbox.try_send(Outgoing::Sample { key: JobKey::of(job), step: step.id, answer });
                awaited.push(AwaitedUsage { job_index, step_index, node: node.clone(), usage });
            }
        }
    }
    tokio::spawn(async move {
        let deadline = tokio::time::Instant::now() + SAMPLE_TIMEOUT;
        for AwaitedUsage { job_index, step_index, node, usage } in awaited {
            if let Ok(Ok(usage)) = tokio::time::timeout_at(deadline, usage).await {
                jobs[job_index].steps[step_index].result.usage.add(&node, &usage);
            }
        }
        responder.reply(Reply::Sampled(Sampled { jobs }));
    });
}
