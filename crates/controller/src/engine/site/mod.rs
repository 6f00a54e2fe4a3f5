//! What the controller has the site's programs do: power nodes down and up, and send mail. It runs none itself, and
//! never waits for one. They go as errands to the compute daemon on its own host, after the commit that calls for them.

mod errands;
mod letter;
mod mail;
mod power;

use std::net::SocketAddr;
use std::time::Duration;

use model::{Fact, Mail, fact::Event};
use scheduler::Command;
use wire::SiteProgram;

use super::{Engine, PATROL};

/// A program and its arguments.
type Words = Vec<String>;

#[derive(Clone, Debug, Default)]
pub struct Programs {
    pub suspend: Option<Words>,
    pub resume: Option<Words>,
    pub mail: Option<Words>,
    pub mail_domain: Option<String>,
    pub timeout_seconds: u32,
    /// Where Wake-on-LAN packets go.
    pub wake_via: Vec<SocketAddr>,
}

#[derive(Default)]
pub struct Site {
    pub programs: Programs,
    /// Why the last letter was not sent.
    pub mail_fault: Option<String>,
    errands: errands::Errands,
    power: power::Effects,
    mail: mail::Post,
    /// What was found after one commit, for the next.
    verdicts: Vec<Command>,
}

/// What the staged facts call for.
#[derive(Default)]
pub struct Staged {
    nodes: Vec<String>,
    letters: Vec<Mail>,
}

impl Site {
    pub fn rest(&self) -> Duration {
        if !self.verdicts.is_empty() {
            return Duration::ZERO;
        }
        let is_busy = !self.errands.is_empty() || !self.power.is_empty();
        self.mail.rest().min(if is_busy { PATROL } else { Duration::MAX })
    }
}

/// What it leaves in the background may be the real work, as with `sendmail`.
fn program(words: &[String], arguments: &[&str], environment: Vec<u8>, timeout_seconds: u32) -> SiteProgram {
    let argv = words.iter().map(String::as_str).chain(arguments.iter().copied()).map(Into::into).collect();
    SiteProgram { argv, environment, timeout_seconds, lingers: true, ..SiteProgram::default() }
}

impl Engine {
    pub fn with_programs(mut self, programs: Programs) -> Self {
        // Nothing could wake the host that wakes the others.
        let power = &mut self.policy.power;
        if power.idle_after_seconds.is_some() && !power.keep_awake.contains(&self.host) {
            power.keep_awake.push(self.host.clone());
        }
        self.site.programs = programs;
        self
    }

    /// Takes up what the journal says is still to be done.
    pub(super) fn begin_site(&mut self) {
        self.sequel.site.nodes.extend(self.ledger.state().nodes_after("").map(|node| node.name.clone()));
        self.reset_reminders();
    }

    /// With the state just after the fact.
    pub(super) fn note_for_site(&mut self, fact: &Fact) {
        match &fact.event {
            Some(Event::Node(fact)) => self.sequel.site.nodes.push(fact.name.clone()),
            Some(Event::Job(fact)) => self.note_for_mail(fact),
            _ => {}
        }
    }

    /// Before a commit.
    pub(super) fn settle_site(&mut self) {
        for verdict in std::mem::take(&mut self.site.verdicts) {
            // A link from before its sleep does not show that a node is back. One that is dials again at once.
            if let Command::PowerDone { node, failure: None, .. } = &verdict
                && self.ledger.state().node(node).is_some_and(|node| node.power.state == model::PowerState::PoweringUp)
                && self.nodes.remove(node).is_some()
            {
                self.note(Command::Lose { node: node.clone() });
            }
            self.note(verdict);
        }
    }

    /// After a commit.
    pub(super) fn serve_site(&mut self, staged: Staged) {
        self.send_mail();
        self.follow_power(staged.nodes);
        self.send_errands();
    }
}
