//! Submissions, and orders about jobs: the checks and the stored records that the scheduler needs before it can decide.

use std::collections::BTreeSet;

use model::job_order::Verb;
use model::{Caller, Dependency, JobId, Outcome, Refusal, RefusalKind, Token, Uid, limits};
use prost::Message;
use scheduler::{Answer, Command, Submission};
use wire::{Order, Submit};

use super::space;
use crate::blobs;
use crate::clock::Now;
use crate::decider::Decider;
use crate::durable_state::DurableState;
use crate::refusals::{check_size, storage};

pub async fn submit(decider: &mut Decider, caller: Caller, submit: Submit, repeated: bool) -> Result<Answer, Refusal> {
    check_submission(&submit, &decider.settings.policy.cluster)?;
    let Submit { token, mut spec, parcel, array, hold, test_only, immediate, .. } = submit;
    if repeated && let Some(job) = submitted_before(&mut decider.durable, caller.uid, token).await? {
        return Ok(Answer::Submitted { job, warnings: Vec::new() });
    }
    decider.consumers.transfers.admit(&mut spec, Now::read())?;
    let recalled = stored_outcomes(&mut decider.durable, spec.dependency.as_ref()).await?;
    let (payload, blobs) = parcel.map(blobs::split).unzip();
    let blobs = blobs.unwrap_or_default();
    space::check_job(decider, caller.uid, &spec, &blobs).await?;
    decider.durable.expect_blobs(&blobs);
    let mail_warning = decider.consumers.mail.warning(&spec);

    let submission = Submission { token, spec, payload, array, hold, test_only, immediate };
    let mut decided = decider.decide(Command::Submit { caller, submission, recalled })?;
    if decided.facts > 0 {
        decider.durable.stage_blobs(blobs);
    }
    if let Answer::Submitted { warnings, .. } = &mut decided.answer {
        warnings.extend(mail_warning);
    }
    Ok(decided.answer)
}

fn check_submission(submit: &Submit, cluster: &str) -> Result<(), Refusal> {
    if let Some(name) = &submit.cluster
        && name != cluster
        && name != "all"
    {
        return Err(RefusalKind::Other.because(format!("Invalid cluster name: this is `{cluster}`, not `{name}`")));
    }
    let array_bytes = submit.array.as_ref().map_or(0, Message::encoded_len);
    check_size("job's description", submit.spec.encoded_len() + array_bytes)?;
    if let Some(payload) = &submit.parcel {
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

pub async fn order(decider: &mut Decider, caller: Caller, Order { token, order }: Order) -> Result<Answer, Refusal> {
    space::check_order(decider, &caller, &order).await?;
    let mut recalled = Vec::new();
    if let Some(Verb::Update(update)) = &order.verb {
        check_size("update", update.encoded_len())?;
        recalled = stored_outcomes(&mut decider.durable, update.dependency.as_ref()).await?;
    }
    Ok(decider.decide(Command::Order { caller, token, order, recalled })?.answer)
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
