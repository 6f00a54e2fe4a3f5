//! Puts submissions and updates to the site's rules, before the commit loop sees them. It never waits for a rule.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use api::{Request, Submit};
use model::{Caller, Job, JobAction, JobFilter, JobRequest, JobUpdate, Payload, Refusal, RefusalKind, limits};
use rules::{Call, Fault, Outcome, Site};
use scheduler::State;

use super::link::{Asker, Shared};
use super::rule_worker::Worker;
use crate::refusals::{check_expiry, check_size};

/// For so long after a failure, `stokehold status` tells of it, unless the rules are changed.
const REMEMBERED: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Screen {
    worker: tokio::sync::Mutex<Worker>,
    failure: Mutex<Option<Failure>>,
}

struct Failure {
    rules: String,
    at: Instant,
    fault: Fault,
}

impl Screen {
    pub async fn check(&self, rules: &str) -> Result<(), Refusal> {
        let checked = self.worker.lock().await.run(&Call::check(rules)).await;
        checked
            .map(drop)
            .map_err(|fault| RefusalKind::InvalidRequest.because(format!("controller.job-submit: {fault}")))
    }

    /// Why these rules last failed, if that was lately.
    pub fn fault(&self, rules: &str) -> Option<Fault> {
        let failure = self.failure.lock().ok()?;
        failure.as_ref().filter(|it| it.rules == rules && it.at.elapsed() < REMEMBERED).map(|it| it.fault.clone())
    }
}

pub fn is_needed(shared: &Shared, request: &Request) -> bool {
    let has_rules = || shared.settings().job_submit().is_some();
    match request {
        Request::Submit(submit) => submit.rules.is_some() || has_rules(),
        Request::CrontabOrder(_) => has_rules(),
        Request::Order(order) => matches!(order.order.verb, JobAction::Update(_)) && has_rules(),
        _ => false,
    }
}

/// Amends the request, and gives what the rules had to say to its sender.
pub async fn screen(
    shared: &Shared,
    asker: Asker,
    caller: &Caller,
    request: &mut Request,
) -> Result<Vec<String>, Refusal> {
    let settings = shared.settings();
    let on_trial = if let Request::Submit(submit) = request { take_trial(submit)? } else { None };
    if on_trial.is_some() {
        asker.check_administrator(&settings.policy, "the site's rules")?;
    }
    let Some(rules) = on_trial.as_deref().or(settings.job_submit()) else { return Ok(Vec::new()) };
    let is_trial = on_trial.is_some();
    let mut screening = Screening { shared, rules, is_trial, expires_ms: asker.expires_ms, messages: Vec::new() };
    match request {
        Request::Submit(submit) => screening.submission(caller, submit).await?,
        Request::CrontabOrder(order) => {
            let owner = order.owner.as_ref().unwrap_or(caller);
            for job in order.jobs.iter_mut().take(limits::CRONTAB_ENTRIES) {
                screening.submission(owner, &mut job.submit).await?;
            }
        }
        Request::Order(order) => {
            if let JobAction::Update(update) = &mut order.order.verb {
                screening.update(caller, &order.order.filter, update).await?;
            }
        }
        _ => {}
    }
    Ok(screening.messages)
}

fn take_trial(submit: &mut Submit) -> Result<Option<String>, Refusal> {
    if submit.rules.is_some() && !submit.test_only {
        return Err(RefusalKind::InvalidRequest.because("other rules can only be tried, with no job submitted"));
    }
    Ok(submit.rules.take())
}

struct Screening<'a> {
    shared: &'a Shared,
    rules: &'a str,
    /// They are not the cluster's.
    is_trial: bool,
    expires_ms: Option<u64>,
    messages: Vec<String>,
}

