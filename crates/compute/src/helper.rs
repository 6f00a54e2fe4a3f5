//! The helper, over D-Bus. Every call can be repeated, so one that meets a restart of the helper simply waits it out.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use launch::StepKey;
use model::{Gid, JobId, StepId, Text, Uid};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{Notify, watch};
use transport::Backoff;
use zbus::fdo::Error::{AccessDenied, Failed, InvalidArgs, UnknownObject};
use zbus::{Fd, Variant};

use crate::agent::Event;
use crate::{Node, site};

/// How often an idle helper is asked whether it is still there.
const PROBE: Duration = Duration::from_secs(3);
const PROBE_PATIENCE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_secs(1);
const VERDICT_BYTES: u64 = 4096;

type Key<'a> = (&'a str, u64, u32, u32);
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
        description: Fd<'_>,
    ) -> zbus::Result<u32>;
    fn start_trial(&self, key: Key<'_>, limits: HashMap<&str, Variant<'_>>, verdict: Fd<'_>) -> zbus::Result<u32>;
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

/// A step to start.
pub struct HelperLaunch {
    pub uid: Uid,
    pub gid: Gid,
    /// The job's limits on this node.
    pub memory_bytes: Option<u64>,
    pub host_cpus: Vec<u32>,
    /// Small enough to wait in a pipe.
    pub description: Vec<u8>,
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

    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value > 0)
    }
}

pub struct Helper {
    socket: Option<PathBuf>,
    permit: Option<PathBuf>,
    node: String,
    /// The name under which the helper has each kind of site program.
    aliases: [(StepId, String); 4],
    remote: watch::Sender<Option<RemoteProxy<'static>>>,
    /// Nothing until the first try at reaching it has had its time.
    pub status: watch::Sender<Option<Status>>,
    doubt: Notify,
}

impl Helper {
    pub fn new(socket: Option<PathBuf>, permit: Option<PathBuf>, node: String) -> Self {
        Self {
            socket,
            permit,
            // The helper gives a job one user, so these cannot be steps of the node's jobs. No node's name starts so.
            aliases: site::KINDS.map(|(step, kind)| (step, format!("-{kind}-{node:.56}"))),
            node,
            remote: watch::Sender::new(None),
            status: watch::Sender::new(None),
            doubt: Notify::new(),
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
            // The bus and AppArmor refuse with the same errors as the helper does. If it was they, no call gets through.
            if let Some(answer) = Error::in_reply(&error)
                && remote.list(NO_NODE).await.is_ok()
            {
                return Err(answer);
            }
            tracing::debug!("a call to the helper failed: {error}");
            self.doubt.notify_one();
            let _ = tokio::time::timeout(RETRY, remotes.changed()).await;
        }
    }

