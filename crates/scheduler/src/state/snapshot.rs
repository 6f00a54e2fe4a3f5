//! The head of a snapshot: all of the state but its jobs and its indexes.

use model::{JobCodec, PartitionChange, RunTimes, SnapshotHead};

use super::crontabs::Crontabs;
use super::records::Records;
use super::{Array, State};
use crate::accounting::Accounting;

impl State {
    pub(crate) fn codec(&self) -> Option<JobCodec> {
        self.jobs.codec()
    }

    /// That of a new cluster, whose jobs will be stored and sent.
    pub fn new(codec: JobCodec) -> Self {
        Self { jobs: Records::new(Some(codec)), ..Self::default() }
    }

    /// All but the jobs, which are many: see [`State::kept`].
    pub fn head(&self) -> SnapshotHead {
        let partitions = self.partitions.clone().into_iter();
        let partitions = partitions.map(|(name, partition)| PartitionChange { name, partition });
        SnapshotHead {
            policy: self.settings.clone(),
            next_job: self.next_job,
            nodes: self.nodes_after("").cloned().collect(),
            outcomes: self.outcomes.values().cloned().collect(),
            arrays: self.arrays.values().map(|array| array.outcome.clone()).collect(),
            members: self.members.clone(),
            crontabs: self.crontabs.tables.values().cloned().collect(),
            cron_zone: self.crontabs.zone.clone(),
            mail: self.mail.clone(),
            epilogs: self.epilogs.iter().cloned().collect(),
            cluster_settings: self.cluster_settings.clone(),
            associations: Some(self.accounting.snapshot()),
            partitions: partitions.collect(),
            reservations: self.reservations().cloned().collect(),
            rates: self.rates.clone(),
            run_times: self.recent_runs.clone().into_iter().map(|(uid, seconds)| RunTimes { uid, seconds }).collect(),
            receipts: self.receipts.iter().cloned().collect(),
        }
    }

    pub(super) fn without_jobs(head: SnapshotHead, codec: Option<JobCodec>) -> Self {
        let mut state = Self {
            settings: head.policy,
            partitions: head.partitions.into_iter().map(|change| (change.name, change.partition)).collect(),
            accounting: head.associations.map_or_else(Accounting::default, Accounting::restore),
            reservations: head.reservations.into_iter().map(|record| (record.name.clone(), record.into())).collect(),
            rates: head.rates,
            recent_runs: head.run_times.into_iter().map(|runs| (runs.uid, runs.seconds)).collect(),
            receipts: head.receipts.into(),
            next_job: head.next_job,
            members: head.members,
            crontabs: Crontabs::restore(head.crontabs, head.cron_zone),
            mail: head.mail,
            epilogs: head.epilogs.into(),
            cluster_settings: head.cluster_settings,
            jobs: Records::new(codec),
            ..Self::default()
        };
        for node in head.nodes {
            state.hosts.add(node);
        }
        state.enforce();
        state.outcomes.extend(head.outcomes.into_iter().map(|outcome| (outcome.id, outcome)));
        for outcome in head.arrays {
            state.tokens.extend(outcome.token.map(|token| ((outcome.uid, token), outcome.id)));
            state.arrays.insert(outcome.id, Array { outcome, ..Array::default() });
        }
        state
    }
}
