//! The planner on generated clusters and queues, beside its model or a search of every set of nodes.

use std::collections::BTreeMap;

use model::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use stokehold_scheduler::{Command, Report};

use crate::associations::{account, qos, user};
use crate::cluster::{ALICE, BOB, Cluster, node_spec};
use crate::planner_model::{
    ALICES_CPUS, ALICES_JOBS, BOBS_NODES, CAROL, Machine, Model, Request, Running, Task, choices,
};
use crate::power::thrifty;

fn spec_of(machine: &Machine) -> NodeSpec {
    NodeSpec {
        inventory: Inventory { cpus: machine.cpus as u32, gres: Vec::new(), ..node_spec("first").inventory },
        features: vec![machine.feature.into()],
        ..node_spec("first")
    }
}

fn register(cluster: &mut Cluster, machines: &[Machine], node: usize) {
    let command = Command::Register { node: format!("node{}", node + 1), spec: spec_of(&machines[node]), fault: None };
    cluster.run_without_planning(command).unwrap();
}

fn cluster_of(machines: &[Machine], backfill: Backfill) -> Cluster {
    let mut cluster = cluster_without_nodes(backfill);
    for node in 0..machines.len() {
        register(&mut cluster, machines, node);
    }
    cluster
}

/// Its nodes are asleep, and once woken they stay awake.
fn cloud_of(machines: &[Machine], backfill: Backfill) -> Cluster {
    let mut cluster = cluster_without_nodes(backfill);
    let pool = |(node, machine)| {
        let name = format!("node{}", node + 1);
        CloudNodes { nodes: vec![name.clone()], name, spec: spec_of(machine) }
    };
    let pools = (0_usize..).zip(machines).map(pool).collect();
    cluster.configure(|policy| policy.power = PowerPolicy { pools, idle_after_seconds: None, ..thrifty() });
    cluster
}

fn cluster_without_nodes(backfill: Backfill) -> Cluster {
    let mut cluster = Cluster::new(0);
    cluster.configure(|policy| {
        policy.backfill = backfill;
        policy.priority.weights.fair_share = Some(0);
        policy.priority.weights.age = Some(0);
    });
    let limits = [
        (ALICE, format!("GrpJobs={ALICES_JOBS} GrpTRES=cpu={ALICES_CPUS}")),
        (BOB, format!("GrpTRES=node={BOBS_NODES}")),
    ];
    for (owner, limits) in limits {
        let name = format!("team{owner}");
        cluster.put([account(&name, "root", &limits), user(owner, &name, "")].concat());
    }
    cluster
}

fn submit(cluster: &mut Cluster, model: &mut Model, request: Request) {
    let Ok(id) = cluster.submit_without_planning(request.owner, &request.words()) else { return };
    for task in 1..=request.tasks {
        let label = if request.tasks > 1 { format!("{id}_{task}") } else { id.to_string() };
        model.pending.push(Task { label, request: request.clone() });
    }
}

fn finish(cluster: &mut Cluster, model: &mut Model, position: usize) {
    let run = model.running.remove(position);
    model.runs.entry(run.task.request.owner).or_default().push(model.now - run.started);
    let job = cluster.one(&run.task.label).clone();
    let ended = Report::StepEnded { step: StepId::BATCH, result: StepResult::default(), timed_out: false };
    let cleared = job.holding().iter().map(|node| (node, Report::Cleared));
    for (node, report) in [(job.holding().first().unwrap(), ended)].into_iter().chain(cleared) {
        let command = Command::Report { node: node.clone(), job: job.id, attempt: job.attempt, report };
        cluster.run_without_planning(command).unwrap();
    }
}

fn machine() -> impl Strategy<Value = Machine> {
    (2..=6_i64, select(vec!["old", "new"])).prop_map(|(cpus, feature)| Machine { cpus, feature })
}

