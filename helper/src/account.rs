//! Decides whether a step may run as a user, and takes that user's groups from the host's NSS.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::unistd::{User, geteuid, getgrouplist};
use tokio::sync::{Mutex, OnceCell};

use crate::error::{Context, Error, Result};

const REMEMBERED_FOR: Duration = Duration::from_secs(5);
const NOBODY: u32 = 65534;

pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// When a user was looked up, and the groups. Launches that arrive together share one look-up.
type LookUp = (Instant, Arc<OnceCell<Vec<u32>>>);

pub struct Accounts {
    /// Absent where system users are allowed.
    min_uid: Option<u32>,
    recent: Mutex<HashMap<u32, LookUp>>,
}

impl Accounts {
    pub fn new(min_uid: Option<u32>) -> Self {
        Self { min_uid, recent: Mutex::default() }
    }

    /// The ids that the child must take: none where the helper is not root.
    pub async fn admit(&self, uid: u32, gid: u32) -> Result<Option<Identity>> {
        let refuse = |reason| Err(Error::User { uid, reason });
        let own = geteuid();
        if !own.is_root() {
            return if uid == own.as_raw() {
                Ok(None)
            } else {
                refuse(format!("it serves only uid {own}, who started it"))
            };
        }
        // To setresuid and setresgid, the highest number means "leave it as it is".
        if uid == u32::MAX || gid == u32::MAX {
            return refuse(format!("{} is not an id", u32::MAX));
        }
        if let Some(min) = self.min_uid.filter(|&min| uid < min || uid == 0 || uid == NOBODY) {
            return refuse(format!("root, nobody and uids below {min} may run jobs only if it allows system users"));
        }
        let look_up = {
            let mut recent = self.recent.lock().await;
            recent.retain(|_, (since, _)| since.elapsed() < REMEMBERED_FOR);
            recent.entry(uid).or_insert_with(|| (Instant::now(), Arc::default())).1.clone()
        };
        let ask = || async { tokio::task::spawn_blocking(move || groups_of(uid)).await.doing("look up a user")? };
        let groups = look_up.get_or_try_init(ask).await?;
        if !groups.contains(&gid) {
            return refuse(format!("on this host that user is not in group {gid}"));
        }
        Ok(Some(Identity { uid, gid, groups: groups.clone() }))
    }
}

fn groups_of(uid: u32) -> Result<Vec<u32>> {
    let action = format!("look up uid {uid}");
    let Some(user) = User::from_uid(uid.into()).doing(&action)? else {
        return Err(Error::User { uid, reason: "this host knows no such user".into() });
    };
    let groups = getgrouplist(&CString::new(user.name).doing(&action)?, user.gid).doing(&action)?;
    Ok(groups.into_iter().map(u32::from).collect())
}
