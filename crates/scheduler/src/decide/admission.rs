//! Whether a job could ever run here. One that could not is refused now, with its request beside the limit.
//!
//! A description comes from a user's own program, so nothing in it is taken on trust.

use model::grammar::constraint::Constraint;
use model::grammar::gres::GPU;
use model::grammar::hostlist;
use model::{
    GresScope, Job, JobRequest, JobSpec, Megabytes, Partition, PartitionState, Refusal, RefusalKind, Resources, Time,
    TimeLimit, Uid, limits,
};

use super::{hardware, selection};
use crate::nodes::Host;
use crate::placement::{Search, longest_time_limit};
use crate::state::State;

/// The request with what the cluster gives a job unless it says otherwise. Its account and QOS may still be empty.
pub fn with_defaults(state: &State, request: JobRequest) -> Result<JobSpec, Refusal> {
    let JobRequest { options, resources, account, qos, requeue, kill_on_invalid_dependency, .. } = request;
    // Somebody is waiting at a terminal for any other kind of job.
    let kills_by_default = state.policy.kill_on_invalid_dependency || options.kind != model::JobKind::Batch;
    let mut spec = JobSpec {
        options,
        resources,
        component: None,
        account: account.unwrap_or_default(),
        qos: qos.unwrap_or_default(),
        association_partition: None,
        requeue: requeue.unwrap_or(state.policy.requeue),
        kill_on_invalid_dependency: kill_on_invalid_dependency.unwrap_or(kills_by_default),
    };
    super::retry::admit(&mut spec, requeue)?;
    choose_partition(state, &mut spec.resources);
    follow_alternates(state, &mut spec.resources.partitions);
    Ok(spec)
}

/// In place of each partition that takes no jobs, the first along its alternates that does.
fn follow_alternates(state: &State, names: &mut [String]) {
    let policy = &state.policy;
    let is_closed =
        |partition: &&Partition| matches!(partition.state, PartitionState::Drain | PartitionState::Inactive);
    for name in names {
        let chain =
            std::iter::successors(policy.partition(name), |closed| policy.partition(closed.alternate.as_ref()?));
        if let Some(open) = chain.take(policy.partitions.len()).find(|partition| !is_closed(partition)) {
            name.clone_from(&open.name);
        }
    }
}

/// For a job that names none: its reservation's, or else the default one.
pub fn choose_partition(state: &State, resources: &mut Resources) {
    resources.reservation.take_if(|name| name.is_empty());
    if resources.partitions.is_empty() {
        let reservation = resources.reservation.as_ref().and_then(|name| state.reservations.get(name));
        let reserved = reservation.and_then(|reservation| reservation.record.partition.as_ref());
        let usual = state.policy.partitions.iter().find(|partition| partition.default).map(|partition| &partition.name);
        resources.partitions.extend(reserved.or(usual).cloned());
    }
}

/// What follows from its partitions and its limits.
pub fn fill_request(state: &State, owner: Uid, spec: &mut JobSpec) {
    let resources = &mut spec.resources;
    let partitions: Vec<&Partition> =
        resources.partitions.iter().filter_map(|name| state.policy.partition(name)).collect();
    let Some(first) = partitions.first() else { return };
    resources.exclusive |= partitions.iter().any(|partition| partition.exclusive);
    let has_gpus = resources.gres.iter().any(|request| request.gres.name == GPU);
    if has_gpus && resources.cpus_per_gpu.or(resources.cpus_per_task).is_none() {
        resources.cpus_per_gpu = first.default_cpus_per_gpu;
    }
    if resources.memory_per_node.or(resources.memory_per_cpu).or(resources.memory_per_gpu).is_none() {
        if has_gpus && first.default_memory_per_gpu.is_some() {
            resources.memory_per_gpu = first.default_memory_per_gpu;
        } else if first.default_memory_per_node.is_some() {
            resources.memory_per_node = first.default_memory_per_node;
        } else {
            resources.memory_per_cpu = first.default_memory_per_cpu.or(first.max_memory_per_cpu);
        }
    }
    if resources.time_limit.is_none() {
        let longest = longest_time_limit(state, owner, spec);
        let usual = first.default_time.unwrap_or(first.max_time).min(longest);
        spec.resources.time_limit = spec.resources.selection.time_min.max(Some(usual));
    }
}

