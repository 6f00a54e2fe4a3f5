//! Follows a step's process while its tasks run: passes orders on to it, and notices if it dies or stops answering.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use launch::{FromStep, Launch, StepKey, StepSignal, ToStep};
use model::{Exit, Signal, StepResult, Usage};
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep_until};
use transport::metrics;

use super::start::{RequestError, SLOW_START, unstarted_by_node};
use crate::clock;
use crate::control::Control;
use crate::event::Event;
use crate::helper::{KillScope, StartRequest};
use crate::inbox::{Message, Order, Orders, StreamAnswer};
use crate::node::Node;
use crate::spares::Footing;

/// While `step` is not connected, how often the helper is asked whether it still lives.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(250);
/// The first time after its connection has ended, which most likely means that it has died.
const FIRST_LIVENESS_CHECK: Duration = Duration::from_millis(10);
/// How long `step` has to report, after it was told to kill or has been taken over.
pub const REPORT_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// By this daemon. Before its main step a job has run nothing, and so can be requeued if that does not start.
    Started { is_main: bool },
    /// From before this daemon started.
    TakenOver,
}

/// How the watch over a step's process came to an end.
enum Ending {
    Reported(StepResult),
    /// It died or did not answer, so the result is this daemon's.
    Lost(StepResult),
    /// It has not connected, and the node has failed its launch test.
    NodeFault(String),
    Dismissed,
}

pub struct Monitor {
    pub node: Arc<Node>,
    pub key: StepKey,
    pub origin: Origin,
    pub orders: Orders,
    pub control: Option<Control>,
    /// Until `step` has been sent it.
    waiting_launch: Option<Box<Launch>>,
    pub has_launched: bool,
    waiting_signals: Vec<StepSignal>,
    waiting_notices: Vec<String>,
    /// Those that `step` has yet to open, by number.
    pub waiting_streams: BTreeMap<u64, StreamAnswer>,
    last_stream: u64,
    has_sent_kill: bool,
    /// The helper may yet start it, although it has been given up.
    pub is_start_unanswered: bool,
    /// A process of it has outlived SIGKILL for too long, and the node is drained for that.
    pub is_stuck: bool,
    /// Of a job's main step, which is the only kind that is passed on.
    pub footing: Option<Footing>,
    /// `step` has said so on the present connection.
    pub may_stay: bool,
}

impl Monitor {
    pub fn new(node: Arc<Node>, key: StepKey, orders: Orders, origin: Origin) -> Self {
        Self {
            node,
            key,
            origin,
            orders,
            control: None,
            waiting_launch: None,
            has_launched: false,
            waiting_signals: Vec::new(),
            waiting_notices: Vec::new(),
            waiting_streams: BTreeMap::new(),
            last_stream: 0,
            has_sent_kill: false,
            is_start_unanswered: false,
            is_stuck: false,
            footing: None,
            may_stay: false,
        }
    }

    /// `request` is absent for a step that is taken over.
    pub async fn run(mut self, request: Option<Result<StartRequest, RequestError>>) {
        let counted = metrics::STEPS.hold();
        let started = match request {
            Some(Ok(request)) => self.start(request).await,
            Some(Err(cause)) => Err(StepResult::unstarted(cause.to_string())),
            None => Ok(()),
        };
        let result = match started {
            Ok(()) => self.wait_for_result().await,
            Err(result) => Some(result),
        };
        if let Some(result) = result {
            self.report(&result).await;
            self.wait_for_dismissal(result).await;
        }
        self.node.registry.remove(self.key);
        drop(counted);
        if !self.offer_as_spare().await {
            self.release().await;
        }
    }

    pub fn is_main(&self) -> bool {
        self.origin == Origin::Started { is_main: true }
    }

    pub async fn is_alive(&self) -> bool {
        self.node.helper.measure(self.key).await.is_alive()
    }

    pub fn send(&mut self, order: ToStep) {
        // One that does not read what it is sent is treated as one that is not there.
        if let Some(control) = &mut self.control
            && !control.send(order)
        {
            self.control = None;
        }
    }

    /// Until every process of the step is gone, or is found to be stuck. Gives nothing if the step is dismissed first.
    async fn wait_for_result(&mut self) -> Option<StepResult> {
        let watched_since = clock::now();
        let (mut result, scope) = match self.watch().await {
            Ending::Reported(result) => (result, KillScope::Tasks),
            Ending::Lost(result) => (result, KillScope::TasksAndStep),
            Ending::NodeFault(fault) => return Some(unstarted_by_node(fault)),
            Ending::Dismissed => return None,
        };
        // Its own word on when it ended counts only for a time at which this daemon was not there to see.
        let was_unseen = self.origin == Origin::TakenOver && clock::now().since(watched_since) < REPORT_TIMEOUT;
        if !was_unseen {
            result.ended = None;
        }
        let result = self.kill_and_measure(result, scope).await;
        Some(self.assign_blame(result).await)
    }

