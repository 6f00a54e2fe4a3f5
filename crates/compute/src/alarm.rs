//! Time limits and warnings. They are kept on disk too, so that they hold through a restart of this daemon even while
//! the controller is away. Nothing is synced: after a power cut there is no job left to stop.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use model::{Time, Warning};
use prost::Message;
use wire::JobKey;

/// A job's time limit, on this host's clock.
#[derive(Clone, PartialEq, Message)]
pub struct Alarm {
    #[prost(message, required, tag = "1")]
    pub deadline: Time,
    /// The same moment on the controller's clock, which shows whether the limit has been changed.
    #[prost(message, required, tag = "2")]
    pub assigned: Time,
    /// Until it has been given.
    #[prost(message, optional, tag = "3")]
    pub warning: Option<Warning>,
    #[prost(uint32, tag = "4")]
    pub kill_grace_seconds: u32,
}

pub fn now() -> Time {
    SystemTime::now().into()
}

/// A moment on the controller's clock, which read `controller_now` just now, as one on this host's.
pub fn local(time: Time, controller_now: Time) -> Time {
    Time(time.0.saturating_sub(controller_now.0).saturating_add(now().0))
}

pub fn until(time: Time) -> Duration {
    time.since(now())
}

impl Alarm {
    pub fn warning_at(&self) -> Option<Time> {
        self.warning.map(|warning| Time(self.deadline.0.saturating_sub(i64::from(warning.seconds_before) * 1000)))
    }
}

pub struct Alarms(PathBuf);

impl Alarms {
    pub fn open(state: &Path) -> io::Result<Self> {
        let folder = state.join("alarms");
        fs::create_dir_all(&folder).map(|()| Self(folder))
    }

    fn path(&self, key: JobKey) -> PathBuf {
        self.0.join(format!("{}.{}", key.job, key.attempt))
    }

    /// Those of the jobs that pass `is_here`. The others are removed.
    pub fn load(&self, is_here: impl Fn(JobKey) -> bool) -> Vec<(JobKey, Alarm)> {
        let read = |path: &Path| {
            let (job, attempt) = path.file_name()?.to_str()?.split_once('.')?;
            let key =
                Some(JobKey { job: job.parse().ok()?, attempt: attempt.parse().ok()? }).filter(|key| is_here(*key))?;
            // A file that a crash left empty must not read as a limit in 1970.
            Some((key, Alarm::decode(&fs::read(path).ok()?[..]).ok().filter(|alarm| alarm.deadline > Time(0))?))
        };
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter_map(|path| read(&path).or_else(|| fs::remove_file(path).ok().and(None))).collect()
    }

    /// If the disk is full, the limit still holds for as long as this daemon or the controller lives.
    pub fn save(&self, key: JobKey, alarm: Option<&Alarm>) {
        let path = self.path(key);
        if let Err(error) =
            alarm.map_or_else(|| fs::remove_file(&path), |alarm| fs::write(&path, alarm.encode_to_vec()))
        {
            tracing::warn!("cannot update {}: {error}", path.display());
        }
    }
}