/// Whether the job would have a higher priority than it has by default, or than it had `before`.
pub fn is_raised(state: &State, job: &Job, before: Option<&Job>) -> bool {
    let priorities = state.priorities();
    let spec = &job.spec;
    let (nice, fixed) =
        before.map_or((0, None), |before| (before.spec.options.nice.min(0), before.spec.options.priority));
    match spec.options.priority.filter(|priority| *priority > 0) {
        None => spec.options.nice < nice,
        Some(wanted) => {
            let unbidden = || {
                let mut plain = job.clone();
                plain.spec.options.nice = nice;
                plain.spec.options.priority = None;
                priorities.priority(&plain)
            };
            // Or a lower one could be asked for, and then a higher one through `--nice`.
            spec.options.nice < nice || wanted > fixed.filter(|fixed| *fixed > 0).unwrap_or_else(unbidden)
        }
    }
}

/// Turns the priority that a user asks for into a `--nice`. Set outright, it would stay up while their fair share fell.
pub fn lower_by_nice(state: &State, job: &mut Job) {
    let priorities = state.priorities();
    let Some(wanted) = job.spec.options.priority.take_if(|wanted| *wanted > 0 && priorities.is_weighted()) else {
        return;
    };
    job.spec.options.nice = job.spec.options.nice.min(0);
    job.spec.options.nice =
        job.spec.options.nice.saturating_add_unsigned(priorities.priority(job).saturating_sub(wanted));
}

/// For a request in its normal form. Takes out the partitions that refuse it and would start it all the same, and
/// returns warnings.
pub fn check(state: &State, spec: &mut JobSpec, now: Time) -> Result<Vec<String>, Refusal> {
    check_description(spec)?;
    let first = spec.resources.partitions.iter().find_map(|name| state.policy.partition(name));
    if let Some(most) = first.and_then(|partition| partition.max_memory_per_cpu) {
        add_cpus_for_memory(&mut spec.resources, most);
    }
    hardware::complete_job(&mut spec.resources)?;
    check_names(state, &spec.resources)?;
    selection::complete_job(state, &mut spec.resources)?;
    let needed = spec.resources.least_time().seconds().unwrap_or(1);
    if spec
        .options
        .deadline
        .is_some_and(|deadline| spec.options.begin.unwrap_or(now).max(now).plus_seconds(needed) > deadline)
    {
        return Err(RefusalKind::InvalidTimeLimit.because("the job could not end by its --deadline"));
    }
    let search = Search::new(state, spec).without_requirements();
    let mut verdicts: Vec<_> =
        search.partitions().map(|partition| check_partition(state, &search, &spec.resources, partition)).collect();
    if verdicts.iter().all(Result::is_err) {
        return Err(match verdicts.pop() {
            Some(Err(refusal)) => refusal,
            _ => RefusalKind::InvalidPartition.because("there is no default partition; name one with -p"),
        });
    }
    let is_closed = |partition: &Partition, refusal: &Refusal| {
        refusal.kind == RefusalKind::InvalidMemory || partition.state == PartitionState::Drain
    };
    let closed = search.partitions().zip(&verdicts);
    let closed = closed.filter(|(partition, verdict)| verdict.as_ref().is_err_and(|why| is_closed(partition, why)));
    let closed: Vec<String> = closed.map(|(partition, _)| partition.name.clone()).collect();
    spec.resources.partitions.retain(|name| !closed.contains(name));
    let unused = verdicts.into_iter().filter_map(Result::err);
    Ok(unused.map(|refusal| format!("one of its partitions cannot run the job: {}", refusal.detail)).collect())
}

/// `MaxMemPerCPU`. Doing it again changes nothing.
fn add_cpus_for_memory(resources: &mut Resources, most: Megabytes) {
    let cpus_for = |memory: Megabytes| u32::try_from(memory.0.div_ceil(most.0.max(1))).unwrap_or(u32::MAX);
    let times = |count: Option<u32>, factor: u32| Some(count.unwrap_or(1).saturating_mul(factor).min(limits::TASKS));
    let least = |count: Option<u32>, memory| count.max(Some(cpus_for(memory).min(limits::TASKS)));
    let before = resources.clone();
    let is_counted = resources.tasks.or(resources.tasks_per_node).or(resources.tasks_per_gpu).is_some()
        || resources.gres.iter().any(|request| request.per == GresScope::Task);
    let fills_with_tasks = resources.cpus_per_task.is_some() && !is_counted;
    match (resources.memory_per_node, resources.memory_per_cpu, resources.memory_per_gpu) {
        (Some(Megabytes(0)), ..) | (None, Some(Megabytes(0)), _) => resources.exclusive = true,
        (Some(memory), ..) if memory > most => resources.min_cpus_per_node = least(resources.min_cpus_per_node, memory),
        (None, Some(each), _) if each > most => {
            let factor = cpus_for(each);
            resources.memory_per_cpu = Some(Megabytes(each.0.div_ceil(factor.into())));
            resources.cpus_per_task = times(resources.cpus_per_task, factor);
            for count in [&mut resources.cpus_per_gpu, &mut resources.min_cpus_per_node] {
                *count = count.and(times(*count, factor));
            }
        }
        (None, None, Some(each)) => resources.cpus_per_gpu = least(resources.cpus_per_gpu, each),
        _ => {}
    }
    // Or its `srun` would run the program once more for each task that the added CPUs have room for.
    if fills_with_tasks && before != *resources {
        resources.tasks_per_node = Some(1);
    }
}

