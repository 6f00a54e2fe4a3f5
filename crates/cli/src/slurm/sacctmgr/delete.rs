//! `sacctmgr delete`, which also takes away whatever would name what is gone.

use std::collections::BTreeSet;

use model::associations::ROOT;
use model::{Association, Person, Uid};

use super::error::SacctmgrError;
use super::modify::{chosen_accounts, chosen_users, line};
use super::request::{Entity, Key, Purpose, Request};
use super::transaction::Transaction;
use crate::{Error, associations};

pub fn run(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    let delete = match request.entity {
        Entity::Account => accounts,
        Entity::User => users,
        Entity::Qos => qos,
        Entity::Coordinator => coordinators,
        Entity::Cluster => {
            return Err(SacctmgrError::DeletesCluster.into());
        }
        _ => return Err(Purpose::Delete.no_entity()),
    };
    if request.conditions.iter().all(|term| term.key == Key::Cluster) {
        return Err(SacctmgrError::NoConditions.into());
    }
    delete(transaction, request)?;
    transaction.or_idle(" Nothing deleted")
}

fn accounts(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    let db = &transaction.db;
    let named: BTreeSet<String> = chosen_accounts(db, request).into_iter().map(|each| each.key.account).collect();
    if named.contains(ROOT) {
        return Err(SacctmgrError::DeletesRootAccount.into());
    }
    let is_within =
        |each: &&Association| db.associations.lineage(&each.key).any(|above| named.contains(&above.key.account));
    let gone: Vec<Association> = db.tree().into_iter().filter(is_within).cloned().collect();
    let accounts: Vec<&String> =
        gone.iter().filter(|each| each.key.user.is_none()).map(|each| &each.key.account).collect();
    let lines: Vec<String> =
        gone.iter().filter(|each| each.key.user.is_some()).map(|each| line(db, each, 10)).collect();
    transaction.list("Deleting account associations...", lines);
    transaction.list("Deleting accounts...", &accounts);
    for name in accounts {
        transaction.db.associations.accounts.remove(name);
    }
    remove(transaction, &gone).map(drop)
}

/// Returns the users who are left with no association.
fn remove(transaction: &mut Transaction, gone: &[Association]) -> Result<BTreeSet<Person>, Error> {
    for each in gone.iter() {
        transaction.db.associations.associations.remove(&each.key);
    }
    let db = &transaction.db;
    let remaining: BTreeSet<&Person> =
        db.associations.associations.keys().filter_map(|key| key.user.as_ref()).collect();
    let mut homeless = String::new();
    let mut left = BTreeSet::new();
    for (association, person) in gone.iter().filter_map(|each| Some((each, each.key.user.as_ref()?))) {
        let is_home =
            db.associations.users.get(person).is_some_and(|user| user.default_account == association.key.account);
        if !remaining.contains(person) {
            left.insert(person.clone());
        } else if is_home && !db.has_association(person) {
            homeless += &format!("\n  {}", line(db, association, 10));
        }
    }
    if !homeless.is_empty() {
        return Err(SacctmgrError::DeletesDefaultAccount { lines: homeless }.into());
    }
    for person in &left {
        if let Some(user) = transaction.db.associations.users.get_mut(person) {
            user.default_account.clear();
        }
    }
    Ok(left)
}

fn users(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    let (users, associations) = chosen_users(&transaction.db, request);
    let left = remove(transaction, &associations)?;
    let gone: Vec<Person> = if request.narrows() {
        let lines: Vec<String> = associations.iter().map(|each| line(&transaction.db, each, 10)).collect();
        transaction.list("Deleting user associations...", lines);
        transaction.list("Deleting users (No Associations)...", left.iter().map(associations::name));
        left.into_iter().collect()
    } else {
        transaction.list("Deleting users...", users.iter().map(|user| associations::name(&user.person)));
        users.into_iter().map(|user| user.person).collect()
    };
    if gone.contains(&Person::of(Uid::ROOT)) {
        return Err(SacctmgrError::DeletesRootUser.into());
    }
    let associations = &mut transaction.db.associations;
    for person in gone.iter() {
        associations.users.remove(person);
    }
    for account in associations.accounts.values_mut() {
        account.coordinators.retain(|each| !gone.contains(each));
    }
    Ok(())
}

fn qos(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    let db = &transaction.db;
    let gone: Vec<String> =
        db.associations.qos.values().filter(|qos| request.selects_qos(db, qos)).map(|qos| qos.name.clone()).collect();
    let user = |each: &Association| {
        let name = each.default_qos.as_ref().filter(|name| gone.contains(name))?;
        Some(format!("\n  DefQOS = {name:<10} {}", line(db, each, 20)))
    };
    let users: String = db.tree().into_iter().filter_map(user).collect();
    if !users.is_empty() {
        return Err(SacctmgrError::DeletesDefaultQos { lines: users }.into());
    }
    transaction.list("Deleting QOS(s)...", &gone);
    let associations = &mut transaction.db.associations;
    associations.qos.retain(|name, _| !gone.contains(name));
    let choices = associations.associations.values_mut().map(|each| &mut each.qos);
    let lists = choices.flat_map(|choice| {
        [&mut choice.added, &mut choice.removed].into_iter().chain(choice.own.as_mut().map(|own| &mut own.names))
    });
    let lists = lists.chain(associations.qos.values_mut().map(|qos| &mut qos.preempt));
    for list in lists {
        list.retain(|name| !gone.contains(name));
    }
    Ok(())
}

fn coordinators(transaction: &mut Transaction, request: &Request) -> Result<(), Error> {
    let people: Vec<Person> = request.items(Key::User).map(|name| transaction.db.person(name)).collect();
    let mut lines = Vec::new();
    for account in
        transaction.db.associations.accounts.values_mut().filter(|account| request.allows(Key::Account, &account.name))
    {
        let gone = account.coordinators.extract_if(.., |each| people.is_empty() || people.contains(each));
        lines.extend(gone.map(|person| format!("U = {:<9} A = {:<10}", associations::name(&person), account.name)));
    }
    if !lines.is_empty() {
        transaction.list("Removing Coordinators with user name", people.iter().map(associations::name));
        transaction.list("From Account(s)", request.items(Key::Account).map(super::quoted));
        transaction.list("Removed Coordinators (sub accounts not listed)...", lines);
    }
    Ok(())
}
