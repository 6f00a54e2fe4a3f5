//! Edits of the associations: who may make them, and what they may not leave behind. Also the builders for other tests.

use model::AssociationEntry;
use model::*;
use stokehold_scheduler::{Answer, Command};

use crate::cluster::{ALICE, BOB, Cluster, caller};

/// From words such as `GrpJobs=2 GrpTRES=cpu=3`.
pub fn limits(words: &str) -> Vec<Limit> {
    let limit = |word: &str| {
        let (name, value) = word.rsplit_once('=').unwrap();
        let (kind, tres) = name.split_once('=').map_or((name, None), |(kind, tres)| (kind, Some(tres.into())));
        Limit { kind: LimitKind::named(kind).unwrap(), tres, value: value.parse().unwrap() }
    };
    words.split_whitespace().map(limit).collect()
}

pub fn account(name: &str, parent: &str, words: &str) -> Vec<AssociationEntry> {
    let place =
        Association { limits: limits(words), ..Association::new(AssociationKey::of_account(name), Some(parent)) };
    vec![
        AssociationEntry::Account(Account { name: name.into(), ..Default::default() }),
        AssociationEntry::Association(place),
    ]
}

/// With that account as the default.
pub fn user(uid: Uid, account: &str, words: &str) -> Vec<AssociationEntry> {
    let place = Association {
        limits: limits(words),
        ..Association::new(AssociationKey::of_user(account, Person::of(uid)), None)
    };
    let user = User { person: Person::of(uid), default_account: account.into(), ..Default::default() };
    vec![AssociationEntry::User(user), AssociationEntry::Association(place)]
}

pub fn qos(name: &str, words: &str) -> Qos {
    Qos { name: name.into(), limits: limits(words), ..Default::default() }
}

impl Cluster {
    pub fn edit(&mut self, uid: Uid, edit: AssociationEdit) -> Result<Answer, Refusal> {
        let token = self.token();
        let version = self.state.associations_version();
        self.run(Command::EditAssociations { caller: caller(uid), token, version, edit })
    }

    pub fn put_as(&mut self, uid: Uid, kinds: Vec<AssociationEntry>) -> Result<Answer, Refusal> {
        self.edit(uid, AssociationEdit { put: kinds, ..Default::default() })
    }

    pub fn put(&mut self, kinds: Vec<AssociationEntry>) {
        self.put_as(Uid::ROOT, kinds).unwrap();
    }

    pub fn remove(&mut self, kinds: Vec<AssociationEntry>) -> Result<Answer, Refusal> {
        self.edit(Uid::ROOT, AssociationEdit { removed: kinds, ..Default::default() })
    }

    /// Everybody may use it.
    pub fn add_qos(&mut self, qos: Qos) {
        let mut top = self.state.associations().of_account("root").unwrap().clone();
        top.qos.added.push(qos.name.clone());
        self.put(vec![AssociationEntry::Qos(qos), AssociationEntry::Association(top)]);
    }
}

#[test]
fn a_user_is_enrolled_on_the_first_submission_unless_the_site_turns_that_off() {
    let mut cluster = Cluster::new(1);
    assert!(
        cluster.try_submit("c=99").is_err() && !cluster.state.associations().users.contains_key(&Person::of(ALICE))
    );
    let job = cluster.submit("");
    assert_eq!((cluster.job(job).spec.account.as_str(), cluster.job(job).spec.qos.as_str()), ("default", "normal"));
    cluster.configure(|policy| policy.requires_association = true);
    assert!(cluster.try_submit("").is_ok());
    assert_eq!(cluster.submit_as(BOB, "").unwrap_err().kind, RefusalKind::InvalidAccount);
}

#[test]
fn a_user_who_was_given_an_account_cannot_slip_out_of_its_limits_into_the_default_one() {
    let mut cluster = Cluster::new(1);
    cluster.put([account("physics", "root", ""), user(ALICE, "physics", "")].concat());
    let refusal = cluster.try_submit("A=default").unwrap_err();
    assert!(refusal.detail.contains("the user has physics"), "{refusal}");
}

