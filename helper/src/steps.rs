//! The table of steps, and the order in which a step's record, folder, cgroup and process come and go.

use crate::account::Accounts;
use crate::cgroup::{self, Cgroups, Counters, Limits};
use crate::error::{Context, Error, Result, failure};
use crate::process::{self, Process, Stat};
use crate::{caller, folder, key::Key, options::Options, record::Records, sys::Launch};
use std::{collections::BTreeMap, os::fd::OwnedFd, path::PathBuf, sync::Arc, time::Duration};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;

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
    tasks: Option<PathBuf>,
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
        let Some(tasks) = &self.tasks else { return Ok(()) };
        cgroup::kill(tasks).await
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
            let _ = steps.adopt(&key).await;
        }
        for key in [steps.records.keys()?, Key::all_in(&steps.work)?].concat() {
            if steps.get(&key).await.is_none() {
                steps.clear_or_warn(&key).await;
            }
        }
        Ok(steps)
    }

    /// Enters a step in the table if its record says that it reached its exec, and returns its pid.
    async fn adopt(&self, key: &Key) -> Result<u32> {
        let (uid, stat) = self.records.read(key)?;
        let tasks = self.cgroups.as_ref().map(|cgroups| cgroups.tasks(key)).filter(|tasks| tasks.exists());
        self.table.lock().await.insert(key.clone(), Step { uid, stat, tasks });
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

    /// The uid of the job's other steps, if it has any.
    async fn sibling_uid(&self, key: &Key) -> Option<u32> {
        let table = self.table.lock().await;
        let mut of_job = table.range(key.with_step(0)..=key.with_step(u32::MAX));
        of_job.find(|(other, _)| *other != key).map(|(_, step)| step.uid)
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
        let _ = timeout(KILL_TIMEOUT, futures_util::future::join_all(settled)).await;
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
        let owner = started.as_ref().map(|step| step.uid).or(self.sibling_uid(key).await);
        if let Some(owner) = owner.filter(|&owner| owner != uid) {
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
        let launching = async {
            let record = self.records.begin(key, uid)?;
            let mut launch = Launch { argv, keeper: None, identity, record, description, unconfine: self.unconfine };
            self.make_folder_and_cgroups(key, uid, limits, &mut launch).await?;
            self.spawn(key, launch).await?;
            self.adopt(key).await
        };
        let launched = launching.await;
        match launched {
            Ok(pid) => tracing::info!("started step {key} as uid {uid} and gid {gid}, with pid {pid}"),
            Err(_) => self.clear_or_warn(key).await,
        }
        launched
    }

    /// Adds their paths to the launch's arguments.
    async fn make_folder_and_cgroups(&self, key: &Key, uid: u32, limits: &Limits, launch: &mut Launch) -> Result<()> {
        let dir = self.work.join(key.to_string());
        folder::make(&dir, &launch.identity).doing(format_args!("make the folder {}", dir.display()))?;
        launch.argv.push(dir);
        let has_devices = self.cgroups.as_ref().is_some_and(|cgroups| cgroups.controllers.contains(&"devices"));
        if limits.refused_devices.is_some() && !has_devices {
            return failure("keep the job from other jobs' devices", "this host does not enforce device programs");
        }
        let Some(cgroups) = &self.cgroups else { return Ok(()) };
        if self.sibling_uid(key).await.is_none() {
            cgroups.make_job(key, uid, limits)?;
        }
        launch.keeper = Some(cgroups.make_step(key, uid)?);
        launch.argv.push(cgroups.tasks(key));
        Ok(())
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

    async fn clear_or_warn(&self, key: &Key) {
        if let Err(error) = self.clear(key).await {
            tracing::warn!("{error}");
        }
    }

    async fn end_processes(&self, key: &Key) -> Result<()> {
        if let Some(step) = self.get(key).await {
            step.kill(true).await?;
        }
        let Some(cgroups) = &self.cgroups else { return Ok(()) };
        cgroup::remove(&cgroups.tasks(key)).await?;
        if self.sibling_uid(key).await.is_none() { cgroups.remove_job(key).await } else { Ok(()) }
    }

    pub async fn release_all(&self) -> Result<()> {
        let keys = self.records.keys()?;
        for released in futures_util::future::join_all(keys.iter().map(|key| self.release(key))).await {
            released?;
        }
        if let Some(cgroups) = &self.cgroups {
            for dir in [&cgroups.base.join("holder"), &cgroups.base] {
                timeout(KILL_TIMEOUT, cgroup::remove(dir)).await.doing("remove the cgroup folder")??;
            }
        }
        self.records.erase()
    }
}
