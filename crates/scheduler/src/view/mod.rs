//! What only the scheduler can tell about a job or a node. Worked out when somebody asks, and never stored.

mod briefs;
mod components;
mod expected_starts;
mod explain;
mod explain_nodes;
mod explain_sharing;
mod fair_share;
mod first_in_line;
mod requests;
mod stranded;
mod tallies;

use std::cell::RefCell;
use std::collections::BTreeMap;

use model::grammar::gres::GPU;
use model::{
    Allocation, Caller, Dependency, Factors, Hold, Job, JobIdentity, JobSpec, JobStatus, Megabytes, Node,
    NodeAllocation, NodeState, NodeView, PartitionState, Reason, ReservationFlag, Resources, Size, Time, Uid,
};

pub use fair_share::fair_shares;
pub use tallies::tallies;

use self::requests::{RequestNumber, Requests};
use crate::accounting::Payer;
use crate::backfill::earliest_start;
use crate::limits::{Breach, Limits, Planned};
use crate::placement::{Asker, Free, Placed, Search, limit_in_the_way, mcs_label};
use crate::priority::Grade;
use crate::queue::{Place, Walk};
use crate::state::{IndexedReservation, State, dependency, includes};

/// Looks at many jobs of one state. What it learns of one request serves every job that asks for the same.
pub struct Viewer<'a> {
    state: &'a State,
    now: Time,
    /// Explanations name no job that the site hides from this user.
    reader: Option<Caller>,
    requests: Requests,
    sizes: BTreeMap<RequestNumber, Extent>,
    obstacles: BTreeMap<RequestNumber, Option<Reason>>,
    reserved: BTreeMap<RequestNumber, Option<&'static str>>,
    breaches: BTreeMap<(RequestNumber, Payer), Option<Breach<'a>>>,
    /// By the address of their template. One is absent while it is in use.
    alike: BTreeMap<usize, Option<Box<briefs::Alike>>>,
    /// By that address, the owner, and the size that it ranks as.
    grades: BTreeMap<(usize, Uid, Size), Grade>,
    /// The jobs that wait only for nodes, in order, as far as `walk` has come.
    contenders: Vec<(Place, &'a Job)>,
    walk: Walk<'a>,
    /// Made when it is first needed.
    expected_starts: RefCell<Option<Option<expected_starts::ExpectedStarts>>>,
}

impl<'a> Viewer<'a> {
    pub fn new(state: &'a State, now: Time) -> Self {
        Self {
            state,
            now,
            reader: None,
            requests: Requests::default(),
            sizes: BTreeMap::new(),
            obstacles: BTreeMap::new(),
            reserved: BTreeMap::new(),
            breaches: BTreeMap::new(),
            alike: BTreeMap::new(),
            grades: BTreeMap::new(),
            contenders: Vec::new(),
            walk: state.queue.walk(),
            expected_starts: RefCell::default(),
        }
    }

    pub fn for_reader(self, reader: &Caller) -> Self {
        Self { reader: Some(reader.clone()), ..self }
    }

    fn shows(&self, job: &Job) -> bool {
        self.reader.as_ref().is_none_or(|reader| self.state.shows(reader, job))
    }

