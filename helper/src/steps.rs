//! The table of steps, and the order in which a step's record, folder, cgroup and process come and go.

use crate::account::{Accounts, Identity};
use crate::cgroup::{self, Cgroups, Counters, Limits};
use crate::error::{Context, Error, Result, failure};
use crate::process::{self, Process, Stat};
use crate::{caller, folder, key::Key, options::Options, record::Records, sys::Launch};
use futures_util::future::join_all;
use std::{collections::BTreeMap, fs, os::fd::OwnedFd, path::PathBuf, sync::Arc, time::Duration};
use tokio::{sync::Mutex, sync::OwnedMutexGuard, time::timeout};

/// How long killed processes get to be gone.
pub const KILL_TIMEOUT: Duration = Duration::from_secs(2);
/// Key, uid, pid, and whether the step process is alive.
pub type Listed = (Key, u32, u32, bool);

/// In a trial, `step` tests the node or watches its GPUs, and runs no given code, so it needs no account of a user.
pub enum Purpose {
    Job { uid: u32, gid: u32 },
    Trial,
}

#[derive(Clone)]
pub struct Step {
    uid: u32,
    stat: Stat,
    slot: String,
    tasks: Option<PathBuf>,
    identity: Option<Identity>, // Absent if an earlier helper started it.
}

impl Step {
    pub fn measure(&self) -> Result<Counters> {
        let mut counters = self.tasks.as_deref().map(cgroup::measure).transpose()?.unwrap_or_default();
        counters.insert("alive", self.stat.is_alive()?.into());
        Ok(counters)
    }

    /// Returns only when all is gone, so the caller sets the time limit.
    pub async fn kill(&self, with_step: bool) -> Result<()> {
        if with_step
            && let Some(process) = Process::find(self.stat)?
            && process.kill()
        {
            // Tasks are killed now, in case the step is stuck, and again below, in case it was starting one.
            let ((), killed) = tokio::join!(process.exited(), self.kill_tasks());
            killed?;
        }
        if self.tasks.is_none() && !self.stat.is_alive()? {
            process::kill_session(self.stat, self.uid).await;
        }
        self.kill_tasks().await
    }

    async fn kill_tasks(&self) -> Result<()> {
        if let Some(tasks) = &self.tasks { cgroup::kill(tasks).await } else { Ok(()) }
    }
}

pub struct Steps {
    pub records: Records,
    pub cgroups: Option<Cgroups>,
    pub table: Mutex<BTreeMap<Key, Step>>,
    program: PathBuf,
    unconfine: bool,
    work: PathBuf,
    accounts: Accounts,
    /// A lock for each job that has a start or a release under way, under the key of its step 0.
    job_locks: Mutex<BTreeMap<Key, Arc<Mutex<()>>>>,
}

impl Steps {
    /// Finds the steps of earlier helpers again, and clears away what never started or belongs to another boot.
    pub async fn recover(options: &Options, records: Records, cgroups: Option<Cgroups>) -> Result<Self> {
        let program = options.step.as_ref().map(std::path::absolute).transpose().doing("find the step program")?;
        let is_confined = caller::own_label().is_some_and(|label| label != "unconfined\n");
        let min_uid = (!options.allow_system_users).then_some(options.min_uid);
        let steps = Self {
            records,
            cgroups,
            program: program.unwrap_or_default(),
            unconfine: options.listen.is_none() && is_confined,
            work: folder::claim(&options.work, 0o711)?,
            accounts: Accounts { min_uid, recent: Mutex::default() },
            table: Mutex::default(),
            job_locks: Mutex::default(),
        };
        for key in steps.records.keys()? {
            let _ = steps.adopt(&key, None).await;
        }
        for key in [steps.records.keys()?, Key::all_in(&steps.work)?].concat() {
            if steps.get(&key).await.is_none() {
                steps.clear(&key).await.unwrap_or_else(|error| tracing::warn!("{error}"));
            }
        }
        Ok(steps)
    }

    /// Enters a step in the table if its record says that it reached its exec, and returns its pid.
    async fn adopt(&self, key: &Key, identity: Option<Identity>) -> Result<u32> {
        let (uid, stat) = self.records.read(key)?;
        let slot = self.records.slot(key);
        let tasks = self.cgroups.as_ref().map(|cgroups| cgroups.tasks(&slot, key)).filter(|tasks| tasks.exists());
        self.table.lock().await.insert(key.clone(), Step { uid, stat, slot, tasks, identity });
        Ok(stat.pid)
    }

