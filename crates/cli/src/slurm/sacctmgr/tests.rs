//! What needs no cluster: the dump's round trip, and that no words can leave the associations inconsistent.

use model::associations::{Associations, ROOT};
use model::{AssociationKey, LimitKind, Person, Uid};
use proptest::prelude::*;

use super::request::{Entity, Purpose, Request};
use super::transaction::Transaction;
use super::{add, delete, dump, limits, load, modify};
use crate::Error;
use crate::associations::AccountingDb;

fn first() -> AccountingDb {
    AccountingDb { associations: Associations::first(), version: 0, cluster: "lab".into(), enrols: true }
}

fn obey(db: &mut AccountingDb, line: &str) -> Result<Transaction, Error> {
    let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
    let mut transaction = Transaction::new(db.clone());
    match words[0].as_str() {
        "modify" => modify::run(&mut transaction, &Request::parse(Purpose::Modify, &words[1..])?),
        "delete" => delete::run(&mut transaction, &Request::parse(Purpose::Delete, &words[1..])?),
        _ => {
            let request = Request::parse(Purpose::Add, &words[1..])?;
            match request.entity {
                Entity::Account => add::accounts(&mut transaction, &request),
                Entity::User => add::users(&mut transaction, &request),
                Entity::Qos => add::qos(&mut transaction, &request),
                _ => add::coordinators(&mut transaction, &request),
            }
        }
    }?;
    *db = transaction.db.clone();
    Ok(transaction)
}

fn loaded(text: &str) -> Result<Transaction, Error> {
    let mut transaction = Transaction::new(first());
    load::apply(&mut transaction, &load::parse(text)?, None, true).map(|()| transaction)
}

fn is_whole(associations: &Associations) -> bool {
    let is_qos = |name: &String| associations.qos.contains_key(name);
    associations.associations.values().all(|each| {
        let own = each.qos.own.iter().flat_map(|own| &own.names);
        associations.is_within(&each.key.account, ROOT)
            && associations.accounts.contains_key(&each.key.account)
            && each.key.user.iter().all(|person| {
                associations
                    .users
                    .get(person)
                    .is_some_and(|user| associations.of_user(&user.default_account, person).count() > 0)
            })
            && own.chain(&each.qos.added).chain(&each.qos.removed).chain(&each.default_qos).all(is_qos)
    }) && associations
        .accounts
        .values()
        .flat_map(|each| &each.coordinators)
        .all(|person| associations.users.contains_key(person))
        && associations.qos.values().flat_map(|qos| &qos.preempt).all(is_qos)
}

#[test]
fn a_dump_loads_as_the_associations_that_it_was_made_from() {
    let mut db = first();
    for line in [
        "add qos low GraceTime=70 PreemptMode=cancel PreemptExemptTime=1:30 UsageFactor=0.25 Flags=NoDecay",
        "add qos high Preempt=low Priority=9 MaxJobsPU=2 MaxTRESPA=gres/gpu:a100=2,mem=1500 MinTRES=cpu=2 MaxWall=1-2",
        "add account a Description=it's:#1 Budget=12.50 GrpTRES=gres/gpu:a100=2,cpu=4 qos=low,high defaultqos=low",
        "add account b parent=a fairshare=parent GrpWall=90 qos-=high priority=3",
        "add user 70001,no-such-user account=a,b partition=p MaxJobs=0 Budget=1 defaultwckey=k adminlevel=operator",
        "add coordinator account=b names=70001",
        "modify cluster lab set Budget=100 MaxSubmit=5 qos+=high",
    ] {
        obey(&mut db, line).unwrap();
    }
    let again = loaded(&dump::text(&db)).unwrap().db;
    assert_eq!(again.edit_of(&db.associations), model::AssociationEdit::default());
}

