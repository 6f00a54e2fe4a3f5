//! `sacctmgr show`: the lines of each entity, and its default fields.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use api::{Client, ClusterRecord};
use model::associations::{DEFAULT_ACCOUNT, ROOT};
use model::grammar::hostlist;
use model::{Association, Person, Text, Tres};

use super::fields::{self, Row};
use super::indents::Indents;
use super::request::{Entity, Key, Purpose, Request, Switch};
use super::settings::joined;
use super::{NAME, Session, resource};
use crate::associations::{self, AccountingDb};
use crate::error::say;
use crate::slurm::tres::TresText;
use crate::table::accounting::{self, Listing};
use crate::table::{Column, Style, Table};
use crate::{Error, names, times};

/// Those that every Slurm has, in the order of their ids.
pub const STANDARD_TRES: [&str; 8] = ["cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"];
/// What Slurm 23.11 calls its protocol. Scripts tell releases apart by it.
const RPC: &str = "10240";

pub(super) fn run(session: &mut Session, words: &[String]) -> Result<(), Error> {
    if let Some(request) = resource::Request::parse(Purpose::Show, words)? {
        return resource::show(session, &request);
    }
    if let Some(request) = super::audit::Request::parse(words)? {
        return super::audit::show(session, request);
    }
    if let Some(request) = super::history::Request::parse(words)? {
        return super::history::show(session, request);
    }
    let mut request = Request::parse(Purpose::Show, words)?;
    request.switches.extend(session.options.with_associations.then_some(Switch::WithAssociations));
    if request.has(Switch::WithDeleted) {
        say(NAME, "warning: WithDeleted has no effect: what is deleted is not kept");
    }
    if request.entity == Entity::Configuration {
        return configuration(session);
    }
    if request.entity == Entity::RunawayJobs {
        // The accounts follow the controller's journal, so the two cannot disagree.
        let cluster = session.client.cluster()?.policy.cluster;
        return Ok(writeln!(session.out, "Runaway Jobs: No runaway jobs found on cluster {cluster}")?);
    }
    let format = request.format.clone().map_or_else(|| default_format(&request), Ok)?;
    let columns = accounting::select(&format, |name| {
        let mut column = fields::named(name)?;
        match (column.title, request.entity) {
            ("Account", _) if request.has(Switch::Tree) => column.width = -20,
            ("Name", Entity::Tres) => column.width = 15,
            ("ID", Entity::Federation) => column.width = 2,
            _ => {}
        }
        Ok(column)
    })?;
    let mut db = AccountingDb::read(&mut session.client)?;
    // Clients ask about their own user before its first job, to learn which accounts and QOS it may name.
    if request.items(Key::User).any(|name| db.person(name) == Person::of(names::me())) {
        db.enrol(names::me());
    }
    let blank = Row::new(&db, &request);
    let rows = match request.entity {
        Entity::Association => associations(&blank),
        Entity::Account => accounts(&blank),
        Entity::User => users(&blank),
        Entity::Qos => qos(&blank),
        Entity::Problem => problems(&blank),
        Entity::Cluster => clusters(&mut session.client, &blank)?,
        Entity::Tres => tres(&mut session.client, &blank)?,
        Entity::Federation => Vec::new(),
        Entity::Coordinator | Entity::Configuration | Entity::RunawayJobs => return Err(Purpose::Show.no_entity()),
    };
    Ok(Listing::new(columns, &session.options.form).print(&mut session.out, &rows, fields::cell)?)
}

