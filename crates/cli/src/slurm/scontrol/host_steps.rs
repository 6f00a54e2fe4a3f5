//! The steps that run on this host, with their processes, as `/proc` shows them. No daemon is asked.
//!
//! The helper starts each `step` with a folder named `NODE.JOB.ATTEMPT.STEP`, and a `step` adopts its tasks' orphans,
//! so a step's processes are its descendants. A `step` that has been passed on to another job has that job's name only
//! in its tasks' cgroup.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use model::environment::Environment;
use model::{JobId, StepId, Text};

const STEP_PROGRAM: &str = "stokehold-step";

pub struct HostStep {
    pub node: String,
    pub job: JobId,
    pub step: StepId,
    /// Of `step` itself.
    pub pid: u32,
    /// Parents before their children.
    pub processes: Vec<u32>,
}

/// By job and step.
pub fn all() -> io::Result<Vec<HostStep>> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    let mut pids = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let Some(pid) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let Some(parent) = parent_of(pid) else { continue };
        children.entry(parent).or_default().push(pid);
        pids.push(pid);
    }
    let mut steps = Vec::from_iter(pids.into_iter().filter_map(|pid| step_of(pid, children.get(&pid)?)));
    for step in &mut steps {
        let mut found = vec![step.pid];
        let mut next = 0;
        while let Some(parent) = found.get(next) {
            found.extend(children.remove(parent).unwrap_or_default());
            next += 1;
        }
        step.processes = found.split_off(1);
    }
    // Between its fork and its exec, a task looks like its `step`.
    let descendants: Vec<u32> = steps.iter().flat_map(|step| step.processes.clone()).collect();
    steps.retain(|step| !descendants.contains(&step.pid));
    steps.sort_by_key(|step| (step.job, step.step, step.pid));
    Ok(steps)
}

/// The local and the global id of a process that is a task itself. Only its owner and root can tell.
pub fn task_ids(pid: u32) -> Option<[Text; 2]> {
    let environment = Environment::from_bytes(&fs::read(format!("/proc/{pid}/environ")).ok()?);
    let is_task = environment.get("SLURM_TASK_PID")?.to_string().parse() == Ok(pid);
    is_task.then_some([environment.get("SLURM_LOCALID")?.clone(), environment.get("SLURM_PROCID")?.clone()])
}

/// Nothing for a process that has ended.
fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before it may hold anything.
    let after_name = &stat[stat.iter().rposition(|byte| *byte == b')')? + 1..];
    let mut fields = std::str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    fields.next().filter(|state| *state != "Z")?;
    fields.next()?.parse().ok()
}

fn step_of(pid: u32, children: &[u32]) -> Option<HostStep> {
    let command = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let mut words = command.split(|byte| *byte == 0).map(Text::from);
    words.next().filter(|program| program.as_path().ends_with(STEP_PROGRAM))?;
    let first_folder = words.next()?;
    let names = children.iter().filter_map(|child| cgroup_name(*child));
    let mut folders = names.map(|name| first_folder.as_path().with_file_name(name));
    let folder = folders.find(|folder| folder.exists()).unwrap_or_else(|| first_folder.as_path().into());
    let mut parts = folder.file_name()?.to_str()?.rsplitn(4, '.');
    let step = StepId(parts.next()?.parse().ok()?);
    let job = JobId(parts.nth(1)?.parse().ok()?);
    // The site's programs run under names that no node can have.
    let node = parts.next().filter(|node| !node.starts_with('-'))?.to_owned();
    is_from_helper(&folder, pid).ok()?.then_some(HostStep { node, job, step, pid, processes: Vec::new() })
}

fn cgroup_name(pid: u32) -> Option<String> {
    let cgroups = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let (_, name) = cgroups.lines().find(|line| line.starts_with("0::"))?.rsplit_once("/tasks/")?;
    Some(name.to_owned())
}

/// Anybody can give a process that name, but only the helper, or the asker's own dev cluster, such a folder.
fn is_from_helper(folder: &Path, pid: u32) -> io::Result<bool> {
    let parent = folder.parent().unwrap_or(folder).metadata()?;
    let is_trusted = [0, rustix::process::geteuid().as_raw()].contains(&parent.uid()) && parent.mode() & 0o022 == 0;
    Ok(is_trusted && folder.symlink_metadata()?.uid() == fs::metadata(format!("/proc/{pid}"))?.uid())
}
