//! Jobs, updates and partitions under the names that Slurm gives a rule, and a rule's changes put back.

use model::environment::Environment;
use model::grammar::gres::GPU;
use model::{
    Gres, GresRequest, GresScope, Job, JobRequest, JobUpdate, Partition, PartitionState, Payload, Resources, Text,
    TimeLimit,
};

use crate::slot::{Fields, INFINITE, NO_VAL, NO_VAL16, NO_VAL64, Slot, Unfit, Value, minutes};

/// Added to `nice`, which Slurm keeps unsigned.
pub const NICE_OFFSET: i64 = 1 << 31;
/// Set in `pn_min_memory` if that is for each CPU. A Lua number has no room for the amount beside it.
pub const MEM_PER_CPU: f64 = (1_u64 << 63) as f64;

/// Its name, and where it is in a submission and in an update.
type Row = (&'static str, fn(&mut JobRequest) -> Slot<'_>, Option<fn(&mut JobUpdate) -> Slot<'_>>);

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("account", |j| Slot::Word(&mut j.account), Some(|u| Slot::Word(&mut u.account))),
    ("begin_time", |j| Slot::Date(&mut j.options.begin), Some(|u| Slot::Date(&mut u.begin))),
    ("comment", |j| Slot::Text(&mut j.options.comment), Some(|u| Slot::Text(&mut u.comment))),
    ("cpus_per_task", |j| Slot::Count(&mut j.resources.cpus_per_task, NO_VAL16), Some(|u| Slot::Count(&mut u.cpus_per_task, NO_VAL16))),
    ("deadline", |j| Slot::Date(&mut j.options.deadline), Some(|u| Slot::Date(&mut u.deadline))),
    ("exc_nodes", |j| Slot::Hosts(&mut j.resources.excluded_nodes), Some(|u| Slot::HostChange(&mut u.excluded_nodes))),
    ("extra", |j| Slot::Text(&mut j.options.extra), None),
    ("features", |j| Slot::Word(&mut j.resources.constraint), Some(|u| Slot::Word(&mut u.constraint))),
    ("gres", |j| Slot::Gres(&mut j.resources.gres, GresScope::Node), Some(|u| Slot::GresChange(&mut u.gres))),
    ("licenses", |j| Slot::Licenses(&mut j.resources.licenses), Some(|u| Slot::Word(&mut u.licenses))),
    ("mail_user", |j| Slot::Text(&mut j.options.mail_user), Some(|u| Slot::Text(&mut u.mail_user))),
    ("max_nodes", |j| Slot::Count(&mut j.resources.max_nodes, NO_VAL), Some(|u| Slot::Count(&mut u.max_nodes, NO_VAL))),
    ("min_mem_per_cpu", |j| Slot::Memory(&mut j.resources.memory_per_cpu), Some(|u| Slot::Memory(&mut u.memory_per_cpu))),
    ("min_mem_per_node", |j| Slot::Memory(&mut j.resources.memory_per_node), Some(|u| Slot::Memory(&mut u.memory_per_node))),
    ("min_nodes", |j| Slot::Count(&mut j.resources.min_nodes, NO_VAL), Some(|u| Slot::Count(&mut u.min_nodes, NO_VAL))),
    ("name", |j| Slot::Name(&mut j.options.name), Some(|u| Slot::Text(&mut u.name))),
    ("ntasks_per_node", |j| Slot::Count(&mut j.resources.tasks_per_node, NO_VAL16), Some(|u| Slot::Count(&mut u.tasks_per_node, NO_VAL16))),
    ("ntasks_per_tres", |j| Slot::Count(&mut j.resources.tasks_per_gpu, NO_VAL16), None),
    ("num_tasks", |j| Slot::Count(&mut j.resources.tasks, NO_VAL), Some(|u| Slot::Count(&mut u.tasks, NO_VAL))),
    ("partition", |j| Slot::Words(&mut j.resources.partitions), Some(|u| Slot::Word(&mut u.partitions))),
    ("pn_min_cpus", |j| Slot::Count(&mut j.resources.min_cpus_per_node, NO_VAL16), Some(|u| Slot::Count(&mut u.min_cpus_per_node, NO_VAL16))),
    ("priority", |j| Slot::Count(&mut j.options.priority, NO_VAL), Some(|u| Slot::Count(&mut u.priority, NO_VAL))),
    ("qos", |j| Slot::Word(&mut j.qos), Some(|u| Slot::Word(&mut u.qos))),
    ("req_nodes", |j| Slot::Hosts(&mut j.resources.required_nodes), Some(|u| Slot::HostChange(&mut u.required_nodes))),
    ("requeue", |j| Slot::Flag(&mut j.requeue), Some(|u| Slot::Flag(&mut u.requeue))),
    ("reservation", |j| Slot::Word(&mut j.resources.reservation), Some(|u| Slot::Word(&mut u.reservation))),
    ("std_err", |j| Slot::Text(&mut j.options.stderr), Some(|u| Slot::Text(&mut u.stderr))),
    ("std_in", |j| Slot::Text(&mut j.options.stdin), Some(|u| Slot::Text(&mut u.stdin))),
    ("std_out", |j| Slot::Text(&mut j.options.stdout), Some(|u| Slot::Text(&mut u.stdout))),
    ("time_limit", |j| Slot::Minutes(&mut j.resources.time_limit), Some(|u| Slot::Minutes(&mut u.time_limit))),
    ("time_min", |j| Slot::Minutes(&mut j.resources.selection.time_min), Some(|u| Slot::Minutes(&mut u.time_min))),
    ("tres_per_job", |j| Slot::Gres(&mut j.resources.gres, GresScope::Job), None),
    ("tres_per_node", |j| Slot::Gres(&mut j.resources.gres, GresScope::Node), Some(|u| Slot::GresChange(&mut u.gres))),
    ("tres_per_socket", |j| Slot::Gres(&mut j.resources.gres, GresScope::Socket), None),
    ("tres_per_task", |j| Slot::Gres(&mut j.resources.gres, GresScope::Task), None),
    ("wckey", |j| Slot::Text(&mut j.options.wckey), Some(|u| Slot::Text(&mut u.wckey))),
    ("work_dir", |j| Slot::Name(&mut j.options.work_dir), Some(|u| Slot::Text(&mut u.work_dir))),
];

