//! `scontrol show assoc_mgr`: each limit of the associations and QOS, with what is held against it in parentheses.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use model::LimitKind::{self, *};
use model::grammar::is_same_label;
use model::{
    Association, AssociationKey, FairShare, Limit, Person, PreemptMode, Qos, Tally, Text, TresCount, Uid, User,
};

use super::error::ScontrolError;
use super::record::{Record, row};
use super::session::Session;
use crate::Error;
use crate::associations::{self, AccountingDb};
use crate::getopt::utf8;
use crate::slurm::keywords::{self, abbreviates};
use crate::slurm::sacctmgr::STANDARD_TRES;

const SECTIONS: [&str; 3] = ["users", "assocs", "qos"];

/// An empty list selects all.
#[derive(Default)]
struct Filter {
    users: Vec<String>,
    accounts: Vec<String>,
    qos: Vec<String>,
    sections: Vec<&'static str>,
}

impl Filter {
    fn parse(words: &[Text]) -> Result<Self, Error> {
        let mut filter = Self::default();
        for word in words {
            let invalid = || ScontrolError::InvalidAssociationFilter { word: word.clone().clipped(80) };
            let (key, value) = keywords::pair(word);
            let value = value.ok_or_else(invalid)?;
            let items = utf8(&value)?.split(',').map(str::trim).filter(|item| !item.is_empty());
            match ["users", "accounts", "qos", "flags"].into_iter().find(|name| abbreviates(&key, name, 1)) {
                Some("users") => filter.users.extend(items.map(String::from)),
                Some("accounts") => filter.accounts.extend(items.map(String::from)),
                Some("qos") => filter.qos.extend(items.map(String::from)),
                Some(_) => {
                    for item in items {
                        let section = SECTIONS.into_iter().find(|name| abbreviates(&item.into(), name, 1));
                        filter.sections.push(section.ok_or_else(invalid)?);
                    }
                }
                None => return Err(invalid().into()),
            }
        }
        Ok(filter)
    }

    fn shows(&self, section: &str) -> bool {
        self.sections.is_empty() || self.sections.contains(&section)
    }

    fn allows_user(&self, person: &Person) -> bool {
        allows(&self.users, &associations::name(person))
            || person.uid.is_some_and(|uid| self.users.contains(&uid.to_string()))
    }
}

fn allows(wanted: &[String], name: &str) -> bool {
    wanted.is_empty() || wanted.iter().any(|item| is_same_label(item, name))
}

/// The association, the QOS and the user of a [`Tally`].
type Scope = (Option<u32>, Option<u32>, Option<Uid>);

struct View {
    db: AccountingDb,
    tallies: BTreeMap<Scope, Tally>,
    fair_shares: BTreeMap<AssociationKey, FairShare>,
    /// The raw shares of all that are directly beneath each account.
    level_shares: BTreeMap<String, u64>,
    /// Those that every list names, in Slurm's order.
    tres: Vec<String>,
}

pub fn show(session: &mut Session, words: &[Text]) -> Result<(), Error> {
    let filter = Filter::parse(words)?;
    let view = View::ask(session)?;
    let db = &view.db;
    writeln!(session.out, "Current Association Manager state")?;
    if filter.shows("users") {
        let mut users: Vec<&User> =
            db.associations.users.values().filter(|it| filter.allows_user(&it.person)).collect();
        users.sort_by_cached_key(|user| associations::name(&user.person));
        section(session, ["User", "users"], users.into_iter().map(user))?;
    }
    if filter.shows("assocs") {
        let is_wanted = |(association, _): &(&Association, _)| {
            allows(&filter.accounts, &association.key.account)
                && association.key.user.as_ref().is_none_or(|person| filter.allows_user(person))
        };
        let wanted = db.numbered_tree().into_iter().filter(is_wanted);
        section(session, ["Association", "associations"], wanted.map(|(it, (left, _))| view.association(it, left)))?;
    }
    if filter.shows("qos") {
        let mut all: Vec<&Qos> = db.associations.qos.values().filter(|qos| allows(&filter.qos, &qos.name)).collect();
        all.sort_by_key(|qos| qos.id);
        section(session, ["QOS", "QOS"], all.into_iter().map(|qos| view.qos(qos, &filter)))?;
    }
    Ok(())
}

