//! `stokehold backup`, `restore`, `recover` and `migrate`. The daemons' executable does the work, as it has the SQL.
//!
//! The file is opened here, and its bytes go through a pipe: in the snap, that executable can reach no file of the
//! host's.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use clap::{Args, Subcommand, ValueEnum};
use model::Text;

use crate::{Error, Failure};

/// Why a backup was not made or restored.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("a backup is not text; name a file, or redirect the output")]
    ToTerminal,
    #[error("{path} is missing")]
    DaemonMissing { path: Text },
    #[error("the snap is not installed; name the daemons' folder with --state")]
    SnapMissing,
    #[error("cannot write the backup: {cause}")]
    StreamUnwritable { cause: io::Error },
    #[error("cannot read the backup: {cause}")]
    StreamUnreadable { cause: io::Error },
    #[error("it was cut short ({status})")]
    CutShort { status: std::process::ExitStatus },
    #[error("cannot write {path}: it is not a plain file; for a pipe or a device, use `-`")]
    NotPlainFile { path: Text },
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: Text, cause: io::Error },
    #[error("cannot write {path}: {cause}")]
    Unwritable { path: Text, cause: io::Error },
    #[error("cannot run {path}: {cause}")]
    NotRun { path: Text, cause: io::Error },
}

impl Failure for BackupError {}

/// In place of a file: standard input or output.
pub const STREAM: &str = "-";

#[derive(Subcommand)]
pub enum Verb {
    /// Copy the journal, the spool, the accounts, the settings and the CA's private key to a file, while the cluster
    /// runs
    Backup {
        /// It is replaced only once the copy is whole; `-` is standard output
        file: PathBuf,
        #[command(flatten)]
        host: Host,
    },
    /// Fill the databases from a backup, and on a new host take its CA and settings too, while the controllers and dbd
    /// are stopped
    Restore {
        /// `-` is standard input
        file: PathBuf,
        #[command(flatten)]
        host: Host,
        #[command(flatten)]
        manner: RestoreOptions,
    },
    /// Go on from what is left of a journal that is damaged or has lost commits, while the controllers are stopped
    Recover {
        #[command(flatten)]
        host: Host,
        /// The next job's id, in place of a million past the highest that is known
        #[arg(long, value_name = "ID", value_parser = clap::value_parser!(u64).range(1..=1 << 48))]
        first_job_id: Option<u64>,
    },
    /// Move the SQLite files to the servers that controller.database and dbd.database name
    Migrate {
        #[command(flatten)]
        host: Host,
        /// Overwrite what the servers hold
        #[arg(long)]
        replace: bool,
    },
}

#[derive(Args)]
pub struct Host {
    /// Only one of the two; the spool, the CA and the settings go with the journal
    #[arg(long, value_name = "PART")]
    pub only: Option<Part>,
    /// Without the snap: the folder that holds the daemons' own, `controller` and `dbd`
    #[arg(long, value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// With --state: the daemons' YAML file of settings, or their folder of them
    #[arg(long, value_name = "PATH", requires = "state")]
    pub config: Option<PathBuf>,
    /// A setting that overrides the host's
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args)]
pub struct RestoreOptions {
    /// Overwrite what the databases hold
    #[arg(long)]
    pub replace: bool,
    /// No controller has run since the backup, so leave the jobs and their ids as they are
    #[arg(long)]
    pub as_is: bool,
    /// The next job's id, in place of a million past the highest that is known
    #[arg(long, value_name = "ID", value_parser = clap::value_parser!(u64).range(1..=1 << 48))]
    pub first_job_id: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    Journal,
    Accounts,
}

impl Verb {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Backup { .. } => "backup",
            Self::Restore { .. } => "restore",
            Self::Recover { .. } => "recover",
            Self::Migrate { .. } => "migrate",
        }
    }

    pub fn host(&self) -> &Host {
        let (Self::Backup { host, .. }
        | Self::Restore { host, .. }
        | Self::Recover { host, .. }
        | Self::Migrate { host, .. }) = self;
        host
    }

    /// The same command, with a pipe for its file.
    fn words(&self, state: Option<&Path>) -> Vec<OsString> {
        let mut words = vec![self.name().to_owned()];
        let Host { only, config, set, .. } = self.host();
        match self {
            Self::Backup { .. } => words.push(STREAM.into()),
            Self::Restore { manner: RestoreOptions { replace, as_is, first_job_id }, .. } => {
                words.push(STREAM.into());
                words.extend(replace.then(|| "--replace".into()));
                words.extend(as_is.then(|| "--as-is".into()));
                words.extend(first_job_id.map(|id| format!("--first-job-id={id}")));
            }
            Self::Recover { first_job_id, .. } => words.extend(first_job_id.map(|id| format!("--first-job-id={id}"))),
            Self::Migrate { replace, .. } => words.extend(replace.then(|| "--replace".into())),
        }
        words.extend(only.and_then(|part| part.to_possible_value()).map(|part| format!("--only={}", part.get_name())));
        words.extend(set.iter().map(|assignment| format!("--set={assignment}")));
        let paths = [("--state", state), ("--config", config.as_deref())];
        let paths = paths.into_iter().filter_map(|(option, path)| Some([option.into(), path?.into()])).flatten();
        words.into_iter().map(OsString::from).chain(paths).collect()
    }
}

