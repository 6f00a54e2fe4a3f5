//! Powers nodes down and up, as the scheduler has decided. All of it follows from the nodes' power states, so a
//! controller that starts does again whatever is not recorded as done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use launch::ProgramDone;
use model::environment::Environment;
use model::{Event, Fact, Node, PowerState, Time};
use scheduler::{Command, State};

use super::consumer::{Consumer, View};
use super::programs::{self, EndedRun, IfAbsent, ProgramRun, ProgramRuns};
use super::wake_on_lan;
use crate::clock::{Now, POLL_INTERVAL};
use crate::compute_links::ComputeLinks;
use crate::settings::Settings;

/// For how many nodes programs may run at once.
const AT_ONCE: usize = 64;
/// A packet may be lost, or reach a machine that is still going down.
const WAKE_AGAIN: Duration = Duration::from_secs(5);

/// A node's power state, known by when it began.
struct Transition {
    node: String,
    since: Time,
}

enum Action {
    Resume,
    WakeOnLan,
    Suspend,
    /// A node that did not wake may be half started, and in a cloud it would be paid for.
    SuspendAfterFailedResume,
}

pub struct PowerSaving {
    settings: Arc<Settings>,
    /// Nodes that have changed, and have not been looked at since.
    changed: BTreeSet<String>,
    runs: ProgramRuns<Transition>,
    /// When each node that Wake-on-LAN is waking was last sent its packet.
    last_packet: BTreeMap<String, Instant>,
    /// The nodes that have been powered down again, by when they failed to wake.
    failed_resumes: BTreeMap<String, Time>,
    /// What has ended, for the next commit.
    results: Vec<Command>,
}

