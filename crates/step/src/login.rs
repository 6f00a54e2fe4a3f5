//! The environment of a fresh login, for jobs that do not take their submitter's.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use ipc::watch::Watch;
use model::environment::Environment;
use model::{Signal, Text};
use nix::unistd::{User, getuid};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::program::{DEFAULT_PATH, c_string};
use crate::sys;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Separates the variables from whatever the start-up files print.
const MARK: &str = "-stokehold-environment-";
/// Of what a profile prints, with the environment after it.
const OUTPUT_BYTES: u64 = 32 << 20;

pub struct Login<'a> {
    pub user_name: &'a Text,
    pub scratch: &'a Path,
    pub cgroup: Option<BorrowedFd<'a>>,
    pub gateway_socket: &'a Path,
}

impl Login<'_> {
    /// With a warning if the shell did not answer, and only the basic variables are there.
    pub fn environment(&self) -> (Environment, Option<String>) {
        let account = User::from_uid(getuid()).ok().flatten();
        let shell = account.as_ref().map(|account| account.shell.as_path()).filter(|shell| shell.is_absolute());
        let shell = shell.unwrap_or(Path::new("/bin/sh"));
        let mut basic = Environment::default();
        basic.set("HOME", account.as_ref().map_or(Path::new("/"), |account| &account.dir));
        basic.set("USER", self.user_name.clone());
        basic.set("LOGNAME", self.user_name.clone());
        basic.set("SHELL", shell);
        basic.set("PATH", DEFAULT_PATH);

        let answer = self.ask(shell, &basic);
        let warning = answer.is_none().then(|| {
            let shell = Text::from(shell);
            let seconds = TIMEOUT.as_secs();
            format!(
                "the login shell {shell} gave no environment within {seconds} s, so only the basic variables are set"
            )
        });
        let mut environment = answer.unwrap_or_default();
        environment.lay_over(basic);
        for name in ["_", "SHLVL", "OLDPWD"] {
            environment.remove(name);
        }
        add_commands(self.gateway_socket, &mut environment);
        (environment, warning)
    }

    /// The answer goes to a file, since an agent started by the profile would hold a pipe open.
    fn ask(&self, shell: &Path, basic: &Environment) -> Option<Environment> {
        let path = self.scratch.join("login-environment");
        let answer = File::create(&path).ok()?;
        let null = File::options().read(true).write(true).open("/dev/null").ok()?;
        let program = c_string(shell.as_os_str().as_bytes());
        // A leading dash asks for a login in every shell, where csh takes -l only by itself.
        let name = [b"-", shell.file_name()?.as_bytes()].concat();
        let argv = [&name, &b"-c"[..], format!("/bin/echo {MARK}; exec /usr/bin/env -0").as_bytes()].map(c_string);
        let variables = basic.to_bytes();
        let child = sys::Child::new(&program, &argv, &variables, [null.as_fd(), answer.as_fd(), null.as_fd()]);
        let (pid, _) = sys::spawn(&sys::Child { cgroup: self.cgroup, ..child }).ok()?;
        if !ends_in_time(pid) {
            sys::kill(pid, Signal::KILL);
            return None;
        }
        read_answer(&path)
    }
}

fn ends_in_time(pid: Pid) -> bool {
    let Ok(process) = pidfd_open(pid, PidfdFlags::empty()) else { return false };
    let mut watch = Watch::default();
    watch.read(&process);
    watch.until(Instant::now() + TIMEOUT);
    watch.wait().is_ok_and(|ready| ready.has(&process))
}

fn read_answer(path: &Path) -> Option<Environment> {
    let mut output = Vec::new();
    File::open(path).ok()?.take(OUTPUT_BYTES + 1).read_to_end(&mut output).ok()?;
    if output.len() as u64 > OUTPUT_BYTES {
        return None;
    }
    let mark = format!("{MARK}\n");
    let start = output.windows(mark.len()).position(|window| window == mark.as_bytes())? + mark.len();
    Some(Environment::from_bytes(&output[start..]))
}

/// No profile knows where a cluster from `stokehold dev` keeps its commands.
pub fn add_commands(gateway_socket: &Path, environment: &mut Environment) {
    let commands = gateway_socket.ancestors().nth(2).map(|cluster| cluster.join("bin"));
    if let Some(commands) = commands.filter(|commands| commands.join("stokehold").exists()) {
        let rest = environment.get("PATH").map_or(&[][..], Text::as_bytes);
        environment.set("PATH", [commands.as_os_str().as_bytes(), b":", rest].concat());
    }
}