fn section(
    session: &mut Session,
    [one, several]: [&str; 2],
    records: impl Iterator<Item = Record>,
) -> Result<(), Error> {
    let gap = if session.options.oneliner { "" } else { "\n" };
    let mut records = records.peekable();
    if records.peek().is_none() {
        return Ok(writeln!(session.out, "{gap}No {several} currently cached in Slurm.{gap}")?);
    }
    writeln!(session.out, "{gap}{one} Records{gap}")?;
    for record in records {
        session.show(&record)?;
    }
    Ok(())
}

fn named_and_numbered(person: &Person) -> String {
    format!("{}({})", associations::name(person), person.uid.unwrap_or(Uid(u32::MAX - 1)))
}

fn user(user: &User) -> Record {
    let mut record = Record::ending("\n");
    row!(record,
        "UserName" => named_and_numbered(&user.person), "DefAccount" => user.default_account,
        "DefWckey" => user.default_wckey.clone().unwrap_or_default(), "AdminLevel" => user.level);
    record
}

/// Some limits, and what is held against them.
struct Limits<'a> {
    limits: Vec<&'a Limit>,
    tally: Tally,
    tres: &'a [String],
}

impl Limits<'_> {
    fn value(&self, kind: LimitKind, tres: Option<&str>) -> Option<u64> {
        self.limits.iter().find(|limit| (limit.kind, limit.tres.as_deref()) == (kind, tres)).map(|limit| limit.value)
    }

    /// `8(3)`, or with no limit `N(3)`.
    fn against(&self, kind: LimitKind, tres: Option<&str>, used: impl std::fmt::Display) -> String {
        format!("{}({used})", self.value(kind, tres).map_or("N".into(), |value| value.to_string()))
    }

    fn running(&self, kind: LimitKind) -> String {
        self.against(kind, None, self.tally.running)
    }

    fn submitted(&self, kind: LimitKind) -> String {
        self.against(kind, None, self.tally.submitted)
    }

    fn accruing(&self, kind: LimitKind) -> String {
        self.against(kind, None, self.tally.accruing)
    }

    fn wall(&self) -> String {
        self.against(GrpWall, None, format_args!("{:.2}", self.tally.wall_seconds / 60.0))
    }

    fn each_tres(&self, kind: LimitKind, used: &[TresCount]) -> String {
        let item = |name: &String| {
            let count = used.iter().find(|used| used.name == *name).map_or(0, |used| used.count);
            format!("{name}={}", self.against(kind, Some(name), count))
        };
        self.tres.iter().map(item).collect::<Vec<_>>().join(",")
    }

    /// A limit on each job by itself, or nothing.
    fn of_one_job(&self, kind: LimitKind) -> String {
        if !kind.has_tres() {
            return self.value(kind, None).map(|value| value.to_string()).unwrap_or_default();
        }
        let items = self.tres.iter().filter_map(|name| Some(format!("{name}={}", self.value(kind, Some(name))?)));
        items.collect::<Vec<_>>().join(",")
    }

    fn group_rows(&self, record: &mut Record) {
        row!(record, "GrpTRES" => self.each_tres(GrpTres, &self.tally.in_use));
        row!(record, "GrpTRESMins" => self.each_tres(GrpTresMins, &self.tally.used_minutes));
        row!(record, "GrpTRESRunMins" => self.each_tres(GrpTresRunMins, &self.tally.running_minutes));
    }

    fn job_rows(&self, record: &mut Record) {
        row!(record, "MaxTRESPJ" => self.of_one_job(MaxTresPerJob));
        row!(record, "MaxTRESPN" => self.of_one_job(MaxTresPerNode));
        row!(record, "MaxTRESMinsPJ" => self.of_one_job(MaxTresMinsPerJob));
        row!(record, "MinPrioThresh" => "");
    }
}

