//! The part of a step that runs on this node: its tasks, and the folder, files, variables and limits that they get.

mod bindings;
mod environment;
mod epilog;
mod limits;
mod spawn;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use launch::Launch;
use launch::stream::{OpenMode, Route};
use model::grammar::pattern::{self, PatternValues};
use model::{Invocation, NodeAllocation, StepId, Text};
use proto::Message;
use rustix::fs::Mode;

pub use epilog::TaskEpilog;
pub use spawn::{SpawnedTask, TaskConnections, TaskSetup};

use crate::error::{Doing, Error};
use crate::files::{self, Files};
use crate::paths::StepPaths;

pub struct LocalStep {
    pub launch: Launch,
    pub invocation: Invocation,
    /// This node's position in the step.
    node_index: usize,
    /// The step's, on this node.
    pub allocation: NodeAllocation,
    /// Of the tasks here. A batch step has one. A task's position in this list is its local id.
    pub ranks: Vec<u32>,
    pub paths: StepPaths,
}

impl LocalStep {
    pub fn new(launch: Launch, paths: &StepPaths) -> Result<Self, Error> {
        let invocation = Invocation::decode(&launch.payload.invocation);
        let mut invocation = invocation.map_err(|_| Error::Description("its options cannot be read"))?;
        invocation.fill(&launch.defaults, launch.step.id == StepId::BATCH);
        let node_index = launch.step.world().node_names().position(|node| node == launch.node);
        let placed = node_index.zip(launch.step.allocation.on(&launch.node).cloned());
        let (node_index, allocation) = placed.ok_or(Error::Description("it has no allocation on this node"))?;
        let ranks = if launch.step.id == StepId::BATCH { vec![0] } else { allocation.tasks.iter().collect() };
        Ok(Self { launch, invocation, node_index, allocation, ranks, paths: paths.clone() })
    }

    pub fn is_batch(&self) -> bool {
        self.launch.step.id == StepId::BATCH
    }

    /// `7.0`
    pub fn name(&self) -> String {
        format!("{}.{}", self.launch.job.id, self.launch.step.id)
    }

    /// On all of the step's nodes, in all of its components.
    pub fn task_count(&self) -> u32 {
        self.launch.step.world().task_count()
    }

    /// Of a numbered step's standard input, output and error.
    pub fn routes(&self) -> [Route<'_>; 3] {
        Route::of_streams(&self.invocation, self.task_count())
    }

    fn work_dir(&self) -> &Path {
        match &self.invocation.work_dir {
            Some(own) if !self.is_batch() => own.as_path(),
            _ => self.launch.job.spec.options.work_dir.as_path(),
        }
    }

    /// The file that a pattern such as `--output`'s names for a task.
    pub fn path(&self, pattern: &Text, rank: u32) -> PathBuf {
        let values = PatternValues {
            user: self.invocation.user_name.as_bytes(),
            node: Some(&self.launch.node),
            node_index: self.node_index as u32,
            step: self.launch.step.id,
            rank,
        };
        self.work_dir().join(pattern::expand(pattern, &self.launch.job, &values).as_path())
    }

    /// What a batch step runs. Call it before [`LocalStep::enter_work_dir`], so that the job's umask cannot spoil it.
    pub fn write_script(&self) -> Result<Option<PathBuf>, Error> {
        if !self.is_batch() {
            return Ok(None);
        }
        if let Some(executable) = &self.paths.executable {
            return Ok(Some(executable.clone()));
        }
        files::write_script(&self.paths.folder, self.launch.payload.script.as_deref().unwrap_or_default()).map(Some)
    }

    /// Takes on the job's umask and folder, for the files and tasks to come.
    pub fn enter_work_dir(&self) -> Result<(), Error> {
        rustix::process::umask(Mode::from_bits_truncate(self.invocation.umask));
        let entered = std::env::set_current_dir(self.work_dir());
        entered.doing(format_args!("enter the working folder {}", Text::from(self.work_dir())))
    }

    /// A batch script's standard input, output and error.
    pub fn open_batch_streams(&self, files: &mut Files) -> Result<[Rc<File>; 3], Error> {
        let input = match &self.launch.job.spec.options.stdin {
            Some(pattern) if !is_none(pattern) => files::input(&self.path(pattern, 0))?,
            _ => files.null()?,
        };
        let output = self.open_batch_output(&self.launch.job.stdout_pattern(), files)?;
        Ok([input, output, self.open_batch_errors(files)?])
    }

    pub fn open_batch_errors(&self, files: &mut Files) -> Result<Rc<File>, Error> {
        let job = &self.launch.job;
        let pattern = job.spec.options.stderr.clone().unwrap_or_else(|| job.stdout_pattern());
        self.open_batch_output(&pattern, files)
    }

    fn open_batch_output(&self, pattern: &Text, files: &mut Files) -> Result<Rc<File>, Error> {
        if is_none(pattern) { files.null() } else { self.open_output(pattern, 0, files) }
    }

    /// A working folder that is missing is not made along with the output's, or the next job would run in it.
    pub fn open_output(&self, pattern: &Text, rank: u32, files: &mut Files) -> Result<Rc<File>, Error> {
        let path = self.path(pattern, rank);
        if path.starts_with(self.work_dir()) {
            self.work_dir().metadata().doing(format_args!("open the output file {}", Text::from(path.as_path())))?;
        }
        files.output(OpenMode::of(self.invocation.append, &self.launch.job, pattern), path)
    }
}

fn is_none(pattern: &Text) -> bool {
    pattern.0.eq_ignore_ascii_case(b"none")
}
