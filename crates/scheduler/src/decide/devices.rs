//! The options that count devices, tasks and nodes in terms of one another.
//!
//! `--gpus`, `--gpus-per-node`, `--gpus-per-task` and `--ntasks-per-gpu` all describe the same GPUs. Two of them give a
//! count that is missing, and a request whose counts disagree is refused.

use model::grammar::gres::GPU;
use model::{Distribution, Gres, GresRequest, GresScope, Refusal, RefusalKind, Resources};

/// For a job or a step, none of whose counts is zero. Doing it again changes nothing.
pub fn reconcile(resources: &mut Resources) -> Result<(), Refusal> {
    divide_total(resources)?;
    divide_nodes(resources)?;
    match resources.tasks_per_gpu {
        Some(each) => pair_tasks_with_gpus(resources, each),
        None => Ok(()),
    }
}

fn refuse<T>(why: impl std::fmt::Display) -> Result<T, Refusal> {
    Err(RefusalKind::InvalidGres.because(why))
}

/// `--gpus` beside `--gpus-per-task` or `--gpus-per-node` says how many tasks or nodes there are.
fn divide_total(resources: &mut Resources) -> Result<(), Refusal> {
    let totals: Vec<_> = resources.gres.iter().filter(|request| request.per == GresScope::Job).collect();
    let total = match totals[..] {
        [] => return Ok(()),
        [only] => only.gres.clone(),
        _ => return refuse("--gpus takes one kind; use --gpus-per-node for several"),
    };
    let per_node = resources.devices_per(GresScope::Node, &total.name);
    let per_node = per_node.max(
        resources.devices_per(GresScope::Socket, &total.name).map(|each| each.saturating_mul(resources.sockets())),
    );
    let per_task = resources.devices_per(GresScope::Task, &total.name);
    let (each, given, what) = match (per_node, per_task) {
        (Some(each), _) => (each, &mut resources.min_nodes, "node"),
        (None, Some(each)) => (each, &mut resources.tasks, "task"),
        (None, None) => return Ok(()),
    };
    let count = total.count / each;
    if !total.count.is_multiple_of(each) || *given.get_or_insert(count) != count {
        return refuse(format!("{total} in all does not agree with {}:{each} for each {what}", total.name));
    }
    if per_node.is_some() && resources.max_nodes.is_some() {
        resources.max_nodes = Some(count);
    }
    let Some(kind) = &total.kind else { return Ok(()) };
    for request in resources.gres.iter_mut().filter(|request| request.gres.name == total.name) {
        if request.gres.kind.get_or_insert_with(|| kind.clone()) != kind {
            return refuse(format!("{total} in all does not agree with {} for each {}", request.gres, request.per));
        }
    }
    Ok(())
}

/// `--gpus-per-node` beside `--gpus-per-task` says how many tasks a node can have.
fn divide_nodes(resources: &mut Resources) -> Result<(), Refusal> {
    let Some((most, name)) = crate::layout::most_tasks_for_devices(resources) else { return Ok(()) };
    let nodes = resources.max_nodes.or(resources.min_nodes);
    let needed = match (resources.tasks, nodes) {
        (Some(tasks), Some(nodes)) => tasks.div_ceil(nodes),
        (Some(_), None) => 1,
        (None, _) => resources.tasks_per_node.unwrap_or(1),
    };
    if needed > most {
        let [per_node, per_task] =
            [GresScope::Node, GresScope::Task].map(|per| resources.devices_per(per, name).unwrap_or(0));
        return refuse(format!(
            "{name}:{per_node} for each node is too few for {name}:{per_task} for each task, with {needed} on a node"
        ));
    }
    if resources.tasks.is_none() {
        resources.tasks_per_node.get_or_insert(most);
    }
    Ok(())
}

/// The last GPU may have fewer tasks than the others.
fn pair_tasks_with_gpus(resources: &mut Resources, each: u32) -> Result<(), Refusal> {
    let refuse = |why: &str| refuse(format!("--ntasks-per-gpu {why}"));
    let [in_all, per_node, per_task, per_socket] =
        [GresScope::Job, GresScope::Node, GresScope::Task, GresScope::Socket]
            .map(|per| resources.devices_per(per, GPU));
    if per_task.or(per_socket).is_some() {
        return refuse("excludes --gpus-per-task and --gpus-per-socket");
    }
    if resources.distribution == Some(Distribution::Arbitrary) {
        return refuse("excludes --distribution=arbitrary and SLURM_HOSTFILE");
    }
    let for_tasks = resources.tasks.map(|tasks| tasks.div_ceil(each));
    if let Some(gpus) = per_node {
        let tasks = gpus.saturating_mul(each);
        if *resources.tasks_per_node.get_or_insert(tasks) != tasks {
            return refuse("disagrees with --ntasks-per-node and the GPUs on each node");
        }
        let is_too_few = |needed: u32| !needed.is_multiple_of(gpus) || needed / gpus < resources.min_nodes.unwrap_or(1);
        return if for_tasks.is_some_and(is_too_few) {
            refuse("disagrees with -n and the GPUs on each node")
        } else {
            Ok(())
        };
    }
    if resources.tasks_per_node.is_some_and(|tasks| !tasks.is_multiple_of(each)) {
        return refuse("must divide --ntasks-per-node");
    }
    let mut ask =
        |count, per| resources.gres.push(GresRequest { gres: Gres { name: GPU.into(), kind: None, count }, per });
    match (in_all, for_tasks, resources.tasks_per_node) {
        (Some(gpus), Some(needed), _) if gpus != needed => return refuse("disagrees with -n and --gpus"),
        (Some(gpus), ..) => resources.tasks = resources.tasks.or(Some(gpus.saturating_mul(each))),
        (None, Some(needed), _) => ask(needed, GresScope::Job),
        (None, None, Some(tasks)) => ask(tasks / each, GresScope::Node),
        (None, None, None) => return refuse("needs a count of either GPUs or tasks"),
    }
    Ok(())
}
