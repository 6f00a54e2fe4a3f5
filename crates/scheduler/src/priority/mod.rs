//! A job's priority: weighted factors, less `--nice`.

use model::{
    Factors, Job, JobSpec, Megabytes, Partition, PartitionState, Policy, QosFlag, Resources, Size, Time, TimeLimit,
    Tres, TresWeights, Weights,
};

use crate::accounting::fair_tree::part;
use crate::accounting::{Accounting, Payer};
use crate::layout::Shape;
use crate::nodes::Hosts;

/// While every weight is 0. Halfway up, so that any `--nice` leaves a priority that differs from its neighbours'.
const UNWEIGHTED: u32 = 1 << 31;

pub fn tier(partition: &Partition) -> u32 {
    partition.tier.unwrap_or(1)
}

/// What a job's owner or an administrator has said about its priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Adjustment {
    nice: i32,
    /// Set outright.
    fixed: Option<u32>,
}

impl Adjustment {
    pub fn of(spec: &JobSpec) -> Self {
        Self { nice: spec.options.nice, fixed: spec.options.priority.filter(|priority| *priority > 0) }
    }
}

/// What orders jobs that differ only in their adjustments, as an array's tasks do.
pub fn requested_priority(spec: &JobSpec) -> u32 {
    spec.options
        .priority
        .filter(|priority| *priority > 0)
        .unwrap_or(UNWEIGHTED.saturating_add_signed(spec.options.nice.saturating_neg()))
}

/// What comes before any priority: having a reservation, the partition's tier, and the QOS's right to preempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    reserved: bool,
    tier: u32,
    rank: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grade {
    pub class: Class,
    /// The weighted factors other than age.
    points: f64,
    adjustment: Adjustment,
}

/// How waiting counts, as of the last usage decay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ageing {
    pub weight: u32,
    full_seconds: u32,
    last_decay: Time,
}

impl Ageing {
    fn factor(&self, since: Time) -> f64 {
        (self.last_decay.since(since).as_secs_f64() / f64::from(self.full_seconds.max(1))).min(1.0)
    }
}

impl Grade {
    /// May be below what can be shown, so that a large `--nice` still orders jobs.
    pub fn score(&self, ageing: &Ageing, since: Time) -> i64 {
        let points = self.points + f64::from(ageing.weight) * ageing.factor(since);
        self.adjustment.fixed.map_or(points as i64 - i64::from(self.adjustment.nice), i64::from)
    }

    /// The score, as it is shown.
    pub fn priority(&self, ageing: &Ageing, since: Time) -> u32 {
        self.score(ageing, since).clamp(1, u32::MAX.into()) as u32
    }
}

/// How a job's size bears on its priority, among jobs that otherwise ask for the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranking {
    /// Of their partitions.
    max_times: Vec<TimeLimit>,
    weighs_memory: bool,
}

impl Ranking {
    /// The same for all sizes that give the same priority, and gives that too.
    pub fn of(&self, size: Size) -> Size {
        let max_times = self.max_times.iter().copied().filter(|max_time| *max_time >= size.time_limit);
        let memory = if self.weighs_memory { size.memory } else { Size::ANY.memory };
        Size { time_limit: max_times.min().unwrap_or(TimeLimit::UNLIMITED), memory }
    }
}

/// The parts of the state that priorities are read from.
pub struct Priorities<'a> {
    pub policy: &'a Policy,
    pub accounting: &'a Accounting,
    pub hosts: &'a Hosts,
}

