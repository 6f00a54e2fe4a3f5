//! Which part of a GPU's reading is one job's or one step's.

use std::time::Duration;

use launch::StepKey;

/// Nothing is known of the time between two readings that are further apart. It is twice the longest
/// `compute.gpu-interval`.
pub const LONGEST_GAP: Duration = Duration::from_secs(60);

/// A [`model::GpuReading`] whose processes have been traced to their steps.
#[derive(Clone, Debug, Default)]
pub struct TracedReading {
    pub gpu: u32,
    pub utilisation: Option<u32>,
    pub used_bytes: u64,
    pub processes: Vec<TracedProcess>,
    pub millijoules: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct TracedProcess {
    /// Absent for one that has gone, or that no step started, although it may work for one.
    pub step: Option<StepKey>,
    pub utilisation: Option<u32>,
    pub used_bytes: u64,
}

/// What cannot be told is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Share {
    pub utilisation: Option<u32>,
    pub used_bytes: Option<u64>,
    /// It is certain that the GPU did no work for this job or step.
    pub is_idle: bool,
}

impl TracedProcess {
    fn has_worked(&self) -> bool {
        self.utilisation.is_some_and(|percent| percent > 0)
    }
}

impl TracedReading {
    pub fn whole(&self) -> Share {
        Share { utilisation: self.utilisation, used_bytes: Some(self.used_bytes), is_idle: self.is_idle() }
    }

    /// That of the processes of the steps that pass `is_own`. Where some process cannot be traced, or the driver lists
    /// none, the only possible user gets the whole reading, and any other gets no more than its own processes show.
    pub fn share(&self, is_own: impl Fn(StepKey) -> bool, is_only_user: bool) -> Share {
        let own: Vec<&TracedProcess> = self.processes.iter().filter(|it| it.step.is_some_and(&is_own)).collect();
        let is_traced = !self.processes.is_empty() && self.processes.iter().all(|it| it.step.is_some());
        if !is_traced && is_only_user {
            return self.whole();
        }
        if !is_traced && own.is_empty() {
            return Share { is_idle: self.is_idle(), ..Share::default() };
        }
        let utilisation = self.utilisation_by(&own);
        let used_bytes = own.iter().map(|it| it.used_bytes).fold(0, u64::saturating_add);
        Share {
            utilisation,
            // Every process on a GPU has some of its memory, so none means that the driver does not tell.
            used_bytes: (own.is_empty() || used_bytes > 0).then_some(used_bytes),
            is_idle: self.is_idle() || (is_traced && utilisation == Some(0) && !own.iter().any(|it| it.has_worked())),
        }
    }

    /// The GPU's own figure may be of the last second only, and the processes' of all the time since the last reading.
    fn is_idle(&self) -> bool {
        self.utilisation == Some(0) && !self.processes.iter().any(TracedProcess::has_worked)
    }

    fn utilisation_by(&self, own: &[&TracedProcess]) -> Option<u32> {
        let whole = self.utilisation?;
        if whole == 0 || own.is_empty() {
            return Some(0);
        }
        if own.len() == self.processes.len() {
            return Some(whole);
        }
        // The driver gives no figure for a process that did no work. But then some other must have done it.
        let is_explained = self.processes.iter().any(TracedProcess::has_worked);
        is_explained.then(|| own.iter().filter_map(|it| it.utilisation).fold(0, u32::saturating_add).min(100))
    }
}

#[cfg(test)]
mod tests {
    use model::JobId;

    use super::*;

    /// Each process is its job, if it was traced, and its utilisation. It has 10 bytes.
    fn reading(utilisation: Option<u32>, processes: &[(Option<u64>, Option<u32>)]) -> TracedReading {
        let process = |&(job, utilisation): &(Option<u64>, _)| TracedProcess {
            step: job.map(|job| StepKey { job: JobId(job), ..StepKey::default() }),
            utilisation,
            used_bytes: 10,
        };
        TracedReading {
            gpu: 0,
            utilisation,
            used_bytes: 99,
            processes: processes.iter().map(process).collect(),
            millijoules: None,
        }
    }

    fn share(reading: &TracedReading, job: u64, is_only_user: bool) -> (Option<u32>, Option<u64>, bool) {
        let share = reading.share(|step| step.job == JobId(job), is_only_user);
        (share.utilisation, share.used_bytes, share.is_idle)
    }

    #[test]
    fn a_shared_gpu_is_divided_by_its_processes() {
        let gpu = reading(Some(90), &[(Some(1), Some(50)), (Some(1), Some(20)), (Some(2), None)]);
        assert_eq!(share(&gpu, 1, false), (Some(70), Some(20), false));
        assert_eq!(share(&gpu, 2, false), (Some(0), Some(10), true));
        assert_eq!(share(&gpu, 3, false), (Some(0), Some(0), true));
    }

    #[test]
    fn work_that_cannot_be_traced_is_the_only_users_or_else_nobodys_and_makes_nobody_idle() {
        for processes in [&[][..], &[(None, Some(90))]] {
            let gpu = reading(Some(90), processes);
            assert_eq!(share(&gpu, 1, true), (Some(90), Some(99), false));
            assert_eq!(share(&gpu, 1, false), (None, None, false));
        }
        let beside_a_server = reading(Some(90), &[(None, Some(90)), (Some(1), None)]);
        assert_eq!(share(&beside_a_server, 1, false), (Some(0), Some(10), false));
        assert_eq!(share(&reading(Some(0), &[]), 1, false), (None, None, true));
    }

    #[test]
    fn processes_without_a_utilisation_get_the_gpus_only_if_all_are_one_jobs() {
        assert_eq!(share(&reading(Some(60), &[(Some(1), None)]), 1, false), (Some(60), Some(10), false));
        let two = reading(Some(60), &[(Some(1), None), (Some(2), None)]);
        assert_eq!(share(&two, 1, false), (None, Some(10), false));
    }

    #[test]
    fn a_burst_of_work_between_two_readings_is_not_idleness() {
        let gpu = reading(Some(0), &[(Some(1), Some(30)), (Some(2), Some(0))]);
        assert_eq!([gpu.whole().is_idle, share(&gpu, 1, false).2, share(&gpu, 2, false).2], [false, false, true]);
    }

    #[test]
    fn a_mig_instance_has_memory_but_no_utilisation_and_is_never_idle() {
        assert_eq!(share(&reading(None, &[]), 1, true), (None, Some(99), false));
        assert_eq!(share(&reading(None, &[(Some(2), None)]), 1, false), (None, Some(0), false));
    }
}