    async fn watch(&mut self) -> Ending {
        let mut check_at = Instant::now() + LIVENESS_INTERVAL;
        let mut test_node_at = Instant::now() + SLOW_START;
        loop {
            let kill_at = self.kill_at();
            tokio::select! {
                biased;
                message = Control::next(&mut self.control) => match message {
                    Some(FromStep::Finished(result)) => return Ending::Reported(result),
                    Some(FromStep::Sampled(sample)) => self.answer_sample(sample.id, sample.usage).await,
                    Some(FromStep::MayStay) => self.may_stay = true,
                    Some(FromStep::Ran(_)) => {}
                    None => {
                        self.control = None;
                        check_at = Instant::now() + FIRST_LIVENESS_CHECK;
                    }
                },
                order = self.orders.next() => match order {
                    Order::Message(message) => self.handle(message).await,
                    Order::StateChanged => self.send_state(),
                    Order::Dismissed => return Ending::Dismissed,
                },
                () = sleep_until(check_at), if self.control.is_none() => {
                    if let Some(ending) = self.check_unconnected(&mut test_node_at).await {
                        return ending;
                    }
                    check_at = Instant::now() + LIVENESS_INTERVAL;
                }
                () = sleep_until(kill_at.unwrap_or(check_at)), if kill_at.is_some() => {
                    if self.has_sent_kill {
                        return Ending::Lost(self.lost("did not answer, and was killed"));
                    }
                    self.has_sent_kill = true;
                    self.send(ToStep::Kill);
                }
            }
        }
    }

    /// When `step` is told to kill its tasks, and after that, when the helper kills `step`.
    fn kill_at(&self) -> Option<Instant> {
        let kill_at = self.orders.stop()?.kill_at;
        Some(if self.has_sent_kill { kill_at + REPORT_TIMEOUT } else { kill_at })
    }

    /// Finds out why `step` is not connected. Nothing if it may yet connect.
    async fn check_unconnected(&self, test_node_at: &mut Instant) -> Option<Ending> {
        let has_run_nothing = !self.has_launched && self.origin != Origin::TakenOver;
        if !self.is_alive().await {
            let result = if has_run_nothing {
                unstarted_by_node(format!("the step process on {} died before it had started anything", self.node.name))
            } else {
                self.lost("died before it had reported")
            };
            return Some(Ending::Lost(result));
        }
        if has_run_nothing && self.is_main() && *test_node_at <= Instant::now() {
            if let Some(fault) = self.node.launch_tests.find_fault().await {
                return Some(Ending::NodeFault(fault));
            }
            *test_node_at = Instant::now() + SLOW_START;
        }
        None
    }

    fn lost(&self, what_happened: &str) -> StepResult {
        let cause = format!("the step process on {} {what_happened}", self.node.name);
        StepResult { exit: Exit::by_signal(Signal::KILL.0), lost: Some(cause.into()), ..StepResult::default() }
    }

    async fn handle(&mut self, message: Message) {
        match message {
            Message::Connected { stream, started } => self.connected(stream, started),
            Message::Launch(_) if self.has_launched => {}
            Message::Launch(launch) => {
                self.waiting_launch = Some(launch);
                self.send_state();
            }
            Message::Signal(signal) if self.control.is_some() && self.has_launched => self.send(ToStep::Signal(signal)),
            Message::Signal(signal) if self.waiting_signals.contains(&signal) => {}
            Message::Signal(signal) => self.waiting_signals.push(signal),
            Message::Notice(line) if self.control.is_some() && self.has_launched => self.send(ToStep::Notice(line)),
            Message::Notice(_) if self.waiting_notices.len() >= model::limits::WAITING_SIGNALS => {}
            Message::Notice(line) => self.waiting_notices.push(line),
            Message::Stream(answer) => {
                self.last_stream += 1;
                self.waiting_streams.retain(|_, waiting| !waiting.is_closed());
                self.waiting_streams.insert(self.last_stream, answer);
                self.send(ToStep::OpenStream(self.last_stream));
            }
            Message::StreamOpened(number, stream) => {
                if let Some(answer) = self.waiting_streams.remove(&number) {
                    let _ = answer.send(Ok(stream));
                }
            }
            Message::Sample(id) if self.control.is_some() => self.send(ToStep::Sample(id)),
            Message::Sample(id) => self.answer_sample(id, Usage::default()).await,
        }
    }

    fn connected(&mut self, stream: UnixStream, has_launched: bool) {
        self.control = Some(Control::new(stream));
        self.may_stay = false;
        self.has_launched |= has_launched;
        self.send_state();
        let numbers: Vec<u64> = self.waiting_streams.keys().copied().collect();
        for number in numbers {
            self.send(ToStep::OpenStream(number));
        }
    }

    /// Sends all that the connection may have yet to hear. Only the launch and the signals must not be sent twice.
    fn send_state(&mut self) {
        if self.control.is_none() {
            return;
        }
        let stopping = self.orders.stop();
        if let Some(launch) = self.waiting_launch.take()
            && !self.has_launched
            && stopping.is_none()
        {
            self.has_launched = true;
            self.send(ToStep::Launch(launch));
        }
        if self.has_launched {
            for signal in std::mem::take(&mut self.waiting_signals) {
                self.send(ToStep::Signal(signal));
            }
            for line in std::mem::take(&mut self.waiting_notices) {
                self.send(ToStep::Notice(line));
            }
        }
        if let Some(stopping) = stopping {
            self.send(ToStep::Stop(stopping.order));
        } else if self.has_launched
            && let Some(is_paused) = self.orders.is_paused()
        {
            let signal = if is_paused { Signal::STOP } else { Signal::CONT };
            self.send(ToStep::Signal(StepSignal { signal, leaders_only: false }));
        }
        if self.has_sent_kill {
            self.send(ToStep::Kill);
        }
    }

    async fn answer_sample(&self, id: u64, reported: Usage) {
        let usage = self.node.helper.measure(self.key).await.overrule(reported);
        self.node.events.send(Event::Sampled(self.key, id, Some(usage))).await;
    }
}
