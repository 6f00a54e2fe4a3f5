//! Powers nodes down and up, as the scheduler has decided. All of it follows from the nodes' power states, so a
//! controller that starts does again whatever is not recorded as done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use launch::ProgramDone;
use model::environment::Environment;
use model::grammar::hostlist;
use model::{Event, Fact, Node, PowerState, Time};
use scheduler::{Command, State};

use super::consumer::{Consumer, View};
use super::programs::{self, EndedRun, IfAbsent, Program, ProgramRun, ProgramRuns};
use super::wake_on_lan;
use crate::clock::{Now, POLL_INTERVAL};
use crate::compute_links::ComputeLinks;
use crate::settings::Settings;

/// How many programs may run at once.
const AT_ONCE: usize = 64;
/// Of one run, so that its host list fits in an argument.
const MOST_NODES: usize = 1000;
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
    runs: ProgramRuns<Vec<Transition>>,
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
        self.runs.purposes().flatten().any(|transition| transition.node == node && transition.since == *failed_at)
    }

    pub fn program_ended(&mut self, host: &str, report: &ProgramDone, state: &State, links: &mut ComputeLinks) {
        if let Some(ended) = self.runs.take_report(host, report) {
            self.finish_all(ended, state, links);
        }
    }

    fn finish_all(&mut self, ended: EndedRun<Vec<Transition>>, state: &State, links: &mut ComputeLinks) {
        for transition in ended.purpose {
            self.finish(transition, ended.failure.clone(), state, links);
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
        let busy: BTreeSet<String> = self.runs.purposes().flatten().map(|transition| transition.node.clone()).collect();
        let mut to_resume = Vec::new();
        let mut to_suspend = Vec::new();
        for name in std::mem::take(&mut self.changed) {
            let Some(node) = view.state.node(&name) else { continue };
            match self.action_for(node) {
                None => {}
                // One program at a time for a node, or the last to end might not be the last that was asked for.
                Some(_) if busy.contains(&name) => _ = self.changed.insert(name),
                Some(Action::WakeOnLan) => self.wake_on_lan(node, view, links),
                Some(Action::Resume) => to_resume.push(node),
                Some(Action::Suspend) if self.is_suspended_from_here(node, links) => to_suspend.push(node),
                Some(Action::Suspend) => self.have_it_suspend_itself(node, view, links),
                Some(Action::SuspendAfterFailedResume) => to_suspend.push(node),
            }
        }
        let settings = self.settings.clone();
        let programs = &settings.programs;
        let seconds = to_resume.iter().map(|node| view.state.resume_seconds(&node.name)).max().unwrap_or_default();
        self.run_here("power.resume-program", programs.resume.as_deref(), seconds, to_resume, view.now);
        self.run_here(
            "power.suspend-program",
            programs.suspend.as_deref(),
            programs.timeout_seconds,
            to_suspend,
            view.now,
        );
    }

    fn is_suspended_from_here(&self, node: &Node, links: &ComputeLinks) -> bool {
        self.settings.programs.suspend.is_some() && !(node.spec.can_sleep && links.to_host(&node.name).is_some())
    }

    fn have_it_suspend_itself(&mut self, node: &Node, view: View<'_>, links: &mut ComputeLinks) {
        if !node.spec.can_sleep {
            let failure = links.to_host(&node.name).map(|_| "there is no power.suspend-program".to_owned());
            return self.finish(transition(node), failure, view.state, links);
        }
        let purpose = vec![transition(node)];
        let run =
            ProgramRun { purpose, setting: "power.node-program", host: node.name.clone(), program: Program::PowerDown };
        self.runs.add(programs::new_id(), run, view.now);
    }

    /// On the controller's own host, with a host list as the last argument.
    fn run_here(
        &mut self,
        setting: &'static str,
        command: Option<&[String]>,
        seconds: u32,
        mut nodes: Vec<&Node>,
        now: Now,
    ) {
        let Some(command) = command else { return };
        let Settings { programs, policy, host, .. } = &*self.settings;
        let environment = Environment::from_iter([("SLURM_CLUSTER_NAME", policy.cluster.as_str())]);
        nodes.sort_by(|left, right| hostlist::compare(&left.name, &right.name));
        for nodes in nodes.chunks(programs.nodes_per_call.map_or(MOST_NODES, |most| MOST_NODES.min(most as usize))) {
            if self.runs.purposes().count() >= AT_ONCE {
                self.changed.extend(nodes.iter().map(|node| node.name.clone()));
                continue;
            }
            let failed = nodes.iter().filter(|node| node.power.state == PowerState::Asleep);
            self.failed_resumes.extend(failed.map(|node| (node.name.clone(), node.power.since)));
            let list = hostlist::compress(nodes.iter().map(|node| &node.name));
            let program = programs::program(command, &[&list], environment.to_bytes(), seconds).into();
            let purpose = nodes.iter().map(|node| transition(node)).collect();
            self.runs.add(programs::new_id(), ProgramRun { purpose, setting, host: host.clone(), program }, now);
        }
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

    fn reconfigure(&mut self, settings: &Arc<Settings>, view: View<'_>) {
        self.settings = settings.clone();
        self.runs.default_timeout_seconds = settings.programs.timeout_seconds;
        self.recover(view);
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
        for ended in self.runs.send(links, view.now) {
            self.finish_all(ended, view.state, links);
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
