//! Edits of the roster: who may make them, and what they may not leave behind. Also the builders for other tests.

use model::roster_entry::Kind;
use model::*;
use stokehold_scheduler::{Answer, Command};

use crate::site::{ALICE, BOB, Site, caller};

/// From words such as `GrpJobs=2 GrpTRES=cpu=3`.
pub fn limits(words: &str) -> Vec<Limit> {
    let limit = |word: &str| {
        let (name, value) = word.rsplit_once('=').unwrap();
        let (kind, tres) = name.split_once('=').map_or((name, None), |(kind, tres)| (kind, Some(tres.into())));
        Limit { kind: LimitKind::named(kind).unwrap(), tres, value: value.parse().unwrap() }
    };
    words.split_whitespace().map(limit).collect()
}

pub fn account(name: &str, parent: &str, words: &str) -> Vec<Kind> {
    let place =
        Association { limits: limits(words), ..Association::new(AssociationKey::of_account(name), Some(parent)) };
    vec![Kind::Account(Account { name: name.into(), ..Default::default() }), Kind::Association(place)]
}

/// With that account as the default.
pub fn user(uid: Uid, account: &str, words: &str) -> Vec<Kind> {
    let place = Association {
        limits: limits(words),
        ..Association::new(AssociationKey::of_user(account, Person::of(uid)), None)
    };
    let user = User { person: Person::of(uid), default_account: account.into(), ..Default::default() };
    vec![Kind::User(user), Kind::Association(place)]
}

pub fn qos(name: &str, words: &str) -> Qos {
    Qos { name: name.into(), limits: limits(words), ..Default::default() }
}

fn entries(kinds: Vec<Kind>) -> Vec<RosterEntry> {
    kinds.into_iter().map(Into::into).collect()
}

impl Site {
    pub fn edit(&mut self, uid: Uid, edit: RosterEdit) -> Result<Answer, Refusal> {
        let (token, version) = (self.token(), self.state.roster_version());
        self.run(Command::Roster { caller: caller(uid), token, version, edit })
    }

    pub fn put_as(&mut self, uid: Uid, kinds: Vec<Kind>) -> Result<Answer, Refusal> {
        self.edit(uid, RosterEdit { put: entries(kinds), ..Default::default() })
    }

    pub fn put(&mut self, kinds: Vec<Kind>) {
        self.put_as(Uid::ROOT, kinds).unwrap();
    }

    pub fn remove(&mut self, kinds: Vec<Kind>) -> Result<Answer, Refusal> {
        self.edit(Uid::ROOT, RosterEdit { removed: entries(kinds), ..Default::default() })
    }

    /// Everybody may use it.
    pub fn add_qos(&mut self, qos: Qos) {
        let mut top = self.state.roster().of_account("root").unwrap().clone();
        top.qos.added.push(qos.name.clone());
        self.put(vec![Kind::Qos(qos), Kind::Association(top)]);
    }
}

#[test]
fn a_user_is_enrolled_on_the_first_submission_unless_the_site_turns_that_off() {
    let mut site = Site::new(1);
    assert!(site.try_submit("c=99").is_err() && !site.state.roster().users.contains_key(&Person::of(ALICE)));
    let job = site.submit("");
    assert_eq!((site.job(job).spec.account(), site.job(job).spec.qos()), ("default", "normal"));
    site.configure(|policy| policy.requires_association = true);
    assert!(site.try_submit("").is_ok());
    assert_eq!(site.submit_as(BOB, "").unwrap_err().kind, RefusalKind::InvalidAccount);
}

#[test]
fn a_user_who_was_given_an_account_cannot_slip_out_of_its_limits_into_the_default_one() {
    let mut site = Site::new(1);
    site.put([account("physics", "root", ""), user(ALICE, "physics", "")].concat());
    let refusal = site.try_submit("A=default").unwrap_err();
    assert!(refusal.detail.contains("the user has physics"), "{refusal}");
}

