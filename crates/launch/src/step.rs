//! What compute and `step` tell each other.
//!
//! The two come in different snaps, and a job outlives a refresh, so each passes over messages that it does not know.

use model::{
    BlobId, Inventory, JobContext, JobState, Megabytes, NetworkPlace, Payload, Signal, StepContext, StepResult, Text,
    Time, Usage,
};

use crate::{ProgramOutcome, SiteProgram, StepKey};

/// The one frame in the pipe that `step` finds on descriptor 3.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepCredentials {
    /// Compute's socket.
    pub socket: Text,
    pub key: StepKey,
    pub secret: Vec<u8>,
}

/// The first frame on each connection from `step`. Compute hangs up on one that it cannot place yet; `step` tries
/// again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepHello {
    pub key: StepKey,
    pub secret: Vec<u8>,
    /// It has had its launch, or its site program.
    pub started: bool,
    /// Answers [`ToStep::OpenStream`]: plain bytes to and from srun follow, and this is not the control connection.
    pub stream: Option<u64>,
    /// CacheRequests follow, and this is not the control connection.
    pub for_cache: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ToStep {
    Launch(Box<Launch>),
    Signal(StepSignal),
    /// Say why in the step's error output, and send the tasks CONT and TERM. May come more than once.
    Stop(Stop),
    /// The grace is over: KILL the tasks, and report without waiting for anyone to read their output.
    Kill,
    /// The result is recorded, or not wanted: kill anything that is left, and exit.
    Dismiss,
    /// Connect once more, with this number in the hello.
    OpenStream(u64),
    /// Answer with [`FromStep::Sampled`].
    Sample(u64),
    /// In place of `Launch`. Answer with [`FromStep::Ran`].
    Run(SiteProgram),
    /// A line for the step's error output.
    Notice(String),
    /// In place of `Dismiss`, after [`FromStep::MayStay`]: be a step of another job from here on.
    Succeed(Succession),
}

/// What a `step` that has been passed on is from now on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Succession {
    pub credentials: StepCredentials,
    /// That of its folder, and of its tasks' cgroup. Each lies beside the last.
    pub name: String,
}

/// What one node must do for one step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub job: JobContext,
    pub step: StepContext,
    pub node: String,
    pub cluster: String,
    pub payload: Payload,
    /// For STOKEHOLD_SOCKET.
    pub gateway_socket: Text,
    /// The node's cgroup controllers. The work of those that are missing is for `step` to do.
    pub controllers: Vec<String>,
    /// The node's.
    pub inventory: Inventory,
    pub network: NetworkPlace,
    /// The host's number for each of the node's CPUs. Empty where the node's CPUs are not real ones.
    pub host_cpus: Vec<u32>,
    /// `nvidia` or `amd`. Absent on a node that offers no GPUs.
    pub gpu_maker: Option<String>,
    /// The job's own TMPDIR, where the site gives one.
    pub tmp_folder: Option<Text>,
    pub image_cache: ImageCache,
    pub filesystem_domain: Option<String>,
    /// As in [`crate::StepPayload`].
    pub damage: Option<String>,
    pub defaults: model::StepDefaults,
    /// The site's, each with its arguments. Empty for none.
    pub task_prolog: Vec<Text>,
    pub task_epilog: Vec<Text>,
}

/// Where each user's container images are kept on the node, and how much of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageCache {
    pub folder: Text,
    pub size: Megabytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StepSignal {
    pub signal: Signal,
    /// The tasks themselves and not their children, as for `scancel -b`.
    pub leaders_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stop {
    /// CANCELLED, TIMEOUT, NODE_FAIL, REQUEUED, or the state in which the job ended around this step.
    pub state: JobState,
    pub at: Time,
    /// KILL at once, in place of TERM.
    pub abrupt: bool,
    pub is_for_idle_gpus: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FromStep {
    /// Every process of the step is gone. Sent again on each new connection until [`ToStep::Dismiss`].
    Finished(StepResult),
    Sampled(StepSample),
    /// Sent again on each new connection until [`ToStep::Dismiss`].
    Ran(ProgramOutcome),
    /// Just before `Finished`: nothing of the job is left in this process.
    MayStay,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepSample {
    pub id: u64,
    pub usage: Usage,
}

/// From `step` to its node's cache. One byte answers `Want`: 1 with a descriptor of the chunk, or 0 if `step` is to get
/// it from the controller, and then `Give` it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CacheRequest {
    Want(BlobId),
    Give(Vec<u8>),
}
