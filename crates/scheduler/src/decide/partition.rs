//! `scontrol create`, `update` and `delete` for partitions, and the way in for reservations.

use model::grammar::is_name;
use model::{
    AdminLevel, Caller, ClusterOrder, Event, JobIdentity, Partition, PartitionChange, Receipt, Refusal, RefusalKind,
    Token,
};

use super::{Answer, Draft};

/// Every job and node is looked up among them.
const PARTITIONS: usize = 1000;

fn check_bounds(partition: &Partition) -> Result<(), Refusal> {
    if let Some(time) = partition.default_time.filter(|time| *time > partition.max_time) {
        let detail = format!("DefaultTime={time} is longer than MaxTime={}", partition.max_time);
        return Err(RefusalKind::InvalidTimeLimit.because(detail));
    }
    if partition.max_nodes.is_some_and(|most| most < partition.min_nodes.unwrap_or(0)) {
        return Err(RefusalKind::InvalidNodeCount.because("MinNodes is more than MaxNodes"));
    }
    if partition.default_memory_per_cpu.is_some() && partition.default_memory_per_node.is_some() {
        return Err(RefusalKind::InvalidMemory.because("give DefMemPerCPU or DefMemPerNode, not both"));
    }
    if !partition.warns_before_idle_gpu_end() {
        return Err(RefusalKind::InvalidTimeLimit.because("IdleGpuEnd needs a shorter IdleGpuWarn"));
    }
    Ok(())
}

impl Draft<'_> {
    pub(super) fn order_cluster(&mut self, caller: &Caller, token: Token, order: ClusterOrder) -> Result<(), Refusal> {
        let is_partition = matches!(
            order,
            ClusterOrder::CreatePartition(_) | ClusterOrder::UpdatePartition(_) | ClusterOrder::DeletePartition(_)
        );
        match self.state.level(caller.uid) {
            AdminLevel::Administrator => {}
            _ if is_partition => {
                return Err(RefusalKind::AccessDenied.because("only an administrator may change a partition"));
            }
            AdminLevel::Operator => {}
            AdminLevel::None => {
                return Err(RefusalKind::AccessDenied.because("only an operator may change a reservation"));
            }
        }
        if let Some(receipt) = self.state.receipt(token) {
            self.decision.answer = receipt.name.clone().map_or(Answer::Done, Answer::Created);
            return Ok(());
        }
        let mut name = None;
        match order {
            ClusterOrder::CreatePartition(partition) => self.put_partition(partition, true)?,
            ClusterOrder::UpdatePartition(partition) => self.put_partition(partition, false)?,
            ClusterOrder::DeletePartition(name) => self.delete_partition(name)?,
            ClusterOrder::CreateReservation(order) => name = Some(self.put_reservation(order, true)?),
            ClusterOrder::UpdateReservation(order) => {
                self.put_reservation(order, false)?;
            }
            ClusterOrder::DeleteReservation(name) => self.delete_reservation(name)?,
        }
        self.decision.answer = name.clone().map_or(Answer::Done, Answer::Created);
        self.record(Event::Receipt(Receipt { token, name }));
        Ok(())
    }

    fn put_partition(&mut self, mut partition: Partition, is_new: bool) -> Result<(), Refusal> {
        let state = self.state;
        let name = partition.name.clone();
        let old = state.policy.partition(&name);
        let invalid = |why: String| RefusalKind::InvalidPartition.because(why);
        match old {
            _ if !is_name(&name) => {
                return Err(invalid(format!("`{name}` is not a name of letters, digits and `_-.+@=`")));
            }
            Some(_) if is_new => return Err(invalid(format!("there is a partition {name} already"))),
            None if !is_new => return Err(invalid(format!("there is no partition {name}"))),
            None if state.policy.partitions.len() >= PARTITIONS => {
                return Err(RefusalKind::Limit.because(format!("the limit is {PARTITIONS} partitions")));
            }
            _ => {}
        }
        if let Some(nodes) = &mut partition.nodes {
            nodes.names.sort_by(|left, right| model::grammar::hostlist::compare(left, right));
            nodes.names.dedup();
            // The settings may name nodes that have not joined yet.
            let is_known = |node: &&String| {
                state.node(node).is_some()
                    || old.is_some_and(|old| old.nodes.is_some() && crate::state::includes(old, node))
            };
            if let Some(node) = nodes.names.iter().find(|node| !is_known(node)) {
                return Err(RefusalKind::InvalidNode.because(format!("there is no node {node}")));
            }
        }
        partition.qos = partition.qos.filter(|qos| !qos.is_empty()).map(|qos| qos.to_ascii_lowercase());
        let is_changed = old.is_none_or(|old| old.qos != partition.qos);
        if let Some(qos) =
            partition.qos.as_ref().filter(|qos| is_changed && !state.associations().qos.contains_key(*qos))
        {
            return Err(RefusalKind::InvalidQos.because(format!("there is no QOS {qos}")));
        }
        check_bounds(&partition)?;
        for other in
            state.partitions.values().flatten().filter(|other| partition.default && other.default && other.name != name)
        {
            let name = other.name.clone();
            let partition = Some(Partition { default: false, ..other.clone() });
            self.record(Event::Partition(PartitionChange { name, partition }));
        }
        self.record(Event::Partition(PartitionChange { name, partition: Some(partition) }));
        Ok(())
    }

    fn delete_partition(&mut self, name: String) -> Result<(), Refusal> {
        let state = self.state;
        if state.policy.partition(&name).is_none() {
            return Err(RefusalKind::InvalidPartition.because(format!("there is no partition {name}")));
        }
        self.check_partition_unused(&name)?;
        self.record(Event::Partition(PartitionChange { name, partition: None }));
        Ok(())
    }

    pub(super) fn check_partition_unused(&self, name: &str) -> Result<(), Refusal> {
        let state = self.state;
        let uses = |job: &model::Job| {
            job.run().map_or_else(
                || job.spec.resources.partitions.iter().any(|each| each == name),
                |run| run.partition == name,
            )
        };
        let may_run = |job: &model::Job| !job.is_over() && job.ending().is_none_or(|ending| ending.requeue.is_some());
        if let Some(job) = state.scan().find(|job| may_run(job) && uses(job)) {
            return Err(RefusalKind::PartitionBusy.because(format!("job {} is in it", job.label())));
        }
        if let Some(reservation) =
            state.reservations().find(|reservation| reservation.partition.as_deref() == Some(name))
        {
            return Err(RefusalKind::PartitionBusy.because(format!("reservation {} is in it", reservation.name)));
        }
        Ok(())
    }
}
