//! Carries out a [`TransferOrder`], as the job's owner. On the job's submit host it writes the outputs, or adds to the
//! job's log. On the job's node, it sends the outputs of a `step` that has died.
//!
//! Compute has nothing to say to it, so this simply runs to the end. It may be run a second time after a crash.

use std::path::Path;

use launch::{Occasion, ProgramOutcome, TransferOrder};
use model::environment::Environment;
use model::{IndexSet, JobContext, Text};
use transfer::plan::Plan;
use transfer::spool::Spool;
use transfer::{Error, Faults, outputs};

use super::{client, log, scratch};

const FAILURE_BYTES: usize = 8 << 10;

/// `environment` names the gateway and the node.
pub fn run(order: &TransferOrder, environment: &[u8], step_folder: &Path) -> ProgramOutcome {
    let failure = match carry_out(order, &Environment::from_bytes(environment), step_folder) {
        Ok(faults) => faults.summary(),
        Err(error) => Some(error.to_string()),
    };
    let failure = failure.map(|cause| Text::from(cause).clipped(FAILURE_BYTES).to_string());
    ProgramOutcome { failure, ..ProgramOutcome::default() }
}

fn carry_out(order: &TransferOrder, environment: &Environment, step_folder: &Path) -> Result<Faults, Error> {
    let gateway = environment.get(api::SOCKET_VARIABLE).cloned().unwrap_or_default();
    match order.occasion {
        Occasion::Delivery => deliver(&order.job, gateway.as_path()),
        Occasion::Start | Occasion::End => add_to_logs(&order.job, order.occasion, gateway.as_path()),
        Occasion::Rescue => {
            let node = environment.get("SLURMD_NODENAME").cloned().unwrap_or_default();
            scratch::rescue(step_folder, &node, &order.job, gateway.as_path())?;
            Ok(Faults::default())
        }
    }
}

/// Also takes on the submitter's umask, for the files to come.
fn load_plan(inputs: &mut Spool, job: &JobContext) -> Result<Plan, Error> {
    let plan = Plan::load(inputs, job)?;
    rustix::process::umask(rustix::fs::Mode::from_bits_truncate(plan.umask()));
    Ok(plan)
}

fn deliver(job: &JobContext, gateway: &Path) -> Result<Faults, Error> {
    let mut inputs = Spool::inputs(client(gateway), job);
    let mut plan = load_plan(&mut inputs, job)?;
    let root = job.outputs.as_ref().and_then(|outputs| outputs.root.as_ref());
    let root = root.ok_or(Error::Damaged("the job has no outputs"))?;
    let task = plan.task(&mut inputs, job)?;
    outputs::deliver(&mut Spool::outputs(client(gateway), job), &task, root, None)
}

fn add_to_logs(job: &JobContext, occasion: Occasion, gateway: &Path) -> Result<Faults, Error> {
    let mut inputs = Spool::inputs(client(gateway), job);
    let mut plan = load_plan(&mut inputs, job)?;
    let mut faults = Faults::default();
    for job in each_task(job) {
        faults.note(log::add(&plan.task(&mut inputs, &job)?, occasion))?;
    }
    Ok(faults)
}

/// Tasks that were cancelled before they started share one record.
fn each_task(job: &JobContext) -> impl Iterator<Item = JobContext> {
    let tasks = job.array.iter().flat_map(|array| array.tasks.iter()).map(|index| {
        let mut task = job.clone();
        if let Some(array) = &mut task.array {
            array.tasks = IndexSet::single(index);
            array.single = true;
        }
        task
    });
    tasks.chain(job.array.is_none().then(|| job.clone()))
}
