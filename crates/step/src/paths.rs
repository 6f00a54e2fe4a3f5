//! Where one step's files and processes go.

use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct StepPaths {
    /// The helper made it for this step. It is the user's own, and takes the script and scratch files.
    pub folder: PathBuf,
    /// The helper made it for the tasks.
    pub cgroup: Option<PathBuf>,
    /// Runs in place of a batch job's script.
    pub executable: Option<PathBuf>,
}
