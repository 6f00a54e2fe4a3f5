//! Runs the scheduler on each command, stages the facts, and shows them to the consumers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use model::{Actor, ClusterSettings, Event, Refusal};
use scheduler::{Answer, Command, State};
use tokio::sync::watch;

use crate::audit::Trail;
use crate::clock::{Now, POLL_INTERVAL, wall_time};
use crate::compute_links::ComputeLinks;
use crate::consumers::{Consumers, View};
use crate::durable_state::{CommitOutcome, DurableState};
use crate::error::Error;
use crate::refusals;
use crate::settings::Settings;

/// The most turns of the scheduler in one commit. The rest wait for the next.
const TURNS_PER_COMMIT: usize = 256;
/// One turn may start many jobs, so no further turn is taken after so many facts.
const FACTS_PER_COMMIT: usize = 4096;
/// The wall clock may be set while the controller sleeps, so it is looked at again within this time.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// The least time between two tries at a journal that could not be written.
const JOURNAL_RETRY: Duration = Duration::from_millis(100);

pub struct Decider {
    pub durable: DurableState,
    pub consumers: Consumers,
    /// As they are committed.
    pub settings: Arc<Settings>,
    /// The same, for the links.
    pub published: watch::Sender<Arc<Settings>>,
    /// Those of the term's start, until they are committed.
    opening_settings: Option<ClusterSettings>,
    has_staged_settings: bool,
    /// The scheduler may have more to do, even if nothing arrives.
    is_behind: bool,

    outage: Option<Outage>,
}

pub struct Decided {
    pub answer: Answer,
    pub facts: usize,
}

/// A journal that can be read but not written, as on a full disk. One that is out of reach ends the term instead.
struct Outage {
    cause: String,
    last_tried: Instant,
}

impl Decider {
    /// `cluster` is the journal's settings, with what this host has changed.
    pub fn new(durable: DurableState, cluster: ClusterSettings, host: &str) -> Result<Self, Error> {
        let settings = Arc::new(Settings::new(&cluster, host, Now::read())?);
        Ok(Self {
            consumers: Consumers::new(&settings, durable.position()),
            durable,
            published: watch::Sender::new(settings.clone()),
            settings,
            opening_settings: Some(cluster),
            has_staged_settings: false,
            is_behind: true,
            outage: None,
        })
    }

    pub fn state(&self) -> &State {
        self.durable.state()
    }

    /// Why the journal cannot be written, if it cannot.
    pub fn outage(&self) -> Option<&str> {
        self.outage.as_ref().map(|outage| outage.cause.as_str())
    }

    /// At the start, and when the journal can be written again: every node must say afresh what it is doing.
    pub fn recover(&mut self, links: &mut ComputeLinks) {
        links.disconnect_all_nodes();
        if let Some(cluster) = self.opening_settings.clone() {
            let actor = Actor { uid: None, host: self.settings.host.clone() };
            let _ = self.decide_as(Some(actor), self.settings.adoption(cluster, None));
        }
        if self.state().has_crontabs() {
            self.record(Command::CronZone(crate::time_zone::read()));
        }
        let nodes: Vec<String> = self.state().nodes_after("").map(|node| node.name.clone()).collect();
        for node in nodes {
            self.record(Command::Lose { node });
        }
        self.consumers.recover(view(&self.durable, &self.outage, Now::read()));
        self.is_behind = true;
    }

    /// The facts show in the state at once, but nothing may be said or done about them before they are committed.
    pub fn decide(&mut self, command: Command) -> Result<Decided, Refusal> {
        self.decide_as(None, command)
    }

    /// With an `actor`, what it changes goes into the audit log, in the same commit.
    pub fn decide_as(&mut self, actor: Option<Actor>, command: Command) -> Result<Decided, Refusal> {
        if let Some(outage) = &self.outage {
            return Err(refusals::nothing_changed(&outage.cause));
        }
        let now = Now::read();
        let decision = scheduler::decide(self.durable.state(), command, now.wall)?;
        self.consumers.counters.count_cycle(&decision, now.instant.elapsed());
        let mut trail = actor.map(Trail::new);
        for fact in &decision.facts {
            tracing::debug!(?fact);
            let before = trail.as_mut().map(|trail| trail.before(fact, self.durable.state()));
            self.durable.stage(fact);
            if let Some((trail, before)) = trail.as_mut().zip(before) {
                trail.after(before, self.durable.state());
            }
            self.has_staged_settings |= matches!(fact.event, Event::Settings(_));
            self.consumers.observe(fact, view(&self.durable, &self.outage, now));
        }
        for entry in trail.into_iter().flat_map(Trail::into_entries) {
            self.record(Command::Audit(entry));
        }
        Ok(Decided { answer: decision.answer, facts: decision.facts.len() })
    }