/// What holds for a job in any state.
pub fn check_description(spec: &JobSpec) -> Result<(), Refusal> {
    if spec.options.name.0.len() > limits::NAME_BYTES {
        return Err(RefusalKind::Limit.because(format!("the limit for a job's name is {} bytes", limits::NAME_BYTES)));
    }
    if !spec.options.work_dir.as_path().is_absolute() {
        return Err(RefusalKind::InvalidRequest
            .because(format!("the working folder `{}` is not an absolute path", spec.options.work_dir)));
    }
    if spec
        .resources
        .time_limit
        .and_then(TimeLimit::seconds)
        .is_some_and(|seconds| seconds > limits::TIME_LIMIT_SECONDS)
    {
        return Err(RefusalKind::InvalidTimeLimit.because("the limit is 100 years"));
    }
    Ok(())
}

/// For a job or a step.
pub fn normalise(resources: &mut Resources) -> Result<(), Refusal> {
    check_counts(resources)?;
    resources.gres.retain(|request| request.gres.count > 0);
    hardware::normalise(resources)?;
    selection::normalise(resources);
    super::devices::reconcile(resources)?;
    // It may have worked some of them out.
    check_counts(resources)?;
    tidy_lists(resources);
    Ok(())
}

fn check_counts(resources: &Resources) -> Result<(), Refusal> {
    let counts = [
        (resources.tasks, RefusalKind::InvalidTaskCount, "--ntasks"),
        (resources.tasks_per_node, RefusalKind::InvalidTaskCount, "--ntasks-per-node"),
        (resources.cpus_per_task, RefusalKind::InvalidTaskCount, "--cpus-per-task"),
        (resources.tasks_per_gpu, RefusalKind::InvalidTaskCount, "--ntasks-per-gpu"),
        (resources.plane, RefusalKind::InvalidTaskCount, "the plane's size"),
        (resources.min_nodes, RefusalKind::InvalidNodeCount, "--nodes"),
        (resources.max_nodes, RefusalKind::InvalidNodeCount, "--nodes"),
    ];
    for (count, kind, option) in counts {
        if let Some(count) = count.filter(|count| !(1..=limits::TASKS).contains(count)) {
            return Err(
                kind.because(format!("{option} is {count}, and must be from 1 to the limit of {}", limits::TASKS))
            );
        }
    }
    let in_all = u64::from(resources.tasks_per_node.unwrap_or_default()) * u64::from(resources.min_nodes.unwrap_or(1));
    if resources.tasks.is_none() && in_all > limits::TASKS.into() {
        return Err(
            RefusalKind::InvalidTaskCount.because(format!("{in_all} tasks are past the limit of {}", limits::TASKS))
        );
    }
    Ok(())
}

fn tidy_lists(resources: &mut Resources) {
    resources.licenses.retain(|license| license.count > 0);
    resources.licenses.sort();
    resources.licenses.dedup_by(|next, kept| {
        let same = next.name == kept.name;
        if same {
            kept.count = kept.count.saturating_add(next.count);
        }
        same
    });
    resources.constraint.take_if(|text| text.is_empty());
    let mut seen = std::collections::BTreeSet::new();
    resources.partitions.retain(|name| seen.insert(name.clone()));
    if resources.distribution != Some(model::Distribution::Arbitrary) {
        seen.clear();
        resources.required_nodes.retain(|name| seen.insert(name.clone()));
    }
}

pub fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: std::collections::BTreeSet<&str> = names.collect();
    if names.is_empty() { "none".into() } else { names.into_iter().take(30).collect::<Vec<_>>().join(", ") }
}

