//! `step` on a job's submit host, as the job's owner: it writes the outputs, or adds to the job's log. On the job's
//! node, it sends the outputs of a `step` that has died.
//!
//! Compute has nothing to say to it, so this simply runs to the end. It may be run a second time after a crash.

use std::path::Path;

use launch::{Occasion, ProgramOutcome, TransferOrder};
use model::environment::Environment;
use model::{IndexSet, JobContext};
use transfer::plan::Plan;
use transfer::spool::Spool;
use transfer::{Error, Faults, outputs};

use super::{client, log, scratch};

/// `environment` names the gateway and the node. `own` is this step's folder.
pub fn run(consignment: &TransferOrder, environment: &[u8], own: &Path) -> ProgramOutcome {
    let environment = Environment::from_bytes(environment);
    let gateway = environment.get(api::SOCKET_VARIABLE).cloned().unwrap_or_default();
    let outcome = if consignment.occasion == Occasion::Rescue {
        let node = environment.get("SLURMD_NODENAME").cloned().unwrap_or_default();
        scratch::rescue(own, &node, &consignment.job, gateway.as_path()).map(|()| Faults::default())
    } else {
        attempt(consignment, gateway.as_path())
    };
    let failure = outcome.map_or_else(|error| Some(error.to_string()), |faults| faults.summary());
    let failure = failure.map(|words| model::Text::from(words).clipped(8 << 10).to_string());
    ProgramOutcome { failure, ..ProgramOutcome::default() }
}

fn attempt(consignment: &TransferOrder, gateway: &Path) -> Result<Faults, Error> {
    let (job, occasion) = (&consignment.job, consignment.occasion);
    let mut inputs = Spool::inputs(client(gateway), job);
    let mut plan = Plan::load(&mut inputs, job)?;
    rustix::process::umask(rustix::fs::Mode::from_bits_truncate(plan.umask()));
    if occasion == Occasion::Delivery {
        let root = job.outputs.as_ref().and_then(|shipment| shipment.root.as_ref());
        let (root, task) = (root.ok_or(Error::Damaged("the job has no outputs"))?, plan.task(&mut inputs, job)?);
        return outputs::deliver(&mut Spool::outputs(client(gateway), job), &task, root, None);
    }
    let mut faults = Faults::default();
    for job in each_task(job) {
        faults.note(log::tell(&plan.task(&mut inputs, &job)?, occasion))?;
    }
    Ok(faults)
}

/// Tasks that were cancelled before they started share one record.
fn each_task(job: &JobContext) -> impl Iterator<Item = JobContext> {
    let tasks = job.array.iter().flat_map(|array| array.tasks.iter()).map(|index| {
        let mut task = job.clone();
        task.array.iter_mut().for_each(|array| (array.tasks, array.single) = (IndexSet::single(index), true));
        task
    });
    tasks.chain(job.array.is_none().then(|| job.clone()))
}
