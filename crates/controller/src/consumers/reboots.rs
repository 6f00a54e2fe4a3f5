//! Has each node whose reboot is issued run its program for that. It is known to have rebooted only when it is back.

use std::collections::BTreeSet;
use std::time::Duration;

use launch::ProgramDone;
use model::{Event, Fact, NodeChange, NodeFact, RebootStage, Time};
use scheduler::{Command, State};

use super::consumer::{Consumer, View};
use super::programs::{self, EndedRun, IfAbsent, Program, ProgramRun, ProgramRuns};
use crate::clock::{Now, POLL_INTERVAL};
use crate::compute_links::ComputeLinks;

pub struct Reboots {
    issued: BTreeSet<String>,
    /// Each for a node, and the time at which its reboot was issued.
    runs: ProgramRuns<(String, Time)>,
    failures: Vec<Command>,
}

fn issued_at(state: &State, node: &str) -> Option<Time> {
    state.node(node)?.reboot.as_ref().filter(|reboot| reboot.stage == RebootStage::Issued).map(|reboot| reboot.mark.at)
}

impl Reboots {
    pub fn new() -> Self {
        // The scheduler has the time-out.
        Self { issued: BTreeSet::new(), runs: ProgramRuns::new(IfAbsent::Wait, u32::MAX), failures: Vec::new() }
    }

    pub fn program_ended(&mut self, host: &str, report: &ProgramDone) {
        // The shutdown that it began may be what ended it.
        let is_own_failure = |cause: &String| !cause.contains("signal") && !cause.contains("was lost");
        if let Some(EndedRun { purpose: (node, issued), failure }) = self.runs.take_report(host, report) {
            self.failures.extend(failure.filter(is_own_failure).map(|cause| Command::RebootFailed {
                node,
                issued,
                cause,
            }));
        }
    }
}

impl Consumer for Reboots {
    fn recover(&mut self, view: View<'_>) {
        let nodes = view.state.nodes_after("").filter(|node| node.may_be_rebooting());
        self.issued.extend(nodes.map(|node| node.name.clone()));
    }

    fn observe(&mut self, fact: &Fact, _view: View<'_>) {
        if let Event::Node(NodeFact { name, change: NodeChange::Rebooting(_) }) = &fact.event {
            self.issued.insert(name.clone());
        }
    }

    fn commands(&mut self, _view: View<'_>, _links: &ComputeLinks) -> Vec<Command> {
        std::mem::take(&mut self.failures)
    }

    fn act(&mut self, view: View<'_>, links: &mut ComputeLinks) {
        // A node that is back must not be told again.
        self.runs.retain(|(node, issued)| issued_at(view.state, node) == Some(*issued));
        for host in std::mem::take(&mut self.issued) {
            let Some(issued) = issued_at(view.state, &host) else { continue };
            let id = programs::id_of(("reboot", &host, issued.0));
            let run = ProgramRun {
                purpose: (host.clone(), issued),
                setting: "site.reboot-program",
                host,
                program: Program::Reboot,
            };
            self.runs.add(id, run, view.now);
        }
        self.runs.send(links, view.now);
    }

    fn idle_time(&self, _now: Now) -> Duration {
        match (self.failures.is_empty(), self.runs.is_empty()) {
            (false, _) => Duration::ZERO,
            (true, false) => POLL_INTERVAL,
            (true, true) => Duration::MAX,
        }
    }
}
