//! `stokehold-step --task FILE`: becomes a task that has a prolog or a container. Other tasks do without it.
//!
//! It is the task's own process, with the task's streams, CPUs and limits, so `step` is not held up meanwhile. Its own
//! environment is empty, as the task's could keep it from loading.

mod prolog;

use std::convert::Infallible;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use model::Text;
use model::environment::Environment;
use proto::{Message, message};

use crate::container::ReadyContainer;
use crate::error::{Doing, Error, say};
use crate::program;

pub const FLAG: &str = "--task";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskLaunch {
    /// The program is yet to be looked for.
    pub argv: Vec<Text>,
    /// What messages call the program.
    pub shown: Text,
    /// As in a payload.
    pub environment: Vec<u8>,
    /// With its arguments. It runs before the user's.
    pub site_prolog: Vec<Text>,
    pub prolog: Option<Text>,
    pub container: Option<ReadyContainer>,
}

message!(TaskLaunch { argv, shown, environment, prolog, container, site_prolog });

impl TaskLaunch {
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let mut file = File::create(path)?;
        // The job's umask may have taken from the mode.
        file.set_permissions(Permissions::from_mode(0o600))?;
        file.write_all(&self.encode_to_vec())
    }
}

/// A task that cannot be started exits as its prolog did, or like any other with the number of `execve`'s error.
pub fn main(file: &Path) -> ! {
    let Err(error) = become_task(file);
    say("stokehold", &error);
    // A task that has started leaves no such file, which is how `step` tells this exit from its program's.
    let _ = File::create(file);
    let code = match error {
        Error::TaskProlog { status, .. } => status.code(),
        Error::Exec { source, .. } | Error::Interpreter { source, .. } => source.raw_os_error(),
        _ => None,
    };
    std::process::exit(code.unwrap_or(1))
}

fn become_task(file: &Path) -> Result<Infallible, Error> {
    let launch = fs::read(file).doing("read the task's description")?;
    let launch = TaskLaunch::decode(&launch[..]).map_err(|_| Error::Description("a task's part cannot be read"))?;
    let mut environment = Environment::from_bytes(&launch.environment);
    environment.set("SLURM_TASK_PID", std::process::id().to_string());
    let mut changes = Vec::new();
    let mut so_far = environment.clone();
    for (name, argv) in [("site.task-prolog", &launch.site_prolog[..]), ("--task-prolog", launch.prolog.as_slice())] {
        for change in prolog::run(name, argv, &so_far, file)? {
            change.clone().apply(&mut so_far);
            changes.push(change);
        }
    }
    let _ = fs::remove_file(file);
    let mut argv = launch.argv;
    if let Some(container) = launch.container {
        environment = container.enter(&environment)?;
        argv.splice(..0, container.entrypoint);
    }
    for change in changes {
        change.apply(&mut environment);
    }
    let (name, arguments) = argv.split_first().ok_or(Error::Description("it names no program"))?;
    let path = program::locate(name, environment.get("PATH"), &std::env::current_dir().unwrap_or_default());
    let mut command = Command::new(&path);
    command.arg0(name.as_os_str()).args(arguments.iter().map(Text::as_os_str));
    let error = command.env_clear().envs(environment.iter()).exec();
    Err(program::explain(&path, launch.shown, error))
}
