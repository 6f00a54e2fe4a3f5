//! The options' values, for the table. An empty value unsets what can be unset, as templates often leave one empty.

use std::str::FromStr;

use api::resources::{self, CpusPer, MemoryPer};
use api::{mail, submitter};
use model::grammar::constraint::Constraint;
use model::grammar::date::Towards;
use model::grammar::duration;
use model::{
    ArraySpec, Condition, CpuDistribution, Dependency, Distribution, IndexSet, Megabytes, ParseError, RefusalKind,
    Selector, Signal, Text, Time, TimeLimitSignal, limits,
};

use super::error::SubmitError;
use super::options::Options;
use super::{Front, words};
use crate::getopt::utf8;
use crate::submit::binding;
use crate::{Error, times};

fn malformed<T>(value: &str, expected: &'static str) -> Result<T, Error> {
    Err(ParseError::malformed(value, expected).into())
}

pub fn parsed<T: FromStr<Err = ParseError>>(value: &Text) -> Result<T, Error> {
    Ok(utf8(value)?.parse()?)
}

pub fn text(value: &Text) -> Option<Text> {
    (!value.is_empty()).then(|| value.clone())
}

/// No shell has seen a directive, or the `~` of `--output=~/log`. Left alone it would become a folder named `~`.
pub fn path(value: &Text) -> Option<Text> {
    let rest = value.0.strip_prefix(b"~").filter(|rest| rest.first().is_none_or(|&byte| byte == b'/'));
    match (rest, std::env::home_dir()) {
        (Some(rest), Some(home)) => Some(Text([Text::from(home).as_bytes(), rest].concat())),
        _ => text(value),
    }
}

pub fn name(value: &Text) -> Result<Option<Text>, Error> {
    if value.0.len() > limits::NAME_BYTES {
        return Err(ParseError::limit(&value.to_string(), limits::NAME_BYTES, "bytes in a name").into());
    }
    Ok(text(value))
}

pub fn program(value: &Text) -> Option<Text> {
    text(value).filter(|program| !program.0.eq_ignore_ascii_case(b"none"))
}

pub fn word(value: &Text) -> Result<Option<String>, Error> {
    Ok(Some(utf8(value)?.trim().to_owned()).filter(|word| !word.is_empty()))
}

