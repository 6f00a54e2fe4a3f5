//! What sbatch, srun and salloc share: one table of options, and the way from those options to a job.

pub mod allocation;
pub mod binding;
pub mod context;
mod devices;
mod directives;
mod export;
mod foreign;
mod hostfile;
pub mod job;
mod lists;
pub mod options;
pub mod reader;
mod resources;
pub mod script;
pub mod table;
pub mod transfer_options;
pub mod values;
pub mod watch;
pub mod words;

use crate::Error;

/// The command that is asking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Front {
    #[default]
    Sbatch,
    Srun,
    Salloc,
}

/// How Slurm ends on an option that it cannot read.
const BAD_OPTION: u8 = 255;

impl Front {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sbatch => "sbatch",
            Self::Srun => "srun",
            Self::Salloc => "salloc",
        }
    }

    /// Gives the command's own failures Slurm's opening words and exit statuses.
    pub fn conclude(self, result: Result<u8, Error>) -> Result<u8, Error> {
        let opening = match self {
            Self::Sbatch => "Batch job submission failed",
            Self::Srun => "Unable to allocate resources",
            Self::Salloc => "Job submit/allocate failed",
        };
        let message = match result {
            Err(usage @ Error::Usage(_)) => {
                usage.report(self.name());
                return Ok(BAD_OPTION);
            }
            Err(Error::Cluster(cause)) => format!("{opening}: {cause}"),
            Err(Error::Failed { message, status: 1 }) => message,
            other => return other,
        };
        Err(Error::Failed { message, status: status_from("SLURM_EXIT_ERROR") })
    }
}

/// Scripts set such a variable to tell the command's own failure from their program's.
pub fn status_from(variable: &str) -> u8 {
    std::env::var(variable).ok().and_then(|status| status.parse().ok()).filter(|&status| status != 0).unwrap_or(1)
}
