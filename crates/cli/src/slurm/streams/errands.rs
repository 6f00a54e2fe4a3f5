//! What takes a call to the cluster, or a wait for a signal. Each runs in a thread and ends in an event.

use std::io;
use std::time::Duration;

use model::job_order::Verb;
use model::{Exit, JobFilter, Nothing, Selector};
use signal_hook::iterator::Signals;
use wire::r#await::Until;
use wire::client::{self, Client};
use wire::{Attach, Await, Grant, JobQuery, request};

use super::events::{Event, Post};
use crate::ask;

/// How long a signal that should end srun waits for the controller's word.
const BRIEF: Duration = Duration::from_secs(5);

pub fn attach(post: &Post, grant: &Grant, node: usize, pause: Duration) -> io::Result<()> {
    let address = grant.addresses.get(node).cloned().unwrap_or_default();
    let attach = Attach { address, ticket: grant.ticket.clone() };
    post.spawn(move |post| {
        std::thread::sleep(pause);
        post.send(Event::Attached { node, outcome: Client::default().with_patience(None).attach(attach) });
    })
}

fn filter(grant: &Grant, whole_job: bool) -> JobFilter {
    let selector = Selector { step: (!whole_job).then_some(grant.step.id), ..grant.job.selector() };
    JobFilter { jobs: vec![selector], ..JobFilter::default() }
}

pub fn cancel(post: &Post, grant: &Grant, whole_job: bool) -> io::Result<()> {
    let filter = filter(grant, whole_job);
    // A step that srun itself gives up keeps its grace, and is not recorded as cancelled by anybody.
    let verb = if whole_job { Verb::Cancel(Nothing {}) } else { Verb::Relinquish(Exit::default()) };
    post.spawn(move |post| {
        // It fails if the step has ended meanwhile; and if the controller never hears, the tether ends the step.
        let _ = ask::order(&mut Client::default(), filter, verb);
        post.send(Event::Cancelled);
    })
}

pub fn ask_whether_stopping(post: &Post, grant: &Grant) -> io::Result<()> {
    let (query, step) = (JobQuery { filter: filter(grant, true), ..JobQuery::default() }, grant.step.id);
    post.spawn(move |post| {
        let views = ask::jobs(&mut Client::default().with_patience(Some(BRIEF)), query).map(|page| page.jobs);
        let mut jobs = views.unwrap_or_default().into_iter().map(|view| view.job);
        let stopping =
            jobs.any(|job| job.ending.is_some() || job.step(step).is_some_and(|step| step.stopping.is_some()));
        post.send(Event::WasStopping(stopping));
    })
}

/// Only the controller can tell a node that has died from one that is silent.
pub fn await_record(post: &Post, grant: &Grant) -> io::Result<()> {
    let wish = Await { job: grant.job.id, until: Until::Over.into(), step: Some(grant.step.id), tether: false };
    post.spawn(move |post| {
        let answer = Client::default().with_patience(None).call(request::Kind::AwaitJob(wish));
        if matches!(answer, Ok(_) | Err(client::Error::Refused(_))) {
            post.send(Event::Recorded);
        }
    })
}

/// Once the loop has ended, each signal does again what it would have done.
pub fn catch(post: &Post, signals: impl IntoIterator<Item = i32>) -> io::Result<()> {
    let mut signals = Signals::new(signals)?;
    post.spawn(move |post| {
        for signal in signals.forever() {
            if !post.send(Event::Signal(signal)) {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    })
}
