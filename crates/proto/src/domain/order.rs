//! Orders, and what the scheduler answers.

use model::*;

use crate::{message, oneof, schema};

message!(Selector { job, tasks, component, step });
message!(JobFilter {
    jobs,
    users,
    states,
    partitions,
    names,
    accounts,
    qos,
    nodes,
    reservations,
    licenses,
    wckeys,
    groups,
    names_in_any_case,
    confirms_cron
});

message!(Refusal { kind, detail });

message!(Caller { uid, gid, groups });

oneof!(JobAction = schema::job_order::Verb {
    Signal, Notify, Hold, Requeue, Update, UpdateSteps, Relinquish, Suspend;
    Cancel, Release, Top, RequeueAsSpecialExit
});
message!(StepUpdate { time_limit, time_limit_change_seconds });
message!(JobOrder { filter, verb });
message!(JobUpdate {
    name,
    time_limit,
    time_limit_change_seconds,
    time_min,
    begin,
    deadline,
    dependency,
    nice,
    priority,
    comment,
    admin_comment,
    wckey,
    account,
    qos,
    partitions,
    min_nodes,
    max_nodes,
    kept_nodes,
    tasks,
    cpus_per_task,
    tasks_per_node,
    min_cpus_per_node,
    memory_per_node,
    memory_per_cpu,
    required_nodes,
    excluded_nodes,
    constraint,
    preferred,
    contiguous,
    gres,
    licenses,
    requeue,
    throttle,
    work_dir,
    stdin,
    stdout,
    stderr,
    mail_user,
    mail_types,
    exclusive,
    cpus,
    end,
    reservation,
    hardware
});
message!(JobRefusal { job, refusal });
message!(RebootOrder { is_asap, next, reason });
message!(NodeOrder {
    nodes,
    mark,
    resume,
    stays_down,
    reason,
    overrides,
    power,
    delete,
    urgency,
    reboot,
    cancels_reboot
});
oneof!(ClusterOrder in kind = schema::cluster_order::Kind {
    CreatePartition, UpdatePartition, DeletePartition, CreateReservation, UpdateReservation, DeleteReservation
});
message!(ReservationOrder { reservation, stem, node_count, constraint, all_nodes });

message!(Factors { age, fair_share, size, partition, qos, association, site, tres });
message!(NodeView {
    node,
    state,
    allocated_cpus,
    allocated_memory,
    allocated_gres,
    completing,
    partitions,
    load,
    gpu_load,
    reservation,
    maintenance,
    owner,
    mcs_label,
    is_cloud
});
message!(Forecast { job, start, cpus, nodes, partition, rate, time_limit, currency, messages });
