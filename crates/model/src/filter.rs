//! Which jobs a filter selects.

use crate::grammar::is_same_label;
use crate::{Gid, Job, JobState, Selector, Text, Uid};

/// A job matches if it matches every list that is not empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobFilter {
    pub jobs: Vec<Selector>,
    pub users: Vec<Uid>,
    pub states: Vec<JobState>,
    pub partitions: Vec<String>,
    pub names: Vec<Text>,
    pub accounts: Vec<String>,
    pub qos: Vec<String>,
    pub nodes: Vec<String>,
    pub reservations: Vec<String>,
    pub licenses: Vec<String>,
    pub wckeys: Vec<Text>,
    pub groups: Vec<Gid>,
    /// `names` match in upper or lower case, as those of `squeue -n` do.
    pub names_in_any_case: bool,
    /// `scancel --cron`: the order means jobs from `scrontab` too, where the site guards those.
    pub confirms_cron: bool,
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

    /// Whether a plain job's template and summary are enough to tell if it matches.
    pub fn suits_summaries(&self) -> bool {
        self.names.is_empty() && self.groups.is_empty() && self.wckeys.is_empty()
    }

    /// As `matches`, leaving out the selectors and the states.
    pub fn describes(&self, job: &Job) -> bool {
        let spec = &job.spec;
        let resources = &job.spec.resources;
        allows(&self.users, |uid| *uid == job.uid)
            && allows(&self.groups, |gid| *gid == job.gid)
            && allows(&self.names, |name| {
                *name == spec.options.name
                    || (self.names_in_any_case && name.0.eq_ignore_ascii_case(&spec.options.name.0))
            })
            && allows(&self.partitions, |partition| match job.run() {
                Some(run) => run.partition == *partition,
                None => resources.partitions.contains(partition),
            })
            && allows(&self.accounts, |account| names(account, &spec.account))
            && allows(&self.qos, |qos| names(qos, &spec.qos))
            && allows(&self.nodes, |node| has_node(job, node))
            && allows(&self.reservations, |name| resources.reservation.as_ref() == Some(name))
            && allows(&self.licenses, |name| resources.licenses.iter().any(|license| license.name == *name))
            && allows(&self.wckeys, |key| spec.options.wckey.as_ref() == Some(key))
    }
}

fn allows<T>(wanted: &[T], test: impl FnMut(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(test)
}

/// A job that has ended is found by any node that it has had.
fn has_node(job: &Job, node: &str) -> bool {
    job.node_history().last_on(node).is_some() && (job.ending().is_some() || job.nodes().any(|name| name == node))
}

/// A job from before accounts has none, and an empty filter must not find it.
fn names(wanted: &str, label: &str) -> bool {
    !label.is_empty() && is_same_label(wanted, label)
}
