//! `sacctmgr add`. What is there already is left as it is.

use model::LimitKind;
use model::LimitKind::*;
use model::associations::ROOT;
use model::grammar::{duration, is_name};
use model::{Account, Association, AssociationEntry, AssociationKey, Person, PreemptMode, Qos, User};

use super::error::SacctmgrError;
use super::request::{Key, Request};
use super::settings::{self, joined};
use super::transaction::Transaction;
use super::{limits, modify, quoted};
use crate::{Error, associations};

const NOTHING: &str = " Nothing new added.";

/// Without repeats, in the order given.
fn listed<'r>(request: &'r Request, key: Key, entity: &'static str) -> Result<Vec<&'r str>, Error> {
    let mut seen = std::collections::BTreeSet::new();
    let items: Vec<&str> =
        request.items(key).filter(|item| !item.is_empty() && seen.insert(item.to_lowercase())).collect();
    if items.is_empty() { Err(SacctmgrError::NoName { entity }.into()) } else { Ok(items) }
}

fn check_cluster(transaction: &Transaction, request: &Request) -> Result<(), Error> {
    let ours = &transaction.db.cluster;
    request
        .items(Key::Cluster)
        .find(|name| !name.eq_ignore_ascii_case(ours))
        .map_or(Ok(()), |other| Err(SacctmgrError::OtherCluster { name: quoted(other), ours: ours.into() }.into()))
}

/// The cluster exists from its start, so scripts that begin by adding it only set its limits.
pub fn cluster(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    listed(request, Key::Cluster, "cluster")?;
    check_cluster(transaction, request)?;
    transaction.say(format!(" This cluster {} already exists.  Not adding.", transaction.db.cluster));
    if request.settings.is_empty() { Ok(()) } else { modify::run(transaction, request) }
}

pub fn new_account(transaction: &Transaction, name: &str, parent: &str) -> Account {
    let above = transaction.db.associations.accounts.get(parent).filter(|_| parent != ROOT);
    let organization = above.map_or(name, |above| &above.name).into();
    Account { name: name.into(), description: name.into(), organization, coordinators: Vec::new() }
}

pub fn accounts(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    let names = listed(request, Key::Account, "account")?;
    check_cluster(transaction, request)?;
    let parent = request.setting(Key::Parent).unwrap_or(ROOT).to_lowercase();
    let before = transaction.db.associations.clone();
    let cluster = transaction.db.cluster.clone();
    if !before.accounts.contains_key(&parent) {
        let parent = quoted(&parent);
        return Err(SacctmgrError::NoSuchParentOnCluster { parent, cluster: cluster.to_string() }.into());
    }
    let mut added = Vec::new();
    let mut last = None;
    for name in names {
        let name = settings::new_name("account", name)?;
        let mut account = new_account(transaction, &name, &parent);
        let mut association = Association::new(AssociationKey::of_account(&name), Some(&parent));
        for term in &request.settings {
            if settings::is_effective(transaction, term)?
                && term.key != Key::Parent
                && !settings::of_account(&mut account, term)?
                && !settings::of_association(transaction, &mut association, term)?
            {
                return Err(term.unknown());
            }
        }
        if !before.accounts.contains_key(&name) {
            transaction.db.associations.put(AssociationEntry::Account(account.clone()));
            transaction.db.associations.put(AssociationEntry::Association(association.clone()));
            added.push(name);
            last = Some((account, association));
        }
    }
    if let Some((account, association)) = last {
        let given =
            |key, text: &model::Text, absent: &str| request.setting(key).map_or(absent.into(), |_| text.to_string());
        transaction.list("Adding Account(s)", &added);
        let description = given(Key::Description, &account.description, "Account Name");
        let organization = given(Key::Organization, &account.organization, "Parent/Account Name");
        transaction.list(
            "Settings",
            [format!("Description     = {description}"), format!("Organization    = {organization}")],
        );
        transaction.list("Associations", added.iter().map(|name| format!("A = {name:<10} C = {cluster:<10}")));
        if !request.settings.is_empty() {
            transaction.list("Settings", described(&association, request));
        }
    }
    settings::check_default_qos(&before, transaction)?;
    transaction.or_idle(NOTHING)
}

