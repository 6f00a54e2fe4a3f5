//! One run of a site program, from the helper's Start to its Release. `step` enforces the time-out, so that it holds
//! while this daemon is away; the one here is for a `step` that is stuck itself.

use std::sync::Arc;
use std::time::Duration;

use launch::{FromStep, ProgramOutcome, SiteProgram, StepKey, ToStep};
use model::Uid;
use model::environment::Environment;
use tokio::time::{Instant, sleep_until};

use super::{ERRAND, account};
use crate::Node;
use crate::helper::HelperLaunch;
use crate::step::control::Control;
use crate::step::inbox::{self, Inbox, Message, Orders};

/// How long `step` has to start and to report, beyond the program's own time.
const SLACK: Duration = Duration::from_secs(10);
/// For an errand that was taken over, whose time-out only `step` knows.
const LONGEST_ERRAND: u32 = 3600;
const PULSE: Duration = Duration::from_millis(500);
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Run {
    node: Arc<Node>,
    key: StepKey,
    /// Keeps `orders` open.
    inbox: Inbox,
    orders: Orders,
    control: Option<Control>,
}

fn failed(failure: String) -> ProgramOutcome {
    ProgramOutcome { failure: Some(failure), ..ProgramOutcome::default() }
}

impl Run {
    pub fn new(node: Arc<Node>, key: StepKey) -> Self {
        let (inbox, orders) = inbox::channel();
        Self { node, key, inbox, orders, control: None }
    }

    pub async fn start(&mut self, mut program: SiteProgram) -> ProgramOutcome {
        let (node, key) = (self.node.clone(), self.key);
        let mut environment = Environment::from_bytes(&program.environment);
        environment.set("PATH", PATH);
        environment.set("SLURMD_NODENAME", node.name.as_str());
        environment.set(api::SOCKET_VARIABLE, node.gateway_socket.as_path());
        program.environment = environment.to_bytes();
        let launch = async {
            let owner = program.transfer.as_ref().map(|consignment| (consignment.job.uid, consignment.job.gid));
            let (uid, gid) = owner.map_or_else(|| account::find(node.programs.user.as_deref()), Ok)?;
            node.directory.add(key, uid, self.inbox.visitor());
            let description = node.invitation(key, uid)?;
            let launch = HelperLaunch { uid, gid, memory_bytes: None, host_cpus: Vec::new(), description };
            let started = node.helper.start(key, &launch).await;
            let advice = if owner.is_none() { account::advice(uid) } else { Default::default() };
            started.map_err(|cause| format!("{cause}{advice}"))
        };
        match launch.await {
            Ok(_) => self.watch(program.timeout_seconds, Some(program)).await.unwrap_or_default(),
            Err(cause) => failed(format!("could not be started: {cause}")),
        }
    }

    /// Of one that the helper already has. Nothing if it was never told what to run.
    pub async fn take_over(&mut self, uid: Uid) -> Option<ProgramOutcome> {
        self.node.directory.add(self.key, uid, self.inbox.visitor());
        let seconds = if self.key.step == ERRAND { LONGEST_ERRAND } else { self.node.programs.timeout_seconds };
        self.watch(seconds, None).await
    }

    async fn watch(&mut self, seconds: u32, program: Option<SiteProgram>) -> Option<ProgramOutcome> {
        let deadline = Instant::now() + Duration::from_secs(seconds.into()) + SLACK;
        loop {
            tokio::select! {
                biased;
                said = Control::next(&mut self.control) => match said {
                    Some(FromStep::Ran(outcome)) => return Some(outcome),
                    Some(_) => {}
                    None => self.control = None,
                },
                Some(Some(Message::Connected { stream, started })) = self.orders.next() => {
                    let control = self.control.insert(Control::new(stream));
                    if !started {
                        control.send(ToStep::Run(program.clone()?));
                    }
                }
                () = sleep_until(deadline) => return Some(failed(format!("did not end within {seconds} s"))),
                () = tokio::time::sleep(PULSE), if self.control.is_none() => {
                    if !self.node.helper.measure(self.key).await.is_set("alive") {
                        return Some(failed("was lost with its step process".into()));
                    }
                }
            }
        }
    }

    /// Returns when nothing of it is left, which for a process on hung storage may be never.
    pub async fn release(mut self) {
        self.node.directory.remove(self.key);
        if self.control.as_mut().is_some_and(|control| control.send(ToStep::Dismiss)) {
            let _ = tokio::time::timeout(PULSE, Control::next(&mut self.control)).await;
        }
        let mut is_logged = false;
        while let Err(cause) = self.node.helper.release(self.key).await {
            if !std::mem::replace(&mut is_logged, true) {
                tracing::warn!("a site program has not ended yet: {cause}");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
