//! `srun --auto-resume`: asks for the step again each time that it was stopped for the loss of a node.
//!
//! The scheduler finds the replacement, and holds the new step back until the job has it.

use api::{Await, Client, Grant, Submit, Until};
use model::environment::Environment;
use model::grammar::hostlist;
use model::{Exit, FormerNode, JobAction, JobId, JobKind};

use super::applications::{Application, Part};
use super::{create_step, run};
use crate::slurm::streams;
use crate::submit::allocation::{Allocation, filter};
use crate::submit::watch::Watch;
use crate::{Error, ask};

/// Tells the tasks how often the step has been started again.
const COUNT_VARIABLE: &str = "STOKEHOLD_RESUME_COUNT";

pub fn in_own_job(application: &mut Application, mut submit: Submit) -> Result<u8, Error> {
    // A job of srun's own kind would end with its first step.
    submit.request.options.kind = JobKind::Allocation;
    let mut client = Client::default();
    let allocation = Allocation::obtain(&mut client, &application.options, submit)?;
    let outcome = in_job(application, allocation.job);
    let verb = match &outcome {
        Ok(status) if !streams::was_told_to_go() => JobAction::Relinquish(Exit::with_code((*status).into())),
        _ => JobAction::Cancel,
    };
    // It is refused if the job has ended meanwhile, and the tasks' status stands either way.
    if ask::order(&mut client, filter(allocation.job), verb).is_ok() {
        let _ = allocation.tether.join();
    }
    outcome
}

pub fn in_job(application: &mut Application, job: JobId) -> Result<u8, Error> {
    let mut resumptions = 0_u32;
    loop {
        let options = &application.options;
        let parts = [Part { job, application }];
        let grant = create_step(Client::default(), options, &parts, ipc::random::token()?)?;
        if resumptions > 0 {
            let nodes = hostlist::compress(grant.step.allocation.node_names());
            options.tell(format_args!("Resuming as StepId={job}.{} on {nodes}", grant.step.id));
        }
        let end = Await { step: Some(grant.step.id), ..Await::of(job, Until::Over) };
        let status = run(application, &parts, &grant, vec![Watch::start(Await { tether: true, ..end })?])?;
        let Some(lost) = lost_nodes(&grant, end).filter(|_| !streams::was_told_to_go()) else { return Ok(status) };
        options.tell(format_args!("StepId={job}.{} lost {lost}, and will be started again", grant.step.id));
        resumptions += 1;
        prepare_to_resume(application, resumptions)?;
    }
}

/// The next step waits for as long as it takes, and keeps the output so far.
fn prepare_to_resume(Application { options, payload, .. }: &mut Application, resumptions: u32) -> Result<(), Error> {
    options.immediate = None;
    options.invocation.append.get_or_insert(true);
    let mut environment = Environment::from_bytes(&payload.environment);
    environment.set(COUNT_VARIABLE, resumptions.to_string());
    *payload = api::payload(None, &environment, &options.invocation)?;
    Ok(())
}

/// Those for whose loss the step was stopped, if its job goes on.
fn lost_nodes(grant: &Grant, end: Await) -> Option<String> {
    let job = Client::default().wait(end).ok()?.job;
    let lost = job.node_history().former.iter().filter(|former| former.interrupted.contains(&grant.step.id));
    let names = hostlist::compress(lost.map(FormerNode::name));
    (job.is_running() && job.attempt == grant.job.attempt && !names.is_empty()).then_some(names)
}