impl Screening<'_> {
    async fn submission(&mut self, caller: &Caller, submit: &mut Submit) -> Result<(), Refusal> {
        check_size("job's description", proto::Message::encoded_len(&submit.request))?;
        let Submit { request, payload, first_step, test_only, .. } = submit;
        let payload = payload.as_mut().or(first_step.as_mut().map(|step| &mut step.payload));
        self.component(caller, request, payload, *test_only).await?;
        for other in request.others.iter_mut().take(limits::COMPONENTS) {
            self.component(caller, other, None, *test_only).await?;
        }
        Ok(())
    }

    async fn component(
        &mut self,
        caller: &Caller,
        request: &mut JobRequest,
        payload: Option<&mut Payload>,
        tells_changes: bool,
    ) -> Result<(), Refusal> {
        let site = self.site(caller, request.account.clone()).await?;
        let outcome = self.ask(&Call::submit(self.rules, caller, &site, request, payload.as_deref())).await?;
        outcome.amend_request(request, payload).map_err(|fault| self.failed(fault))?;
        self.messages.extend(outcome.messages.iter().flat_map(|message| message.lines()).map(str::to_owned));
        if tells_changes {
            self.messages.extend(outcome.describe_changes().map(|change| format!("the site's rules set {change}")));
        }
        Ok(())
    }

    /// One update goes to all of its jobs, so the rules must make the same of it for each.
    async fn update(&mut self, caller: &Caller, filter: &JobFilter, update: &mut JobUpdate) -> Result<(), Refusal> {
        let site = self.site(caller, update.account.clone()).await?;
        let asking = (caller.clone(), filter.clone());
        let jobs = self.shared.inbox.inspect(move |scope| reached(scope.state, &asking.0, &asking.1)).await?;
        let mut agreed = None;
        for job in &jobs {
            let mut amended = update.clone();
            let outcome = self.ask(&Call::modify(self.rules, caller, &site, update, job)).await?;
            outcome.amend_update(&mut amended).map_err(|fault| self.failed(fault))?;
            if *agreed.get_or_insert_with(|| amended.clone()) != amended {
                let detail = "the site's rules treat these jobs differently; update one at a time";
                return Err(RefusalKind::InvalidRequest.because(detail));
            }
        }
        if let Some(amended) = agreed {
            *update = amended;
        }
        Ok(())
    }

    async fn site(&self, caller: &Caller, account: Option<String>) -> Result<Site, Refusal> {
        let caller = caller.clone();
        let site = self.shared.inbox.inspect(move |scope| {
            Ok(Site::new(&caller, account.as_deref(), &scope.state.policy().partitions, scope.state.associations()))
        });
        site.await
    }

    async fn ask(&self, call: &Call) -> Result<Outcome, Refusal> {
        let mut worker = self.shared.screen.worker.lock().await;
        check_expiry(self.expires_ms, self.shared.settings().started.instant)?;
        let outcome = worker.run(call).await.map_err(|fault| self.failed(fault))?;
        for line in &outcome.log {
            tracing::info!("job_submit.lua: {}", model::Text::from(line.as_str()));
        }
        outcome.refusal().map_or(Ok(outcome), Err)
    }

    fn failed(&self, fault: Fault) -> Refusal {
        if self.is_trial {
            return RefusalKind::InvalidRequest.because(format!("the rules failed: {fault}"));
        }
        tracing::warn!("controller.job-submit failed: {fault}");
        let refusal = RefusalKind::Internal.because(format!("the site's rules failed; tell an administrator: {fault}"));
        if let Ok(mut failure) = self.shared.screen.failure.lock() {
            *failure = Some(Failure { rules: self.rules.to_owned(), at: Instant::now(), fault });
        }
        refusal
    }
}

/// One of each description, among the jobs that the caller's update could change.
fn reached(state: &State, caller: &Caller, filter: &JobFilter) -> Result<Vec<Job>, Refusal> {
    // Or it could be submitted before the update is decided.
    if filter.jobs.iter().any(|selector| selector.job >= state.next_job()) {
        return Err(RefusalKind::InvalidJob.into());
    }
    let mut jobs: Vec<&Job> = filter.jobs.iter().flat_map(|selector| state.select(selector)).collect();
    if filter.jobs.is_empty() {
        jobs.extend(state.jobs_where(|job| !job.is_over() && filter.matches(job)));
    }
    let mut seen = BTreeSet::new();
    jobs.retain(|job| state.trusts(caller, job) && seen.insert((job.spec.address(), job.is_pending())));
    if jobs.len() > limits::LISTED_JOBS {
        let most = limits::LISTED_JOBS;
        return Err(
            RefusalKind::Limit.because(format!("under the site's rules, one update reaches {most} jobs at most"))
        );
    }
    Ok(jobs.into_iter().cloned().collect())
}
