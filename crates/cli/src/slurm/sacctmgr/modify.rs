//! `sacctmgr modify`.

use model::associations::{Associations, ROOT};
use model::{Account, Association, AssociationEntry, AssociationKey, Qos, User};

use super::error::SacctmgrError;
use super::request::{Entity, Key, Purpose, Request, Term};
use super::transaction::Transaction;
use super::{add, quoted, settings};
use crate::Error;
use crate::associations::{self, AccountingDb};

/// A request's settings, by what they are for.
#[derive(Default)]
struct Sorted<'r> {
    own: Vec<&'r Term>,
    of_associations: Vec<&'r Term>,
    resets: bool,
}

pub fn run(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    if !matches!(request.entity, Entity::Account | Entity::User | Entity::Cluster | Entity::Qos) {
        return Err(Purpose::Modify.no_entity());
    }
    let sorted = sort(transaction, request)?;
    let before = transaction.db.associations.clone();
    if request.conditions.is_empty() && request.entity != Entity::Cluster {
        transaction.doubts.push("You didn't set any conditions with 'WHERE'.".into());
    }
    match request.entity {
        Entity::Account => accounts(transaction, request, &sorted),
        Entity::User => users(transaction, request, &sorted),
        Entity::Cluster => cluster(transaction, request, &sorted),
        _ => qos(transaction, request, &sorted),
    }?;
    if !transaction.reset.is_empty() {
        let lead =
            if request.names(Key::Cluster) { "Resetting on" } else { "No cluster specified, resetting on local" };
        transaction.say(format!("{lead} cluster {}", transaction.db.cluster));
    }
    settings::check_default_qos(&before, transaction)?;
    transaction.or_idle(" Nothing modified")
}

/// Each is tried on a blank, so that a bad one is reported even if nothing is selected.
fn sort<'r>(transaction: &mut Transaction, request: &'r Request) -> Result<Sorted<'r>, Error> {
    let mut sorted = Sorted::default();
    for term in &request.settings {
        if !settings::is_effective(transaction, term)? {
            continue;
        }
        match (request.entity, term.key) {
            (_, Key::RawUsage) if term.value == "0" => sorted.resets = true,
            (_, Key::RawUsage) => return Err(SacctmgrError::UsageNotZero.into()),
            (Entity::Account, Key::Account) => return Err(SacctmgrError::RenamesAccount.into()),
            (Entity::Account, Key::Parent) => sorted.of_associations.push(term),
            (Entity::User, Key::NewName) => sorted.own.push(term),
            (Entity::Account, _) if settings::of_account(&mut Account::default(), term)? => sorted.own.push(term),
            (Entity::User, _) if settings::of_user(&mut User::default(), term)? => sorted.own.push(term),
            (Entity::Qos, _) if settings::of_qos(transaction, &mut Qos::default(), term)? => sorted.own.push(term),
            (Entity::Qos, _) => return Err(term.unknown()),
            _ if settings::of_association(transaction, &mut Association::default(), term)? => {
                sorted.of_associations.push(term)
            }
            _ => return Err(term.unknown()),
        }
    }
    if sorted.own.is_empty() && sorted.of_associations.is_empty() && !sorted.resets {
        return Err(SacctmgrError::NothingToSet.into());
    }
    Ok(sorted)
}

/// As Slurm names an association that it changes or deletes. `room` pads the account in a user's association.
pub fn line(db: &AccountingDb, association: &Association, room: usize) -> String {
    let key = &association.key;
    let cluster = &db.cluster;
    match (&key.user, &association.parent) {
        (Some(person), _) => {
            let partition = key.partition.as_ref().map(|name| format!(" P = {name}")).unwrap_or_default();
            format!("C = {cluster:<10} A = {:<room$} U = {:<9}{partition}", key.account, associations::name(person))
        }
        (None, Some(parent)) => format!("C = {cluster:<10} A = {} of {parent}", key.account),
        (None, None) => format!("C = {cluster:<10} A = {}", key.account),
    }
}

fn change(
    transaction: &mut Transaction,
    heading: &str,
    chosen: Vec<Association>,
    sorted: &Sorted<'_>,
) -> Result<(), Error> {
    let mut lines = Vec::new();
    for mut association in chosen {
        transaction.reset.extend(sorted.resets.then(|| AssociationEntry::Association(association.clone())));
        lines.extend((!sorted.of_associations.is_empty()).then(|| line(&transaction.db, &association, 20)));
        for term in &sorted.of_associations {
            if term.key == Key::Parent {
                association.parent = Some(parent(&transaction.db.associations, &association.key, &term.value)?);
            }
            settings::of_association(transaction, &mut association, term)?;
        }
        transaction.db.associations.put(AssociationEntry::Association(association));
    }
    transaction.list(heading, lines);
    Ok(())
}

/// The name of the account that this one may be moved beneath.
fn parent(associations: &Associations, key: &AssociationKey, name: &str) -> Result<String, Error> {
    let name = name.to_lowercase();
    if !associations.accounts.contains_key(&name) {
        return Err(SacctmgrError::NoSuchParent { name: quoted(&name) }.into());
    }
    if associations.is_within(&name, &key.account) {
        let account = &key.account;
        return Err(SacctmgrError::Cycle { account: account.clone(), parent: name }.into());
    }
    Ok(name)
}