pub fn main(verb: &Verb) -> Result<u8, Error> {
    let mut command = worker(verb)?;
    match verb {
        Verb::Backup { file, .. } if file == Path::new(STREAM) => {
            if io::stdout().is_terminal() {
                return Err(BackupError::ToTerminal.into());
            }
            receive(&mut command, &mut io::stdout().lock())
        }
        Verb::Backup { file, .. } => save(&mut command, file),
        Verb::Restore { file, .. } if file == Path::new(STREAM) => send(&mut command, &mut io::stdin().lock()),
        Verb::Restore { file, .. } => send(
            &mut command,
            &mut File::open(file)
                .map_err(|cause| Error::from(BackupError::Unreadable { path: file.as_path().into(), cause }))?,
        ),
        Verb::Recover { .. } | Verb::Migrate { .. } => finish(start(&mut command)?),
    }
}

/// The daemons' executable: beside this one, as in a dev cluster, or else the strict snap's, within its confinement.
fn worker(verb: &Verb) -> Result<Command, Error> {
    let dev = api::gateway_socket().ancestors().nth(2).map(|folder| folder.join("state"));
    let state = verb.host().state.clone().or(dev.filter(|state| state.join("dev.lock").exists()));
    let beside = std::env::current_exe()?.with_file_name("stokehold-daemon");
    let mut command = match beside.exists().then_some(&beside) {
        Some(path) if state.is_some() || super::confinement::is_confined() => Command::new(path),
        None if state.is_some() => return Err(BackupError::DaemonMissing { path: beside.into() }.into()),
        _ if Path::new(config::snap::COMMON).exists() => {
            let mut snap = Command::new("snap");
            snap.args(["run", "stokehold"]).env_remove(api::SOCKET_VARIABLE);
            snap
        }
        _ => return Err(BackupError::SnapMissing.into()),
    };
    command.args(verb.words(state.as_deref()));
    Ok(command)
}

fn save(command: &mut Command, path: &Path) -> Result<u8, Error> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(BackupError::NotPlainFile { path: path.into() }.into());
    }
    let partial = path.with_added_extension(format!("{}.part", std::process::id()));
    // It has the CA's key, and every user's scripts, environments and files.
    let file = File::options().write(true).create_new(true).mode(0o600).open(&partial);
    let mut file = file.map_err(|cause| Error::from(BackupError::Unwritable { path: path.into(), cause }))?;
    let outcome = receive(command, &mut file).and_then(|status| {
        let folder = std::path::absolute(path)?.with_file_name("");
        let keep =
            || file.sync_all().and_then(|()| fs::rename(&partial, path)).and_then(|()| File::open(folder)?.sync_all());
        if status == 0 {
            keep().map(|()| 0).map_err(|cause| Error::from(BackupError::Unwritable { path: path.into(), cause }))
        } else {
            Ok(status)
        }
    });
    let _ = fs::remove_file(&partial);
    outcome
}

fn receive(command: &mut Command, to: &mut dyn Write) -> Result<u8, Error> {
    let mut child = start(command.stdout(Stdio::piped()))?;
    let copied = child.stdout.take().map(|mut from| io::copy(&mut from, to).and_then(|_| to.flush()));
    let status = finish(child);
    copied.transpose().map_err(|error| BackupError::StreamUnwritable { cause: error })?;
    status
}

fn send(command: &mut Command, from: &mut dyn Read) -> Result<u8, Error> {
    let mut child = start(command.stdin(Stdio::piped()))?;
    let copied = child.stdin.take().map(|mut to| io::copy(from, &mut to));
    let status = finish(child);
    match copied {
        // One that stopped reading has said why.
        Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(BackupError::StreamUnreadable { cause: error }.into())
        }
        _ => status,
    }
}

fn start(command: &mut Command) -> Result<Child, Error> {
    command.spawn().map_err(|cause| Error::from(BackupError::NotRun { path: command.get_program().into(), cause }))
}

fn finish(mut child: Child) -> Result<u8, Error> {
    let status = child.wait()?;
    status.code().map(|code| code as u8).ok_or_else(|| Error::from(BackupError::CutShort { status }))
}
