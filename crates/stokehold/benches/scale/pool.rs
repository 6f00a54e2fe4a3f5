//! Emulated nodes and users, which speak the real protocol to a real controller.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use api::{Reply, Request, Submit};
use launch::{FromNode, JobKey, NodeHello, StepEnded};
use model::{
    Caller, Inventory, JobOptions, JobRequest, Megabytes, NodeSpec, Payload, Resources, StepId, TimeLimit, Uid,
};
use proto::{Convert, DecodeError, Message, schema};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use transport::{
    Answered, Authority, Backoff, Error, Identity, NodeCommand, Relay, Relayed, RelayedKind, Role, Service, Session,
    ToNode, dial_controller, link,
};

/// The script of a job whose name starts so never ends. Any other step ends at once.
pub const ENDLESS: &str = "endless";
const USERS: u64 = 1000;
/// Of time limit and memory. It is a prime, so that every user has jobs of many.
const SHAPES: u64 = 100_003;
/// The submissions that are on their way at a time.
const WINDOW: u64 = 256;

#[derive(Clone, Copy)]
pub enum Jobs {
    /// Endless ones, of which no two have the same name, script or environment.
    Unlike,
    /// The same endless job each time, but for its user.
    Alike,
    ShortArrays {
        tasks: u64,
    },
}

#[derive(Default)]
pub struct Counts {
    pub connected: AtomicU64,
    /// Each time that a node has been brought up to date.
    pub synced: AtomicU64,
    pub finished: AtomicU64,
    /// The endless job that started last.
    pub running: AtomicU64,
    /// For each of those, how long its node had been free.
    pub refills: Mutex<Vec<Duration>>,
}

pub struct Pool {
    authority: Authority,
    folder: PathBuf,
    address: String,
    runtime: Arc<Runtime>,
    nodes: u64,
    submitted: AtomicU64,
    pub counts: Arc<Counts>,
    stop: Option<tokio::sync::oneshot::Sender<()>>,
}

impl Pool {
    pub fn new(authority: Authority, folder: PathBuf, address: String) -> Self {
        let runtime = Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
        let (stop, stopped) = tokio::sync::oneshot::channel();
        let driver = runtime.clone();
        std::thread::spawn(move || driver.block_on(stopped));
        Self {
            authority,
            folder,
            address,
            runtime,
            nodes: 0,
            submitted: 0.into(),
            counts: Arc::default(),
            stop: Some(stop),
        }
    }

    fn identity(&self, role: Role, name: &str) -> Identity {
        let folder = self.folder.join(name);
        // A folder in the watermark's place spares a node the second open file.
        std::fs::create_dir_all(folder.join("seen.watermark")).unwrap();
        self.authority.issue(&folder, role, name).unwrap();
        Identity::open(&folder).unwrap()
    }

