//! The reports: what dbd is asked, and which rows are made of its answer.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Write};

use api::{AccountsQuery, Capacity, Client, UsagePage, UsageQuery};
use model::associations::{Associations, ROOT};
use model::grammar::date::Towards;
use model::{AssociationKey, Text, Time, Uid};

use super::Options;
use super::conditions::{Conditions, abbreviates};
use super::error::SreportError;
use super::fields::{Columns, Row};
use crate::associations::AccountingDb;
use crate::command::List;
use crate::{Error, names, times, usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    Utilization,
    AccountByUser,
    UserByAccount,
    Top,
}

const ALL: [Report; 4] = [Report::Utilization, Report::AccountByUser, Report::UserByAccount, Report::Top];
/// Slurm has these on every cluster, and nothing here measures them.
const UNMEASURED: [&str; 4] = ["energy", "fs/disk", "vmem", "pages"];

impl Report {
    pub fn name(self) -> &'static str {
        match self {
            Self::Utilization => "Utilization",
            Self::AccountByUser => "AccountUtilizationByUser",
            Self::UserByAccount => "UserUtilizationByAccount",
            Self::Top => "TopUsage",
        }
    }

    pub fn named(of_users: bool, word: &str) -> Result<Self, Error> {
        let known = ALL.into_iter().filter(|report| (*report == Self::Top) == of_users);
        known.clone().find(|report| abbreviates(word, report.name(), 1)).ok_or_else(|| {
            let word = Text::from(word).clipped(80);
            let known = known.map(Self::name).collect::<Vec<_>>().join(", ");
            Error::from(SreportError::UnknownReport { word, known })
        })
    }

    fn format(self, names_tres: bool) -> &'static str {
        match (self, names_tres) {
            (Self::Utilization, false) => "Cluster,Allocated,Down,PlannedDown,Idle,Planned,Reported",
            (Self::Utilization, true) => "Cluster,TresName,Allocated,Down,PlannedDown,Idle,Planned,Reported",
            (Self::AccountByUser, false) => "Cluster,Account,Login,Proper,Used,Energy",
            (Self::AccountByUser, true) => "Cluster,Account,Login,Proper,TresName,Used",
            (_, false) => "Cluster,Login,Proper,Account,Used,Energy",
            (_, true) => "Cluster,Login,Proper,Account,TresName,Used",
        }
    }
}

pub fn list() -> List {
    let entry = |report: Report| match report {
        Report::Utilization => ("cluster", "What became of the nodes' time"),
        Report::AccountByUser => {
            ("cluster", "Each account's use with that of all beneath it, down the tree as it is now")
        }
        Report::UserByAccount => ("cluster", "Each user's use in each account, the greatest first"),
        Report::Top => ("user", "The first ten of those"),
    };
    let entries = ALL.map(|report| (format!("{} {}", entry(report).0, report.name()), entry(report).1.to_owned()));
    ("Reports", entries.to_vec())
}

/// Checks the names that `-T` gives.
pub fn resources(names: Vec<String>) -> Result<Vec<String>, Error> {
    let is_valid = |name: &&String| {
        let name = name.to_lowercase();
        let plain = ["all", "cpu", "mem", "node", "billing"];
        let is_named =
            ["gres/", "license/"].iter().any(|kind| name.strip_prefix(kind).is_some_and(|rest| !rest.is_empty()));
        is_named || plain.contains(&name.as_str()) || UNMEASURED.contains(&name.as_str())
    };
    match names.iter().find(|name| !is_valid(name)) {
        Some(name) => Err(SreportError::InvalidTres { name: Text::from(name.as_str()).clipped(80) }.into()),
        None => Ok(names.iter().map(|name| name.to_lowercase()).collect()),
    }
}

/// Seconds of each resource.
type Used = BTreeMap<String, f64>;

fn add(sum: &mut Used, more: &Used) {
    for (tres, seconds) in more.iter() {
        *sum.entry(tres.clone()).or_default() += seconds;
    }
}

/// One cluster's pages, added up.
#[derive(Debug, Default)]
struct Tally {
    capacity: BTreeMap<String, Capacity>,
    used: BTreeMap<(String, Uid), Used>,
}

/// An account, a user or both, and what they used.
type Line = (String, Option<Uid>, Used);