fn request() -> impl Strategy<Value = Request> {
    let size = (select(vec![1, 1, 1, 2, 3]), select(vec![1, 1, 2, 4]), select(vec![1, 1, 2, 3]), 1..8_i64);
    let node = prop::option::weighted(0.15, 0..3_usize);
    let feature = prop::option::weighted(0.15, select(vec!["old", "new"]));
    let rest = (select(vec![ALICE, BOB, CAROL]), select(vec![0, 0, 0, 0, 1, 2]), select(vec![1, 1, 1, 3]));
    let preferred = prop::option::weighted(0.15, select(vec!["old", "new"]));
    let choices = (prop::bool::weighted(0.12), preferred, prop::option::weighted(0.2, 1..4_i64));
    (size, node, feature, rest, choices).prop_map(|((nodes, cpus, memory, minutes), node, feature, rest, choices)| {
        let (owner, licenses, tasks) = rest;
        let (is_by_user, preferred, least_minutes) = choices;
        let least_minutes = least_minutes.map(|least| least.min(minutes));
        // Of several sets of nodes that keep within a limit on nodes, the planner may take any.
        let nodes = if owner == BOB { 1 } else { nodes };
        Request {
            owner,
            nodes,
            cpus,
            memory,
            minutes,
            node,
            feature,
            licenses,
            tasks,
            is_by_user,
            preferred,
            is_contiguous: false,
            least_minutes,
        }
    })
}

/// What happens between two plans: jobs are submitted, and jobs end.
fn round() -> impl Strategy<Value = (Vec<Request>, Vec<Index>)> {
    (prop::collection::vec(request(), 0..12), prop::collection::vec(any::<Index>(), 0..4))
}

/// Plays one round on both, and lets both plan.
fn play(cluster: &mut Cluster, model: &mut Model, (requests, ends): (Vec<Request>, Vec<Index>)) {
    model.now += 25;
    cluster.now = Time::from_seconds(model.now);
    for end in ends {
        if !model.running.is_empty() {
            let position = end.index(model.running.len());
            finish(cluster, model, position);
        }
    }
    for request in requests {
        submit(cluster, model, request);
    }
    cluster.wait(0);
    model.settle();
}

fn placements(cluster: &Cluster) -> BTreeMap<String, Vec<String>> {
    cluster.state.jobs_holding_nodes().map(|job| (job.label(), job.holding().to_vec())).collect()
}

/// One job of Carol's, who has no limits.
fn plain_request() -> impl Strategy<Value = Request> {
    request().prop_map(|request| Request { owner: CAROL, licenses: 0, tasks: 1, ..request })
}

/// A cluster in which QOS high preempts QOS low, with those of the requests running that fit. True is for QOS low.
fn busy_cluster(machines: &[Machine], requests: Vec<(Request, bool)>) -> (Cluster, Vec<(JobId, bool, Running)>) {
    let mut cluster = cluster_of(machines, Backfill::Priority);
    cluster.add_qos(Qos { preempt_mode: PreemptMode::Requeue, ..qos("low", "") });
    cluster.add_qos(Qos { preempt: vec!["low".into()], ..qos("high", "") });
    let mut running = Vec::new();
    for (request, is_low) in requests {
        let words = format!("{} immediate {}", request.words(), if is_low { "q=low" } else { "" });
        let Ok(id) = cluster.submit_as(CAROL, &words) else { continue };
        let is_held = |node: &usize| cluster.job(id).holding().contains(&format!("node{}", node + 1));
        let nodes = (0..machines.len()).filter(is_held).collect();
        running.push((id, is_low, Running { task: Task { label: id.to_string(), request }, nodes, started: 0 }));
    }
    (cluster, running)
}

fn preempted(cluster: &Cluster) -> Vec<JobId> {
    cluster.state.jobs_holding_nodes().filter(|job| !job.is_running()).map(|job| job.id).collect()
}

