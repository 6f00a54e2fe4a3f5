//! Asks systemd for a delegated scope, so that stopping the helper's service kills no job. A scope ends with its last
//! process, and the helper must stay in its own service, so a child that only sleeps holds the scope open.

use crate::error::{Context, Result, failure};
use crate::process::{Process, Stat};
use crate::{cgroup, sys};
use futures_util::StreamExt;
use std::{fs, path::PathBuf, time::Duration};
use zbus::{Connection, OwnedObjectPath, Proxy, Variant};

/// Returns the scope's cgroup folder.
pub async fn start(bus: &Connection) -> Result<PathBuf> {
    let pid = sys::start_sleeper().doing("start the scope's holder")?;
    let holder = Stat::of(pid).map(Process::find).transpose()?.flatten();
    let holder = holder.ok_or("it has exited").doing("start the scope's holder")?;
    let entered = enter(bus, pid).await;
    if entered.is_err() {
        holder.kill();
    }
    entered
}

async fn enter(bus: &Connection, pid: u32) -> Result<PathBuf> {
    let unit = format!("stokehold-steps-{pid}.scope");
    let action = format!("get {unit} from systemd");
    let answer = tokio::time::timeout(Duration::from_secs(60), start_unit(bus, &unit, pid)).await.doing(&action)?;
    let result = answer.doing(&action)?;
    let base = cgroup::of_process(pid)?;
    if result != "done" || !base.ends_with(&unit) {
        return failure(action, format_args!("the result was {result:?}, and the cgroup {}", base.display()));
    }
    // A cgroup can hand controllers down only if no process is in it.
    fs::create_dir(base.join("holder")).doing(&action)?;
    cgroup::write(&base.join("holder"), "cgroup.procs", &pid.to_string())?;
    Ok(base)
}

/// The call only queues a job, so this waits for the job's result.
async fn start_unit(bus: &Connection, unit: &str, pid: u32) -> zbus::Result<String> {
    let path = "/org/freedesktop/systemd1";
    let systemd = Proxy::new(bus, "org.freedesktop.systemd1", path, "org.freedesktop.systemd1.Manager").await?;
    let mut removed = systemd.receive_signal_with_args("JobRemoved", &[(2, unit)]).await?;
    let properties = [
        ("PIDs", Variant::from(vec![pid])),
        ("Delegate", true.into()),
        ("TasksMax", u64::MAX.into()),
        // At shutdown compute stops first, and so does not take the steps' deaths for their own ends.
        ("Before", vec!["snap.stokehold.compute.service"].into()),
        ("OOMPolicy", "continue".into()),
        // `step` outlasts SIGTERM, and would hold a shutdown up for systemd's usual 90 s.
        ("TimeoutStopUSec", 15_000_000_u64.into()),
    ];
    let start = async |properties: &[(&str, Variant<'_>)]| -> zbus::Result<OwnedObjectPath> {
        let other_units: &[(&str, &[(&str, Variant)])] = &[];
        systemd.call("StartTransientUnit", &(unit, "fail", properties, other_units)).await
    };
    // Before version 253, systemd has no OOM policy for scopes, and refuses the property.
    if start(&properties).await.is_err() {
        start(&properties[..4]).await?;
    }
    let signal = removed.next().await.ok_or(zbus::Error::InvalidReply)?;
    let (_id, _job, _unit, result): (u32, OwnedObjectPath, String, String) = signal.body().deserialize()?;
    Ok(result)
}
