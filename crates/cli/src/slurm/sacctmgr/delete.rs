//! `sacctmgr delete`, which also takes away whatever would name what is gone.

use std::collections::BTreeSet;

use model::roster::ROOT;
use model::{Association, Person, Uid};

use super::commit::Draft;
use super::error::SacctmgrError;
use super::modify::{chosen_accounts, chosen_users, line};
use super::request::{Entity, Key, Purpose, Request};
use crate::{Error, associations};

pub fn run(draft: &mut Draft, request: &Request) -> Result<(), Error> {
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
    delete(draft, request)?;
    draft.or_idle(" Nothing deleted")
}

fn accounts(draft: &mut Draft, request: &Request) -> Result<(), Error> {
    let book = &draft.book;
    let named: BTreeSet<String> = chosen_accounts(book, request).into_iter().map(|each| each.key.account).collect();
    if named.contains(ROOT) {
        return Err(SacctmgrError::DeletesRootAccount.into());
    }
    let is_within =
        |each: &&Association| book.roster.lineage(&each.key).any(|above| named.contains(&above.key.account));
    let gone: Vec<Association> = book.tree().into_iter().filter(is_within).cloned().collect();
    let accounts: Vec<&String> =
        gone.iter().filter(|each| each.key.user.is_none()).map(|each| &each.key.account).collect();
    let lines: Vec<String> =
        gone.iter().filter(|each| each.key.user.is_some()).map(|each| line(book, each, 10)).collect();
    draft.list("Deleting account associations...", lines);
    draft.list("Deleting accounts...", &accounts);
    accounts.into_iter().for_each(|name| _ = draft.book.roster.accounts.remove(name));
    remove(draft, &gone).map(drop)
}

/// Returns the users who are left with no association.
fn remove(draft: &mut Draft, gone: &[Association]) -> Result<BTreeSet<Person>, Error> {
    gone.iter().for_each(|each| _ = draft.book.roster.associations.remove(&each.key));
    let book = &draft.book;
    let remaining: BTreeSet<&Person> = book.roster.associations.keys().filter_map(|key| key.user.as_ref()).collect();
    let (mut homeless, mut left) = (String::new(), BTreeSet::new());
    for (association, person) in gone.iter().filter_map(|each| Some((each, each.key.user.as_ref()?))) {
        let is_home = book.roster.users.get(person).is_some_and(|user| user.default_account == association.key.account);
        if !remaining.contains(person) {
            left.insert(person.clone());
        } else if is_home && !book.has_association(person) {
            homeless += &format!("\n  {}", line(book, association, 10));
        }
    }
    if !homeless.is_empty() {
        return Err(SacctmgrError::DeletesDefaultAccount { lines: homeless }.into());
    }
    for person in &left {
        draft.book.roster.users.get_mut(person).into_iter().for_each(|user| user.default_account.clear());
    }
    Ok(left)
}

fn users(draft: &mut Draft, request: &Request) -> Result<(), Error> {
    let (users, associations) = chosen_users(&draft.book, request);
    let left = remove(draft, &associations)?;
    let gone: Vec<Person> = if request.narrows() {
        let lines: Vec<String> = associations.iter().map(|each| line(&draft.book, each, 10)).collect();
        draft.list("Deleting user associations...", lines);
        draft.list("Deleting users (No Associations)...", left.iter().map(associations::name));
        left.into_iter().collect()
    } else {
        draft.list("Deleting users...", users.iter().map(|user| associations::name(&user.person)));
        users.into_iter().map(|user| user.person).collect()
    };
    if gone.contains(&Person::of(Uid::ROOT)) {
        return Err(SacctmgrError::DeletesRootUser.into());
    }
    let roster = &mut draft.book.roster;
    gone.iter().for_each(|person| _ = roster.users.remove(person));
    roster.accounts.values_mut().for_each(|account| account.coordinators.retain(|each| !gone.contains(each)));
    Ok(())
}

fn qos(draft: &mut Draft, request: &Request) -> Result<(), Error> {
    let book = &draft.book;
    let gone: Vec<String> =
        book.roster.qos.values().filter(|qos| request.selects_qos(book, qos)).map(|qos| qos.name.clone()).collect();
    let user = |each: &Association| {
        let name = each.default_qos.as_ref().filter(|name| gone.contains(name))?;
        Some(format!("\n  DefQOS = {name:<10} {}", line(book, each, 20)))
    };
    let users: String = book.tree().into_iter().filter_map(user).collect();
    if !users.is_empty() {
        return Err(SacctmgrError::DeletesDefaultQos { lines: users }.into());
    }
    draft.list("Deleting QOS(s)...", &gone);
    let roster = &mut draft.book.roster;
    roster.qos.retain(|name, _| !gone.contains(name));
    let choices = roster.associations.values_mut().map(|each| &mut each.qos);
    let lists = choices.flat_map(|choice| {
        [&mut choice.added, &mut choice.removed].into_iter().chain(choice.own.as_mut().map(|own| &mut own.names))
    });
    let lists = lists.chain(roster.qos.values_mut().map(|qos| &mut qos.preempt));
    lists.for_each(|list| list.retain(|name| !gone.contains(name)));
    Ok(())
}

fn coordinators(draft: &mut Draft, request: &Request) -> Result<(), Error> {
    let people: Vec<Person> = request.items(Key::User).map(|name| draft.book.person(name)).collect();
    let mut lines = Vec::new();
    for account in draft.book.roster.accounts.values_mut().filter(|account| request.allows(Key::Account, &account.name))
    {
        let gone = account.coordinators.extract_if(.., |each| people.is_empty() || people.contains(each));
        lines.extend(gone.map(|person| format!("U = {:<9} A = {:<10}", associations::name(&person), account.name)));
    }
    if !lines.is_empty() {
        draft.list("Removing Coordinators with user name", people.iter().map(associations::name));
        draft.list("From Account(s)", request.items(Key::Account).map(super::quoted));
        draft.list("Removed Coordinators (sub accounts not listed)...", lines);
    }
    Ok(())
}
