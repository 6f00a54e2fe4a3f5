//! Decides whether a step may run as a user, and takes that user's groups from the host's NSS.

use crate::error::{Context, Error, Result};
use nix::unistd::{User, getgrouplist};
use rustix::process::{Gid, Uid, getegid, geteuid};
use std::time::{Duration, Instant};
use std::{collections::HashMap, ffi::CString, sync::Arc};
use tokio::sync::{Mutex, OnceCell};

const NOBODY: u32 = 65534;

/// The ids of a child. Only a helper that is root changes them.
#[derive(Clone, PartialEq)]
pub struct Identity {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

/// Launches that arrive together share one look-up of a user's groups.
type LookUp = Arc<OnceCell<Vec<Gid>>>;

pub struct Accounts {
    pub min_uid: Option<u32>, // Absent where system users are allowed.
    pub recent: Mutex<HashMap<u32, (Instant, LookUp)>>,
}

impl Accounts {
    /// Ids that no user can interfere with. Where root may run jobs, its own may be the only ones that can start.
    pub fn for_trials(&self) -> Identity {
        let nobody = Identity { uid: Uid::from_raw(NOBODY), gid: Gid::from_raw(NOBODY), groups: Vec::new() };
        if geteuid().is_root() && self.min_uid.is_some() { nobody } else { own_identity() }
    }

    pub async fn admit(&self, uid: u32, gid: u32) -> Result<Identity> {
        let refuse = |reason| Err(Error::User { uid, reason });
        let own = geteuid().as_raw();
        if own != 0 {
            return if uid == own { Ok(own_identity()) } else { refuse(format!("it serves only uid {own}")) };
        }
        if uid == u32::MAX || gid == u32::MAX {
            return refuse(format!("to the kernel, the id {} means \"leave it as it is\"", u32::MAX));
        }
        if let Some(min) = self.min_uid.filter(|&min| uid < min || uid == 0 || uid == NOBODY) {
            return Err(Error::SystemUser { uid, min });
        }
        let look_up = self.recent_look_up(uid).await;
        let ask = async || tokio::task::spawn_blocking(move || groups_of(uid)).await.doing("look up a user")?;
        let groups = look_up.get_or_try_init(ask).await?;
        if !groups.contains(&Gid::from_raw(gid)) {
            return refuse(format!("on this host that user is not in group {gid}"));
        }
        Ok(Identity { uid: Uid::from_raw(uid), gid: Gid::from_raw(gid), groups: groups.clone() })
    }

    async fn recent_look_up(&self, uid: u32) -> LookUp {
        let mut recent = self.recent.lock().await;
        recent.retain(|_, (began, _)| began.elapsed() < Duration::from_secs(5));
        let (_, look_up) = recent.entry(uid).or_insert((Instant::now(), LookUp::default()));
        look_up.clone()
    }
}

fn own_identity() -> Identity {
    Identity { uid: geteuid(), gid: getegid(), groups: Vec::new() }
}

fn groups_of(uid: u32) -> Result<Vec<Gid>> {
    let user = User::from_uid(uid.into()).doing(format_args!("look up uid {uid}"))?;
    let user = user.ok_or(Error::User { uid, reason: "this host knows no such user".into() })?;
    let groups = getgrouplist(&CString::new(user.name).doing("use a name")?, user.gid).doing("look up groups")?;
    Ok(groups.into_iter().map(|gid| Gid::from_raw_unchecked(gid.into())).collect())
}
