//! Where a task's standard streams lead. srun and `step` must agree on which of them opens a file.

use model::grammar::pattern;
use model::{Invocation, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route<'a> {
    /// srun's own stream, for every task.
    All,
    Nowhere,
    /// srun's own stream, for this task alone.
    Task(u32),
    /// One file for all tasks, which srun opens.
    SrunFile(&'a Text),
    /// A pattern that differs by task or node, which `step` opens.
    NodeFile(&'a Text),
}

impl<'a> Route<'a> {
    /// Standard input, output and error, for a step of this many tasks. Errors follow the output unless told otherwise.
    pub fn of_streams(invocation: &'a Invocation, tasks: u32) -> [Self; 3] {
        let Invocation { stdin, stdout, stderr, pty, .. } = invocation;
        [stdin.as_ref(), stdout.as_ref(), stderr.as_ref().or(stdout.as_ref())].map(|given| match given {
            _ if *pty => Self::Task(0),
            Some(given) => Self::parse(given, tasks),
            None => Self::All,
        })
    }

    fn parse(given: &'a Text, tasks: u32) -> Self {
        let word = std::str::from_utf8(&given.0).unwrap_or_default();
        let rank = word.parse().ok().filter(|&rank| rank < tasks && !word.starts_with('+'));
        match rank {
            Some(rank) => Self::Task(rank),
            None if word.eq_ignore_ascii_case("all") => Self::All,
            None if word.eq_ignore_ascii_case("none") || word == "/dev/null" => Self::Nowhere,
            None if differs_by_task(given) => Self::NodeFile(given),
            None => Self::SrunFile(given),
        }
    }

    /// Whether this task's stream passes through srun.
    pub fn is_relayed(self, rank: u32) -> bool {
        matches!(self, Self::All | Self::SrunFile(_)) || self == Self::Task(rank)
    }
}

fn differs_by_task(given: &Text) -> bool {
    pattern::uses(given, b"tnN")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_number_is_a_task_only_if_the_step_has_it() {
        let one = "1".into();
        let seven = "7".into();
        assert_eq!([Route::parse(&one, 2), Route::parse(&seven, 2)], [Route::Task(1), Route::SrunFile(&seven)]);
    }

    proptest! {
        #![proptest_config(model::seeded!(1024))]

        #[test]
        fn a_file_is_opened_on_the_nodes_just_when_its_name_varies(pattern in "[%%tnNj3\\\\x]{0,6}") {
            use model::grammar::pattern::{PatternValues, expand};
            let name = |node, number| {
                let values = PatternValues { user: b"u", node: Some(node), node_index: number, step: model::StepId(0), rank: number };
                expand(&pattern.as_str().into(), &model::Job::default(), &values)
            };
            prop_assert_eq!(differs_by_task(&pattern.as_str().into()), name("a", 0) != name("b", 1));
        }
    }
}
