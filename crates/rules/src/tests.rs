use model::associations::Associations;
use model::environment::Environment;
use model::{
    Caller, Gid, GresScope, Job, JobRequest, JobUpdate, Megabytes, Partition, Payload, RefusalKind, TimeLimit, Uid,
};

use crate::{Call, Fault, Outcome, Site, run};

fn rules(submit: &str, modify: &str) -> String {
    format!(
        "function slurm_job_submit(job, partitions, uid) {submit}\nreturn slurm.SUCCESS end\n\
         function slurm_job_modify(job, record, partitions, uid) {modify}\nreturn slurm.SUCCESS end"
    )
}

fn caller() -> Caller {
    Caller { uid: Uid(1000), gid: Gid(100), groups: Vec::new() }
}

fn site() -> Site {
    let partitions = [
        Partition { name: "batch".into(), default: true, max_time: TimeLimit::from_seconds(600), ..Default::default() },
        Partition { name: "closed".into(), allow_groups: vec![Gid(7)], ..Partition::default() },
    ];
    Site::new(&caller(), None, &partitions, &Associations::first())
}

fn submit(body: &str, request: &mut JobRequest, payload: &mut Payload) -> Result<Outcome, Fault> {
    let outcome = run(&Call::submit(&rules(body, ""), &caller(), &site(), request, Some(payload)))?;
    outcome.amend_request(request, Some(payload)).map(|()| outcome)
}

fn of_plain_job(body: &str) -> Result<Outcome, Fault> {
    submit(body, &mut JobRequest::default(), &mut Payload::default())
}

#[test]
fn what_was_not_given_reads_as_in_slurm() {
    let body = "assert(job.account == nil and job.partition == nil and job.tres_per_node == nil)
        assert(job.time_limit == slurm.NO_VAL and job.num_tasks == slurm.NO_VAL and job.min_nodes == slurm.NO_VAL)
        assert(job.cpus_per_task == slurm.NO_VAL16 and job.shared == slurm.NO_VAL16)
        assert(job.pn_min_memory == slurm.NO_VAL64 and job.min_mem_per_node == nil and job.min_cpus == 1)
        assert(job.user_id == 1000 and uid == 1000 and job.group_id == 100 and job.script == nil)
        assert(partitions.batch.flag_default == 1 and partitions.batch.max_time == 10 and not partitions.closed)";
    assert_eq!(of_plain_job(body), Ok(Outcome::default()));
}

#[test]
fn a_rule_amends_what_it_sets_and_nothing_else() {
    let mut request = JobRequest::default();
    request.options.name = b"caf\xe9"[..].into();
    request.resources.time_limit = Some(TimeLimit::from_seconds(90));
    request.resources.memory_per_cpu = Some(Megabytes(10));
    request.resources.gres = vec![model::GresRequest { gres: "gpu:a100:2".parse().unwrap(), per: GresScope::Job }];
    let mut expected = request.clone();
    let environment = Environment::from_iter([("A", &b"\xff"[..]), ("B", b"2")]).to_bytes();
    let mut payload = Payload { environment, ..Payload::default() };
    let body = "assert(job.tres_per_job == 'gres/gpu:a100:2' and job.time_limit == 2)
        job.partition = 'gpu,long' job.pn_min_memory = 4096 job.shared = 0 job.nice = slurm.NICE_OFFSET + 5
        job.tres_per_node = 'gres:nic:1' job.environment.B = nil job.environment.C = 3";
    submit(body, &mut request, &mut payload).unwrap();
    expected.resources.partitions = vec!["gpu".into(), "long".into()];
    expected.resources.memory_per_cpu = None;
    expected.resources.memory_per_node = Some(Megabytes(4096));
    expected.resources.exclusive = true;
    expected.resources.gres.push(model::GresRequest { gres: "nic:1".parse().unwrap(), per: GresScope::Node });
    expected.options.nice = 5;
    assert_eq!(request, expected);
    assert_eq!(payload.environment, Environment::from_iter([("A", &b"\xff"[..]), ("C", b"3")]).to_bytes());
}

#[test]
fn a_refusal_has_the_rules_words() {
    let body = "slurm.log_user('%d%% of %s', 100, 'it') slurm.log_user('50%') if true then return 2045 end";
    let refusal = of_plain_job(body).unwrap().refusal();
    assert_eq!(refusal, Some(RefusalKind::InvalidAccount.because("100% of it; 50%")));
}

#[test]
fn a_rule_that_fails_names_its_fault() {
    for (body, cause) in [
        ("while true do end", "it ran past the limit of 1 s"),
        ("local big = ('x'):rep(1 << 27)", "it needs more than the limit of 64 MiB"),
        ("io.open('/etc/passwd')", "job_submit.lua:1: io.open is not available"),
        ("os.execute('true')", "os.execute is not available"),
        ("require('posix')", "require is not available"),
        ("job.colour = 'red'", "job_desc.colour to red, but a rule cannot set that field"),
        ("job.user_id = 0", "a rule cannot set that field"),
        ("job.num_tasks = -1", "job_desc.num_tasks to -1, which is out of range"),
        ("job.time_limit = 'soon'", "which is not a number"),
        ("job.name = print", "neither a number nor text"),
        ("if true then return end", "it returned no code"),
        ("local x = job.account .. 'a'", "job_submit.lua:1: attempt to concatenate"),
    ] {
        let Fault(said) = of_plain_job(body).unwrap_err();
        assert!(said.contains(cause), "{body}: {said}");
    }
}

#[test]
fn rules_are_checked_as_people_save_them() {
    let saved = format!("\u{feff}#!/usr/bin/lua\r\n{}", rules("", "").replace('\n', "\r\n"));
    assert_eq!(run(&Call::check(&saved)), Ok(Outcome::default()));
    assert_eq!(
        run(&Call::check("function slurm_job_submit() end")),
        Err(Fault::of("it has no function slurm_job_modify"))
    );
    assert!(run(&Call::check("\n\nif then")).unwrap_err().0.starts_with("job_submit.lua:3:"));
}

#[test]
fn an_update_shows_the_time_limit_that_it_comes_to() {
    let mut job = Job::default();
    job.spec.resources.time_limit = Some(TimeLimit::from_seconds(600));
    let mut update = JobUpdate { time_limit_change_seconds: Some(6000), ..JobUpdate::default() };
    let body = "assert(record.time_limit == 10 and job.time_limit == 110 and job.qos == nil) job.time_limit = 60";
    run(&Call::modify(&rules("", body), &caller(), &site(), &update, &job)).unwrap().amend_update(&mut update).unwrap();
    assert_eq!(update, JobUpdate { time_limit: Some(TimeLimit::from_seconds(3600)), ..JobUpdate::default() });
}

#[test]
fn gpus_that_follow_from_tasks_are_shown_and_unsetting_one_form_of_memory_keeps_another() {
    let mut request = JobRequest::default();
    request.resources.tasks = Some(8);
    request.resources.tasks_per_gpu = Some(2);
    request.resources.memory_per_node = Some(Megabytes(1));
    let body = "assert(job.tres_per_job == 'gres/gpu:4') job.min_mem_per_cpu = 2000 job.pn_min_memory = slurm.NO_VAL64";
    submit(body, &mut request, &mut Payload::default()).unwrap();
    assert_eq!((request.resources.memory_per_node, request.resources.memory_per_cpu), (None, Some(Megabytes(2000))));
}