    pub async fn start(&self, key: StepKey, launch: &HelperLaunch) -> Result<u32, Error> {
        let start = |remote: RemoteProxy<'static>| async move {
            // Written whole beforehand, so that `step` gets it whatever becomes of this daemon.
            let filled =
                io::pipe().and_then(|(reader, mut writer)| writer.write_all(&launch.description).map(|()| reader));
            let description = match filled {
                Ok(description) => description,
                Err(error) => return Ok(Err(no_pipe(error))),
            };
            let limits = limits(launch.memory_bytes, &launch.host_cpus);
            remote.start(self.key(key), launch.uid.0, launch.gid.0, limits, Fd::from(&description)).await.map(Ok)
        };
        self.call(start).await?
    }

    /// Has `step` try out the node, on these CPUs. The error is what it could not do.
    pub async fn trial(&self, host_cpus: &[u32], for_inputs: bool) -> Result<(), String> {
        let name = format!("-trial-{:.56}", self.node);
        let key = (name.as_str(), 0, 0, 0);
        let start = |remote: RemoteProxy<'static>| async move {
            // A trial that was given up, or cut short by a restart, is still there.
            remote.release(key).await?;
            let (writer, verdict) =
                match pipe::pipe().and_then(|(writer, reader)| Ok((writer.into_blocking_fd()?, reader))) {
                    Ok(ends) => ends,
                    Err(error) => return Ok(Err(no_pipe(error))),
                };
            remote.start_trial(key, limits(None, host_cpus), Fd::from(&writer)).await.map(|_| Ok(verdict))
        };
        let verdict = self.call(start).await.flatten().map_err(|error| error.to_string())?;
        let mut line = Vec::new();
        let mut lines = BufReader::new(verdict.take(VERDICT_BYTES));
        let _ = lines.read_until(b'\n', &mut line).await;
        if for_inputs && line == b"\n" {
            line.clear();
            let _ = lines.read_until(b'\n', &mut line).await;
        }
        let _ = self.call(|remote| async move { remote.release(key).await }).await;
        match &line[..] {
            b"\n" => Ok(()),
            b"" => Err("the step program dies as it starts".into()),
            fault => Err(Text::from(fault.trim_ascii()).to_string()),
        }
    }

    pub async fn measure(&self, key: StepKey) -> Counters {
        Counters::in_answer(self.call(|remote| async move { remote.measure(self.key(key)).await }).await)
    }

    /// If something is left, this has taken a while, so the caller may ask again at once.
    pub async fn kill(&self, key: StepKey, with_step: bool) -> Counters {
        let answer = self.call(|remote| async move { remote.kill(self.key(key), with_step).await }).await;
        if let Err(Error::Failed(_) | Error::Refused(_)) = answer {
            tokio::time::sleep(RETRY).await;
        }
        Counters::in_answer(answer)
    }

    /// Of the step's own process.
    pub async fn pid(&self, key: StepKey) -> Option<u64> {
        let (node, job, attempt, step) = self.key(key);
        let (.., steps) = self.call(|remote| async move { remote.list(node).await }).await.ok()?;
        steps.into_iter().find(|(key, ..)| (key.1, key.2, key.3) == (job, attempt, step)).map(|listed| listed.2.into())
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

    /// Returns when the helper no longer answers, or has lost its records.
    async fn attend(&self, node: &Node, backoff: &mut Backoff) -> zbus::Result<()> {
        let remote = in_time(self.connect()).await?;
        let (incarnation, controllers, mut steps) = in_time(remote.list(&self.node)).await?;
        for (_, alias) in &self.aliases {
            steps.extend(in_time(remote.list(alias)).await?.2);
        }
        tracing::info!(?controllers, steps = steps.len(), "reached the helper");
        if self.status.borrow().as_ref().is_none_or(|status| status.incarnation != incarnation) {
            let steps = steps.into_iter().map(|((_, job, attempt, step), uid, ..)| {
                (StepKey { job: JobId(job), attempt, step: StepId(step) }, Uid(uid))
            });
            node.tell(Event::Inventory { incarnation: incarnation.clone(), steps: steps.collect() }).await;
        }
        self.status.send_replace(Some(Status { incarnation: incarnation.clone(), controllers, fault: None }));
        self.remote.send_replace(Some(remote.clone()));
        loop {
            let _ = tokio::time::timeout(PROBE, self.doubt.notified()).await;
            self.check_permit()?;
            if in_time(remote.list(NO_NODE)).await?.0 != incarnation {
                return Ok(());
            }
            // Only now, as a helper with no descriptor left answers, and then hangs up on each start.
            backoff.reset();
        }
    }
}

fn limits(memory_bytes: Option<u64>, host_cpus: &[u32]) -> HashMap<&'static str, Variant<'static>> {
    let mut limits = HashMap::from_iter(memory_bytes.map(|bytes| ("memory", Variant::new(bytes))));
    limits.extend((!host_cpus.is_empty()).then(|| ("cpus", Variant::new(host_cpus.to_vec()))));
    limits
}

fn no_pipe(error: io::Error) -> Error {
    Error::Failed(format!("the compute daemon cannot make a pipe: {error}"))
}

/// A name that no node may have, whose list is therefore short.
const NO_NODE: &str = "-";

async fn in_time<T>(call: impl Future<Output = zbus::Result<T>>) -> zbus::Result<T> {
    tokio::time::timeout(PROBE_PATIENCE, call).await.map_err(std::io::Error::from)?
}

/// Keeps the connection to the helper, and its status true.
pub async fn watch(node: Arc<Node>) {
    /// A helper that is only starting or restarting is not worth draining the node for.
    const LENIENCE: Duration = Duration::from_secs(2);
    let (helper, mut backoff, mut since) = (&node.helper, Backoff::default(), tokio::time::Instant::now());
    loop {
        let result = helper.attend(&node, &mut backoff).await;
        if helper.remote.send_replace(None).is_some() {
            since = tokio::time::Instant::now();
        }
        let Err(error) = result else { continue };
        if since.elapsed() >= LENIENCE {
            let fault = Some(format!("The helper is stopped or not connected: {error}"));
            helper.status.send_if_modified(|status| {
                let status = status.get_or_insert_default();
                std::mem::replace(&mut status.fault, fault) != status.fault
            });
        }
        backoff.pause("cannot reach the helper", error).await;
    }
}
