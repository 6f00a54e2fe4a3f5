//! The steps' cgroups, in version 2 only. `README.md` draws their layout.

use crate::error::{Context, Result};
use crate::{devices, folder::if_present, key::Key, process, sys};
use std::path::{Path, PathBuf};
use std::{collections::HashMap, os::fd::AsFd, os::unix::fs::chown};
use std::{fs, fs::File, io, io::ErrorKind, io::Write};
use tokio::io::Interest;

/// What a job's step processes may use beyond its limit.
const HEADROOM: u64 = 128 << 20;
pub type Counters = HashMap<&'static str, u64>;

#[derive(zbus::DeserializeDict, zbus::Type)]
#[zbus(signature = "a{sv}", rename_all = "kebab-case")]
pub struct Limits {
    pub memory: Option<u64>,
    pub cpus: Option<Vec<u32>>,
    pub refused_devices: Option<Vec<devices::Device>>,
}

pub struct Cgroups {
    pub base: PathBuf,
    pub controllers: Vec<&'static str>,
}

impl Cgroups {
    /// Makes `base` if need be, proves that a child can start and be killed beneath it, and turns on its controllers.
    pub fn open(base: PathBuf) -> Result<Self> {
        let probed = probe(&base.join("probe")).inspect_err(|_| drop(fs::remove_dir(&base)));
        let mut controllers = probed.doing(format_args!("use {}", base.display()))?;
        let turns_on = |name: &&str| write(&base, "cgroup.subtree_control", &format!("+{name}")).is_ok();
        controllers.extend(["memory", "cpuset"].into_iter().filter(turns_on));
        Ok(Self { base, controllers })
    }

    /// A job that was started by release 0.1.0 has a slot of its own name, with its steps under their numbers.
    pub fn tasks(&self, slot: &str, key: &Key) -> PathBuf {
        let name = if slot == key.job() { key.step.to_string() } else { key.to_string() };
        self.base.join(format!("{slot}/tasks/{name}"))
    }

    pub fn make_slot(&self, slot: &str, uid: u32, limits: &Limits) -> Result<()> {
        let top = self.base.join(slot);
        let tasks = top.join("tasks");
        make(&tasks)?;
        make(&top.join("keeper"))?;
        if let Some(refused) = &limits.refused_devices {
            devices::refuse(&top, refused).doing("keep the job from other jobs' devices")?;
        }
        if let Some(cpus) = limits.cpus.as_ref().filter(|_| self.controllers.contains(&"cpuset")) {
            write(&top, "cpuset.cpus", &cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(","))?;
        }
        if self.controllers.contains(&"memory") {
            write(&top, "cgroup.subtree_control", "+memory")?;
            write(&tasks, "cgroup.subtree_control", "+memory")?;
            if let Some(bytes) = limits.memory {
                write(&top, "memory.max", &bytes.saturating_add(HEADROOM).to_string())?;
                write(&tasks, "memory.max", &bytes.to_string())?;
                if tasks.join("memory.swap.max").exists() {
                    write(&tasks, "memory.swap.max", "0")?;
                }
            }
        }
        delegate(&top, uid) // To start a task, the kernel wants this file of the common ancestor.
    }

    pub fn make_step(&self, slot: &str, key: &Key, uid: u32) -> Result<PathBuf> {
        let tasks = self.tasks(slot, key);
        make(&tasks)?;
        delegate(&tasks, uid).map(|()| tasks)
    }
}

/// Returns the controllers that need no turning on. Devices count only if a child is really refused one.
fn probe(dir: &Path) -> io::Result<Vec<&'static str>> {
    fs::create_dir_all(dir)?;
    if let Err(error) = devices::refuse(dir, &[devices::DEV_NULL]) {
        tracing::info!("jobs cannot be kept from devices: {error}");
    }
    let is_refused = fs::metadata(dir.join("cgroup.kill")).and_then(|_| sys::try_cgroup(&File::open(dir)?));
    let _ = fs::remove_dir(dir);
    Ok(if is_refused? { vec!["cgroup", "devices"] } else { vec!["cgroup"] })
}

fn make(dir: &Path) -> Result<()> {
    fs::create_dir_all(dir).doing(format_args!("make the cgroup {}", dir.display()))
}

fn delegate(dir: &Path, uid: u32) -> Result<()> {
    chown(dir.join("cgroup.procs"), Some(uid), None).doing(format_args!("let uid {uid} enter {}", dir.display()))
}

pub fn write(dir: &Path, file: &str, value: &str) -> Result<()> {
    let written = File::options().write(true).open(dir.join(file)).and_then(|mut to| to.write_all(value.as_bytes()));
    written.doing(format_args!("write {value} to {}/{file}", dir.display()))
}

/// Kills what is in a cgroup and beneath it, and waits until that is gone.
pub async fn kill(dir: &Path) -> Result<()> {
    let events = if_present(File::open(dir.join("cgroup.events"))).doing(format_args!("watch {}", dir.display()))?;
    let Some(events) = events.filter(|events| is_populated(events)) else { return Ok(()) };
    write(dir, "cgroup.kill", "1")?;
    emptied(events).await.doing(format_args!("watch {}", dir.display()))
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

/// Removes a cgroup. Only if something is in it or beneath it is that killed and removed first.
pub async fn remove(dir: &Path) -> Result<()> {
    let mut removed = fs::remove_dir(dir);
    if removed.as_ref().is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
        kill(dir).await?;
        removed = remove_emptied(dir);
    }
    if_present(removed).map(drop).doing(format_args!("remove the cgroup {}", dir.display()))
}

fn remove_emptied(dir: &Path) -> io::Result<()> {
    for child in fs::read_dir(dir)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        remove_emptied(&child.path())?;
    }
    fs::remove_dir(dir)
}

/// The counters that the kernel keeps for a step's tasks.
pub fn measure(dir: &Path) -> Result<Counters> {
    let read = |file: &str| {
        let text = if_present(fs::read_to_string(dir.join(file)));
        text.map(Option::unwrap_or_default).doing(format_args!("read {}/{file}", dir.display()))
    };
    let field = |text: &str, name| text.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    let cpu = read("cpu.stat")?;
    let populated = field(&read("cgroup.events")?, "populated ");
    let counters = [
        ("populated", populated),
        ("first-pid", if populated == Some(1) { field(&read("cgroup.procs")?, "") } else { None }),
        ("user-usec", field(&cpu, "user_usec ")),
        ("system-usec", field(&cpu, "system_usec ")),
        ("memory-peak", field(&read("memory.peak")?, "")),
        ("oom-kills", field(&read("memory.events")?, "oom_kill ")),
    ];
    Ok(counters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
}

pub fn of_process(pid: u32) -> Result<PathBuf> {
    let found = locate(&process::read(std::process::id(), "mountinfo"), &process::read(pid, "cgroup"));
    found.ok_or("it is not mounted").doing("use cgroup v2")
}

pub fn locate(mountinfo: &str, cgroups: &str) -> Option<PathBuf> {
    let own = Path::new(cgroups.lines().find_map(|line| line.strip_prefix("0::"))?);
    mountinfo.lines().filter(|line| line.contains(" - cgroup2 ")).find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let beneath = own.strip_prefix(fields.next()?).ok().filter(|path| !path.starts_with(".."))?;
        Some(Path::new(fields.next()?).join(beneath))
    })
}