fn check_names(state: &State, resources: &Resources) -> Result<(), Refusal> {
    let policy = &state.policy;
    let nodes = || state.hosts.all().map(|host| &host.node);
    if let Some(name) = resources.partitions.iter().find(|name| policy.partition(name).is_none()) {
        let known = listed(policy.partitions.iter().map(|partition| partition.name.as_str()));
        return Err(
            RefusalKind::InvalidPartition.because(format!("there is no partition `{name}`; the cluster has {known}"))
        );
    }
    if let Some(name) =
        resources.required_nodes.iter().chain(&resources.excluded_nodes).find(|name| state.node(name).is_none())
    {
        return Err(RefusalKind::InvalidNode.because(format!("there is no node `{name}`")));
    }
    if let Some(name) = resources.required_nodes.iter().find(|name| resources.excluded_nodes.contains(name)) {
        return Err(RefusalKind::InvalidNode.because(format!("{name} is both required and excluded")));
    }
    if let Some(text) = &resources.constraint {
        let constraint: Constraint = text.parse().map_err(|error| RefusalKind::InvalidFeature.because(error))?;
        let is_known = |name: &&str| nodes().any(|node| node.features().iter().any(|feature| feature == name));
        if let Some(name) = constraint.features().into_iter().find(|name| !is_known(name)) {
            let known: Vec<_> = nodes().map(model::Node::features).collect();
            let known = listed(known.iter().flat_map(|features| features.iter()).map(String::as_str));
            return Err(RefusalKind::InvalidFeature
                .because(format!("no node has the feature `{name}`; the cluster has {known}")));
        }
    }
    if let Some(request) = resources
        .gres
        .iter()
        .find(|request| !nodes().flat_map(|node| &node.spec.inventory.gres).any(|gres| gres.name == request.gres.name))
    {
        let known = listed(nodes().flat_map(|node| &node.spec.inventory.gres).map(|gres| gres.name.as_str()));
        return Err(
            RefusalKind::InvalidGres.because(format!("no node has `{}`; the cluster has {known}", request.gres.name))
        );
    }
    for wanted in &resources.licenses {
        let total = policy.licenses.iter().find(|known| known.name == wanted.name).map_or(0, |known| known.count);
        if wanted.count > total {
            return Err(
                RefusalKind::InvalidLicense.because(format!("{wanted} is asked for, but the cluster has {total}"))
            );
        }
    }
    Ok(())
}

fn check_partition(
    state: &State,
    search: &Search<'_>,
    resources: &Resources,
    partition: &Partition,
) -> Result<(), Refusal> {
    let name = &partition.name;
    if matches!(partition.state, PartitionState::Drain | PartitionState::Inactive) {
        return Err(RefusalKind::PartitionClosed.because(format!("{name} is {}", partition.state)));
    }
    if !search.is_short_enough(partition) {
        let asked = resources.least_time();
        let option = if resources.selection.time_min.is_some() { "--time-min" } else { "--time" };
        let most = partition.max_time;
        return Err(
            RefusalKind::InvalidTimeLimit.because(format!("{option}={asked}, but partition {name} allows {most}"))
        );
    }
    let least = partition.min_nodes.unwrap_or(1);
    let most = partition.max_nodes;
    let node_limits = || {
        let most = most.map_or("or more".into(), |most| format!("to {most}"));
        RefusalKind::InvalidNodeCount.because(format!("partition {name} is for jobs of {least} {most} nodes"))
    };
    if !search.is_within_node_limits(partition) {
        return Err(node_limits());
    }
    if let Some(placement) = search.on_empty(partition) {
        let is_asked = resources.memory_per_node.or(resources.memory_per_cpu).or(resources.memory_per_gpu).is_some();
        let asked = placement.allocation.nodes.iter().map(|on_node| on_node.memory).max().unwrap_or_default();
        if let Some(most) = partition.max_memory_per_node
            && is_asked
            && asked > most
        {
            let detail = format!("the job asks for {asked} on a node, but partition {name} allows {most}");
            return Err(RefusalKind::InvalidMemory.because(detail));
        }
        if let Some(most) = partition.max_memory_per_cpu
            && !resources.exclusive
            && placement.allocation.nodes.iter().any(|on_node| on_node.memory > most.times(on_node.cpus.count()))
        {
            let detail = format!("partition {name} allows {most} for each CPU; ask for more CPUs or less memory");
            return Err(RefusalKind::InvalidMemory.because(detail));
        }
        return Ok(());
    }
    if search.on_empty(&Partition { min_nodes: None, max_nodes: None, ..partition.clone() }).is_some() {
        return Err(node_limits());
    }
    let hosts: Vec<&Host> = state.hosts.all().filter(|host| search.suits(host, partition)).collect();
    let fits = |relaxed: &Resources| {
        Search::of_request(state, relaxed, search.qos).without_requirements().on_empty(partition).is_some()
    };
    match hardware::obstacle(resources, fits) {
        Some(obstacle) => {
            Err(RefusalKind::NodeConfiguration.because(format!("partition {name} cannot meet {obstacle}")))
        }
        None => Err(shortfall(search, resources, name, &hosts)),
    }
}

