//! One step on this node, from the helper's Start to its Release.
//!
//! `step` runs as the user, so nothing here depends on its good will: whatever it says or fails to say, the helper
//! kills last, and the cgroup's counters overrule its own.

pub mod control;
pub mod inbox;
mod start;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use launch::{FromStep, Launch, StepKey, StepSignal, ToStep};
use model::{Exit, RefusalKind, Signal, StepResult, Uid, Usage};
use tokio::time::{Instant, sleep_until};
use transport::metrics;

pub use inbox::{Inbox, Message, StreamAnswer};

use crate::agent::Event;
use crate::helper::{Counters, HelperLaunch};
use crate::{Node, alarm, stuck};
use control::Control;

/// While `step` is not connected, how often the helper is asked whether it still lives.
const PULSE: Duration = Duration::from_millis(250);
/// How long `step` has to report after it was told to kill, before the helper does it.
const LAST_WORDS: Duration = Duration::from_secs(3);
/// How long `step` has to exit once it is dismissed.
const FAREWELL: Duration = Duration::from_secs(1);
const FAILURE_BYTES: usize = 8 << 10;

struct Tender {
    node: Arc<Node>,
    key: StepKey,
    orders: inbox::Orders,
    control: Option<Control>,
    /// Until `step` has had it.
    go: Option<Box<Launch>>,
    has_started: bool,
    /// The job has run nothing before this step, and so can be given back.
    is_main: bool,
    /// The helper may yet start it, although it has been given up.
    is_start_unanswered: bool,
    /// Signals that wait for a connection.
    signals: Vec<StepSignal>,
    streams: BTreeMap<u64, StreamAnswer>,
    next_stream: u64,
    is_killing: bool,
    was_taken_over: bool,
    /// A process of it has outlived SIGKILL for too long, and the node is drained for that.
    is_stuck: bool,
}

/// With `go`, starts the step's process, which then waits for [`Message::Launch`]; without, takes over one that the helper
/// already has. It is dismissed, killed if need be, and released once the inbox that this returns is dropped.
pub fn spawn(node: Arc<Node>, key: StepKey, uid: Uid, go: Option<&Launch>) -> Inbox {
    let (inbox, orders) = inbox::channel();
    node.directory.add(key, uid, inbox.visitor());
    let (signals, streams) = (Vec::new(), BTreeMap::new());
    let launch = go.map(|go| launch(&node, key, uid, go));
    let tender = Tender {
        was_taken_over: go.is_none(),
        node,
        key,
        orders,
        control: None,
        go: None,
        has_started: false,
        is_main: go.is_some_and(|go| go.job.spec.options.kind.main_step() == Some(key.step)),
        is_start_unanswered: false,
        signals,
        streams,
        next_stream: 0,
        is_killing: false,
        is_stuck: false,
    };
    tokio::spawn(tender.run(launch));
    inbox
}

fn launch(node: &Node, key: StepKey, uid: Uid, go: &Launch) -> Result<HelperLaunch, String> {
    let share = go
        .job
        .allocation
        .nodes
        .iter()
        .find(|share| share.node == node.name)
        .ok_or("the job has no share of this node")?;
    let host_cpus = share.cpus.iter().filter_map(|cpu| node.host_cpus.get(cpu as usize).copied()).collect();
    let description = node.invitation(key, uid)?;
    Ok(HelperLaunch { uid, gid: go.job.gid, memory_bytes: Some(share.memory.bytes()), host_cpus, description })
}

impl Tender {
    async fn run(mut self, launch: Option<Result<HelperLaunch, String>>) {
        let _present = metrics::STEPS.hold();
        let started = match launch {
            Some(launch) => self.start(launch).await,
            None => Ok(()),
        };
        let result = match started {
            Ok(()) => self.watch().await,
            Err(result) => Some(result),
        };
        if let Some(result) = result {
            if let Some(cause) = &result.launch_failure {
                // `step` has told the user what it could not do itself.
                if !self.has_started {
                    tracing::warn!(job = %self.key.job, step = %self.key.step, "cannot start: {cause}");
                }
                self.node.directory.bar(self.key.job_key(), Some(self.key.step), cause.to_string());
            }
            self.node.tell(Event::StepEnded(self.key, result.clone())).await;
            self.hold(result).await;
        }
        self.release().await;
    }

    fn say(&mut self, order: ToStep) {
        // One that does not read what it is sent is treated as one that is not there.
        self.control.take_if(|control| !control.send(order));
    }