impl Tally {
    fn count(&mut self, page: UsagePage) {
        for line in page.lines {
            let used = line.used.into_iter().map(|amount| (amount.tres.to_lowercase(), amount.seconds)).collect();
            add(self.used.entry((line.account, line.uid)).or_default(), &used);
        }
        for more in page.capacity {
            let sum = self.capacity.entry(more.tres.to_lowercase()).or_default();
            sum.reported += more.reported;
            sum.allocated += more.allocated;
            sum.down += more.down;
            sum.planned_down += more.planned_down;
            sum.planned += more.planned;
            sum.overcommitted += more.overcommitted;
        }
    }

    /// With `all` replaced by those that the cluster has, in Slurm's order.
    fn resources(&self, asked: &[String], report: Report) -> Vec<String> {
        if asked.is_empty() {
            return vec!["cpu".into()];
        } else if !asked.iter().any(|name| name == "all") {
            return asked.to_vec();
        }
        let used = self.used.values().flat_map(Used::keys).filter(|_| report != Report::Utilization);
        let named: BTreeSet<&String> = self.capacity.keys().chain(used).filter(|name| name.contains('/')).collect();
        let plain = ["cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"].into_iter();
        let plain = plain.filter(|name| *name != "node" || report != Report::Utilization).map(str::to_owned);
        plain.chain(named.into_iter().cloned()).collect()
    }

    /// The greatest use of `tres` first.
    fn by_user(&self, conditions: &Conditions, tres: &str) -> Vec<Line> {
        let mut lines: BTreeMap<(Uid, &str), Line> = BTreeMap::new();
        for ((account, uid), used) in &self.used {
            if allows(&conditions.users, uid) && allows(&conditions.accounts, &account.to_lowercase()) {
                let (accounts, user, sum) =
                    lines.entry((*uid, if conditions.group { "" } else { account })).or_default();
                *accounts += &format!("{}{account}", if user.replace(*uid).is_some() { ", " } else { "" });
                add(sum, used);
            }
        }
        let mut lines: Vec<Line> = lines.into_values().collect();
        let amount = |(.., used): &Line| used.get(tres).copied().unwrap_or(0.0);
        lines.sort_by(|left, right| amount(right).total_cmp(&amount(left)));
        lines
    }

    /// Each account, then its users, then the accounts beneath it. One that has no association is beneath `root`.
    fn by_account(&self, conditions: &Conditions, associations: &Associations) -> Vec<Line> {
        // Keyed by the path from the top, so that the map's order is the tree's. A user sorts before any account.
        let mut tree: BTreeMap<Vec<(bool, String)>, Line> = BTreeMap::new();
        for ((account, uid), used) in self.used.iter().filter(|((_, uid), _)| allows(&conditions.users, uid)) {
            let mut path: Vec<&str> = associations
                .lineage(&AssociationKey::of_account(account))
                .map(|above| above.key.account.as_str())
                .collect();
            if path.is_empty() {
                path = if account == ROOT { vec![ROOT] } else { vec![account, ROOT] };
            }
            path.reverse();
            let Some(top) = path.iter().position(|name| allows(&conditions.accounts, &name.to_lowercase())) else {
                continue;
            };
            let mut key = Vec::new();
            for name in &path[top..] {
                key.push((true, (*name).to_owned()));
                if conditions.users.is_empty() {
                    add(&mut tree.entry(key.clone()).or_insert_with(|| ((*name).into(), None, Used::new())).2, used);
                }
            }
            key.push((false, names::user(*uid)));
            add(&mut tree.entry(key).or_insert_with(|| (account.clone(), Some(*uid), Used::new())).2, used);
        }
        let indent = |depth: usize| " ".repeat(if conditions.tree { depth - 1 } else { 0 });
        tree.into_iter().map(|(key, (account, user, used))| (indent(key.len()) + &account, user, used)).collect()
    }

