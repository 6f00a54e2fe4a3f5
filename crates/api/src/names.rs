//! Users' and groups' names, from the host's NSS. The daemons know only numbers.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use model::{Gid, Text, Uid};
use nix::unistd::{self, Group, User};

/// The user that this process runs as, and that the cluster takes its requests to come from.
pub fn me() -> Uid {
    Uid(unistd::getuid().as_raw())
}

/// The name, or the number if there is none. Each is looked up once, and kept until the process ends.
pub fn user_name(uid: Uid) -> &'static str {
    static KNOWN: Known = Mutex::new(BTreeMap::new());
    remembered(&KNOWN, uid.0, || Some(User::from_uid(uid.0.into()).ok()??.name))
}

/// A copy of [`user_name`].
pub fn user(uid: Uid) -> String {
    user_name(uid).to_owned()
}

/// As [`user`].
pub fn group(gid: Gid) -> String {
    static KNOWN: Known = Mutex::new(BTreeMap::new());
    remembered(&KNOWN, gid.0, || Some(Group::from_gid(gid.0.into()).ok()??.name)).to_owned()
}

type Known = Mutex<BTreeMap<u32, &'static str>>;

fn remembered(known: &Known, id: u32, look_up: impl FnOnce() -> Option<String>) -> &'static str {
    let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
    known
        .entry(id)
        .or_insert_with(|| look_up().map_or_else(|| id.to_string(), |name| Text::from(name).to_string()).leak())
}
