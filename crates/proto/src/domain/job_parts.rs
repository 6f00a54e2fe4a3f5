//! The parts of jobs and steps.

use model::*;

use crate::{Convert, DecodeError, enumeration, message, oneof, schema};

message!(Gres { name, kind, count });
message!(GresRequest { gres, per });
message!(License { name, count });
message!(Resources {
    partitions,
    min_nodes,
    max_nodes,
    tasks,
    cpus_per_task,
    tasks_per_node,
    min_cpus_per_node,
    memory_per_node,
    memory_per_cpu,
    memory_per_gpu,
    exclusive,
    overcommit,
    required_nodes,
    excluded_nodes,
    constraint,
    gres,
    cpus_per_gpu,
    licenses,
    reservation,
    time_limit,
    distribution,
    plane,
    spread,
    pack,
    requirements,
    tasks_per_gpu,
    hardware,
    selection
});
message!(HardwareRequest {
    sockets_per_node,
    cores_per_socket,
    threads_per_core,
    tasks_per_core,
    tasks_per_socket,
    socket_distribution,
    core_distribution,
    specialised_cores,
    specialised_threads,
    gres_binding,
    one_task_per_gpu,
    disk,
    switches,
    switch_wait_seconds,
    segment,
    spreads_segments,
    consolidates_segments
});
message!(SelectionRequest {
    time_min,
    preferred,
    batch_features,
    contiguous,
    node_counts,
    fewest_nodes,
    oversubscribe,
    exclusive_user,
    exclusive_mcs,
    exclusive_topo,
    mcs_label,
    is_attracted
});

impl<T: SeldomSaid + Convert> Convert for Sparse<T> {
    type Encoded = Option<Box<T::Encoded>>;

    fn to_encoded(&self) -> Self::Encoded {
        (!self.is_empty()).then(|| Box::new(T::to_encoded(self)))
    }

    fn from_encoded(encoded: Self::Encoded) -> Result<Self, DecodeError> {
        encoded.map_or(Ok(Self::default()), |request| T::from_encoded(*request).map(Self::from))
    }
}

message!(DependencyTerm { condition, job, task, delay_minutes, met, failed_by, whole_array });
message!(Dependency { any, terms });

message!(ArraySpec { tasks, throttle });
message!(ArrayPart { id, tasks, single, throttle, min, max, step, count });
message!(ArrayProgress { tasks, started, succeeded, failed, worst });

enumeration!(TransferMode = schema::transfer::Mode { Always, IfNeeded, Never });
message!(Transfer { mode, bundle, plan, logged, origin, domain });
enumeration!(OutputStage = schema::output_transfer::Stage { Sending, Delivering, Delivered, Failed });
enumeration!(LogRecord = schema::LogRecord { Start, End });
message!(OutputTransfer { stage, since, root, fault });

message!(Ending { state, at, exit, reason, by, detail, requeue, rerun, root, failed_node });
message!(RetryPolicy { most, memory_factor, time_factor });
message!(Factor { thousandths });
enumeration!(Rerun = schema::Rerun { Retry, Resume });
message!(Reruns { retries, kind, cause });
message!(FormerNode { on_node, since, until, departure, interrupted });
oneof!(Departure = schema::former_node::Departure { Replaced; Released, Lost, Vacant });
message!(Successor { node, since });
message!(FailedStep { id, exit, out_of_memory, launch_failure, later });
message!(Outcome { id, uid, token, started, ended, failed_by, array });

message!(TimeLimitSignal { signal, seconds_before, batch_only });
message!(SignalOrder { signal, scope });
message!(WaitingSignal { number, step, order, nodes, message });

message!(GresAllocation { name, kind, indices });
message!(NodeAllocation { node, cpus, memory, gres, tasks, disk, billing, usable_cpus });
message!(NodeSeries { first, followers, rank_stride });

message!(Exit { code, signal });
enumeration!(StepKind = schema::step_spec::Kind { Tasks, Interactive, Login });
message!(Component { leader, offset, count });
message!(WorldPart { job, step, allocation });
message!(StepSpec {
    name,
    kind,
    world,
    resources,
    overlap,
    exact,
    relative,
    submit_line,
    no_gres,
    no_kill,
    auto_resume,
    port_count,
    ports,
    launch_address
});
message!(Step {
    id,
    spec,
    token,
    payload_ids,
    started,
    allocation,
    waiting,
    result,
    stopping,
    stopped_by,
    state,
    ended
});
message!(StepResult {
    exit,
    usage,
    launch_failure,
    out_of_memory,
    lost,
    ended,
    is_sending,
    is_nodes_fault,
    lacks_room
});

message!(Usage { user_micros, system_micros, peak_memory, peak_node, total_memory, tasks, gpus, millijoules });
message!(StepGpuUsage { utilisation, memory });
message!(GpuUsage { percent_sum, readings, peak_bytes, capacity_bytes });
message!(GpuLoad { percent_sum, measured, used_bytes, idle });
message!(IdleGpuWarning { at, warn_after, end_after });
message!(TaskUsage { cpu_micros, resident, mapped, faults, read, written });
message!(Spread { least, most, total, count });
message!(Extreme { value, task });

message!(Payload { script, environment, invocation });
message!(PayloadIds { script, environment, invocation, lengths });

message!(Ticket { claims, signature });
message!(TicketClaims { job, attempt, step, uid, files });
message!(FileAccess { gid, right });
crate::oneof!(FileRight = schema::file_access::Right { Read; Write });
message!(ReadRight { node, until });

message!(Pause { from, to });
message!(Preemption { at, deadline, by, requeue });
