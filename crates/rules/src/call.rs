//! What a rule is asked, and what it answers.

use model::associations::Associations;
use model::{
    AssociationKey, Caller, Job, JobRequest, JobUpdate, Partition, Payload, Person, Refusal, RefusalKind, Text, limits,
};
use serde::{Deserialize, Serialize};

use crate::fields;
use crate::slot::{Fields, Unfit, Value};

/// What a rule may return, beside 0 and -1. Sites write these numbers out, too.
pub const CODES: &[(&str, i64, RefusalKind)] = &[
    ("ESLURM_INVALID_PARTITION_NAME", 2000, RefusalKind::InvalidPartition),
    ("ESLURM_ACCESS_DENIED", 2002, RefusalKind::AccessDenied),
    ("ESLURM_INVALID_NODE_COUNT", 2006, RefusalKind::InvalidNodeCount),
    ("ESLURM_USER_ID_MISSING", 2010, RefusalKind::AccessDenied),
    ("ESLURM_PATHNAME_TOO_LONG", 2012, RefusalKind::InvalidRequest),
    ("ESLURM_BAD_TASK_COUNT", 2025, RefusalKind::InvalidTaskCount),
    ("ESLURM_INVALID_FEATURE", 2029, RefusalKind::InvalidFeature),
    ("ESLURM_NOT_SUPPORTED", 2036, RefusalKind::Unsupported),
    ("ESLURM_INVALID_TASK_MEMORY", 2044, RefusalKind::InvalidMemory),
    ("ESLURM_INVALID_ACCOUNT", 2045, RefusalKind::InvalidAccount),
    ("ESLURM_INVALID_LICENSES", 2048, RefusalKind::InvalidLicense),
    ("ESLURM_ACCOUNTING_POLICY", 2050, RefusalKind::Policy),
    ("ESLURM_INVALID_TIME_LIMIT", 2051, RefusalKind::InvalidTimeLimit),
    ("ESLURM_INVALID_QOS", 2066, RefusalKind::InvalidQos),
    ("ESLURM_INVALID_GRES", 2072, RefusalKind::InvalidGres),
    ("ESLURM_MISSING_TIME_LIMIT", 8000, RefusalKind::InvalidTimeLimit),
];

/// The rule itself is at fault, and not the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

impl Fault {
    pub fn too_slow() -> Self {
        Self(format!("it ran past the limit of {} s", limits::RULE_SECONDS))
    }

    pub fn of(cause: impl ToString) -> Self {
        let cause = cause.to_string();
        Self(Text::from(cause.lines().next().unwrap_or_default()).clipped(limits::NAME_BYTES).to_string())
    }
}

/// What a rule is told of the cluster, for one user.
#[derive(Clone, Debug, Default)]
pub struct Site {
    user: Fields,
    partitions: Fields,
}

impl Site {
    /// `account` is the one that the job names.
    pub fn new(caller: &Caller, account: Option<&str>, partitions: &[Partition], all: &Associations) -> Self {
        let person = Person::of(caller.uid);
        let default_account = all.users.get(&person).map(|user| user.default_account.as_str());
        let key = account.or(default_account).map(|account| AssociationKey::of_user(account, person));
        let word = |word: Option<&str>| word.map_or(Value::Nil, |word| Value::Text(word.to_owned()));
        let user = fields::table([
            ("user_id", Value::Number(caller.uid.0.into())),
            ("group_id", Value::Number(caller.gid.0.into())),
            ("default_account", word(default_account)),
            ("default_qos", word(key.and_then(|key| all.default_qos(&key)))),
        ]);
        let is_member = |group: &model::Gid| *group == caller.gid || caller.groups.contains(group);
        let open = partitions.iter().filter(|it| it.allow_groups.is_empty() || it.allow_groups.iter().any(is_member));
        Self { user, partitions: open.map(|it| (it.name.clone(), Value::Table(fields::of_partition(it)))).collect() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Call {
    pub(crate) rules: String,
    pub(crate) uid: u32,
    /// `job_desc`. With none, the rules are only loaded.
    pub(crate) job: Option<Fields>,
    /// `job_rec`, for an update.
    pub(crate) record: Option<Fields>,
    pub(crate) partitions: Fields,
}

impl Call {
    /// Finds whether the rules load, and have both functions.
    pub fn check(rules: &str) -> Self {
        Self { rules: rules.to_owned(), ..Self::default() }
    }

    fn about(rules: &str, caller: &Caller, site: &Site, mut job: Fields) -> Self {
        job.extend(site.user.clone());
        Self { uid: caller.uid.0, job: Some(job), partitions: site.partitions.clone(), ..Self::check(rules) }
    }

    pub fn submit(rules: &str, caller: &Caller, site: &Site, request: &JobRequest, payload: Option<&Payload>) -> Self {
        let mut job = fields::of_request(request);
        job.extend(fields::of_payload(payload.unwrap_or(&Payload::default()), rules));
        Self::about(rules, caller, site, job)
    }

    pub fn modify(rules: &str, caller: &Caller, site: &Site, update: &JobUpdate, job: &Job) -> Self {
        Self { record: Some(fields::of_job(job)), ..Self::about(rules, caller, site, fields::of_update(update, job)) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub(crate) code: i64,
    /// From `slurm.log_user`.
    pub messages: Vec<String>,
    /// From `slurm.log_info` and `slurm.log_error`.
    pub log: Vec<String>,
    /// The fields of `job_desc` that it left different.
    pub(crate) changes: Fields,
}

fn unfit(name: &str, value: &Value, why: Unfit) -> Fault {
    Fault::of(format_args!("it set job_desc.{name} to {value}, {why}"))
}

impl Outcome {
    pub fn refusal(&self) -> Option<Refusal> {
        let kind = CODES.iter().find(|(_, code, _)| *code == self.code).map_or(RefusalKind::InvalidRequest, |it| it.2);
        let lines = self.messages.iter().flat_map(|message| message.lines()).map(str::trim);
        let said = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; ");
        (self.code != 0).then(|| kind.because(if said.is_empty() { "the site's rules refuse it" } else { &said }))
    }

    /// Each as `partition = gpu`.
    pub fn describe_changes(&self) -> impl Iterator<Item = String> {
        self.changes.iter().map(|(name, value)| format!("{name} = {value}"))
    }

    /// A job with no payload takes its variables from its `srun`, so those cannot be set.
    pub fn amend_request(&self, request: &mut JobRequest, mut payload: Option<&mut Payload>) -> Result<(), Fault> {
        for (name, value) in &self.changes {
            let amended = match (name.as_str(), value.clone(), payload.as_deref_mut()) {
                ("environment", Value::Table(changes), Some(payload)) => fields::amend_environment(payload, changes),
                ("environment", Value::Table(_), None) => Ok(()),
                ("script", Value::Text(text), Some(Payload { script: Some(script), .. })) => {
                    *script = text.into_bytes();
                    Ok(())
                }
                (name, value, _) => fields::amend_request(request, name, value),
            };
            amended.map_err(|why| unfit(name, value, why))?;
        }
        Ok(())
    }

    pub fn amend_update(&self, update: &mut JobUpdate) -> Result<(), Fault> {
        for (name, value) in &self.changes {
            fields::amend_update(update, name, value.clone()).map_err(|why| unfit(name, value, why))?;
        }
        Ok(())
    }
}
