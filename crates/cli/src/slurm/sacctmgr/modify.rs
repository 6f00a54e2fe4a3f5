//! `sacctmgr modify`.

use model::roster::{ROOT, Roster};
use model::roster_entry::Kind;
use model::{Account, Association, AssociationKey, Qos, User};

use super::commit::Draft;
use super::error::SacctmgrError;
use super::request::{Entity, Key, Purpose, Request, Term};
use super::{add, quoted, settings};
use crate::Error;
use crate::associations::{self, Book};

/// A request's settings, by what they are for.
#[derive(Default)]
struct Sorted<'r> {
    own: Vec<&'r Term>,
    of_associations: Vec<&'r Term>,
    resets: bool,
}

pub fn run(draft: &mut Draft, request: &Request) -> Result<(), Error> {
    if !matches!(request.entity, Entity::Account | Entity::User | Entity::Cluster | Entity::Qos) {
        return Err(Purpose::Modify.no_entity());
    }
    let (sorted, before) = (sort(draft, request)?, draft.book.roster.clone());
    if request.conditions.is_empty() && request.entity != Entity::Cluster {
        draft.doubts.push("You didn't set any conditions with 'WHERE'.".into());
    }
    match request.entity {
        Entity::Account => accounts(draft, request, &sorted),
        Entity::User => users(draft, request, &sorted),
        Entity::Cluster => cluster(draft, request, &sorted),
        _ => qos(draft, request, &sorted),
    }?;
    if !draft.reset.is_empty() {
        let lead =
            if request.names(Key::Cluster) { "Resetting on" } else { "No cluster specified, resetting on local" };
        draft.say(format!("{lead} cluster {}", draft.book.cluster));
    }
    settings::check_default_qos(&before, draft)?;
    draft.or_idle(" Nothing modified")
}

