//! Submissions, and orders about jobs: the checks and the stored records that the scheduler needs before it can decide.

use std::collections::BTreeSet;

use api::{Order, Submit};
use model::{Actor, Caller, Dependency, JobAction, JobId, Outcome, Refusal, RefusalKind, Token, Uid, limits};
use proto::Message;
use scheduler::{Answer, Command, Submission};

use super::space;
use crate::blobs;
use crate::clock::Now;
use crate::decider::Decider;
use crate::durable_state::DurableState;
use crate::refusals::{check_size, storage};

pub async fn submit(
    decider: &mut Decider,
    caller: Caller,
    submit: Submit,
    repeated: bool,
    screening: Result<Vec<String>, Refusal>,
) -> Result<Answer, Refusal> {
    check_submission(&submit, &decider.settings.policy.cluster)?;
    let Submit { token, mut request, payload, test_only, immediate, .. } = submit;
    if repeated && let Some(job) = submitted_before(&mut decider.durable, caller.uid, token).await? {
        return Ok(Answer::Submitted { job, warnings: Vec::new() });
    }
    let messages = screening?;
    decider.consumers.transfers.admit(&mut request.options, Now::read())?;
    let mut recalled = Vec::new();
    for component in [&request].into_iter().chain(request.others.iter().take(limits::COMPONENTS)) {
        recalled.extend(stored_outcomes(&mut decider.durable, component.options.dependency.as_ref()).await?);
    }
    let (payload_ids, blobs) = payload.map(blobs::split).unzip();
    let blobs = blobs.unwrap_or_default();
    space::check_job(decider, caller.uid, &request, &blobs).await?;
    let mail_warning = decider.consumers.mail.warning(&request.options);

    let submission = Submission { token, request, payload_ids, test_only, immediate };
    let mut decided = decider.decide(Command::Submit { caller, submission, recalled })?;
    if decided.facts > 0 {
        decider.durable.stage_blobs(blobs);
    }
    if let Answer::Submitted { warnings, .. } = &mut decided.answer {
        warnings.extend(mail_warning);
    }
    Ok(with_messages(decided.answer, messages))
}

pub fn with_messages(mut answer: Answer, said: Vec<String>) -> Answer {
    if let Answer::Submitted { warnings: messages, .. } | Answer::Forecast(model::Forecast { messages, .. }) =
        &mut answer
    {
        messages.extend(said);
    }
    answer
}

fn check_submission(submit: &Submit, cluster: &str) -> Result<(), Refusal> {
    if let Some(name) = &submit.cluster
        && name != cluster
        && name != "all"
    {
        return Err(RefusalKind::NotFound.because(format!("Invalid cluster name: this is `{cluster}`, not `{name}`")));
    }

    check_size("job's description", submit.request.encoded_len())?;
    if let Some(payload) = &submit.payload {
        payload.check()?;
    }
    Ok(())
}

/// Known even while the journal cannot be written: a job that exists must never be reported as refused.
async fn submitted_before(durable: &mut DurableState, uid: Uid, token: Token) -> Result<Option<JobId>, Refusal> {
    match durable.state().submitted_by(uid, token) {
        Some(job) => Ok(Some(job)),
        None => durable.journal.submitted_by(uid, token).await.map_err(|error| storage(&error)),
    }
}

pub async fn order(
    decider: &mut Decider,
    actor: Actor,
    caller: Caller,
    Order { token, order }: Order,
) -> Result<Answer, Refusal> {
    space::check_order(decider, &caller, &order).await?;
    let mut recalled = Vec::new();
    if let JobAction::Update(update) = &order.verb {
        check_size("update", update.encoded_len())?;
        recalled = stored_outcomes(&mut decider.durable, update.dependency.as_ref()).await?;
    }
    // That is how every `srun` and `salloc` ends, and nobody's decision.
    let actor = Some(actor).filter(|_| !matches!(order.verb, JobAction::Relinquish(_)));
    Ok(decider.decide_as(actor, Command::Order { caller, token, order, recalled })?.answer)
}

/// Of the jobs that a dependency names and the scheduler no longer knows.
async fn stored_outcomes(durable: &mut DurableState, dependency: Option<&Dependency>) -> Result<Vec<Outcome>, Refusal> {
    let mut outcomes = Vec::new();
    let Some(dependency) = dependency else { return Ok(outcomes) };
    let mut seen = BTreeSet::new();
    for id in dependency.terms.iter().take(limits::DEPENDENCY_TERMS).filter_map(|term| term.job) {
        if durable.state().knows(id) || !seen.insert(id) {
            continue;
        }
        match durable.outcome(id).await.map_err(|error| storage(&error))? {
            Some(outcome) => outcomes.push(outcome),
            // One that never existed is refused, whatever the others are.
            None => break,
        }
    }
    Ok(outcomes)
}
