//! Which jobs a filter selects.

use crate::{Job, JobFilter, JobId, Selector};

impl Selector {
    pub fn of(job: JobId) -> Self {
        Self { job, tasks: None, step: None }
    }

    /// Whether it names the record or any of its tasks. The step is for the caller to look at.
    pub fn selects(&self, job: &Job) -> bool {
        match (&self.tasks, &job.array) {
            (None, _) => self.job == job.id || self.job == job.family(),
            (Some(tasks), Some(array)) => self.job == array.id && tasks.intersects(&array.tasks),
            (Some(_), None) => false,
        }
    }
}

impl JobFilter {
    pub fn of(selector: Selector) -> Self {
        Self { jobs: vec![selector], ..Self::default() }
    }

    pub fn matches(&self, job: &Job) -> bool {
        allows(&self.jobs, |selector| selector.selects(job))
            && allows(&self.states, |state| *state == job.state())
            && self.describes(job)
    }

    /// As `matches`, leaving out the selectors and the states.
    pub fn describes(&self, job: &Job) -> bool {
        let (spec, resources) = (&job.spec, &job.spec.resources);
        allows(&self.users, |uid| *uid == job.uid)
            && allows(&self.groups, |gid| *gid == job.gid)
            && allows(&self.names, |name| {
                *name == spec.name || (self.names_in_any_case && name.0.eq_ignore_ascii_case(&spec.name.0))
            })
            && allows(&self.partitions, |partition| match &job.run {
                Some(run) => run.partition == *partition,
                None => resources.partitions.contains(partition),
            })
            && allows(&self.accounts, |account| same(account, &spec.account))
            && allows(&self.qos, |qos| same(qos, &spec.qos))
            && allows(&self.nodes, |node| job.nodes().any(|name| name == node))
            && allows(&self.reservations, |name| resources.reservation.as_ref() == Some(name))
            && allows(&self.licenses, |name| resources.licenses.iter().any(|license| license.name == *name))
            && allows(&self.wckeys, |key| spec.wckey.as_ref() == Some(key))
    }
}

fn allows<T>(wanted: &[T], test: impl FnMut(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(test)
}

fn same(wanted: &str, name: &Option<String>) -> bool {
    name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(wanted))
}
