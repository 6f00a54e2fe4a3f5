//! Every command that the executable answers to: Slurm's, HTCondor's, and the verbs of `stokehold` itself.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::admin::{archive, audit, authority, backup, config, cost, members, output, prices, simulate, ssh, top};
use crate::command::Command;
use crate::{condor, slurm};

/// In alphabetical order.
pub const COMMANDS: &[&Command] = &[
    &condor::queue::HISTORY,
    &condor::orders::HOLD,
    &condor::queue::QUEUE,
    &condor::orders::RELEASE,
    &condor::orders::REMOVE,
    &condor::status::COMMAND,
    &condor::submit::COMMAND,
    &condor::log::WAIT,
    &slurm::sacct::COMMAND,
    &slurm::sacctmgr::COMMAND,
    &slurm::salloc::COMMAND,
    &slurm::sattach::COMMAND,
    &slurm::sbatch::COMMAND,
    &slurm::sbcast::COMMAND,
    &slurm::scancel::COMMAND,
    &slurm::scontrol::COMMAND,
    &slurm::scrontab::COMMAND,
    &slurm::sdiag::COMMAND,
    &slurm::sacct::seff::COMMAND,
    &slurm::sinfo::COMMAND,
    &slurm::sprio::COMMAND,
    &slurm::squeue::COMMAND,
    &slurm::sreport::COMMAND,
    &slurm::srun::COMMAND,
    &slurm::sshare::COMMAND,
    &slurm::sstat::COMMAND,
];

pub fn named(name: &OsStr) -> Option<&'static Command> {
    COMMANDS.iter().copied().find(|command| name == command.name)
}

/// An HPC workload manager that speaks Slurm's commands.
///
/// Each of those is also a command of this one: `stokehold sbatch job.sh`.
#[derive(Parser)]
#[command(name = "stokehold", version)]
pub struct Stokehold {
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Run a whole cluster on this machine, with no installation
    #[command(disable_help_flag = true)]
    Dev,
    /// Show roles, leader, nodes, queue and anything wrong; exit with 1 if something is
    Status {
        /// Leave no line out
        #[arg(long)]
        all: bool,
    },
    /// Watch the nodes, their use and the queue
    Top(top::Options),
    /// Print a slurm.conf as our settings, and list what does not carry over
    Import {
        /// The file, whose Include lines are followed
        #[arg(value_name = "SLURM.CONF")]
        file: PathBuf,
    },
    /// Say why a job waits, or how it ended
    Why {
        /// A job, an array or some of its tasks: 7, 7_3 or 7_[1-5] [default: yours that wait or have just failed]
        job: Option<model::Selector>,
    },
    /// Print a batch job's output, whichever node has it
    Logs(crate::admin::logs::Options),
    /// List, fetch or discard output that could not be delivered
    Output(output::Options),
    /// Show what jobs cost, by job, user, account, partition or cluster
    Cost(cost::Options),
    /// Show, fetch or import the prices of nodes
    Prices(prices::Options),
    /// Replay a log of jobs through the scheduler, to see what a policy makes of it
    Simulate(simulate::Options),
    /// Run an SSH session inside the user's job on this node, as sshd's ForceCommand
    SshLogin(ssh::Options),
    /// Fail unless the user in PAM_USER has a job on this node, for pam_exec
    SshCheck(ssh::Options),
    /// Write the manual pages and the shells' completions
    #[command(hide = true)]
    Manual {
        /// The folder for man1/ and completions/
        #[arg(long, value_name = "DIR")]
        into: PathBuf,
    },
    /// Print a token with which another host joins this cluster, or list or revoke tokens
    Token(members::Token),
    /// List or revoke the hosts that have joined
    #[command(subcommand)]
    Host(members::Host),
    /// Show or replace the cluster's CA
    #[command(subcommand)]
    Ca(authority::Verb),
    /// Show each setting's value and where it came from, or change the cluster's settings
    Config(config::Options),
    /// Show who changed which limit, partition, node, job, token or setting
    Audit(audit::Options),
    /// Check this host's installation, and print the command that mends each fault
    Doctor,
    /// Move old jobs from the accounts to a file, and back
    #[command(subcommand)]
    Archive(archive::Verb),
    #[command(flatten)]
    Backup(backup::Verb),
}
