//! A job's plan, as one of its tasks sees it.

use std::path::PathBuf;

use launch::stream::OpenMode;
use model::grammar::pattern::{self, PatternValues};
use model::{JobContext, JobIdentity, StepId, Text};

use crate::content::{self, Source};
use crate::paths::RequestedOutputs;
use crate::unpack::{self, Durability};
use crate::{Error, FileList, FilePlan, Remap, TaskFiles, TaskList};

pub struct Plan {
    whole: FilePlan,
    /// The page that was read last.
    page: Option<(usize, TaskList)>,
}

pub struct Task {
    /// With the folder, arguments and streams that the plan gives this task.
    pub job: JobContext,
    pub files: TaskFiles,
    pub append: Option<bool>,
    user_name: Text,
}

impl Plan {
    pub fn load(inputs: &mut dyn Source, job: &JobContext) -> Result<Self, Error> {
        let transfer = job.spec.options.transfer.as_ref().ok_or(Error::Damaged("the job has no plan"))?;
        Ok(Self { whole: content::load_root(inputs, &transfer.plan)?, page: None })
    }

    pub fn umask(&self) -> u32 {
        self.whole.umask
    }

    /// `job` is a job, or one task of an array.
    pub fn task(&mut self, inputs: &mut dyn Source, job: &JobContext) -> Result<Task, Error> {
        let index = job.task().unwrap_or(0);
        let mut files = if self.whole.pages.is_empty() {
            self.whole.common.clone()
        } else {
            self.find_in_pages(inputs, index)?.ok_or(Error::Damaged("the plan lacks this task"))?
        };
        let mut job = job.clone();
        override_options(&mut job, &files);
        if job.spec.options.condor {
            let cluster = job.family().0;
            for word in &mut job.spec.options.arguments {
                word.0 = model::condor::fill(&word.0, cluster, index);
            }
            files.environment = model::condor::fill(&files.environment, cluster, index);
        }
        let append = (self.whole.append || self.whole.truncate).then_some(self.whole.append);
        Ok(Task { job, files, append, user_name: self.whole.user_name.clone() })
    }

    fn find_in_pages(&mut self, inputs: &mut dyn Source, index: u32) -> Result<Option<TaskFiles>, Error> {
        let Some(at) = self.whole.pages.iter().rposition(|page| page.first <= index) else { return Ok(None) };
        let page = match self.page.take().filter(|(read, _)| *read == at) {
            Some((_, page)) => page,
            None => content::load_message(inputs, &self.whole.pages[at].tasks)?,
        };
        Ok(self.page.insert((at, page)).1.tasks.iter().find(|task| task.index == index).cloned())
    }
}

fn override_options(job: &mut JobContext, files: &TaskFiles) {
    let options = &mut job.spec.options;
    if let Some(folder) = &files.work_dir {
        options.work_dir = folder.clone();
    }
    if let Some(arguments) = &files.arguments {
        options.arguments = arguments.words.clone();
    }
    options.stdin = files.stdin.clone().or(options.stdin.take());
    options.stdout = files.stdout.clone().or(options.stdout.take());
    options.stderr = files.stderr.clone().or(options.stderr.take());
}

/// Nothing is read from this, and nothing need be kept of what is written to it.
pub fn is_null(pattern: &Text) -> bool {
    pattern.as_bytes() == b"/dev/null" || pattern.0.eq_ignore_ascii_case(b"none")
}

impl Task {
    pub fn load(inputs: &mut dyn Source, job: &JobContext) -> Result<Self, Error> {
        Plan::load(inputs, job)?.task(inputs, job)
    }

    pub fn expand(&self, text: &Text) -> Text {
        let user = self.user_name.as_bytes();
        let node = self.job.allocation.node_names().next();
        pattern::expand(text, &self.job, &PatternValues { user, node, node_index: 0, step: StepId::BATCH, rank: 0 })
    }

    /// On the submit host.
    pub fn path(&self, pattern: &Text) -> PathBuf {
        self.job.spec.options.work_dir.as_path().join(self.expand(pattern).as_path())
    }

    /// Where standard output and error go on the submit host, if anywhere. They may be the same.
    pub fn streams(&self) -> [Option<PathBuf>; 2] {
        self.stream_patterns().map(|pattern| (!is_null(&pattern)).then(|| self.path(&pattern)))
    }

    /// For each of [`Task::streams`].
    pub fn open_modes(&self) -> [OpenMode; 2] {
        self.stream_patterns().map(|pattern| OpenMode::of(self.append, &self.job, &pattern))
    }

    fn stream_patterns(&self) -> [Text; 2] {
        let stdout = self.job.stdout_pattern();
        [stdout.clone(), self.job.spec.options.stderr.clone().unwrap_or(stdout)]
    }

    pub fn requested_outputs(&self) -> RequestedOutputs {
        let remap = |Remap { from, to }: &Remap| Remap { from: self.expand(from), to: self.expand(to) };
        RequestedOutputs {
            folder: self.job.spec.options.work_dir.as_path().to_owned(),
            listed: self.files.outputs.as_ref().map(|list| list.words.iter().map(|item| self.expand(item)).collect()),
            remaps: self.files.remaps.iter().map(remap).collect(),
        }
    }

    /// Writes the inputs to the scratch folder.
    pub fn fetch(&self, inputs: &mut dyn Source, scratch: &std::path::Path) -> Result<(), Error> {
        for input in &self.files.inputs {
            for mut entry in content::load_message::<FileList>(inputs, input)?.entries {
                if self.files.executable_input.as_ref() == Some(&entry.name) {
                    entry.mode |= 0o500;
                }
                unpack::beneath(inputs, scratch, &entry.name, &entry, Durability::Unsynced)?;
            }
        }
        Ok(())
    }
}