impl View {
    fn ask(session: &mut Session) -> Result<Self, Error> {
        let client = &mut session.client;
        let db = AccountingDb::read(client)?;
        let tallies = client.tallies()?.into_iter().map(|it| ((it.association, it.qos, it.user), it)).collect();
        let fair_shares = client.fair_shares()?.fair_shares.into_iter().map(|it| (it.key.clone(), it)).collect();
        let limits = db.associations.associations.values().map(|association| &association.limits);
        let limits = limits.chain(db.associations.qos.values().map(|qos| &qos.limits)).flatten();
        let mut own: BTreeSet<String> = associations::resources(client)?;
        own.extend(limits.filter_map(|limit| limit.tres.clone()).filter(|name| name.contains('/')));
        let tres = STANDARD_TRES.into_iter().map(String::from).chain(own).collect();
        let sum = |beneath: Vec<&Association>| beneath.iter().filter_map(|it| it.shares).map(u64::from).sum();
        let level_shares = db.beneath().into_iter().map(|(name, beneath)| (name.to_owned(), sum(beneath))).collect();
        Ok(Self { db, tallies, fair_shares, level_shares, tres })
    }

    fn limits<'a>(&'a self, limits: impl IntoIterator<Item = &'a Limit>, scope: Scope) -> Limits<'a> {
        let tally = self.tallies.get(&scope).cloned().unwrap_or_default();
        Limits { limits: limits.into_iter().collect(), tally, tres: &self.tres }
    }

    fn association(&self, association: &Association, left: usize) -> Record {
        let all = &self.db.associations;
        let key = &association.key;
        let limits = self.limits(all.limits(key), (Some(association.id), None, None));
        let share = self.fair_shares.get(key).cloned().unwrap_or_default();
        let shares = association.shares.unwrap_or(i32::MAX.cast_unsigned());
        let level =
            association.above().and_then(|above| self.level_shares.get(above)).map_or(shares.into(), |sum| *sum);
        let parent = association.parent.as_deref().and_then(|name| all.of_account(name));
        let home = key.user.as_ref().and_then(|person| all.users.get(person)).map(|user| &user.default_account);
        let if_limited = |kind, shown: String| if limits.value(kind, None).is_some() { shown } else { String::new() };
        let mut record = Record::ending("\n").indented_by(4);
        row!(record,
            "ClusterName" => self.db.cluster, "Account" => key.account,
            "UserName" => key.user.as_ref().map(named_and_numbered).unwrap_or_default(),
            "Partition" => key.partition.as_deref().unwrap_or_default(),
            "Priority" => all.priority(key).unwrap_or(0), "ID" => association.id);
        row!(record, "SharesRaw/Norm/Level/Factor" =>
            format!("{shares}/{:.2}/{level}/{:.2}", share.norm_shares, share.fair_share.unwrap_or(0.0)));
        row!(record, "UsageRaw/Norm/Efctv" =>
            format!("{:.2}/{:.2}/{:.2}", share.raw_usage, share.norm_usage, share.effective_usage));
        row!(record,
            "ParentAccount" => parent.map(|it| format!("{}({})", it.key.account, it.id)).unwrap_or_default(),
            "Lft" => left, "DefAssoc" => if home == Some(&key.account) { "Yes" } else { "No" });
        row!(record, "GrpJobs" => limits.running(GrpJobs), "GrpJobsAccrue" => limits.accruing(LimitKind::GrpJobsAccrue));
        row!(record, "GrpSubmitJobs" => limits.submitted(GrpSubmitJobs), "GrpWall" => limits.wall());
        limits.group_rows(&mut record);
        row!(record,
            "MaxJobs" => if_limited(MaxJobs, limits.running(MaxJobs)), 
            "MaxJobsAccrue" => if_limited(LimitKind::MaxJobsAccrue, limits.accruing(LimitKind::MaxJobsAccrue)),
            "MaxSubmitJobs" => if_limited(MaxSubmitJobs, limits.submitted(MaxSubmitJobs)),
            "MaxWallPJ" => limits.of_one_job(MaxWall));
        limits.job_rows(&mut record);
        record.maybe("Budget", share.budget.map(|budget| format!("{budget}({})", share.spent)));
        record
    }

