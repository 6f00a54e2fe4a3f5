//! The table of steps, and the order in which a step's record, folder, cgroup and process come and go.

use crate::account::{Accounts, Identity};
use crate::cgroup::{self, Cgroups, Counters, Limits};
use crate::error::{Context, Error, Result, failure};
use crate::process::{self, Process, Stat};
use crate::{Options, folder, key::Key, key::WireKey, record::Records, sys::Launch};
use std::{collections::BTreeMap, os::fd::OwnedFd, path::PathBuf, sync::Arc, time::Duration};
use tokio::{sync::Mutex, sync::OwnedMutexGuard, time::timeout};

/// How long killed processes get to be gone.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// Key, uid, pid, and whether the step process is alive.
pub type Listed = (WireKey, u32, u32, bool);

#[derive(Clone, Copy)]
pub enum Purpose {
    Job {
        uid: u32,
        gid: u32,
    },
    /// `step` tries out the node, and takes no orders. So the caller may have it run as an account that jobs may not use.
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
        let kill_tasks = async || if let Some(tasks) = &self.tasks { cgroup::kill(tasks).await } else { Ok(()) };
        if with_step
            && let Some(process) = Process::find(self.stat)?
            && process.kill()
        {
            // Tasks are killed now, in case the step is stuck, and again below, in case it was starting one.
            tokio::join!(process.exited(), kill_tasks()).1?;
        }
        if self.tasks.is_none() && !self.stat.is_alive()? {
            process::kill_session(self.stat, self.uid).await;
        }
        kill_tasks().await
    }
}

pub struct Steps {
    pub records: Records,
    pub cgroups: Option<Cgroups>,
    program: PathBuf,
    unconfine: bool,
    work: PathBuf,
    accounts: Accounts,
    table: Mutex<BTreeMap<Key, Step>>,
    /// A lock for each job that has a start or a release under way, under the key of its step 0.
    turns: Mutex<BTreeMap<Key, Arc<Mutex<()>>>>,
}

