//! The process that runs the site's rules. It is killed if one of them cannot be stopped otherwise.

use std::io;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use model::limits;
use rules::{Call, Fault, Outcome};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

/// A busy host may be slow to start it, and that is no fault of the rules.
const START_TIME: Duration = Duration::from_secs(30);
/// Beyond the rules' own time, for the process to read the call.
const SLACK: Duration = Duration::from_secs(4);

/// Its process is started when it is first needed, and again after one that had to be killed.
#[derive(Default)]
pub struct Worker {
    process: Option<Process>,
}

/// Not tokio's child, which is watched by a call that the snap's filter refuses.
struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Worker {
    pub async fn run(&mut self, call: &Call) -> Result<Outcome, Fault> {
        let unreachable = |cause| Fault::of(format_args!("its process failed: {cause}"));
        let kept = self.process.take().and_then(Process::if_alive);
        let mut process = match kept {
            Some(process) => process,
            None => Process::start().await.map_err(unreachable)?,
        };
        let asked = tokio::time::timeout(Duration::from_secs(limits::RULE_SECONDS) + SLACK, process.ask(call));
        let outcome = asked.await.map_err(|_| Fault::too_slow())?.map_err(unreachable)?;
        self.process = Some(process);
        outcome
    }
}

impl Process {
    async fn start() -> io::Result<Self> {
        // The file may have been replaced by an upgrade.
        let mut command = Command::new("/proc/self/exe");
        let mut child = command.arg(rules::VERB).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let output = BufReader::new(ChildStdout::from_std(output)?);
        let mut process = Self { child, input: ChildStdin::from_std(input)?, output };
        tokio::time::timeout(START_TIME, process.output.read_line(&mut String::new())).await??;
        Ok(process)
    }

    fn if_alive(mut self) -> Option<Self> {
        matches!(self.child.try_wait(), Ok(None)).then_some(self)
    }

    async fn ask(&mut self, call: &Call) -> io::Result<Result<Outcome, Fault>> {
        self.input.write_all(rules::question(call)?.as_bytes()).await?;
        let mut line = String::new();
        self.output.read_line(&mut line).await?;
        rules::read_answer(&line)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