#[test]
fn what_slurm_writes_and_we_do_not_keep_is_warned_of() {
    let text = "Cluster - 'old':Fairshare=1:QOS='normal,gpu'\nParent - root\n\
        Account - a:GrpTRES=cpu=1,gres/gpu:a100=2,energy=5:LimitFactor=3:MaxWall=1:30:00 # why\n\
        Parent - a\nUser - 'no-such-user':DefaultAccount='gone':Coordinator='gone':WCKeys='k'\n";
    let transaction = loaded(text).unwrap();
    let own = &transaction.db.associations.of_account("a").unwrap().limits;
    assert_eq!(limits::shown(own, LimitKind::GrpTres), "cpu=1,gres/gpu:a100=2");
    assert_eq!(limits::shown(own, LimitKind::MaxWall), "01:30:00");
    for word in
        ["cluster old", "QOS gpu", "energy", "LimitFactor", "no user", "not in gone", "coordinate gone", "WCKeys"]
    {
        assert!(
            transaction.warnings.iter().any(|warning| warning.contains(word)),
            "{word}: {:?}",
            transaction.warnings
        );
    }
    assert!(is_whole(&transaction.db.associations));
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    for bad in
        ["Parent - nope", "Account - a:MaxJobs=x", "Account - 'a", "Thing - a", "Account - a:Nope=1", "User - 'a|b'"]
    {
        let said = loaded(&format!("Cluster - lab\n\n{bad}\n")).err().unwrap().to_string();
        assert!(said.contains("line(3)"), "{bad}: {said}");
    }
}

#[test]
fn a_user_who_gets_a_uid_keeps_everything() {
    let mut db = first();
    for line in ["add account a", "add user no-such-user account=a MaxJobs=3", "add coordinator no-such-user account=a"]
    {
        obey(&mut db, line).unwrap();
    }
    let old = db.person("no-such-user");
    let new = Person::of(Uid(70001));
    db.enrol(Uid(70001));
    db.rename(&old, &new);
    assert_eq!(db.associations.users[&new].default_account, "a");
    assert_eq!(db.associations.associations[&AssociationKey::of_user("a", new)].limits.len(), 1);
    assert!(
        db.associations.coordinates(Uid(70001), "a")
            && !db.associations.users.contains_key(&old)
            && is_whole(&db.associations)
    );
}

#[test]
fn an_empty_name_selects_nothing() {
    for line in ["delete user name=", "delete account name=", "delete qos name=", "modify user name= set maxjobs=1"] {
        assert!(obey(&mut first(), line).unwrap().is_idle, "{line}");
    }
    assert!(obey(&mut first(), "delete qos cluster=lab").is_err());
}

const COMMAND: &str = "(add|add|modify|delete) (account (a|b|c|a,b)|user (70001|70002) account=(a|b|a,c)|user 70001|qos (q|r)\
    |coordinator 70001 account=(a|b))( set)?( parent=(a|b|c)| qos(=|\\+=|-=)(q|r|)| defaultqos=(q|-1)| preempt=r\
    | defaultaccount=(a|b)| partition=p| newname=7000[23]| grptres=(cpu=1|é|mem=|-1)| [a-zé+]{0,5}=[-0-9é]{0,3}){0,2}";

proptest! {
    #![proptest_config(model::seeded!(256))]

    #[test]
    fn any_commands_leave_whole_associations_that_their_edits_reproduce(lines in prop::collection::vec(COMMAND, 0..60)) {
        let mut db = first();
        for line in lines {
            let mut copy = db.associations.clone();
            _ = obey(&mut db, &line);
            copy.apply(&db.edit_of(&copy.clone()));
            prop_assert_eq!(&copy, &db.associations);
            prop_assert!(is_whole(&db.associations), "{}", line);
        }
    }

    #[test]
    fn any_file_is_loaded_whole_or_refused(
        text in "((Parent|Account|User|QOS|é) - '?(a|b|root|7|é)'?(:(QOS=[+-]?a|Coordinator=b|DefaultAccount=b|gres/é|1|#|\\\\))*\n){0,6}",
    ) {
        if let Ok(transaction) = loaded(&format!("Cluster - lab\n{text}")) {
            prop_assert!(is_whole(&transaction.db.associations));
        }
    }
}