    /// Says all that a connection has yet to hear. Only `go` and the signals must not be said twice.
    fn brief(&mut self) {
        if self.control.is_none() {
            return;
        }
        let stop = self.orders.stop();
        if let Some(go) = self.go.take().filter(|_| !self.has_started && stop.is_none()) {
            self.has_started = true;
            self.say(ToStep::Launch(Box::new(*go)));
        }
        if self.has_started {
            std::mem::take(&mut self.signals).into_iter().for_each(|signal| self.say(ToStep::Signal(signal)));
        }
        if let Some(is_paused) = self.orders.is_paused().filter(|_| self.has_started && stop.is_none()) {
            let signal = if is_paused { Signal::STOP } else { Signal::CONT };
            self.say(ToStep::Signal(StepSignal { signal, leaders_only: false }));
        }
        stop.into_iter().for_each(|(stop, _)| self.say(ToStep::Stop(stop)));
        if self.is_killing {
            self.say(ToStep::Kill);
        }
    }

    async fn take(&mut self, message: Message) {
        match message {
            Message::Connected { stream, started } => {
                (self.control, self.has_started) = (Some(Control::new(stream)), self.has_started || started);
                self.brief();
                self.streams
                    .keys()
                    .copied()
                    .collect::<Vec<_>>()
                    .into_iter()
                    .for_each(|id| self.say(ToStep::OpenStream(id)));
            }
            Message::Launch(go) if !self.has_started => {
                self.go = Some(go);
                self.brief();
            }
            Message::Signal(signal) if self.control.is_some() && self.has_started => self.say(ToStep::Signal(signal)),
            Message::Signal(signal) if !self.signals.contains(&signal) => self.signals.push(signal),
            Message::Stream(answer) => {
                self.next_stream += 1;
                self.streams.retain(|_, waiting| !waiting.is_closed());
                self.streams.insert(self.next_stream, answer);
                self.say(ToStep::OpenStream(self.next_stream));
            }
            Message::StreamOpened(id, stream) => _ = self.streams.remove(&id).map(|answer| answer.send(Ok(stream))),
            Message::Sample(id) if self.control.is_some() => self.say(ToStep::Sample(id)),
            Message::Sample(id) => self.sampled(id, Usage::default()).await,
            Message::Launch(_) | Message::Signal(_) => {}
        }
    }

    async fn sampled(&self, id: u64, own: Usage) {
        let usage = overrule(own, &self.node.helper.measure(self.key).await);
        self.node.tell(Event::Sampled(id, Some(usage))).await;
    }

    /// Until every process of the step is gone, or is found to be stuck. Gives nothing if the step is dismissed first.
    async fn watch(&mut self) -> Option<StepResult> {
        let (mut pulse, watched_since) = (Instant::now() + PULSE, alarm::now());
        let mut suspect_at = Instant::now() + start::SLOW;
        let (result, with_step) = loop {
            let kill_at = self.orders.stop().map(|(_, at)| if self.is_killing { at + LAST_WORDS } else { at });
            tokio::select! {
                biased;
                said = Control::next(&mut self.control) => match said {
                    Some(FromStep::Finished(result)) => break (result, false),
                    Some(FromStep::Sampled(sample)) => self.sampled(sample.id, sample.usage).await,
                    Some(FromStep::Ran(_)) => {}
                    None => (self.control, pulse) = (None, Instant::now() + PULSE / 25),
                },
                order = self.orders.next() => match order? {
                    Some(message) => self.take(message).await,
                    None => self.brief(),
                },
                () = sleep_until(pulse), if self.control.is_none() => {
                    let has_run_nothing = !self.has_started && !self.was_taken_over;
                    if !self.node.helper.measure(self.key).await.is_set("alive") {
                        let death = format!("the step process on {} died before it had", self.node.name);
                        if has_run_nothing {
                            break (start::unstarted(format!("{death} started anything"), true), true);
                        }
                        break (lost(&format!("{death} reported")), true);
                    }
                    if has_run_nothing && self.is_main && suspect_at <= Instant::now() {
                        if let Some(fault) = self.node.trials.find_fault().await {
                            return Some(start::unstarted(fault, true));
                        }
                        suspect_at = Instant::now() + start::SLOW;
                    }
                    pulse = Instant::now() + PULSE;
                }
                () = sleep_until(kill_at.unwrap_or(pulse)), if kill_at.is_some() => {
                    if std::mem::replace(&mut self.is_killing, true) {
                        break (lost(&format!("the step process on {} did not answer, and was killed", self.node.name)), true);
                    }
                    self.say(ToStep::Kill);
                }
            }
        };
        // Its own word on when it ended counts only for a time at which this daemon was not there to see.
        let was_unseen = self.was_taken_over && alarm::now().since(watched_since) < LAST_WORDS;
        let ended = result.ended.filter(|_| was_unseen);
        let counters = self.kill(with_step).await;
        let result = StepResult {
            out_of_memory: result.out_of_memory || counters.is_set("oom-kills"),
            usage: overrule(result.usage, &counters),
            launch_failure: result.launch_failure.map(|text| text.clipped(FAILURE_BYTES)),
            lost: result.lost.map(|text| text.clipped(FAILURE_BYTES)),
            exit: result.exit,
            is_sending: result.is_sending,
            is_nodes_fault: result.is_nodes_fault,
            lacks_room: result.lacks_room,
            ended: ended.or(Some(alarm::now())),
        };
        Some(self.judge(result).await)
    }

