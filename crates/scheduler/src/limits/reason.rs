//! A limit that is passed, in Slurm's code and in a sentence.

use std::fmt;

use model::{LimitKind, Megabytes, Money, TimeLimit};

use super::{Breach, Source};
use crate::tres::MEMORY;

impl Breach<'_> {
    /// Slurm's reason. Its names are irregular, and scripts match them.
    pub fn code(&self) -> String {
        let limit = self.binding.limit;
        let is_qos = matches!(self.binding.source, Source::Qos(_));
        let owner = if is_qos { "QOS" } else { "Assoc" };
        let tres = limit.tres.as_deref().unwrap_or_default();
        let what = match tres.split('/').next().unwrap_or_default() {
            "cpu" => "Cpu",
            "mem" if is_qos && limit.kind != LimitKind::GrpTres => "Memory",
            "mem" => "Mem",
            "node" => "Node",
            "billing" => "Billing",
            "license" => "License",
            _ => "GRES",
        };
        let suffix = |for_these: &[&str]| if for_these.contains(&tres) { "Limit" } else { "" };
        let upper = if tres == "cpu" { "CPU" } else { what };
        match limit.kind {
            LimitKind::GrpJobs => format!("{owner}GrpJobsLimit"),
            LimitKind::GrpSubmitJobs => format!("{owner}GrpSubmitJobsLimit"),
            LimitKind::GrpTres => format!("{owner}Grp{what}{}", suffix(&["cpu", "mem", "node"])),
            LimitKind::GrpTresMins => format!("{owner}Grp{upper}Minutes{}", suffix(&["cpu"])),
            LimitKind::GrpTresRunMins => format!("{owner}Grp{upper}RunMinutes{}", suffix(&["cpu"])),
            LimitKind::GrpWall => format!("{owner}GrpWallLimit"),
            LimitKind::MaxJobs if is_qos => "QOSMaxJobsPerUserLimit".into(),
            LimitKind::MaxJobs => "AssocMaxJobsLimit".into(),
            LimitKind::MaxSubmitJobs if is_qos => "QOSMaxSubmitJobPerUserLimit".into(),
            LimitKind::MaxSubmitJobs => "AssocMaxSubmitJobLimit".into(),
            LimitKind::MaxTresPerJob => format!("{owner}Max{what}PerJob{}", suffix(&["cpu", "node"])),
            LimitKind::MaxTresPerNode => format!("{owner}Max{what}PerNode"),
            LimitKind::MaxTresMinsPerJob => format!("{owner}Max{what}MinutesPerJob{}", suffix(&["cpu"])),
            LimitKind::MaxWall => format!("{owner}MaxWallDurationPerJobLimit"),
            LimitKind::MaxTresPerUser => format!("QOSMax{what}PerUser{}", suffix(&["cpu", "node"])),
            LimitKind::MaxJobsPerAccount => "MaxJobsPerAccount".into(),
            LimitKind::MaxSubmitJobsPerAccount => "MaxSubmitJobsPerAccount".into(),
            LimitKind::MaxTresPerAccount => format!("Max{what}PerAccount"),
            LimitKind::MinTresPerJob if tres == "cpu" => "QOSMinCpuNotSatisfied".into(),
            LimitKind::MinTresPerJob => format!("QOSMin{what}"),
            LimitKind::Budget => "AssocBudgetLimit".into(),
            LimitKind::GrpJobsAccrue | LimitKind::MaxJobsAccrue | LimitKind::MaxJobsAccruePerAccount => {
                limit.kind.to_string()
            }
        }
    }

    fn amount(&self, value: u64) -> String {
        let limit = self.binding.limit;
        match limit.kind {
            LimitKind::Budget => Money(value).to_string(),
            LimitKind::GrpTresMins | LimitKind::GrpTresRunMins | LimitKind::MaxTresMinsPerJob => value.to_string(),
            _ if limit.tres.as_deref().unwrap_or_default() == MEMORY => Megabytes(value).to_string(),
            _ => value.to_string(),
        }
    }
}

/// `account physics has GrpTRES=cpu=3, of which running jobs have 2, and the job needs 2`
impl fmt::Display for Breach<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = self.binding.limit;
        let per_user = matches!(limit.kind, LimitKind::MaxJobs | LimitKind::MaxSubmitJobs);
        let name = match self.binding.source {
            Source::Qos(qos) => write!(f, "QOS {}", qos.name).map(|()| if per_user { "PerUser" } else { "" })?,
            Source::Association(key) if key.user.is_some() => {
                write!(f, "the user's association with account {}", key.account).map(|()| "")?
            }
            Source::Association(key) => write!(f, "account {}", key.account).map(|()| "")?,
        };
        let time =
            |seconds: u64| if seconds == u64::MAX { TimeLimit::UNLIMITED } else { TimeLimit::from_seconds(seconds) };
        let value = match limit.kind {
            LimitKind::MaxWall | LimitKind::GrpWall => model::grammar::duration::brief(limit.value.saturating_mul(60)),
            _ => self.amount(limit.value),
        };
        let tres = limit.tres.as_ref().map(|tres| format!("{tres}=")).unwrap_or_default();
        write!(f, " has {}{name}={tres}{value}, ", limit.kind)?;
        let used = self.amount(self.used);
        let asked = self.amount(self.asked);
        match limit.kind {
            LimitKind::GrpJobs | LimitKind::MaxJobs | LimitKind::MaxJobsPerAccount => write!(f, "with {used} running"),
            LimitKind::GrpSubmitJobs | LimitKind::MaxSubmitJobs | LimitKind::MaxSubmitJobsPerAccount => {
                write!(f, "with {used} in the queue, and this would add {asked}")
            }
            LimitKind::GrpTresMins | LimitKind::GrpWall => write!(f, "and {used} minutes have been used"),
            LimitKind::MaxWall => write!(f, "and the job's time limit is {}", time(self.asked)),
            LimitKind::Budget => write!(
                f,
                "of which {used} is spent this month or held for running jobs, and by its time limit the job could cost {asked}"
            ),
            kind if super::is_per_job(kind) => write!(f, "and the job needs {asked}"),
            _ => write!(f, "of which running jobs have {used}, and the job needs {asked}"),
        }
    }
}
