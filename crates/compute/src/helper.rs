//! The helper, over D-Bus. Every call can be repeated, so one that meets a restart of the helper simply waits it out.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use backon::ConstantBuilder;
use launch::StepKey;
use model::{Gid, JobId, StepId, Text, Uid, Usage};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use transport::Backoff;
use zbus::fdo::Error::{AccessDenied, Failed, InvalidArgs, UnknownObject};
use zbus::{Fd, Variant};

use crate::device_files::{DeviceFiles, DeviceNumber};
use crate::event::{Event, Events};
use crate::program_keys;

/// How often an idle helper is asked whether it is still there.
const PING_INTERVAL: Duration = Duration::from_secs(3);
const PING_TIMEOUT: Duration = Duration::from_secs(30);
pub const RETRY_INTERVAL: Duration = Duration::from_secs(1);
pub const RETRY_FOR_EVER: ConstantBuilder = ConstantBuilder::new().with_delay(RETRY_INTERVAL).without_max_times();
/// A helper that is away for less is only starting or restarting, which is not worth draining the node for.
const DRAIN_AFTER: Duration = Duration::from_secs(2);
/// The most that is read of a launch test's report.
const TEST_REPORT_BYTES: u64 = 4096;
/// A name that no node may have, whose list is therefore short.
const NO_NODE: &str = "-";

/// Among the helper's controllers, if it can keep a job from devices.
pub const DEVICES: &str = "devices";

/// Node, job, attempt and step.
type Key<'a> = (&'a str, u64, u32, u32);
/// A step's key, its uid, its pid, and whether it is alive.
type Listed = ((String, u64, u32, u32), u32, u32, bool);

