//! The steps' cgroups, in version 2 only. Each job on a node has:
//!
//! ```text
//! NODE.JOB.ATTEMPT/   the CPUs, and the memory limit with headroom
//!   keeper/           the step processes, out of reach of the tasks' OOM
//!   tasks/            the memory limit
//!     STEP/           one step's tasks
//! ```

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::{fd::AsFd, unix::fs::chown};
use std::path::{Path, PathBuf};

use tokio::io::Interest;

use crate::error::{Context, Result, failure};
use crate::{key::Key, sys};

/// What a job's step processes may use beyond its limit.
const HEADROOM: u64 = 128 << 20;

pub struct Limits {
    pub memory: Option<u64>,
    pub cpus: Option<Vec<u32>>,
}

pub struct Cgroups {
    pub base: PathBuf,
    pub controllers: Vec<&'static str>,
}

impl Cgroups {
    /// Makes `base` if need be, proves that a child can start and be killed beneath it, and turns on its controllers.
    pub fn open(base: PathBuf) -> Result<Self> {
        let probe = base.join("probe");
        let tried = fs::create_dir_all(&probe).and_then(|()| fs::metadata(probe.join("cgroup.kill")));
        let tried = tried.and_then(|_| sys::try_cgroup(&File::open(&probe)?));
        let _ = fs::remove_dir(&probe);
        tried.inspect_err(|_| drop(fs::remove_dir(&base))).doing(format_args!("use {}", base.display()))?;
        let mut controllers = vec!["memory", "cpuset"];
        controllers.retain(|name| write(&base, "cgroup.subtree_control", &format!("+{name}")).is_ok());
        controllers.insert(0, "cgroup");
        Ok(Self { base, controllers })
    }

    pub fn tasks(&self, key: &Key) -> PathBuf {
        self.base.join(format!("{}/tasks/{}", key.job(), key.wire().3))
    }

    pub fn make_job(&self, key: &Key, uid: u32, limits: &Limits) -> Result<()> {
        let job = self.base.join(key.job());
        let tasks = job.join("tasks");
        [&job, &job.join("keeper"), &tasks].into_iter().try_for_each(|dir| make(dir))?;
        if let Some(cpus) = limits.cpus.as_ref().filter(|_| self.controllers.contains(&"cpuset")) {
            write(&job, "cpuset.cpus", &cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(","))?;
        }
        if self.controllers.contains(&"memory") {
            write(&job, "cgroup.subtree_control", "+memory")?;
            write(&tasks, "cgroup.subtree_control", "+memory")?;
            if let Some(bytes) = limits.memory {
                write(&job, "memory.max", &bytes.saturating_add(HEADROOM).to_string())?;
                write(&tasks, "memory.max", &bytes.to_string())?;
                // A kernel without swap accounting lacks the file.
                if tasks.join("memory.swap.max").exists() {
                    write(&tasks, "memory.swap.max", "0")?;
                }
            }
        }
        // To start a task from `keeper` in `tasks/STEP`, the kernel wants this file of their common ancestor.
        hand_over(&job, uid)
    }

    /// Returns the cgroup in which the step process starts.
    pub fn make_step(&self, key: &Key, uid: u32) -> Result<File> {
        let tasks = self.tasks(key);
        make(&tasks)?;
        hand_over(&tasks, uid)?;
        File::open(self.base.join(key.job()).join("keeper")).doing("open the job's cgroup")
    }

    pub async fn remove_job(&self, key: &Key) -> Result<()> {
        let job = self.base.join(key.job());
        remove(&job.join("tasks")).await?;
        remove(&job.join("keeper")).await?;
        remove(&job).await
    }
}

fn make(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).doing(format_args!("make the cgroup {}", dir.display()))
}

fn hand_over(dir: &Path, uid: u32) -> Result<()> {
    chown(dir.join("cgroup.procs"), Some(uid), None).doing(format_args!("let uid {uid} enter {}", dir.display()))
}

pub fn write(dir: &Path, file: &str, value: &str) -> Result<()> {
    let written = File::options().write(true).open(dir.join(file)).and_then(|mut to| to.write_all(value.as_bytes()));
    written.doing(format_args!("write {value} to {}/{file}", dir.display()))
}

/// Kills what is in a cgroup and beneath it, and waits until that is gone.
pub async fn kill(dir: &Path) -> Result<()> {
    let Ok(events) = File::open(dir.join("cgroup.events")) else { return Ok(()) };
    if is_populated(&events) {
        write(dir, "cgroup.kill", "1")?;
        emptied(events).await.doing(format_args!("watch {}", dir.display()))?;
    }
    Ok(())
}

pub async fn emptied(events: File) -> io::Result<()> {
    let events = sys::watch(events.into(), Interest::PRIORITY)?;
    while is_populated(events.get_ref()) {
        events.ready(Interest::PRIORITY).await?.clear_ready();
    }
    Ok(())
}

fn is_populated(events: impl AsFd) -> bool {
    let mut text = [0; 64];
    rustix::io::pread(events, &mut text, 0).is_ok() && text.starts_with(b"populated 1")
}

/// Removes a cgroup that has no children, killing first only if something is in it.
pub async fn remove(dir: &Path) -> Result<()> {
    let mut removed = fs::remove_dir(dir);
    if removed.as_ref().is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
        kill(dir).await?;
        removed = fs::remove_dir(dir);
    }
    crate::folder::or_gone(removed).doing(format_args!("remove the cgroup {}", dir.display()))
}

/// The counters that the kernel keeps for a step's tasks.
pub fn measure(dir: &Path) -> HashMap<&'static str, u64> {
    let read = |file| fs::read_to_string(dir.join(file)).unwrap_or_default();
    let field = |text: &str, name| text.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    let (cpu, populated) = (read("cpu.stat"), field(&read("cgroup.events"), "populated "));
    let counters = [
        ("populated", populated),
        ("first-pid", populated.filter(|&any| any == 1).and_then(|_| field(&read("cgroup.procs"), ""))),
        ("user-usec", field(&cpu, "user_usec ")),
        ("system-usec", field(&cpu, "system_usec ")),
        ("memory-peak", field(&read("memory.peak"), "")),
        ("oom-kills", field(&read("memory.events"), "oom_kill ")),
    ];
    counters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// The folder of a process's cgroup.
pub fn of_process(pid: &str) -> Result<PathBuf> {
    let read = |path: &str| {
        fs::read(path).map(|text| String::from_utf8_lossy(&text).into_owned()).doing(format_args!("read {path}"))
    };
    let found = locate(&read("/proc/self/mountinfo")?, &read(&format!("/proc/{pid}/cgroup"))?);
    found.map_or_else(|| failure("use cgroup v2", "it is not mounted"), Ok)
}

pub fn locate(mountinfo: &str, cgroups: &str) -> Option<PathBuf> {
    let own = Path::new(cgroups.lines().find_map(|line| line.strip_prefix("0::"))?);
    mountinfo.lines().filter(|line| line.contains(" - cgroup2 ")).find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let beneath = own.strip_prefix(fields.next()?).ok().filter(|path| !path.starts_with(".."))?;
        Some(Path::new(fields.next()?).join(beneath))
    })
}