    async fn lock_job(&self, key: &Key) -> OwnedMutexGuard<()> {
        self.job_locks.lock().await.retain(|_, lock| Arc::strong_count(lock) > 1);
        let lock = self.job_locks.lock().await.entry(key.with_step(0)).or_default().clone();
        lock.lock_owned().await
    }

    async fn get(&self, key: &Key) -> Option<Step> {
        self.table.lock().await.get(key).cloned()
    }

    /// Another step of the same job.
    async fn sibling(&self, key: &Key) -> Option<Step> {
        let table = self.table.lock().await;
        let mut of_job = table.range(key.with_step(0)..=key.with_step(u32::MAX));
        of_job.find(|(other, _)| *other != key).map(|(_, step)| step.clone())
    }

    /// Waits for a start that is under way.
    pub async fn find(&self, key: &Key) -> Result<Step> {
        if let Some(step) = self.get(key).await {
            return Ok(step);
        }
        let _lock = self.lock_job(key).await;
        self.get(key).await.ok_or_else(|| Error::UnknownStep(key.to_string()))
    }

    /// Waits a little for starts under way, which the predecessor of a restarted daemon may have asked for.
    pub async fn list(&self, node: &str) -> Vec<Listed> {
        let busy: Vec<_> = self.job_locks.lock().await.keys().filter(|key| key.node == node).cloned().collect();
        let settled = busy.iter().map(|key| async { drop(self.lock_job(key).await) });
        let _ = timeout(KILL_TIMEOUT, join_all(settled)).await;
        let listed = |(key, step): (&Key, &Step)| {
            let may_be_alive = step.stat.is_alive().unwrap_or(true);
            (key.clone(), step.uid, step.stat.pid, may_be_alive)
        };
        self.table.lock().await.iter().filter(|(key, _)| key.node == node).map(listed).collect()
    }

    /// Returns the step's pid, also if it had been started before.
    pub async fn start(&self, key: &Key, purpose: Purpose, limits: &Limits, description: OwnedFd) -> Result<u32> {
        let _lock = self.lock_job(key).await;
        let uid = if let Purpose::Job { uid, .. } = purpose { uid } else { self.accounts.for_trials().uid.as_raw() };
        let started = self.get(key).await;
        let sibling = self.sibling(key).await;
        if let Some(owner) = started.iter().chain(&sibling).map(|step| step.uid).find(|&owner| owner != uid) {
            return Err(Error::User { uid, reason: format!("job {} belongs to uid {owner}", key.job()) });
        }
        if let Some(step) = started {
            return Ok(step.stat.pid);
        }
        let (identity, argv) = match purpose {
            Purpose::Job { gid, .. } => (self.accounts.admit(uid, gid).await?, vec![self.program.clone()]),
            Purpose::Trial => (self.accounts.for_trials(), vec![self.program.clone(), "--trial".into()]),
        };
        let gid = identity.gid.as_raw();
        let slot = sibling.map_or_else(|| format!("slot-{:.12}", zbus::Guid::generate()), |step| step.slot);
        let launching = async {
            let record = self.records.begin(key, uid, &slot)?;
            let unconfine = self.unconfine;
            let mut launch = Launch { argv, keeper: None, identity: identity.clone(), record, description, unconfine };
            self.make_folder_and_cgroups(key, &slot, limits, &mut launch).await?;
            self.spawn(key, launch).await?;
            self.adopt(key, Some(identity)).await
        };
        let launched = launching.await;
        match launched {
            Ok(pid) => tracing::info!("started step {key} as uid {uid} and gid {gid}, with pid {pid}"),
            Err(_) => self.clear(key).await.unwrap_or_else(|error| tracing::warn!("{error}")),
        }
        launched
    }