impl PowerSaving {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            runs: ProgramRuns::new(IfAbsent::GiveUp, settings.programs.timeout_seconds),
            settings,
            changed: BTreeSet::new(),
            last_packet: BTreeMap::new(),
            failed_resumes: BTreeMap::new(),
            results: Vec::new(),
        }
    }

    /// Such a node must not be given a job, even if it turns up after all.
    pub fn is_suspending_after_failed_resume(&self, node: &str) -> bool {
        let Some(failed_at) = self.failed_resumes.get(node) else { return false };
        self.runs.purposes().any(|transition| transition.node == node && transition.since == *failed_at)
    }

    pub fn program_ended(&mut self, host: &str, report: &ProgramDone, state: &State, links: &mut ComputeLinks) {
        if let Some(EndedRun { purpose, failure }) = self.runs.take_report(host, report) {
            self.finish(purpose, failure, state, links);
        }
    }

    fn finish(&mut self, transition: Transition, failure: Option<String>, state: &State, links: &mut ComputeLinks) {
        let Transition { node, since } = transition;
        if let Some(failure) = &failure {
            tracing::warn!(node, "{failure}");
        } else if state.node(&node).is_some_and(|node| node.power.state == PowerState::PoweringUp) {
            // A link from before its sleep does not show that a node is back.
            links.disconnect(&node);
        }
        self.results.push(Command::PowerDone { node, since, failure });
    }

    fn action_for(&self, node: &Node) -> Option<Action> {
        let programs = &self.settings.programs;
        let power = &node.power;
        match power.state {
            PowerState::PoweringUp if programs.resume.is_none() => Some(Action::WakeOnLan),
            PowerState::PoweringUp if !power.is_done => Some(Action::Resume),
            PowerState::PoweringDown if !power.is_done => Some(Action::Suspend),
            PowerState::Asleep if power.retry_at.is_some() && node.lost.is_some() && programs.suspend.is_some() => {
                let is_new = self.failed_resumes.get(&node.name) != Some(&power.since);
                is_new.then_some(Action::SuspendAfterFailedResume)
            }
            _ => None,
        }
    }

    fn start_actions(&mut self, view: View<'_>, links: &mut ComputeLinks) {
        let mut busy: BTreeSet<String> = self.runs.purposes().map(|transition| transition.node.clone()).collect();
        for name in std::mem::take(&mut self.changed) {
            let Some(node) = view.state.node(&name) else { continue };
            let Some(action) = self.action_for(node) else { continue };
            // One program at a time for a node, or the last to end might not be the last that was asked for.
            if busy.contains(&name) || busy.len() >= AT_ONCE {
                self.changed.insert(name);
                continue;
            }
            match action {
                Action::WakeOnLan => {
                    self.wake_on_lan(node, view, links);
                    continue;
                }
                Action::Resume => self.resume(node, view.now),
                Action::Suspend => self.suspend(node, view, links),
                Action::SuspendAfterFailedResume => {
                    self.failed_resumes.insert(name.clone(), node.power.since);
                    self.suspend(node, view, links);
                }
            }
            busy.insert(name);
        }
    }

    fn resume(&mut self, node: &Node, now: Now) {
        let Settings { programs, policy, .. } = &*self.settings;
        let Some(command) = &programs.resume else { return };
        let run = self.run_here("power.resume-program", command, policy.power.resume_seconds, node);
        self.runs.add(programs::new_id(), run, now);
    }

    fn suspend(&mut self, node: &Node, view: View<'_>, links: &mut ComputeLinks) {
        let programs = &self.settings.programs;
        let is_connected = links.to_host(&node.name).is_some();
        let run = match &programs.suspend {
            // One that did not wake cannot be asked to power itself down.
            Some(command) if !(node.spec.can_sleep && is_connected) => {
                self.run_here("power.suspend-program", command, programs.timeout_seconds, node)
            }
            None if !node.spec.can_sleep => {
                let failure = is_connected.then(|| "there is no power.suspend-program".to_owned());
                return self.finish(transition(node), failure, view.state, links);
            }
            _ => {
                let host = node.name.clone();
                ProgramRun { purpose: transition(node), setting: "power.node-program", host, program: None }
            }
        };
        self.runs.add(programs::new_id(), run, view.now);
    }

    /// On the controller's own host, with the node's name as the last argument.
    fn run_here(&self, setting: &'static str, command: &[String], seconds: u32, node: &Node) -> ProgramRun<Transition> {
        let environment = Environment::from_iter([("SLURM_CLUSTER_NAME", self.settings.policy.cluster.as_str())]);
        let program = programs::program(command, &[&node.name], environment.to_bytes(), seconds);
        ProgramRun { purpose: transition(node), setting, host: self.settings.host.clone(), program: Some(program) }
    }

    fn wake_on_lan(&mut self, node: &Node, view: View<'_>, links: &mut ComputeLinks) {
        if node.power.is_done && self.last_packet.contains_key(&node.name) {
            return;
        }
        let sent =
            wake_on_lan::send(node.spec.wake_address.as_deref().unwrap_or_default(), &self.settings.programs.wake_via);
        self.last_packet.insert(node.name.clone(), view.now.instant);
        if !node.power.is_done {
            self.finish(transition(node), sent.err().map(|error| error.to_string()), view.state, links);
        }
    }
}

fn transition(node: &Node) -> Transition {
    Transition { node: node.name.clone(), since: node.power.since }
}

/// It acts on the committed state of each node that has changed, so a fact that fails to be committed does no harm.
impl Consumer for PowerSaving {
    fn recover(&mut self, view: View<'_>) {
        self.changed.extend(view.state.nodes_after("").map(|node| node.name.clone()));
    }

    fn observe(&mut self, fact: &Fact, _view: View<'_>) {
        if let Event::Node(fact) = &fact.event {
            self.changed.insert(fact.name.clone());
        }
    }

    fn commands(&mut self, _view: View<'_>, _links: &ComputeLinks) -> Vec<Command> {
        std::mem::take(&mut self.results)
    }

    fn act(&mut self, view: View<'_>, links: &mut ComputeLinks) {
        for (node, _) in self.last_packet.extract_if(.., |_, sent| view.now.since(*sent) >= WAKE_AGAIN) {
            self.changed.insert(node);
        }
        if !self.changed.is_empty() {
            self.start_actions(view, links);
        }
        for EndedRun { purpose, failure } in self.runs.send(links, view.now) {
            self.finish(purpose, failure, view.state, links);
        }
    }

    fn idle_time(&self, _now: Now) -> Duration {
        if !self.results.is_empty() {
            Duration::ZERO
        } else if self.runs.is_empty() && self.changed.is_empty() && self.last_packet.is_empty() {
            Duration::MAX
        } else {
            POLL_INTERVAL
        }
    }
}