/// Each is tried on a blank, so that a bad one is reported even if nothing is selected.
fn sort<'r>(draft: &mut Draft, request: &'r Request) -> Result<Sorted<'r>, Error> {
    let mut sorted = Sorted::default();
    for term in &request.settings {
        if !settings::is_effective(draft, term)? {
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
            (Entity::Qos, _) if settings::of_qos(draft, &mut Qos::default(), term)? => sorted.own.push(term),
            (Entity::Qos, _) => return Err(term.unknown()),
            _ if settings::of_association(draft, &mut Association::default(), term)? => {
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

/// As Slurm names an association that it changes or deletes. `room` is for the account of a user's.
pub fn line(book: &Book, association: &Association, room: usize) -> String {
    let (key, cluster) = (&association.key, &book.cluster);
    match (&key.user, &association.parent) {
        (Some(person), _) => {
            let partition = key.partition.as_ref().map(|name| format!(" P = {name}")).unwrap_or_default();
            format!("C = {cluster:<10} A = {:<room$} U = {:<9}{partition}", key.account, associations::name(person))
        }
        (None, Some(parent)) => format!("C = {cluster:<10} A = {} of {parent}", key.account),
        (None, None) => format!("C = {cluster:<10} A = {}", key.account),
    }
}

fn change(draft: &mut Draft, heading: &str, chosen: Vec<Association>, sorted: &Sorted<'_>) -> Result<(), Error> {
    let mut lines = Vec::new();
    for mut association in chosen {
        draft.reset.extend(sorted.resets.then(|| Kind::Association(association.clone()).into()));
        lines.extend((!sorted.of_associations.is_empty()).then(|| line(&draft.book, &association, 20)));
        for term in &sorted.of_associations {
            if term.key == Key::Parent {
                association.parent = Some(parent(&draft.book.roster, &association.key, &term.value)?);
            }
            settings::of_association(draft, &mut association, term)?;
        }
        draft.book.roster.put(Kind::Association(association));
    }
    draft.list(heading, lines);
    Ok(())
}

/// The name of the account that this one may be moved beneath.
fn parent(roster: &Roster, key: &AssociationKey, name: &str) -> Result<String, Error> {
    let name = name.to_lowercase();
    if !roster.accounts.contains_key(&name) {
        return Err(SacctmgrError::NoSuchParent { name: quoted(&name) }.into());
    }
    if roster.is_within(&name, &key.account) {
        let account = &key.account;
        return Err(SacctmgrError::Cycle { account: account.clone(), parent: name }.into());
    }
    Ok(name)
}

/// The accounts' own associations that the conditions select.
pub fn chosen_accounts(book: &Book, request: &Request) -> Vec<Association> {
    let is_chosen = |each: &&Association| {
        let account = book.roster.accounts.get(&each.key.account).filter(|_| each.key.user.is_none());
        account.is_some_and(|account| request.selects_account(book, account)) && request.selects_association(book, each)
    };
    book.tree().into_iter().filter(is_chosen).cloned().collect()
}

/// The users that the conditions select, and their associations that they do.
pub fn chosen_users(book: &Book, request: &Request) -> (Vec<User>, Vec<Association>) {
    let is_chosen = |each: &&Association| {
        let user = each.key.user.as_ref().and_then(|person| book.roster.users.get(person));
        user.is_some_and(|user| request.selects_user(book, user)) && request.selects_association(book, each)
    };
    let associations: Vec<Association> = book.tree().into_iter().filter(is_chosen).cloned().collect();
    let people: std::collections::BTreeSet<_> = associations.iter().filter_map(|each| each.key.user.as_ref()).collect();
    let is_chosen =
        |user: &&User| people.contains(&user.person) || (!request.narrows() && request.selects_user(book, user));
    let mut users: Vec<User> = book.roster.users.values().filter(is_chosen).cloned().collect();
    users.sort_by_cached_key(|user| associations::name(&user.person));
    (users, associations)
}

fn accounts(draft: &mut Draft, request: &Request, sorted: &Sorted<'_>) -> Result<(), Error> {
    let chosen = chosen_accounts(&draft.book, request);
    if !sorted.own.is_empty() {
        for association in &chosen {
            let Some(account) = draft.book.roster.accounts.get_mut(&association.key.account) else { continue };
            sorted.own.iter().try_for_each(|term| settings::of_account(account, term).map(drop))?;
        }
        draft.list("Modified accounts...", chosen.iter().map(|each| &each.key.account));
    }
    change(draft, "Modified account associations...", chosen, sorted)
}

fn cluster(draft: &mut Draft, request: &Request, sorted: &Sorted<'_>) -> Result<(), Error> {
    let top = draft.book.roster.of_account(ROOT).filter(|_| request.allows(Key::Cluster, &draft.book.cluster)).cloned();
    if top.is_some() && !sorted.of_associations.is_empty() {
        let mut wishes = Association::default();
        sorted
            .of_associations
            .iter()
            .try_for_each(|term| settings::of_association(draft, &mut wishes, term).map(drop))?;
        draft.list("Setting", ["Default Limits:".into()].into_iter().chain(add::described(&wishes, request)));
    }
    change(draft, "Modified cluster defaults for associations...", Vec::from_iter(top), sorted)
}

fn users(draft: &mut Draft, request: &Request, sorted: &Sorted<'_>) -> Result<(), Error> {
    for name in request.items(Key::User) {
        draft.book.person(name).uid.into_iter().for_each(|uid| draft.book.enrol(uid));
    }
    let (users, associations) = chosen_users(&draft.book, request);
    if !sorted.own.is_empty() {
        for mut user in users.iter().cloned() {
            sorted.own.iter().try_for_each(|term| settings::of_user(&mut user, term).map(drop))?;
            if request.setting(Key::DefaultAccount).is_some() {
                check_home(draft, &user)?;
            }
            draft.book.roster.put(Kind::User(user));
        }
        draft.list("Modified users...", users.iter().map(|user| associations::name(&user.person)));
    }
    change(draft, "Modified user associations...", associations, sorted)?;
    match (request.setting(Key::NewName), &users[..]) {
        (None, _) | (_, []) => Ok(()),
        (Some(name), [user]) => {
            let new = settings::person(draft, name)?;
            if draft.book.roster.users.contains_key(&new) {
                return Err(SacctmgrError::UserExists { name: quoted(name) }.into());
            }
            draft.book.rename(&user.person, &new);
            Ok(())
        }
        _ => Err(SacctmgrError::RenamesSeveral.into()),
    }
}

/// Fails unless the user has an association in the default account.
pub fn check_home(draft: &Draft, user: &User) -> Result<(), Error> {
    if draft.book.roster.of_user(&user.default_account, &user.person).next().is_some() {
        return Ok(());
    }
    let (account, name, cluster) =
        (quoted(&user.default_account), associations::name(&user.person), &draft.book.cluster);
    Err(SacctmgrError::NotInDefaultAccount { account, user: name, cluster: cluster.clone() }.into())
}

fn qos(draft: &mut Draft, request: &Request, sorted: &Sorted<'_>) -> Result<(), Error> {
    let book = &draft.book;
    let chosen: Vec<Qos> = book.roster.qos.values().filter(|qos| request.selects_qos(book, qos)).cloned().collect();
    if !sorted.own.is_empty() {
        draft.list("Modified qos...", chosen.iter().map(|qos| &qos.name));
    }
    for mut qos in chosen {
        draft.reset.extend(sorted.resets.then(|| Kind::Qos(qos.clone()).into()));
        sorted.own.iter().try_for_each(|term| settings::of_qos(draft, &mut qos, term).map(drop))?;
        draft.book.roster.put(Kind::Qos(qos));
    }
    Ok(())
}