#[zbus::proxy(
    interface = "org.stokehold.Helper",
    default_service = "org.stokehold.Helper",
    default_path = "/org/stokehold/Helper"
)]
trait Remote {
    fn start(
        &self,
        key: Key<'_>,
        uid: u32,
        gid: u32,
        limits: HashMap<&str, Variant<'_>>,
        credentials: Fd<'_>,
    ) -> zbus::Result<u32>;
    fn start_trial(&self, key: Key<'_>, limits: HashMap<&str, Variant<'_>>, report: Fd<'_>) -> zbus::Result<u32>;
    fn pass_on(&self, from: Key<'_>, to: Key<'_>) -> zbus::Result<()>;
    fn list(&self, node: &str) -> zbus::Result<(String, Vec<String>, Vec<Listed>)>;
    fn measure(&self, key: Key<'_>) -> zbus::Result<HashMap<String, u64>>;
    fn kill(&self, key: Key<'_>, with_step: bool) -> zbus::Result<HashMap<String, u64>>;
    fn release(&self, key: Key<'_>) -> zbus::Result<()>;
}

/// What is known of the helper.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Empty until it has answered once.
    pub incarnation: String,
    pub controllers: Vec<String>,
    pub fault: Option<String>,
}

/// What a step is started with.
#[derive(Clone, PartialEq)]
pub struct StartRequest {
    pub uid: Uid,
    pub gid: Gid,
    /// The job's limits on this node.
    pub memory_bytes: Option<u64>,
    pub host_cpus: Vec<u32>,
    /// Those of the node's device files that it may open. None if it is kept from none.
    pub device_files: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KillScope {
    Tasks,
    TasksAndStep,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The helper will not run anything for that user.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    UnknownStep(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// The answer in an error reply, if the helper can have sent that.
    fn in_reply(error: &zbus::Error) -> Option<Self> {
        let zbus::Error::FDO(reply) = error else { return None };
        match &**reply {
            AccessDenied(message) => Some(Self::Refused(message.clone())),
            UnknownObject(message) => Some(Self::UnknownStep(message.clone())),
            Failed(message) => Some(Self::Failed(message.clone())),
            // From its D-Bus library, which needs a descriptor of its own to take one that is sent.
            InvalidArgs(message) => Some(Self::Failed(format!("the helper cannot take the call: {message}"))),
            _ => None,
        }
    }
}

/// Why a launch test failed.
#[derive(Debug, thiserror::Error)]
pub enum TestFault {
    #[error(transparent)]
    Helper(#[from] Error),
    #[error("the step program dies as it starts")]
    StepDies,
    /// What `step` says that it could not do.
    #[error("{line}")]
    Reported { line: Text },
}

/// The helper's counters for a step. One that its cgroup cannot give is absent.
#[derive(Debug, Default)]
pub struct Counters(HashMap<String, u64>);

impl Counters {
    /// A step that the helper does not know is not alive. One that it cannot look at must be taken to be running.
    fn in_answer(answer: Result<HashMap<String, u64>, Error>) -> Self {
        match answer {
            Ok(counters) => Self(counters),
            Err(Error::UnknownStep(_)) => Self::default(),
            Err(_) => Self(HashMap::from([("alive".into(), 1), ("populated".into(), 1)])),
        }
    }

    fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    fn is_set(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value > 0)
    }

    /// Of the step's own process.
    pub fn is_alive(&self) -> bool {
        self.is_set("alive")
    }

    pub fn has_tasks(&self) -> bool {
        self.is_set("populated")
    }

    pub fn first_task_pid(&self) -> Option<u64> {
        self.get("first-pid")
    }

    pub fn has_oom_kills(&self) -> bool {
        self.is_set("oom-kills")
    }

    /// What is billed comes from the cgroup wherever it can, and from `step`'s report only where it cannot.
    pub fn overrule(&self, reported: Usage) -> Usage {
        Usage {
            user_micros: self.get("user-usec").unwrap_or(reported.user_micros),
            system_micros: self.get("system-usec").unwrap_or(reported.system_micros),
            peak_memory: self.get("memory-peak").unwrap_or(reported.peak_memory),
            peak_node: None,
            ..reported
        }
    }
}

pub struct Helper {
    socket: Option<PathBuf>,
    permit: Option<PathBuf>,
    node: String,
    device_files: DeviceFiles,
    /// The name under which the helper has each kind of site program.
    aliases: [(StepId, String); 4],
    remote: watch::Sender<Option<RemoteProxy<'static>>>,
    /// Nothing until the first try at reaching it has had its time.
    pub status: watch::Sender<Option<Status>>,
    /// A call has failed, so the connection is to be checked at once.
    check_now: Notify,
}

impl Helper {
    pub fn new(socket: Option<PathBuf>, permit: Option<PathBuf>, node: String, device_files: DeviceFiles) -> Self {
        Self {
            socket,
            permit,
            // The helper gives a job one user, so these cannot be steps of the node's jobs. No node's name starts so.
            aliases: program_keys::KINDS.map(|(step, kind)| (step, format!("-{kind}-{node:.56}"))),
            node,
            device_files,
            remote: watch::Sender::new(None),
            status: watch::Sender::new(None),
            check_now: Notify::new(),
        }
    }

    fn key(&self, key: StepKey) -> Key<'_> {
        let alias = self.aliases.iter().find(|(step, _)| *step == key.step);
        (alias.map_or(&self.node, |(_, alias)| alias), key.job.0, key.attempt, key.step.0)
    }

    /// The error is the helper's own answer.
    async fn call<T, F>(&self, call: impl Fn(RemoteProxy<'static>) -> F) -> Result<T, Error>
    where
        F: Future<Output = zbus::Result<T>>,
    {
        let mut remotes = self.remote.subscribe();
        loop {
            let Some(remote) = remotes.wait_for(Option::is_some).await.ok().and_then(|remote| remote.clone()) else {
                continue;
            };
            let error = match call(remote.clone()).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            // The bus and AppArmor refuse with the same errors as the helper does. If it was they, no call gets
            // through.
            if let Some(answer) = Error::in_reply(&error)
                && remote.list(NO_NODE).await.is_ok()
            {
                return Err(answer);
            }
            tracing::debug!("a call to the helper failed: {error}");
            self.check_now.notify_one();
            let _ = tokio::time::timeout(RETRY_INTERVAL, remotes.changed()).await;
        }
    }

    pub fn cgroup_controllers(&self) -> Vec<String> {
        self.status.borrow().as_ref().map(|status| status.controllers.clone()).unwrap_or_default()
    }

    pub fn refused_devices(&self, own_files: Option<&[String]>) -> Result<Vec<DeviceNumber>, Error> {
        let Some(own_files) = own_files else { return Ok(Vec::new()) };
        self.device_files.all_but(own_files).map_err(|error| Error::Failed(error.to_string()))
    }

    /// `credentials` are for `step`, and small enough to wait in a pipe.
    pub async fn start(&self, key: StepKey, request: &StartRequest, credentials: &[u8]) -> Result<u32, Error> {
        let refused = &self.refused_devices(request.device_files.as_deref())?;
        let start = |remote: RemoteProxy<'static>| async move {
            let credentials = match filled_pipe(credentials) {
                Ok(pipe) => pipe,
                Err(error) => return Ok(Err(no_pipe(error))),
            };
            let limits = limits(request.memory_bytes, &request.host_cpus, refused);
            remote.start(self.key(key), request.uid.0, request.gid.0, limits, Fd::from(&credentials)).await.map(Ok)
        };
        self.call(start).await?
    }

    /// Gives the process of a step that is over to the first step of another job.
    pub async fn pass_on(&self, from: StepKey, to: StepKey) -> Result<(), Error> {
        self.call(|remote| async move { remote.pass_on(self.key(from), self.key(to)).await }).await
    }

    /// As it names the step's folder.
    pub fn name_of(&self, key: StepKey) -> String {
        let (node, job, attempt, step) = self.key(key);
        format!("{node}.{job}.{attempt}.{step}")
    }

    /// Has `step` try out the node, on these CPUs and as a job that has no device.
    pub async fn test_launch(&self, host_cpus: &[u32], with_inputs: bool) -> Result<(), TestFault> {
        let name = format!("-trial-{:.56}", self.node);
        let key = (name.as_str(), 0, 0, 0);
        let is_enforced = self.cgroup_controllers().iter().any(|name| name == DEVICES);
        let refused = &self.refused_devices(is_enforced.then_some(&[]))?;
        let start = |remote: RemoteProxy<'static>| async move {
            // A test that was given up, or cut short by a restart, is still there.
            remote.release(key).await?;
            let (writer, reader) = match report_pipe() {
                Ok(ends) => ends,
                Err(error) => return Ok(Err(no_pipe(error))),
            };
            remote.start_trial(key, limits(None, host_cpus, refused), Fd::from(&writer)).await?;
            Ok(Ok(reader))
        };
        let reader = self.call(start).await.flatten()?;
        let mut report = BufReader::new(reader.take(TEST_REPORT_BYTES));
        let mut outcome = read_test_line(&mut report).await;
        if with_inputs && outcome.is_ok() {
            outcome = read_test_line(&mut report).await;
        }
        let _ = self.call(|remote| async move { remote.release(key).await }).await;
        outcome
    }

    /// In place of the last one. A trial is what runs with no account of the site's.
    pub async fn start_gpu_watcher(&self, socket: std::os::fd::BorrowedFd<'_>) -> Result<u32, Error> {
        let name = format!("-gpus-{:.56}", self.node);
        let key = (name.as_str(), 0, 0, 0);
        let start = |remote: RemoteProxy<'static>| async move {
            remote.release(key).await?;
            remote.start_trial(key, HashMap::new(), Fd::from(socket)).await
        };
        self.call(start).await
    }

    pub async fn measure(&self, key: StepKey) -> Counters {
        Counters::in_answer(self.call(|remote| async move { remote.measure(self.key(key)).await }).await)
    }

    /// If something is left, this has taken a while, so the caller may ask again at once.
    pub async fn kill(&self, key: StepKey, scope: KillScope) -> Counters {
        let with_step = scope == KillScope::TasksAndStep;
        let answer = self.call(|remote| async move { remote.kill(self.key(key), with_step).await }).await;
        if let Err(Error::Failed(_) | Error::Refused(_)) = answer {
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
        Counters::in_answer(answer)
    }

    /// Of the step's own process.
    pub async fn pid(&self, key: StepKey) -> Option<u64> {
        let (node, ..) = self.key(key);
        let (.., steps) = self.call(|remote| async move { remote.list(node).await }).await.ok()?;
        let (_, _, pid, _) = steps.into_iter().find(|listed| key_and_owner(listed).0 == key)?;
        Some(pid.into())
    }

    /// The jobs' steps that are alive, by the pid of their own process.
    pub async fn steps_by_pid(&self) -> BTreeMap<u32, StepKey> {
        let listed = self.call(|remote| async move { remote.list(&self.node).await }).await;
        let steps = listed.map(|(.., steps)| steps).unwrap_or_default();
        steps.iter().filter(|(.., is_alive)| *is_alive).map(|listed| (listed.2, key_and_owner(listed).0)).collect()
    }

    pub async fn release(&self, key: StepKey) -> Result<(), Error> {
        self.call(|remote| async move { remote.release(self.key(key)).await }).await
    }

    fn check_permit(&self) -> zbus::Result<()> {
        match &self.permit {
            Some(permit) if !permit.exists() => Err(zbus::Error::Failure("stokehold:helper is disconnected".into())),
            _ => Ok(()),
        }
    }

    async fn connect(&self) -> zbus::Result<RemoteProxy<'static>> {
        self.check_permit()?;
        let builder = match &self.socket {
            Some(path) => zbus::connection::Builder::unix_stream(ipc::socket::connect(path)?).p2p(),
            None => zbus::connection::Builder::system(),
        };
        RemoteProxy::builder(&builder.build().await?).cache_properties(zbus::proxy::CacheProperties::No).build().await
    }

    /// Keeps the connection to the helper, and its status true. Never returns.
    pub async fn maintain(&self, events: &Events) {
        let mut backoff = Backoff::default();
        let mut away_since = Instant::now();
        loop {
            let result = self.connect_and_ping(events, &mut backoff).await;
            let was_connected = self.remote.send_replace(None).is_some();
            if was_connected {
                away_since = Instant::now();
            }
            let Err(error) = result else { continue };
            if away_since.elapsed() >= DRAIN_AFTER {
                self.set_fault(format!("The helper is stopped or not connected: {error}"));
            }
            backoff.pause("cannot reach the helper", error).await;
        }
    }

    fn set_fault(&self, fault: String) {
        self.status.send_if_modified(|status| {
            let status = status.get_or_insert_default();
            let is_new = status.fault.as_ref() != Some(&fault);
            status.fault = Some(fault);
            is_new
        });
    }

    /// Returns when the helper no longer answers, has lost its records, or has other controllers.
    async fn connect_and_ping(&self, events: &Events, backoff: &mut Backoff) -> zbus::Result<()> {
        let remote = with_timeout(self.connect()).await?;
        let (incarnation, controllers, mut steps) = with_timeout(remote.list(&self.node)).await?;
        for (_, alias) in &self.aliases {
            steps.extend(with_timeout(remote.list(alias)).await?.2);
        }
        tracing::info!(?controllers, steps = steps.len(), "reached the helper");
        if self.status.borrow().as_ref().is_none_or(|status| status.incarnation != incarnation) {
            let pids = steps.iter().map(|listed| (listed.2, key_and_owner(listed).0)).collect();
            let steps = steps.iter().map(key_and_owner).collect();
            events.send(Event::HelperListed { incarnation: incarnation.clone(), steps, pids }).await;
        }
        let status = Status { incarnation, controllers, fault: None };
        self.status.send_replace(Some(status.clone()));
        self.remote.send_replace(Some(remote.clone()));
        loop {
            let _ = tokio::time::timeout(PING_INTERVAL, self.check_now.notified()).await;
            self.check_permit()?;
            // On the bus, a helper can give way to another between two calls.
            let (incarnation, controllers, _) = with_timeout(remote.list(NO_NODE)).await?;
            if incarnation != status.incarnation || controllers != status.controllers {
                return Ok(());
            }
            // Only now, as a helper with no descriptor left answers, and then hangs up on each start.
            backoff.reset();
        }
    }
}

fn key_and_owner(&((_, job, attempt, step), uid, ..): &Listed) -> (StepKey, Uid) {
    (StepKey { job: JobId(job), attempt, step: StepId(step) }, Uid(uid))
}

fn limits(
    memory_bytes: Option<u64>,
    host_cpus: &[u32],
    refused: &[DeviceNumber],
) -> HashMap<&'static str, Variant<'static>> {
    let mut limits = HashMap::new();
    if let Some(bytes) = memory_bytes {
        limits.insert("memory", Variant::new(bytes));
    }
    if !host_cpus.is_empty() {
        limits.insert("cpus", Variant::new(host_cpus.to_vec()));
    }
    if !refused.is_empty() {
        limits.insert("refused-devices", Variant::new(refused.to_vec()));
    }
    limits
}

/// Written whole beforehand, so that `step` gets it whatever becomes of this daemon.
fn filled_pipe(bytes: &[u8]) -> io::Result<io::PipeReader> {
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(bytes)?;
    Ok(reader)
}

/// The writing end is for `step`, and blocks.
fn report_pipe() -> io::Result<(OwnedFd, pipe::Receiver)> {
    let (writer, reader) = pipe::pipe()?;
    Ok((writer.into_blocking_fd()?, reader))
}

/// A line of a launch test's report names a fault, or is empty.
async fn read_test_line(report: &mut (impl AsyncBufReadExt + Unpin)) -> Result<(), TestFault> {
    let mut line = Vec::new();
    let _ = report.read_until(b'\n', &mut line).await;
    match &line[..] {
        b"\n" => Ok(()),
        b"" => Err(TestFault::StepDies),
        fault => Err(TestFault::Reported { line: Text::from(fault.trim_ascii()) }),
    }
}

fn no_pipe(error: io::Error) -> Error {
    Error::Failed(format!("the compute daemon cannot make a pipe: {error}"))
}

async fn with_timeout<T>(call: impl Future<Output = zbus::Result<T>>) -> zbus::Result<T> {
    tokio::time::timeout(PING_TIMEOUT, call).await.map_err(std::io::Error::from)?
}