    /// ` (7, 8)`, or nothing if the reader may see none of them.
    fn named<'j>(&self, jobs: impl Iterator<Item = &'j Job>) -> String {
        let mut seen = std::collections::BTreeSet::new();
        let shown = jobs.filter(|job| self.shows(job) && seen.insert(job.id));
        let names: Vec<String> = shown.take(6).map(Job::label).collect();
        if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
    }

    /// If there is room for a job that waits, that room is promised to another.
    fn has_room(&self, job: &Job) -> bool {
        self.place_now(job).is_ok()
    }

    fn place_now(&self, job: &Job) -> Placed<'a> {
        self.place_now_as(Asker::of(job), job)
    }

    fn place_now_as(&self, asker: Asker<'_>, job: &Job) -> Placed<'a> {
        let search = Search::new(self.state, &job.spec).asked_by(asker);
        let planned = Planned::default();
        let limits = Limits::of(self.state, self.now, job, &planned);
        Free::now(self.state, self.now).offer(&search, |supply| search.place(supply, limits.as_ref()))
    }

    pub fn status(&mut self, job: &Job) -> JobStatus {
        let Extent { nodes, cpus, memory, billing } = self.size(job);
        let reason = self.reason(job);
        JobStatus {
            reason,
            reason_name: self.reason_name(job, reason),
            expected_start: job.begin().filter(|_| reason == Reason::BeginTime),
            nodes,
            cpus,
            memory,
            billing,
            ..JobStatus::default()
        }
    }

    /// That of a waiting job changes with time and usage, and is not kept in its record.
    pub fn priority(&self, job: &Job) -> u32 {
        if job.is_pending() { self.state.priorities().priority(job) } else { job.priority }
    }

    /// With what is known of each term so far, where that is more than its record says.
    pub fn dependency(&self, job: &Job) -> Option<Dependency> {
        dependency::current(self.state, job)
    }

    fn size(&mut self, job: &Job) -> Extent {
        match job.run() {
            Some(run) => Extent::of(&run.allocation),
            None => *self.sizes.entry(self.requests.number(&job.spec)).or_insert_with(|| size(self.state, &job.spec)),
        }
    }

    fn reason_name(&mut self, job: &Job, reason: Reason) -> Option<String> {
        match reason {
            Reason::Limit => self.breach(job).map(|breach| breach.code()),
            Reason::BeginTime if job.rerun() == Some(model::Rerun::Retry) => Some("RetryPause".into()),
            Reason::NodeNotAvailable if job.is_pending() => {
                self.reserved(job).map(|words| format!("{}, {words}", reason.name()))
            }
            _ => None,
        }
    }

    /// What the job's priority is made of, unless it is held, waits for its time or was given one outright.
    pub fn factors(&self, job: &Job) -> Option<Factors> {
        let is_ranked =
            job.is_pending() && job.eligible.is_some() && job.spec.options.priority.is_none_or(|fixed| fixed == 0);
        is_ranked.then(|| self.state.priorities().factors(job))
    }

    /// Adds when and where the job will start if every job runs to its time limit. Says whether that took a search.
    pub fn forecast(&self, job: &Job, status: &mut JobStatus) -> bool {
        let is_first = matches!(
            status.reason,
            Reason::Resources | Reason::NodeNotAvailable | Reason::Reservation | Reason::Licenses
        );
        let start = if is_first && self.misfit(job).is_some() {
            self.expected_together(job)
        } else if is_first && !self.has_room(job) {
            let promise = earliest_start(self.state, self.now, job);
            promise.map(|promise| (promise.at, promise.placement.allocation.node_names().map(String::from).collect()))
        } else if is_first || status.reason == Reason::Priority {
            let mut expected_starts = self.expected_starts.borrow_mut();
            let expected_starts =
                expected_starts.get_or_insert_with(|| expected_starts::ExpectedStarts::new(self.state, self.now));
            expected_starts.as_mut().and_then(|expected_starts| expected_starts.start(job.id).cloned())
        } else {
            None
        };
        if let Some((at, nodes)) = start.filter(|(at, _)| *at != Time::NEVER) {
            status.expected_start = Some(at);
            status.expected_nodes = nodes;
        }
        is_first
    }

    fn reason(&mut self, job: &Job) -> Reason {
        let dependency = job.dependency();
        match job.hold {
            _ if let Some(ending) = job.ending() => ending.reason,
            Hold::User | Hold::SpecialExit => Reason::HeldByUser,
            Hold::Admin => Reason::HeldByAdmin,
            _ if job.awaits_replacement() => Reason::NodeDown,
            _ if !job.is_pending() => Reason::None,
            _ if dependency.is_some_and(|dependency| dependency.failed_by().is_some()) => {
                Reason::DependencyNeverSatisfied
            }
            _ if dependency.is_some_and(|dependency| dependency.met().is_none_or(|met| met > self.now)) => {
                Reason::Dependency
            }
            _ if job.begin().is_some_and(|begin| begin > self.now) => Reason::BeginTime,
            _ if self.state.unready_component(job).is_some() => Reason::None,
            _ if self.state.is_throttled(job) => Reason::ArrayTaskLimit,
            _ if self.state.stalled_ahead_of(job).is_some() => Reason::StageOut,
            _ if self.breach(job).is_some() => Reason::Limit,
            _ => self
                .obstacle(job)
                .unwrap_or_else(|| if self.job_ahead(job).is_some() { Reason::Priority } else { Reason::Resources }),
        }
    }

    fn breach(&mut self, job: &Job) -> Option<Breach<'a>> {
        let key =
            self.state.accounting.summary.has_limits.then(|| (self.requests.number(&job.spec), Payer::of(job)))?;
        *self.breaches.entry(key).or_insert_with(|| limit_in_the_way(self.state, self.now, job))
    }

    /// What would keep the request waiting even at the head of the queue, other than running jobs' nodes.
    fn obstacle(&mut self, job: &Job) -> Option<Reason> {
        let resources = &job.spec.resources;
        *self.obstacles.entry(self.requests.number(&job.spec)).or_insert_with(|| {
            let search = Search::new(self.state, &job.spec);
            Some(match search.partitions().next() {
                _ if search.reserved_nodes(self.now).is_none() => Reason::Reservation,
                _ if search.license_in_the_way(&Free::now(self.state, self.now)).is_some() => Reason::Licenses,
                _ if search.is_possible_at(self.now) => return None,
                _ if search.is_possible() => Reason::NodeNotAvailable,
                _ if search.fits_at_all() => {
                    // ReFrame cancels a job with this reason, so it is kept for jobs that no other node will do for.
                    if resources.required_nodes.is_empty() { Reason::Resources } else { Reason::NodeNotAvailable }
                }
                Some(partition) if partition.state == PartitionState::Down => Reason::PartitionDown,
                Some(partition) if partition.state == PartitionState::Inactive => Reason::PartitionInactive,
                Some(partition) if !search.is_short_enough(partition) => Reason::PartitionTimeLimit,
                Some(partition) if !search.is_within_node_limits(partition) => Reason::PartitionNodeLimit,
                _ => Reason::PartitionConfig,
            })
        })
    }

    /// Slurm's words, if it is reservations that keep the job from its nodes.
    fn reserved(&mut self, job: &Job) -> Option<&'static str> {
        *self.reserved.entry(self.requests.number(&job.spec)).or_insert_with(|| {
            let search = Search::new(self.state, &job.spec);
            let mut reserved_nodes = search
                .reserved_nodes(self.now)
                .filter(|reserved_nodes| !reserved_nodes.reservations.is_empty() && search.is_possible())?;
            reserved_nodes.reservations.retain(|reservation| !reservation.has(ReservationFlag::Maintenance));
            let is_maintenance = search.is_possible_outside(&reserved_nodes);
            Some(if is_maintenance { "Reserved for maintenance" } else { "May be reserved for other job" })
        })
    }
}