/// The settings of an association, as Slurm repeats them.
pub fn described(association: &Association, request: &Request) -> Vec<String> {
    let shares = association.shares.map_or("parent".into(), |shares| shares.to_string());
    let label = |kind: LimitKind| match kind {
        MaxTresPerJob => "MaxTRES",
        MaxTresMinsPerJob => "MaxTRESMins",
        MaxWall => "MaxWall",
        other => other.name(),
    };
    let mut lines = vec![("Fairshare", request.setting(Key::Fairshare).map(|_| shares).unwrap_or_default())];
    lines.extend(LimitKind::ALL.iter().map(|kind| (label(*kind), limits::shown(&association.limits, *kind))));
    lines.extend([
        ("Parent", association.parent.as_deref().unwrap_or_default().into()),
        ("Priority", joined(association.priority)),
        ("QOS", settings::raw_qos(&association.qos)),
        ("DefQOS", association.default_qos.as_deref().unwrap_or_default().into()),
    ]);
    lines
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(label, value)| format!("{label:<14}= {value}"))
        .collect()
}

pub fn partition(name: &str) -> Result<Option<String>, Error> {
    match name {
        "" => Ok(None),
        name if is_name(name) => Ok(Some(name.into())),
        name => Err(SacctmgrError::InvalidPartition { name: quoted(name) }.into()),
    }
}

pub fn users(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    let names = listed(request, Key::User, "user")?;
    check_cluster(transaction, request)?;
    let before = transaction.db.associations.clone();
    let cluster = transaction.db.cluster.clone();
    let home = request.setting(Key::DefaultAccount).map(str::to_lowercase);
    let mut accounts: Vec<String> =
        request.items(Key::Account).filter(|name| !name.is_empty()).map(str::to_lowercase).collect();
    if accounts.is_empty() {
        accounts.push(home.clone().ok_or(SacctmgrError::NoAccountForUser)?);
    }
    if let Some(absent) = accounts.iter().chain(&home).find(|name| !before.accounts.contains_key(*name)) {
        return Err(SacctmgrError::NoSuchAccount { name: quoted(absent) }.into());
    }
    let mut partitions = request.items(Key::Partition).map(partition).collect::<Result<Vec<_>, _>>()?;
    partitions.extend(partitions.is_empty().then_some(None));
    let mut added = Vec::new();
    let mut lines = Vec::new();
    let mut model = Association::new(AssociationKey::default(), None);
    let mut wishes = User::default();
    for term in &request.settings {
        if settings::is_effective(transaction, term)?
            && !settings::of_user(&mut wishes, term)?
            && !settings::of_association(transaction, &mut model, term)?
        {
            return Err(term.unknown());
        }
    }
    for name in names {
        let person = settings::person(transaction, name)?;
        let name = associations::name(&person);
        let known = before.users.get(&person);
        let mut user = known.cloned().unwrap_or(User { person: person.clone(), ..User::default() });
        if !transaction.db.has_association(&person) {
            user.default_account = accounts[0].clone();
        }
        let earlier = lines.len();
        for (account, partition) in
            accounts.iter().flat_map(|account| partitions.iter().map(move |each| (account, each)))
        {
            let key =
                AssociationKey { account: account.clone(), user: Some(person.clone()), partition: partition.clone() };
            if !transaction.db.associations.associations.contains_key(&key) {
                let partition = partition.as_ref().map(|name| format!(" P = {name:<10}")).unwrap_or_default();
                lines.push(format!("U = {name:<9} A = {account:<10} C = {cluster:<10}{partition}"));
                transaction.db.associations.put(AssociationEntry::Association(Association { key, ..model.clone() }));
            }
        }
        if lines.len() > earlier {
            for term in &request.settings {
                settings::of_user(&mut user, term)?;
            }
            modify::check_home(transaction, &user)?;
            transaction.db.associations.put(AssociationEntry::User(user));
            if known.is_none() {
                transaction.doubts.extend(person.uid.is_none().then(|| format!("There is no uid for user '{name}'")));
                added.push(name);
            }
        }
    }
    if !lines.is_empty() {
        transaction.list("Adding User(s)", &added);
        let level = request.setting(Key::AdminLevel).map(|_| format!("Admin Level     = {}", wishes.level));
        let wckey = wishes.default_wckey.map(|key| format!("Default WCKey   = {key}"));
        transaction.list(
            "Settings =",
            home.map(|home| format!("Default Account = {home}")).into_iter().chain(wckey).chain(level),
        );
        transaction.list("Associations =", &lines);
        if request.names(Key::Account) {
            transaction.say(" Non Default Settings");
        }
        for line in described(&model, request).iter() {
            transaction.say(format!("  {line}"));
        }
    }
    settings::check_default_qos(&before, transaction)?;
    transaction.or_idle(NOTHING)
}

