//! What the helper remembers across a restart. `README.md` says why a SIGKILL at any instant leaves it true.

use crate::error::{Context, Result, failure};
use crate::{folder::if_present, key::Key, process::Stat};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{ffi::OsString, os::unix::ffi::OsStringExt};
use std::{fs, fs::File, io, io::Write};

pub struct Records {
    run: PathBuf,
    /// The boot's id, a colon, and a random id.
    pub incarnation: String,
    _lock: File,
}

impl Records {
    pub fn open(run: &Path) -> Result<Self> {
        let action = format!("keep records in {}", run.display());
        let lock = File::open(run).doing(&action)?;
        if !wait_for_lock(&lock, Duration::from_secs(5)) {
            return failure(action, "another helper is using that folder");
        }
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").doing("read the boot id")?;
        let incarnation = fs::read_to_string(run.join("incarnation")).unwrap_or_default();
        let mut records = Self { run: run.into(), incarnation, _lock: lock };
        if !records.incarnation.starts_with(boot.trim()) || !run.join("steps").exists() {
            records.erase()?;
            records.incarnation = format!("{}:{}", boot.trim(), zbus::Guid::generate());
            fs::create_dir(run.join("steps")).doing(&action)?;
            fs::write(run.join("incarnation"), &records.incarnation).doing(&action)?;
        }
        Ok(records)
    }

    pub fn erase(&self) -> Result<()> {
        let action = format!("erase the records in {}", self.run.display());
        if_present(fs::remove_file(self.run.join("incarnation"))).doing(&action)?;
        if_present(fs::remove_file(self.run.join("cgroup"))).doing(&action)?;
        if_present(fs::remove_dir_all(self.run.join("steps"))).map(drop).doing(&action)
    }

    /// The cgroup folder of this incarnation, if it still exists.
    pub fn cgroup(&self) -> Option<PathBuf> {
        let base = PathBuf::from(OsString::from_vec(fs::read(self.run.join("cgroup")).ok()?));
        base.exists().then_some(base)
    }

    pub fn set_cgroup(&self, base: &Path) -> Result<()> {
        fs::write(self.run.join("cgroup"), base.as_os_str().as_encoded_bytes()).doing("record the cgroup's path")
    }

    pub fn path(&self, key: &Key) -> PathBuf {
        self.run.join(format!("steps/{key}"))
    }

    pub fn begin(&self, key: &Key, uid: u32, slot: &str) -> Result<File> {
        let mut record = File::create_new(self.path(key)).doing(format_args!("record step {key}"))?;
        record.lock().doing("lock a record")?;
        record.write_all(format!("{uid} {slot}\n").as_bytes()).doing("write a record")?;
        Ok(record)
    }

    /// The uid and process of a step that reached its exec, or else why it did not.
    pub fn read(&self, key: &Key) -> Result<(u32, Stat)> {
        let text = fs::read_to_string(self.path(key)).doing(format_args!("read the record of step {key}"))?;
        let mut lines = text.lines();
        let uid = lines.next().and_then(|line| line.split(' ').next()?.parse().ok());
        let stat = lines.next().and_then(Stat::parse);
        if let Some((errno, action)) = lines.next().and_then(|line| line.split_once(' '))
            && let Ok(errno) = errno.parse()
        {
            return failure(action, io::Error::from_raw_os_error(errno));
        }
        uid.zip(stat).ok_or("its process ended before it was recorded").doing(format_args!("start step {key}"))
    }

    /// The name of the cgroup that holds the step's job.
    pub fn slot(&self, key: &Key) -> String {
        let text = fs::read_to_string(self.path(key)).unwrap_or_default();
        text.lines().next().and_then(|line| line.split_once(' ')).map_or_else(|| key.job(), |(_, slot)| slot.into())
    }

    pub fn remove(&self, key: &Key) -> Result<()> {
        if_present(fs::remove_file(self.path(key))).map(drop).doing(format_args!("remove the record of step {key}"))
    }

    /// The steps that earlier helpers recorded. A child that its user has stopped is not waited for long.
    pub fn keys(&self) -> Result<Vec<Key>> {
        let keys = Key::all_in(&self.run.join("steps"))?;
        for record in keys.iter().filter_map(|key| File::open(self.path(key)).ok()) {
            wait_for_lock(&record, Duration::from_secs(1));
        }
        Ok(keys)
    }
}

/// Only at start-up: the kernel offers no wait for a lock that has a time limit.
fn wait_for_lock(file: &File, timeout: Duration) -> bool {
    let began = Instant::now();
    while file.try_lock().is_err() && began.elapsed() < timeout {
        std::thread::sleep(Duration::from_millis(5));
    }
    file.try_lock().is_ok()
}