impl Priorities<'_> {
    fn weights(&self) -> [u32; 6] {
        let weights: &Weights = &self.policy.priority.weights;
        [
            weights.age.unwrap_or_default(),
            weights.fair_share.unwrap_or_default(),
            weights.size,
            weights.partition,
            weights.qos,
            weights.association,
        ]
    }

    pub fn is_weighted(&self) -> bool {
        self.weights() != [0; 6] || self.policy.priority.tres_weights.is_some()
    }

    pub fn ageing(&self) -> Ageing {
        match self.policy.priority.weights.age.unwrap_or_default() {
            0 => Ageing::default(),
            weight => Ageing {
                weight,
                full_seconds: self.policy.priority.max_age_seconds,
                last_decay: self.accounting.last_decay,
            },
        }
    }

    pub fn ranking(&self, resources: &Resources) -> Ranking {
        let partitions = resources.partitions.iter().filter_map(|name| self.policy.partition(name));
        Ranking {
            max_times: partitions.map(|partition| partition.max_time).collect(),
            weighs_memory: self.tres_weights().any(|(name, _)| name == "mem"),
        }
    }

    pub fn factors(&self, job: &Job) -> Factors {
        let age = self.ageing().factor(job.accrue_time().unwrap_or(Time::NEVER));
        Factors { age, ..self.lasting_factors(&job.spec.resources, &Payer::of(job)) }
    }

    /// The most that any of the job's partitions is worth. Naming one that would not start it gains it nothing
    /// elsewhere.
    fn best(&self, resources: &Resources, payer: &Payer, worth: impl Fn(&Partition) -> u32) -> Option<u32> {
        let is_exempt =
            || self.accounting.associations.qos.get(&payer.qos).is_some_and(|qos| qos.has(QosFlag::PartitionTimeLimit));
        let would_start = |partition: &Partition| {
            matches!(partition.state, PartitionState::Up | PartitionState::Drain)
                && (resources.least_time() <= partition.max_time || is_exempt())
        };
        let partitions = resources.partitions.iter().filter_map(|name| self.policy.partition(name));
        partitions.map(|partition| (would_start(partition), worth(partition))).max().map(|(_, worth)| worth)
    }

    fn lasting_factors(&self, resources: &Resources, payer: &Payer) -> Factors {
        if !self.is_weighted() {
            return Factors { site: UNWEIGHTED, ..Factors::default() };
        }
        let associations = &self.accounting.associations;
        let summary = &self.accounting.summary;
        let home = self.accounting.home(payer);
        let part = |own: Option<u32>, top: u32| part(own.unwrap_or(0).into(), top.into());
        let factor = |partition: &Partition| partition.priority_factor.unwrap_or(1);
        let own = self.best(resources, payer, factor);
        Factors {
            // A user who is not enrolled yet has used nothing.
            fair_share: home.and_then(|home| summary.fair_share.get(&home.id)).copied().unwrap_or(1.0),
            size: if self.policy.priority.weights.size == 0 { 0.0 } else { self.size(resources) },
            partition: part(own, self.policy.partitions.iter().map(factor).max().unwrap_or(0)),
            qos: part(associations.qos.get(&payer.qos).map(|qos| qos.priority), summary.top_qos_priority),
            association: part(home.and_then(|home| associations.priority(&home.key)), summary.top_association_priority),
            tres: self.tres_factors(resources),
            ..Factors::default()
        }
    }

    fn tres_weights(&self) -> impl Iterator<Item = (&str, f64)> {
        self.policy.priority.tres_weights.iter().flat_map(TresWeights::iter)
    }

    /// Its part of each weighted resource of the cluster.
    fn tres_factors(&self, resources: &Resources) -> Vec<f64> {
        if self.policy.priority.tres_weights.is_none() {
            return Vec::new();
        }
        let asked = least_asked(resources, self.hosts.total());
        let all = self.hosts.total().clone().with_licenses(&self.policy.licenses).in_lower_case();
        self.tres_weights().map(|(name, _)| part(asked.get(name) as f64, all.get(name) as f64).min(1.0)).collect()
    }

    /// The mean of its parts of the cluster's nodes and CPUs.
    fn size(&self, resources: &Resources) -> f64 {
        let Tres { nodes: all_nodes, cpus: all_cpus, .. } = *self.hosts.total();
        let nodes = Shape::of_job(resources).min_nodes;
        let tasks = resources.tasks.unwrap_or(nodes.saturating_mul(resources.tasks_per_node.unwrap_or(1)));
        let cpus = f64::from(tasks) * f64::from(resources.cpus_per_task.unwrap_or(1));
        let part = |own: f64, all: u64| part(own, all as f64).min(1.0);
        if self.policy.priority.favour_small {
            1.0 - (part(f64::from(nodes - 1), all_nodes) + part(cpus, all_cpus)) / 2.0
        } else {
            (part(nodes.into(), all_nodes) + part(cpus, all_cpus)) / 2.0
        }
    }

    pub fn grade_of(&self, job: &Job) -> Grade {
        self.grade(&job.spec.resources, &Payer::of(job), Adjustment::of(&job.spec))
    }

    pub fn grade(&self, resources: &Resources, payer: &Payer, adjustment: Adjustment) -> Grade {
        let factors = self.lasting_factors(resources, payer);
        let parts = [0.0, factors.fair_share, factors.size, factors.partition, factors.qos, factors.association];
        let points: f64 = self.weights().into_iter().zip(parts).map(|(weight, part)| f64::from(weight) * part).sum();
        let points =
            points + self.tres_weights().zip(&factors.tres).map(|((_, weight), part)| weight * part).sum::<f64>();
        let class = Class {
            reserved: resources.reservation.is_some(),
            tier: self.best(resources, payer, tier).unwrap_or(1),
            rank: self.accounting.summary.ranks.get(&payer.qos).copied().unwrap_or(0),
        };
        Grade { class, points: points + f64::from(factors.site), adjustment }
    }

    /// Of a job that has not started. Never 0, which means held.
    pub fn priority(&self, job: &Job) -> u32 {
        if !self.is_weighted() {
            return requested_priority(&job.spec);
        }
        self.grade_of(job).priority(&self.ageing(), job.accrue_time().unwrap_or(Time::NEVER))
    }
}

/// With what follows from its GPUs, and where it leaves that to the nodes, as on the mean of the cluster's.
fn least_asked(resources: &Resources, cluster: &Tres) -> Tres {
    let mut asked = Shape::of_job(resources).least_amounts();
    let gpus = asked.get("gres/gpu");
    let of_whole_nodes = |all: u64| all.saturating_mul(asked.nodes) / cluster.nodes.max(1);
    let for_gpus = gpus.saturating_mul(resources.cpus_per_gpu.unwrap_or(0).into());
    let cpus = asked.cpus.max(if resources.exclusive { of_whole_nodes(cluster.cpus) } else { for_gpus });
    asked.memory.0 = match (resources.memory_per_node, resources.memory_per_cpu, resources.memory_per_gpu) {
        (Some(Megabytes(0)), ..) | (None, Some(Megabytes(0)), _) => of_whole_nodes(cluster.memory.0),
        (Some(_), ..) => asked.memory.0,
        (None, Some(each), _) => each.0.saturating_mul(cpus),
        (None, None, Some(each)) => each.0.saturating_mul(gpus),
        (None, None, None) => cluster.memory.0.saturating_mul(cpus) / cluster.cpus.max(1),
    };
    asked.cpus = cpus;
    asked
}