    /// For a command that nobody awaits. One that is refused in an outage comes again after [`Decider::recover`].
    pub fn record(&mut self, command: Command) {
        let _ = self.decide(command);
    }

    /// Last before a commit: what the consumers ask for, and what the scheduler can do by now.
    pub fn decide_what_is_due(&mut self, links: &ComputeLinks) {
        self.record_consumers_commands(links);
        let is_timer_due = self.state().next_timer().is_some_and(|time| time <= wall_time());
        if self.is_behind || is_timer_due || self.durable.has_staged() {
            self.is_behind = self.schedule();
        }
        // Once more, so that the mail for a job's start is in the same commit as the start.
        self.is_behind |= self.record_consumers_commands(links);
    }

    /// Says whether there were any.
    fn record_consumers_commands(&mut self, links: &ComputeLinks) -> bool {
        let commands = self.consumers.commands(view(&self.durable, &self.outage, Now::read()), links);
        let has_commands = !commands.is_empty();
        for command in commands {
            self.record(command);
        }
        has_commands
    }

    /// Says whether more is due.
    fn schedule(&mut self) -> bool {
        let mut facts = 0;
        for _ in 0..TURNS_PER_COMMIT {
            match self.decide(Command::Advance) {
                Ok(decided) if decided.facts > 0 => facts += decided.facts,
                Ok(_) | Err(_) => return false,
            }
            if facts >= FACTS_PER_COMMIT {
                break;
            }
        }
        true
    }

    pub async fn commit(&mut self) -> Result<CommitOutcome, Error> {
        let began = Instant::now();
        let is_write = self.durable.has_staged();
        let outcome = self.durable.commit().await?;
        match &outcome {
            CommitOutcome::Committed if is_write => self.consumers.counters.count_commit(began.elapsed()),
            CommitOutcome::Committed => {}
            CommitOutcome::RolledBack(error) => {
                tracing::error!("cannot write the journal, so changes are refused until it can be: {error}");
                self.outage = Some(Outage { cause: error.to_string(), last_tried: Instant::now() });
                self.consumers.discard();
            }
        }
        if let CommitOutcome::Committed = outcome {
            self.follow_settings()?;
        }
        Ok(outcome)
    }

    fn follow_settings(&mut self) -> Result<(), Error> {
        if self.outage.is_some() {
            return Ok(());
        }
        self.opening_settings = None;
        if std::mem::take(&mut self.has_staged_settings) {
            self.settings = Arc::new(self.settings.with(self.state().cluster_settings())?);
            self.consumers.reconfigure(&self.settings, view(&self.durable, &self.outage, Now::read()));
            self.published.send_replace(self.settings.clone());
        }
        Ok(())
    }

    /// After a commit.
    pub async fn act(&mut self, links: &mut ComputeLinks) {
        self.consumers.assignments.load_payloads(&mut self.durable).await;
        self.consumers.act(view(&self.durable, &self.outage, Now::read()), links);
    }

    /// With nothing staged.
    pub async fn tidy(&mut self) {
        self.durable.tidy(self.consumers.accounting.cursor.saved()).await;
    }

    /// Ends an outage, if the journal can be written again.
    pub async fn retry_journal(&mut self, links: &mut ComputeLinks) {
        let Some(outage) = &mut self.outage else { return };
        if outage.last_tried.elapsed() < JOURNAL_RETRY {
            return;
        }
        outage.last_tried = Instant::now();
        if self.durable.journal.probe().await.is_ok() {
            tracing::info!("the journal can be written again");
            self.outage = None;
            self.recover(links);
        }
    }

    /// How long there is nothing to do, unless something arrives.
    pub fn idle_time(&mut self) -> Duration {
        if self.is_behind || self.durable.has_chores() {
            return Duration::ZERO;
        }
        let now = Now::read();
        let own = match (&self.outage, self.state().next_timer()) {
            (Some(_), _) => POLL_INTERVAL,
            (None, Some(timer)) => timer.since(now.wall),
            (None, None) => Duration::MAX,
        };
        own.min(self.consumers.idle_time(now)).min(LONGEST_SLEEP)
    }
}

fn view<'a>(durable: &'a DurableState, outage: &Option<Outage>, now: Now) -> View<'a> {
    View { state: durable.state(), position: durable.position(), is_writable: outage.is_none(), now }
}