fn default_format(request: &Request) -> Result<String, Error> {
    let (plain, limits) = match request.entity {
        Entity::Association => (
            "Cluster,Account,User,Partition",
            "Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,\
             MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins",
        ),
        Entity::Account => (
            "Account,Description,Organization",
            "Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,GrpWall,GrpCPUMins,\
             MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS",
        ),
        Entity::User => (
            "User,DefaultAccount,AdminLevel",
            "Cluster,Account,Partition,Share,Priority,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS",
        ),
        Entity::Cluster => (
            "Cluster,ControlHost,ControlPort,RPC",
            "Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,MaxSubmit,MaxWall,QOS,DefaultQOS",
        ),
        Entity::Qos => (
            "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThreshold,UsageFactor",
            "GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,\
             MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxJobsPA,MaxSubmitPA,MinTRES",
        ),
        Entity::Problem => ("Cluster,Account,User,Problem", ""),
        Entity::Tres => ("Type,Name,ID", ""),
        Entity::Federation => ("Federation,Cluster,ID,Features,FedState", ""),
        Entity::Coordinator | Entity::Configuration | Entity::RunawayJobs => return Err(Purpose::Show.no_entity()),
    };
    let is_owner = matches!(request.entity, Entity::Account | Entity::User);
    let has_limits = if is_owner { request.has(Switch::WithAssociations) } else { !request.has(Switch::WithoutLimits) };
    let coordinators = (is_owner && request.has(Switch::WithCoordinators)).then_some("Coordinators");
    let is_cluster = request.entity == Entity::Cluster;
    let federation = (is_cluster && request.has(Switch::WithFederation)).then_some("Federation,ID,Features,FedState");
    Ok(joined([plain].into_iter().chain(coordinators).chain(has_limits.then_some(limits)).chain(federation)))
}

fn associations<'a>(blank: &Row<'a>) -> Vec<Row<'a>> {
    let db = blank.db;
    let request = blank.request;
    let mut rows = Vec::new();
    let mut indents = Indents::default();
    for (association, span) in db.numbered_tree() {
        if request.selects_association(db, association) {
            let indent = if request.has(Switch::Tree) { indents.of(association) } else { 0 };
            rows.push(Row { association: Some(association), indent, span: Some(span), ..blank.clone() });
        }
    }
    rows
}

/// One line for an account or user, or with `WithAssoc` one for each of its associations that is selected.
fn spread<'a>(row: Row<'a>, associations: Option<Vec<Row<'a>>>) -> Vec<Row<'a>> {
    match associations {
        Some(all) if row.request.has(Switch::WithAssociations) => {
            all.into_iter().map(|each| Row { account: row.account, user: row.user, ..each }).collect()
        }
        None if row.request.narrows() || row.request.has(Switch::OnlyDefaults) => Vec::new(),
        _ => vec![row],
    }
}

fn grouped<'a, K: Ord>(blank: &Row<'a>, key: impl Fn(&'a Association) -> K) -> BTreeMap<Option<K>, Vec<Row<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for row in associations(blank) {
        groups.entry(row.association.map(&key)).or_default().push(row);
    }
    groups
}

fn accounts<'a>(blank: &Row<'a>) -> Vec<Row<'a>> {
    let mut groups = grouped(blank, |each| &each.key.account);
    let chosen =
        blank.db.associations.accounts.values().filter(|account| blank.request.selects_account(blank.db, account));
    chosen
        .flat_map(|each| spread(Row { account: Some(each), ..blank.clone() }, groups.remove(&Some(&each.name))))
        .collect()
}

fn users<'a>(blank: &Row<'a>) -> Vec<Row<'a>> {
    let mut groups = grouped(blank, |each| each.key.user.as_ref());
    let mut chosen: Vec<_> =
        blank.db.associations.users.values().filter(|user| blank.request.selects_user(blank.db, user)).collect();
    chosen.sort_by_cached_key(|user| associations::name(&user.person));
    let rows = |user: &'a model::User| {
        spread(Row { user: Some(user), ..blank.clone() }, groups.remove(&Some(Some(&user.person))))
    };
    chosen.into_iter().flat_map(rows).collect()
}

fn qos<'a>(blank: &Row<'a>) -> Vec<Row<'a>> {
    let mut chosen: Vec<_> =
        blank.db.associations.qos.values().filter(|qos| blank.request.selects_qos(blank.db, qos)).collect();
    // As in Slurm, those that are asked for by name come in order of name.
    if !blank.request.names(Key::Qos) {
        chosen.sort_by_key(|qos| qos.id);
    }
    chosen.into_iter().map(|qos| Row { qos: Some(qos), ..blank.clone() }).collect()
}

fn problems<'a>(blank: &Row<'a>) -> Vec<Row<'a>> {
    let db = blank.db;
    let beneath = blank.db.beneath();
    let with = |row: Row<'a>, problem: &str| Row { given: vec![("Problem", problem.into())], ..row };
    let is_empty = |row: &Row<'a>| {
        let account = row.association.filter(|each| each.key.user.is_none()).map(|each| each.key.account.as_str());
        account.is_some_and(|name| !(beneath.contains_key(name) || (db.enrols && name == DEFAULT_ACCOUNT)))
    };
    let mut rows: Vec<_> =
        associations(blank).into_iter().filter(is_empty).map(|row| with(row, "Account has no users")).collect();
    for row in users(blank) {
        match row.user.map(|user| &user.person) {
            Some(Person { uid: None, .. }) => rows.push(with(row, "User does not have a uid")),
            Some(person) if !db.has_association(person) => rows.push(with(row, "User has no Associations")),
            _ => {}
        }
    }
    rows
}

