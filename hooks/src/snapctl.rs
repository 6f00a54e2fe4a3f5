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

/// Every value of `snap set`, as JSON.
pub fn values() -> Result<Vec<u8>, Error> {
    output(Command::new("snapctl").args(["get", "-d"]))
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
