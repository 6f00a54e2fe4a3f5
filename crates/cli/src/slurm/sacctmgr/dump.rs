//! `sacctmgr dump`: all associations in Slurm's flat file.

use std::collections::BTreeMap;
use std::io::Write;

use model::LimitKind::{self, *};
use model::{AdminLevel, Association, Limit, Person, PreemptMode, Qos};

use super::error::SacctmgrError;
use super::request::{Key, Term};
use super::settings::{PARENT_SHARES, joined, raw_qos};
use super::{Session, limits, quoted};
use crate::Error;
use crate::associations::{self, AccountingDb};

/// Starts a line that Slurm 22.05 could not read, and so must take for a comment.
pub const OURS: &str = "#+ ";

const HEAD: &str = "\
# Accounts, users and limits, for `sacctmgr load`. Each Parent line names the account that the lines after it are beneath.
# Stokehold also reads the lines that start with #+, which hold the QOS and the budgets. To Slurm they are comments.
";

/// In the order in which Slurm writes them.
#[rustfmt::skip]
const ORDER: [LimitKind; 17] = [
    GrpTresMins, GrpTresRunMins, GrpTres, GrpJobs, GrpSubmitJobs, GrpWall, MaxTresMinsPerJob, MaxTresPerJob,
    MaxTresPerNode, MaxJobs, MaxSubmitJobs, MaxWall, MaxTresPerUser, MaxJobsPerAccount, MaxSubmitJobsPerAccount,
    MaxTresPerAccount, MinTresPerJob,
];

pub(super) fn run(session: &mut Session, words: &[String]) -> Result<(), Error> {
    let mut cluster = None;
    let mut file = None;
    for word in words {
        match Term::parse(word) {
            Some(Term { key: Key::Name | Key::Cluster, value, .. }) if cluster.is_none() => cluster = Some(value),
            Some(Term { key: Key::Name | Key::File, value, .. }) if file.is_none() => file = Some(value),
            _ => return Err(SacctmgrError::UnknownOption { word: quoted(word) }.into()),
        }
    }
    let cluster = cluster.ok_or(SacctmgrError::NoClusterToDump)?;
    let db = AccountingDb::read(&mut session.client)?;
    if !cluster.eq_ignore_ascii_case(&db.cluster) {
        return Err(SacctmgrError::NoSuchCluster { name: quoted(&cluster), ours: db.cluster }.into());
    }
    let path = file.clone().unwrap_or_else(|| format!("./{}.cfg", db.cluster));
    if file.is_none() {
        writeln!(session.out, " No filename given, using {path}.")?;
    }
    session.out.flush()?;
    std::fs::write(&path, text(&db))
        .map_err(|error| Error::from(SacctmgrError::Unwritable { path: quoted(&path), cause: error }))
}

pub fn text(db: &AccountingDb) -> String {
    let mut coordinated = BTreeMap::<&Person, Vec<&str>>::new();
    for account in db.associations.accounts.values() {
        for person in &account.coordinators {
            coordinated.entry(person).or_default().push(&account.name);
        }
    }
    let mut text = HEAD.to_owned();
    let beneath = db.beneath();
    text.extend(db.associations.qos.values().map(|qos| format!("{OURS}{}\n", of_qos(qos))));
    for account in db.tree().into_iter().filter(|each| each.key.user.is_none()) {
        if account.parent.is_none() {
            text += &lines(&format!("Cluster - '{}'", db.cluster), "", account);
        }
        let Some(within) = beneath.get(account.key.account.as_str()) else { continue };
        text += &format!("Parent - '{}'\n", account.key.account);
        for association in within {
            let key = &association.key;
            text += &if let Some(user) = key.user.as_ref().and_then(|person| db.associations.users.get(person)) {
                let start = format!(
                    "User - '{}'{}",
                    associations::name(&user.person),
                    word("Partition", key.partition.as_deref().unwrap_or_default())
                );
                let about = [
                    word("DefaultAccount", &user.default_account),
                    word("DefaultWCKey", joined(&user.default_wckey)),
                    word("AdminLevel", joined(Some(user.level).filter(|level| *level != AdminLevel::None))),
                    word("Coordinator", joined(coordinated.get(&user.person).into_iter().flatten())),
                ];
                lines(&start, &about.concat(), association)
            } else {
                let about = db.associations.accounts.get(&key.account);
                let about = about
                    .map(|each| word("Description", &each.description) + &word("Organization", &each.organization));
                lines(&format!("Account - '{}'", key.account), &about.unwrap_or_default(), association)
            };
        }
    }
    text
}

/// `:Key='value'`, unless that is empty. Slurm starts a comment at any bare `#`.
fn word(key: &str, value: impl ToString) -> String {
    let value = value.to_string().replace('#', "\\#");
    if value.is_empty() { value } else { format!(":{key}='{value}'") }
}

/// As [`word`], with no quotes unless it needs them.
fn bare(key: &str, value: String) -> String {
    if value.is_empty() || value.contains(':') { word(key, value) } else { format!(":{key}={value}") }
}

fn of_limits(all: &[Limit]) -> String {
    ORDER.into_iter().map(|kind| bare(kind.name(), limits::dumped(all, kind))).collect()
}

fn lines(start: &str, about: &str, association: &Association) -> String {
    let settings = [
        word("DefaultQOS", association.default_qos.as_deref().unwrap_or_default()),
        bare("Fairshare", association.shares.unwrap_or(PARENT_SHARES).to_string()),
        of_limits(&association.limits),
        bare("Priority", joined(association.priority)),
        word("QOS", raw_qos(&association.qos)),
    ];
    let budget = bare(Budget.name(), limits::dumped(&association.limits, Budget));
    let budget = if budget.is_empty() { budget } else { format!("{OURS}{start}{budget}\n") };
    format!("{start}{about}{}\n{budget}", settings.concat())
}

fn of_qos(qos: &Qos) -> String {
    let some = |number: u32| Some(number).filter(|number| *number > 0);
    let settings = [
        word("Description", &qos.description),
        word("Flags", joined(&qos.flags)),
        bare("GraceTime", joined(some(qos.grace_seconds))),
        of_limits(&qos.limits),
        word("Preempt", joined(&qos.preempt)),
        word("PreemptMode", joined(Some(qos.preempt_mode).filter(|mode| *mode != PreemptMode::Unset))),
        word(
            "PreemptExemptTime",
            joined(some(qos.exempt_seconds).map(|seconds| model::grammar::duration::padded(seconds.into()))),
        ),
        bare("Priority", joined(some(qos.priority))),
        bare("UsageFactor", joined(qos.usage_factor.map(|millionths| millionths as f64 / 1e6))),
    ];
    format!("QOS - '{}'{}", qos.name, settings.concat())
}
