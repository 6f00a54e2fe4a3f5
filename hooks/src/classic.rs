//! The helper's snap: the commands under `/usr/local`, and the helper's own settings.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use config::helper::Settings;

use crate::copies::Copies;
use crate::{Doing, Error, file, snap_folder, snapctl};

/// The records of running steps, which must not outlive a boot.
const RUN: &str = "/run/stokehold-helper";
/// snapd keeps this through a refresh, a revert and a restore of the strict snap, and deletes it when that is removed.
const DAEMONS: &str = "/var/snap/stokehold";

pub fn main() -> ExitCode {
    let verb = std::env::args_os().nth(1).map_or_else(crate::called_as, |verb| verb.to_string_lossy().into_owned());
    let run = match verb.as_str() {
        "install" | "post-refresh" => Snap::copy,
        "configure" => Snap::configure,
        "remove" => Snap::remove,
        "service" => Snap::serve,
        _ => {
            say(
                "this is the snap stokehold-helper's install, post-refresh, configure and remove hook, and its service",
            );
            return ExitCode::from(2);
        }
    };
    Snap::find()
        .and_then(|snap| run(&snap))
        .inspect_err(|error| say(error))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn say(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

struct Snap {
    files: PathBuf,
    common: PathBuf,
}

impl Snap {
    fn find() -> Result<Self, Error> {
        Ok(Self { files: snap_folder("SNAP")?, common: snap_folder("SNAP_COMMON")? })
    }

    fn copies(&self) -> Result<Copies, Error> {
        Copies::open(Path::new("/usr/local"), &self.common.join("copies"))
    }

    fn copy(&self) -> Result<(), Error> {
        let foreign = self.copies()?.update(Some(&self.files.join("local")))?;
        let lines: Vec<String> = foreign.iter().map(|path| format!("{}\n", path.display())).collect();
        lines
            .iter()
            .for_each(|path| say(format_args!("{} is not this snap's, so it is left as it is", path.trim_end())));
        file::replace(&self.common.join(config::helper::FOREIGN), 0o644, lines.concat().as_bytes())
    }

    fn values_path(&self) -> PathBuf {
        self.common.join("snap-set.json")
    }

    fn settings(&self) -> Result<Settings, Error> {
        let path = self.values_path();
        let values = if path.exists() { std::fs::read(&path).doing("read", &path)? } else { Vec::new() };
        Ok(Settings::read(&values)?)
    }

    fn configure(&self) -> Result<(), Error> {
        let values = snapctl::values()?;
        let settings = Settings::read(&values)?;
        if !self.settings().is_ok_and(|old| old == settings) {
            snapctl::pace_restart(&self.common.join(config::helper::FOREIGN));
            snapctl::order(&["restart"], &["stokehold-helper.helper".into()])?;
        }
        file::replace(&self.values_path(), 0o600, &values[..])
    }

    fn helper(&self) -> Command {
        let mut command = Command::new(self.files.join("bin/stokehold-helper"));
        command.args(["--run", RUN, "--work"]).arg(self.common.join("work"));
        command
    }

    /// Nothing could limit, account for or end a job after this, so none is left running.
    fn remove(&self) -> Result<(), Error> {
        let released = snapctl::output(self.helper().arg("--release-all"));
        let _ = std::fs::remove_dir(RUN);
        self.copies()?.update(None).and(released).map(drop)
    }

    fn serve(&self) -> Result<(), Error> {
        // `snap revert` runs neither of the hooks that copy.
        self.copy().unwrap_or_else(say);
        let (settings, mut helper) = (self.settings()?, self.helper());
        helper.arg("--step").arg(self.files.join("bin/stokehold-step"));
        helper.args(["--daemons", DAEMONS]);
        helper.arg("--min-uid").arg(settings.min_uid.to_string()).env("STOKEHOLD_LOG", settings.log_level);
        helper.args(settings.allow_system_users.then_some("--allow-system-users"));
        Err(helper.exec()).doing("run", Path::new(helper.get_program()))
    }
}
