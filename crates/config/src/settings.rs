//! The settings in their own types.

use model::{Invitation, Partition, Policy, PriorityPolicy};

use crate::{Compute, Controller, Dbd, Error, Metrics, Mode, Prices, Site, Transfer};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub mode: Mode,
    pub join: Vec<Invitation>,
    pub cluster_name: String,
    /// One of `error`, `warn`, `info`, `debug` and `trace`.
    pub log_level: &'static str,
    pub controller: Controller,
    pub priority: PriorityPolicy,
    pub partitions: Vec<Partition>,
    pub compute: Compute,
    pub site: Site,
    pub transfer: Transfer,
    pub dbd: Dbd,
    pub prices: Prices,
    pub metrics: Metrics,
}

impl Settings {
    /// Where this host's daemons dial the controllers, between commas.
    pub fn controller_address(&self) -> String {
        self.controller.address.clone().unwrap_or_else(|| self.local_controller())
    }

    /// Where they would find one on this host.
    pub fn local_controller(&self) -> String {
        crate::value::nearby(&self.controller.listen)
    }

    pub fn policy(&self) -> Policy {
        let controller = &self.controller;
        Policy {
            cluster: self.cluster_name.clone(),
            first_job_id: controller.first_job_id,
            partitions: self.partitions.clone(),
            licenses: controller.licenses.clone(),
            administrators: controller.administrators.clone(),
            min_job_age_seconds: controller.min_job_age_seconds,
            kill_grace_seconds: controller.kill_grace_seconds,
            node_timeout_seconds: controller.node_timeout_seconds,
            requeue: controller.requeue,
            kill_on_invalid_dependency: controller.kill_on_invalid_dependency,
            requires_association: !controller.enrol_users,
            priority: self.priority,
            power: self.site.power(),
            transfer: self.transfer.policy,
            private_jobs: controller.private_jobs,
            backfill: controller.backfill,
        }
    }

    /// The rules that hold between settings.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.check_join()?;
        for (key, database) in
            [("controller.database", &self.controller.database), ("dbd.database", &self.dbd.database)]
        {
            let is_stray = database.url.is_none() && (database.password.is_some() || database.password_file.is_some());
            let stray = is_stray.then_some("is sqlite, which takes no password; set the server's URL along with it");
            database.conflict().or(stray).map_or(Ok(()), |why| Err(Error::Database { key, why }))?;
        }
        if self.site.has_unwakeable_pools() {
            return Err(Error::UnwakeablePools);
        }
        let mut defaults = self.partitions.iter().filter(|partition| partition.default);
        if let (Some(first), Some(second)) = (defaults.next(), defaults.next()) {
            return Err(Error::TwoDefaults { first: first.name.clone(), second: second.name.clone() });
        }
        let too_long = |partition: &&Partition| partition.default_time.is_some_and(|time| time > partition.max_time);
        self.partitions
            .iter()
            .find(too_long)
            .map_or(Ok(()), |partition| Err(Error::DefaultTime(partition.name.clone())))
    }
}

pub(crate) fn partition(name: &str) -> Partition {
    Partition { name: name.to_owned(), ..Partition::default() }
}
