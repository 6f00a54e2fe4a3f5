//! `backup.every`: has a backup made and checked whenever the last is that old.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use config::Backups;
use model::Time;
use tokio::sync::watch;

use super::disk;
use super::live::LiveSettings;
use crate::backup::scheduled::Series;
use crate::error::{Doing, Error};

/// After a failure, unless the interval is shorter.
const RETRY_PAUSE: Duration = Duration::from_secs(600);
/// The wall clock may be set meanwhile, and the disk may fill.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// `state` is the daemon's own folder, `authority` is where it has the CA if it does, and `last` is told of the latest
/// backup.
pub async fn keep_schedule(
    state: PathBuf,
    authority: PathBuf,
    host: String,
    live: Arc<LiveSettings>,
    last: watch::Sender<Option<Time>>,
) {
    let mut changes = live.subscribe();
    let mut failed: Option<(Time, Backups)> = None;
    loop {
        let wanted = changes.borrow_and_update().settings.backups.clone();
        let series =
            Series { folder: wanted.folder.clone().unwrap_or_else(|| state.join("backups")), host: host.clone() };
        let Some(interval) = wanted.interval_seconds.map(u64::from) else {
            live.faults.set("backup", None);
            live.faults.set("backup disk", None);
            last.send_replace(None);
            let _ = changes.changed().await;
            continue;
        };
        let now = transport::now();
        let latest = series.made().into_iter().map(|(time, _)| time).filter(|time| *time <= now).max();
        last.send_replace(latest);
        live.faults.set("backup disk", disk::fault(&series.folder, "its backups"));
        let retry = failed.as_ref().filter(|(_, tried)| *tried == wanted);
        let retry = retry.map(|(at, _)| at.plus_seconds(interval.min(RETRY_PAUSE.as_secs())));
        let replaced = std::fs::metadata(&authority).and_then(|file| file.modified()).ok();
        let replaced = replaced.and_then(|time| jiff::Timestamp::try_from(time).ok());
        let replaced = replaced.map(|time| Time::from_seconds(time.as_second())).filter(|time| *time <= now);
        let due = latest
            .filter(|time| Some(*time) >= replaced)
            .map(|time| time.plus_seconds(interval))
            .max(retry)
            .unwrap_or(now);
        if due > now {
            let _ = tokio::time::timeout(due.since(now).min(LONGEST_SLEEP), changes.changed()).await;
            continue;
        }
        let outcome = make(&state, &series, wanted.keep, &live).await;
        failed = outcome.is_err().then(|| (transport::now(), wanted));
        live.faults.set("backup", outcome.err().map(|error| format!("the last backup failed: {error}")));
    }
}

/// In a process of its own, as checking it loads the whole queue. The settings may have passwords, and so are not in
/// its arguments.
async fn make(state: &Path, series: &Series, keep: usize, live: &LiveSettings) -> Result<(), Error> {
    let mut command = Command::new(std::env::current_exe().doing("find this program")?);
    command.arg("scheduled-backup").arg("--state").arg(state.with_file_name(""));
    command.arg("--folder").arg(&series.folder).arg(format!("--host={}", series.host)).arg(format!("--keep={keep}"));
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let settings = live.own_layers().document(None);
    // Not tokio's child, which is watched by a call that the snap's filter refuses.
    let run = tokio::task::spawn_blocking(move || {
        let mut child = command.spawn()?;
        if let Some(mut input) = child.stdin.take() {
            input.write_all(settings.as_bytes())?;
        }
        child.wait_with_output()
    });
    let output = run.await.unwrap_or_else(|cause| Err(cause.into())).doing("run it")?;
    if output.status.success() {
        tracing::info!("made and checked a backup in {}", series.folder.display());
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().rev().find_map(|line| line.split_once(": error: ")).map(|(_, cause)| cause.to_owned());
    Err(Error::Daemon(cause.unwrap_or_else(|| output.status.to_string()).into()))
}