#[test]
fn an_edit_that_would_leave_the_associations_broken_is_refused_whole() {
    let mut cluster = Cluster::new(1);
    cluster.put([account("a", "root", ""), account("b", "a", ""), user(ALICE, "b", "")].concat());
    let job = cluster.submit("H");
    let before = cluster.state.clone();
    let looped = |name: &str, other: &str| AssociationEntry::Qos(Qos { preempt: vec![other.into()], ..qos(name, "") });
    let results = [
        cluster.put_as(Uid::ROOT, account("a", "b", "")),
        cluster.put_as(Uid::ROOT, account("c", "nowhere", "")),
        cluster.put_as(Uid::ROOT, account("Bad Name", "root", "")),
        cluster.put_as(Uid::ROOT, account("c", "root", "MaxTRESPerUser=cpu=1")),
        cluster.put_as(Uid::ROOT, account("c", "root", "GrpTRES=cpus=1")),
        cluster.put_as(Uid::ROOT, vec![looped("x", "y"), looped("y", "x")]),
        cluster.remove(account("a", "root", "")),
        cluster.remove(user(ALICE, "b", "")),
        cluster.remove(vec![AssociationEntry::Qos(qos("normal", ""))]),
    ];
    assert!(
        results
            .iter()
            .all(|result| result.as_ref().is_err_and(|refusal| refusal.kind == RefusalKind::InvalidAssociations)),
        "{results:#?}"
    );
    assert!(cluster.state == before);
    cluster.cancel(job);
    cluster.remove(user(ALICE, "b", "")).unwrap();
}

#[test]
fn a_repeated_edit_is_recognised_and_an_outdated_one_is_refused() {
    let mut cluster = Cluster::new(1);
    let edit = AssociationEdit { put: account("a", "root", ""), ..Default::default() };
    let order = |token| Command::EditAssociations {
        caller: caller(Uid::ROOT),
        token: Token(9, token),
        version: 0,
        edit: edit.clone(),
    };
    assert!(cluster.run(order(1)).is_ok() && cluster.run(order(1)).is_ok());
    assert_eq!(
        (cluster.state.associations_version(), cluster.run(order(2)).unwrap_err().kind),
        (1, RefusalKind::Outdated)
    );
}

#[test]
fn a_coordinator_governs_what_is_beneath_the_account_and_gains_nothing_by_it() {
    let mut cluster = Cluster::new(1);
    let coordinated = AssociationEntry::Account(Account {
        name: "a".into(),
        coordinators: vec![Person::of(ALICE)],
        ..Default::default()
    });
    cluster.put(
        [
            account("a", "root", "MaxJobs=5"),
            user(ALICE, "a", ""),
            vec![coordinated, AssociationEntry::Qos(qos("vip", ""))],
        ]
        .concat(),
    );
    cluster.put_as(ALICE, [account("b", "a", "MaxJobs=2"), user(BOB, "b", "")].concat()).unwrap();
    let own = cluster.state.associations().of_user("a", &Person::of(ALICE)).next().unwrap().clone();
    let vip = QosChoice { added: vec!["vip".into()], ..Default::default() };
    let denied = [
        account("a", "root", ""),
        account("c", "root", ""),
        account("b", "root", ""),
        account("default", "a", ""),
        user(ALICE, "a", "MaxJobs=6"),
        user(ALICE, "root", ""),
        vec![AssociationEntry::Association(Association { qos: vip, ..own })],
        vec![AssociationEntry::Qos(qos("mine", ""))],
        vec![AssociationEntry::User(User {
            person: Person::of(ALICE),
            default_account: "a".into(),
            level: AdminLevel::Operator,
            default_wckey: None,
        })],
    ];
    for kinds in denied {
        assert_eq!(
            cluster.put_as(ALICE, kinds.clone()).map_err(|refusal| refusal.kind),
            Err(RefusalKind::AccessDenied),
            "{kinds:?}"
        );
    }
    assert_eq!(cluster.put_as(BOB, user(BOB, "b", "MaxJobs=1")).unwrap_err().kind, RefusalKind::AccessDenied);
    let job = cluster.submit_as(BOB, "H").unwrap();
    let redirect = JobUpdate { stdout: Some("/home/bob/.profile".into()), ..Default::default() };
    assert_eq!(cluster.order(ALICE, job, JobAction::Update(Box::new(redirect))), [RefusalKind::AccessDenied]);
    cluster.cancel(job);
}