pub fn table<const N: usize>(fields: [(&str, Value); N]) -> Fields {
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn number(number: impl Into<f64>) -> Value {
    Value::Number(number.into())
}

fn per_gpu(count: Option<u64>) -> Value {
    count.map_or(Value::Nil, |count| Value::Text(format!("gres/gpu:{count}")))
}

fn read_per_gpu(value: Value) -> Result<Option<u64>, Unfit> {
    let count = |text: String| text.rsplit_once(':').and_then(|(_, count)| count.parse().ok());
    value.text()?.map(|text| count(text).ok_or_else(|| "which is not such as gres/gpu:4".into())).transpose()
}

fn least_memory(per_node: Option<model::Megabytes>, per_cpu: Option<model::Megabytes>) -> Value {
    number(per_node.map(|memory| memory.0 as f64).or(per_cpu.map(|_| MEM_PER_CPU)).unwrap_or(NO_VAL64))
}

fn nice(nice: Option<i32>) -> Value {
    number(nice.map_or(NO_VAL, |nice| (i64::from(nice) + NICE_OFFSET) as f64))
}

fn read_count(value: Value, unset: f64) -> Result<Option<u32>, Unfit> {
    let mut count = None;
    Slot::Count(&mut count, unset).set(value).map(|()| count)
}

fn read_nice(value: Value) -> Result<Option<i32>, Unfit> {
    Ok(read_count(value, NO_VAL)?.map(|nice| (i64::from(nice) - NICE_OFFSET) as i32))
}

/// With `--ntasks-per-gpu`, a job may get GPUs without naming any.
fn show_implied_gpus(resources: &mut Resources) {
    let Some(each) = resources.tasks_per_gpu.filter(|each| *each > 0) else { return };
    let for_tasks = resources.tasks.map(|tasks| (tasks, GresScope::Job));
    let Some((tasks, per)) = for_tasks.or(resources.tasks_per_node.map(|tasks| (tasks, GresScope::Node))) else {
        return;
    };
    if !resources.gres.iter().any(|request| request.gres.name == GPU && request.gres.count > 0) {
        let gres = Gres { name: GPU.into(), kind: None, count: tasks.div_ceil(each) };
        resources.gres.push(GresRequest { gres, per });
    }
}

/// Of memory, where one form takes the place of the others.
fn is_given(value: &Value) -> bool {
    !matches!(value, Value::Nil | Value::Number(1e19..))
}

pub fn of_request(request: &JobRequest) -> Fields {
    let mut copy = JobRequest { others: Vec::new(), ..request.clone() };
    show_implied_gpus(&mut copy.resources);
    let mut fields: Fields = ROWS.iter().map(|(name, slot, _)| ((*name).to_owned(), slot(&mut copy).get())).collect();
    let JobRequest { options, resources, array, .. } = request;
    let tasks = resources.tasks_on(resources.min_nodes.unwrap_or(1));
    let shared = if resources.exclusive {
        0.0
    } else if resources.selection.oversubscribe {
        1.0
    } else {
        NO_VAL16
    };
    fields.extend(table([
        ("alloc_node", Value::of_text(&options.submit_host)),
        ("array_inx", array.as_ref().map_or(Value::Nil, |array| Value::Text(array.tasks.to_string()))),
        ("cpus_per_tres", per_gpu(resources.cpus_per_gpu.map(u64::from))),
        ("dependency", options.dependency.as_ref().map_or(Value::Nil, |it| Value::Text(it.to_string()))),
        ("mem_per_tres", per_gpu(resources.memory_per_gpu.map(|memory| memory.0))),
        ("min_cpus", number(tasks.saturating_mul(resources.cpus_per_task.unwrap_or(1)))),
        ("nice", nice(Some(options.nice).filter(|nice| *nice != 0))),
        ("pn_min_memory", least_memory(resources.memory_per_node, resources.memory_per_cpu)),
        ("shared", number(shared)),
    ]));
    if request.hold {
        fields.insert("priority".into(), number(0));
    }
    fields
}

pub fn amend_request(request: &mut JobRequest, name: &str, value: Value) -> Result<(), Unfit> {
    let resources = &mut request.resources;
    let is_memory = ["pn_min_memory", "min_mem_per_node", "min_mem_per_cpu", "mem_per_tres"].contains(&name);
    if is_memory && is_given(&value) {
        resources.memory_per_node = None;
        resources.memory_per_cpu = None;
        resources.memory_per_gpu = None;
    }
    match name {
        "cpus_per_tres" => {
            resources.cpus_per_gpu = read_per_gpu(value)?.map(|count| count.try_into().unwrap_or(u32::MAX))
        }
        "mem_per_tres" => resources.memory_per_gpu = read_per_gpu(value)?.map(model::Megabytes),
        "nice" => request.options.nice = read_nice(value)?.unwrap_or(0),
        "pn_min_memory" => Slot::Memory(&mut resources.memory_per_node).set(value)?,
        "shared" => {
            let shared = read_count(value, NO_VAL16)?;
            resources.exclusive = shared == Some(0);
            resources.selection.oversubscribe = shared == Some(1);
        }
        _ => ROWS.iter().find(|row| row.0 == name).ok_or(UNSETTABLE)?.1(request).set(value)?,
    }
    Ok(())
}

const UNSETTABLE: &str = "but a rule cannot set that field";

/// They may be large, so a rule that does not name them is not given them.
pub fn of_payload(payload: &Payload, rules: &str) -> Fields {
    let mut fields = Fields::new();
    if let Some(script) = payload.script.as_ref().filter(|_| rules.contains("script")) {
        fields.insert("script".into(), Value::Text(String::from_utf8_lossy(script).into_owned()));
    }
    if rules.contains("environment") {
        let variables = Environment::from_bytes(&payload.environment);
        let pair = |(name, value): (&std::ffi::OsStr, &std::ffi::OsStr)| {
            (name.to_string_lossy().into_owned(), Value::Text(value.to_string_lossy().into_owned()))
        };
        fields.insert("environment".into(), Value::Table(variables.iter().map(pair).collect()));
    }
    fields
}

/// `changes` has only the variables that differ.
pub fn amend_environment(payload: &mut Payload, changes: Fields) -> Result<(), Unfit> {
    let mut variables = Environment::from_bytes(&payload.environment);
    for (name, value) in changes {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("but `{}` is no variable's name", Text::from(name)));
        }
        match value.text()? {
            Some(text) => variables.set(&name, text),
            None => variables.remove(&name),
        }
    }
    payload.environment = variables.to_bytes();
    Ok(())
}

