//! What takes a call to the cluster, or a wait for a signal. Each runs in a thread and ends in an event.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use api::{Attach, Await, Client, Grant, JobQuery, Request, Until};
use model::{Exit, JobAction, JobFilter, JobIdentity, RefusalKind, Selector};
use signal_hook::iterator::{Handle, Signals};

use super::events::{Event, EventSender};
use crate::ask;

/// How long a signal that should end srun waits for the controller's word.
const BRIEF: Duration = Duration::from_secs(5);

/// A ticket from before a rotation of the CA is refused, and `step` is then asked for again.
pub fn attach(sender: &EventSender, attach: Attach, step: Selector, node: usize, pause: Duration) -> io::Result<()> {
    sender.spawn(move |sender| {
        std::thread::sleep(pause);
        let client = || Client::default().with_patience(None);
        let outcome = client().attach(attach.clone()).or_else(|error| {
            if error.refusal().is_none_or(|refusal| refusal.kind != RefusalKind::AccessDenied) {
                return Err(error);
            }
            client().attach(Attach { ticket: client().join_step(step)?.ticket, ..attach })
        });
        sender.send(Event::Attached { node, outcome });
    })
}

fn filter(grant: &Grant, whole_job: bool) -> JobFilter {
    let selector = |each: &Grant| Selector { step: (!whole_job).then_some(each.step.id), ..each.job.selector() };
    JobFilter { jobs: grant.components().map(selector).collect(), ..JobFilter::default() }
}

pub fn cancel(sender: &EventSender, grant: &Grant, whole_job: bool) -> io::Result<()> {
    let filter = filter(grant, whole_job);
    // A step that srun itself gives up keeps its grace, and is not recorded as cancelled by anybody.
    let verb = if whole_job { JobAction::Cancel } else { JobAction::Relinquish(Exit::default()) };
    sender.spawn(move |sender| {
        // It fails if the step has ended meanwhile; and if the controller never hears, the tether ends the step.
        let _ = ask::order(&mut Client::default(), filter, verb);
        sender.send(Event::Cancelled);
    })
}

pub fn ask_whether_stopping(sender: &EventSender, grant: &Grant) -> io::Result<()> {
    let query = JobQuery { filter: filter(grant, true), ..JobQuery::default() };
    let step = grant.step.id;
    sender.spawn(move |sender| {
        let queued_jobs = Client::default().with_patience(Some(BRIEF)).jobs(query).map(|page| page.jobs);
        let mut jobs = queued_jobs.unwrap_or_default().into_iter().map(|queued| queued.job);
        let stopping =
            jobs.any(|job| job.ending.is_some() || job.step(step).is_some_and(|step| step.stopping.is_some()));
        sender.send(Event::WasStopping(stopping));
    })
}

/// Only the controller can tell a node that has died from one that is silent.
pub fn await_record(sender: &EventSender, grant: &Grant, component: usize) -> io::Result<()> {
    let wish = Await { step: Some(grant.step.id), ..Await::of(grant.job.id, Until::Over) };
    sender.spawn(move |sender| {
        let answer = Client::default().with_patience(None).call(Request::AwaitJob(wish));
        if matches!(answer, Ok(_) | Err(api::Error::Refused(_))) {
            sender.send(Event::Recorded(component));
        }
    })
}

/// Once the loop has ended, each signal does again what it would have done, until another loop takes over.
pub fn catch(sender: &EventSender, signals: impl IntoIterator<Item = i32>) -> io::Result<()> {
    static CATCHER: Mutex<Option<Handle>> = Mutex::new(None);
    let mut signals = Signals::new(signals)?;
    if let Some(earlier) = CATCHER.lock().ok().and_then(|mut catcher| catcher.replace(signals.handle())) {
        earlier.close();
    }
    sender.spawn(move |sender| {
        for signal in signals.forever() {
            if !sender.send(Event::Signal(signal)) {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    })
}
