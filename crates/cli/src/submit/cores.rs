//! The options that speak of sockets, cores and threads, and what `--hint` makes of them.

use model::{BindTo, CpuBind, CpuDistribution, ParseError, Text};

use super::error::SubmitError;
use super::options::Options;
use super::{Front, values};
use crate::Error;
use crate::getopt::utf8;

/// A hint stands for values of these, so it cannot be followed together with one of them.
const RIVALS_OF_HINT: [&str; 6] =
    ["cores-per-socket", "cpu-bind", "extra-node-info", "ntasks-per-core", "sockets-per-node", "threads-per-core"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    ComputeBound,
    MemoryBound,
    Multithread,
    NoMultithread,
}

impl Hint {
    pub fn name(self) -> &'static str {
        match self {
            Self::ComputeBound => "compute_bound",
            Self::MemoryBound => "memory_bound",
            Self::Multithread => "multithread",
            Self::NoMultithread => "nomultithread",
        }
    }
}

/// An option that is in force.
pub struct Given {
    pub long: &'static str,
    /// Not on the command line, nor in a directive.
    pub by_variable: bool,
}

pub fn hints(value: &Text) -> Result<Vec<Hint>, Error> {
    let known = [Hint::ComputeBound, Hint::MemoryBound, Hint::Multithread, Hint::NoMultithread];
    let named = |name: String| {
        let found = known.into_iter().find(|hint| hint.name().eq_ignore_ascii_case(&name));
        let expected = "one of the hints nomultithread, multithread, compute_bound and memory_bound";
        found.ok_or_else(|| ParseError::malformed(&name, expected).into())
    };
    values::names(value)?.into_iter().map(named).collect()
}

/// `-B`. Each level is a least count, so the upper end of a range says nothing.
pub fn extra_node_info(options: &mut Options, value: &Text) -> Result<(), Error> {
    let text = utf8(value)?.trim();
    let malformed = || ParseError::malformed(text, "sockets, cores and threads such as 2, 2:8 or *:*:1");
    let level = |level: &str| {
        let (least, most) = level.split_once('-').unwrap_or((level, level));
        let counts = least.parse::<u16>().ok().zip(most.parse::<u16>().ok());
        match counts {
            _ if level.is_empty() || level == "*" => Ok(None),
            Some((least, most)) if (1..=most).contains(&least) => Ok(Some(u32::from(least))),
            _ => Err(malformed()),
        }
    };
    let levels = text.split(':').map(level).collect::<Result<Vec<_>, _>>()?;
    if levels.len() > 3 {
        return Err(malformed().into());
    }
    let hardware = &mut *options.resources.hardware;
    let fields = [&mut hardware.sockets_per_node, &mut hardware.cores_per_socket, &mut hardware.threads_per_core];
    for (field, count) in fields.into_iter().zip(levels) {
        *field = count.or(*field);
    }
    options.has_node_info = true;
    Ok(())
}

pub fn core_spec(options: &mut Options, value: &Text) -> Result<(), Error> {
    specialise(options, Some(values::number(value)?), None)
}

pub fn thread_spec(options: &mut Options, value: &Text) -> Result<(), Error> {
    specialise(options, None, Some(values::number(value)?))
}

/// One replaces the other from an earlier source only.
fn specialise(options: &mut Options, cores: Option<u32>, threads: Option<u32>) -> Result<(), Error> {
    if options.has_given(if cores.is_some() { "thread-spec" } else { "core-spec" }) {
        return Err(SubmitError::TwoSpecialisations.into());
    }
    options.resources.hardware.specialised_cores = cores;
    options.resources.hardware.specialised_threads = threads;
    Ok(())
}

impl Options {
    /// Follows `--hint`, unless a rival overrules it. Only a rival from a variable yields, and only to a hint that is
    /// from none.
    pub(super) fn follow_hint(&mut self, given: &[Given]) {
        let Some(hint) = given.iter().find(|option| option.long == "hint" && !self.hints.is_empty()) else { return };
        let names_binding = self.invocation.cpu_bind.as_ref().is_some_and(CpuBind::is_named);
        let is_rival =
            |option: &&Given| RIVALS_OF_HINT.contains(&option.long) && (option.long != "cpu-bind" || names_binding);
        if let Some(rival) = given.iter().filter(is_rival).find(|rival| hint.by_variable || !rival.by_variable) {
            if !hint.by_variable {
                self.warn(format!("--hint has no effect: --{} overrules it", rival.long));
            }
            self.hints.clear();
            return;
        }
        if let Some(bind) = self.invocation.cpu_bind.as_mut().filter(|_| names_binding) {
            *bind = CpuBind { verbose: bind.verbose, ..CpuBind::default() };
            self.cpu_bind = bind.verbose.then(|| "verbose".into());
        }
        let hardware = &mut *self.resources.hardware;
        hardware.sockets_per_node = None;
        hardware.cores_per_socket = None;
        hardware.tasks_per_core = None;
        for hint in &self.hints {
            hardware.threads_per_core = (*hint != Hint::Multithread).then_some(1);
            if *hint == Hint::MemoryBound {
                hardware.cores_per_socket = Some(1);
                hardware.socket_distribution.get_or_insert(CpuDistribution::Cyclic);
            }
        }
    }

    /// `multithread` names no count, so it cannot replace that of the step's job.
    pub fn check_hint_in_job(&mut self, threads_of_job: Option<u32>) {
        if let Some(threads) = threads_of_job.filter(|_| self.hints.last() == Some(&Hint::Multithread)) {
            self.warn(format!(
                "--hint=multithread has no effect: the job has --threads-per-core={threads}; give the step its own"
            ));
        }
    }