/// The accounts' own associations that the conditions select.
pub fn chosen_accounts(db: &AccountingDb, request: &Request) -> Vec<Association> {
    let is_chosen = |each: &&Association| {
        let account = db.associations.accounts.get(&each.key.account).filter(|_| each.key.user.is_none());
        account.is_some_and(|account| request.selects_account(db, account)) && request.selects_association(db, each)
    };
    db.tree().into_iter().filter(is_chosen).cloned().collect()
}

/// The users that the conditions select, and those of their associations that are selected.
pub fn chosen_users(db: &AccountingDb, request: &Request) -> (Vec<User>, Vec<Association>) {
    let is_chosen = |each: &&Association| {
        let user = each.key.user.as_ref().and_then(|person| db.associations.users.get(person));
        user.is_some_and(|user| request.selects_user(db, user)) && request.selects_association(db, each)
    };
    let associations: Vec<Association> = db.tree().into_iter().filter(is_chosen).cloned().collect();
    let people: std::collections::BTreeSet<_> = associations.iter().filter_map(|each| each.key.user.as_ref()).collect();
    let is_chosen =
        |user: &&User| people.contains(&user.person) || (!request.narrows() && request.selects_user(db, user));
    let mut users: Vec<User> = db.associations.users.values().filter(is_chosen).cloned().collect();
    users.sort_by_cached_key(|user| associations::name(&user.person));
    (users, associations)
}

fn accounts(transaction: &mut Transaction, request: &Request, sorted: &Sorted<'_>) -> Result<(), Error> {
    let chosen = chosen_accounts(&transaction.db, request);
    if !sorted.own.is_empty() {
        for association in &chosen {
            let Some(account) = transaction.db.associations.accounts.get_mut(&association.key.account) else {
                continue;
            };
            for term in sorted.own.iter() {
                settings::of_account(account, term)?;
            }
        }
        transaction.list("Modified accounts...", chosen.iter().map(|each| &each.key.account));
    }
    change(transaction, "Modified account associations...", chosen, sorted)
}

fn cluster(transaction: &mut Transaction, request: &Request, sorted: &Sorted<'_>) -> Result<(), Error> {
    let top = transaction
        .db
        .associations
        .of_account(ROOT)
        .filter(|_| request.allows(Key::Cluster, &transaction.db.cluster))
        .cloned();
    if top.is_some() && !sorted.of_associations.is_empty() {
        let mut wishes = Association::default();
        for term in sorted.of_associations.iter() {
            settings::of_association(transaction, &mut wishes, term)?;
        }
        transaction.list("Setting", ["Default Limits:".into()].into_iter().chain(add::described(&wishes, request)));
    }
    change(transaction, "Modified cluster defaults for associations...", Vec::from_iter(top), sorted)
}

fn users(transaction: &mut Transaction, request: &Request, sorted: &Sorted<'_>) -> Result<(), Error> {
    for name in request.items(Key::User) {
        if let Some(uid) = transaction.db.person(name).uid {
            transaction.db.enrol(uid);
        }
    }
    let (users, associations) = chosen_users(&transaction.db, request);
    if !sorted.own.is_empty() {
        for mut user in users.iter().cloned() {
            for term in sorted.own.iter() {
                settings::of_user(&mut user, term)?;
            }
            if request.setting(Key::DefaultAccount).is_some() {
                check_home(transaction, &user)?;
            }
            transaction.db.associations.put(AssociationEntry::User(user));
        }
        transaction.list("Modified users...", users.iter().map(|user| associations::name(&user.person)));
    }
    change(transaction, "Modified user associations...", associations, sorted)?;
    match (request.setting(Key::NewName), &users[..]) {
        (None, _) | (_, []) => Ok(()),
        (Some(name), [user]) => {
            let new = settings::person(transaction, name)?;
            if transaction.db.associations.users.contains_key(&new) {
                return Err(SacctmgrError::UserExists { name: quoted(name) }.into());
            }
            transaction.db.rename(&user.person, &new);
            Ok(())
        }
        _ => Err(SacctmgrError::RenamesSeveral.into()),
    }
}

/// Fails unless the user has an association in the default account.
pub fn check_home(transaction: &Transaction, user: &User) -> Result<(), Error> {
    if transaction.db.associations.of_user(&user.default_account, &user.person).next().is_some() {
        return Ok(());
    }
    let account = quoted(&user.default_account);
    let name = associations::name(&user.person);
    let cluster = &transaction.db.cluster;
    Err(SacctmgrError::NotInDefaultAccount { account, user: name, cluster: cluster.clone() }.into())
}

fn qos(transaction: &mut Transaction, request: &Request, sorted: &Sorted<'_>) -> Result<(), Error> {
    let db = &transaction.db;
    let chosen: Vec<Qos> = db.associations.qos.values().filter(|qos| request.selects_qos(db, qos)).cloned().collect();
    if !sorted.own.is_empty() {
        transaction.list("Modified qos...", chosen.iter().map(|qos| &qos.name));
    }
    for mut qos in chosen {
        transaction.reset.extend(sorted.resets.then(|| AssociationEntry::Qos(qos.clone())));
        for term in sorted.own.iter() {
            settings::of_qos(transaction, &mut qos, term)?;
        }
        transaction.db.associations.put(AssociationEntry::Qos(qos));
    }
    Ok(())
}