pub fn qos(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    check_cluster(transaction, request)?;
    let mut added = Vec::new();
    let mut last = None;
    for name in listed(request, Key::Qos, "qos")? {
        let name = settings::new_name("QOS", name)?;
        let mut qos = Qos { name: name.clone(), description: name.as_str().into(), ..Qos::default() };
        for term in &request.settings {
            if settings::is_effective(transaction, term)? && !settings::of_qos(transaction, &mut qos, term)? {
                return Err(term.unknown());
            }
        }
        if !transaction.db.associations.qos.contains_key(&name) {
            transaction.db.associations.put(AssociationEntry::Qos(qos.clone()));
            added.push(name);
            last = Some(qos);
        }
    }
    if let Some(qos) = last {
        transaction.list("Adding QOS(s)", &added);
        transaction.list("Settings", described_qos(&qos));
    }
    transaction.or_idle(NOTHING)
}

fn described_qos(qos: &Qos) -> Vec<String> {
    let some = |number: u32| Some(number).filter(|number| *number > 0);
    let limits = [
        ("GrpJobs", GrpJobs),
        ("GrpSubmitJobs", GrpSubmitJobs),
        ("GrpTRES", GrpTres),
        ("GrpTRESMins", GrpTresMins),
        ("GrpTRESRunMins", GrpTresRunMins),
        ("GrpWall", GrpWall),
        ("MaxJobsPerAccount", MaxJobsPerAccount),
        ("MaxJobsPerUser", MaxJobs),
        ("MaxSubmitJobsPerAccount", MaxSubmitJobsPerAccount),
        ("MaxSubmitJobsPerUser", MaxSubmitJobs),
        ("MaxTRESPerAccount", MaxTresPerAccount),
        ("MaxTRESPerJob", MaxTresPerJob),
        ("MaxTRESPerNode", MaxTresPerNode),
        ("MaxTRESPerUser", MaxTresPerUser),
        ("MinTRESPerJob", MinTresPerJob),
        ("MaxTRESMins", MaxTresMinsPerJob),
        ("MaxWall", MaxWall),
    ];
    let mut lines = vec![("Flags", joined(&qos.flags)), ("GraceTime", joined(some(qos.grace_seconds)))];
    lines.extend(limits.map(|(label, kind)| (label, limits::shown(&qos.limits, kind))));
    lines.extend([
        ("Preempt", joined(&qos.preempt)),
        ("PreemptMode", joined(Some(qos.preempt_mode).filter(|mode| *mode != PreemptMode::Unset))),
        ("PreemptExemptTime", joined(some(qos.exempt_seconds).map(|seconds| duration::padded(seconds.into())))),
        ("Priority", joined(some(qos.priority))),
        ("UsageFactor", joined(qos.usage_factor.map(|millionths| format!("{:.4}", millionths as f64 / 1e6)))),
    ]);
    let lines =
        lines.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| format!("{label:<24} = {value}"));
    [format!("Description    = {}", qos.description)].into_iter().chain(lines).collect()
}

pub fn coordinators(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    if let Some(term) = request.settings.first() {
        return Err(term.unknown());
    }
    let users = listed(request, Key::User, " You need to specify a user list here.")?;
    let accounts = listed(request, Key::Account, " You need to specify an account list here.")?;
    let people: Vec<Person> = users.iter().map(|name| transaction.db.person(name)).collect();
    for person in &people {
        if !transaction.db.associations.users.contains_key(person)
            && let Some(uid) = person.uid
        {
            transaction.db.enrol(uid);
        }
        if !transaction.db.associations.users.contains_key(person) {
            return Err(SacctmgrError::NoSuchCoordinator { name: associations::name(person) }.into());
        }
        for account in accounts.iter() {
            coordinate(transaction, person, account)?;
        }
    }
    transaction.list("Adding Coordinator User(s)", people.iter().map(associations::name));
    transaction.list("To Account(s) and all sub-accounts", accounts.iter().map(|name| name.to_lowercase()));
    Ok(())
}

pub fn coordinate(transaction: &mut Transaction, person: &Person, account: &str) -> Result<(), Error> {
    let absent = || Error::from(SacctmgrError::NoSuchCoordinated { account: quoted(account) });
    let account = transaction.db.associations.accounts.get_mut(&account.to_lowercase()).ok_or_else(absent)?;
    if !account.coordinators.contains(person) {
        account.coordinators.push(person.clone());
    }
    Ok(())
}
