//! Runs a log of jobs through the scheduler on a virtual clock. The scheduler learns a job's run time as it would on a
//! real cluster: when the job ends.

use std::collections::{BTreeMap, BTreeSet};

use model::job_fact::Change;
use model::{
    BlobId, Caller, Gid, JobFact, JobId, JobKind, JobSpec, Payload, SnapshotHead, StepId, StepResult, Time, Token, Uid,
    fact::Event,
};

use crate::decide::{Answer, Command, Report, Submission, decide};
use crate::state::{State, apply};

/// A shorter job counts as this long in a slowdown, or a few of them would make the mean.
const SHORTEST_SECONDS: f64 = 10.0;

pub struct Arrival {
    pub at: Time,
    pub uid: Uid,
    pub spec: JobSpec,
    /// How long it runs, unless its time limit comes first.
    pub seconds: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Figures {
    /// Those that ran to their end. The means are over these.
    pub jobs: u64,
    pub mean_bounded_slowdown: f64,
    pub mean_wait_seconds: f64,
    pub max_wait_seconds: f64,
    /// Of the CPUs, from the first submission to the last end.
    pub utilisation: f64,
    /// Why the first job that was refused was.
    pub first_refusal: Option<String>,
}

struct Replay {
    state: State,
    now: Time,
    /// When each unfinished job was submitted, and how long it runs.
    unfinished: BTreeMap<JobId, (Time, u64)>,
    ends: BTreeSet<(Time, JobId, u32)>,
    figures: Figures,
    cpu_seconds: f64,
}

/// `cluster` has the policy, the nodes and the roster.
pub fn replay(cluster: SnapshotHead, mut arrivals: Vec<Arrival>) -> Figures {
    arrivals.sort_by_key(|arrival| arrival.at);
    let state = State::restore(cluster, []);
    let first = arrivals.first().map_or(Time(0), |arrival| arrival.at);
    let mut replay = Replay {
        state,
        now: first,
        unfinished: BTreeMap::new(),
        ends: BTreeSet::new(),
        figures: Figures::default(),
        cpu_seconds: 0.0,
    };
    let mut arrivals = arrivals.into_iter().zip(0..).peekable();
    loop {
        let graces = replay.state.timers.first().map(|(time, _)| *time);
        let next = [arrivals.peek().map(|(arrival, _)| arrival.at), replay.ends.first().map(|end| end.0), graces];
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
    let offered = state.hosts.totals().1 as f64 * now.since(first).as_secs_f64();
    Figures {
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
            let Some(Event::Job(JobFact { id, change })) = &fact.event else { continue };
            let Some(job) = self.state.job(*id) else { continue };
            let seconds = self.unfinished.get(id).map_or(0, |(_, seconds)| *seconds);
            let end = match change {
                Some(Change::Started(_)) => self.now.plus_seconds(seconds).min(job.runs_out()),
                Some(Change::Ended(ending)) if ending.state != model::JobState::Completed => self.now,
                _ => continue,
            };
            self.ends.insert((end, *id, job.attempt));
        }
        Ok((decision.answer, !decision.facts.is_empty()))
    }

    fn advance(&mut self) {
        while let Ok((_, true)) = self.run(Command::Advance) {}
    }

    fn submit(&mut self, Arrival { at, uid, spec, seconds }: Arrival, token: Token) {
        let payload = Some(Payload { script: Some(BlobId::default()), ..Payload::default() });
        let spec = JobSpec { kind: JobKind::Batch, work_dir: "/".into(), ..spec };
        let caller = Caller { uid, gid: Gid(0), groups: Vec::new() };
        let submission = Submission { token, spec, payload, ..Submission::default() };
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
        let Some(run) = job.run.clone() else { return };
        let ran = self.now.since(run.started).as_secs_f64();
        self.cpu_seconds += ran * f64::from(run.cpu_count());
        if let Some((submitted, _)) = self.unfinished.get(&id).filter(|_| job.is_running() && run.preemption.is_none())
        {
            let wait = run.started.since(*submitted).as_secs_f64();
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
