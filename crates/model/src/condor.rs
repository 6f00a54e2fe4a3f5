//! Nodes and jobs in HTCondor's terms: a node's attributes, a job's numbers, and the records of a user log.

use crate::grammar::classad::{Expression, Value};
use crate::{Job, JobState, Node, Resources, Text};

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
            "cpus" | "totalcpus" => Value::count(spec.cpus),
            "memory" | "totalmemory" => Value::count(spec.memory.0),
            "gpus" | "totalgpus" => Value::count(
                spec.gres.iter().filter(|gres| gres.name == "gpu").map(|gres| u64::from(gres.count)).sum::<u64>(),
            ),
            "hasfiletransfer" => Value::Bool(true),
            _ => match self.findings.attributes.iter().find(|found| found.name.eq_ignore_ascii_case(name)) {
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
    let (cluster, process) = (cluster.to_string(), process.to_string());
    let filled = |part: &str| part.replace(CLUSTER, &cluster).replace(PROCESS, &process).into_bytes();
    text.utf8_chunks().flat_map(|chunk| [filled(chunk.valid()), chunk.invalid().to_vec()].concat()).collect()
}

/// One record of a user log. `at` is the local time, as `2026-01-31 23:59:59`.
pub fn event(code: u8, cluster: u64, process: u32, at: &str, words: &str) -> String {
    format!("{code:03} ({cluster:03}.{process:03}.000) {at} {words}\n...\n")
}

/// The code and words of the record for a task that is over.
pub fn last_event(job: &Job) -> (u8, String) {
    let Some(ending) = job.ending.as_ref().filter(|_| job.ran_to_its_end()) else {
        let why = match job.ending.as_ref().map(|ending| (ending.state, &ending.detail)) {
            Some((state, Some(detail))) => format!("{state}: {detail}"),
            Some((state, None)) if state != JobState::Cancelled => state.to_string(),
            _ => "via condor_rm".into(),
        };
        return (9, format!("Job was aborted.\n\t{why}"));
    };
    let mut words = match ending.exit.signal {
        0 => format!("Job terminated.\n\t(1) Normal termination (return value {})", ending.exit.code),
        signal => format!("Job terminated.\n\t(0) Abnormal termination (signal {signal})\n\t(0) No core file"),
    };
    // Readers insist on these lines, and the job's record no longer has its steps' usage.
    for kind in ["Run Remote", "Run Local", "Total Remote", "Total Local"] {
        words += &format!("\n\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {kind} Usage");
    }
    let faults: [Option<&Text>; 2] =
        [ending.detail.as_ref(), job.shipment.as_ref().and_then(|sent| sent.fault.as_ref())];
    faults.into_iter().flatten().for_each(|fault| words += &format!("\n\tNote: {fault}"));
    (5, words)
}

impl Job {
    /// HTCondor calls such a job completed, whatever its exit code, and any other that has ended removed.
    pub fn ran_to_its_end(&self) -> bool {
        self.run.is_some()
            && self.ending.as_ref().is_some_and(|ending| matches!(ending.state, JobState::Completed | JobState::Failed))
    }
}
