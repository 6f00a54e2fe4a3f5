//! Reads a batch job's plan and, if its files are to travel, fetches its inputs into a scratch folder.

use std::io::{self, PipeReader};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use launch::{Launch, StepCredentials};
use model::environment::Environment;
use model::{JobContext, StepId, Text, TransferMode};
use transfer::plan::Task;
use transfer::spool::Spool;
use transfer::{Error, failed_to, shared_folder};

use super::cache::CachedSpool;
use super::{Scratch, client};
use crate::paths::StepPaths;

/// The `filesystem-domain` of hosts that nobody has told whether they share their files.
const UNKNOWN_DOMAIN: &str = "auto";

/// The inputs, on their way.
pub struct InputFetch {
    /// At its end once they are here.
    pub done: PipeReader,
    thread: JoinHandle<Result<Fetched, Error>>,
}

pub struct Fetched {
    /// As this task is to run on this node.
    pub launch: Launch,
    pub executable: Option<PathBuf>,
    /// Nothing where the job runs among the submit host's own files.
    pub scratch: Option<Scratch>,
}

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("the job's files could not be fetched: {0}")]
    Transfer(#[from] Error),
    #[error("the transfer of the job's files broke down")]
    Panicked,
}

impl FetchError {
    pub fn lacks_room(&self) -> bool {
        matches!(self, Self::Transfer(Error::File { source, .. }) if source.kind() == io::ErrorKind::StorageFull)
    }
}

pub fn has_plan(launch: &Launch) -> bool {
    launch.step.id == StepId::BATCH && launch.job.spec.options.transfer.is_some()
}

impl InputFetch {
    pub fn begin(launch: Launch, paths: &StepPaths, credentials: StepCredentials) -> io::Result<Self> {
        let (done, writer) = io::pipe()?;
        let step_folder = paths.folder.clone();
        let thread = thread::Builder::new().spawn(move || {
            let _closed_at_the_end = writer;
            fetch(launch, &step_folder, credentials)
        })?;
        Ok(Self { done, thread })
    }

    pub fn finish(self) -> Result<Fetched, FetchError> {
        Ok(self.thread.join().map_err(|_| FetchError::Panicked)??)
    }
}

fn fetch(mut launch: Launch, step_folder: &Path, credentials: StepCredentials) -> Result<Fetched, Error> {
    let gateway = launch.gateway_socket.as_path().to_owned();
    let mut inputs = CachedSpool::new(Spool::inputs(client(&gateway), &launch.job), credentials);
    let task = Task::load(&mut inputs, &launch.job)?;
    let assigned_job = std::mem::replace(&mut launch.job, task.job.clone());
    let work_dir = task.job.spec.options.work_dir.as_path();
    let mut executable = task.files.executable.as_ref().map(|path| work_dir.join(path.as_path()));
    let mut environment = Environment::from_bytes(&task.files.environment);
    let mut scratch = None;
    if do_files_travel(&task, launch.filesystem_domain.as_deref().unwrap_or_default()) {
        let folder = Scratch::make_folder(step_folder)?;
        task.fetch(&mut inputs, &folder)?;
        if let Some(name) = &task.files.executable_input {
            executable = Some(folder.join(name.as_path()));
        }
        let stdin = link_stdin(&task, &folder, step_folder)?;
        let made = Scratch::new(step_folder, assigned_job, task, gateway)?;
        move_to_scratch(&mut launch.job, &folder, stdin.as_deref(), &made);
        environment.set("STOKEHOLD_SCRATCH", folder.as_path());
        environment.set("_CONDOR_SCRATCH_DIR", folder.as_path());
        scratch = Some(made);
    }
    environment.lay_over(Environment::from_bytes(&launch.payload.environment));
    launch.payload.environment = environment.to_bytes();
    Ok(Fetched { launch, executable, scratch })
}

fn do_files_travel(task: &Task, own_domain: &str) -> bool {
    let Some(transfer) = &task.job.spec.options.transfer else { return false };
    match transfer.mode {
        TransferMode::Always => true,
        TransferMode::IfNeeded => !shares_files(&transfer.domain, own_domain, task),
        TransferMode::Never => false,
    }
}

/// Where it is in doubt the files travel, as the job then has its inputs either way.
fn shares_files(submit_domain: &str, own_domain: &str, task: &Task) -> bool {
    let folders = &task.files.folders;
    if submit_domain != own_domain {
        false
    } else if own_domain == UNKNOWN_DOMAIN {
        !folders.is_empty() && folders.iter().all(shared_folder::is_here)
    } else {
        let work_dir = &task.job.spec.options.work_dir;
        work_dir.as_path().is_dir() && folders.iter().all(|folder| folder.path.as_path().is_dir())
    }
}

/// Gives standard input a name of our own, as a pattern cannot spell every name.
fn link_stdin(task: &Task, scratch_folder: &Path, step_folder: &Path) -> Result<Option<PathBuf>, Error> {
    let Some(name) = &task.files.stdin_input else { return Ok(None) };
    let link = step_folder.join("stdin");
    std::os::unix::fs::symlink(scratch_folder.join(name.as_path()), &link).map_err(failed_to("make", &link))?;
    Ok(Some(link))
}

/// Has the job run in the scratch folder, with its streams in files on this node.
fn move_to_scratch(job: &mut JobContext, folder: &Path, stdin: Option<&Path>, scratch: &Scratch) {
    let options = &mut job.spec.options;
    options.stdin = Some(literal_pattern(stdin));
    options.stdout = Some(literal_pattern(scratch.stdout_file()));
    options.stderr = Some(literal_pattern(scratch.stderr_file()));
    let on_submit_host = std::mem::replace(&mut options.work_dir, folder.into());
    options.submit_dir.get_or_insert(on_submit_host);
}

/// A file name pattern that stands for just this path, or with none for `/dev/null`.
fn literal_pattern(path: Option<&Path>) -> Text {
    let Some(path) = path else { return "/dev/null".into() };
    Text(Text::from(path).0.split(|byte| *byte == b'%').collect::<Vec<_>>().join(&b"%%"[..]))
}
