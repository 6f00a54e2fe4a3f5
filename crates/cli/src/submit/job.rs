//! Asking the controller for a new job.

use api::{Client, Submit, Submitted, submitter};
use model::grammar::{duration, hostlist};
use model::{Forecast, JobKind, JobRequest, Money, Payload, Text, TimeLimit};

use super::Front;
use super::options::Options;
use crate::error::say;
use crate::{Error, times};

/// `name` is for a job that was given none.
pub fn describe(
    client: &mut Client,
    options: &mut Options,
    name: Text,
    payload: Option<Payload>,
) -> Result<Submit, Error> {
    let request = request(options, name)?;
    Ok(Submit {
        test_only: options.test_only,
        rules: options.rules.take(),
        immediate: request.others.is_empty() && options.immediate.is_some_and(|seconds| seconds <= 1),
        cluster: options.clusters.as_deref().map(|names| cluster(client, names)).transpose()?.flatten(),
        ..Submit::new(request, payload)?
    })
}

/// For a job, or one of its components.
pub fn request(options: &mut Options, name: Text) -> Result<JobRequest, Error> {
    let mut request = std::mem::take(&mut options.job);
    request.resources = options.resources.clone();
    let job = &mut request.options;
    job.kind = match options.front {
        Front::Sbatch => JobKind::Batch,
        Front::Srun => JobKind::Run,
        Front::Salloc => JobKind::Allocation,
    };
    job.name = options.name.clone().unwrap_or(name);
    job.tres_bind = options.tres_bind();
    job.work_dir = options.chdir.clone().unwrap_or_default();
    submitter::complete_options(job)?;
    if options.chdir.is_some() && !job.work_dir.as_path().is_dir() {
        options.warn(format!("there is no folder {} here; the job fails if its node has none", job.work_dir));
    }
    options.tell_warnings();
    Ok(request)
}

/// The name that the controller must have, if that is still to be checked.
fn cluster(client: &mut Client, names: &str) -> Result<Option<String>, Error> {
    let is_listed = |own: &str| names.split(',').any(|name| name.trim().eq_ignore_ascii_case(own));
    let listed = is_listed("all") || (names.contains(',') && is_listed(&client.cluster()?.policy.cluster));
    Ok((!listed).then(|| names.to_owned()))
}

/// Passes the controller's warnings on to the user.
pub fn submit(client: &mut Client, options: &Options, submit: Submit) -> Result<Submitted, Error> {
    let submitted = transfer::upload::submit(client, submit)?;
    for warning in &submitted.warnings {
        options.tell(format_args!("warning: {}", Text::from(warning.as_str())));
    }
    Ok(submitted)
}

/// `--test-only`.
pub fn forecast(client: &mut Client, options: &Options, submit: Submit) -> Result<u8, Error> {
    let tasks = submit.request.array.as_ref().map_or(1, |array| array.tasks.len());
    let Forecast { job, start, cpus, nodes, partition, rate, time_limit, currency, messages } =
        client.forecast(submit)?;
    for message in messages {
        say(options.front.name(), Text::from(message));
    }
    // Clients parse the date, so where none is known it is a year from now, as in Slurm.
    let start = times::show(start.unwrap_or_else(|| times::now().plus_seconds(365 * 86_400)));
    let nodes = if nodes.is_empty() { "(null)".to_owned() } else { hostlist::compress(&nodes) };
    let place = format!("using {cpus} processors on nodes {nodes} in partition {partition}");
    say(options.front.name(), format_args!("Job {job} to start at {start} {place}"));
    if let Some(rate) = rate {
        say(options.front.name(), most_cost(rate, time_limit, tasks, &currency));
    }
    Ok(0)
}

/// `rate` is for an hour of one task.
fn most_cost(rate: Money, limit: TimeLimit, tasks: u64, currency: &str) -> String {
    let currency = if currency.is_empty() { String::new() } else { format!(" {}", Text::from(currency)) };
    let each = if tasks > 1 { format!(" for each of {tasks} tasks") } else { String::new() };
    let hourly = format!("{rate}{currency} an hour{each}");
    match limit.seconds() {
        Some(seconds) => {
            let most = rate.over(seconds.saturating_mul(1000)).part(tasks.into(), 1);
            format!("Cost at most {most}{currency}: {} at {hourly}", duration::padded(seconds))
        }
        None => format!("Cost {hourly}, with no time limit to bound it"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_that_a_job_can_cost_is_its_rate_for_its_time_limit_and_tasks() {
        let said = |seconds, tasks| most_cost("3.6".parse().unwrap(), TimeLimit::from_seconds(seconds), tasks, "USD");
        assert_eq!(said(1800, 1), "Cost at most 1.80 USD: 00:30:00 at 3.60 USD an hour");
        assert_eq!(said(60, 10), "Cost at most 0.60 USD: 00:01:00 at 3.60 USD an hour for each of 10 tasks");
        assert_eq!(said(0, 1), "Cost 3.60 USD an hour, with no time limit to bound it");
    }
}
