//! The site's own programs, and the transfers that `step` does outside a job.

use model::{Gid, JobContext, JobId, ProbeResults, Text, Uid};

use crate::FileService;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SiteProgram {
    /// The first is an absolute path.
    pub argv: Vec<Text>,
    /// Entries, each ended by a NUL. `step` adds the names that go with SLURM_JOB_UID and SLURM_JOB_GID.
    pub environment: Vec<u8>,
    pub timeout_seconds: u32,
    /// What it leaves in the background may use the rest of its time, and is not killed at once.
    pub lingers: bool,
    /// The last argument is to be preceded by the name of the job's owner, which only the host knows.
    pub addresses_owner: bool,
    /// In place of a program, and as the job's owner rather than the site's account.
    pub transfer: Option<Box<TransferOrder>>,
    /// Likewise.
    pub removes: Option<JobTmp>,
    /// In place of a program, and as the user whose command is connected.
    pub serves: Option<FileService>,
}

/// A job's own TMPDIR on a node, and its owner.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobTmp {
    pub folder: Text,
    pub uid: Uid,
    pub gid: Gid,
}

impl SiteProgram {
    /// Whom it runs as, unless that is the site's account.
    pub fn owner(&self) -> Option<(Uid, Gid)> {
        let of_transfer = self.transfer.as_ref().map(|order| (order.job.uid, order.job.gid));
        let of_service = self.serves.map(|service| (service.uid, service.gid));
        of_transfer.or(of_service).or(self.removes.as_ref().map(|tmp| (tmp.uid, tmp.gid)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramOutcome {
    /// Such as `exited with 3`. Absent if it went well.
    pub failure: Option<String>,
    /// The start of each, and whether there was more of the first.
    pub output: Vec<u8>,
    pub errors: Vec<u8>,
    pub is_cut: bool,
}

/// It is sent again on each new link until it is answered, and run once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProgramCall {
    pub id: u64,
    /// Absent for the node's own program that powers it down.
    pub program: Option<SiteProgram>,
    /// With no program: the node runs its own for rebooting, and not that for powering down.
    pub reboots: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProgramReport {
    Done(ProgramDone),
    /// On each new link, and whenever they change.
    Probes(ProbeResults),
    PrologFailed(ProgramFailure),
    EpilogFailed(ProgramFailure),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramDone {
    pub id: u64,
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProgramFailure {
    pub job: JobId,
    pub attempt: u32,
    pub cause: String,
    /// Of a prolog: the node could start nothing at the time, and has drained itself for that.
    pub is_nodes_fault: bool,
}

/// What `step` is to do on a job's submit host, as the job's owner.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TransferOrder {
    pub occasion: Occasion,
    pub job: JobContext,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Occasion {
    #[default]
    Delivery,
    /// These two are for the job's log.
    Start,
    End,
    /// On the job's node instead: its `step` died, and this one sends the outputs. Of the job, only the ids are given.
    Rescue,
}
