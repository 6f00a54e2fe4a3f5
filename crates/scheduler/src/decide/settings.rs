//! New settings, which the controller has read and checked.

use model::{ClusterSettings, Event, Policy, Receipt, Refusal, Token};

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
        self.configure(policy);
        Ok(())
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