    /// Returns when nothing is left, or when the node has been drained for what is. The step's result is then reported,
    /// so that the job can leave its other nodes, but what it holds here is given to no other job.
    async fn kill(&mut self, with_step: bool) -> Counters {
        let since = Instant::now();
        loop {
            let counters = self.node.helper.kill(self.key, with_step).await;
            if !(counters.is_set("populated") || with_step && counters.is_set("alive")) {
                return counters;
            }
            if since.elapsed() >= self.node.unkillable_after {
                self.report_stuck(&counters).await;
                return counters;
            }
        }
    }

    async fn report_stuck(&mut self, counters: &Counters) {
        let pid = match counters.get("first-pid") {
            None if counters.is_set("alive") => self.node.helper.pid(self.key).await,
            task => task,
        };
        let reason = stuck::reason(self.key, pid);
        tracing::warn!("{reason}");
        self.is_stuck = true;
        self.node.tell(Event::Stuck(self.key, Some(reason))).await;
    }

    /// `step` keeps its result until the controller has recorded it, in case this daemon dies first.
    async fn hold(&mut self, mut result: StepResult) {
        let refusal = self.node.directory.listing.borrow().refusal(self.key);
        let refusal = refusal.unwrap_or_else(|| RefusalKind::AlreadyDone.into());
        // Each `srun` that waits asks again.
        self.streams.clear();
        loop {
            let order = tokio::select! {
                order = self.orders.next() => order,
                // One that dies while it sends its outputs must not keep the job on the node.
                () = tokio::time::sleep(8 * PULSE), if result.is_sending => {
                    if !self.node.helper.measure(self.key).await.is_set("alive") {
                        result.is_sending = false;
                        self.node.tell(Event::StepEnded(self.key, result.clone())).await;
                    }
                    continue;
                }
            };
            let Some(order) = order else { return };
            match order {
                Some(Message::Connected { stream, .. }) => self.control = Some(Control::new(stream)),
                Some(Message::Stream(answer)) => _ = answer.send(Err(refusal.clone())),
                Some(Message::Sample(id)) => self.node.tell(Event::Sampled(id, None)).await,
                _ => {}
            }
        }
    }

    async fn release(mut self) {
        self.node.directory.remove(self.key);
        self.say(ToStep::Dismiss);
        if self.control.is_some() {
            let _ = tokio::time::timeout(FAREWELL, async { while Control::next(&mut self.control).await.is_some() {} })
                .await;
        }
        if self.is_start_unanswered {
            // Or the release could overtake the start.
            self.node.trials.until_sound().await;
        }
        let since = Instant::now();
        while let Err(cause) = self.node.helper.release(self.key).await {
            if !self.is_stuck && since.elapsed() >= self.node.unkillable_after {
                tracing::warn!(job = %self.key.job, step = %self.key.step, "cannot release: {cause}");
                let counters = self.node.helper.measure(self.key).await;
                self.report_stuck(&counters).await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        if self.is_stuck || self.was_taken_over {
            self.node.tell(Event::Stuck(self.key, None)).await;
        }
    }
}

fn lost(why: &str) -> StepResult {
    StepResult { exit: Exit::by_signal(Signal::KILL.0), lost: Some(why.into()), ..StepResult::default() }
}

/// What is billed comes from the cgroup wherever it can.
fn overrule(own: Usage, counters: &Counters) -> Usage {
    Usage {
        user_micros: counters.get("user-usec").unwrap_or(own.user_micros),
        system_micros: counters.get("system-usec").unwrap_or(own.system_micros),
        peak_memory: counters.get("memory-peak").unwrap_or(own.peak_memory),
        peak_node: None,
        ..own
    }
}