pub fn names(value: &Text) -> Result<Vec<String>, Error> {
    Ok(utf8(value)?.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

pub fn number(value: &Text) -> Result<u32, Error> {
    let value = utf8(value)?;
    value.trim().parse().or_else(|_| malformed(value, "a whole number"))
}

pub fn count(option: &str, value: &Text) -> Result<Option<u32>, Error> {
    match utf8(value)?.trim().parse::<u128>() {
        Ok(0) | Err(_) => {
            Err(SubmitError::NotACount { value: value.clone().clipped(80), option: option.into() }.into())
        }
        Ok(count) if count > limits::TASKS.into() => Err(SubmitError::CountTooLarge {
            value: value.clone().clipped(80),
            option: option.into(),
            limit: limits::TASKS,
        }
        .into()),
        Ok(count) => Ok(Some(count as u32)),
    }
}

/// Nothing is zero.
pub fn seconds(value: &Text) -> Result<u32, Error> {
    let value = utf8(value)?;
    let with_units = || duration::with_units(value)?.try_into().ok();
    let seconds = value.parse().ok().or(value.is_empty().then_some(0)).or_else(with_units);
    seconds.map_or_else(|| malformed(value, "a number of seconds"), Ok)
}

/// Nothing is yes, as the option itself was given.
pub fn switch(value: &Text) -> Result<bool, Error> {
    match utf8(value)?.to_ascii_lowercase().as_str() {
        "" | "1" | "y" | "yes" | "true" | "on" => Ok(true),
        "0" | "n" | "no" | "false" | "off" => Ok(false),
        other => malformed(other, "yes, no, 1 or 0"),
    }
}

pub fn appends(value: &Text) -> Result<bool, Error> {
    match utf8(value)?.to_ascii_lowercase().as_str() {
        mode @ "" => malformed(mode, "append or truncate"),
        mode if "append".starts_with(mode) => Ok(true),
        mode if "truncate".starts_with(mode) => Ok(false),
        mode => malformed(mode, "append or truncate"),
    }
}

pub fn date(value: &Text) -> Result<Time, Error> {
    Ok(times::parse(utf8(value)?, Towards::Future)?)
}

pub fn signal(value: &Text) -> Result<Option<Signal>, Error> {
    text(value).as_ref().map(parsed).transpose()
}

/// A job, or a component of one.
pub fn job(value: &Text) -> Result<Selector, Error> {
    match parsed(value)? {
        job @ Selector { tasks: None, step: None, .. } => Ok(job),
        _ => malformed(utf8(value)?, "a plain job id; `squeue -o %A` shows that of an array's task"),
    }
}

pub fn het_groups(value: &Text) -> Result<IndexSet, Error> {
    match utf8(value)?.trim_matches(['[', ']']).parse::<IndexSet>() {
        Ok(groups) if groups.last().is_some_and(|last| (last as usize) < limits::COMPONENTS) => Ok(groups),
        _ => malformed(utf8(value)?, "the numbers of a job's components, such as 1 or 0,2-3"),
    }
}

pub fn nice(value: &Text) -> Result<i32, Error> {
    let value = Some(utf8(value)?).filter(|value| !value.is_empty()).unwrap_or("100");
    match value.parse::<i64>() {
        Ok(nice) if nice.unsigned_abs() <= limits::NICE as u64 => Ok(nice as i32),
        Ok(_) => Err(ParseError::limit(value, limits::NICE, "either way").into()),
        Err(_) => malformed(value, "a whole number"),
    }
}

pub fn priority(value: &Text) -> Result<u32, Error> {
    if value.0.eq_ignore_ascii_case(b"top") { Ok(u32::MAX - 2) } else { number(value) }
}

/// For the values that Slurm leaves to its controller, whose words scripts know.
fn checked<T: FromStr<Err = ParseError>>(value: &Text, kind: RefusalKind) -> Result<Option<T>, Error> {
    let hint = || words::hint(value.as_bytes()).map(|hint| format!("; {hint}")).unwrap_or_default();
    let parsed = text(value).as_ref().map(parsed).transpose();
    parsed.map_err(|cause| kind.because(format!("{cause}{}", hint())).into())
}

pub fn array(value: &Text) -> Result<Option<ArraySpec>, Error> {
    checked(value, RefusalKind::InvalidArray)
}

pub fn constraint(value: &Text) -> Result<Option<String>, Error> {
    features(value, RefusalKind::InvalidFeature)
}

/// As a constraint is written.
pub fn features(value: &Text, kind: RefusalKind) -> Result<Option<String>, Error> {
    let value = Text::from(value.0.trim_ascii());
    checked::<Constraint>(&value, kind)?;
    word(&value)
}

pub fn dependency(options: &mut Options, value: &Text) -> Result<Option<Dependency>, Error> {
    let dependency = checked::<Dependency>(value, RefusalKind::Dependency)?;
    let clauses: Vec<&str> = utf8(value)?.split([',', '?']).map(str::trim).collect();
    for pair in clauses.windows(2).filter(|pair| pair[1].starts_with(|first| ('1'..='9').contains(&first))) {
        let condition = pair[0].split_once(':').and_then(|(head, _)| Condition::named(head));
        if let Some(condition) = condition.filter(|condition| *condition != Condition::AfterAny) {
            let first = Text::from(pair[0]);
            let bare = Text::from(pair[1]);
            options.warn(format!(
                "in --dependency, the bare {bare} means afterany:{bare}, not {condition}; to wait for both alike, \
                 write {first}:{bare}"
            ));
        }
    }
    Ok(dependency.filter(|dependency| !dependency.terms.is_empty()))
}

pub fn warning(options: &mut Options, value: &Text) -> Result<(), Error> {
    let warning: TimeLimitSignal = parsed(value)?;
    if warning.batch_only && options.front != Front::Sbatch {
        return malformed(utf8(value)?, "possible here: only sbatch has a batch shell for B: to name");
    }
    options.job.options.warning = Some(warning);
    Ok(())
}

/// The value is the descriptor of the user's own terminal.
pub fn terminal(options: &mut Options, value: &Text) -> Result<(), Error> {
    if !matches!(value.as_bytes(), b"" | b"0") {
        return malformed(
            utf8(value)?,
            "possible here: to use the terminal on descriptor 3, write srun --pty ... <&3 >&3",
        );
    }
    options.invocation.pty = true;
    Ok(())
}

/// Its variable may also be a yes or a no.
pub fn requeue(options: &mut Options, value: &Text) -> Result<(), Error> {
    if matches!(&value.0.to_ascii_lowercase()[..], b"expedite" | b"expedited") {
        options.warn(format!("{value} in --requeue has no effect: a requeued job waits by its priority"));
    } else if !switch(value)? {
        return Ok(());
    }
    options.job.requeue = Some(true);
    Ok(())
}

/// Repeats add up.
pub fn mail_types(options: &mut Options, value: &Text) -> Result<(), Error> {
    for name in names(value)? {
        mail::add_type(&mut options.job.options.mail_types, &name)?;
    }
    Ok(())
}

pub fn node_count(options: &mut Options, value: &Text) -> Result<(), Error> {
    let value = utf8(value)?.trim();
    let count = |count: &str| match count.strip_suffix(['k', 'K']) {
        Some(thousands) => thousands.parse::<u32>().ok()?.checked_mul(1024),
        None => count.parse().ok(),
    };
    let (min, max) = value.split_once('-').unwrap_or((value, value));
    let Some((min, max)) = count(min).zip(count(max)).filter(|(min, max)| min <= max) else {
        return malformed(value, "a valid node count, such as 2 or 2-4");
    };
    let resources = &mut options.resources;
    resources.min_nodes = (max > 0).then_some(min.max(1));
    resources.max_nodes = (max > 0).then_some(max);
    Ok(())
}

pub fn memory(options: &mut Options, per: MemoryPer, value: &Text) -> Result<(), Error> {
    let option = match per {
        MemoryPer::Node => "--mem",
        MemoryPer::Cpu => "--mem-per-cpu",
        MemoryPer::Gpu => "--mem-per-gpu",
    };
    let size = parsed(value)?;
    if let Some(other) = options.memory_option.replace(option).filter(|other| *other != option) {
        return Err(SubmitError::TwoMemories { option, other }.into());
    }
    resources::set_memory(&mut options.resources, per, size);
    Ok(())
}

pub fn cpus_per_task(options: &mut Options, value: &Text) -> Result<(), Error> {
    let cpus = count("--cpus-per-task", value)?;
    if resources::set_cpus(&mut options.resources, CpusPer::Task, cpus).is_some() {
        options.warn("--cpus-per-task replaces the earlier --cpus-per-gpu");
    }
    Ok(())
}

pub fn cpus_per_gpu(options: &mut Options, value: &Text) -> Result<(), Error> {
    let cpus = count("--cpus-per-gpu", value)?;
    if resources::set_cpus(&mut options.resources, CpusPer::Gpu, cpus).is_some() {
        options.warn("--cpus-per-gpu replaces the earlier --cpus-per-task");
    }
    Ok(())
}

/// `NODES[:SOCKETS[:CORES]][,Pack|NoPack]`, where `*` leaves a level at its default.
pub fn distribution(options: &mut Options, value: &Text) -> Result<(), Error> {
    const EXPECTED: &str = "a distribution such as block, cyclic, plane=4, arbitrary or block:cyclic:block";
    let given = utf8(value)?.to_ascii_lowercase();
    let (packing, levels): (Vec<&str>, Vec<&str>) =
        given.split([':', ',']).map(str::trim).partition(|word| ["pack", "nopack"].contains(word));
    let level = |position: usize| levels.get(position).copied().filter(|word| *word != "*");
    let (of_nodes, plane) = match level(0).map(|word| word.split_once('=').unwrap_or((word, ""))) {
        None => (None, None),
        Some(("plane", size)) => {
            let size = if size.is_empty() { std::env::var("SLURM_DIST_PLANESIZE").ok() } else { Some(size.into()) };
            let Some(size @ 1..) = size.and_then(|size| size.parse().ok()) else { return malformed(&given, EXPECTED) };
            (Some(Distribution::Plane), Some(size))
        }
        Some((name, "")) if Distribution::named(name).is_some() => (Distribution::named(name), None),
        Some(_) => return malformed(&given, EXPECTED),
    };
    let of_cpus = |position| {
        let named = |word| CpuDistribution::named(word).ok_or_else(|| ParseError::malformed(&given, EXPECTED));
        level(position).map(named).transpose()
    };
    if levels.len() > 3 {
        return malformed(&given, EXPECTED);
    }
    let resources = &mut options.resources;
    resources.hardware.socket_distribution = of_cpus(1)?;
    resources.hardware.core_distribution = of_cpus(2)?;
    resources.pack = packing.last().map(|word| *word == "pack");
    resources.distribution = of_nodes;
    resources.plane = plane;
    Ok(())
}

/// Zero asks for none.
pub fn disk(value: &Text) -> Result<Option<Megabytes>, Error> {
    Ok(text(value).as_ref().map(parsed).transpose()?.filter(|size: &Megabytes| size.0 > 0))
}

pub fn switches(options: &mut Options, value: &Text) -> Result<(), Error> {
    let (count, wait) = switch_request(utf8(value)?)?;
    options.resources.hardware.switches = count;
    options.resources.hardware.switch_wait_seconds = wait;
    Ok(())
}

/// `N[@TIME]`: so many switches, and so many seconds. A count of zero sets no bound.
pub fn switch_request(text: &str) -> Result<(Option<u32>, Option<u32>), ParseError> {
    let (count, wait) = text.split_once('@').map_or((text, None), |(count, wait)| (count, Some(wait)));
    let count: u32 =
        count.trim().parse().map_err(|_| ParseError::malformed(text, "a count of switches such as 1 or 2@10:00"))?;
    let wait = wait.map(switch_wait).transpose()?;
    Ok(if count == 0 { (None, None) } else { (Some(count), wait) })
}

pub fn switch_wait(text: &str) -> Result<u32, ParseError> {
    Ok(duration::seconds(text.trim())?.try_into().unwrap_or(u32::MAX))
}

pub fn test_rules(options: &mut Options, path: &Text) -> Result<(), Error> {
    options.test_only = true;
    options.rules = Some(crate::encoding::read_rules(path.as_path())?);
    Ok(())
}

pub fn mpi(options: &mut Options, value: &Text) -> Result<(), Error> {
    match utf8(value)? {
        "list" => options.list_mpi = true,
        name @ ("cray_shasta" | "openmpi") => {
            options.warn(format!("--mpi={name} is taken for --mpi=pmi2; Open MPI needs --mpi=pmix"));
            options.invocation.mpi = Some(model::Mpi::Pmi2);
        }
        name => {
            let mpi = binding::mpi(name).map_err(|cause| SubmitError::InvalidMpi { cause })?;
            options.invocation.mpi = Some(mpi);
        }
    }
    Ok(())
}

/// With no name, all of them.
pub fn limits(value: &Text) -> Result<Option<Vec<&'static str>>, Error> {
    let names = names(&value.0.to_ascii_uppercase().into())?;
    let known = |name: &String| {
        let bare = name.strip_prefix("RLIMIT_").unwrap_or(name);
        let found = submitter::limit_names().find(|known| *known == bare);
        found.map_or_else(|| malformed(name, "ALL, NONE, or a limit such as CORE, MEMLOCK, NOFILE or STACK"), Ok)
    };
    let chosen = names.iter().filter(|name| *name != "ALL" && *name != "NONE").map(known).collect::<Result<_, _>>()?;
    let is_all = names.is_empty() || names.iter().any(|name| name == "ALL");
    Ok(Some(if is_all { submitter::limit_names().collect() } else { chosen }))
}
