//! Asks snapd, through `snapctl`.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::value::RawValue;

use crate::error::{Context, Error};

const RESTART_INTERVAL: Duration = Duration::from_secs(2);

/// What it printed.
pub fn output(command: &mut Command) -> Result<Vec<u8>, Error> {
    let output = command.output().doing("run", Path::new(command.get_program()))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let mut words = vec![command.get_program().to_string_lossy()];
    words.extend(command.get_args().map(|word| word.to_string_lossy()));
    let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    Err(Error::Command { command: words.join(" "), said })
}

/// Every value of `snap set`, as JSON. Asking for known keys alone would let a misspelt one pass.
pub fn values() -> Result<Vec<u8>, Error> {
    // The empty key is the whole document. snapctl takes a lone empty argument for none, so it is given twice.
    let answer = output(Command::new("snapctl").args(["get", "-d", "", ""]))?;
    Ok(under_empty_key(&answer)?.into())
}

/// The object in `{"": {...}}`, untouched, so that `1.10` stays `1.10`. With nothing set, there is none.
fn under_empty_key(answer: &[u8]) -> serde_json::Result<&str> {
    let keys: HashMap<String, &RawValue> = serde_json::from_slice(answer)?;
    match keys.get("").map(|value| value.get()) {
        Some(object) if object.starts_with('{') => Ok(object),
        _ => Ok("{}"),
    }
}

pub fn is_connected(plug: &str) -> bool {
    output(Command::new("snapctl").args(["is-connected", plug])).is_ok()
}

/// In the configure hook, snapd does this after the hook has succeeded, and not at all if it fails.
pub fn control(verb: &[&str], services: &[String]) -> Result<(), Error> {
    if !services.is_empty() {
        output(Command::new("snapctl").args(verb).args(services))?;
    }
    Ok(())
}

/// The table of this snap's services.
pub fn services() -> Result<String, Error> {
    let table = output(Command::new("snapctl").arg("services"))?;
    Ok(String::from_utf8_lossy(&table).into_owned())
}

/// systemd gives up on a service that starts six times in ten seconds, as a script of `snap set`s could make it.
/// `stamp` is a file that the service writes as it starts.
pub fn pace_restart(stamp: &Path) {
    if let Ok(started) = std::fs::metadata(stamp).and_then(|found| found.modified())
        && let Ok(age) = started.elapsed()
    {
        std::thread::sleep(RESTART_INTERVAL.saturating_sub(age));
    }
}

#[cfg(test)]
mod tests {
    use super::under_empty_key;

    #[test]
    fn the_document_is_taken_out_of_the_empty_key() {
        let answer = b"{\n\t\"\": {\"a\": {\"b\": 1.10}}\n}\n";
        assert_eq!(under_empty_key(answer).unwrap(), r#"{"a": {"b": 1.10}}"#);
        for unset in ["{}\n", "{\"\": \"\"}"] {
            assert_eq!(under_empty_key(unset.as_bytes()).unwrap(), "{}");
        }
    }

    #[test]
    fn an_answer_that_is_cut_short_is_not_taken_for_no_settings() {
        assert!(under_empty_key(b"{\"\": {\"a\": 1").is_err());
    }
}
