//! The files that a submission asks to have travel with it, and its tasks' descriptions of their own.
//!
//! With [`TransferMode::Never`] no file travels, but the rest of each [`TaskRequest`] holds. [`TaskRequest::log`] names
//! a file on the submit host that gets a record when the task starts and when it is over; the records' words are in
//! `step`'s `transfer/log.rs`.

use model::{Text, TransferMode};

use crate::paths;

/// Paths are relative to the task's folder. All but `work_dir` and `executable` are patterns, so a plain `%` is `%%`.
/// Inputs are read at once, so they take only `%a`, `%b`, `%u` and `%x`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskRequest {
    /// These five replace the job's, where they are given. The folder may be relative to the job's.
    pub work_dir: Option<Text>,
    pub arguments: Option<Vec<Text>>,
    pub stdin: Option<Text>,
    pub stdout: Option<Text>,
    pub stderr: Option<Text>,
    /// Entries, each ended by a NUL, that are laid over the job's environment.
    pub environment: Vec<u8>,
    /// Runs in place of the job's script.
    pub executable: Option<Text>,
    /// The executable does not travel: the node has it at that path.
    pub is_executable_there: bool,
    pub inputs: Vec<Text>,
    /// Nothing for the files at the top of the scratch folder that are new or changed.
    pub outputs: Option<Vec<Text>>,
    /// An output's name, and where it is to go.
    pub remaps: Vec<(Text, Text)>,
    pub log: Option<Text>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub mode: TransferMode,
    /// One for all of the job's tasks, or else one for each, in the order of the array's indices.
    pub tasks: Vec<TaskRequest>,
}

impl Request {
    /// About the first remap that would do nothing.
    pub fn warning(&self) -> Option<String> {
        let idle = |task: &TaskRequest| {
            let may_match = |from| self.mode != TransferMode::Never && paths::may_match(from, task.outputs.as_deref());
            task.remaps.iter().map(|(from, _)| from).find(|from| !may_match(from)).cloned()
        };
        let from = self.tasks.iter().find_map(idle)?;
        Some(format!("the remap of {from} has no effect, as no output comes back under that name"))
    }
}