/// What a job has, or would have, on all of its nodes together.
#[derive(Clone, Copy)]
struct Extent {
    nodes: u32,
    cpus: u32,
    memory: Megabytes,
    billing: u64,
}

impl Extent {
    fn of(allocation: &Allocation) -> Self {
        let nodes = allocation.nodes.len() as u32;
        let billing = model::tres::billing(&allocation.nodes);
        Self { nodes, cpus: allocation.cpu_count(), memory: allocation.memory(), billing }
    }
}

/// The fewest nodes that a request could run on, and what it would have on them.
fn size(state: &State, spec: &JobSpec) -> Extent {
    let resources = &spec.resources;
    let fewest =
        Resources { max_nodes: resources.max_nodes.and(resources.min_nodes), exclusive: false, ..resources.clone() };
    let placed = [&fewest, resources].into_iter().find_map(|resources| {
        let search = Search::of_request(state, resources, spec.qos.as_str());
        search.partitions().find_map(|partition| search.on_empty(partition))
    });
    let allocation = placed.map(|placement| placement.allocation).unwrap_or_default();
    let nodes = (allocation.nodes.len() as u32).max(resources.min_nodes.unwrap_or(1));
    let cpus = resources.tasks.unwrap_or(nodes).saturating_mul(resources.cpus_per_task.unwrap_or(1));
    if allocation.nodes.is_empty() {
        return Extent { nodes, cpus, memory: Megabytes(0), billing: cpus.into() };
    }
    let given = Extent { nodes, ..Extent::of(&allocation) };
    // Until it starts it shows what it asks for, and not the whole cores that this comes to.
    let asked = allocation.nodes.iter().map(|on_node| cpus_asked(resources, on_node)).fold(0, u32::saturating_add);
    if asked >= given.cpus {
        return given;
    }
    let memory = match (resources.memory_per_node.or(resources.memory_per_gpu), resources.memory_per_cpu) {
        (None, Some(each)) if each.0 > 0 => each.times(asked),
        (None, None) => Megabytes(given.memory.times(asked).0 / u64::from(given.cpus)),
        _ => given.memory,
    };
    let is_by_cpus = allocation.nodes.iter().all(|on_node| on_node.billing.is_none());
    Extent { nodes, cpus: asked, memory, billing: if is_by_cpus { asked.into() } else { given.billing } }
}