    /// Adds their paths to the launch's arguments.
    async fn make_folder_and_cgroups(&self, key: &Key, slot: &str, limits: &Limits, launch: &mut Launch) -> Result<()> {
        let uid = launch.identity.uid.as_raw();
        let dir = self.work.join(key.to_string());
        folder::make(&dir, &launch.identity).doing(format_args!("make the folder {}", dir.display()))?;
        launch.argv.push(dir);
        let has_devices = self.cgroups.as_ref().is_some_and(|cgroups| cgroups.controllers.contains(&"devices"));
        if limits.refused_devices.is_some() && !has_devices {
            return failure("keep the job from other jobs' devices", "this host does not enforce device programs");
        }
        let Some(cgroups) = &self.cgroups else { return Ok(()) };
        if self.sibling(key).await.is_none() {
            cgroups.make_slot(slot, uid, limits)?;
        }
        launch.keeper = Some(fs::File::open(cgroups.base.join(slot).join("keeper")).doing("open the job's cgroup")?);
        launch.argv.push(cgroups.make_step(slot, key, uid)?);
        Ok(())
    }

    /// Gives a job's last step to another job as its first: the process, folder and slot, with a new cgroup for tasks.
    pub async fn pass_on(&self, from: &Key, to: &Key) -> Result<()> {
        let action = format!("pass step {from} on to {to}");
        let _lock = self.lock_job(to).await;
        if self.get(to).await.is_some() {
            return Ok(());
        }
        let step = self.get(from).await.filter(|step| step.stat.is_alive().unwrap_or(false));
        let Some(Step { uid, slot, tasks: Some(tasks), identity: Some(identity), .. }) = step else {
            return failure(action, "it has died, has no cgroup, or was started by an earlier helper");
        };
        let is_same_user = self.accounts.admit(uid, identity.gid.as_raw()).await? == identity;
        if !is_same_user || self.sibling(from).await.or(self.sibling(to).await).is_some() {
            return failure(action, "its user's groups have changed, or one of the jobs has another step");
        }
        fs::remove_dir(tasks).doing(&action)?;
        self.cgroups.as_ref().map(|cgroups| cgroups.make_step(&slot, to, uid)).transpose()?;
        fs::rename(self.work.join(from.to_string()), self.work.join(to.to_string())).doing(&action)?;
        fs::rename(self.records.path(from), self.records.path(to)).doing(&action)?;
        self.table.lock().await.remove(from);
        tracing::info!("passed step {from} of uid {uid} on to {to}");
        self.adopt(to, Some(identity)).await.map(drop)
    }

    /// A user can stop the child before its exec, and must not hold the job that way for ever.
    async fn spawn(&self, key: &Key, launch: Launch) -> Result<()> {
        let mut spawning = tokio::task::spawn_blocking(move || launch.spawn());
        loop {
            if let Ok(spawned) = timeout(Duration::from_secs(60), &mut spawning).await {
                return spawned.doing("start a process")?.doing("start a process");
            }
            if let Ok(Some(late)) = self.records.read(key).and_then(|(_, stat)| Process::find(stat)) {
                late.kill();
            }
        }
    }

    pub async fn release(&self, key: &Key) -> Result<()> {
        let _lock = self.lock_job(key).await;
        if self.get(key).await.is_some() { self.clear(key).await } else { Ok(()) }
    }

    /// Removes whatever exists of a step. If a process will not die, the step stays listed, to be released again.
    async fn clear(&self, key: &Key) -> Result<()> {
        let Ok(ended) = timeout(KILL_TIMEOUT, self.end_processes(key)).await else {
            return failure(format_args!("release step {key}"), "a process of it has not died, 2 s after SIGKILL");
        };
        ended?;
        folder::remove(self.work.join(key.to_string())).await;
        self.table.lock().await.remove(key);
        self.records.remove(key)
    }

    async fn end_processes(&self, key: &Key) -> Result<()> {
        if let Some(step) = self.get(key).await {
            step.kill(true).await?;
        }
        let Some(cgroups) = &self.cgroups else { return Ok(()) };
        let slot = self.records.slot(key);
        let is_last = self.sibling(key).await.is_none();
        cgroup::remove(&if is_last { cgroups.base.join(slot) } else { cgroups.tasks(&slot, key) }).await
    }

    pub async fn release_all(&self) -> Result<()> {
        let keys = self.records.keys()?;
        join_all(keys.iter().map(|key| self.release(key))).await.into_iter().collect::<Result<()>>()?;
        if let Some(cgroups) = &self.cgroups {
            timeout(KILL_TIMEOUT, cgroup::remove(&cgroups.base)).await.doing("remove the cgroup folder")??;
        }
        self.records.erase()
    }
}
