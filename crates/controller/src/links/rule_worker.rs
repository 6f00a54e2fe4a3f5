//! The process that runs the site's rules. It is killed if one of them cannot be stopped otherwise.

use std::io;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use model::limits;
use rules::{Call, Fault, Outcome};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

/// Beyond the rules' own time, for the process to start and to read the call.
const SLACK: Duration = Duration::from_secs(2);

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
        let mut process = kept.map_or_else(Process::start, Ok).map_err(unreachable)?;
        let asked = tokio::time::timeout(Duration::from_secs(limits::RULE_SECONDS) + SLACK, process.ask(call));
        let outcome = asked.await.map_err(|_| Fault::too_slow())?.map_err(unreachable)?;
        self.process = Some(process);
        outcome
    }
}

impl Process {
    fn start() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = command.arg(rules::VERB).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { child, input: ChildStdin::from_std(input)?, output: BufReader::new(ChildStdout::from_std(output)?) })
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
