//! Which jobs a filter selects.

use crate::grammar::is_same_label;
use crate::{IndexSet, Job, JobFilter, JobId, JobState, Selector, Uid};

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

impl Job {
    /// Leaves a record of several tasks with only those that `selectors` name, for showing it. If none of them selects
    /// the record, it stays whole.
    pub fn narrow(&mut self, selectors: &[Selector]) {
        let selecting = selectors.iter().filter(|selector| selector.selects(self));
        let wanted: Option<Vec<&IndexSet>> = selecting.map(|selector| selector.tasks.as_ref()).collect();
        if let (Some(array), Some(wanted @ [_, ..])) = (&mut self.array, wanted.as_deref()) {
            let mut tasks = IndexSet::default();
            wanted.iter().for_each(|wanted| tasks.add(&wanted.intersection(&array.tasks)));
            (array.single, array.tasks) = (tasks.len() == 1, tasks);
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

    /// Whether a job of this owner and in this state could match.
    pub fn may_match(&self, owner: Uid, state: JobState) -> bool {
        allows(&self.users, |uid| *uid == owner) && allows(&self.states, |wanted| *wanted == state)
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
    name.as_ref().is_some_and(|name| is_same_label(wanted, name))
}