/// What is not being changed is nil or NO_VAL. However the time limit is changed, it is given as it would be.
pub fn of_update(update: &JobUpdate, job: &Job) -> Fields {
    let mut copy = update.clone();
    let changed =
        update.time_limit_change_seconds.and_then(|by| Some(job.time_limit().seconds()?.saturating_add_signed(by)));
    let until = update.end.zip(job.started()).map(|(end, started)| end.seconds_since(started));
    copy.time_limit = changed.or(until).map(TimeLimit::from_seconds).or(update.time_limit);
    let slots = ROWS.iter().filter_map(|(name, _, slot)| Some(((*name).to_owned(), (*slot)?(&mut copy).get())));
    let mut fields: Fields = slots.collect();
    fields.extend(table([
        ("dependency", update.dependency.as_ref().map_or(Value::Nil, |it| Value::Text(it.to_string()))),
        ("job_id", number(job.id.0 as f64)),
        ("min_cpus", number(update.cpus.map_or(NO_VAL, f64::from))),
        ("nice", nice(update.nice)),
        ("pn_min_memory", least_memory(update.memory_per_node, update.memory_per_cpu)),
        ("shared", number(update.exclusive.map_or(NO_VAL16, |is_exclusive| f64::from(!is_exclusive)))),
    ]));
    fields
}

