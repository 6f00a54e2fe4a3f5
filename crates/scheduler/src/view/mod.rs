//! What only the scheduler can tell about a job or a node. Worked out when somebody asks, and never stored.

mod explain;

use std::collections::BTreeMap;

use model::{Hold, Job, JobView, Megabytes, Node, NodeState, NodeView, PartitionState, Reason, Resources, Time};

pub(crate) use explain::request_in_words;

use crate::outlook::{Search, stands_in_the_way};
use crate::state::Place;
use crate::{State, dependency};

/// How many lines ahead of a job are searched for one that stands in its way.
const RIVALS: usize = 100;

/// Looks at many jobs of one state. What it learns of one request serves every job that asks for the same.
pub struct Viewer<'a> {
    state: &'a State,
    now: Time,
    sizes: BTreeMap<&'a Resources, (u32, u32, Megabytes)>,
    obstacles: BTreeMap<&'a Resources, Option<Reason>>,
}

impl<'a> Viewer<'a> {
    pub fn new(state: &'a State, now: Time) -> Self {
        Self { state, now, sizes: BTreeMap::new(), obstacles: BTreeMap::new() }
    }

    pub fn view(&mut self, job: &'a Job) -> JobView {
        let (nodes, cpus, memory) = match &job.run {
            Some(run) => (run.shares.len() as u32, run.cpu_count(), run.memory()),
            None => *self.sizes.entry(&job.spec.resources).or_insert_with(|| size(self.state, &job.spec.resources)),
        };
        let mut view =
            JobView { job: job.clone(), reason: self.reason(job), nodes, cpus, memory, ..JobView::default() };
        view.job.spec.dependency = dependency::current(self.state, job).or(view.job.spec.dependency);
        view.expected_start = job.spec.begin.filter(|_| view.reason == Reason::BeginTime);
        view
    }

    /// Adds when and where the job will start, if it is the next in its line of nodes.
    pub fn forecast(&self, view: &mut JobView) {
        let promise = (view.reason == Reason::Resources)
            .then(|| Search::new(self.state, &view.job.spec.resources).reserve(self.now));
        let Some(promise) = promise.flatten().filter(|promise| promise.at != Time::NEVER) else { return };
        let (at, nodes) = (promise.at, promise.placement.shares.into_iter().map(|share| share.node).collect());
        (view.expected_start, view.expected_nodes) = (Some(at), nodes);
    }

    fn reason(&mut self, job: &'a Job) -> Reason {
        let dependency = job.spec.dependency.as_ref();
        match job.hold {
            _ if job.ending.is_some() => job.ending.as_ref().map_or(Reason::None, |ending| ending.reason),
            Hold::User => Reason::HeldByUser,
            Hold::Admin => Reason::HeldByAdmin,
            _ if !job.is_pending() => Reason::None,
            _ if dependency.is_some_and(|dependency| dependency.failed_by().is_some()) => {
                Reason::DependencyNeverSatisfied
            }
            _ if dependency.is_some_and(|dependency| dependency.met().is_none_or(|met| met > self.now)) => {
                Reason::Dependency
            }
            _ if job.spec.begin.is_some_and(|begin| begin > self.now) => Reason::BeginTime,
            _ if self.state.is_throttled(job) => Reason::ArrayTaskLimit,
            _ => self
                .obstacle(&job.spec.resources)
                .unwrap_or_else(|| if self.rival(job).is_some() { Reason::Priority } else { Reason::Resources }),
        }
    }

    /// What would keep the request waiting even at the head of the queue, other than running jobs' nodes.
    fn obstacle(&mut self, resources: &'a Resources) -> Option<Reason> {
        *self.obstacles.entry(resources).or_insert_with(|| {
            let search = Search::new(self.state, resources);
            Some(match search.partitions().next() {
                _ if search.missing_license().is_some() => Reason::Licenses,
                _ if search.is_possible() => return None,
                _ if search.open_partitions().any(|partition| search.on_empty(partition, |_| true).is_some()) => {
                    // ReFrame cancels a job with this reason, so it is kept for jobs that no other node will do for.
                    if resources.required_nodes.is_empty() { Reason::Resources } else { Reason::NodeNotAvailable }
                }
                Some(partition) if partition.state == PartitionState::Down => Reason::PartitionDown,
                Some(partition) if partition.state == PartitionState::Inactive => Reason::PartitionInactive,
                Some(partition) if !search.is_short_enough(partition) => Reason::PartitionTimeLimit,
                _ => Reason::PartitionConfig,
            })
        })
    }

    /// A job ahead in the queue that waits for the same nodes.
    fn rival(&mut self, job: &Job) -> Option<&'a Job> {
        let (state, place) = (self.state, Place::of(job));
        let ahead = state.queue.heads().take_while(|head| *head < place).take(RIVALS);
        ahead.filter_map(|head| state.job(head.id)).find(|other| {
            other.family() != job.family()
                && stands_in_the_way(other, job)
                && self.obstacle(&other.spec.resources).is_none()
        })
    }
}

/// The fewest nodes that a request could run on, and what it would have on them.
fn size(state: &State, resources: &Resources) -> (u32, u32, Megabytes) {
    let fewest =
        Resources { max_nodes: resources.max_nodes.and(resources.min_nodes), exclusive: false, ..resources.clone() };
    let placed = [&fewest, resources].into_iter().find_map(|resources| {
        let search = Search::new(state, resources);
        search.partitions().find_map(|partition| search.on_empty(partition, |_| true))
    });
    let run = model::Run { shares: placed.map(|placement| placement.shares).unwrap_or_default(), ..Default::default() };
    let nodes = (run.shares.len() as u32).max(resources.min_nodes.unwrap_or(1));
    let cpus = resources.tasks.unwrap_or(nodes).saturating_mul(resources.cpus_per_task.unwrap_or(1));
    (nodes, if run.shares.is_empty() { cpus } else { run.cpu_count() }, run.memory())
}

pub fn node_view(state: &State, node: &Node) -> NodeView {
    let partitions = state.policy.partitions.iter().filter(|partition| partition.has(&node.name));
    let mut view = NodeView {
        node: node.clone(),
        partitions: partitions.map(|partition| partition.name.clone()).collect(),
        ..NodeView::default()
    };
    let Some(room) = state.hosts.get(&node.name).map(|host| &host.room) else { return view };
    view.allocated_cpus = room.whole.cpus.count() - room.free.cpus.count();
    view.allocated_memory = room.used_memory();
    view.allocated_gres = room.whole.gres.clone();
    view.allocated_gres.iter_mut().zip(&room.free.gres).for_each(|(used, free)| used.indices.subtract(&free.indices));
    view.completing = state.jobs_on(&node.name).any(|job| job.ending.is_some());
    view.state = match view.allocated_cpus {
        _ if node.is_down() => NodeState::Down,
        0 => NodeState::Idle,
        _ if room.free.cpus.is_empty() => NodeState::Allocated,
        _ => NodeState::Mixed,
    };
    view
}
