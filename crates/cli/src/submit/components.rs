//! The components of a heterogeneous job or step: what stands between lone colons, or between `#SBATCH hetjob` lines.

use model::{JobRequest, Text, limits};

use super::error::SubmitError;
use super::options::Options;
use super::reader::Reader;
use super::{Front, job};
use crate::Error;
use crate::getopt::Opt;

/// What one component says holds for the later ones too, unless they say otherwise.
#[rustfmt::skip]
pub(super) const PASSED_ON: &[&str] = &[
    "account", "acctg-freq", "begin", "chdir", "comment", "deadline", "dependency", "distribution", "error", "exclude",
    "export", "hold", "ignore-pbs", "input", "job-name", "kill-on-bad-exit", "kill-on-invalid-dep", "label",
    "mcs-label", "mem", "mpi", "nice", "no-kill", "no-requeue", "open-mode", "output", "priority", "propagate", "pty",
    "qos", "quiet", "requeue", "reservation", "signal", "task-epilog", "task-prolog", "time", "time-min", "unbuffered",
    "verbose", "wait", "wckey",
];

/// These are about the command itself, so it does not matter in which component they stand.
#[rustfmt::skip]
pub(super) const OF_THE_COMMAND: &[&str] = &[
    "bell", "clusters", "disable-status", "epilog", "immediate", "jobid", "kill-command", "kill-on-bad-exit", "mpi",
    "msg-timeout", "no-bell", "no-shell", "parsable", "prolog", "quit-on-interrupt", "test-only", "test-rules", "wait", "wrap",
];

/// These are about the script, which runs in the first component.
const OF_THE_SCRIPT: &[&str] =
    &["error", "export", "export-file", "get-user-env", "input", "open-mode", "output", "propagate"];

/// One component of a command line.
pub struct Given<'t> {
    pub reader: Reader<'t>,
    pub operands: Vec<Text>,
}

/// Gives at least one. Only srun's programs may be followed by a colon: a script's arguments are all its own.
pub fn split<'t>(front: Front, table: &'t [Opt<Options>], mut words: Vec<Text>) -> Result<Vec<Given<'t>>, Error> {
    let mut all: Vec<Given<'t>> = Vec::new();
    loop {
        check_count(all.len() + 1)?;
        let (reader, mut operands) = Reader::new(front, table, words)?;
        if let Some(first) = all.first_mut() {
            reader.share_with_first(&mut first.reader);
        }
        let searched = if front == Front::Srun { operands.len() } else { 1 };
        let colon = operands.iter().take(searched).position(|word| word.0 == b":");
        let rest = colon.map(|colon| operands.split_off(colon).split_off(1));
        all.push(Given { reader, operands });
        match rest {
            Some(rest) => words = rest,
            None => return Ok(all),
        }
    }
}

/// For sbatch and salloc, whose operands come once, after the last component.
pub fn before_operands<'t>(
    front: Front,
    table: &'t [Opt<Options>],
    words: Vec<Text>,
) -> Result<(Vec<Reader<'t>>, Vec<Text>), Error> {
    let mut all = split(front, table, words)?;
    let operands = all.last_mut().map(|last| std::mem::take(&mut last.operands)).unwrap_or_default();
    Ok((all.into_iter().map(|given| given.reader).collect(), operands))
}

pub(super) fn check_count(count: usize) -> Result<(), Error> {
    if count > limits::COMPONENTS {
        return Err(SubmitError::TooManyComponents { limit: limits::COMPONENTS }.into());
    }
    Ok(())
}

/// Reads each of the later components with `finish`, once it has what the one before passes on.
pub fn read_others<'t>(
    first: &Options,
    readers: impl IntoIterator<Item = Reader<'t>>,
    mut finish: impl FnMut(usize, Reader<'t>) -> Result<Options, Error>,
) -> Result<Vec<Options>, Error> {
    let mut others: Vec<Options> = Vec::new();
    for mut reader in readers {
        reader.inherit(others.last().unwrap_or(first))?;
        others.push(finish(others.len() + 1, reader)?);
    }
    Ok(others)
}

/// For sbatch and salloc, whose later components only hold resources. `name` is for one that was given none.
pub fn add_to_job(first: &mut Options, others: Vec<Options>, name: &Text) -> Result<(), Error> {
    for mut options in others {
        options.settle()?;
        let own = &first.job.options;
        options.job.options.command.clone_from(&own.command);
        options.job.options.submit_line.clone_from(&own.submit_line);
        options.job.options.detached = own.detached;
        // These may also stand in a directive.
        first.test_only |= options.test_only;
        first.rules = first.rules.take().or(options.rules.take());
        first.parsable |= options.parsable;
        first.wait |= options.wait;
        let is_its_own = |long: &&&str| options.own_options.contains(*long);
        for long in OF_THE_SCRIPT.iter().filter(is_its_own) {
            first.warn(format!("--{long} has no effect after the first component, in which the script runs"));
        }
        let request: JobRequest = job::request(&mut options, name.clone())?;
        first.job.others.push(request);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::submit::table;

    fn read(front: Front, line: &str) -> Vec<(Options, String)> {
        let table = table::of(front);
        let given = split(front, &table, line.split(' ').map(Text::from).collect()).unwrap();
        let joined = |words: &[Text]| words.iter().map(Text::to_string).collect::<Vec<_>>().join(" ");
        let (mut readers, operands): (Vec<_>, Vec<_>) =
            given.into_iter().map(|each| (each.reader, joined(&each.operands))).unzip();
        let first = readers.remove(0).finish(false, |_, _| true).unwrap();
        let others = read_others(&first, readers, |_, reader| reader.finish(false, |_, _| true)).unwrap();
        [first].into_iter().chain(others).zip(operands).collect()
    }

    #[test]
    fn a_colon_among_a_scripts_arguments_is_an_argument() {
        let operands = |front, line| read(front, line).into_iter().map(|(_, words)| words).collect::<Vec<_>>();
        assert_eq!(operands(Front::Sbatch, "-n1 : -n2 job.sh a : b"), ["", "job.sh a : b"]);
        assert_eq!(operands(Front::Srun, "-n1 one a : -n2 two b"), ["one a", "two b"]);
    }

    #[test]
    fn a_name_and_a_time_are_passed_on_and_a_count_of_tasks_is_not() {
        let all = read(Front::Sbatch, "-n3 -J one -t 5 --mem=1G : -J two --mem-per-cpu=1G : --parsable job.sh");
        let last = &all[2].0;
        assert_eq!((&last.name, last.resources.tasks), (&Some("two".into()), None));
        assert_eq!(last.resources.time_limit, all[0].0.resources.time_limit);
        assert_eq!(last.resources.memory_per_node, None);
        assert!(all[0].0.parsable);
    }

    #[test]
    fn the_lists_name_only_options_that_exist() {
        let rows = [Front::Sbatch, Front::Srun, Front::Salloc].map(table::rows).concat();
        for long in [PASSED_ON, OF_THE_COMMAND, OF_THE_SCRIPT].concat() {
            assert!(rows.iter().any(|row| row.long[0] == long), "{long}");
        }
    }
}