    /// Each has one CPU.
    pub fn grow_to(&mut self, nodes: u64) {
        for number in self.nodes..nodes {
            let identity = self.identity(Role::Compute, &format!("e{number}"));
            let address = self.address.clone();
            let counts = self.counts.clone();
            self.runtime.spawn(async move {
                let mut backoff = Backoff::default();
                loop {
                    let spec = NodeSpec {
                        inventory: Inventory { cpus: 1, memory: Megabytes(1000), ..Inventory::default() },
                        incarnation: "one".into(),
                        ..NodeSpec::default()
                    };
                    let hello = Service::Node(Box::new(NodeHello { spec, ..NodeHello::default() }));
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

    /// From a thousand users in turn, as through a login host's gateway. It waits for a controller to lead.
    pub fn submit(&self, jobs: u64, kind: Jobs) {
        let identity = self.identity(Role::Login, "login");
        let address = self.address.clone();
        let first = self.submitted.fetch_add(jobs, Ordering::Relaxed);
        let (done, finished) = std::sync::mpsc::channel();
        self.runtime.spawn(async move {
            let session = loop {
                match dial_controller(&identity, &address, Service::Gateway).await {
                    Ok(session) => break session,
                    Err(_) => tokio::time::sleep(Duration::from_millis(5)).await,
                }
            };
            let Session { mut receiver, writer, .. } = session;
            let (outbox, queued) = mpsc::channel(WINDOW as usize);
            tokio::spawn(link::send_all(writer, queued));
            for id in 0..jobs + WINDOW {
                if id >= WINDOW {
                    let reply = Reply::decode(&receiver.next::<Answered>().await.unwrap().reply[..]).unwrap();
                    assert!(matches!(reply, Reply::Submitted(_)), "{reply:?}");
                }
                if id < jobs {
                    outbox.send(submission(first + id, kind)).await.unwrap();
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

fn submission(call: u64, kind: Jobs) -> Relayed {
    let uid = Uid(50_000 + (call % USERS) as u32);
    let (name, id, array) = match kind {
        Jobs::Unlike => (ENDLESS, call, None),
        Jobs::Alike => (ENDLESS, 0, None),
        Jobs::ShortArrays { tasks } => ("short", call, format!("1-{tasks}").parse().ok()),
    };
    let options = JobOptions {
        name: format!("{name}-{id}").into(),
        work_dir: format!("/home/user{uid}/project").into(),
        command: Some(format!("/home/user{uid}/project/job.sh").into()),
        arguments: vec![format!("sample-{id}.dat").into()],
        submit_line: Some(format!("sbatch -t 60 -J {name}-{id} job.sh sample-{id}.dat").into()),
        submit_host: "login".into(),
        ..JobOptions::default()
    };
    let shape = id * 7919 % SHAPES;
    let resources = Resources {
        time_limit: Some(TimeLimit::from_seconds(60 * (1 + shape % 1000))),
        memory_per_node: Some(Megabytes(100 + shape / 1000)),
        ..Resources::default()
    };
    let payload = Some(Payload {
        script: Some(format!("#!/bin/sh\nanalyse sample-{id}.dat\n").into()),
        environment: format!("UID={uid}\0SAMPLE={id}\0").into(),
        ..Payload::default()
    });
    let submit = Submit::new(JobRequest { options, resources, array, ..JobRequest::default() }, payload).unwrap();
    let request = Request::Submit(Box::new(submit)).encode_to_vec();
    let relay = Relay { caller: Caller { uid, ..Caller::default() }, request, ..Relay::default() };
    Relayed { id: call, kind: RelayedKind::Relay(relay) }
}

/// Real nodes unfold a wide job's allocations side by side. Here one thread would, for each in turn, and their reports
/// would trickle in.
struct WithoutAllocations(ToNode);

impl Convert for WithoutAllocations {
    type Encoded = schema::ToNode;

    fn to_encoded(&self) -> Self::Encoded {
        self.0.to_encoded()
    }

    fn from_encoded(mut encoded: Self::Encoded) -> Result<Self, DecodeError> {
        if let Some(schema::to_node::Kind::Assign(assignment)) = &mut encoded.kind {
            assignment.allocations.clear();
        }
        ToNode::from_encoded(encoded).map(Self)
    }
}

impl Message for WithoutAllocations {}

async fn node(Session { mut receiver, writer, .. }: Session, counts: &Counts) -> Result<(), Error> {
    let (outbox, queued) = mpsc::channel(16);
    let listen = async {
        let mut freed = None;
        loop {
            let report = match receiver.next::<WithoutAllocations>().await?.0.kind {
                Some(NodeCommand::Assign(assignment)) => {
                    let key = JobKey::of(&assignment.job);
                    let is_endless = assignment.job.spec.options.name.0.starts_with(ENDLESS.as_bytes());
                    match assignment.steps.iter().find(|each| !is_endless || each.step.id != StepId::BATCH) {
                        _ if assignment.job.end.is_some() => {
                            freed = Some(Instant::now());
                            FromNode::Cleared(key.into())
                        }
                        Some(assigned) => {
                            FromNode::StepEnded(StepEnded { key, step: assigned.step.id, ..StepEnded::default() })
                        }
                        _ => {
                            counts.running.store(assignment.job.id.0, Ordering::Relaxed);
                            counts.refills.lock().unwrap().extend(freed.take().map(|freed| freed.elapsed()));
                            continue;
                        }
                    }
                }
                Some(kind @ (NodeCommand::Forget(_) | NodeCommand::Synced)) => {
                    let count = if let NodeCommand::Forget(_) = kind { &counts.finished } else { &counts.synced };
                    count.fetch_add(1, Ordering::Relaxed);
                    continue;
                }
                _ => continue,
            };
            let _ = outbox.send(report).await;
        }
    };
    Ok(tokio::select! { result = listen => result, result = link::send_all(writer, queued) => result }?)
}
