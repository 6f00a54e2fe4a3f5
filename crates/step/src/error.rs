//! Why a step could not run. The words end up in the job's record and in its error output.

use std::fmt::Display;
use std::io;

use model::Text;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this program is started by the helper, once for each step; use sbatch or srun")]
    NotInvited,
    #[error("cannot {action}: {}", plainly(source))]
    System { action: String, source: io::Error },
    #[error("cannot write the script to {path}: {}", plainly(source))]
    Script { path: Text, source: io::Error },
    #[error("execve(): {path}: {}", plainly(source))]
    Exec { path: Text, source: io::Error },
    #[error("cannot run {interpreter}, the interpreter on the first line of {script}: {}", plainly(source))]
    Interpreter { interpreter: Text, script: Text, source: io::Error },
    #[error("the step's description is not whole: {0}")]
    Description(&'static str),
    #[error("{0}")]
    Binding(String),
    #[error("cannot serve PMIx: {0}")]
    Pmix(String),
    #[error("{}", plainly(.0))]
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

/// As `strerror` has it.
fn plainly(error: &io::Error) -> String {
    let shown = error.to_string();
    shown.split_once(" (os error").map_or(shown.as_str(), |(words, _)| words).to_owned()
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