    /// The bindings that `step` cannot tell from the request: those of `-B` and `--hint=multithread`.
    pub(super) fn imply_binding(&mut self) {
        let hardware = &self.resources.hardware;
        let to = match (hardware.cores_per_socket, hardware.threads_per_core) {
            _ if self.hints.last() == Some(&Hint::Multithread) => BindTo::Threads,
            _ if !self.has_node_info => return,
            (_, Some(_)) => BindTo::Threads,
            (Some(_), None) => BindTo::Cores,
            (None, None) => BindTo::Sockets,
        };
        let bind = self.invocation.cpu_bind.get_or_insert_default();
        if !bind.is_named() {
            bind.to = to;
        }
    }

    /// A job that counts its nodes and their sockets, cores or threads, but no tasks, has a task for each. srun asks for
    /// all three before it takes that to be meant.
    pub(super) fn imply_tasks(&mut self) {
        let resources = &mut self.resources;
        let hardware = &resources.hardware;
        let levels = [hardware.sockets_per_node, hardware.cores_per_socket, hardware.threads_per_core];
        let is_meant = match self.front {
            Front::Srun => {
                !levels.contains(&None) && resources.min_nodes.is_some() && resources.min_nodes == resources.max_nodes
            }
            Front::Sbatch | Front::Salloc => resources.min_nodes.is_some() || self.has_node_info,
        };
        let each = levels.into_iter().flatten().fold(1, u32::saturating_mul);
        let is_counted = resources.tasks.or(resources.tasks_per_node).or(resources.tasks_per_gpu).is_some();
        if is_meant && each > 1 && !is_counted {
            resources.tasks = Some(each.saturating_mul(resources.min_nodes.unwrap_or(1)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::submit::reader::tests::read;

    /// Sockets, cores and threads, and a `!` for each warning.
    fn shape(options: &Options) -> String {
        let hardware = &options.resources.hardware;
        let levels = [hardware.sockets_per_node, hardware.cores_per_socket, hardware.threads_per_core];
        let levels = levels.map(|count| count.map_or("*".into(), |count| count.to_string()));
        levels.join(":") + &"!".repeat(options.warnings.len())
    }

    fn asked(header: &str, line: &str) -> String {
        shape(&read(Front::Sbatch, header, line).unwrap())
    }

    #[test]
    fn a_hint_stands_for_counts_of_cores_and_threads() {
        let hints = ["nomultithread", "multithread", "compute_bound", "memory_bound", "compute_bound,multithread"];
        let shapes = hints.map(|hint| asked("", &format!("--hint={hint}")));
        assert_eq!(shapes, ["*:*:1", "*:*:*", "*:*:1", "*:1:1", "*:*:*"]);
        assert_eq!(asked("#SBATCH --hint=nomultithread", "--hint=multithread"), "*:*:*");
    }

    #[test]
    fn a_typed_rival_overrules_a_hint_with_a_warning() {
        assert_eq!(asked("#SBATCH --threads-per-core=2", "--hint=nomultithread"), "*:*:2!");
        assert_eq!(asked("#SBATCH --hint=nomultithread", "-B2"), "2:*:*!");
        assert_eq!(shape(&read(Front::Srun, "", "--hint=nomultithread --cpu-bind=cores").unwrap()), "*:*:*!");
        assert_eq!(shape(&read(Front::Srun, "", "--hint=nomultithread --cpu-bind=verbose").unwrap()), "*:*:1");
    }

    #[test]
    fn a_rival_from_a_variable_yields_to_a_typed_hint_alone() {
        let settled = |hint, rival| {
            let mut options = Options { hints: vec![Hint::NoMultithread], ..Options::default() };
            options.resources.hardware.threads_per_core = Some(2);
            options.follow_hint(&[
                Given { long: "hint", by_variable: hint },
                Given { long: "threads-per-core", by_variable: rival },
            ]);
            shape(&options)
        };
        assert_eq!([settled(false, true), settled(true, true), settled(true, false)], ["*:*:1", "*:*:2", "*:*:2"]);
    }

    #[test]
    fn each_level_of_the_node_info_is_a_least_count_or_left_open() {
        assert_eq!(["-B2:*:1", "-B1-2:4-8", "-B::2"].map(|line| asked("", line)), ["2:*:1", "1:4:*", "*:*:2"]);
        for line in ["-B0", "-B1:2:3:4", "-B4-2", "-Btwo"] {
            assert!(read(Front::Sbatch, "", line).is_err(), "{line}");
        }
    }

    #[test]
    fn counts_of_sockets_and_cores_imply_tasks_as_in_slurm() {
        let tasks = |front, line| {
            let mut options = read(front, "", line).unwrap();
            options.imply_tasks();
            options.resources.tasks
        };
        assert_eq!(tasks(Front::Sbatch, "-B2:2 -N2"), Some(8));
        assert_eq!(tasks(Front::Sbatch, "--sockets-per-node=2"), None);
        assert_eq!(tasks(Front::Sbatch, "-B2:2 --ntasks-per-node=1"), None);
        assert_eq!([tasks(Front::Srun, "-N1 -B2:2"), tasks(Front::Srun, "-N1 -B2:2:2")], [None, Some(8)]);
    }

    #[test]
    fn cores_or_threads_are_specialised_but_not_both() {
        let hardware = read(Front::Sbatch, "#SBATCH -S2", "--thread-spec=1").unwrap().resources.hardware;
        assert_eq!((hardware.specialised_cores, hardware.specialised_threads), (None, Some(1)));
        assert!(read(Front::Sbatch, "", "-S2 --thread-spec=1").unwrap_err().contains("mutually exclusive"));
    }
}
