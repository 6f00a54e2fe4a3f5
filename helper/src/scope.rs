//! Asks systemd for a delegated scope, so that stopping the helper's service kills no job.
//!
//! A scope ends with its last process, and the helper must stay in its own service. So a child that does nothing but
//! sleep holds the scope open.

use std::{fs, path::PathBuf, time::Duration};

use futures_util::StreamExt;
use zbus::{Connection, OwnedObjectPath, Proxy, Variant};

use crate::error::{Context, Result, failure};
use crate::{cgroup, process::Process, sys};

/// Returns the scope's cgroup folder.
pub async fn start(bus: &Connection) -> Result<PathBuf> {
    let pid = sys::start_sleeper().doing("start the scope's holder")?;
    let holder = Process::open(pid).doing("watch the scope's holder")?;
    let scope = enter(bus, pid).await;
    if scope.is_err() {
        holder.kill();
    }
    tokio::spawn(async move { holder.exited().await });
    scope
}

async fn enter(bus: &Connection, pid: u32) -> Result<PathBuf> {
    let unit = format!("stokehold-steps-{pid}.scope");
    let action = format!("get {unit} from systemd");
    let result = tokio::time::timeout(Duration::from_secs(60), ask(bus, &unit, pid)).await.doing(&action)?;
    let (result, base) = (result.doing(&action)?, cgroup::of_process(&pid.to_string())?);
    if result != "done" || !base.ends_with(&unit) {
        return failure(action, format_args!("the result was {result:?}, and the cgroup {}", base.display()));
    }
    // A cgroup can hand controllers down only if no process is in it.
    fs::create_dir(base.join("holder")).doing(&action)?;
    cgroup::write(&base.join("holder"), "cgroup.procs", &pid.to_string())?;
    Ok(base)
}

/// The call only queues a job, so this waits for the job's result.
async fn ask(bus: &Connection, unit: &str, pid: u32) -> zbus::Result<String> {
    let (name, path) = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1");
    let systemd = Proxy::new(bus, name, path, "org.freedesktop.systemd1.Manager").await?;
    let mut removed = systemd.receive_signal_with_args("JobRemoved", &[(2, unit)]).await?;
    let properties = [
        ("Description", Variant::from("Stokehold's job steps")),
        ("PIDs", vec![pid].into()),
        ("Delegate", true.into()),
        ("TasksMax", u64::MAX.into()),
        ("OOMPolicy", "continue".into()),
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
    Ok(signal.body().deserialize::<(u32, OwnedObjectPath, String, String)>()?.3)
}
