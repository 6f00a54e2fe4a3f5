//! Nodes and jobs in HTCondor's terms: a node's attributes, a job's numbers, and the records of a user log.

use crate::grammar::classad::{Expression, Value};
use crate::{Ending, JobContext, JobState, Node, Resources};

/// These two stand in the arguments and environment of a job from `condor_submit`, until a task starts.
pub const CLUSTER: &str = "$(Cluster)";
pub const PROCESS: &str = "$(Process)";

impl Node {
    /// `name` is in lower case. A probe cannot replace what the node's spec says.
    pub fn attribute(&self, name: &str) -> Value {
        let spec = &self.spec;
        match name {
            "machine" | "name" => Value::text(&self.name),
            "opsys" => Value::text("LINUX"),
            "arch" if spec.architecture == "x86_64" => Value::text("X86_64"),
            "arch" => Value::text(&spec.architecture),
            "cpus" | "totalcpus" => Value::count(spec.inventory.cpus),
            "memory" | "totalmemory" => Value::count(spec.inventory.memory.0),
            "gpus" | "totalgpus" => Value::count(
                spec.inventory
                    .gres
                    .iter()
                    .filter(|gres| gres.name == "gpu")
                    .map(|gres| u64::from(gres.count))
                    .sum::<u64>(),
            ),
            "hasfiletransfer" => Value::Bool(true),
            _ => match self.probes.attributes.iter().find(|found| found.name.eq_ignore_ascii_case(name)) {
                Some(found) => Value::of_word(&found.value),
                None if self.features().iter().any(|feature| feature.eq_ignore_ascii_case(name)) => Value::Bool(true),
                None => Value::Undefined,
            },
        }
    }

    pub fn meets(&self, requirements: &Expression, asked: &Resources) -> bool {
        requirements.holds(&|name| asked.attribute(name).unwrap_or_else(|| self.attribute(name)))
    }
}

impl Resources {
    pub fn attribute(&self, name: &str) -> Option<Value> {
        let gpus = self.gres.iter().filter(|request| request.gres.name == "gpu");
        match name {
            "requestcpus" => Some(Value::count(self.cpus_per_task.unwrap_or(1))),
            "requestmemory" => Some(Value::count(self.memory_per_node.unwrap_or_default().0)),
            "requestgpus" => Some(Value::count(gpus.map(|request| u64::from(request.gres.count)).sum::<u64>())),
            _ => None,
        }
    }
}

/// `text` with a task's own numbers.
pub fn fill(text: &[u8], cluster: u64, process: u32) -> Vec<u8> {
    let cluster = cluster.to_string();
    let process = process.to_string();
    let filled = |part: &str| part.replace(CLUSTER, &cluster).replace(PROCESS, &process).into_bytes();
    text.utf8_chunks().flat_map(|chunk| [filled(chunk.valid()), chunk.invalid().to_vec()].concat()).collect()
}

/// One record of a user log. `at` is the local time, as `2026-01-31 23:59:59`.
pub fn event(code: u8, cluster: u64, process: u32, at: &str, words: &str) -> String {
    format!("{code:03} ({cluster:03}.{process:03}.000) {at} {words}\n...\n")
}

/// The code and words of the record for a task that is over.
pub fn last_event(job: &JobContext, ending: &Ending) -> (u8, String) {
    // HTCondor calls a job that ran to its end terminated, whatever its exit code.
    if job.started.is_none() || !ending.is_own_exit() {
        let why = match (ending.state, &ending.detail) {
            (state, Some(detail)) => format!("{state}: {detail}"),
            (JobState::Cancelled, None) => "via condor_rm".into(),
            (state, None) => state.to_string(),
        };
        return (9, format!("Job was aborted.\n\t{why}"));
    }
    let mut words = match ending.exit.signal {
        0 => format!("Job terminated.\n\t(1) Normal termination (return value {})", ending.exit.code),
        signal => format!("Job terminated.\n\t(0) Abnormal termination (signal {signal})\n\t(0) No core file"),
    };
    // Readers insist on these lines, and the job's record no longer has its steps' usage.
    for kind in ["Run Remote", "Run Local", "Total Remote", "Total Local"] {
        words += &format!("\n\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {kind} Usage");
    }
    let transfer_fault = job.outputs.as_ref().and_then(|outputs| outputs.fault.as_ref());
    for fault in ending.detail.iter().chain(transfer_fault) {
        words += &format!("\n\tNote: {fault}");
    }
    (5, words)
}
