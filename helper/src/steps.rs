//! The table of steps, and the order in which a step's record, folder, cgroup and process come and go.

use std::collections::{BTreeMap, HashMap};
use std::{os::fd::OwnedFd, path::PathBuf, sync::Arc, time::Duration};

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;

use crate::account::{Accounts, Identity};
use crate::cgroup::{self, Cgroups, Limits};
use crate::error::{Context, Error, Result, failure};
use crate::key::{Key, WireKey};
use crate::process::{self, Process, Stat};
use crate::record::{self, Records};
use crate::{folder, sys};

/// How long killed processes get to be gone.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// How long a child gets to reach its exec. Its user can stop it on the way.
const LAUNCH_PATIENCE: Duration = Duration::from_secs(60);

pub type Counters = HashMap<&'static str, u64>;
/// Key, uid, pid, and whether the step process is alive.
pub type Listed = (WireKey, u32, u32, bool);

pub struct Step {
    uid: u32,
    stat: Stat,
    /// Absent if it had gone before this helper started.
    process: Option<Arc<Process>>,
    tasks: Option<PathBuf>,
}

impl Step {
    fn is_alive(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.is_alive())
    }

    pub fn measure(&self) -> Counters {
        let mut counters = self.tasks.as_deref().map(cgroup::measure).unwrap_or_default();
        counters.insert("alive", self.is_alive().into());
        counters
    }

    /// Returns when all is gone, so the caller sets the time limit.
    pub async fn kill(&self, with_step: bool) -> Result<()> {
        if let Some(process) = self.process.as_ref().filter(|process| with_step && process.kill()) {
            // The tasks do not wait for a step that is stuck in the kernel. They are killed again after it has
            // gone, in case it was starting one.
            tokio::join!(process.exited(), self.kill_tasks(process.is_alive() && self.tasks.is_some())).1?;
        }
        self.kill_tasks(self.tasks.is_some() || !self.is_alive()).await
    }

    async fn kill_tasks(&self, now: bool) -> Result<()> {
        match &self.tasks {
            Some(tasks) if now => cgroup::kill(tasks).await?,
            None if now => process::kill_session(self.stat, self.uid).await,
            _ => {}
        }
        Ok(())
    }
}

pub struct Steps {
    pub records: Records,
    pub cgroups: Option<Cgroups>,
    work: PathBuf,
    accounts: Accounts,
    table: Mutex<BTreeMap<Key, Arc<Step>>>,
    /// A lock for each job that has a start or a release under way, under the key of its step 0.
    turns: Mutex<BTreeMap<Key, Arc<Mutex<()>>>>,
}