impl Steps {
    /// Finds the steps of earlier helpers again, and clears away what never started or belongs to another boot.
    pub async fn recover(options: &Options, records: Records, cgroups: Option<Cgroups>) -> Result<Self> {
        let program = options.step.as_ref().map(std::path::absolute).transpose().doing("find the step program")?;
        let (program, work) = (program.unwrap_or_default(), folder::claim(&options.work, 0o711)?);
        let unconfine = options.listen.is_none() && crate::caller::own_label().is_some_and(|own| own != "unconfined\n");
        let accounts = Accounts::new((!options.allow_system_users).then_some(options.min_uid));
        let (table, turns) = Default::default();
        let steps = Self { records, cgroups, program, unconfine, work, accounts, table, turns };
        for key in steps.records.keys()? {
            let _ = steps.adopt(&key).await;
        }
        for key in [steps.records.keys()?, Key::all_in(&steps.work)?].concat() {
            if steps.get(&key).await.is_none() {
                steps.clear(&key).await.unwrap_or_else(|error| tracing::warn!("{error}"));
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

    async fn turn(&self, key: &Key) -> OwnedMutexGuard<()> {
        self.turns.lock().await.retain(|_, turn| Arc::strong_count(turn) > 1);
        let turn = self.turns.lock().await.entry(key.with_step(0)).or_default().clone();
        turn.lock_owned().await
    }

    async fn get(&self, key: &Key) -> Option<Step> {
        self.table.lock().await.get(key).cloned()
    }

    /// The uid of the job's other steps, if it has any.
    async fn sibling_uid(&self, key: &Key) -> Option<u32> {
        let table = self.table.lock().await;
        table.range(key.with_step(0)..=key.with_step(u32::MAX)).find(|other| other.0 != key).map(|other| other.1.uid)
    }

    /// Waits for a start that is under way.
    pub async fn find(&self, key: &Key) -> Result<Step> {
        let _turn = if self.get(key).await.is_none() { Some(self.turn(key).await) } else { None };
        self.get(key).await.ok_or_else(|| Error::UnknownStep(key.clone()))
    }

    /// Waits a little for starts under way, which the predecessor of a restarted daemon may have asked for.
    pub async fn list(&self, node: &str) -> Vec<Listed> {
        let busy: Vec<_> = self.turns.lock().await.keys().filter(|key| key.wire().0 == node).cloned().collect();
        let settled = busy.iter().map(|key| async { drop(self.turn(key).await) });
        let _ = timeout(PATIENCE, futures_util::future::join_all(settled)).await;
        let listed = |(key, step): (&Key, &Step)| {
            let may_be_alive = step.stat.is_alive().unwrap_or(true);
            (key.wire().clone(), step.uid, step.stat.pid, may_be_alive)
        };
        self.table.lock().await.iter().filter(|(key, _)| key.wire().0 == node).map(listed).collect()
    }

    pub async fn is_empty(&self) -> bool {
        self.table.lock().await.is_empty()
    }

    pub async fn start(&self, key: &Key, purpose: Purpose, limits: &Limits, description: OwnedFd) -> Result<u32> {
        let _turn = self.turn(key).await;
        let (uid, gid) = match purpose {
            Purpose::Job { uid, gid } => (uid, gid),
            Purpose::Trial => self.accounts.for_trials(),
        };
        let (started, sibling_uid) = (self.get(key).await, self.sibling_uid(key).await);
        if let Some(owner) = started.as_ref().map(|step| step.uid).or(sibling_uid).filter(|&owner| owner != uid) {
            return Err(Error::User { uid, reason: format!("job {} belongs to uid {owner}", key.job()) });
        } else if let Some(step) = started {
            return Ok(step.stat.pid);
        }
        let (identity, flag) = match purpose {
            Purpose::Job { .. } => (self.accounts.admit(uid, gid).await?, None),
            Purpose::Trial => (Identity::without_groups(uid, gid), Some("--trial".into())),
        };
        let launch = async {
            let (record, folder) = (self.records.begin(key, uid)?, self.work.join(key.to_string()));
            folder::make(&folder, identity.as_ref())?;
            let (cgroups, new_job) = (self.cgroups.as_ref(), sibling_uid.is_none().then_some(limits));
            let keeper = cgroups.map(|cgroups| cgroups.make_step(key, uid, new_job)).transpose()?;
            let words = [Some(self.program.clone()), flag, Some(folder), cgroups.map(|all| all.tasks(key))];
            let argv = words.into_iter().flatten().collect();
            let launch = Launch { argv, keeper, identity, record, description, unconfine: self.unconfine };
            let mut spawning = tokio::task::spawn_blocking(move || launch.spawn());
            loop {
                // A user can stop the child before its exec, and must not hold the job that way for ever.
                if let Ok(spawned) = timeout(Duration::from_secs(60), &mut spawning).await {
                    break spawned.doing("start a process")?.doing("start a process")?;
                }
                if let Ok(Some(late)) = self.records.read(key).and_then(|(_, stat)| Process::find(stat)) {
                    late.kill();
                }
            }
            self.adopt(key).await
        };
        let launched = launch.await;
        if launched.is_err() {
            self.clear(key).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        launched.inspect(|pid| tracing::info!("started step {key} as uid {uid} and gid {gid}, with pid {pid}"))
    }

    pub async fn release(&self, key: &Key) -> Result<()> {
        let _turn = self.turn(key).await;
        if self.get(key).await.is_some() { self.clear(key).await } else { Ok(()) }
    }

    /// Removes whatever exists of a step. If a process will not die, the step stays listed, to be released again.
    async fn clear(&self, key: &Key) -> Result<()> {
        let end_processes = async {
            if let Some(step) = self.get(key).await {
                step.kill(true).await?;
            }
            let is_last = self.sibling_uid(key).await.is_none();
            if let Some(cgroups) = &self.cgroups { cgroups.remove_step(key, is_last).await } else { Ok(()) }
        };
        let stuck = |_| failure(format_args!("release step {key}"), "a process of it has not died, 2 s after SIGKILL");
        timeout(PATIENCE, end_processes).await.unwrap_or_else(stuck)?;
        folder::remove(self.work.join(key.to_string())).await;
        self.table.lock().await.remove(key);
        self.records.remove(key)
    }

    pub async fn release_all(&self) -> Result<()> {
        let keys = self.records.keys()?;
        let released = futures_util::future::join_all(keys.iter().map(|key| self.release(key))).await;
        released.into_iter().collect::<Result<()>>()?;
        for dir in self.cgroups.iter().flat_map(|cgroups| [cgroups.base.join("holder"), cgroups.base.clone()]) {
            timeout(PATIENCE, cgroup::remove(&dir)).await.doing("remove the cgroup folder")??;
        }
        self.records.erase()
    }
}
