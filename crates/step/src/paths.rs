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

impl StepPaths {
    /// Once the helper has passed this process on to the step of that name.
    pub fn renamed(&self, name: &str) -> Self {
        let cgroup = self.cgroup.as_ref().map(|cgroup| cgroup.with_file_name(name));
        Self { folder: self.folder.with_file_name(name), cgroup, executable: None }
    }
}
