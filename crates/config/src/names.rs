//! Users and groups by name. They become numbers on the host where they are written, as the daemons know no others.

use model::ParseError;
use nix::unistd::{Group, User};

use crate::schema::Kind;
use crate::value;

const USER: &str = "a uid, or a user that this host knows. The snap's hook sees only /etc/passwd, and `stokehold \
                    config set` every source";
const GROUP: &str = "a gid, or a group that this host knows. The snap's hook sees only /etc/group, and `stokehold \
                     config set` every source";

/// A value of any other kind stays as it is.
pub fn to_numbers(kind: Kind, text: &str) -> Result<String, ParseError> {
    let number = |name: &str| match kind {
        Kind::Users => User::from_name(name).ok().flatten().map(|user| user.uid.as_raw()).ok_or(USER),
        _ => Group::from_name(name).ok().flatten().map(|group| group.gid.as_raw()).ok_or(GROUP),
    };
    let is_name = |item: &str| {
        let is_word = ["all", "none"].iter().any(|word| item.eq_ignore_ascii_case(word));
        !is_word && !item.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_')
    };
    if !matches!(kind, Kind::Users | Kind::Groups) || !value::items(text).any(is_name) {
        return Ok(text.to_owned());
    }
    let mut items = Vec::new();
    for item in value::items(text) {
        if is_name(item) {
            items.push(number(item).map_err(|expected| ParseError::malformed(item, expected))?.to_string());
        } else {
            items.push(item.to_owned());
        }
    }
    Ok(items.join(","))
}
