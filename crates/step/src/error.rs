//! Why a step could not run. The words end up in the job's record and in its error output.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitStatus;

use model::{IndexSet, Text};
use transfer::strerror;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this program is started by the helper, once for each step; use sbatch or srun")]
    NotFromHelper,
    #[error("cannot {action}: {}", strerror(source))]
    System { action: String, source: io::Error },
    #[error("cannot write the script to {path}: {}", strerror(source))]
    Script { path: Text, source: io::Error },
    #[error("execve(): {path}: {}", strerror(source))]
    Exec { path: Text, source: io::Error },
    #[error("cannot run {interpreter}, the interpreter on the first line of {script}: {}", strerror(source))]
    Interpreter { interpreter: Text, script: Text, source: io::Error },
    #[error("the step's description is not whole: {0}")]
    Description(&'static str),
    #[error("--cpu-bind puts a task on {asked}, but the step's CPUs on {node} are {available}")]
    Binding { asked: IndexSet, node: String, available: IndexSet },
    #[error("compute.hardware-root is for dev mode only")]
    MadeUpMachine,
    #[error("--cpu-bind puts a task in NUMA domain {asked}, but the step's CPUs on {node} are in {available}")]
    DomainBinding { asked: IndexSet, node: String, available: IndexSet },
    #[error("--mem-bind puts a task's memory in NUMA domain {asked}, but those of {node} are {available}")]
    MemoryBinding { asked: IndexSet, node: String, available: IndexSet },
    #[error("cannot make the container on {node}: {cause}")]
    Container { node: String, cause: String },
    #[error("{name} {program} failed ({status}), so the task is not run")]
    TaskProlog { name: &'static str, program: Text, status: ExitStatus },
    #[error("{name} {program} printed more than the limit of {mebibytes} MiB")]
    TaskPrologOutput { name: &'static str, program: Text, mebibytes: usize },
    #[error("cannot serve PMIx: {0}")]
    Pmix(String),
    #[error("{}", strerror(.0))]
    Io(#[from] io::Error),
}

impl Error {
    /// Whether it looks like the node's doing rather than the user's. Compute decides.
    pub fn blames_the_node(&self) -> bool {
        match self {
            Self::Script { .. } => true,
            Self::System { source, .. } | Self::Exec { source, .. } | Self::Io(source) => {
                matches!(source.raw_os_error(), Some(libc::EAGAIN | libc::EMFILE | libc::ENFILE | libc::ENOMEM))
            }
            _ => false,
        }
    }
}

pub trait Doing<T> {
    /// `action` follows "cannot".
    fn doing(self, action: impl Display) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T, Error> {
        self.map_err(|source| Error::System { action: action.to_string(), source: source.into() })
    }
}

/// In one write, as other processes share the stream and would otherwise get into the middle of the line.
pub fn say(program: &str, error: &Error) {
    let _ = io::stderr().write_all(format!("{program}: error: {error}\n").as_bytes());
}