pub fn amend_update(update: &mut JobUpdate, name: &str, value: Value) -> Result<(), Unfit> {
    if ["pn_min_memory", "min_mem_per_node", "min_mem_per_cpu"].contains(&name) && is_given(&value) {
        update.memory_per_node = None;
        update.memory_per_cpu = None;
    }
    if name == "time_limit" {
        update.time_limit_change_seconds = None;
        update.end = None;
    }
    match name {
        "nice" => update.nice = read_nice(value)?,
        "pn_min_memory" => Slot::Memory(&mut update.memory_per_node).set(value)?,
        "shared" => update.exclusive = read_count(value, NO_VAL16)?.map(|shared| shared == 0),
        _ => ROWS.iter().find(|row| row.0 == name).and_then(|row| row.2).ok_or(UNSETTABLE)?(update).set(value)?,
    }
    Ok(())
}

/// `job_rec`
pub fn of_job(job: &Job) -> Fields {
    let spec = job.spec.to_spec();
    let mut fields = of_request(&JobRequest {
        options: spec.options,
        resources: spec.resources,
        account: Some(spec.account),
        qos: Some(spec.qos),
        requeue: Some(spec.requeue),
        ..JobRequest::default()
    });
    fields.extend(table([
        ("job_id", number(job.id.0 as f64)),
        (
            "job_state",
            number(if job.is_pending() {
                0
            } else if job.is_running() {
                1
            } else {
                3
            }),
        ),
        ("user_id", number(job.uid.0)),
        ("group_id", number(job.gid.0)),
        ("priority", number(job.priority)),
    ]));
    fields
}

pub fn of_partition(partition: &Partition) -> Fields {
    let list = |names: &[String]| Value::of_words(names.join(","));
    let state = match partition.state {
        PartitionState::Inactive => 0,
        PartitionState::Down => 1,
        PartitionState::Drain => 2,
        PartitionState::Up => 3,
    };
    table([
        ("name", Value::Text(partition.name.clone())),
        ("flag_default", number(partition.default)),
        ("state_up", number(state)),
        ("max_time", minutes(Some(partition.max_time))),
        ("default_time", minutes(partition.default_time)),
        ("min_nodes", number(partition.min_nodes.unwrap_or(0))),
        ("max_nodes", number(partition.max_nodes.map_or(INFINITE, f64::from))),
        ("priority_tier", number(partition.tier.unwrap_or(1))),
        ("priority_job_factor", number(partition.priority_factor.unwrap_or(1))),
        ("qos", partition.qos.clone().map_or(Value::Nil, Value::Text)),
        ("allow_accounts", list(&partition.allow_accounts)),
        ("deny_accounts", list(&partition.deny_accounts)),
        ("allow_qos", list(&partition.allow_qos)),
        ("deny_qos", list(&partition.deny_qos)),
    ])
}
