//! A node kills what its controller does not know of, so a host must not leave its own cluster under running jobs.

use std::path::Path;
use std::time::Duration;

use api::{Client, JobQuery, Reply, Request};
use model::{JobFilter, JobState};

use crate::error::Error;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Asks the cluster behind the gateway's `socket`. One that does not answer is no reason to stay in it.
pub fn check(socket: &Path) -> Result<(), Error> {
    let filter = JobFilter { states: vec![JobState::Running, JobState::Suspended], ..JobFilter::default() };
    let query = Request::Jobs(JobQuery { filter, ..JobQuery::default() });
    let answer = Client::at(socket).with_patience(Some(TIMEOUT)).call(query);
    if let Ok(Reply::Jobs(page)) = answer
        && let Some(view) = page.jobs.first()
    {
        return Err(Error::Running(view.job.id));
    }
    Ok(())
}