fn cpus_asked(resources: &Resources, on_node: &NodeAllocation) -> u32 {
    let cpus = crate::layout::cpus_asked(resources, on_node.tasks.count(), on_node.devices(GPU).count());
    cpus.try_into().unwrap_or(u32::MAX)
}

/// With the reservation that it is in at that time.
pub fn node_view_at(state: &State, node: &Node, now: Time) -> NodeView {
    let is_maintenance = |reservation: &IndexedReservation| reservation.has(ReservationFlag::Maintenance);
    let reservations = state
        .reservations
        .values()
        .filter(|reservation| reservation.is_active(now) && reservation.nodes.contains(&node.name));
    let reservation = reservations.max_by_key(|reservation| is_maintenance(reservation));
    let name = reservation.map(|reservation| reservation.record.name.clone());
    NodeView { reservation: name, maintenance: reservation.is_some_and(is_maintenance), ..node_view(state, node) }
}

pub fn node_view(state: &State, node: &Node) -> NodeView {
    let partitions = state.policy.partitions.iter().filter(|partition| includes(partition, &node.name));
    let mut view = NodeView {
        node: node.clone(),
        is_cloud: state.hosts.is_cloud(&node.name),
        partitions: partitions.map(|partition| partition.name.clone()).collect(),
        ..NodeView::default()
    };
    let Some(inventory) = state.hosts.get(&node.name).map(|host| &host.inventory) else { return view };
    view.allocated_cpus = inventory.whole.cpus.count() - inventory.free.cpus.count();
    view.allocated_memory = inventory.used_memory();
    view.allocated_gres = inventory.whole.gres.clone();
    for (used, free) in view.allocated_gres.iter_mut().zip(&inventory.free.gres) {
        used.indices.subtract(&free.indices);
    }
    view.completing = state.jobs_on(&node.name).any(|job| job.ending().is_some() || job.is_leaving(&node.name));
    let shown = || state.jobs_on(&node.name).filter(|_| state.minding_neighbours > 0 && !state.policy.private_jobs);
    view.owner = shown().find(|job| job.spec.resources.selection.exclusive_user).map(|job| job.uid);
    let labelled = shown().find(|job| job.spec.resources.selection.exclusive_mcs);
    view.mcs_label = labelled.map(|job| mcs_label(&job.spec).to_owned());
    view.state = match view.allocated_cpus {
        _ if node.is_down() => NodeState::Down,
        0 => NodeState::Idle,
        _ if inventory.free.cpus.is_empty() => NodeState::Allocated,
        _ => NodeState::Mixed,
    };
    view
}
