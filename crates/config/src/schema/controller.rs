//! `controller.*`: how the queue behaves.

use model::{Backfill, IndexSet, JobId, License, Megabytes, ParseError, PrivateData, Uid};

use super::site::program;
use super::{Kind, Row, row, uid};
use crate::Service;
use crate::value::{distinct, flag, list, number, seconds, unless};

/// Far enough below what a script's arithmetic can hold that ids never get there.
const FIRST_JOB_ID: u64 = 1 << 48;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Controller {
    /// None: on this host, where it listens.
    pub address: Option<String>,
    pub listen: String,
    pub database: model::database::Database,
    pub first_job_id: JobId,
    pub licenses: Vec<License>,
    pub step_ports: Option<IndexSet>,
    pub administrators: Vec<Uid>,
    pub min_job_age_seconds: u32,
    pub kill_grace_seconds: u32,
    pub node_timeout_seconds: u32,
    pub requeue: bool,
    pub kill_on_invalid_dependency: bool,
    pub enrol_users: bool,
    pub private_jobs: bool,
    pub guards_cron_jobs: bool,
    pub interactive_step: bool,
    pub backfill: Backfill,
    pub user_top: bool,
    pub queue_quota: Megabytes,
    pub private_data: Vec<PrivateData>,
    /// The text of a `job_submit.lua`.
    pub job_submit: Option<String>,
}

/// A job cannot listen on a port below 1024.
fn port_range(text: &str) -> Result<IndexSet, ParseError> {
    let port = |word: &str| word.trim().parse::<u16>().ok().filter(|&port| port >= 1024);
    match text.split_once('-').and_then(|(first, last)| port(first).zip(port(last))) {
        Some((first, last)) if first <= last => Ok(IndexSet::stepped(first.into(), last.into(), 1)),
        _ => Err(ParseError::malformed(text, "a range of ports within 1024-65535, such as 12000-12999")),
    }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    row!("controller.first-job-id", Kind::Number => "1", [Service::Controller],
        "The lowest job id. Ids never go back, so lowering it later changes nothing.",
        Once |text| controller.first_job_id = JobId(number(text, 1..=FIRST_JOB_ID, "for a first job id")?)),
    row!("controller.licenses", Kind::List => "none", [Service::Controller],
        "The cluster's licenses, such as `matlab:2,ansys`.",
        Once |text| controller.licenses = distinct(text, str::parse::<License>, |license| license.name.clone())?),
    row!("controller.step-ports", Kind::Text => "12000-12999", [Service::Controller],
        "The ports from which `srun --resv-ports` reserves. Nothing else on the nodes should listen on them.",
        Once |text| controller.step_ports = Some(port_range(text)?)),
    row!("controller.administrators", Kind::Users => "none", [Service::Controller],
        "The users who may act on any job or node, as root may.",
        Once |text| controller.administrators = list(text, uid)?),
    row!("controller.min-job-age", Kind::Seconds => "300", [Service::Controller],
        "How long `squeue` and `scontrol` still know a job that has ended.",
        Once |text| controller.min_job_age_seconds = seconds(text, 0)?),
    row!("controller.queue-quota", Kind::Size => "2G", [Service::Controller],
        "What one user's jobs may take up in the queue, with their scripts and environments. A plain job takes 1K.",
        Once |text| controller.queue_quota = text.parse()?),
    row!("controller.kill-grace", Kind::Seconds => "30", [Service::Controller],
        "The time between TERM and KILL, for a job that is cancelled or out of time.",
        Once |text| controller.kill_grace_seconds = seconds(text, 0)?),
    row!("controller.node-timeout", Kind::Seconds => "300", [Service::Controller],
        "How long a node may be silent before it is down and its jobs are lost. If most fall silent at once, it is 12 \
         times this.",
        Once |text| controller.node_timeout_seconds = seconds(text, 1)?),
    row!("controller.requeue", Kind::Flag => "true", [Service::Controller],
        "Whether a batch job may be requeued, unless it says `--requeue` or `--no-requeue`.",
        Once |text| controller.requeue = flag(text)?),
    row!("controller.kill-on-invalid-dependency", Kind::Flag => "false", [Service::Controller],
        "Whether a job whose dependency can never be met is cancelled, rather than left pending.",
        Once |text| controller.kill_on_invalid_dependency = flag(text)?),
    row!("controller.enrol-users", Kind::Flag => "true", [Service::Controller],
        "Whether a user with no association is enrolled in the account `default`, rather than refused.",
        Once |text| controller.enrol_users = flag(text)?),
    row!("controller.guard-cron-jobs", Kind::Flag => "false", [Service::Controller],
        "Cancel a job from `scrontab` only with `scancel --cron`, so that `scancel --me` leaves users' tables alone.",
        Once |text| controller.guards_cron_jobs = flag(text)?),
    row!("controller.private-jobs", Kind::Flag => "false", [Service::Controller],
        "Whether users see only their own jobs, and those of the accounts that they coordinate.",
        Once |text| controller.private_jobs = flag(text)?),
    row!("controller.private-data", Kind::SomeOf(&["accounts", "events", "reservations", "usage", "users"]) => "none",
        [Service::Controller],
        "What else users see only their own part of.",
        Once |text| controller.private_data = distinct(text, private_data, PrivateData::clone)?),
    row!("controller.job-submit", Kind::Script => "none", [Service::Controller],
        "The site's rules, as the text of a `job_submit.lua`. `stokehold config set` takes `@FILE`.",
        Once |text| controller.job_submit = unless("none", text, |text| Ok(text.to_owned()))?),
    row!("controller.prolog", Kind::Path => "none", [Service::Controller],
        "Runs on the controller's host before a job's nodes are told of it. If it fails, the job is requeued.",
        Once |text| site.controller_prolog = unless("none", text, program)?),
    row!("controller.epilog", Kind::Path => "none", [Service::Controller],
        "Runs on the controller's host after each run of a job.",
        Once |text| site.controller_epilog = unless("none", text, program)?),
    row!("controller.interactive-step", Kind::Flag => "false", [Service::Controller],
        "Whether `salloc` with no command opens its shell on the job's first node, rather than on its own host.",
        Once |text| controller.interactive_step = flag(text)?),
    row!("controller.backfill", Kind::OneOf(&["estimates", "shortest", "priority", "off"]) => "estimates", [Service::Controller],
        "Which jobs may pass one that waits. With `estimates`, those that are likely to end in time, by their owners' last \
         runs. With the other two, only those whose time limits allow it: the `shortest` first, or by `priority`.",
        Once |text| controller.backfill = backfill(text)?),
    row!("controller.user-top", Kind::Flag => "false", [Service::Controller],
        "Whether users may reorder their own jobs with `scontrol top`, as operators always may.",
        Once |text| controller.user_top = flag(text)?),
];

fn backfill(text: &str) -> Result<Backfill, ParseError> {
    // YAML and `snap set` may have read `off` as a flag.
    if flag(text) == Ok(false) {
        return Ok(Backfill::Off);
    }
    Backfill::named(text).ok_or_else(|| ParseError::malformed(text, "estimates, shortest, priority or off"))
}

fn private_data(text: &str) -> Result<PrivateData, ParseError> {
    let expected = "accounts, events, reservations, usage or users; for jobs there is controller.private-jobs";
    PrivateData::named(text).ok_or_else(|| ParseError::malformed(text, expected))
}
