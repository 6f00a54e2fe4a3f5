//! How a step's tasks are to be run.

use model::*;

use crate::{enumeration, message, schema};

message!(Invocation {
    umask,
    limits,
    user_name,
    append,
    login_environment,
    supervision,
    container,
    argv,
    work_dir,
    stdin,
    stdout,
    stderr,
    label,
    unbuffered,
    pty,
    x11,
    programs,
    broadcast,
    mpi,
    task_prolog,
    task_epilog,
    cpu_bind,
    memory_bind,
    gpu_bind,
    kill_on_bad_exit,
    wait_seconds,
    quit_on_interrupt,
    disable_status,
    ignored_signals,
    verbose,
    quiet,
    preserve_counts,
    site_chooses_limits
});
message!(Supervision { oom_kills_step, waits_for_children, sample_seconds, logs_tasks });
enumeration!(Mpi = schema::Mpi { Pmi2, NoMpi, Pmix });
enumeration!(X11Nodes = schema::X11Nodes { All, First, Last });
message!(Program { ranks, argv });
message!(Broadcast { destination, has_libraries });
message!(JobContainer { source, id });
message!(Container {
    image,
    bundle,
    id,
    name,
    mounts,
    work_dir,
    save_to,
    mounts_home,
    remaps_root,
    runs_entrypoint,
    is_read_only,
    kept_variables
});
enumeration!(BindTo = schema::cpu_bind::To { Step, Threads, Cores, Sockets, NumaNodes, ListedCpus, ListedNumaNodes });
message!(CpuBind { to, sets, verbose, by_rank, type_word, list });
enumeration!(MemoryBindTo = schema::memory_bind::To { Anywhere, Local, Rank, Listed });
message!(MemoryBind { to, sets, prefer, verbose, type_word, list });
message!(GpuBind { gpus_per_task, tasks_per_gpu, sets, verbose, only_verbose, closest, shards_per_task });
message!(SoftLimit { resource, value });
