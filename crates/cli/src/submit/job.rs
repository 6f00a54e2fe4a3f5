//! Asking the controller for a new job.

use model::grammar::hostlist;
use model::{Forecast, JobKind, JobSpec, Text};
use wire::client::Client;
use wire::{Parcel, Submit, Submitted, request};

use super::options::Options;
use super::{Front, context};
use crate::ask::{self, answer};
use crate::error::say;
use crate::{Error, names, times};

/// `name` is for a job that was given none.
pub fn describe(
    client: &mut Client,
    options: &mut Options,
    name: Text,
    parcel: Option<Parcel>,
) -> Result<Submit, Error> {
    let mut spec = JobSpec {
        kind: match options.front {
            Front::Sbatch => JobKind::Batch,
            Front::Srun => JobKind::Run,
            Front::Salloc => JobKind::Allocation,
        },
        name: options.name.clone().unwrap_or(name),
        resources: options.resources.clone(),
        submit_host: nix::unistd::gethostname().unwrap_or_default().into(),
        submit_session: nix::unistd::getsid(None).map_or(0, |session| session.as_raw().unsigned_abs()),
        ..std::mem::take(&mut options.job)
    };
    spec.work_dir = context::absolute(options.chdir.as_ref().unwrap_or(&Text::default()))?;
    if options.chdir.is_some() {
        spec.submit_dir = context::current_folder().ok().map(Text::from);
        if !spec.work_dir.as_path().is_dir() {
            options.warn(format!("there is no folder {} here; the job fails if its node has none", spec.work_dir));
        }
    }
    if !spec.mail_types.is_empty() {
        spec.mail_user.get_or_insert_with(|| names::user(names::me()).into());
    }
    if spec.mail_user.is_some() {
        options.warn("no mail is sent: --mail-type and --mail-user are only kept with the job");
    }
    options.tell_warnings();
    Ok(Submit {
        token: wire::random::token()?,
        spec,
        parcel,
        array: options.array.take(),
        hold: options.hold,
        test_only: options.test_only,
        immediate: options.immediate.is_some_and(|seconds| seconds <= 1),
        cluster: options.clusters.as_deref().map(|names| cluster(client, names)).transpose()?.flatten(),
    })
}

/// The name that the controller must have, if that is still to be checked.
fn cluster(client: &mut Client, names: &str) -> Result<Option<String>, Error> {
    let is_listed = |own: &str| names.split(',').any(|name| name.trim().eq_ignore_ascii_case(own));
    let listed = is_listed("all") || (names.contains(',') && is_listed(&ask::cluster(client)?.policy.cluster));
    Ok((!listed).then(|| names.to_owned()))
}

pub fn submit(client: &mut Client, options: &Options, submit: Submit) -> Result<Submitted, Error> {
    let submitted = answer!(client, request::Kind::Submit(submit) => Submitted)?;
    for warning in &submitted.warnings {
        options.tell(format_args!("warning: {}", Text::from(warning.as_str())));
    }
    Ok(submitted)
}

/// `--test-only`.
pub fn forecast(client: &mut Client, options: &Options, submit: Submit) -> Result<u8, Error> {
    let Forecast { job, start, cpus, nodes, partition, .. } =
        answer!(client, request::Kind::Submit(submit) => Forecast)?;
    // Clients parse the date, so where none is known it is a year from now, as in Slurm.
    let start = times::show(start.unwrap_or_else(|| times::now().plus_seconds(365 * 86_400)));
    let nodes = if nodes.is_empty() { "(null)".to_owned() } else { hostlist::compress(&nodes) };
    let place = format!("using {cpus} processors on nodes {nodes} in partition {partition}");
    say(options.front.name(), format_args!("Job {job} to start at {start} {place}"));
    Ok(0)
}
