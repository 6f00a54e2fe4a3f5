//! All settings in their own types, and the rules that hold between them.

use model::database::Database;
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
    pub steps: model::StepDefaults,
    pub priority: PriorityPolicy,
    pub partitions: Vec<Partition>,
    pub compute: Compute,
    pub site: Site,
    pub transfer: Transfer,
    pub dbd: Dbd,
    pub prices: Prices,
    pub backups: crate::Backups,
    pub metrics: Metrics,
}

impl Settings {
    /// Where this host's daemons dial the controllers, between commas.
    pub fn controller_address(&self) -> String {
        self.controller.address.clone().unwrap_or_else(|| self.local_controller())
    }

    /// Where they would find one on this host.
    pub fn local_controller(&self) -> String {
        crate::value::loopback_for(&self.controller.listen)
    }

    pub fn policy(&self) -> Policy {
        let controller = &self.controller;
        Policy {
            cluster: self.cluster_name.clone(),
            first_job_id: controller.first_job_id,
            partitions: self.partitions.clone(),
            licenses: controller.licenses.clone(),
            step_ports: controller.step_ports.clone(),
            administrators: controller.administrators.clone(),
            min_job_age_seconds: controller.min_job_age_seconds,
            kill_grace_seconds: controller.kill_grace_seconds,
            node_timeout_seconds: controller.node_timeout_seconds,
            requeue: controller.requeue,
            kill_on_invalid_dependency: controller.kill_on_invalid_dependency,
            requires_association: !controller.enrol_users,
            priority: self.priority.clone(),
            power: self.site.power(),
            transfer: self.transfer.policy,
            private_jobs: controller.private_jobs,
            guards_cron_jobs: controller.guards_cron_jobs,
            interactive_step: controller.interactive_step,
            backfill: controller.backfill,
            user_top: controller.user_top,
            private_data: controller.private_data.clone(),
            reboots: self.site.reboots,
            steps: self.steps.clone(),
            has_prolog: self.site.controller_prolog.is_some(),
        }
    }

    /// The rules that hold between settings.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.check_join()?;
        check_database("controller.database", &self.controller.database)?;
        check_database("dbd.database", &self.dbd.database)?;
        if self.site.has_unwakeable_pools() {
            return Err(Error::UnwakeablePools);
        }
        self.compute.hardware.check()?;
        check_partitions(&self.partitions)
    }
}

fn check_database(key: &'static str, database: &Database) -> Result<(), Error> {
    if let Some(why) = database.conflict() {
        return Err(Error::Database { key, why });
    }
    let has_password = database.password.is_some() || database.password_file.is_some();
    if has_password && database.url.is_none() {
        let why = "is sqlite, which takes no password; set the server's URL along with it";
        return Err(Error::Database { key, why });
    }
    Ok(())
}

fn check_partitions(partitions: &[Partition]) -> Result<(), Error> {
    let defaults: Vec<_> = partitions.iter().filter(|partition| partition.default).collect();
    if let [first, second, ..] = defaults[..] {
        return Err(Error::TwoDefaults { first: first.name.clone(), second: second.name.clone() });
    }
    for partition in partitions {
        if partition.default_time.is_some_and(|time| time > partition.max_time) {
            return Err(Error::DefaultTime(partition.name.clone()));
        }
    }
    Ok(())
}
