//! What was measured of GPUs. A figure that was not measured is absent, and never zero.

/// Of some GPUs over some time: a job's over its run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuUsage {
    /// The sum of the readings of utilisation, and their number. Each is of one GPU.
    pub percent_sum: u64,
    pub readings: u64,
    /// The most memory that was in use on any one of the GPUs, and the most that one of them has.
    pub peak_bytes: Option<u64>,
    pub capacity_bytes: Option<u64>,
}

/// What the GPUs of a node or a job are doing now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuLoad {
    /// The sum of the GPUs' utilisation, and how many of them have one.
    pub percent_sum: u64,
    pub measured: u64,
    pub used_bytes: Option<u64>,
    /// How many are held by a job, and have done no work for a minute or more.
    pub idle: u64,
}

impl GpuUsage {
    pub fn add_reading(&mut self, utilisation: Option<u32>, used_bytes: Option<u64>) {
        self.add(&Self {
            percent_sum: utilisation.unwrap_or(0).into(),
            readings: utilisation.is_some().into(),
            peak_bytes: used_bytes,
            capacity_bytes: None,
        });
    }

    pub fn add(&mut self, other: &Self) {
        self.percent_sum = self.percent_sum.saturating_add(other.percent_sum);
        self.readings = self.readings.saturating_add(other.readings);
        self.peak_bytes = self.peak_bytes.max(other.peak_bytes);
        self.capacity_bytes = self.capacity_bytes.max(other.capacity_bytes);
    }

    pub fn is_measured(&self) -> bool {
        self.readings > 0 || self.peak_bytes.is_some()
    }

    /// The mean utilisation of a GPU, in hundredths of a percent.
    pub fn mean_hundredths(&self) -> Option<u64> {
        self.percent_sum.saturating_mul(100).checked_div(self.readings)
    }
}

impl GpuLoad {
    pub fn of_one(utilisation: Option<u32>, used_bytes: Option<u64>, is_idle: bool) -> Self {
        Self {
            percent_sum: utilisation.unwrap_or(0).into(),
            measured: utilisation.is_some().into(),
            used_bytes,
            idle: is_idle.into(),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.percent_sum = self.percent_sum.saturating_add(other.percent_sum);
        self.measured = self.measured.saturating_add(other.measured);
        self.used_bytes = self.used_bytes.into_iter().chain(other.used_bytes).reduce(u64::saturating_add);
        self.idle = self.idle.saturating_add(other.idle);
    }

    /// The mean, in percent.
    pub fn utilisation(&self) -> Option<u64> {
        self.percent_sum.saturating_add(self.measured / 2).checked_div(self.measured)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utilisation_is_a_mean_and_memory_a_peak_of_what_was_measured() {
        let mut usage = GpuUsage::default();
        usage.add_reading(None, None);
        assert!(!usage.is_measured());
        usage.add_reading(None, Some(7));
        assert_eq!(usage.mean_hundredths(), None);
        usage.add_reading(Some(100), Some(9));
        usage.add_reading(Some(25), Some(3));
        assert_eq!((usage.mean_hundredths(), usage.peak_bytes), (Some(6250), Some(9)));
    }

    #[test]
    fn a_gpu_that_is_not_measured_does_not_lower_the_load() {
        let mut load = GpuLoad::of_one(None, None, false);
        assert_eq!((load.utilisation(), load.used_bytes), (None, None));
        load.add(&GpuLoad::of_one(Some(80), Some(5), false));
        load.add(&GpuLoad::of_one(Some(0), Some(1), true));
        assert_eq!((load.utilisation(), load.used_bytes, load.idle), (Some(40), Some(6), 1));
    }
}
