//! Everything that the options can say.

use api::export::Export;
use model::{Container, IndexSet, Invocation, JobRequest, Resources, Signal, StepSpec, Text};

use super::Front;
use super::cores::Hint;
use super::devices::Named;
use crate::error::say;

#[derive(Debug, Default)]
pub struct Options {
    pub front: Front,
    /// Each without its resources.
    pub job: JobRequest,
    pub step: StepSpec,
    /// As given: [`Options::settle`] reconciles them with one another and with the next two fields.
    pub resources: Resources,
    pub devices: Vec<Named>,
    pub fewest_nodes: bool,
    /// Empty once another option has overruled them.
    pub hints: Vec<Hint>,
    /// `-B` was given.
    pub has_node_info: bool,
    pub invocation: Invocation,
    /// It joins the invocation in [`Options::settle`], if it names an image.
    pub container: Container,
    pub name: Option<Text>,
    pub chdir: Option<Text>,
    pub test_only: bool,
    pub rules: Option<String>,
    pub clusters: Option<String>,
    pub export: Option<Export>,
    pub export_file: Option<Text>,
    /// Absent for all of them.
    pub propagate: Option<Vec<&'static str>>,
    /// Kept as they were typed, for the job's steps to find in SLURM_CPU_BIND and its like.
    pub cpu_bind: Option<String>,
    pub memory_bind: Option<String>,
    pub gpu_bind: Option<String>,
    /// Seconds.
    pub immediate: Option<u32>,
    pub quiet: bool,
    pub verbose: bool,
    /// `--msg-timeout`
    pub patience: Option<std::time::Duration>,
    /// `--uid` and `--gid`
    pub submitter: super::identity::Identity,
    /// What sbatch and salloc are told about their job's steps: each variable, with its value.
    pub for_steps: Vec<(&'static str, Text)>,

    pub wrap: Option<Text>,
    pub parsable: bool,
    pub wait: bool,
    pub transfer: crate::submit::transfer_options::Asked,

    pub het_groups: Option<IndexSet>,
    pub whole: bool,
    pub multi_prog: bool,
    /// `--bcast`'s value, how to send the program, and the program once it has been found.
    pub broadcast_to: Option<Text>,
    pub sending: crate::broadcast::options::Sending,
    pub broadcast: Option<crate::broadcast::Source>,
    pub list_mpi: bool,
    pub prolog: Option<Text>,
    pub epilog: Option<Text>,

    pub bell: Option<bool>,
    /// The inner one is absent where no signal was named.
    pub kill_command: Option<Option<Signal>>,

    /// The option that last set the memory, among those of the source that is being read.
    pub memory_option: Option<&'static str>,
    /// The options that the source that is being read has given so far, by their first names.
    pub given: Vec<&'static str>,
    /// All that were given for this component itself, and the values of those that the next component takes over.
    pub own_options: Vec<&'static str>,
    pub passed_on: Vec<(&'static str, Text)>,
    /// Held back until `--quiet` has had its chance.
    pub warnings: Vec<String>,
}

impl Options {
    /// The start of the `#SBATCH` lines, the variables or the command line, each of which overrules what came before.
    pub fn begin_source(&mut self) {
        self.memory_option = None;
        self.given.clear();
    }

    /// Whether the source that is being read has given this option before.
    pub fn has_given(&self, long: &str) -> bool {
        self.given.contains(&long)
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        let warning = warning.into();
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// On standard error, unless `--quiet`.
    pub fn tell(&self, message: impl std::fmt::Display) {
        if !self.quiet {
            say(self.front.name(), message);
        }
    }

    pub fn tell_warnings(&mut self) {
        for warning in std::mem::take(&mut self.warnings) {
            self.tell(format_args!("warning: {warning}"));
        }
    }
}