proptest! {
    #![proptest_config(model::seeded!(150))]

    #[test]
    fn the_planner_starts_the_same_jobs_on_the_same_nodes_as_the_model(
        machines in prop::collection::vec(machine(), 3..6),
        backfill in select(vec![Backfill::Shortest, Backfill::Priority, Backfill::Off]),
        rounds in prop::collection::vec(round(), 1..8),
    ) {
        let mut cluster = cluster_of(&machines, backfill);
        let mut model = Model::new(machines, backfill);
        for round in rounds {
            play(&mut cluster, &mut model, round);
            prop_assert_eq!(placements(&cluster), model.placements());
        }
    }

    #[test]
    fn the_planner_wakes_the_same_nodes_as_the_model(
        machines in prop::collection::vec(machine(), 3..8),
        backfill in select(vec![Backfill::Shortest, Backfill::Priority, Backfill::Off]),
        rounds in prop::collection::vec((round(), 0..4_usize, any::<u8>()), 1..8),
    ) {
        let mut cluster = cloud_of(&machines, backfill);
        let mut model = Model { power: vec![PowerState::Asleep; machines.len()], ..Model::new(machines, backfill) };
        for ((mut requests, ends), most_requests, back) in rounds {
            for node in (0..model.power.len()).filter(|node| back >> node & 1 == 1) {
                if model.power[node] == PowerState::PoweringUp {
                    model.power[node] = PowerState::Awake;
                    register(&mut cluster, &model.machines, node);
                }
            }
            requests.truncate(most_requests);
            play(&mut cluster, &mut model, (requests, ends));
            prop_assert_eq!(placements(&cluster), model.placements());
            prop_assert_eq!(&cluster.power(), &model.power);
        }
    }

    #[test]
    fn a_job_preempts_just_when_that_lets_it_start_and_spares_every_job_that_can_stay(
        machines in prop::collection::vec(machine(), 3..6),
        others in prop::collection::vec((plain_request(), prop::bool::weighted(0.75)), 4..16),
        request in plain_request(),
    ) {
        let (mut cluster, running) = busy_cluster(&machines, others);
        let Ok(high) = cluster.submit_as(CAROL, &format!("{} q=high", request.words())) else { return Ok(()) };
        let victims = preempted(&cluster);
        let model = Model::new(machines, Backfill::Priority);
        let sets = model.node_sets(&request, &Vec::from_iter(0..model.machines.len()));
        let fits_beside = |set: &[usize], stays: &dyn Fn(JobId, bool) -> bool| {
            let staying = running.iter().filter(|(id, is_low, _)| stays(*id, *is_low)).map(|(.., run)| run);
            model.fits_beside(&request, set, &Vec::from_iter(staying))
        };
        let can_start = sets.iter().any(|set| fits_beside(set, &|_, is_low| !is_low));
        let must_preempt = can_start && !sets.iter().any(|set| fits_beside(set, &|_, _| true));
        prop_assert_eq!(!victims.is_empty(), must_preempt);
        prop_assert!(running.iter().all(|(id, is_low, _)| *is_low || !victims.contains(id)));
        let needs_every_victim = |set: &Vec<usize>| {
            fits_beside(set, &|id, _| !victims.contains(&id))
                && victims.iter().all(|spared| !fits_beside(set, &|id, _| id == *spared || !victims.contains(&id)))
        };
        prop_assert_eq!(sets.iter().any(needs_every_victim), can_start);
        for victim in victims {
            cluster.clear(victim);
        }
        prop_assert_eq!(cluster.job(high).is_running(), can_start);
    }

    #[test]
    fn preemption_comes_to_an_end_in_whatever_order_the_victims_leave(
        machines in prop::collection::vec(machine(), 3..6),
        others in prop::collection::vec((plain_request(), prop::bool::weighted(0.75)), 4..16),
        requests in prop::collection::vec(plain_request(), 1..5),
        order in prop::collection::vec(any::<Index>(), 60),
    ) {
        let (mut cluster, _) = busy_cluster(&machines, others);
        for request in requests {
            let _ = cluster.submit_as(CAROL, &format!("{} q=high", request.words()));
        }
        for next in order {
            let victims = preempted(&cluster);
            if !victims.is_empty() {
                cluster.clear(*next.get(&victims));
            }
        }
        prop_assert_eq!(preempted(&cluster), []);
    }

    #[test]
    fn a_contiguous_job_starts_just_when_some_row_of_nodes_has_room(
        machines in prop::collection::vec(machine(), 3..8),
        others in prop::collection::vec((plain_request(), Just(false)), 0..6),
        request in plain_request(),
    ) {
        let (mut cluster, running) = busy_cluster(&machines, others);
        let request = Request { is_contiguous: true, preferred: None, ..request };
        let job = cluster.submit_as(CAROL, &format!("{} immediate", request.words()));
        let model = Model::new(machines, Backfill::Priority);
        let mut sets = model.node_sets(&request, &Vec::from_iter(0..model.machines.len()));
        sets.retain(|set| model.fits_beside(&request, set, &Vec::from_iter(running.iter().map(|(.., run)| run))));
        let names = |set: &Vec<usize>| Vec::from_iter(set.iter().map(|node| format!("node{}", node + 1)));
        prop_assert_eq!(job.is_ok(), !sets.is_empty());
        if let Ok(job) = job {
            prop_assert!(sets.iter().any(|set| names(set) == cluster.job(job).holding().to_vec()));
        }
    }

    #[test]
    fn a_range_of_nodes_gets_the_most_that_are_within_a_limit_on_cpus(
        machines in prop::collection::vec(machine(), 3..7),
        most in 2..7_usize,
        limit in 6..24_i64,
    ) {
        let mut cluster = cluster_of(&machines, Backfill::Priority);
        cluster.put([account("small", "root", &format!("GrpTRES=cpu={limit}")), user(CAROL, "small", "")].concat());
        let job = cluster.submit_as(CAROL, &format!("N=1 max-nodes={most} exclusive")).unwrap();
        let is_within = |set: &Vec<usize>| set.iter().map(|node| machines[*node].cpus).sum::<i64>() <= limit;
        let has_a_set = |nodes: &usize| choices(&Vec::from_iter(0..machines.len()), *nodes).iter().any(is_within);
        prop_assert_eq!(Some(cluster.job(job).holding().len()), (1..=most).rfind(has_a_set));
    }

    #[test]
    fn whole_nodes_are_found_within_limits_that_pull_different_ways_whenever_some_set_is(
        sizes in prop::collection::vec((1..12_u32, 1..12_u64), 4..10),
        nodes in 2..5_usize,
        (least_cpus, spare_cpus, most_memory) in (4..28_u32, 0..3_u32, 6..30_u64),
    ) {
        let mut cluster = Cluster::new(0);
        for (node, &(cpus, memory)) in sizes.iter().enumerate() {
            let inventory = Inventory { cpus, memory: Megabytes(memory), ..Inventory::default() };
            let spec = NodeSpec { inventory, ..node_spec("first") };
            cluster.run(Command::Register { node: format!("node{node}"), spec, fault: None }).unwrap();
        }
        let most_cpus = least_cpus + spare_cpus;
        cluster.add_qos(qos("tight", &format!("MinTRESPerJob=cpu={least_cpus} GrpTRES=cpu={most_cpus} GrpTRES=mem={most_memory}")));
        let job = cluster.submit_as(CAROL, &format!("N={nodes} exclusive q=tight"));
        let is_within = |set: &Vec<usize>| {
            (least_cpus..=most_cpus).contains(&set.iter().map(|node| sizes[*node].0).sum())
                && set.iter().map(|node| sizes[*node].1).sum::<u64>() <= most_memory
        };
        let has_a_set = choices(&Vec::from_iter(0..sizes.len()), nodes).iter().any(is_within);
        prop_assert_eq!(job.is_ok_and(|job| cluster.job(job).is_running()), has_a_set);
    }

    #[test]
    fn whole_nodes_are_found_within_a_limit_on_cpus_whenever_some_set_is(
        machines in prop::collection::vec(machine(), 3..7),
        nodes in 1..4_usize,
        limit in 2..14_i64,
    ) {
        let mut cluster = cluster_of(&machines, Backfill::Priority);
        cluster.put([account("small", "root", &format!("GrpTRES=cpu={limit}")), user(CAROL, "small", "")].concat());
        let job = cluster.submit_as(CAROL, &format!("N={nodes} exclusive")).unwrap();
        let is_within = |set: &Vec<usize>| set.iter().map(|node| machines[*node].cpus).sum::<i64>() <= limit;
        let has_a_set = choices(&Vec::from_iter(0..machines.len()), nodes).iter().any(is_within);
        prop_assert_eq!(cluster.job(job).is_running(), has_a_set);
    }

    #[test]
    fn tasks_are_laid_out_within_a_limit_on_nodes_whenever_some_set_holds_them(
        machines in prop::collection::vec(machine(), 3..7),
        own_node in 0..3_usize,
        tasks in 1..6_i64,
        per_task in 1..3_i64,
    ) {
        let mut cluster = cluster_of(&machines, Backfill::Priority);
        cluster.submit_as(BOB, &format!("w=node{} mem=1", own_node + 1)).unwrap();
        let Ok(job) = cluster.submit_as(BOB, &format!("n={tasks} c={per_task} mem=1")) else { return Ok(()) };
        let holds = |node: usize| (machines[node].cpus - i64::from(node == own_node)) / per_task;
        let has_a_set = (0..machines.len()).any(|other| other != own_node && holds(own_node) + holds(other) >= tasks);
        prop_assert_eq!(cluster.job(job).is_running(), has_a_set);
    }
}
