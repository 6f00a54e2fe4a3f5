//! Asks snapd, through `snapctl`.

use std::path::Path;
use std::process::Command;

use crate::{Doing, Error};

/// What it printed.
pub fn output(command: &mut Command) -> Result<Vec<u8>, Error> {
    let output = command.output().doing("run", Path::new(command.get_program()))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let words: Vec<_> =
        [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    Err(Error::Command { command: words.join(" "), said: String::from_utf8_lossy(&output.stderr).trim().to_owned() })
}

/// Every value of `snap set`, as JSON. Asking for known keys alone would let a misspelt one pass.
pub fn values() -> Result<Vec<u8>, Error> {
    // The empty key is the whole document. snapctl takes a lone empty argument for none, so it is given twice.
    output(Command::new("snapctl").args(["get", "-d", "", ""])).map(|answer| unwrapped(&answer).to_vec())
}

/// The object in `{"": {...}}`, untouched. With nothing set, there is none.
fn unwrapped(answer: &[u8]) -> &[u8] {
    let inside = answer.trim_ascii().strip_prefix(b"{").and_then(|rest| rest.strip_suffix(b"}")).unwrap_or_default();
    inside.iter().position(|byte| *byte == b'{').map_or(b"{}", |start| inside[start..].trim_ascii())
}

pub fn is_connected(plug: &str) -> bool {
    output(Command::new("snapctl").args(["is-connected", plug])).is_ok()
}

/// In the configure hook, snapd does this after the hook has succeeded, and not at all if it fails.
pub fn order(verb: &[&str], services: &[String]) -> Result<(), Error> {
    if services.is_empty() { Ok(()) } else { output(Command::new("snapctl").args(verb).args(services)).map(drop) }
}

/// The table of this snap's services.
pub fn services() -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&output(Command::new("snapctl").arg("services"))?).into_owned())
}

/// systemd gives up on a service that starts six times in ten seconds, as a script of `snap set`s could make it.
/// `stamp` is a file that the service writes as it starts.
pub fn pace_restart(stamp: &Path) {
    let age = std::fs::metadata(stamp).and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
    std::thread::sleep(age.map(|age| std::time::Duration::from_secs(2).saturating_sub(age)).unwrap_or_default());
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_document_is_taken_out_of_the_empty_key() {
        assert_eq!(super::unwrapped(b"{\n\t\"\": {\"a\": {\"b\": 1.10}}\n}\n"), br#"{"a": {"b": 1.10}}"#);
        for unset in ["{}\n", "{\"\": \"\"}"] {
            assert_eq!(super::unwrapped(unset.as_bytes()), b"{}");
        }
    }
}