    fn qos(&self, qos: &Qos, filter: &Filter) -> Record {
        let limits = self.limits(&qos.limits, (None, Some(qos.id), None));
        let mut record = Record::ending("\n").indented_by(4);
        row!(record, "QOS" => format!("{}({})", qos.name, qos.id));
        row!(record, "UsageRaw" => format!("{:.6}", limits.tally.raw_usage));
        row!(record,
            "GrpJobs" => limits.running(GrpJobs), "GrpJobsAccrue" => limits.accruing(LimitKind::GrpJobsAccrue),
            "GrpSubmitJobs" => limits.submitted(GrpSubmitJobs), "GrpWall" => limits.wall());
        limits.group_rows(&mut record);
        row!(record, "MaxWallPJ" => limits.of_one_job(MaxWall));
        limits.job_rows(&mut record);
        row!(record, "MinTRESPJ" => limits.of_one_job(MinTresPerJob));
        row!(record, "PreemptMode" => qos.preempt_mode.max(PreemptMode::Off));
        row!(record, "Priority" => qos.priority);
        self.account_rows(&mut record, qos, filter);
        self.user_rows(&mut record, qos, filter);
        record
    }

    fn account_rows(&self, record: &mut Record, qos: &Qos, filter: &Filter) {
        let scope = |account: &Association| (Some(account.id), Some(qos.id), None);
        let accounts = self.db.associations.associations.values().filter(|it| {
            it.key.user.is_none() && self.tallies.contains_key(&scope(it)) && allows(&filter.accounts, &it.key.account)
        });
        let accounts: Vec<&Association> = accounts.collect();
        record.heading("Account Limits", 0);
        if accounts.is_empty() {
            record.heading("No Accounts", 4);
        }
        for account in accounts {
            let limits = self.limits(&qos.limits, scope(account));
            record.heading(&account.key.account, 2);
            row!(record,
                "MaxJobsPA" => limits.running(MaxJobsPerAccount), "MaxJobsAccruePA" => limits.accruing(LimitKind::MaxJobsAccruePerAccount),
                "MaxSubmitJobsPA" => limits.submitted(MaxSubmitJobsPerAccount));
            record.indent(4);
            row!(record, "MaxTRESPA" => limits.each_tres(MaxTresPerAccount, &limits.tally.in_use));
            record.indent(4);
        }
    }

    fn user_rows(&self, record: &mut Record, qos: &Qos, filter: &Filter) {
        let users = self.tallies.values().filter(|tally| tally.qos == Some(qos.id)).filter_map(|tally| tally.user);
        let users: Vec<Uid> = users.filter(|uid| filter.allows_user(&Person::of(*uid))).collect();
        record.heading("User Limits", 0);
        if users.is_empty() {
            record.heading("No Users", 4);
        }
        for uid in users {
            let limits = self.limits(&qos.limits, (None, Some(qos.id), Some(uid)));
            record.heading(uid, 2);
            row!(record,
                "MaxJobsPU" => limits.running(MaxJobs), "MaxJobsAccruePU" => limits.accruing(LimitKind::MaxJobsAccrue),
                "MaxSubmitJobsPU" => limits.submitted(MaxSubmitJobs));
            record.indent(4);
            row!(record, "MaxTRESPU" => limits.each_tres(MaxTresPerUser, &limits.tally.in_use));
            record.indent(4);
        }
    }
}
