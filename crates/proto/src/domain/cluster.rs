//! Nodes, partitions, policy, members and associations.

use model::associations::RemoteLicense;
use model::*;

use crate::{enumeration, message, oneof, schema};

message!(NodeSpec {
    address, host_name, features, incarnation, controllers, architecture, system, version, booted, daemon_started,
    weight, pricing, wake_address, can_sleep, tmp_folder, network,
    can_reboot;
    inventory: Inventory {
        cpus, sockets, cores_per_socket, threads_per_core, numa_domains, system_cpus, memory, system_memory, disk, gres,
        devices
    }
});
message!(Inventory {
    cpus,
    sockets,
    cores_per_socket,
    threads_per_core,
    numa_domains,
    system_cpus,
    memory,
    system_memory,
    disk,
    gres,
    devices
});
message!(Device { name, index, model, memory, uuid, files, cpus, links });
message!(NetworkPlace { switches, block });
message!(GpuReading { index, utilisation, used_bytes, processes, millijoules });
message!(GpuProcess { pid, utilisation, used_bytes });
message!(Attribute { name, value });
message!(ProbeResults { attributes, features, vetoes_sleep, vetoes_jobs });
message!(Power { state, since, is_done, failure, failed_wakes, retry_at, order });
message!(Reboot { stage, mark, is_asap, next, deadline });
message!(Mark { kind, reason, at, by });
message!(NodeOverrides { features, weight, comment, extra, address, host_name, keep_awake });
message!(FeatureList { names });
message!(Node { name, spec, lost, mark, fault, overrides, last_busy, probes, power, reboots, reboot });
message!(Load { hundredths, free_memory, watts });

message!(NodePricing { price, product });
message!(Product { sku, region, spot });
message!(Rate { product, price });
message!(Rates { rates, currency });

message!(Partition {
    name,
    nodes,
    default,
    max_time,
    default_time,
    state,
    allow_groups,
    allow_accounts,
    deny_accounts,
    allow_qos,
    deny_qos,
    qos,
    tier,
    priority_factor,
    preempt_mode,
    grace_seconds,
    min_nodes,
    max_nodes,
    hidden,
    root_only,
    refuses_root,
    requires_reservation,
    submit_hosts,
    exclusive,
    exclusive_user,
    exclusive_topo,
    oversubscription,
    default_memory_per_cpu,
    default_memory_per_node,
    max_memory_per_node,
    billing_weights,
    idle_gpu_warn,
    idle_gpu_end,
    alternate,
    max_memory_per_cpu,
    default_cpus_per_gpu,
    default_memory_per_gpu,
    idle_after_seconds,
    suspend_seconds,
    resume_seconds
});
message!(Oversubscription { is_forced, jobs });
message!(NodeList { names });
message!(PartitionChange { name, partition });
message!(Reservation {
    name,
    start,
    end,
    nodes,
    users,
    groups,
    accounts,
    denied_users,
    denied_accounts,
    flags,
    partition,
    features,
    licenses,
    comment,
    utc_offset_seconds,
    floating
});
message!(Floating { lead_seconds, length_seconds });
message!(ReservationChange { name, reservation });

message!(Policy {
    cluster,
    first_job_id,
    partitions,
    licenses,
    step_ports,
    administrators,
    min_job_age_seconds,
    kill_grace_seconds,
    node_timeout_seconds,
    requeue,
    kill_on_invalid_dependency,
    requires_association,
    priority,
    power,
    private_jobs,
    guards_cron_jobs,
    interactive_step,
    backfill,
    user_top,
    transfer,
    private_data,
    reboots,
    steps,
    has_prolog
});
message!(RebootPolicy { at_once, timeout_seconds, has_program });
message!(StepDefaults { mpi, kill_on_bad_exit, wait_seconds, unpropagated });
message!(Weights { age, fair_share, size, partition, qos, association });
message!(PriorityPolicy {
    weights,
    max_age_seconds,
    half_life_seconds,
    period_seconds,
    favour_small,
    tres_weights,
    bills_largest_tres
});
message!(PowerPolicy {
    idle_after_seconds,
    suspend_seconds,
    resume_seconds,
    keep_awake,
    has_suspend_program,
    has_resume_program,
    pools
});
message!(CloudNodes { name, nodes, spec });
message!(TransferPolicy { quota, time_limit_seconds, keep_seconds });

message!(Roles { compute, login, dbd, controller });
enumeration!(Daemon = schema::Daemon { Gateway, Compute, Dbd, Controller });
message!(Invitation { secret, authority, roles, cluster, addresses, expires, first_authority });
message!(JoinToken { hash, roles, many, created, expires, by, certificate_seconds, used_by, used_by_host, revoked });
message!(Member { name, daemon, roles, key, host, token, joined, certificate_seconds, revoked });
message!(ControllerHost { name, addresses });
message!(Members { members, revoked, tokens, controllers, rotation, authority });
message!(Rotation { stage, since, old, new, controllers });
message!(HostKeys { name, keys });
oneof!(MemberChange in kind = schema::member_change::Kind {
    TokenMade, TokenRevoked, Joined, HostRevoked, Announced, SelfCertifiedRevoked, Rotating;
    Rotated, AuthorityForgotten
});

message!(Person { uid, name });
message!(TresCount { name, count });
message!(Limit { kind, tres, value });
message!(Account { name, description, organization, coordinators });
message!(User { person, default_account, level, default_wckey });
message!(AssociationKey { account, user, partition });
message!(Association { key, parent, id, shares, priority, default_qos, qos, limits });
message!(QosChoice { own, added, removed });
message!(NameList { names });
message!(Qos {
    name,
    id,
    description,
    priority,
    usage_factor,
    flags,
    preempt,
    preempt_mode,
    grace_seconds,
    limits,
    exempt_seconds
});
message!(RemoteLicense {
    name,
    server,
    server_type,
    description,
    count,
    allowed,
    is_absolute,
    last_consumed,
    last_deficit
});
oneof!(AssociationEntry in kind = schema::association_entry::Kind { Account, User, Association, Qos, License });
message!(AssociationEdit { removed, put, reset });

message!(TresSeconds { tres, seconds });
message!(TresUsage { amounts, wall_seconds });
message!(UsageRecord { association, qos, decayed, fresh, spent });
message!(UsageDecay { kept, new_month });
message!(Tally {
    association,
    qos,
    user,
    running,
    submitted,
    in_use,
    used_minutes,
    running_minutes,
    wall_seconds,
    raw_usage,
    accruing
});
message!(FairShare {
    key,
    depth,
    shares,
    norm_shares,
    raw_usage,
    norm_usage,
    effective_usage,
    level_fair_share,
    fair_share,
    used_minutes,
    running_minutes,
    allowed_minutes,
    spent,
    budget
});
