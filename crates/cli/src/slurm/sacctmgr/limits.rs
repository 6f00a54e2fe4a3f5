//! The limits under all their names, which serve both as settings and as fields, and how their values are written.

use std::collections::BTreeSet;

use model::LimitKind::{self, *};
use model::grammar::{duration, is_name};
use model::{Limit, Megabytes, Money, ParseError};

#[derive(Debug, PartialEq, Eq)]
pub struct Spelling {
    pub names: &'static [&'static str],
    pub kind: LimitKind,
    /// For the older names, which stand for one resource.
    pub tres: Option<&'static str>,
    pub width: i32,
    /// Whether only a QOS has it by this name.
    pub is_qos_only: bool,
    help: &'static str,
}

/// The first name is the column's title.
const fn limit(names: &'static [&'static str], kind: LimitKind, width: i32, help: &'static str) -> Spelling {
    Spelling { names, kind, tres: None, width, is_qos_only: false, help }
}

const fn of_qos(names: &'static [&'static str], kind: LimitKind, width: i32, help: &'static str) -> Spelling {
    Spelling { is_qos_only: true, ..limit(names, kind, width, help) }
}

const fn older(names: &'static [&'static str], kind: LimitKind, width: i32, tres: &'static str) -> Spelling {
    Spelling { tres: Some(tres), ..limit(names, kind, width, "") }
}

#[rustfmt::skip]
const SPELLINGS: &[Spelling] = &[
    limit(&["GrpJobs"], GrpJobs, 7, "Running jobs, of all beneath it together"),
    limit(&["GrpSubmit", "GrpSubmitJobs"], GrpSubmitJobs, 9, "Pending and running jobs, together"),
    limit(&["GrpTRES"], GrpTres, 13, "Resources in use, together, as cpu=8,mem=4G,gres/gpu=1"),
    limit(&["GrpTRESMins"], GrpTresMins, 13, "Resource-minutes used, together, less decay"),
    limit(&["GrpTRESRunMins"], GrpTresRunMins, 13, "Resource-minutes left to running jobs, together"),
    limit(&["GrpWall"], GrpWall, 11, "Time run, together, less decay"),
    limit(&["MaxJobs"], MaxJobs, 7, "Running jobs of each user"),
    limit(&["MaxSubmit", "MaxSubmitJobs"], MaxSubmitJobs, 9, "Pending and running jobs of each user"),
    limit(&["MaxTRES", "MaxTRESPerJob", "MaxTRESPJ"], MaxTresPerJob, 13, "Resources of one job"),
    limit(&["MaxTRESPerNode", "MaxTRESPN"], MaxTresPerNode, 14, "Resources of one job on one node"),
    limit(&["MaxTRESMins", "MaxTRESMinsPerJob", "MaxTRESMinsPJ"], MaxTresMinsPerJob, 13, "Resource-minutes of one job"),
    limit(&["MaxWall", "MaxWallDurationPerJob"], MaxWall, 11, "The time limit of one job"),
    limit(&["Budget"], Budget, 12, "Of an association: money for each calendar month, for all beneath it together"),
    limit(&["GrpJobsAccrue"], GrpJobsAccrue, 13, "Waiting jobs that gain priority by their age, together"),
    limit(&["MaxJobsAccrue"], MaxJobsAccrue, 13, "Waiting jobs of each user that gain priority by their age"),
    of_qos(&["MaxJobsPU", "MaxJobsPerUser"], MaxJobs, 9, "Of a QOS: running jobs of each user"),
    of_qos(&["MaxSubmitPU", "MaxSubmitJobsPerUser", "MaxSubmitJobsPU"], MaxSubmitJobs, 11,
        "Of a QOS: pending and running jobs of each user"),
    of_qos(&["MaxTRESPU", "MaxTRESPerUser"], MaxTresPerUser, 13, "Of a QOS: resources in use by each user"),
    of_qos(&["MaxJobsPA", "MaxJobsPerAccount", "MaxJobsPerAcct"], MaxJobsPerAccount, 9,
        "Of a QOS: running jobs of each account"),
    of_qos(&["MaxSubmitPA", "MaxSubmitJobsPerAccount", "MaxSubmitJobsPA", "MaxSubmitJobsPerAcct"],
        MaxSubmitJobsPerAccount, 11, "Of a QOS: pending and running jobs of each account"),
    of_qos(&["MaxTRESPA", "MaxTRESPerAccount", "MaxTRESPerAcct"], MaxTresPerAccount, 13,
        "Of a QOS: resources in use by each account"),
    of_qos(&["MinTRES", "MinTRESPerJob"], MinTresPerJob, 13, "Of a QOS: the least that one job asks for"),
    of_qos(&["MaxJobsAccruePU", "MaxJobsAccruePerUser"], MaxJobsAccrue, 15, "Of a QOS: as MaxJobsAccrue"),
    of_qos(&["MaxJobsAccruePA", "MaxJobsAccruePerAccount"], MaxJobsAccruePerAccount, 15,
        "Of a QOS: likewise, of each account"),
    older(&["GrpCPUs"], GrpTres, 8, "cpu"),
    older(&["GrpCPUMins"], GrpTresMins, 11, "cpu"),
    older(&["GrpCPURunMins"], GrpTresRunMins, 13, "cpu"),
    older(&["GrpMem", "GrpMemory"], GrpTres, 7, "mem"),
    older(&["GrpNodes"], GrpTres, 8, "node"),
    older(&["MaxCPUs", "MaxCPUsPerJob"], MaxTresPerJob, 8, "cpu"),
    older(&["MaxCPUMins", "MaxCPUMinsPerJob"], MaxTresMinsPerJob, 11, "cpu"),
    older(&["MaxNodes", "MaxNodesPerJob"], MaxTresPerJob, 8, "node"),
    older(&["MaxCPUsPU", "MaxCPUsPerUser"], MaxTresPerUser, 9, "cpu"),
    older(&["MaxNodesPU", "MaxNodesPerUser"], MaxTresPerUser, 10, "node"),
    older(&["MinCPUs", "MinCPUsPerJob"], MinTresPerJob, 8, "cpu"),
];

