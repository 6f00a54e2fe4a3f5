//! Whom site programs run as. It is read from `/etc/passwd` each time and never asked of NSS, which could hang.

use model::{Gid, Uid};
use nix::unistd::{getegid, geteuid};

/// The default on a host that has it.
const DEFAULT_ACCOUNT: &str = "stokehold-site";
const NOBODY: u32 = 65534;

/// A `site.user` that programs cannot run as.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AccountError {
    #[error("site.user: /etc/passwd has no `{user}`; give an account of another source as UID:GID")]
    Unknown { user: String },
    #[error("site.user: `{user}` is root, or in root's group")]
    Root { user: String },
}

pub fn find(user: Option<&str>) -> Result<(Uid, Gid), AccountError> {
    if user.is_none() && !geteuid().is_root() {
        return Ok((Uid(geteuid().as_raw()), Gid(getegid().as_raw())));
    }
    find_in(&String::from_utf8_lossy(&std::fs::read("/etc/passwd").unwrap_or_default()), user)
}

fn find_in(passwd: &str, user: Option<&str>) -> Result<(Uid, Gid), AccountError> {
    let ids = |uid: &str, gid: &str| Some((Uid(uid.parse().ok()?), Gid(gid.parse().ok()?)));
    let listed = |wanted: &str| {
        passwd.lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
            [name, _, uid, gid, ..] if name == wanted || uid == wanted => ids(uid, gid),
            _ => None,
        })
    };
    let found = match user {
        None => Some(listed(DEFAULT_ACCOUNT).unwrap_or((Uid(NOBODY), Gid(NOBODY)))),
        Some(user) => match user.split_once(':') {
            Some((uid, gid)) => ids(uid, gid),
            None => listed(user),
        },
    };
    let user = user.unwrap_or(DEFAULT_ACCOUNT);
    match found {
        None => Err(AccountError::Unknown { user: user.into() }),
        Some((Uid::ROOT, _) | (_, Gid(0))) => Err(AccountError::Root { user: user.into() }),
        Some(ids) => Ok(ids),
    }
}

/// To follow the helper's refusal.
pub fn advice(uid: Uid) -> String {
    if uid.0 == NOBODY { format!("; add the account {DEFAULT_ACCOUNT}, or set site.user") } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWD: &str = "root:x:0:0::/:\ntoor:x:0:5::/:\nwheel:x:7:0::/:\nsite:x:1200:1300::/:\n";

    #[test]
    fn the_account_is_named_or_numbered_and_is_never_root() {
        for user in ["site", "1200", "1200:1300"] {
            assert_eq!(find_in(PASSWD, Some(user)), Ok((Uid(1200), Gid(1300))));
        }
        for user in ["root", "toor", "wheel", "0", "5:0", "absent"] {
            assert!(find_in(PASSWD, Some(user)).unwrap_err().to_string().contains(user));
        }
        assert_eq!(find_in(PASSWD, None), Ok((Uid(NOBODY), Gid(NOBODY))));
        assert_eq!(find_in("stokehold-site:x:1001:1002::/:", None), Ok((Uid(1001), Gid(1002))));
    }
}
