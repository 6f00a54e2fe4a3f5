//! A batch job's files on its node: the inputs before the script starts, and the outputs after it has been reported.
//!
//! Each takes as long as the cluster does, so it has a thread, and the loop goes on hearing compute meanwhile. Neither
//! thread is there while tasks are started. If `step` is dismissed, they end with it.

mod cache;
pub mod courier;
mod log;

use std::fs;
use std::io::{self, PipeReader};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use model::environment::Environment;
use model::transfer::Mode;
use model::{BlobId, Job, StepId, Text};
use transfer::content::Sink;
use transfer::outputs::{self, Survey};
use transfer::plan::Task;
use transfer::spool::{self, Spool};
use transfer::{Error, Faults, failed_to};
use wire::client::Client;
use wire::{Go, Invitation, OutputReport, file_reply, file_request};

use crate::Site;

/// Between tries at a spool that is full.
const STALL: Duration = Duration::from_secs(1);

/// The inputs, on their way.
pub struct Arrival {
    /// At its end once they are here.
    pub done: PipeReader,
    thread: JoinHandle<Result<Arrived, Error>>,
}

pub struct Arrived {
    /// As this task is to run on this node.
    pub go: Go,
    pub executable: Option<PathBuf>,
    /// Nothing where the job runs among the submit host's own files.
    pub scratch: Option<Scratch>,
}

pub struct Scratch {
    task: Task,
    folder: PathBuf,
    before: Survey,
    /// The files that take standard output and error. They lie beside the folder, so they are not among its new files.
    streams: [Option<PathBuf>; 2],
    gateway: PathBuf,
}

/// It waits for ever: the controller says when a job's time is up.
fn client(gateway: &Path) -> Client {
    Client::at(gateway).with_patience(None)
}

pub fn has_plan(go: &Go) -> bool {
    go.step.id == StepId::BATCH && go.job.spec.transfer.is_some()
}

impl Arrival {
    pub fn begin(go: Go, site: &Site, invitation: Invitation) -> io::Result<Self> {
        let ((done, working), folder) = (io::pipe()?, site.folder.clone());
        let thread = thread::Builder::new().spawn(move || {
            let _working = working;
            arrive(go, &folder, invitation)
        })?;
        Ok(Self { done, thread })
    }

    /// The error is for the job's record.
    pub fn finish(self) -> Result<Arrived, String> {
        let arrived = self.thread.join().map_err(|_| "the transfer of the job's files broke down")?;
        arrived.map_err(|error| format!("the job's files could not be fetched: {error}"))
    }
}

/// A pattern that stands for just this path.
fn literally(path: &Path) -> Text {
    Text(Text::from(path).0.split(|byte| *byte == b'%').collect::<Vec<_>>().join(&b"%%"[..]))
}

fn arrive(mut go: Go, own: &Path, invitation: Invitation) -> Result<Arrived, Error> {
    let gateway = go.gateway_socket.as_path().to_owned();
    let mut inputs = cache::Cached::new(Spool::inputs(client(&gateway), &go.job), invitation);
    let task = Task::load(&mut inputs, &go.job)?;
    let travels = go.job.spec.transfer.as_ref().is_some_and(|transfer| match transfer.mode() {
        Mode::Always => true,
        Mode::IfNeeded => transfer.domain != go.filesystem_domain(),
        Mode::Never => false,
    });
    go.job = task.job.clone();
    let spec = &mut go.job.spec;
    let mut executable = task.files.executable.as_ref().map(|path| spec.work_dir.as_path().join(path.as_path()));
    let mut environment = Environment::from_bytes(&task.files.environment);
    let mut scratch = None;
    if travels {
        let folder = own.join("scratch");
        let folder =
            fs::create_dir(&folder).and_then(|()| folder.canonicalize()).map_err(failed_to("make", &folder))?;
        task.fetch(&mut inputs, &folder)?;
        executable = task.files.executable_input.as_ref().map(|name| folder.join(name.as_path())).or(executable);
        // By a name of our own, as a pattern cannot spell every name.
        let stdin = own.join("stdin");
        let link = |name: &Text| std::os::unix::fs::symlink(folder.join(name.as_path()), &stdin);
        let linked = task.files.stdin_input.as_ref().map(link).transpose().map_err(failed_to("make", &stdin))?;
        let [output, errors] = task.streams();
        let (is_one, stdout) = (output == errors, output.map(|_| own.join("stdout")));
        let streams = [stdout, errors.filter(|_| !is_one).map(|_| own.join("stderr"))];
        let pattern = |path: Option<&PathBuf>| Some(path.map_or("/dev/null".into(), |path| literally(path)));
        spec.stdin = pattern(linked.map(|()| &stdin));
        (spec.stdout, spec.stderr) = (pattern(streams[0].as_ref()), pattern(streams[usize::from(!is_one)].as_ref()));
        let home = std::mem::replace(&mut spec.work_dir, folder.as_path().into());
        spec.submit_dir.get_or_insert(home);
        ["STOKEHOLD_SCRATCH", "_CONDOR_SCRATCH_DIR"].iter().for_each(|name| environment.set(name, folder.as_path()));
        scratch = Some(Scratch { before: Survey::of(&folder)?, task, folder, streams, gateway });
    }
    environment.lay_over(Environment::from_bytes(&go.parcel.environment));
    go.parcel.environment = environment.to_bytes();
    Ok(Arrived { go, executable, scratch })
}

impl Scratch {
    /// No task is left. The controller hears the rest through the gateway, and then has this process dismissed.
    pub fn send(self) -> io::Result<()> {
        let send = move || {
            let spool = Spool::outputs(client(&self.gateway), &self.task.job);
            let (mut sink, mut faults) = (Patient { spool, job: &self.task.job }, Faults::default());
            let root =
                outputs::collect(&mut sink, &self.task, (&self.folder, &self.before), &self.streams, &mut faults);
            let fault = root.as_ref().err().map(Error::to_string).or(faults.summary()).map(Text::from);
            let report = OutputReport { of: spool::attempt(&self.task.job), root: root.ok(), fault };
            let _ = sink.spool.ask(file_request::Kind::Sent(report));
        };
        thread::Builder::new().spawn(send).map(drop)
    }
}

/// Waits for room, for as long as the controller advises.
struct Patient<'a> {
    spool: Spool,
    job: &'a Job,
}

impl Sink for Patient<'_> {
    fn put(&mut self, chunk: &[u8]) -> Result<BlobId, Error> {
        loop {
            let error = match self.spool.put(chunk) {
                Err(error) if error.is_full() => error,
                outcome => return outcome,
            };
            let report =
                OutputReport { of: spool::attempt(self.job), root: None, fault: Some(error.to_string().into()) };
            if self.spool.ask(file_request::Kind::Stalled(report))? != file_reply::Kind::Waits(true) {
                return Err(error);
            }
            thread::sleep(STALL);
        }
    }
}
