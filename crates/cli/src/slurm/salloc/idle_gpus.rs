//! Tells whoever holds an allocation of a warning about its idle GPUs. No step may be running that could.

use api::{Await, Client, Until};
use model::grammar::gres::{GPU, SHARD};
use model::{IdleGpuWarning, JobContext, JobId};
use nix::sys::signal::SigSet;

use crate::Error;
use crate::error::say;
use crate::signals::Blocked;

/// On a thread of its own, until the job or the process ends.
pub fn watch(job: &JobContext) -> Result<(), Error> {
    let mut devices = job.allocation.nodes.iter().flat_map(|on_node| &on_node.gres);
    if devices.any(|held| held.name == GPU || held.name == SHARD) {
        let id = job.id;
        // Signals are the main thread's business.
        let _blocked = Blocked::new(SigSet::all())?;
        // If the job is lost, the tether says so.
        std::thread::Builder::new().spawn(move || _ = tell_of_warnings(id))?;
    }
    Ok(())
}

fn tell_of_warnings(id: JobId) -> Result<(), api::Error> {
    let mut client = Client::default();
    while let Some(warning) = client.await_job(Await::of(id, Until::IdleGpusWarned))?.job.idle_gpu_warning() {
        say("salloc", format_args!("warning: {}", warning.notice(&id.to_string())));
        if client.await_job(Await::of(id, Until::IdleGpuWarningWithdrawn))?.job.is_running() {
            say("salloc", IdleGpuWarning::WITHDRAWN);
        }
    }
    Ok(())
}
