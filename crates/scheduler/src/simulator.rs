//! Runs a log of jobs through the scheduler on a virtual clock. The scheduler learns a job's run time as it would on a
//! real cluster: when the job ends.

use std::collections::{BTreeMap, BTreeSet};

use model::{
    Arrival, BlobId, Caller, Event, Gid, JobChange, JobFact, JobId, JobKind, PayloadIds, ScheduleFigures, SnapshotHead,
    StepId, StepResult, Time, Token,
};

use crate::decide::{Answer, Command, Report, Submission, decide};
use crate::state::{State, apply};

/// A shorter job counts as this long in a slowdown, or a few of them would make the mean.
const SHORTEST_SECONDS: f64 = 10.0;

struct Replay {
    state: State,
    now: Time,
    /// When each unfinished job was submitted, and how long it runs.
    unfinished: BTreeMap<JobId, (Time, u64)>,
    ends: BTreeSet<(Time, JobId, u32)>,
    figures: ScheduleFigures,
    cpu_seconds: f64,
}

/// `cluster` has the policy, the nodes and the associations.
pub fn replay(cluster: SnapshotHead, mut arrivals: Vec<Arrival>) -> ScheduleFigures {
    arrivals.sort_by_key(|arrival| arrival.at);
    let state = State::restore(cluster, [], None);
    let first = arrivals.first().map_or(Time(0), |arrival| arrival.at);
    let mut replay = Replay {
        state,
        now: first,
        unfinished: BTreeMap::new(),
        ends: BTreeSet::new(),
        figures: ScheduleFigures::default(),
        cpu_seconds: 0.0,
    };
    let mut arrivals = arrivals.into_iter().zip(0..).peekable();
    loop {
        let graces = replay.state.timers.first().map(|(time, _)| *time);
        let look = replay.state.next_look_at_estimates().filter(|time| *time > replay.now);
        let next = [arrivals.peek().map(|(arrival, _)| arrival.at), replay.ends.first().map(|end| end.0), graces, look];
        let Some(now) = next.into_iter().flatten().min() else { break };
        replay.now = now;
        while let Some(&(_, id, attempt)) = replay.ends.first().filter(|end| end.0 <= now) {
            replay.ends.pop_first();
            replay.finish(id, attempt);
        }
        while let Some((arrival, number)) = arrivals.next_if(|(arrival, _)| arrival.at <= now) {
            replay.submit(arrival, Token(0, number));
        }
        replay.advance();
    }
    let Replay { state, now, figures, cpu_seconds, .. } = replay;
    let jobs = figures.jobs.max(1) as f64;
    let offered = state.hosts.total().cpus as f64 * now.since(first).as_secs_f64();
    ScheduleFigures {
        mean_bounded_slowdown: figures.mean_bounded_slowdown / jobs,
        mean_wait_seconds: figures.mean_wait_seconds / jobs,
        utilisation: crate::accounting::fair_tree::part(cpu_seconds, offered),
        ..figures
    }
}

impl Replay {
    /// Says whether anything changed.
    fn run(&mut self, command: Command) -> Result<(Answer, bool), model::Refusal> {
        let decision = decide(&self.state, command, self.now)?;
        for fact in &decision.facts {
            apply(&mut self.state, fact);
            let Event::Job(JobFact { id, change }) = &fact.event else { continue };
            let Some(job) = self.state.job(*id) else { continue };
            let seconds = self.unfinished.get(id).map_or(0, |(_, seconds)| *seconds);
            let end = match change {
                JobChange::Started(_) => self.now.plus_seconds(seconds).min(job.runs_out()),
                JobChange::Ended(ending) if ending.state != model::JobState::Completed => self.now,
                _ => continue,
            };
            self.ends.insert((end, *id, job.attempt));
        }
        Ok((decision.answer, !decision.facts.is_empty()))
    }

    fn advance(&mut self) {
        while let Ok((_, true)) = self.run(Command::Advance) {}
    }

    fn submit(&mut self, Arrival { at, uid, mut request, seconds }: Arrival, token: Token) {
        let payload_ids = Some(PayloadIds { script: Some(BlobId::default()), ..PayloadIds::default() });
        request.options.kind = JobKind::Batch;
        request.options.work_dir = "/".into();
        let caller = Caller { uid, gid: Gid(0), groups: Vec::new() };
        let submission = Submission { token, request, payload_ids, ..Submission::default() };
        match self.run(Command::Submit { caller, submission, recalled: Vec::new() }) {
            Ok((Answer::Submitted { job, .. }, _)) => {
                self.unfinished.insert(job, (at, seconds));
            }
            Ok(_) => {}
            Err(refusal) => {
                self.figures.first_refusal.get_or_insert_with(|| refusal.to_string());
            }
        }
    }

    fn finish(&mut self, id: JobId, attempt: u32) {
        let Some(job) = self.state.job(id).filter(|job| job.attempt == attempt && !job.holding().is_empty()) else {
            return;
        };
        let Some(run) = job.run().cloned() else { return };
        let ran = self.now.since(run.clock.started).as_secs_f64();
        self.cpu_seconds += ran * f64::from(run.allocation.cpu_count());
        if let Some((submitted, _)) = self.unfinished.get(&id).filter(|_| job.is_running() && run.preemption.is_none())
        {
            let wait = run.clock.started.since(*submitted).as_secs_f64();
            let figures = &mut self.figures;
            figures.jobs += 1;
            figures.mean_bounded_slowdown += ((wait + ran) / ran.max(SHORTEST_SECONDS)).max(1.0);
            figures.mean_wait_seconds += wait;
            figures.max_wait_seconds = figures.max_wait_seconds.max(wait);
            self.unfinished.remove(&id);
        }
        let ended = Report::StepEnded { step: StepId::BATCH, result: StepResult::default(), timed_out: false };
        let cleared = run.holding.iter().map(|node| (node, Report::Cleared));
        for (node, report) in run.holding.first().map(|node| (node, ended)).into_iter().chain(cleared) {
            let _ = self.run(Command::Report { node: node.clone(), job: id, attempt, report });
        }
    }
}
