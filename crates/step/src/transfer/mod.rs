//! A batch job's files on its node: the inputs before the script starts, and the outputs after it has been reported.
//!
//! Each takes as long as the cluster does, so it has a thread, and the loop goes on hearing compute meanwhile. Neither
//! thread is there while tasks are started. If `step` is dismissed, they end with it.

mod cache;
pub mod courier;
mod log;
mod scratch;

use std::io::{self, PipeReader};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use api::Client;
use launch::{Launch, StepCredentials};
use model::environment::Environment;
use model::{StepId, Text, TransferMode};
use transfer::plan::Task;
use transfer::spool::Spool;
use transfer::{Error, failed_to, landmark};

pub use scratch::Scratch;

use crate::Site;

/// The `filesystem-domain` of hosts that nobody has told whether they share their files.
const UNKNOWN_DOMAIN: &str = "auto";

/// The inputs, on their way.
pub struct Arrival {
    /// At its end once they are here.
    pub done: PipeReader,
    thread: JoinHandle<Result<Arrived, Error>>,
}

pub struct Arrived {
    /// As this task is to run on this node.
    pub go: Launch,
    pub executable: Option<PathBuf>,
    /// Nothing where the job runs among the submit host's own files.
    pub scratch: Option<Scratch>,
}

/// It waits for ever: the controller says when a job's time is up.
fn client(gateway: &Path) -> Client {
    Client::at(gateway).with_patience(None)
}

pub fn has_plan(go: &Launch) -> bool {
    go.step.id == StepId::BATCH && go.job.spec.options.transfer.is_some()
}

impl Arrival {
    pub fn begin(go: Launch, site: &Site, invitation: StepCredentials) -> io::Result<Self> {
        let ((done, working), folder) = (io::pipe()?, site.folder.clone());
        let thread = thread::Builder::new().spawn(move || {
            let _working = working;
            arrive(go, &folder, invitation)
        })?;
        Ok(Self { done, thread })
    }

    pub fn finish(self) -> Result<Arrived, Unfetched> {
        let broke_down =
            |_| Unfetched { cause: "the transfer of the job's files broke down".into(), lacks_room: false };
        self.thread.join().map_err(broke_down)?.map_err(|error| Unfetched {
            cause: format!("the job's files could not be fetched: {error}"),
            lacks_room: matches!(&error, Error::File { source, .. } if source.kind() == io::ErrorKind::StorageFull),
        })
    }
}

pub struct Unfetched {
    /// For the job's record.
    pub cause: String,
    pub lacks_room: bool,
}

/// A pattern that stands for just this path.
fn literally(path: &Path) -> Text {
    Text(Text::from(path).0.split(|byte| *byte == b'%').collect::<Vec<_>>().join(&b"%%"[..]))
}

/// Where it is in doubt the files travel, as the job then has its inputs either way.
fn shares_files(submit_domain: &str, own_domain: &str, task: &Task) -> bool {
    let landmarks = &task.files.folders;
    if submit_domain != own_domain {
        false
    } else if own_domain == UNKNOWN_DOMAIN {
        !landmarks.is_empty() && landmarks.iter().all(landmark::is_here)
    } else {
        task.job.spec.options.work_dir.as_path().is_dir() && landmarks.iter().all(|it| it.path.as_path().is_dir())
    }
}

fn arrive(mut go: Launch, own: &Path, invitation: StepCredentials) -> Result<Arrived, Error> {
    let gateway = go.gateway_socket.as_path().to_owned();
    let mut inputs = cache::Cached::new(Spool::inputs(client(&gateway), &go.job), invitation);
    let task = Task::load(&mut inputs, &go.job)?;
    let travels = go.job.spec.options.transfer.as_ref().is_some_and(|transfer| match transfer.mode {
        TransferMode::Always => true,
        TransferMode::IfNeeded => {
            !shares_files(&transfer.domain, go.filesystem_domain.as_deref().unwrap_or_default(), &task)
        }
        TransferMode::Never => false,
    });
    let assigned = std::mem::replace(&mut go.job, task.job.clone());
    let spec = &mut go.job.spec;
    let mut executable =
        task.files.executable.as_ref().map(|path| spec.options.work_dir.as_path().join(path.as_path()));
    let mut environment = Environment::from_bytes(&task.files.environment);
    let mut scratch = None;
    if travels {
        let folder = Scratch::make_folder(own)?;
        task.fetch(&mut inputs, &folder)?;
        executable = task.files.executable_input.as_ref().map(|name| folder.join(name.as_path())).or(executable);
        // By a name of our own, as a pattern cannot spell every name.
        let stdin = own.join("stdin");
        let link = |name: &Text| std::os::unix::fs::symlink(folder.join(name.as_path()), &stdin);
        let linked = task.files.stdin_input.as_ref().map(link).transpose().map_err(failed_to("make", &stdin))?;
        let [output, errors] = task.streams();
        let is_one = output == errors;
        let streams = &scratch.insert(Scratch::new(own, assigned, task, gateway)?).streams;
        let pattern = |path: Option<&PathBuf>| Some(path.map_or("/dev/null".into(), |path| literally(path)));
        spec.options.stdin = pattern(linked.map(|()| &stdin));
        (spec.options.stdout, spec.options.stderr) =
            (pattern(streams[0].as_ref()), pattern(streams[usize::from(!is_one)].as_ref()));
        let home = std::mem::replace(&mut spec.options.work_dir, folder.as_path().into());
        spec.options.submit_dir.get_or_insert(home);
        ["STOKEHOLD_SCRATCH", "_CONDOR_SCRATCH_DIR"].iter().for_each(|name| environment.set(name, folder.as_path()));
    }
    environment.lay_over(Environment::from_bytes(&go.payload.environment));
    go.payload.environment = environment.to_bytes();
    Ok(Arrived { go, executable, scratch })
}