    fn rows(
        &self,
        cluster: &str,
        report: Report,
        asked: &[String],
        conditions: &Conditions,
        associations: &Associations,
    ) -> Vec<Row> {
        let resources = self.resources(asked, report);
        let mut lines = match report {
            Report::Utilization if self.capacity.is_empty() => Vec::new(),
            Report::Utilization => vec![Line::default()],
            Report::AccountByUser => self.by_account(conditions, associations),
            Report::UserByAccount | Report::Top => self.by_user(conditions, &resources[0]),
        };
        if report == Report::Top {
            lines.truncate(conditions.top_count.unwrap_or(10));
        }
        let mut rows = Vec::new();
        for (account, user, used) in lines {
            let (login, proper) = user.map(|uid| (names::user(uid), proper_name(uid))).unwrap_or_default();
            let row = Row { cluster: cluster.into(), account, login, proper, ..Row::default() };
            rows.extend(resources.iter().map(|tres| Row {
                used: used.get(tres).copied().unwrap_or(0.0),
                capacity: Capacity { tres: tres.clone(), ..self.capacity.get(tres).cloned().unwrap_or_default() },
                ..row.clone()
            }));
        }
        rows
    }
}

fn allows<T: PartialEq>(wanted: &[T], value: &T) -> bool {
    wanted.is_empty() || wanted.contains(value)
}

fn proper_name(uid: Uid) -> String {
    let user = nix::unistd::User::from_uid(uid.0.into()).ok().flatten();
    user.and_then(|user| Some(user.gecos.to_string_lossy().split(',').next()?.to_owned())).unwrap_or_default()
}

fn title(report: Report, conditions: &Conditions, start: Time, end: Time) -> String {
    let period = format!("{} - {}", times::show(start), times::show(Time(end.0 - 1)));
    let seconds = end.seconds_since(start);
    match report {
        Report::Utilization => format!("Cluster Utilization {period}"),
        Report::AccountByUser => format!("Cluster/Account/User Utilization {period} ({seconds} secs)"),
        Report::UserByAccount => format!("Cluster/User/Account Utilization {period} ({seconds} secs)"),
        Report::Top => format!("Top {} Users {period} ({seconds} secs)", conditions.top_count.unwrap_or(10)),
    }
}

pub(super) fn run(report: Report, options: &Options, conditions: &Conditions) -> Result<(), Error> {
    if report == Report::Utilization && options.tres.iter().any(|name| name == "node") {
        return Err(SreportError::NodeUtilization.into());
    }
    let format = match &conditions.format[..] {
        [] => report.format(!options.tres.is_empty()).split(',').collect(),
        given => Vec::from_iter(given.iter().map(String::as_str)),
    };
    let columns = Columns::new(format, report != Report::Utilization, conditions.tree, options.style)?;
    let (start, end) = conditions.period(times::parse("today", Towards::Past)?, times::now())?;
    let all_clusters = options.all_clusters || conditions.all_clusters;
    let mut about = AccountsQuery { since: Some(start), until: Some(end), all_clusters, ..AccountsQuery::default() };
    usage::choose_clusters(&mut about, options.clusters.iter().chain(&conditions.clusters).cloned());

    let mut client = Client::default();
    let mut tallies = BTreeMap::<String, Tally>::new();
    let mut until = start;
    usage::each_page(&mut client, about, UsageQuery { by_job: false, resources: true }, |page, _| {
        until = page.until;
        tallies.entry(page.cluster.clone()).or_default().count(page);
        Ok(())
    })?;
    // Another cluster's tree is with its own controller.
    let db = (report == Report::AccountByUser).then(|| AccountingDb::read(&mut client)).transpose()?;
    let flat = Associations::default();
    let mut rows = Vec::new();
    for (cluster, tally) in &tallies {
        let associations = db.as_ref().filter(|db| db.cluster == *cluster).map_or(&flat, |db| &db.associations);
        rows.extend(tally.rows(cluster, report, &options.tres, conditions, associations));
    }
    let seconds = until.since(start).as_secs_f64().max(0.001);
    for row in rows.iter_mut() {
        row.count = row.capacity.reported / seconds;
    }
    let unit = options.style.unit.title(if options.tres.is_empty() { "CPU" } else { "TRES" });
    let title = title(report, conditions, start, if end == Time::NEVER { until } else { end });
    let mut out = BufWriter::new(io::stdout().lock());
    columns.print(&mut out, &[title, format!("Usage reported in {unit}")], &rows)?;
    Ok(out.flush()?)
}

#[cfg(test)]
mod tests;
