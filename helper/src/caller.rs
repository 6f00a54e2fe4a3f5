//! Tells whether a caller on the system bus is the confined compute daemon. The bus lets every user call.

use crate::error::{Error, Result};
use crate::process;
use std::fmt::Display;
use zbus::{Connection, fdo::DBusProxy, names::UniqueName};

const LABEL: &str = "snap.stokehold.compute (enforce)";
const UNIT: &str = "/system.slice/snap.stokehold.compute.service";

/// The best evidence that the host gives of what a process is.
pub enum Evidence {
    Label(String),
    Cgroups(String),
}

pub async fn check(bus: &Connection, sender: &UniqueName<'_>) -> Result<()> {
    let unknown = |error: &dyn Display| Error::Caller(format!("cannot tell who {sender} is: {error}"));
    let proxy = DBusProxy::new(bus).await.map_err(|error| unknown(&error))?;
    let caller = proxy.get_connection_credentials(sender.clone().into()).await.map_err(|error| unknown(&error))?;
    let pid = caller.process_id().ok_or_else(|| unknown(&"the bus gave no pid"))?;
    // Without AppArmor, a label from the bus is another security module's.
    let has_apparmor = own_label().is_some();
    let evidence = match (has_apparmor, caller.linux_security_label(), caller.process_fd()) {
        (true, Some(label), _) => Evidence::Label(String::from_utf8_lossy(label).into()),
        (true, None, Some(_)) => Evidence::Label(process::read(pid, "attr/apparmor/current")),
        _ => Evidence::Cgroups(process::read(pid, "cgroup")),
    };
    // If the caller still lives, its pid cannot have passed to another process before it was read.
    if caller.process_fd().is_some_and(process::has_exited) {
        return Err(unknown(&"it has exited"));
    }
    let uid = caller.unix_user_id().ok_or_else(|| unknown(&"the bus gave no uid"))?;
    judge(uid, &evidence).map_err(|reason| Error::Caller(format!("process {pid} {reason}")))
}

pub fn judge(uid: u32, evidence: &Evidence) -> std::result::Result<(), String> {
    let in_unit = |line: &str| line.strip_prefix("0::") == Some(UNIT);
    match evidence {
        _ if uid != 0 => Err(format!("has uid {uid}")),
        Evidence::Label(label) if label.trim_end_matches(['\0', '\n']) != LABEL => Err(format!("is {label:?}")),
        Evidence::Cgroups(cgroups) if !cgroups.lines().any(in_unit) => Err(format!("is not in {UNIT}")),
        _ => Ok(()),
    }
}

pub fn own_label() -> Option<String> {
    std::fs::read_to_string("/proc/self/attr/apparmor/current").ok()
}