fn memory_shortfall(resources: &Resources, most: Megabytes) -> Option<String> {
    if let Some(memory) = resources.memory_per_node {
        return (memory > most).then(|| format!("--mem={memory}, but the largest node has {most}"));
    }
    let each = resources.memory_per_cpu?;
    let per_task = resources.cpus_per_task.unwrap_or(1);
    let cpus = if per_task > 1 { format!(" for {per_task} CPUs") } else { String::new() };
    (each.times(per_task) > most).then(|| format!("--mem-per-cpu={each}{cpus}, but the largest node has {most}"))
}

fn device_shortfall(resources: &Resources, hosts: &[&Host]) -> Option<String> {
    resources.gres.iter().filter(|request| request.per != GresScope::Job).find_map(|request| {
        let wanted = &request.gres;
        let matches =
            |gres: &&model::Gres| gres.name == wanted.name && (wanted.kind.is_none() || wanted.kind == gres.kind);
        let on =
            |host: &&Host| host.node.spec.inventory.gres.iter().filter(matches).map(|gres| gres.count).sum::<u32>();
        let most = hosts.iter().map(on).max()?;
        (most < wanted.count).then(|| format!("{wanted} on a node, but the most that a node has is {most}"))
    })
}

/// Why a request does not fit `hosts` even when they are empty.
fn shortfall(search: &Search<'_>, resources: &Resources, partition: &str, hosts: &[&Host]) -> Refusal {
    let configuration = |detail: String| RefusalKind::NodeConfiguration.because(detail);
    let min_nodes = search.shape.min_nodes;
    let max_nodes = search.shape.max_nodes;
    let most_cpus = hosts.iter().map(|host| host.node.spec.inventory.effective_cpus()).max().unwrap_or(0);
    let most_memory = hosts.iter().map(|host| host.node.spec.inventory.effective_memory()).max().unwrap_or_default();
    let per_task = u64::from(resources.cpus_per_task.unwrap_or(1));
    let is_there = |name: &&String| hosts.iter().any(|host| host.node.name == **name);
    if let Some(name) = resources.required_nodes.iter().find(|name| !is_there(name)) {
        return configuration(format!(
            "{name} is not in partition {partition} or the reservation, or lacks the features asked for"
        ));
    }
    if hosts.is_empty() {
        return configuration(format!("partition {partition} has no node that the job may use"));
    }
    if min_nodes > max_nodes {
        let detail = format!(
            "the request needs at least {min_nodes} nodes, but its counts of nodes, tasks and GPUs allow {max_nodes}"
        );
        return RefusalKind::InvalidNodeCount.because(detail);
    }
    if let Some(detail) = memory_shortfall(resources, most_memory).or_else(|| device_shortfall(resources, hosts)) {
        return configuration(detail);
    }
    let inventories = Vec::from_iter(hosts.iter().map(|host| &host.node.spec.inventory));
    if let Some(detail) = hardware::shortfall(resources, &inventories) {
        return configuration(detail);
    }
    if min_nodes as usize > hosts.len() {
        let detail =
            format!("the job needs {min_nodes} nodes, but partition {partition} has {} that it may use", hosts.len());
        return RefusalKind::InvalidNodeCount.because(detail);
    }
    let on_one = per_task * u64::from(resources.tasks_per_node.filter(|_| resources.tasks.is_none()).unwrap_or(1));
    let on_one = on_one.max(resources.min_cpus_per_node.unwrap_or_default().into());
    if on_one > most_cpus.into() {
        return configuration(format!("the job needs {on_one} CPUs on one node, but the largest has {most_cpus}"));
    }
    let wanted = per_task * u64::from(resources.tasks.unwrap_or_default());
    let there = hosts.iter().map(|host| u64::from(host.node.spec.inventory.effective_cpus())).sum();
    if wanted > there && !resources.overcommit {
        return RefusalKind::TooManyCpus
            .because(format!("the job needs {wanted} CPUs, but partition {partition} has {there}"));
    }
    if search.joint_constraint().is_some() {
        let constraint = resources.constraint.as_deref().unwrap_or_default();
        return configuration(format!(
            "partition {partition} has no nodes that hold the job and together meet `{constraint}`"
        ));
    }
    let names = hostlist::compress(hosts.iter().take(1000).map(|host| &host.node.name));
    let asked = crate::layout::request_in_words(resources);
    configuration(format!(
        "{asked} cannot be laid out on {names}, the largest of which has {most_cpus} CPUs and {most_memory}"
    ))
}