/// Slurm's resources that nothing here counts against a limit.
const UNCOUNTED: &[&str] = &["energy", "vmem", "pages", "fs/", "bb/", "ic/", "gres/gpumem", "gres/gpuutil"];

pub fn named(word: &str) -> Option<&'static Spelling> {
    crate::table::accounting::choose(SPELLINGS, word, |spelling| spelling.names).filter(|_| word.len() >= 4)
}

pub fn list() -> Vec<(String, String)> {
    let meaning = |each: &Spelling| each.tres.map_or(each.help.into(), |tres| format!("As {}={tres}=N", each.kind));
    SPELLINGS.iter().map(|each| (each.names.join(", "), meaning(each))).collect()
}

pub fn clears(value: &str) -> bool {
    ["-1", "unlimited", "infinite"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Resources that `value` does not name keep their limits.
pub fn set(
    limits: &mut Vec<Limit>,
    spelling: &Spelling,
    value: &str,
    warnings: &mut BTreeSet<String>,
) -> Result<(), ParseError> {
    let kind = spelling.kind;
    if spelling.tres.is_none() && clears(value) {
        limits.retain(|limit| limit.kind != kind);
        return Ok(());
    }
    let mut put = |tres: Option<&str>, value: &str| -> Result<(), ParseError> {
        limits.retain(|limit| (limit.kind, limit.tres.as_deref()) != (kind, tres));
        if !clears(value) {
            limits.push(Limit { kind, tres: tres.map(str::to_owned), value: amount(kind, tres, value)? });
        }
        limits.sort_by(|left, right| (left.kind, &left.tres).cmp(&(right.kind, &right.tres)));
        Ok(())
    };
    if spelling.tres.is_some() || !kind.has_tres() {
        return put(spelling.tres, value);
    }
    for item in value.split(',').map(str::trim) {
        let expected = "cpu, mem, node, billing, gres/NAME or license/NAME, with = and an amount";
        let (name, count) = item.split_once('=').ok_or_else(|| ParseError::malformed(item, expected))?;
        let name = name.to_lowercase();
        let is_counted = match name.split_once('/') {
            Some((class, own)) => matches!(class, "gres" | "license") && own.splitn(2, ':').all(is_name),
            None => matches!(name.as_str(), "cpu" | "mem" | "node" | "billing"),
        };
        if UNCOUNTED.iter().any(|each| name == *each || (each.ends_with('/') && name.starts_with(each))) {
            let warning = format!("a limit on {} has no effect, and is not kept", super::quoted(&name));
            warnings.extend((!clears(count)).then_some(warning));
        } else if is_counted {
            put(Some(&name), count)?;
        } else {
            return Err(ParseError::malformed(item, expected));
        }
    }
    Ok(())
}

fn amount(kind: LimitKind, tres: Option<&str>, text: &str) -> Result<u64, ParseError> {
    match (kind, tres) {
        (GrpWall | MaxWall, _) => Ok(duration::seconds(text)?.div_ceil(60)),
        (Budget, _) => Ok(text.parse::<Money>()?.0),
        (_, Some("mem")) => Ok(text.parse::<Megabytes>()?.0),
        _ => {
            let digits = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
            let power =
                ["", "K", "M", "G", "T", "P"].iter().position(|unit| unit.eq_ignore_ascii_case(&text[digits.len()..]));
            let count =
                power.zip(digits.parse::<u64>().ok()).and_then(|(power, count)| count.checked_mul(1 << (10 * power)));
            count.ok_or_else(|| ParseError::malformed(text, "a whole number, or -1 for no limit"))
        }
    }
}

/// `cpu=3,mem=4G`, `01:00:00` or `7`; empty for none.
pub fn shown<'l>(limits: impl IntoIterator<Item = &'l Limit>, kind: LimitKind) -> String {
    written(limits, kind, |minutes| duration::padded(minutes.saturating_mul(60)))
}

/// With times in minutes, as a dump has them.
pub fn dumped(limits: &[Limit], kind: LimitKind) -> String {
    written(limits, kind, |minutes| minutes.to_string())
}

fn written<'l>(limits: impl IntoIterator<Item = &'l Limit>, kind: LimitKind, time: fn(u64) -> String) -> String {
    let mut limits: Vec<&Limit> = limits.into_iter().filter(|limit| limit.kind == kind).collect();
    limits.sort_by(|left, right| left.tres.cmp(&right.tres));
    let item = |limit: &&Limit| match (kind, limit.tres.as_deref()) {
        (GrpWall | MaxWall, _) => time(limit.value),
        (Budget, _) => Money(limit.value).to_string(),
        (_, Some("mem")) => format!("mem={}", Megabytes(limit.value)),
        (_, Some(name)) => format!("{}={}", super::quoted(name), limit.value),
        (_, None) => limit.value.to_string(),
    };
    limits.iter().map(item).collect::<Vec<_>>().join(",")
}
