//! The helper's snap: the commands under `/usr/local`, and the helper's own settings.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use config::helper::Settings;

use crate::environment::{called_as, snap_folder};
use crate::error::{Context, Error};
use crate::installed::InstalledFiles;
use crate::{file, snapctl};

/// The records of running steps, which must not outlive a boot.
const RUN: &str = "/run/stokehold-helper";
/// snapd keeps this through a refresh, a revert and a restore of the strict snap, and deletes it when that is removed.
const DAEMONS: &str = "/var/snap/stokehold";

pub fn main() -> ExitCode {
    let verb = match std::env::args_os().nth(1) {
        Some(verb) => verb.to_string_lossy().into_owned(),
        None => called_as(),
    };
    let run = match verb.as_str() {
        "install" | "post-refresh" => Snap::install_commands,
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
    if let Err(error) = Snap::find().and_then(|snap| run(&snap)) {
        say(error);
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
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

    fn installed_files(&self) -> Result<InstalledFiles, Error> {
        InstalledFiles::open(Path::new("/usr/local"), &self.common.join("copies"))
    }

    fn install_commands(&self) -> Result<(), Error> {
        let mut list = String::new();
        for foreign in self.installed_files()?.install(&self.files.join("local"))? {
            say(format_args!("{} is not this snap's, so it is left as it is", foreign.display()));
            list += &format!("{}\n", foreign.display());
        }
        file::replace(&self.common.join(config::helper::FOREIGN), 0o644, list.as_bytes())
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
            snapctl::control(&["restart"], &["stokehold-helper.helper".into()])?;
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
        // The commands go even if a step would not.
        self.installed_files()?.remove_all()?;
        released.map(drop)
    }

    fn serve(&self) -> Result<(), Error> {
        // `snap revert` runs neither of the hooks that copy.
        if let Err(error) = self.install_commands() {
            say(error);
        }
        let settings = self.settings()?;
        let mut helper = self.helper();
        helper.arg("--step").arg(self.files.join("bin/stokehold-step"));
        helper.args(["--daemons", DAEMONS]);
        helper.arg("--min-uid").arg(settings.min_uid.to_string()).env("STOKEHOLD_LOG", settings.log_level);
        if settings.allow_system_users {
            helper.arg("--allow-system-users");
        }
        Err(helper.exec()).doing("run", Path::new(helper.get_program()))
    }
}
