//! New settings, which the controller has read and checked.

use model::{ClusterSettings, Event, Partition, PartitionChange, Policy, Receipt, Refusal, Token};

use super::Draft;

impl Draft<'_> {
    pub(super) fn configure(&mut self, policy: Policy) {
        if policy != self.state.settings {
            self.record(Event::Configured(Box::new(policy.clone())));
        }
        self.stock_pools(&policy);
    }

    pub(super) fn change_settings(
        &mut self,
        token: Option<Token>,
        settings: ClusterSettings,
        policy: Policy,
    ) -> Result<(), Refusal> {
        if let Some(token) = token {
            self.check_dropped_partitions(&policy)?;
            self.record(Event::Receipt(Receipt { token, name: None }));
        }
        if settings != *self.state.cluster_settings() {
            self.record(Event::Settings(settings.into()));
        }
        let kept = if token.is_some() { self.amended_by_scontrol(&policy) } else { Vec::new() };
        self.configure(policy);
        for partition in kept {
            self.record(Event::Partition(PartitionChange { name: partition.name.clone(), partition: Some(partition) }));
        }
        Ok(())
    }

    /// An order about one key must not undo the rest of what `scontrol` made of a partition, such as who may use it.
    fn amended_by_scontrol(&self, policy: &Policy) -> Vec<Partition> {
        let state = self.state;
        let follow = |own: &Partition| {
            let new = policy.partition(&own.name)?;
            let blank = Partition { name: own.name.clone(), ..Partition::default() };
            let old = state.settings.partition(&own.name);
            (old != Some(new)).then(|| own.following(old.unwrap_or(&blank), new)).filter(|kept| kept != new)
        };
        state.partitions.values().flatten().filter_map(follow).collect()
    }

    fn check_dropped_partitions(&self, policy: &Policy) -> Result<(), Refusal> {
        for old in self.state.settings.partitions.iter().filter(|old| policy.partition(&old.name).is_none()) {
            let name = &old.name;
            self.check_partition_unused(name).map_err(|Refusal { kind, detail }| {
                kind.because(format!(
                    "partition {name} would go, and {detail}. To keep it, set partitions.{name}.nodes"
                ))
            })?;
        }
        Ok(())
    }
}