/// Of another cluster, dbd knows only the name and the controller.
fn clusters<'a>(client: &mut Client, blank: &Row<'a>) -> Result<Vec<Row<'a>>, Error> {
    let cluster = client.cluster()?;
    let ours = &blank.db.cluster;
    let mut known = BTreeMap::from([(ours.clone(), None)]);
    if cluster.accounts_connected {
        known.extend(
            client.accounted_clusters()?.into_iter().map(|ClusterRecord { name, controller, .. }| (name, controller)),
        );
    } else {
        say(NAME, "warning: dbd is not connected, so no other cluster can be listed");
    }
    let mut rows = Vec::new();
    known.retain(|name, _| blank.request.allows(Key::Cluster, name) && blank.request.allows(Key::Rpc, RPC));
    for (name, controller) in known {
        let address = controller.as_deref().and_then(|address| address.rsplit_once(':'));
        let (host, port) = address.unwrap_or((if name == *ours { &cluster.controller_host } else { "" }, "0"));
        let given = [("Cluster", name.as_str()), ("ControlHost", host), ("ControlPort", port), ("RPC", RPC)];
        let mut row =
            Row { given: given.map(|(title, value)| (title, Text::from(value).to_string())).into(), ..blank.clone() };
        row.given.extend([("FedState", "NA".into()), ("FedStateRaw", "0".into()), ("ID", "0".into())]);
        if name == *ours {
            let nodes = client.nodes()?;
            let names: Vec<String> = nodes.iter().map(|view| view.node.name.clone()).collect();
            row.association = blank.db.associations.of_account(ROOT);
            row.given.extend([("NodeCount", names.len().to_string()), ("NodeNames", hostlist::compress(&names))]);
            row.given.push(("TRES", Tres::configured(nodes.iter().map(|view| &view.node.spec.inventory)).by_kind()));
        }
        rows.push(row);
    }
    Ok(rows)
}

fn tres<'a>(client: &mut Client, blank: &Row<'a>) -> Result<Vec<Row<'a>>, Error> {
    let own: BTreeSet<String> = associations::resources(client)?;
    let all = STANDARD_TRES.into_iter().zip(1..).chain(own.iter().map(String::as_str).zip(1001..));
    let row = |(whole, id): (&str, u32)| {
        let (kind, name) = whole.split_once('/').unwrap_or((whole, ""));
        let id = id.to_string();
        let is_chosen = [(Key::Type, kind), (Key::Name, name), (Key::Id, &id)]
            .iter()
            .all(|(key, value)| blank.request.allows(*key, value));
        is_chosen
            .then(|| Row { given: vec![("Type", kind.into()), ("Name", name.into()), ("ID", id)], ..blank.clone() })
    };
    Ok(all.filter_map(row).collect())
}

fn configuration(session: &mut Session) -> Result<(), Error> {
    let cluster = session.client.cluster()?;
    let policy = &cluster.policy;
    let yes = |is_so: bool| if is_so { "Yes" } else { "No" };
    writeln!(session.out, "Configuration data as of {}", times::show(cluster.now))?;
    let lines = [
        ("AccountingStorageEnforce", "associations,limits,qos"),
        ("AccountingStorageType", "accounting_storage/slurmdbd"),
        ("ClusterName", &policy.cluster),
        ("DbdConnected", yes(cluster.accounts_connected)),
        ("EnrolsUsers", yes(!policy.requires_association)),
        ("PrivateData", &policy.private_words()),
        ("SLURM_VERSION", crate::command::VERSION.split(' ').nth(1).unwrap_or_default()),
        ("STOKEHOLD_VERSION", &cluster.version),
        ("TrackWCKey", "No"),
    ];
    let mut table = Table::new([Column::left("", 22).followed_by(" = "), Column::last("")], Style::Padded);
    for (key, value) in lines {
        table.row(&mut session.out, &[key, value])?;
    }
    Ok(())
}
