//! Where a batch job's streams go, as far as that is known. Other jobs have no such files.

use model::grammar::pattern::{self, PatternValues};
use model::{JobKind, StepId, Text};

use super::JobView;
use crate::names;

impl JobView {
    /// The file that its script reads.
    pub fn stdin_path(&self) -> Option<Text> {
        self.expanded_path(self.spec.stdin.as_ref().unwrap_or(&"/dev/null".into()))
    }

    /// The file that its script's output goes to.
    pub fn stdout_path(&self) -> Option<Text> {
        self.expanded_path(&self.stdout_pattern())
    }

    /// The same as that, unless it names another.
    pub fn stderr_path(&self) -> Option<Text> {
        self.spec.stderr.as_ref().map_or_else(|| self.stdout_path(), |pattern| self.expanded_path(pattern))
    }

    /// The pattern expanded, and made absolute.
    pub fn expanded_path(&self, pattern: &Text) -> Option<Text> {
        let user = names::user_name(self.uid).as_bytes();
        let values = PatternValues { user, node: self.nodes().next(), node_index: 0, step: StepId::BATCH, rank: 0 };
        let path = self.spec.work_dir.as_path().join(pattern::expand(pattern, self, &values).as_path());
        (self.spec.kind == JobKind::Batch).then(|| path.into())
    }
}
