//! Runs of the administrator's programs. The controller runs none itself and never waits for one: it asks a compute
//! daemon, again on each new link until it has an answer, and that daemon runs the program once for each id.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use launch::{ProgramCall, ProgramDone, SiteProgram};
use model::{Text, limits};
use transport::NodeCommand;

use crate::call::LinkId;
use crate::clock::{Now, wall_time};
use crate::compute_links::{ComputeLink, ComputeLinks};

/// How long a compute daemon may be away, and how late its answer may be.
const GRACE: Duration = Duration::from_secs(30);

/// `P` is what the program is run for.
pub struct ProgramRun<P> {
    pub purpose: P,
    /// The setting that names the program.
    pub setting: &'static str,
    /// Whose compute daemon runs it.
    pub host: String,
    pub program: Program,
}

#[derive(Clone)]
pub enum Program {
    Given(Box<SiteProgram>),
    /// These two are the host's own.
    PowerDown,
    Reboot,
}

impl From<SiteProgram> for Program {
    fn from(program: SiteProgram) -> Self {
        Self::Given(program.into())
    }
}

pub struct EndedRun<P> {
    pub purpose: P,
    pub failure: Option<String>,
}

/// What becomes of a run whose compute daemon stays away.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfAbsent {
    Wait,
    GiveUp,
}

pub struct ProgramRuns<P> {
    open: BTreeMap<u64, OpenRun<P>>,
    if_absent: IfAbsent,
    /// For a host's own program.
    pub default_timeout_seconds: u32,
}

struct OpenRun<P> {
    run: ProgramRun<P>,
    /// The link that it was last sent on, and when.
    sent: Option<(LinkId, Instant)>,
    /// When the host last had a link.
    last_connected: Instant,
}

enum Status {
    Open,
    Succeeded,
    Failed(String),
}

/// Random, as compute remembers the runs of earlier controllers too.
pub fn new_id() -> u64 {
    ipc::random::bytes().map_or_else(|_| wall_time().0.unsigned_abs(), u64::from_ne_bytes)
}

/// The same on every controller, so that what one has run is not run again for the next.
pub fn id_of(occasion: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    occasion.hash(&mut hasher);
    hasher.finish()
}

/// What it leaves in the background may be the real work, as with `sendmail`.
pub fn program(command: &[String], arguments: &[&str], environment: Vec<u8>, timeout_seconds: u32) -> SiteProgram {
    let argv = command.iter().map(String::as_str).chain(arguments.iter().copied()).map(Into::into).collect();
    SiteProgram { argv, environment, timeout_seconds, lingers: true, ..SiteProgram::default() }
}

/// Says whether the link took the request.
pub fn request_run(link: &ComputeLink, id: u64, program: Program) -> bool {
    let reboots = matches!(program, Program::Reboot);
    let program = if let Program::Given(program) = program { Some(*program) } else { None };
    link.outbox.try_send(NodeCommand::Call(ProgramCall { id, program, reboots }).into()).is_ok()
}

impl<P> ProgramRuns<P> {
    pub fn new(if_absent: IfAbsent, default_timeout_seconds: u32) -> Self {
        Self { open: BTreeMap::new(), if_absent, default_timeout_seconds }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn contains(&self, id: u64) -> bool {
        self.open.contains_key(&id)
    }

    pub fn purposes(&self) -> impl Iterator<Item = &P> {
        self.open.values().map(|open| &open.run.purpose)
    }

    /// The others are neither sent again nor waited for.
    pub fn retain(&mut self, is_wanted: impl Fn(&P) -> bool) {
        self.open.retain(|_, open| is_wanted(&open.run.purpose));
    }

    pub fn add(&mut self, id: u64, run: ProgramRun<P>, now: Now) {
        self.open.insert(id, OpenRun { run, sent: None, last_connected: now.instant });
    }

    /// Sends each run that its host's present link has not carried, and returns those for which no answer will come.
    pub fn send(&mut self, links: &ComputeLinks, now: Now) -> Vec<EndedRun<P>> {
        let mut unanswered = Vec::new();
        for (id, open) in &mut self.open {
            let status = match links.to_host(&open.run.host) {
                Some(link) => open.send(*id, link, self.default_timeout_seconds, now),
                None => open.status_while_absent(self.if_absent, now),
            };
            match status {
                Status::Open => {}
                Status::Succeeded => unanswered.push((*id, None)),
                Status::Failed(cause) => unanswered.push((*id, Some(cause))),
            }
        }
        let mut ended = Vec::new();
        for (id, cause) in unanswered {
            ended.extend(self.close(id, cause));
        }
        ended
    }

    /// Nothing if the report is of no run of these, or is from another host than was asked.
    pub fn take_report(&mut self, host: &str, report: &ProgramDone) -> Option<EndedRun<P>> {
        if self.open.get(&report.id)?.run.host != host {
            return None;
        }
        let cause = report.failure.as_deref().map(|cause| Text::from(cause).clipped(limits::NAME_BYTES).to_string());
        self.close(report.id, cause)
    }

    fn close(&mut self, id: u64, cause: Option<String>) -> Option<EndedRun<P>> {
        let ProgramRun { purpose, setting, .. } = self.open.remove(&id)?.run;
        Some(EndedRun { purpose, failure: cause.map(|cause| format!("{setting} {cause}")) })
    }
}

impl<P> OpenRun<P> {
    fn send(&mut self, id: u64, link: &ComputeLink, default_timeout_seconds: u32, now: Now) -> Status {
        self.last_connected = now.instant;
        match self.sent {
            Some((sent_on, sent_at)) if sent_on == link.id => {
                let seconds = if let Program::Given(given) = &self.run.program {
                    given.timeout_seconds
                } else {
                    default_timeout_seconds
                };
                if now.since(sent_at) >= Duration::from_secs(seconds.into()) + GRACE {
                    return Status::Failed(format!("got no answer from the compute daemon on {}", self.run.host));
                }
            }
            _ => {
                let is_sent = request_run(link, id, self.run.program.clone());
                self.sent = is_sent.then_some((link.id, now.instant));
            }
        }
        Status::Open
    }

    fn status_while_absent(&self, if_absent: IfAbsent, now: Now) -> Status {
        let powers_itself_down = !matches!(self.run.program, Program::Given(_));
        // A node that powers itself down may be gone before it can say so.
        if powers_itself_down && self.sent.is_some() {
            Status::Succeeded
        } else if if_absent == IfAbsent::Wait || now.since(self.last_connected) < GRACE {
            Status::Open
        } else if powers_itself_down {
            Status::Succeeded
        } else {
            Status::Failed(format!("was not run: no compute daemon named {} is connected", self.run.host))
        }
    }
}