#[test]
fn an_edit_that_would_leave_the_roster_broken_is_refused_whole() {
    let mut site = Site::new(1);
    site.put([account("a", "root", ""), account("b", "a", ""), user(ALICE, "b", "")].concat());
    let job = site.submit("H");
    let before = site.state.clone();
    let looped = |name: &str, other: &str| Kind::Qos(Qos { preempt: vec![other.into()], ..qos(name, "") });
    let results = [
        site.put_as(Uid::ROOT, account("a", "b", "")),
        site.put_as(Uid::ROOT, account("c", "nowhere", "")),
        site.put_as(Uid::ROOT, account("Bad Name", "root", "")),
        site.put_as(Uid::ROOT, account("c", "root", "MaxTRESPerUser=cpu=1")),
        site.put_as(Uid::ROOT, account("c", "root", "GrpTRES=cpus=1")),
        site.put_as(Uid::ROOT, vec![looped("x", "y"), looped("y", "x")]),
        site.remove(account("a", "root", "")),
        site.remove(user(ALICE, "b", "")),
        site.remove(vec![Kind::Qos(qos("normal", ""))]),
    ];
    assert!(
        results.iter().all(|result| result.as_ref().is_err_and(|refusal| refusal.kind == RefusalKind::InvalidRoster)),
        "{results:#?}"
    );
    assert!(site.state == before);
    site.cancel(job);
    site.remove(user(ALICE, "b", "")).unwrap();
}

#[test]
fn a_repeated_edit_is_recognised_and_an_outdated_one_is_refused() {
    let mut site = Site::new(1);
    let edit = RosterEdit { put: entries(account("a", "root", "")), ..Default::default() };
    let order =
        |token| Command::Roster { caller: caller(Uid::ROOT), token: Token(9, token), version: 0, edit: edit.clone() };
    assert!(site.run(order(1)).is_ok() && site.run(order(1)).is_ok());
    assert_eq!((site.state.roster_version(), site.run(order(2)).unwrap_err().kind), (1, RefusalKind::Outdated));
}

#[test]
fn a_coordinator_governs_what_is_beneath_the_account_and_gains_nothing_by_it() {
    let mut site = Site::new(1);
    let coordinated =
        Kind::Account(Account { name: "a".into(), coordinators: vec![Person::of(ALICE)], ..Default::default() });
    site.put(
        [account("a", "root", "MaxJobs=5"), user(ALICE, "a", ""), vec![coordinated, Kind::Qos(qos("vip", ""))]]
            .concat(),
    );
    site.put_as(ALICE, [account("b", "a", "MaxJobs=2"), user(BOB, "b", "")].concat()).unwrap();
    let own = site.state.roster().of_user("a", &Person::of(ALICE)).next().unwrap().clone();
    let vip = QosChoice { added: vec!["vip".into()], ..Default::default() };
    let denied = [
        account("a", "root", ""),
        account("c", "root", ""),
        account("b", "root", ""),
        account("default", "a", ""),
        user(ALICE, "a", "MaxJobs=6"),
        user(ALICE, "root", ""),
        vec![Kind::Association(Association { qos: vip, ..own })],
        vec![Kind::Qos(qos("mine", ""))],
        vec![Kind::User(User {
            person: Person::of(ALICE),
            default_account: "a".into(),
            level: AdminLevel::Operator,
            default_wckey: None,
        })],
    ];
    for kinds in denied {
        assert_eq!(
            site.put_as(ALICE, kinds.clone()).map_err(|refusal| refusal.kind),
            Err(RefusalKind::AccessDenied),
            "{kinds:?}"
        );
    }
    assert_eq!(site.put_as(BOB, user(BOB, "b", "MaxJobs=1")).unwrap_err().kind, RefusalKind::AccessDenied);
    let job = site.submit_as(BOB, "H").unwrap();
    let redirect = JobUpdate { stdout: Some("/home/bob/.profile".into()), ..Default::default() };
    assert_eq!(site.order(ALICE, job, job_order::Verb::Update(redirect)), [RefusalKind::AccessDenied]);
    site.cancel(job);
}
