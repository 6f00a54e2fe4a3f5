//! The sandbox in a process of its own, which takes a call and gives its outcome as a line of JSON each.

use std::io::{self, BufRead, Write};
use std::process::Stdio;
use std::time::Duration;

use model::limits;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::call::{Call, Fault, Outcome};
use crate::sandbox;

/// With this argument, the executable that has a [`Worker`] must call [`serve`].
pub const VERB: &str = "job-rules";
/// Beyond the rules' own time, for the process to start and to read the call.
const SLACK: Duration = Duration::from_secs(2);

/// Until its input ends.
pub fn serve() -> io::Result<()> {
    let mut out = io::stdout().lock();
    for line in io::stdin().lock().lines() {
        let outcome = sandbox::run(&serde_json::from_str(&line?)?);
        writeln!(out, "{}", serde_json::to_string(&outcome)?)?;
    }
    Ok(())
}

/// Its process is started when it is first needed, and again after one that had to be killed.
#[derive(Default)]
pub struct Worker {
    process: Option<Process>,
}

struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Worker {
    pub async fn run(&mut self, call: &Call) -> Result<Outcome, Fault> {
        let unreachable = |cause| Fault::of(format_args!("its process failed: {cause}"));
        let kept = self.process.take().and_then(Process::if_alive);
        let mut process = kept.map_or_else(Process::start, Ok).map_err(unreachable)?;
        let asked = tokio::time::timeout(Duration::from_secs(limits::RULE_SECONDS) + SLACK, process.ask(call));
        let outcome = asked.await.map_err(|_| Fault::of(sandbox::too_slow()))?.map_err(unreachable)?;
        self.process = Some(process);
        outcome
    }
}

impl Process {
    fn start() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = command.arg(VERB).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { child, input, output: BufReader::new(output) })
    }

    fn if_alive(mut self) -> Option<Self> {
        matches!(self.child.try_wait(), Ok(None)).then_some(self)
    }

    async fn ask(&mut self, call: &Call) -> io::Result<Result<Outcome, Fault>> {
        self.input.write_all((serde_json::to_string(call)? + "\n").as_bytes()).await?;
        let mut line = String::new();
        self.output.read_line(&mut line).await?;
        Ok(serde_json::from_str(&line)?)
    }
}