impl Steps {
    /// Finds the steps of earlier helpers again, and clears away what never started or belongs to another boot.
    pub async fn recover(
        records: Records,
        work: PathBuf,
        cgroups: Option<Cgroups>,
        accounts: Accounts,
    ) -> Result<Self> {
        let (mut table, mut leftovers) = (BTreeMap::new(), record::keys_in(&work)?);
        for key in records.keys()? {
            if let Ok((uid, stat)) = records.read(&key) {
                let tasks = cgroups.as_ref().map(|cgroups| cgroups.tasks(&key)).filter(|tasks| tasks.exists());
                table.insert(key, Arc::new(Step { uid, stat, process: Process::find(stat).map(Arc::new), tasks }));
            } else {
                leftovers.push(key);
            }
        }
        leftovers.retain(|key| !table.contains_key(key));
        let steps = Self { records, cgroups, work, accounts, table: table.into(), turns: Mutex::default() };
        for key in leftovers {
            steps.clear(&key).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        Ok(steps)
    }

    async fn turn(&self, key: &Key) -> OwnedMutexGuard<()> {
        let mut turns = self.turns.lock().await;
        turns.retain(|_, turn| Arc::strong_count(turn) > 1);
        let turn = turns.entry(key.with_step(0)).or_default().clone();
        drop(turns);
        turn.lock_owned().await
    }

    async fn get(&self, key: &Key) -> Option<Arc<Step>> {
        self.table.lock().await.get(key).cloned()
    }

    /// The uid of the job's other steps, if it has any.
    async fn sibling_uid(&self, key: &Key) -> Option<u32> {
        let table = self.table.lock().await;
        table.range(key.with_step(0)..=key.with_step(u32::MAX)).find(|other| other.0 != key).map(|other| other.1.uid)
    }

    /// A step whose start is under way is waited for.
    pub async fn find(&self, key: &Key) -> Result<Arc<Step>> {
        if self.get(key).await.is_none() {
            drop(self.turn(key).await);
        }
        self.get(key).await.ok_or_else(|| Error::UnknownStep(key.clone()))
    }

    pub async fn list(&self, node: &str) -> Vec<Listed> {
        // A daemon that has just restarted should see the starts that its predecessor left under way.
        let busy: Vec<_> = self.turns.lock().await.keys().filter(|key| key.wire().0 == node).cloned().collect();
        let settled = busy.iter().map(|key| async { drop(self.turn(key).await) });
        let _ = timeout(PATIENCE, futures_util::future::join_all(settled)).await;
        let table = self.table.lock().await;
        let on_node = table.iter().filter(|(key, _)| key.wire().0 == node);
        on_node.map(|(key, step)| (key.wire().clone(), step.uid, step.stat.pid, step.is_alive())).collect()
    }

    pub async fn start(
        &self,
        program: &Arc<sys::Program>,
        key: &Key,
        (uid, gid): (u32, u32),
        limits: &Limits,
        description: OwnedFd,
    ) -> Result<u32> {
        let _turn = self.turn(key).await;
        let (started, sibling_uid) = (self.get(key).await, self.sibling_uid(key).await);
        if let Some(owner) = started.as_ref().map(|step| step.uid).or(sibling_uid).filter(|&owner| owner != uid) {
            return Err(Error::User { uid, reason: format!("job {} belongs to uid {owner}", key.job()) });
        }
        if let Some(step) = started {
            return Ok(step.stat.pid);
        }
        let identity = self.accounts.admit(uid, gid).await?;
        let new_job = sibling_uid.is_none().then_some(limits);
        let launched = self.launch(program, key, (uid, identity), new_job, description).await;
        if launched.is_err() {
            self.clear(key).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        launched.inspect(|pid| tracing::info!("started step {key} as uid {uid} and gid {gid}, with pid {pid}"))
    }

    async fn launch(
        &self,
        program: &Arc<sys::Program>,
        key: &Key,
        (uid, identity): (u32, Option<Identity>),
        new_job: Option<&Limits>,
        description: OwnedFd,
    ) -> Result<u32> {
        let record = self.records.begin(key, uid)?;
        let folder = self.work.join(key.to_string());
        folder::make(&folder, identity.as_ref())?;
        if let Some((cgroups, limits)) = self.cgroups.as_ref().zip(new_job) {
            cgroups.make_job(key, uid, limits)?;
        }
        let keeper = self.cgroups.as_ref().map(|cgroups| cgroups.make_step(key, uid)).transpose()?;
        let tasks = self.cgroups.as_ref().map(|cgroups| cgroups.tasks(key));
        let launch = sys::Launch { folder, tasks: tasks.clone(), keeper, identity, record, description };
        let program = program.clone();
        let mut spawning = tokio::task::spawn_blocking(move || program.spawn(&launch));
        let spawned = loop {
            match timeout(LAUNCH_PATIENCE, &mut spawning).await {
                Ok(spawned) => break spawned.doing("start a process")?,
                Err(_) => self.records.read(key).ok().and_then(|(_, stat)| Process::find(stat)).map(|late| late.kill()),
            };
        };
        let pid = spawned.doing("start a process")?;
        let process = Arc::new(Process::open(pid).inspect_err(|_| sys::abandon(pid)).doing("watch a process")?);
        let stat = match self.records.read(key) {
            Ok((_, stat)) => stat,
            Err(error) => {
                process.kill();
                process.exited().await;
                return Err(error);
            }
        };
        let step = Step { uid, stat, process: Some(process.clone()), tasks };
        self.table.lock().await.insert(key.clone(), Arc::new(step));
        tokio::spawn(async move { process.exited().await });
        Ok(pid)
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
            let Some(cgroups) = &self.cgroups else { return Ok(()) };
            cgroup::remove(&cgroups.tasks(key)).await?;
            if self.sibling_uid(key).await.is_none() { cgroups.remove_job(key).await } else { Ok(()) }
        };
        let stuck = |_| failure(format_args!("release step {key}"), "a process of it has not died, 2 s after SIGKILL");
        timeout(PATIENCE, end_processes).await.unwrap_or_else(stuck)?;
        folder::remove(self.work.join(key.to_string())).await;
        self.records.remove(key)?;
        self.table.lock().await.remove(key);
        Ok(())
    }

    pub async fn release_all(self) -> Result<()> {
        let keys: Vec<_> = self.table.lock().await.keys().cloned().collect();
        let released = futures_util::future::join_all(keys.iter().map(|key| self.release(key))).await;
        released.into_iter().collect::<Result<()>>()?;
        if let Some(Cgroups { base, .. }) = &self.cgroups {
            // Without its holder a scope ends, and systemd removes the folder.
            timeout(PATIENCE, cgroup::remove(&base.join("holder"))).await.doing("end the scope")??;
            timeout(PATIENCE, cgroup::remove(base)).await.doing("remove the cgroup folder")??;
        }
        self.records.erase()
    }
}
