//! Where a job stands on its way from the queue to its end.

use crate::{Ending, Run};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Pending,
    /// Suspended or not.
    Running(Box<Run>),
    /// It has ended, but has processes on a node or outputs on their way.
    Completing { run: Box<Run>, ending: Box<Ending> },
    /// It has no run if it never started. Its ending may send it back to the queue.
    Ended { run: Option<Box<Run>>, ending: Box<Ending> },
}

impl Phase {
    /// The one phase that a job with these can be in.
    pub fn new(run: Option<Box<Run>>, ending: Option<Box<Ending>>) -> Self {
        match (run, ending) {
            (None, None) => Self::Pending,
            (Some(run), None) => Self::Running(run),
            (Some(run), Some(ending)) if run.is_active() => Self::Completing { run, ending },
            (run, Some(ending)) => Self::Ended { run, ending },
        }
    }

    pub fn run(&self) -> Option<&Run> {
        match self {
            Self::Pending => None,
            Self::Running(run) | Self::Completing { run, .. } => Some(run),
            Self::Ended { run, .. } => run.as_deref(),
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match self {
            Self::Pending | Self::Running(_) => None,
            Self::Completing { ending, .. } | Self::Ended { ending, .. } => Some(ending),
        }
    }

    pub fn start(&mut self, run: Run) {
        let (_, ending) = self.take();
        *self = Self::new(Some(Box::new(run)), ending);
    }

    /// Replaces any earlier ending.
    pub fn end(&mut self, ending: Ending) {
        let (run, _) = self.take();
        *self = Self::new(run, Some(Box::new(ending)));
    }

    /// Changes the run, if there is one, and moves to the phase that follows from that.
    pub fn change_run<T>(&mut self, change: impl FnOnce(&mut Run) -> T) -> Option<T> {
        let (mut run, ending) = self.take();
        let result = run.as_deref_mut().map(change);
        *self = Self::new(run, ending);
        result
    }

    fn take(&mut self) -> (Option<Box<Run>>, Option<Box<Ending>>) {
        match std::mem::take(self) {
            Self::Pending => (None, None),
            Self::Running(run) => (Some(run), None),
            Self::Completing { run, ending } => (Some(run), Some(ending)),
            Self::Ended { run, ending } => (run, Some(ending)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{OutputStage, OutputTransfer};

    #[test]
    fn an_ended_job_is_completing_until_its_nodes_are_clear_and_its_outputs_are_in() {
        let mut phase = Phase::Pending;
        phase.start(Run { holding: crate::NodeSet::from_iter(["n1"]), ..Run::default() });
        assert!(matches!(phase, Phase::Running(_)));
        phase.end(Ending::default());
        assert!(matches!(phase, Phase::Completing { .. }));

        let outputs = |stage| Some(OutputTransfer { stage, ..OutputTransfer::default() });
        phase.change_run(|run| run.progress.outputs = outputs(OutputStage::Delivering));
        phase.change_run(|run| run.holding.remove("n1"));
        assert!(matches!(phase, Phase::Completing { .. }));
        phase.change_run(|run| run.progress.outputs = outputs(OutputStage::Delivered));
        assert!(matches!(phase, Phase::Ended { run: Some(_), .. }));
    }

    #[test]
    fn a_job_that_ends_in_the_queue_has_no_run_to_change() {
        let mut phase = Phase::Pending;
        phase.end(Ending::default());
        assert_eq!(phase.change_run(|run| run.backfilled = true), None);
        assert!(matches!(phase, Phase::Ended { run: None, .. }));
    }
}
