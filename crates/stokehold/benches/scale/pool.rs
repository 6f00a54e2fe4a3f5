//! Emulated nodes and users, which speak the real protocol to a real controller.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use model::{ArraySpec, Caller, JobSpec, Megabytes, NodeSpec, Nothing, Resources, StepResult, Uid};
use prost::Message;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use wire::daemon::{Authority, Backoff, Error, Identity, Role, Session, dial_controller, link};
use wire::hello::Service;
use wire::{
    Answered, FromNode, JobKey, NodeHello, Parcel, Relay, Relayed, Reply, Request, StepEnded, Submit, ToNode,
    from_node, relayed, reply, request, to_node,
};

/// A job whose name starts so never ends, and any other ends at once.
pub const ENDLESS: &str = "endless";
const USERS: u64 = 1000;
/// The submissions that are on their way at a time.
const WINDOW: u64 = 256;

#[derive(Default)]
pub struct Counts {
    pub connected: AtomicU64,
    /// Each time that a node has been brought up to date.
    pub synced: AtomicU64,
    pub finished: AtomicU64,
}

pub struct Pool {
    authority: Authority,
    folder: PathBuf,
    address: String,
    runtime: Arc<Runtime>,
    nodes: u64,
    pub counts: Arc<Counts>,
    stop: Option<tokio::sync::oneshot::Sender<()>>,
}

impl Pool {
    pub fn new(authority: Authority, folder: PathBuf, address: String) -> Self {
        let runtime = Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
        let ((stop, stopped), driver) = (tokio::sync::oneshot::channel(), runtime.clone());
        std::thread::spawn(move || driver.block_on(stopped));
        Self { authority, folder, address, runtime, nodes: 0, counts: Arc::default(), stop: Some(stop) }
    }

    fn identity(&self, role: Role, name: &str) -> Identity {
        let folder = self.folder.join(name);
        std::fs::create_dir_all(&folder).unwrap();
        self.authority.issue(&folder, role, name).unwrap();
        Identity::open(&folder).unwrap()
    }

    /// Each has one CPU.
    pub fn grow_to(&mut self, nodes: u64) {
        for number in self.nodes..nodes {
            let (identity, address, counts) =
                (self.identity(Role::Compute, &format!("e{number}")), self.address.clone(), self.counts.clone());
            self.runtime.spawn(async move {
                let mut backoff = Backoff::default();
                loop {
                    let spec =
                        NodeSpec { cpus: 1, memory: Megabytes(1000), incarnation: "one".into(), ..NodeSpec::default() };
                    let hello = Service::Node(NodeHello { spec, ..NodeHello::default() });
                    if let Ok(session) = dial_controller(&identity, &address, hello).await {
                        backoff.reset();
                        counts.connected.fetch_add(1, Ordering::Relaxed);
                        let _ = node(session, &counts).await;
                        counts.connected.fetch_sub(1, Ordering::Relaxed);
                    }
                    backoff.wait().await;
                }
            });
        }
        self.nodes = nodes;
        crate::patiently(|| self.counts.connected.load(Ordering::Relaxed) == nodes);
    }

    /// From a thousand users in turn, as through a login host's gateway.
    pub fn submit(&self, jobs: u64, name: &'static str, array: Option<ArraySpec>) {
        let (identity, address) = (self.identity(Role::Login, "login"), self.address.clone());
        let (done, finished) = std::sync::mpsc::channel();
        self.runtime.spawn(async move {
            let session = dial_controller(&identity, &address, Service::Gateway(Nothing {})).await.unwrap();
            let (Session { mut receiver, writer, .. }, (outbox, queued)) = (session, mpsc::channel(WINDOW as usize));
            tokio::spawn(link::send_all(writer, queued));
            for id in 0..jobs + WINDOW {
                if id >= WINDOW {
                    let reply = Reply::decode(&receiver.next::<Answered>().await.unwrap().reply[..]).unwrap();
                    assert!(matches!(reply.kind, Some(reply::Kind::Submitted(_))), "{reply:?}");
                }
                if id < jobs {
                    outbox.send(submission(id, name, array.clone())).await.unwrap();
                }
            }
            done.send(()).unwrap();
        });
        finished.recv().unwrap();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.stop.take().map(|stop| stop.send(()));
    }
}

/// No two are alike.
fn submission(id: u64, name: &str, array: Option<ArraySpec>) -> Relayed {
    let uid = Uid(50_000 + (id % USERS) as u32);
    let spec = JobSpec {
        name: format!("{name}-{id}").into(),
        resources: Resources { time_limit: "60".parse().ok(), ..Resources::default() },
        work_dir: format!("/home/user{uid}/project").into(),
        command: Some(format!("/home/user{uid}/project/job.sh").into()),
        arguments: vec![format!("sample-{id}.dat").into()],
        submit_line: Some(format!("sbatch -t 60 -J {name}-{id} job.sh sample-{id}.dat").into()),
        submit_host: "login".into(),
        ..JobSpec::default()
    };
    let parcel = Some(Parcel {
        script: Some(b"#!/bin/sh\n".into()),
        environment: format!("UID={uid}\0").into(),
        ..Parcel::default()
    });
    let submit = Submit { token: wire::random::token().unwrap(), spec, parcel, array, ..Submit::default() };
    let request = Request { kind: Some(request::Kind::Submit(submit)) }.encode_to_vec();
    let relay = Relay { caller: Caller { uid, ..Caller::default() }, request, ..Relay::default() };
    Relayed { id, kind: Some(relayed::Kind::Relay(relay)) }
}

async fn node(Session { mut receiver, writer, .. }: Session, counts: &Counts) -> Result<(), Error> {
    let (outbox, queued) = mpsc::channel(16);
    let listen = async {
        loop {
            let report = match receiver.next::<ToNode>().await?.kind {
                Some(to_node::Kind::Assign(assignment)) => match (JobKey::of(&assignment.job), assignment.job) {
                    (key, job) if job.ending.is_some() => from_node::Kind::Cleared(key),
                    (key, job) if !job.spec.name.0.starts_with(ENDLESS.as_bytes()) && !job.steps.is_empty() => {
                        from_node::Kind::StepEnded(StepEnded {
                            key,
                            step: job.steps[0].id,
                            result: StepResult::default(),
                            timed_out: false,
                        })
                    }
                    _ => continue,
                },
                Some(kind @ (to_node::Kind::Forget(_) | to_node::Kind::Synced(_))) => {
                    let count = if let to_node::Kind::Forget(_) = kind { &counts.finished } else { &counts.synced };
                    count.fetch_add(1, Ordering::Relaxed);
                    continue;
                }
                _ => continue,
            };
            let _ = outbox.send(FromNode { kind: Some(report) }).await;
        }
    };
    Ok(tokio::select! { result = listen => result, result = link::send_all(writer, queued) => result }?)
}
